"""Table 3: how many functions each method needs, and precision against that number."""

from collections import defaultdict
from typing import Any

import numpy as np

from repro.core.search import Settings, Trial
from repro.datasets.dataset import Dataset
from repro.experiments.engine.jobs import Outcome, Result, Study, task
from repro.experiments.methods.kdml import KDML_METHODS
from repro.experiments.methods.method import Embedded
from repro.experiments.profiles import Context, Profile
from repro.experiments.render.plots import LOOKS, figure
from repro.experiments.render.tables import (
    Line,
    by_cell,
    cell_text,
    datasets_of,
    grid_end_notes,
    summarise,
    write_scores,
    write_table,
)
from repro.experiments.studies.retrieval import (
    GALLERIES,
    instead_of_scoring,
    load_parts,
    protocol_notes,
    tuned_studies,
)

MARGIN = 0.5  # points of precision
_METHODS = {method.name: method for method in KDML_METHODS}
_PICTURES = {
    "training": ("table3_precision", "from the other training rows"),
    "test": ("table3_precision_among", "among themselves"),
}
Levels = dict[tuple[str, int], float]  # by dataset and split


@task("by_size")
def by_size(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """Validation precision for each K, with the other settings as tuned.

    The search knows some K, but only from the training rows: ``among`` asks for both galleries.
    """
    sizes, known, among = settings["sizes"], dict(settings["known"]), settings.get("among")
    fitted, stops = dict[int, Result](), list[Result]()

    def note(embedded: Embedded) -> float:
        stops.append(parts.scores(embedded))
        return round(stops[-1]["precision"], 4)

    if missing := [size for size in reversed(sizes) if among or size not in known]:
        parts = load_parts(dataset, split, settings)
        scorer = _METHODS[method].scorer(*parts[:3], note)
        for size in missing:
            stops.clear()
            scorer(settings["chosen"] | {"n_components": size})
            fitted[size] = max(stops, key=lambda stop: stop["precision"])
    scores = {size: round(best["precision"], 4) for size, best in fitted.items()} | known
    result = {"sizes": sizes, "precision": [scores[size] for size in sizes]}
    if among:
        result["among_test"] = [round(fitted[size]["among_test"], 4) for size in sizes]
    return result


def plan(context: Context) -> list[Study]:
    studies = tuned_studies(context.profile, context.datasets("retrieval"), KDML_METHODS)
    return [_with_sizes(study, context.profile) for study in studies]


def _with_sizes(study: Study, profile: Profile) -> Study:
    """Table 2's search, followed by a sweep of K in place of the test score."""
    method = _METHODS[study.methods[0]]
    # Fewer functions may do best at another number of iterations.
    longest = {"max_iter": method.fixed(profile)["max_iter"]}
    # The claim is judged on the RTR rows, and only they need the second gallery.
    among = {"among": True} if method.representation == "rtr" else {}

    def more(trials: list[Trial], chosen: Settings) -> list[Settings]:
        known = _known(trials, chosen)
        # A search of K has already gone upwards for as long as that gained anything.
        most = max(known) if profile.sized else profile.sizes[-1]
        sweep = {
            "chosen": chosen | longest,
            "fold": [0, profile.folds],
            "known": sorted(known.items()),
            "sizes": [size for size in profile.sizes if size <= most],
        }
        return [sweep | among]

    fits = sum(size < profile.n_components for size in profile.sizes)
    if among:
        fits += 1  # the searched K is fitted again
    elif profile.exhaustive:
        fits = 0  # the search knows every K
    return instead_of_scoring(study, by_size, more, fits, 0.45 * fits)


def _known(trials: list[Trial], chosen: Settings) -> dict[int, float]:
    """Each K that the search scored at the chosen settings: its best stop's mean over folds."""
    scores, free = defaultdict(list), ("n_components", "max_iter")
    for trial, score in trials:
        if all(value == chosen[name] for name, value in trial.items() if name not in free):
            scores[tuple((chosen | trial)[name] for name in free)].append(score)
    ascending = sorted((round(float(np.mean(each)), 4), size) for (size, _), each in scores.items())
    return {size: score for score, size in ascending}


def _curve(result: Result, gallery: str) -> dict[int, float]:
    return dict(zip(result["sizes"], result[GALLERIES[gallery][0]], strict=True))


def _least_size(curve: dict[int, float], level: float) -> int | None:
    return min((size for size, score in curve.items() if score >= level), default=None)


def needed(result: Result) -> int:
    """The smallest K within ``MARGIN`` of the best validation score."""
    return _least_size(_curve(result, "training"), max(result["precision"]) - MARGIN) or 0


def scored_in(gallery: str, outcomes: list[Outcome]) -> list[Outcome]:
    key = GALLERIES[gallery][0]
    return [each for each in outcomes if not each.error and key in each.results[-1]]


def plain_levels(gallery: str, outcomes: list[Outcome]) -> Levels:
    return {
        (each.dataset.name, each.split): max(_curve(each.results[-1], gallery).values())
        for each in scored_in(gallery, outcomes)
        if each.method == "KDML"
    }


def matching(gallery: str, outcome: Outcome, plain: Levels) -> int | None:
    """The smallest K that scores as well as plain KDML's best on that split, if any does."""
    level = plain[outcome.dataset.name, outcome.split]
    return _least_size(_curve(outcome.results[-1], gallery), level)


def render(context: Context, outcomes: list[Outcome]) -> str:
    profile = context.profile
    plain = {gallery: plain_levels(gallery, outcomes) for gallery in GALLERIES}

    def taking(end: int) -> list[tuple[Outcome, str]]:
        size = profile.sizes[end]
        return [(one, "") for one in outcomes if not one.error and needed(one.results[-1]) == size]

    def describe(cell: list[Outcome]) -> Line:
        line = summarise(cell, lambda outcome: needed(outcome.results[-1]))
        best = summarise(cell, lambda outcome: max(outcome.results[-1]["precision"]))["mean"]
        matches = _matches("training", cell, plain["training"]).get("mean")
        return line | {"best_precision": best, "matches_kdml": matches}

    for gallery in GALLERIES:
        _plot(context, outcomes, gallery)
    notes = [
        f"The smallest K of {', '.join(map(str, profile.sizes))} whose validation precision@10 is "
        f"within {MARGIN} points of the method's own best, with its width and α as tuned for Table "
        "2. A poor method can need few functions: table3_precision.png shows the levels. The paper "
        "gives the K that it chose.",
        *["K goes only as high as Table 2's search took it."] * profile.sized,
        *grid_end_notes("In some split the least K was taken, so fewer might do", taking(0)),
        *grid_end_notes("In some split the largest K was taken, so more might help", taking(-1)),
        *protocol_notes(profile, outcomes),
    ]
    title = "Table 3: the number of functions needed"
    text = write_scores(context.out, "table3", title, outcomes, describe, notes, 0, "functions")
    return f"{text}\n\n{_write_matches(context, outcomes, plain)}" if plain["training"] else text


def _matches(gallery: str, cell: list[Outcome], plain: Levels) -> Line:
    judged = [each for each in scored_in(gallery, cell) if (each.dataset.name, each.split) in plain]
    matched = [each for each in judged if matching(gallery, each, plain)]
    line = summarise(matched, lambda each: matching(gallery, each, plain) or 0) if matched else {}
    return line | {"judged": len(judged), "gallery": gallery}


def _write_matches(context: Context, outcomes: list[Outcome], plain: dict[str, Levels]) -> str:
    lines = {
        key: [_matches(gallery, cell, plain[gallery]) for gallery in GALLERIES]
        for key, cell in by_cell(outcomes).items()
    }

    def text(line: Line) -> str:
        if "mean" not in line:
            return "never" if line["judged"] else "–"
        share = f" ({line['splits']} of {line['judged']})"
        return cell_text(line, 0) + share * (line["splits"] < line["judged"])

    datasets = datasets_of(outcomes)
    rows = [
        [method, *(" / ".join(map(text, lines.get((method, d.name), []))) or "–" for d in datasets)]
        for method in dict.fromkeys(outcome.method for outcome in outcomes)
    ]
    notes = [
        "The smallest K whose validation precision@10 is at least plain KDML's best on the same "
        "split, as the validation rows retrieve from the other training rows / among themselves. "
        "Where only some splits have one, their number is in brackets. No K below "
        f"{context.profile.sizes[0]} was tried, so methods that tie there may yet differ.",
        "To save time, the RFF rows, which the verdict does not use, have only the first gallery.",
    ]
    title = "Table 3, continued: the functions that match plain KDML's best"
    header = ["Method", *(dataset.title for dataset in datasets)]
    matched = [line for both in lines.values() for line in both if "mean" in line]
    return write_table(context.out, "table3_matches", title, header, rows, notes, matched)


def _plot(context: Context, outcomes: list[Outcome], gallery: str) -> None:
    datasets, points = datasets_of(outcomes), list[Line]()
    name, retrieving = _PICTURES[gallery]
    caption = (
        f"Profile: {context.profile.name}. Validation rows retrieve {retrieving}. Means over "
        "splits, at each K that all of them have."
    )
    with figure(context.out, name, len(datasets), points, caption=caption) as axes:
        panels = {dataset.name: panel for dataset, panel in zip(datasets, axes.flat, strict=True)}
        for (row, dataset), cell in by_cell(outcomes).items():
            panels[dataset].set(title=cell[0].dataset.title, xscale="log", xlabel="functions, K")
            if scored_in(gallery, cell) != cell:
                continue
            curves, method = [_curve(each.results[-1], gallery) for each in cell], _METHODS[row]
            sizes = [size for size in curves[0] if all(size in curve for curve in curves)]
            levels = np.mean([[curve[size] for size in sizes] for curve in curves], axis=0)
            style = "--" if method.representation == "rff" else "-"
            panels[dataset].plot(sizes, levels, style, label=row, **LOOKS[method.regularizer])
            points += [
                {"method": row, "dataset": cell[0].dataset.title, "functions": size, "mean": level}
                for size, level in zip(sizes, levels.tolist(), strict=True)
            ]
        ticks = sorted({point["functions"] for point in points})
        for panel in axes.flat:
            panel.set_xticks(ticks, list(map(str, ticks)))
            panel.minorticks_off()
        axes[0, 0].set_ylabel("validation precision@10 (%)")

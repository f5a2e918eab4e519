"""Table 3: how many functions each method needs, and precision against that number."""

from collections import defaultdict
from typing import Any

import numpy as np

from repro.core.search import Settings, Trial
from repro.data.dataset import Dataset
from repro.experiments.engine.jobs import Outcome, Result, Study, task
from repro.experiments.methods.kdml import KDML_METHODS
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
    instead_of_scoring,
    load_parts,
    protocol_notes,
    tuned_studies,
)

MARGIN = 0.5  # points of precision
_METHODS = {method.name: method for method in KDML_METHODS}
Levels = dict[tuple[str, int], float]  # by dataset and split


@task("by_size")
def by_size(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """Validation precision for each K, with the other settings as tuned."""
    scores = dict(settings["known"])
    if missing := sorted(set(settings["sizes"]) - scores.keys(), reverse=True):
        parts = load_parts(dataset, split, settings)
        scorer = _METHODS[method].scorer(*parts[:3], parts.precision)
        for size in missing:
            stops = scorer(settings["chosen"] | {"n_components": size})
            scores[size] = round(max(score for _, score in stops), 4)
    return {"sizes": settings["sizes"], "precision": [scores[size] for size in settings["sizes"]]}


def plan(context: Context) -> list[Study]:
    studies = tuned_studies(context.profile, context.datasets("retrieval"), KDML_METHODS)
    return [_with_sizes(study, context.profile) for study in studies]


def _with_sizes(study: Study, profile: Profile) -> Study:
    """Table 2's search, followed by a sweep of K in place of the test score."""
    # Fewer functions may do best at another number of iterations.
    longest = {"max_iter": _METHODS[study.methods[0]].fixed(profile)["max_iter"]}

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
        return [sweep]

    fits = 0 if profile.exhaustive else sum(size < profile.n_components for size in profile.sizes)
    return instead_of_scoring(study, by_size, more, fits, 0.45 * fits)


def _known(trials: list[Trial], chosen: Settings) -> dict[int, float]:
    """Each K that the search scored at the chosen settings: its best stop's mean over folds."""
    scores, free = defaultdict(list), ("n_components", "max_iter")
    for trial, score in trials:
        if all(value == chosen[name] for name, value in trial.items() if name not in free):
            scores[tuple((chosen | trial)[name] for name in free)].append(score)
    ascending = sorted((round(float(np.mean(each)), 4), size) for (size, _), each in scores.items())
    return {size: score for score, size in ascending}


def _least_size(result: Result, level: float) -> int | None:
    pairs = zip(result["sizes"], result["precision"], strict=True)
    return min((size for size, score in pairs if score >= level), default=None)


def needed(result: Result) -> int:
    """The smallest K within ``MARGIN`` of the best validation score."""
    return _least_size(result, max(result["precision"]) - MARGIN) or 0


def plain_levels(outcomes: list[Outcome]) -> Levels:
    plain = (each for each in outcomes if each.method == "KDML" and not each.error)
    return {(each.dataset.name, each.split): max(each.results[-1]["precision"]) for each in plain}


def matching(outcome: Outcome, plain: Levels) -> int | None:
    """The smallest K that scores as well as plain KDML's best on that split, if any does."""
    return _least_size(outcome.results[-1], plain[outcome.dataset.name, outcome.split])


def render(context: Context, outcomes: list[Outcome]) -> str:
    profile, plain = context.profile, plain_levels(outcomes)

    def taking(end: int) -> list[tuple[Outcome, str]]:
        size = profile.sizes[end]
        return [(one, "") for one in outcomes if not one.error and needed(one.results[-1]) == size]

    def describe(cell: list[Outcome]) -> Line:
        line = summarise(cell, lambda outcome: needed(outcome.results[-1]))
        best = summarise(cell, lambda outcome: max(outcome.results[-1]["precision"]))["mean"]
        return line | {"best_precision": best, "matches_kdml": _matches(cell, plain).get("mean")}

    _plot(context, outcomes)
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
    return f"{text}\n\n{_write_matches(context, outcomes, plain)}" if plain else text


def _matches(cell: list[Outcome], plain: Levels) -> Line:
    judged = [each for each in cell if not each.error and (each.dataset.name, each.split) in plain]
    matched = [each for each in judged if matching(each, plain)]
    line = summarise(matched, lambda outcome: matching(outcome, plain) or 0) if matched else {}
    return line | {"judged": len(judged)}


def _write_matches(context: Context, outcomes: list[Outcome], plain: Levels) -> str:
    lines = {key: _matches(cell, plain) for key, cell in by_cell(outcomes).items()}

    def text(line: Line) -> str:
        if "mean" not in line:
            return "never" if line.get("judged") else "–"
        share = f" ({line['splits']} of {line['judged']})"
        return cell_text(line, 0) + share * (line["splits"] < line["judged"])

    datasets = datasets_of(outcomes)
    rows = [
        [method, *(text(lines.get((method, dataset.name), {})) for dataset in datasets)]
        for method in dict.fromkeys(outcome.method for outcome in outcomes)
    ]
    note = (
        "The smallest K whose validation precision@10 is at least plain KDML's best on the same "
        "split. Where only some splits have one, their number is in brackets."
    )
    title = "Table 3, continued: the functions that match plain KDML's best"
    header = ["Method", *(dataset.title for dataset in datasets)]
    matched = [line for line in lines.values() if "mean" in line]
    return write_table(context.out, "table3_matches", title, header, rows, [note], matched)


def _plot(context: Context, outcomes: list[Outcome]) -> None:
    datasets, points = datasets_of(outcomes), list[Line]()
    caption = (
        f"Profile: {context.profile.name}. Means over splits, at each K that all of them have."
    )
    with figure(context.out, "table3_precision", len(datasets), points, caption=caption) as axes:
        panels = {dataset.name: panel for dataset, panel in zip(datasets, axes.flat, strict=True)}
        for (name, dataset), cell in by_cell(outcomes).items():
            panels[dataset].set(title=cell[0].dataset.title, xscale="log", xlabel="functions, K")
            if any(outcome.error for outcome in cell):
                continue
            sizes, method = (
                min((each.results[-1]["sizes"] for each in cell), key=len),
                _METHODS[name],
            )
            levels = np.mean([each.results[-1]["precision"][: len(sizes)] for each in cell], axis=0)
            style = "--" if method.representation == "rff" else "-"
            panels[dataset].plot(sizes, levels, style, label=name, **LOOKS[method.regularizer])
            points += [
                {"method": name, "dataset": cell[0].dataset.title, "functions": size, "mean": level}
                for size, level in zip(sizes, levels.tolist(), strict=True)
            ]
        ticks = sorted({point["functions"] for point in points})
        for panel in axes.flat:
            panel.set_xticks(ticks, list(map(str, ticks)))
            panel.minorticks_off()
        axes[0, 0].set_ylabel("validation precision@10 (%)")

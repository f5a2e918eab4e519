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
    datasets_of,
    grid_end_notes,
    summarise,
    write_scores,
)
from repro.experiments.studies.retrieval import (
    instead_of_scoring,
    load_parts,
    protocol_notes,
    tuned_studies,
)

MARGIN = 0.5  # points of precision
_METHODS = {method.name: method for method in KDML_METHODS}


@task("by_size")
def by_size(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """Validation precision for each K, with the other settings as tuned."""
    scores = dict(settings["known"])
    missing = [size for size in settings["sizes"] if size not in scores]
    for index in range(settings["validated"] if missing else 0):
        parts = load_parts(dataset, split, {**settings, "fold": [index, settings["folds"]]})
        embed = _METHODS[method].embedder(parts.X, parts.y, parts.queries)
        for size in missing:
            score = parts.precision(embed({**settings["chosen"], "n_components": size}))
            scores[size] = scores.get(size, 0) + score / settings["validated"]
    return {"sizes": settings["sizes"], "precision": [scores[size] for size in settings["sizes"]]}


def plan(context: Context) -> list[Study]:
    studies = tuned_studies(context.profile, context.datasets("retrieval"), KDML_METHODS)
    return [_with_sizes(study, context.profile) for study in studies]


def _with_sizes(study: Study, profile: Profile) -> Study:
    """Table 2's search, followed by a sweep of K in place of the test score."""
    sweep = {"folds": profile.folds, "validated": profile.validated}

    def more(trials: list[Trial], chosen: Settings) -> Settings:
        """A search of K has already gone on upwards for as long as that gained anything."""
        known = _known(trials, chosen)
        most = max(size for size, _ in known) if profile.sized else profile.sizes[-1]
        return sweep | {"known": known, "sizes": [size for size in profile.sizes if size <= most]}

    fits = 0 if profile.exhaustive else sum(size < profile.n_components for size in profile.sizes)
    return instead_of_scoring(study, by_size, more, fits, 0.4 * fits)


def _known(trials: list[Trial], chosen: Settings) -> list[tuple[int, float]]:
    """Each K that the search scored at the chosen settings, with its mean score over folds."""
    scores = defaultdict(list)
    for trial, score in trials:
        if all(value == chosen[name] for name, value in trial.items() if name != "n_components"):
            scores[(chosen | trial)["n_components"]].append(score)
    return [(size, round(float(np.mean(each)), 4)) for size, each in scores.items()]


def needed(result: Result) -> int:
    """The smallest K within ``MARGIN`` of the best validation score."""
    enough = max(result["precision"]) - MARGIN
    return min(
        K for K, score in zip(result["sizes"], result["precision"], strict=True) if score >= enough
    )


def render(context: Context, outcomes: list[Outcome]) -> str:
    def taking(end: int) -> list[tuple[Outcome, str]]:
        size = context.profile.sizes[end]
        return [(one, "") for one in outcomes if not one.error and needed(one.results[-1]) == size]

    _plot(context, outcomes)
    sizes = ", ".join(map(str, context.profile.sizes))
    notes = [
        f"The smallest K of {sizes} whose validation precision@10 is within {MARGIN} points of "
        "the method's own best, with its other settings as tuned for Table 2. A poor method can "
        "need few functions: table3_precision.png shows the levels. The paper gives the K that "
        "it chose.",
        *grid_end_notes("In some split the least K was taken, so fewer might do", taking(0)),
        *grid_end_notes("In some split the largest K was taken, so more might help", taking(-1)),
        *protocol_notes(context.profile, outcomes),
    ]

    def describe(cell: list[Outcome]) -> Line:
        best = summarise(cell, lambda outcome: max(outcome.results[-1]["precision"]))["mean"]
        return summarise(cell, lambda outcome: needed(outcome.results[-1])) | {
            "best_precision": best
        }

    title = "Table 3: the number of functions needed"
    return write_scores(context.out, "table3", title, outcomes, describe, notes, 0, "functions")


def _plot(context: Context, outcomes: list[Outcome]) -> None:
    datasets = datasets_of(outcomes)
    points: list[Line] = []
    curves = defaultdict(list)
    for (method, name), cell in by_cell(outcomes).items():
        if not any(outcome.error for outcome in cell):
            curves[name].append(
                (method, np.array([each.results[-1]["precision"] for each in cell]))
            )
    sizes, caption = context.profile.sizes, f"Profile: {context.profile.name}. Means over splits."
    with figure(context.out, "table3_precision", len(datasets), points, caption=caption) as axes:
        for panel, dataset in zip(axes.flat, datasets, strict=True):
            for method, scores in curves[dataset.name]:
                dashed = _METHODS[method].representation == "rff"
                look = LOOKS[_METHODS[method].regularizer]
                panel.plot(
                    sizes, scores.mean(axis=0), "--" if dashed else "-", label=method, **look
                )
                points += [
                    {
                        "method": method,
                        "dataset": dataset.title,
                        "functions": size,
                        "mean": float(mean),
                    }
                    for size, mean in zip(sizes, scores.mean(axis=0), strict=True)
                ]
            panel.set(title=dataset.title, xscale="log", xlabel="functions, K")
            panel.set_xticks(sizes, list(map(str, sizes)))
            panel.minorticks_off()
        axes[0, 0].set_ylabel("validation precision@10 (%)")

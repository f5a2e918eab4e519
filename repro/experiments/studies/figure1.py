"""Figure 1: test precision@10 against the penalty's weight.

The kernel's width is the median rule throughout. A width tuned for each split would shift each
split's curve along the α axis, and blur the peak. The fits leave out the validation rows, so one
path gives both the curve and the choice on it, and an official split has a band too.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from repro.core.kdml.paths import outwards
from repro.core.search import best_settings, decades
from repro.datasets.dataset import Dataset
from repro.datasets.splits import split_rows
from repro.experiments.engine.jobs import Job, Outcome, Result, Study, task
from repro.experiments.methods.economies import FIRST_SPLIT_NOTE, economises
from repro.experiments.methods.kdml import KDML_METHODS
from repro.experiments.methods.method import SLACK, init_axis, size_axis
from repro.experiments.methods.shared_fits import pair_count
from repro.experiments.profiles import Context, Profile
from repro.experiments.render.plots import LOOKS, figure
from repro.experiments.render.tables import (
    Line,
    by_cell,
    dataset_note,
    datasets_of,
    failure_notes,
    grid_end_notes,
    means,
    write_notes,
)
from repro.experiments.studies.retrieval import (
    GALLERIES,
    Parts,
    row_limits,
    shape_of,
    validation_rows,
)

MAIN = "KDML-VND-RTR"
_METHODS = {method.name: method for method in KDML_METHODS}
# From little effect to harm. SFN grows with the square of G, so it needs far smaller weights.
_ALPHAS = {
    "KDML": [0.0],
    "KDML-SHN": decades(-9, -5, 0.5).values,
    "KDML-SFN-RTR": decades(-13, -7, 0.5).values,
    "KDML-LDD-RTR": decades(-9, -5, 0.5).values,
    MAIN: decades(-11, -4.5, 0.5).values,
}


@task("sweep")
def sweep(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """One curve on the test rows, with each row's score at the places that the claim compares."""
    train, held_out = validation_rows(dataset, split, settings)
    test, cut = split_rows(dataset, split, *settings["rows"])[1], len(held_out)
    X, queries = dataset.features.split(train, np.concatenate([held_out, test]))
    validation = Parts(X, dataset.y[train], queries[:cut], dataset.y[held_out])
    final = validation._replace(queries=queries[cut:], query_labels=dataset.y[test])
    row, fixed, alphas = _METHODS[method], settings["fixed"], settings["alphas"]
    if not row.has_minimum:
        fixed = fixed | best_settings(validation.tune(row, fixed, init_axis()), SLACK)
    embed, found = row.embedder(X, validation.y, queries), dict[float, Result]()
    for alpha in outwards(alphas):
        both = embed(fixed | {"alpha": alpha})
        found[alpha] = final.scores(both._replace(queries=both.queries[cut:])) | {
            "validation": validation.precision(both._replace(queries=both.queries[:cut])),
            "converged": both.converged,
        }
    columns = "precision", "among_test", "validation", "converged"
    result: Result = {name: [found[alpha][name] for alpha in alphas] for name in columns}
    if method == MAIN:
        best, second = sorted(alphas, key=lambda alpha: -found[alpha]["validation"])[:2]
        places = {"best": best, "runner-up": second, "weakest": alphas[0], "strongest": alphas[-1]}
        result |= {place: found[alpha] for place, alpha in places.items()}
    return result | {"alphas": alphas, "pairs": pair_count(len(train))}


def _size(profile: Profile, dataset: Dataset) -> int:
    axis = size_axis(profile, shape_of(dataset, profile)).get("n_components")
    return axis.first if axis else profile.n_components


def plan(context: Context) -> list[Study]:
    profile, studies = context.profile, []
    for dataset in context.datasets("retrieval"):
        shape = shape_of(dataset, profile)
        inner = shape._replace(rows=shape.rows - shape.rows // profile.folds)
        for name, alphas in _ALPHAS.items():
            method, fits = _METHODS[name], len(alphas)
            fixed = method.fixed(profile) | {"width": 1.0, "n_components": _size(profile, dataset)}
            settings = row_limits(profile) | {"fold": [0, profile.folds]}
            settings |= {"fixed": fixed, "alphas": alphas}
            seconds = 1.5 * method.search_seconds(inner, fixed, fits, 1)
            studies += [
                Study([Job(sweep, dataset, split, name, settings, method.revision, fits, seconds)])
                for split in range(1 if economises(profile, dataset) else profile.splits)
            ]
    return studies


def render(context: Context, outcomes: list[Outcome]) -> str:
    profile, datasets, points = context.profile, datasets_of(outcomes), list[Line]()
    cells = {key: cell for key, cell in by_cell(outcomes).items() if not failure_notes(cell)}
    several = any(each.split for each in outcomes)
    shown = "Means over splits, with bands of ±1 deviation" if several else "One split"
    caption = f"Profile: {profile.name}. {shown}."
    with figure(context.out, "figure1", len(datasets), points, 2, caption, height=3) as axes:
        for panels, dataset in zip(axes.T, datasets, strict=True):
            own = [cell for (_, name), cell in cells.items() if name == dataset.name]
            panels[0].set_title(dataset.title)
            for cell in own:
                points += _draw(panels, cell, cells.get(("KDML", dataset.name)))
            panels[1].sharex(panels[0])
            panels[1].set(xscale="log", xlabel="α")
            if own:
                _add_lambdas(panels[0], own[0][0].results[0]["pairs"])
        axes[0, 0].set_ylabel("precision@10 from training rows (%)")
        axes[1, 0].set_ylabel("precision@10 among test rows (%)")
    sizes = ", ".join(f"{_size(profile, dataset)} on {dataset.name}" for dataset in datasets)
    unconverged = sum(point["converged"] < 1 for point in points if point["alpha"])
    notes = [
        *_summaries(points),
        f"γ is the median rule's, and K is {sizes}. The fits leave out the 1/{profile.folds} of "
        "the training rows that validates, so levels are below Table 2's. The fit with no penalty "
        "starts and stops where those rows score best. The paper's λ is α times the number of "
        "pairs.",
        "The other fits run to convergence"
        + f", but at {unconverged} points some split's did not" * bool(unconverged)
        + ". Even a weak penalty then chooses among the metrics that separate the training "
        "classes, so a curve need not meet the level of no penalty.",
        *[FIRST_SPLIT_NOTE] * any(economises(profile, dataset) for dataset in datasets),
        *grid_end_notes("Best at an end of its range", _ends(list(cells.values()))),
        *map(dataset_note, datasets),
        *failure_notes(outcomes),
    ]
    title = "Figure 1: test precision@10 (%) against the penalty's weight"
    return write_notes(context.out, "figure1", title, notes)


def _summaries(points: list[Line]) -> Iterator[str]:
    for title in dict.fromkeys(point["dataset"] for point in points):
        own = [point for point in points if point["dataset"] == title]
        plain, main = ([p["mean"] for p in own if p["method"] == name] for name in ("KDML", MAIN))
        if main:
            yield (
                f"On {title}, {MAIN} runs from {main[0]:.1f} through a best of {max(main):.1f} to "
                f"{main[-1]:.1f}" + (f"; no penalty gives {plain[0]:.1f}." if plain else ".")
            )


def _ends(cells: list[list[Outcome]]) -> Iterator[tuple[Outcome, str]]:
    for cell in cells:
        mean = means(cell, lambda outcome: outcome.results[0]["precision"])[0]
        if len(mean) > 1 and mean.argmax() in (0, len(mean) - 1):
            yield cell[0], ""


def _add_lambdas(panel: Any, pairs: int) -> None:
    upper = panel.secondary_xaxis("top", functions=(lambda a: a * pairs, lambda b: b / pairs))
    upper.set_xlabel("the paper's λ")


def _draw(panels: Any, cell: list[Outcome], plain: list[Outcome] | None) -> list[Line]:
    def over_splits(key: str) -> tuple[np.ndarray, np.ndarray]:
        return means(cell, lambda outcome: outcome.results[0][key])

    name, alphas = cell[0].method, np.array(cell[0].results[0]["alphas"])
    look, columns = LOOKS[_METHODS[name].regularizer], {}
    shade = {"color": look["color"], "alpha": 0.15, "linewidth": 0}
    for panel, (key, _), prefix in zip(
        panels, GALLERIES.values(), ("", "among_test_"), strict=True
    ):
        mean, std = columns[f"{prefix}mean"], columns[f"{prefix}std"] = over_splits(key)
        if name == "KDML":
            panel.axhline(mean[0], linestyle="--", color=look["color"], label="KDML (no penalty)")
            panel.axhspan(mean[0] - std[0], mean[0] + std[0], **shade)
        else:
            panel.plot(alphas, mean, label=name, linewidth=2 if name == MAIN else 1, **look)
            panel.fill_between(alphas, mean - std, mean + std, **shade)
    levels = {each.split: np.array(each.results[0]["precision"]) for each in plain or []}
    gains = means(
        cell, lambda each: each.results[0]["precision"] - levels.get(each.split, np.nan * alphas)
    )
    columns = {"alpha": alphas, "lambda": alphas * cell[0].results[0]["pairs"]} | columns
    columns |= {"gain_std": gains[1], "converged": over_splits("converged")[0]}
    return [
        {"method": name, "dataset": cell[0].dataset.title}
        | {column: float(values[place]) for column, values in columns.items()}
        for place in range(len(alphas))
    ]

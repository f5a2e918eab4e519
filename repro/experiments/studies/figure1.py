"""Figure 1: test precision@10 against the penalty's weight.

The kernel's width is the median rule throughout. A width tuned for each split would shift each
split's curve along the α axis, and blur the peak.
"""

from collections.abc import Iterator
from dataclasses import replace
from textwrap import fill
from typing import Any

import numpy as np

from repro.core.kdml.paths import outwards
from repro.core.search import best_settings, decades
from repro.data.dataset import Dataset
from repro.experiments.engine.jobs import Job, Outcome, Result, Study, pack, task
from repro.experiments.methods.kdml import KDML_METHODS, SharedFits, pair_count
from repro.experiments.profiles import Context
from repro.experiments.render.plots import LOOKS, figure
from repro.experiments.render.tables import Line, datasets_of, failure_notes, grid_end_notes
from repro.experiments.studies.retrieval import load_parts, row_limits, shape_of

_MAIN = "KDML-VND-RTR"
_METHODS = {method.name: method for method in KDML_METHODS}
# From no effect to collapse. SFN grows with the square of G, so it needs far smaller weights.
_ALPHAS = {
    "KDML": [0.0],
    "KDML-SHN": decades(-10, -4).values,
    "KDML-SFN-RTR": decades(-13, -6).values,
    "KDML-LDD-RTR": decades(-10, -4).values,
    _MAIN: decades(-11, -4, 0.5).values,
}
# A fit on all rows is costly, so the full profile keeps nearer the peak.
_FULL_ALPHAS = {
    "KDML": [0.0],
    "KDML-SHN": decades(-9, -6).values,
    "KDML-SFN-RTR": decades(-12, -8).values,
    "KDML-LDD-RTR": decades(-9, -6).values,
    _MAIN: decades(-11, -5).values,
}


@task("sweep")
def sweep(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """Each curve on the test rows or, if ``settings`` names a fold, on validation rows."""
    parts = load_parts(dataset, split, settings)
    fits, curves = SharedFits(parts.X, parts.y, parts.queries, "rtr"), {}
    for name, alphas in settings["alphas"].items():
        row, fixed = _METHODS[name], settings["fixed"]
        if not row.has_minimum:
            inner = load_parts(dataset, split, settings | {"fold": [0, settings["folds"]]})
            longest = fixed | {"max_iter": settings["longest_run"]}
            fixed = fixed | best_settings(inner.tune(row, longest, {}))
        found = {
            alpha: parts.precision_per_query(fits.embed(row.penalty, fixed | {"alpha": alpha}))
            for alpha in outwards(alphas)
        }
        scores = [found[alpha] for alpha in alphas]
        curves[name] = {
            "alphas": alphas,
            "precision": [float(each.mean()) for each in scores],
            "per_query": [pack(each) for each in scores] if name == method else [],
        }
    return {"curves": curves, "pairs": pair_count(len(parts.y))}


def plan(context: Context) -> list[Study]:
    """For each split, the main curve on validation rows (for the report), then the test curves."""
    profile, studies = context.profile, []
    fixed = _METHODS[_MAIN].fixed(profile) | {"width": 1.0}
    full = profile.name == "full"
    alphas = _FULL_ALPHAS if full else _ALPHAS
    validated = alphas[_MAIN][2:-2] if full else alphas[_MAIN][::2]
    validation = {"fold": [0, profile.folds], "alphas": {_MAIN: validated}}
    unpenalised = {"folds": profile.folds, "longest_run": profile.longest_run}
    for dataset in context.datasets("retrieval"):
        shape = shape_of(dataset, profile)
        for split in range(profile.splits):
            jobs = []
            for own in (validation, {"alphas": alphas, **unpenalised}):
                settings: dict[str, Any] = {**row_limits(profile), "fixed": fixed, **own}
                fits = sum(map(len, settings["alphas"].values()))
                seconds = _METHODS[_MAIN].search_seconds(shape, fixed, fits, 1)
                jobs.append(Job(sweep, dataset, split, _MAIN, settings, 2, fits, seconds))
            studies.append(Study(jobs))
    return studies


def render(context: Context, outcomes: list[Outcome]) -> str:
    profile, datasets = context.profile, datasets_of(outcomes)
    points: list[Line] = []
    rows = "all" if profile.max_train is None else f"at most {profile.max_train:,}"
    caption = (
        f"Profile: {profile.name} ({rows} training rows, which are the gallery). K = "
        f"{profile.n_components}, γ by the median rule. Means over splits.\nPenalised fits run to "
        "convergence; the other stops where validation rows score best.\nBands: ±1 deviation "
        "of the gain over no penalty. The paper's λ is α times the number of pairs."
    )
    for note in grid_end_notes("Best at an end of its range", _ends(outcomes)):
        caption += "\n" + fill(note, 100)
    summary = ["Figure 1: test precision@10 (%) against the penalty's weight", ""]
    with figure(context.out, "figure1", len(datasets), points, caption=caption, height=3.3) as axes:
        for panel, dataset in zip(axes.flat, datasets, strict=True):
            own = [each for each in outcomes if each.dataset is dataset]
            panel.set(title=dataset.title, xscale="log", xlabel="α")
            if any(each.error for each in own):
                panel.text(0.5, 0.5, "failed", ha="center", transform=panel.transAxes)
                continue
            drawn = _draw(panel, dataset.title, [each.results[-1] for each in own])
            points += drawn
            main = [point["mean"] for point in drawn if point["method"] == _MAIN]
            summary.append(
                f"{dataset.title}: {drawn[0]['mean']:.1f} without a penalty; {_MAIN} runs "
                f"from {main[0]:.1f} through a best of {max(main):.1f} to {main[-1]:.1f}."
            )
        axes[0, 0].set_ylabel("test precision@10 (%)")
    return "\n".join(summary + failure_notes(outcomes))


def _ends(outcomes: list[Outcome]) -> Iterator[tuple[Outcome, str]]:
    for dataset in datasets_of(outcomes):
        own = [each for each in outcomes if each.dataset is dataset and not each.error]
        for name in list(_ALPHAS)[1:] if own else []:
            mean = np.mean([each.results[-1]["curves"][name]["precision"] for each in own], axis=0)
            if mean.argmax() in (0, len(mean) - 1):
                yield replace(own[0], method=name), ""


def _deviation(scores: np.ndarray) -> np.ndarray:
    return scores.std(axis=0, ddof=min(1, len(scores) - 1))


def _draw(panel: Any, title: str, results: list[Result]) -> list[Line]:
    pairs, points = float(np.mean([result["pairs"] for result in results])), []
    plain = np.array([result["curves"]["KDML"]["precision"] for result in results])
    for name in _ALPHAS:
        alphas = results[0]["curves"][name]["alphas"]
        scores = np.array([result["curves"][name]["precision"] for result in results])
        mean, band = scores.mean(axis=0), _deviation(scores - plain)
        look, main = LOOKS[_METHODS[name].regularizer], name == _MAIN
        if name == "KDML":
            panel.axhline(mean[0], linestyle="--", color=look["color"], label="KDML (no penalty)")
        else:
            panel.plot(alphas, mean, label=name, linewidth=2 if main else 1, **look)
            shade = {"color": look["color"], "alpha": 0.22 if main else 0.07, "linewidth": 0}
            panel.fill_between(alphas, mean - band, mean + band, **shade)
        points += [
            {"method": name, "dataset": title, "alpha": alpha, "lambda": alpha * pairs}
            | {"mean": level, "std": spread, "gain_std": paired}
            for alpha, level, spread, paired in zip(
                alphas, mean, _deviation(scores), band, strict=True
            )
        ]
    upper = panel.secondary_xaxis("top", functions=(lambda a: a * pairs, lambda b: b / pairs))
    upper.set_xlabel("the paper's λ")
    # Collapse at the strongest weights would flatten the peak, so the curves may leave the frame.
    top, lowest = max(point["mean"] for point in points), min(point["mean"] for point in points)
    depth = max(2.5 * (top - plain.mean()), 4.0)
    panel.set_ylim(max(top - depth, lowest - 0.5), top + 0.12 * depth)
    return points

"""Two pictures of KCR: an embedding with its h-balls, and both solvers' progress in time."""

import time
from typing import Any

import numpy as np
from matplotlib.patches import Circle

from repro.core.features.maps import fit_features
from repro.core.kcr.lowrank import solve_lowrank
from repro.core.kcr.problem import Problem, Solution
from repro.core.kcr.subgradient import solve_subgradient
from repro.datasets import tabular
from repro.datasets.dataset import Dataset
from repro.datasets.splits import split_rows
from repro.estimators.kcr import KCR
from repro.experiments.engine.jobs import Job, Outcome, Result, Study, task
from repro.experiments.methods.method import median_kernel
from repro.experiments.profiles import Context
from repro.experiments.render.plots import figure
from repro.experiments.render.tables import Line

_COLORS, _MARKERS = ("#0072B2", "#E69F00", "#009E73"), "os^"
_SOLVERS = {"lowrank": {"color": "#0072B2", "marker": "o"}, "subgradient": {"color": "#D55E00"}}
_REFERENCE_GAP = 1e-4


def plan(context: Context) -> list[Study]:
    steps = 1000 if context.profile.name == "quick" else 5000
    races = [
        Job(race_solvers, tabular.uci(name), 0, "solvers", {"steps": steps}, 1, 2, cost, alone=True)
        for name, cost in (("wine", steps / 300), ("ionosphere", steps / 80))
    ]
    embedding = Job(embed_with_balls, tabular.uci("wine"), 0, "embedding", {}, seconds=0.1)
    return [Study([job]) for job in (embedding, *races)]


@task("embed_with_balls")
def embed_with_balls(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    train, test = split_rows(dataset, split)
    X, queries = dataset.features.split(train, test)
    model = KCR(n_jobs=1).fit(X, dataset.y[train])
    both = np.vstack([X, queries]) - X.mean(axis=0)
    axes = np.linalg.svd(both[: len(X)], full_matrices=False)[2][:2]
    return {
        "input": (both @ axes.T).round(4).tolist(),
        "embedded": model.transform(np.vstack([X, queries]))[:, :2].round(4).tolist(),
        "labels": dataset.y[np.concatenate([train, test])].tolist(),
        "n_train": len(train),
        "bandwidth": model.bandwidth_,
        "rank": model.n_components_,
    }


def default_problem(X: np.ndarray, y: np.ndarray, n_jobs: int | None) -> Problem:
    """The problem that ``KCR()`` poses on a few classes, to give to either solver."""
    kernel, rng = median_kernel(X).scaled(2), np.random.default_rng(0)
    features = fit_features(X, kernel, "rtr", len(X), rng, "float64", n_jobs).transform(X, n_jobs)
    features -= features.mean(axis=0)
    return Problem(features, y.astype(np.int32), 0.1 * float(np.sum(features**2)), n_jobs)


@task("race_solvers")
def race_solvers(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """Each solver's best objective against time, and a certified bound on the optimum."""
    train, test = split_rows(dataset, split)
    problem = default_problem(dataset.features.split(train, test)[0], dataset.y[train], 1)
    bound = solve_lowrank(problem, _REFERENCE_GAP / 10, 50_000).lower_bound  # it also compiles
    solve_subgradient(problem, 1)
    curves: dict[str, list[list[float]]] = {name: [] for name in _SOLVERS}

    def recorder(name: str) -> Any:
        curve, started = curves[name], time.perf_counter()

        def note(best: Solution) -> None:
            seconds = time.perf_counter() - started
            if name == "lowrank" or not curve or seconds > 1.05 * curve[-1][0]:
                curve.append([seconds, best.objective])

        return note

    solve_lowrank(problem, _REFERENCE_GAP, 50_000, callback=recorder("lowrank"))
    solve_subgradient(problem, settings["steps"], recorder("subgradient"))
    return {"curves": curves, "lower_bound": bound, "n_rows": len(train), **settings}


def render(context: Context, outcomes: list[Outcome]) -> None:
    finished = [outcome for outcome in outcomes if not outcome.error]
    for outcome in finished:
        if outcome.method == "embedding":
            _draw_embedding(context, outcome.dataset, outcome.results[0])
    if races := [outcome for outcome in finished if outcome.method == "solvers"]:
        _draw_races(context, races)


def _draw_embedding(context: Context, dataset: Dataset, result: Result) -> None:
    labels, h = np.array(result["labels"]), result["bandwidth"]
    is_test, embedded = np.arange(len(labels)) >= result["n_train"], np.array(result["embedded"])
    points: list[Line] = [
        {"part": "test" if test else "training", "class": dataset.class_names[label]}
        | {"input_1": x[0], "input_2": x[1], "embedded_1": z[0], "embedded_2": z[1], "h": h}
        for test, label, x, z in zip(
            is_test, labels, result["input"], result["embedded"], strict=True
        )
    ]
    caption = (
        f"{dataset.title}, with KCR's defaults. Filled: training rows. Open: test rows. "
        f"Circles: the ball of radius h = {h:.2f}\naround the first test row of each class. "
        f"The embedding has rank {result['rank']}."
    )
    with figure(context.out, "kcr_embedding", 2, points, caption=caption) as axes:
        before, after = axes[0]
        before.set_title("Input, first two principal components")
        after.set_title("Learned embedding")
        for panel, xy in ((before, np.array(result["input"])), (after, embedded)):
            panel.set_aspect("equal", adjustable="datalim")
            for code, name in enumerate(dataset.class_names):
                look = {"ls": "", "color": _COLORS[code], "marker": _MARKERS[code], "mew": 0.6}
                panel.plot(*xy[(labels == code) & ~is_test].T, **look, label=f"Class {name}")
                panel.plot(*xy[(labels == code) & is_test].T, **look, mfc="white")
        for code in range(len(dataset.class_names)):
            center = embedded[(labels == code) & is_test][0]
            after.add_patch(Circle(center, h, fill=False, color=_COLORS[code], lw=0.8, zorder=3))
            after.plot(*center, "k+", ms=6)


def _draw_races(context: Context, outcomes: list[Outcome]) -> None:
    points: list[Line] = []
    caption = (
        "The best objective so far, above a certified lower bound on the optimum.\n"
        f"One thread. The subgradient solver takes {outcomes[0].results[0]['steps']:,} steps."
    )
    with figure(context.out, "kcr_solvers", len(outcomes), points, caption=caption) as axes:
        for panel, outcome in zip(axes[0], outcomes, strict=True):
            result, title = outcome.results[0], outcome.dataset.title
            for solver, look in _SOLVERS.items():
                seconds, objectives = np.array(result["curves"][solver]).T
                gaps = objectives / result["lower_bound"] - 1
                panel.loglog(seconds, gaps, **look, label=solver)
                points += [
                    {"dataset": title, "solver": solver, "seconds": float(s), "gap": float(gap)}
                    for s, gap in zip(seconds, gaps, strict=True)
                ]
            panel.set(title=f"{title}, n = {result['n_rows']}", xlabel="Seconds")
        axes[0, 0].set_ylabel("Relative gap")

"""Choosing the cells' settings by the validation loss in a few of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from repro.core.auto.local.cells import CellSettings
from repro.core.auto.local.feature_map import scaled
from repro.core.auto.local.learners import LocalFits, LocalProblem
from repro.core.auto.problem import GAIN
from repro.core.features.kernels import Kernel
from repro.core.progress import Advance
from repro.ops._threads import ordered_map

_QUERIES = 1500  # that the settings are judged by
_MOST_CELLS = 32

Loss = Callable[[LocalFits | None], float]  # None is the landmarks alone


def choose_cells(problem: LocalProblem, spare: np.ndarray, advance: Advance) -> LocalFits | None:
    """One setting at a time; None if the landmarks alone do as well.

    ``spare`` marks rows to judge by, which the landmarks never saw.
    """
    request, size = problem.request, problem.cost.cell_rows
    kernels = [name for name in request.kernels if name != "laplacian"] or ["laplacian"]
    first = "exponential" if "exponential" in kernels else kernels[0]
    best = LocalFits(problem.base, CellSettings(first), on_landmarks=False)
    if not (tried := _trial_cells(problem, spare)):
        return best
    forms = []
    if request.input_metric == "auto" and not issparse(problem.X):
        cheap = problem.cost.affords(problem.cost.full_metric(size), size)
        forms = ["diagonal", "full"] if cheap else ["diagonal"]

    loss = _validation_loss(problem, tried, spare, advance)
    ridges = partial(_varied, "ridge", lambda old: _within(1e-3, 100, old / 10, old * 10))
    for rivals in (
        ridges,
        lambda old: [replace(old, on_landmarks=True)],
        partial(_varied, "metric", lambda _: forms),
        partial(_varied, "kernel", lambda _: kernels),
        partial(_varied, "width", lambda old: _within(0.05, 15, old / 3, old * 3)),
        ridges,
    ):
        while better := [each for each in rivals(best) if loss(each) < (1 - GAIN) * loss(best)]:
            best = min(better, key=loss)
    return best if loss(best) < (1 - GAIN) * loss(None) else None


def _varied(name: str, values: Callable[[Any], list], old: LocalFits) -> list[LocalFits]:
    others = values(getattr(old.settings, name))
    return [replace(old, settings=replace(old.settings, **{name: value})) for value in others]


def _within(least: float, most: float, *values: Any) -> list:
    rounded = (float(f"{value:.2g}") for value in values)
    return [value for value in rounded if least <= value <= most]


def _trial_cells(problem: LocalProblem, spare: np.ndarray) -> dict[int, np.ndarray]:
    """Random cells, each with the spare rows among its own."""
    tried: dict[int, np.ndarray] = {}
    for index in np.random.default_rng(0).permutation(len(problem.cells)):
        own = problem.cells[index].members[: problem.cells[index].n_own]
        if 0 < spare[own].sum() < len(own):
            tried[index] = own[spare[own]]
        if sum(map(len, tried.values())) >= _QUERIES or len(tried) == _MOST_CELLS:
            break
    return tried


def _validation_loss(
    problem: LocalProblem, tried: dict[int, np.ndarray], spare: np.ndarray, advance: Advance
) -> Loss:
    asked, outputs = np.concatenate(list(tried.values())), problem.outputs
    shares = np.ones(len(asked)) if problem.weights is None else problem.weights[asked]
    under = problem.under[asked]

    def rows_of(index: int, on_landmarks: bool) -> Any:
        members = problem.cells[index].members
        return problem.cell_rows(members[~spare[members]], on_landmarks)

    @cache
    def factor(index: int, on_landmarks: bool, form: str | None) -> np.ndarray:
        return rows_of(index, on_landmarks).factor(form, problem.n_own)

    def predict(learner: LocalFits, index: int) -> np.ndarray:
        settings, cell = learner.settings, (index, learner.on_landmarks)
        rows, own = rows_of(*cell), factor(*cell, settings.metric)
        columns = Kernel(settings.kernel, settings.width).against(scaled(rows.X, own), "float32")
        coef = rows.solve(columns.square(1), rows.wanted, settings.ridge)
        return columns.times(scaled(problem.mapped[tried[index]], own), coef, 1)

    @cache
    def loss(learner: LocalFits | None) -> float:
        found = under
        if learner is not None:
            parts = ordered_map(partial(predict, learner), list(tried), problem.n_jobs)
            found = np.vstack(list(parts)) + (under if learner.on_landmarks else 0)
        advance(0.5)
        return outputs.goal.loss(asked, found[:, : outputs.width], shares / shares.sum())

    return loss

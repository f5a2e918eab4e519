"""Model selection: the metric, kernels and ridges whose average predicts held-out rows best."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from repro.core.auto.factors import importances
from repro.core.auto.input_metric import Metric, learned_metric
from repro.core.auto.learners import BaseRegressor
from repro.core.auto.problem import GAIN, Regressions, usual_kernel
from repro.core.auto.ridge import ridge_on
from repro.core.auto.validation import Sides
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Kernel

_MOST_RIDGE = 100.0
_WIDTH_STEPS = 6  # each way
_WORTH = 0.02  # of the validation loss: each further kernel slows every answer
_AVERAGED = 3


class Selection(NamedTuple):
    bases: tuple[BaseRegressor, ...]  # for all rows, the best first
    by_fold: list[tuple[BaseRegressor, ...]]
    importances: np.ndarray | None

    @classmethod
    def of(cls, inputs: list[InputMap], kernel: Kernel) -> "Selection":
        """One kernel, after a map for all rows and then one for each fold."""
        whole, *by_fold = ((BaseRegressor(each, kernel),) for each in inputs)
        return cls(whole, list(by_fold), None)


@dataclass(frozen=True, eq=False)
class _Tuned:
    kernel: Kernel
    ridge: float
    sides: list[Sides]
    loss: float


def select(problem: Regressions, averaged: bool) -> Selection:
    request, tried = problem.request, list[_Tuned]()
    metric = Metric(problem.basis.inputs, problem.same(problem.basis.inputs))
    if request.kernels and (request.any_width or request.input_metric):
        metric = learned_metric(problem)
    for name in request.kernels or [None]:
        if name == "laplacian" and len(request.kernels) > 1 and not _suits_l1(problem, metric):
            continue
        kernel = problem.basis.kernel
        if name and request.any_width:
            kernel = usual_kernel(name, metric.by_fold[0], problem.rows[0][0])
        tried.append(_with_best_ridge(problem, metric, kernel, 0.1))
    if request.any_width and len(request.kernels) < 2:  # among several kernels it gains nothing
        tried += _other_widths(problem, metric, _best(tried))
    shares = _greedy_average(problem, tried, _AVERAGED if averaged else 1)

    def bases(inputs: InputMap) -> tuple[BaseRegressor, ...]:
        return tuple(BaseRegressor(inputs, c.kernel, c.ridge, share) for c, share in shares.items())

    suggested = zip(problem.rows, metric.suggested, strict=False)
    weighed = [importances(metric.view(rows), factor) for (rows, _), factor in suggested]
    whole = bases(metric.pooled(problem.X, problem.n_jobs))
    return Selection(whole, [*map(bases, metric.by_fold)], np.mean(weighed, 0) if weighed else None)


def _best(tried: list[_Tuned]) -> _Tuned:
    return min(tried, key=lambda each: each.loss)


def _suits_l1(problem: Regressions, metric: Metric) -> bool:
    """ℓ1 goes column by column, and a full metric mixes the columns."""
    cheap = problem.cost.affords(problem.cost.manhattan(problem.n_rows), problem.n_rows)
    return cheap and not issparse(problem.X) and metric.by_fold[0].form != "full"


def _with_best_ridge(problem: Regressions, metric: Metric, kernel: Kernel, first: float) -> _Tuned:
    """By decades from the ``first``."""

    def prepared(i: int) -> tuple:
        (rows, queries), basis = problem.rows[i], problem.basis.of(metric.by_fold[i], kernel)
        regression = ridge_on(rows, basis, problem.weights[i], problem.n_jobs)
        return regression, regression.map.project(queries, None, problem.n_jobs)

    regressions, columns = zip(*problem.each(prepared), strict=True)

    def attempt(ridge: float) -> _Tuned:
        sides = problem.each(lambda i: problem.predicted(i, regressions[i], ridge, columns[i])[1])
        return _Tuned(kernel, ridge, sides, problem.loss(sides))

    def steps(ridge: float, step: float) -> Iterator[_Tuned]:
        while regressions[0].least_ridge / 5 < (ridge := ridge * step) < 2 * _MOST_RIDGE:
            yield attempt(float(f"{ridge:.1g}"))

    problem.advance()
    start = attempt(first)
    return _best([start, *_descend(start, steps(first, 0.1), steps(first, 10))])


def _other_widths(problem: Regressions, metric: Metric, first: _Tuned) -> list[_Tuned]:
    def steps(factor: float) -> Iterator[_Tuned]:
        last = first
        for _ in range(_WIDTH_STEPS):
            yield (
                last := _with_best_ridge(problem, metric, last.kernel.scaled(factor), last.ridge)
            )

    step = 2.0 if first.kernel.name == "rbf" else 4.0
    return _descend(first, steps(step), steps(1 / step))


def _descend(first: _Tuned, *ways: Iterator[_Tuned]) -> list[_Tuned]:
    """All that are met in going the first way that leads down, for as long as it does."""
    met: list[_Tuned] = []
    for way in ways:
        for each in way:
            before = _best([first, *met]).loss
            met.append(each)
            if each.loss > before - GAIN * abs(before):
                break
        if _best([first, *met]) is not first:
            break
    return met


def _greedy_average(problem: Regressions, tried: list[_Tuned], most: int) -> dict[_Tuned, float]:
    """The best, and then whichever does most for the average, while that is worth a kernel."""
    chosen = [_best(tried)]

    def loss(more: _Tuned) -> float:
        folds = zip(*(each.sides for each in (*chosen, more)), strict=True)
        return problem.loss([(own[0][0], np.mean([b for _, b in own], axis=0)) for own in folds])

    least = chosen[0].loss
    while len(chosen) < most and (others := [each for each in tried if each not in chosen]):
        found, index = min((loss(each), index) for index, each in enumerate(others))
        if found > least - _WORTH * abs(least):
            break
        chosen, least = [*chosen, others[index]], found
    return {each: 1 / len(chosen) for each in chosen}

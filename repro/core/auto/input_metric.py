"""Scaling the input, and learning a metric on it.

A metric comes from a regression's gradients, and the next regression uses it. Each fold learns
its own from its fitted rows, so the held-out rows flatter none.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import issparse

from repro.core.auto.factors import (
    has_room_for_metric,
    own_units,
    pooled,
    screened,
    two_valued,
    with_factor,
)
from repro.core.auto.gradients import SHARP, gradient_factor
from repro.core.auto.problem import GAIN, Regressions, usual_kernel
from repro.core.auto.ridge import ExactRidge
from repro.core.auto.validation import Sides
from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import Matrix

_ALIKE = 1.5  # columns whose spreads differ by less have one unit already
_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Metric:
    view: InputMap  # the input as it is, or its square roots
    by_fold: list[InputMap]
    loss: float = np.inf  # of a nearly interpolating fit
    suggested: list[np.ndarray] = field(default_factory=list)  # each fold's next factor

    def pooled(self, X: Matrix, n_jobs: int | None) -> InputMap:
        """The mean of the folds' metrics, for all rows."""
        factors = [inputs.factor for inputs in self.by_fold if inputs.factor is not None]
        return with_factor(self.view, pooled(factors, n_jobs), X) if factors else self.view


def learned_metric(problem: Regressions) -> Metric:
    """Of the form that the user asked for, or the best of any."""
    form, X, cost, n_rows = problem.request.input_metric, problem.X, problem.cost, problem.n_rows
    if form == "auto" and not has_room_for_metric(X):
        return Metric(UNMAPPED, problem.same(UNMAPPED))
    if form is None:
        return _assessed(problem, problem.same(UNMAPPED))
    if not problem.request.any_width:  # the width is in the input's own units
        return _rounds(problem, _assessed(problem, problem.same(UNMAPPED), form), form)
    best = _start(problem)
    if form != "auto":
        return _rounds(problem, _assessed(problem, best.by_fold, form), form)
    if X.shape[1] == 1:
        return best
    best = min(best, _rounds(problem, best, "diagonal"), key=_loss)
    if issparse(X):
        return best
    best = _from_single_columns(problem, best)
    if not cost.affords(cost.full_metric(n_rows), n_rows):
        return best
    return min(best, _rounds(problem, _assessed(problem, best.by_fold, "full"), "full"), key=_loss)


def _loss(metric: Metric) -> float:
    return metric.loss


def _start(problem: Regressions) -> Metric:
    """The columns in units of their own spread, unless their given units or their roots gain."""
    sample = problem.X[problem.searched]

    inputs = own_units(UNMAPPED, sample)
    best, scaled = _assessed(problem, problem.same(inputs)), inputs.factor is not None
    if inputs.factor is not None and np.any(
        (inputs.factor > 0) & (_ALIKE * inputs.factor < inputs.factor.max())
    ):
        given = _assessed(problem, problem.same(UNMAPPED))
        if _gains(given, best):
            best, scaled = given, False
    if problem.request.input_metric == "auto" and not two_valued(sample):
        roots = InputMap.roots_of(problem.X)
        rooted = _assessed(problem, problem.same(own_units(roots, sample) if scaled else roots))
        best = rooted if _gains(rooted, best) else best
    return best


def _gains(new: Metric, old: Metric) -> bool:
    return new.loss < old.loss - GAIN * abs(old.loss)


def _from_single_columns(problem: Regressions, rival: Metric) -> Metric:
    """A start from the columns that matter alone, which gradients miss among very many."""

    def inputs(i: int) -> InputMap:
        rows = problem.rows[i][0]
        return with_factor(
            UNMAPPED, screened(rows, problem.wanted[i], problem.weights[i]), problem.X
        )

    first = _assessed(problem, problem.each(inputs))
    if not _gains(first, rival):
        return rival
    return min(first, _rounds(problem, first, "diagonal"), key=_loss)


def _assessed(problem: Regressions, inputs: list[InputMap], form: str = "diagonal") -> Metric:
    kernel = usual_kernel("exponential", inputs[0], problem.rows[0][0])

    def assess(i: int) -> tuple[Sides, np.ndarray]:
        rows, weights, n_jobs = problem.rows[i][0], problem.weights[i], problem.n_jobs
        ridge = ExactRidge(rows, problem.basis.of(inputs[i], kernel), weights, n_jobs)
        coef, sides = problem.predicted(i, ridge, SHARP)
        return sides, gradient_factor(rows, inputs[i], ridge.gram, coef, weights, form, n_jobs)

    sides, suggested = zip(*problem.each(assess), strict=True)
    problem.advance()
    view = replace(inputs[0], center=None, factor=None)
    return Metric(view, inputs, problem.loss(list(sides)), list(suggested))


def _rounds(problem: Regressions, last: Metric, form: str) -> Metric:
    """The best of the metrics that follow from one another."""
    found: list[Metric] = []
    while len(found) < _ROUNDS:
        inputs = [with_factor(last.view, factor, problem.X) for factor in last.suggested]
        before, last = last, _assessed(problem, inputs, form)
        found.append(last)
        if not _gains(last, before):
            break
    return min(found, key=_loss)

"""KCR's default solver: a factor W of growing rank, through ever sharper smooth stages.

After each stage the gap splits into what smoothing the inner hinges costs, what smoothing the
outer ones costs, and the rest, which is due to an unfinished descent or to missing directions.
Only what dominates is tightened, since a sharper problem is slower to solve.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from repro.core.kcr import starts
from repro.core.kcr.problem import (
    LEAST_H2,
    Callback,
    Problem,
    Solution,
    feasible_share,
    principal_axes,
)
from repro.ops._hinges.descent import Point, Stage, descend
from repro.ops._hinges.form import laplacian_form
from repro.ops._threads import blas_threads, thread_count

_STAGE_ITERATIONS = 300
_MOST_STAGES = 100

Start = tuple[np.ndarray, float, np.ndarray]  # an embedding of the rows, h², and β


def solve_lowrank(
    problem: Problem,
    tol: float,
    max_iter: int,
    start: Start | None = None,
    callback: Callback | None = None,
) -> Solution:
    """Stop at a certified relative gap of ``tol``, or after ``max_iter`` L-BFGS iterations."""
    if (trivial := starts.collapsed(problem)).objective == 0:  # a sample of a single class
        return trivial
    with blas_threads(1):
        solver = _Solver(problem, tol, start)
        for stage in range(1, _MOST_STAGES + 1):
            best = solver.advance(max_iter - solver.best.n_iter, last=stage == _MOST_STAGES)
            stop = callback is not None and callback(best)
            if stop or best.gap <= tol or best.n_iter >= max_iter:
                break
    return best


class _Solver:
    def __init__(self, problem: Problem, tol: float, start: Start | None) -> None:
        self._problem, self._tol, self.best = problem, tol, starts.collapsed(problem)
        self._finest = tol / 3  # the accuracy that is asked of the last stages
        self._nu, self._outer_cost = float(problem.class_sizes.mean()), np.inf
        if start is not None and np.ptp(start[0], axis=0).any():
            self._mu, self._smoothing_cost, self._growing = 0.1, 0.03, False
            self._t, self._multipliers = start[1] ** 0.5, start[2]
            self._precondition(starts.curvatures(problem, self._multipliers))
            W = starts.regress(problem, start[0])
        else:
            self._mu, self._smoothing_cost, self._growing = 0.5, 1.0, True
            self._t, self._multipliers = 0.7, np.zeros(len(problem.codes))
            self._precondition(starts.curvatures(problem, self._multipliers + 0.1))
            W = starts.cold_start(problem, self._weights, self._inverse)
        self._W = np.column_stack([W, starts.probes(problem)])

    def advance(self, budget: int, last: bool) -> Solution:
        """Run one stage, judge its result, and set up the next."""
        problem, tol, rank = self._problem, self._tol, self._W.shape[1]
        point, n_iter, stuck = self._descend(min(budget, _STAGE_ITERATIONS))
        self._W, self._t = point.x[:-1].reshape(self._W.shape), float(point.x[-1])
        self._multipliers = point.multipliers
        self.best = replace(self.best, n_iter=self.best.n_iter + n_iter)
        Z, slopes = problem.embed(self._W), point.gradient[:-1].reshape(self._W.shape)
        form = self._W.T @ slopes / 2 - problem.penalty * self._W.T @ self._W  # W'SW
        least, W = _least_in_span(self._W, form), self._keep_best()
        inner, outer = self._smoothing_costs(point, Z, float(np.trace(form)))
        hoped = self._bound(point, least) >= (1 - tol) * self.best.objective
        final = hoped or last or n_iter >= budget
        full = self._growing and rank == W.shape[1] < len(W)
        # A look for missing directions costs about as much as one iteration at full rank.
        if final or full or n_iter * rank >= 4 * len(W):
            least = self._examine(point, W, Z.astype(float) if final else Z)
        if final:
            self._finest = max(self._finest / 2, tol / 20)  # in case the bound fell short
        self._tighten(inner, outer, violation=-least / problem.penalty - 1)
        if stuck and problem.features.dtype == np.float32:
            self._problem = replace(problem, features=problem.features.astype(float))
            self._precondition(self._weights)
        return self.best

    def _precondition(self, weights: np.ndarray) -> None:
        self._weights = weights
        self._inverse = starts.ridge_inverse(self._problem, weights, self._problem.penalty)

    def _descend(self, max_iter: int) -> tuple[Point, int, bool]:
        problem = self._problem
        weights = starts.curvatures(problem, self._multipliers)
        # A common factor hardly matters to L-BFGS, so only a change of pattern is worth the cost.
        if self.best.n_iter and np.log(weights / self._weights).std() > 0.25:
            self._precondition(weights)
        stage = Stage(
            problem.features, problem.codes, 2 - problem.class_sizes, problem.penalty,
            self._mu, self._nu, self._multipliers,
            self._inverse, float(3 / self._weights.sum()), thread_count(problem.n_jobs),
        )  # fmt: skip
        x = np.append(self._W, max(abs(self._t), 0.05))  # t = 0 is a stationary point
        return descend(stage, x, max(self._finest, min(0.3, 0.3 * self._smoothing_cost)), max_iter)

    def _keep_best(self) -> np.ndarray:
        """Drop the directions that hardly move any row, and score what is left."""
        problem, h2 = self._problem, max(self._t**2, LEAST_H2)
        W = principal_axes(self._W)
        Z = problem.embed_precisely(W)
        kept = np.abs(Z).max(axis=0) ** 2 > min(self._tol, 0.01) / 10
        kept[0] = True
        W, Z = W.compress(kept, axis=1), Z.compress(kept, axis=1)
        objective = problem.objective(W, problem.arguments(Z, h2))
        if objective < self.best.objective:
            self.best = replace(
                self.best, W=W, h2=h2, multipliers=self._multipliers, objective=objective
            )
        return W

    def _smoothing_costs(self, point: Point, Z: np.ndarray, pulled: float) -> tuple[float, float]:
        """The parts of the gap that are due to μ and to ν. ``pulled`` is ``Σ a τ d``."""
        problem, beta, h2 = self._problem, point.multipliers, self._t**2
        smoothed = 2 - problem.class_sizes + point.sums
        linearised = beta @ (2 - problem.class_sizes) + pulled
        linearised += (1 - h2) * point.similar + (1 + h2) * point.dissimilar
        both = np.maximum(problem.arguments(Z, h2), 0).sum() - linearised
        outer = min(both, np.maximum(smoothed, 0).sum() - beta @ smoothed)
        return (both - outer) / self.best.objective, outer / self.best.objective

    def _bound(self, point: Point, least: float) -> float:
        return self._problem.lower_bound(point.multipliers, point.similar, point.dissimilar, least)

    def _examine(self, point: Point, W: np.ndarray, Z: np.ndarray) -> float:
        """Form S and return its least eigenvalue. Grow W by it, and in float64 raise the bound."""
        problem, share = self._problem, feasible_share(point.similar, point.dissimilar)
        form = laplacian_form(
            problem.features, Z, problem.codes, point.multipliers,
            (self._t**2, self._mu), share, problem.n_jobs,
        )  # fmt: skip
        rank = W.shape[1]
        wanted = (0, min(max(8, rank + min(rank, 32)), len(form)) - 1)
        with blas_threads(thread_count(problem.n_jobs) if len(form) > 3000 else 1):
            values, vectors = eigh(form.T, subset_by_index=wanted, overwrite_a=True)
        self._grow(W, vectors[:, values < -problem.penalty * (1 + self._tol / 10)])
        least = float(values[0])
        if Z.dtype == np.float64 and self._bound(point, least) > self.best.lower_bound:
            self.best = replace(self.best, lower_bound=self._bound(point, least))
        return least

    def _grow(self, W: np.ndarray, descending: np.ndarray) -> None:
        """Append short columns along the directions of descent that W does not span."""
        lengths = np.linalg.norm(W, axis=0)
        basis = W / np.where(lengths > 0, lengths, 1)
        outside = principal_axes(descending - basis @ (basis.T @ descending))
        new = outside[:, np.linalg.norm(outside, axis=0) > 0.5]
        self._W, self._growing = W, new.shape[1] > 1
        if new.size:
            reach = np.abs(self._problem.embed(new)).max(axis=0)
            self._W = np.column_stack([W, new * np.minimum(0.03 * lengths[0], 0.1 / reach)])

    def _tighten(self, inner: float, outer: float, violation: float) -> None:
        if violation < max(2 * (inner + outer), self._tol):
            if inner > 0.25 * max(outer, self._tol):
                self._mu *= 0.4
            # The multipliers alone usually close the outer part. Sharpen it only if they do not.
            if outer > max(inner, 0.25 * self._tol, self._outer_cost / 2):
                self._nu /= 2
            self._outer_cost = outer
        self._smoothing_cost = inner + outer


def _least_in_span(W: np.ndarray, form: np.ndarray) -> float:
    """The least eigenvalue of S in the span of W, from ``W'SW``. The true one is no larger."""
    squares, axes = np.linalg.eigh(W.T @ W)
    kept = squares > 1e-5 * squares[-1]
    if not kept.any():
        return 0.0
    basis = axes[:, kept] / np.sqrt(squares[kept])
    return float(np.linalg.eigvalsh(basis.T @ (form + form.T) @ basis)[0] / 2)

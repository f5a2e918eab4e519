"""A regularised problem, ``min L(F) + α·Ω(G)``, as both solvers see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from repro.core.regularizers import Penalty, Regularizer
from repro.core.solvers.lbfgs import Callback, Functions, Objective, Precondition, Solution, lbfgs
from repro.ops._products import matmul


@dataclass(frozen=True)
class Problem:
    data_term: Objective
    # Given c, an approximate inverse of the Hessian of ``L(F) + c/2·‖F‖²``.
    preconditioner: Callable[[float], Precondition]
    regularizer: Regularizer | None = None
    alpha: float = 0.0
    n_jobs: int | None = 1
    floor: float | None = None  # what the objective cannot go below, where that is known
    # A better preconditioner, given c and the objective's height above the floor.
    adaptive: Callable[[float, float], Precondition] | None = None
    caution: float = 1.0  # L-BFGS divides its tolerance by this

    def inner_products(self, left: Functions, right: Functions) -> np.ndarray:
        return matmul(left[0].T, right[-1], self.n_jobs).astype(np.float64)

    def gram(self, functions: Functions) -> np.ndarray:
        products = self.inner_products(functions, functions)
        return (products + products.T) / 2

    def mix(self, coefficients: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Linear combinations of functions: ``coefficients @ weights``, stacked or not."""
        flat = coefficients.reshape(-1, coefficients.shape[-1])
        return matmul(flat, weights.astype(flat.dtype), self.n_jobs).reshape(coefficients.shape)

    def penalty(self, functions: Functions) -> Penalty:
        """Ω and Ω′ of their Gram matrix."""
        assert self.regularizer is not None
        gram = self.gram(functions)
        return self.regularizer.penalty(gram) if np.isfinite(gram).all() else (np.inf, gram)

    def curvature(self, functions: Functions) -> float:
        """The penalty's, at these functions."""
        if self.regularizer is None or not self.alpha:
            return 0.0
        return self.alpha * self.regularizer.curvature(self.gram(functions))

    def objective(self, functions: Functions) -> tuple[float, np.ndarray]:
        if self.regularizer is None or not self.alpha:
            return self.data_term(functions)
        penalty, slope = self.penalty(functions)
        if not np.isfinite(penalty):
            return np.inf, np.zeros_like(functions[0])
        value, gradient = self.data_term(functions)
        gradient += self.mix(functions[0], 2 * self.alpha * slope)
        return value + self.alpha * penalty, gradient

    def descend(
        self,
        objective: Objective,
        start: Functions,
        curvature: float,
        max_iter: int,
        tol: float,
        callback: Callback | None = None,
    ) -> Solution:
        """L-BFGS on the data term plus something that has about this curvature."""
        adapt = self.adaptive and partial(self.adaptive, curvature)
        first = adapt(np.inf) if adapt else self.preconditioner(curvature)
        return lbfgs(objective, start, first, max_iter, tol, callback, self.floor, adapt)


def solve_lbfgs(
    problem: Problem, start: Functions, max_iter: int, tol: float, callback: Callback | None = None
) -> Solution:
    # Sparse coding and the baselines give no floor, and take SHN's curvature for any penalty.
    curvature = 2 * problem.alpha if problem.floor is None else problem.curvature(start)
    tol /= problem.caution
    return problem.descend(problem.objective, start, curvature, max_iter, tol, callback)

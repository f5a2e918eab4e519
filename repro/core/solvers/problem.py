"""A regularised problem, ``min L(F) + α·Ω(G)``, as both solvers see it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from repro.core.regularizers import Regularizer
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

    def inner_products(self, left: Functions, right: Functions) -> np.ndarray:
        return matmul(left[0].T, right[-1], self.n_jobs).astype(np.float64)

    def gram(self, functions: Functions) -> np.ndarray:
        products = self.inner_products(functions, functions)
        return (products + products.T) / 2

    def mix(self, coefficients: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Linear combinations of functions: ``coefficients @ weights``, stacked or not."""
        flat = coefficients.reshape(-1, coefficients.shape[-1])
        return matmul(flat, weights.astype(flat.dtype), self.n_jobs).reshape(coefficients.shape)

    def objective(self, functions: Functions) -> tuple[float, np.ndarray]:
        if self.regularizer is None or not self.alpha:
            return self.data_term(functions)
        gram = self.gram(functions)
        penalty, slope = (
            self.regularizer.penalty(gram) if np.isfinite(gram).all() else (np.inf, gram)
        )
        if not np.isfinite(penalty):
            return np.inf, np.zeros_like(functions[0])
        value, gradient = self.data_term(functions)
        gradient += self.mix(functions[0], 2 * self.alpha * slope)
        return value + self.alpha * penalty, gradient


def solve_lbfgs(
    problem: Problem, start: Functions, max_iter: int, tol: float, callback: Callback | None = None
) -> Solution:
    curvature = 2 * problem.alpha if problem.regularizer else 0.0
    return lbfgs(
        problem.objective, start, problem.preconditioner(curvature), max_iter, tol, callback
    )

"""Choosing a space of functions, starting in it, and descending."""

from collections.abc import Callable
from typing import Any

import numpy as np

from repro.core.features.kernels import Kernel, Matrix, median_squared_distance
from repro.core.features.maps import fit_features, uses_input, working_dtype
from repro.core.features.spaces import PrimalSpace, Space, exact_space
from repro.core.kdml.workspace import USUAL_SHIFT, choose_representation
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.lbfgs import Functions, Precondition, Solution
from repro.core.solvers.problem import Problem, solve_lbfgs
from repro.core.targets.classes import Classes
from repro.core.targets.losses import Term

LANDMARKS = 2000  # where there are too many rows for the exact Gram matrix
_SAMPLE = 200

Evaluate = Callable[[np.ndarray, int | None], tuple[float, np.ndarray]]  # of Z and n_jobs


def make_space(X: Matrix, kernel: Kernel, rng: np.random.Generator, n_jobs: int | None) -> Space:
    n_rows = X.shape[0]
    dtype = working_dtype(n_rows)
    if choose_representation("auto", n_rows) == "rtr" and not uses_input(X, kernel):
        return exact_space(X, kernel, dtype, n_jobs)
    features = fit_features(X, kernel, "nystroem", LANDMARKS, rng, dtype, n_jobs)
    return PrimalSpace(features, X, None, n_jobs)


def typical_distance(rows: Matrix) -> float:
    """The median squared distance among a sample of the rows."""
    count = rows.shape[0]
    sample = np.linspace(0, count - 1, min(count, _SAMPLE)).astype(int)
    return median_squared_distance(rows[sample].astype(float))


def component_count(n_components: int | str, codes: np.ndarray) -> int:
    """``"auto"`` is twice the number of classes, kept between 10 and 200."""
    automatic = min(max(2 * (int(codes.max()) + 1), 10), 200)
    return automatic if isinstance(n_components, str) else n_components


def principal_start(
    space: Space, count: int, distance: float, rng: np.random.Generator
) -> Functions:
    """The leading principal directions, scaled to this median squared distance."""
    # Its own generator, so that later draws do not depend on the number of columns.
    functions = space.principal(count, np.random.default_rng(rng.integers(2**31)))
    return functions * (distance / typical_distance(space.values(functions))) ** 0.5


def damped(space: Space, damping: float) -> Callable[[float], Precondition]:
    """The space's preconditioner, evening out variances only down to ``damping`` of the total.

    A loss with no penalty overfits along the weak directions, and this makes them slow to learn.
    """
    return lambda curvature: space.preconditioner(max(curvature, damping * space.scale))


def chosen_start(
    model: Any,
    space: Space,
    codes: np.ndarray,
    distance: float,
    rng: np.random.Generator,
    ridge: float = USUAL_SHIFT,
) -> Functions:
    """The start that ``model.init`` names. A regression puts the classes twice as far apart."""
    count = component_count(model.n_components, codes)
    if model.init == "principal":
        return principal_start(space, count, distance, rng)
    goal = Classes(codes).goal(count, rng).values(slice(None)) / len(codes)
    normal = space.data_term([Term(slice(None), lambda Z, _: (0.0, goal.astype(Z.dtype)))])
    functions = space.preconditioner(0.0, ridge)(normal(space.zeros(goal.shape[1]))[1])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(space.values(functions), rowvar=False)))
    scale = np.sqrt(distance / (variances[-count:].sum() or 1.0))
    return functions @ (scale * axes[:, ::-1][:, :count]).astype(functions.dtype)


def descend(
    space: Space,
    evaluate: Evaluate,
    start: Functions,
    max_iter: int,
    tol: float,
    n_jobs: int | None,
    *,
    trace_weight: float = 0.0,
    damping: float = 0.0,
) -> Solution:
    """Minimise ``evaluate(Z) + trace_weight·tr M`` by preconditioned L-BFGS."""
    data_term = space.data_term([Term(slice(None), evaluate)])
    problem = Problem(data_term, damped(space, damping), REGULARIZERS["shn"], trace_weight, n_jobs)
    return solve_lbfgs(problem, start, max_iter, tol)


def principal_coordinates(
    space: Space, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows on their leading principal directions, and those directions' coefficients.

    Both are scaled so that the median squared distance is 1, which frees settings from units.
    """
    functions = principal_start(space, count, 1.0, rng)
    coordinates = space.values(functions)
    return coordinates - coordinates.mean(axis=0), space.coefficients(functions)


def square_root(metric: np.ndarray) -> np.ndarray:
    """W with ``WW'`` the positive part of ``metric``, strongest column first."""
    values, vectors = np.linalg.eigh((metric + metric.T) / 2)
    kept = np.argsort(-values)[: max(1, np.sum(values > 1e-12 * np.abs(values).max()))]
    return vectors[:, kept] * np.sqrt(np.maximum(values[kept], 0))

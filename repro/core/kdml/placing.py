"""A start for the paper's loss, from the same problem on one point for each class.

Near a minimum on the exact kernel, the training classes have shrunk to points, and all that is left
to find is where those lie. The objective hardly depends on that, but the neighbours of new rows do,
and L-BFGS on all pairs takes about a hundred iterations over it. On the classes' means a step costs
next to nothing.
"""

import numpy as np
from scipy.special import expit

from repro.core.kdml.workspace import USUAL_SHIFT, Workspace
from repro.core.solvers.lbfgs import Functions, Objective, lbfgs
from repro.core.solvers.preconditioners import indicators
from repro.core.solvers.problem import Problem

_REFINEMENTS = 2
_STEPS, _TOLERANCE = 1000, 1e-6


def placed(workspace: Workspace, problem: Problem, regressions: Functions, size: int) -> Functions:
    """The best ``size`` combinations of regressions onto the classes."""
    assert workspace.curvature is not None
    assert problem.adaptive is not None
    (groups, stiffness), values = workspace.curvature, workspace.space.values
    sizes, pull = np.bincount(groups), stiffness[groups, None].astype(regressions.dtype)
    averages = indicators(groups, (1 / sizes)[groups].astype(pull.dtype))

    def spread(functions: Functions) -> np.ndarray:
        return values(functions) - (averages @ values(functions))[groups]

    # The regressions' ridge is too large for a weak penalty, and leaves the classes too loose.
    if (curvature := problem.curvature(regressions)) < USUAL_SHIFT * workspace.space.scale / 2:
        solve = problem.adaptive(curvature, np.inf)
        for _ in range(_REFINEMENTS):
            regressions = regressions - solve(pull * spread(regressions))
    means, within = (averages @ values(regressions)).astype(float), spread(regressions)
    means -= means.mean(axis=0)
    scatter, gram = (within.T @ (pull * within)).astype(float), problem.gram(regressions)
    inverse = np.linalg.pinv(means.T @ means, hermitian=True)
    found = lbfgs(
        class_objective(problem, sizes, means, scatter, gram),
        np.eye(len(gram))[None, :, :size],
        lambda gradient: (inverse @ gradient)[None],
        _STEPS,
        _TOLERANCE,
        floor=0.0,
    )
    return regressions @ found.functions[0].astype(regressions.dtype)


def class_objective(
    problem: Problem, sizes: np.ndarray, means: np.ndarray, scatter: np.ndarray, gram: np.ndarray
) -> Objective:
    """The objective above its floor, for mixtures of functions with these classes' ``means``.

    A dissimilar pair lies as far apart as its classes, and a similar one's cost is its tangent at
    0, which sums to half the ``scatter``.
    """
    regularizer, alpha = problem.regularizer, problem.alpha
    assert regularizer is not None
    least = regularizer.least or 0.0
    pairs = np.outer(sizes, sizes) - np.diag(sizes**2.0)
    pairs /= 2 * pairs.sum()

    def objective(point: Functions) -> tuple[float, np.ndarray]:
        (mixture,) = point
        places, pulled, lifted = means @ mixture, scatter @ mixture, gram @ mixture
        squares = np.sum(places**2, axis=1)
        distances = squares[:, None] + squares - 2 * places @ places.T
        push = pairs * expit(-distances)
        slopes = 4 * (push @ places - push.sum(axis=1)[:, None] * places)
        penalty, slope = regularizer.penalty(mixture.T @ lifted)
        loss = np.sum(pairs * np.logaddexp(0, -distances)) + np.sum(mixture * pulled) / 2
        height = float(loss + alpha * (penalty - least * mixture.shape[1]))
        return height, means.T @ slopes + pulled + 2 * alpha * lifted @ slope

    return objective

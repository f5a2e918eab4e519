"""Where a fit of KDML starts."""

import numpy as np

from repro.core.features.maps import FeatureMap
from repro.core.kdml.workspace import Workspace
from repro.core.solvers.lbfgs import Functions, Precondition
from repro.core.solvers.problem import Problem
from repro.core.targets.base import Goal

_PADDING = 0.1  # the length of an added principal direction, relative to a regressed one's
FAINT = 0.005  # a variance too small to sway a neighbour
_SPARE = 16  # directions sought beyond those wanted, since some lie in the functions' span


def principal_start(workspace: Workspace, size: int) -> Functions:
    start, scale = workspace.principal(size), workspace.space.scale
    return start if 0.25 <= scale <= 4 else start / scale**0.5  # for an unnormalised kernel


def regression_start(
    workspace: Workspace, size: int, solve: Precondition, distance: float
) -> Functions | None:
    """At most ``size`` functions that regress onto the goal, with this squared distance apart.

    Returns None if there is no goal, or if the features say nothing about it.
    """
    if (goal := workspace.target.goal(size, workspace.generator())) is None:
        return None
    functions = workspace.regress(goal.values, solve)
    axes = goal_axes(workspace, functions, goal, size, distance)
    return None if axes is None else functions @ axes


def goal_axes(
    workspace: Workspace, functions: Functions, goal: Goal, size: int, distance: float
) -> np.ndarray | None:
    """The turn and scale that make a start of these regressions onto the goal."""
    variances, directions = principal_axes(workspace, functions)
    noise = (1e-8 if functions.dtype == np.float32 else 1e-14) / (len(variances) + 1)
    kept = np.flatnonzero(variances > max(1e-6 * variances[-1], noise))[::-1][:size]
    if not len(kept):
        return None
    scale = np.sqrt(distance / 2 * goal.variance / variances[kept].sum())
    return (directions[:, kept] * scale).astype(functions.dtype)


def start_near_minimum(
    workspace: Workspace, problem: Problem, size: int, distance: float
) -> Functions | None:
    """A regression by the preconditioner itself: again, if the penalty calls for a stiffer one."""
    assert problem.adaptive is not None
    first = problem.adaptive(0.0, np.inf)
    if (functions := regression_start(workspace, size, first, distance)) is None:
        return None
    functions = _shrunk(problem, functions)
    if (solve := problem.adaptive(problem.curvature(functions), np.inf)) == first:
        return functions
    smoother = regression_start(workspace, size, solve, distance)
    return functions if smoother is None else _shrunk(problem, smoother)


def _shrunk(problem: Problem, functions: Functions) -> Functions:
    """Halved for as long as that takes more off the penalty than the loss is likely to grow by."""
    if problem.regularizer is None:
        return functions
    gram, penalty, scale = problem.gram(functions), problem.regularizer.penalty, 1.0
    while problem.alpha * (penalty(gram * scale**2)[0] - penalty(gram * scale**2 / 4)[0]) > 0.1:
        scale /= 2
    return functions * scale


def principal_axes(workspace: Workspace, functions: Functions) -> tuple[np.ndarray, np.ndarray]:
    """The embedding's variances in ascending order, and their directions."""
    values = workspace.space.sample_values(functions).astype(float)
    return np.linalg.eigh(np.atleast_2d(np.cov(values, rowvar=False, bias=True)))


def padded(workspace: Workspace, problem: Problem, functions: Functions, size: int) -> Functions:
    """Fill up with short principal directions, orthogonal to the functions, as the rank allows."""
    if not (wanted := size - functions.shape[2]):
        return functions
    # On the way to a minimum any directions will do, and a few are found sooner than all.
    if problem.adaptive and (few := wanted + _SPARE) < size:
        filled = _beside(workspace, problem, functions, workspace.principal(few), wanted)
        if filled.shape[2] == size and workspace.principal(few).shape[2] == few:
            return filled
    extra = workspace.principal(size)
    return _beside(
        workspace, problem, functions, extra, max(0, extra.shape[2] - functions.shape[2])
    )


def _beside(
    workspace: Workspace, problem: Problem, functions: Functions, extra: Functions, room: int
) -> Functions:
    """``functions``, and the ``room`` directions of most variance that ``extra`` adds to them."""
    have, gram = functions.shape[2], problem.gram(functions)

    def orthogonal(others: Functions) -> Functions:
        overlap = np.linalg.lstsq(gram, problem.inner_products(functions, others), rcond=None)[0]
        return others - functions @ overlap.astype(functions.dtype)

    extra = orthogonal(extra)
    lengths, directions = np.linalg.eigh(problem.gram(extra))
    clear = lengths > 0.01
    basis = directions[:, clear] / np.sqrt(lengths[clear])
    values = workspace.space.sample_values(extra) @ basis
    values -= values.mean(axis=0)
    basis = basis @ np.linalg.eigh(values.T @ values)[1][:, ::-1][:, :room]
    basis *= _PADDING * np.sqrt(abs(np.trace(gram)) / have)  # rounding can make it negative
    extra = extra @ basis.astype(functions.dtype)
    if problem.adaptive and extra.size:
        # Where the loss has no use for a function, the penalty wants one that hardly varies over
        # the rows. Without a part of that kind, it would shrink to a saddle at 0 on the way.
        noise = workspace.generator().standard_normal(extra.shape[1:], extra.dtype)
        quiet = orthogonal(problem.adaptive(problem.curvature(functions), np.inf)(noise))
        quiet /= np.sqrt(np.abs(problem.gram(quiet).diagonal())).astype(quiet.dtype) + 1e-30
        extra = faint(workspace, extra) + faint(workspace, quiet)
    return np.concatenate([functions, extra], axis=2)


def faint(workspace: Workspace, functions: Functions) -> Functions:
    variance = float(workspace.space.sample_values(functions).var(axis=0).sum())
    return functions * (FAINT / max(variance, FAINT)) ** 0.5


def carried_over(
    workspace: Workspace, feature_map: FeatureMap, coef: np.ndarray
) -> Functions | None:
    """An earlier fit's functions: exactly in the same basis, and by regression in another."""
    X, space = workspace.given, workspace.space
    try:
        before = feature_map.project(X[:8], None, 1)
    except (ValueError, IndexError):  # the rows have other columns now
        return None
    if np.array_equal(before, workspace.map.project(X[:8], None, 1)):
        return space.functions(coef)
    values = feature_map.project(X, coef, workspace.n_jobs)
    values -= values.mean(axis=0)
    return workspace.regress(values.__getitem__, workspace.ridge(1e-3)) if values.any() else None

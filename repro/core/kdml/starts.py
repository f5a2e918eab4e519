"""Where a fit of KDML starts."""

import numpy as np

from repro.core.features.maps import FeatureMap
from repro.core.kdml.workspace import Workspace
from repro.core.solvers.lbfgs import Functions, Precondition
from repro.core.solvers.problem import Problem

_PADDING = 0.1  # the length of an added principal direction, relative to a regressed one's
_PADDED_VARIANCE = 0.01  # the most that they add, where the fit will run to its minimum


def principal_start(workspace: Workspace, size: int) -> Functions:
    start, scale = workspace.principal(size), workspace.space.scale
    return start if 0.25 <= scale <= 4 else start / scale**0.5  # for an unnormalised kernel


def regression_start(
    workspace: Workspace, problem: Problem, size: int, solve: Precondition, distance: float
) -> Functions | None:
    """Regress onto the target's goal, and put dissimilar rows at this squared distance.

    Returns None if there is no goal, or if the features say nothing about it.
    """
    if (goal := workspace.target.goal(size, workspace.generator())) is None:
        return None
    functions = workspace.regress(goal.values, solve)
    variances, directions = principal_axes(workspace, functions)
    noise = (1e-8 if functions.dtype == np.float32 else 1e-14) / (len(variances) + 1)
    kept = np.flatnonzero(variances > max(1e-6 * variances[-1], noise))[::-1][:size]
    if not len(kept):
        return None
    scale = np.sqrt(distance / 2 * goal.variance / variances[kept].sum())
    functions = functions @ (directions[:, kept] * scale).astype(functions.dtype)
    return functions if len(kept) == size else padded(workspace, problem, functions, size)


def shrunk(problem: Problem, functions: Functions) -> Functions:
    """Halved for as long as that takes more off the penalty than the whole loss could grow by."""
    assert problem.regularizer is not None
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
    have, gram, extra = functions.shape[2], problem.gram(functions), workspace.principal(size)
    overlap = np.linalg.lstsq(gram, problem.inner_products(functions, extra), rcond=None)[0]
    extra = extra - functions @ overlap.astype(functions.dtype)
    lengths, directions = np.linalg.eigh(problem.gram(extra))
    clear = lengths > 0.01
    basis = directions[:, clear] / np.sqrt(lengths[clear])
    values = workspace.space.sample_values(extra)
    spread = values @ basis
    spread -= spread.mean(axis=0)
    room = max(0, extra.shape[2] - have)
    basis = basis @ np.linalg.eigh(spread.T @ spread)[1][:, ::-1][:, :room]
    basis *= _PADDING * np.sqrt(np.trace(gram) / have)
    if problem.adaptive and room:
        basis *= min(1, (_PADDED_VARIANCE / (np.var(values @ basis, axis=0).sum() or 1)) ** 0.5)
    return np.concatenate([functions, extra @ basis.astype(functions.dtype)], axis=2)


def carried_over(
    workspace: Workspace, feature_map: FeatureMap, coef: np.ndarray
) -> Functions | None:
    """An earlier fit's functions: exactly in the same basis, and by regression in another."""
    X, space = workspace.X, workspace.space
    try:
        before = feature_map.project(X[:8], None, 1)
    except (ValueError, IndexError):  # the rows have other columns now
        return None
    if np.array_equal(before, space.map.project(X[:8], None, 1)):
        return space.functions(coef)
    values = feature_map.project(X, coef, workspace.n_jobs)
    values -= values.mean(axis=0)
    return (
        workspace.regress(lambda rows: values[rows], workspace.ridge(1e-3))
        if values.any()
        else None
    )

"""From a few scale-free numbers to a KDML problem and its start.

The best α varies by orders of magnitude with the kernel's width, the regulariser and the numbers
of rows and classes. The ridge of a regression onto the classes hardly does. So a fit with labels
and a threshold starts from that regression, and takes the α at which the start's penalty is a
fixed share of the loss's scale. Such a recipe carries over from a subsample to all rows.
The paper's loss and listed pairs start from the principal directions instead.
"""

from dataclasses import dataclass, replace

import numpy as np

from repro.core.features.spaces import EPSILON
from repro.core.kdml.workspace import Pairs, Workspace
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.lbfgs import Functions
from repro.core.solvers.problem import Problem

MAX_CLASS_DIRECTIONS = 256
_PENALTY_SHARE = 0.004
_PAIR_COMPONENTS = 32
_PADDING = 0.1  # the length of an added principal direction, relative to a class direction's


@dataclass(frozen=True)
class Recipe:
    width: float = 1.0  # γ over its default
    strength: float = 0.0  # in decades; 0 is a ridge of 0.1
    threshold: float = 4.0
    size: int | str = "classes"  # K, or a rule: "half", "classes" or "padded"
    alpha: float | None = None  # None derives it from the strength
    iterate: bool = True  # False stops at the start

    @property
    def ridge(self) -> float:
        return 0.1 * 10**self.strength

    def regresses(self, target: np.ndarray | Pairs) -> bool:
        """Whether the start is a regression onto the classes, and so close to the solution."""
        return self.threshold > 0 and not isinstance(target, Pairs)

    def n_components(self, target: np.ndarray | Pairs) -> int:
        if not isinstance(self.size, str):
            return self.size
        base = _PAIR_COMPONENTS
        if not isinstance(target, Pairs):
            base = min(len(np.unique(target)) - 1, MAX_CLASS_DIRECTIONS)
        sizes = {"half": base // 2, "classes": base, "padded": base + min(max(8, 2 * base), 128)}
        return max(2, sizes[self.size])


def prepare(
    workspace: Workspace, recipe: Recipe, regularizer: str | None
) -> tuple[Problem, Functions]:
    target, size = workspace.target, recipe.n_components(workspace.target)
    regressed = recipe.regresses(target)
    epsilon = recipe.ridge / workspace.n_rows if regressed else EPSILON
    problem = workspace.problem(regularizer, recipe.alpha or 0.0, recipe.threshold, epsilon)
    start = _class_start(workspace, problem, recipe, size) if regressed else None
    derive = recipe.alpha is None and regularizer is not None
    if start is None:
        start = workspace.start(size)
        if workspace.space.scale > 4 or workspace.space.scale < 0.25:  # an unnormalised kernel
            start = start / workspace.space.scale**0.5
        if derive and regularizer is not None:
            usual = 10 ** REGULARIZERS[regularizer].alpha_range[1] * 200 / workspace.n_rows
            problem = replace(problem, alpha=usual * 10 ** (2 * recipe.strength))
    elif derive and problem.regularizer is not None:
        gram = problem.gram(start)
        growth = float(np.sum(problem.regularizer.penalty(gram)[1] * gram)) / 2
        problem = replace(problem, alpha=_PENALTY_SHARE / max(growth, len(gram)))
    return problem, start


def _class_start(
    workspace: Workspace, problem: Problem, recipe: Recipe, size: int
) -> Functions | None:
    """Regress onto the classes, and set their distance to twice the threshold.

    Returns None if the features say nothing about the classes.
    """
    assert not isinstance(workspace.target, Pairs)
    codes = np.unique(workspace.target, return_inverse=True)[1]
    shares = np.bincount(codes) / len(codes)
    if len(shares) < 2:
        return None
    count = min(len(shares) - 1, max(size, MAX_CLASS_DIRECTIONS))
    corners = workspace.generator().standard_normal((len(shares), count))
    corners = np.linalg.qr(corners - corners.mean(axis=0))[0]  # of a regular simplex, if it fits
    corners -= shares @ corners
    functions = workspace.regress(lambda rows: corners[codes[rows]], recipe.ridge)

    values = workspace.space.sample_values(functions).astype(float)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(values, rowvar=False, bias=True)))
    noise = 1e-8 if functions.dtype == np.float32 else 1e-14
    kept = np.flatnonzero(variances > max(1e-6 * variances[-1], noise / len(shares)))[::-1][:size]
    if not len(kept):
        return None
    scale = np.sqrt(recipe.threshold * (1 - shares @ shares) / variances[kept].sum())
    functions = functions @ (directions[:, kept] * scale).astype(functions.dtype)
    return functions if len(kept) == size else _padded(workspace, problem, functions, size)


def _padded(workspace: Workspace, problem: Problem, functions: Functions, size: int) -> Functions:
    """Fill up with short principal directions, orthogonal to the functions, as the rank allows."""
    have, gram, extra = functions.shape[2], problem.gram(functions), workspace.start(size)
    overlap = np.linalg.lstsq(gram, problem.inner_products(functions, extra), rcond=None)[0]
    extra = extra - functions @ overlap.astype(functions.dtype)
    lengths, directions = np.linalg.eigh(problem.gram(extra))
    clear = lengths > 0.01
    basis = directions[:, clear] / np.sqrt(lengths[clear])
    values = workspace.space.sample_values(extra) @ basis
    values -= values.mean(axis=0)
    room = max(0, extra.shape[2] - have)
    basis = basis @ np.linalg.eigh(values.T @ values)[1][:, ::-1][:, :room]
    basis *= _PADDING * np.sqrt(np.trace(gram) / have)
    return np.concatenate([functions, extra @ basis.astype(functions.dtype)], axis=2)

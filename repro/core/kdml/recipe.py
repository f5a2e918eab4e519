"""From a few numbers to a KDML problem and its start.

With a given α and a penalty that leaves a minimum, the start and the preconditioner only decide
how soon it is reached, and both come from the target's curvature.

Any other fit stops early, and they are part of the model. The best α varies by orders of magnitude
with the kernel's width, the regulariser and the numbers of rows and classes. The ridge of a
regression onto the classes hardly does. So a fit with labels and a threshold starts from that
regression, and takes the α at which the start's penalty is a fixed share of the loss's scale. Such
a recipe carries over from a subsample to all rows. Listed pairs start from the principal
directions instead. So does the paper's loss, unless ``init`` gives it the start and the
preconditioner of a fit that runs to its minimum.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from repro.core.features.spaces import EPSILON
from repro.core.kdml.placing import placed
from repro.core.kdml.starts import (
    faint,
    padded,
    principal_start,
    regression_start,
    start_near_minimum,
)
from repro.core.kdml.workspace import Workspace
from repro.core.regularizers import Regularizer
from repro.core.solvers.lbfgs import Functions
from repro.core.solvers.problem import Problem
from repro.core.targets.base import MAX_DIRECTIONS, Target

INITS = ("regression", "principal")
_PENALTY_SHARE = 0.004
_FEW_ROWS = 1000
_APART = 6.0  # the squared distance of two classes near a usual minimum without a threshold


@dataclass(frozen=True)
class Recipe:
    regularizer: Regularizer | None = None
    alpha: float | None = None  # None derives it from the ridge
    size: int = 2  # K
    threshold: float = 4.0
    width: float = 1.0  # a factor on the kernel's γ
    ridge: float = 0.1  # of the start, and so also what α is derived from
    max_iter: int = 0  # 0 stops at the start
    tol: float = 1e-4
    short: bool = False  # α was chosen for a fit that stops early
    quiet: bool = False  # functions beyond the goal's start out too faint to sway any neighbour
    init: str = "auto"  # or one of INITS, for a fit that stops early

    @property
    def has_minimum(self) -> bool:
        """Whether it names a problem with a minimum. Otherwise stopping early is part of it."""
        bounded = self.regularizer is not None and self.regularizer.has_minimum
        return bounded and bool(self.alpha) and not self.short

    @property
    def is_tight(self) -> bool:
        """Whether the fit works where each class has shrunk, as near a minimum."""
        return self.has_minimum or (self.init == "regression" and not self.threshold)

    def regresses(self, target: Target) -> bool:
        """Whether the start is a regression, and so close to the solution."""
        wanted = self.threshold > 0 if self.init == "auto" else self.init == "regression"
        return wanted and target.has_goal


def pose(workspace: Workspace, recipe: Recipe) -> Problem:
    """The problem, as far as it is known without a start."""
    space, target = workspace.space, workspace.target
    epsilon = recipe.ridge / workspace.n_rows if recipe.regresses(target) else EPSILON
    # A threshold flattens the similar pairs' cost, until they spread out to where it is steeper.
    stiffness = max(0.1, 2 * float(expit(-recipe.threshold)))
    grouped = recipe.is_tight and workspace.curvature is not None
    return Problem(
        space.data_term(target.loss(recipe.threshold, workspace.blocks)),
        partial(space.preconditioner, epsilon=epsilon),
        recipe.regularizer,
        recipe.alpha or 0.0,
        workspace.n_jobs,
        adaptive=partial(workspace.grouped, stiffness) if grouped else None,
    )


def prepare(
    workspace: Workspace, recipe: Recipe, start: Functions | None = None
) -> tuple[Problem, Functions]:
    """The whole problem and its start, unless one is given."""
    problem, target, regularizer = pose(workspace, recipe), workspace.target, recipe.regularizer
    size, apart = recipe.size, 2 * recipe.threshold or _APART
    if problem.adaptive and regularizer and regularizer.needs_full_rank and not recipe.has_minimum:
        # Spare functions would shrink below rounding, where the barrier stops the solver short.
        size = min(size, target.natural_size)
    if problem.adaptive and _can_place(workspace, recipe):
        start = _lowest_start(workspace, problem, size, start)
    elif start is None and problem.adaptive:
        start = start_near_minimum(workspace, problem, size, max(_APART, apart))
    elif start is None and recipe.regresses(target):
        start = regression_start(workspace, size, workspace.ridge(recipe.ridge), apart)
    if start is not None:
        have, start = start.shape[2], padded(workspace, problem, start, size)
        if recipe.quiet and start.shape[2] > have:
            start[..., have:] = faint(workspace, np.ascontiguousarray(start[..., have:]))
    alpha = problem.alpha
    if recipe.alpha is None and regularizer is not None:
        if start is None:
            usual = 10 ** regularizer.alpha_range[1] * 200 / workspace.n_rows
            alpha = usual * (recipe.ridge / Recipe.ridge) ** 2
        else:
            gram = problem.gram(start)
            growth = float(np.sum(regularizer.penalty(gram)[1] * gram)) / 2
            alpha = _PENALTY_SHARE / max(growth, len(gram))
    start = principal_start(workspace, size) if start is None else start
    least = regularizer.least if regularizer and regularizer.least else 0.0
    floor = target.floor(recipe.threshold) + alpha * least * start.shape[2]
    # Too few functions bring saddles, and a rough preconditioner plateaus. Either can pass for
    # the end, so such a fit looks longer, and so does one that is small enough to afford it.
    plain = problem.adaptive and not recipe.threshold and start.shape[2] >= target.natural_size
    caution = (1 if plain else 5) * (1 if workspace.n_rows > _FEW_ROWS else 10)
    return replace(problem, alpha=alpha, floor=floor, caution=caution), start


def _can_place(workspace: Workspace, recipe: Recipe) -> bool:
    """Whether the classes may shrink to points, and the rows are enough for that to save time."""
    few_classes = workspace.target.natural_size < MAX_DIRECTIONS
    exact = workspace.space.is_dual and not recipe.threshold
    return recipe.has_minimum and exact and few_classes and workspace.n_rows > _FEW_ROWS


def _lowest_start(
    workspace: Workspace, problem: Problem, size: int, given: Functions | None
) -> Functions | None:
    """Classes placed as points, unless they overlap so much that another start is lower."""
    whole = start_near_minimum(workspace, problem, workspace.target.natural_size, _APART)
    if whole is None:
        return given
    other = np.ascontiguousarray(whole[..., :size]) if given is None else given
    starts = placed(workspace, problem, whole, size), other
    filled = (padded(workspace, problem, each, size) for each in starts)
    return min(filled, key=lambda functions: problem.objective(functions)[0])

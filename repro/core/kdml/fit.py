"""The one way to fit KDML. The estimator, its search and the tables all go through it.

The best α varies by orders of magnitude with the kernel's width, the regulariser and the numbers
of rows and classes. The ridge of a regression onto the classes hardly does. So a fit with labels
and a threshold starts from that regression, and takes the α at which the start's penalty is a
fixed share of the loss's scale. Such a recipe carries over from a subsample to all rows.
The paper's loss and listed pairs start from the principal directions instead.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from repro.core.features.kernels import Matrix
from repro.core.features.maps import FeatureMap
from repro.core.features.spaces import EPSILON
from repro.core.kdml.starts import carried_over, principal_start, regression_start
from repro.core.kdml.workspace import Basis, Workspace
from repro.core.regularizers import Regularizer
from repro.core.solvers.admm import solve_admm
from repro.core.solvers.lbfgs import Callback, Functions, Solution
from repro.core.solvers.problem import Problem, solve_lbfgs
from repro.core.targets.base import Target
from repro.ops._products import matmul

SOLVERS = {"lbfgs": solve_lbfgs, "admm": solve_admm}
_PENALTY_SHARE = 0.004


@dataclass(frozen=True)
class Recipe:
    regularizer: Regularizer | None = None
    alpha: float | None = None  # None derives it from the strength
    size: int | str = "natural"  # K, or a rule: "half", "natural" or "padded"
    threshold: float = 4.0
    width: float = 1.0  # a factor on the kernel's γ
    strength: float = 0.0  # in decades; 0 is a ridge of 0.1
    max_iter: int = 0  # 0 stops at the start
    tol: float = 1e-4

    @property
    def ridge(self) -> float:
        return 0.1 * 10**self.strength

    def regresses(self, target: Target) -> bool:
        """Whether the start is a regression, and so close to the solution."""
        return self.threshold > 0 and target.has_goal

    def n_components(self, target: Target) -> int:
        if not isinstance(self.size, str):
            return self.size
        base = target.natural_size
        sizes = {"half": base // 2, "natural": base, "padded": base + min(max(8, 2 * base), 128)}
        return max(2, sizes[self.size])


@dataclass(frozen=True)
class Fit:
    workspace: Workspace
    problem: Problem
    solution: Solution


class Fitter:
    """Fits on one set of rows. It keeps the matrices of the last ``kept`` kernels."""

    def __init__(
        self, X: Matrix, target: Target, n_jobs: int | None, queries: Matrix = None, kept: int = 1
    ) -> None:
        self._X, self._target, self._n_jobs, self._kept = X, target, n_jobs, kept
        self._queries = queries
        self._workspaces: dict[Workspace, np.ndarray | None] = {}  # with the queries' columns

    def fit(
        self,
        basis: Basis,
        recipe: Recipe,
        earlier: tuple[FeatureMap, np.ndarray] | None = None,
        callback: Callback | None = None,
    ) -> Fit:
        """``earlier`` is a model to continue from: its feature map and coefficients."""
        workspace = self._workspace(basis.scaled(recipe.width))
        problem, start = prepare(workspace, recipe)
        if earlier and earlier[1].shape[1] == start.shape[2]:
            carried = carried_over(workspace, *earlier)
            start = start if carried is None else carried
        solution = SOLVERS[basis.solver](problem, start, recipe.max_iter, recipe.tol, callback)
        return Fit(workspace, problem, solution)

    def embeddings(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Of the fitted rows, and of the queries."""
        space, functions = fit.workspace.space, fit.solution.functions
        if (columns := self._workspaces[fit.workspace]) is None:
            columns = space.map.project(self._queries, None, self._n_jobs)
            self._workspaces[fit.workspace] = columns
        return space.values(functions), matmul(columns, space.coefficients(functions), self._n_jobs)

    def _workspace(self, basis: Basis) -> Workspace:
        known = self._workspaces
        if (found := next((each for each in known if each.basis == basis), None)) is None:
            if len(known) == self._kept:
                del known[next(iter(known))]  # the one used longest ago
            found = Workspace(self._X, self._target, basis, self._n_jobs)
        known[found] = known.pop(found, None)
        return found


def prepare(workspace: Workspace, recipe: Recipe) -> tuple[Problem, Functions]:
    space, target, regularizer = workspace.space, workspace.target, recipe.regularizer
    size, regressed = recipe.n_components(target), recipe.regresses(target)
    epsilon = recipe.ridge / workspace.n_rows if regressed else EPSILON
    problem = Problem(
        space.data_term(target.loss(recipe.threshold, workspace.blocks)),
        partial(space.preconditioner, epsilon=epsilon),
        regularizer,
        recipe.alpha or 0.0,
        workspace.n_jobs,
    )
    start = None
    if regressed:
        start = regression_start(workspace, problem, size, recipe.ridge, 2 * recipe.threshold)
    if recipe.alpha is None and regularizer is not None:
        if start is None:
            usual = 10 ** regularizer.alpha_range[1] * 200 / workspace.n_rows
            problem = replace(problem, alpha=usual * 10 ** (2 * recipe.strength))
        else:
            gram = problem.gram(start)
            growth = float(np.sum(regularizer.penalty(gram)[1] * gram)) / 2
            problem = replace(problem, alpha=_PENALTY_SHARE / max(growth, len(gram)))
    return problem, principal_start(workspace, size) if start is None else start

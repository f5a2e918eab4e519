"""The one way to fit KDML. The estimator, its search and the tables all go through it."""

from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from repro.core.features.kernels import Matrix
from repro.core.features.maps import FeatureMap
from repro.core.kdml.paths import Path
from repro.core.kdml.recipe import Recipe, prepare
from repro.core.kdml.starts import carried_over
from repro.core.kdml.workspace import Basis, Workspace
from repro.core.solvers.admm import solve_admm
from repro.core.solvers.lbfgs import Callback, Functions, Solution
from repro.core.solvers.problem import Problem, solve_lbfgs
from repro.core.targets.base import Target
from repro.ops._products import matmul

SOLVERS = {"lbfgs": solve_lbfgs, "admm": solve_admm}


@dataclass(frozen=True)
class Fit:
    workspace: Workspace
    recipe: Recipe
    problem: Problem
    solution: Solution


class _Kept:
    """What the fits with one kernel share."""

    def __init__(self, workspace: Workspace, queries: Matrix) -> None:
        self.workspace, self.path, self._queries = workspace, Path(workspace), queries

    @cached_property
    def query_columns(self) -> np.ndarray:
        return self.workspace.map.project(self._queries, None, self.workspace.n_jobs)


class Fitter:
    """Fits on one set of rows. It keeps the matrices and the minima of the last few kernels."""

    def __init__(
        self, X: Matrix, target: Target, n_jobs: int | None, queries: Matrix = None, kept: int = 1
    ) -> None:
        self._X, self._target, self._n_jobs, self._queries = X, target, n_jobs, queries
        self._kept: deque[_Kept] = deque(maxlen=kept)  # the one used last is at the end

    def fit(
        self,
        basis: Basis,
        recipe: Recipe,
        earlier: tuple[FeatureMap, np.ndarray] | None = None,
        callback: Callback | None = None,
    ) -> Fit:
        """``earlier`` is a model to continue from: its feature map and coefficients."""
        barrier = bool(
            recipe.is_tight and recipe.regularizer and recipe.regularizer.needs_full_rank
        )
        kept = self._use(replace(basis.scaled(recipe.width), barrier=barrier))
        problem, start = prepare(kept.workspace, recipe, kept.path.start(recipe))
        if earlier and earlier[1].shape[1] == start.shape[2]:
            carried = carried_over(kept.workspace, *earlier)
            if carried is not None and problem.objective(carried)[0] < problem.objective(start)[0]:
                start = carried
        solution = SOLVERS[basis.solver](problem, start, recipe.max_iter, recipe.tol, callback)
        kept.path.add(recipe, problem, solution)
        return Fit(kept.workspace, recipe, problem, solution)

    def forget_minima(self) -> None:
        """Later fits are then just what a new fitter's would be."""
        for kept in self._kept:
            kept.path = Path(kept.workspace)

    def embeddings(self, functions: Functions) -> tuple[np.ndarray, np.ndarray]:
        """Of the fitted rows and of the queries, under functions from the latest fit."""
        space, columns = self._kept[-1].workspace.space, self._kept[-1].query_columns
        return space.values(functions), matmul(columns, space.coefficients(functions), self._n_jobs)

    def _use(self, basis: Basis) -> _Kept:
        if found := next((each for each in self._kept if each.workspace.basis == basis), None):
            self._kept.remove(found)
        elif len(self._kept) == self._kept.maxlen:
            self._kept.popleft()  # before the new one takes its memory
        workspace = partial(Workspace, self._X, self._target, basis, self._n_jobs)
        self._kept.append(found or _Kept(workspace(), self._queries))
        return self._kept[-1]

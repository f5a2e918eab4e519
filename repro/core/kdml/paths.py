"""Warm starts along α and K, from the minima that one workspace has already found."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from repro.core.kdml.recipe import Recipe, pose
from repro.core.kdml.starts import principal_axes
from repro.core.kdml.workspace import Workspace
from repro.core.solvers.lbfgs import Functions, Solution
from repro.core.solvers.problem import Problem

_KEPT = 12
_REACH = 2.1  # decades of α
_CROWDED = 0.05  # a height at which the penalty may have merged classes, which do not part again


def outwards(alphas: Sequence[float]) -> list[float]:
    """Ascending weights in the order that a path takes best: from the middle up, and then down."""
    middle = len(alphas) // 2
    return [*alphas[middle:], *reversed(alphas[:middle])]


class _Minimum(NamedTuple):
    recipe: Recipe
    functions: Functions
    height: float


class Path:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._minima: deque[_Minimum] = deque(maxlen=_KEPT)

    def add(self, recipe: Recipe, problem: Problem, solution: Solution) -> None:
        if recipe.has_minimum and solution.converged:
            height = solution.objective - (problem.floor or 0)
            self._minima.appendleft(_Minimum(recipe, solution.functions, height))

    def start(self, recipe: Recipe) -> Functions | None:
        """None if no minimum is near enough to beat a cold start. It may have too few functions."""
        if not recipe.has_minimum:
            return None
        workspace, target = self._workspace, self._workspace.target
        size, problem = recipe.size, pose(workspace, recipe)
        line: dict[float, Functions] = {}  # by decades of α above this one
        for other, functions, height in self._minima:
            if (other.regularizer, other.threshold) != (recipe.regularizer, recipe.threshold):
                continue
            away, had = math.log10((other.alpha or 0) / problem.alpha), other.size
            if had == size and abs(away) <= _REACH and (away <= 0 or height < _CROWDED):
                line.setdefault(away, functions)
            elif away == 0 and had >= min(size, target.natural_size):
                axes = principal_axes(workspace, functions)[1][:, ::-1][:, :size]
                return functions @ axes.astype(functions.dtype)
        nearest = sorted(line, key=abs)[:2]
        if len(nearest) == 2 and abs(share := nearest[0] / (nearest[0] - nearest[1])) < 1.5:
            # The minima lie close to a straight line in log α.
            secant = (1 - share) * line[nearest[0]] + share * line[nearest[1]]
            if np.isfinite(problem.penalty(secant)[0]):
                return secant
        return line[nearest[0]] if nearest else None

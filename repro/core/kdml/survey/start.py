"""What the survey regresses onto, and what it judges by, for any target."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from repro.core.features.kernels import Matrix
from repro.core.kdml.fit import Fitter
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.survey.candidates import Findings, Scope, Sides, Survey
from repro.core.kdml.workspace import Basis
from repro.core.metrics import unit_rows
from repro.core.targets.base import Fold, Goal, Target
from repro.ops._threads import ordered_map

_TEACHING = 30  # iterations


def survey(
    X: Matrix,
    target: Target,
    folds: list[Fold],
    basis: Basis,
    recipe: Recipe,
    scope: Scope,
    threads: tuple[int, int],
    advance: Callable[[], None],
) -> Findings:
    """A target that has no goal lends the embedding of a short fit by ``recipe``."""
    goal = target.goal(0, np.random.default_rng(basis.seed))

    def wanted(fold: Fold) -> np.ndarray:
        if goal is not None:
            return goal.values(fold.fitted)
        fitter = Fitter(X[fold.fitted], fold.target, threads[1])
        fit = fitter.fit(replace(basis, solver="lbfgs"), replace(recipe, max_iter=_TEACHING))
        return fit.workspace.space.values(fit.solution.functions)

    misfit = (
        _by_neighbours(folds) if goal is None or folds[0].unseen else _by_goal(goal, folds, target)
    )
    values = list(ordered_map(wanted, folds, threads[0]))
    return Survey(X, folds, values, misfit, scope, threads, advance).run()


def _by_goal(goal: Goal, folds: list[Fold], target: Target) -> Callable[[list[Sides]], float]:
    rows = np.concatenate([fold.held_out for fold in folds])
    weights = np.ones(len(rows)) if target.weights is None else target.weights[rows]
    shares = weights / weights.sum()
    return lambda sides: goal.misfit(rows, np.vstack([found for _, found in sides]), shares)


def _by_neighbours(folds: list[Fold]) -> Callable[[list[Sides]], float]:
    def misfit(sides: list[Sides]) -> float:
        scores = []
        for fold, both in zip(folds, sides, strict=True):
            centred = [side - both[0].mean(axis=0) for side in both]
            scores.append(fold.scores(*(map(unit_rows, centred) if fold.unseen else centred)))
        return 1 - float(np.concatenate(scores).mean())

    return misfit

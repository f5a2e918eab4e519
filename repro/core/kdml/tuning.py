"""From the settings that a user gave to a whole recipe: what is searched, and how long it fits."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from repro.core.auto.held_out import HeldOut
from repro.core.auto.training import Training
from repro.core.features.kernels import OF_DISTANCES
from repro.core.kdml.beside import WIDEST
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.search import Choice, Search
from repro.core.kdml.survey.candidates import Findings, Member, Scope
from repro.core.kdml.survey.start import survey
from repro.core.kdml.workspace import EXACT_ROWS, Basis
from repro.core.progress import progress_bar
from repro.core.regularizers import Regularizer
from repro.core.targets.base import Fold, Target
from repro.ops._threads import thread_count

PATIENCE = 1000  # iterations, for a fit that runs to its minimum
_EXPECTED_TRIALS = 30
_THREADED_ROWS = 300  # below this, threads would only queue for the interpreter


@dataclass(frozen=True)
class Request:
    """A user's settings. None leaves one to us."""

    regularizer: Regularizer | None
    tol: float
    unseen: bool  # the metric is for classes that training never saw
    short: bool  # α is ours, now or from an earlier fit
    alpha: float | None = None
    size: int | None = None
    threshold: float | None = None
    width: float | None = None
    normalize: bool | None = None
    max_iter: int | None = None
    any_kernel: bool = False  # the basis's is only a stand-by
    input_metric: str | None = None  # a form, or "auto"

    def recipe(self) -> Recipe:
        size = self.size or Recipe.size
        threshold = Recipe.threshold if self.threshold is None else self.threshold
        recipe = Recipe(self.regularizer, self.alpha, size, threshold, self.width or 1.0)
        return replace(recipe, short=self.short, quiet=self.short and not self.unseen)


@dataclass(frozen=True)
class Tuned:
    choice: Choice
    members: list[Member]  # a fit that iterates takes the first
    trials: list[dict[str, Any]] = field(default_factory=list)
    importances: np.ndarray | None = None
    calibration: tuple[float, float] | None = None  # from held-out rows
    held_out: list[HeldOut] = field(default_factory=list)


def tune(
    training: Training,
    basis: Basis,
    request: Request,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
    hold_out: bool = False,
) -> Tuned:
    """Choose what ``request`` leaves open."""
    X, target, recipe = training.X, training.target, request.recipe()
    outputs = (False, True) if request.normalize is None else (request.normalize,)
    free, exact = _free(request, basis, training), basis.representation_for(X) == "rtr"
    if request.unseen and "input_share" not in free and "size" in free:
        recipe = replace(recipe, size="padded")  # the directions that the input would have given
    scope, members = _scope(request, basis, free, target, exact), [_only(basis, recipe)]
    needed = free or scope or hold_out or target.calibrates or len(outputs) > 1
    folds = target.folds(request.unseen, training.leaders, rng) if needed else []
    if not folds:
        final = _final_recipe(recipe, request, target, basis, X.shape[0])
        return Tuned(Choice(final, outputs[0]), members)

    threads, found = _threads(folds, n_jobs), Findings(members, [members] * len(folds), None, [])
    # Landmarks or features that the user asked for may want another width than the exact kernel.
    surveyed = bool(scope) and recipe.regresses(target) and basis.representation in ("auto", "rtr")
    with progress_bar("Choosing settings", _EXPECTED_TRIALS, verbose) as advance:
        if scope:
            found = survey(X, target, folds, basis, recipe, scope, threads, advance)
        members, by_fold, importances, trials = found
        if surveyed and "strength" in free:
            recipe = replace(recipe, strength=math.log10(members[0].ridge / recipe.ridge))
        varied = free - {"width"} if surveyed and "strength" in free else free
        varied |= (
            {"pinned"} if surveyed and scope and scope.averaged and not request.unseen else set()
        )
        search = Search(X, folds, basis, by_fold, varied, outputs, threads, advance)
        choice = search.run(recipe, surveyed)
    sides = list(zip(folds, search.held_out(choice), strict=True))
    calibration = target.calibration((fold.truth, both[1]) for fold, both in sides)
    held_out = [
        HeldOut(
            training.rows[f.fitted],
            training.rows[f.held_out],
            *both,
            f.target.weights,
            f.truth.weights,
        )
        for f, both in sides
    ]

    recipe = choice.recipe
    if "width" in free and exact and (density := target.density(folds[0].target)) > 2:
        # Denser rows bear a narrower kernel.
        recipe = replace(recipe, width=recipe.width * density**0.25)
    if recipe.max_iter:
        recipe = _final_recipe(recipe, request, target, basis, X.shape[0])
    trials = trials + search.trials(choice)
    return Tuned(
        choice._replace(recipe=recipe), members, trials, importances, calibration, held_out
    )


def _only(basis: Basis, recipe: Recipe) -> Member:
    return Member(basis.inputs, basis.kernel, recipe.ridge, 1.0)


def _free(request: Request, basis: Basis, training: Training) -> set[str]:
    derived = request.alpha is None and request.regularizer is not None
    wide = request.size is None and request.short
    has_columns = not basis.kernel.precomputed and training.X.shape[1] <= WIDEST
    may_vary = {
        "width": request.width is None and basis.kernel.gamma is not None,
        "strength": derived,
        "threshold": request.threshold is None,
        "size": request.size is None,
        "max_iter": derived and request.max_iter is None and basis.solver == "lbfgs",
        "input_share": wide and has_columns and (request.unseen or training.target.open_ended),
    }
    return {name for name, varies in may_vary.items() if varies}


def _scope(
    request: Request, basis: Basis, free: set[str], target: Target, exact: bool
) -> Scope | None:
    """What a survey would choose from; None if it has nothing to add to the search."""
    name, searched, metric = basis.kernel.name, "width" in free, request.input_metric
    if name not in OF_DISTANCES or not (searched or metric in ("diagonal", "full")):
        return None
    regresses = request.recipe().regresses(target)
    kernels = OF_DISTANCES if request.any_kernel and exact and regresses else (str(name),)
    if metric is None and not regresses:
        return None
    averaged = searched and exact and regresses and "max_iter" in free
    return Scope(kernels, None if searched else basis.kernel.gamma, metric, averaged)


def _threads(folds: list[Fold], n_jobs: int | None) -> tuple[int, int]:
    """How many go across the folds, and how many work within each."""
    threads = thread_count(n_jobs) if len(folds[0].fitted) >= _THREADED_ROWS else 1
    return (threads, 1) if len(folds) > 1 else (1, threads)


def _final_recipe(
    recipe: Recipe, request: Request, target: Target, basis: Basis, n_rows: int
) -> Recipe:
    """``recipe``, with the stopping rule of a fit on all rows."""
    if recipe.has_minimum:
        limit = PATIENCE
    elif basis.solver == "admm":
        limit = 300
    elif n_rows > EXACT_ROWS:
        limit = 15
    elif request.short:
        limit = 20 if recipe.regresses(target) else 30
    else:
        limit = 200 if n_rows <= 2000 else 40
    return replace(recipe, max_iter=request.max_iter or limit, tol=request.tol)

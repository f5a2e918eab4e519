"""From the settings that a user gave to a whole recipe: what is searched, and how long it fits."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from repro.core.kdml.recipe import Recipe
from repro.core.kdml.search import EXPECTED_TRIALS, Search
from repro.core.kdml.training import Training
from repro.core.kdml.workspace import EXACT_ROWS, Basis
from repro.core.progress import progress_bar
from repro.core.regularizers import Regularizer
from repro.core.targets.base import Target

PATIENCE = 1000  # iterations, for a fit that runs to its minimum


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

    def recipe(self) -> Recipe:
        size = self.size or ("padded" if self.unseen else Recipe.size)
        threshold = Recipe.threshold if self.threshold is None else self.threshold
        width = self.width or 1.0
        return Recipe(self.regularizer, self.alpha, size, threshold, width, short=self.short)


class HeldOut(NamedTuple):
    """One fold under the chosen settings: the indices of its two sides, and their embeddings."""

    fitted: np.ndarray
    held_out: np.ndarray
    gallery: np.ndarray
    queries: np.ndarray


@dataclass(frozen=True)
class Tuned:
    recipe: Recipe
    normalize: bool
    trials: list[dict[str, Any]] = field(default_factory=list)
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
    X, target = training.X, training.target
    exact, recipe = basis.representation_for(X) == "rtr", request.recipe()
    derived = request.alpha is None and request.regularizer is not None
    may_vary = {
        "width": request.width is None and basis.kernel.gamma is not None,
        "strength": derived,
        "threshold": request.threshold is None,
        "size": request.size is None,
        "max_iter": derived and request.max_iter is None and basis.solver == "lbfgs",
    }
    free = {name for name, varies in may_vary.items() if varies}
    outputs = (False, True) if request.normalize is None else (request.normalize,)
    needed = free or hold_out or target.calibrates or len(outputs) > 1
    folds = target.folds(request.unseen, training.leaders, rng) if needed else []
    if not folds:
        return Tuned(_final_recipe(recipe, request, target, basis, X.shape[0]), outputs[0])
    with progress_bar("Choosing settings", EXPECTED_TRIALS, verbose) as advance:
        search = Search(X, folds, basis, free, outputs, n_jobs, advance)
        recipe, normalize = choice = search.run(recipe)
    embedded = search.held_out(choice) if target.calibrates or hold_out else []
    sides = list(zip(folds, embedded, strict=False))
    calibration = target.calibration((fold.truth, both[1]) for fold, both in sides)
    held_out = [
        HeldOut(training.rows[f.fitted], training.rows[f.held_out], *both) for f, both in sides
    ]
    if "width" in free and exact and (density := target.density(folds[0].target)) > 2:
        # Denser rows bear a narrower kernel.
        recipe = replace(recipe, width=recipe.width * density**0.25)
    if recipe.max_iter:
        recipe = _final_recipe(recipe, request, target, basis, X.shape[0])
    return Tuned(recipe, normalize, search.trials, calibration, held_out)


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

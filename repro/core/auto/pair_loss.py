"""The stage that refines a regression by the paper's loss on pairs.

Its trials are short fits. From the first it climbs, one setting at a time.
"""

from dataclasses import dataclass, replace
from typing import Any

from repro.core.auto.learners import THRESHOLD, BaseRegressor, Learned, Learner, Request
from repro.core.auto.selection import Selection
from repro.core.auto.validation import Candidate, Sides, Validation
from repro.core.features.kernels import Matrix
from repro.core.features.maps import StoredRows
from repro.core.kdml.fit import Fitter
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.workspace import EXACT_ROWS
from repro.core.targets.base import Target

_TRIAL_ITERATIONS = 10  # from a regression; three times as many from principal directions
_STEPS = 4
_LEAST_RIDGE = 0.01  # the loss holds the rows to no exact place, so it bears more than a regression


@dataclass(frozen=True)
class PairLoss(Learner):
    first: BaseRegressor
    recipe: Recipe  # of a trial
    alpha: float | None = None  # that the recipe came to, in a trial
    on_landmarks: bool = False

    @property
    def stages(self) -> tuple[str, ...]:
        return ("pair_loss",)

    @property
    def base(self) -> BaseRegressor:
        kernel = self.first.kernel.scaled(self.recipe.width)
        return replace(self.first, kernel=kernel, ridge=self.recipe.ridge)

    def described(self) -> dict[str, Any]:
        return super().described() | {"alpha": self.alpha, "threshold": self.recipe.threshold}

    def fit(self, X: Matrix, target: Target, request: Request, n_jobs: int | None) -> Learned:
        if self.on_landmarks:
            request = replace(request, basis=replace(request.basis, representation="nystroem"))
        stored = StoredRows.of(X) if request.compact(X) else None
        X, base = X if stored is None else stored.restored(), self.base
        basis = request.basis.of(self.first.inputs, self.first.kernel)
        limit = request.max_iter or _limit(self.recipe, target, request, X.shape[0])
        recipe = replace(self.recipe, max_iter=limit, tol=request.tol)
        fit = Fitter(X, target, n_jobs).fit(basis, recipe, request.earlier, request.callback)
        space, columns = fit.workspace.space, fit.workspace.map
        functions = space.refreshed(fit.solution.functions)
        coef, values = space.coefficients(functions), space.sample_values(functions)
        if stored is not None and columns.width == X.shape[0] and space.is_dual:
            columns = stored.kernel_map(base.inputs, base.kernel, columns.dtype)
        rows = fit.workspace.sampled(len(values))
        return Learned(columns, coef, values, rows, basis.representation_for(X), fit)


def first_recipe(request: Request, target: Target, ridge: float | None = None) -> Recipe:
    threshold = THRESHOLD if request.threshold is None else request.threshold
    size = request.n_components(target)
    recipe = Recipe(request.regularizer, request.alpha, size, threshold, short=request.short)
    recipe = replace(recipe, quiet=request.short and not request.unseen, init=request.init)
    if ridge is not None and recipe.regresses(target) and request.alpha is None:
        return replace(recipe, ridge=max(ridge, _LEAST_RIDGE))
    return recipe


def _limit(recipe: Recipe, target: Target, request: Request, n_rows: int) -> int:
    """The iterations of a fit that is no trial."""
    if recipe.has_minimum:
        return 1000
    if request.basis.solver == "admm":
        return 300
    if n_rows > EXACT_ROWS:
        return 15
    if request.short:
        return 20 if recipe.regresses(target) else 30
    return 200 if n_rows <= 2000 else 40


def refine(
    validation: Validation, target: Target, selection: Selection, holder: Candidate | None
) -> Candidate:
    """The best fit that the climb finds. It ends at once if the first does not beat ``holder``."""
    request, base = validation.request, selection.bases[0]
    trials = _Trials(validation, selection)
    best = trials.of(first_recipe(request, target, base.ridge))
    if holder is not None and not validation.beats(best, holder):
        return best
    for _ in range(_STEPS):
        rivals = map(trials.of, _neighbours(trials.recipe(best), request, target))
        if (rival := next((each for each in rivals if validation.beats(each, best)), None)) is None:
            break
        best = rival
    return best


def _neighbours(recipe: Recipe, request: Request, target: Target) -> list[Recipe]:
    """Recipes that differ in one setting, of those that are left to us and that matter."""
    found = []
    if request.size is None and not target.has_goal and recipe.size < 4 * target.natural_size:
        found.append(replace(recipe, size=2 * recipe.size))
    if request.alpha is None and request.regularizer is not None:
        found += [replace(recipe, ridge=float(f"{recipe.ridge * f:.3g}")) for f in (0.2, 5)]
    if request.any_width and not recipe.regresses(target):
        found += [replace(recipe, width=recipe.width * factor) for factor in (0.5, 2)]
    return found


class _Trials:
    """Each fold's fits share their kernel's matrices."""

    def __init__(self, validation: Validation, selection: Selection) -> None:
        self._validation, self._selection = validation, selection
        self._tried: dict[Recipe, Candidate] = {}
        self._fitters = [
            Fitter(rows, fold.target, validation.n_jobs, queries, kept=3)
            for fold, (rows, queries) in zip(validation.folds, validation.rows, strict=True)
        ]

    def recipe(self, candidate: Candidate) -> Recipe:
        return next(recipe for recipe, each in self._tried.items() if each is candidate)

    def of(self, recipe: Recipe) -> Candidate:
        if recipe not in self._tried:
            sides, alphas = zip(*self._validation.each(lambda i: self._fit(i, recipe)), strict=True)
            by_fold = [PairLoss(bases[0], recipe) for bases in self._selection.by_fold]
            learner = PairLoss(self._selection.bases[0], recipe, alphas[0])
            self._tried[recipe] = self._validation.scored(learner, list(by_fold), list(sides))
        return self._tried[recipe]

    def _fit(self, i: int, recipe: Recipe) -> tuple[Sides, float]:
        base, target = self._selection.by_fold[i][0], self._validation.folds[i].target
        basis = replace(self._validation.request.basis, solver="lbfgs").of(base.inputs, base.kernel)
        iterations = _TRIAL_ITERATIONS * (1 if recipe.regresses(target) else 3)
        fit = self._fitters[i].fit(basis, replace(recipe, max_iter=iterations))
        return self._fitters[i].embeddings(fit.solution.functions), fit.problem.alpha

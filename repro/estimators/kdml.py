"""Kernel distance metric learning."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from repro.core.features.kernels import Kernel, Matrix, resolve_kernel
from repro.core.features.maps import REPRESENTATIONS, require_gram_memory, uses_input
from repro.core.kdml.recipe import Recipe, prepare
from repro.core.kdml.search import EXPECTED_TRIALS, Choice, Search
from repro.core.kdml.workspace import (
    EXACT_ROWS,
    SOLVERS,
    Pairs,
    Workspace,
    choose_representation,
    exact_bytes,
)
from repro.core.metrics import unit_rows
from repro.core.progress import progress_bar
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.lbfgs import Functions
from repro.core.targets.holdout import calibrate, make_folds
from repro.estimators.base import (
    AUTO,
    BOOLEAN,
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    KernelEmbedding,
    one_of,
)
from repro.ops._pairs.listed import pair_distances
from repro.ops._threads import blas_threads

_FEATURES = 2048


class KDML(KernelEmbedding):
    """Learn K kernel functions under which rows of one class lie near each other.

    It minimises the mean of ``softplus(±(d − threshold))`` over pairs at squared distance d,
    plus ``alpha`` times a penalty on the functions' Gram matrix. Whatever is left at ``"auto"``
    is chosen on held-out training rows. The paper's method has ``threshold=0, normalize=False``.

    Parameters
    ----------
    n_components : K, capped at the rank of the features.
    regularizer : None, "shn", "dpp", "angle", "sfn", "vnd" or "ldd".
    alpha : The penalty's weight; the paper's λ over the number of pairs.
    kernel, gamma : A scikit-learn kernel name, "precomputed" or a callable, and its width.
    representation : "rtr" (exact), "rff" or "nystroem"; "auto" is exact up to 20,000 rows.
    n_features : The number of Fourier features or landmarks; "auto" is 2048.
    threshold : The squared distance that divides similar from dissimilar pairs.
    normalize : Whether to centre the embedding and scale its rows to unit length.
    solver : "lbfgs", or the paper's "admm" (for "sfn", "vnd" and "ldd").
    max_iter, tol : Stop when 5 iterations move the objective by at most ``tol`` of itself.
    validation : Hold out "rows", or "classes" if you will search among unseen classes.
    warm_start : Continue from the last fit, and keep the settings that it chose.

    Attributes
    ----------
    gamma_, alpha_, threshold_, normalize_, n_components_, representation_ : What was used.
    trials_ : The settings that were tried, each with its held-out score.
    objective_, n_iter_ : Where the solver stopped; a start that is kept as it is counts as 1.
    gram_ : The functions' inner products, G.
    """

    gamma_: float | None
    trials_: list[dict[str, Any]]
    calibration_: tuple[float, float] | None  # the slope and intercept of the log-odds

    _state = (
        *KernelEmbedding._state,
        *("gamma_", "alpha_", "threshold_", "normalize_", "representation_", "trials_"),
        *("mean_", "gram_", "objective_", "n_iter_", "calibration_"),
    )
    _rules: ClassVar = {
        "n_components": AUTO | COUNT,
        "regularizer": one_of(None, *REGULARIZERS),
        "alpha": AUTO | NON_NEGATIVE,
        "gamma": AUTO | POSITIVE,
        "representation": one_of(*REPRESENTATIONS),
        "n_features": AUTO | COUNT,
        "threshold": AUTO | NON_NEGATIVE,
        "normalize": AUTO | BOOLEAN,
        "solver": one_of(*SOLVERS),
        "max_iter": AUTO | COUNT,
        "tol": NON_NEGATIVE,
        "validation": one_of("rows", "classes"),
        "warm_start": BOOLEAN,
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        regularizer: str | None = "sfn",
        alpha: float | str = "auto",
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        representation: str = "auto",
        n_features: int | str = "auto",
        threshold: float | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "lbfgs",
        max_iter: int | str = "auto",
        tol: float = 1e-4,
        validation: str = "rows",
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.regularizer = regularizer
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.representation = representation
        self.n_features = n_features
        self.threshold = threshold
        self.normalize = normalize
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.validation = validation
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from class labels: every two rows form a similar or a dissimilar pair."""
        rows, codes = self._check_labelled(X, y)
        # Number the classes as they appear, so that their names cannot sway a random draw.
        first_rows = np.unique(codes, return_index=True)[1]
        return self._fit(rows, np.argsort(np.argsort(first_rows)).astype(np.int32)[codes])

    def fit_pairs(self, X: ArrayLike, pairs: ArrayLike, similar: ArrayLike) -> Self:
        """Learn from ``pairs`` of row indices into ``X``, each similar (1) or not (0 or −1)."""
        rows = self._check_unlabelled(X)
        target = Pairs.checked(pairs, similar, rows.shape[0])
        if self.validation == "classes":
            raise ValueError("validation='classes' needs class labels, and pairs have none")
        if hasattr(self, "classes_"):  # from an earlier fit
            del self.classes_
        return self._fit(rows, target)

    def pair_probability(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        """After ``fit_pairs``: the chance that row i of ``A`` and row i of ``B`` are similar.

        It is calibrated on held-out rows, for the mix of labels in the training pairs.
        """
        check_is_fitted(self)
        if self.calibration_ is None:
            raise ValueError("predicting pairs needs a model that was fitted with fit_pairs")
        left, right = self._embed(self._check_new(A)), self._embed(self._check_new(B))
        if len(left) != len(right):
            raise ValueError(f"A has {len(left)} rows, but B has {len(right)}")
        slope, intercept = self.calibration_
        return expit(slope * np.sum((left - right) ** 2, axis=1, dtype=float) + intercept)

    def predict_pairs(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        """After ``fit_pairs``: whether row i of ``A`` and row i of ``B`` are similar."""
        return self.pair_probability(A, B) > 0.5

    def _embed(self, X: Matrix) -> np.ndarray:
        embedding = super()._embed(X)
        if self.normalize_:
            embedding -= self.mean_
            return unit_rows(embedding)
        return embedding

    def _fit(self, X: Matrix, target: np.ndarray | Pairs) -> Self:
        if self.solver == "admm" and (
            self.regularizer not in ("sfn", "vnd", "ldd") or self.alpha == 0
        ):
            raise ValueError("solver='admm' needs regularizer 'sfn', 'vnd' or 'ldd', and alpha > 0")
        rng = self._generator()
        seed, warm = int(rng.integers(2**31)), self.warm_start and hasattr(self, "coef_")
        representation = choose_representation(self.representation, X.shape[0], self.solver)

        def workspace(
            X: Matrix,
            target: np.ndarray | Pairs,
            kernel: Kernel,
            n_jobs: int | None,
            solver: str = "lbfgs",
        ) -> Workspace:
            chosen = choose_representation(self.representation, X.shape[0], solver)
            return Workspace(
                X, target, kernel, chosen, _given(self.n_features, _FEATURES), seed, n_jobs, solver
            )

        with blas_threads(1):
            gamma = _given(self.gamma, self.gamma_ or "auto") if warm else self.gamma
            kernel = resolve_kernel(self.kernel, gamma, X)
            if representation == "rtr" and not uses_input(X, kernel):
                # Refuse before the search, not after it.
                require_gram_memory(X.shape[0], exact_bytes(X.shape[0], self.solver))
            if warm:
                choice, trials, held_out = self._last_choice(), self.trials_, None
            else:
                choice, trials, held_out = self._choose(X, target, kernel, workspace, rng)
            kernel = kernel.scaled(choice.recipe.width)
            self._solve(X, workspace(X, target, kernel, self.n_jobs, self.solver), choice, warm)
        self.gamma_, self.representation_, self.trials_ = kernel.gamma, representation, trials
        if not isinstance(target, Pairs):
            self.calibration_ = None
        elif held_out is not None or not warm or self.calibration_ is None:
            distances = pair_distances(self._embed(X), target.indices, self.n_jobs)
            self.calibration_ = calibrate(*(held_out or (distances, target.similar)))
        return self

    def _choose(
        self,
        X: Matrix,
        target: np.ndarray | Pairs,
        kernel: Kernel,
        workspace: Callable,
        rng: np.random.Generator,
    ) -> tuple[Choice, list[dict[str, Any]], tuple[np.ndarray, np.ndarray] | None]:
        """The settings, the trials behind them, and any held-out pairs' distances and labels."""
        unseen, paired = self.validation == "classes", isinstance(target, Pairs)
        recipe = Recipe(
            threshold=_given(self.threshold, Recipe.threshold),
            size=_given(self.n_components, "padded" if unseen else Recipe.size),
            alpha=_given(self.alpha, None),
        )
        derived = self.alpha == "auto" and self.regularizer is not None
        may_vary = {
            "width": self.gamma == "auto" and kernel.gamma is not None,
            "strength": derived,
            "threshold": self.threshold == "auto",
            "size": self.n_components == "auto",
            "iterate": derived and self.max_iter == "auto" and self.solver == "lbfgs",
        }
        free = {name for name, varies in may_vary.items() if varies}
        outputs = (False, True) if self.normalize == "auto" else (bool(self.normalize),)
        folds = make_folds(target, unseen, rng) if free or paired or len(outputs) > 1 else []
        if not folds:
            return Choice(recipe, outputs[0]), [], None
        with progress_bar("Choosing settings", EXPECTED_TRIALS, self.verbose) as advance:
            search = Search(
                X, folds, kernel, workspace, self.regularizer, free, outputs, self.n_jobs, advance
            )
            choice = search.run(recipe)
        exact = choose_representation(self.representation, X.shape[0], self.solver) == "rtr"
        if "width" in free and exact and (density := folds[0].density(target)) > 2:
            width = choice.recipe.width * density**0.25  # denser rows bear a narrower kernel
            choice = replace(choice, recipe=replace(choice.recipe, width=width))
        return choice, search.trials, search.pair_distances(choice) if paired else None

    def _last_choice(self) -> Choice:
        recipe = Recipe(
            threshold=_given(self.threshold, self.threshold_),
            size=_given(self.n_components, self.n_components_),
            alpha=_given(self.alpha, self.alpha_),
        )
        return Choice(recipe, _given(self.normalize, self.normalize_))

    def _solve(self, X: Matrix, workspace: Workspace, choice: Choice, warm: bool) -> None:
        problem, start = prepare(workspace, choice.recipe, self.regularizer)
        if warm and start.shape[2] == self.n_components_:
            start = self._carried_over(X, workspace, start)
        limit = (
            _given(
                self.max_iter,
                self._iteration_limit(X.shape[0], choice.recipe.regresses(workspace.target)),
            )
            * choice.recipe.iterate
        )
        with progress_bar("Fitting", limit, self.verbose) as advance:
            solution = SOLVERS[self.solver](
                problem,
                start,
                limit,
                self.tol,
                lambda _, value: advance(note=f"objective {value:.5g}"),
            )
        space = workspace.space
        self.feature_map_, self.coef_ = space.map, space.coefficients(solution.functions)
        functions = space.refreshed(solution.functions)
        self.mean_ = space.sample_values(functions).mean(axis=0)
        self.gram_ = problem.gram(functions)
        self.n_components_, self.alpha_ = self.coef_.shape[1], problem.alpha
        self.threshold_, self.normalize_ = float(choice.recipe.threshold), bool(choice.normalize)
        self.objective_, self.n_iter_ = solution.objective, max(1, solution.n_iter)

    def _iteration_limit(self, n_rows: int, regressed: bool) -> int:
        if self.solver == "admm":
            return 300
        if n_rows > EXACT_ROWS:
            return 15
        if self.alpha == "auto":  # the search chose α for a short fit
            return 20 if regressed else 30
        return 200 if n_rows <= 2000 else 40

    def _carried_over(self, X: Matrix, workspace: Workspace, fallback: Functions) -> Functions:
        """The last fit's functions: exactly in the same basis, and by regression in another."""
        try:
            before = self.feature_map_.project(X[:8], None, 1)
        except (ValueError, IndexError):  # the rows have other columns now
            return fallback
        if np.array_equal(before, workspace.space.map.project(X[:8], None, 1)):
            return workspace.space.functions(self.coef_)
        values = super()._embed(X)
        values -= values.mean(axis=0)
        return workspace.regress(lambda rows: values[rows], 1e-3) if values.any() else fallback


def _given(value: Any, default: Any) -> Any:
    return default if isinstance(value, str) else value

"""Kernel distance metric learning."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from repro.core.features.kernels import Matrix, resolve_kernel
from repro.core.features.maps import REPRESENTATIONS
from repro.core.kdml.fit import SOLVERS, Fit, Fitter
from repro.core.kdml.tuning import Request, Tuned, final_recipe, tune
from repro.core.kdml.workspace import Basis
from repro.core.metrics import unit_rows
from repro.core.progress import progress_bar
from repro.core.regularizers import REGULARIZERS, find_regularizer, require_admm_step
from repro.core.targets.base import Target
from repro.core.targets.classes import Classes
from repro.core.targets.pairs import Pairs
from repro.estimators.base import (
    AUTO,
    BOOLEAN,
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    KernelEmbedding,
    Rule,
    one_of,
)
from repro.ops._threads import blas_threads

_FEATURES = 2048
_REGULARIZER = Rule(
    f"{one_of(None, *REGULARIZERS).description} or a function of G",
    lambda value: callable(value) or one_of(None, *REGULARIZERS).allows(value),
)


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
        "regularizer": _REGULARIZER,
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
        regularizer: str | Callable[[np.ndarray], tuple[float, np.ndarray]] | None = "sfn",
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
        return self._fit(rows, Classes.as_they_appear(codes))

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

    def _fit(self, X: Matrix, target: Target) -> Self:
        request, rng = self._request(), self._generator()
        seed, warm = int(rng.integers(2**31)), self.warm_start and hasattr(self, "coef_")
        with blas_threads(1):
            gamma = _given(self.gamma, self.gamma_ or "auto") if warm else self.gamma
            kernel, width = (
                resolve_kernel(self.kernel, gamma, X),
                _given(self.n_features, _FEATURES),
            )
            basis = Basis(kernel, self.representation, width, seed, self.solver)
            if warm:
                tuned = self._last_choice(request, target, basis, X.shape[0])
            else:
                tuned = tune(X, target, basis, request, rng, self.n_jobs, self.verbose)
            with progress_bar("Fitting", tuned.recipe.max_iter, self.verbose) as advance:
                fit = Fitter(X, target, self.n_jobs).fit(
                    basis,
                    tuned.recipe,
                    (self.feature_map_, self.coef_) if warm else None,
                    lambda _, value: advance(note=f"objective {value:.5g}"),
                )
            self._keep(fit, tuned)
        self.calibration_ = None
        if target.calibrates:
            self.calibration_ = tuned.calibration or target.calibration([(target, self._embed(X))])
        return self

    def _request(self) -> Request:
        regularizer = find_regularizer(self.regularizer)
        if self.solver == "admm":
            require_admm_step(regularizer, self.alpha)
        return Request(
            regularizer,
            self.tol,
            unseen=self.validation == "classes",
            alpha=_given(self.alpha),
            size=_given(self.n_components),
            threshold=_given(self.threshold),
            width=None if self.gamma == "auto" else 1.0,
            normalize=_given(self.normalize),
            max_iter=_given(self.max_iter),
        )

    def _last_choice(self, request: Request, target: Target, basis: Basis, n_rows: int) -> Tuned:
        recipe = replace(
            request.recipe(),
            threshold=_given(self.threshold, self.threshold_),
            size=_given(self.n_components, self.n_components_),
            alpha=_given(self.alpha, self.alpha_),
        )
        recipe = final_recipe(recipe, request, target, basis, n_rows)
        return Tuned(
            recipe, _given(self.normalize, self.normalize_), self.trials_, self.calibration_
        )

    def _keep(self, fit: Fit, tuned: Tuned) -> None:
        space, basis, solution = fit.workspace.space, fit.workspace.basis, fit.solution
        self.feature_map_, self.coef_ = space.map, space.coefficients(solution.functions)
        functions = space.refreshed(solution.functions)
        self.mean_ = space.sample_values(functions).mean(axis=0)
        self.gram_ = fit.problem.gram(functions)
        self.n_components_, self.alpha_ = self.coef_.shape[1], fit.problem.alpha
        self.threshold_, self.normalize_ = float(tuned.recipe.threshold), bool(tuned.normalize)
        self.objective_, self.n_iter_ = solution.objective, max(1, solution.n_iter)
        self.gamma_, self.trials_ = basis.kernel.gamma, tuned.trials
        self.representation_ = basis.representation_for(fit.workspace.X)


def _given(value: Any, default: Any = None) -> Any:
    return default if isinstance(value, str) else value

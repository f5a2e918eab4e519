"""What the baselines share: the steps of a fit, and classifying by neighbours."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils.extmath import row_norms

from repro.baselines._spaces import make_space, principal_coordinates
from repro.core.features.kernels import Kernel, Matrix, center_of, resolve_kernel, shifted
from repro.core.features.maps import LandmarkMap, LinearMap
from repro.core.features.spaces import Space
from repro.core.gallery import Voters
from repro.core.kdml.recipe import INITS
from repro.core.kdml.workspace import choose_representation
from repro.core.memory import TooLargeError, require_memory
from repro.core.metrics import NEGLIGIBLE, nearest
from repro.core.solvers.lbfgs import Solution
from repro.estimators.base import (
    AUTO,
    DISAGREE,
    NON_NEGATIVE,
    POSITIVE,
    KernelEmbedding,
    Rule,
    column_signs,
    is_point,
    one_of,
    warn_if_collapsed,
)
from repro.ops._threads import blas_threads

GAMMA = AUTO | POSITIVE
INIT = one_of(*INITS)
FRACTION = Rule("a number from 0 to 1", lambda value: NON_NEGATIVE.allows(value) and value <= 1)
_REMEDIES = {"alpha": "lower alpha", "push": "raise push", "gamma": "change gamma"}
_STRAY_RADIUS = 1e3  # times the median


class Baseline(KernelEmbedding):
    """A subclass gives ``_learn``, or replaces ``_fit``."""

    _state = (
        *KernelEmbedding._state,
        "gamma_",
        "representation_",
        "n_pairs_",
        "objective_",
        "n_iter_",
        "converged_",
    )

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the embedding from the rows ``X`` and their class labels ``y``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows or, with ``kernel="precomputed"``, their kernel values at the training rows.
        y : array-like of shape (n_rows,)
            The class labels: numbers, text, booleans or dates, with none missing.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> from repro.baselines import KRR
        >>> model = KRR().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
        >>> model.classes_.tolist()
        ['a', 'b']
        """
        rows, codes = self._check_labelled(X, y)
        with blas_threads(1):
            try:
                self._fit(rows, codes, self._generator())
            except TooLargeError as error:
                need, _, advice = str(error).partition("; ")
                lacking = {"n_features", "representation"} - vars(self).keys()
                if any(name in advice for name in lacking):
                    raise TooLargeError(f"{need}; use fewer rows") from None
                raise
            self._finish(rows, codes)
        self._warn_if_tol_was_missed()
        return self

    @property
    def coef_(self) -> np.ndarray:
        """A linear method's map, turned to be symmetric.

        scikit-learn's selectors take the norm of column j for the weight of input column j, which
        is true of no other square root of the Mahalanobis matrix in general.
        """
        if not isinstance(self.feature_map_, LinearMap):
            raise AttributeError("only a linear method has coef_; see coefficients_")
        width = self.n_features_in_
        require_memory(8 * width**2, f"a {width:,} × {width:,} coef_", "use coefficients_")
        directions, lengths, _ = np.linalg.svd(self.coefficients_, full_matrices=False)
        return directions * lengths @ directions.T

    def _finish(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        """Fix the signs that the problem leaves free, and return the embedding."""
        embedding = self._embed(X)
        self._check_collapse(X, embedding, NEGLIGIBLE)
        signs = column_signs(X, embedding)
        self.coefficients_ *= signs
        return embedding * signs

    def _check_collapse(self, X: Matrix, embedding: np.ndarray, negligible: float) -> None:
        if is_point(embedding, self._rounding(X)) and self.coefficients_ is not None:
            self.coefficients_.fill(0)  # or rounding, once rescaled, would pass for a direction
            embedding.fill(0)
        changes = [advice for name, advice in _REMEDIES.items() if hasattr(self, name)]
        advice = ", or ".join([*changes, "add columns that do"])
        warn_if_collapsed(
            self.feature_map_,
            X,
            embedding,
            f"it found nothing that parts the classes; {advice}",
            negligible,
        )

    def _rounding(self, X: Matrix) -> float:
        """How far rounding can move the sums that embed a row."""
        terms = self.feature_map_.project(X[:1], None, 1).T * (
            1 if self.coefficients_ is None else self.coefficients_
        )
        return 10 * float(np.finfo(terms.dtype).eps * np.linalg.norm(terms, axis=0).max())

    def _fit(self, X: Matrix, codes: np.ndarray, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The embedding's coefficients on the raw columns of ``space.map``."""
        raise NotImplementedError

    def _record(self, solution: Solution) -> None:
        self.objective_, self.n_iter_ = solution.objective, max(1, solution.n_iter)
        self.converged_ = solution.converged

    def _keep(self, feature_map: Any, coef: np.ndarray) -> None:
        self.feature_map_, self.n_components_ = feature_map, coef.shape[1]
        self.coefficients_ = np.ascontiguousarray(coef, feature_map.dtype)


class KernelBaseline(Baseline):
    """A method that learns functions in a kernel's feature space."""

    kernel: Any
    gamma: float | str

    def _resolve_kernel(self, X: Matrix) -> Kernel:
        kernel = resolve_kernel(self.kernel, self.gamma, X)
        self.gamma_ = kernel.gamma
        return kernel

    def _fit(self, X: Matrix, codes: np.ndarray, rng: np.random.Generator) -> None:
        space = make_space(X, self._resolve_kernel(X), rng, self.n_jobs)
        self.representation_ = choose_representation("auto", len(codes))
        self._keep(space.map, self._learn(space, X, codes, rng))


class LinearBaseline(Baseline):
    """A method that learns the Mahalanobis matrix ``coef_ @ coef_.T``."""

    def _fit(self, X: Matrix, codes: np.ndarray, rng: np.random.Generator) -> None:
        X, codes = without_strays(X, codes)
        space = make_space(X, Kernel("linear"), rng, self.n_jobs)
        coef, raw = self._learn(space, X, codes, rng), space.map
        if isinstance(raw, LandmarkMap):
            coef = raw.landmarks.T @ coef
        self._keep(LinearMap(raw.dtype, raw.center, X.shape[1]), coef)

    def _embed(self, X: Matrix) -> np.ndarray:
        if issparse(X):
            return shifted(X, self.feature_map_.center) @ self.coefficients_
        return super()._embed(X)


def without_strays(X: Matrix, codes: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Leave out a few rows that lie so far off that their squares would swamp all others."""
    radii = row_norms(shifted(X, center_of(X)))
    kept = radii <= _STRAY_RADIUS * np.median(radii)
    sizes = np.bincount(codes[kept], minlength=1)
    few = 0 < np.sum(~kept) <= max(1, len(codes) // 100)
    if few and np.count_nonzero(sizes) > 1 and sizes.max() > 1:
        return X[kept], codes[kept]
    return X, codes


class Projected(Baseline):
    """A method that learns a Mahalanobis matrix on ``n_components`` principal directions."""

    n_components: int

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        coordinates, basis = principal_coordinates(space, self.n_components, rng)
        return basis @ self._factor(coordinates, codes, rng)

    def _factor(self, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """W of ``M = WW'``, for centred rows whose median squared distance is 1."""
        raise NotImplementedError

    def _refactor(
        self, start: np.ndarray, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The same, given the W of other settings on these rows, which may save steps."""
        return self._factor(rows, codes, rng)


class NeighborVote(ClassifierMixin, Baseline):
    """Adds ``predict``. It reads ``n_neighbors`` when called, so changing that needs no new fit."""

    _state = (*Baseline._state, "embedding_", "codes_")
    n_neighbors: int

    def _finish(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        self.embedding_, self.codes_ = super()._finish(X, codes), codes
        return self.embedding_

    def _check_state(self) -> None:
        super()._check_state()
        if self.embedding_.shape != (*self.classes_[self.codes_].shape, self.n_components_):
            raise ValueError(DISAGREE)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The commonest class among each row's neighbours. A tie goes to the nearer class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows or, with ``kernel="precomputed"``, their kernel values at the training rows.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            One of ``classes_`` for each row.

        Examples
        --------
        >>> from repro.baselines import LMNN
        >>> model = LMNN().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
        >>> model.predict([[0.9]]).tolist()
        ['b']
        """
        queries = self._embed(self._check_new(X))
        self._check_settings()
        k = min(self.n_neighbors, len(self.codes_))
        found = nearest(queries, self.embedding_, k, n_jobs=self.n_jobs)[1]
        return self.classes_[Voters(self.embedding_, self.codes_).winners(found)]

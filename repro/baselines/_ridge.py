"""Kernel ridge regression onto the labels, as an embedding."""

from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from repro.baselines._base import GAMMA, KernelBaseline
from repro.baselines._spaces import LANDMARKS
from repro.core.features.graphs import Graph, unit_rows_graph
from repro.core.features.kernels import Matrix
from repro.core.features.maps import (
    REPRESENTATIONS,
    Features,
    fit_features,
    gram_matrix,
    landmark_map,
    uses_input,
    working_dtype,
)
from repro.core.kdml.workspace import choose_representation
from repro.core.memory import require_memory
from repro.core.metrics import unit_rows
from repro.estimators.base import BOOLEAN, COUNT, POSITIVE, one_of, probe
from repro.ops._threads import blas_threads, blocks, ordered_map, thread_count


class KRR(KernelBaseline):
    """Kernel ridge regression onto centred one-hot labels: ``W = (Φ'Φ + αI)⁻¹Φ'Y``.

    The embedding has a column per class, and ``normalize`` scales each row to unit length.
    ``representation="auto"`` is exact up to 20,000 rows if memory allows, and otherwise Nyström
    with ``n_features`` landmarks.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        "rbf", "linear", "precomputed", another of scikit-learn's names, or a function of two rows.
    gamma : float or "auto", default="auto"
        The kernel's width. For "rbf", "auto" is one over the median squared distance.
    alpha : float, default=0.1
        The ridge.
    normalize : bool, default=True
        Whether to scale each output row to unit length.
    representation : {"auto", "rtr", "nystroem", "rff"}, default="auto"
        The exact kernel, landmarks, or random Fourier features.
    n_features : int, default=2000
        The number of landmarks or Fourier features.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the fit's random draws.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_components_ : int
        The number of columns in the embedding.
    coefficients_ : ndarray
        The embedding's coefficients, a column for each component.
    gamma_ : float or None
        The kernel's width, if it has one.
    representation_ : str
        The representation that was used.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import precision_at_k
    >>> from repro.baselines import KRR
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(KRR(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    _rules: ClassVar = {
        "gamma": GAMMA,
        "alpha": POSITIVE,
        "normalize": BOOLEAN,
        "representation": one_of(*REPRESENTATIONS),
        "n_features": COUNT,
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        alpha: float = 0.1,
        normalize: bool = True,
        representation: str = "auto",
        n_features: int = LANDMARKS,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.alpha = alpha
        self.normalize = normalize
        self.representation = representation
        self.n_features = n_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Matrix, codes: np.ndarray, rng: np.random.Generator) -> None:
        kernel, n_rows = self._resolve_kernel(X), len(codes)
        representation = self.representation_ = choose_representation(self.representation, n_rows)
        # Float32's rounding moves the Gram matrix's eigenvalues by about 1e-7 of its trace.
        bounded = kernel.name in ("rbf", "laplacian") and self.alpha >= 1e-6 * n_rows
        dtype = working_dtype(n_rows) if bounded else "float64"
        targets = (codes[:, None] == np.arange(len(self.classes_))).astype(dtype)
        targets -= targets.mean(axis=0)
        if representation == "rtr" and not uses_input(X, kernel):
            landmarks = landmark_map(X, kernel, np.arange(n_rows), dtype)
            self._keep(landmarks, self._solve(gram_matrix(landmarks, X, self.n_jobs), targets))
            return
        features = fit_features(X, kernel, representation, self.n_features, rng, dtype, self.n_jobs)
        weights = self._solve(*_normal_equations(features, X, targets, self.n_jobs))
        self._keep(features.map, features.fold(weights, self.n_jobs))

    def _solve(self, gram: np.ndarray, right: np.ndarray) -> np.ndarray:
        gram.flat[:: len(gram) + 1] += self.alpha
        with blas_threads(thread_count(self.n_jobs) if 1500 < len(gram) < 12000 else 1):
            try:
                factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
            except np.linalg.LinAlgError:
                raise ValueError(
                    f"the kernel matrix plus alpha={self.alpha:g} is indefinite; "
                    "raise alpha, or use a positive semi-definite kernel"
                ) from None
            return cho_solve(factor, right, check_finite=False)

    def _finish(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        embedding = probe(X, super()._embed, self._rounding(X))
        self._check_collapse(X, embedding, 0.0)  # with no margin, no length is too small
        return embedding

    def _embed(self, X: Matrix) -> np.ndarray:
        embedding = super()._embed(X)
        return unit_rows(embedding, noise=0.0) if self.normalize else embedding

    def _to_graph(self, graph: Graph, rows: str) -> str:
        embedding = super()._to_graph(graph, rows)
        return unit_rows_graph(graph, embedding, 0.0) if self.normalize else embedding


def _normal_equations(
    features: Features, X: Matrix, targets: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """``Φ'Φ`` and ``Φ'Y``, summed over chunks of rows."""

    what = f"the covariance of {features.width:,} features"
    require_memory(24 * features.width**2, what, "choose a smaller n_features")

    def moments(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        chunk = features.transform(X[rows], 1)
        return chunk.T @ chunk, chunk.T @ targets[rows]

    gram, right = np.zeros((features.width,) * 2), np.zeros((features.width, targets.shape[1]))
    for square, cross in ordered_map(moments, blocks(len(targets), 2048), n_jobs):
        gram += square
        right += cross
    return gram, right

"""Metric learning by eigenvalue optimisation."""

from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.special import softmax

from repro.baselines._base import LinearBaseline
from repro.baselines._pairs import (
    mean_scatters,
    relative_ridge,
    sample_pairs,
    weighted_scatter,
)
from repro.baselines._spaces import (
    principal_coordinates,
    square_root,
)
from repro.core.features.kernels import Matrix
from repro.core.features.spaces import Space
from repro.estimators.base import COUNT, NON_NEGATIVE, POSITIVE
from repro.ops._pairs.listed import pair_distances


class DMLEig(LinearBaseline):
    """Distance metric learning with eigenvalue optimisation (Ying & Li, 2012).

    Maximises the least distance of ``n_pairs`` sampled dissimilar pairs, softened by
    ``smoothing``, subject to ``mean_S d + ε·tr M ≤ 1``; ``alpha`` sets ε as in ``GMML``. It
    works on ``n_components`` principal directions, and each iteration adds one direction to M.

    Parameters
    ----------
    n_components : int, default=200
        The most principal directions to work on.
    smoothing : float, default=0.1
        The temperature of the soft minimum.
    alpha : float, default=0.01
        The ridge, in units of the dissimilar scatter's mean eigenvalue.
    n_pairs : int, default=20000
        The most dissimilar pairs to sample.
    max_iter : int, default=200
        The most Frank–Wolfe steps.
    tol : float, default=0.001
        The relative Frank–Wolfe gap at which to stop.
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
    coef_ : ndarray of shape (n_columns, n_components)
        The linear map; the Mahalanobis matrix is ``coef_ @ coef_.T``.
    n_pairs_ : int
        The number of pairs that were sampled.
    objective_ : float
        The least squared distance of a sampled dissimilar pair.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether the fit met ``tol``.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import precision_at_k
    >>> from repro.baselines import DMLEig
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(DMLEig(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    _rules: ClassVar = {
        "n_components": COUNT,
        "smoothing": POSITIVE,
        "alpha": POSITIVE,
        "n_pairs": COUNT,
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
    }

    def __init__(
        self,
        *,
        n_components: int = 200,
        smoothing: float = 0.1,
        alpha: float = 0.01,
        n_pairs: int = 20_000,
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.smoothing = smoothing
        self.alpha = alpha
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        coordinates, basis = principal_coordinates(space, self.n_components, rng)
        similar, dissimilar = mean_scatters(coordinates, codes)
        factor = cholesky(similar + relative_ridge(dissimilar, self.alpha))
        whitening = solve_triangular(factor, np.eye(len(factor)))
        whitened = (coordinates @ whitening).astype(space.map.dtype)
        pairs = sample_pairs(codes, self.n_pairs, False, rng)
        self.n_pairs_ = len(pairs)
        metric = self._frank_wolfe(whitened, pairs)
        return basis @ (whitening @ square_root(metric))

    def _frank_wolfe(self, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The N of trace 1 that maximises the soft minimum of the pairs' ``u'Nu``."""
        size = rows.shape[1]
        metric, distances = np.eye(size) / size, pair_distances(rows, pairs, self.n_jobs) / size
        if (apart := distances > 1e-12).any():  # no metric can part equal rows
            pairs, distances = pairs[apart], distances[apart]
        for step in range(1, self.max_iter + 1):
            weights = softmax(-distances / self.smoothing)
            weights[weights < 1e-4 / len(weights)] = 0  # together these weigh under 1e-4
            scatter = weighted_scatter(rows, pairs, weights, self.n_jobs)
            (best,), vector = eigh(scatter, subset_by_index=[size - 1] * 2, check_finite=False)
            self.converged_ = bool(best - weights @ distances <= self.tol * best)
            if self.converged_:
                break
            metric += (vector @ vector.T - metric) / (step + 1)
            distances += (pair_distances(rows @ vector, pairs, 1) - distances) / (step + 1)
        self.objective_, self.n_iter_ = float(distances.min()), step
        return metric

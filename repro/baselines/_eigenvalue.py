"""Metric learning by eigenvalue optimisation.

The optimum lies in a leading eigenspace, so its rank is low. It is sought as ``WW'`` with a narrow
W, all of whose columns move at each step, where Frank–Wolfe would add them one at a time.
"""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from repro.baselines._base import LinearBaseline, Projected
from repro.baselines._pairs import cache_order, mean_scatters, relative_ridge, sample_pairs
from repro.core.solvers.lbfgs import Functions, lbfgs
from repro.estimators.base import COUNT, NON_NEGATIVE, POSITIVE
from repro.ops._pairs.listed import pair_distances, pair_gradient
from repro.ops._products import matmul

_RANK = 200


class DMLEig(Projected, LinearBaseline):
    """Distance metric learning with eigenvalue optimisation (Ying & Li, 2012).

    Maximises the least distance of ``n_pairs`` sampled dissimilar pairs, softened by
    ``smoothing``, subject to ``mean_S d + ε·tr M ≤ 1``; ``alpha`` sets ε as in ``GMML``. It
    works on ``n_components`` principal directions, and M has a rank of at most 200.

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
        The most steps of L-BFGS.
    tol : float, default=0.001
        Stop when five steps change the soft minimum by at most this share of it.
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
    coefficients_ : ndarray of shape (n_columns, n_components)
        The linear map.
    coef_ : ndarray of shape (n_columns, n_columns)
        The symmetric square root of the Mahalanobis matrix, which is ``coef_ @ coef_.T``.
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

    def _factor(self, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        similar, dissimilar = mean_scatters(rows, codes)
        rounding = 10 * np.finfo(rows.dtype).eps * np.diag(similar.diagonal())
        factor = cholesky(similar + relative_ridge(dissimilar, self.alpha) + rounding)
        factor = factor.astype(rows.dtype)
        whitened = np.ascontiguousarray(solve_triangular(factor, rows.T, trans="T").T)
        pairs = sample_pairs(codes, self.n_pairs, False, rng)
        pairs, self.n_pairs_ = pairs[cache_order(pairs, codes)], len(pairs)
        return solve_triangular(factor, self._spread(whitened, pairs))

    def _spread(self, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The W of unit norm that maximises the soft minimum of the pairs' ``‖W'u‖²``."""
        start = np.eye(rows.shape[1], min(rows.shape[1], _RANK), dtype=rows.dtype)
        distances = pair_distances(rows[:, :_RANK], pairs, self.n_jobs)
        if (apart := distances > 1e-12).any():  # no metric can part equal rows
            pairs = pairs[apart]
        objective = partial(_soft_minimum, rows, pairs, float(self.smoothing), self.n_jobs)
        solution = lbfgs(objective, start[None], lambda g: g[None], self.max_iter, self.tol)
        self._record(solution)
        factor = solution.functions[0] / np.linalg.norm(solution.functions)
        embedding = matmul(rows, factor, self.n_jobs)
        self.objective_ = float(pair_distances(embedding, pairs, self.n_jobs).min())
        return factor


def _soft_minimum(
    rows: np.ndarray, pairs: np.ndarray, smoothing: float, n_jobs: int | None, point: Functions
) -> tuple[float, np.ndarray]:
    """``μ·log mean exp(−d/μ)`` under ``WW'/‖W‖²``, and its gradient in W."""
    length = float(np.linalg.norm(point))
    factor = point[0] / length
    Z = matmul(rows, factor, n_jobs)
    distances = pair_distances(Z, pairs, n_jobs)
    least = distances.min()
    near = np.flatnonzero(distances < least + smoothing * np.log(1e6 * len(pairs)))
    weights = np.exp((least - distances[near]) / smoothing)
    value = smoothing * np.log(weights.sum() / len(pairs)) - least
    weights /= weights.sum()
    heavy = weights > 1e-4 / len(weights)  # together the rest weigh under 1e-4
    gradient = matmul(rows.T, pair_gradient(Z, pairs[near[heavy]], -weights[heavy], n_jobs), n_jobs)
    return value, (gradient - np.vdot(gradient, factor) * factor) / length

"""Geometric mean metric learning."""

from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from repro.baselines._base import FRACTION, LinearBaseline, Projected
from repro.baselines._pairs import mean_scatters, relative_ridge
from repro.estimators.base import COUNT, POSITIVE, one_of


class GMML(Projected, LinearBaseline):
    """Geometric mean metric learning (Zadeh, Hosseini & Sra, 2016).

    M is the point at ``t`` on the geodesic from A⁻¹ to B, the mean scatters of all similar and
    all dissimilar pairs, each plus ``alpha`` times B's mean eigenvalue. ``t=0.5`` minimises
    ``tr(MA) + tr(M⁻¹B)``. It works on ``n_components`` principal directions.

    Parameters
    ----------
    n_components : int, default=200
        The most principal directions to work on.
    rank : int or None, default=None
        How many of M's leading eigenvectors to keep; None is all. The rest mostly add noise.
    t : float, default=0.5
        The place on the geodesic, from 0 (A⁻¹) to 1 (B).
    alpha : float, default=0.01
        The ridge, in units of the dissimilar scatter's mean eigenvalue.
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
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import precision_at_k
    >>> from repro.baselines import GMML
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(GMML(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    _rules: ClassVar = {
        "n_components": COUNT,
        "rank": COUNT | one_of(None),
        "t": FRACTION,
        "alpha": POSITIVE,
    }

    def __init__(
        self,
        *,
        n_components: int = 200,
        rank: int | None = None,
        t: float = 0.5,
        alpha: float = 0.01,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.rank = rank
        self.t = t
        self.alpha = alpha
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _factor(self, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        similar, dissimilar = mean_scatters(rows.astype(float), codes)
        ridge = relative_ridge(dissimilar, self.alpha)
        factor = cholesky(similar + ridge)
        values, vectors = np.linalg.eigh(factor @ (dissimilar + ridge) @ factor.T)
        stretched = vectors * np.maximum(values, 0) ** (self.t / 2)
        root = solve_triangular(factor, stretched[:, ::-1])
        if self.rank is None:
            return root
        return root @ np.linalg.eigh(root.T @ root)[1][:, ::-1][:, : self.rank]

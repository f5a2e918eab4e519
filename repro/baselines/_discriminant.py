"""Linear discriminant analysis, as an embedding."""

from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_matrix

from repro.baselines._base import LinearBaseline, Projected
from repro.baselines._pairs import relative_ridge
from repro.estimators.base import COUNT, POSITIVE


class LDA(Projected, LinearBaseline):
    """Fisher's discriminant directions, with a shrunken within-class covariance.

    The columns are the leading generalised eigenvectors of the between-class covariance, one fewer
    than the classes, each of unit length under the within-class covariance plus its ridge. That
    is scikit-learn's ``shrinkage`` of ``alpha/(1 + alpha)``, whose solver takes no sparse rows.

    Parameters
    ----------
    n_components : int, default=2048
        The most principal directions to work on.
    alpha : float, default=0.1
        The ridge, in units of the within-class covariance's mean eigenvalue.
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
    coefficients_ : ndarray of shape (n_columns, n_components_)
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
    >>> from repro.baselines import LDA
    >>> X, y = load_iris(return_X_y=True)
    >>> LDA(random_state=0).fit_transform(X, y).shape
    (150, 2)
    """

    _rules: ClassVar = {"n_components": COUNT, "alpha": POSITIVE}

    def __init__(
        self,
        *,
        n_components: int = 2048,
        alpha: float = 0.1,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _factor(self, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
        means = csr_matrix((1 / sizes[codes], (codes, np.arange(len(codes))))) @ rows
        offsets = rows - means[codes]
        within = offsets.T @ offsets / len(rows)
        between = means.T * np.sqrt(sizes / len(rows))  # a factor of that covariance
        ridge = relative_ridge(within, self.alpha) + 1e-12 * np.eye(len(within))
        solved = cho_solve(cho_factor(within + ridge), between)
        values, vectors = np.linalg.eigh(between.T @ solved)
        kept = np.argsort(-values)[: np.clip(np.sum(values > 1e-9 * values[-1]), 1, len(sizes) - 1)]
        return solved @ vectors[:, kept] / np.sqrt(values[kept].clip(1e-30))

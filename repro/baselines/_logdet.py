"""ITML, and Jain et al.'s kernel form of it."""

from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import pdist

from repro.baselines._base import GAMMA, Baseline, KernelBaseline, LinearBaseline
from repro.baselines._pairs import signed_pairs
from repro.baselines._spaces import (
    principal_coordinates,
    square_root,
)
from repro.core.features.kernels import Matrix
from repro.core.features.spaces import Space
from repro.estimators.base import COUNT, NON_NEGATIVE, POSITIVE
from repro.ops._logdet import logdet_sweep
from repro.ops._pairs.listed import pair_distances

_SAMPLE = 300


class _LogDet(Baseline):
    _rules: ClassVar = {
        "n_components": COUNT,
        "slack_weight": POSITIVE,
        "n_pairs": COUNT,
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
    }
    n_components: int
    slack_weight: float
    n_pairs: int
    max_iter: int
    tol: float

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        coordinates, basis = principal_coordinates(space, self.n_components, rng)
        pairs, signs = signed_pairs(codes, self.n_pairs, rng)
        apart = pair_distances(coordinates, pairs, self.n_jobs) > 1e-12  # equal rows stay equal
        pairs, signs = pairs[apart], signs[apart]
        self.n_pairs_ = len(pairs)
        bounds = np.where(signs > 0, *_targets(coordinates, rng))
        metric, multipliers = np.eye(basis.shape[1]), np.zeros(len(pairs))
        for sweep in range(1, self.max_iter + 1):
            self.n_iter_, before = sweep, multipliers.copy()
            logdet_sweep(
                metric, coordinates, pairs, signs, bounds, multipliers, float(self.slack_weight)
            )
            self.converged_ = bool(
                np.abs(multipliers - before).sum() <= self.tol * multipliers.sum()
            )
            if self.converged_:
                break
        return basis @ square_root(metric)


def _targets(coordinates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The 5th and 95th percentiles of the squared distances between unequal rows."""
    distances = pdist(coordinates[rng.permutation(len(coordinates))[:_SAMPLE]], "sqeuclidean")
    positive = distances[distances > 1e-12]
    return np.percentile(positive, [5, 95]) if len(positive) else np.ones(2)


class ITML(_LogDet, LinearBaseline):
    """Information-theoretic metric learning (Davis, Kulis, Jain, Sra & Dhillon, 2007).

    Minimises ``tr M − logdet M + slack_weight·Σ (ξ/ξ⁰ − log ξ)``, with each similar pair's
    distance at most its ξ and each dissimilar pair's at least. It works on ``n_components``
    principal directions and ``n_pairs`` sampled pairs; ``max_iter`` counts sweeps over them.

    Parameters
    ----------
    n_components : int, default=200
        The most principal directions to work on.
    slack_weight : float, default=1.0
        The cost of moving a pair's bound.
    n_pairs : int, default=20000
        The most pairs to sample, up to half of each kind.
    max_iter : int, default=10
        The most sweeps over the pairs.
    tol : float, default=0.001
        Stop when a sweep changes the multipliers by at most this share of their sum.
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
    >>> from repro.baselines import ITML
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(ITML(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    def __init__(
        self,
        *,
        n_components: int = 200,
        slack_weight: float = 1.0,
        n_pairs: int = 20_000,
        max_iter: int = 10,
        tol: float = 1e-3,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.slack_weight = slack_weight
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs


class Jain(_LogDet, KernelBaseline):
    """ITML in a kernel's feature space (Jain, Kulis, Davis & Dhillon, 2012), projected.

    The embedding keeps ``n_components`` kernel principal directions, and drops the rest of the
    feature space, where the learned operator is the identity. With as many as there are
    training rows, it ranks those rows for any query just as the unprojected distance does.

    Parameters
    ----------
    n_components : int, default=200
        The most principal directions to work on.
    kernel : str or callable, default="rbf"
        "rbf", "linear", "precomputed", another of scikit-learn's names, or a function of two rows.
    gamma : float or "auto", default="auto"
        The kernel's width. For "rbf", "auto" is one over the median squared distance.
    slack_weight : float, default=1.0
        The cost of moving a pair's bound.
    n_pairs : int, default=20000
        The most pairs to sample, up to half of each kind.
    max_iter : int, default=10
        The most sweeps over the pairs.
    tol : float, default=0.001
        Stop when a sweep changes the multipliers by at most this share of their sum.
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
    coef_ : ndarray
        The embedding's coefficients, a column for each component.
    gamma_ : float or None
        The kernel's width, if it has one.
    representation_ : str
        "rtr" if the kernel was used exactly, and otherwise "nystroem".
    n_pairs_ : int
        The number of pairs that were sampled.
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
    >>> from repro.baselines import Jain
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(Jain(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    _rules: ClassVar = {**_LogDet._rules, "gamma": GAMMA}

    def __init__(
        self,
        *,
        n_components: int = 200,
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        slack_weight: float = 1.0,
        n_pairs: int = 20_000,
        max_iter: int = 10,
        tol: float = 1e-3,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.slack_weight = slack_weight
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

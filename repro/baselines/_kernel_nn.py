"""Nearest neighbours on the empirical kernel map."""

from typing import Any, ClassVar

import numpy as np

from repro.baselines._base import GAMMA, KernelBaseline, NeighborVote
from repro.baselines._spaces import LANDMARKS
from repro.core.features.kernels import Matrix
from repro.core.features.maps import landmark_map, working_dtype
from repro.core.memory import require_memory
from repro.estimators.base import COUNT


class _EmpiricalMap(KernelBaseline):
    n_components: int

    def _fit(self, X: Matrix, codes: np.ndarray, rng: np.random.Generator) -> None:
        n_rows, count = len(codes), min(len(codes), self.n_components)
        require_memory(
            8 * n_rows * count, f"a {n_rows:,} × {count:,} embedding", "lower n_components"
        )
        rows = np.sort(rng.choice(n_rows, count, replace=False))
        self.feature_map_ = landmark_map(X, self._resolve_kernel(X), rows, working_dtype(n_rows))
        self.coefficients_, self.n_components_ = None, count  # type: ignore[assignment]

    def _finish(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        embedding = self._embed(X)
        self._check_collapse(X, embedding, 0.0)
        return embedding


class KernelNN(NeighborVote, _EmpiricalMap):
    """k-NN with the Euclidean distance between rows ``k(x, X)`` of kernel values.

    X is the training rows, or a sample of ``n_components`` of them if there are more.

    Parameters
    ----------
    n_components : int, default=2000
        The most training rows to compare with, and so the most columns in the embedding.
    kernel : str or callable, default="rbf"
        "rbf", "linear", "precomputed", another of scikit-learn's names, or a function of two rows.
    gamma : float or "auto", default="auto"
        The kernel's width. For "rbf", "auto" is one over the median squared distance.
    n_neighbors : int, default=3
        How many training rows vote in ``predict``. Changing it needs no new fit.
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
    gamma_ : float or None
        The kernel's width, if it has one.
    embedding_ : ndarray of shape (n_rows, n_components)
        The training rows that vote, embedded.
    codes_ : ndarray of shape (n_rows,)
        Their indices into ``classes_``.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro.baselines import KernelNN
    >>> X, y = load_iris(return_X_y=True)
    >>> KernelNN(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _rules: ClassVar = {"n_components": COUNT, "gamma": GAMMA, "n_neighbors": COUNT}

    def __init__(
        self,
        *,
        n_components: int = LANDMARKS,
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        n_neighbors: int = 3,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.random_state = random_state
        self.n_jobs = n_jobs

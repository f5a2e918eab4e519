"""LMNN, and its smoothed kernel form KLMCA."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from repro.baselines._base import GAMMA, Baseline, KernelBaseline, LinearBaseline, NeighborVote
from repro.baselines._spaces import Evaluate, component_count, descend, principal_start
from repro.core.features.kernels import Kernel, Matrix
from repro.core.features.maps import landmark_map
from repro.core.features.spaces import Space
from repro.estimators.base import AUTO, COUNT, NON_NEGATIVE, POSITIVE
from repro.ops._neighbors import search
from repro.ops._row_losses import margin_loss
from repro.ops._threads import blocks

MARGIN_RULES = {"n_targets": COUNT, "push": POSITIVE, "max_iter": COUNT, "tol": NON_NEGATIVE}
START_DISTANCE = 10.0  # in margins


def target_neighbors(X: Matrix, kernel: Kernel, codes: np.ndarray, count: int) -> np.ndarray:
    """Each row's nearest classmates in feature space, padded with −1 in small classes."""
    targets = np.full((len(codes), min(count, np.bincount(codes).max() - 1)), -1)
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        if k := min(count, len(members) - 1):
            own = kernel.take(X, members, members)
            targets[members, :k] = members[_nearest_rows(own, kernel, k)]
    return targets


def _nearest_rows(X: Matrix, kernel: Kernel, k: int) -> np.ndarray:
    if kernel.name in ("linear", "rbf") and not issparse(X):  # both rank as the input does
        return search(np.ascontiguousarray(X, float), None, k, n_jobs=1).indices
    rows = np.arange(X.shape[0])
    columns, cuts = landmark_map(X, kernel, rows, "float64").columns, blocks(len(rows), 256)
    squares = np.concatenate([columns(X[cut], 1)[:, cut].diagonal().copy() for cut in cuts])

    def closest(cut: slice) -> np.ndarray:
        scores = squares - 2 * columns(X[cut], 1)
        np.fill_diagonal(scores[:, cut], np.inf)
        return np.argpartition(scores, k - 1, axis=1)[:, :k].copy()

    return np.vstack([closest(cut) for cut in cuts])


def mean_margin_loss(
    codes: np.ndarray, targets: np.ndarray, push: float, sharpness: float = 0.0
) -> Evaluate:
    """LMNN's loss, divided by the number of target pairs."""
    count = int(np.sum(targets >= 0))

    def evaluate(Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
        loss, gradient = margin_loss(Z, codes, targets, push, sharpness, n_jobs)
        return loss / count, gradient / count

    return evaluate


class _LargeMargin(Baseline):
    _rules: ClassVar = {**MARGIN_RULES, "n_components": AUTO | COUNT, "n_neighbors": COUNT}
    _sharpness: ClassVar[float] = 0.0
    n_components: int | str
    n_targets: int
    push: float
    max_iter: int
    tol: float

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        count = component_count(self.n_components, codes)
        start = principal_start(space, count, START_DISTANCE, rng)
        kernel = Kernel(getattr(self, "kernel", "linear"), getattr(self, "gamma_", None))
        targets = target_neighbors(X, kernel, codes, self.n_targets)
        loss = mean_margin_loss(codes, targets, self.push, self._sharpness)
        solution = descend(
            space,
            loss,
            start,
            self.max_iter,
            self.tol,
            self.n_jobs,
            damping=getattr(self, "damping", 0.0),
        )
        self._record(solution)
        return space.coefficients(solution.functions)


class LMNN(NeighborVote, _LargeMargin, LinearBaseline):
    """Large-margin nearest neighbours (Weinberger, Blitzer & Saul, 2006).

    Minimises the mean, over each row i and its ``n_targets`` nearest classmates j, of
    ``d_ij + push·Σ_l [1 + d_ij − d_il]₊``, where l runs over the other classes.

    Parameters
    ----------
    n_components : int or "auto", default=200
        The most columns in the embedding. "auto" is twice the classes, kept between 10 and 200.
    n_targets : int, default=3
        How many of its nearest classmates each row is pulled towards.
    push : float, default=1.0
        The weight of the hinges that push other classes away.
    n_neighbors : int, default=3
        How many training rows vote in ``predict``. Changing it needs no new fit.
    max_iter : int, default=100
        The most L-BFGS iterations.
    tol : float, default=0.0001
        Stop when 5 iterations move the objective by at most this share of itself.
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
    objective_ : float
        The objective where the solver stopped.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether the fit met ``tol``.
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
    >>> from repro.baselines import LMNN
    >>> X, y = load_iris(return_X_y=True)
    >>> LMNN(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        n_components: int | str = 200,
        n_targets: int = 3,
        push: float = 1.0,
        n_neighbors: int = 3,
        max_iter: int = 100,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_targets = n_targets
        self.push = push
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs


class KLMCA(NeighborVote, _LargeMargin, KernelBaseline):
    """Kernel large-margin component analysis (Torresani & Lee, 2007).

    LMNN's loss on a few kernel functions, with the hinge smoothed to ``softplus(10u)/10``.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most columns in the embedding. "auto" is twice the classes, kept between 10 and 200.
    kernel : str or callable, default="rbf"
        "rbf", "linear", "precomputed", another of scikit-learn's names, or a function of two rows.
    gamma : float or "auto", default="auto"
        The kernel's width. For "rbf", "auto" is one over the median squared distance.
    n_targets : int, default=3
        How many of its nearest classmates each row is pulled towards.
    push : float, default=1.0
        The weight of the hinges that push other classes away.
    n_neighbors : int, default=3
        How many training rows vote in ``predict``. Changing it needs no new fit.
    damping : float, default=0.01
        The solver evens out variances down to this share of their total; more overfits more slowly.
    max_iter : int, default=30
        The most L-BFGS iterations.
    tol : float, default=0.0001
        Stop when 5 iterations move the objective by at most this share of itself.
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
        "rtr" if the kernel was used exactly, and otherwise "nystroem".
    objective_ : float
        The objective where the solver stopped.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether the fit met ``tol``.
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
    >>> from repro.baselines import KLMCA
    >>> X, y = load_iris(return_X_y=True)
    >>> KLMCA(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.8
    True
    """

    _rules: ClassVar = {**_LargeMargin._rules, "gamma": GAMMA, "damping": NON_NEGATIVE}
    _sharpness = 10.0

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        n_targets: int = 3,
        push: float = 1.0,
        n_neighbors: int = 3,
        damping: float = 0.01,
        max_iter: int = 30,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.n_targets = n_targets
        self.push = push
        self.n_neighbors = n_neighbors
        self.damping = damping
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

"""Kernel metric learning by collapsing classes."""

from typing import Any, ClassVar

import numpy as np

from repro.baselines._base import GAMMA, KernelBaseline, NeighborVote
from repro.baselines._spaces import component_count, descend, principal_start
from repro.core.features.kernels import Matrix
from repro.core.features.spaces import Space
from repro.estimators.base import AUTO, COUNT, NON_NEGATIVE
from repro.ops._row_losses import collapse_loss


class KMLCC(NeighborVote, KernelBaseline):
    """Kernel metric learning by collapsing classes (Globerson & Roweis, 2006).

    Minimises ``mean_i KL(q_i ‖ p_i) + alpha·tr M``, where q_i is uniform on i's classmates and
    ``p_ij ∝ exp(−d_ij)``.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most columns in the embedding. "auto" is twice the classes, kept between 10 and 200.
    kernel : str or callable, default="rbf"
        "rbf", "linear", "precomputed", another of scikit-learn's names, or a function of two rows.
    gamma : float or "auto", default="auto"
        The kernel's width. For "rbf", "auto" is one over the median squared distance.
    alpha : float, default=0.001
        The weight of ``tr M``.
    n_neighbors : int, default=3
        How many training rows vote in ``predict``. Changing it needs no new fit.
    max_iter : int, default=50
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
    >>> from repro.baselines import KMLCC
    >>> X, y = load_iris(return_X_y=True)
    >>> KMLCC(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _rules: ClassVar = {
        "n_components": AUTO | COUNT,
        "gamma": GAMMA,
        "alpha": NON_NEGATIVE,
        "n_neighbors": COUNT,
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
    }

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        alpha: float = 1e-3,
        n_neighbors: int = 3,
        max_iter: int = 50,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.alpha = alpha
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        def evaluate(Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
            loss, gradient = collapse_loss(Z, codes, n_jobs)
            return loss / len(Z), gradient / len(Z)

        start = principal_start(space, component_count(self.n_components, codes), 2.0, rng)
        solution = descend(
            space, evaluate, start, self.max_iter, self.tol, self.n_jobs, trace_weight=self.alpha
        )
        self._record(solution)
        return space.coefficients(solution.functions)

"""ITML, and Jain et al.'s kernel form of it.

Each slack ξ has a closed form, the pair's own distance if that breaks ξ⁰, which leaves a smooth
convex function of M. It is minimised over a triangular T with ``M = TT'``: the log-determinant is
then a sum over T's diagonal, and a pair costs K operations where a LogDet projection costs K².
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import pdist

from repro.baselines._base import GAMMA, KernelBaseline, LinearBaseline, Projected
from repro.baselines._pairs import signed_pairs
from repro.baselines._slack import Bounds, ListedSlack, TiledSlack
from repro.core.solvers.lbfgs import Functions, Precondition, lbfgs
from repro.estimators.base import COUNT, NON_NEGATIVE, POSITIVE
from repro.ops._pairs.loss import count_pairs
from repro.ops._products import matmul
from repro.ops._threads import blocks

_SAMPLE = 300
_PANEL = 256


class _LogDet(Projected):
    _rules: ClassVar = {
        "n_components": COUNT,
        "slack_weight": POSITIVE,
        "n_pairs": COUNT,
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
    }
    slack_weight: float
    n_pairs: int
    max_iter: int
    tol: float

    def _factor(self, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._refactor(np.eye(rows.shape[1], dtype=rows.dtype), rows, codes, rng)

    def _refactor(
        self, start: np.ndarray, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        counts, share = count_pairs(codes), -(-self.n_pairs // 2)
        slack: ListedSlack | TiledSlack
        if share >= max(counts):
            slack = TiledSlack(rows, codes, _targets(rows, rng), self.n_jobs)
        else:
            sample = signed_pairs(codes, self.n_pairs, rng)
            slack = ListedSlack(rows, codes, sample, _targets(rows, rng), self.n_jobs)
        self.n_pairs_ = slack.count
        problem = _Problem(rows, slack, float(self.slack_weight), self.n_jobs)
        precondition = problem.preconditioner(min(*counts, share))
        solution = lbfgs(
            problem.objective,
            start[None],
            precondition,
            self.max_iter,
            self.tol,
            adapt=lambda _: precondition,  # it has the Hessian's scale
        )
        self._record(solution)
        return solution.functions[0]


@dataclass(frozen=True)
class _Problem:
    rows: np.ndarray
    slack: ListedSlack | TiledSlack
    weight: float
    n_jobs: int | None

    def objective(self, point: Functions) -> tuple[float, np.ndarray]:
        """Less its least possible value, so that it is 0 where M = I breaks no bound."""
        (factor,), rows, n_jobs = point, self.rows, self.n_jobs
        diagonal, gradient = factor.diagonal().astype(float), 2 * factor
        if diagonal.min() <= 0:
            return np.inf, gradient
        # A panel of columns skips T's zeros, and is narrow enough for its pairs to meet in cache.
        panels = [(slice(cut.start, None), cut) for cut in blocks(len(factor), _PANEL)]
        parts = [matmul(rows[:, low], factor[low, cut], n_jobs) for low, cut in panels]
        cost, pulls = self.slack(parts)
        for (low, cut), pull in zip(panels, pulls, strict=True):
            gradient[low, cut] += self.weight * np.tril(matmul(rows[:, low].T, pull, n_jobs))
        gradient.flat[:: len(factor) + 1] -= 2 / diagonal
        divergence = np.square(factor).sum(dtype=float) - 2 * np.log(diagonal).sum() - len(factor)
        return float(divergence + self.weight * cost), gradient

    def preconditioner(self, rarer: float) -> Precondition:
        """About the Hessian's diagonal, as broken pairs end near the count of the rarer kind."""
        variances = self.rows.var(axis=0)
        shares = variances / (variances.sum() or 1)
        stiffness = 4 + 4 * self.weight * rarer * np.outer(shares, shares)
        return lambda gradient: (gradient / stiffness)[None]


def _targets(coordinates: np.ndarray, rng: np.random.Generator) -> Bounds:
    """The 5th and 95th percentiles of the squared distances between unequal rows."""
    distances = pdist(coordinates[rng.permutation(len(coordinates))[:_SAMPLE]], "sqeuclidean")
    positive = distances[distances > 1e-12]
    return Bounds(*np.percentile(positive, [5, 95]).tolist()) if len(positive) else Bounds(1, 1)


class ITML(_LogDet, LinearBaseline):
    """Information-theoretic metric learning (Davis, Kulis, Jain, Sra & Dhillon, 2007).

    Minimises ``tr M − logdet M + slack_weight·Σ (ξ/ξ⁰ − log ξ)``, with each similar pair's
    distance at most its ξ and each dissimilar pair's at least. It works on ``n_components``
    principal directions and ``n_pairs`` sampled pairs.

    Parameters
    ----------
    n_components : int, default=200
        The most principal directions to work on.
    slack_weight : float, default=1.0
        The cost of moving a pair's bound.
    n_pairs : int, default=20000
        The most pairs to sample, up to half of each kind. Taking all is faster than taking a tenth.
    max_iter : int, default=10
        The most steps of L-BFGS.
    tol : float, default=0.001
        Stop when five steps change the objective by at most this share of it.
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
        The objective where the solver stopped, less its least conceivable value.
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
        The most pairs to sample, up to half of each kind. Taking all is faster than taking a tenth.
    max_iter : int, default=10
        The most steps of L-BFGS.
    tol : float, default=0.001
        Stop when five steps change the objective by at most this share of it.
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
    n_pairs_ : int
        The number of pairs that were sampled.
    objective_ : float
        The objective where the solver stopped, less its least conceivable value.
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

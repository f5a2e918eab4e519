"""LDML, Seraph and PCCA: logistic losses on the distances of pairs."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from repro.baselines._base import GAMMA, INIT, KernelBaseline, LinearBaseline
from repro.baselines._pairs import cache_order, sample_pairs, signed_pairs
from repro.baselines._spaces import (
    Evaluate,
    chosen_start,
    component_count,
    damped,
    descend,
    principal_start,
    typical_distance,
)
from repro.core.features.kernels import Matrix
from repro.core.features.spaces import Space
from repro.core.solvers.lbfgs import Functions, lbfgs
from repro.core.targets.losses import Term, pair_loss
from repro.estimators.base import AUTO, COUNT, NON_NEGATIVE, POSITIVE
from repro.ops._pairs.listed import pair_distances, pair_gradient
from repro.ops._pairs.loss import all_pairs_loss, balanced_weights, count_pairs, threshold_loss

_RULES = {"n_components": AUTO | COUNT, "max_iter": COUNT, "tol": NON_NEGATIVE}
_LDML_START = 4.0  # the median squared distance, and so the first threshold


class LDML(LinearBaseline):
    """Logistic discriminant metric learning (Guillaumin, Verbeek & Schmid, 2009).

    Minimises ``softplus(s·(d − b))`` over all pairs, the similar (s = 1) and the dissimilar
    (s = −1) weighing ½ each. It learns the threshold b, ``threshold_``, with the metric.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most columns in the embedding. "auto" is twice the classes, kept between 10 and 200.
    damping : float, default=0.01
        The solver evens out variances down to this share of their total; more overfits more slowly.
    init : {"principal", "regression"}, default="principal"
        The start: principal directions, or a regression onto the classes, whose ridge is
        ``damping``. That has at most one column fewer than there are classes.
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
    threshold_ : float
        The learned squared distance that divides similar from dissimilar pairs.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import precision_at_k
    >>> from repro.baselines import LDML
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(LDML(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    _state = (*LinearBaseline._state, "threshold_")
    _rules: ClassVar = {**_RULES, "damping": NON_NEGATIVE, "init": INIT}

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        damping: float = 0.01,
        init: str = "principal",
        max_iter: int = 30,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.damping = damping
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        start = chosen_start(self, space, codes, _LDML_START, rng, self.damping)
        problem = _WithThreshold(space, codes, start, self.damping)
        solution = lbfgs(
            problem.objective, problem.start, problem.precondition, self.max_iter, self.tol
        )
        self._record(solution)
        self.threshold_ = problem.threshold(solution.functions)
        return space.coefficients(solution.functions[:, :-1])


class _WithThreshold:
    """LDML's problem. The threshold rides in an extra last row, in the functions' own units."""

    def __init__(self, space: Space, codes: np.ndarray, start: Functions, damping: float) -> None:
        self._codes, self._weights = codes, balanced_weights(*count_pairs(codes))
        self._data_term = space.data_term([Term(slice(None), self._loss)])
        self._precondition = damped(space, damping)(0.0)
        self._unit = float(np.linalg.norm(start[-1])) / (10 * _LDML_START) or 1.0
        self._threshold = self._slope = 0.0
        self.start = _append(start, _LDML_START * self._unit)

    def threshold(self, point: Functions) -> float:
        return float(point[0, -1, 0]) / self._unit

    def _loss(self, Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
        loss, gradient, self._slope = threshold_loss(
            Z, self._codes, self._weights, self._threshold, n_jobs
        )
        return loss, gradient

    def objective(self, point: Functions) -> tuple[float, np.ndarray]:
        self._threshold = self.threshold(point)
        loss, gradient = self._data_term(point[:, :-1])
        return loss, _append(gradient, self._slope / self._unit)

    def precondition(self, gradient: np.ndarray) -> Functions:
        return _append(self._precondition(gradient[:-1]), gradient[-1, 0] * self._unit**2)


def _append(matrices: np.ndarray, value: float) -> np.ndarray:
    row = np.zeros_like(matrices[..., :1, :])
    row[..., 0] = value
    return np.concatenate([matrices, row], axis=-2)


class Seraph(LinearBaseline):
    """Semi-supervised metric learning by entropy regularisation (Niu et al., 2012).

    Minimises ``softplus(s·(d − 1))`` on ``n_pairs`` sampled pairs, each kind weighing ½, plus
    ``entropy_weight`` times the mean entropy of ``σ(1 − d)`` on up to as many other training
    pairs, whose labels it ignores, plus ``alpha·tr M`` in units of the median squared distance.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most columns in the embedding. "auto" is twice the classes, kept between 10 and 200.
    alpha : float, default=1e-05
        The weight of ``tr M``.
    entropy_weight : float, default=1.0
        The weight of the unlabelled pairs' entropy.
    n_pairs : int, default=30000
        The most pairs to sample, up to half of each kind.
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
    coefficients_ : ndarray of shape (n_columns, n_components)
        The linear map.
    coef_ : ndarray of shape (n_columns, n_columns)
        The symmetric square root of the Mahalanobis matrix, which is ``coef_ @ coef_.T``.
    n_pairs_ : int
        The number of pairs that were sampled.
    objective_ : float
        The objective where the solver stopped.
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
    >>> from repro.baselines import Seraph
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(Seraph(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    _rules: ClassVar = {
        **_RULES,
        "alpha": NON_NEGATIVE,
        "entropy_weight": NON_NEGATIVE,
        "n_pairs": COUNT,
    }

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        alpha: float = 1e-5,
        entropy_weight: float = 1.0,
        n_pairs: int = 30_000,
        max_iter: int = 30,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.entropy_weight = entropy_weight
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        start = principal_start(space, component_count(self.n_components, codes), 2.0, rng)
        pairs, signs = signed_pairs(codes, self.n_pairs, rng)
        self.n_pairs_ = len(pairs)
        others = _other_pairs(len(codes), pairs, rng)
        order, others = cache_order(pairs, codes), others[cache_order(others, codes)]
        loss = seraph_loss(pairs[order], signs[order], others, self.entropy_weight)
        penalty = self.alpha * typical_distance(X)
        solution = descend(
            space, loss, start, self.max_iter, self.tol, self.n_jobs, trace_weight=penalty
        )
        self._record(solution)
        return space.coefficients(solution.functions)


def _other_pairs(n_rows: int, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Up to as many pairs again, drawn without regard to labels from those not taken."""
    drawn = sample_pairs(np.zeros(n_rows, int), 2 * len(taken), True, rng)
    key = np.array([n_rows, 1])
    return drawn[~np.isin(drawn @ key, np.sort(taken, axis=1) @ key)][: len(taken)]


def seraph_loss(
    pairs: np.ndarray, signs: np.ndarray, unlabelled: np.ndarray, weight: float
) -> Evaluate:
    (labelled,) = pair_loss(pairs, signs > 0, 1.0)
    share = weight / max(1, len(unlabelled))

    def evaluate(Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
        loss, gradient = labelled.evaluate(Z, n_jobs)
        logits = 1 - pair_distances(Z, unlabelled, n_jobs)
        similar = expit(logits)
        entropy = np.logaddexp(0, logits) - logits * similar
        slopes = share * logits * similar * (1 - similar)
        return loss + share * entropy.sum(), gradient + pair_gradient(Z, unlabelled, slopes, n_jobs)

    return evaluate


class PCCA(KernelBaseline):
    """Pairwise constrained component analysis (Mignon & Jurie, 2012).

    Minimises ``softplus(beta·s·(d − 1))/beta`` over all pairs, the similar (s = 1) and the
    dissimilar (s = −1) weighing ½ each. There is no penalty.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most columns in the embedding. "auto" is twice the classes, kept between 10 and 200.
    kernel : str or callable, default="rbf"
        "rbf", "linear", "precomputed", another of scikit-learn's names, or a function of two rows.
    gamma : float or "auto", default="auto"
        The kernel's width. For "rbf", "auto" is one over the median squared distance.
    beta : float, default=3.0
        The sharpness of the softplus.
    damping : float, default=0.001
        The solver evens out variances down to this share of their total; more overfits more slowly.
    init : {"principal", "regression"}, default="principal"
        The start: principal directions, or a regression onto the classes, which has fewer columns
        than there are classes.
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
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import precision_at_k
    >>> from repro.baselines import PCCA
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(PCCA(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    _rules: ClassVar = {
        **_RULES,
        "gamma": GAMMA,
        "beta": POSITIVE,
        "damping": NON_NEGATIVE,
        "init": INIT,
    }

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        beta: float = 3.0,
        damping: float = 1e-3,
        init: str = "principal",
        max_iter: int = 30,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.beta = beta
        self.damping = damping
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        start = chosen_start(self, space, codes, 1.0, rng)
        solution = descend(
            space,
            pcca_loss(codes, self.beta),
            start,
            self.max_iter,
            self.tol,
            self.n_jobs,
            damping=self.damping,
        )
        self._record(solution)
        return space.coefficients(solution.functions)


def pcca_loss(codes: np.ndarray, beta: float) -> Evaluate:
    """KDML's loss with the threshold β, on an embedding stretched by √β."""
    weights, stretch = balanced_weights(*count_pairs(codes)), float(beta) ** 0.5

    def evaluate(Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
        loss, gradient = all_pairs_loss(stretch * Z, codes, weights, float(beta), n_jobs)
        return loss / beta, gradient / stretch

    return evaluate

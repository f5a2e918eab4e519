"""Tsang and Kwok's quadratic program."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import brentq

from repro.baselines._base import FRACTION, GAMMA, KernelBaseline
from repro.baselines._pairs import mean_scatters, sample_pairs, weighted_scatter
from repro.baselines._spaces import (
    principal_coordinates,
    square_root,
)
from repro.core.features.kernels import Matrix
from repro.core.features.spaces import Space
from repro.estimators.base import COUNT, NON_NEGATIVE, POSITIVE
from repro.ops._pairs.listed import pair_distances
from repro.ops._pairs.products import pair_products

_CHECK_EVERY = 10


class Tsang(KernelBaseline):
    """Distance metric learning with kernels (Tsang & Kwok, 2003).

    Over symmetric M and a margin ρ ≥ 0, minimises
    ``½‖M‖² + C·(pull·mean_S d + mean_D [ρ + ‖v‖² − d]₊ − nu·ρ)``, then drops M's negative
    eigenvalues. It works on ``n_components`` kernel principal directions, all similar pairs
    and ``n_pairs`` sampled dissimilar ones. ``tol`` bounds the relative duality gap.

    Parameters
    ----------
    n_components : int, default=200
        The most principal directions to work on.
    kernel : str or callable, default="rbf"
        "rbf", "linear", "precomputed", another of scikit-learn's names, or a function of two rows.
    gamma : float or "auto", default="auto"
        The kernel's width. For "rbf", "auto" is one over the median squared distance.
    pull : float, default=0.1
        The weight of the similar pairs' mean distance.
    C : float, default=100000.0
        The weight of the whole loss against ``½‖M‖²``.
    nu : float, default=0.1
        The reward for the margin, from 0 to 1.
    n_pairs : int, default=20000
        The most dissimilar pairs to sample.
    max_iter : int, default=100
        The most projected gradient steps.
    tol : float, default=0.001
        The relative duality gap at which to stop.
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
    >>> from repro.baselines import Tsang
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(Tsang(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    _rules: ClassVar = {
        "n_components": COUNT,
        "gamma": GAMMA,
        "pull": NON_NEGATIVE,
        "C": POSITIVE,
        "nu": FRACTION,
        "n_pairs": COUNT,
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
    }

    def __init__(
        self,
        *,
        n_components: int = 200,
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        pull: float = 0.1,
        C: float = 1e5,
        nu: float = 0.1,
        n_pairs: int = 20_000,
        max_iter: int = 100,
        tol: float = 1e-3,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.pull = pull
        self.C = C
        self.nu = nu
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        coordinates, basis = principal_coordinates(space, self.n_components, rng)
        pairs = sample_pairs(codes, self.n_pairs, False, rng)
        self.n_pairs_ = len(pairs)
        dual = _Dual(
            coordinates.astype(space.map.dtype),
            pairs,
            lengths=pair_distances(coordinates, pairs, self.n_jobs),
            pulled=self.C * self.pull * mean_scatters(coordinates, codes)[0],
            cap=self.C / len(pairs),
            least_sum=self.nu * self.C,
            n_jobs=self.n_jobs,
        )
        weights, self.n_iter_ = _ascend(dual, self.max_iter, self.tol)
        lower, self.objective_ = dual.bounds(weights)
        self.converged_ = self.objective_ - lower <= self.tol * abs(self.objective_)
        return basis @ square_root(dual.metric(weights))


@dataclass(frozen=True)
class _Dual:
    """Maximise ``α·‖v‖² − ½‖M‖²``, with ``M = Σ α·vv' − B``, ``0 ≤ α ≤ cap`` and a least ``Σα``."""

    coordinates: np.ndarray
    pairs: np.ndarray
    lengths: np.ndarray  # ‖v‖²
    pulled: np.ndarray  # B
    cap: float
    least_sum: float
    n_jobs: int | None

    def metric(self, weights: np.ndarray) -> np.ndarray:
        return weighted_scatter(self.coordinates, self.pairs, weights, self.n_jobs) - self.pulled

    def distances(self, metric: np.ndarray) -> np.ndarray:
        """Each ``v'Mv``, for an M that may be indefinite."""
        rows = self.coordinates
        return pair_products(rows, rows @ metric.astype(rows.dtype), self.pairs)

    def curvature(self) -> float:
        """The Hessian's largest eigenvalue, by power iteration; its entries are all positive."""
        weights, value = np.ones(len(self.pairs)), 1.0
        for _ in range(8):
            weights = self.distances(self.metric(weights / value) + self.pulled)
            value = float(np.linalg.norm(weights)) or 1.0
        return 1.1 * value

    def project(self, weights: np.ndarray) -> np.ndarray:
        def shortfall(shift: float) -> float:
            return self.least_sum - np.clip(weights + shift, 0, self.cap).sum()

        shift, widest = 0.0, self.cap - weights.min()
        if shortfall(0) > 0:
            found = shortfall(widest) < 0
            shift = brentq(shortfall, 0, widest, xtol=1e-12 * self.cap) if found else widest
        return np.clip(weights + shift, 0, self.cap)

    def bounds(self, weights: np.ndarray) -> tuple[float, float]:
        """The dual's value, and the primal's at the M of ``weights`` with the best ρ."""
        metric = self.metric(weights)
        gains, half_norm = self.distances(metric) - self.lengths, np.vdot(metric, metric) / 2
        share = min(1.0, self.least_sum / (self.cap * len(gains)))
        margin = max(0.0, np.quantile(gains, share, method="inverted_cdf"))
        hinges = self.cap * np.maximum(margin - gains, 0).sum() - self.least_sum * margin
        primal = half_norm + np.vdot(self.pulled, metric) + hinges
        return float(weights @ self.lengths - half_norm), float(primal)


def _ascend(dual: _Dual, max_iter: int, tol: float) -> tuple[np.ndarray, int]:
    """Accelerated projected gradient, restarted whenever the momentum points downhill."""
    step_size, age = 1 / dual.curvature(), 0
    weights = ahead = dual.project(np.zeros(len(dual.pairs)))
    for iteration in range(1, max_iter + 1):
        gradient = dual.lengths - dual.distances(dual.metric(ahead))
        previous, weights = weights, dual.project(ahead + step_size * gradient)
        age = 0 if (weights - ahead) @ (weights - previous) < 0 else age + 1
        ahead = weights + age / (age + 3) * (weights - previous)
        if iteration % _CHECK_EVERY == 0:
            lower, upper = dual.bounds(weights)
            if upper - lower <= tol * abs(upper):
                break
    return weights, iteration

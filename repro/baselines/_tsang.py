"""Tsang and Kwok's quadratic program."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import brentq

from repro.baselines._base import FRACTION, GAMMA, KernelBaseline, Projected
from repro.baselines._pairs import (
    cache_order,
    class_order,
    mean_scatters,
    sample_pairs,
    weighted_scatter,
)
from repro.baselines._spaces import square_root
from repro.core.solvers.lbfgs import Functions, Precondition, lbfgs
from repro.estimators.base import COUNT, NON_NEGATIVE, POSITIVE
from repro.ops._pairs.listed import pair_distances
from repro.ops._pairs.margins import clipped_sum, quadratic_forms
from repro.ops._products import matmul

_STAGE = 6  # steps between updates of the weights
_SOFTNESS = 0.5  # of a hinge, in standard deviations of the pairs' distances
_BENT = 0.003  # about the share of pairs that end on the margin


class Tsang(Projected, KernelBaseline):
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
        The most steps of L-BFGS.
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
    coefficients_ : ndarray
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

    def _factor(self, rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        order = class_order(codes)  # so that the pairs fall into bands of adjacent rows
        rows, codes = rows[order], codes[order]
        pairs = sample_pairs(codes, self.n_pairs, False, rng)
        pairs, self.n_pairs_ = pairs[cache_order(pairs, codes)], len(pairs)
        program = _Program(
            rows,
            pairs,
            lengths=pair_distances(rows, pairs, self.n_jobs),
            pulled=(self.C * self.pull * mean_scatters(rows, codes)[0]).astype(rows.dtype),
            cap=self.C / len(pairs),
            least_sum=self.nu * self.C,
            n_jobs=self.n_jobs,
        )
        return square_root(self._solve(program))

    def _solve(self, program: "_Program") -> np.ndarray:
        """The method of multipliers: a few steps on softened hinges, and then new weights α."""
        metric = np.eye(len(program.pulled), dtype=program.rows.dtype)
        weights, gains = program.project(np.zeros(len(program.pairs))), program.lengths
        self.n_iter_, self.converged_ = 0, False
        while self.n_iter_ < self.max_iter and not self.converged_:
            spread = max(gains.std(), 0.1 * program.lengths.mean()) or 1.0
            stiffness = program.cap / (_SOFTNESS * spread)
            steps = min(_STAGE, self.max_iter - self.n_iter_)
            solution = lbfgs(
                partial(program.softened, weights, stiffness),
                metric[None],
                program.preconditioner(stiffness),
                steps,
                0.0,
            )
            metric, self.n_iter_ = solution.functions[0], self.n_iter_ + max(1, solution.n_iter)
            gains = program.gains(metric)
            weights = program.project(weights - stiffness * gains)
            self.objective_, lower = program.primal(metric, gains), program.dual(weights)
            self.converged_ = self.objective_ - lower <= self.tol * abs(self.objective_)
        return metric


@dataclass(frozen=True)
class _Program:
    """The dual has a weight α for each pair, with ``0 ≤ α ≤ cap`` and a least ``Σα``.

    It maximises ``α·‖v‖² − ½‖M‖²``, where ``M = Σ α·vv' − B``.
    """

    rows: np.ndarray
    pairs: np.ndarray
    lengths: np.ndarray  # ‖v‖²
    pulled: np.ndarray  # B
    cap: float
    least_sum: float
    n_jobs: int | None
    _latest: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def metric(self, weights: np.ndarray) -> np.ndarray:
        return self._recall(self._metric, weights)

    def gains(self, metric: np.ndarray) -> np.ndarray:
        """Each ``v'Mv − ‖v‖²``, for a symmetric M that may be indefinite."""
        return self._recall(self._gains, metric)

    def _recall(self, compute: Callable[[np.ndarray], np.ndarray], at: np.ndarray) -> np.ndarray:
        """A stage ends, and the next begins, where L-BFGS has just been."""
        name = compute.__name__
        if name not in self._latest or not np.array_equal(at, self._latest[name][0]):
            self._latest[name] = at.copy(), compute(at)
        return self._latest[name][1]

    def _metric(self, weights: np.ndarray) -> np.ndarray:
        return weighted_scatter(self.rows, self.pairs, weights, self.n_jobs) - self.pulled

    def _gains(self, metric: np.ndarray) -> np.ndarray:
        images = matmul(self.rows, metric, self.n_jobs)
        return quadratic_forms(self.rows, images, self.pairs, self.n_jobs) - self.lengths

    def project(self, weights: np.ndarray) -> np.ndarray:
        def shortfall(shift: float) -> float:
            return self.least_sum - clipped_sum(weights, shift, self.cap)

        shift, widest = 0.0, self.cap - weights.min()
        if shortfall(0.0) > 0:
            found = shortfall(widest) < 0
            shift = brentq(shortfall, 0, widest, xtol=1e-12 * self.cap) if found else widest
        return np.clip(weights + shift, 0, self.cap)

    def _smooth_part(self, metric: np.ndarray) -> float:
        return float(np.sum(metric * (metric / 2 + self.pulled), dtype=float))

    def softened(
        self, center: np.ndarray, stiffness: float, point: Functions
    ) -> tuple[float, np.ndarray]:
        """The augmented Lagrangian about the weights ``center``, at its best ρ."""
        gains = self.gains(point[0])
        weights = self.project(center - stiffness * gains)
        moves = weights - center
        hinges = -(weights @ gains) - moves @ moves / (2 * stiffness)
        return self._smooth_part(point[0]) + hinges, point[0] - self.metric(weights)

    def preconditioner(self, stiffness: float) -> Precondition:
        """The Hessian's diagonal, if the differences were Gaussian and a few hinges bent."""
        variances = 2 * self.rows.var(axis=0)
        diagonal = 1 + float(stiffness * _BENT * len(self.pairs)) * np.outer(variances, variances)
        return lambda gradient: (gradient / diagonal)[None]

    def primal(self, metric: np.ndarray, gains: np.ndarray) -> float:
        """The objective at the best ρ."""
        share = min(1.0, self.least_sum / (self.cap * len(gains)))
        margin = max(0.0, np.quantile(gains, share, method="inverted_cdf"))
        hinges = self.cap * np.maximum(margin - gains, 0).sum() - self.least_sum * margin
        return self._smooth_part(metric) + float(hinges)

    def dual(self, weights: np.ndarray) -> float:
        return float(weights @ self.lengths - np.square(self.metric(weights)).sum(dtype=float) / 2)

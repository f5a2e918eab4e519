"""Penalties Ω on the functions' Gram matrix G.

Each gives ``Ω(G)`` and ``Ω′(G)``; the value is infinite outside its domain. The three Bregman
divergences also have ADMM's step in A: the minimiser of ``α·Ω(A) − ⟨D, A⟩ + ρ‖A‖²``, whose
optimality condition is ``α·Ω′(A) + 2ρA = D``.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.special import wrightomega, xlogy

Penalty = tuple[float, np.ndarray]
_ANGLE_SMOOTHING = 1e-6


@dataclass(frozen=True)
class Regularizer:
    penalty: Callable[[np.ndarray], Penalty]
    # log₁₀ of the least and the greatest α that usually suit KDML; a search widens as needed.
    alpha_range: tuple[float, float] = (-8, -5)
    # The step in A, as a map of D's eigenvalues, given α and ρ.
    proximal: Callable[[np.ndarray, float, float], np.ndarray] | None = None
    needs_full_rank: bool = False  # Ω is infinite unless the functions are linearly independent
    only_length: bool = False  # Ω is constant on functions of unit length
    # The least Ω for each function. Only a penalty that gives KDML a minimum has one.
    least: float | None = None

    @property
    def has_minimum(self) -> bool:
        """Whether KDML has one under it, at any α > 0."""
        return self.least is not None

    def towards(self, multiple: float, degree: int) -> "Regularizer":
        """``cᵈ·Ω(G/c)``, which pulls G towards ``c·I``. With Ω's degree, α keeps its meaning."""

        def penalty(G: np.ndarray) -> Penalty:
            value, slope = self.penalty(G / multiple)
            return multiple**degree * value, multiple ** (degree - 1) * slope

        least = None if self.least is None else multiple**degree * self.least
        return replace(self, penalty=penalty, proximal=None, least=least)

    def curvature(self, G: np.ndarray) -> float:
        """Of Ω in the functions: twice the size of Ω′'s eigenvalues, by the length along each."""
        slopes, axes = np.linalg.eigh(self.penalty(G)[1])
        lengths = np.einsum("ij,ij->j", axes, G @ axes)
        return 2 * float(np.abs(slopes) @ lengths / (lengths.sum() or 1.0))

    def a_step(self, D: np.ndarray, alpha: float, rho: float) -> np.ndarray:
        assert self.proximal is not None
        values, vectors = np.linalg.eigh((D + D.T) / 2)
        return (vectors * self.proximal(values, alpha, rho)) @ vectors.T


def _shn(G: np.ndarray) -> Penalty:
    return float(np.trace(G)), np.eye(len(G))


def _dpp(G: np.ndarray) -> Penalty:
    factor, failed = lapack.dpotrf(G, lower=1)
    if failed:
        return np.inf, np.zeros_like(G)
    inverse = lapack.dpotri(factor, lower=1)[0]
    return float(-2 * np.log(factor.diagonal()).sum()), -inverse - np.tril(inverse, -1).T


def _cosine_dpp(G: np.ndarray) -> Penalty:
    """``−logdet`` of the cosines: at least 0, and with no reward for length."""
    value, slope = _dpp(G)
    if not np.isfinite(value):
        return value, slope
    return value + float(np.log(G.diagonal()).sum()), slope + np.diag(1 / G.diagonal())


def _angle(G: np.ndarray) -> Penalty:
    """``var θ − mean θ`` over the angles between distinct functions, with |cos| smoothed."""
    size, squares = len(G), G.diagonal()
    if size < 2:
        return 0.0, np.zeros_like(G)
    if squares.min() <= 0:
        return np.inf, np.zeros_like(G)
    lengths = np.sqrt(np.outer(squares, squares))
    cosines = np.clip(G / lengths, -1, 1)
    smooth = np.sqrt((cosines**2 + _ANGLE_SMOOTHING) / (1 + 2 * _ANGLE_SMOOTHING))
    distinct = ~np.eye(size, dtype=bool)
    angles = np.arccos(smooth)
    mean = angles[distinct].mean()
    by_angle = distinct * (2 * (angles - mean) - 1) / distinct.sum()
    by_cosine = -by_angle * cosines / ((1 + 2 * _ANGLE_SMOOTHING) * smooth * np.sqrt(1 - smooth**2))
    slope = by_cosine / lengths - np.diag((by_cosine * cosines).sum(axis=1) / squares)
    return float(angles[distinct].var() - mean), slope


def _sfn(G: np.ndarray) -> Penalty:
    excess = G - np.eye(len(G))
    return float(np.sum(excess**2)), 2 * excess


def _vnd(G: np.ndarray) -> Penalty:
    values, vectors = np.linalg.eigh(G)
    values = np.maximum(values, 1e-12)  # rounding can push a small eigenvalue below 0
    return float(np.sum(xlogy(values, values) - values)), (vectors * np.log(values)) @ vectors.T


def _ldd(G: np.ndarray) -> Penalty:
    value, slope = _dpp(G)
    return value + float(np.trace(G)), slope + np.eye(len(G))


def _sfn_step(d: np.ndarray, alpha: float, rho: float) -> np.ndarray:
    return (2 * alpha + d) / (2 * alpha + 2 * rho)  # Eq. 10


def _vnd_step(d: np.ndarray, alpha: float, rho: float) -> np.ndarray:
    ratio = alpha / (2 * rho)
    return ratio * wrightomega(d / alpha - np.log(ratio)).real  # Eq. 8


def _ldd_step(d: np.ndarray, alpha: float, rho: float) -> np.ndarray:
    # Eq. 9 with its missing factor of 2: the positive root of a² + b·a + c, without cancellation.
    b, c = (alpha - d) / (2 * rho), -alpha / (2 * rho)
    larger = (np.abs(b) + np.sqrt(b**2 - 4 * c)) / 2
    return np.where(b < 0, larger, -c / larger)


REGULARIZERS = {
    "shn": Regularizer(_shn, (-8, -5), only_length=True, least=0),
    "dpp": Regularizer(_dpp, (-6, -3), needs_full_rank=True),
    "angle": Regularizer(_angle, (-3, 0)),
    "sfn": Regularizer(_sfn, (-12, -8), _sfn_step, least=0),
    "vnd": Regularizer(_vnd, (-9, -6), _vnd_step, least=-1),
    "ldd": Regularizer(_ldd, (-8, -5), _ldd_step, needs_full_rank=True, least=1),
}
BOUNDED_DPP = Regularizer(_cosine_dpp, (-6, -3), needs_full_rank=True)  # a row of the tables only


def find_regularizer(given: str | Callable[[np.ndarray], Penalty] | None) -> Regularizer | None:
    """The entry of a name, or one for a user's function, whose results it checks."""
    if not callable(given):
        return None if given is None else REGULARIZERS[given]

    def penalty(G: np.ndarray) -> Penalty:
        match given(G.copy()):
            case (value, slope) if np.ndim(value) == 0 and np.shape(slope) == G.shape:
                slope = np.asarray(slope, float)
                return float(value), (slope + slope.T) / 2  # G moves symmetrically
        raise ValueError(
            "a regularizer function must return (value, gradient): a number, and an array of "
            f"G's shape, {G.shape}"
        )

    return Regularizer(penalty)


def require_admm_step(regularizer: Regularizer | None, alpha: float | str) -> None:
    if regularizer is None or regularizer.proximal is None or not alpha:
        *names, last = (repr(name) for name, each in REGULARIZERS.items() if each.proximal)
        raise ValueError(
            f"solver='admm' needs regularizer {', '.join(names)} or {last}, and alpha > 0"
        )

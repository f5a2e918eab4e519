"""Weighing several kinds of evidence into log-odds, by their likelihood on held-out rows."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from scipy.special import expit

# The deviations of Gaussian priors: on a slope, for evidence of unit spread, on an offset that all
# columns share, and on each one's own.
_SLOPE, _COMMON, _OFFSET = 1.5, 10, 0.3
_LEAST_TRUST = 0.1
_STEPS, _TOLERANCE = 50, 1e-6  # in nats of the whole sample


@dataclass(frozen=True)
class Calibration:
    """``logits = Σ slope · evidence + offsets``, for evidence of shape (kinds, rows, columns)."""

    _state: ClassVar = ("slopes", "offsets")
    slopes: np.ndarray
    offsets: np.ndarray

    def logits(self, evidence: np.ndarray) -> np.ndarray:
        return np.tensordot(self.slopes, evidence, 1) + self.offsets

    @classmethod
    def fit(
        cls,
        evidence: np.ndarray,
        truth: np.ndarray,
        weights: np.ndarray,
        draws: float,
        *,
        exclusive: bool,
        offsets: bool = True,
    ) -> Self:
        """``truth`` is 1 or 0 for each row and column, or NaN where that was no possible answer.

        The rows weigh as ``draws`` independent ones against the priors. ``exclusive`` columns share
        a softmax, and others have a sigmoid each. No slope is negative, since each kind of evidence
        speaks for its column.
        """
        possible, kinds = ~np.isnan(truth), len(evidence)
        axes = 2 if exclusive else (1, 2)
        centres = (evidence * possible).sum(axes, keepdims=True) / possible[None].sum(
            axes, keepdims=True
        )
        centred = (evidence - centres) * possible
        spreads = np.sqrt(np.einsum("knc,knc->k", centred, centred) / possible.sum())
        spreads[spreads < 1e-9] = np.inf
        centred *= (_SLOPE / spreads)[:, None, None]
        if not exclusive:
            centred = np.concatenate([centred, np.full((1, *truth.shape), _COMMON)])
        weights = weights * (draws / weights.sum())
        fit = _Likelihood(centred, truth, weights, _OFFSET * offsets, exclusive)
        found, own, gain = fit.maximum(kinds)
        # By chance, each kind of evidence gains half a nat. That share of the fit is taken back.
        trust = max(_LEAST_TRUST, 1 - np.isfinite(spreads).sum() / max(2 * gain, 1))
        found, own = trust * found, trust * own
        slopes = found[:kinds] * _SLOPE / spreads
        return cls(
            slopes, own if exclusive else own + _COMMON * found[-1] - slopes @ centres.ravel()
        )


class _Likelihood:
    """Of logits ``Σ slope · evidence + width · offsets``, with standard normal priors on both."""

    def __init__(
        self,
        evidence: np.ndarray,
        truth: np.ndarray,
        weights: np.ndarray,
        width: float,
        exclusive: bool,
    ) -> None:
        self._evidence, self._weights = evidence, weights[:, None]
        self._width, self._exclusive = width, exclusive
        self._barred = np.where(np.isnan(truth), -np.inf, 0)
        observed = self._weights * np.nan_to_num(truth)
        self._observed = np.r_[np.tensordot(evidence, observed, 2), width * observed.sum(axis=0)]

    def maximum(self, n_bounded: int) -> tuple[np.ndarray, np.ndarray, float]:
        """By Newton's method: the slopes, of which the first are at least 0, the offsets, and the
        gain in nats over logits of 0."""
        kinds, point = len(self._evidence), np.zeros(len(self._observed))
        least = np.where(np.arange(kinds) < n_bounded, 0, -np.inf)
        loss, chances = start = self._at(point)
        for _ in range(_STEPS):
            gradient, hessian = self._derivatives(point, chances)
            # The offsets are free, so the bounds bear only on the small problem that they leave.
            order = np.roll(np.arange(len(point)), -kinds)
            factor = cholesky(hessian[np.ix_(order, order)])
            pull = -solve_triangular(factor, gradient[order], trans="T")
            corner, bounds = factor[-kinds:, -kinds:], (least - point[:kinds], np.inf)
            pull[-kinds:] = corner @ (own := lsq_linear(corner, pull[-kinds:], bounds, "bvls").x)
            step = np.r_[own, solve_triangular(factor, pull)[:-kinds]]
            if (gain := -gradient @ step) < _TOLERANCE:
                break
            while (trial := self._at(point + step))[0] > loss - 0.1 * gain and gain > _TOLERANCE:
                step, gain = step / 2, gain / 2
            point, (loss, chances) = point + step, trial
        slopes = np.where(point[:kinds] > least + 1e-12, point[:kinds], least)
        return slopes, self._width * point[kinds:], start[0] - loss

    def _at(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log-posterior, and the probabilities."""
        slopes, offsets = np.split(point, [len(self._evidence)])
        logits = np.tensordot(slopes, self._evidence, 1) + self._width * offsets + self._barred
        if self._exclusive:
            tops = logits.max(axis=1, keepdims=True)
            chances = np.exp(logits - tops)
            totals = chances.sum(axis=1, keepdims=True)
            normalisers, chances = tops + np.log(totals), chances / totals
        else:
            normalisers, chances = np.logaddexp(0, logits), expit(logits)
        loss = np.sum(self._weights * normalisers) - point @ self._observed + point @ point / 2
        return float(loss), chances

    def _derivatives(self, point: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        evidence, width, expected = self._evidence, self._width, self._weights * chances
        gradient = np.r_[np.tensordot(evidence, expected, 2), width * expected.sum(axis=0)]
        curved = expected if self._exclusive else expected * (1 - chances)
        weighted = evidence * curved
        across = width * weighted.sum(axis=1)
        slopes = weighted.reshape(len(evidence), -1) @ evidence.reshape(len(evidence), -1).T
        hessian = np.block([[slopes, across], [across.T, np.diag(width**2 * curved.sum(axis=0))]])
        if self._exclusive:
            means = np.hstack([np.einsum("knc,nc->nk", evidence, chances), width * chances])
            means *= np.sqrt(self._weights)
            hessian -= means.T @ means
        return gradient - self._observed + point, hessian + np.eye(len(point))

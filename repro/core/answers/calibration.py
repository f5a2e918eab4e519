"""Weighing several kinds of evidence into log-odds, by their likelihood on held-out rows."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

# The deviations of Gaussian priors: on a slope, for evidence of unit spread, and on an offset.
_SLOPE, _OFFSET = 1.5, 0.3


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
        *,
        exclusive: bool,
        offsets: bool = True,
    ) -> Self:
        """``truth`` is 1 or 0 for each row and column, or NaN where that was no possible answer.

        ``exclusive`` columns share a softmax, and others have a sigmoid each. No slope is
        negative, since each kind of evidence speaks for its column.
        """
        possible, truth = ~np.isnan(truth), np.nan_to_num(truth)
        centres = evidence.mean(axis=2 if exclusive else (1, 2), keepdims=True, where=possible)
        centred = (evidence - centres) * possible
        spreads = np.sqrt(np.sum(centred**2, axis=(1, 2)) / possible.sum())
        spreads[spreads < 1e-9] = np.inf
        centred /= spreads[:, None, None]
        kinds, shares = len(evidence), weights[:, None] / weights.sum()
        # The slopes, an offset that all columns share, and one for each.
        widths = np.repeat([_SLOPE, 10, _OFFSET * offsets], [kinds, 1, truth.shape[1]])

        def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
            slopes, (common,), own = np.split(free * widths, [kinds, kinds + 1])
            logits = np.tensordot(slopes, centred, 1) + common + own
            if exclusive:
                logs = log_softmax(np.where(possible, logits, -np.inf), axis=1)
                losses, chances = -truth * np.where(possible, logs, 0), np.exp(logs)
            else:
                losses, chances = np.logaddexp(0, logits) - truth * logits, expit(logits)
            errors = shares * (chances - truth)
            gradient = np.r_[np.tensordot(centred, errors, 2), errors.sum(), errors.sum(axis=0)]
            value = np.sum(shares * losses) + free @ free / (2 * len(truth))
            return value, widths * gradient + free / len(truth)

        bounds = [(0, None)] * kinds + [(None, None)] * (len(widths) - kinds)
        options = {"ftol": 1e-12, "gtol": 1e-7, "maxiter": 300}
        found = minimize(objective, 0 * widths, jac=True, bounds=bounds, options=options).x
        slopes, (common,), own = np.split(found * widths, [kinds, kinds + 1])
        slopes /= spreads
        return cls(slopes, own if exclusive else own + common - slopes @ centres.ravel())

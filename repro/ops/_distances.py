"""Squared distances by matrix products, redone exactly where those cancel."""

import numpy as np

from repro.ops._arrays import centered, robust_center
from repro.ops._jit import kernel

# ‖q‖² + ‖r‖² − 2qr is off by a few eps·‖q‖², which is too much below this share of ‖q‖².
NEAR = {4: 1e-3, 8: 1e-6}


class Distances:
    """Rows to compare queries with. Distances are times ``scale``, so squares cannot overflow."""

    def __init__(self, rows: np.ndarray, n_jobs: int | None) -> None:
        self._raw, self._center = rows, robust_center(rows)
        self.scale = unit_scale(rows, self._center)
        self.rows, self.norms = centered(rows, self._center, self.scale, n_jobs)

    def queries(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``2q`` and ``‖q‖²`` for each row of ``Z``."""
        doubled, norms = centered(Z, self._center, 2 * self.scale)
        return doubled, norms / 4

    def scores(self, Z: np.ndarray, own: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The squared distances less a constant for each query, and those constants.

        A far query's own length would hide the differences between its distances. A query is
        infinitely far from the row that ``own`` gives for it.
        """
        doubled, constants = self.queries(Z)
        scores = doubled @ self.rows.T
        if own is not None:
            scores[np.arange(len(Z)), own] = -np.inf
        _sharpen(scores, constants, self.norms, Z, self._raw, self.scale, NEAR[Z.itemsize])
        return scores, constants


def unit_scale(rows: np.ndarray, center: np.ndarray) -> float:
    """A power of two that brings typical rows near 1."""
    typical = np.median(np.abs(rows[:: max(1, len(rows) // 63)] - center).max(axis=1, initial=0))
    return float(2.0 ** -np.frexp(typical)[1])


@kernel
def _sharpen(
    scores: np.ndarray,
    constants: np.ndarray,
    norms: np.ndarray,
    Z: np.ndarray,
    rows: np.ndarray,
    scale: float,
    near: float,
) -> None:
    """Turn ``2qr`` into scores. A query that has near rows gets whole distances, exact to those."""
    real = scores.dtype.type
    for i in range(len(scores)):
        row, constant = scores[i], constants[i]
        limit, doubtful = real((near - 1) * constant), False
        for j in range(len(row)):
            row[j] = norms[j] - row[j]
            doubtful |= row[j] < limit
        if doubtful:
            constants[i] = 0
            for j in range(len(row)):
                if row[j] < limit:
                    row[j] = _squared_distance(Z[i], rows[j], scale)
                else:
                    row[j] += constant


@kernel
def _squared_distance(a: np.ndarray, b: np.ndarray, scale: float) -> float:
    total = 0.0
    for k in range(len(a)):
        total += ((np.float64(a[k]) - np.float64(b[k])) * scale) ** 2
    return float(total)

"""Random Fourier features."""

import math
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from repro.ops._arrays import as_floats
from repro.ops._elementary import COS_RANGE, cos
from repro.ops._jit import kernel
from repro.ops._threads import TILE, blocks, for_each


def rff_project(
    X: ArrayLike, omega: ArrayLike, phase: ArrayLike, *, n_jobs: int | None = None
) -> np.ndarray:
    """``√(2/Q)·cos(X @ omega + phase)``, where ``omega`` has Q columns.

    Rows whose angles are too large for float32 are computed in float64.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_columns)
        The rows.
    omega : array-like of shape (n_columns, Q)
        The frequencies. For an RBF kernel, draw them from a normal with the variance 2γ.
    phase : array-like of shape (Q,)
        The phases, drawn uniformly from 0 to 2π.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Returns
    -------
    features : ndarray of shape (n_rows, Q)
        In float32 if ``X`` and ``omega`` are, and otherwise in float64.

    Examples
    --------
    >>> from repro.ops import rff_project
    >>> rff_project([[1.0]], omega=[[0.0, 1.0]], phase=[0.0, 0.0]).round(3)
    array([[1.  , 0.54]])
    """
    rows, frequencies = as_floats(X=X, omega=omega)
    (offsets,) = as_floats(ndim=1, phase=phase)
    if rows.shape[1] != len(frequencies):
        raise ValueError(f"X has {rows.shape[1]} columns, but omega has {len(frequencies)} rows")
    if len(offsets) != frequencies.shape[1] or not len(offsets):
        raise ValueError(
            f"phase must hold one angle for each of omega's {frequencies.shape[1]} columns "
            f"(at least one), not {len(offsets)}"
        )
    return FourierColumns(frequencies, offsets).rows(rows, n_jobs)


class FourierColumns:
    """Frequencies and phases, prepared once for many blocks of rows."""

    def __init__(self, omega: np.ndarray, phase: np.ndarray) -> None:
        self._omega, self._phase = omega, phase
        self._amplitude = math.sqrt(2 / len(phase))
        self._longest = math.sqrt(np.einsum("ij,ij->j", omega, omega).max())
        self._largest_phase = float(np.abs(phase).max())

    def rows(self, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
        out = np.empty((len(X), len(self._phase)), X.dtype)
        size = TILE // 2 if X.shape[1] < 512 else 2 * TILE  # short rows: keep the tile in cache
        tiles = list(product(blocks(len(X), size), blocks(out.shape[1], 8 * TILE)))
        for_each(lambda tile: self._fill(out[tile[0]], X[tile[0]], tile[1]), tiles, n_jobs)
        return out

    def _fill(self, out: np.ndarray, X: np.ndarray, columns: slice) -> None:
        omega, phase = self._omega[:, columns], self._phase[columns]
        reach = math.sqrt(np.einsum("ij,ij->i", X, X).max()) * self._longest
        largest = reach + self._largest_phase
        typical = reach / math.sqrt(max(1, X.shape[1])) + self._largest_phase
        # A float32 angle is off by up to about 1e-6 of the typical one.
        too_coarse = out.itemsize == 4 and typical * self._amplitude > 4
        if largest <= COS_RANGE[8 * out.itemsize] and not too_coarse:
            np.matmul(X, omega, out=out[:, columns])
            _cosines(out, columns.start, phase.astype(out.dtype), self._amplitude)
            return
        angles = X.astype(np.float64) @ omega.astype(np.float64)
        if largest <= COS_RANGE[64]:
            _cosines(angles, 0, phase.astype(np.float64), self._amplitude)
            out[:, columns] = angles
        else:
            out[:, columns] = self._amplitude * np.cos(angles + phase)


@kernel
def _cosines(out: np.ndarray, first: int, phase: np.ndarray, amplitude: float) -> None:
    scale = out.dtype.type(amplitude)
    for i in range(len(out)):
        row = out[i, first : first + len(phase)]
        for j in range(len(phase)):
            row[j] = scale * cos(row[j] + phase[j])

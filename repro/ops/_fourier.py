"""Random Fourier features."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils.extmath import row_norms

from repro.ops._arrays import as_floats
from repro.ops._elementary import COS_RANGE, cos
from repro.ops._tiles.columns import Columns, Rows, suits_tiles, tiled_times
from repro.ops._tiles.product import Operand, run
from repro.ops._tiles.tile import Tile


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
    return FourierColumns(frequencies, offsets)(rows, n_jobs)


def _cosine(tile: Tile) -> None:
    values = [tile.number(0) * cos(angle) for angle in tile.product()]  # with its sign changed
    tile.multiply(values)
    tile.store(values)


class FourierColumns(Columns):
    """Frequencies and phases, prepared once for many dense or sparse rows."""

    def __init__(self, omega: np.ndarray, phase: np.ndarray) -> None:
        super().__init__(len(phase), len(omega), omega.dtype)
        self._omega, self._phase = omega, phase
        self._fixed = Operand(omega.T, -phase[:, None].astype(self.dtype))
        self._amplitude = math.sqrt(2 / len(phase))
        self._longest = math.sqrt(np.einsum("ij,ij->j", omega, omega).max())
        self._largest_phase = float(np.abs(phase).max())

    def _fill(self, X: Rows, out: np.ndarray) -> None:
        largest, precise = self._reach(X)
        if precise and not issparse(X):
            run(_cosine, self._operand(X), self._fixed, numbers=(self._amplitude,), out=out)
        elif precise:
            out[:] = self._cosines(X.astype(self.dtype) @ self._omega)
        elif largest <= COS_RANGE[64]:
            out[:] = self._cosines(X.astype(float) @ self._omega.astype(float))
        else:
            angles = X.astype(float) @ self._omega.astype(float) + self._phase
            out[:] = self._amplitude * np.cos(angles)

    def _times(self, X: Rows, coef: np.ndarray) -> np.ndarray:
        if issparse(X) or not suits_tiles(X, coef) or not self._reach(X)[1]:
            return super()._times(X, coef)
        return tiled_times(_cosine, self._operand(X), self._fixed, coef, numbers=(self._amplitude,))

    def _reach(self, X: Rows) -> tuple[float, bool]:
        """A bound on the angles, and whether the working precision is enough for them."""
        reach = math.sqrt(row_norms(X, squared=True).max()) * self._longest
        largest = reach + self._largest_phase
        typical = reach / math.sqrt(max(1, X.shape[1])) + self._largest_phase
        # A float32 angle is off by up to about 1e-6 of the typical one.
        too_coarse = self.dtype.itemsize == 4 and typical * self._amplitude > 4
        return largest, largest <= COS_RANGE[8 * self.dtype.itemsize] and not too_coarse

    def _operand(self, X: np.ndarray) -> Operand:
        return Operand(X.astype(self.dtype, copy=False), np.zeros((len(X), 1), self.dtype))

    def _cosines(self, products: np.ndarray) -> np.ndarray:
        """The features from ``X @ omega``, in its place."""
        left = Operand.bare(np.zeros(len(products), products.dtype))
        right = Operand.bare(-self._phase.astype(products.dtype))
        run(_cosine, left, right, numbers=(self._amplitude,), given=products, out=products)
        return products

"""Kernels of distances: RBF, exponential and Laplacian, on dense or sparse rows.

The absolute error is below 1e-5 in float32. In float64 it is below 1e-10.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from repro.ops._arrays import as_floats, as_number
from repro.ops._elementary import LOG2_E, exp2_decay
from repro.ops._landmarks import Landmarks
from repro.ops._tiles.columns import Rows
from repro.ops._tiles.product import WIDE, Operand
from repro.ops._tiles.tile import Tile, Values

_TOLERANCE = {4: 8e-6, 8: 8e-12}
_EPSILON = {4: 2.0**-23, 8: 2.0**-52}


def rbf_gram(
    X: ArrayLike, Y: ArrayLike | None, gamma: float, *, n_jobs: int | None = None
) -> np.ndarray:
    """``exp(−γ‖x − y‖²)`` for each row x of ``X`` and y of ``Y``. ``Y=None`` means ``X``.

    The absolute error is below 1e-5 in float32 and 1e-10 in float64.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_columns)
        The rows.
    Y : array-like of shape (n_others, n_columns) or None
        The rows to compare them with. None means ``X``, at half the cost.
    gamma : float
        The kernel's width γ, at least 0.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Returns
    -------
    gram : ndarray of shape (n_rows, n_others)
        In float32 if all input is, and otherwise in float64.

    Examples
    --------
    >>> from repro.ops import rbf_gram
    >>> rbf_gram([[0.0], [1.0]], None, gamma=1.0).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    symmetric = Y is None or Y is X
    left, right = as_floats(X=X) * 2 if Y is None or Y is X else as_floats(X=X, Y=Y)
    if left.shape[1] != right.shape[1]:
        raise ValueError(f"X has {left.shape[1]} columns, but Y has {right.shape[1]}")
    gram = RbfColumns(right, as_number("gamma", gamma, minimum=0), right.dtype)
    return gram.square(n_jobs) if symmetric else gram(left, n_jobs)


def _emit(tile: Tile, values: Values) -> None:
    tile.multiply(values)
    tile.store(values)


def _rbf(tile: Tile) -> None:
    _emit(tile, [exp2_decay(square) for square in tile.half_squares()])


def _exponential(tile: Tile) -> None:
    distances = [square.sqrt() for square in tile.half_squares()]
    _emit(tile, [exp2_decay(distance) for distance in distances])


def _laplacian(tile: Tile) -> None:
    distances = tile.accumulate(lambda total, a, b: total + abs(a - b))
    _emit(tile, [exp2_decay(distance * tile.number(0)) for distance in distances])


class RbfColumns(Landmarks):
    """``exp(−γ‖x − y‖²)``. The rows are scaled so that the product is minus its log to base 2."""

    _step = staticmethod(_rbf)

    def __init__(self, Y: Rows, gamma: float, dtype: Any) -> None:
        super().__init__(Y, dtype, math.sqrt(2 * LOG2_E) * math.sqrt(gamma))

    def _limits(self, halves: np.ndarray) -> np.ndarray:
        # An error in the square s shrinks by 2**-s.
        error = _rounding(halves, len(self._center))
        return np.log2(np.maximum(error / _TOLERANCE[halves.itemsize], 1)) + 4 * error


class ExponentialColumns(Landmarks):
    """``exp(−γ‖x − y‖)``."""

    _step = staticmethod(_exponential)

    def __init__(self, Y: Rows, gamma: float, dtype: Any) -> None:
        super().__init__(Y, dtype, math.sqrt(2) * LOG2_E * gamma)

    def _limits(self, halves: np.ndarray) -> np.ndarray:
        # An error in the square r² shrinks by 2**-r, but the root magnifies it by 1/2r.
        error = _rounding(halves, len(self._center))
        return np.log2(1 + error / (4 * _TOLERANCE[halves.itemsize])) ** 2 + 4 * error


class LaplacianColumns(Landmarks):
    """``exp(−γ‖x − y‖₁)``. Nothing cancels in it, so it takes the rows as they are."""

    _step = staticmethod(_laplacian)
    _manhattan = True

    def __init__(self, Y: Rows, gamma: float, dtype: Any) -> None:
        super().__init__(Y, dtype, LOG2_E * gamma)

    def _operand(self, raw: np.ndarray) -> Operand:
        return Operand(raw, np.zeros((len(raw), 1), self.dtype))


def _rounding(halves: np.ndarray, depth: int) -> np.ndarray:
    """The error of ``½‖a‖² + ½‖b‖² − ab`` for near rows. BLAS sums wide ones in pieces."""
    return (2 + math.sqrt(min(depth, WIDE))) * _EPSILON[halves.itemsize] * halves

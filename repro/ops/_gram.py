"""The Gaussian Gram matrix: a product per tile, then one pass while the tile is in cache."""

import math
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from repro.ops._arrays import as_floats, as_number, centered, robust_center, spread_rows
from repro.ops._distances import squared_distance
from repro.ops._elementary import exp_decay
from repro.ops._jit import kernel
from repro.ops._threads import TILE, blocks, for_each, upper_tiles

# γ(‖a‖² + ‖b‖²) beyond which ‖a‖² + ‖b‖² − 2ab can lose too many digits for near rows.
_SAFE_NORMS = {4: 8.0, 8: 1e4}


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
    gram = RbfColumns(right, as_number("gamma", gamma, minimum=0), n_jobs)
    return gram.square(n_jobs) if symmetric else gram.rows(left, n_jobs)


class RbfColumns:
    """The right-hand rows of a Gram matrix, prepared once for many blocks of left-hand rows."""

    def __init__(self, Y: np.ndarray, gamma: float, n_jobs: int | None) -> None:
        self._raw, self._gamma = Y, gamma
        self._center = _useful_center(Y, gamma)
        self._scaled, self._norms = self._prepare(Y, n_jobs)
        # Long rows make the product the whole cost, and it runs best on large tiles.
        self._tile = TILE if Y.shape[1] < 512 else 2 * TILE

    def _prepare(self, X: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The rows to multiply, and γ times their squared distances from the centre."""
        if self._center is None:
            return X, _scaled_norms(X, self._gamma)
        return centered(X, self._center, math.sqrt(self._gamma), n_jobs)

    def rows(self, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
        scaled, norms = self._prepare(X, n_jobs)
        out = np.empty((len(X), len(self._raw)), X.dtype)
        tiles = list(product(blocks(len(X), self._tile), blocks(len(self._raw), 8 * TILE)))
        for_each(lambda tile: self._fill(out, X, scaled, norms, *tile), tiles, n_jobs)
        return out

    def square(self, n_jobs: int | None) -> np.ndarray:
        out = np.empty((len(self._raw),) * 2, self._raw.dtype)

        def fill(tile: tuple[slice, slice]) -> None:
            rows, columns = tile
            self._fill(out, self._raw, self._scaled, self._norms, rows, columns)
            _mirror(out, rows.start, rows.stop, columns.start, columns.stop)

        for_each(fill, upper_tiles(len(out), self._tile), n_jobs)
        np.fill_diagonal(out, 1)
        return out

    def _fill(
        self,
        out: np.ndarray,
        X: np.ndarray,
        scaled: np.ndarray,
        norms: np.ndarray,
        rows: slice,
        columns: slice,
    ) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # such entries are redone exactly
            np.matmul(scaled[rows], self._scaled[columns].T, out=out[rows, columns])
        _products_to_gram(
            out[rows],
            columns.start,
            (X[rows], self._raw[columns]),
            (norms[rows], self._norms[columns]),
            self._gamma,
            2 * self._gamma if self._center is None else 2.0,
            _SAFE_NORMS[out.itemsize],
        )


def _useful_center(Y: np.ndarray, gamma: float) -> np.ndarray | None:
    """The rows' centre, unless a centred and scaled copy would gain neither digits nor range."""
    sample = np.ascontiguousarray(spread_rows(Y))
    center = robust_center(sample)
    if not len(sample) or not 1e-12 < gamma < 1e12:
        return center
    with np.errstate(over="ignore", invalid="ignore"):
        return None if center @ center < 0.1 * np.median(_scaled_norms(sample, 1.0)) else center


@kernel
def _scaled_norms(X: np.ndarray, gamma: float) -> np.ndarray:
    norms = np.empty(len(X), X.dtype)
    for i in range(len(X)):
        total = X.dtype.type(0)
        for k in range(X.shape[1]):
            total += X[i, k] * X[i, k]
        norms[i] = gamma * total
    return norms


@kernel
def _products_to_gram(
    out: np.ndarray, first: int, raw: tuple, norms: tuple, gamma: float, weight: float, safe: float
) -> None:
    real = out.dtype.type
    twice = real(weight)
    left, right = norms
    largest = right.max()
    for i in range(len(left)):
        row = out[i, first : first + len(right)]
        norm = left[i]
        if norm + largest <= safe:
            for j in range(len(right)):
                distance = norm + right[j] - twice * row[j]
                row[j] = exp_decay(distance if distance > 0 else real(0))
            continue
        # Rounding grows with the norms and shrinks with exp(−distance): redo only near pairs.
        near = real(math.log(min(norm + largest, 1e30) / safe))
        doubtful = False
        for j in range(len(right)):
            total = norm + right[j]
            distance = total - twice * row[j]
            redo = (total > real(safe)) & (not distance > near + real(1e-5) * total)
            doubtful |= redo
            row[j] = real(-1) if redo else exp_decay(distance if distance > 0 else real(0))
        if doubtful:
            for j in range(len(right)):
                if row[j] < 0:
                    row[j] = exp_decay(real(gamma * squared_distance(raw[0][i], raw[1][j], 1.0)))


@kernel
def _mirror(out: np.ndarray, top: int, bottom: int, left: int, right: int) -> None:
    for band in range(top, bottom, 32):
        for j in range(left, right):
            for i in range(band, min(band + 32, bottom, j)):
                out[j, i] = out[i, j]

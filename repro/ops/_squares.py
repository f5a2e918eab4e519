"""Squared distances to fixed rows: all of them, the least in each class, or the k least."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from repro.ops._arrays import robust_center, spread_rows
from repro.ops._distances import NEAR, unit_scale
from repro.ops._landmarks import Landmarks
from repro.ops._neighbors import scan
from repro.ops._threads import for_each
from repro.ops._tiles.columns import FEW, Rows, chunk
from repro.ops._tiles.product import ALIGNED, new_panels, run, unpacked
from repro.ops._tiles.tile import Tile

_FARTHEST = 1e300  # stands for a square that overflowed
# An embedding with few columns draws each class to a point. In float32, most pairs in a class
# would have to be redone.
_NARROW = 16
_RUN_ROWS = 40 * ALIGNED


def _all(tile: Tile) -> None:
    tile.store(tile.half_squares())


def _least(tile: Tile) -> None:
    tile.keep_least(tile.half_squares())


def _nearest(tile: Tile) -> None:
    # Overflow is held finite, so that such a row still enters a list that has room.
    tile.list_within([square.minimum(tile.number(1)) for square in tile.half_squares()])


class Squares(Landmarks):
    """Squared distances to fixed rows, dense or sparse, prepared once for many queries.

    Results are finite float64, and never negative. Float32 rows are multiplied in float32. Pairs
    that are near enough to cancel are redone, which holds the relative error below 3e-3 in
    float32 and 1e-8 in float64. Typical pairs keep nearly all their digits.
    """

    _step = staticmethod(_all)

    def __init__(self, rows: Rows) -> None:
        single = rows.dtype == np.float32 and rows.shape[1] > _NARROW
        dtype = np.float32 if single else np.float64
        if issparse(rows):
            sample = np.abs(spread_rows(rows.data).astype(float))[:, None]
            scale = unit_scale(sample, np.zeros(1)) if len(sample) else 1.0
        else:
            rows = rows.astype(dtype, copy=False)
            scale = unit_scale(rows, robust_center(rows))
        super().__init__(rows, dtype, scale)

    def __call__(self, X: Rows, n_jobs: int | None = None) -> np.ndarray:
        """To every row, in the shape (queries, rows)."""
        return self._unscaled(super().__call__(X, n_jobs))

    def least(self, X: Rows, starts: ArrayLike, n_jobs: int | None = None) -> np.ndarray:
        """To the nearest row of each run of rows. ``starts`` rises strictly from 0."""
        starts = np.asarray(starts)
        sizes = np.diff(starts, append=self.width)
        if starts[0] != 0 or sizes.min() < 1:
            raise ValueError("the runs must start at row 0, and each must hold a row")
        out = np.empty((X.shape[0], len(starts)), self.dtype)

        def fill(cut: slice) -> None:
            if self._sparse is not None or len(out[cut]) < FEW:
                out[cut] = np.minimum.reduceat(self._values(chunk(X, cut)), starts, axis=1)
                return
            queries = self._prepared(chunk(X, cut))[0]
            runs = np.repeat(np.arange(len(starts), dtype=self.dtype), sizes)[:, None]
            least = new_panels(len(queries), len(starts), self.dtype)
            least[:] = np.inf
            for start in range(0, self.width, _RUN_ROWS):
                rows = slice(start, start + _RUN_ROWS)
                options = {"per_row": runs[rows], "results": least, **self._options}
                run(_least, self._fixed, queries, rows, **options)
            out[cut] = unpacked(least, len(queries))

        for_each(fill, self._cuts(X), n_jobs)
        return self._unscaled(out)

    def nearest(self, X: Rows, k: int, n_jobs: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """To the k nearest rows, nearest first, and their indices. Earlier rows win ties."""
        if not 1 <= k <= self.width:
            raise ValueError(f"k must be from 1 to {self.width}, the rows to search, not {k}")
        halves, indices = np.empty((X.shape[0], k), self.dtype), np.empty((X.shape[0], k), np.int64)
        numbers = self._scale, float(np.finfo(self.dtype).max)

        def fill(cut: slice) -> None:
            queries, given = self._prepared(chunk(X, cut))
            found = scan(_nearest, queries, self._fixed, k, given, numbers=numbers)
            indices[cut], halves[cut] = found[:2]

        for_each(fill, self._cuts(X), n_jobs)
        return self._unscaled(halves), indices

    def _limits(self, halves: np.ndarray) -> np.ndarray:
        return NEAR[halves.itemsize] * halves

    def _unscaled(self, halves: np.ndarray) -> np.ndarray:
        squares = halves.astype(float, copy=False)
        with np.errstate(over="ignore"):
            squares *= 2 / self._scale
            squares /= self._scale
        return np.minimum(squares, _FARTHEST, out=squares)

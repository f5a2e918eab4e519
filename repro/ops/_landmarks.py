"""Fixed rows, dense or sparse, that are prepared for functions of the distance to them."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from repro.ops._arrays import robust_center
from repro.ops._jit import kernel
from repro.ops._sparse import SparseRows
from repro.ops._threads import for_each
from repro.ops._tiles.columns import Columns, Rows, suits_tiles, tiled_times
from repro.ops._tiles.product import ALIGNED, WIDE, Operand, Step, run

_LARGEST = {4: 1e30, 8: 1e290}  # a squared length, above which products could overflow
_MIRRORED = 64  # columns, from which copying a value is quicker than finding it again


class Landmarks(Columns):
    """A subclass gives the ``_step``, and the ``_limits`` below which it cannot trust a square.

    The step sees rows that are centred and multiplied by ``scale``.
    """

    _step: Step
    _manhattan: ClassVar = False

    def __init__(self, rows: Rows, dtype: Any, scale: float) -> None:
        super().__init__(rows.shape[0], rows.shape[1], dtype)
        self._scale = float(scale)
        self._options: dict[str, Any] = {"numbers": (scale,), "multiplies": not self._manhattan}
        self._sparse = SparseRows(rows, scale, self._manhattan) if issparse(rows) else None
        dense = rows if self._sparse is None else self._sparse.dense
        # A cast keeps more digits of rows that have been centred.
        self._origin = robust_center(dense) if dense.itemsize > self.dtype.itemsize else None
        raw = self._raw(dense)
        self._center = robust_center(raw)
        self._fixed = self._operand(raw)

    def square(self, n_jobs: int | None) -> np.ndarray:
        out, fixed, sparse = np.empty((self.width,) * 2, self.dtype), self._fixed, self._sparse
        mirrored = sparse is not None or self._depth() >= _MIRRORED
        wide = sparse is None and self._depth() > WIDE

        def fill(cut: slice) -> None:
            given = None if sparse is None else sparse.among(cut, self.dtype)
            # BLAS finds only half of a corner that it is given by itself.
            edges = [cut.start, cut.stop] if wide else [cut.start if mirrored else 0]
            for columns in map(slice, edges, [*edges[1:], self.width]):
                options = {"given": given, "out": out[cut, columns], **self._options}
                run(self._step, fixed, fixed, cut, columns, **options)
            if mirrored:
                _mirror(out, cut.start, cut.stop)

        # Short chunks, since the first is the longest and a tile finds both halves of its corner.
        size = ALIGNED * (5 if wide else 2) if mirrored else None
        for_each(fill, self._chunks(self.width, size), n_jobs)
        return out

    def _limits(self, halves: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _depth(self) -> int:
        return self._fixed.values.shape[1]

    def _raw(self, X: np.ndarray) -> np.ndarray:
        if X.dtype == self.dtype and self._origin is None:
            return np.ascontiguousarray(X)
        largest = np.finfo(self.dtype).max
        with np.errstate(over="ignore"):
            moved = (X if self._origin is None else X - self._origin).astype(self.dtype, order="C")
        return np.clip(moved, -largest, largest, out=moved)

    def _operand(self, raw: np.ndarray) -> Operand:
        values, facts = np.empty_like(raw), np.empty((len(raw), 2), self.dtype)
        _scale_rows(raw, self._center, self._scale, _LARGEST[raw.itemsize], values, facts)
        facts[:, 1] += self._limits(facts[:, 0])
        return Operand(values, facts, raw)

    def _prepared(self, X: Rows) -> tuple[Operand, np.ndarray | None]:
        """These rows for the tiles, and what sparse columns give for each pair."""
        if self._sparse is None:
            return self._operand(self._raw(X.toarray() if issparse(X) else X)), None
        dense, given = self._sparse.split(X, self.dtype)
        return self._operand(self._raw(dense)), given

    def _fill(self, X: Rows, out: np.ndarray) -> None:
        rows, given = self._prepared(X)
        run(self._step, rows, self._fixed, given=given, out=out, **self._options)

    def _times(self, X: Rows, coef: np.ndarray) -> np.ndarray:
        if self._sparse is not None or not suits_tiles(X, coef):
            return super()._times(X, coef)
        return tiled_times(self._step, self._prepared(X)[0], self._fixed, coef, **self._options)


@kernel
def _scale_rows(
    raw: np.ndarray,
    center: np.ndarray,
    scale: float,
    largest: float,
    values: np.ndarray,
    facts: np.ndarray,
) -> None:
    """A row that could overflow becomes 0, with a limit that has every pair of it redone."""
    factor = raw.dtype.type(scale)
    for i in range(len(raw)):
        total = raw.dtype.type(0)
        for k in range(raw.shape[1]):
            value = (raw[i, k] - center[k]) * factor
            values[i, k] = value
            total += value * value
        facts[i, 0], facts[i, 1] = total / 2, 0
        if not total < largest:
            facts[i, 0], facts[i, 1] = 0, np.inf
            for k in range(raw.shape[1]):
                values[i, k] = 0


@kernel
def _mirror(out: np.ndarray, top: int, bottom: int) -> None:
    """Copy these rows' entries above the diagonal to their places below it."""
    for band in range(top, bottom, 16):
        for j in range(band, len(out)):
            for i in range(band, min(band + 16, bottom, j)):
                out[np.uint64(j), np.uint64(i)] = out[np.uint64(i), np.uint64(j)]  # no wrap-around

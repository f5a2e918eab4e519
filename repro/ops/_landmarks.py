"""Fixed rows, dense or sparse, that are prepared for functions of the distance to them."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from repro.ops._arrays import centered, robust_center
from repro.ops._jit import kernel
from repro.ops._sparse import SparseRows
from repro.ops._threads import for_each
from repro.ops._tiles.columns import Columns, Rows, suits_tiles, tiled_times
from repro.ops._tiles.product import Operand, Step, run

_LARGEST = {4: 1e30, 8: 1e290}  # half a squared length, above which products could overflow
_MIRRORED = 96  # columns, from which copying a value is quicker than finding it again


class Landmarks(Columns):
    """A subclass gives the ``_step``, and the ``_limits`` below which it cannot trust a square.

    The step sees rows that are centred and multiplied by ``scale``.
    """

    _step: Step
    _manhattan: ClassVar = False

    def __init__(self, rows: Rows, dtype: Any, scale: float) -> None:
        super().__init__(*rows.shape, dtype)
        self._rows, self._scale = rows, scale
        self._options: dict[str, Any] = {"numbers": (scale,), "multiplies": not self._manhattan}
        self._sparse = SparseRows(rows, scale, self._manhattan) if issparse(rows) else None
        dense = rows if self._sparse is None else self._sparse.dense
        # A cast keeps more digits of rows that have been centred.
        self._origin = robust_center(dense) if dense.itemsize > self.dtype.itemsize else None
        raw = self._raw(dense)
        self._center = robust_center(raw)
        self._fixed = self._operand(raw)

    def square(self, n_jobs: int | None) -> np.ndarray:
        if self._sparse is not None:
            return self(self._rows, n_jobs)
        out, fixed = np.empty((self.width,) * 2, self.dtype), self._fixed
        mirrored = self._depth() >= _MIRRORED

        def fill(cut: slice) -> None:
            columns = slice(cut.start if mirrored else 0, self.width)
            run(self._step, fixed, fixed, cut, columns, out=out[cut, columns], **self._options)
            if mirrored:
                _mirror(out, cut.start, cut.stop)

        for_each(fill, self._chunks(self.width), n_jobs)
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
        values, norms = centered(raw, self._center, self._scale)
        facts = np.empty((len(raw), 2), self.dtype)
        wild = ~(norms < _LARGEST[raw.itemsize])  # every pair with such a row is redone
        values[wild], norms[wild] = 0, 0
        facts[:, 0] = norms / 2
        facts[:, 1] = np.where(wild, np.inf, self._limits(facts[:, 0]))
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
def _mirror(out: np.ndarray, top: int, bottom: int) -> None:
    """Copy these rows' entries above the diagonal to their places below it."""
    for band in range(top, bottom, 16):
        for j in range(np.uint64(band), np.uint64(len(out))):  # unsigned: no wrap-around test
            for i in range(np.uint64(band), min(np.uint64(min(band + 16, bottom)), j)):
                out[j, i] = out[i, j]

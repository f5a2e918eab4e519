"""Functions of a row that are prepared once: a kernel's values at landmarks, or features."""

from typing import Any

import numpy as np

from repro.ops._threads import for_each
from repro.ops._tiles.product import (
    ALIGNED,
    WIDE,
    Operand,
    Step,
    new_panels,
    run,
    unpacked,
)

Rows = Any  # a dense array or a CSR matrix

FEW = 8  # rows, below which they would leave most lanes empty
_TASK_WORK = 1.2e8  # multiplications: about four milliseconds
_STEP_WORK = 48  # the multiplications that take as long as a last step does
_TASK_VALUES = 2**22
_SUMMED = 10 * ALIGNED  # columns at a time, since a long running sum loses digits
FEW_OUTPUTS = 128  # above which BLAS multiplies by the coefficients


class Columns:
    """``width`` values for each row. A subclass says how to ``_fill`` them for a chunk of rows."""

    def __init__(self, width: int, n_inputs: int | None, dtype: Any) -> None:
        self.width, self.dtype, self._n_inputs = width, np.dtype(dtype), n_inputs

    def __call__(self, X: Rows, n_jobs: int | None) -> np.ndarray:
        out = np.empty((X.shape[0], self.width), self.dtype)
        for_each(lambda cut: self._fill(chunk(X, cut), out[cut]), self._cuts(X), n_jobs)
        return out

    def times(self, X: Rows, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """``self(X) @ coef``, without holding all the values."""
        if len(coef) != self.width:
            raise ValueError(f"there are {len(coef)} rows of coefficients for {self.width} columns")
        coef = np.ascontiguousarray(coef, self.dtype)
        out = np.empty((X.shape[0], coef.shape[1]), self.dtype)

        def fill(cut: slice) -> None:
            out[cut] = self._times(chunk(X, cut), coef)

        for_each(fill, self._cuts(X), n_jobs)
        return out

    def square(self, n_jobs: int | None) -> np.ndarray:
        """For a kernel at rows of its own, their Gram matrix."""
        raise NotImplementedError

    def _fill(self, X: Rows, out: np.ndarray) -> None:
        raise NotImplementedError

    def _values(self, X: Rows) -> np.ndarray:
        out = np.empty((X.shape[0], self.width), self.dtype)
        self._fill(X, out)
        return out

    def _times(self, X: Rows, coef: np.ndarray) -> np.ndarray:
        return self._values(X) @ coef

    def _depth(self) -> int:
        """The multiplications for each value."""
        return self._n_inputs or 0

    def _cuts(self, X: Rows) -> list[slice]:
        if self._n_inputs not in (None, X.shape[1]):
            raise ValueError(f"the rows have {X.shape[1]} columns, not {self._n_inputs}")
        return self._chunks(X.shape[0] if self.width else 0)

    def _chunks(self, n: int, size: float | None = None) -> list[slice]:
        """Near-equal chunks, each worth a thread's while. BLAS runs best on tall ones."""
        width, depth = max(1, self.width), self._depth()
        worthwhile = _TASK_WORK / (width * (depth + _STEP_WORK))
        if size is None:
            size = max(ALIGNED * (10 if depth > WIDE else 2), worthwhile)
            size = min(size, max(ALIGNED, _TASK_VALUES / max(width, depth)))
        # An even number, so that two threads share them fairly.
        count = 2 * round(n / size / 2) or (2 if n > worthwhile else 1)
        step = ALIGNED * -(-n // (ALIGNED * count))
        return [slice(start, min(start + step, n)) for start in range(0, n, step or 1)]


def chunk(X: Rows, cut: slice) -> Rows:
    """Slicing a sparse matrix takes longer than a small query does."""
    return X if cut.stop - cut.start == X.shape[0] else X[cut]


def tiled_times(
    step: Step, rows: Operand, fixed: Operand, coef: np.ndarray, **options: Any
) -> np.ndarray:
    """The values of ``rows`` at ``fixed``, times ``coef``. Here ``rows`` take the lanes."""
    total = new_panels(len(rows), coef.shape[1], coef.dtype)
    part = new_panels(len(rows), coef.shape[1], coef.dtype)
    for start in range(0, len(fixed), _SUMMED):
        cut = slice(start, start + _SUMMED)
        part[:] = 0
        run(step, fixed, rows, cut, per_row=coef[cut], results=part, **options)
        total += part
    return unpacked(total, len(rows))


def suits_tiles(X: Rows, coef: np.ndarray) -> bool:
    return X.shape[0] >= FEW and 0 < coef.shape[1] <= FEW_OUTPUTS

"""Filling and scaling numbers."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from repro.core.memory import require_memory

_BULK = 0.05  # the share of values that lie outside it on each side
_FAR = 100  # times its range; such values would scale all the others to nearly one point


@dataclass(frozen=True)
class Scaling:
    """Each array has a value for each column. What is None is not done."""

    medians: np.ndarray | float | None = None
    center: np.ndarray | None = None
    scale: np.ndarray | None = None
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    gaps: tuple[int, ...] = ()  # the columns with empty cells: each gets a 0/1 column that says so

    _state: ClassVar = ("medians", "center", "scale", "low", "high", "gaps")

    @classmethod
    def learn(cls, raw: Any, standardize: bool | None) -> Self:
        """Sparse rows are scaled only on request, and their missing values are 0."""
        if sparse.issparse(raw):
            return cls(0.0, scale=_sparse_scale(raw) if standardize else None)
        statistics = np.array([*map(_statistics, raw.T)], float).reshape(-1, 5)
        medians, center, scale, low, high = statistics.T.copy()
        gaps = tuple(np.flatnonzero(np.isnan(raw).any(axis=0)).tolist())
        if standardize is False:
            return cls(medians, gaps=gaps)
        clips = np.isfinite(low).any() or np.isfinite(high).any()
        return cls(medians, center, scale, low if clips else None, high if clips else None, gaps)

    def is_sound(self, width: int) -> bool:
        medians = None if isinstance(self.medians, float) else self.medians
        arrays = [
            a for a in (medians, self.center, self.scale, self.low, self.high) if a is not None
        ]
        shaped = all(each.shape == (width,) and each.dtype.kind == "f" for each in arrays)
        return shaped and all(0 <= gap < width for gap in self.gaps)

    def transform(self, raw: Any) -> Any:
        """The scaled columns, and then those that mark empty cells."""
        if sparse.issparse(raw):
            if self.center is None and not self.gaps:
                return self._of_sparse(raw.astype(float))
            require_memory(16.0 * np.prod(raw.shape), "centring sparse rows", "use fewer at a time")
            raw = raw.toarray()
        matrix = raw.astype(np.float32 if raw.dtype in (np.float16, np.float32) else float)
        missing = np.isnan(matrix)
        if self.medians is not None:
            np.copyto(matrix, self.medians, where=missing)
        if self.low is not None:
            np.clip(matrix, self.low, self.high, out=matrix)
        if self.center is not None:
            matrix -= self.center
        if self.scale is not None:
            matrix /= self.scale
        return np.hstack([matrix, missing[:, self.gaps]]) if self.gaps else matrix

    def _of_sparse(self, matrix: sparse.csr_array) -> sparse.csr_array:
        if self.medians is not None:
            missing = np.isnan(matrix.data)
            medians = np.broadcast_to(self.medians, matrix.shape[1])
            matrix.data[missing] = medians[matrix.indices[missing]]
        if self.scale is not None:
            matrix.data /= self.scale[matrix.indices]
        return matrix

    def onnx(self, graph: Any, rows: str) -> str:
        """The same steps, as nodes of a graph."""
        if self.medians is not None:
            missing = graph.IsNaN(graph.cast(rows, np.float32))
            rows = graph.Where(missing, self.medians, rows)
        if self.low is not None:
            rows = graph.Min(graph.Max(rows, self.low), self.high)
        rows = rows if self.center is None else graph.Sub(rows, self.center)
        rows = rows if self.scale is None else graph.Div(rows, self.scale)
        if not self.gaps:
            return rows
        marks = graph.Gather(missing, graph.Constant(value_ints=list(self.gaps)), axis=1)
        return graph.Concat(rows, graph.cast(marks, np.float64), axis=1)


def _statistics(column: np.ndarray) -> tuple[float, float, float, float, float]:
    """The median, the mean, the deviation, and the limits to which far values are drawn in."""
    values = np.sort(column[~np.isnan(column)]).astype(float)
    if not len(values):
        return 0, 0, 1, -np.inf, np.inf
    count, low, high = len(values), -np.inf, np.inf
    median = (values[(count - 1) // 2] + values[count // 2]) / 2
    outside = int(np.ceil(_BULK * (count - 1)))
    first, last = values[outside], values[-1 - outside]
    if last > first:
        reach = _FAR * (last - first)
        near = values[(values >= first - reach) & (values <= last + reach)]
        low = near[0] - np.ptp(near) if values[0] < near[0] else low
        high = near[-1] + np.ptp(near) if values[-1] > near[-1] else high
    values = np.append(values.clip(low, high), np.full(len(column) - count, median))
    if not (extent := np.ptp(values)):  # a constant column's deviation is rounding error, not 0
        return median, median, 1, low, high
    unit = 2.0 ** np.frexp(extent)[1]  # exact, and keeps tiny squares from vanishing
    return median, values.mean(), (values / unit).std() * unit or extent, low, high


def _sparse_scale(matrix: sparse.csr_array) -> np.ndarray:
    # The scaler keeps a dozen numbers for each column, so it sees only those in use.
    used, places = np.unique(matrix.indices, return_inverse=True)
    scale = np.ones(matrix.shape[1])
    if len(used):
        parts = np.nan_to_num(matrix.data), places, matrix.indptr
        packed = sparse.csr_array(parts, (matrix.shape[0], len(used)))
        scale[used] = StandardScaler(with_mean=False).fit(packed).scale_
    return scale

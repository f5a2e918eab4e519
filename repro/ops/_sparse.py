"""Distances between sparse rows, from an inverted index and a few dense columns."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from repro.ops._arrays import robust_center
from repro.ops._jit import kernel

_COMMON = 0.18  # of the rows: a column that more of them use is quicker in the tiled product
_FEW_ROWS = 64  # do not repay making a column dense in every query
_TABLE_SIZE = 8  # for each non-zero, up to which a table of all columns replaces a search
_SAFE_SIZE = 100.0  # in kernel widths; a column with larger values stays here, in float64
_NEAR = 1e-4  # of two rows' sizes, below which their distance has cancelled and is redone


class SparseRows:
    """Sparse rows, split in two. A squared or ℓ1 distance is the sum of those of both parts.

    ``dense`` has the common columns, for the tiles. The index lists each other column's rows.
    """

    def __init__(self, rows: Any, scale: float, manhattan: bool) -> None:
        rows = _canonical(rows)
        self._scale = 1.0 if manhattan else scale
        self._manhattan, self._n_rows = manhattan, rows.shape[0]
        used = np.unique(rows.indices)
        self._used = np.append(used, rows.shape[1])  # the last slot is for all other columns
        self._table = None
        if rows.shape[1] <= _TABLE_SIZE * rows.nnz:
            self._table = np.full(rows.shape[1], len(used), np.int32)
            self._table[used] = np.arange(len(used))
        slots = self._slots(rows.indices)
        counts = np.bincount(slots)
        by_column = csr_matrix((rows.data, slots, rows.indptr), (rows.shape[0], len(used) + 1))
        by_column = by_column.tocsc()
        common = np.flatnonzero(counts > max(_COMMON * rows.shape[0], _FEW_ROWS))
        block = by_column[:, common].toarray()
        with np.errstate(over="ignore"):
            reach = np.abs(block - robust_center(block)).max(axis=0, initial=0) * scale
        common = common[reach <= _SAFE_SIZE]
        self._places = np.full(len(used) + 1, -1)
        self._places[common] = np.arange(len(common))
        self._n_dense = len(common)
        self.dense, self._rest = self._split(rows, slots)
        by_column.data[np.repeat(self._places >= 0, np.diff(by_column.indptr))] = 0
        by_column.eliminate_zeros()
        starts, members = by_column.indptr.astype(np.int64), by_column.indices.astype(np.uint32)
        with np.errstate(over="ignore"):
            self._index = starts, members, by_column.data * self._scale

    def split(self, X: Any, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """The common columns of ``X``, and minus what the others add to each distance.

        That is the ℓ1 distance, or half the square of the scaled Euclidean one.
        """
        X = _canonical(X)
        slots = self._slots(X.indices)
        dense, rest = self._split(X, slots)
        out = np.empty((X.shape[0], self._n_rows), dtype)
        _distances(rest, slots, self._rest, self._index, self._scale, self._manhattan, out)
        return dense, out

    def among(self, cut: slice, dtype: np.dtype) -> np.ndarray:
        """The same for some of the rows themselves, against the rows from ``cut.start`` on."""
        starts, columns, values, sizes = self._rest
        starts = starts[cut.start : cut.stop + 1]
        own = slice(starts[0], starts[-1])
        rest = starts - starts[0], columns[own], values[own], sizes[cut]
        out = np.empty((cut.stop - cut.start, self._n_rows - cut.start), dtype)
        slots = self._slots(columns[own])
        _distances(rest, slots, self._rest, self._index, self._scale, self._manhattan, out)
        return out

    def _slots(self, columns: np.ndarray) -> np.ndarray:
        """Where each column lies in the index."""
        if self._table is not None:
            return self._table[columns].astype(np.int64)
        slots = np.searchsorted(self._used, columns)
        return np.where(self._used[slots] == columns, slots, len(self._used) - 1)

    def _split(self, X: Any, slots: np.ndarray) -> tuple[np.ndarray, tuple]:
        """The common columns; and starts, columns, values and sizes, with those columns at 0."""
        dense, sizes = np.zeros((X.shape[0], self._n_dense)), np.zeros(X.shape[0])
        rest = X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data.copy(), sizes
        _move_common(rest, self._places[slots], self._scale, self._manhattan, dense)
        return dense, rest


def _canonical(X: Any) -> Any:
    """In float64, with each row's columns in order and named once."""
    if getattr(X, "format", None) == "csr" and X.dtype == float and X.has_canonical_format:
        return X
    X = csr_matrix(X, dtype=float, copy=True)
    X.sum_duplicates()
    return X


@kernel
def _move_common(
    rows: tuple, places: np.ndarray, scale: float, manhattan: bool, dense: np.ndarray
) -> None:
    starts, _, values, sizes = rows
    for i in range(len(dense)):
        for entry in range(starts[i], starts[i + 1]):
            if places[entry] >= 0:
                dense[i, places[entry]], values[entry] = values[entry], 0.0
            value = values[entry] * scale
            sizes[i] += abs(value) if manhattan else value * value / 2


@kernel
def _distances(
    queries: tuple,
    slots: np.ndarray,
    rows: tuple,
    index: tuple,
    scale: float,
    manhattan: bool,
    out: np.ndarray,
) -> None:
    """To as many of the last rows as ``out`` has columns."""
    firsts, members, weights = index
    starts, _, values, query_sizes = queries
    first, every = len(rows[3]) - out.shape[1], np.zeros(len(rows[3]))
    sizes, shared = rows[3][first:], every[first:]
    for i in range(len(out)):
        for entry in range(starts[i], starts[i + 1]):
            a, slot = values[entry] * scale, slots[entry]
            for place in range(firsts[slot + 1] - 1, firsts[slot] - 1, -1):
                row, b = members[np.uint64(place)], weights[np.uint64(place)]  # no wrap-around
                if row < first:
                    break
                every[row] += abs(a) + abs(b) - abs(a - b) if manhattan else a * b
        size, doubtful = query_sizes[i], 0
        for j in range(len(sizes)):
            total = size + sizes[j]
            sure = (shared[j] <= (1 - _NEAR) * total) & (total < np.inf)
            out[i, j], shared[j] = shared[j] - total if sure else 1.0, 0.0
            doubtful += not sure
        j = 0
        while doubtful:
            if out[i, j] > 0:
                out[i, j] = -_exact(queries, i, rows, first + j, scale, manhattan)
                doubtful -= 1
            j += 1


@kernel
def _exact(left: tuple, i: int, right: tuple, j: int, scale: float, manhattan: bool) -> float:
    p, p_stop, q, q_stop, total = left[0][i], left[0][i + 1], right[0][j], right[0][j + 1], 0.0
    while p < p_stop or q < q_stop:
        in_left = p < p_stop and (q == q_stop or left[1][p] <= right[1][q])
        in_right = q < q_stop and (p == p_stop or right[1][q] <= left[1][p])
        difference = scale * ((left[2][p] if in_left else 0) - (right[2][q] if in_right else 0))
        total += abs(difference) if manhattan else difference * difference / 2
        p, q = p + in_left, q + in_right
    return total

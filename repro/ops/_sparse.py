"""Distances between sparse rows, from an inverted index and a few dense columns."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from repro.ops._arrays import robust_center
from repro.ops._jit import kernel

_COMMON = 0.15  # of the rows: a column that more of them use is quicker in the tiled product
_FEW_ROWS = 64  # do not repay making a column dense in every query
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
        used, slots, counts = np.unique(rows.indices, return_inverse=True, return_counts=True)
        self._used = np.append(used, rows.shape[1])  # the last slot is for all other columns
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
        slots = np.searchsorted(self._used, X.indices)
        slots[self._used[slots] != X.indices] = len(self._used) - 1
        dense, rest = self._split(X, slots)
        out = np.empty((X.shape[0], self._n_rows), dtype)
        _distances(rest, slots, self._rest, self._index, self._scale, self._manhattan, out)
        return dense, out

    def _split(self, X: Any, slots: np.ndarray) -> tuple[np.ndarray, tuple]:
        """The common columns; and starts, columns, values and sizes, with those columns at 0."""
        places, owners = self._places[slots], np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        common, dense = places >= 0, np.zeros((X.shape[0], self._n_dense))
        dense[owners[common], places[common]] = X.data[common]
        values = np.where(common, 0.0, X.data)
        with np.errstate(over="ignore"):
            scaled = values * self._scale
            terms = np.abs(scaled) if self._manhattan else scaled**2 / 2
        sizes = np.bincount(owners, terms, X.shape[0]).astype(float)
        return dense, (X.indptr.astype(np.int64), X.indices.astype(np.int64), values, sizes)


def _canonical(X: Any) -> Any:
    """In float64, with each row's columns in order and named once."""
    if getattr(X, "format", None) == "csr" and X.dtype == float and X.has_canonical_format:
        return X
    X = csr_matrix(X, dtype=float, copy=True)
    X.sum_duplicates()
    return X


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
    firsts, members, weights = index
    starts, _, values, query_sizes = queries
    sizes = rows[3]
    shared = np.empty(len(sizes))
    for i in range(len(out)):
        for j in range(len(sizes)):
            shared[j] = 0
        for entry in range(starts[i], starts[i + 1]):
            a, slot = values[entry] * scale, slots[entry]
            for p in range(np.uint64(firsts[slot]), np.uint64(firsts[slot + 1])):
                b = weights[p]
                shared[members[p]] += abs(a) + abs(b) - abs(a - b) if manhattan else a * b
        size, doubtful = query_sizes[i], False
        for j in range(len(sizes)):
            out[i, j] = shared[j] - (size + sizes[j])
            doubtful |= not shared[j] <= (1 - _NEAR) * (size + sizes[j]) < np.inf
        if doubtful:
            for j in range(len(sizes)):
                if not shared[j] <= (1 - _NEAR) * (size + sizes[j]) < np.inf:
                    out[i, j] = -_exact(queries, i, rows, j, scale, manhattan)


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

"""Rows that repeat."""

import numpy as np
from scipy.sparse import csr_matrix, issparse

from repro.core.features.kernels import Matrix


class Copies:
    """The groups of identical rows in a matrix."""

    def __init__(self, X: Matrix) -> None:
        groups = copy_groups(X)
        sizes = np.bincount(groups)[groups]
        self._rows = np.flatnonzero(sizes > 1)
        self._groups = np.unique(groups[self._rows], return_inverse=True)[1]
        self._means = csr_matrix(
            (1 / sizes[self._rows], (self._groups, np.arange(len(self._rows)))),
            (len(self._rows),) * 2,
        )

    def averaged(self, values: np.ndarray) -> np.ndarray:
        """``values``, with the rows of each group replaced by their mean."""
        if not len(self._rows):
            return values
        out = values.copy()
        out[self._rows] = (self._means @ values[self._rows])[self._groups]
        return out


def copy_groups(X: Matrix) -> np.ndarray:
    """For each row, the index of the first that equals it."""
    first: dict[int, int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(_hashes(X))])


def _hashes(X: Matrix) -> list[int]:
    if not issparse(X):
        return [hash((row + 0).tobytes()) for row in X]  # adding 0 makes −0.0 into 0.0
    rows = csr_matrix(X).sorted_indices()
    rows.eliminate_zeros()
    spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
    return [hash((rows.indices[span].tobytes(), rows.data[span].tobytes())) for span in spans]

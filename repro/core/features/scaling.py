"""Distances in the input that no column's unit decides."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.extmath import row_norms

from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import Matrix, center_of, shifted
from repro.ops._threads import blocks

_OUTLYING = 30  # times a column's usual deviation; a larger one counts as no more than that
_ALIKE = 32  # columns with many zeros, from which on they are taken for words or pixels
_CHUNK_VALUES = 2**20


def unit_free(X: Matrix, rows: np.ndarray) -> InputMap:
    """Centre each column, and divide it by the RMS of those deviations that are not 0.

    That standardises a continuous column and leaves one of 0 and 1 as it is, where standardising
    would magnify the rare ones. Rows of unit length have one unit already. Only ``rows`` count.
    """
    sample = X[rows[:: max(1, len(rows) // 63)]].astype(float)
    if np.allclose(row_norms(sample), 1, atol=1e-2):
        return UNMAPPED
    center = center_of(sample)
    level = np.zeros(X.shape[1]) if center is None else np.abs(center)
    rounding = 4 * np.finfo(X.dtype).eps * level

    def sums(term: Callable[[np.ndarray, Any], np.ndarray]) -> np.ndarray:
        """For each column, of ``term(sizes, columns)`` over the deviations beyond rounding."""
        total, length = np.zeros(X.shape[1]), X.size // X.shape[0] + 1
        for cut in blocks(len(rows), max(1, _CHUNK_VALUES // length)):
            part = shifted(X[rows[cut]].astype(float), center)
            if issparse(part):
                sizes, columns = np.abs(part.data), part.indices
            else:
                places = np.flatnonzero(part != 0)
                sizes, columns = np.abs(part.ravel()[places]), places % X.shape[1]
            real = sizes > rounding[columns]
            total += np.bincount(columns[real], term(sizes[real], columns[real]), len(total))
        return total

    counts = sums(lambda sizes, _: np.ones(len(sizes)))
    usual = np.exp(sums(lambda sizes, _: np.log(sizes)) / np.maximum(counts, 1))
    squares = sums(lambda sizes, columns: np.minimum(sizes / usual[columns], _OUTLYING) ** 2)
    spreads = usual * np.sqrt(squares / np.maximum(counts, 1))

    # Among words or pixels, a faint column is faint in the unit that they all share.
    gappy = (counts < 0.9 * len(rows)) & (level <= spreads * _OUTLYING)
    if np.count_nonzero(used := gappy & (counts > 0)) >= _ALIKE:
        shared = np.quantile(spreads[used], 0.9)
        spreads[gappy & ((counts == 0) | (shared / _OUTLYING < spreads) & (spreads < shared))] = (
            shared
        )
    spreads = np.where(spreads > 0, spreads, np.where(level > 0, level, 1))
    return InputMap(center=center, factor=1 / spreads)

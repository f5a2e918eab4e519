"""Rows that repeat."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from repro.core.features.kernels import Matrix, dense
from repro.core.sampling import firsts
from repro.ops._threads import blocks

_DISAGREEMENT = 0.1  # of that between any two rows
_SAMPLE = 2000
_NEAR = 64  # roundings, in a kernel's squared distance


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
    _, first, inverse = np.unique(_hashes(X), return_index=True, return_inverse=True)
    return first[inverse]


def merge_near_copies(gram: np.ndarray) -> np.ndarray:
    """For each row, the first that the kernel hardly tells from it. ``gram`` becomes theirs."""
    squares = gram.diagonal().copy()
    first = np.empty(len(gram), int)
    reach = _NEAR * np.finfo(gram.dtype).eps * np.abs(squares)  # each row's own rounding
    for cut in blocks(len(gram), 64):
        distances = np.abs(squares[cut, None] + squares - 2 * gram[cut])  # it may be indefinite
        first[cut] = np.argmax(distances <= reach[cut, None], axis=1)
    for row in np.flatnonzero(first != np.arange(len(gram)))[::-1]:  # before its first changes
        gram[row] = gram[first[row]]
        gram[:, row] = gram[:, first[row]]
    return first


def _hashes(X: Matrix) -> np.ndarray:
    """64 bits for each row: the sum over its entries, so that zeros need not be stored."""
    keys = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    if issparse(X):
        sums = np.cumsum(_mixed(X.data, keys[X.indices]))
        return np.diff(np.concatenate([np.zeros(1, np.uint64), sums])[X.indptr])
    cuts = blocks(len(X), max(1, 2**16 // X.shape[1]))
    return np.concatenate([_mixed(X[cut], keys).sum(axis=1) for cut in cuts])


def _mixed(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    bits = (values.astype(float) + 0).view(np.uint64)  # adding 0 makes −0.0 into 0.0
    for _ in range(2):
        bits ^= bits >> 32
        bits *= keys
    return bits ^ (bits >> 29)


def repeat_by_chance(X: Matrix, copies: np.ndarray, kinds: np.ndarray, counts: np.ndarray) -> bool:
    """Whether equal rows are separate draws, as among codes, and not duplicates of one.

    Each row of ``X`` occurs ``counts`` times. Equal rows share a number in ``copies``, and equal
    labels one in ``kinds``. Duplicates agree in their labels, and are more frequent than the
    columns' own values explain.
    """
    pairs, equal = _pairs(counts.sum()), _pairs(np.bincount(copies, counts))
    if not equal:
        return False
    agreeing = _pairs(np.bincount(firsts(np.column_stack([copies, kinds])), counts))
    if 1 - agreeing / equal > _DISAGREEMENT * (1 - _pairs(np.bincount(kinds, counts)) / pairs):
        return True
    chance, few = 1.0, slice(None, None, max(1, len(counts) // _SAMPLE))
    for codes in _attributes(X[few]):
        shares = np.bincount(codes, counts[few]) / counts[few].sum()
        if len(shares) ** 2 > 4 * counts.sum():  # a measurement, in which values seldom meet
            return False
        if (chance := chance * shares @ shares) < equal / pairs / 2:
            return False
    return True


def _pairs(sizes: Any) -> float:
    return float(np.sum(sizes * (sizes - 1)) / 2)


def _attributes(X: Matrix) -> Iterator[np.ndarray]:
    """Codes for each column's values. Neighbours that exclude each other are one category."""
    X, category = X.tocsc() if issparse(X) else X, np.zeros(X.shape[0], int)
    for column in np.flatnonzero(X.getnnz(axis=0)) if issparse(X) else range(X.shape[1]):
        codes = np.unique(dense(X[:, [column]]).ravel(), return_inverse=True)[1]
        if codes.max() > 1 or np.any(category[codes > 0]):
            yield category
            category = np.zeros_like(category)
        if codes.max() > 1:
            yield codes
        else:
            category += codes * (category.max() + 1)
    yield category

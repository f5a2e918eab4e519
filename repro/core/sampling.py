"""Samples of rows that respect their classes."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components

from repro.core.labels import by_appearance

ROWS_PER_CLASS = 30


def class_order(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The row indices grouped by class, and shuffled within each."""
    shuffled = rng.permutation(len(y))
    return shuffled[np.argsort(y[shuffled], kind="stable")]


def stratified(y: np.ndarray, size: int | None, rng: np.random.Generator) -> np.ndarray:
    """Sorted indices of ``size`` rows (all, if there are no more), with classes in proportion."""
    if size is None or size >= len(y):
        return np.arange(len(y))
    steps = ((np.arange(size) + rng.random()) * len(y) / size).astype(int)
    return np.sort(class_order(y, rng)[steps])


def with_classmates(y: np.ndarray, size: int | None, rng: np.random.Generator) -> np.ndarray:
    """Sorted indices of ``size`` random rows, among which are similar and dissimilar pairs.

    Where a plain sample would leave over a tenth of its rows without a classmate, or have one
    class, classmates are drawn in twos.
    """
    if size is None or size >= len(y):
        return np.arange(len(y))
    sample = rng.choice(len(y), size, replace=False)
    sizes = np.bincount(y[sample])
    if size > 2 and (np.sum(sizes == 1) > size / 10 or sizes.max() == size):
        order = class_order(y := by_appearance(y), rng)
        sizes, classes = np.bincount(y), y[order]
        place = np.arange(len(y)) - np.searchsorted(classes, classes)
        # An odd row joins its class's last couple, and rows that have no classmate come last.
        leader = np.arange(len(y)) - place % 2
        leader[(place == sizes[classes] - 1) & (place % 2 == 0) & (place > 0)] -= 2
        turns = rng.random(len(y))[leader] + (sizes[classes] == 1)
        drawn = order[np.argsort(turns, kind="stable")]
        sample = drawn[:size]
        if np.all(y[sample] == y[drawn[0]]):
            sample[-1] = drawn[np.argmax(y[drawn] != y[drawn[0]])]
    return np.sort(sample)


def fold(y: np.ndarray, index: int, folds: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The rows to fit on and to validate on, for one of ``folds`` stratified folds."""
    held_out = np.zeros(len(y), bool)
    held_out[class_order(y, rng)[index::folds]] = True
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def affordable_classes(y: np.ndarray, size: int | None, rng: np.random.Generator) -> np.ndarray:
    """The classes that a sample of ``size`` rows should draw from.

    That is all of them, unless they are of like sizes and would keep under 30 rows each.
    """
    sizes = np.bincount(y)
    if size is None or size >= min(len(y), ROWS_PER_CLASS * len(sizes)) or sizes.max() >= size / 10:
        return np.arange(len(sizes))
    classes = rng.permutation(len(sizes))
    return classes[np.cumsum(sizes[classes]) <= size]


def components(links: np.ndarray, n_rows: int) -> np.ndarray:
    """For each row, the first of those that chains of ``links``, pairs of indices, join it to."""
    graph = csr_matrix((np.ones(len(links)), links.T), (n_rows, n_rows))
    return firsts(connected_components(graph, directed=False)[1])


def firsts(keys: np.ndarray) -> np.ndarray:
    """For each key, or each row of keys, the index of the first that equals it."""
    _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return first[inverse.ravel()]

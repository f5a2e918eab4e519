"""A metric's vote once rows were added, such that the old answers stay.

The metric never saw those rows, so a new class or region may land among old rows that it is
nothing like. The input still tells them apart.
"""

import numpy as np

from repro.core.features.copies import copy_groups
from repro.core.features.kernels import Matrix
from repro.core.gallery import Voters
from repro.core.metrics import Squares, nearest
from repro.ops._threads import blocks

_FELLOWS = 5
_REACH = 1.5  # times a row's distance, in the input, to that many of the other added rows
_SAMPLE = 1000
_DISTANCES = 2**21  # that are held at a time


class AddedVoters(Voters):
    """``added`` holds the features of the last rows, and ``fitted`` those of the others, if known.

    An added row votes in the embedding only on queries that lie near it in the input. With
    ``fitted``, rows of a new class or region do not even do that. Instead, a query whose nearest
    rows in the input are mostly such rows takes its vote from there.
    """

    def __init__(
        self, embedding: np.ndarray, labels: np.ndarray, added: Matrix, fitted: Matrix | None
    ) -> None:
        count = len(embedding) - added.shape[0]
        # Far rows may all land on one point, and are no copies of each other for that.
        distinct = np.r_[np.zeros(count), 1 + copy_groups(added)]
        super().__init__(np.column_stack([embedding, distinct]), labels)
        self._old_embedding, self._new_embedding = embedding[:count], Squares(embedding[count:])
        self._old, self._new = None if fitted is None else Squares(fitted), Squares(added)
        spacing = self._new.nearest(added, min(_FELLOWS + 1, added.shape[0]))[0][:, -1]
        self._reach = np.where(spacing > 0, _REACH**2 * spacing, np.inf)
        self._novel = np.zeros(len(embedding), bool)
        if fitted is not None and self._old is not None:
            usual = self._old.nearest(fitted[:: count // _SAMPLE + 1], 2)[0][:, 1]
            far = self._old.nearest(added, 1)[0][:, 0] > np.quantile(usual, 0.99)
            self._novel[count:] = far | _are_new(labels[count:], labels[:count])
            self._reach[self._novel[count:]] = -1

    def nearest(self, Z: np.ndarray, X: Matrix, k: int) -> np.ndarray:
        """The k rows that vote on each query, nearest first."""
        cuts = blocks(len(Z), max(1, _DISTANCES // len(self._reach)))
        return np.concatenate([self._nearest(Z[cut], X[cut], k) for cut in cuts])

    def _nearest(self, Z: np.ndarray, X: Matrix, k: int) -> np.ndarray:
        count, in_input = len(self._old_embedding), self._new(X)
        distances, old = nearest(Z, self._old_embedding, min(k, count))
        allowed = np.where(in_input <= self._reach, self._new_embedding(Z), np.inf)
        found = _merged(distances**2, old, allowed, count, k)
        if self._old is None:
            return found
        around = _merged(*self._old.nearest(X, min(k, count)), in_input, count, k)
        return np.where(self._novel[around].mean(axis=1, keepdims=True) > 0.5, around, found)


def _merged(
    squares: np.ndarray, old: np.ndarray, new: np.ndarray, first: int, k: int
) -> np.ndarray:
    """The k nearest of some old rows and of all new ones, whose indices begin at ``first``."""
    order = np.argsort(np.hstack([squares, new]), axis=1, kind="stable")[:, :k]
    places = np.hstack([old, np.broadcast_to(first + np.arange(new.shape[1]), new.shape)])
    return np.take_along_axis(places, order, axis=1)


def _are_new(labels: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Which rows have a class, or a label, that no earlier row has."""
    if labels.ndim == 1:
        return ~np.isin(labels, earlier)
    return np.count_nonzero(labels[:, ~earlier.any(axis=0)], axis=1) > 0

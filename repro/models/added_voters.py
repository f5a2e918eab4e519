"""Rows that were added to a metric vote only on queries that resemble them.

The metric never saw them, so rows from a new region may land among old rows that they are nothing
like. If they voted there, adding them would change the old answers.
"""

import numpy as np

from repro.core.features.copies import copy_groups
from repro.core.features.kernels import Matrix
from repro.core.gallery import Voters
from repro.core.metrics import Squares, nearest
from repro.ops._threads import blocks

_FELLOWS = 5
_REACH = 1.5  # times a row's distance, in the input, to that many of the other added rows
_DISTANCES = 2**21  # that are held at a time


class AddedVoters(Voters):
    """``inputs`` holds the features of the last rows of ``embedding``."""

    def __init__(self, embedding: np.ndarray, labels: np.ndarray, inputs: Matrix) -> None:
        self._count = inputs.shape[0]
        self._fitted = embedding[: -self._count]
        # Far rows may all land on one point, and are no copies of each other for that.
        distinct = np.r_[np.zeros(len(self._fitted)), 1 + copy_groups(inputs)]
        super().__init__(np.column_stack([embedding, distinct]), labels)
        self._in_embedding, self._in_input = Squares(embedding[-self._count :]), Squares(inputs)
        spacing = self._in_input.nearest(inputs, min(_FELLOWS + 1, self._count))[0][:, -1]
        # A row that has no spacing to judge by votes wherever it lands.
        self._reach = np.where(spacing > 0, _REACH**2 * spacing, np.inf)

    def nearest(self, Z: np.ndarray, X: Matrix, k: int) -> np.ndarray:
        """The k rows nearest to each query in the embedding, among those that may vote on it."""
        distances, fitted = nearest(Z, self._fitted, min(k, len(self._fitted)))
        added, found = len(self._fitted) + np.arange(self._count), []
        for cut in blocks(len(Z), max(1, _DISTANCES // self._count)):
            squares = self._in_embedding(Z[cut])
            squares[self._in_input(X[cut]) > self._reach] = np.inf
            order = np.argsort(np.hstack([distances[cut] ** 2, squares]), axis=1, kind="stable")
            places = np.hstack([fitted[cut], np.broadcast_to(added, squares.shape)])
            found.append(np.take_along_axis(places, order[:, :k], axis=1))
        return np.concatenate(found)

"""What speaks for each class: how near its centre and its nearest row are, in each space."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix

from repro.core.answers.index import Index
from repro.core.answers.known import Known, Queries
from repro.core.metrics import Squares

EMBEDDED_CENTRE, EMBEDDED_ROW, INPUT_ROW, INPUT_CENTRE = KINDS = range(4)


class ByClass:
    """Some of the known rows, prepared for searching when first they are needed."""

    def __init__(self, known: Known, rows: np.ndarray) -> None:
        self._known, self._rows = known, rows
        self.classes, self._codes = np.unique(known.labels[rows], return_inverse=True)
        self._indexes: dict[int, Index] = {}

    def index(self, space: int) -> Index:
        if space not in self._indexes:
            keys = self._known.copies[self._rows].astype(np.int64) * len(self.classes) + self._codes
            kept = np.unique(keys, return_index=True)[1]
            self._indexes[space] = self._known.index(space, self._rows[kept], self._codes[kept])
        return self._indexes[space]

    @cached_property
    def centres(self) -> list[Squares]:
        known, codes, weights = self._known, self._codes, self._known.weights[self._rows]
        shares = weights / np.bincount(codes, weights)[codes]
        means = csr_matrix((shares, (codes, self._rows)), (len(self.classes), len(known)))
        dtype = np.result_type(known.embedding, known.inputs.dtype)
        return [Squares(means @ known.embedding), Squares(means.astype(dtype) @ known.inputs)]


class Evidence:
    """Of these rows about these queries, with a column for each of the rows' classes."""

    def __init__(self, rows: ByClass, queries: Queries) -> None:
        self.classes, self._rows, self._queries = rows.classes, rows, queries
        self._squares: dict[int, np.ndarray] = {}

    def of(self, kind: int, floors: np.ndarray) -> np.ndarray:
        """A density falls as a power of the distance to the nearest row, hence the logarithms.

        They also make all classes alike to a row that is far from them all.
        """
        space, queries = kind // 2, self._queries
        if kind in (EMBEDDED_ROW, INPUT_ROW):
            squares = self._to_rows(space)
        else:
            squares = self._rows.centres[space](queries.within(space), queries.n_jobs)
        return -squares if kind == EMBEDDED_CENTRE else -np.log(squares + floors[space])

    def nearest(self, space: int) -> np.ndarray:
        """The squared distance to the nearest row of any class."""
        return self._to_rows(space).min(axis=1)

    def _to_rows(self, space: int) -> np.ndarray:
        if space not in self._squares:
            queries, index = self._queries, self._rows.index(space)
            self._squares[space] = index.least(queries.within(space), queries.n_jobs)
        return self._squares[space]

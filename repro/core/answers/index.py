"""Searching some of a matrix's rows, at a cost for each query that does not grow with them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from repro.core.features.kernels import Matrix
from repro.core.metrics import Squares
from repro.core.partition import Partition, members
from repro.ops._threads import ordered_map

_CELL_ROWS, _PROBES = 1536, 3  # a query searches the cells of this many nearest centres
_SHARED_ROWS = 512  # that every query searches, so that it finds each class
_MOST_EXACT = 2 * _CELL_ROWS * _PROBES  # rows; up to here, cells would save little
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Cells:
    _state: ClassVar = ("partition", "of_rows")
    partition: Partition
    of_rows: np.ndarray

    @classmethod
    def fit(cls, points: Matrix, rng: np.random.Generator, n_jobs: int | None) -> Self | None:
        if points.shape[0] <= _MOST_EXACT:
            return None
        partition = Partition.fit(points, _CELL_ROWS, rng, n_jobs)
        return cls(partition, np.zeros(0, np.int32)).extended(points, n_jobs)

    def extended(self, more: Matrix, n_jobs: int | None) -> Self:
        theirs = self.partition.nearest(more, 1, n_jobs)[1][:, 0].astype(np.int32)
        return replace(self, of_rows=np.r_[self.of_rows, theirs])


class Index:
    """These ``rows`` of ``points``, each of the class in ``codes``: 0, 1, …, with none missing."""

    def __init__(
        self, points: Matrix, rows: np.ndarray, codes: np.ndarray, cells: Cells | None, dtype: Any
    ) -> None:
        # Within a class, multiples of the golden ratio put the rows in an evenly mixed order.
        exact = cells is None or len(rows) <= _MOST_EXACT
        order = np.argsort(codes if exact else codes + rows * _GOLDEN % 1, kind="stable")
        self._points, self._rows, self._codes = points, rows[order], codes[order]
        self._dtype, self._partition, self._parts = dtype, None, [np.arange(len(rows))]
        self._prepared: dict[int, tuple[Squares, np.ndarray, np.ndarray]] = {}
        if cells and not exact:
            ranks = np.arange(len(rows)) - np.searchsorted(self._codes, self._codes)
            shared = ranks <= _SHARED_ROWS // (codes.max() + 1)
            self._partition = cells.partition
            parts = np.where(shared, 0, 1 + cells.of_rows[self._rows])
            self._parts = members(parts, 1 + len(cells.partition))

    def least(self, queries: Matrix, n_jobs: int | None) -> np.ndarray:
        """The squared distance to the nearest row of each class."""

        def search(part: int, asked: Matrix, threads: int | None) -> tuple[np.ndarray, np.ndarray]:
            squares, classes, starts = self._prepare(part)
            return classes, squares.least(asked, starts, threads)

        least = search(0, queries, n_jobs)[1]
        for asked, _, (classes, found) in self._in_cells(search, queries, n_jobs):
            block = asked[:, None], classes
            least[block] = np.minimum(least[block], found)
        return least

    def nearest(self, queries: Matrix, k: int, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances to, and indices of, the k nearest rows, or all if there are fewer."""

        def search(part: int, asked: Matrix, threads: int | None) -> tuple[np.ndarray, np.ndarray]:
            places = self._parts[part]
            squares, found = self._prepare(part)[0].nearest(asked, min(k, len(places)), threads)
            return squares, self._rows[places[found]]

        shared = search(0, queries, n_jobs)
        if self._partition is None:
            return shared
        shape = queries.shape[0], 1 + _PROBES, k
        squares, rows = np.full(shape, np.inf), np.zeros(shape, int)
        squares[:, 0], rows[:, 0] = shared
        for asked, ranks, (theirs, found) in self._in_cells(search, queries, n_jobs):
            block = asked, 1 + ranks, slice(found.shape[1])
            squares[block], rows[block] = theirs, found
        squares, rows = squares.reshape(len(rows), -1), rows.reshape(len(rows), -1)
        best = np.argsort(squares, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(squares, best, 1), np.take_along_axis(rows, best, 1)

    def _in_cells(self, search: Callable, queries: Matrix, n_jobs: int | None) -> Iterator[tuple]:
        """For each cell: the queries that search it, its rank for each, and what they find."""
        if self._partition is None:
            return iter(())
        probed = 1 + self._partition.nearest(queries, _PROBES, n_jobs)[1]
        parts, which = np.unique(probed.ravel(), return_inverse=True)
        visits = zip(parts, members(which, len(parts)), strict=True)

        def visit(task: tuple[int, np.ndarray]) -> tuple:
            asked, ranks = np.divmod(task[1], probed.shape[1])
            return asked, ranks, search(task[0], queries[asked], 1)

        tasks = [each for each in visits if len(self._parts[each[0]])]
        return ordered_map(visit, tasks, n_jobs if len(probed) > 1 else 1)

    def _prepare(self, part: int) -> tuple[Squares, np.ndarray, np.ndarray]:
        if part not in self._prepared:
            places = self._parts[part]
            squares = Squares(self._points[self._rows[places]].astype(self._dtype, copy=False))
            self._prepared[part] = squares, *np.unique(self._codes[places], return_index=True)
        return self._prepared[part]

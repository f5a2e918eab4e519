"""Cells of like size, each the rows that lie nearest to one centre."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse

from repro.core.features.kernels import Matrix
from repro.core.metrics import Squares

_ROUNDS = 8
_SAMPLED = 32  # rows for each cell in a round
_SMALL, _LARGE = 0.25, 1.75  # times the wanted size: such cells are dropped, or cut up
_ENTRIES = 8  # that a sparse centre keeps, for each of an average row


@dataclass(frozen=True, eq=False)
class Partition:
    _state: ClassVar = ("centres",)
    centres: Matrix  # sparse for sparse rows

    @classmethod
    def fit(cls, X: Matrix, rows_per_cell: int, rng: np.random.Generator, n_jobs: Any) -> Self:
        """k-means that keeps its cells near one size, so their number is only roughly set.

        Each round has a fresh sample, since the rows that placed a centre overrate its pull.
        """
        n_rows = X.shape[0]
        n_cells = max(1, round(n_rows / rows_per_cell))
        size = min(n_rows, _SAMPLED * n_cells)
        found = cls(X[np.sort(rng.choice(n_rows, n_cells, replace=False))])
        for _ in range(_ROUNDS):
            sample = X[np.sort(rng.choice(n_rows, size, replace=False))]
            cells = found.nearest(sample, 1, n_jobs)[1][:, 0]
            parts = [
                part
                for rows in members(cells, len(found))
                if len(rows) > _SMALL * size / n_cells
                for part in _cut(sample, rows, size / n_cells, rng)
            ]
            found = cls(_means(sample, parts))
        return found

    def __len__(self) -> int:
        return self.centres.shape[0]

    def nearest(self, X: Matrix, k: int, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances to, and indices of, each row's k nearest centres, or all if fewer."""
        return self._squares.nearest(X, min(k, len(self)), n_jobs)

    @cached_property
    def _squares(self) -> Squares:
        return Squares(self.centres)

    def __reduce__(self) -> tuple:
        return type(self), (self.centres,)


def members(cells: np.ndarray, n_cells: int) -> list[np.ndarray]:
    """For each cell, the rising indices at which ``cells`` names it."""
    sizes = np.bincount(cells, minlength=n_cells)
    return np.split(np.argsort(cells, kind="stable"), np.cumsum(sizes)[:-1])


def _cut(X: Matrix, rows: np.ndarray, size: float, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows, halved along a direction in which they vary much until no part is large."""
    if len(rows) <= max(1, _LARGE * size):
        return [rows]
    points, places = X[rows].astype(float), rng.normal(size=len(rows))
    points = points if issparse(points) else points - points[0]
    for _ in range(3):  # the power method
        places = points @ (points.T @ (places - places.mean()))
        places /= np.abs(places).max() or 1
    if not np.ptp(places):
        return [rows]
    halves = np.array_split(rows[np.argsort(places, kind="stable")], 2)
    return [part for half in halves for part in _cut(X, half, size, rng)]


def _means(X: Matrix, parts: list[np.ndarray]) -> Matrix:
    sizes = np.array([len(part) for part in parts])
    shares = np.repeat(1 / sizes, sizes), np.concatenate(parts), np.r_[0, np.cumsum(sizes)]
    means = csr_matrix(shares, (len(parts), X.shape[0])) @ X
    if not issparse(means):
        return means.astype(X.dtype)
    kept = _ENTRIES * X.nnz // X.shape[0] + 1
    for values in np.split(means.data, means.indptr[1:-1]):
        values[np.argsort(-np.abs(values), kind="stable")[kept:]] = 0
    means.eliminate_zeros()
    return means.astype(X.dtype).sorted_indices()

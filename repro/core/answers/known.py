"""The labelled rows that answers come from, in two spaces: the embedding, and the input.

The metric is trained to draw a class to one point, which discards whatever would tell an outlier,
or a new class, from the known rows. The input still has that.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse, vstack

from repro.core.answers.index import Cells, Index
from repro.core.features.copies import copy_groups
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Matrix, dense
from repro.core.features.scaling import unit_free
from repro.ops._threads import blocks

EMBEDDING, INPUT = SPACES = 0, 1
_SPARSE = 1 / 16  # the share of entries that are not 0, below which rows are kept sparse
_FARTHEST = 1e15  # of a scaled entry, so that squares stay finite in float32
_CHUNK_VALUES = 2**21


class Queries(NamedTuple):
    embedding: np.ndarray
    inputs: Matrix
    n_jobs: int | None

    def within(self, space: int) -> Matrix:
        return (self.embedding, self.inputs)[space]

    def part(self, cut: slice) -> "Queries":
        return Queries(self.embedding[cut], self.inputs[cut], self.n_jobs)


@dataclass(frozen=True, eq=False)
class Known:
    """The fitted rows, and after them the added ones. A row of weight 0 is absent."""

    _state: ClassVar = (
        *("embedding", "inputs", "labels", "weights", "copies"),
        *("n_fitted", "scaling", "cells"),
    )
    embedding: np.ndarray
    inputs: Matrix
    labels: np.ndarray  # class codes, or a row of values for each row
    weights: np.ndarray
    copies: np.ndarray  # for each row, the first that equals it
    n_fitted: int
    scaling: InputMap | None  # None if there is no input to measure in, and the embedding stands in
    cells: tuple[Cells | None, ...]  # for each space, if the rows are many

    @classmethod
    def fit(
        cls, rows: Queries, labels: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """``rows.inputs`` are as the user gave them, or the embedding itself."""
        (Z, X, n_jobs), copies = rows, copy_groups(rows.inputs)
        scaling, inputs = None, Z
        if X is not Z:
            scaling = unit_free(X, np.unique(copies))
            sample = X[:: max(1, len(Z) // 256)]
            sparse = issparse(X) or np.count_nonzero(sample) < _SPARSE * sample.size
            inputs = _scaled(X, scaling, sparse, np.float32)
        cells = tuple(Cells.fit(each, rng, n_jobs) for each in (Z, inputs))
        return cls(Z, inputs, labels, _compact(weights), _compact(copies), len(Z), scaling, cells)

    def __len__(self) -> int:
        return len(self.labels)

    def check(self, n_components: int, n_columns: int) -> bool:
        """Whether the arrays agree. Compiled code trusts their shapes."""
        count, scaling = len(self), self.scaling
        widths = n_components, n_columns if scaling else n_components
        return (
            [self.embedding.shape, self.inputs.shape] == [(count, width) for width in widths]
            and self.weights.shape == self.copies.shape == (count,)
            and 0 < self.n_fitted <= count
            and (
                not scaling or (scaling.takes(n_columns) and scaling.width(n_columns) == n_columns)
            )
            and all(
                cells.of_rows.shape == (count,)
                and cells.partition.centres.shape[1] == width
                and 0 <= cells.of_rows.min() <= cells.of_rows.max() < len(cells.partition)
                for cells, width in zip(self.cells, widths, strict=True)
                if cells
            )
        )

    def queries(self, Z: np.ndarray, X: Matrix, n_jobs: int | None) -> Queries:
        """New rows, scaled and rounded as the known ones were."""
        if self.scaling is None:
            return Queries(Z, Z, n_jobs)
        sparse, dtype = issparse(self.inputs), self.inputs.dtype
        return Queries(Z, _scaled(X, self.scaling, sparse, dtype), n_jobs)

    def joined(self, more: Queries, labels: np.ndarray, weights: np.ndarray) -> Self:
        embedding = np.vstack([self.embedding, more.embedding])
        return replace(
            self,
            embedding=embedding,
            inputs=_stacked([self.inputs, more.inputs]) if self.scaling else embedding,
            labels=np.concatenate([self.labels, labels]),
            weights=_compact(np.r_[self.weights, weights]),
            copies=_compact(np.r_[self.copies, len(self) + copy_groups(more.inputs)]),
            cells=tuple(
                cells and cells.extended(more.within(space), more.n_jobs)
                for space, cells in enumerate(self.cells)
            ),
        )

    def index(self, space: int, rows: np.ndarray, codes: np.ndarray) -> Index:
        """It computes in the embedding's precision, which is float64 where rows are few."""
        points = (self.embedding, self.inputs)[space]
        return Index(
            points, rows, codes, self.cells[space], np.result_type(self.embedding, points.dtype)
        )


def _scaled(X: Matrix, scaling: InputMap, sparse: bool, dtype: Any) -> Matrix:
    def scaled(part: Matrix) -> Matrix:
        with np.errstate(over="ignore"):
            part = scaling(csr_matrix(part) if sparse else dense(part))
        if not sparse:
            return np.clip(part, -_FARTHEST, _FARTHEST).astype(dtype, order="C", copy=False)
        part = csr_matrix(part)
        values = np.clip(part.data, -_FARTHEST, _FARTHEST).astype(dtype, copy=False)
        return csr_matrix((values, part.indices, part.indptr), part.shape)

    length = X.size // X.shape[0] + 1 if sparse else X.shape[1]
    cuts = blocks(X.shape[0], max(1, _CHUNK_VALUES // length))
    return scaled(X) if len(cuts) == 1 else _stacked([scaled(X[cut]) for cut in cuts])


def _stacked(parts: list[Matrix]) -> Matrix:
    return vstack(parts, "csr") if issparse(parts[0]) else np.vstack(parts)


def _compact(values: np.ndarray) -> np.ndarray:
    """Counts in the fewest bytes: beside a narrow row, eight would be much."""
    whole = values.max() < 2**32 and not np.any(values % 1)
    return values.astype(np.min_scalar_type(int(values.max()))) if whole else values

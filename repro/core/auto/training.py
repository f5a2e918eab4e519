"""The rows of one fit, with their supervision and their groups."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from repro.core.features.copies import copy_groups, repeat_by_chance
from repro.core.features.kernels import Matrix, dense
from repro.core.sampling import components, firsts
from repro.core.targets.base import Target

_NARROW, _FEW_VALUES = 256, 2**24
_DRAWS = 1000  # of repeated rows, which is enough to show their frequencies


@dataclass(frozen=True)
class Training:
    X: Matrix
    target: Target
    rows: np.ndarray  # where each was in the user's matrix
    groups: np.ndarray | None = None  # codes
    precomputed: bool = False
    independent: bool = False  # equal rows are draws of their own, and may be held out apart

    def canonical(self) -> tuple[Self, np.ndarray]:
        """The same rows whether they came as copies or with weights; and the place of each in it.

        Duplicates become one row of their whole weight. Rows that repeat by chance, as codes do,
        become equal draws, since new rows will repeat them too.
        """
        labels, places = self.target.row_labels, np.arange(len(self.rows))
        copies, weights = copy_groups(self.X), self.target.weights
        if labels is None or not copies.any() or (weights is None and np.all(copies == places)):
            return self, places
        groups = [] if self.groups is None else [self.groups]
        kinds = copy_groups(labels.reshape(len(places), -1))
        kept, merged = np.unique(
            firsts(np.column_stack([copies, kinds, *groups])), return_inverse=True
        )
        masses = np.bincount(merged, weights).astype(float)
        counts = masses if not np.any(masses % 1) else np.bincount(merged).astype(float)
        if self.precomputed or not repeat_by_chance(
            self.X[kept], copies[kept], kinds[kept], counts
        ):
            return self._taken(kept, masses), merged
        room = min(1, max(_DRAWS, 2 * len(kept)) / counts.sum())
        draws = np.maximum(1, np.rint(counts * room)).astype(int)
        found = self._taken(kept.repeat(draws), (masses / draws).repeat(draws))
        order = np.argsort(merged, kind="stable")
        places[order] = np.arange(len(order)) - np.searchsorted(merged[order], merged[order])
        starts = np.cumsum(draws) - draws
        return replace(found, independent=True), starts[merged] + places % draws[merged]

    def _taken(self, rows: np.ndarray, weights: np.ndarray) -> Self:
        return replace(
            self,
            X=self.take(rows, rows),
            target=self.target.take(rows, weights),
            rows=self.rows[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def take(self, rows: np.ndarray, among: np.ndarray) -> Matrix:
        """These rows, as input for a model that is fitted on the rows ``among``."""
        return self.X[np.ix_(rows, among)] if self.precomputed else self.X[rows]

    def dense_if_small(self) -> Self:
        """So that a table's storage does not decide which kernels and metrics are tried on it."""
        n_rows, n_columns = self.X.shape
        small = n_columns <= _NARROW and n_rows * n_columns <= _FEW_VALUES
        return replace(self, X=dense(self.X)) if small else self

    def leaders(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For each of these rows, the first among them that a group or a duplicate ties it to."""
        places = np.arange(len(self.rows[rows]))
        copies = places if self.independent else copy_groups(self.X[rows])
        if self.groups is None:
            return copies
        ties = np.concatenate([copies, firsts(self.groups[rows])])
        return components(np.column_stack([np.tile(places, 2), ties]), len(places))

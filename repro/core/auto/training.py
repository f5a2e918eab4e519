"""The rows of one fit, with their supervision and their groups."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from repro.core.features.copies import copy_groups
from repro.core.features.kernels import Matrix, dense
from repro.core.sampling import components, firsts
from repro.core.targets.base import Target
from repro.core.targets.labelled import Labelled

_NARROW = 256
_FEW_VALUES = 2**24


@dataclass(frozen=True)
class Training:
    X: Matrix
    target: Target
    rows: np.ndarray  # where each was in the user's matrix
    groups: np.ndarray | None = None  # codes
    precomputed: bool = False

    def merged(self) -> Self:
        """With the copies of a labelled row as one row of their whole weight.

        A weight of 2 and a repeated row then lead a search the same way, and it has fewer rows.
        """
        target, places = self.target, np.arange(len(self.rows))
        if not isinstance(target, Labelled):
            return self
        first = copy_groups(self.X)
        if np.all(first == places) or not first.any():
            return self
        groups = [] if self.groups is None else [self.groups]
        labels = target.labels.reshape(len(places), -1)
        first = firsts(np.column_stack([first, copy_groups(labels), *groups]))
        if len(kept := np.flatnonzero(first == places)) == len(places):
            return self
        weights = np.bincount(first, target.weights)[kept].astype(float)
        return replace(
            self,
            X=self.X[np.ix_(kept, kept)] if self.precomputed else self.X[kept],
            target=type(target)(target.labels[kept], weights),
            rows=self.rows[kept],
            groups=self.groups[kept] if self.groups is not None else None,
        )

    def dense_if_small(self) -> Self:
        """So that a table's storage does not decide which kernels and metrics are tried on it."""
        n_rows, n_columns = self.X.shape
        small = n_columns <= _NARROW and n_rows * n_columns <= _FEW_VALUES
        return replace(self, X=dense(self.X)) if small else self

    def leaders(self, rows: np.ndarray) -> np.ndarray:
        """For each of these rows, the first among them that a group or a copy ties it to."""
        copies = copy_groups(self.X[rows])
        if self.groups is None:
            return copies
        ties = np.concatenate([copies, firsts(self.groups[rows])])
        return components(np.column_stack([np.tile(np.arange(len(rows)), 2), ties]), len(rows))

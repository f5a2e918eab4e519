"""What the targets with a label for each row share: parts, weights and folds of rows."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from repro.core.sampling import fold
from repro.core.targets import base
from repro.core.targets.base import QUERIES, Fold, Leaders, Target

_FEWEST_ROWS = 20


class Labelled(Target):
    has_goal = True
    labels: np.ndarray  # a value, or a row of values, for each row

    @abstractmethod
    def __init__(self, labels: np.ndarray, weights: np.ndarray | None = None) -> None: ...

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.labels[rows], self._weights_of(rows))

    def _weights_of(self, rows: Any) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    def _row_folds(
        self,
        rows: np.ndarray,
        strata: np.ndarray,
        leaders: Leaders,
        fewest: int,
        rng: np.random.Generator,
    ) -> list[Fold]:
        first, follows = np.unique(leaders(rows), return_inverse=True)
        folds, parts = [], 4 if len(rows) > 1000 else 5
        for index, turn in turns(len(rows), parts, fewest, rng):
            held = np.isin(follows, fold(strata[first], index, parts, turn)[1])
            folds += self._fold(rows[~held], rows[held])
        return folds

    def _fold(self, fitted: np.ndarray, held_out: np.ndarray, unseen: bool = False) -> list[Fold]:
        """One fold, or none if a side is too small to judge by."""
        if min(len(fitted), len(held_out)) < 2:
            return []
        return [Fold(fitted, held_out, self.take(fitted), self.take(held_out), unseen)]


def turns(
    n_rows: int, parts: int, fewest: int, rng: np.random.Generator
) -> Iterator[tuple[int, np.random.Generator]]:
    """For each fold, the part that it holds out, and a generator that deals the parts."""
    if n_rows < _FEWEST_ROWS:
        return
    seed = rng.integers(2**31)
    for index in range(min(base.MAX_FOLDS, parts, max(fewest, round(parts * QUERIES / n_rows)))):
        yield index, np.random.default_rng(seed)

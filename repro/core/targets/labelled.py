"""What the targets with a label for each row share: parts, weights and folds of rows."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any, Self

import numpy as np

from repro.core.sampling import ROWS_PER_CLASS, fold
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
        folds, (parts, most) = [], self._parts(len(rows))
        for index, turn in islice(turns(len(rows), parts, fewest, rng), most):
            held = np.isin(follows, fold(strata[first], index, parts, turn)[1])
            folds += self._fold(rows[~held], rows[held])
        return folds

    def _parts(self, n_rows: int) -> tuple[int, int]:
        """Into how many parts the rows are cut, and how many of them may be held out in turn.

        Halves cost a third of what three quarters do, and between them they fit and test every
        row. A sample of the rows is cheap already, and small classes have no rows to spare.
        """
        if n_rows <= 1000:
            return 5, 5 if n_rows <= 750 else 4  # an even number shares out among threads
        enough = max(1500, 2 * ROWS_PER_CLASS * self.natural_size)
        return (2, 2) if enough < n_rows == len(self.labels) else (4, 2)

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

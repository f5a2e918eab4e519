"""What the targets with a label for each row share: parts, weights and folds of rows."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

from repro.core.sampling import ROWS_PER_CLASS, class_order, stratified
from repro.core.targets.base import SEARCH_ROWS, Fold, Target

_FEWEST_ROWS = 20
_RESERVED = 3000  # rows, or a fifth of all if that is fewer


class Labelled(Target):
    has_goal = True
    labels: np.ndarray

    @abstractmethod
    def __init__(self, labels: np.ndarray, weights: np.ndarray | None = None) -> None: ...

    @property
    def row_labels(self) -> np.ndarray:
        return self.labels

    @property
    def strata(self) -> np.ndarray:
        """A code for each row, of which every part should have its share."""
        return np.zeros(len(self.labels), int)

    def take(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Self:
        return type(self)(self.labels[rows], self._weights_of(rows) if weights is None else weights)

    def _weights_of(self, rows: Any) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    def dealt(
        self, rows: np.ndarray, leaders: np.ndarray, count: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        first, follows = np.unique(leaders[rows], return_inverse=True)
        turns = np.empty(len(first), int)
        turns[class_order(self.strata[first], rng)] = np.arange(len(first)) % count
        return [rows[turns[follows] == turn] for turn in range(min(count, len(first)))]

    def folds(
        self,
        rows: np.ndarray,
        leaders: np.ndarray,
        count: int,
        unseen: bool,
        rng: np.random.Generator,
    ) -> list[Fold]:
        """Their parts divide all the rows, so each row has a fold that never saw its label."""
        sample, folds = self._sample(rows, rng), []
        for part in self._parts(leaders, count, unseen, rng) if len(rows) >= _FEWEST_ROWS else []:
            # A row that would part from its leader is left out.
            own, led_away = np.isin(sample, part), np.isin(leaders[sample], part)
            folds += self._fold(
                sample[~own & ~led_away], sample[own & led_away], part, leaders, unseen
            )
        return folds

    def reserved(self, leaders: np.ndarray, rng: np.random.Generator) -> Fold | None:
        rows = np.arange(len(self.labels))
        part = self.dealt(rows, leaders, max(5, len(rows) // _RESERVED), rng)[0]
        held_out = part[stratified(self.strata[part], _RESERVED, rng)]
        folds = self._fold(np.setdiff1d(rows, part), held_out, part, leaders, False)
        return folds[0] if folds and len(rows) >= 2 * _FEWEST_ROWS else None

    def thinned(self, fold: Fold, size: int, rng: np.random.Generator) -> Fold:
        strata = self.strata[fold.fitted]
        rows = fold.fitted[stratified(strata, max(size, ROWS_PER_CLASS * (strata.max() + 1)), rng)]
        return replace(fold, fitted=rows, target=self.take(rows))

    def _sample(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rows[stratified(self.strata[rows], SEARCH_ROWS, rng)]

    def _parts(
        self, leaders: np.ndarray, count: int, unseen: bool, rng: np.random.Generator
    ) -> list[np.ndarray]:
        return self.dealt(np.arange(len(self.labels)), leaders, count, rng)

    def _fold(
        self,
        fitted: np.ndarray,
        held_out: np.ndarray,
        part: np.ndarray,
        leaders: np.ndarray,
        unseen: bool,
    ) -> list[Fold]:
        """One fold, or none if a side is too small to judge by."""
        if min(len(fitted), len(held_out)) < 2:
            return []
        targets = self.take(fitted), self.take(held_out)
        return [Fold(fitted, held_out, *targets, unseen, leaders[held_out], part)]

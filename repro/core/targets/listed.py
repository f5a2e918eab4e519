"""What the targets that list row indices share: their checks, and their folds."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from repro.core.targets.base import SEARCH_ROWS, Fold, Target

_PARTS = 4
_QUERIES = 1200  # folds are added until about this many rows have been held out ...
_MOST_FOLDS = 10  # ... or there are this many


def checked_indices(given: Any, name: str, width: int, n_rows: int) -> np.ndarray:
    indices = np.asarray(given)
    if indices.shape[1:] != (width,) or indices.dtype.kind not in "iu" or not len(indices):
        raise ValueError(
            f"{name} must be integers of shape (P, {width}), not {indices.dtype} {indices.shape}"
        )
    if indices.min() < 0 or indices.max() >= n_rows:
        raise ValueError(f"{name} must hold row indices from 0 to {n_rows - 1}")
    return np.ascontiguousarray(indices, np.int64)


class Listed(Target):
    """Rows are held out, since the model will be asked about new ones.

    Where the first column's rows are in no other, they are queries and the rest their documents.
    Queries are held out then, with the documents that no other query has: the rest may recur.
    """

    indices: np.ndarray

    @property
    def listed(self) -> np.ndarray:
        """The indices that the user gave."""
        return self.indices

    @property
    def has_documents(self) -> bool:
        return not np.isin(self.listed[:, 1:], self.listed[:, 0]).any()

    @property
    def n_judged(self) -> int:
        return len(np.unique(self.listed[:, 0]))

    @abstractmethod
    def _split(self, local: np.ndarray, n_fitted: int, n_rows: int) -> tuple[Self, Self] | None:
        """A fold's two targets, unless one is too small. Those of held-out rows come last.

        ``local`` is ``indices`` among the fold's rows, with −1 for a row that it lacks.
        """

    def _sides(self, local: np.ndarray, n_fitted: int) -> tuple[Any, Any]:
        """Which are fitted, and which are held out."""
        known, held = (local >= 0).all(axis=1), local >= n_fitted
        asked = held[:, 0] if self.has_documents else held[:, :2].all(axis=1)
        return known & ~held.any(axis=1), known & asked

    def folds(
        self,
        rows: np.ndarray,
        leaders: np.ndarray,
        count: int,
        unseen: bool,
        rng: np.random.Generator,
    ) -> list[Fold]:
        folds: list[Fold] = []
        for fitted, held_out in self._rows(leaders, rng):
            places = np.full(len(leaders), -1)
            places[np.concatenate([fitted, held_out])] = np.arange(len(fitted) + len(held_out))
            if both := self._split(places[self.indices], len(fitted), len(fitted) + len(held_out)):
                folds.append(Fold(fitted, held_out, *both))
            if sum(len(each.held_out) for each in folds) >= _QUERIES:
                break
        return folds

    def _rows(
        self, leaders: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Sorted rows to fit on and to hold out, taken in the order of a shuffled list."""
        documents = self.has_documents
        for turn in range(_PARTS if documents else _MOST_FOLDS):
            if not (documents and turn):
                listed = self.listed[rng.permutation(len(self.listed))]
                rows = _distinct(np.r_[listed.ravel(), rng.permutation(len(leaders))])
                rows = rows[: 2 * SEARCH_ROWS]
                units = listed[:, 0] if documents else listed.ravel()
                parts = np.array_split(_distinct(leaders[units[np.isin(units, rows)]]), _PARTS)
            held = np.isin(leaders[rows], parts[turn if documents else 0])
            if documents:
                asked = np.isin(listed[:, 0], rows[held])
                held |= np.isin(rows, np.setdiff1d(listed[asked, 1:], listed[~asked, 1:]))
            yield np.sort(rows[~held]), np.sort(rows[held])


def _distinct(values: np.ndarray) -> np.ndarray:
    return values[np.sort(np.unique(values, return_index=True)[1])]


def both_sides(embedding: np.ndarray, gallery: tuple[Any, np.ndarray] | None) -> np.ndarray:
    """The rows that a held-out target's indices run through."""
    return embedding if gallery is None else np.vstack([gallery[1], embedding])

"""Embedded rows to search: their neighbours, their vote, and the scores of a search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from repro.core import metrics
from repro.core.memory import require_memory
from repro.ops._labels import classes_and_codes
from repro.ops._threads import blocks

_TALLY_CELLS = 2**20


def vote(voters: np.ndarray) -> np.ndarray:
    """Each row's commonest class code. Voters come nearest first, and the nearer wins a tie."""
    n_classes = int(voters.max(initial=0)) + 1
    step = max(1, min(len(voters), _TALLY_CELLS // n_classes))
    tally, winners = np.zeros(step * n_classes, np.intp), np.empty(len(voters), voters.dtype)
    for cut in blocks(len(voters), step):
        rows = np.arange(len(voters[cut]))
        cells = rows[:, None] * n_classes + voters[cut]
        np.add.at(tally, cells, 1)
        winners[cut] = voters[cut][rows, tally[cells].argmax(axis=1)]
        tally[cells] = 0  # only those used, so that the time does not grow with the classes
    return winners


def vote_shares(voters: np.ndarray, n_classes: int) -> np.ndarray:
    """The fraction of each row's voters that each class has."""
    what = f"giving {len(voters):,} rows a share for each of {n_classes:,} classes"
    require_memory(16 * len(voters) * n_classes, what, "pass fewer rows at a time")
    cells = np.arange(len(voters))[:, None] * n_classes + voters
    counts = np.bincount(cells.ravel(), minlength=len(voters) * n_classes)
    return counts.reshape(-1, n_classes) / voters.shape[1]


@dataclass(frozen=True)
class Gallery:
    """The rows that are searched.

    With ``own``, the queries are the gallery's first rows, and none of them finds itself.
    """

    embedding: np.ndarray
    labels: np.ndarray | None
    ids: np.ndarray

    def __post_init__(self) -> None:
        if any(len(each) != len(self.ids) for each in vars(self).values() if each is not None):
            raise ValueError("the gallery's arrays differ in length")

    @classmethod
    def joined(cls, parts: Sequence["Gallery"]) -> "Gallery":
        """It has labels only if every part has. If some ids are text, all become text."""
        labels = [part.labels for part in parts if part.labels is not None]
        ids = np.concatenate([part.ids for part in parts])
        return cls(
            np.concatenate([part.embedding for part in parts]),
            np.concatenate(labels) if len(labels) == len(parts) else None,
            np.frompyfunc(str, 1, 1)(ids) if ids.dtype == object else ids,
        )

    def classes(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels, and each row's place among them."""
        if self.labels is None:
            raise ValueError("the gallery has no labels")
        return classes_and_codes(self.labels, len(self.ids), "the gallery")

    def nearest(
        self, queries: np.ndarray, k: int, own: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distances to, and indices of, each query's k nearest rows, nearest first."""
        what = f"listing {k:,} neighbours for each of {len(queries):,} rows"
        require_memory(48 * len(queries) * k, what, "ask for fewer, or pass fewer rows at a time")
        if not own:
            return metrics.nearest(queries, self.embedding, k=k)
        if len(queries) == len(self.ids):
            return metrics.nearest(queries, k=k)
        distances, indices = metrics.nearest(queries, self.embedding, k=k + 1)
        itself = indices == np.arange(len(queries))[:, None]
        itself[~itself.any(axis=1), -1] = True  # copies of the row took every place
        return distances[~itself].reshape(-1, k), indices[~itself].reshape(-1, k)

    def voters(self, queries: np.ndarray, k: int, own: bool = False) -> np.ndarray:
        """The class codes of each query's k nearest rows."""
        return self.classes()[1][self.nearest(queries, k, own)[1]]

    def findable(self, truth: np.ndarray, own: bool = False) -> np.ndarray:
        """Which queries have a classmate to find. ``truth`` has class codes, or -1 for others."""
        return (truth >= 0) & (np.bincount(self.classes()[1])[truth] > own)

    def scores(
        self, queries: np.ndarray, truth: np.ndarray, k: int, own: bool = False
    ) -> dict[str, float]:
        """Retrieval scores. A query with no classmate to find scores 0 in each."""
        findable, rows, codes = self.findable(truth, own), self.embedding, self.classes()[1]
        totals = np.zeros(3)
        if own and len(queries) < len(rows):
            for n in np.flatnonzero(findable):
                others, their_codes = np.delete(rows, n, axis=0), np.delete(codes, n)
                totals += _totals(queries[[n]], truth[[n]], others, their_codes, k, 1)
        elif findable.any():
            searched = (None, None) if own else (rows, codes)
            totals = _totals(queries, truth, searched[0], searched[1], k, findable.sum())
        names = f"precision@{k}", f"recall@{k}", "map@r"
        return dict(zip(names, (totals / len(queries)).tolist(), strict=True))


def _totals(Z: np.ndarray, y: np.ndarray, rows: Any, codes: Any, k: int, n_findable: int) -> Any:
    """The scores summed over the queries. ``map_at_r`` averages over the findable ones only."""
    return np.array(
        [
            len(Z) * metrics.precision_at_k(Z, y, rows, codes, k),
            len(Z) * metrics.recall_at_k(Z, y, rows, codes, k),
            n_findable * metrics.map_at_r(Z, y, rows, codes),
        ]
    )


def accuracy(winners: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean(winners == truth))

"""Embedded rows to search: their neighbours, their vote, and the scores of a search."""

from dataclasses import dataclass

import numpy as np

from repro.core import metrics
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
    cells = np.arange(len(voters))[:, None] * n_classes + voters
    counts = np.bincount(cells.ravel(), minlength=len(voters) * n_classes)
    return counts.reshape(-1, n_classes) / voters.shape[1]


@dataclass(frozen=True)
class Gallery:
    """The rows that are searched. Where ``queries`` is None, each of them searches the others."""

    embedding: np.ndarray
    labels: np.ndarray | None
    ids: np.ndarray

    def __post_init__(self) -> None:
        if any(len(each) != len(self.ids) for each in vars(self).values() if each is not None):
            raise ValueError("the gallery's arrays differ in length")

    def classes(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels, and each row's place among them."""
        if self.labels is None:
            raise ValueError("the gallery has no labels")
        return np.unique(self.labels, return_inverse=True)

    def nearest(self, queries: np.ndarray | None, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances to, and indices of, each query's k nearest rows, nearest first."""
        if queries is None:
            return metrics.nearest(self.embedding, k=k)
        return metrics.nearest(queries, self.embedding, k=k)

    def voters(self, queries: np.ndarray | None, k: int) -> np.ndarray:
        """The class codes of each query's k nearest rows."""
        return self.classes()[1][self.nearest(queries, k)[1]]

    def scores(self, queries: np.ndarray | None, truth: np.ndarray, k: int) -> dict[str, float]:
        """Retrieval scores. ``truth`` has each query's class code, or -1 for an unknown class."""
        Z, rows, codes = self.embedding, None, None
        if queries is not None:
            Z, rows, codes = queries, self.embedding, self.classes()[1]
        return {
            f"precision@{k}": metrics.precision_at_k(Z, truth, rows, codes, k=k),
            f"recall@{k}": metrics.recall_at_k(Z, truth, rows, codes, k=k),
            "map@r": metrics.map_at_r(Z, truth, rows, codes),
        }


def accuracy(winners: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean(winners == truth))

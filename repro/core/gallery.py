"""Embedded rows to search: their neighbours, their vote, and the scores of a search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, diags

from repro.core import metrics
from repro.core.features.copies import copy_groups
from repro.core.features.kernels import dense
from repro.core.memory import require_memory
from repro.ops._labels import classes_and_codes


class Voters:
    """Embedded rows with their ``labels``: class codes, or a row of values for each.

    Equal rows tie in every search, so each votes as all its copies do on average. The methods take
    the indices of each query's neighbours, nearest first. With ``own``, query i is row i, and it
    has no part in that average.
    """

    def __init__(self, embedding: np.ndarray, labels: np.ndarray) -> None:
        self._points = np.unique(copy_groups(embedding), return_inverse=True)[1]
        self._sizes = np.bincount(self._points)
        self._values = _marks(labels[:, None], 1.0) if labels.ndim == 1 else labels
        self._totals = _marks(self._points[:, None], 1.0).T.tocsr() @ self._values

    def means(self, found: np.ndarray, own: bool = False) -> np.ndarray:
        """Each class's share of the vote, or the mean of each value."""
        count = self._values.shape[1]
        what = f"giving {len(found):,} rows a share for each of {count:,} classes"
        require_memory(16 * len(found) * count, what, "pass fewer rows at a time")
        return dense(self._tally(found, 1.0, own)) / found.shape[1]

    def winners(self, found: np.ndarray, own: bool = False) -> np.ndarray:
        """The class code with most votes. Of tied ones, that with the nearest voter wins."""
        votes, nearness = (
            self._tally(found, weights, own) for weights in (1.0, 0.5 ** np.arange(found.shape[1]))
        )
        tops = np.repeat(np.maximum.reduceat(votes.data, votes.indptr[:-1]), np.diff(votes.indptr))
        votes.data = (votes.data > tops - 1e-9) * 1.0
        # Nearness underflows for a distant voter, whose class must still beat those that lost.
        return np.ravel((votes.multiply(nearness) + 1e-300 * votes).argmax(axis=1))

    def _tally(self, found: np.ndarray, weights: Any, own: bool) -> Any:
        points = self._points[found]
        mine = points == self._points[: len(found), None] if own else np.zeros(points.shape, bool)
        shares = weights / (self._sizes[points] - mine)
        tally = _marks(points, shares, len(self._sizes)) @ self._totals
        if own:
            tally = tally - diags(np.sum(shares * mine, axis=1)) @ self._values[: len(found)]
        return tally


def _marks(columns: np.ndarray, values: Any, width: int | None = None) -> csr_matrix:
    """A matrix with these values in these columns of each row."""
    starts = np.arange(0, columns.size + 1, columns.shape[1])
    entries = np.broadcast_to(values, columns.shape).flatten(), columns.flatten(), starts
    return csr_matrix(entries, (len(columns), width or int(columns.max()) + 1))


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

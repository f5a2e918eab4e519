"""Pairs or triplets of rows, and how well an embedding honours them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

from repro.core.metrics import nearest

_RANDOM_PAIRS = 20_000


@dataclass(frozen=True)
class Relations:
    indices: np.ndarray  # rows of (first, second), or of (anchor, near, far)
    similar: np.ndarray | None = None  # of pairs; None if all are

    @property
    def are_triplets(self) -> bool:
        return self.indices.shape[1] == 3

    @property
    def is_similar(self) -> np.ndarray:
        """Whether the first two rows of each belong together."""
        return np.ones(len(self.indices), bool) if self.similar is None else self.similar

    @property
    def measure(self) -> str:
        return "triplet-accuracy" if self.are_triplets else "pair-auc"

    def counted(self) -> str:
        if self.are_triplets:
            return f"{len(self.indices):,} triplets"
        return f"{len(self.indices):,} pairs ({self.is_similar.sum():,} similar)"

    def among(self, rows: np.ndarray) -> "Relations":
        """Those that lie wholly within these sorted rows, with indices into them."""
        kept = self.take(np.isin(self.indices, rows).all(axis=1))
        return Relations(np.searchsorted(rows, kept.indices), kept.similar)

    def take(self, kept: Any) -> "Relations":
        return Relations(self.indices[kept], None if self.similar is None else self.similar[kept])

    def distances(self, Z: np.ndarray, to: int = 1) -> np.ndarray:
        return np.linalg.norm(Z[self.indices[:, 0]] - Z[self.indices[:, to]], axis=1)

    def score(self, Z: np.ndarray) -> float:
        """How often a similar pair is nearer than a dissimilar one or, if none is, a random one."""
        distances, similar = self.distances(Z), self.is_similar
        if self.are_triplets:
            return float(np.mean(np.sign(self.distances(Z, 2) - distances) + 1) / 2)
        if not similar.any():
            raise ValueError("none of the pairs is similar, so they cannot score a metric")
        if similar.all():
            first, step = np.random.default_rng(0).integers([0, 1], len(Z), (_RANDOM_PAIRS, 2)).T
            random = Relations(np.column_stack([first, (first + step) % len(Z)]))
            distances = np.concatenate([distances, random.distances(Z)])
            similar = np.arange(len(distances)) < len(similar)
        return float(roc_auc_score(similar, -distances))

    def recall(self, Z: np.ndarray, k: int) -> float:
        """The share of similar pairs whose second row is among the k nearest to the first."""
        first, second = self.indices[self.is_similar, :2].T
        return float((nearest(Z, k=k)[1][first] == second[:, None]).any(axis=1).mean())


def ranking_scores(ranked: np.ndarray, pairs: np.ndarray, grades: np.ndarray) -> dict[str, float]:
    """Means over the queries, each of which has a row of k gallery indices in ``ranked``.

    ``pairs`` holds (query, gallery row), and each has a grade above 0, which is its gain in nDCG.
    """
    (count, k), width = ranked.shape, max(ranked.max(), pairs[:, 1].max()) + 1
    pairs, firsts = np.unique(pairs, axis=0, return_index=True)
    grades = grades[firsts].astype(float)
    relevance = csr_array((grades, tuple(pairs.T)), (count, width))
    gains = relevance[np.repeat(np.arange(count), k), ranked.ravel()].reshape(count, k)
    hits, ranks = gains > 0, np.arange(1, k + 1)

    order = np.lexsort([-grades, pairs[:, 0]])  # the ideal ranking of each query's pairs
    queries = pairs[order, 0]
    places = np.arange(len(order)) - np.searchsorted(queries, queries) + 1
    ideal = np.bincount(queries, grades[order] * (places <= k) / np.log2(places + 1))
    return {
        f"ndcg@{k}": float(np.mean(gains @ (1 / np.log2(ranks + 1)) / ideal)),
        f"precision@{k}": float(hits.mean()),
        f"recall@{k}": float(np.mean(hits.sum(axis=1) / np.bincount(queries))),
        f"mrr@{k}": float((hits / ranks).max(axis=1).mean()),
    }

"""Pairs or triplets of rows, and how well an embedding honours them."""

from dataclasses import dataclass

import numpy as np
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
        kept = np.isin(self.indices, rows).all(axis=1)
        similar = None if self.similar is None else self.similar[kept]
        return Relations(np.searchsorted(rows, self.indices[kept]), similar)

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

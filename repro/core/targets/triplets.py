"""Listed triplets: an anchor should be nearer to one row than to another."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from repro.core.targets.listed import Listed, both_sides, checked_indices
from repro.core.targets.losses import Loss, Term
from repro.ops._pairs.listed import pair_distances, pair_gradient


@dataclass(frozen=True)
class Triplets(Listed):
    """A triplet costs ``softplus(d(anchor, near) − d(anchor, far) + threshold)``."""

    indices: np.ndarray

    @classmethod
    def checked(cls, triplets: Any, n_rows: int) -> Self:
        indices = checked_indices(triplets, "triplets", 3, n_rows)
        if np.any(wrong := (indices[:, :2] == indices[:, 2:]).any(axis=1)):
            raise ValueError(
                f"triplet {np.argmax(wrong)} has its anchor or its near row as its far row too"
            )
        return cls(indices)

    def _pairs(self) -> np.ndarray:
        """The near pairs, and then the far ones."""
        return np.ascontiguousarray(np.vstack([self.indices[:, :2], self.indices[:, ::2]]))

    def loss(self, threshold: float, blocks: list[np.ndarray] | None) -> Loss:
        pairs = self._pairs()

        def evaluate(Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
            margins = np.subtract(*np.split(pair_distances(Z, pairs, n_jobs), 2)) + threshold
            slopes = expit(margins) / len(margins)
            gradient = pair_gradient(Z, pairs, np.concatenate([slopes, -slopes]), n_jobs)
            return float(np.logaddexp(0, margins).mean()), gradient

        return [Term(slice(None), evaluate)]

    def floor(self, threshold: float) -> float:
        return 0.0

    def _split(self, local: np.ndarray, n_fitted: int, n_rows: int) -> Any:
        """A triplet is held out with its anchor."""
        known, held = (local >= 0).all(axis=1), local >= n_fitted
        parts = local[known & ~held.any(axis=1)], local[known & held[:, 0]]
        return [*map(Triplets, parts)] if all(map(len, parts)) else None

    def scores(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None = None
    ) -> np.ndarray:
        """1 for a triplet in the right order, and ½ for a tie."""
        rows = both_sides(embedding, gallery)
        near, far = np.split(pair_distances(rows, self._pairs(), 1), 2)
        return (1 + np.sign(far - near)) / 2

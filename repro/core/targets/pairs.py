"""Listed pairs of rows, each similar or not."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from repro.core.targets import base
from repro.core.targets.base import QUERIES, SEARCH_ROWS, Fold, Leaders, Target
from repro.core.targets.losses import Loss, pair_loss
from repro.ops._pairs.listed import pair_distances


@dataclass(frozen=True)
class Pairs(Target):
    indices: np.ndarray
    similar: np.ndarray

    calibrates = True

    @classmethod
    def checked(cls, pairs: Any, similar: Any, n_rows: int) -> Self:
        indices, labels = np.asarray(pairs), np.asarray(similar)
        if indices.ndim != 2 or indices.shape[1] != 2 or indices.dtype.kind not in "iu":
            raise ValueError(
                f"pairs must be integers of shape (P, 2), not {indices.dtype} {indices.shape}"
            )
        if labels.shape != (len(indices),) or not np.isin(labels, (1, 0, -1)).all():
            raise ValueError("similar must hold one of True/False, 1/0 or 1/-1 for each pair")
        if len(np.unique(labels == 1)) < 2:
            raise ValueError("there must be both similar and dissimilar pairs")
        if indices.min() < 0 or indices.max() >= n_rows:
            raise ValueError(f"pairs must hold row indices from 0 to {n_rows - 1}")
        return cls(np.ascontiguousarray(indices, np.int64), labels == 1)

    def loss(self, threshold: float, blocks: list[np.ndarray] | None) -> Loss:
        return pair_loss(self.indices, self.similar, threshold)

    def folds(self, unseen: bool, leaders: Leaders, rng: np.random.Generator) -> list[Fold]:
        """Hold out rows, not only pairs, since predictions will be asked about new rows."""
        folds: list[Fold] = []
        for _ in range(base.MAX_FOLDS):
            listed = self.indices[rng.permutation(len(self.indices))].ravel()
            rows = listed[np.sort(np.unique(listed, return_index=True)[1])]
            rows = rows[: 2 * SEARCH_ROWS]
            first, follows = np.unique(leaders(rows), return_inverse=True)
            held = follows < len(first) // 4
            held_out, fitted = np.sort(rows[held]), np.sort(rows[~held])
            target, truth = self._within(fitted), self._within(held_out)
            if all(0 < part.similar.sum() < len(part.similar) for part in (target, truth)):
                folds.append(Fold(fitted, held_out, target, truth))
            if sum(len(each.held_out) for each in folds) >= QUERIES:
                break
        return folds

    def _within(self, rows: np.ndarray) -> "Pairs":
        inside = np.isin(self.indices, rows).all(axis=1)
        return Pairs(np.searchsorted(rows, self.indices[inside]), self.similar[inside])

    def scores(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None = None
    ) -> np.ndarray:
        """The log-likelihood of each pair's label, given its distance."""
        slope, intercept = self.calibration([(self, embedding)])
        odds = slope * pair_distances(embedding, self.indices, 1) + intercept
        return -np.logaddexp(0, np.where(self.similar, -odds, odds))

    def calibration(self, parts: Iterable[tuple[Self, np.ndarray]]) -> tuple[float, float]:
        columns = ((pair_distances(Z, part.indices, 1), part.similar) for part, Z in parts)
        distances, similar = map(np.concatenate, zip(*columns, strict=True))
        mean, spread = distances.mean(), distances.std() or 1.0
        model = LogisticRegression(C=10, solver="newton-cholesky")
        model.fit((distances[:, None] - mean) / spread, similar)
        slope = float(model.coef_[0, 0] / spread)
        return slope, float(model.intercept_[0] - slope * mean)

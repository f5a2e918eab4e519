"""Listed pairs of rows, each similar or not."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from repro.core.sampling import components
from repro.core.targets.base import Fold, Target
from repro.core.targets.listed import QUERIES, checked_indices, listed_sides
from repro.core.targets.losses import Loss, pair_loss
from repro.ops._pairs.listed import pair_distances

_DRAWS = 3  # dissimilar pairs for each end of a similar one


@dataclass(frozen=True)
class Pairs(Target):
    indices: np.ndarray
    similar: np.ndarray

    calibrates = True

    @classmethod
    def checked(cls, pairs: Any, similar: Any, n_rows: int) -> Self:
        indices, labels = checked_indices(pairs, "pairs", 2, n_rows), np.asarray(similar)
        if labels.shape != (len(indices),) or not np.isin(labels, (1, 0, -1)).all():
            raise ValueError("similar must hold one of True/False, 1/0 or 1/-1 for each pair")
        if len(np.unique(labels == 1)) < 2:
            raise ValueError(
                "there must be both similar and dissimilar pairs; "
                "if all are similar, leave out `similar`"
            )
        return cls(indices, labels == 1)

    @classmethod
    def against_random(cls, pairs: Any, n_rows: int, rng: np.random.Generator) -> Self:
        """Similar pairs, and as dissimilar ones, random pairs that no chain of those joins."""
        alike = checked_indices(pairs, "pairs", 2, n_rows)
        drawn = np.column_stack(
            [np.tile(alike.ravel(), _DRAWS), rng.integers(n_rows, size=_DRAWS * alike.size)]
        )
        chains = components(alike, n_rows)
        apart = chains[drawn[:, 0]] != chains[drawn[:, 1]]
        if apart.mean() < 0.1:  # the chains run through nearly all rows, so they say nothing
            listed = np.sort(alike, axis=1) @ [n_rows, 1]
            apart = (drawn[:, 0] != drawn[:, 1]) & ~np.isin(
                np.sort(drawn, axis=1) @ [n_rows, 1], listed
            )
        if not apart.any():
            raise ValueError("every two rows are listed as similar, so none is dissimilar")
        indices = np.vstack([alike, drawn[apart]])
        return cls(indices, np.arange(len(indices)) < len(alike))

    def loss(self, threshold: float, blocks: list[np.ndarray] | None) -> Loss:
        return pair_loss(self.indices, self.similar, threshold)

    def folds(
        self,
        rows: np.ndarray,
        leaders: np.ndarray,
        count: int,
        unseen: bool,
        rng: np.random.Generator,
    ) -> list[Fold]:
        folds = []
        for fitted, held_out in listed_sides(self.indices, leaders, rng):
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
        slope, intercept = self.calibration([(self, (embedding, embedding))])
        odds = slope * pair_distances(embedding, self.indices, 1) + intercept
        return -np.logaddexp(0, np.where(self.similar, -odds, odds))

    def calibration(self, parts: Iterable[tuple[Self, np.ndarray]]) -> tuple[float, float]:
        columns = ((pair_distances(Z, part.indices, 1), part.similar) for part, (_, Z) in parts)
        distances, similar = map(np.concatenate, zip(*columns, strict=True))
        mean, spread = distances.mean(), distances.std() or 1.0
        features = np.column_stack([(distances - mean) / spread, np.ones(len(distances))])
        weights, ridge = np.zeros(2), np.diag([0.1, 1e-9])
        # Logistic regression by Newton's method: a search asks for hundreds of these tiny fits.
        for _ in range(50):
            chances = expit(features @ weights)
            curvature = features.T * (chances * (1 - chances)) @ features + ridge
            step = np.linalg.solve(curvature, features.T @ (similar - chances) - ridge @ weights)
            weights += step / max(1, np.abs(step).max() / 2)
            if np.abs(step).max() < 1e-7:
                break
        slope = float(weights[0] / spread)
        return slope, float(weights[1] - slope * mean)

"""Listed pairs of rows, each similar or not."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from repro.core.targets.base import Fold
from repro.core.targets.listed import Listed, both_sides, checked_indices
from repro.core.targets.losses import Loss, pair_loss
from repro.ops._pairs.listed import pair_distances


@dataclass(frozen=True)
class Pairs(Listed):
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

    def loss(self, threshold: float, blocks: list[np.ndarray] | None) -> Loss:
        return pair_loss(self.indices, self.similar, threshold)

    def midpoint(self, embedding: np.ndarray) -> float:
        squares = pair_distances(embedding, self.indices, 1)
        return float(squares[self.similar].mean() + squares[~self.similar].mean()) / 2

    def _split(self, local: np.ndarray, n_fitted: int, n_rows: int) -> Any:
        both = [Pairs(local[side], self.similar[side]) for side in self._sides(local, n_fitted)]
        return both if all(0 < each.similar.sum() < len(each.similar) for each in both) else None

    def scores(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None = None
    ) -> np.ndarray:
        """Each similar pair's part of the average precision: that of the pairs no further apart."""
        squares = pair_distances(both_sides(embedding, gallery), self.indices, 1)
        return precision_and_recall(squares, self.similar)[1]

    def calibration(self, folds: list[tuple[Fold, tuple]]) -> tuple[float, ...]:
        """The slope and intercept of the log-odds in the squared distance, and a least chance.

        Calling a pair similar from half the best F1 on gives that F1, if the chances are right.
        """
        squares, similar = held_out_pairs(folds)
        _, precision, recall = precision_and_recall(squares, similar)
        best = np.max(2 * precision * recall / (precision + recall))
        return (*logistic_fit(squares, similar), float(best / 2))


def held_out_pairs(folds: list[tuple[Any, tuple]]) -> tuple[np.ndarray, np.ndarray]:
    """The squared distances of all the folds' held-out pairs, and which are similar."""
    squares = [pair_distances(np.vstack(sides), fold.truth.indices, 1) for fold, sides in folds]
    return np.concatenate(squares), np.concatenate([fold.truth.similar for fold, _ in folds])


def precision_and_recall(squares: np.ndarray, similar: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each similar pair: its squared distance, and the scores of a cut just beyond it."""
    cuts = squares[similar]
    found, right = (np.searchsorted(np.sort(each), cuts, "right") for each in (squares, cuts))
    return cuts, right / found, right / len(cuts)


def logistic_fit(squares: np.ndarray, similar: np.ndarray) -> tuple[float, float]:
    """The slope and the intercept, by Newton's method."""
    mean, spread = squares.mean(), squares.std() or 1.0
    features = np.column_stack([(squares - mean) / spread, np.ones(len(squares))])
    weights, ridge = np.zeros(2), np.diag([0.1, 1e-9])
    for _ in range(50):
        chances = expit(features @ weights)
        curvature = features.T * (chances * (1 - chances)) @ features + ridge
        step = np.linalg.solve(curvature, features.T @ (similar - chances) - ridge @ weights)
        weights += step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-7:
            break
    slope = float(weights[0] / spread)
    return slope, float(weights[1] - slope * mean)

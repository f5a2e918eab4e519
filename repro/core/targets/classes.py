"""Class labels: every two rows form a similar or a dissimilar pair."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from repro.core.metrics import precision_per_query
from repro.core.sampling import affordable_classes, class_order
from repro.core.targets.base import MAX_DIRECTIONS, SEARCH_ROWS, Fold, Goal
from repro.core.targets.labelled import Labelled
from repro.core.targets.losses import Curvature, Loss, Term
from repro.ops._pairs.loss import all_pairs_loss, balanced_weights, count_pairs
from repro.ops._threads import blocks

_BLOCK_ROWS = 1024
_RUN = 8
_AMONG_SHARE = 0.05  # enough to break ties
_DEPTH = 50
_CLASS_FOLDS = 3
_MANY = 30  # classes: so long a list is seldom complete
_SHARPEST = 32.0  # of the odds; a cap keeps a clear margin better than a bare one


@dataclass(frozen=True)
class _Corners(Goal):
    corners: np.ndarray
    codes: np.ndarray

    def loss(self, rows: np.ndarray, found: np.ndarray, shares: np.ndarray) -> float:
        """The log-loss of a softmax over the distances to the corners, at its best temperature.

        Squared error would favour a fit for its scale, which no neighbour depends on.
        """
        present, own = np.unique(self.codes[rows], return_inverse=True)
        corners = self.corners[present]
        odds = found @ corners.T - np.sum(corners**2, axis=1) / 2
        odds = (odds - odds.max(axis=1, keepdims=True)).astype(np.float32)
        right, sharpness = float(shares @ odds[np.arange(len(rows)), own]), 4.0
        for _ in range(8):  # Newton's method, on a convex function of the sharpness
            chances = np.exp(np.maximum(sharpness * odds, -50))
            totals = chances.sum(axis=1)
            loss = float(shares @ np.log(totals)) - sharpness * right
            chances *= odds
            means = chances.sum(axis=1) / totals
            spread = shares @ (np.einsum("ij,ij->i", chances, odds) / totals - means**2)
            step = float((right - shares @ means) / max(spread, 1e-12))
            before, sharpness = sharpness, min(max(sharpness + step, sharpness / 3), _SHARPEST)
            if abs(sharpness - before) < 0.02 * before:
                break
        return loss


class Classes(Labelled):
    def __init__(self, codes: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.labels, self.weights = codes.astype(np.int32, copy=False), weights
        _, self._dense, self._sizes = np.unique(codes, return_inverse=True, return_counts=True)
        self.natural_size = min(len(self._sizes) - 1, MAX_DIRECTIONS)
        self.open_ended = len(self._sizes) >= _MANY

    @property
    def strata(self) -> np.ndarray:
        return self.labels

    def loss(self, threshold: float, blocks: list[np.ndarray] | None) -> Loss:
        """The loss on all pairs of rows, or only on those that lie within a block."""
        parts: list = [slice(None)] if blocks is None else blocks
        owns = [(self.labels[rows], self._weights_of(rows)) for rows in parts]
        weights = balanced_weights(*np.sum([count_pairs(*own) for own in owns], axis=0))

        def evaluate(codes: np.ndarray, masses: Any, Z: np.ndarray, n_jobs: int | None) -> tuple:
            return all_pairs_loss(Z, codes, weights, threshold, n_jobs, masses)

        return [Term(rows, partial(evaluate, *own)) for rows, own in zip(parts, owns, strict=True)]

    def curvature(self) -> Curvature | None:
        """Nearly all of it comes from the similar pairs, whose slope is ½."""
        if self.relative_weights() is not None:
            return None
        return Curvature(self._dense, self._sizes / np.sum(self._sizes.astype(float) ** 2))

    def blocks(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Deal the rows in short runs of one class, so that rare classes keep pairs."""
        by_class = class_order(self.labels, rng)
        runs = np.arange(len(by_class)) // _RUN
        order = by_class[np.argsort(rng.permutation(runs[-1] + 1)[runs], kind="stable")]
        return [np.sort(order[cut]) for cut in blocks(len(order), _BLOCK_ROWS)]

    def goal(self, size: int, rng: np.random.Generator) -> Goal:
        """Each class at a corner of a regular simplex, if that fits."""
        shares = np.bincount(self._dense, self.weights)
        shares = shares / shares.sum()
        count = max(1, min(len(shares) - 1, max(size, MAX_DIRECTIONS)))
        corners = rng.standard_normal((len(shares), count))
        corners = np.linalg.qr(corners - corners.mean(axis=0))[0]
        corners, codes = corners - shares @ corners, self._dense
        return _Corners(
            lambda rows: corners[codes[rows]], float(1 - shares @ shares), corners, codes
        )

    def scores(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None = None
    ) -> np.ndarray:
        """Precision@10 from the gallery, with a share for precision among the rows themselves.

        With no gallery it is only that, as deep as a class is large: the first ten are too easy.
        """
        typical = int(np.median(self._sizes[self._dense]))
        deepest = _DEPTH if gallery is None else 10
        k = min(deepest, max(1, typical - 1))
        among = precision_per_query(embedding, self.labels, k=k, n_jobs=1)
        if gallery is None:
            return among
        known, rows = gallery
        found = precision_per_query(
            embedding, self.labels, rows, known.labels, min(10, len(rows)), n_jobs=1
        )
        return (1 - _AMONG_SHARE) * found + _AMONG_SHARE * among

    def _sample(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Where classes are many and small, it takes whole ones."""
        classes = affordable_classes(self.labels[rows], SEARCH_ROWS, rng)
        return super()._sample(rows[np.isin(self.labels[rows], classes)], rng)

    def _parts(
        self, leaders: np.ndarray, count: int, unseen: bool, rng: np.random.Generator
    ) -> list[np.ndarray]:
        if not unseen:
            return super()._parts(leaders, count, unseen, rng)
        classes = rng.permutation(len(self._sizes))
        count = min(_CLASS_FOLDS, len(classes) // 2)
        return [np.flatnonzero(np.isin(self._dense, classes[i::count])) for i in range(count)]

    def folds(
        self,
        rows: np.ndarray,
        leaders: np.ndarray,
        count: int,
        unseen: bool,
        rng: np.random.Generator,
    ) -> list[Fold]:
        if unseen and np.count_nonzero(self._sizes > 1) < 4:
            raise ValueError("validation='classes' needs at least 4 classes with two rows or more")
        return super().folds(rows, leaders, count, unseen, rng)

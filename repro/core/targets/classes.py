"""Class labels: every two rows form a similar or a dissimilar pair."""

from functools import partial
from typing import Self

import numpy as np

from repro.core.metrics import precision_per_query
from repro.core.sampling import affordable_classes, class_order, fold, stratified
from repro.core.targets import base
from repro.core.targets.base import QUERIES, SEARCH_ROWS, Fold, Goal, Leaders, Target
from repro.core.targets.losses import Curvature, Loss, Term
from repro.ops._pairs.loss import all_pairs_loss, balanced_weights, count_pairs
from repro.ops._threads import blocks

_MAX_DIRECTIONS = 256
_BLOCK_ROWS = 1024
_RUN = 8
_FEWEST_ROWS = 20
_AMONG_SHARE = 0.05  # enough to break ties


class Classes(Target):
    has_goal = True

    def __init__(self, codes: np.ndarray) -> None:
        self.codes = codes.astype(np.int32, copy=False)
        _, self._dense, self._sizes = np.unique(codes, return_inverse=True, return_counts=True)
        self.natural_size = min(len(self._sizes) - 1, _MAX_DIRECTIONS)

    def loss(self, threshold: float, blocks: list[np.ndarray] | None) -> Loss:
        """The loss on all pairs of rows, or only on those that lie within a block."""
        parts: list = [slice(None)] if blocks is None else blocks
        counts = np.sum([count_pairs(self.codes[rows]) for rows in parts], axis=0)
        weights = balanced_weights(*counts)

        def evaluate(own: np.ndarray, Z: np.ndarray, n_jobs: int | None) -> tuple:
            return all_pairs_loss(Z, own, weights, threshold, n_jobs)

        return [Term(rows, partial(evaluate, self.codes[rows])) for rows in parts]

    def curvature(self) -> Curvature:
        """Nearly all of it comes from the similar pairs, whose slope is ½."""
        return Curvature(self._dense, self._sizes / np.sum(self._sizes.astype(float) ** 2))

    def blocks(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Deal the rows in short runs of one class, so that rare classes keep pairs."""
        by_class = class_order(self.codes, rng)
        runs = np.arange(len(by_class)) // _RUN
        order = by_class[np.argsort(rng.permutation(runs[-1] + 1)[runs], kind="stable")]
        return [np.sort(order[cut]) for cut in blocks(len(order), _BLOCK_ROWS)]

    def goal(self, size: int, rng: np.random.Generator) -> Goal | None:
        """Each class at a corner of a regular simplex, if that fits."""
        shares = self._sizes / len(self.codes)
        if len(shares) < 2:
            return None
        count = min(len(shares) - 1, max(size, _MAX_DIRECTIONS))
        corners = rng.standard_normal((len(shares), count))
        corners = np.linalg.qr(corners - corners.mean(axis=0))[0]
        corners -= shares @ corners
        return Goal(lambda rows: corners[self._dense[rows]], float(1 - shares @ shares))

    def density(self, part: Self) -> float:
        return float(np.isin(self.codes, part.codes).sum() / len(part.codes))

    def scores(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None = None
    ) -> np.ndarray:
        """Precision@10 from the gallery, with a share for precision among the rows themselves."""
        typical = int(np.median(self._sizes[self._dense]))
        among = precision_per_query(embedding, self.codes, k=min(10, max(1, typical - 1)), n_jobs=1)
        if gallery is None:
            return among
        known, rows = gallery
        found = precision_per_query(
            embedding, self.codes, rows, known.codes, min(10, len(rows)), n_jobs=1
        )
        return (1 - _AMONG_SHARE) * found + _AMONG_SHARE * among

    def folds(self, unseen: bool, leaders: Leaders, rng: np.random.Generator) -> list[Fold]:
        if unseen and np.count_nonzero(self._sizes > 1) < 4:
            raise ValueError("validation='classes' needs at least 4 classes with two rows or more")
        rows = np.flatnonzero(np.isin(self.codes, affordable_classes(self.codes, SEARCH_ROWS, rng)))
        rows = rows[stratified(self.codes[rows], SEARCH_ROWS, rng)]
        if len(rows) < _FEWEST_ROWS:
            return []
        y, parts = self.codes[rows], 3 if unseen else 4 if len(rows) > 1000 else 5
        first, follows = np.unique(leaders(rows), return_inverse=True)
        # Few classes make a fit cheap and errors rare, so a second fold is affordable and needed.
        fewest, folds = 2 if len(np.unique(y)) <= 64 else 1, []
        for index in range(min(base.MAX_FOLDS, max(fewest, round(parts * QUERIES / len(rows))))):
            if index % parts == 0:
                seed = rng.integers(2**31)
            split = _class_fold if unseen else fold
            sides = split(y[first], index % parts, parts, np.random.default_rng(seed))
            fitted, held_out = (np.flatnonzero(np.isin(follows, side)) for side in sides)
            if min(map(len, sides)) > 1:
                targets = Classes(y[fitted]), Classes(y[held_out])
                folds.append(Fold(rows[fitted], rows[held_out], *targets, unseen))
        return folds


def _class_fold(
    y: np.ndarray, index: int, folds: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    classes = rng.permutation(np.unique(y))
    turned = np.roll(classes, index * len(classes) // folds)
    held_out = np.isin(y, turned[: max(2, len(classes) // folds)])
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)

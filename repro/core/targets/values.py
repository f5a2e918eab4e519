"""Numbers for each row: continuous targets, or a 0 or 1 for each of several labels.

Two rows are the more alike, the nearer their values are. With the values' squared distance t, at
a mean of ``max(2·threshold, 6)`` over all pairs, a pair counts as similar with the weight
``σ(threshold − t)`` and as dissimilar with the rest. So it costs least at a squared distance of t.
"""

from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit

from repro.core.metrics import nearest
from repro.core.targets.base import MAX_DIRECTIONS, SEARCH_ROWS, Goal
from repro.core.targets.labelled import Labelled
from repro.core.targets.losses import Loss, Term
from repro.ops._pairs.listed import pair_distances, pair_gradient
from repro.ops._threads import blocks

_PARTNERS = 32  # of each row in the loss; up to twice this many rows, all pairs count
_BLOCK_ROWS = 1024
_NEIGHBOURS = 5
_APART = 6.0


class Values(Labelled):
    open_ended = False

    def __init__(self, values: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.labels, self.weights = values, weights
        self._mean = np.average(values, axis=0, weights=weights)
        squares = np.sum((values - self._mean) ** 2, axis=1)
        self._variance = float(np.average(squares, weights=weights)) or 1.0
        self.natural_size = min(values.shape[1], MAX_DIRECTIONS)

    @classmethod
    def standardised(cls, values: np.ndarray, weights: np.ndarray | None) -> Self:
        """For columns in units of their own."""
        centred = values - np.average(values, axis=0, weights=weights)
        centred /= np.where(np.ptp(values, axis=0) > 0, np.abs(centred).max(axis=0), np.inf)
        spreads = np.sqrt(np.average(centred**2, axis=0, weights=weights))
        # Rounded, so that weights and copies of rows give the very same values.
        return cls(np.round(centred / np.where(spreads > 0, spreads, 1), 10), weights)

    def loss(self, threshold: float, blocks: list[np.ndarray] | None) -> Loss:
        """The divergence of each pair's odds from those of its values, which is 0 at its least."""
        parts: list = [slice(None)] if blocks is None else blocks
        scale = max(2 * threshold, _APART) / (2 * self._variance)
        pairs = {size: _partners(size) for size in {len(self.labels[rows]) for rows in parts}}

        def evaluate(rows: np.ndarray, Z: np.ndarray, n_jobs: int | None) -> tuple:
            own, masses = pairs[len(Z)], self._weights_of(rows)
            weights = np.ones(len(own)) if masses is None else (masses / masses.max())[own].prod(1)
            weights /= weights.sum() * len(parts)
            wanted = scale * pair_distances(self.labels[rows], own, n_jobs) - threshold
            found, apart = pair_distances(Z, own, n_jobs) - threshold, expit(wanted)
            costs = np.logaddexp(0, found) - np.logaddexp(0, wanted) - apart * (found - wanted)
            slopes = weights * (expit(found) - apart)
            return float(weights @ costs), pair_gradient(Z, own, slopes, n_jobs)

        return [Term(rows, partial(evaluate, rows)) for rows in parts]

    def floor(self, threshold: float) -> float:
        return 0.0

    def blocks(self, rng: np.random.Generator) -> list[np.ndarray]:
        order = rng.permutation(len(self.labels))
        return [np.sort(order[cut]) for cut in blocks(len(order), _BLOCK_ROWS)]

    def goal(self, size: int, rng: np.random.Generator) -> Goal:
        """The values or, if they have too many columns, their leading principal directions."""
        count, axes = max(size, MAX_DIRECTIONS), np.eye(self.labels.shape[1])
        if len(axes) > count:
            sample = self.labels[:: max(1, len(self.labels) // SEARCH_ROWS)] - self._mean
            axes = np.linalg.eigh(sample.T @ sample)[1][:, -count:]
        axes /= self._variance**0.5
        return Goal(lambda rows: (self.labels[rows] - self._mean) @ axes, 1.0)

    def scores(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None = None
    ) -> np.ndarray:
        """Each row's part of R², for the mean of five neighbours' values."""
        errors = np.sum(
            (self._neighbours(embedding, gallery).mean(axis=1) - self.labels) ** 2, axis=1
        )
        return 1 - errors / (gallery[0] if gallery else self)._variance

    def tamed(self, gains: np.ndarray) -> np.ndarray:
        """Squared errors have long tails."""
        return np.sign(gains) * np.sqrt(np.abs(gains))

    def _neighbours(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None
    ) -> np.ndarray:
        """The values of each row's nearest rows."""
        known, rows = gallery or (self, None)
        count = min(_NEIGHBOURS, len(known.labels) - 1)
        return known.labels[nearest(embedding, rows, count, n_jobs=1)[1]]


class LabelSets(Values):
    """A 0 or 1 for each of several labels."""

    def tamed(self, gains: np.ndarray) -> np.ndarray:
        return gains

    def scores(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None = None
    ) -> np.ndarray:
        """The mean F1 between a row's labels and each neighbour's: for one label, precision."""
        theirs, own = self._neighbours(embedding, gallery), self.labels[:, None]
        shared, counts = 2 * np.sum(theirs * own, axis=2), np.sum(theirs + own, axis=2)
        return np.where(counts > 0, shared / np.maximum(counts, 1), 1).mean(axis=1)


def _partners(n_rows: int) -> np.ndarray:
    """Pairs in which each row is equally often: near ones in one fixed, shuffled ring."""
    if n_rows <= 2 * _PARTNERS:
        return np.column_stack(np.triu_indices(n_rows, 1))
    ring = np.random.default_rng(0).permutation(n_rows)
    steps = range(1, _PARTNERS // 2 + 1)
    return np.vstack([np.column_stack([ring, np.roll(ring, step)]) for step in steps])

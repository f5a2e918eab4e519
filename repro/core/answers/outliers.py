"""How far a row lies from the known ones, by the standard of held-out rows that belong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from repro.core.answers.known import EMBEDDING, SPACES
from repro.core.answers.trials import Trial, pooled
from repro.core.metrics import Squares

_CLOSE = 0.1  # of the usual distance to the nearest row: nearer rows are as good as equal
# So are those within this share of the distance between any two rows. How tightly the embedding
# packs a class differs from fit to fit, so a held-out fit says nothing of it.
_BLUR = np.array([0.1, 0.001])
_SAMPLE = 128  # rows, for that distance
_QUANTILES = 401
_ROUNDING = 1e-3  # so that rows which score just as held-out ones did are not rejected


@dataclass(frozen=True, eq=False)
class OutlierScore:
    """Its input, ``squares``, is from each query to the nearest row of each class in each space.

    That has the shape (spaces, queries, classes). Rows without classes are all of one.
    """

    _state: ClassVar = ("floors", "means", "deviations", "radii", "held_out")
    floors: np.ndarray  # for each space: added to every squared distance
    means: np.ndarray  # of the distance to the nearest known row
    deviations: np.ndarray
    radii: np.ndarray  # for each space and class: the unit of distance, so that diffuse ones pass
    held_out: np.ndarray  # scores, or their quantiles

    @classmethod
    def fit(
        cls, trials: Sequence[Trial], squares: np.ndarray, classes: np.ndarray, unseen: bool
    ) -> Self:
        """Only the input counts, unless the rows are ``unseen`` by the metric."""
        weights, typical = pooled(trials)[1], np.array([_typical(trials, each) for each in SPACES])
        least = _BLUR**2 * np.where(typical > 0, typical, 1)
        floors = np.maximum(_CLOSE**2 * np.median(squares.min(axis=2), axis=1), least)
        distances = np.sqrt(squares + floors[:, None, None])
        own = distances[:, np.arange(len(classes)), classes]
        radii = np.array([_radii(each, classes, squares.shape[2]) for each in own])
        nearest = (distances / radii[:, None]).min(axis=2)
        means = np.average(nearest, 1, weights)
        deviations = np.sqrt(np.average((nearest - means[:, None]) ** 2, 1, weights) + floors)
        if not unseen:
            deviations[EMBEDDING] = np.inf
        found = cls(floors, means, deviations, radii, np.zeros(0))
        scores = found.scores(squares)
        order = np.argsort(scores)
        ranks = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        quantiles = np.interp(np.linspace(0, 1, _QUANTILES), ranks, scores[order])
        return replace(found, held_out=(quantiles - _ROUNDING).astype(np.float32))

    def excess(self, space: int, squares: np.ndarray, classes: Any) -> np.ndarray:
        """The deviations by which each query lies further off in one space than is usual."""
        distances = np.sqrt(squares + self.floors[space]) / self.radii[space, classes]
        return (distances.min(axis=1) - self.means[space]) / self.deviations[space]

    def scores(self, squares: np.ndarray, classes: Any = slice(None)) -> np.ndarray:
        return -np.mean([self.excess(space, squares[space], classes) for space in SPACES], axis=0)

    def threshold(self, share: float) -> float:
        return float(np.quantile(self.held_out, share))


def _typical(trials: Sequence[Trial], space: int) -> float:
    """The usual squared distance between two rows."""

    def of(trial: Trial) -> float:
        rows = np.flatnonzero(trial.known.weights)
        points = (trial.known.embedding, trial.known.inputs)[space][
            rows[:: len(rows) // _SAMPLE + 1]
        ]
        asked = trial.asked.within(space)[:: len(trial.labels) // _SAMPLE + 1]
        return float(np.median(Squares(points)(asked, 1).mean(axis=1)))

    return float(np.mean([of(trial) for trial in trials]))


def _radii(distances: np.ndarray, classes: np.ndarray, n_classes: int) -> np.ndarray:
    """How far each class's rows lie from a classmate, over what is usual.

    The classes' mean logarithms are drawn together by as much as chance explains of their spread.
    No radius is below 1, since a tight class needs no help to pass.
    """
    found = np.isfinite(distances)
    logs, classes = np.log(distances[found]), classes[found]
    counts = np.bincount(classes, minlength=n_classes)
    means = np.bincount(classes, logs - logs.mean(), n_classes) / np.maximum(counts, 1)
    within = np.sum((logs - logs.mean() - means[classes]) ** 2) / max(
        1, np.sum(counts[counts > 0] - 1)
    )
    between = np.mean(means[counts > 0] ** 2 - within / counts[counts > 0])
    if between <= 1e-12:
        return np.ones(n_classes)
    return np.exp(np.maximum(means, 0) * counts * between / (counts * between + within + 1e-12))

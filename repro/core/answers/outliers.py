"""How far a row lies from the known ones, by the standard of held-out rows that belong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import bdtrc

from repro.core.answers.known import EMBEDDING, SPACES
from repro.core.answers.trials import Trial
from repro.core.metrics import Squares

_CLOSE = 0.1  # of the usual distance to the nearest row: nearer rows are as good as equal
# So are those within this share of the distance between any two rows. How tightly the embedding
# packs a class differs from fit to fit, so a held-out fit says nothing of it.
_BLUR = np.array([0.1, 0.001])
_SAMPLE = 128  # rows, for that distance
_SHARE = 0.05  # the rejection rate at which classes are made to lose alike
_TOLERATED = 0.07  # for a class that lost more than chance explains
_FALSE_ALARMS = 0.25  # the classes, in all, that would seem to by chance
_WIDENING, _ROUNDS = 1.2, 24
_PRIOR_ROWS = 5  # that the variance within all classes counts for, in that of one
_QUANTILES = 401
_ROUNDING = 1e-3  # so that rows which score just as held-out ones did are not rejected


@dataclass(frozen=True, eq=False)
class OutlierScore:
    """Distances are in units of a radius: the mean of the classes', by the row's probabilities.

    So a rare class, whose rows lie far apart, is not rejected for that. ``squares`` are those to
    the nearest known row, in the shape (spaces, queries). Rows without classes are all of one.
    """

    _state: ClassVar = ("floors", "means", "deviations", "radii", "held_out")
    floors: np.ndarray  # for each space: added to every squared distance
    means: np.ndarray  # of the distance to the nearest known row
    deviations: np.ndarray
    radii: np.ndarray  # for each space and class
    held_out: np.ndarray  # scores, or their quantiles

    @classmethod
    def fit(
        cls,
        squares: np.ndarray,
        floors: np.ndarray,
        classes: np.ndarray,
        chances: np.ndarray,
        weights: np.ndarray,
        unseen: bool,
    ) -> Self:
        """From held-out rows. Only the input counts, unless they are ``unseen`` by the metric."""
        distances, counts = (
            np.sqrt(squares + floors[:, None]),
            np.bincount(classes, None, chances.shape[1]),
        )
        radii = np.array([_radii(each, classes, counts) for each in distances])
        unfair = np.zeros(len(counts), bool)
        for _ in range(_ROUNDS):
            relative = distances / (radii @ chances.T)
            means = np.average(relative, 1, weights)
            deviations = np.sqrt(np.average((relative - means[:, None]) ** 2, 1, weights) + floors)
            deviations[EMBEDDING] = deviations[EMBEDDING] if unseen else np.inf
            scores = -np.mean((relative - means[:, None]) / deviations[:, None], axis=0)
            found = cls(floors, means, deviations, radii, _quantiles(scores, weights) - _ROUNDING)
            lost = np.bincount(classes, scores < found.threshold(_SHARE), len(counts))
            unfair |= bdtrc(lost - 1, counts, _SHARE) < _FALSE_ALARMS / len(counts)
            if len(counts) == 1 or not (wider := unfair & (lost > _TOLERATED * counts)).any():
                break
            radii = radii * np.where(wider, _WIDENING, 1)
        return found

    def excess(self, space: int, squares: np.ndarray, chances: np.ndarray | None) -> np.ndarray:
        """The deviations by which each query lies further off in one space than is usual."""
        radius = 1 if chances is None else chances @ self.radii[space]
        distances = np.sqrt(squares + self.floors[space]) / radius
        return (distances - self.means[space]) / self.deviations[space]

    def scores(self, squares: Sequence[np.ndarray], chances: np.ndarray | None) -> np.ndarray:
        return -np.mean([self.excess(space, squares[space], chances) for space in SPACES], axis=0)

    def threshold(self, share: float) -> float:
        return float(np.quantile(self.held_out, share))


def floors_of(trials: Sequence[Trial], squares: np.ndarray) -> np.ndarray:
    """For each space, the squared distance below which rows are as good as equal."""
    typical = np.array([_typical(trials, space) for space in SPACES])
    least = _BLUR**2 * np.where(typical > 0, typical, 1)
    return np.maximum(_CLOSE**2 * np.median(squares, axis=1), least)


def _quantiles(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(scores)
    ranks = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return np.interp(np.linspace(0, 1, _QUANTILES), ranks, scores[order]).astype(np.float32)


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


def _radii(distances: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How far each class's rows reach from the known ones, over what is usual, and at least 1.

    The reach is a deviation above the mean logarithm. The classes' reaches are drawn together by
    as much as chance explains of their differences.
    """
    logs, present, counts = np.log(distances), counts > 0, np.maximum(counts, 1)
    means = np.bincount(classes, logs, len(counts)) / counts
    squares = np.bincount(classes, (logs - means[classes]) ** 2, len(counts))
    within = squares.sum() / max(1, np.sum(counts - 1))
    variances = (squares + _PRIOR_ROWS * within) / (counts - 1 + _PRIOR_ROWS)
    reaches = present * (means + np.sqrt(variances) - logs.mean() - np.sqrt(within))
    noises = 1.5 * within / counts + 1e-12  # the variance of a mean plus a deviation
    between = max(0, np.mean((reaches**2 - noises)[present]))
    return np.exp(np.maximum(reaches, 0) * between / (between + noises))

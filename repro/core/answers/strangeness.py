"""How far a row lies from the known ones, by the standard of held-out rows that belong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from repro.core.answers.known import Rows, Trial, squared_distances
from repro.core.features.kernels import Matrix

_CLOSE = 0.1  # of the usual distance to the nearest row: nearer rows are as good as equal
# So are those within this share of the distance between any two rows. How tightly the embedding
# packs a class differs from fit to fit, so a held-out fit says nothing of it.
_BLUR = np.array([0.1, 0.001])


@dataclass(frozen=True)
class Strangeness:
    """Each array has an entry for the embedding, and one for the input."""

    _state: ClassVar = ("floors", "means", "deviations")
    floors: np.ndarray  # added to every squared distance
    means: np.ndarray  # of the distance to the nearest known row
    deviations: np.ndarray

    @classmethod
    def fit(cls, trials: Sequence[Trial]) -> tuple[Self, np.ndarray]:
        """Also the held-out rows' scores."""
        nearest, typical = [], np.zeros(2)
        for known, asked in trials:
            squares = _squares(known, asked.embedding, asked.inputs)
            nearest.append(squares.min(axis=2).T)
            typical += np.median(squares.mean(axis=2), axis=1) / len(trials)
        least = _BLUR**2 * np.where(typical > 0, typical, 1)
        floors = np.maximum(_CLOSE**2 * np.median(np.vstack(nearest), axis=0), least)
        distances = np.sqrt(np.vstack(nearest) + floors)
        means, deviations = distances.mean(axis=0), np.sqrt(distances.var(axis=0) + floors)
        return cls(floors, means, deviations), -np.mean((distances - means) / deviations, axis=1)

    def of(self, known: Rows, Z: np.ndarray, X: Matrix) -> np.ndarray:
        """For each query and space, the deviations by which it lies further off than is usual."""
        distances = np.sqrt(_squares(known, Z, X).min(axis=2).T + self.floors)
        return (distances - self.means) / self.deviations

    def scores(self, known: Rows, Z: np.ndarray, X: Matrix) -> np.ndarray:
        return -self.of(known, Z, X).mean(axis=1)


def _squares(known: Rows, Z: np.ndarray, X: Matrix) -> np.ndarray:
    return np.array([squared_distances(Z, known.embedding), squared_distances(X, known.inputs)])

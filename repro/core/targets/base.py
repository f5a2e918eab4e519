"""What a fit asks of its supervision. No code outside a target asks which kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from repro.core.targets.losses import Curvature, Evaluate, Loss

SEARCH_ROWS = 4000
MAX_DIRECTIONS = 256  # of a goal


@dataclass(frozen=True)
class Goal:
    """An embedding to regress onto, up to its scale."""

    values: Callable[[Any], np.ndarray]  # of some rows; over all rows, their mean is zero
    variance: float  # in all, when dissimilar rows lie at a squared distance of 2

    def loss(self, rows: np.ndarray, found: np.ndarray, shares: np.ndarray) -> float:
        """How far ``found`` is from these rows' values: a smooth mean, weighted by ``shares``."""
        return float(shares @ np.sum((found - self.values(rows)) ** 2, axis=1))


class Target(ABC):
    has_goal: ClassVar[bool] = False
    calibrates: ClassVar[bool] = False  # it needs folds even if there is nothing to choose
    open_ended: bool = True  # new rows may be of kinds that it says nothing about
    natural_size: int = 32  # about how many functions it takes
    weights: np.ndarray | None = None  # how many times each row counts; all are positive

    @abstractmethod
    def loss(self, threshold: float, blocks: list[np.ndarray] | None) -> Loss:
        """The loss on an embedding: one term, or one for each of ``blocks``."""

    @abstractmethod
    def folds(
        self,
        rows: np.ndarray,
        leaders: np.ndarray,
        count: int,
        unseen: bool,
        rng: np.random.Generator,
    ) -> list["Fold"]:
        """About ``count`` folds of at most ``SEARCH_ROWS`` of these rows; none if they are too few.

        Each row goes to the side of its leader. With ``unseen``, whole classes are held out.
        """

    @abstractmethod
    def scores(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None = None
    ) -> np.ndarray:
        """A score for each held-out row or pair, higher for better, beside the fitted rows."""

    def tamed(self, gains: np.ndarray) -> np.ndarray:
        """Differences in ``scores``, on a scale where a few rows cannot make all the noise."""
        return gains

    def relative_weights(self) -> np.ndarray | None:
        """The rows' weights at a mean of 1, unless they are equal."""
        if self.weights is None or not np.ptp(self.weights):
            return None
        return self.weights / self.weights.mean()

    def floor(self, threshold: float) -> float:
        """What the loss cannot go below: similar pairs at no distance, and the others far apart."""
        return float(np.logaddexp(0, -threshold)) / 2

    def curvature(self) -> Curvature | None:
        """Of the loss without a threshold; None if it has no such form."""
        return None

    def goal(self, size: int, rng: np.random.Generator) -> Goal | None:
        """What the start of ``size`` functions regresses onto; None for principal directions."""
        return None

    def blocks(self, rng: np.random.Generator) -> list[np.ndarray] | None:
        """Sets of rows that the loss can take one at a time, where there are too many for one."""
        return None

    @property
    def row_labels(self) -> np.ndarray | None:
        """A value, or a row of values, for each row; None if it is not about single rows."""
        return None

    def take(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Where it has ``row_labels``: the target of these rows, perhaps with other weights."""
        raise NotImplementedError

    def dealt(
        self, rows: np.ndarray, leaders: np.ndarray, count: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """Where it has ``row_labels``: these rows in at most ``count`` like parts."""
        raise NotImplementedError

    def reserved(self, leaders: np.ndarray, rng: np.random.Generator) -> "Fold | None":
        """One fold that fits nearly all rows, if it has such."""
        return None

    def thinned(self, fold: "Fold", size: int, rng: np.random.Generator) -> "Fold":
        """A ``reserved`` fold, with about this many of its fitted rows to search among."""
        raise NotImplementedError

    def calibration(self, folds: list[tuple["Fold", tuple]]) -> tuple[float, ...] | None:
        """What it takes to judge a pair by its distance, from folds and their embeddings."""
        return None

    # What a linear map is fitted by, where there is no goal.

    def linear_loss(self, threshold: float) -> Evaluate:
        return self.loss(threshold, None)[0].evaluate

    def midpoint(self, embedding: np.ndarray) -> float:
        """The threshold that suits this embedding."""
        return 0.0

    @property
    def n_judged(self) -> int:
        """About how many independent terms the loss has."""
        raise NotImplementedError


@dataclass(frozen=True)
class Fold:
    fitted: np.ndarray  # row indices
    held_out: np.ndarray
    target: Target  # of the fitted rows
    truth: Target  # of the held-out rows
    unseen: bool = False  # nothing that is held out has its like among the fitted rows
    clusters: np.ndarray | None = None  # scores that share a number here are not independent
    part: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # all that go with held_out

    @property
    def weights(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        return self.target.weights, self.truth.weights

    def scores(self, fitted: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """Their plain mean is the weighted one."""
        scores = self.truth.scores(held_out, None if self.unseen else (self.target, fitted))
        weights = self.truth.relative_weights()
        return scores if weights is None else scores * weights

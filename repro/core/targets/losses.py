"""The form of a loss on an embedding Z, and KDML's loss on listed pairs.

A pair at squared distance d with sign s (+1 similar, −1 dissimilar) costs
``softplus(s·(d − threshold))``, and the pairs of each sign weigh ½ in all.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from repro.ops._pairs.listed import pair_distances, pair_gradient
from repro.ops._pairs.loss import balanced_weights

Evaluate = Callable[[np.ndarray, int | None], tuple[float, np.ndarray]]


class Term(NamedTuple):
    """A part of a loss that reads only these rows: (their Z, n_jobs) to a value and a gradient."""

    rows: slice | np.ndarray
    evaluate: Evaluate


Loss = list[Term]  # a sum of terms that share no row


class Curvature(NamedTuple):
    """A loss's rough Hessian near a solution: each row is pulled to the mean of its group."""

    groups: np.ndarray  # for each row, from 0 without gaps
    stiffness: np.ndarray  # for each group


def pair_weights(similar: np.ndarray) -> np.ndarray:
    """Each listed pair's weight, such that the similar and the dissimilar ones each weigh ½."""
    return np.where(similar, *balanced_weights(int(similar.sum()), int((~similar).sum())))


def pair_loss(pairs: np.ndarray, similar: np.ndarray, threshold: float) -> Loss:
    """The loss on the listed pairs of row indices."""
    signs, weights = np.where(similar, 1.0, -1.0), pair_weights(similar)

    def evaluate(Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
        margins = signs * (pair_distances(Z, pairs, n_jobs) - threshold)
        slopes = weights * signs * expit(margins)
        return float(weights @ np.logaddexp(0, margins)), pair_gradient(Z, pairs, slopes, n_jobs)

    return [Term(slice(None), evaluate)]

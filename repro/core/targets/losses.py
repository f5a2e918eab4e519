"""KDML's loss on an embedding Z, for all pairs, for blocks of pairs, and for listed pairs.

A pair at squared distance d with sign s (+1 similar, −1 dissimilar) costs
``softplus(s·(d − threshold))``, and the pairs of each sign weigh ½ in all.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from repro.core.sampling import class_order
from repro.ops._pairs.listed import pair_distances, pair_gradient
from repro.ops._pairs.loss import all_pairs_loss, balanced_weights, count_pairs
from repro.ops._threads import blocks

_RUN = 8


class Term(NamedTuple):
    """A part of a loss that reads only these rows: (their Z, n_jobs) to a value and a gradient."""

    rows: slice | np.ndarray
    evaluate: Callable[[np.ndarray, int | None], tuple[float, np.ndarray]]


Loss = list[Term]  # a sum of terms that share no row


def label_loss(codes: np.ndarray, threshold: float, groups: list[np.ndarray] | None = None) -> Loss:
    """The loss on all pairs of rows, or only on those that lie within one of ``groups``."""
    parts: list = [slice(None)] if groups is None else groups
    weights = balanced_weights(*np.sum([count_pairs(codes[rows]) for rows in parts], axis=0))

    def evaluate(own: np.ndarray, Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
        return all_pairs_loss(Z, own, weights, threshold, n_jobs)

    return [Term(rows, partial(evaluate, codes[rows])) for rows in parts]


def pair_groups(codes: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Deal the rows into groups, in short runs of one class so that rare classes keep pairs."""
    by_class = class_order(codes, rng)
    runs = np.arange(len(codes)) // _RUN
    order = by_class[np.argsort(rng.permutation(runs[-1] + 1)[runs], kind="stable")]
    return [np.sort(order[cut]) for cut in blocks(len(codes), size)]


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

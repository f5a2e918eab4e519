"""Samples of labelled pairs, and sums over pairs."""

import numpy as np

from repro.core.solvers.preconditioners import indicators
from repro.ops._pairs.listed import pair_gradient
from repro.ops._pairs.loss import count_pairs
from repro.ops._pairs.margins import BAND
from repro.ops._products import matmul
from repro.ops._threads import blocks

_PANEL = 256


def sample_pairs(
    codes: np.ndarray, count: int, similar: bool, rng: np.random.Generator
) -> np.ndarray:
    """``count`` distinct pairs of one kind, drawn uniformly; all of them if there are no more."""
    order, places = class_order(codes), np.arange(len(codes))
    changes = np.flatnonzero(np.diff(codes[order], append=-1)) + 1
    class_ends = np.repeat(changes, np.diff(changes, prepend=0))
    # The partners of the row at each place are the places from `starts` on.
    starts = places + 1 if similar else class_ends
    partners = (class_ends if similar else len(codes)) - starts
    ends = np.cumsum(partners)
    drawn = rng.choice(ends[-1], min(count, ends[-1]), replace=False)
    left = np.searchsorted(ends, drawn, side="right")
    return order[np.column_stack([left, starts[left] + drawn - (ends - partners)[left]])]


def signed_pairs(
    codes: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to half of ``count`` pairs of each kind, shuffled, and their signs (+1 is similar)."""
    kinds = [sample_pairs(codes, -(-count // 2), similar, rng) for similar in (True, False)]
    signs = np.repeat([1.0, -1.0], [len(kind) for kind in kinds])
    order = rng.permutation(len(signs))
    return np.vstack(kinds)[order], signs[order]


def cache_order(pairs: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """An order of the pairs in which a few hundred rows at a time serve many of them."""
    places = np.argsort(class_order(codes))
    return np.argsort(places[pairs[:, 1]] // BAND * len(codes) + places[pairs[:, 0]], kind="stable")


def class_order(codes: np.ndarray) -> np.ndarray:
    """The rows by class. Classes go by first appearance, so that renaming them changes nothing."""
    _, firsts, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(firsts[inverse], kind="stable")


def mean_scatters(coordinates: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of ``vv'`` over all similar and over all dissimilar pairs' differences v."""
    n_rows, sizes = len(codes), np.bincount(codes)
    shares, roots = (
        each[codes].astype(coordinates.dtype) for each in (1 / sizes.clip(1), sizes**0.5)
    )
    within = (coordinates - (indicators(codes, shares) @ coordinates)[codes]) * roots[:, None]
    overall = coordinates - coordinates.mean(axis=0)
    similar, total = ((rows.T @ rows).astype(float) for rows in (within, overall))
    n_similar, n_dissimilar = count_pairs(codes)
    return similar / n_similar, (n_rows * total - similar) / n_dissimilar


def weighted_scatter(
    coordinates: np.ndarray, pairs: np.ndarray, weights: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """``Σ_p weights_p·v_p v_p'``, in time linear in the number of pairs."""
    used = np.flatnonzero(weights != 0)
    pairs, slopes = pairs.take(used, axis=0), weights[used] / 2
    lower = np.zeros((coordinates.shape[1],) * 2, coordinates.dtype)
    for cut in blocks(len(lower), _PANEL):  # which skips the upper half, and stays in cache
        pulls = pair_gradient(coordinates[:, cut], pairs, slopes, n_jobs)
        lower[cut.start :, cut] = matmul(coordinates[:, cut.start :].T, pulls, n_jobs)
    return np.tril(lower) + np.tril(lower, -1).T


def relative_ridge(scatter: np.ndarray, alpha: float) -> np.ndarray:
    """The identity, times ``alpha`` times the mean eigenvalue of ``scatter``."""
    return alpha * (np.trace(scatter) / len(scatter) or 1.0) * np.eye(len(scatter))

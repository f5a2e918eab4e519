"""Retrieval scores. None of them holds a matrix of all distances."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from repro.core.labels import shared_codes
from repro.ops._arrays import as_floats, robust_center
from repro.ops._distances import Distances, unit_scale
from repro.ops._labels import classes_and_codes
from repro.ops._neighbors import search
from repro.ops._squares import Squares as Squares
from repro.ops._threads import blocks, ordered_map

Codes = tuple[np.ndarray, np.ndarray]
NEGLIGIBLE = 1e-6  # a length in an embedding whose margins are near 1
_CHUNK_VALUES = 2**21


def precision_at_k(
    Z: ArrayLike,
    y: ArrayLike,
    gallery: ArrayLike | None = None,
    gallery_labels: ArrayLike | None = None,
    k: int = 10,
    *,
    n_jobs: int | None = None,
) -> float:
    """The fraction of each query's k nearest gallery rows that share its label, averaged.

    Rows that tie for the last places count by their share, so their order does not matter.

    Parameters
    ----------
    Z : array-like of shape (n_queries, n_components)
        The embedded queries.
    y : array-like of shape (n_queries,)
        Their labels.
    gallery : array-like of shape (n_rows, n_components) or None, default=None
        The embedded rows to search. With None, each query searches among the others.
    gallery_labels : array-like of shape (n_rows,) or None, default=None
        Their labels, of a kind that can be compared with ``y``.
    k : int, default=10
        The number of neighbours.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Returns
    -------
    score : float
        From 0 to 1.

    Examples
    --------
    >>> from repro import precision_at_k
    >>> precision_at_k([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"], k=2)
    0.5
    """
    return float(precision_per_query(Z, y, gallery, gallery_labels, k, n_jobs=n_jobs).mean())


def precision_per_query(
    Z: ArrayLike,
    y: ArrayLike,
    gallery: ArrayLike | None = None,
    gallery_labels: ArrayLike | None = None,
    k: int = 10,
    *,
    n_jobs: int | None = None,
) -> np.ndarray:
    sure, places, tied, tied_matches = _count_matches(Z, y, gallery, gallery_labels, k, n_jobs)
    return (sure + places * tied_matches / tied) / k


def recall_at_k(
    Z: ArrayLike,
    y: ArrayLike,
    gallery: ArrayLike | None = None,
    gallery_labels: ArrayLike | None = None,
    k: int = 10,
    *,
    n_jobs: int | None = None,
) -> float:
    """The fraction of queries with at least one row of their label among their k nearest.

    This is the Recall@k of metric learning. Ties count as in ``precision_at_k``.

    Parameters
    ----------
    Z : array-like of shape (n_queries, n_components)
        The embedded queries.
    y : array-like of shape (n_queries,)
        Their labels.
    gallery : array-like of shape (n_rows, n_components) or None, default=None
        The embedded rows to search. With None, each query searches among the others.
    gallery_labels : array-like of shape (n_rows,) or None, default=None
        Their labels, of a kind that can be compared with ``y``.
    k : int, default=10
        The number of neighbours.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Returns
    -------
    score : float
        From 0 to 1.

    Examples
    --------
    >>> from repro import recall_at_k
    >>> recall_at_k([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"], k=2)
    1.0
    """
    sure, places, tied, tied_matches = _count_matches(Z, y, gallery, gallery_labels, k, n_jobs)
    missed = (sure == 0).astype(float)
    for drawn in range(places.max()):  # the chance that no tied match is drawn
        others = np.maximum(tied - tied_matches - drawn, 0) / np.maximum(tied - drawn, 1)
        missed *= np.where(drawn < places, others, 1)
    return float(1 - missed.mean())


def map_at_r(
    Z: ArrayLike,
    y: ArrayLike,
    gallery: ArrayLike | None = None,
    gallery_labels: ArrayLike | None = None,
    *,
    n_jobs: int | None = None,
) -> float:
    """Mean average precision over the first R places, where R gallery rows share the label.

    Queries with R = 0 are left out, and ties fall in a fixed shuffled order.

    Parameters
    ----------
    Z : array-like of shape (n_queries, n_components)
        The embedded queries.
    y : array-like of shape (n_queries,)
        Their labels.
    gallery : array-like of shape (n_rows, n_components) or None, default=None
        The embedded rows to search. With None, each query searches among the others.
    gallery_labels : array-like of shape (n_rows,) or None, default=None
        Their labels, of a kind that can be compared with ``y``.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Returns
    -------
    score : float
        From 0 to 1.

    Examples
    --------
    >>> from repro import map_at_r
    >>> map_at_r([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
    1.0
    """
    queries, rows = _embeddings(Z, gallery, 1)
    query_codes, row_codes = _codes(y, gallery_labels, queries, rows)
    searched = queries if rows is None else rows
    order = np.random.default_rng(0).permutation(len(searched))
    place, row_codes = np.argsort(order), row_codes[order]
    distances = Distances(searched[order], n_jobs)
    relevant = np.bincount(row_codes, minlength=query_codes.max() + 1)[query_codes] - (rows is None)
    if not relevant.any():
        raise ValueError("no query has a row of its own label to find")

    def total(cut: slice) -> float:
        scores = distances.scores(queries[cut], place[cut] if rows is None else None)[0]
        R = relevant[cut, None]
        depth = max(1, R.max())
        top = np.sort(np.argpartition(scores, depth - 1, axis=1)[:, :depth], axis=1)
        ranks = np.argsort(np.take_along_axis(scores, top, 1), axis=1, kind="stable")
        hits = row_codes[np.take_along_axis(top, ranks, 1)] == query_codes[cut, None]
        hits &= np.arange(depth) < R
        return float(np.sum(hits * hits.cumsum(1) / np.arange(1, depth + 1) / np.maximum(R, 1)))

    cuts = blocks(len(queries), max(1, _CHUNK_VALUES // len(searched)))
    return sum(ordered_map(total, cuts, n_jobs)) / int(np.count_nonzero(relevant))


def nearest(
    Z: ArrayLike, gallery: ArrayLike | None = None, k: int = 10, *, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Euclidean distances to, and indices of, each query's k nearest rows, nearest first."""
    queries, rows = _embeddings(Z, gallery, k)
    indices = search(queries, rows, int(k), n_jobs=n_jobs).indices
    searched, distances = queries if rows is None else rows, np.empty(indices.shape)
    scale = unit_scale(searched, robust_center(searched))
    for cut in blocks(len(queries), max(1, _CHUNK_VALUES // max(1, int(k) * queries.shape[1]))):
        differences = searched[indices[cut]] - queries[cut, None].astype(float)
        distances[cut] = np.linalg.norm(differences * scale, axis=2) / scale
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


def unit_rows(Z: np.ndarray, noise: float = NEGLIGIBLE) -> np.ndarray:
    """Each row scaled to unit length. One no longer than ``noise`` has no direction, and is 0."""
    lengths = np.linalg.norm(Z, axis=1, keepdims=True)
    return Z / np.where(lengths > noise, lengths, np.inf)


def _count_matches(
    Z: Any, y: Any, gallery: Any, gallery_labels: Any, k: int, n_jobs: int | None
) -> tuple[np.ndarray, ...]:
    """Matches nearer than the k-th row; places left; rows tied for those; matches among them."""
    queries, rows = _embeddings(Z, gallery, k)
    codes = _codes(y, gallery_labels, queries, rows)
    found = search(queries, rows, int(k), codes, n_jobs)
    matches = codes[1][found.indices] == codes[0][:, None]
    last = found.scores == found.scores[:, -1:]
    places = last.sum(axis=1)
    tied_matches = (matches & last).sum(axis=1) + found.tied_matches
    return (matches & ~last).sum(axis=1), places, places + found.ties, tied_matches


def _embeddings(Z: Any, gallery: Any, k: int) -> tuple[np.ndarray, np.ndarray | None]:
    rows = None
    Z, gallery = (each.toarray() if issparse(each) else each for each in (Z, gallery))
    if gallery is None:
        (queries,) = as_floats(Z=Z)
    else:
        queries, rows = as_floats(Z=Z, gallery=gallery)
        if queries.shape[1] != rows.shape[1]:
            raise ValueError(f"Z has {queries.shape[1]} columns, but the gallery {rows.shape[1]}")
    if not len(queries):
        raise ValueError("Z has no rows")
    available = len(queries) - 1 if rows is None else len(rows)
    if not isinstance(k, Integral) or not 1 <= k <= available:
        raise ValueError(f"k must be an integer from 1 to {available}, the rows to search, not {k}")
    return queries, rows


def _codes(y: Any, gallery_labels: Any, queries: np.ndarray, rows: np.ndarray | None) -> Codes:
    if (rows is None) != (gallery_labels is None):
        raise ValueError("give both gallery and gallery_labels, or neither")
    if rows is not None:
        return shared_codes(y, len(queries), gallery_labels, len(rows))
    own = classes_and_codes(y, len(queries))[1]
    return own, own

"""Exact nearest neighbours in bounded memory, with an account of ties."""

from typing import NamedTuple

import numpy as np

from repro.ops._distances import NEAR, Distances
from repro.ops._jit import kernel
from repro.ops._threads import blocks, for_each

_QUERIES, _GALLERY, _RUN = 192, 512, 64
_REDONE_VALUES = 2**21


class Neighbors(NamedTuple):
    """For each query, its k nearest gallery rows, and those left out that tie with the k-th."""

    indices: np.ndarray
    scores: np.ndarray  # ascending; squared distances less a constant for each query
    ties: np.ndarray
    tied_matches: np.ndarray  # how many of the ties share the query's label


def search(
    Z: np.ndarray,
    gallery: np.ndarray | None,
    k: int,
    codes: tuple[np.ndarray, np.ndarray] | None = None,
    n_jobs: int | None = None,
) -> Neighbors:
    """Search ``gallery``, or without one the other rows of ``Z``. Callers check k."""
    distances = Distances(Z if gallery is None else gallery, n_jobs)
    rows, norms = distances.rows, distances.norms
    query_codes, row_codes = codes or (np.zeros(len(Z), np.int32), np.zeros(len(rows), np.int32))
    own = np.arange(len(Z)) if gallery is None else np.full(len(Z), -1)
    found = _none_yet(len(Z), k + 1, Z.dtype)  # the runner-up shows whether the k-th is sure

    def scan(cut: slice) -> None:
        queries, lengths = distances.queries(Z[cut])
        state = tuple(array[cut] for array in found)
        for part in blocks(len(rows), _GALLERY):
            products = queries @ rows[part].T
            _merge(products, norms[part], part.start, own[cut], query_codes[cut], row_codes, state)
        _sort(*state[:2])
        last, runner_up = found.scores[cut, k - 1 :].T
        close = runner_up <= last + 32 * np.finfo(Z.dtype).eps * lengths
        doubtful = cut.start + np.flatnonzero(close & (last < (NEAR[Z.itemsize] - 1) * lengths))
        for some in blocks(len(doubtful), max(1, _REDONE_VALUES // len(rows))):
            redo(doubtful[some])

    def redo(asked: np.ndarray) -> None:
        scores, state = distances.scores(Z[asked])[0], _none_yet(len(asked), k + 1, Z.dtype)
        _merge(
            scores, np.zeros_like(norms), 0, own[asked], query_codes[asked], row_codes, (*state,)
        )
        _sort(*state[:2])
        for array, redone in zip(found, state, strict=True):
            array[asked] = redone

    for_each(scan, blocks(len(Z), _QUERIES), n_jobs)
    tied = found.scores[:, k] == found.scores[:, k - 1]
    tied_matches = found.tied_matches + (row_codes[found.indices[:, k]] == query_codes)
    return Neighbors(
        found.indices[:, :k], found.scores[:, :k], tied * (found.ties + 1), tied * tied_matches
    )


def _none_yet(n_queries: int, k: int, dtype: np.dtype) -> Neighbors:
    lists = np.zeros((n_queries, k), np.int64), np.full((n_queries, k), np.inf, dtype)
    return Neighbors(*lists, np.zeros(n_queries, np.int64), np.zeros(n_queries, np.int64))


@kernel
def _merge(
    products: np.ndarray,
    norms: np.ndarray,
    first: int,
    own: np.ndarray,
    query_codes: np.ndarray,
    row_codes: np.ndarray,
    state: tuple,
) -> None:
    """Merge a tile into each query's heap, worst first. Query i is gallery row ``own[i]``."""
    indices, scores, ties, tied_matches = state
    for i in range(len(products)):
        row, best, where = products[i], scores[i], indices[i]
        worst = best[0]
        # Almost no tile improves a list, and almost no run within one: ask in vector loops.
        if not _any_within(row, norms, 0, len(row), worst):
            continue
        for start in range(0, len(row), _RUN):
            stop = min(start + _RUN, len(row))
            if not _any_within(row, norms, start, stop, worst):
                continue
            for j in range(start, stop):
                score, left_out = row[j] + norms[j], first + j
                if score > worst or left_out == own[i]:
                    continue
                if score < worst:
                    left_out = where[0]
                    _replace_root(where, best, len(best), first + j, score)
                    if best[0] < worst:
                        worst, ties[i], tied_matches[i] = best[0], 0, 0
                        continue
                ties[i] += 1
                tied_matches[i] += row_codes[left_out] == query_codes[i]


@kernel
def _replace_root(where: np.ndarray, best: np.ndarray, size: int, index: int, score: float) -> None:
    """Of equal scores, that of the later row is the worse."""
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size and (best[child + 1], where[child + 1]) > (best[child], where[child]):
            child += 1
        if (best[child], where[child]) <= (score, index):
            break
        best[slot], where[slot], slot = best[child], where[child], child
    best[slot], where[slot] = score, index


@kernel
def _sort(indices: np.ndarray, scores: np.ndarray) -> None:
    """Turn each heap into an ascending list."""
    for i in range(len(scores)):
        where, best = indices[i], scores[i]
        for size in range(len(best) - 1, 0, -1):
            index, score = where[size], best[size]
            where[size], best[size] = where[0], best[0]
            _replace_root(where, best, size, index, score)


@kernel
def _any_within(row: np.ndarray, norms: np.ndarray, start: int, stop: int, worst: float) -> bool:
    found = False
    for j in range(np.uint64(start), np.uint64(stop)):  # unsigned: no wrap-around test
        found |= row[j] + norms[j] <= worst
    return found

"""Exact nearest neighbours in bounded memory, with an account of ties."""

from typing import Any, NamedTuple

import numpy as np

from repro.ops._distances import NEAR, Distances
from repro.ops._jit import kernel
from repro.ops._threads import blocks, for_each
from repro.ops._tiles.product import Operand, Step, run
from repro.ops._tiles.tile import Tile

Codes = tuple[np.ndarray, np.ndarray]

_QUERIES, _LEAST_ROWS, _MOST_PAIRS = 384, 64, 2**19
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
    codes: Codes | None = None,
    n_jobs: int | None = None,
) -> Neighbors:
    """Search ``gallery``, or without one the other rows of ``Z``. Callers check k."""
    distances = Distances(Z if gallery is None else gallery, n_jobs)
    rows = Operand(distances.rows, distances.norms[:, None])
    query_codes, row_codes = codes or (np.zeros(len(Z), np.int32), np.zeros(len(rows), np.int32))
    own = np.arange(len(Z)) if gallery is None else np.full(len(Z), -1)
    found = _none_yet(len(Z), k + 1, Z.dtype)  # the runner-up shows whether the k-th is sure

    def fill(asked: Any, queries: Operand, rows: Operand, given: np.ndarray | None = None) -> None:
        labels = query_codes[asked], row_codes
        best = scan(_scores, queries, rows, k + 1, given, own[asked], labels)
        for array, part in zip(found, best, strict=True):
            array[asked] = part

    def visit(cut: slice) -> None:
        doubled, lengths = distances.queries(Z[cut])
        fill(cut, Operand(doubled, np.zeros((len(doubled), 1), Z.dtype)), rows)
        last, runner_up = found.scores[cut, k - 1 :].T
        close = runner_up <= last + 32 * np.finfo(Z.dtype).eps * lengths
        doubtful = cut.start + np.flatnonzero(close & (last < (NEAR[Z.itemsize] - 1) * lengths))
        for some in blocks(len(doubtful), max(1, _REDONE_VALUES // len(rows))):
            scores = distances.scores(Z[doubtful[some]])[0]
            left, right = (Operand.bare(np.zeros(n, Z.dtype)) for n in scores.shape)
            fill(doubtful[some], left, right, np.negative(scores, out=scores))

    for_each(visit, blocks(len(Z), _QUERIES), n_jobs)
    tied = found.scores[:, k] == found.scores[:, k - 1]
    tied_matches = found.tied_matches + (row_codes[found.indices[:, k]] == query_codes)
    return Neighbors(
        found.indices[:, :k], found.scores[:, :k], tied * (found.ties + 1), tied * tied_matches
    )


def scan(
    step: Step,
    queries: Operand,
    rows: Operand,
    k: int,
    given: np.ndarray | None = None,
    own: np.ndarray | None = None,
    codes: Codes | None = None,
    numbers: tuple[float, ...] = (),
) -> Neighbors:
    """Each query's k least values of a step that lists them. Query i passes over row ``own[i]``.

    The tiles list only the pairs that are as near as a query's k-th so far. Soon those are few,
    so the rows come in ever larger blocks.
    """
    n, dtype = len(queries), queries.facts.dtype
    own = np.full(n, -1) if own is None else own
    codes = codes or (np.zeros(n, np.int32), np.zeros(len(rows), np.int32))
    found, pairs = _none_yet(n, k, dtype), np.empty((n * max(3 * k, _LEAST_ROWS), 3), dtype)
    start, size, most = 0, _LEAST_ROWS, max(_LEAST_ROWS, _MOST_PAIRS // n)
    while start < len(rows):
        cut = slice(start, start + size)
        count = run(
            step, queries, rows, columns=cut, given=None if given is None else given[:, cut],
            per_row=found.scores[:, :1], results=pairs, numbers=numbers,
        )  # fmt: skip
        if count > len(pairs):
            size //= 2
            continue
        _merge(pairs[: int(count)], start, own, *codes, (*found,))
        start += size
        if 2 * size <= most and 2 * count <= len(pairs):
            size *= 2
    _sort(found.indices, found.scores)
    return found


def _scores(tile: Tile) -> None:
    tile.list_within(tile.product())


def _none_yet(n_queries: int, k: int, dtype: np.dtype) -> Neighbors:
    lists = np.zeros((n_queries, k), np.int64), np.full((n_queries, k), np.inf, dtype)
    return Neighbors(*lists, np.zeros(n_queries, np.int64), np.zeros(n_queries, np.int64))


@kernel
def _merge(
    pairs: np.ndarray,
    first: int,
    own: np.ndarray,
    query_codes: np.ndarray,
    row_codes: np.ndarray,
    state: tuple,
) -> None:
    """Merge (query, row, score) into each query's heap, worst first."""
    indices, scores, ties, tied_matches = state
    for p in range(len(pairs)):
        i, left_out, score = int(pairs[p, 0]), first + int(pairs[p, 1]), pairs[p, 2]
        worst = scores[i, 0]
        if score > worst or left_out == own[i]:
            continue
        if score < worst:
            index, left_out = left_out, indices[i, 0]
            _replace_root(indices, scores, i, scores.shape[1], index, score)
            if scores[i, 0] < worst:
                ties[i], tied_matches[i] = 0, 0
                continue
        ties[i] += 1
        tied_matches[i] += row_codes[left_out] == query_codes[i]


@kernel
def _replace_root(
    where: np.ndarray, best: np.ndarray, i: int, size: int, index: int, score: float
) -> None:
    """In query i's heap. Of equal scores, that of the later row is the worse."""
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size:
            a, b = best[i, child], best[i, child + 1]
            child += (b > a) | ((b == a) & (where[i, child + 1] > where[i, child]))
        if best[i, child] < score or (best[i, child] == score and where[i, child] <= index):
            break
        best[i, slot], where[i, slot], slot = best[i, child], where[i, child], child
    best[i, slot], where[i, slot] = score, index


@kernel
def _sort(indices: np.ndarray, scores: np.ndarray) -> None:
    """Turn each heap into an ascending list."""
    for i in range(len(scores)):
        for size in range(scores.shape[1] - 1, 0, -1):
            index, score = indices[i, size], scores[i, size]
            indices[i, size], scores[i, size] = indices[i, 0], scores[i, 0]
            _replace_root(indices, scores, i, size, index, score)

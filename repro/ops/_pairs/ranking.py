"""The ranking loss: each query should be nearer to its matches than to the other candidates."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit

from repro.ops._arrays import centered, robust_center
from repro.ops._elementary import LOG2_E, exp2_decay
from repro.ops._pairs.listed import pair_distances, pair_gradient
from repro.ops._threads import blocks, ordered_map
from repro.ops._tiles.product import Operand, plain, run
from repro.ops._tiles.tile import Tile

_BAND_VALUES, _BAND_ROWS = 2**19, 192
_LEAST_SLOPE = 1e-18  # smaller ones would put subnormal numbers into the products


def ranking_loss(
    Z: np.ndarray,
    pairs: np.ndarray,
    candidates: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> tuple[float, np.ndarray]:
    """The mean of ``−log(exp(−d_qm) / (exp(−d_qm) + Σ_c exp(−d_qc)))``, and its gradient in ``Z``.

    Each row of ``pairs`` is a query q and a match m, and d is the squared distance. The rivals c
    are the distinct rows ``candidates``, or all rows, without q and whatever a pair joins to it
    in either order. ``weights`` has one for each pair. Callers check the indices.
    """
    Z = np.ascontiguousarray(Z)
    Z, norms = centered(Z, robust_center(Z), n_jobs=n_jobs)
    candidates = np.arange(len(Z)) if candidates is None else candidates
    weights = np.full(len(pairs), 1 / len(pairs)) if weights is None else weights / weights.sum()
    order = np.argsort(pairs[:, 0], kind="stable")
    pairs, weights = pairs[order], weights[order]
    queries, owners = np.unique(pairs[:, 0], return_inverse=True)
    spared = _joined(pairs, len(Z))[queries][:, candidates]
    matched = pair_distances(Z, pairs, n_jobs)
    # A last column of ones makes each product give the sums of its other factor too.
    asking, rivals = (np.c_[Z[each], np.ones(len(each), Z.dtype)] for each in (queries, candidates))
    left = Operand(asking[:, :-1] * (-2 * LOG2_E), np.zeros((len(queries), 1), Z.dtype))
    right = Operand(rivals[:, :-1], norms[candidates, None] * -LOG2_E)
    nothing = Operand.bare(np.zeros(len(candidates), Z.dtype))
    margins, slopes = np.empty(len(pairs)), np.empty(len(pairs))

    def visit(cut: slice) -> tuple[np.ndarray, np.ndarray]:
        band = np.empty((cut.stop - cut.start, len(candidates)), Z.dtype)
        run(plain, left, right, cut, out=band)  # to base 2, and without the query's own length
        band[spared[cut].nonzero()] = -np.inf
        top = band.max(axis=1, initial=np.finfo(Z.dtype).min)
        run(_shares, Operand.bare(top), nothing, given=band, out=band)
        pulled = band @ rivals
        masses = np.maximum(pulled[:, -1], 1)  # it is 0 only for a query without rivals
        log_sums = (np.log2(masses, dtype=float) + top) / LOG2_E - norms[queries[cut]]
        own = slice(*np.searchsorted(owners, [cut.start, cut.stop]))
        margins[own] = matched[own] + log_sums[owners[own] - cut.start]
        slopes[own] = weights[own] * expit(margins[own])
        pushes = np.bincount(owners[own] - cut.start, slopes[own]) / masses
        pushes = np.where(pushes > _LEAST_SLOPE, pushes, 0).astype(Z.dtype)[:, None]
        return pushes * pulled, band.T @ (pushes * asking[cut])

    cuts = blocks(len(queries), max(_BAND_ROWS, _BAND_VALUES // max(1, len(candidates))))
    on_queries, on_rivals = np.empty_like(asking), np.zeros_like(rivals)
    for cut, parts in zip(cuts, ordered_map(visit, cuts, n_jobs), strict=True):
        on_queries[cut] = parts[0]
        on_rivals += parts[1]
    gradient = pair_gradient(Z, pairs, np.where(slopes > _LEAST_SLOPE, slopes, 0), n_jobs)
    for rows, sums in (queries, on_queries), (candidates, on_rivals):
        gradient[rows] -= 2 * (sums[:, -1:] * Z[rows] - sums[:, :-1])
    return float(weights @ np.logaddexp(0, margins)), gradient


def _joined(pairs: np.ndarray, n_rows: int) -> csr_matrix:
    """For each row, itself if it is a query, and the rows that share a pair with it."""
    first, second = np.vstack([pairs, pairs[:, ::-1], pairs[:, [0, 0]]]).T
    return csr_matrix((np.ones(len(first), bool), (first, second)), (n_rows, n_rows))


def _shares(tile: Tile) -> None:
    tile.store([exp2_decay(behind) for behind in tile.product()])

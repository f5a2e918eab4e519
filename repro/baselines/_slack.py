"""ITML's cost of slack, ``Σ (r − 1 − log r)`` over the pairs whose ``r = d/ξ⁰`` is out of bounds.

It takes an embedding as panels of columns, and returns its gradient in each.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from repro.baselines._pairs import cache_order
from repro.ops._pairs.listed import pair_distances, pair_gradient
from repro.ops._threads import ordered_map, upper_tiles

_TILE = 1024
_SPARSE = 0.05  # the share of a tile's pairs below which a sparse product is faster

Panels = Sequence[np.ndarray]


class Bounds(NamedTuple):
    similar: float  # the most
    dissimilar: float  # the least

    def broken(self, distances: np.ndarray, signs: np.ndarray) -> np.ndarray:
        far, near = distances > self.similar, distances < self.dissimilar
        return np.flatnonzero((far & (signs > 0)) | (near & (signs < 0)))

    def cost(self, distances: np.ndarray, signs: np.ndarray) -> tuple[float, np.ndarray]:
        """Of pairs that break them, with its slope in each distance."""
        bounds = np.where(signs > 0, *self)
        ratios = np.maximum(distances / bounds, 1e-12)
        return float(np.sum(ratios - 1 - np.log(ratios))), (1 - 1 / ratios) / bounds


class ListedSlack:
    """On a sample of the pairs. Equal rows stay equal, so their pairs are left out."""

    def __init__(
        self,
        rows: np.ndarray,
        codes: np.ndarray,
        sample: tuple[np.ndarray, np.ndarray],
        bounds: Bounds,
        n_jobs: int | None,
    ) -> None:
        pairs, signs = sample
        order = cache_order(pairs, codes)
        order = order[pair_distances(rows, pairs[order], n_jobs) > 1e-12]
        self._pairs, self._signs, self.count = pairs[order], signs[order], len(order)
        self._bounds, self._n_jobs = bounds, n_jobs

    def __call__(self, panels: Panels) -> tuple[float, Panels]:
        distances = np.sum([pair_distances(Z, self._pairs, self._n_jobs) for Z in panels], axis=0)
        broken = self._bounds.broken(distances, self._signs)
        cost, slopes = self._bounds.cost(distances[broken], self._signs[broken])
        pairs = self._pairs[broken]
        return cost, [pair_gradient(Z, pairs, slopes, self._n_jobs) for Z in panels]


class TiledSlack:
    """On all pairs of unequal rows, by matrix products. Few break a bound near the optimum."""

    def __init__(
        self, rows: np.ndarray, codes: np.ndarray, bounds: Bounds, n_jobs: int | None
    ) -> None:
        self._bounds, self._n_jobs = bounds, n_jobs
        self._order = np.argsort(codes, kind="stable")  # so that similar pairs fill few tiles
        rows, codes = rows[self._order], codes[self._order]
        squares, rounding = np.square(rows).sum(axis=1), 100 * np.finfo(rows.dtype).eps

        def signed(tile: tuple[slice, slice]) -> tuple[slice, slice, np.ndarray]:
            left, right = tile
            signs = np.where(codes[left, None] == codes[right], np.int8(1), np.int8(-1))
            noise = rounding * (1 + squares[left, None] + squares[right])
            signs[_distances(rows, squares, left, right) <= noise] = 0
            return left, right, np.triu(signs, 1) if left == right else signs

        self._tiles = list(ordered_map(signed, upper_tiles(len(rows), _TILE), n_jobs))
        self.count = sum(int(np.count_nonzero(signs)) for *_, signs in self._tiles)

    def __call__(self, panels: Panels) -> tuple[float, Panels]:
        Z = np.hstack(panels)[self._order]
        squares = np.einsum("ij,ij->i", Z, Z)

        def visit(tile: tuple[slice, slice, np.ndarray]) -> tuple:
            left, right, signs = tile
            distances = _distances(Z, squares, left, right)
            broken = self._bounds.broken(distances, signs)
            cost, slopes = self._bounds.cost(distances.ravel()[broken], signs.ravel()[broken])
            places = np.divmod(broken, signs.shape[1])
            weights = csr_matrix((slopes.astype(Z.dtype), places), signs.shape)
            if len(broken) > _SPARSE * signs.size:
                weights = weights.toarray()
            sides = (left, weights, right), (right, weights.T, left)
            return cost, [(own, np.ravel(w.sum(axis=1)), w @ Z[other]) for own, w, other in sides]

        total, degrees, pulls = 0.0, np.zeros(len(Z), Z.dtype), np.zeros_like(Z)
        for cost, sides in ordered_map(visit, self._tiles, self._n_jobs):
            total += cost
            for own, sums, products in sides:
                degrees[own] += sums
                pulls[own] += products
        Z[self._order] = 2 * (degrees[:, None] * Z - pulls)
        return total, np.hsplit(Z, np.cumsum([panel.shape[1] for panel in panels[:-1]], dtype=int))


def _distances(Z: np.ndarray, squares: np.ndarray, left: slice, right: slice) -> np.ndarray:
    distances = Z[left] @ Z[right].T
    distances *= -2
    distances += squares[left, None]
    distances += squares[right]
    return distances

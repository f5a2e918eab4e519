"""Distances and gradients for an explicit list of pairs. Callers check the indices."""

import numpy as np

from repro.ops._jit import kernel
from repro.ops._threads import blocks, for_each, ordered_map

_CHUNK = 2**14
_LANES = 4


def pair_distances(Z: np.ndarray, pairs: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """``‖z_i − z_j‖²`` in float64 for each row (i, j) of ``pairs``."""
    Z, out = np.ascontiguousarray(Z), np.empty(len(pairs))
    for_each(lambda cut: _distances(Z, pairs[cut], out[cut]), blocks(len(pairs), _CHUNK), n_jobs)
    return out


def pair_gradient(
    Z: np.ndarray, pairs: np.ndarray, slopes: np.ndarray, n_jobs: int | None = None
) -> np.ndarray:
    """The gradient in ``Z`` of a loss whose derivatives in the pairs' distances are ``slopes``."""
    Z = np.ascontiguousarray(Z)
    # Each lane sums into its own copy of the gradient, so there are few of them.
    lanes = blocks(len(pairs), max(_CHUNK, -(-len(pairs) // _LANES)))
    gradient = np.zeros_like(Z)
    for part in ordered_map(lambda cut: _scatter(Z, pairs[cut], slopes[cut]), lanes, n_jobs):
        gradient += part
    return gradient


@kernel
def _distances(Z: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    for p in range(len(pairs)):
        a, b = Z[pairs[p, 0]], Z[pairs[p, 1]]
        total = Z.dtype.type(0)
        for k in range(len(a)):
            total += (a[k] - b[k]) * (a[k] - b[k])
        out[p] = total


@kernel
def _scatter(Z: np.ndarray, pairs: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    gradient = np.zeros_like(Z)
    for p in range(len(pairs)):
        a, b = Z[pairs[p, 0]], Z[pairs[p, 1]]
        first, second = gradient[pairs[p, 0]], gradient[pairs[p, 1]]
        scale = Z.dtype.type(2 * slopes[p])
        for k in range(len(a)):
            first[k] += scale * (a[k] - b[k])
        for k in range(len(a)):
            second[k] -= scale * (a[k] - b[k])
    return gradient

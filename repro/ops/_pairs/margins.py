"""Sums for a program that has a margin for each listed pair. Callers check the indices."""

from bisect import bisect_left

import numpy as np

from repro.ops._jit import kernel
from repro.ops._threads import for_each

BAND = 256  # rows
_DENSE = 0.15  # the share of a band's pairs above which a product of all of them is faster


def quadratic_forms(
    rows: np.ndarray, images: np.ndarray, pairs: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """``v'Mv`` in float64 for each pair's difference v, where ``images = rows·M`` and M = M'.

    The pairs (i, j) have i < j, and are in the order of ``j // BAND``.
    """
    own, out = np.einsum("ij,ij->i", rows, images).astype(float), np.empty(len(pairs))

    def fill(top: int) -> None:
        stop = min(top + BAND, len(rows))
        cut = slice(*(bisect_left(pairs[:, 1], edge) for edge in (top, stop)))
        if len(out[cut]) > _DENSE * stop * (stop - top):
            _gathered(rows[:stop] @ images[top:stop].T, top, own, pairs[cut], out[cut])
        else:
            _listed(rows, images, own, pairs[cut], out[cut])

    for_each(fill, range(0, len(rows), BAND), n_jobs)
    return out


@kernel
def _gathered(
    band: np.ndarray, top: int, own: np.ndarray, pairs: np.ndarray, out: np.ndarray
) -> None:
    for p in range(len(pairs)):
        i, j = pairs[p, 0], pairs[p, 1]
        out[p] = own[i] - 2 * band[i, j - top] + own[j]


@kernel
def _listed(
    rows: np.ndarray, images: np.ndarray, own: np.ndarray, pairs: np.ndarray, out: np.ndarray
) -> None:
    for p in range(len(pairs)):
        i, j = pairs[p, 0], pairs[p, 1]
        a, b, total = rows[i], images[j], rows.dtype.type(0)
        for k in range(len(a)):
            total += a[k] * b[k]
        out[p] = own[i] - 2 * total + own[j]


@kernel
def clipped_sum(values: np.ndarray, shift: float, cap: float) -> float:
    """The sum of ``values + shift``, each kept between 0 and ``cap``."""
    total = 0.0
    for p in range(len(values)):
        value = values[p] + shift
        total += (value if value < cap else cap) if value > 0 else 0.0
    return total

"""Inner products of listed pairs. Callers check the indices."""

import numpy as np

from repro.ops._jit import kernel


@kernel
def pair_products(left: np.ndarray, right: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """``left_i·right_j`` in float64 for each row (i, j) of ``pairs``."""
    out = np.empty(len(pairs))
    for p in range(len(pairs)):
        a, b = left[pairs[p, 0]], right[pairs[p, 1]]
        total = left.dtype.type(0)
        for k in range(len(a)):
            total += a[k] * b[k]
        out[p] = total
    return out

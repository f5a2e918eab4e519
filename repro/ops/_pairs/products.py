"""A bilinear form on the differences of listed pairs. Callers check the indices."""

import numpy as np

from repro.ops._jit import kernel


@kernel
def pair_products(left: np.ndarray, right: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """``(left_i − left_j)·(right_i − right_j)`` in float64 for each row (i, j) of ``pairs``."""
    out = np.empty(len(pairs))
    for p in range(len(pairs)):
        i, j = pairs[p]
        a, b, c, d = left[i], left[j], right[i], right[j]
        total = left.dtype.type(0)
        for k in range(len(a)):
            total += (a[k] - b[k]) * (c[k] - d[k])
        out[p] = total
    return out

"""The gradients of a regression with the exponential kernel, at its own rows."""

import numpy as np
from scipy.sparse import issparse

from repro.ops._elementary import log
from repro.ops._threads import blocks, for_each
from repro.ops._tiles.columns import Rows
from repro.ops._tiles.lanes import where
from repro.ops._tiles.product import Operand, plain, run
from repro.ops._tiles.tile import Tile

_BAND_VALUES, _BAND_ROWS = 2**18, 96
_TOUCHING = 1e-4  # a distance at which the kernel has no gradient


def exponential_gradients(
    gram: np.ndarray, coef: np.ndarray, mixes: np.ndarray | None, X: Rows, n_jobs: int | None
) -> np.ndarray:
    """``Σ_j (k_ij / d_ij)·(mix_i·coef_j)·(x_j − x_i)``, in the shape (mixes, rows, columns).

    ``gram`` holds ``k = exp(−d)``, and pairs at d = 0 are left out. ``mixes`` has the shape
    (mixes, rows, outputs), and None takes each output by itself. No n × n array is made.
    """
    (n, outputs), dtype = coef.shape, gram.dtype
    if mixes is None:
        mixes = np.broadcast_to(np.eye(outputs)[:, None], (outputs, n, outputs))
    zeros, ones = np.zeros((n, 1), dtype), np.ones(n, dtype)
    X, nothing, right = X.astype(dtype), Operand.bare(zeros), Operand(coef.astype(dtype), zeros)
    lefts = [Operand(mix.astype(dtype), zeros) for mix in mixes]
    out = np.empty((len(mixes), *X.shape), dtype)

    def fill(cut: slice) -> None:
        slopes, pulls = np.empty((2, cut.stop - cut.start, n), dtype)
        run(_slopes, nothing, nothing, cut, given=gram[cut], out=slopes)
        own = X[cut].toarray() if issparse(X) else X[cut]
        for left, moves in zip(lefts, out, strict=True):
            run(plain, left, right, cut, out=pulls)
            pulls *= slopes
            moves[cut] = pulls @ X - (pulls @ ones)[:, None] * own

    for_each(fill, blocks(n, max(_BAND_ROWS, X.shape[1] // 2, _BAND_VALUES // n)), n_jobs)
    return out


def _slopes(tile: Tile) -> None:
    """``−k/d``, from the given k."""
    values = [-each for each in tile.product()]
    logs = [log(k.maximum(1e-30)) for k in values]
    tile.store([where(x < -_TOUCHING, k / x, 0) for k, x in zip(values, logs, strict=True)])

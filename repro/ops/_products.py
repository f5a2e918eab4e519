"""Matrix products on the kernels' own pool.

BLAS's threads keep spinning after a product and would compete with the next kernel, so an
iteration that alternates the two leaves BLAS on one thread and divides its products here.
"""

import numpy as np

from repro.ops._threads import TILE, blas_threads, blocks, for_each, upper_tiles

_TASK_FLOPS = 5e7


def matmul(A: np.ndarray, B: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """``A @ B``, divided among threads by the rows of ``A``."""
    if 2 * len(A) * B.size <= _TASK_FLOPS:
        with blas_threads(1):
            return A @ B
    out = np.empty((len(A), B.shape[1]), np.result_type(A, B))
    tasks = 2 * max(1, len(A) // 1024)
    size = max(-(-len(A) // tasks), int(_TASK_FLOPS / max(1, 2 * B.size)))
    for_each(lambda rows: np.matmul(A[rows], B, out=out[rows]), blocks(len(A), size), n_jobs)
    return out


def row_products(A: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """``A @ A.T``, from the tiles on and above the diagonal."""
    out = np.empty((len(A), len(A)), A.dtype)

    def fill(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        out[rows, columns] = A[rows] @ A[columns].T
        if rows != columns:
            out[columns, rows] = out[rows, columns].T

    for_each(fill, upper_tiles(len(A), 2 * TILE), n_jobs)
    return out

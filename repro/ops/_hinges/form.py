"""The matrix S whose least eigenvalue certifies a solution of KCR."""

import numpy as np

from repro.ops._jit import kernel
from repro.ops._threads import blocks, for_each, ordered_map


def laplacian_form(
    features: np.ndarray,
    Z: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    shape: tuple[float, float],
    share: float,
    n_jobs: int | None,
) -> np.ndarray:
    """``Σ a_ij τ_ij (φ_i − φ_j)(φ_i − φ_j)'``, in the precision of Z.

    ``a_ij = β_i p_ij`` as in ``_hinge``, at ``shape = (h², μ)``, and times ``share`` within
    classes. With A for the ``a_ij τ_ij`` and D for its row plus column sums, the result is
    ``X + X'`` for ``X = Φ'(DΦ/2 − AΦ)``.
    """
    active, norms, degrees = np.flatnonzero(weights), np.sum(Z * Z, axis=1), np.zeros(len(Z))
    half, form = np.zeros(features.shape, Z.dtype), np.empty((features.shape[1],) * 2, Z.dtype)
    features = features.astype(Z.dtype, copy=False)

    def visit(band: slice) -> np.ndarray:
        rows, sums = active[band], np.zeros(len(Z))
        pulled = np.zeros((len(rows), features.shape[1]), Z.dtype)
        for cut in blocks(len(Z), 2048):
            tile = Z[rows] @ Z[cut].T
            row_sums = _products_to_duals(
                tile, (norms[rows], norms[cut]), (codes[rows], codes[cut]),
                weights[rows], shape, share, sums[cut],
            )  # fmt: skip
            sums[rows] += row_sums
            pulled -= tile @ features[cut]
        half[rows] = pulled
        return sums

    for sums in ordered_map(visit, blocks(len(active), 384), n_jobs):
        degrees += sums
    for cut in blocks(len(Z)):
        half[cut] += (degrees[cut, None] / 2).astype(Z.dtype) * features[cut]
    cuts = blocks(len(form), 256)
    for_each(lambda cut: np.matmul(features[:, cut].T, half, out=form[cut]), cuts, n_jobs)
    return form + form.T


@kernel
def _products_to_duals(
    tile: np.ndarray,
    norms: tuple,
    codes: tuple,
    weights: np.ndarray,
    shape: tuple,
    share: float,
    column_sums: np.ndarray,
) -> np.ndarray:
    """Replace each ``z_i·z_j`` by ``a_ij τ_ij``, add to the column sums, and return the rows'."""
    h2, mu = shape
    column_norms, column_codes, row_sums = norms[1], codes[1], np.empty(len(tile))
    for i in range(len(tile)):
        row, base, code, weight, total = tile[i], norms[0][i] - h2, codes[0][i], weights[i], 0.0
        for j in range(len(row)):
            excess = base + column_norms[j] - 2 * row[j]
            same = column_codes[j] == code
            slope = (1 + mu + (excess if same else -excess)) / (2 * mu)
            slope = slope if slope > 0 else 0.0
            row[j] = (slope if slope < 1 else 1.0) * weight * (share if same else -1.0)
            total += row[j]
            column_sums[j] += row[j]
        row_sums[i] = total
    return row_sums

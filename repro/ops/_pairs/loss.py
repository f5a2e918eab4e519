"""KDML's loss over all pairs of rows, tile by tile."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from repro.ops._arrays import as_floats, as_number, centered, robust_center
from repro.ops._elementary import logistic
from repro.ops._jit import kernel
from repro.ops._labels import classes_and_codes
from repro.ops._threads import ordered_map, upper_tiles


def kdml_loss_grad(
    Z: ArrayLike, y: ArrayLike, threshold: float = 0.0, *, n_jobs: int | None = None
) -> tuple[float, np.ndarray]:
    """The balanced all-pairs loss of the embedding ``Z``, and its gradient in ``Z``.

    A pair at squared distance d costs ``softplus(d − threshold)`` if its labels are equal and
    ``softplus(threshold − d)`` if not. The loss is half the mean over each kind of pair.

    Parameters
    ----------
    Z : array-like of shape (n_rows, n_components)
        The embedding.
    y : array-like of shape (n_rows,)
        The class labels: numbers, text, booleans or dates, with none missing.
    threshold : float, default=0.0
        The squared distance that divides similar from dissimilar pairs.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Returns
    -------
    loss : float
        The loss.
    gradient : ndarray of shape (n_rows, n_components)
        In float32 if ``Z`` is, and otherwise in float64.

    Examples
    --------
    >>> from repro.ops import kdml_loss_grad
    >>> loss, gradient = kdml_loss_grad([[0.0], [0.0], [9.0]], ["a", "a", "b"])
    >>> round(loss, 3), gradient.shape  # half of log 2
    (0.347, (3, 1))
    """
    (embedding,) = as_floats(Z=Z)
    codes = classes_and_codes(y, len(embedding))[1]
    offset = as_number("threshold", threshold)
    weights = balanced_weights(*count_pairs(codes))
    loss, gradient = all_pairs_loss(embedding, codes, weights, offset, n_jobs)
    if embedding.dtype == np.float32 and len(embedding):
        # Tight clusters that lie far apart cancel most of float32's digits.
        spread = centered(embedding, robust_center(embedding))[1].max()
        if not spread <= 40 * loss < np.inf:
            loss, gradient = all_pairs_loss(embedding.astype(float), codes, weights, offset, n_jobs)
    return loss, gradient.astype(embedding.dtype, copy=False)


def count_pairs(codes: np.ndarray, masses: np.ndarray | None = None) -> tuple[float, float]:
    """The numbers of similar and of dissimilar unordered pairs. A row counts ``masses`` times."""
    masses = np.ones(len(codes)) if masses is None else masses
    sizes = np.bincount(codes, masses)
    # A row of mass m makes m(m − 1)/2 pairs with its own copies, and none if m < 1.
    similar = (sizes @ sizes - masses @ np.minimum(masses, 1)) / 2
    return max(0.0, float(similar)), float(sizes @ (sizes.sum() - sizes)) / 2


def balanced_weights(similar: float, dissimilar: float) -> tuple[float, float]:
    """The weight of one pair of each kind, so that each kind weighs ½ in all."""
    return 0.5 / (similar or 1), 0.5 / (dissimilar or 1)


def all_pairs_loss(
    Z: np.ndarray,
    codes: np.ndarray,
    weights: tuple[float, float],
    threshold: float,
    n_jobs: int | None,
    masses: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    return threshold_loss(Z, codes, weights, threshold, n_jobs, masses)[:2]


def threshold_loss(
    Z: np.ndarray,
    codes: np.ndarray,
    weights: tuple[float, float],
    threshold: float,
    n_jobs: int | None,
    masses: np.ndarray | None = None,
) -> tuple[float, np.ndarray, float]:
    """The weighted loss, and its gradients in ``Z`` and in the threshold.

    With ``c_ij = ∂L/∂d_ij``, they are ``∂L/∂z_i = 2 Σ_j c_ij (z_i − z_j)`` and ``−Σ_i<j c_ij``.
    Near a solution, the similar pairs' distances are as small as float32's rounding of them. So
    the tiles leave out those pairs' tangent at d = 0, which the classes' means give exactly.
    A row counts ``masses`` times.
    """
    similar = weights[0] * count_pairs(codes, masses)[0]
    if masses is not None:  # near 1, for float32's sake
        unit = float(masses.mean())
        masses, weights = (
            (masses / unit).astype(Z.dtype),
            (weights[0] * unit**2, weights[1] * unit**2),
        )
    Z, norms = centered(Z, robust_center(Z), n_jobs=n_jobs)
    doubled = Z + Z  # also keeps BLAS off its slower symmetric routine on the diagonal

    def visit(tile: tuple[slice, slice]) -> tuple:
        rows, columns = tile
        slopes = Z[rows] @ doubled[columns].T
        loss, row_sums, column_sums = _products_to_slopes(
            slopes, (norms[rows], norms[columns]), (codes[rows], codes[columns]),
            None if masses is None else (masses[rows], masses[columns]),
            weights, threshold, rows == columns,
        )  # fmt: skip
        if rows == columns:  # it holds each pair twice
            return loss / 2, [(rows, row_sums, slopes @ Z[rows])]
        return loss, [
            (rows, row_sums, slopes @ Z[columns]),
            (columns, column_sums, slopes.T @ Z[rows]),
        ]

    dense, tangent = np.unique(codes, return_inverse=True)[1], float(expit(-threshold))
    each = np.ones(len(Z)) if masses is None else masses.astype(float)
    total, gradient = _within_classes(
        Z, dense, each, np.bincount(dense, each), weights[0] * tangent
    )
    total += similar * float(np.logaddexp(0, -threshold))
    slope = -similar * tangent
    for loss, parts in ordered_map(visit, upper_tiles(len(Z)), n_jobs):
        total += loss
        for rows, sums, pulled in parts:
            _accumulate(gradient[rows], Z[rows], sums, pulled)
            slope -= float(sums.sum(dtype=float)) / 2
    return float(total), gradient, float(slope)


@kernel
def _within_classes(
    Z: np.ndarray, codes: np.ndarray, masses: np.ndarray, sizes: np.ndarray, weight: float
) -> tuple[float, np.ndarray]:
    """``weight`` times the sum of d over similar pairs, and its gradient."""
    sums, gradient, total = np.zeros((len(sizes), Z.shape[1])), np.empty_like(Z), 0.0
    for i in range(len(Z)):
        own, mass = sums[codes[i]], masses[i]
        for k in range(Z.shape[1]):
            own[k] += mass * Z[i, k]
    for i in range(len(Z)):
        own, size, squares = sums[codes[i]], sizes[codes[i]], 0.0
        pull = 2 * weight * masses[i]
        for k in range(Z.shape[1]):
            offset = size * Z[i, k] - own[k]
            squares += offset * offset
            gradient[i, k] = pull * offset
        total += masses[i] * squares / size
    return weight * total, gradient


@kernel
def _products_to_slopes(
    tile: np.ndarray,
    norms: tuple,
    codes: tuple,
    masses: tuple | None,
    weights: tuple,
    threshold: float,
    diagonal: bool,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Replace each ``2·z_i·z_j`` by ``c_ij``; return the loss and the row and column sums."""
    real = tile.dtype.type
    similar, dissimilar = real(weights[0]), real(weights[1])
    column_norms, column_codes = norms[1], codes[1]
    row_sums, column_sums = np.empty_like(norms[0]), np.zeros_like(column_norms)
    total, offset = 0.0, real(threshold)
    least, tangent = logistic(-offset)
    for i in range(len(tile)):
        row, base, code = tile[i], norms[0][i], codes[0][i]
        if diagonal:  # at d = 0, a row paired with itself adds nothing
            row[i] = base + base
        loss, row_sum = real(0), real(0)
        for j in range(len(row)):
            distance = base + column_norms[j] - row[j]
            same = column_codes[j] == code
            cost, slope = logistic(distance - offset if same else offset - distance)
            weight = similar if same else dissimilar
            if masses is not None:  # decided when this is compiled
                weight *= masses[0][i] * masses[1][j]
            loss += weight * (cost - (least + tangent * distance) if same else cost)
            slope = weight * (slope - tangent if same else -slope)
            row[j] = slope
            row_sum += slope
            column_sums[j] += slope
        row_sums[i] = row_sum
        total += np.float64(loss)
    return float(total), row_sums, column_sums


@kernel
def _accumulate(gradient: np.ndarray, Z: np.ndarray, sums: np.ndarray, pulled: np.ndarray) -> None:
    for i in range(len(Z)):
        for k in range(Z.shape[1]):
            gradient[i, k] += Z.dtype.type(2) * (sums[i] * Z[i, k] - pulled[i, k])

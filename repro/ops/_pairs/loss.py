"""KDML's loss over all pairs of rows, tile by tile."""

from functools import partial, reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from repro.ops._arrays import as_floats, as_number, centered, robust_center
from repro.ops._elementary import logistic, summed_logistic
from repro.ops._jit import kernel
from repro.ops._labels import classes_and_codes
from repro.ops._threads import ordered_map, upper_tiles
from repro.ops._tiles.columns import FEW_OUTPUTS
from repro.ops._tiles.lanes import Lanes, where
from repro.ops._tiles.product import Operand, new_panels, run, unpacked
from repro.ops._tiles.tile import Tile, Values

_TILE = 480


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
    masses = np.ones(len(Z)) if masses is None else masses
    unit = float(masses.mean()) if len(Z) else 1.0  # near 1, for float32's sake
    weights = weights[0] * unit**2, weights[1] * unit**2
    order = np.lexsort((masses, codes))  # so that most tiles take the quick path
    Z, norms = centered(Z[order], robust_center(Z), n_jobs=n_jobs)
    dense, tangent = np.unique(codes[order], return_inverse=True)[1], float(expit(-threshold))
    each = (masses[order] / unit).astype(Z.dtype).astype(float)
    least = float(np.logaddexp(0, -threshold))
    total, gradient = _within_classes(
        Z, dense, each, np.bincount(dense, each), weights[0] * tangent
    )
    rows = Operand(Z, np.stack([norms / 2, dense, each, np.arange(len(Z))], 1, dtype=Z.dtype))
    extended = np.hstack([Z, np.ones((len(Z), 1), Z.dtype)])  # so products give sums of slopes too
    sweep = partial(run, _slopes, rows, rows, numbers=(*weights, threshold))

    def visit(tile: tuple[slice, slice]) -> tuple[float, list[np.ndarray]]:
        """The loss, and what pulls on the right rows and on the left ones."""
        left, right = tile
        slopes = np.empty((left.stop - left.start, right.stop - right.start), Z.dtype)
        if Z.shape[1] > FEW_OUTPUTS:
            loss, pulled = sweep(left, right, out=slopes), slopes.T @ extended[left]
        else:
            panels = new_panels(slopes.shape[1], extended.shape[1], Z.dtype)
            out = None if left == right else slopes
            loss = sweep(left, right, out=out, per_row=extended[left], results=panels)
            pulled = np.ascontiguousarray(unpacked(panels, slopes.shape[1]))
        if left == right:  # the tile holds each pair twice
            return loss / 2, [pulled]
        return loss, [pulled, slopes @ extended[right]]

    tiles, slope = upper_tiles(len(Z), _TILE), -similar * tangent
    for tile, (loss, parts) in zip(tiles, ordered_map(visit, tiles, n_jobs), strict=True):
        total += loss
        for cut, pulled in zip(tile[::-1], parts, strict=False):
            slope -= _accumulate(gradient[cut], Z[cut], pulled) / 2
    Z[order] = gradient  # the centred copy is no longer needed
    return float(total + similar * least), Z, slope


def _slopes(tile: Tile) -> None:
    """Add up the loss, and give ``c_ij``. The facts are ``½‖z‖²``, class, mass and index."""
    halves, code = tile.product(), tile.right_fact(1)
    (first, *_, last), masses = tile.left_fact(1), list(tile.left_fact(2))
    unequal = reduce(Lanes.minimum, masses) < reduce(Lanes.maximum, masses)
    slopes = tile.either(
        unequal | ((first <= code) & (code <= last)),
        partial(_any_pairs, tile, halves),
        partial(_dissimilar_pairs, tile, halves, masses[0]),
    )
    tile.multiply(slopes)
    tile.store(slopes)


def _dissimilar_pairs(tile: Tile, halves: Values, mass: Lanes) -> Values:
    """The left rows have one mass, so one logarithm serves them all."""
    weight, threshold = tile.number(1) * mass * tile.right_fact(2), tile.number(2)
    cost, slopes = summed_logistic([threshold - (half + half) for half in halves])
    tile.add_up([weight * cost])
    return [-weight * slope for slope in slopes]


def _any_pairs(tile: Tile, halves: Values) -> Values:
    similar, dissimilar, threshold = map(tile.number, range(3))
    least, tangent = logistic(-threshold)  # with the same rounding as the terms near d = 0
    costs, slopes = [], []
    for half, code, mass, index in zip(halves, *map(tile.left_fact, (1, 2, 3)), strict=True):
        same, distance = code.equals(tile.right_fact(1)), half + half
        cost, slope = logistic(where(same, distance - threshold, threshold - distance))
        masses = where(index.equals(tile.right_fact(3)), 0, mass * tile.right_fact(2))
        weight = where(same, similar, dissimilar) * masses
        costs.append(weight * where(same, cost - (least + tangent * distance), cost))
        slopes.append(weight * where(same, slope - tangent, -slope))
    tile.add_up(costs)
    return slopes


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
def _accumulate(gradient: np.ndarray, Z: np.ndarray, pulled: np.ndarray) -> float:
    """From ``Σ_j c_ij z_j`` with ``Σ_j c_ij`` in the last column. Returns the sum of those."""
    total = 0.0
    for i in range(len(Z)):
        slope = pulled[i, Z.shape[1]]
        total += slope
        for k in range(Z.shape[1]):
            gradient[i, k] += Z.dtype.type(2) * (slope * Z[i, k] - pulled[i, k])
    return total

"""KCR's hinge loss over all pairs of rows, and its gradient, tile by tile.

A pair with squared distance d and sign τ (+1 within a class, else −1) has the margin
``u = 1 + τ(d − h²)``. Its hinge, smoothed over ``|u| < μ``, has the slope
``p = clip((u + μ)/2μ, 0, 1)`` and the value ``p·(u + μ − μp)``. Row i's own hinge weighs its
sum by β_i, which depends on that whole sum. So the loss takes two passes, ``hinge_sums`` and
``hinge_pull``, and the second skips the pairs in which both rows have β = 0.

Both expect a centred Z. Called from Python they use threads; inside a kernel they run inline.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.extending import overload

from repro.ops._jit import kernel
from repro.ops._threads import ordered_map

_TILE = 192  # a float64 tile stays in the second-level cache
_TASK_PAIRS, _MOST_TASKS = 400_000, 16
_UNSMOOTHED = 1e-15


def hinge_sums(
    Z: np.ndarray, codes: np.ndarray, h2: float, mu: float, n_jobs: int | None
) -> np.ndarray:
    """Each row's sum of hinges over all j, itself included. ``mu=0`` leaves them sharp."""
    total = np.zeros(len(Z))
    for part in _divided(_sums, (Z, codes, float(h2), float(mu)), len(Z), n_jobs):
        total += part
    return total


def hinge_pull(
    Z: np.ndarray, codes: np.ndarray, weights: np.ndarray, h2: float, mu: float, n_jobs: int | None
) -> tuple[np.ndarray, float, float]:
    """The gradient in Z of ``weights @ hinge_sums``, and ``Σ β_i p_ij`` within and between classes.

    The derivative in h² is the third less the second.
    """
    gradient, similar, dissimilar = np.zeros_like(Z), 0.0, 0.0
    arguments = (Z, codes, weights, float(h2), float(mu))
    for part in _divided(_pull, arguments, int(np.count_nonzero(weights)), n_jobs):
        gradient += part[0]
        similar, dissimilar = similar + part[1], dissimilar + part[2]
    return gradient, similar, dissimilar


@overload(hinge_sums, strict=False)
def _sums_inline(Z: Any, codes: Any, h2: Any, mu: Any, n_jobs: Any) -> Any:
    return lambda Z, codes, h2, mu, n_jobs: _sums(Z, codes, h2, mu, (np.int64(0), np.int64(1)))


@overload(hinge_pull, strict=False)
def _pull_inline(Z: Any, codes: Any, weights: Any, h2: Any, mu: Any, n_jobs: Any) -> Any:
    return lambda Z, codes, weights, h2, mu, n_jobs: _pull(
        Z, codes, weights, h2, mu, (np.int64(0), np.int64(1))
    )


def _divided(
    work: Callable[..., Any], arguments: tuple, n_active: int, n_jobs: int | None
) -> Iterator[Any]:
    """Deal the tiles out in turn to an even number of tasks, which depends on sizes alone."""
    pairs = n_active * (2 * len(arguments[0]) - n_active) // 2
    count = min(_MOST_TASKS, 2 * (pairs // (2 * _TASK_PAIRS)) or 1 + pairs // _TASK_PAIRS)
    if count == 1:
        return iter([work(*arguments, (0, 1))])
    return ordered_map(lambda task: work(*arguments, (task, count)), range(count), n_jobs)


@kernel
def _tiles(n_rows: int, n_active: int, task: tuple) -> list:
    """A task's share of the upper tiles in the first rows, as (top, bottom, left, right)."""
    size = _TILE if n_rows > 4 * _TILE else _TILE // 2  # diagonal tiles do their work twice
    tiles, number = [], 0
    for top in range(0, n_active, size):
        bottom, left = min(top + size, n_active), top
        while left < n_rows:
            right = bottom if left == top else min(left + _TILE, n_rows)
            if number % task[1] == task[0]:
                tiles.append((top, bottom, left, right))
            left, number = right, number + 1
    return tiles


@kernel
def _squared_norms(Z: np.ndarray) -> np.ndarray:
    norms = np.empty(len(Z), Z.dtype)
    for i in range(len(Z)):
        total = Z.dtype.type(0)
        for k in range(Z.shape[1]):
            total += Z[i, k] * Z[i, k]
        norms[i] = total
    return norms


@kernel
def _products(Z: np.ndarray, tile: tuple, scratch: np.ndarray) -> np.ndarray:
    top, bottom, left, right = tile
    out = scratch[: (bottom - top) * (right - left)].reshape(bottom - top, right - left)
    return np.dot(Z[top:bottom], Z[left:right].T, out)


@kernel
def _sums(Z: np.ndarray, codes: np.ndarray, h2: float, mu: float, task: tuple) -> np.ndarray:
    real = Z.dtype.type
    zero, one, two = real(0), real(1), real(2)
    offset, width, steepness = real(h2), real(mu), real(0.5 / max(mu, _UNSMOOTHED))
    sums, scratch, columns = np.zeros(len(Z)), np.empty(_TILE**2, Z.dtype), np.empty(_TILE, Z.dtype)
    norms = _squared_norms(Z)
    for tile in _tiles(len(Z), len(Z), task):
        top, _, left, right = tile
        products = _products(Z, tile, scratch)
        column_norms, column_codes = norms[left:right], codes[left:right]
        columns.fill(0)
        for i in range(len(products)):
            row, base, code, total = products[i], norms[top + i] - offset, codes[top + i], zero
            for j in range(len(row)):
                excess = base + column_norms[j] - two * row[j]
                raised = one + width + (excess if column_codes[j] == code else -excess)
                slope = raised * steepness
                slope = slope if slope > zero else zero
                slope = slope if slope < one else one
                cost = slope * (raised - width * slope)
                total += cost
                columns[j] += cost
            sums[top + i] += total
        if top != left:
            for j in range(right - left):
                sums[left + j] += columns[j]
    return sums


@kernel
def _pull(
    Z: np.ndarray, codes: np.ndarray, weights: np.ndarray, h2: float, mu: float, task: tuple
) -> tuple[np.ndarray, float, float]:
    """Each tile's products become ``(β_i + β_j)·p_ij·τ_ij``, the slope in a pair's distance."""
    real = Z.dtype.type
    zero, one, two = real(0), real(1), real(2)
    offset, width, steepness = real(h2), real(mu), real(0.5 / max(mu, _UNSMOOTHED))
    order, n_active, Z, codes, beta = _active_first(Z, codes, weights)
    norms, gradient, similar, dissimilar = _squared_norms(Z), np.zeros(Z.shape, Z.dtype), 0.0, 0.0
    scratch, pulled = np.empty(_TILE**2, Z.dtype), np.empty((_TILE, Z.shape[1]), Z.dtype)
    row_sums, column_sums = np.empty(_TILE, Z.dtype), np.empty(_TILE, Z.dtype)
    for tile in _tiles(len(Z), n_active, task):
        top, bottom, left, right = tile
        slopes = _products(Z, tile, scratch)
        column_norms, column_codes = norms[left:right], codes[left:right]
        column_weights = beta[left:right]
        times = 0.25 if top == left else 0.5  # a diagonal tile holds each pair twice
        column_sums.fill(0)
        for i in range(len(slopes)):
            row, base, code = slopes[i], norms[top + i] - offset, codes[top + i]
            weight, signed, unsigned = beta[top + i], zero, zero
            for j in range(len(row)):
                excess = base + column_norms[j] - two * row[j]
                same = column_codes[j] == code
                slope = (one + width + (excess if same else -excess)) * steepness
                slope = slope if slope > zero else zero
                slope = (slope if slope < one else one) * (weight + column_weights[j])
                unsigned += slope
                slope = slope if same else -slope
                signed += slope
                column_sums[j] += slope
                row[j] = slope
            row_sums[i] = signed
            similar += times * (np.float64(unsigned) + signed)
            dissimilar += times * (np.float64(unsigned) - signed)
        np.dot(slopes, Z[left:right], pulled[: bottom - top])
        _accumulate(gradient, order[top:bottom], Z[top:bottom], row_sums, pulled)
        if top != left:
            np.dot(slopes.T, Z[top:bottom], pulled[: right - left])
            _accumulate(gradient, order[left:right], Z[left:right], column_sums, pulled)
    return gradient, similar, dissimilar


@kernel
def _active_first(Z: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> tuple:
    """An order that starts with the rows that have a weight, their number, and the inputs in it."""
    order, front, back = np.empty(len(Z), np.int64), 0, len(Z)
    new_Z, new_codes = np.empty(Z.shape, Z.dtype), np.empty(len(Z), codes.dtype)
    new_weights = np.empty(len(Z), Z.dtype)
    for i in range(len(Z)):
        if weights[i] != 0:
            place, front = front, front + 1
        else:
            place = back = back - 1
        order[place], new_codes[place], new_weights[place] = i, codes[i], weights[i]
        for k in range(Z.shape[1]):
            new_Z[place, k] = Z[i, k]
    return order, front, new_Z, new_codes, new_weights


@kernel
def _accumulate(
    gradient: np.ndarray, rows: np.ndarray, Z: np.ndarray, sums: np.ndarray, pulled: np.ndarray
) -> None:
    for i in range(len(rows)):
        row = gradient[rows[i]]
        for k in range(len(row)):
            row[k] += Z.dtype.type(2) * (sums[i] * Z[i, k] - pulled[i, k])

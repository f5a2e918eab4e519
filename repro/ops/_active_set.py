"""The active set of KCR's hinges, band by band."""

import numpy as np
from numpy.typing import ArrayLike

from repro.ops._arrays import as_floats, as_number, centered, robust_center
from repro.ops._jit import kernel
from repro.ops._labels import classes_and_codes
from repro.ops._threads import blocks, for_each

_BAND_VALUES, _TASK_VALUES, _MOST_TASKS = 2**15, 2**20, 16


def kcr_active_set(
    Z: ArrayLike, y: ArrayLike, h2: float, *, n_jobs: int | None = None
) -> np.ndarray:
    """The pairs whose hinges pull on the embedding ``Z``: the slides' N_t, n × n and boolean.

    With τ = +1 within a class and −1 otherwise, pair (i, j) has the margin
    ``u = 1 + τ(‖z_i − z_j‖² − h2)``. It is active if u > 0, and if row i's own hinge is:
    ``Σ_j max(u, 0) + 2`` exceeds the size of i's class. The sum and the size both count i.

    Parameters
    ----------
    Z : array-like of shape (n_rows, n_components)
        The embedding.
    y : array-like of shape (n_rows,)
        The class labels: numbers, text, booleans or dates, with none missing.
    h2 : float
        The squared bandwidth.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Returns
    -------
    active : ndarray of bool, of shape (n_rows, n_rows)
        Whether each pair (i, j) is active.

    Examples
    --------
    >>> from repro.ops import kcr_active_set
    >>> kcr_active_set([[0.0], [3.0], [9.0]], ["a", "a", "b"], h2=2.0).astype(int)
    array([[0, 1, 0],
           [1, 0, 0],
           [0, 0, 0]])
    """
    (embedding,) = as_floats(Z=Z)
    codes = classes_and_codes(y, len(embedding))[1]
    return active_set(embedding, codes, as_number("h2", h2, minimum=0), n_jobs)[0]


def active_set(
    Z: np.ndarray, codes: np.ndarray, h2: float, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """N_t, and the argument of each row's own hinge."""
    Z = Z.astype(float, copy=False)  # the answer is a threshold, so float32 would flip pairs
    Z, norms = centered(Z, robust_center(Z))
    n_rows = len(Z)
    active, arguments = np.empty((n_rows, n_rows), bool), 2.0 - np.bincount(codes)[codes]
    doubled, band = np.ascontiguousarray(2 * Z.T), max(16, _BAND_VALUES // max(1, n_rows))

    def visit(rows: slice) -> None:
        _mark(Z, doubled, norms, codes, h2, (rows.start, rows.stop, band), active, arguments)

    task_rows = max(32 + n_rows // _MOST_TASKS, _TASK_VALUES // max(1, n_rows))
    for_each(visit, blocks(n_rows, task_rows), n_jobs)
    return active, arguments


@kernel
def _mark(
    Z: np.ndarray,
    doubled: np.ndarray,
    norms: np.ndarray,
    codes: np.ndarray,
    h2: float,
    rows: tuple,
    active: np.ndarray,
    arguments: np.ndarray,
) -> None:
    start, stop, band = rows
    products = np.empty((band, len(Z)))
    for top in range(start, stop, band):
        bottom = min(top + band, stop)
        np.dot(Z[top:bottom], doubled, products[: bottom - top])
        for i in range(top, bottom):
            row, base, code, total = products[i - top], norms[i] - h2, codes[i], 0.0
            marks = active[i]
            for j in range(len(row)):
                excess = base + norms[j] - row[j]
                margin = 1 + (excess if codes[j] == code else -excess)
                marks[j] = margin > 0
                total += margin if margin > 0 else 0.0
            marks[i] = h2 < 1  # exactly, whatever rounding made of the distance 0
            arguments[i] += total
            if arguments[i] <= 0:
                marks.fill(False)

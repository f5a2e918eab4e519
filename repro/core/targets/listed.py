"""What the targets that list row indices share."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from repro.core.targets.base import SEARCH_ROWS

QUERIES = 1200


def checked_indices(given: Any, name: str, width: int, n_rows: int) -> np.ndarray:
    indices = np.asarray(given)
    if indices.shape[1:] != (width,) or indices.dtype.kind not in "iu" or not len(indices):
        raise ValueError(
            f"{name} must be integers of shape (P, {width}), not {indices.dtype} {indices.shape}"
        )
    if indices.min() < 0 or indices.max() >= n_rows:
        raise ValueError(f"{name} must hold row indices from 0 to {n_rows - 1}")
    return np.ascontiguousarray(indices, np.int64)


def listed_sides(
    indices: np.ndarray, leaders: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sorted rows to fit on and to hold out: rows, since the model will be asked about new ones."""
    for _ in range(10):
        listed = indices[rng.permutation(len(indices))].ravel()
        rows = listed[np.sort(np.unique(listed, return_index=True)[1])][: 2 * SEARCH_ROWS]
        first, follows = np.unique(leaders[rows], return_inverse=True)
        held = follows < len(first) // 4
        yield np.sort(rows[~held]), np.sort(rows[held])

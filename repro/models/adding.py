"""Joining more rows to a gallery."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse, vstack

from repro.core.features.kernels import Matrix, dense
from repro.core.tables.table import as_text, listing
from repro.models.rows import Rows


def joined_ids(earlier: np.ndarray, rows: Rows) -> np.ndarray:
    """Rows without an id are numbered on from the earlier ones. Ids of two types become text."""
    numbered = earlier.dtype.kind in "iu"
    if rows.id is None and numbered:
        return np.concatenate([earlier, rows.ids + earlier.max()])
    more = rows.ids if rows.id else rows.ids + len(earlier)
    texts = [[*map(as_text, ids.tolist())] for ids in (earlier, more)]
    if twice := sorted(set(texts[0]) & set(texts[1])):
        warnings.warn(f"the model already had rows named {listing(twice)}", stacklevel=2)
    if earlier.dtype.kind == more.dtype.kind != "O":
        return np.concatenate([earlier, more])
    return compact(np.array([*texts[0], *texts[1]], dtype=object))


def stacked(earlier: Matrix | None, more: Matrix) -> Matrix:
    if earlier is None:
        return more
    if issparse(earlier):
        return vstack([earlier, csr_matrix(more)], "csr")
    return np.vstack([earlier, dense(more).astype(earlier.dtype)])


def compact(values: Any) -> Any:
    """Text as an array of its own keeps the header short, but pads each entry to the longest."""
    if values is None or not all(isinstance(value, str) for value in values):
        return values
    lengths = np.array([len(value) for value in values.tolist()])
    return values.astype(str if lengths.max() <= 4 * lengths.mean() + 16 else object)

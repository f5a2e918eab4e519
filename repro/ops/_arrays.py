"""Checking and centring the arrays that kernels receive."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from repro.ops._jit import kernel
from repro.ops._threads import blocks, for_each


def as_floats(*, ndim: int = 2, **named: ArrayLike) -> list[np.ndarray]:
    """Finite C-ordered arrays of one type: float32 if all of them are, else float64."""
    arrays = {}
    for name, value in named.items():
        if issparse(value):
            raise ValueError(f"{name} must be a dense array, not a sparse matrix")
        array = arrays[name] = np.asarray(value)
        if array.dtype == object:  # as from a DataFrame of nullable or mixed types
            from pandas import isna  # slow to import

            if all(isinstance(item, Real | np.bool_) for item in array[~isna(array)]):
                array = arrays[name] = np.where(isna(array), np.nan, array).astype(float)
        if array.dtype.kind not in "fiub":
            raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
        if array.ndim != ndim:
            raise ValueError(f"{name} must be {ndim}-dimensional, but has shape {array.shape}")
    single = all(array.dtype == np.float32 for array in arrays.values())
    dtype = np.float32 if single else np.float64
    converted = [np.ascontiguousarray(array, dtype) for array in arrays.values()]
    for name, array in zip(arrays, converted, strict=True):
        if not _all_finite(array.reshape(-1)):
            raise ValueError(f"{name} contains NaN or infinity")
    return converted


def as_number(name: str, value: Any, minimum: float = -np.inf) -> float:
    if not isinstance(value, Real) or not np.isfinite(float(value)) or float(value) < minimum:
        bound = f" of at least {minimum:g}" if np.isfinite(minimum) else ""
        raise ValueError(f"{name} must be a finite number{bound}, not {value!r}")
    return float(value)


def spread_rows(X: np.ndarray) -> np.ndarray:
    """Under 126 evenly spaced rows."""
    return X[:: max(1, X.shape[0] // 63)]


def robust_center(X: np.ndarray) -> np.ndarray:
    """Column medians of a sample of rows: a centre that an outlier cannot move."""
    sample = spread_rows(X)
    return np.sort(sample, axis=0)[len(sample) // 2] if len(X) else np.zeros(X.shape[1], X.dtype)


def centered(
    X: np.ndarray, center: np.ndarray, scale: float = 1.0, n_jobs: int | None = 1
) -> tuple[np.ndarray, np.ndarray]:
    """``(X − center)·scale`` and the squared lengths of its rows."""
    out, norms = np.empty_like(X), np.empty(len(X), X.dtype)
    factor = X.dtype.type(scale)
    cuts = blocks(len(X), max(1, 2**20 // max(1, X.shape[1])))
    for_each(lambda rows: _center(X[rows], center, factor, out[rows], norms[rows]), cuts, n_jobs)
    return out, norms


@kernel
def _all_finite(values: np.ndarray) -> bool:
    finite = True
    for i in range(len(values)):
        finite &= values[i] - values[i] == 0
    return finite


@kernel
def _center(
    X: np.ndarray, center: np.ndarray, scale: float, out: np.ndarray, norms: np.ndarray
) -> None:
    for i in range(len(X)):
        total = X.dtype.type(0)
        for k in range(X.shape[1]):
            value = (X[i, k] - center[k]) * scale
            out[i, k] = value
            total += value * value
        norms[i] = total

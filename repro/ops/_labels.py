"""The one conversion of labels. It lies here because the ops need it too; see core/labels.py."""

from typing import Any

import numpy as np


def as_labels(y: Any, name: str = "y") -> np.ndarray:
    """Labels as an array that holds the very values given. Missing ones are refused."""
    labels = plain = np.asarray(y)
    if isinstance(y, list | tuple) and labels.dtype.kind in "fUS":
        # NumPy makes text of NaN beside text, and floats of large integers beside others.
        given = np.asarray(y, object)
        labels = labels if np.array_equal(given, labels.astype(object)) else given
    if labels.dtype.hasobject:
        from pandas import isna  # slow to import

        labels = labels.astype(object, copy=False)
        missing = isna(labels)
    else:
        missing = labels != labels
    if np.any(missing := missing | np.ma.getmask(y)):
        raise ValueError(
            f"{name} has missing labels (NaN, None or NA): {np.sum(missing):,} of {labels.size:,}, "
            f"the first at index {np.argmax(missing)}; leave those rows out"
        )
    if (
        labels is not plain
        and plain.dtype.kind == "U"
        and any(not isinstance(each, str) for each in labels.flat)
    ):
        return plain  # a list that mixes numbers and text is all text
    return _unboxed(labels) if labels.dtype.hasobject else labels


def _unboxed(objects: np.ndarray) -> np.ndarray:
    """Numbers in NumPy's own type, if one holds them all exactly."""
    if all(isinstance(label, int | float | np.number | np.bool_) for label in objects.flat):
        numbers = np.array(objects.tolist())
        if np.array_equal(numbers.astype(object), objects):
            return numbers
    return objects


def classes_and_codes(y: Any, n_rows: int, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels, and each row's int32 index into them."""
    labels = as_labels(y, name)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"{name} must hold one label for each of {n_rows} rows, not {labels.shape}"
        )
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"{name} mixes labels that cannot be compared: {kinds}") from None
    return classes, codes.astype(np.int32)

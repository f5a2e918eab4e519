"""Labels as classes. Estimators, metrics and ops all read them through ``as_labels``."""

import datetime
import warnings
from collections.abc import Iterable
from numbers import Number
from typing import Any

import numpy as np

from repro.ops._labels import as_labels, classes_and_codes

__all__ = ["as_labels", "by_appearance", "comparable", "encode_labels", "shared_codes"]

_FEW_ROWS = 20


def encode_labels(
    y: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's index into them, if a metric can be learned from them."""
    classes, codes = classes_and_codes(y, len(y))
    numbers: list[Any] = [label for label in comparable(classes) if isinstance(label, Number)]
    if any(isinstance(label, float) and not label.is_integer() for label in numbers):
        raise ValueError("Unknown label type: y is continuous, but class labels are needed")
    if len(classes) == 1:
        raise ValueError("y has only one class, so no two rows are dissimilar")
    if len(classes) == len(y) and (weights is None or weights.max() <= 1):
        raise ValueError("every label in y is different, so no two rows are similar")
    if numbers and len(y) > _FEW_ROWS and np.sum(np.bincount(codes) == 1) > len(y) / 2:
        warnings.warn(
            f"y has {len(classes):,} different numbers on {len(y):,} rows, so the labels look "
            "continuous; they will be treated as classes, unless you give KDML "
            'target="continuous" (--target continuous)',
            stacklevel=4,
        )
    return classes, codes


def by_appearance(codes: np.ndarray) -> np.ndarray:
    """Classes numbered as they first appear, so that their names cannot sway a fit."""
    _, firsts, dense_codes = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts)).astype(np.int32)[dense_codes]


def shared_codes(
    y: Any, n_queries: int, gallery_labels: Any, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Codes for queries and a gallery. Labels that the gallery lacks get one further code."""
    asked, query_codes = classes_and_codes(y, n_queries)
    held, row_codes = classes_and_codes(gallery_labels, n_rows, "gallery_labels")
    names, known = comparable(asked), comparable(held)
    try:
        sorted([names[0], known[0]])
    except TypeError:
        raise ValueError(
            f"y and gallery_labels hold labels that cannot be compared, such as {names[0]!r} and "
            f"{known[0]!r}; make both text, both numbers or both dates"
        ) from None
    places = {name: code for code, name in enumerate(known)}
    translated = np.array([places.get(name, len(known)) for name in names], np.int32)
    return translated[query_codes], row_codes


def comparable(labels: Iterable[Any]) -> list[Any]:
    """Values that are equal, and hash alike, whatever type or unit held the labels."""
    return [_comparable(label) for label in labels]


def _comparable(label: Any) -> Any:
    if isinstance(label, datetime.date | np.datetime64 | np.timedelta64):
        import pandas as pd  # slow to import

        return pd.Timedelta(label) if isinstance(label, np.timedelta64) else pd.Timestamp(label)
    return label.item() if isinstance(label, np.generic) else label

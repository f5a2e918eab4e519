"""Reading what ``fit`` is given: labels of any kind, groups and weights."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from repro.core.auto.training import Training
from repro.core.features.kernels import Matrix, dense
from repro.core.labels import as_labels, by_appearance, encode_labels
from repro.core.targets.classes import Classes
from repro.core.targets.values import LabelSets, Values
from repro.ops._labels import classes_and_codes

TARGETS = ("classes", "multilabel", "continuous")
_FEW_CLASSES = 20


def read_labels(model: BaseEstimator, y: Any, kind: str) -> tuple[np.ndarray, str]:
    """The labels as an array, and their kind, with "auto" resolved."""
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None"
        )
    labels = as_labels(dense(y))
    if labels.dtype.kind == "f":
        check_array(labels, ensure_2d=False, input_name="y")  # refuses infinity
    several = labels.ndim == 2 and labels.shape[1] > 1
    flags = several and labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all()
    if kind == "auto":
        fractions = labels.dtype.kind == "f" and np.any(labels % 1)
        kind = "multilabel" if flags else "continuous" if fractions else "classes"
        if kind == "classes" and not several and _may_be_amounts(labels):
            raise ValueError(
                f"y holds {len(np.unique(labels)):,} different whole numbers on {len(labels):,} "
                "rows, which may be amounts or classes; say target='continuous' or target='classes'"
            )
    if kind == "multilabel" and not flags:
        raise ValueError("target='multilabel' needs a matrix of 0 and 1, with two columns or more")
    if kind == "continuous" and labels.dtype.kind not in "biuf":
        raise ValueError(f"target='continuous' needs numbers, but y holds {labels.flat[0]!r}")
    if kind == "classes" and several:
        raise ValueError(
            f"y should be a 1d array of classes, not of shape {labels.shape}; several labels a row "
            "are a matrix of 0 and 1, and several numbers need target='continuous'"
        )
    return column_or_1d(labels, warn=True) if kind == "classes" else labels, kind


def _may_be_amounts(labels: np.ndarray) -> bool:
    """Most rows have a number of their own, or some do and the numbers leave wide gaps."""
    if labels.dtype.kind not in "iuf":
        return False
    values, counts = np.unique(labels, return_counts=True)
    alone, gaps = np.sum(counts == 1), float(values[-1]) - float(values[0]) > 2 * len(values)
    return len(values) > _FEW_CLASSES and bool(
        alone > (len(values) / 10 if gaps else len(labels) / 2)
    )


def read_weights(given: Any, n_rows: int) -> np.ndarray | None:
    if given is None:
        return None
    weights = np.full(n_rows, given) if np.isscalar(given) else given
    weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have the shape ({n_rows},), not {weights.shape}")
    if weights.min() < 0:
        raise ValueError(f"sample_weight cannot be negative, as it is at index {weights.argmin()}")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row, so there is nothing to fit")
    return weights


def read_groups(given: Any, n_rows: int) -> np.ndarray | None:
    if given is None:
        return None
    names, codes = classes_and_codes(given, n_rows, "groups")
    if len(names) < 2:
        raise ValueError("groups holds only one group, so no rows can be held out")
    return by_appearance(codes)


def labelled_training(
    X: Matrix, labels: np.ndarray, kind: str, groups: Any, weights: Any, precomputed: bool
) -> tuple[Training, np.ndarray | None]:
    """The rows that have any weight, and their classes if they have such."""
    check_consistent_length(X, labels)
    rows = np.arange(X.shape[0])
    groups, weights = read_groups(groups, len(rows)), read_weights(weights, len(rows))
    if weights is not None and not weights.all():
        if precomputed and X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed kernel must be square to fit, not {X.shape}")
        rows = np.flatnonzero(weights)
        X = X[np.ix_(rows, rows)] if precomputed else X[rows]
        labels, weights = labels[rows], weights[rows]
        groups = None if groups is None else groups[rows]
    if kind == "classes":
        classes, codes = encode_labels(labels, weights)
        return Training(
            X, Classes(by_appearance(codes), weights), rows, groups, precomputed
        ), classes
    values = labels.reshape(len(rows), -1).astype(float)
    if not np.ptp(values, axis=0).any():
        raise ValueError("y is the same for every row, so no two rows are dissimilar")
    target = (
        LabelSets(values, weights) if kind == "multilabel" else Values.standardised(values, weights)
    )
    return Training(X, target, rows, groups, precomputed), None

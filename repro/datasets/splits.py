"""Seeded splits, which every method shares."""

import hashlib

import numpy as np
from scipy.sparse import issparse

from repro.core.sampling import affordable_classes, stratified
from repro.datasets.dataset import Dataset


def generator(*names: object) -> np.random.Generator:
    """A generator that depends on these names alone."""
    return np.random.default_rng(list(hashlib.sha256(repr(names).encode()).digest()))


def split_rows(
    dataset: Dataset, split: int, max_train: int | None = None, max_test: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The training and test rows of a numbered split, subsampled to at most these sizes.

    Where a subsample would leave under 30 training rows a class, it draws fewer classes.
    """
    y, rng = dataset.y, generator(dataset.name, "split", split)
    is_train = dataset.official_train
    if is_train is None:
        is_train = np.ones(len(y), bool)
        is_train[stratified(y, int(len(y) * dataset.test_fraction), rng)] = False
    kept = np.isin(y, affordable_classes(y[is_train], max_train, rng))
    train, test = np.flatnonzero(is_train & kept), np.flatnonzero(~is_train & kept)
    train = train[stratified(y[train], max_train, rng)]
    test = test[stratified(y[test], max_test, rng)]
    assert not np.intersect1d(train, test).size
    return train, test


def same_rows(dataset: Dataset, max_train: int | None, max_test: int | None) -> bool:
    """Whether all splits have the same rows: the whole of an official split."""
    official = dataset.official_train
    if official is None:
        return False
    return bool(
        (max_train or np.inf) >= official.sum() and (max_test or np.inf) >= (~official).sum()
    )


def column_counts(dataset: Dataset, max_train: int | None = None) -> list[int]:
    """The first split's columns, after a dense width of about the same cost."""

    def measure() -> list[int]:
        train, test = split_rows(dataset, 0, max_train)
        X = dataset.features.split(train, test[:1])[0]
        dense = min(X.shape[1], 20 * X.nnz // X.shape[0]) if issparse(X) else X.shape[1]
        return [int(dense), X.shape[1]]

    return dataset.fact(f"columns of {max_train or 'all'} rows", measure)

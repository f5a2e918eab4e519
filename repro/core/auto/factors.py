"""Metrics on the input, each held as a factor L of LL', or as a vector where it is diagonal."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import cholesky
from scipy.sparse import csr_matrix, issparse

from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Matrix, center_of
from repro.core.features.scaling import unit_free
from repro.ops._arrays import spread_rows
from repro.ops._products import row_products

_BINS = 6
_FAINT = 0.1  # of the mean weight: columns that matter only together can grow from it


def lengths(factor: np.ndarray) -> np.ndarray:
    """The root of the diagonal of LL'."""
    return (
        np.sqrt(np.einsum("ij,ij->i", factor, factor, dtype=float)) if factor.ndim > 1 else factor
    )


def narrowest(factor: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """A factor of the same LL' with no more columns than rows."""
    factor = np.ascontiguousarray(factor / (np.abs(factor).max() or 1))
    if factor.shape[1] <= len(factor):
        return factor
    product = row_products(factor.astype(float), n_jobs)
    product.flat[:: len(product) + 1] += 1e-9 * product.diagonal() + 1e-30
    return cholesky(product, lower=True, check_finite=False).astype(factor.dtype)


def pooled(factors: list[np.ndarray], n_jobs: int | None) -> np.ndarray:
    """A factor of the sum of their metrics."""
    if factors[0].ndim == 1:
        return np.linalg.norm(factors, axis=0)
    return factors[0] if len(factors) == 1 else narrowest(np.hstack(factors), n_jobs)


def with_factor(view: InputMap, factor: np.ndarray, X: Matrix) -> InputMap:
    """``view`` and then ``factor``, scaled so that the rows ``X`` keep their spread."""
    sample: Any = view(spread_rows(X))
    inputs = InputMap(view.rooted, view.floor, center_of(sample), factor)
    spread = variances(inputs(spread_rows(X))).sum()
    if not spread > 0:  # the regression was constant
        return replace(inputs, factor=np.ones(X.shape[1]))
    return replace(inputs, factor=factor * float(np.sqrt(variances(sample).sum() / spread)))


def own_units(view: InputMap, X: Matrix) -> InputMap:
    """``view``, and then each column in units of its own spread, unless the rows have one unit."""
    factor = unit_free(view(X), np.arange(X.shape[0])).factor
    return view if factor is None else with_factor(view, factor * varies(X), X)


def varies(X: Matrix) -> np.ndarray:
    """Which columns do. A sparse one may, in rows that these lack."""
    return np.ones(X.shape[1], bool) if issparse(X) else np.ptp(X, axis=0) > 0


def has_room_for_metric(X: Matrix) -> bool:
    """Whether a weight for each column would not outweigh the rows, as in a huge hashed space."""
    return not issparse(X) or X.nnz >= X.shape[1] / 4


def variances(X: Matrix) -> np.ndarray:
    if not issparse(X):
        return X.var(axis=0, dtype=float)
    means = np.bincount(X.indices, X.data, X.shape[1]) / X.shape[0]
    squares = np.bincount(X.indices, X.data.astype(float) ** 2, X.shape[1]) / X.shape[0]
    return np.maximum(squares - means**2, 0)


def two_valued(X: Matrix) -> bool:
    """Whether no column of a sample has a third value, so that any map of it is only a scale."""
    rows = X[:: max(1, X.shape[0] // 2000)]
    if issparse(rows):
        return bool(np.all(rows.data == rows.data[:1]))
    return bool(np.all((rows == rows.min(axis=0)) | (rows == rows.max(axis=0))))


def importances(X: Matrix, factor: np.ndarray | None = None) -> np.ndarray:
    """Each column's share of the rows' spread, under the metric that has this factor."""
    shares = variances(X[:: max(1, X.shape[0] // 2000)])
    shares *= 1 if factor is None else lengths(factor) ** 2
    return shares / shares.sum() if shares.sum() > 0 else np.full(len(shares), 1 / len(shares))


def explained(X: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The share of each column's variance that ``wanted`` explains, and a little."""
    X, wanted = X - X.mean(axis=0, dtype=float), wanted - wanted.mean(axis=0)
    totals, found = X.var(axis=0), (wanted @ np.linalg.lstsq(wanted, X)[0]).var(axis=0)
    return found / np.where(totals > 0, totals, 1) + _FAINT / 2


def screened(X: np.ndarray, wanted: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Weights for the columns, by how much of ``wanted`` a step function of each one explains."""
    n_rows, n_columns = X.shape
    weights = np.ones(n_rows) if weights is None else weights
    edges = np.sort(X, axis=0)[np.arange(1, _BINS) * n_rows // _BINS]
    least = X.min(axis=0)  # as an edge of its own, it parts a rare category from the rest
    bins = np.sum([edge < X for edge in [least, *edges]], axis=0) + (_BINS + 1) * np.arange(
        n_columns
    )
    cells = csr_matrix(
        (np.repeat(weights, n_columns), bins.ravel(), n_columns * np.arange(n_rows + 1)),
        (n_rows, (_BINS + 1) * n_columns),
    )
    sizes = np.asarray(cells.sum(axis=0)).reshape(n_columns, -1)
    squares = np.sum((cells.T @ wanted) ** 2, axis=1).reshape(n_columns, -1)
    explained = np.sum(squares / np.maximum(sizes, 1e-12), axis=1)
    # A column of noise explains about a row's worth for each bin but one. Twice that is let go.
    luck = 2 * (np.count_nonzero(sizes, axis=1) - 1) * np.average(np.sum(wanted**2, 1), 0, weights)
    shares, spreads = np.maximum(explained - luck, 0), variances(X)
    shares += _FAINT * shares.mean()
    # A constant column has a variance of rounding errors, which must not be blown up.
    varied = np.ptp(X, axis=0) > 64 * np.finfo(X.dtype).eps * np.abs(least)
    return np.sqrt(shares / np.where(varied & (spreads > 0), spreads, np.inf))

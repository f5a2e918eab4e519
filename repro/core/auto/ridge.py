"""Kernel ridge regression: exact, or on landmarks or features. Weights have a mean of 1."""

from collections.abc import Callable
from typing import Any

import numpy as np

from repro.core.features.kernels import Matrix, indefinite_error
from repro.core.features.maps import (
    FeatureMap,
    fit_features,
    gram_matrix,
    landmark_map,
    mapped,
    uses_input,
    working_dtype,
)
from repro.core.kdml.workspace import Basis
from repro.core.memory import require_memory
from repro.ops._cholesky import solve_once
from repro.ops._products import matmul, row_products
from repro.ops._threads import blocks, ordered_map

Wanted = Callable[[Any], np.ndarray]  # the values to regress onto, at some rows

_CHUNK_ROWS = 2048


def least_ridge(n_rows: int, dtype: Any) -> float:
    """Below this, rounding would outweigh the ridge."""
    return 1e-5 if np.dtype(dtype) == np.float64 else max(1e-3, 1e-6 * n_rows)


def ridge_solve(
    matrix: np.ndarray, right: np.ndarray, ridge: float, scales: Any = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """``(matrix + diag(ridge·scales))⁻¹ right`` and that diagonal, raised as far as it must be."""
    while ridge <= 10 * len(matrix):
        shifts = np.full(len(matrix), ridge) * scales
        try:
            return solve_once(matrix, shifts, right), shifts.astype(matrix.dtype)
        except np.linalg.LinAlgError:
            ridge *= 10
    raise indefinite_error()


class ExactRidge:
    representation = "rtr"

    def __init__(
        self, X: Matrix, basis: Basis, weights: np.ndarray | None, n_jobs: int | None
    ) -> None:
        rows, dtype = basis.inputs(X, n_jobs), basis.dtype or working_dtype(X.shape[0])
        landmarks = landmark_map(rows, basis.kernel, np.arange(X.shape[0]), dtype)
        self.map, self.gram = mapped(basis.inputs, landmarks), gram_matrix(landmarks, rows, n_jobs)
        self.least_ridge = least_ridge(X.shape[0], dtype)
        scale = float(np.abs(self.gram.diagonal()).mean()) or 1.0
        self._scales = scale if weights is None else scale / weights

    def solve(self, wanted: Wanted, ridge: float, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and the fitted values at ``rows``."""
        values = wanted(slice(None)).astype(self.gram.dtype)
        coef, shifts = ridge_solve(self.gram, values, max(ridge, self.least_ridge), self._scales)
        return np.ascontiguousarray(coef), (values - shifts[:, None] * coef)[rows]


class WideRidge(ExactRidge):
    """With more Fourier features than rows, the Gram matrix is the smaller product."""

    representation = "rff"

    def __init__(
        self, X: Matrix, basis: Basis, weights: np.ndarray | None, n_jobs: int | None
    ) -> None:
        rows, dtype = basis.inputs(X, n_jobs), basis.dtype or working_dtype(X.shape[0])
        rng = np.random.default_rng(basis.seed)
        features = fit_features(rows, basis.kernel, "rff", basis.n_features, rng, dtype, n_jobs)
        self._columns, self._n_jobs = features.transform(rows, n_jobs), n_jobs
        self.map, self.gram = (
            mapped(basis.inputs, features.map),
            row_products(self._columns, n_jobs),
        )
        self.least_ridge = least_ridge(X.shape[0], dtype)
        self._scales = 1.0 if weights is None else 1 / weights

    def solve(self, wanted: Wanted, ridge: float, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        coef, values = super().solve(wanted, ridge, rows)
        return matmul(self._columns.T, coef, self._n_jobs), values


class FeatureRidge:
    """It streams the rows, so memory does not grow with their number."""

    def __init__(
        self, X: Matrix, basis: Basis, weights: np.ndarray | None, n_jobs: int | None
    ) -> None:
        n_rows, rng = X.shape[0], np.random.default_rng(basis.seed)
        self.representation, dtype = basis.representation_for(X), working_dtype(n_rows)
        drawn = np.arange(n_rows)
        if self.representation == "nystroem" and not basis.kernel.precomputed:
            drawn = np.sort(rng.permutation(n_rows)[: max(basis.n_features, _CHUNK_ROWS)])
        self._features = features = fit_features(
            basis.inputs(X[drawn], n_jobs),
            *(basis.kernel, self.representation, basis.n_features, rng, dtype, n_jobs),
        )
        what = f"the covariance of {features.width:,} features"
        require_memory(24 * features.width**2, what, "choose a smaller n_features")
        self.map: FeatureMap = mapped(basis.inputs, features.map)
        self.least_ridge = least_ridge(n_rows, dtype)
        self._X, self._cuts, self._n_jobs = X, blocks(n_rows, _CHUNK_ROWS), n_jobs
        self._weights = (np.ones(n_rows) if weights is None else weights).astype(dtype)
        self._mean, self._scatter = np.zeros(features.width), np.zeros((features.width,) * 2)
        for sums, products in ordered_map(self._moments, self._cuts, n_jobs):
            self._mean += sums / n_rows
            self._scatter += products
        self._scale = float(np.trace(self._scatter)) / n_rows or 1.0
        self._scatter -= n_rows * np.outer(self._mean, self._mean)

    def _moments(self, cut: slice) -> tuple[np.ndarray, np.ndarray]:
        columns, roots = self.map.columns(self._X[cut], 1), np.sqrt(self._weights[cut])
        if self._features.whitening is not None:
            columns = columns @ self._features.whitening
        columns = columns * roots[:, None]
        return roots @ columns, columns.T @ columns

    def solve(self, wanted: Wanted, ridge: float, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and the fitted values at ``rows``, up to a constant."""

        def products(cut: slice) -> tuple[np.ndarray, np.ndarray]:
            values = (self._weights[cut, None] * wanted(cut)).astype(self._weights.dtype)
            return self.map.columns(self._X[cut], 1).T @ values, values.sum(axis=0)

        right, totals = np.zeros((2, 1, 1))
        for part, total in ordered_map(products, self._cuts, self._n_jobs):
            right, totals = right + part.astype(float), totals + total.astype(float)
        if self._features.whitening is not None:
            right = self._features.whitening.T @ right
        right = right - np.outer(self._mean, totals)
        found = ridge_solve(self._scatter, right, max(ridge, self.least_ridge), self._scale)[0]
        coef = self._features.fold(found.astype(self.map.dtype), self._n_jobs)
        return coef, self.map.project(self._X[rows], coef, self._n_jobs)


def ridge_on(
    X: Matrix, basis: Basis, weights: np.ndarray | None, n_jobs: int | None
) -> ExactRidge | FeatureRidge:
    representation = basis.representation_for(X)
    if representation == "rff" and X.shape[0] < basis.n_features:
        return WideRidge(X, basis, weights, n_jobs)
    exact = representation == "rtr" and not uses_input(X, basis.kernel)
    return (ExactRidge if exact else FeatureRidge)(X, basis, weights, n_jobs)

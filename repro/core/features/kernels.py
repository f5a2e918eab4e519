"""Kernel functions and their default widths."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, pairwise_kernels
from sklearn.utils.extmath import row_norms

from repro.ops._gram import RbfColumns
from repro.ops._products import matmul

Matrix = Any  # a dense array or a CSR matrix
Block = Callable[[Matrix, int | None], np.ndarray]  # (rows, n_jobs) to a dense array

KERNEL_NAMES = ("precomputed", *sorted(PAIRWISE_KERNEL_FUNCTIONS))
_WITH_GAMMA = ("rbf", "laplacian", "poly", "polynomial", "sigmoid", "chi2")
_SAMPLE = 500


@dataclass(frozen=True)
class Kernel:
    """A kernel by its scikit-learn name, or a function of two rows. ``gamma`` is its width."""

    _state: ClassVar = ("name", "gamma")
    name: str | Callable[..., float] = "rbf"
    gamma: float | None = None

    @property
    def precomputed(self) -> bool:
        return self.name == "precomputed"

    def scaled(self, factor: float) -> "Kernel":
        return self if self.gamma is None else replace(self, gamma=self.gamma * factor)

    def take(self, X: Matrix, rows: np.ndarray, among: np.ndarray) -> Matrix:
        """These rows of ``X``, as input for a model that is fitted on the rows ``among``."""
        return X[np.ix_(rows, among)] if self.precomputed else X[rows]

    def against(self, landmarks: Matrix, dtype: Any) -> Block:
        """A function from rows to their kernel values. Precomputed landmarks are indices."""
        if self.precomputed:
            return lambda X, _: np.ascontiguousarray(dense(X[:, landmarks]), dtype)
        if self.name == "rbf" and not issparse(landmarks):
            columns = RbfColumns(np.ascontiguousarray(landmarks, dtype), self.gamma or 0.0, 1)
            return lambda X, n_jobs: columns.rows(np.ascontiguousarray(dense(X), dtype), n_jobs)
        if self.name == "linear" and not issparse(landmarks):
            right = np.asarray(landmarks, dtype).T
            return lambda X, n_jobs: matmul(np.asarray(dense(X), dtype), right, n_jobs)
        options = {} if self.gamma is None else {"gamma": self.gamma}

        def block(X: Matrix, _: int | None) -> np.ndarray:
            # Float64, since these rows are not centred. The copies are writable, as chi2 needs.
            left, right = X.astype(np.float64), landmarks.astype(np.float64)
            values = np.ascontiguousarray(
                pairwise_kernels(left, right, self.name, **options), dtype
            )
            if not np.isfinite(values).all():
                raise ValueError(f"the kernel {self.name!r} gave NaN or infinity on these rows")
            return values

        return block


def dense(X: Matrix) -> np.ndarray:
    return X.toarray() if issparse(X) else X


def resolve_kernel(name: str | Callable[..., float], gamma: float | str, X: Matrix) -> Kernel:
    """Check ``name``, and turn ``gamma="auto"`` into one over the rows' typical distance."""
    if not callable(name) and name not in KERNEL_NAMES:
        raise ValueError(f"kernel must be a callable or one of {KERNEL_NAMES}, not {name!r}")
    if name == "precomputed":
        _check_gram(X)
    if name not in _WITH_GAMMA:
        return Kernel(name)
    if not isinstance(gamma, str):
        return Kernel(name, float(gamma))
    if name == "chi2":
        return Kernel(name, 1.0)
    sample = X[np.linspace(0, X.shape[0] - 1, min(X.shape[0], _SAMPLE)).astype(int)].astype(float)
    if name == "rbf":
        return Kernel(name, 1 / median_squared_distance(sample))
    if name == "laplacian":
        return Kernel(name, 1 / _median_positive(pdist(_used_columns(sample), "cityblock")))
    return Kernel(name, 1 / _median_positive(row_norms(sample, squared=True)))


def median_squared_distance(sample: Matrix) -> float:
    """The median over pairs of distinct rows, or 1 if all rows are equal."""
    rows = _used_columns(sample)
    rows = rows - np.sort(rows, axis=0)[len(rows) // 2]
    norms = row_norms(rows, squared=True)
    sums = squareform(norms[:, None] + norms, checks=False)  # the upper triangle
    distances = sums - 2 * squareform(rows @ rows.T, checks=False)
    return _median_positive(distances[distances > 1e-13 * sums])


def _used_columns(sample: Matrix) -> np.ndarray:
    return sample[:, np.unique(sample.indices)].toarray() if issparse(sample) else sample


def _median_positive(values: np.ndarray) -> float:
    positive = values[values > 0]
    return float(np.median(positive)) if len(positive) else 1.0


def _check_gram(gram: Matrix) -> None:
    if gram.shape[0] != gram.shape[1]:
        raise ValueError(f"a precomputed kernel must be square to fit, not {gram.shape}")
    rows = np.linspace(0, gram.shape[0] - 1, min(gram.shape[0], _SAMPLE)).astype(int)
    sample = dense(gram[np.ix_(rows, rows)]).astype(float)
    tolerance = 1e-5 * np.abs(sample).max()
    if np.abs(sample - sample.T).max() > tolerance:
        raise ValueError("a precomputed kernel must be symmetric")
    if np.linalg.eigvalsh(sample)[0] < -tolerance * len(sample):
        raise indefinite_error()


def indefinite_error() -> ValueError:
    return ValueError(
        "the kernel matrix is indefinite (not positive semi-definite), so it defines no feature "
        "space; use another kernel, or clip the matrix's negative eigenvalues"
    )

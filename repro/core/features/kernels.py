"""Kernel functions and their default widths."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_matrix, issparse
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import (
    PAIRWISE_KERNEL_FUNCTIONS,
    euclidean_distances,
    pairwise_kernels,
    rbf_kernel,
)
from sklearn.utils.extmath import row_norms

from repro.ops._arrays import robust_center, spread_rows
from repro.ops._gram import RbfColumns
from repro.ops._laplace import LaplaceColumns
from repro.ops._products import matmul
from repro.ops._threads import blocks, for_each

Matrix = Any  # a dense array or a CSR matrix
Block = Callable[[Matrix, int | None], np.ndarray]  # (rows, n_jobs) to a dense array

KERNEL_NAMES = ("precomputed", *sorted({"exponential", *PAIRWISE_KERNEL_FUNCTIONS}))
OF_DISTANCES = ("rbf", "exponential", "laplacian")
_WITH_GAMMA = (*OF_DISTANCES, "poly", "polynomial", "sigmoid", "chi2")
_SAMPLE = 500
_CHUNK_VALUES = 2**20
_SAFE_SIZE = 100  # in kernel widths; the square of a larger value costs the kernel digits


@dataclass(frozen=True)
class Columns:
    """A kernel's values at fixed landmarks, prepared once for many calls."""

    _block: Block
    _landmarks: Matrix
    _dtype: Any

    def __call__(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        return self._block(X, n_jobs)

    def times(self, X: Matrix, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """``self(X) @ coef``, without holding all the values."""
        out, right = (
            np.empty((X.shape[0], coef.shape[1]), self._dtype),
            np.asarray(coef, self._dtype),
        )
        cuts = blocks(X.shape[0], max(64, _CHUNK_VALUES // len(coef)))
        for_each(lambda rows: np.matmul(self(X[rows], 1), right, out=out[rows]), cuts, n_jobs)
        return out

    def square(self, n_jobs: int | None) -> np.ndarray:
        """The landmarks' own Gram matrix. A precomputed kernel's is ``self(X[landmarks])``."""
        return self(self._landmarks, n_jobs)


@dataclass(frozen=True)
class Kernel:
    """A kernel by its name, or a function of two rows. ``gamma`` is its width."""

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

    def against(self, landmarks: Matrix, dtype: Any) -> Columns:
        """The kernel's values at these landmarks. Precomputed landmarks are indices."""
        return Columns(self._block(landmarks, dtype), landmarks, dtype)

    def _block(self, landmarks: Matrix, dtype: Any) -> Block:
        if self.precomputed:
            return lambda X, _: np.ascontiguousarray(dense(X[:, landmarks]), dtype)
        if self.name == "rbf" and not issparse(landmarks):
            columns = RbfColumns(np.ascontiguousarray(landmarks, dtype), self.gamma or 0.0, 1)
            return lambda X, n_jobs: columns.rows(np.ascontiguousarray(dense(X), dtype), n_jobs)
        if self.name == "rbf":
            return _sparse_rbf(landmarks.astype(float), self.gamma or 0.0, dtype)
        if self.name in OF_DISTANCES and not issparse(landmarks):
            manhattan = self.name == "laplacian"
            laplace = LaplaceColumns(np.asarray(landmarks, dtype), self.gamma or 0.0, manhattan)
            return lambda X, n_jobs: laplace.rows(np.ascontiguousarray(dense(X), dtype), n_jobs)
        if self.name == "exponential":
            return _sparse_exponential(landmarks.astype(float), self.gamma or 0.0, dtype)
        if self.name == "linear" and not issparse(landmarks):
            right = np.asarray(landmarks, dtype).T
            return lambda X, n_jobs: matmul(np.asarray(dense(X), dtype), right, n_jobs)
        options = {} if self.gamma is None else {"gamma": self.gamma}

        def block(X: Matrix, _: int | None) -> np.ndarray:
            # Float64, since these rows are not centred. The copies are writable, as chi2 needs.
            left, right = X.astype(np.float64), landmarks.astype(np.float64)
            if issparse(left) and issparse(right) and not callable(self.name):
                left, right = _narrowed(left, right)
            values = np.ascontiguousarray(
                pairwise_kernels(left, right, self.name, **options), dtype
            )
            if not np.isfinite(values).all():
                raise ValueError(f"the kernel {self.name!r} gave NaN or infinity on these rows")
            return values

        return block


def _sparse_rbf(landmarks: Matrix, gamma: float, dtype: Any) -> Block:
    """The kernel is a product over columns, so those whose squares would cancel go dense."""
    sizes = np.abs(landmarks.data)
    large = np.flatnonzero(sizes * gamma**0.5 > _SAFE_SIZE)
    columns, firsts = np.unique(
        landmarks.indices[large[np.argsort(-sizes[large])]], return_index=True
    )
    heavy = columns[np.argsort(firsts)[: max(256, 4 * landmarks.nnz // landmarks.shape[0])]]
    guarded = RbfColumns(landmarks[:, heavy].toarray(), gamma, 1) if len(heavy) else None

    def light(X: Matrix) -> Matrix:
        return csr_matrix(
            (np.where(np.isin(X.indices, heavy), 0, X.data), X.indices, X.indptr), X.shape
        )

    right = light(landmarks)

    def block(X: Matrix, n_jobs: int | None) -> np.ndarray:
        rows = csr_matrix(X, dtype=float)
        values = rbf_kernel(*_narrowed(light(rows), right), gamma)
        if guarded is not None:
            values *= guarded.rows(rows[:, heavy].toarray(), n_jobs)
        return np.ascontiguousarray(values, dtype)

    return block


def _sparse_exponential(landmarks: Matrix, gamma: float, dtype: Any) -> Block:
    def block(X: Matrix, _: int | None) -> np.ndarray:
        distances = euclidean_distances(*_narrowed(csr_matrix(X, dtype=float), landmarks))
        distances *= -gamma
        return np.exp(distances, dtype=dtype)

    return block


def _narrowed(*matrices: Matrix) -> tuple[Matrix, ...]:
    """Without the columns that none uses, if those would be most of a product's cost."""
    if matrices[0].shape[1] <= 10 * sum(each.nnz + 1 for each in matrices):
        return matrices
    used = np.unique(np.concatenate([[0], *(each.indices for each in matrices)]))
    return tuple(
        csr_matrix((m.data, np.searchsorted(used, m.indices), m.indptr), (m.shape[0], len(used)))
        for m in matrices
    )


def center_of(X: Matrix) -> np.ndarray | None:
    """Column medians, or None if sparse rows have only zeros for them. They keep rows sparse."""
    if not issparse(X):
        return robust_center(X)
    sample: Matrix = spread_rows(X)
    used, counts = np.unique(sample.indices, return_counts=True)
    if not len(full := used[2 * counts >= sample.shape[0]]):
        return None
    center = np.zeros(X.shape[1], X.dtype)
    center[full] = robust_center(sample[:, full].toarray())
    return center if center.any() else None


def shifted(X: Matrix, center: np.ndarray | None) -> Matrix:
    """``X − center``, sparse if both are."""
    if center is None:
        return X
    if issparse(X) and 2 * np.count_nonzero(center) <= len(center):
        return X - csr_matrix(center)[np.zeros(X.shape[0], int)]
    return dense(X) - center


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
    if name == "exponential":
        return Kernel(name, median_squared_distance(sample) ** -0.5)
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

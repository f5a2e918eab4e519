"""Kernel functions and their default widths."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_matrix, issparse
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, pairwise_kernels
from sklearn.utils.extmath import row_norms

from repro.ops._arrays import robust_center, spread_rows
from repro.ops._gram import ExponentialColumns, LaplacianColumns, RbfColumns
from repro.ops._tiles.columns import Columns

Matrix = Any  # a dense array or a CSR matrix

KERNEL_NAMES = ("precomputed", *sorted({"exponential", *PAIRWISE_KERNEL_FUNCTIONS}))
_FUSED = {"rbf": RbfColumns, "exponential": ExponentialColumns, "laplacian": LaplacianColumns}
OF_DISTANCES = tuple(_FUSED)
_WITH_GAMMA = (*OF_DISTANCES, "poly", "polynomial", "sigmoid", "chi2")
_SAMPLE = 500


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
        if isinstance(self.name, str) and self.name in _FUSED:
            return _FUSED[self.name](landmarks, self.gamma or 0.0, dtype)
        return _OtherColumns(self, landmarks, dtype)


class _OtherColumns(Columns):
    """The kernels that are not functions of a distance."""

    def __init__(self, kernel: Kernel, landmarks: Matrix, dtype: Any) -> None:
        n_inputs = None if kernel.precomputed else landmarks.shape[1]
        super().__init__(landmarks.shape[0], n_inputs, dtype)
        self._kernel, self._landmarks = kernel, landmarks

    def square(self, n_jobs: int | None) -> np.ndarray:
        return self(self._landmarks, n_jobs)

    def _depth(self) -> int:
        landmarks = self._landmarks
        return landmarks.size // max(1, self.width)  # the size of a sparse matrix is its non-zeros

    def _fill(self, X: Matrix, out: np.ndarray) -> None:
        name, gamma, landmarks = self._kernel.name, self._kernel.gamma, self._landmarks
        if self._kernel.precomputed:
            out[:] = dense(X[:, landmarks])
            return
        if name == "linear" and not issparse(landmarks):
            np.matmul(np.asarray(dense(X), self.dtype), np.asarray(landmarks, self.dtype).T, out)
            return
        # Float64, since these rows are not centred. The copies are writable, as chi2 needs.
        left, right = X.astype(np.float64), landmarks.astype(np.float64)
        if issparse(left) and issparse(right) and not callable(name):
            left, right = _narrowed(left, right)
        out[:] = pairwise_kernels(left, right, name, **({} if gamma is None else {"gamma": gamma}))
        if not np.isfinite(out).all():
            raise ValueError(f"the kernel {name!r} gave NaN or infinity on these rows")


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

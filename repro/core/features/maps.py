"""Feature maps: from rows to *raw* columns, such as kernel values at landmarks.

A fitted model keeps a map and coefficients, so ``transform`` is one block times one matrix. Each
map checks its own shapes and writes its own ONNX nodes. Maps are saved in model files: the fields
in ``_state`` are part of the format.
"""

from dataclasses import dataclass, fields
from functools import cached_property, reduce
from operator import iadd
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_matrix, issparse

from repro.core.features.graphs import Graph, kernel_graph
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import (
    OF_DISTANCES,
    Columns,
    Kernel,
    Matrix,
    center_of,
    dense,
    indefinite_error,
    shifted,
)
from repro.core.memory import require_memory
from repro.ops._fourier import FourierColumns
from repro.ops._products import matmul
from repro.ops._threads import blas_threads, blocks, thread_count

REPRESENTATIONS = ("auto", "rtr", "rff", "nystroem")
FACTORING_BYTES = 24  # for each entry of a Gram matrix that is whitened
_WIDEST_LINEAR = 8192
_CHUNK_VALUES = 2**24
_DECAYING = (*OF_DISTANCES, "chi2")


@dataclass(frozen=True)
class FeatureMap:
    """A subclass's private methods take rows from which ``center`` has been subtracted."""

    dtype: str  # of the raw columns
    center: np.ndarray | None  # subtracted in the input's own precision, before any cast

    @property
    def width(self) -> int:
        raise NotImplementedError

    def columns(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """The raw columns of one chunk of rows."""
        return self._columns(shifted(X, self.center), n_jobs)

    def project(self, X: Matrix, coef: np.ndarray | None, n_jobs: int | None) -> np.ndarray:
        """The raw columns of ``X``, times ``coef`` if given, in chunks of rows."""
        right = None if coef is None else np.ascontiguousarray(coef, self.dtype)
        out = np.empty((X.shape[0], self.width if coef is None else coef.shape[1]), self.dtype)
        entries = X.shape[1] if not issparse(X) else X.nnz // max(1, X.shape[0]) + 1
        for cut in blocks(X.shape[0], max(4096, _CHUNK_VALUES // entries)):
            rows = shifted(X if cut.stop - cut.start == X.shape[0] else X[cut], self.center)
            out[cut] = (
                self._columns(rows, n_jobs) if right is None else self._times(rows, right, n_jobs)
            )
        return out

    def takes(self, n_columns: int) -> bool:
        """Whether its arrays suit rows of this width. Compiled code trusts that they do."""
        centred = self.center is None or self.center.shape == (n_columns,)
        return centred and self._takes(n_columns)

    def to_graph(self, graph: Graph, rows: str, coef: np.ndarray | None) -> str:
        """``project``, as nodes of an ONNX graph."""
        return self._graph(graph, graph.shifted(rows, self.center), coef)

    @property
    def decays(self) -> bool:
        """Whether its columns fall to zero far from the training rows."""
        return False

    def _columns(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        raise NotImplementedError

    def _times(self, X: Matrix, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        raise NotImplementedError

    def _takes(self, n_columns: int) -> bool:
        raise NotImplementedError

    def _graph(self, graph: Graph, rows: str, coef: np.ndarray | None) -> str:
        columns = self._columns_graph(graph, rows)
        return columns if coef is None else graph.MatMul(columns, coef)

    def _columns_graph(self, graph: Graph, rows: str) -> str:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """Without what was prepared for speed."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class LandmarkMap(FeatureMap):
    """Kernel values at landmarks: all training rows (RTR) or a sample of them (Nyström)."""

    _state: ClassVar = ("dtype", "center", "kernel", "landmarks")
    kernel: Kernel
    landmarks: Matrix  # less the centre; column indices for a precomputed kernel

    @property
    def width(self) -> int:
        return self.landmarks.shape[0]

    @property
    def decays(self) -> bool:
        return self.kernel.name in _DECAYING

    @cached_property
    def prepared(self) -> Columns:
        return self.kernel.against(self.landmarks, self.dtype)

    def _columns(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        return self.prepared(X, n_jobs)

    def _times(self, X: Matrix, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        return self.prepared.times(X, coef, n_jobs)

    def _takes(self, n_columns: int) -> bool:
        return self.landmarks.ndim != 2 or self.landmarks.shape[1] == n_columns

    def _columns_graph(self, graph: Graph, rows: str) -> str:
        return kernel_graph(graph, self.kernel, self.landmarks, rows)


@dataclass(frozen=True)
class FourierMap(FeatureMap):
    _state: ClassVar = ("dtype", "center", "omega", "phase")
    omega: np.ndarray
    phase: np.ndarray

    @property
    def width(self) -> int:
        return len(self.phase)

    @cached_property
    def _prepared(self) -> FourierColumns:
        return FourierColumns(self.omega, self.phase)

    def _columns(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        return self._prepared(X, n_jobs)

    def _times(self, X: Matrix, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        return self._prepared.times(X, coef, n_jobs)

    def _takes(self, n_columns: int) -> bool:
        return self.omega.shape == (n_columns, *self.phase.shape)

    def _columns_graph(self, graph: Graph, rows: str) -> str:
        angles = graph.Add(graph.MatMul(rows, self.omega), self.phase)
        waves = graph.Sin(graph.Add(angles, np.pi / 2))  # most runtimes lack Cos in float64
        return graph.Mul(waves, (2 / self.width) ** 0.5)


@dataclass(frozen=True)
class LinearMap(FeatureMap):
    _state: ClassVar = ("dtype", "center", "n_columns")
    n_columns: int

    @property
    def width(self) -> int:
        return self.n_columns

    def _columns(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        return np.ascontiguousarray(dense(X), self.dtype)

    def _times(self, X: Matrix, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        rows = X.astype(self.dtype, copy=False)
        return rows @ coef if issparse(X) else matmul(rows, coef, n_jobs)

    def _takes(self, n_columns: int) -> bool:
        return n_columns == self.n_columns

    def _columns_graph(self, graph: Graph, rows: str) -> str:
        return rows


@dataclass(frozen=True)
class MappedMap(FeatureMap):
    """Another map's columns, after a map of the input."""

    _state: ClassVar = ("dtype", "center", "inputs", "inner")
    inputs: InputMap
    inner: FeatureMap

    @property
    def width(self) -> int:
        return self.inner.width

    @property
    def decays(self) -> bool:
        return self.inner.decays

    def _columns(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        return self.inner.columns(self.inputs(X, n_jobs), n_jobs)

    def _times(self, X: Matrix, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        return self.inner.project(self.inputs(X, n_jobs), coef, n_jobs)

    def _takes(self, n_columns: int) -> bool:
        return self.inputs.takes(n_columns) and self.inner.takes(self.inputs.width(n_columns))

    def _graph(self, graph: Graph, rows: str, coef: np.ndarray | None) -> str:
        return self.inner.to_graph(graph, self.inputs.to_graph(graph, rows), coef)


@dataclass(frozen=True)
class JoinedMap(FeatureMap):
    """Several maps' columns, side by side. Functions on them are sums of functions on each."""

    _state: ClassVar = ("dtype", "center", "parts")
    parts: tuple[FeatureMap, ...]

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def decays(self) -> bool:
        return all(part.decays for part in self.parts)

    def _pieces(self, coef: np.ndarray) -> list[tuple[FeatureMap, np.ndarray]]:
        pieces = np.split(coef, np.cumsum([part.width for part in self.parts[:-1]]))
        return list(zip(self.parts, pieces, strict=True))

    def _columns(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        return np.hstack([part.columns(X, n_jobs) for part in self.parts])

    def _times(self, X: Matrix, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        terms = (part.project(X, own, n_jobs) for part, own in self._pieces(coef))
        return reduce(iadd, terms)

    def _takes(self, n_columns: int) -> bool:
        return all(part.takes(n_columns) for part in self.parts)

    def _graph(self, graph: Graph, rows: str, coef: np.ndarray | None) -> str:
        assert coef is not None
        terms = (part.to_graph(graph, rows, own) for part, own in self._pieces(coef))
        return reduce(graph.Add, terms)


def joined(terms: list[tuple[FeatureMap, np.ndarray]]) -> tuple[FeatureMap, np.ndarray]:
    """The map and coefficients of the sum of these functions."""
    if len(terms) == 1:
        return terms[0]
    parts = tuple(part for each, _ in terms for part in getattr(each, "parts", [each]))
    return JoinedMap(parts[0].dtype, None, parts), np.vstack([coef for _, coef in terms])


def mapped(inputs: InputMap, inner: FeatureMap) -> FeatureMap:
    return MappedMap(inner.dtype, None, inputs, inner) if inputs.rooted or inputs.form else inner


@dataclass(frozen=True)
class StoredRows:
    """Training rows as a model keeps them: in float32, about a centre in their own precision."""

    _state: ClassVar = ("rows", "origin")
    rows: Matrix
    origin: np.ndarray | None

    @classmethod
    def of(cls, X: Matrix) -> Self:
        origin = None if X.dtype == np.float32 else center_of(X)
        rows = shifted(X, origin)
        size = abs(rows).max()
        return cls(rows.astype(np.float32) if 1e-25 < size < 1e35 else rows.copy(), origin)

    def restored(self, which: np.ndarray | None = None) -> Matrix:
        rows = self.rows if which is None else self.rows[which]
        return (
            rows if self.origin is None else shifted(rows.astype(self.origin.dtype), -self.origin)
        )

    def takes(self, n_columns: int) -> bool:
        centred = self.origin is None or self.origin.shape == (n_columns,)
        return centred and self.rows.shape[1:] == (n_columns,)

    def kernel_map(self, inputs: InputMap, kernel: Kernel, dtype: str) -> "RowsMap":
        return RowsMap(dtype, None, self, inputs, kernel)


@dataclass(frozen=True)
class RowsMap(FeatureMap):
    """Kernel values at the training rows, which several such maps may share."""

    _state: ClassVar = ("dtype", "center", "stored", "inputs", "kernel")
    stored: StoredRows
    inputs: InputMap
    kernel: Kernel

    @property
    def width(self) -> int:
        return self.stored.rows.shape[0]

    @property
    def decays(self) -> bool:
        return True

    @cached_property
    def _prepared(self) -> FeatureMap:
        rows = self.inputs(self.stored.restored())
        return mapped(
            self.inputs, landmark_map(rows, self.kernel, np.arange(self.width), self.dtype)
        )

    def _columns(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        return self._prepared.columns(X, n_jobs)

    def _times(self, X: Matrix, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        return self._prepared.project(X, coef, n_jobs)

    def _takes(self, n_columns: int) -> bool:
        return self.stored.takes(n_columns) and self.inputs.takes(n_columns)

    def _graph(self, graph: Graph, rows: str, coef: np.ndarray | None) -> str:
        return self._prepared.to_graph(graph, rows, coef)


@dataclass(frozen=True)
class Features:
    """``Φ = raw columns @ whitening``, for methods that work on Φ itself."""

    map: FeatureMap
    whitening: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.map.width

    def transform(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        n_bytes = X.shape[0] * self.width * np.dtype(self.map.dtype).itemsize
        advice = "use fewer rows or columns" if isinstance(self.map, LinearMap) else _FEWER
        require_memory(n_bytes, f"a {X.shape[0]:,} × {self.width:,} feature matrix", advice)
        return self.map.project(X, self.whitening, n_jobs)

    def fold(self, W: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Coefficients on the raw columns for the functions ``ΦW``."""
        folded = W if self.whitening is None else matmul(self.whitening, W, n_jobs)
        return np.ascontiguousarray(folded, self.map.dtype)


_FEWER = "choose a smaller n_features"
_USE_LANDMARKS = "use representation='nystroem', whose cost is linear in the number of rows"


def working_dtype(n_rows: int) -> str:
    """Float32 doubles the speed and halves the memory, which only large problems need."""
    return "float64" if n_rows <= 1000 else "float32"


def fit_features(
    X: Matrix,
    kernel: Kernel,
    representation: str,
    n_features: int,
    rng: np.random.Generator,
    dtype: str,
    n_jobs: int | None,
    center: bool = True,
) -> Features:
    """Features for "rtr", "rff" or "nystroem". ``n_features`` sizes the last two.

    Landmarks that the others span are dropped, so ``width`` is the rank for "rtr" and
    "nystroem". The linear kernel uses the input itself unless that is the wider choice. It is
    centred, which changes no distance; ``center=False`` keeps its inner products too.
    """
    n_rows = X.shape[0]
    if representation == "rff":
        return Features(_fourier_map(X, kernel, n_features, rng, dtype))
    if uses_input(X, kernel):
        return Features(LinearMap(dtype, _center_of(X, kernel) if center else None, X.shape[1]))
    rows = np.arange(n_rows)
    if representation == "nystroem" and n_features < n_rows:
        rows = np.sort(rng.choice(n_rows, n_features, replace=False))
    advice = _USE_LANDMARKS if representation == "rtr" else _FEWER
    n_bytes = FACTORING_BYTES * len(rows) ** 2
    require_memory(n_bytes, f"factoring the Gram matrix of {len(rows):,} rows", advice)
    center = center or kernel.name != "linear"
    gram = gram_matrix(landmark_map(X, kernel, rows, "float64", center), X, n_jobs)
    kept, whitening = _whiten(gram, 1e-5 if dtype == "float32" else 1e-10, n_jobs)
    return Features(landmark_map(X, kernel, rows[kept], dtype, center), whitening.astype(dtype))


def uses_input(X: Matrix, kernel: Kernel) -> bool:
    return kernel.name == "linear" and X.shape[1] <= min(X.shape[0], _WIDEST_LINEAR)


def landmark_map(
    X: Matrix, kernel: Kernel, rows: np.ndarray, dtype: str, center: bool = True
) -> LandmarkMap:
    if kernel.precomputed:
        return LandmarkMap(dtype, None, kernel, rows)
    origin = _center_of(X, kernel) if center else None
    landmarks = shifted(X[rows], origin)
    if issparse(X):
        return LandmarkMap(dtype, origin, kernel, csr_matrix(landmarks))
    return LandmarkMap(
        dtype, origin, kernel, landmarks if origin is None else landmarks.astype(dtype, copy=False)
    )


def gram_matrix(feature_map: LandmarkMap, X: Matrix, n_jobs: int | None) -> np.ndarray:
    """The Gram matrix of the landmarks, which were taken from ``X``."""
    kernel, landmarks, size = feature_map.kernel, feature_map.landmarks, feature_map.width
    require_gram_memory(size, size**2 * np.dtype(feature_map.dtype).itemsize)
    if kernel.precomputed:
        return feature_map.project(X[landmarks], None, n_jobs)
    return feature_map.prepared.square(n_jobs)


def require_gram_memory(size: int, n_bytes: int) -> None:
    require_memory(n_bytes, f"the {size:,} × {size:,} Gram matrix", _USE_LANDMARKS)


def _center_of(X: Matrix, kernel: Kernel) -> np.ndarray | None:
    # On sparse rows, the kernels of distances guard their own digits.
    moved = ("linear",) if issparse(X) else ("linear", *OF_DISTANCES)
    return center_of(X) if kernel.name in moved else None


def _whiten(gram: np.ndarray, tolerance: float, n_jobs: int | None) -> tuple[Any, np.ndarray]:
    """The pivots of a pivoted Cholesky factor L, and ``L⁻ᵀ`` on them."""
    diagonal = gram.diagonal().copy()
    if not diagonal.any():
        return np.zeros(1, int), np.zeros((1, 1))
    with blas_threads(thread_count(n_jobs) if 1500 < len(gram) < 12000 else 1):
        cutoff = tolerance * diagonal.max()
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, cutoff, lower=1, overwrite_a=1)
        rest = factor[rank:, :rank]
        unexplained = diagonal[pivots[rank:] - 1] - np.einsum("ij,ij->i", rest, rest)
        if rank == 0 or np.any(unexplained < -1e-2 * diagonal.max()):
            raise indefinite_error()
        return pivots[:rank] - 1, lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=1)[0].T


def _fourier_map(
    X: Matrix, kernel: Kernel, n_features: int, rng: np.random.Generator, dtype: str
) -> FourierMap:
    if kernel.name != "rbf" or kernel.gamma is None:
        raise ValueError(
            f"representation='rff' needs kernel='rbf', not {kernel.name!r}; "
            "representation='nystroem' takes any kernel"
        )
    require_memory(12 * X.shape[1] * n_features, f"drawing {n_features:,} frequencies", _FEWER)
    phase = rng.uniform(0, 2 * np.pi, n_features).astype(dtype)
    # Constant columns draw last, so that adding one leaves the other frequencies alone.
    constant = np.ravel(dense(X.max(axis=0)) == dense(X.min(axis=0)))
    omega = np.empty((X.shape[1], n_features), dtype)
    omega[np.argsort(constant, kind="stable")] = rng.standard_normal(omega.shape, np.float32)
    omega *= (2 * kernel.gamma) ** 0.5
    return FourierMap(dtype, center_of(X), omega, phase)

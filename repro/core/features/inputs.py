"""A learned map of the input, which comes before a kernel or stands beside an embedding."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_matrix, issparse

from repro.core.features.graphs import Graph
from repro.core.features.kernels import Matrix, dense, shifted
from repro.ops._products import matmul
from repro.ops._threads import blocks

_CHUNK_ROWS = 2**15


@dataclass(frozen=True, eq=False)
class InputMap:
    """``(r(x) − center)·factor``. If ``rooted``, r is the signed square root of ``x − floor``.

    A vector as ``factor`` weighs the columns, and keeps sparse rows sparse. None leaves a step out.
    """

    _state: ClassVar = ("rooted", "floor", "center", "factor")
    rooted: bool = False
    floor: np.ndarray | None = None
    center: np.ndarray | None = None
    factor: Matrix = None

    @classmethod
    def roots_of(cls, X: Matrix) -> "InputMap":
        """Roots draw in the long upper tails that counts, sizes and activations have."""
        if issparse(X):
            return cls(True)
        # A little below the least value, which many rows may have: at 0, a root magnifies rounding.
        least, spread = X.min(axis=0), np.ptp(X, axis=0)
        return cls(True, least - 1e-4 * np.where(spread > 0, spread, np.abs(least)))

    @property
    def form(self) -> str | None:
        return None if self.factor is None else "diagonal" if self.factor.ndim == 1 else "full"

    def width(self, n_columns: int) -> int:
        return n_columns if self.factor is None else self.factor.shape[-1]

    def takes(self, n_columns: int) -> bool:
        vectors = [each.shape for each in (self.floor, self.center) if each is not None]
        factors = [] if self.factor is None else [self.factor.shape[:1]]
        return all(shape == (n_columns,) for shape in vectors + factors)

    def to_graph(self, graph: Graph, rows: str) -> str:
        if self.rooted:
            rows = graph.shifted(rows, self.floor)
            rows = graph.Mul(graph.Sign(rows), graph.Sqrt(graph.Abs(rows)))
        rows = graph.shifted(rows, self.center)
        if self.factor is None:
            return rows
        return (graph.MatMul if self.form == "full" else graph.Mul)(rows, self.factor)

    def __call__(self, X: Matrix, n_jobs: int | None = 1) -> Matrix:
        if issparse(X) or len(X) <= _CHUNK_ROWS or not (self.rooted or self.form):
            return self._mapped(X, n_jobs)
        first = self._mapped(X[:1], 1)
        out = np.empty((len(X), first.shape[1]), first.dtype)
        for rows in blocks(len(X), _CHUNK_ROWS):
            out[rows] = self._mapped(X[rows], n_jobs)
        return out

    def _mapped(self, X: Matrix, n_jobs: int | None) -> Matrix:
        if self.rooted:
            X = shifted(X, self.floor)
            X = X.sign().multiply(abs(X).sqrt()) if issparse(X) else np.copysign(abs(X) ** 0.5, X)
        X = shifted(X, self.center)
        if self.factor is None:
            return X
        factor = self.factor.astype(X.dtype, copy=False)
        if factor.ndim == 2:
            sparse = issparse(X) or issparse(factor)
            return dense(X @ factor) if sparse else matmul(X, factor, n_jobs)
        if issparse(X):
            return csr_matrix((X.data * factor[X.indices], X.indices, X.indptr), X.shape)
        return X * factor


UNMAPPED = InputMap()

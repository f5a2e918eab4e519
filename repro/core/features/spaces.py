"""The spaces in which an embedding's functions are sought.

All precondition by ``(Φ'Φ/n + ε)⁻¹``, which evens out the kernel's spectrum down to ε, or with
the loss's own curvature in place of 1/n. None needs an eigendecomposition for it. Rows may have
``weights`` in that sum, whose mean is 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.linalg import eigh, qr, solve_triangular

from repro.core.features.copies import Copies, merge_near_copies
from repro.core.features.kernels import Kernel, Matrix, indefinite_error
from repro.core.features.maps import FeatureMap, Features, gram_matrix, landmark_map
from repro.core.memory import require_memory
from repro.core.solvers.lbfgs import Functions, Objective, Precondition
from repro.core.solvers.preconditioners import GroupedDual, grouped_rows
from repro.core.targets.losses import Curvature, Loss
from repro.ops._cholesky import SharedCholesky
from repro.ops._products import matmul, row_products
from repro.ops._threads import blocks, ordered_map

EPSILON = 1e-5  # times the mean of k(x, x)
_CACHE_BYTES = 2**28
_COVARIANCE_ROWS = 20_000
_MOST_GROUPS = 1024  # or an eighth of the rows: each takes a column beside the Gram matrix


class Space(ABC):
    map: FeatureMap
    scale: float  # the mean of k(x, x)
    is_dual = False  # it has a coefficient for each row, in their order

    @abstractmethod
    def principal(self, count: int, rng: np.random.Generator) -> Functions:
        """The leading principal directions, orthonormal; fewer if the rank is lower."""

    @abstractmethod
    def data_term(self, loss: Loss) -> Objective: ...

    @abstractmethod
    def preconditioner(self, curvature: float, epsilon: float = EPSILON) -> Precondition: ...

    @abstractmethod
    def grouped(self, curvature: Curvature, shift: float) -> Callable[[float], Precondition]:
        """The preconditioner that knows the loss's curvature, and the penalty's as ``shift``.

        It is a function of how soft the moves of whole groups are, 1 being usual.
        """

    @abstractmethod
    def values(self, functions: Functions) -> np.ndarray:
        """The embedding Z of the training rows."""

    @abstractmethod
    def coefficients(self, functions: Functions) -> np.ndarray:
        """The functions' coefficients on the raw columns of ``map``."""

    @abstractmethod
    def functions(self, coefficients: np.ndarray) -> Functions:
        """The inverse of ``coefficients``."""

    @abstractmethod
    def zeros(self, count: int) -> Functions:
        """Functions that are zero everywhere."""

    def refreshed(self, functions: Functions) -> Functions:
        """The same functions, without the rounding that a solver's updates have gathered."""
        return functions

    def sample_values(self, functions: Functions) -> np.ndarray:
        """The embedding of the training rows, or of a random sample where they are many."""
        return self.values(functions)

    def _shift(self, curvature: float, epsilon: float) -> float:
        rounding = 1e-6 if self.map.dtype == "float32" else 1e-10
        return max(max(epsilon, rounding) * self.scale, curvature)

    def _leading(self, variances: np.ndarray, count: int) -> np.ndarray:
        """Indices of the largest variances that stand clear of rounding; at least one."""
        noise = self.scale * (1e-7 if self.map.dtype == "float32" else 1e-11)
        return np.argsort(-variances)[: max(1, min(count, int(np.sum(variances > noise))))]


class DualSpace(Space):
    """RTR: functions are ``Σ_j A_j k(x_j, ·)``, held as the stack (A, KA).

    KA is also the embedding. The preconditioned gradient is ``D = (K/n + ε)⁻¹R``, and
    ``KD = n(R − εD)`` comes free, so an iteration costs one solve and no product with K.

    Repeated rows give K a null space. A part of A in it changes no function, so nothing checks
    its growth under LDD until rounding swamps G. Averaging R over ``copies`` keeps A out of it.
    Near copies do the same harm, so under a ``barrier`` they are first made exact ones.
    """

    is_dual = True

    def __init__(
        self,
        feature_map: FeatureMap,
        gram: np.ndarray,
        copies: Copies | None,
        n_jobs: int | None,
        weights: np.ndarray | None = None,
    ) -> None:
        self._weights = None if weights is None else weights.astype(gram.dtype)
        self._averaged = copies.averaged if copies else np.asarray
        self.map, self.scale = feature_map, float(np.abs(gram.diagonal()).mean()) or 1.0
        self._gram, self._n_rows, self._n_jobs = SharedCholesky(gram, n_jobs), len(gram), n_jobs

    def _stack(self, A: np.ndarray) -> Functions:
        A = np.ascontiguousarray(A, self.map.dtype)
        return np.stack([A, self._gram.multiply(A)])

    def functions(self, coefficients: np.ndarray) -> Functions:
        return self._stack(coefficients)

    def zeros(self, count: int) -> Functions:
        return np.zeros((2, self._n_rows, count), self.map.dtype)

    def refreshed(self, functions: Functions) -> Functions:
        return self._stack(functions[0])

    def principal(self, count: int, rng: np.random.Generator) -> Functions:
        # One round of subspace iteration on the centred Gram matrix; the start need not be exact.
        size = min(count + 10, self._n_rows - 1)
        basis = rng.standard_normal((self._n_rows, size)).astype(self.map.dtype)
        for _ in range(2):
            basis = self._gram.multiply(basis - basis.mean(axis=0))
            basis = qr(basis - basis.mean(axis=0), mode="economic", check_finite=False)[0]
        functions = self._stack(basis - basis.mean(axis=0))
        inner = matmul(functions[0].T, functions[1], self._n_jobs).astype(float)
        values, vectors = eigh((inner + inner.T) / 2)
        kept = self._leading(values / self._n_rows, count)
        lengths = np.sqrt(np.maximum(values[kept], 1e-12 * self.scale))
        return functions @ (vectors[:, kept] / lengths).astype(self.map.dtype)

    def data_term(self, loss: Loss) -> Objective:
        def evaluate(functions: Functions) -> tuple[float, np.ndarray]:
            (term,) = loss
            return term.evaluate(functions[1], self._n_jobs)

        return evaluate

    def preconditioner(self, curvature: float, epsilon: float = EPSILON) -> Precondition:
        shift = self._n_rows * self._shift(curvature, epsilon)
        weights = self._weights
        ridges: Any = shift if weights is None else shift / weights

        def apply(gradient: np.ndarray) -> Functions:
            gradient = self._averaged(gradient)
            if weights is not None:
                gradient = gradient / weights[:, None]
            stack = np.empty((2, *gradient.shape), gradient.dtype)
            with _definite():
                self._gram.solve(gradient, ridges, out=stack[0])
            np.multiply(stack[0], -ridges if weights is None else -ridges[:, None], out=stack[1])
            if weights is not None:
                stack[0] = self._averaged(stack[0])
            stack[1] += gradient
            stack *= self._n_rows
            return stack

        return apply

    def grouped(self, curvature: Curvature, shift: float) -> Callable[[float], Precondition]:
        if len(curvature.stiffness) > max(_MOST_GROUPS, self._n_rows // 8):
            plain = self.preconditioner(shift, 0)
            return lambda _: plain
        with _definite():
            return GroupedDual(self._gram, curvature, shift, self._averaged)

    def values(self, functions: Functions) -> np.ndarray:
        return functions[1]

    def coefficients(self, functions: Functions) -> np.ndarray:
        return functions[0].copy()


@contextmanager
def _definite() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise indefinite_error() from None


def exact_space(
    X: Matrix,
    kernel: Kernel,
    dtype: str,
    n_jobs: int | None,
    weights: np.ndarray | None = None,
    barrier: bool = False,
) -> DualSpace:
    landmarks = landmark_map(X, kernel, np.arange(X.shape[0]), dtype)
    gram = gram_matrix(landmarks, X, n_jobs)
    if barrier:
        rows = merge_near_copies(gram)
        landmarks, X = landmark_map(X, kernel, rows, dtype), X[rows]
    return DualSpace(landmarks, gram, Copies(X), n_jobs, weights)


class WideSpace(DualSpace):
    """More features than rows: ``W = Φ'A``, and the work is on ``ΦΦ'``, the smaller product."""

    def __init__(
        self,
        feature_map: FeatureMap,
        X: Matrix,
        n_jobs: int | None,
        weights: np.ndarray | None = None,
        barrier: bool = False,
    ) -> None:
        n_rows, width = X.shape[0], feature_map.width
        require_memory(
            np.dtype(feature_map.dtype).itemsize * n_rows * (width + n_rows),
            f"holding {width:,} features of {n_rows:,} rows and their Gram matrix",
            "choose a smaller n_features",
        )
        self._features = Features(feature_map).transform(X, n_jobs)
        gram = row_products(self._features, n_jobs)
        if barrier:
            rows = merge_near_copies(gram)
            moved = np.flatnonzero(rows != np.arange(n_rows))
            self._features[moved], X = self._features[rows[moved]], X[rows]
        super().__init__(feature_map, gram, Copies(X), n_jobs, weights)

    def coefficients(self, functions: Functions) -> np.ndarray:
        return matmul(self._features.T, functions[0], self._n_jobs)

    def functions(self, coefficients: np.ndarray) -> Functions:
        """Their part that the rows span, less what is too faint to tell from rounding."""
        values = matmul(self._features, coefficients.astype(self.map.dtype), self._n_jobs)
        return self._stack(self._gram.solve(values, self._n_rows * self._shift(0, 0)))


class PrimalSpace(Space):
    """Functions are ``ΦW``, held as the stack (W,).

    With ``groups`` of rows, which must be those of the loss, raw columns are kept up to a
    fixed budget and recomputed beyond it, so memory does not grow with the number of rows.
    """

    def __init__(
        self,
        features: Features,
        X: Matrix,
        groups: list[np.ndarray] | None,
        n_jobs: int | None,
        weights: np.ndarray | None = None,
    ) -> None:
        self.map, self._features, self._X, self._n_jobs = features.map, features, X, n_jobs
        self._groups, self._raw, width = groups, features.map.columns, features.width
        require_memory(
            16 * width**2, f"the covariance of {width:,} features", "choose a smaller n_features"
        )
        if groups is None:
            self._kept = [Features(self.map).transform(X, n_jobs)]
        else:
            each = len(groups[0]) * width * np.dtype(self.map.dtype).itemsize
            cached = groups[: _CACHE_BYTES // each]
            self._kept = list(ordered_map(lambda rows: self._raw(X[rows], 1), cached, n_jobs))
        covariance, mean = self._moments(weights)
        self.scale = float(np.trace(covariance) + mean @ mean) or 1.0
        self._covariance = SharedCholesky(covariance, n_jobs)
        self._grouped: SharedCholesky | None = None

    def _block(self, index: int) -> np.ndarray:
        if index < len(self._kept) or self._groups is None:
            return self._kept[index]
        return self._raw(self._X[self._groups[index]], 1)

    def _sample(self) -> list[np.ndarray]:
        """Raw columns in chunks: of all rows, or of the first groups, which are a random sample."""
        chunks = [block[cut] for block in self._kept for cut in blocks(len(block), 2048)]
        chunks = chunks or [self._block(0)]
        if self._groups is None:
            return chunks
        return chunks[: max(1, _COVARIANCE_ROWS // len(chunks[0]))]

    def _scatter(self, chunk: Callable[[int], np.ndarray], count: int) -> np.ndarray:
        """The sum of ``R'R`` over these chunks of raw columns, whitened."""
        whitening = self._features.whitening

        def square(index: int) -> np.ndarray:
            rows = chunk(index) if whitening is None else chunk(index) @ whitening
            return rows.T @ rows

        total = np.zeros((self._features.width,) * 2, self.map.dtype)
        for part in ordered_map(square, range(count), self._n_jobs):
            total += part
        return total

    def _moments(self, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The covariance and mean of Φ."""
        chunks, whitening = self._sample(), self._features.whitening
        ends = np.cumsum([len(chunk) for chunk in chunks])
        rows = slice(None) if self._groups is None else np.concatenate(self._groups)[: ends[-1]]
        each = np.ones(ends[-1]) if weights is None else weights[rows]
        shares = np.split(each / each.sum(), ends[:-1])
        mean = np.sum([own @ chunk for own, chunk in zip(shares, chunks, strict=True)], axis=0)
        mean, roots = (
            mean.astype(self.map.dtype),
            [np.sqrt(own, dtype=self.map.dtype) for own in shares],
        )
        covariance = self._scatter(lambda i: (chunks[i] - mean) * roots[i][:, None], len(chunks))
        return covariance, mean if whitening is None else mean @ whitening

    def principal(self, count: int, rng: np.random.Generator) -> Functions:
        width = self._features.width
        basis = rng.standard_normal((width, min(count + 10, width))).astype(self.map.dtype)
        for _ in range(2):
            basis = qr(self._covariance.multiply(basis), mode="economic", check_finite=False)[0]
        inner = (basis.T @ self._covariance.multiply(np.ascontiguousarray(basis))).astype(float)
        values, vectors = eigh((inner + inner.T) / 2)
        return (basis @ vectors[:, self._leading(values, count)].astype(self.map.dtype))[None]

    def data_term(self, loss: Loss) -> Objective:
        whitening = self._features.whitening
        within = self._n_jobs if len(loss) == 1 else 1  # threads go to tiles, or else to terms

        def evaluate(functions: Functions) -> tuple[float, np.ndarray]:
            coefficients = self.coefficients(functions)

            def visit(index: int) -> tuple[float, np.ndarray]:
                block = self._block(index)
                value, slopes = loss[index].evaluate(matmul(block, coefficients, within), within)
                return value, matmul(block.T, slopes, within)

            total, gradient = 0.0, np.zeros_like(coefficients)
            for value, part in ordered_map(visit, range(len(loss)), self._n_jobs):
                total += value
                gradient += part
            return total, gradient if whitening is None else matmul(
                whitening.T, gradient, self._n_jobs
            )

        return evaluate

    def preconditioner(self, curvature: float, epsilon: float = EPSILON) -> Precondition:
        shift = self._shift(curvature, epsilon)
        return lambda gradient: self._covariance.solve(gradient, shift)[None]

    def grouped(self, curvature: Curvature, shift: float) -> Callable[[float], Precondition]:
        if self._grouped is None:
            chunks, (groups, stiffness) = self._sample(), curvature
            if self._groups is not None:
                groups = groups[np.concatenate(self._groups)[: sum(map(len, chunks))]]
            rows = grouped_rows(chunks, groups, stiffness * len(curvature.groups) / len(groups))
            self._grouped = SharedCholesky(self._scatter(rows, len(chunks)), self._n_jobs)
        scatter = self._grouped

        def solve(gradient: np.ndarray) -> Functions:
            return scatter.solve(gradient, shift)[None]

        return lambda _: solve  # features that fit the groups so well are rare

    def values(self, functions: Functions) -> np.ndarray:
        if self._groups is None:
            return matmul(self._kept[0], self.coefficients(functions), self._n_jobs)
        return self.map.project(self._X, self.coefficients(functions), self._n_jobs)

    def coefficients(self, functions: Functions) -> np.ndarray:
        return self._features.fold(functions[0], self._n_jobs)

    def functions(self, coefficients: np.ndarray) -> Functions:
        whitening = self._features.whitening
        return (coefficients if whitening is None else solve_triangular(whitening, coefficients))[
            None
        ]

    def zeros(self, count: int) -> Functions:
        return np.zeros((1, self._features.width, count), self.map.dtype)

    def sample_values(self, functions: Functions) -> np.ndarray:
        coefficients = self.coefficients(functions)
        kept = self._kept or [self._block(0)]
        return np.vstack([matmul(block, coefficients, self._n_jobs) for block in kept])

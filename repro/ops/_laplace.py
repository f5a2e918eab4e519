"""The two Laplace kernels, ``exp(−γ‖x − y‖)`` on the Euclidean norm and on ℓ1."""

import math

import numpy as np

from repro.ops._distances import squared_distance
from repro.ops._elementary import exp_decay
from repro.ops._jit import kernel
from repro.ops._threads import blocks, for_each

# A root magnifies the rounding of ‖a‖² + ‖b‖² − 2ab, so under this share of the norms d is redone.
_NEAR = {4: 1e-3, 8: 1e-6}
_ROWS = 256
_STRIP = 512  # columns of the output that stay in cache while ℓ1 passes over the input's


class LaplaceColumns:
    """The right-hand rows, which should be centred, prepared once for many left-hand ones.

    The absolute error is below 1e-5 in float32 and 1e-11 in float64.
    """

    def __init__(self, Y: np.ndarray, gamma: float, manhattan: bool) -> None:
        self._gamma, self._manhattan = gamma, manhattan
        self._right, self._norms = self._scaled(Y)
        if manhattan:
            self._right = np.ascontiguousarray(self._right.T)

    def _scaled(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(over="ignore"):  # such rows are redone exactly
            scaled = X * self._gamma
            return scaled, np.einsum("ij,ij->i", scaled, scaled)

    def rows(self, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
        if X.shape[1] != self._right.shape[not self._manhattan]:
            raise ValueError(f"the rows have {X.shape[1]} columns, unlike the kernel's landmarks")
        out = np.empty((len(X), len(self._norms)), X.dtype)

        def fill(rows: slice) -> None:
            left, norms = self._scaled(X[rows])
            if self._manhattan:
                return _manhattan(out[rows], left, self._right)
            with np.errstate(over="ignore", invalid="ignore"):
                np.matmul(left, self._right.T, out=out[rows])
            _euclidean(out[rows], (left, self._right), (norms, self._norms), _NEAR[X.itemsize])

        for_each(fill, blocks(len(X), _ROWS), n_jobs)
        return out


@kernel
def _euclidean(out: np.ndarray, rows: tuple, norms: tuple, near: float) -> None:
    real = out.dtype.type
    left, right = norms
    for i in range(len(left)):
        row, norm, doubtful = out[i], left[i], False
        for j in range(len(right)):
            total = norm + right[j]
            square = total - real(2) * row[j]
            redo = not square > real(near) * total
            doubtful |= redo
            row[j] = real(-1) if redo else exp_decay(real(math.sqrt(abs(square))))
        if doubtful:
            for j in range(len(right)):
                if row[j] < 0:
                    distance = math.sqrt(squared_distance(rows[0][i], rows[1][j], 1.0))
                    row[j] = exp_decay(real(min(distance, 1e3)))


@kernel
def _manhattan(out: np.ndarray, left: np.ndarray, transposed: np.ndarray) -> None:
    for first in range(0, out.shape[1], _STRIP):
        for i in range(len(left)):
            row = out[i, first : first + _STRIP]
            row[:] = 0
            for k in range(left.shape[1]):
                value, others = left[i, k], transposed[k, first : first + _STRIP]
                for j in range(len(row)):
                    row[j] += abs(value - others[j])
            for j in range(len(row)):
                row[j] = exp_decay(row[j])

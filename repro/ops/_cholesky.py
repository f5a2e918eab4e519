"""Cholesky factorisations that run beside other threads."""

import ctypes
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cholesky, get_lapack_funcs

from repro.ops._products import matmul
from repro.ops._threads import blas_threads, blocks

Shift = float | np.ndarray  # one for the whole diagonal, or one for each entry
_POSV = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)


def solve_once(symmetric: np.ndarray, shift: Shift, B: np.ndarray) -> np.ndarray:
    """``(S + shift·I)⁻¹ B`` by LAPACK. SciPy's own wrapper would hold the GIL throughout.

    Raises ``LinAlgError`` if ``S + shift·I`` is not positive definite.
    """
    matrix, out = symmetric.copy(), np.array(B, symmetric.dtype, order="F")
    assert matrix.shape == (len(out), len(out))
    matrix.flat[:: len(matrix) + 1] += shift
    name = {"float32": "sposv", "float64": "dposv"}[matrix.dtype.name]
    posv = _POSV(get_cython_function_address("scipy.linalg.cython_lapack", name))
    failed, (n, count) = ctypes.c_int(), (ctypes.byref(ctypes.c_int(size)) for size in out.shape)
    posv(b"L", n, count, matrix.ctypes.data, n, out.ctypes.data, n, ctypes.byref(failed))
    if failed.value:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return out


class SharedCholesky:
    """Products with a symmetric matrix S, and solves with ``S + shift·I``, in one n × n array.

    S stays in the blocks on and above the diagonal, and the factor takes those below, so a
    new shift costs no memory. All the work is matrix products on the kernels' pool.
    """

    def __init__(self, symmetric: np.ndarray, n_jobs: int | None) -> None:
        self._array, self.n_jobs, self.dtype = symmetric, n_jobs, symmetric.dtype
        self._cuts = blocks(len(symmetric), 512 if len(symmetric) > 3000 else 256)
        self._inverses: list[np.ndarray] = []  # of the factor's diagonal blocks
        self._shift: Any = None
        self._intact = True

    def multiply(self, B: np.ndarray) -> np.ndarray:
        """``S @ B``."""
        if self._intact:
            return matmul(self._array, B, self.n_jobs)
        out = np.zeros_like(B)
        for cut in self._cuts:
            out[: cut.stop] += matmul(self._array[: cut.stop, cut], B[cut], self.n_jobs)
            out[cut] += matmul(self._array[: cut.start, cut].T, B[: cut.start], self.n_jobs)
        return out

    def factor(self, shift: Shift) -> None:
        """Raises ``LinAlgError`` if ``S + shift·I`` is not positive definite."""
        if np.array_equal(shift, self._shift):
            return
        array, self._inverses, self._shift, self._intact = self._array, [], None, False
        (invert,) = get_lapack_funcs(["trtri"], dtype=np.float64)
        with blas_threads(1):
            for cut in self._cuts:
                size, done = cut.stop - cut.start, slice(0, cut.start)
                panel = matmul(array[cut.start :, done], array[cut, done].T, self.n_jobs)
                np.subtract(array[cut, cut.start :].T, panel, out=panel)
                corner = panel[:size] + np.diag(
                    np.broadcast_to(shift, len(array))[cut].astype(float)
                )
                inverse = invert(cholesky(corner, lower=True, check_finite=False), lower=1)[0]
                self._inverses.append(np.ascontiguousarray(inverse, array.dtype))
                array[cut.stop :, cut] = matmul(panel[size:], self._inverses[-1].T, self.n_jobs)
        self._shift = shift

    def solve(self, B: np.ndarray, shift: Shift, out: np.ndarray | None = None) -> np.ndarray:
        """``(S + shift·I)⁻¹ B``."""
        self.factor(shift)
        array, n_jobs = self._array, self.n_jobs
        out = np.empty(B.shape, B.dtype) if out is None else out
        out[:] = B
        steps = list(zip(self._cuts, self._inverses, strict=True))
        for cut, inverse in steps:
            out[cut] = matmul(inverse, out[cut], n_jobs)
            out[cut.stop :] -= matmul(array[cut.stop :, cut], out[cut], n_jobs)
        for cut, inverse in reversed(steps):
            out[cut] = matmul(inverse.T, out[cut], n_jobs)
            out[: cut.start] -= matmul(array[cut, : cut.start].T, out[cut], n_jobs)
        return out

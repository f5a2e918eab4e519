"""Kernel ridge regression on one fold: its predictions, and the metric of its gradients."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import issparse

from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Kernel, Matrix, center_of, dense, shifted
from repro.core.features.maps import gram_matrix, landmark_map
from repro.core.kdml.survey.factors import lengths, narrowest
from repro.core.memory import require_memory
from repro.ops._cholesky import solve_once
from repro.ops._products import matmul
from repro.ops._threads import blocks

_DOUBLE_ROWS = 400
_MIXES = 4  # of the outputs, whose gradients stand for those of all
_CHUNK_COLUMNS = 4096


class Regression:
    """One kernel, after one map of the input. ``wanted`` is centred, and ``weights`` average 1."""

    def __init__(
        self,
        rows: Matrix,
        queries: Matrix,
        wanted: np.ndarray,
        weights: np.ndarray | None,
        inputs: InputMap,
        kernel: Kernel,
        n_jobs: int | None,
    ) -> None:
        dtype = "float64" if len(wanted) <= _DOUBLE_ROWS else "float32"
        self._rows, self._inputs, self._n_jobs = rows, inputs, n_jobs
        self._wanted, self._weights = wanted.astype(dtype), 1.0 if weights is None else weights
        mapped = inputs(rows, n_jobs)
        landmarks = landmark_map(mapped, kernel, np.arange(len(wanted)), dtype)
        self._gram = gram_matrix(landmarks, mapped, n_jobs)
        self._columns = landmarks.project(inputs(queries, n_jobs), None, n_jobs)
        self._solved: dict[float, tuple[np.ndarray, np.ndarray]] = {}
        self.least_ridge = 1e-5 if dtype == "float64" else max(1e-3, 1e-6 * len(wanted))

    def _coefficients(self, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """And each row's own ridge. A solution is kept, for the gradients that may follow."""
        if ridge not in self._solved:
            shifts = np.full(len(self._gram), max(ridge, self.least_ridge)) / self._weights
            try:
                coef = solve_once(self._gram, shifts, self._wanted)
            except np.linalg.LinAlgError:  # rounding has outweighed the ridge
                if ridge >= len(shifts):
                    raise
                return self._coefficients(10 * max(ridge, self.least_ridge))
            self._solved = {ridge: (coef, shifts[:, None].astype(coef.dtype))}
        return self._solved[ridge]

    def predict(self, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """At the fitted rows, and at the queries."""
        coef, shifts = self._coefficients(ridge)
        return self._wanted - shifts * coef, matmul(self._columns, coef, self._n_jobs)

    def gradients(self, ridge: float) -> Iterator[np.ndarray]:
        """Of the exponential kernel's fit at its own rows, up to a factor, in chunks of columns.

        A chunk has a row for each fitted row and each of a few mixes of the outputs.
        """
        slopes = _slopes(self._gram)
        coef, n_jobs, factor = self._coefficients(ridge)[0], self._n_jobs, self._inputs.factor
        n_rows, outputs = coef.shape
        view = replace(self._inputs, factor=None)(self._rows, n_jobs)
        view = shifted(view, center_of(view))
        view = (view / (abs(view).max() or 1)).astype(coef.dtype)
        count = max(1, min(_MIXES, 4 * n_rows // view.shape[1], 1024 // view.shape[1]))
        if outputs <= count:
            pulls = [slopes * column for column in coef.T]
        else:
            signs = np.random.default_rng(0).choice([-1, 1], (count, n_rows, outputs))
            pulls = [matmul(mix.astype(coef.dtype), coef.T, n_jobs) for mix in signs]
            for each in pulls:
                each *= slopes
        shares = np.sqrt(np.broadcast_to(self._weights, n_rows), dtype=coef.dtype)[:, None]
        metric = None if factor is None else (factor / np.abs(factor).max()).astype(coef.dtype)
        whole = metric is not None and metric.ndim == 2
        for cut in [slice(None)] if whole else blocks(view.shape[1], _CHUNK_COLUMNS):
            part = view[:, cut]
            moves = np.vstack([shares * _pulled(each, part, n_jobs) for each in pulls])
            if metric is None:
                yield moves
            elif whole:
                yield matmul(matmul(moves, metric, n_jobs), metric.T, n_jobs)
            else:
                yield moves * metric[cut] ** 2

    def next_factor(self, ridge: float, form: str) -> np.ndarray:
        """A factor L of the gradients' mean outer product LL', or the root of its diagonal."""
        if form == "diagonal":
            return np.concatenate([lengths(chunk.T) for chunk in self.gradients(ridge)])
        n_bytes = 16 * self._rows.shape[1] * len(self._wanted)
        require_memory(n_bytes, "a full metric on these columns", "use input_metric='diagonal'")
        return narrowest(np.hstack(list(self.gradients(ridge))).T, self._n_jobs)


def _slopes(gram: np.ndarray) -> np.ndarray:
    """k/d for ``k = exp(−d)``. At d = 0 the kernel has no gradient, so those terms are left out."""
    slopes = np.maximum(gram, 1e-30)
    np.log(slopes, out=slopes)
    slopes[slopes > -1e-4] = -np.inf
    return np.divide(gram, slopes, out=slopes)


def _pulled(pulls: np.ndarray, X: Matrix, n_jobs: int | None) -> np.ndarray:
    """``Σ_j pulls_ij·(x_j − x_i)`` for each row i."""
    sums = pulls @ X if issparse(X) else matmul(pulls, X, n_jobs)
    return sums - pulls.sum(axis=1, keepdims=True) * dense(X)

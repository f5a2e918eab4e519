"""The metric that a regression's gradients suggest (Radhakrishnan and others, 2024)."""

from dataclasses import replace

import numpy as np
from scipy.sparse import issparse

from repro.core.auto.factors import lengths, narrowest
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Matrix, center_of, shifted
from repro.core.memory import require_memory
from repro.ops._gradients import exponential_gradients
from repro.ops._products import matmul
from repro.ops._threads import blocks

SHARP = 1e-3  # the ridge of a fit that gives gradients: a larger one blurs the columns
_MIXES = 4  # of the outputs, whose gradients stand for those of all
_CHUNK_COLUMNS = 4096


def gradient_factor(
    X: Matrix,
    inputs: InputMap,
    gram: np.ndarray,
    coef: np.ndarray,
    weights: np.ndarray | None,
    form: str,
    n_jobs: int | None,
) -> np.ndarray:
    """A factor L of the gradients' mean outer product LL', or the root of its diagonal.

    They are those of ``gram @ coef``, for the exponential kernel on ``inputs(X)``, at the rows.
    """
    (n_rows, outputs), factor = coef.shape, inputs.factor
    rows = replace(inputs, factor=None)(X, n_jobs)
    rows = shifted(rows, center_of(rows))
    rows = (rows / (abs(rows).max() or 1)).astype(coef.dtype)
    count = max(1, min(_MIXES, 4 * n_rows // rows.shape[1], 1024 // rows.shape[1]))
    signs = np.random.default_rng(0).choice([-1, 1], (count, n_rows, outputs)).astype(coef.dtype)
    shares = 1 if weights is None else np.sqrt(weights, dtype=coef.dtype)[:, None]
    metric = None if factor is None else (factor / (np.abs(factor).max() or 1)).astype(coef.dtype)

    def gradients(columns: np.ndarray | slice) -> np.ndarray:
        """Up to a factor, with a row for each row and each mix of the outputs."""
        mixes = None if outputs <= count else signs
        moves = shares * exponential_gradients(gram, coef, mixes, rows[:, columns], n_jobs)
        moves = moves.reshape(-1, moves.shape[2])
        if metric is None:
            return moves
        if metric.ndim == 2:
            return matmul(matmul(moves, metric, n_jobs), metric.T, n_jobs)
        return moves * metric[columns] ** 2

    if form == "full" or inputs.form == "full":
        n_bytes = 16 * X.shape[1] * n_rows
        require_memory(n_bytes, "a full metric on these columns", "use input_metric='diagonal'")
        whole = gradients(slice(None)).T
        return narrowest(whole, n_jobs) if form == "full" else lengths(whole)
    used, found = (
        np.unique(rows.indices) if issparse(rows) else np.arange(X.shape[1]),
        np.zeros(X.shape[1]),
    )
    for cut in blocks(len(used), _CHUNK_COLUMNS):
        found[used[cut]] = lengths(gradients(used[cut]).T)
    return found

"""The metric that a regression's gradients suggest (Radhakrishnan and others, 2024)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import issparse

from repro.core.auto.factors import lengths, narrowest
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Matrix, center_of, dense, shifted
from repro.core.memory import require_memory
from repro.ops._products import matmul
from repro.ops._threads import blocks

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
    chunks = _gradients(X, inputs, _slopes(gram), coef, weights, n_jobs)
    if form == "diagonal":
        return np.concatenate([lengths(chunk.T) for chunk in chunks])
    n_bytes = 16 * X.shape[1] * len(coef)
    require_memory(n_bytes, "a full metric on these columns", "use input_metric='diagonal'")
    return narrowest(np.hstack(list(chunks)).T, n_jobs)


def _gradients(
    X: Matrix,
    inputs: InputMap,
    slopes: np.ndarray,
    coef: np.ndarray,
    weights: np.ndarray | None,
    n_jobs: int | None,
) -> Iterator[np.ndarray]:
    """Up to a factor, in chunks of columns, with a row for each row and each mix of outputs."""
    (n_rows, outputs), factor = coef.shape, inputs.factor
    rows = replace(inputs, factor=None)(X, n_jobs)
    rows = shifted(rows, center_of(rows))
    rows = (rows / (abs(rows).max() or 1)).astype(coef.dtype)
    count = max(1, min(_MIXES, 4 * n_rows // rows.shape[1], 1024 // rows.shape[1]))
    if outputs <= count:
        pulls = [slopes * column for column in coef.T]
    else:
        signs = np.random.default_rng(0).choice([-1, 1], (count, n_rows, outputs))
        pulls = [matmul(mix.astype(coef.dtype), coef.T, n_jobs) for mix in signs]
        for each in pulls:
            each *= slopes
    shares = 1 if weights is None else np.sqrt(weights, dtype=coef.dtype)[:, None]
    metric = None if factor is None else (factor / (np.abs(factor).max() or 1)).astype(coef.dtype)
    whole = inputs.form == "full"
    for cut in [slice(None)] if whole else blocks(rows.shape[1], _CHUNK_COLUMNS):
        part = rows[:, cut]
        moves = np.vstack([shares * _pulled(each, part, n_jobs) for each in pulls])
        if metric is None:
            yield moves
        elif whole:
            yield matmul(matmul(moves, metric, n_jobs), metric.T, n_jobs)
        else:
            yield moves * metric[cut] ** 2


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

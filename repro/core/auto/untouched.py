"""The input itself as an embedding, which every fit has to beat."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_matrix, issparse

from repro.core.auto.learners import Learned, Learner, Request, sample_of
from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import Matrix, center_of
from repro.core.features.maps import LinearMap, mapped, working_dtype
from repro.core.targets.base import Target

SKETCH = 2048  # columns; squared distances then err by about 3%


@dataclass(frozen=True)
class Untouched(Learner):
    _state: ClassVar = ()

    @property
    def stages(self) -> tuple[str, ...]:
        return ()

    def fit(self, X: Matrix, target: Target, request: Request, n_jobs: int | None) -> Learned:
        inputs, rows = dense_view(X), sample_of(X.shape[0])
        center = center_of(inputs(X[sample_of(X.shape[0], 64)]))
        linear = LinearMap(working_dtype(X.shape[0]), center, inputs.width(X.shape[1]))
        columns = mapped(inputs, linear)
        return Learned(columns, None, columns.project(X[rows], None, n_jobs), rows)


def is_wide_and_sparse(X: Matrix) -> bool:
    return issparse(X) and X.shape[1] > SKETCH


def dense_width(X: Matrix) -> int:
    return SKETCH if is_wide_and_sparse(X) else X.shape[1]


def dense_view(X: Matrix) -> InputMap:
    """A map that keeps distances, into few enough columns to be dense: a CountSketch if need be."""
    if not is_wide_and_sparse(X):
        return UNMAPPED
    rng, count = np.random.default_rng(0), X.shape[1]
    # The columns that are used most get places of their own.
    places = np.empty(count, np.int32)
    by_use = np.argsort(-np.bincount(X.indices, X.data**2, count), kind="stable")
    places[by_use] = np.arange(count) % SKETCH
    signs = rng.choice(np.array([-1, 1], np.float32), count)
    return InputMap(factor=csr_matrix((signs, places, np.arange(count + 1)), (count, SKETCH)))

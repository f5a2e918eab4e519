"""The labelled rows that answers come from, in the embedding and as they came in.

The metric is trained to draw a class to one point, which discards whatever would tell a strange
row, or a new class, from the known ones. The input still has that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse, vstack
from sklearn.utils.extmath import row_norms

from repro.core.features.kernels import Matrix, center_of, dense, shifted
from repro.ops._threads import blocks

_DISTANCES = 2**22  # that are held at a time
_FARTHEST = 1e300  # stands for a square that overflowed


@dataclass(frozen=True)
class Rows:
    _state: ClassVar = ("embedding", "inputs", "labels", "weights")
    embedding: np.ndarray
    inputs: Matrix
    labels: np.ndarray  # class codes, or a row of values for each row
    weights: np.ndarray

    def __post_init__(self) -> None:
        if len({each.shape[0] for each in vars(self).values()}) > 1:
            raise ValueError("the arrays of its known rows differ in length")

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(each[rows] for each in vars(self).values()))

    def joined(self, more: Self) -> Self:
        if issparse(self.inputs):
            inputs = vstack([self.inputs, csr_matrix(more.inputs)], "csr")
        else:
            inputs = np.vstack([self.inputs, dense(more.inputs)])
        return type(self)(
            np.vstack([self.embedding, more.embedding]),
            inputs,
            np.concatenate([self.labels, more.labels]),
            np.concatenate([self.weights, more.weights]),
        )

    def in_pieces(
        self, answer: Callable[[np.ndarray, Matrix], np.ndarray], Z: np.ndarray, X: Matrix
    ) -> np.ndarray:
        """``answer(Z, X)``, for so few queries at a time that their distances take little room."""
        return np.concatenate([answer(Z[cut], X[cut]) for cut in _cuts(len(Z), self)])


class Trial(NamedTuple):
    """Rows that a metric was fitted on, and rows that it never saw."""

    known: Rows
    asked: Rows

    def pieces(self) -> list["Trial"]:
        return [Trial(self.known, self.asked.take(c)) for c in _cuts(len(self.asked), self.known)]


def _cuts(n_queries: int, known: Rows) -> list[slice]:
    return blocks(n_queries, max(64, _DISTANCES // len(known)))


def squared_distances(queries: Matrix, rows: Matrix) -> np.ndarray:
    center = center_of(rows)
    left, right = (shifted(each.astype(float), center) for each in (queries, rows))
    with np.errstate(over="ignore", invalid="ignore"):
        squares = dense(left @ right.T) * -2
        squares += row_norms(left, squared=True)[:, None]
        squares += row_norms(right, squared=True)
    return np.maximum(np.fmin(squares, _FARTHEST, out=squares), 0, out=squares)


def neighbours(squares: np.ndarray, weights: np.ndarray, k: int) -> csr_matrix:
    """Each query's shares for its k nearest rows. They fall to 0 at the next, so ties are fair."""
    count = min(k + 1, squares.shape[1])
    near = np.argpartition(squares, count - 1, axis=1)[:, :count]
    found = np.take_along_axis(squares, near, axis=1)
    reach = 1.001 * found.max(axis=1, keepdims=True) + np.finfo(float).tiny
    shares = (1 - found / reach) * weights[near]
    shares /= shares.sum(axis=1, keepdims=True)
    starts = np.arange(0, near.size + 1, count)
    return csr_matrix((shares.ravel(), near.ravel(), starts), squares.shape)

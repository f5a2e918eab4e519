"""The input's own geometry, kept beside an embedding for the classes that training never saw."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.extmath import randomized_svd

from repro.core.features.graphs import Graph, unit_rows_graph
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Matrix, dense
from repro.core.metrics import NEGLIGIBLE, unit_rows
from repro.core.targets.base import Target
from repro.ops._products import matmul
from repro.ops._threads import blocks, for_each

SHARES = (0.2, 0.4, 0.6, 0.75)  # of a squared distance
_DIRECTIONS = 512
_SHRINKAGE = 3.0  # times the mean eigenvalue
_ROWS = 8000
WIDEST = 2**15  # columns; the map holds a row of numbers for each


@dataclass(frozen=True, eq=False)
class Beside:
    _state: ClassVar = ("inputs", "mean", "share", "length")
    inputs: InputMap
    mean: np.ndarray
    share: float
    length: float  # of a usual row in the learned part

    def takes(self, n_columns: int) -> bool:
        return self.inputs.takes(n_columns) and self.mean.shape == (self.inputs.width(n_columns),)

    def to_graph(self, graph: Graph, learned: str, rows: str) -> str:
        own = graph.Sub(self.inputs.to_graph(graph, rows), self.mean)
        own = graph.Mul(unit_rows_graph(graph, own, NEGLIGIBLE), self.length * self.share**0.5)
        return graph.Concat(graph.Mul(learned, (1 - self.share) ** 0.5), own, axis=1)

    def added(self, learned: np.ndarray, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """``learned``, the embedding of ``X``, with this part beside it."""
        out = np.empty((len(learned), learned.shape[1] + len(self.mean)), learned.dtype)

        def fill(rows: slice) -> None:
            own = self.inputs(X[rows]) - self.mean
            out[rows] = side_by_side(learned[rows], own, self.share, self.length)

        for_each(fill, blocks(len(out), 1024), n_jobs)
        return out


def whitened_input(
    X: Matrix, Z: np.ndarray, target: Target, rows: Any, view: InputMap
) -> tuple[InputMap, np.ndarray]:
    """A map that shrinks the directions in which like rows vary most, and the mapped rows' mean.

    ``Z`` embeds these ``rows`` of ``X``, and says which are alike if the target has no goal.
    """
    step, goal = max(1, len(Z) // _ROWS), target.goal(0, np.random.default_rng(0))
    sample, view = np.arange(X.shape[0])[rows][::step], replace(view, center=None, factor=None)
    rows, Z = view(X[sample]), goal.values(sample) if goal else Z[::step].astype(float)
    center = None if issparse(rows) else rows.mean(axis=0, dtype=float)
    rows = rows if center is None else rows - center.astype(rows.dtype)
    size = float(abs(rows).max()) or 1.0
    rows, axes = rows / size, None
    if rows.shape[1] > _DIRECTIONS:
        count = min(_DIRECTIONS, rows.shape[0])
        axes = randomized_svd(rows, count, n_iter=1, random_state=0)[2].T
        rows = rows @ axes
    points, Z = dense(rows).astype(float), Z - Z.mean(axis=0)
    mean = points.mean(axis=0)
    points -= mean
    within = points - Z @ np.linalg.lstsq(Z.T @ Z, Z.T @ points, rcond=1e-6)[0]
    variances, directions = np.linalg.eigh(matmul(within.T, within, 1) / len(Z))
    usual = max(float(variances.mean()), 1e-6 * float(points.var(axis=0).mean())) or 1.0
    factor = (directions / np.sqrt(np.abs(variances) + _SHRINKAGE * usual)) @ directions.T
    whole = (factor if axes is None else axes @ factor.astype(axes.dtype)) / size
    return replace(view, center=center, factor=whole), mean @ factor


def usual_length(Z: np.ndarray, normalize: bool) -> float:
    return 1.0 if normalize else float(np.sqrt(Z.var(axis=0, dtype=float).sum()))


def side_by_side(learned: np.ndarray, own: np.ndarray, share: float, length: float) -> np.ndarray:
    """The learned part and the centred input, whose rows are brought to ``length``."""
    own = unit_rows(own).astype(learned.dtype)
    return np.hstack([learned * (1 - share) ** 0.5, own * (length * share**0.5)])

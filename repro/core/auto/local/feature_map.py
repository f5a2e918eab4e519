"""A feature map whose kernels each see only one cell of a partition of the rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from repro.core.features.graphs import Graph
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Kernel, Matrix, dense
from repro.core.features.maps import FeatureMap, StoredRows
from repro.core.partition import Partition
from repro.ops._threads import ordered_map

_BLENDED = 3  # cells for each row
_POWER = 6  # of the squared distance to a centre, by which a cell's weight falls
_FAINT = 0.02  # a cell's weight; it is taken off each, so that most rows need fewer cells
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class CellsMap(FeatureMap):
    """Each cell has a column for each of its members, and a row blends its nearest cells.

    A cell's weight falls to zero before another takes its place, so the blend is continuous.
    """

    _state: ClassVar = (
        *("dtype", "center", "stored", "inputs", "partition"),
        *("members", "starts", "kernel", "factors"),
    )
    stored: StoredRows
    inputs: InputMap  # into the space of the partition
    partition: Partition
    members: np.ndarray  # the cells' rows, one cell after another
    starts: np.ndarray  # of each cell among those, and the end of the last
    kernel: Kernel
    factors: np.ndarray  # each cell's own metric: a number, a weight for each column, or a matrix

    @property
    def width(self) -> int:
        return len(self.members)

    def _times(self, X: Matrix, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
        X = self.inputs(X, n_jobs)
        squares, cells = self.partition.nearest(X, _BLENDED + 1, n_jobs)
        weights = _blend(squares)
        rows, ranks = np.nonzero(weights)
        order = np.argsort(cells[rows, ranks], kind="stable")
        rows, ranks = rows[order], ranks[order]
        used, firsts = np.unique(cells[rows, ranks], return_index=True)
        cuts = list(map(slice, firsts, [*firsts[1:], len(rows)]))

        def answer(index: int) -> np.ndarray:
            cell, cut = used[index], cuts[index]
            own, factor = slice(*self.starts[cell : cell + 2]), self.factors[cell]
            landmarks = self.inputs(self.stored.restored(self.members[own]))
            columns = self.kernel.against(scaled(landmarks, factor), self.dtype)
            values = columns.times(scaled(X[rows[cut]], factor), coef[own], 1)
            return values * weights[rows[cut], ranks[cut], None]

        out = np.zeros((X.shape[0], coef.shape[1]), self.dtype)
        threads = n_jobs if len(used) > _BLENDED else 1
        for cut, values in zip(cuts, ordered_map(answer, range(len(used)), threads), strict=True):
            out[rows[cut]] += values
        return out

    def _takes(self, n_columns: int) -> bool:
        count, width = len(self.partition), self.inputs.width(n_columns)
        return bool(
            self.stored.takes(n_columns)
            and self.inputs.takes(n_columns)
            and self.partition.centres.shape[1] == width
            and self.factors.shape in [(count, *[width] * depth) for depth in range(3)]
            and self.starts.shape == (count + 1,)
            and np.all(np.diff(self.starts) > 0)
            and (self.starts[0], self.starts[-1]) == (0, self.width)
            and 0 <= self.members.min() <= self.members.max() < self.stored.rows.shape[0]
        )

    def _graph(self, graph: Graph, rows: str, coef: np.ndarray | None) -> str:
        """A loop over the rows. Cells are padded to one size, with coefficients of zero."""
        assert coef is not None
        places = self.starts[:-1, None] + np.arange(np.diff(self.starts).max())
        places[places >= self.starts[1:, None]] = self.width
        members, padded = np.r_[self.members, 0], np.pad(coef, [(0, 1), (0, 0)])
        landmarks, centres = dense(self.inputs(self.stored.restored())), self.partition.centres
        factors = (
            self.factors if self.factors.ndim == 3 else self.factors.reshape(len(places), 1, -1)
        )

        def one_row(graph: Graph, row: str) -> str:
            squares = graph.squared_lengths(graph.Sub(centres, row))
            cells, weights = _blend_graph(graph, squares, len(places))
            own = graph.Gather(places, cells)
            moves = graph.Sub(graph.Gather(landmarks, graph.Gather(members, own)), row)
            scale = graph.MatMul if self.factors.ndim == 3 else graph.Mul
            moves = scale(moves, graph.Gather(factors, cells))
            norm = {"rbf": graph.ReduceSumSquare, "exponential": graph.ReduceL2}
            distances = norm.get(str(self.kernel.name), graph.ReduceL1)(moves, axes=[2])
            values = graph.Exp(graph.Neg(graph.Mul(distances, self.kernel.gamma)))
            terms = graph.Mul(graph.Mul(values, weights), graph.Gather(padded, own))
            return graph.ReduceSum(terms, np.array([0, 1]), keepdims=0)

        return graph.for_each_row(one_row, self.inputs.to_graph(graph, rows))


def scaled(X: Matrix, factor: np.ndarray) -> Matrix:
    """The rows under a cell's metric."""
    factor = np.asarray(factor, X.dtype)
    return X * factor.item() if factor.ndim == 0 else InputMap(factor=factor)(X)


def _blend(squares: np.ndarray) -> np.ndarray:
    """Weights for the nearest centres, of which the last, if there are enough, has none."""
    weights = ((squares[:, :1] + _TINY) / (squares + _TINY)) ** _POWER
    if squares.shape[1] > _BLENDED:
        weights = weights[:, :-1] - (1 - 1e-9) * weights[:, -1:]
    weights = np.maximum(weights / weights.sum(axis=1, keepdims=True) - _FAINT, 0)
    return weights / weights.sum(axis=1, keepdims=True)


def _blend_graph(graph: Graph, squares: str, n_cells: int) -> tuple[str, str]:
    """``_blend`` for one row: its cells, and their weights in the shape (cells, 1, 1)."""
    count = min(_BLENDED + 1, n_cells)
    near, cells = graph.smallest(graph.Reshape(squares, np.array([-1])), count)
    near = graph.Add(near, _TINY)
    weights = graph.Pow(graph.Div(graph.Gather(near, np.array([0])), near), float(_POWER))
    if count > _BLENDED:
        last, others = graph.Gather(weights, np.array([_BLENDED])), np.arange(_BLENDED)
        weights = graph.Sub(graph.Gather(weights, others), graph.Mul(last, 1 - 1e-9))
        cells = graph.Gather(cells, others)
    weights = graph.Max(graph.Sub(graph.Div(weights, graph.ReduceSum(weights)), _FAINT), 0.0)
    weights = graph.Div(weights, graph.ReduceSum(weights))
    return cells, graph.Reshape(weights, np.array([-1, 1, 1]))

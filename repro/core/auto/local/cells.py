"""Dividing the rows into overlapping cells, and the exact regression in one of them."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from repro.core.auto.factors import variances
from repro.core.auto.gradients import SHARP, gradient_factor
from repro.core.auto.local.feature_map import scaled
from repro.core.auto.ridge import least_ridge, ridge_solve
from repro.core.features.inputs import UNMAPPED
from repro.core.features.kernels import Kernel, Matrix, center_of, shifted
from repro.core.partition import Partition, members
from repro.ops._threads import blocks

_NEAR = 8  # cells that a row may be a member of
_FLOOR = 0.1  # of a local metric's mean weight, which every direction keeps


@dataclass(frozen=True)
class CellSettings:
    _state: ClassVar = ("kernel", "width", "ridge", "metric")
    kernel: str = "exponential"
    width: float = 0.5  # over the cell's typical distance, or its square
    ridge: float = 0.1
    metric: str | None = None  # the form of each cell's own


class Cell(NamedTuple):
    members: np.ndarray  # its own rows, and then others by how near they lie to its border
    n_own: int


def divided(
    X: Matrix, size: int, rng: np.random.Generator, n_jobs: int | None
) -> tuple[Partition, list[Cell]]:
    """Cells of about ``size`` members, half of them their own rows."""
    partition = Partition.fit(X, size // 2, rng, n_jobs)
    shape = X.shape[0], min(_NEAR, len(partition))
    near, margins, cells = np.empty(shape, np.int32), np.empty(shape, np.float32), []
    for cut in blocks(X.shape[0], 2**16):
        squares, near[cut] = partition.nearest(X[cut], shape[1], n_jobs)
        margins[cut] = 1 - squares[:, :1] / (squares + 1e-300)
    margins[:, 0] = -1
    for index, places in enumerate(members(near.ravel(), len(partition))):
        places = rng.permutation(places)  # so that very many equal rows give a fair sample
        own = int(np.sum(places % shape[1] == 0))
        count = min(max(size, own + size // 4), 2 * size)
        rows = places[np.argsort(margins.ravel()[places], kind="stable")[:count]] // shape[1]
        cells.append(Cell(np.array(rows if len(rows) else [index], np.int32), min(own, count)))
    return partition, cells


class CellRows(NamedTuple):
    """A cell's members, in their rank."""

    X: Matrix
    wanted: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: np.ndarray | slice) -> "CellRows":
        weights = None if self.weights is None else self.weights[rows]
        return CellRows(self.X[rows], self.wanted[rows], weights)

    def solve(self, gram: np.ndarray, right: np.ndarray, ridge: float) -> np.ndarray:
        scales = 1.0 if self.weights is None else 1 / self.weights
        return ridge_solve(gram, right, max(ridge, least_ridge(len(gram), gram.dtype)), scales)[0]

    def factor(self, form: str | None, n_inner: int) -> np.ndarray:
        """Its own metric, from the gradients at its inner rows, at a mean squared distance of 1."""
        X, factor = shifted(self.X, center_of(self.X)), np.array(1.0)
        if form is not None:
            inner = self._replace(X=X).take(slice(n_inner))
            kernel = Kernel("exponential", 0.5 * _unit_spread(inner.X))
            gram = kernel.against(inner.X, "float32").square(1)
            coef = inner.solve(gram, inner.wanted - inner.wanted.mean(axis=0), 10 * SHARP)
            factor = _floored(
                gradient_factor(inner.X, UNMAPPED, gram, coef, inner.weights, form, 1)
            )
        return (factor * _unit_spread(scaled(X, factor))).astype(np.float32)


def _unit_spread(X: Matrix) -> float:
    return float(2 * variances(X).sum() or 1.0) ** -0.5


def _floored(factor: np.ndarray) -> np.ndarray:
    factor = factor.astype(float)
    if factor.ndim == 1:
        return np.sqrt(factor**2 / (np.mean(factor**2) or 1) + _FLOOR)
    metric = factor @ factor.T
    return np.linalg.cholesky(
        metric / (metric.diagonal().mean() or 1) + _FLOOR * np.eye(len(metric))
    )


class CellFit(NamedTuple):
    factor: np.ndarray
    coef: np.ndarray
    without: np.ndarray  # the coefficients of the same fit without the held-out rows


def cell_fit(rows: CellRows, held_out: np.ndarray, settings: CellSettings, n_inner: int) -> CellFit:
    """``held_out`` marks rows. A block inverse leaves them out with no second factor."""
    kept, left_out = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    factor = (rows.take(kept) if len(kept) else rows).factor(settings.metric, n_inner)
    kernel = Kernel(settings.kernel, settings.width)
    gram = kernel.against(scaled(rows.X, factor), "float32").square(1)
    units = np.zeros((len(gram), len(left_out)), np.float32)
    units[left_out, np.arange(len(left_out))] = 1
    solved = rows.solve(gram, np.hstack([rows.wanted, units]), settings.ridge)
    coef, inverse = solved[:, : rows.wanted.shape[1]].copy(), solved[:, rows.wanted.shape[1] :]
    if not len(left_out):
        return CellFit(factor, coef, coef)
    without = coef - inverse @ np.linalg.solve(inverse[left_out], coef[left_out])
    without[left_out] = 0
    return CellFit(factor, coef, without)

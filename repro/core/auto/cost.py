"""One estimate of cost, in floating-point operations, and what follows from it.

It is the cost of one kernel ridge regression. It depends on shapes alone, so that neither the
machine nor the number of threads changes a result.
"""

from dataclasses import dataclass
from typing import Self

from scipy.sparse import issparse

from repro.core.features.kernels import Matrix

_TRIAL = 1.5e9  # one trial on all folds may cost this much, unless halves already cost more
_EXPONENTIAL = 60  # of one kernel value, beyond its distance
_SLOW = 4  # an operation that is no part of a dense product counts this many times
_LEAST_CELL, _LARGEST_CELL = 1024, 4096


@dataclass(frozen=True)
class Cost:
    columns: float  # for each row, as a dense product would count them
    outputs: int

    @classmethod
    def of(cls, X: Matrix, outputs: int) -> Self:
        return cls(_SLOW * X.nnz / X.shape[0] if issparse(X) else X.shape[1], outputs)

    def regression(self, n_rows: float) -> float:
        """The Gram matrix, its Cholesky factor, and a solve."""
        return n_rows**2 * (self.columns + _EXPONENTIAL + n_rows / 3 + 2 * self.outputs)

    def folds(self, n_rows: int) -> int:
        """As many as a trial can afford, from five down to two."""
        affordable = (k for k in (5, 4, 3) if k * self.regression(n_rows * (k - 1) / k) <= _TRIAL)
        return next(affordable, 2)

    def affords(self, operations: float, n_rows: int) -> bool:
        """Whether an option is tried that adds this much to a regression on these rows."""
        return operations <= max(self.regression(n_rows), _TRIAL / 2)

    def manhattan(self, n_rows: int) -> float:
        return _SLOW * self.columns * n_rows**2

    def full_metric(self, n_rows: int) -> float:
        """The gradients' outer product for several outputs, and the rows mapped by its factor."""
        return 16 * n_rows * self.columns**2 + self.columns**3

    @property
    def cell_rows(self) -> int:
        """The rows of a local fit. The more columns, the more rows it takes to surround a query."""
        return int(min(max(16 * self.columns, _LEAST_CELL), _LARGEST_CELL))

    def is_exact(self, n_rows: int) -> bool:
        """Whether one regression on all rows costs no more than choosing and fitting local ones."""
        for_each_row = 24 * self.regression(self.cell_rows) / self.cell_rows
        return self.regression(n_rows) <= n_rows * for_each_row

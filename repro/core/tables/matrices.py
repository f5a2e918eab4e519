"""Features without names: a dense or sparse matrix."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from repro.core.errors import DataError
from repro.core.tables.numbers import LARGEST_VALUE, too_large
from repro.core.tables.table import IN_MEMORY, Table, check_columns, check_index


def checked_matrix(matrix: Any, source: str) -> Any:
    if matrix.ndim != 2 or not matrix.shape[1]:
        how = "(-1, 1) for one column or (1, -1) for one row" if matrix.ndim < 2 else "(len(X), -1)"
        raise DataError(
            f"{source}: the features have the shape {matrix.shape}, and need rows and columns"
            + (f"; reshape them to {how}" if all(matrix.shape) else "")
        )
    if matrix.dtype.kind not in "biuf":
        raise DataError(f"{source}: the features must be real numbers, not {matrix.dtype}")
    if isinstance(matrix, np.ndarray):
        check_columns(matrix.shape[1], source)
        return matrix
    check_index(max(matrix.shape) - 1, source)
    if hasattr(matrix, "check_format"):  # compiled code trusts the indices
        matrix.check_format()
    return sparse.csr_array(matrix)


def first_index(table: Table) -> int:
    """Of an svmlight file."""
    return 0 if (table.matrix.indices == 0).any() else 1


def aligned(table: Table, first: int | None, width: int) -> Any:
    """An svmlight file's matrix, with the first index and the width of the training file."""
    if first is None:
        first = first_index(table)
        if first and table.matrix.shape[1] <= width:
            warnings.warn(f"{table.source}: indices were taken to begin at 1", stacklevel=2)
    matrix = table.matrix[:, first : first + width]
    if matrix.nnz < table.matrix.nnz:
        warnings.warn(
            f"{table.source}: left out the values at indices outside {first} to "
            f"{first + width - 1}, which the model was not trained on",
            stacklevel=2,
        )
    matrix.resize(len(table), width)
    return matrix


def stored_values(matrix: Any) -> np.ndarray:
    return matrix.data if sparse.issparse(matrix) else matrix


def is_mostly_filled(matrix: Any) -> bool:
    """Such rows are a dense table that happens to be stored as a sparse one."""
    return not sparse.issparse(matrix) or 2 * matrix.nnz >= np.prod(matrix.shape, dtype=float)


def check_values(table: Table, matrix: Any, names: list[str], can_fill: bool) -> None:
    if (values := stored_values(matrix)).dtype.kind != "f":
        return
    sizes = np.abs(values)
    if not (faults := sizes > LARGEST_VALUE if can_fill else ~(sizes <= LARGEST_VALUE)).any():
        return
    first = int(faults.argmax())
    if sparse.issparse(matrix):
        row = int(np.searchsorted(matrix.indptr, first, side="right")) - 1
        column = matrix.indices[first]
    else:
        row, column = divmod(first, matrix.shape[1])
    problem = f"{values.flat[first]} {too_large(values.flat[first])}"
    if np.isnan(values.flat[first]):
        advice = "" if table.source == IN_MEMORY else ", or pass --fill-missing to use 0"
        problem = f"the cell is empty, and the model has no median for it; fill it in{advice}"
    name = repr(names[column]) if names else column + 1
    raise DataError(f"{table.source}, row {table.rows[row]}, column {name}: {problem}")

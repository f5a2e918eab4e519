"""Rows that are in memory, as a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from repro.core.errors import DataError
from repro.core.tables.matrices import checked_matrix
from repro.core.tables.table import (
    IN_MEMORY,
    ReadOptions,
    Table,
    as_texts,
    check_columns,
    clean_name,
)

INDEX = "is the index of a DataFrame (--id carries it through)"
UNNAMED = "has no name (give it one to use it)"
_EXACT = 2**53  # a float holds every whole number up to this


def typed_column(values: np.ndarray | Sequence[Any]) -> np.ndarray:
    """Numbers if all are, text if all are, and otherwise each cell in the type that it has."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return values
    if isinstance(values, np.ndarray):
        unit = f"{values.dtype.kind}8[us]"  # in nanoseconds, the cells would be whole numbers
        values = (values.astype(unit) if values.dtype.kind in "Mm" else values).tolist()
    kinds = set(map(type, values))
    if any(issubclass(kind, np.generic) for kind in kinds):
        values = [_plain(value) if isinstance(value, np.generic) else value for value in values]
        kinds = set(map(type, values))
    if kinds != {type(None)} and kinds <= {str, bool, type(None)}:
        return as_texts(values)
    if kinds == {int}:
        with suppress(OverflowError):
            return np.array(values, np.int64)
    huge = (isinstance(value, int) and abs(value) > _EXACT for value in values)
    if float in kinds and kinds <= {int, float, type(None)} and not (int in kinds and any(huge)):
        return np.array(values, float)
    cells = (str(each).strip() if isinstance(each, str | bool) else each for each in values)
    return np.fromiter(cells, object, len(values))


def _plain(value: np.generic) -> Any:
    return (value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "Mm" else value).item()


def typed_columns(named: Iterable[tuple[Any, Any]], source: str) -> dict[str, np.ndarray]:
    columns = {}
    for key, values in named:
        if (name := clean_name(str(key))) in columns:
            raise DataError(f"{source} has two columns named {name!r}; rename one")
        columns[name] = typed_column(values)
    check_columns(len(columns), source)
    return columns


def flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An inner object's keys are ``outer.inner``."""
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", None if value is pd.NA or value is pd.NaT else value


def by_key(records: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    for key in dict.fromkeys(key for record in records for key in record):
        yield key, [record.get(key) for record in records]


def _series(name: Any, column: pd.Series) -> Iterable[tuple[Any, Any]]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return [(name, column.to_numpy())]
    cells = column.astype(object).where(column.notna(), None).to_numpy()
    if isinstance(next((cell for cell in cells if cell is not None), None), Mapping):
        return by_key([{} if cell is None else dict(flattened({name: cell})) for cell in cells])
    return [(name, cells)]


def frame_table(frame: pd.DataFrame, source: str = IN_MEMORY) -> Table:
    """Messages name a row by the frame's index."""
    if not len(rows := frame.index.to_numpy()):
        raise DataError(f"{source} has no rows")
    indices = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(indices) if indices else frame
    columns = typed_columns((each for item in frame.items() for each in _series(*item)), source)
    unnamed = {name: UNNAMED for name in columns if name.startswith("Unnamed: ")}
    return Table(source, rows, columns, no_features=unnamed | dict.fromkeys(map(str, indices), ""))


def as_table(X: Any, names: Sequence[str] = ()) -> Table:
    """``names`` are those of an array's columns, if it has as many and holds more than numbers."""
    if isinstance(X, pd.Series | Mapping):
        X = _of_mapping(dict(X.items()), names)
    if isinstance(X, Table):
        return X
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        columns = typed_columns(by_key([dict(flattened(record)) for record in X]), IN_MEMORY)
        return Table(IN_MEMORY, np.arange(len(X)), columns, keyed=True)
    if hasattr(X, "to_pandas"):  # Arrow's or Polars'
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        if not isinstance(X.columns, pd.RangeIndex) or "0" in names:
            return frame_table(X)
        X = X.to_numpy()
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # or the numbers among the text would become text
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    if issparse(X) or X.dtype.kind in "biuf":
        return Table(IN_MEMORY, np.arange(X.shape[0]), {}, checked_matrix(X, IN_MEMORY))
    if any(isinstance(cell, Mapping) for cell in X.flat):
        raise TypeError("each cell of an array argument must be a string, a date or a number")
    return array_table(X, names)


def array_table(array: np.ndarray, names: Sequence[str]) -> Table:
    """Without as many names, the columns are numbered as the commands do under --no-header."""
    named = len(names) == array.shape[1]
    columns = names if named else [str(n + 1) for n in range(array.shape[1])]
    table = frame_table(pd.DataFrame(array, columns=columns))
    return replace(table, options=ReadOptions(header=named))


def _of_mapping(cells: dict[Any, Any], names: Sequence[str]) -> Any:
    """One row, unless every value is a column."""
    one = not all(map(pd.api.types.is_list_like, cells.values())) or any(
        isinstance(cell, Mapping)
        or (f"{key}[0]" in names and isinstance(next(iter(cell), None), Real))
        for key, cell in cells.items()
    )
    return [cells] if one else pd.DataFrame({key: [*cell] for key, cell in cells.items()})

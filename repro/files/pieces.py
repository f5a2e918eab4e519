"""A file as a series of tables, so that no more than one of them need be in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from repro.core.memory import require_memory
from repro.core.tables.frames import typed_column
from repro.core.tables.table import TEXT, Table

Row = TypeVar("Row")

MOST_ROWS = 4096
MOST_CELLS = 500_000
_MOST_CHARACTERS = 8_000_000


def batches(rows: Iterable[Row], size: Callable[[Row], tuple[int, int]]) -> Iterator[list[Row]]:
    """The rows of each piece. ``size`` gives a row's cells and characters."""
    batch, cells, characters = [], 0, 0
    for row in rows:
        batch.append(row)
        more = size(row)
        cells, characters = cells + more[0], characters + more[1]
        if len(batch) >= MOST_ROWS or cells >= MOST_CELLS or characters >= _MOST_CHARACTERS:
            yield batch
            batch, cells, characters = [], 0, 0
    if batch:
        yield batch


def marking_the_last(tables: Iterator[Table]) -> Iterator[tuple[Table, bool]]:
    table = next(tables, None)
    while table is not None:
        following = next(tables, None)
        yield table, following is None
        table = following


def joined(tables: Iterable[Table]) -> Table:
    """One table of all the pieces. Where a piece lacks a column, its cells are empty."""
    parts: dict[str, dict[int, np.ndarray]] = {}
    rows, count = list[np.ndarray](), 0
    for table in tables:
        for name, cells in table.columns.items():
            parts.setdefault(name, {})[len(rows)] = cells
        rows.append(table.rows)
        count += len(table)
        require_memory(
            16 * count * len(parts), f"reading {table.source}", "use fewer rows or columns"
        )
    if len(rows) == 1:
        return replace(table, file=None)
    columns = {}
    for name in list(parts):  # one at a time, so that the file is not held twice
        found = parts.pop(name)
        filled = [found.get(n, np.zeros(len(each), TEXT)) for n, each in enumerate(rows)]
        columns[name] = _concatenated(filled)
    return replace(table, rows=np.concatenate(rows), columns=columns, before=0, file=None)


def _concatenated(parts: list[np.ndarray]) -> np.ndarray:
    if len({part.dtype for part in parts}) == 1:
        return np.concatenate(parts)
    cells = (cell for part in parts for cell in part.tolist())
    return typed_column([(cell or None) if isinstance(cell, str) else cell for cell in cells])

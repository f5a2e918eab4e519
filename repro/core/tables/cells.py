"""Empty cells, and reading a column one distinct cell at a time."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from repro.core.tables.table import LISTS, TEXT, Table, as_text

# What pandas.read_csv takes for an empty cell. In a column of text, so must we, or a file and its
# DataFrame would give different answers.
EMPTY = frozenset(
    ("", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null", "None")
) | {"NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
# What programs and people also put in place of a number or a date.
_MISSING = {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "?", "-", "--", "–", "—", "."}
_MISSING |= {"0000-00-00", "0000-00-00 00:00:00"}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")


def is_missing(cell: Any) -> bool:
    """Whether the cell stands for no value, among numbers or dates."""
    if not isinstance(cell, str):
        return not isinstance(cell, LISTS) and (cell is None or cell != cell)
    return cell in EMPTY or cell.casefold() in _MISSING or bool(_SPREADSHEET_ERROR.fullmatch(cell))


def count_missing(cells: np.ndarray) -> int:
    if cells.dtype.kind in "iuf":
        return int(np.isnan(cells).sum())
    if cells.dtype == TEXT:
        cells = cells[~np.strings.isdigit(cells.astype("U1")) | np.strings.startswith(cells, "00")]
    return sum(map(is_missing, cells.tolist()))


def spread(cells: np.ndarray, size: int = 1000) -> list[Any]:
    """At most this many cells, from all over the column."""
    return cells[:: 1 + len(cells) // size].tolist()


def written(cells: np.ndarray) -> np.ndarray:
    """The cells that are text, and so have to be parsed."""
    if cells.dtype == object:
        return np.array([cell for cell in cells if isinstance(cell, str)], TEXT)
    return cells if cells.dtype == TEXT else np.zeros(0, TEXT)


def hashable(cells: np.ndarray) -> list[Any]:
    if cells.dtype != object:
        return cells.tolist()
    return [as_text(cell) if isinstance(cell, LISTS) else cell for cell in cells]


def read_each(
    table: Table, name: str, parse: Callable[[Any], float | None], expected: str
) -> np.ndarray:
    """NaN where a value is missing. Where ``parse`` gives None, the cell is not ``expected``."""
    cells = hashable(table.columns[name])
    values = {cell: np.nan if is_missing(cell) else parse(cell) for cell in dict.fromkeys(cells)}
    for cell, value in values.items():
        if value is None:
            raise table.error(cells.index(cell), name, f"{as_text(cell)[:40]!r} is not {expected}")
    return np.array([values[cell] for cell in cells], float)

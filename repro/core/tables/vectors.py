"""A vector in one cell, which becomes the columns ``v[0]``, ``v[1]``, …"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from repro.core.errors import DataError
from repro.core.memory import require_memory
from repro.core.tables.cells import is_missing, spread
from repro.core.tables.kinds import kind_of
from repro.core.tables.table import LISTS, Table, as_text, check_columns

_ENTRY = re.compile(r"(.*)\[\d+\]", re.DOTALL)
# JSON, PostgreSQL, and what Python prints for a tuple, an array or a tensor.
_BRACKETED = re.compile(r"(?:array\(|tensor\()?\[++([^][]*+)\][^[]*+|[({](.*)[)}]", re.DOTALL)
_SCALAR = re.compile(r"np\.\w+\(([^)]*)\)")
_MANY = 8  # whole numbers, which unlike a telephone number are a vector without brackets


def stem(name: str) -> str:
    """``v`` for ``v[3]``, and any other name as it is."""
    return entry[1] if (entry := _ENTRY.fullmatch(name)) else name


def lengths_in(names: Iterable[str]) -> Counter[str]:
    """The vectors that these columns came from."""
    return Counter(stem(name) for name in names if stem(name) != name)


def _entries(text: str) -> list[str]:
    if bracketed := _BRACKETED.fullmatch(text):
        text = bracketed[1] or bracketed[2] or ""
    text = _SCALAR.sub(r"\1", text) if "np." in text else text
    entries = (
        text.replace(", ", " ").replace(",\n", " ").replace(";", " ").replace("|", " ").split()
    )
    if len(entries) == 1:
        return entries[0].removesuffix(",").split(",")
    # Any comma that is left lies inside a number.
    return [entry.replace(",", ".") for entry in entries]


def parse_vector(cell: Any) -> np.ndarray | None:
    """The cell's numbers, with NaN for a missing one, or None if it is no list of numbers."""
    if not isinstance(cell, (str, *LISTS)) or (isinstance(cell, str) and "_" in cell):
        return None
    entries = _entries(cell.replace("−", "-")) if isinstance(cell, str) else cell
    try:
        return np.array(entries, float).ravel()
    except (ValueError, TypeError, OverflowError):
        gaps = isinstance(cell, str) and any(map(is_missing, entries))
        return parse_vector(["nan" if is_missing(e) else e for e in entries]) if gaps else None


def _is_empty(cell: Any) -> bool:
    return not len(cell) if isinstance(cell, LISTS) else is_missing(as_text(cell).strip("[]"))


def _is_shortened(cell: Any) -> bool:
    return isinstance(cell, str) and bool(re.search(r"^\w*\(?\[.*\d[.,]? +\.\.\.,? ", cell))


def vector_length(table: Table, name: str) -> int:
    """The length that most of a column's cells have as vectors, or 0 if they are none."""
    cells = table.columns[name]
    if cells.dtype.kind in "iuf" or (cells.dtype != object and kind_of(cells[:20]) == "number"):
        return 0

    def length(cell: Any) -> int:
        if _is_shortened(cell):
            return 1  # so that it is refused, with the reason
        if (vector := parse_vector(cell)) is None:
            return 0
        if isinstance(cell, LISTS) or cell.endswith("]"):
            return len(vector)
        plain = len(vector) >= (2 if "." in cell or _BRACKETED.fullmatch(cell) else _MANY)
        return len(vector) if plain else 0

    sample = spread(cells if cells.dtype == object else cells[cells != ""], 50)
    lengths = Counter(length(cell) for cell in sample if not _is_empty(cell))
    usual, count = max(lengths.items(), key=lambda item: item[1], default=(0, 0))
    return usual if 3 * count >= 2 * lengths.total() else 0


def spread_out(table: Table, lengths: Mapping[str, int], otherwise: str = "") -> Table:
    """The table with these columns as one for each entry. ``otherwise`` ends the advice."""
    if not any(lengths.values()):
        return table
    columns: dict[str, np.ndarray] = {}
    for name, cells in table.columns.items():
        found = {name: cells}
        if lengths.get(name):
            block = vectors_of(table, name, lengths[name], otherwise)
            found = {f"{name}[{position}]": column for position, column in enumerate(block.T)}
        if twice := found.keys() & columns.keys():
            raise DataError(f"{table.source} has two columns named {twice.pop()!r}; rename one")
        columns |= found
    return replace(table, columns=columns)


def vectors_of(table: Table, name: str, length: int, otherwise: str = "") -> np.ndarray:
    """A row for each cell. An empty cell is NaN throughout."""
    check_columns(length, table.source)
    require_memory(8 * len(table) * length, f"reading {table.source}", "use fewer rows")
    block = np.full((len(table), length), np.nan)
    for row, cell in enumerate(table.columns[name]):
        vector = parse_vector(cell)
        if vector is not None and len(vector) == length:
            block[row] = vector
        elif _is_shortened(cell):
            advice = "write it again with .tolist(), or as Parquet"
            raise table.error(row, name, f"the vector was cut short with '...'; {advice}")
        elif not _is_empty(cell):
            what = f"{as_text(cell)[:40]!r} is not" if vector is None else f"has {len(vector)}, not"
            raise table.error(row, name, f"{what} {length} numbers; correct it{otherwise}")
    return block

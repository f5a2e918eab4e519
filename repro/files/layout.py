"""From rows of cells to tables: finding the names, and leaving out what is not data."""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from repro.core.errors import DataError
from repro.files.numbers import kind_of
from repro.files.pieces import batches, marking_the_last
from repro.files.table import TEXT, Table, check_columns, clean_name, listing, name_key

Row = tuple[int, list[str]]  # its number in the file, and its cells

_HEAD_ROWS = 100  # the names are looked for this far down
_UNNAMED = "has no name (give it one to use it)"
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}


def build_tables(
    cells: Callable[[], Iterable[list[str]]], source: str, expected: Collection[str], header: bool
) -> Iterator[Table]:
    """``expected`` holds names that the caller will ask for, which mark the row of names."""

    def tables() -> Iterator[Table]:
        return _tables(cells(), source, expected, header)

    for position, (table, last) in enumerate(marking_the_last(tables())):
        if not position:
            _refuse_units(table)
        if last:
            table = _without_totals(table, tables() if position else [table])
        if len(table):
            yield table


def without_empty_unnamed(table: Table) -> Table:
    """A separator at the end of each line makes no column."""
    empty = {name for name, reason in table.no_features.items() if reason == _UNNAMED}
    empty = {name for name in empty if (table.columns[name] == "").all()}
    return replace(table, columns={n: c for n, c in table.columns.items() if n not in empty})


def _tables(
    cells: Iterable[list[str]], source: str, expected: Collection[str], header: bool
) -> Iterator[Table]:
    rows = ((n, row) for n, row in enumerate(cells, start=1) if not _is_blank(row))
    head = []
    for number, row in islice(rows, _HEAD_ROWS):
        check_columns(len(row), source)
        head.append((number, row))
    if not head:
        raise DataError(f"{source} is empty")
    if header:
        at = _header_position(head, expected)
        names, head = [clean_name(name) for name in head[at][1]], head[at + 1 :]
    else:
        names = [str(position + 1) for position in range(len(head[0][1]))]
    if not head:
        raise DataError(f"{source} has names but no rows of data")
    if all(len(row) == len(names) + 1 and row[-1].strip() for _, row in head):
        raise DataError(
            f"{source}, row {head[0][0]}: every row has {len(names) + 1} cells under "
            f"{len(names)} names; add the missing name (R leaves out that of its row names)"
        )
    width = len(names)
    for batch in batches(chain(head, rows), lambda row: (width, sum(map(len, row[1])))):
        even = [row if len(row) == width else _evened(n, row, width, source) for n, row in batch]
        columns = [np.array(list(map(str.strip, each)), TEXT) for each in zip(*even, strict=True)]
        yield _named(source, np.array([number for number, _ in batch]), names, columns)


def _is_blank(row: list[str]) -> bool:
    """A row of dashes, which underlines the names or says "no unit", is blank as well."""
    return not any(cell.strip().strip("-") for cell in row)


def _header_position(head: list[Row], expected: Collection[str]) -> int:
    """The first full row among those with most of the expected names."""
    # Models from Python may have names such as 0 and 1, which occur in data as well.
    wanted = {name_key(name) for name in expected if not name.isdigit()}
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in head]
    usual = max(Counter(filled).items(), key=lambda item: (item[1], item[0]))[0]
    full = usual - 1 if usual > 3 else usual  # pandas leaves the name of its index empty

    def merit(position: int) -> tuple[bool, int, bool]:
        keys = {name_key(cell) for cell in head[position][1]}
        indexed = not position and not head[0][1][0] and filled[0] == usual - 1  # as in ",name"
        return (
            filled[position] > usual / 2 or indexed,
            len(wanted & keys),
            filled[position] >= full or indexed,
        )

    return max(range(len(head)), key=merit)


def _evened(number: int, row: list[str], width: int, source: str) -> list[str]:
    if any(cell.strip() for cell in row[width:]):
        raise DataError(
            f"{source}, row {number}: {len(row)} cells under {width} names; "
            "a cell that holds the separator needs quotes around it"
        )
    return row[:width] + [""] * (width - len(row))


def _named(source: str, numbers: np.ndarray, names: list[str], cells: list[np.ndarray]) -> Table:
    columns, unnamed = {}, {}
    for position, (name, column) in enumerate(zip(names, cells, strict=True), start=1):
        if not name or name == f"Unnamed: {position - 1}":
            name = f"column {position}"
            unnamed[name] = _UNNAMED
        if name in columns:
            raise DataError(
                f"{source} has two columns named {name!r}; rename one, "
                "or pass --no-header if the file has no row of names"
            )
        columns[name] = column
    return Table(source, numbers, columns, no_features=unnamed)


def _refuse_units(table: Table) -> None:
    words = []
    for cells in table.columns.values():
        first = kind_of(cells[:1])
        if first == "number":
            return
        if first == "category" and kind_of(cells[1:20]) == "number":
            words.append(cells[0])
    if len(words) > 1:
        raise DataError(
            f"{table.source}, row {table.rows[0]}: holds {listing(words, 3)} above the numbers; "
            "if it is a row of units or a second row of names, delete it"
        )


def _without_totals(table: Table, whole: Iterable[Table]) -> Table:
    name = next(name for name, cells in table.columns.items() if cells[-1])
    if (word := table.columns[name][-1]).casefold().rstrip(":") not in _TOTALS:
        return table
    found, rows = np.sum([((each.columns[name] == word).sum(), len(each)) for each in whole], 0)
    if found > 1 or rows == 1:  # then it is a value like any other
        return table
    warnings.warn(
        f"{table.source}, row {table.rows[-1]}: left out as a row of totals", stacklevel=2
    )
    return table.take(np.arange(len(table) - 1))

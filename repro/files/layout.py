"""From rows of cells to tables: finding the names, and leaving out what is not data."""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from repro.core.errors import DataError
from repro.core.tables.frames import UNNAMED
from repro.core.tables.kinds import kind_of
from repro.core.tables.table import (
    TEXT,
    Table,
    check_columns,
    clean_name,
    listing,
    name_key,
    warn_of_blank_rows,
)
from repro.files.pieces import batches, marking_the_last

Row = tuple[int, list[str]]  # its number in the file, and its cells

_HEAD_ROWS = 100  # the names are looked for this far down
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
    empty = {name for name, reason in table.no_features.items() if reason == UNNAMED}
    empty = {name for name in empty if not any(table.text(name))}
    return replace(table, columns={n: c for n, c in table.columns.items() if n not in empty})


def _tables(
    cells: Iterable[list[str]], source: str, expected: Collection[str], header: bool
) -> Iterator[Table]:
    rows = ((number, row) for number, row in enumerate(cells, start=1) if row)
    seen, head = list[Row](), list[Row]()
    for number, row in rows:
        check_columns(len(row), source)
        seen.append((number, row))
        if not _is_blank(row):
            head.append((number, row))
        if len(head) == _HEAD_ROWS:
            break
    if not head:
        raise DataError(f"{source} is empty")
    if header:
        at = _header_position(head, expected)
        names, start = [clean_name(name) for name in head[at][1]], seen.index(head[at]) + 1
        head = head[at + 1 :]
        if head and _is_blank(below := seen[start][1]) and "-" in "".join(below):
            start += 1
    else:
        names, start = [str(n + 1) for n in range(len(head[0][1]))], seen.index(head[0])
    if not head:
        raise DataError(f"{source} has names but no rows of data")
    if all(len(row) == len(names) + 1 and row[-1].strip() for _, row in head):
        raise DataError(
            f"{source}, row {head[0][0]}: every row has {len(names) + 1} cells under "
            f"{len(names)} names; add the missing name (R leaves out that of its row names)"
        )
    width = len(names)
    least = 1 + max(n for n, name in enumerate(names) if name)
    body = _with_inner_blanks(chain(seen[start:], rows), width, source)
    for batch in batches(body, lambda row: (width, sum(map(len, row[1])))):
        even = [r if len(r) == width else _evened(n, r, least, width, source) for n, r in batch]
        columns = [np.array(list(map(str.strip, each)), TEXT) for each in zip(*even, strict=True)]
        yield _named(source, np.array([number for number, _ in batch]), names, columns)


def _is_blank(row: list[str]) -> bool:
    """A row of dashes, which underlines the names or says "no unit", is blank as well."""
    return not any(cell.strip().strip("-") for cell in row)


def _with_inner_blanks(rows: Iterable[Row], width: int, source: str) -> Iterator[Row]:
    """``,,,`` is a row, so that answers line up with the file. Those at the end are padding."""
    blanks: list[int] = []
    for number, row in rows:
        if not _is_blank(row):
            yield from ((each, [""] * width) for each in blanks)
            blanks.clear()
            yield number, row
        elif len(row) > 1 or width == 1:
            blanks.append(number)
    if blanks:
        warn_of_blank_rows(source, blanks)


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


def _evened(number: int, row: list[str], least: int, width: int, source: str) -> list[str]:
    if len(row) < least and not _is_total(next(cell for cell in row if cell.strip())):
        raise DataError(
            f"{source}, row {number}: {len(row)} cell(s) under {least} names; complete the row, "
            "with a separator for each empty cell, or delete it"
        )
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
            unnamed[name] = UNNAMED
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


def _is_total(cell: str) -> bool:
    return cell.strip().casefold().rstrip(":") in _TOTALS


def _without_totals(table: Table, whole: Iterable[Table]) -> Table:
    name = next(name for name, cells in table.columns.items() if cells[-1])
    if not _is_total(word := table.columns[name][-1]):
        return table
    found, rows = np.sum([((each.columns[name] == word).sum(), len(each)) for each in whole], 0)
    if found > 1 or rows == 1:  # then it is a value like any other
        return table
    warnings.warn(
        f"{table.source}, row {table.rows[-1]}: left out as a row of totals", stacklevel=2
    )
    filled = np.flatnonzero(~table.blank_rows()[:-1])
    return replace(table.take(np.arange(filled.max(initial=-1) + 1)), positions=None)

"""Reading a file of any kind. Its content decides how, not its name."""

import os
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from repro.core.errors import DataError
from repro.core.tables.frames import typed_column
from repro.core.tables.names import among
from repro.core.tables.table import TEXT, File, ReadOptions, Table, as_text, listing, name_key
from repro.core.tables.vectors import stem
from repro.files import arrays, records, text
from repro.files.layout import build_tables, without_empty_unnamed
from repro.files.opening import (
    ZIP,
    Stream,
    damage_reported,
    first_bytes,
    opened,
    source_name,
    zip_kind,
)
from repro.files.pieces import joined, marking_the_last

NUMPY = b"\x93NUMPY"
_PARQUET = b"PAR1\x15"
_WORKBOOK_OR_NUMPY = (ZIP, b"\xd0\xcf\x11\xe0", NUMPY)


def read_table(
    path: str | os.PathLike[str],
    expected: Collection[str] = (),
    options: ReadOptions | None = None,
) -> Table:
    """Read a file, or standard input for ``-``.

    ``expected`` holds the names of columns that the caller will ask for. They tell the row of
    names from titles above it, and the sheet of data from the other sheets.
    """
    with opened(path) as stream:
        return read_stream(stream, source_name(path), expected, options or ReadOptions())


def read_stream(
    stream: Stream, source: str, expected: Collection[str], options: ReadOptions
) -> Table:
    return without_empty_unnamed(joined(_pieces(stream, source, expected, options)))


def read_pieces(
    path: str | os.PathLike[str], expected: Collection[str], options: ReadOptions
) -> Iterator[Table]:
    """The same rows, some at a time. Workbooks and matrices come as one piece."""
    with opened(path) as stream:
        file = File(partial(_pieces, stream, source_name(path), expected, options))
        names: dict[str, None] = {}
        for table, last in marking_the_last(file.again()):
            if last and not table.before:
                yield without_empty_unnamed(table)
                return
            if not table.before and table.keyed and _lacks_some(table, expected):
                names = {name: None for each in file.again() for name in each.columns}
            names |= dict.fromkeys(table.columns)  # a JSON object may leave keys out
            absent = np.zeros(len(table), TEXT)
            columns = {name: table.columns.get(name, absent) for name in names}
            yield replace(table, columns=columns, file=file)


def _lacks_some(table: Table, expected: Collection[str]) -> bool:
    return any(not table.find(name) and not table.find(stem(name)) for name in expected)


def is_text(stream: Stream) -> bool:
    return not first_bytes(stream).startswith((_PARQUET, *_WORKBOOK_OR_NUMPY))


def _pieces(
    stream: Stream, source: str, expected: Collection[str], options: ReadOptions
) -> Iterator[Table]:
    start, before = first_bytes(stream), 0
    needed = {*expected, *map(stem, expected)}
    expected = {*needed, *options.ignore}

    def unneeded(names: list[str]) -> set[str]:
        outer = (name.partition(".")[0] for name in needed)
        return among(names, options.ignore) - among(names, [*needed, *outer])

    if start.startswith(_PARQUET):
        tables = records.read_parquet(stream, source, unneeded)
    elif start.startswith(_WORKBOOK_OR_NUMPY):
        with damage_reported(source, "Excel or NumPy"):
            if start.startswith(NUMPY) or (start.startswith(ZIP) and zip_kind(stream) == "npz"):
                tables = iter([arrays.read_numpy(stream, source)])
            else:
                tables = iter([_read_workbook(stream, source, expected, options)])
    else:
        tables = _read_text(stream, source, expected, options)
    for table in filter(len, tables):
        yield replace(table, options=options, before=before)
        before += len(table)
    if not before:
        raise DataError(f"{source} has no rows of data")


def _read_text(
    stream: Stream, source: str, expected: Collection[str], options: ReadOptions
) -> Iterator[Table]:
    encoding = options.encoding or text.detect_encoding(stream, source)
    lines, size = partial(text.lines_of, stream, source, encoding), stream.seek(0, os.SEEK_END)
    filled = (line.strip() for line in lines() if not line.startswith(records.COMMENTS))
    first, separator = next(filter(None, filled), ""), ""
    if first.startswith(("<?xml", "<!DOCTYPE", "<html")):
        raise DataError(f"{source} holds XML or a web page; save the table as CSV")
    if records.is_json(first):
        tables = records.read_json_lines(lines(), source)
    elif arrays.is_svmlight(lines()):
        tables = iter([arrays.read_svmlight(lines(), source)])
    else:
        separator = text.split_cells(lines(), source)[0]
        tables = build_tables(
            lambda: text.split_cells(lines(), source)[1], source, expected, options.header
        )
    guess = "" if options.encoding else encoding
    for table in tables:
        yield replace(table, separator=separator, encoding=guess, share=stream.tell() / size)


def _read_workbook(
    stream: Stream, source: str, expected: Collection[str], options: ReadOptions
) -> Table:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(stream)
    if options.sheet is not None and options.sheet not in book.sheet_names:
        raise DataError(
            f"{source} has no sheet named {options.sheet!r}; it has {listing(book.sheet_names)}"
        )
    name = options.sheet or _choose_sheet(book, source, expected)
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    cells = sheet.to_python(skip_empty_area=False)
    table = joined(
        build_tables(
            lambda: ([*map(as_text, row)] for row in cells), source, expected, options.header
        )
    )
    rows = [cells[number - 1] for number in table.rows]
    columns = {
        name: typed_column([_typed(row[n], text) for row, text in zip(rows, texts, strict=True)])
        for n, (name, texts) in enumerate(table.columns.items())
    }
    return replace(table, columns=columns)


def _typed(cell: Any, text: str) -> Any:
    """The layout was found in the cells' text. A workbook stores whole numbers as floats."""
    if isinstance(cell, str):
        return text or None
    return int(cell) if isinstance(cell, float) and text.lstrip("-").isdigit() else cell


def _choose_sheet(book: Any, source: str, expected: Collection[str]) -> str:
    """The first with most of the expected names. A hidden one only if no other has any."""
    from python_calamine import SheetVisibleEnum

    wanted, merits = {name_key(name) for name in expected}, {}
    for sheet in book.sheets_metadata:
        head = book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(nrows=100)
        counts = [len(wanted & {name_key(as_text(cell)) for cell in row}) for row in head]
        found = max(counts, default=-1)
        merits[sheet.name] = min(found, 1), sheet.visible == SheetVisibleEnum.Visible, found
    _, visible, found = best = max(merits.values())
    chosen, *rivals = (name for name in merits if merits[name] == best)
    if found >= 0 and (rivals or not visible):
        which = f"{'' if visible else 'hidden '}sheet {chosen!r}"
        others = f" and not {listing(rivals)}" if rivals else ""
        warnings.warn(f"{source}: read the {which}{others}; --sheet chooses", stacklevel=2)
    return chosen

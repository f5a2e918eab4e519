"""Reading a file of any kind. Its content decides how, not its name."""

import bz2
import gzip
import io
import lzma
import os
import sys
import textwrap
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from repro.data.dataset import DataError
from repro.data.files import arrays, text
from repro.data.files.layout import build_table
from repro.data.files.numbers import is_missing
from repro.data.files.table import ReadOptions, Table, as_text, listing, name_key

_DECOMPRESSORS = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh91AY": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
_ZIP = b"PK\x03\x04"
_MOST_WRAPPINGS = 4


def read_table(
    path: str | os.PathLike[str],
    expected: Collection[str] = (),
    options: ReadOptions | None = None,
) -> Table:
    """Read a file, or standard input for ``-``.

    ``expected`` holds the names of columns that the caller will ask for. They tell the row of
    names from titles above it, and the sheet of data from the other sheets.
    """
    options = options or ReadOptions()
    source = "standard input" if path == "-" else str(path)
    with _opened(path) as stream:
        table = _read_stream(_unpacked(stream, source), source, expected, options)
    if not len(table):
        raise DataError(f"{source} has no rows of data")
    return replace(table, options=options)


def _opened(path: str | os.PathLike[str]) -> BinaryIO:
    if path == "-":
        if sys.stdin is None:
            raise DataError("standard input is closed")
        return io.BytesIO(sys.stdin.buffer.read())
    try:
        file = Path(path)
        return file.open("rb") if file.is_file() else io.BytesIO(file.read_bytes())  # or a pipe
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def _damage_reported(source: str, kind: str) -> Iterator[None]:
    # Each library has errors of its own for a broken file, and they share no base class.
    try:
        yield
    except (DataError, MemoryError, Warning, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in calamine is not even an Exception
        cause = textwrap.shorten(str(error), 200)
        raise DataError(f"{source} is damaged or not a whole {kind} file ({cause})") from error


def _start(stream: BinaryIO) -> bytes:
    stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    return start


def _unpacked(stream: BinaryIO, source: str) -> BinaryIO:
    for _ in range(_MOST_WRAPPINGS):
        start, content = _start(stream), None
        with _damage_reported(source, "compressed"):
            for magic, decompress in _DECOMPRESSORS.items():
                if start.startswith(magic):
                    content = decompress(stream.read())
            if start.startswith(_ZIP) and _zip_kind(stream) == "zip":
                content = _only_member(stream, source)
        if content is None:
            break
        stream = io.BytesIO(content)
    return stream


def _zip_kind(stream: BinaryIO) -> str:
    with zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
    stream.seek(0)
    if any(name.endswith(".npy") for name in names):
        return "npz"
    is_workbook = any(name.startswith("xl/") or name == "content.xml" for name in names)
    return "workbook" if is_workbook else "zip"


def _only_member(stream: BinaryIO, source: str) -> bytes:
    with zipfile.ZipFile(stream) as archive:
        # macOS adds files whose names begin with a point.
        names = [name for name in archive.namelist() if name.split("/")[-1][:1] not in ("", ".")]
        if len(names) != 1:
            raise DataError(
                f"{source} holds {len(names)} files ({listing(names)}); unpack it and name one"
            )
        return archive.read(names[0])


def _read_stream(
    stream: BinaryIO, source: str, expected: Collection[str], options: ReadOptions
) -> Table:
    start = _start(stream)
    if start.startswith(b"PAR1\x15"):
        with _damage_reported(source, "Parquet"):
            return arrays.read_parquet(stream, source)
    if start.startswith((_ZIP, b"\xd0\xcf\x11\xe0", b"\x93NUMPY")):
        with _damage_reported(source, "Excel or NumPy"):
            if b"NUMPY" in start or (start.startswith(_ZIP) and _zip_kind(stream) == "npz"):
                return arrays.read_numpy(stream, source)
            return _read_workbook(stream, source, expected, options)
    content = stream.read()
    encoding = options.encoding or text.detect_encoding(content, source)
    table = _read_text(partial(text.lines_of, content, source, encoding), source, expected, options)
    return replace(table, encoding="" if options.encoding else encoding)


def _read_text(
    lines: Callable[[], Iterator[str]], source: str, expected: Collection[str], options: ReadOptions
) -> Table:
    if arrays.is_svmlight(lines()):
        return arrays.read_svmlight(lines(), source)
    first = next(filter(None, map(str.lstrip, lines())), "")
    if first.startswith(("{", "[{", "[\n", "<?xml", "<!DOCTYPE", "<html")):
        raise DataError(f"{source} holds JSON, XML or a web page; save the table as CSV")
    separator, rows = text.split_cells(lines(), source)
    return replace(build_table(rows, source, expected, options.header), separator=separator)


def _read_workbook(
    stream: BinaryIO, source: str, expected: Collection[str], options: ReadOptions
) -> Table:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(stream)
    if options.sheet is not None and options.sheet not in book.sheet_names:
        raise DataError(
            f"{source} has no sheet named {options.sheet!r}; it has {listing(book.sheet_names)}"
        )
    sheet = book.get_sheet_by_name(options.sheet or _choose_sheet(book, source, expected))
    cells = sheet.to_python(skip_empty_area=False)
    table = build_table(([*map(as_text, row)] for row in cells), source, expected, options.header)
    words = {cell.strip() for row in cells for cell in row if isinstance(cell, str)}
    words = {word for word in words if not is_missing(word)}
    typed = (name for name, column in table.columns.items() if words.isdisjoint(column.tolist()))
    return replace(table, typed=frozenset(typed))


def _choose_sheet(book: Any, source: str, expected: Collection[str]) -> str:
    """The first with most of the expected names. A hidden one only if no other has any."""
    from python_calamine import SheetVisibleEnum

    wanted, merits = {name_key(name) for name in expected}, {}
    for sheet in book.sheets_metadata:
        head = book.get_sheet_by_name(sheet.name).to_python(nrows=100)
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

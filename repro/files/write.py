"""Writing results: CSV on standard output, or a file of the kind that its name says."""

import csv
import json
import math
import os
import re
import shutil
import sys
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from itertools import chain, starmap
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib import format as npy

from repro.core.atomic import Sources, atomic_write
from repro.core.errors import DataError
from repro.core.memory import require_memory
from repro.core.tables.table import as_text
from repro.files.opening import Stream, scratch_file

Columns = Sequence[tuple[str, np.ndarray]]
Piece = tuple[Columns, np.ndarray | None]

_CHUNK_CELLS = 200_000
# CSV under one of these names would mislead whatever opens it.
_OTHER_FORMATS = (
    ".xlsx .xlsm .xlsb .xls .ods .json .xml .html .npy .mat .h5 .hdf5 .feather .arrow .pkl .pickle "
    ".db .sqlite .gz .bz2 .xz .zst .zip"
)
_FORMULA = re.compile(r"(?![+-](\d++\.?\d*+([eE][+-]?\d+)?)?\Z)[=+@\t\r-]")


def as_spreadsheet_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. -1 is left alone."""
    return "'" + cell if _FORMULA.match(cell) else cell


def check_format(path: str | os.PathLike[str] | None, matrix: bool = False) -> None:
    suffix = Path(path or "").suffix.lower()
    if suffix in _OTHER_FORMATS.split() and not (matrix and suffix == ".npy"):
        raise DataError(f"cannot write {suffix} files; choose .csv, .tsv, .jsonl, .parquet or .npz")
    if suffix == ".parquet" and find_spec("pyarrow") is None:
        raise DataError("writing Parquet needs pyarrow: pip install pyarrow")


def write_columns(
    columns: Columns,
    path: str | os.PathLike[str] | None,
    matrix: np.ndarray | None = None,
    sources: Sources = (),
) -> None:
    check_format(path, matrix is not None)
    write_pieces([(columns, matrix)], path, sources)


def write_pieces(
    pieces: Iterable[Piece], path: str | os.PathLike[str] | None, sources: Sources = ()
) -> None:
    """Write each piece's columns, then its matrix as z1, z2, … (or as ``X`` in an .npz file).

    A masked value is left empty. Nothing reaches the output unless all of it can. A file
    is no more readable than its ``sources``.
    """
    suffix = Path(path or "").suffix.lower()

    def named(columns: Columns, matrix: np.ndarray | None) -> Columns:
        if matrix is not None and suffix in (".npy", ".npz"):
            columns = [*columns, ("X", matrix)]
        elif matrix is not None:
            columns = [*columns, *((f"z{j}", each) for j, each in enumerate(matrix.T, start=1))]
        return _with_distinct_names(columns)

    tables = starmap(named, pieces)
    with _all_or_nothing(os.fspath(path or "-"), sources) as stream:
        if suffix in (".npy", ".npz"):
            _write_arrays(tables, stream, zipped=suffix == ".npz")
        elif suffix == ".parquet":
            _write_parquet(tables, stream)
        elif suffix in (".jsonl", ".ndjson"):
            _write_json_lines(tables, stream)
        else:
            _write_text(tables, stream, "\t" if suffix == ".tsv" else ",")


@contextmanager
def _all_or_nothing(path: str, sources: Sources) -> Iterator[Stream]:
    if path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
        with atomic_write(path, sources) as stream:
            yield stream
        return
    with scratch_file() as whole:  # what has gone into a pipe cannot be taken back
        yield whole
        whole.seek(0)
        pipe = nullcontext(sys.stdout.buffer) if path == "-" else atomic_write(path)
        with suppress(BrokenPipeError), pipe as stream:  # a reader such as `head` has seen enough
            shutil.copyfileobj(whole, stream)
            stream.flush()


def _with_distinct_names(columns: Columns) -> Columns:
    """The user's own column comes first, and gives way if it has the name of one of ours."""
    (name, values), *rest = columns
    taken = {other for other, _ in rest}
    while name in taken:
        name += "_"
    return [(name, values), *rest]


def _listed(labels: list[str]) -> str:
    plain = not any(re.search(r"^[\[({]|[;|,\n]", label) for label in labels)
    return ";".join(labels) if plain else json.dumps(labels, ensure_ascii=False)


def _as_string(value: object) -> str:
    if isinstance(value, bytes):
        return as_text(value)
    return _listed(value) if isinstance(value, list) else str(value)


def _chunks(
    columns: Columns, spell: Callable[[object], str], missing: str
) -> Iterator[Iterable[Sequence[str]]]:
    """The rows as text, some at a time."""

    def cells(values: np.ndarray) -> list[str]:
        if values.dtype.kind in "iuf":
            data = np.ma.getdata(values)
            # The shortest text that gives the same number back.
            given = np.isfinite(data) & ~np.ma.getmask(values)
            return np.where(given, data.astype(str), missing).tolist()
        return [missing if value is None else spell(value) for value in values.tolist()]

    step = max(16, _CHUNK_CELLS // len(columns))
    for start in range(0, len(columns[0][1]), step):
        yield zip(*(cells(values[start : start + step]) for _, values in columns), strict=True)


def _write_text(tables: Iterable[Columns], stream: Stream, separator: str) -> None:
    for position, columns in enumerate(tables):
        names = [[[as_spreadsheet_text(name) for name, _ in columns]]] if not position else []
        body = _chunks(columns, lambda value: as_spreadsheet_text(_as_string(value)), "")
        for rows in chain(names, body):
            # Before Python 3.13, a carriage return is quoted only if lines end with one.
            lines: list[str] = []
            csv.writer(SimpleNamespace(write=lines.append), delimiter=separator).writerows(rows)
            stream.write("".join(line[:-2] + "\n" for line in lines).encode())


def _write_json_lines(tables: Iterable[Columns], stream: Stream) -> None:
    def spell(value: object) -> str:
        return json.dumps(
            value if isinstance(value, list) or type(value) is int else _as_string(value)
        )

    for columns in tables:
        keys = [f"{json.dumps(name)}: " for name, _ in columns]
        for rows in _chunks(columns, spell, "null"):
            lines = ("{" + ", ".join(map(str.__add__, keys, row)) + "}\n" for row in rows)
            stream.write("".join(lines).encode())


def _storable(name: str, values: np.ndarray) -> np.ndarray:
    """Without objects, which need pickle, or a mask."""
    if values.dtype != object and not np.ma.isMaskedArray(values):
        return values
    if values.dtype.kind == "f":
        return np.ma.filled(values, np.nan)
    cells = ["" if value is None else _as_string(value) for value in values.tolist()]
    n_bytes = 4 * len(cells) * max(map(len, cells))
    require_memory(n_bytes, f"padding {name!r} to its longest text", "write .csv instead")
    return np.array(cells, str)


def _write_arrays(tables: Iterable[Columns], stream: Stream, zipped: bool) -> None:
    """An array's length and type come before its values, so the pieces wait in a scratch file."""
    with scratch_file() as scratch, ExitStack() as stack:
        stored = defaultdict(list)
        for columns in tables:
            for name, values in columns if zipped else columns[-1:]:
                values = _storable(name, values)
                stored[name].append((scratch.tell(), values.shape, values.dtype))
                scratch.write(values.tobytes())
        archive = stack.enter_context(zipfile.ZipFile(stream, "w")) if zipped else None
        for name, parts in stored.items():
            _, shapes, types = zip(*parts, strict=True)
            whole, common = (sum(s[0] for s in shapes), *shapes[0][1:]), np.result_type(*set(types))
            header = {"descr": npy.dtype_to_descr(common), "fortran_order": False, "shape": whole}
            entry = zipfile.ZipInfo(f"{name}.npy")  # without a time stamp
            with (
                archive.open(entry, "w", force_zip64=True)
                if archive
                else nullcontext(stream) as out
            ):
                npy.write_array_header_1_0(out, header)
                for place, shape, dtype in parts:
                    scratch.seek(place)
                    content = scratch.read(math.prod(shape) * dtype.itemsize)
                    out.write(np.frombuffer(content, dtype).astype(common).tobytes())


def _write_parquet(tables: Iterable[Columns], stream: Stream) -> None:
    import pyarrow
    from pyarrow import parquet

    def column(values: np.ndarray) -> Any:
        if values.dtype.kind not in "OU":
            return pyarrow.array(values)
        cells = np.ma.getdata(values).tolist()  # for the type, even if all are masked
        kind = pyarrow.array([next((cell for cell in cells if cell is not None), "")]).type
        if pyarrow.types.is_list(kind):
            kind = pyarrow.list_(pyarrow.string())
        elif pyarrow.types.is_decimal128(kind):
            kind = pyarrow.decimal128(38, kind.scale)
        try:
            return pyarrow.array(values.tolist(), kind)
        except (pyarrow.ArrowException, OverflowError):  # ids of several types, or of 65 bits
            return pyarrow.array([None if v is None else _as_string(v) for v in values.tolist()])

    made = (pyarrow.table({name: column(values) for name, values in each}) for each in tables)
    first = next(made)
    with parquet.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], made):
            try:
                writer.write_table(table.cast(first.schema))
            except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError):
                raise DataError(
                    "the ids change their type from row to row, which Parquet cannot hold; "
                    "write .csv or .jsonl instead"
                ) from None

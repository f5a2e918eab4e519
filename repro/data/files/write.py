"""Writing results: CSV on standard output, or a file of the kind that its name says."""

import csv
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import numpy as np

from repro.core.atomic import atomic_write
from repro.core.memory import require_memory
from repro.data.dataset import DataError
from repro.persistence.archive import write_arrays

Columns = Sequence[tuple[str, np.ndarray]]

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


def check_format(path: str | os.PathLike[str] | None) -> None:
    suffix = Path(path or "").suffix.lower()
    if suffix in _OTHER_FORMATS.split():
        raise DataError(f"cannot write {suffix} files; choose .csv, .tsv, .jsonl, .parquet or .npz")
    if suffix == ".parquet" and find_spec("pyarrow") is None:
        raise DataError("writing Parquet needs pyarrow: pip install pyarrow")


def write_columns(
    columns: Columns, path: str | os.PathLike[str] | None, matrix: np.ndarray | None = None
) -> None:
    """Write named columns, then ``matrix`` as z1, z2, … (or as ``X`` in an .npz file)."""
    check_format(path)
    suffix = Path(path or "").suffix.lower()
    if matrix is not None and suffix == ".npz":
        columns = [*columns, ("X", matrix)]
    elif matrix is not None:
        columns = [*columns, *((f"z{j}", values) for j, values in enumerate(matrix.T, start=1))]
    columns = _with_distinct_names(columns)
    if path is None or path == "-":
        with suppress(BrokenPipeError):  # the reader, such as `head`, has seen enough
            _write_text(columns, sys.stdout.buffer, ",")
            sys.stdout.buffer.flush()
        return
    with atomic_write(path) as stream:
        if suffix == ".npz":
            _write_npz(columns, stream)
        elif suffix == ".parquet":
            _write_parquet(columns, stream)
        elif suffix in (".jsonl", ".ndjson"):
            _write_json_lines(columns, stream)
        else:
            _write_text(columns, stream, "\t" if suffix == ".tsv" else ",")


def _with_distinct_names(columns: Columns) -> Columns:
    """The user's own column comes first, and gives way if it has the name of one of ours."""
    (name, values), *rest = columns
    taken = {other for other, _ in rest}
    while name in taken:
        name += "_"
    return [(name, values), *rest]


def _chunks(
    columns: Columns, spell: Callable[[str], str], missing: str
) -> Iterator[Iterable[Sequence[str]]]:
    """The rows as text, some at a time."""

    def cells(values: np.ndarray) -> list[str]:
        if values.dtype.kind in "iuf":
            # The shortest text that gives the same number back.
            return np.where(np.isfinite(values), values.astype(str), missing).tolist()
        return [spell(str(value)) for value in values.tolist()]

    step = max(16, _CHUNK_CELLS // len(columns))
    for start in range(0, len(columns[0][1]), step):
        yield zip(*(cells(values[start : start + step]) for _, values in columns), strict=True)


def _write_text(columns: Columns, stream: BinaryIO, separator: str) -> None:
    names = [as_spreadsheet_text(name) for name, _ in columns]
    for rows in chain([[names]], _chunks(columns, as_spreadsheet_text, "")):
        # Before Python 3.13, a carriage return is quoted only if the writer ends lines with one.
        lines: list[str] = []
        csv.writer(SimpleNamespace(write=lines.append), delimiter=separator).writerows(rows)
        stream.write("".join(line[:-2] + "\n" for line in lines).encode())


def _write_json_lines(columns: Columns, stream: BinaryIO) -> None:
    keys = [f"{json.dumps(name)}: " for name, _ in columns]
    for rows in _chunks(columns, json.dumps, "null"):
        lines = ("{" + ", ".join(map(str.__add__, keys, row)) + "}\n" for row in rows)
        stream.write("".join(lines).encode())


def _write_npz(columns: Columns, stream: BinaryIO) -> None:
    arrays = dict(columns)
    for name, values in columns:
        if values.dtype == object:
            n_bytes = 4 * len(values) * max(len(str(value)) for value in values)
            require_memory(n_bytes, f"padding {name!r} to its longest text", "write .csv instead")
            arrays[name] = values.astype(str)
    write_arrays(stream, arrays)


def _write_parquet(columns: Columns, stream: BinaryIO) -> None:
    import pyarrow
    from pyarrow import parquet

    parquet.write_table(pyarrow.table(dict(columns)), stream)

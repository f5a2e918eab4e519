"""Writing results: CSV on standard output, or a file of the kind that its name says."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from repro.core.atomic import atomic_write
from repro.data.dataset import DataError
from repro.persistence.archive import write_arrays

Columns = Sequence[tuple[str, np.ndarray]]

_CHUNK_ROWS = 10_000
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*([eE][+-]?\d+)?)?\Z)[=+@\t\r-]")


def as_spreadsheet_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. -1 is left alone."""
    return "'" + cell if _FORMULA.match(cell) else cell


def check_format(path: str | os.PathLike[str] | None) -> None:
    suffix = Path(path or "").suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".npy", ".gz", ".html"):
        raise DataError(f"cannot write {suffix} files; choose .csv, .tsv, .parquet or .npz")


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
        _write_text(columns, sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    with atomic_write(path) as stream:
        if suffix == ".npz":
            _write_npz(columns, stream)
        elif suffix == ".parquet":
            _write_parquet(columns, stream)
        else:
            _write_text(columns, stream, "\t" if suffix == ".tsv" else ",")


def _with_distinct_names(columns: Columns) -> Columns:
    """The user's own column comes first, and gives way if it has the name of one of ours."""
    (name, values), *rest = columns
    taken = {other for other, _ in rest}
    while name in taken:
        name += "_"
    return [(name, values), *rest]


def _write_text(columns: Columns, stream: BinaryIO, separator: str) -> None:
    def write(rows: Iterable[Iterable[str]]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
        stream.write(text.getvalue().encode())

    write([[as_spreadsheet_text(name) for name, _ in columns]])
    for start in range(0, len(columns[0][1]), _CHUNK_ROWS):
        cells = (_cells(values[start : start + _CHUNK_ROWS]) for _, values in columns)
        write(zip(*cells, strict=True))


def _cells(values: np.ndarray) -> list[str]:
    if values.dtype.kind in "iuf":
        # The shortest text that gives the same number back.
        return np.where(np.isnan(values), "", values.astype(str)).tolist()
    return [as_spreadsheet_text(str(value)) for value in values.tolist()]


def _write_npz(columns: Columns, stream: BinaryIO) -> None:
    arrays = {
        name: values.astype(str) if values.dtype == object else values for name, values in columns
    }
    write_arrays(stream, arrays)


def _write_parquet(columns: Columns, stream: BinaryIO) -> None:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise DataError("writing Parquet needs pyarrow: pip install 'orthokern[parquet]'") from None
    parquet.write_table(pyarrow.table(dict(columns)), stream)

"""Finding MIMIC-III's tables and reading them in pieces. No error quotes what they hold."""

import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from repro.core.errors import DataError
from repro.datasets.progress import Report

NAMES = ("ADMISSIONS", "PATIENTS", "DIAGNOSES_ICD", "LABEVENTS", "NOTEEVENTS")
_TABLE_OF_FILE = {f"{name}{ending}": name for name in NAMES for ending in (".CSV", ".CSV.GZ")}


def is_needed(filename: str) -> bool:
    return filename.upper() in _TABLE_OF_FILE


def paths(folder: Path) -> dict[str, Path]:
    """The tables that are in ``folder``, plain or gzipped, named in either case."""
    files = sorted(path for path in folder.iterdir() if is_needed(path.name) and path.is_file())
    return {_TABLE_OF_FILE[path.name.upper()]: path for path in files}


def missing(folder: Path) -> list[str]:
    present = paths(folder)
    return [name for name in NAMES if name not in present]


def pieces(
    path: Path, columns: Mapping[str, str], rows: int, report: Report
) -> Iterator[pd.DataFrame]:
    """These columns in lower case, ``rows`` at a time. Each is a "number", "text" or "time".

    Ids are floats, since they may be missing. A time is in seconds, since nanoseconds overflow on
    the 300 years that stand for an age over 89.
    """
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    try:
        header = pd.read_csv(path, nrows=0, compression=compression, encoding_errors="replace")
        spelling = {name.lower(): name for name in header.columns}
        if absent := [name for name in columns if name not in spelling]:
            raise DataError(f"{path.name} lacks MIMIC-III's columns {', '.join(absent)}")
        types = {
            spelling[name]: float if kind == "number" else str for name, kind in columns.items()
        }
        size = path.stat().st_size
        with path.open("rb") as stream:
            for piece in pd.read_csv(
                stream,
                compression=compression,
                usecols=list(types),
                dtype=types,
                chunksize=rows,
                encoding_errors="replace",
            ):
                yield _with_times(piece.rename(columns=str.lower), columns)
                report(f"Reading {path.name}", stream.tell(), size)
    except DataError:
        raise
    except (ValueError, EOFError, OSError, zlib.error) as error:
        # The parser's own message would quote the cell.
        reason = getattr(error, "strerror", None) or "it is cut short or not in MIMIC-III's format"
        raise DataError(f"cannot read {path.name}: {reason}") from None


def _with_times(piece: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    for name, kind in columns.items():
        if kind == "time":
            times = pd.to_datetime(piece[name], format="ISO8601").dt.as_unit("s")
            piece[name] = times.astype("int64").where(times.notna())
    return piece

"""Rows whose cells have types: JSON Lines, Parquet, and a DataFrame in memory."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repro.core.errors import DataError
from repro.files import pieces
from repro.files.opening import Stream, damage_reported
from repro.files.table import LISTS, Table, as_texts, check_columns, clean_name

COMMENTS = ("```", "#", "//")  # among JSON Lines
_INDEX = "is the index of a DataFrame (--id carries it through)"


def typed_column(values: np.ndarray | Sequence[Any]) -> np.ndarray:
    """Numbers if all are, objects if some are lists, and otherwise text."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "iuf":
            return values
        values = (np.datetime_as_string(values) if values.dtype.kind == "M" else values).tolist()
    kinds = set(map(type, values))
    if any(issubclass(kind, LISTS) for kind in kinds):
        return np.fromiter(values, object, len(values))
    if kinds == {int} or (float in kinds and kinds <= {int, float, type(None)}):
        with suppress(OverflowError):
            return np.array(values, np.int64 if kinds == {int} else float)
    return as_texts(values)


def _columns(named: Iterable[tuple[Any, Any]], source: str) -> dict[str, np.ndarray]:
    columns = {}
    for key, values in named:
        if (name := clean_name(str(key))) in columns:
            raise DataError(f"{source} has two columns named {name!r}; rename one")
        columns[name] = typed_column(values)
    check_columns(len(columns), source)
    return columns


def frame_table(frame: pd.DataFrame, source: str) -> Table:
    def values(column: pd.Series) -> np.ndarray:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
            return column.to_numpy()
        return column.astype(object).where(column.notna(), None).to_numpy()

    indices = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(indices) if indices else frame
    columns = _columns(((name, values(column)) for name, column in frame.items()), source)
    no_features = dict.fromkeys(map(str, indices), _INDEX)
    return Table(source, np.arange(1, len(frame) + 1), columns, no_features=no_features)


def is_json(first_line: str) -> bool:
    """A name such as ``[mm]`` may begin a CSV file as well."""
    return bool(re.match(r"\{|\[\s*([{\[]|$|[-\d][^]]*\]$)", first_line))


def read_json_lines(lines: Iterable[str], source: str) -> Iterator[Table]:
    """Each piece has the keys of its own rows. An inner object's are ``outer.inner``."""
    rows = (
        (number, _record(line, f"{source}, row {number}"), len(line))
        for number, line in enumerate(lines, start=1)
        if line.strip() and not line.startswith(COMMENTS)
    )
    for batch in pieces.batches(rows, lambda row: (len(row[1]), row[2])):
        numbers, records, _ = zip(*batch, strict=True)
        keys = dict.fromkeys(key for record in records for key in record)
        if len(keys) * len(records) > 20 * pieces.MOST_CELLS:
            raise DataError(
                f"{source}: the rows have {len(keys):,} keys, and few of them in common"
            )
        try:
            columns = _columns(((key, [each.get(key) for each in records]) for key in keys), source)
        except UnicodeError:
            raise DataError(f"{source} holds a \\u escape that is half a character") from None
        yield Table(source, np.array(numbers), columns)


def _record(line: str, place: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
        if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
            return {"vector": value}
        if isinstance(value, dict):
            return dict(_flattened(value, ""))
        cause = "it holds another kind of value"
    except json.JSONDecodeError as error:
        cause = f"{error.msg} at character {error.pos + 1}"
    except (ValueError, RecursionError):
        cause = "a number is too long, or the nesting too deep"
    raise DataError(
        f"{place}: JSON Lines needs one whole object on each line ({cause}); "
        'pandas writes that with to_json(orient="records", lines=True)'
    )


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def read_parquet(stream: Stream, source: str) -> Iterator[Table]:
    try:
        from pyarrow import parquet, types
    except ImportError:
        raise DataError(f"reading {source} needs pyarrow: pip install pyarrow") from None

    def values(column: Any) -> Any:
        kind = column.type
        whole = types.is_integer(kind) and not column.null_count
        vectors = hasattr(kind, "value_field") and types.is_floating(kind.value_type)
        quick = whole or vectors or types.is_floating(kind)
        return column.to_numpy(zero_copy_only=False) if quick else column.to_pylist()

    with damage_reported(source, "Parquet"):
        # Without a buffer's size, or with reading ahead, a row group is held whole.
        file = parquet.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
        layout, before = file.metadata, 0
        check_columns(layout.num_columns, source)
        if not layout.num_rows:
            return
        group = layout.row_group(0)
        cells = sum(group.column(n).num_values for n in range(layout.num_columns))
        size = np.clip(pieces.MOST_CELLS * group.num_rows // max(cells, 1), 1, pieces.MOST_ROWS)
        indices = _indices(file.schema_arrow, layout.num_rows)
        for batch in file.iter_batches(int(size), use_threads=False):
            columns = _columns(zip(batch.column_names, map(values, batch), strict=True), source)
            for name, counted in indices.items():
                if name not in columns:
                    columns[name] = np.array(counted[before : before + len(batch)])
            table = Table(source, np.arange(len(batch)) + before + 1, columns)
            before += len(batch)
            no_features = dict.fromkeys(indices, _INDEX)
            yield replace(table, no_features=no_features, share=before / layout.num_rows)


def _indices(schema: Any, n_rows: int) -> dict[str, range]:
    """The index columns of a DataFrame. Of one that counts, pandas stores only the range."""
    found = {name: range(0) for name in schema.names if name.startswith("__index_level_")}
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str):
            found[clean_name(index)] = range(0)
        elif index["name"] is not None and str(index["name"]) not in schema.names:
            counted = range(index["start"], index["stop"], index["step"])
            if len(counted) == n_rows:
                found[str(index["name"])] = counted
    return found

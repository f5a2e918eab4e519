"""Files whose cells have types: JSON Lines and Parquet."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from repro.core.errors import DataError
from repro.core.tables.frames import INDEX, by_key, flattened, typed_columns
from repro.core.tables.table import TEXT, Table, check_columns, clean_name
from repro.files import pieces
from repro.files.opening import Stream, damage_reported

COMMENTS = ("```", "#", "//")  # among JSON Lines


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
            columns = typed_columns(by_key(records), source)
        except UnicodeError:
            raise DataError(f"{source} holds a \\u escape that is half a character") from None
        yield Table(source, np.array(numbers), columns, keyed=True)


def _record(line: str, place: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
        if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
            return {"vector": value}
        if isinstance(value, dict):
            return dict(flattened(value))
        cause = "it holds another kind of value"
    except json.JSONDecodeError as error:
        cause = f"{error.msg} at character {error.pos + 1}"
    except (ValueError, RecursionError):
        cause = "a number is too long, or the nesting too deep"
    raise DataError(
        f"{place}: JSON Lines needs one whole object on each line ({cause}); "
        'pandas writes that with to_json(orient="records", lines=True)'
    )


def read_parquet(
    stream: Stream, source: str, unneeded: Callable[[list[str]], set[str]]
) -> Iterator[Table]:
    """A struct's fields are ``outer.inner``. Columns that are ``unneeded`` are left empty."""
    try:
        from pyarrow import parquet
    except ImportError:
        raise DataError(f"reading {source} needs pyarrow: pip install pyarrow") from None

    with damage_reported(source, "Parquet"):
        # Without a buffer's size, or with reading ahead, a row group is held whole. In
        # nanoseconds, which is the default, an INT96 time after 2262 would wrap round.
        file = parquet.ParquetFile(
            stream, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        layout, names, before = file.metadata, file.schema_arrow.names, 0
        check_columns(layout.num_columns, source)
        if not layout.num_rows:
            return
        skipped, indices = unneeded(names), _indices(file.schema_arrow, layout.num_rows)
        needed = [name for name in names if name not in skipped] if skipped else None
        for batch in file.iter_batches(_batch_size(layout), columns=needed, use_threads=False):
            fields = map(_fields, batch.column_names, batch)
            columns = typed_columns((each for found in fields for each in found), source)
            for name, counted in indices.items():
                if name not in columns and counted:
                    columns[name] = np.array(counted[before : before + len(batch)])
            columns |= dict.fromkeys(map(clean_name, sorted(skipped)), np.zeros(len(batch), TEXT))
            table = Table(source, np.arange(len(batch)) + before + 1, columns)
            before += len(batch)
            no_features = dict.fromkeys(indices, INDEX)
            yield replace(table, no_features=no_features, share=before / layout.num_rows)


def _batch_size(layout: Any) -> int:
    groups = map(layout.row_group, range(layout.num_row_groups))
    group = max(groups, key=lambda each: each.num_rows)
    cells = sum(group.column(n).num_values for n in range(layout.num_columns))
    return int(np.clip(pieces.MOST_CELLS * group.num_rows // max(cells, 1), 1, pieces.MOST_ROWS))


def _fields(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    from pyarrow import types

    kind = column.type
    whole = types.is_integer(kind) and not column.null_count
    vectors = hasattr(kind, "value_field") and types.is_floating(kind.value_type)
    if types.is_struct(kind):
        for inner, values in zip(kind, column.flatten(), strict=True):
            yield from _fields(f"{name}.{inner.name}", values)
    elif whole or vectors or types.is_floating(kind):
        yield name, column.to_numpy(zero_copy_only=False)
    else:
        try:
            values = column.to_pylist()
        except (OverflowError, ValueError):
            values = [*map(_cell, column)]
        yield name, values


def _cell(scalar: Any) -> Any:
    """A date of infinity is an error only in a column that is used, and then has its row."""
    try:
        return scalar.as_py()
    except OverflowError:
        return f"({scalar.type} out of range)"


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

"""Values that have a type keep it, from a file to its features and to the results."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from repro import TableEncoder
from repro.core.errors import DataError
from repro.core.tables.table import ReadOptions
from repro.files import pieces
from repro.files.read import read_pieces, read_table
from repro.files.roles import Roles
from repro.files.write import write_pieces
from tests.files.reading import read_encoded

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def features(path="file", **options):
    table = read_table(path, options=ReadOptions(**options))
    return TableEncoder(standardize=False).fit_transform(table).tolist()


def written(columns, **how):
    parquet.write_table(pa.table(columns), "file", **how)


def test_a_number_is_never_parsed():
    written({"x": [Decimal("1.250"), Decimal("2.000")]})
    assert features(decimal=",") == [[1.25], [2]]
    with open("file", "w") as stream:
        stream.write('{"x": 1.125}\n{"x": "2,5"}\n')
    assert features(decimal=",") == [[1.125], [2.5]]
    book = openpyxl.Workbook()
    for cell in ("x", 1.125, "2,5"):
        book.active.append([cell])
    book.save("file")
    assert features(decimal=",") == features() == [[1.125], [2.5]]


def test_an_int96_time_keeps_its_day():
    days = [datetime(9999, 12, 31), datetime(1970, 1, 2)]
    written({"x": days}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert features() == [[(days[0] - datetime(1970, 1, 1)).days], [1]]


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_duration_is_a_number(unit):
    spans = [timedelta(seconds=90), timedelta(days=2)]
    written({"x": pa.array(spans, pa.duration(unit))})
    assert features() == [[90], [172_800]]


def test_a_struct_is_its_fields_as_in_json_lines():
    rows = [{"s": {"a": 1.5, "b": {"c": "red"}}}, {"s": {"a": 2.5, "b": {"c": "blue"}}}]
    written({"s": [row["s"] for row in rows]})
    with open("lines", "w") as stream:
        stream.write("\n".join(map(json.dumps, rows)))
    assert list(read_table("file").columns) == ["s.a", "s.b.c"]
    assert features() == features("lines") == [[1.5, 0, 1], [2.5, 1, 0]]
    assert (
        TableEncoder(standardize=False).fit_transform(pd.read_parquet("file")).tolist()
        == features()
    )


def test_an_ignored_column_is_not_read():
    never = pa.array([1, 2, 2**31 - 1], pa.int32()).cast(pa.date32())
    garbled = pa.array([b"\xff"] * 3).view(pa.string())
    written({"x": [1, 2, 4], "until": never, "note": garbled, "y": list("aab")})
    assert read_encoded("file", Roles("y", ignore=["unt*,note"])).raw.tolist() == [[1], [2], [4]]
    with pytest.raises(DataError, match=r"row 3, column 'until': .* out of range.* is not a date"):
        read_encoded("file", Roles("y", ignore=["note"]))


def test_an_empty_first_row_group_does_not_shrink_the_pieces():
    table = pa.table({"x": np.arange(5000.0)})
    with parquet.ParquetWriter("file", table.schema) as writer:
        writer.write_table(table[:0])
        writer.write_table(table)
    assert [*map(len, read_pieces("file", (), ReadOptions()))] == [4096, 904]


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([2**62 + 1, 5, -7]),
        pa.array([1, 2, None], pa.int32()),
        pa.array([None, 2**53 + 1, 3]),
        pa.array(["007", "1", "2"]),
        pa.array([date(2024, 1, n) for n in (1, 2, 3)]),
        pa.array([b"\x00\xff", b"a", b"b"]),
        pa.array([Decimal(n) for n in (1, 2, 10**20)], pa.decimal128(38, 0)),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_come_out_in_the_type_that_came_in(monkeypatch, ids):
    monkeypatch.setattr(pieces, "MOST_ROWS", 2)
    written({"id": ids, "x": [1, 2, 3]})
    tables = read_pieces("file", (), ReadOptions())
    write_pieces((([("id", each.names_of_rows("id"))], None) for each in tables), "out.parquet")
    assert parquet.read_table("out.parquet")["id"].combine_chunks().equals(ids)

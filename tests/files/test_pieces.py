"""A file that is read in pieces gives what it gives when it is read whole."""

import gzip
import json
import warnings

import numpy as np
import pandas as pd
import pytest

from repro import TableEncoder
from repro.core.errors import DataError
from repro.core.tables.table import ReadOptions, as_text
from repro.files import pieces
from repro.files.read import read_pieces, read_table
from repro.files.write import write_columns, write_pieces

ENCODER = TableEncoder(standardize=False).fit(pd.DataFrame({"a": [-1], "b": [-2]}))


def in_pieces(path, encoder=ENCODER):
    expected = ["id", *(column.name for column in encoder.columns_)]
    return [encoded(table, encoder) for table in read_pieces(path, expected, ReadOptions())]


def encoded(table, encoder=ENCODER):
    ids = table.names_of_rows(table.find("id")).tolist()
    return encoder.transform(table), np.array([*map(as_text, ids)])


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


FILES = {
    "a mark shown late": ("a;b\n" + "1,234;1\n" * 5 + "0,5;2\n", [1.234] * 5 + [0.5]),
    "a mark shown early": ("a;b\n0,5;1\n" + "1.234;1\n" * 5, [0.5] + [1234] * 5),
    "a mark shown late by another column": (
        "a;b\n" + "1,234;1\n" * 5 + "7;2.5\n",
        [1234] * 5 + [7],
    ),
    "totals alone in a piece": ("id,a,b\n" + "x,1,1\n" * 4 + "Total,4,4\n", [1] * 4),
    "a value called total": (
        "id,a,b\nTotal,2,1\n" + "x,1,1\n" * 3 + "Total,4,4\n",
        [2, 1, 1, 1, 4],
    ),
    "no totals at the end of a piece": ("id,a,b\nx,1,1\nTotal,2,1\nx,3,1\n", [1, 2, 3]),
    "words where a piece begins": ("n,m,a,b\n1,1,1,\n1,1,2,\nx,y,,\n1,1,4,\n", [1, 2, -1, 4]),
    "a late accent": ((f"id,a,b\n{'x' * 70_000},1,1\nx,2,1\né,3,1\n").encode("cp1252"), [1, 2, 3]),
    "a key that comes late": (lines(*[{"b": 1}] * 3, {"a": 5, "id": "x"}), [-1, -1, -1, 5]),
    "a key that stops": (lines({"a": 5, "id": 2**60 + 1}, *[{"b": 1}] * 4), [5, -1, -1, -1, -1]),
    "types that change": (
        lines(*({"a": a, "b": 1} for a in (1, 2, 0.5, None, "7"))),
        [1, 2, 0.5, -1, 7],
    ),
    "rows of empty cells": ("a,b\n,\n1,1\n,\n,\n\n4,1\n,\n,\n,\n", [-1, 1, -1, -1, 4]),
    "gzip": (gzip.compress(b"a,b\n" + b"3,1\n" * 5), [3] * 5),
    "parquet": (
        pd.DataFrame(
            {"a": pd.array([1, 2, None, 4, 5], "Int64"), "b": 0.5}, pd.RangeIndex(7, 12, name="id")
        ).to_parquet(row_group_size=3),
        [1, 2, -1, 4, 5],
    ),
}


@pytest.fixture
def path(tmp_path):
    def path(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / "file")

    return path


@pytest.mark.parametrize("name", FILES)
def test_pieces_are_the_whole(path, monkeypatch, name):
    content, expected = FILES[name]
    warnings.simplefilter("ignore", UserWarning)
    whole = encoded(read_table(path(content)))
    assert whole[0][:, 0].tolist() == expected
    monkeypatch.setattr(pieces, "MOST_ROWS", 2)
    found = in_pieces(path(content))
    assert len(found) > 1
    for features, ids in (
        map(np.concatenate, zip(*found, strict=True)),
        encoded(read_table(path(content))),
    ):
        np.testing.assert_array_equal(features, whole[0])
        assert ids.tolist() == whole[1].tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n0,5;1\n0,5;1\n1;1\n1;1\n0.5;1\n", "row 6, column 'a': '0.5' is not a number"),
        ("a;b\n1;1\n1;1\n1,234;1\n1;1\n", "row 4, column 'a': '1,234' can be read in two ways"),
    ],
)
def test_a_piece_is_refused_as_the_whole_is(path, monkeypatch, content, message):
    with pytest.raises(DataError, match=message):
        encoded(read_table(path(content)))
    monkeypatch.setattr(pieces, "MOST_ROWS", 2)
    with pytest.raises(DataError, match=message):
        in_pieces(path(content))


def test_the_order_of_dates_may_show_in_another_piece(path, monkeypatch):
    monkeypatch.setattr(pieces, "MOST_ROWS", 2)
    encoder = TableEncoder(standardize=False).fit({"Day": ["2024-01-31", "2024-02-01"]})
    found = in_pieces(path("day,n\n" + "01/02/1970,1\n" * 3 + "13/01/1970,1\n"), encoder)
    assert np.concatenate([features for features, _ in found]).ravel().tolist() == [31, 31, 31, 12]


def test_a_piece_without_any_vector_has_the_models_length(path, monkeypatch):
    monkeypatch.setattr(pieces, "MOST_ROWS", 2)
    encoder = TableEncoder(standardize=False).fit(pd.DataFrame({"v": [[-1.0, -2]]}))
    content = pd.DataFrame({"v": [None, None, [1.5, 2]]}).to_parquet()
    found = [features for features, _ in in_pieces(path(content), encoder)]
    assert np.concatenate(found).tolist() == [[-1, -2], [-1, -2], [1.5, 2]]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".npz", ".npy"])
def test_writing_in_pieces_is_writing_whole(tmp_path, suffix):
    texts = np.ma.array(np.array(["a", "b", "longer"], object), mask=[1, 1, 0])
    lists = np.fromiter([[], [], ["x", "y"]], object)
    columns = [("text", texts), ("codes", np.ma.array([1, 2, 3], mask=[0, 1, 0])), ("tags", lists)]
    matrix = np.arange(6, dtype=np.float32).reshape(3, 2)
    write_columns(columns, whole := tmp_path / f"whole{suffix}", matrix)
    parts = [([(name, v[cut]) for name, v in columns], matrix[cut]) for cut in (slice(2), [2])]
    write_pieces(parts, parted := tmp_path / f"parted{suffix}")
    if suffix == ".parquet":
        pd.testing.assert_frame_equal(pd.read_parquet(whole), table := pd.read_parquet(parted))
        assert table.isna().sum().tolist() == [2, 1, 0, 0, 0]
        return
    assert whole.read_bytes() == parted.read_bytes()
    if suffix == ".csv":
        assert whole.read_text().splitlines()[2:] == [",,,2.0,3.0", "longer,3,x;y,4.0,5.0"]
    elif suffix == ".jsonl":
        assert [*json.loads(whole.read_text().splitlines()[1]).values()] == [None, None, [], 2, 3]
    else:
        found = np.load(whole)
        np.testing.assert_array_equal(found if suffix == ".npy" else found["X"], matrix)

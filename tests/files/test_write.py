import json
import os
from functools import partial

import numpy as np
import pytest

from repro.core.tables.numbers import read_numbers
from repro.files.read import read_table
from repro.files.write import as_spreadsheet_text, write_columns

IDS = np.array(["007", "=1+1", 'a,"b"', "<i>", "-1"], dtype=object)


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"])
def test_formulas_stay_text(cell):
    assert as_spreadsheet_text(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["-1", "+1", "-0.5", "-", "a=b", ""])
def test_other_text_is_left_alone(cell):
    assert as_spreadsheet_text(cell) == cell


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".npz"])
def test_what_is_written_reads_back_exactly(tmp_path, suffix):
    matrix = np.random.default_rng(0).normal(size=(5, 2))
    write_columns([("file", IDS)], tmp_path / f"out{suffix}", matrix)
    table = read_table(tmp_path / f"out{suffix}")
    assert table.text("file").tolist() == IDS.tolist()
    found = table.matrix[:, 1] if suffix == ".npz" else read_numbers(table, "z2", ".")
    np.testing.assert_array_equal(found, matrix[:, 1])


def test_an_id_column_does_not_displace_a_result(tmp_path):
    write_columns([("rank", IDS[:2]), ("rank", np.array([1, 2]))], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "rank_,rank\n007,1\n'=1+1,2\n"


def test_a_carriage_return_stays_in_its_cell(tmp_path):
    write_columns([("id", np.array(["a\rb", "c"], dtype=object))], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b'id\n"a\rb"\nc\n'


def test_json_lines_keep_text_as_text_and_numbers_as_numbers(tmp_path):
    write_columns([("id", IDS)], tmp_path / "out.jsonl", np.float32([[0.1, np.nan]] * 5))
    found = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert found == [{"id": each, "z1": 0.1, "z2": None} for each in IDS]


@pytest.mark.skipif(os.name != "posix", reason="has no such permissions")
@pytest.mark.parametrize(
    ("source", "old", "expected"),
    [
        (0o600, None, 0o600),
        (0o640, None, 0o640),
        (0o400, 0o666, 0o600),
        (0o644, 0o600, 0o600),
        (0o777, None, 0o644),
    ],
)
def test_a_result_is_no_more_readable_than_its_source(tmp_path, request, source, old, expected):
    request.addfinalizer(partial(os.umask, os.umask(0o022)))
    for name, mode in (("public", 0o644), ("source", source), ("out.csv", old)):
        if mode is not None:
            (tmp_path / name).touch()
            (tmp_path / name).chmod(mode)
    sources = [tmp_path / "public", tmp_path / "source"]
    write_columns([("id", IDS)], tmp_path / "out.csv", sources=sources)
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == expected
    assert len(os.listdir(tmp_path)) == 3

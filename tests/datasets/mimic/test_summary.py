import traceback
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from repro.core.errors import DataError
from repro.datasets.mimic import labs, load, notes, summary
from repro.datasets.mimic.summary import summarise
from tests.datasets.mimic import made_up


@pytest.fixture
def frames():
    return made_up.tables()


def assert_same(one, other):
    for left, right in zip(one.arrays(), other.arrays(), strict=True):
        np.testing.assert_array_equal(left, right)


def test_codes_stay_text_and_hidden_ages_become_90(frames, tmp_path):
    made_up.add(frames, "ADMISSIONS", (1, 5000, "2151-01-01 00:00:00"))
    made_up.add(frames, "DIAGNOSES_ICD", (5000, None, None))
    read = summarise(made_up.write(tmp_path, frames))
    assert read.codes.tolist() == ["0389", "41401", "V3000"] * 10
    np.testing.assert_allclose(read.demographics[:3], [[90, 0], [51, 1], [52, 0]], atol=0.01)


@pytest.mark.parametrize("piece_rows", [7, 1000])
def test_lab_features_are_the_means_of_the_differences(piece_rows, frames, tmp_path, monkeypatch):
    monkeypatch.setattr(labs, "_PIECE_ROWS", piece_rows)
    events = frames["LABEVENTS"] = frames["LABEVENTS"].sample(frac=1, random_state=0)
    day = "2150-01-03 09:00:00"
    unusable = [(None, 50800, day, 1e6), (9, 50800, day, 1e6), (1000, 50800, day, None)]
    made_up.add(frames, "LABEVENTS", *unusable)
    read = summarise(made_up.write(tmp_path, frames)).labs
    series = events.sort_values("CHARTTIME").groupby(["HADM_ID", "ITEMID"])["VALUENUM"]
    assert list(zip(read.rows + 1000, read.items, strict=True)) == [key for key, _ in series]
    expected = [
        [np.diff(values, order).mean() if len(values) > order else np.nan for order in range(3)]
        for _, values in series
    ]
    np.testing.assert_allclose(read.orders, expected, atol=1e-5)


def test_words_are_counted_without_redactions_stop_words_or_withdrawn_notes(frames, tmp_path):
    frames["NOTEEVENTS"] = frames["NOTEEVENTS"][:0]
    made_up.add(
        frames,
        "NOTEEVENTS",
        (1001, None, 'The "Pain", 38.5\nand [**Name Hidden**] cough'),
        (1000, None, "pain"),
        (1001, None, "pain"),
        (1001, 1, "withdrawn"),
        (None, None, "outpatient"),
        (1002, None, None),
        (1003, None, "12 34"),
    )
    read = summarise(made_up.write(tmp_path, frames)).notes
    assert read.counts[:4].toarray().tolist() == [[0, 1], [1, 2], [0, 0], [0, 0]]  # cough, pain
    assert read.passages[0, :2].tolist() == [1, -1]


def test_neither_row_order_nor_piece_size_changes_the_notes(frames, tmp_path, monkeypatch):
    made_up.add(frames, "NOTEEVENTS", (1000, None, "long cough story " * 500))
    whole = summarise(made_up.write(tmp_path, frames))
    frames["NOTEEVENTS"] = frames["NOTEEVENTS"][::-1]
    monkeypatch.setattr(notes, "_PIECE_ROWS", 4)
    assert_same(summarise(made_up.write(tmp_path, frames)), whole)


def test_memory_does_not_grow_with_the_rows(frames, tmp_path, monkeypatch):
    monkeypatch.setattr(labs, "_PIECE_ROWS", 4000)
    monkeypatch.setattr(notes, "_PIECE_ROWS", 200)
    peaks = []
    for times in (40, 160):
        longer = {name: pd.concat([frames[name]] * times) for name in ("LABEVENTS", "NOTEEVENTS")}
        made_up.write(tmp_path, frames | longer)
        tracemalloc.start()
        summarise(tmp_path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_large_tables_are_read_once_until_they_change(frames, tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "_CACHE_FROM_BYTES", 0)
    first, steps = summarise(made_up.write(tmp_path, frames)), []
    cache = tmp_path / ".summary.npz"
    assert cache.stat().st_mode & 0o077 == 0
    assert_same(summarise(tmp_path, lambda *step: steps.append(step)), first)
    assert steps == []
    cache.write_bytes(cache.read_bytes()[:500])
    assert load(tmp_path).checksum == load(tmp_path).checksum  # from the tables, then the cache
    assert len(summarise(made_up.write(tmp_path, made_up.tables(12))).codes) == 12


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("NOTEEVENTS", ("Jane Doe", None, "text")),
        ("PATIENTS", (99, "F", "Jane Doe")),
        ("LABEVENTS", (1000, 50800, "2150-01-01 00:00:00", "Jane Doe")),
    ],
)
def test_an_error_names_the_table_and_never_a_cell(name, row, frames, tmp_path):
    made_up.add(frames, name, row)
    with pytest.raises(DataError, match=f"cannot read {name}") as caught:
        summarise(made_up.write(tmp_path, frames))
    assert row[0 if name == "NOTEEVENTS" else -1] not in "".join(
        traceback.format_exception(caught.value)
    )


def test_cut_incomplete_and_missing_tables_are_named(frames, tmp_path):
    table = made_up.write(tmp_path, frames) / "NOTEEVENTS.csv.gz"
    table.write_bytes(table.read_bytes()[:-50])
    with pytest.raises(DataError, match=r"NOTEEVENTS\.csv\.gz: it is cut short"):
        summarise(tmp_path)
    made_up.write(tmp_path, {"PATIENTS": frames["PATIENTS"].drop(columns="DOB")})
    with pytest.raises(DataError, match="lacks MIMIC-III's columns dob"):
        summarise(tmp_path)
    table.unlink()
    with pytest.raises(DataError, match="lacks MIMIC-III's NOTEEVENTS"):
        summarise(tmp_path)

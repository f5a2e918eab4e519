"""transform, predict and neighbors on a file of several pieces."""

import io
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from repro import KDML
from repro.files import pieces
from tests.cli.shell import COLUMNS, NEW, SETTINGS, TRAIN


@pytest.mark.parametrize("command", ["transform", "predict --probabilities --top 2", "neighbors"])
def test_every_format_gives_in_pieces_what_it_gives_whole(repro, monkeypatch, command):
    rows = NEW.drop(columns="name")
    rows.to_csv("rows.csv", index=False)
    rows.to_json("rows.jsonl", orient="records", lines=True, double_precision=15)
    rows.to_parquet("rows.parquet")
    expected = repro.table(f"{command} model.npz rows.csv")
    monkeypatch.setattr(pieces, "MOST_ROWS", 2)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("rows.csv").read_bytes())))
    for file in ("rows.csv", "rows.jsonl", "rows.parquet", "-"):
        pd.testing.assert_frame_equal(
            repro.table(f"{command} model.npz {file}"), expected, atol=1e-5
        )


@pytest.mark.parametrize("output", ["-", "old.csv", "new.jsonl", "new.parquet", "new.npz"])
def test_a_fault_in_the_last_piece_leaves_no_output(repro, tmp_path, monkeypatch, output):
    monkeypatch.setattr(pieces, "MOST_ROWS", 2)
    NEW.assign(noise=[*NEW["noise"][:8], "oops"]).to_csv("bad.csv", index=False)
    Path("old.csv").write_text("earlier results")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert repro(f"predict model.npz bad.csv -o {output}") == 1
    assert (repro.out, repro.err.count("\n")) == ("", 1)
    assert "bad.csv, row 10, column 'noise'" in repro.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_terminal_sees_progress_and_each_warning_once(repro, monkeypatch):
    TRAIN.assign(shade=["p", "q"] * 30).to_csv("train.csv", index=False)
    assert repro(f"fit train.csv --label kind --id name -o m.npz {SETTINGS}") == 0
    NEW.assign(shade=list("abcdefghi")).to_csv("new.csv", index=False)
    monkeypatch.setattr(pieces, "MOST_ROWS", 2)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert len(repro.table("predict m.npz new.csv")) == 9
    assert "9 rows" in repro.err
    assert repro.err.count("not seen in training") == 1


def test_a_matrix_and_its_labels_give_what_the_table_gives(repro):
    for name, table in {"train": TRAIN, "new": NEW}.items():
        np.save(f"{name}.npy", table[COLUMNS].to_numpy())
        Path(f"{name}.txt").write_text("\n".join(table["kind"]), "utf-8")
    assert repro(f"fit train.npy --labels train.txt --method kdml -o m.npz {SETTINGS}") == 0
    expected = repro.table("evaluate model.npz new.csv")
    line = "evaluate m.npz new.npy --labels new.txt"
    for gallery in ("", "--gallery train.npy --gallery-labels train.txt"):
        pd.testing.assert_frame_equal(repro.table(f"{line} {gallery}"), expected)
    assert repro("transform m.npz new.npy -o z.npy") == 0
    embedding = repro.table("transform model.npz new.csv")[["z1", "z2"]]
    np.testing.assert_allclose(np.load("z.npy"), embedding, atol=1e-4)


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_in_the_last_piece_leaves_no_file(repro, tmp_path, monkeypatch, name):
    number, embed = getattr(signal, name), KDML.transform

    def transform(self, X):
        if len(X) == 1:
            signal.raise_signal(number)
        return embed(self, X)

    monkeypatch.setattr(pieces, "MOST_ROWS", 4)
    monkeypatch.setattr(KDML, "transform", transform)
    before, handler = set(tmp_path.iterdir()), signal.signal(number, signal.SIG_DFL)
    try:
        assert repro("predict model.npz new.csv -o out.csv") == 128 + number
    finally:
        signal.signal(number, handler)
    assert set(tmp_path.iterdir()) == before

"""fit, transform, predict, neighbors and evaluate, run as a user runs them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import dump_svmlight_file

from repro import KCR, KDML, load, precision_at_k, save
from tests.cli.shell import COLUMNS, FIXED, NEW, SETTINGS, SHOWN, TRAIN, standardised


@pytest.fixture(scope="module")
def twin():
    """The embeddings of the training and the new rows, from the library."""
    model = KDML(random_state=0, **FIXED).fit(standardised(TRAIN), TRAIN["kind"])
    return model.transform(standardised(TRAIN)), model.transform(standardised(NEW))


def test_fit_reports_on_standard_error(repro):
    assert repro.out == ""
    assert "60 rows, 3 classes and 3 feature columns" in repro.err


def test_transform_is_the_library_on_standardised_columns(repro, twin):
    found = repro.table("transform model.npz new.csv")
    assert list(found) == ["name", "z1", "z2"]
    assert found["name"].tolist() == NEW["name"].tolist()
    np.testing.assert_allclose(found[["z1", "z2"]], twin[1], atol=1e-4)


def test_columns_are_matched_by_name_in_any_file(repro):
    expected = repro.table("transform model.npz new.csv")
    other = NEW.drop(columns="kind").assign(extra="x").iloc[:, ::-1]
    other.to_csv("other.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    other.to_excel("other.xlsx", startrow=2, index=False)
    other.to_parquet("other.parquet")
    np.savez("other.npz", X=NEW[COLUMNS].to_numpy(), name=NEW["name"].tolist())
    for suffix in ("csv", "xlsx", "parquet", "npz"):
        pd.testing.assert_frame_equal(repro.table(f"transform model.npz other.{suffix}"), expected)


@pytest.mark.parametrize(("method", "title"), [("kdml", "votes"), ("kcr", "p"), ("auto", "p")])
def test_default_models_predict(repro, method, title):
    assert repro(f"fit train.csv --label kind --id name --method {method} -o m.npz -q") == 0
    assert repro.err == ""
    found = repro.table("predict m.npz new.csv --probabilities")
    assert found["prediction"].tolist() == SHOWN
    np.testing.assert_allclose(found.filter(like=f"{title}(").sum(axis=1), 1)
    assert found[f"{title}(NA)"].idxmax() % 3 == 1
    assert repro.table("evaluate m.npz new.csv").iloc[0].tolist() == ["accuracy", 1]


def test_neighbors_are_the_nearest_training_rows(repro, twin):
    found = repro.table("neighbors model.npz new.csv -k 3")
    distances = cdist(twin[1], twin[0])
    assert list(found) == ["name", "rank", "neighbor", "label", "distance"]
    assert found["neighbor"].tolist() == list(TRAIN["name"][distances.argsort()[:, :3].ravel()])
    np.testing.assert_allclose(found["distance"], np.sort(distances)[:, :3].ravel(), atol=1e-4)


def test_the_vote_is_a_majority_with_ties_to_the_nearest(repro):
    labels = np.array(["a", "b", "b", "a"])
    gallery = pd.concat([NEW[:1]] * 4).assign(kind=labels, noise=NEW["noise"][0] + np.arange(4) / 9)
    gallery.to_csv("gallery.csv", index=False)
    line = "predict model.npz new.csv --gallery gallery.csv -k"
    assert [repro.table(f"{line} {k}")["prediction"][0] for k in (1, 2, 3, 4)] == list("aaba")


def test_evaluate_searches_the_training_rows_or_the_file_itself(repro, twin):
    scores = dict(repro.table("evaluate model.npz new.csv -k 25").to_numpy())
    assert list(scores) == ["accuracy", "precision@25", "recall@25", "map@r"]
    expected = precision_at_k(twin[1], NEW["kind"], twin[0], TRAIN["kind"], k=25)
    assert scores["precision@25"] == pytest.approx(expected)
    scores = dict(repro.table("evaluate model.npz new.csv -k 4 --gallery new.csv").to_numpy())
    assert scores["precision@4"] == 0.5  # each row has two classmates, and does not find itself


def test_evaluate_counts_unknown_classes_as_errors_in_every_score(repro):
    NEW.replace("NA", "other").to_csv("other.csv", index=False)
    assert repro.table("evaluate model.npz other.csv")["value"].tolist() == [0.666667] * 4
    assert "3 rows count as errors" in repro.err
    NEW.assign(kind="other").to_csv("other.csv", index=False)
    assert repro.table("evaluate model.npz other.csv")["value"].tolist() == [0] * 4


def test_evaluate_counts_a_row_without_classmates_as_an_error(repro):
    NEW[NEW.index.isin([0, 1, 2, 3, 4])].to_csv("few.csv", index=False)
    scores = repro.table("evaluate model.npz few.csv --gallery few.csv -k 1")
    assert scores["value"].tolist()[1:] == [0.8] * 3
    assert "1 rows count as errors" in repro.err


def test_every_gallery_is_searched(repro):
    TRAIN[:30].to_csv("a.csv", index=False)
    TRAIN[30:].to_csv("b.csv", index=False)
    both = "--gallery a.csv --gallery b.csv --gallery ./a.csv"
    for command in ("predict", "evaluate", "neighbors"):
        expected = repro.table(f"{command} model.npz new.csv")
        found = repro.table(f"{command} model.npz new.csv {both}")
        pd.testing.assert_frame_equal(found[list(expected)], expected, atol=1e-4)
    assert (found["gallery"] == np.where(found["neighbor"] < "030", "a.csv", "b.csv")).all()
    found = repro.table("neighbors model.npz new.csv --gallery a.csv --gallery new.csv -k 38")
    assert (found["name"] != found["neighbor"]).all()


def test_a_gallery_row_without_a_label_is_named_or_left_out(repro):
    TRAIN.assign(kind=TRAIN["kind"].mask(TRAIN.index == 2)).to_csv("gap.csv", index=False)
    line = "predict model.npz new.csv --gallery gap.csv"
    assert repro(line) == 1
    assert "gap.csv, row 4, column 'kind'" in repro.err
    assert repro.table(f"{line} --fill-missing")["prediction"].tolist() == SHOWN


def test_an_assumed_encoding_is_named_by_every_command(repro):
    TRAIN.replace("NA", "Łódź").to_csv("pl.csv", index=False, encoding="cp1250")
    fit = f"fit pl.csv --label kind --id name -o m.npz {SETTINGS}"
    for line in (
        fit,
        f"{fit} -q",
        "predict model.npz pl.csv",
        "evaluate m.npz new.csv --gallery pl.csv",
    ):
        assert repro(line) == 0
        assert "read as cp1252, and --encoding" in repro.err
    assert repro(f"{fit} --encoding cp1250") == 0
    assert "cp1252" not in repro.err
    assert repro.table("predict m.npz new.csv")["prediction"][1] == "Łódź"


@pytest.mark.parametrize("column", ["name", "kind"])
def test_one_long_text_does_not_pad_the_others(repro, tmp_path, column):
    long = TRAIN.copy()
    long.loc[0, column] = "x" * 100_000
    long.to_csv("long.csv", index=False)
    assert repro(f"fit long.csv --label kind --id name --method kdml -o m.npz {SETTINGS}") == 0
    assert (tmp_path / "m.npz").stat().st_size < 1e6
    found = repro.table("neighbors m.npz train.csv -k 1")
    assert found["neighbor" if column == "name" else "label"][0] == "x" * 100_000


def test_advice_can_be_followed(repro):
    fit = f"fit train.csv --label kind --id name -o m.npz {SETTINGS} --set kernel=laplacian"
    assert repro(f"{fit} --set representation=rff") == 1
    assert "representation='nystroem'" in repro.err
    assert "--set NAME=VALUE" in repro.err
    assert repro(f"{fit} --set representation='nystroem'") == 0

    NEW[COLUMNS].to_csv("bare.csv", index=False, header=False)
    assert repro("predict model.npz bare.csv") == 1
    assert "--no-header" in repro.err
    assert repro.table("predict model.npz bare.csv --no-header")["prediction"].tolist() == SHOWN

    NEW.assign(noise="none yet").to_csv("words.csv", index=False)
    assert repro("predict model.npz words.csv") == 1
    assert repro.err.endswith("is not a number; correct it\n")  # the model needs the column


@pytest.mark.skipif(os.name != "posix", reason="file modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(repro, mode):
    os.chmod("model.npz", mode)
    assert repro(f"fit train.csv --label kind --id name -o model.npz {SETTINGS}") == 0
    assert os.stat("model.npz").st_mode & 0o777 == mode


def test_an_interrupt_that_a_library_swallows_still_keeps_the_old_model(repro, monkeypatch):
    def transform(self, X):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return embed(self, X)

    embed = KDML._embed
    before = Path("model.npz").read_bytes()
    monkeypatch.setattr(KDML, "_embed", transform)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert repro(f"fit train.csv --label kind --id name -o model.npz {SETTINGS}") == 130
    finally:
        signal.signal(signal.SIGINT, handler)
    assert Path("model.npz").read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="pipes")
def test_standard_input_is_not_overwritten_and_a_closed_pipe_is_no_failure(repro):
    command = [sys.executable, "-m", "repro", "predict", "model.npz", "-"]
    before = Path("new.csv").read_bytes()
    with open("new.csv") as rows:
        done = subprocess.run([*command, "-o", "new.csv"], stdin=rows, capture_output=True)
    assert (done.returncode, Path("new.csv").read_bytes()) == (1, before)
    assert b"one of the input files" in done.stderr
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(command, input=before, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_array_files_need_no_label_option(repro):
    y = np.arange(60) % 3 - 1
    np.savez("train.npz", X=TRAIN[COLUMNS].to_numpy(), y=y)
    dump_svmlight_file(TRAIN[COLUMNS].to_numpy(), y, "train.svm", zero_based=False)
    np.savez("new.npz", X=NEW[COLUMNS].to_numpy(), y=y[:9])
    for file in ("train.npz", "train.svm"):
        assert repro(f"fit {file} -o m.npz {SETTINGS}") == 0
        assert repro.table("predict m.npz train.svm")["prediction"].tolist() == list(map(str, y))
        assert repro.table("evaluate m.npz new.npz")["value"][0] == 1


def test_every_command_counts_the_empty_cells_and_fills_them(repro):
    NEW.assign(large=NEW["large"].mask(NEW.index == 4)).to_csv("gap.csv", index=False)
    for line in (
        *(f"{name} model.npz gap.csv" for name in ("predict", "neighbors", "evaluate", "explain")),
        "predict model.npz new.csv --gallery gap.csv",
        "add model.npz gap.csv -o m.npz",
        f"fit gap.csv --label kind --id name -o m.npz {SETTINGS}",
    ):
        assert repro(line) == 0, repro.err
        assert "1 empty cell" in repro.err
    filled = repro.table("transform model.npz gap.csv")
    NEW.replace(NEW["large"][4], TRAIN["large"].median()).to_csv("gap.csv", index=False)
    pd.testing.assert_frame_equal(filled, repro.table("transform model.npz gap.csv"))


@pytest.mark.filterwarnings("error")
def test_load_gives_the_whole_model_or_the_estimator_alone(repro, twin):
    np.testing.assert_allclose(load("model.npz").transform(NEW), twin[1], atol=1e-4)
    alone = load("model.npz", pipeline=False)
    assert type(alone) is KDML
    np.testing.assert_allclose(alone.transform(standardised(NEW)), twin[1], atol=1e-4)


def test_models_saved_from_python(repro):
    rows = pd.DataFrame(standardised(TRAIN), columns=COLUMNS)
    rows.assign(kind=TRAIN["kind"]).iloc[:, ::-1].to_csv("rows.csv", index=False)
    rows[:3].to_csv("three.csv", index=False)
    model = KDML(**FIXED).fit(rows, TRAIN["kind"])
    save(model, "kdml.npz")
    np.testing.assert_allclose(repro.table("transform kdml.npz rows.csv"), model.transform(rows))
    assert repro.table("evaluate kdml.npz rows.csv --label kind")["value"][0] == 1
    assert repro("predict kdml.npz three.csv") == 1
    assert "--gallery" in repro.err
    found = repro.table("predict kdml.npz three.csv --gallery rows.csv --label kind")
    assert found["prediction"].tolist() == SHOWN[:3]
    save(KCR().fit(rows.to_numpy(), TRAIN["kind"]), "kcr.npz")
    assert repro.table("predict kcr.npz three.csv")["prediction"].tolist() == SHOWN[:3]


def test_unseen_classes_reaches_the_estimator(repro):
    line = f"fit train.csv --label kind --id name --unseen-classes --no-standardize {SETTINGS}"
    assert repro(f"{line} -o m.npz") == 0
    assert load("m.npz", pipeline=False).validation == "classes"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit train.csv -o model.npz", "say with --label"),
        ("fit train.csv --label knid -o model.npz", "did you mean 'kind'"),
        ("fit absent.csv --label kind -o model.npz", "cannot read absent.csv"),
        ("fit train.csv --label kind -o train.csv", "one of the input files"),
        ("fit train.csv --label kind -o no/model.npz", "does not exist"),
        ("fit train.csv --label kind --set size=3 -o model.npz", "n_components"),
        ("fit train.csv --label kind --id name --set gamma=-1 -o model.npz", "gamma must be"),
        ("transform new.csv model.npz", "new.csv is not a model"),
        ("transform model.npz model.npz", "is a model"),
        ("transform model.npz new.csv -o out.xlsx", "cannot write .xlsx"),
        ("transform model.npz new.csv --id nobody", "no column named 'nobody'"),
        ("neighbors model.npz new.csv -k 61", "61 neighbours among 60"),
        ("neighbors model.npz new.csv -k 0", "range"),
        ("predict model.npz new.csv -o out.npy", "cannot write .npy"),
        ("predict model.npz new.csv --reject 0.05", "--method classifier"),
        ("predict model.npz new.csv --target continuous", "fitted with --target classes"),
        ("fit train.csv --labels new.csv -o new.csv", "one of the input files"),
        ("fit train.csv --label kind --method kcr --weight noise -o m.npz", "not take --weight"),
        ("fit train.csv --pairs new.csv --method classifier -o m.npz", "not take --pairs"),
        ("add model.npz model.npz", "one of the input files"),
        ("explain model.npz -o model.npz", "one of the input files"),
    ],
)
def test_errors_are_one_line_and_change_no_file(repro, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert repro(line) != 0
    assert message in repro.err
    assert (repro.out, repro.err.count("\n")) == ("", 1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def places(node):
    """Every container in a JSON tree, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_damage_to_what_fit_stores_beside_the_estimator_gives_one_line(repro):
    with np.load("model.npz") as archive:
        arrays = dict(archive)
    text, rng = str(arrays.pop("header")), np.random.default_rng(0)
    values = [
        None,
        -1,
        2.5,
        "x",
        [],
        [1],
        {"type": "array", "name": "extras.gallery.ids", "shape": [60]},
    ]
    np.savez("same.npz", header=text, **arrays)
    assert repro("predict same.npz new.csv") == 0
    for _ in range(90):
        header = json.loads(text)
        found = list(places(header["extras"]))
        node, key = found[rng.integers(len(found))]
        node[key] = values[rng.integers(len(values))]
        np.savez("bad.npz", header=json.dumps(header), **arrays)
        status = repro(f"{rng.choice(['predict', 'neighbors', 'evaluate'])} bad.npz new.csv")
        assert status == 0 or (repro.out, repro.err.count("\n")) == ("", 1)


@pytest.mark.parametrize("method", ["auto", "lda"])
def test_fit_imports_no_experiments(repro, method):
    code = (
        "import sys; from repro.cli.main import cli\n"
        f"cli('fit new.csv --label kind --id name -o m.npz --method {method}'.split(), "
        "standalone_mode=False)\n"
        "assert not {'repro.experiments', 'repro.datasets', 'repro.pages'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from repro.cli.main import cli\n"
        "for name in cli.commands:\n"
        "    cli([name, '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'pandas', 'sklearn', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)

"""The classifier's commands, and each kind of supervision, against the library."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics

from repro import KDML, KDMLClassifier, KDMLRegressor, TableEncoder, load
from tests.cli.shell import COLUMNS, FIXED, NEW, SETTINGS, SHOWN, TRAIN, sample, standardised

FIT = f"fit train.csv --id name -o m.npz {SETTINGS}"
X, QUERIES = map(TableEncoder().fit(TRAIN[COLUMNS]).transform, (TRAIN, NEW))
STRANGE = sample(2, 6).assign(noise=lambda table: table["noise"] + 12, kind="odd")


def scores(repro, line):
    return dict(repro.table(f"evaluate m.npz {line}").to_numpy())


def test_the_classifier_answers_as_the_library_does(repro):
    assert repro(f"{FIT} --label kind --method classifier") == 0
    assert "held-out accuracy" in repro.err
    twin = KDMLClassifier(KDML(**FIXED)).fit(X, TRAIN["kind"])
    pd.concat([NEW, STRANGE]).to_csv("mixed.csv", index=False)
    mixed = standardised(pd.concat([NEW, STRANGE]))
    chances, refused = (
        twin.predict_proba(mixed),
        twin.score_samples(mixed) < twin.rejection_threshold(0.05),
    )
    assert refused[9:].all()

    found = repro.table("predict m.npz mixed.csv --top 2 --probabilities --reject 0.05")
    np.testing.assert_allclose(found.filter(like="p("), chances, atol=1e-5)
    np.testing.assert_allclose(found[["p1", "p2"]], -np.sort(-chances)[:, :2], atol=1e-5)
    assert found["class1"][:9].tolist() == SHOWN
    assert (found["prediction"] == found["class1"].mask(refused, "")).all()

    found = scores(repro, "mixed.csv --reject 0.05")
    assert (found["accuracy"], found["accuracy-of-answered"], found["unknown-rejected"]) == (
        0.6,
        1,
        1,
    )
    assert found["answered"] == pytest.approx(1 - refused.mean(), abs=1e-6)
    assert found["log-loss"] == pytest.approx(metrics.log_loss(NEW["kind"], chances[:9]), abs=1e-5)


@pytest.mark.parametrize("method", ["kdml", "classifier"])
def test_added_rows_bring_a_new_class(repro, method):
    assert repro(f"{FIT} --label kind --method {method}") == 0
    extra = STRANGE.assign(small=0.09, large=900)  # a corner where no class lies
    pd.concat([extra[1:], NEW[:1]]).to_csv("more.csv", index=False)
    pd.concat([extra[:1], NEW]).to_csv("asked.csv", index=False)
    before = Path("m.npz").read_bytes()
    assert repro("add m.npz more.csv -o other.npz") == 0
    assert Path("m.npz").read_bytes() == before
    assert repro("add m.npz more.csv") == 0
    assert "added 6 rows, for 66 rows and 4 classes" in repro.err
    assert repro.table("predict m.npz asked.csv")["prediction"].tolist() == ["odd", *SHOWN]
    found = repro.table("neighbors m.npz more.csv -k 1")
    assert (found["name"] == found["neighbor"]).all()


def test_rows_added_to_numbered_classes_and_rows_keep_their_numbers(repro):
    TRAIN.assign(kind=np.arange(60) % 3).to_csv("train.csv", index=False)
    assert repro(f"fit train.csv --label kind --ignore name --method kdml -o m.npz {SETTINGS}") == 0
    for labels, expected in (["1.0", "10"], [1, 10]), (["2", "odd"], ["2", "odd"]):
        STRANGE[:2].assign(kind=labels).to_csv("more.csv", index=False)
        assert repro("add m.npz more.csv") == 0
        assert load("m.npz").gallery.labels[-2:].tolist() == expected
    assert load("m.npz").gallery.ids.tolist() == list(range(1, 65))


def test_groups_and_weights_reach_the_estimator_and_are_no_features(repro):
    groups, weights = np.arange(60) // 6, np.arange(60) % 4 + 1
    TRAIN.assign(person=groups, w=weights).to_csv("train.csv", index=False)
    assert repro(f"{FIT} --label kind --method classifier --group person --weight w") == 0
    twin = KDMLClassifier(KDML(**FIXED)).fit(X, TRAIN["kind"], groups, weights)
    found = repro.table("predict m.npz new.csv --probabilities --reject 0.1")
    np.testing.assert_allclose(found["score"], twin.score_samples(QUERIES), atol=1e-4)
    NEW.assign(kind=["007"] * 9, w=[3, 1, 0] * 3).to_csv("new.csv", index=False)
    assert scores(repro, "new.csv --weight w")["accuracy"] == 0.75


def test_a_row_does_not_find_its_own_group(repro):
    rows = pd.concat([NEW, NEW]).assign(person=[*range(9)] * 2, kind=[*"aaabbbccc"] * 2)
    rows.to_csv("twice.csv", index=False)
    line = "model.npz twice.csv --gallery twice.csv -k 1"
    assert repro.table(f"evaluate {line}")["value"][1] == 1
    assert repro.table(f"evaluate {line} --group person")["value"][1] == 0
    found = repro.table(f"neighbors {line} --group person")
    assert (found["name"] != found["neighbor"]).all()


@pytest.mark.parametrize("method", ["kdml", "classifier"])
def test_several_labels_a_row(repro, method):
    tags = {"007": ["a", "b"], "NA": [], "=café": ["b"]}
    TRAIN.assign(kind=TRAIN["kind"].map(tags).map(";".join)).to_csv("train.csv", index=False)
    assert repro(f"{FIT} --label kind --target multilabel --method {method}") == 0
    assert repro("predict m.npz new.csv -o out.jsonl") == 0
    found = [json.loads(line)["prediction"] for line in Path("out.jsonl").read_text().splitlines()]
    assert found == NEW["kind"].map(tags).tolist()
    NEW.assign(b=[1, 0, 1] * 3, c=[0, 0, 1] * 3, a=[1, 0, 0] * 3).to_csv("new.csv", index=False)
    found = scores(repro, "new.csv --label b,c,a")
    assert found == pytest.approx(
        {"micro-f1": 6 / 7, "macro-f1": 2 / 3, "exact-match": 2 / 3}, abs=1e-6
    )
    assert "lacks the labels 'c'" in repro.err


@pytest.mark.parametrize("method", ["kdml", "classifier"])
def test_a_continuous_target(repro, method):
    y, truth = (table["small"] * 100 + table["large"] / 100 for table in (TRAIN, NEW))
    TRAIN.assign(kind=y).to_csv("train.csv", index=False)
    NEW.assign(kind=truth).to_csv("new.csv", index=False)
    assert repro(f"{FIT} --label kind --target continuous --method {method}") == 0
    if method == "classifier":
        expected = KDMLRegressor(KDML(**FIXED)).fit(X, y).predict(QUERIES)
    else:
        twin = KDML(**FIXED).fit(X, y)
        expected = y.to_numpy()[cdist(*map(twin.transform, (QUERIES, X))).argsort()[:, :5]].mean(1)
    found = repro.table("predict m.npz new.csv")["prediction"].astype(float)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert scores(repro, "new.csv")["r2"] == pytest.approx(
        metrics.r2_score(truth, expected), abs=1e-3
    )


def write_relations(table, path, steps, **more):
    rows = (np.arange(len(table))[:, None] + steps) % len(table)
    pd.DataFrame(table["name"].to_numpy()[rows]).add_prefix("id").assign(**more).to_csv(
        path, index=False
    )
    return rows


def test_pairs_and_triplets(repro):
    for option, steps, measure in (
        ("pairs", [0, 3], "pair-auc"),
        ("triplets", [0, 3, 1], "triplet-accuracy"),
    ):
        rows = write_relations(TRAIN, "known.csv", steps)
        write_relations(NEW, "asked.csv", steps)
        assert repro(f"{FIT} --ignore kind --{option} known.csv") == 0, repro.err
        twin = getattr(KDML(**FIXED), f"fit_{option}")(X, rows)
        found = repro.table("transform m.npz new.csv")[["z1", "z2"]]
        np.testing.assert_allclose(found, twin.transform(QUERIES), atol=1e-3)
        assert scores(repro, f"new.csv --{option} asked.csv")[measure] > 0.8
        assert scores(repro, "new.csv --label kind -k 2")["precision@2"] > 0.8  # among themselves
        assert repro("predict m.npz new.csv") == 1
        assert "--gallery FILE --label COLUMN" in repro.err
    assert repro(f"{FIT} --label kind --triplets known.csv") == 0  # the labels only vote
    assert repro.table("predict m.npz new.csv")["prediction"].tolist() == SHOWN


def test_pairs_that_say_whether_they_are_similar_can_be_predicted(repro):
    for table, path in (TRAIN, "known.csv"), (NEW, "asked.csv"):
        similar = np.arange(len(table)) % 2
        write_relations(table, path, np.c_[0 * similar, 1 + 2 * similar], similar=similar)
    assert repro(f"{FIT} --ignore kind --pairs known.csv") == 0
    assert repro.table("predict m.npz new.csv --pairs asked.csv")["prediction"].tolist() == [
        *"010101010"
    ]
    assert scores(repro, "new.csv --pairs asked.csv")["pair-accuracy"] == 1


def test_explain_names_the_users_columns_and_keeps_their_text_as_text(repro):
    table = TRAIN.rename(columns={"small": "<b>small"}).assign(shade=["red", "blue"] * 30)
    table.replace("NA", "<script>").to_csv("train.csv", index=False)
    assert repro("fit train.csv --label kind --id name --method classifier -o m.npz") == 0
    assert repro("explain m.npz") == 0
    page = Path("explain.html").read_text("utf-8")
    assert not re.search(r"<script|<b>small|https?:|href=|src=\"(?!data:)", page)
    listed = re.findall(r'<td class="text">([^<]*)</td><td class=""><span class="bar">', page)
    assert [set(listed[:2]), set(listed[2:])] == [{"&lt;b&gt;small", "large"}, {"noise", "shade"}]
    assert f"accuracy of {load('m.npz').held_out_score_:.3f}, against 0.333" in page


def test_export_takes_the_raw_columns(repro):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert repro("export model.npz -o model.onnx") == 0, repro.err
    session = onnxruntime.InferenceSession("model.onnx")
    found = session.run(None, {session.get_inputs()[0].name: NEW[COLUMNS].to_numpy(np.float32)})[0]
    expected = repro.table("transform model.npz new.csv")[["z1", "z2"]]
    np.testing.assert_allclose(found, expected, atol=1e-3)

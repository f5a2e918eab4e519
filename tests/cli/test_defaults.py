"""Right answers with no options: honest scores, rows matched by id, and nothing private spread."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import ndcg_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from repro import KDML, KDMLClassifier, KDMLRegressor, load, save
from tests.cli.shell import COLUMNS, FIXED, NEW, SETTINGS, SHOWN, TRAIN, sample, standardised


def scores(repro, line):
    return dict(repro.table(f"evaluate {line}").to_numpy())


def codes(seed, n=400):
    """One 0/1 column, which gives the class nine times in ten."""
    rng = np.random.default_rng(seed)
    flag = rng.integers(2, size=n)
    return pd.DataFrame({"n": range(n), "flag": flag, "kind": flag ^ (rng.random(n) < 0.1)})


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ("--label kind", KDMLClassifier),
        ("--label small --ignore kind", KDMLRegressor),
        ("--label kind --unseen-classes", KDML),
    ],
)
def test_the_labels_choose_the_method(repro, options, kind):
    assert repro(f"fit train.csv {options} --id name -o m.npz {SETTINGS}") == 0, repro.err
    assert type(load("m.npz", pipeline=False)) is kind


def test_noise_gives_unsure_answers_and_a_picture_without_classes(repro):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 4))).add_prefix("x").assign(y=[0, 1] * 150)
    table[:200].to_csv("noise.csv", index=False)
    table[200:].to_csv("more.csv", index=False)
    narrow = SETTINGS.replace("gamma=0.2", "gamma=5")  # a fit that can separate any labels
    assert repro(f"fit noise.csv --label y {narrow} -o m.npz") == 0
    assert load("m.npz").held_out_places is None
    for method in ("kdml", "classifier --set gamma=5 --set regularizer=vnd", "auto"):
        assert repro(f"fit noise.csv --label y --method {method} -o m.npz") == 0
        assert re.search(r"held-out \S+ of 0\.[456]\d\d, against 0\.[45]\d\d", repro.err)
        model = load("m.npz")
        rows, places = model.held_out_places
        assert cross_val_score(KNeighborsClassifier(), places, table["y"][rows]).mean() < 0.65
    chances = repro.table("predict m.npz more.csv --probabilities")["p(1)"]
    assert (chances - 0.5).abs().mean() < 0.1


def test_a_vote_is_not_called_a_probability(repro):
    found = repro.table("predict model.npz new.csv --probabilities --top 1")
    assert list(found)[2:5] == ["class1", "votes1", "votes(007)"]
    model = load("model.npz")
    assert not hasattr(model, "predict_proba")
    np.testing.assert_allclose(model.vote_shares(NEW), found.filter(like="votes("))
    assert repro(f"fit train.csv --label kind --id name -o m.npz {SETTINGS}") == 0
    found = repro.table("predict m.npz new.csv -k 3 --probabilities")
    assert (found["prediction"].tolist(), list(found)[2]) == (SHOWN, "votes(007)")


def test_equal_rows_vote_as_all_their_copies_do(repro):
    equal = NEW.iloc[[0] * 100].assign(kind=["no"] * 10 + ["yes"] * 90)
    equal.to_csv("equal.csv", index=False)
    found = repro.table("predict model.npz new.csv --gallery equal.csv --probabilities")
    assert found.loc[0, ["prediction", "votes(yes)"]].tolist() == ["yes", pytest.approx(0.9)]


def test_a_model_without_held_out_places_pictures_only_new_rows(repro):
    assert repro("explain model.npz") == 0
    assert "<img" not in Path("explain.html").read_text("utf-8")
    pd.concat([TRAIN, NEW]).to_csv("both.csv", index=False)
    assert repro("explain model.npz both.csv") == 0
    assert '<img alt="9 rows that the model never saw' in Path("explain.html").read_text("utf-8")


@pytest.mark.parametrize("origin", ["command", "python"])
def test_training_rows_get_no_score(repro, origin):
    train, new = TRAIN.drop(columns="name"), NEW.drop(columns="name").assign(kind="007")
    train.to_csv("train.csv", index=False)
    if origin == "command":
        assert repro(f"fit train.csv --label kind -o m.npz {SETTINGS}") == 0
    else:
        save(
            KDMLClassifier(KDML(**FIXED | {"gamma": 1e-5})).fit(train[COLUMNS], train.kind), "m.npz"
        )
    train[::-1].to_parquet("train.parquet")
    for file in ("train.csv", "train.parquet", "train.csv --gallery train.csv"):
        found = scores(repro, f"m.npz {file} --label kind")
        assert (list(found), found["training-rows"]) == (["training-rows", "held-out-accuracy"], 60)
        assert "trained on 60 of the 60 rows" in repro.err
    new.to_csv("new.csv", index=False)
    pd.concat([train[:20], new]).to_csv("mixed.csv", index=False)
    expected = scores(repro, "m.npz new.csv --label kind") | {"training-rows": 20}
    assert scores(repro, "m.npz mixed.csv --label kind") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("option", ["--ignore n", "--id n"])
def test_rows_that_equal_training_rows_by_chance_are_scored(repro, option):
    codes(0).to_csv("codes.csv", index=False)
    codes(1).to_csv("fresh.csv", index=False)
    assert repro(f"fit codes.csv --label kind {option} -o m.npz {SETTINGS}") == 0
    found = scores(repro, "m.npz fresh.csv")
    assert found["accuracy"] == (codes(1)["flag"] == codes(1)["kind"]).mean()
    assert scores(repro, "m.npz codes.csv")["training-rows"] == 400


def test_a_training_file_of_doubled_rows_still_knows_them(repro):
    pd.concat([TRAIN, TRAIN]).to_csv("twice.csv", index=False)
    assert repro(f"fit twice.csv --label kind --ignore name -o m.npz {SETTINGS}") == 0
    pd.concat([TRAIN[:6], sample(3, 30)]).to_csv("mixed.csv", index=False)
    assert scores(repro, "m.npz mixed.csv")["training-rows"] == 6


def test_labels_and_galleries_are_matched_by_id(repro):
    gallery = sample(3, 30)
    for name, table in {"new": NEW, "gallery": gallery}.items():
        table.to_csv(f"{name}.csv", index=False)
        table.drop(columns="kind").to_csv(f"{name}-rows.csv", index=False)
        table[["name", "kind"]].sample(frac=1, random_state=0).to_csv(f"{name}-y.csv", index=False)
    apart = "model.npz new-rows.csv --labels new-y.csv"
    assert scores(repro, apart) == scores(repro, "model.npz new.csv")
    found = scores(repro, f"{apart} --gallery gallery-rows.csv --gallery-labels gallery-y.csv")
    assert found == scores(repro, "model.npz new.csv --gallery gallery.csv")
    NEW[::-1].to_csv("copy.csv", index=False)
    found = scores(repro, "model.npz new.csv --gallery copy.csv -k 4")
    assert found == scores(repro, "model.npz new.csv --gallery new.csv -k 4")


def test_ids_keep_their_type(repro):
    for name, table in {"train": TRAIN, "new": NEW}.items():
        table.assign(name=table["name"].astype(int)).to_parquet(f"{name}.parquet")
    assert repro(f"fit train.parquet --label kind --id name -o m.npz {SETTINGS}") == 0
    assert repro("add m.npz new.parquet") == 0
    assert repro("neighbors m.npz new.parquet -k 1 -o out.parquet") == 0
    found = pd.read_parquet("out.parquet")
    assert found["name"].tolist() == found["neighbor"].tolist() == list(range(100, 109))


def test_a_class_that_a_metric_embeds_on_top_of_another_is_added_without_harm(repro):
    def apart(table):  # only in a column that told the trained classes nothing
        return table[table["kind"] == "NA"].assign(noise=lambda t: t["noise"] + 7, kind="odd")

    assert repro("fit train.csv --label kind --id name --method kdml -o m.npz") == 0
    model, asked = load("m.npz").add(apart(sample(2, 45))), sample(3, 150)
    assert model.score(asked) == 1
    assert model.score(apart(asked)) > 0.95


@pytest.mark.parametrize("method", ["kdml", "kdml --set representation=rff", "auto"])
def test_rows_from_a_new_region_leave_the_old_answers(repro, method):
    def region(seed, n, shift):
        X = np.random.default_rng(seed).normal(size=(n, 3)) + np.array([shift, 0, 0])
        return pd.DataFrame(X, columns=COLUMNS).assign(y=X[:, 0] + X[:, 1])

    for name, table in {"a": region(0, 150, 0), "b": region(1, 60, 12)}.items():
        table.to_csv(f"{name}.csv", index=False)
    assert repro(f"fit a.csv --label y --method {method} -o m.npz {SETTINGS}") == 0
    old, new = region(2, 100, 0), region(3, 100, 12)
    before = load("m.npz").predict(old)
    assert repro("add m.npz b.csv") == 0
    np.testing.assert_allclose(load("m.npz").predict(old), before, atol=0.05)
    assert np.abs(load("m.npz").predict(new) - new["y"]).mean() < 2


def test_two_writers_lose_nothing(repro):
    for name, seed in ("one", 4), ("two", 5):
        sample(seed, 6).assign(kind=name).to_csv(f"{name}.csv", index=False)
    slow = (
        "import time; from repro.models import saving; from repro.cli.main import main\n"
        "write = saving.write_pipeline\n"
        "saving.write_pipeline = lambda *given: (time.sleep(1), write(*given))\n"
        "main()"
    )
    command = [sys.executable, "-c", slow, "add", "model.npz"]
    writers = [subprocess.Popen([*command, name]) for name in ("one.csv", "two.csv")]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert {"one", "two"} <= set(load("model.npz").classes_)


def test_a_model_holds_no_names_of_groups(repro):
    TRAIN.assign(patient=[f"Hildegard {n // 6}" for n in range(60)]).to_csv("t.csv", index=False)
    NEW.assign(patient="Hildegard 99").to_csv("more.csv", index=False)
    assert repro(f"fit t.csv --label kind --id name --group patient -o m.npz {SETTINGS}") == 0
    assert repro("add m.npz more.csv") == 0
    content = Path("m.npz").read_bytes()
    assert not any("Hildegard".encode(form) in content for form in ("utf-8", "utf-32-le"))


@pytest.mark.skipif(os.name != "posix", reason="file modes")
@pytest.mark.parametrize(
    ("private", "line"),
    [
        ("train.csv", f"fit train.csv --label kind --id name {SETTINGS}"),
        ("new.csv", "add model.npz new.csv"),
        ("new.csv", "transform model.npz new.csv"),
        ("train.csv", "neighbors model.npz new.csv --gallery train.csv"),
        ("model.npz", "neighbors model.npz new.csv"),
        ("model.npz", "explain model.npz"),
        ("model.npz", "export model.npz"),
    ],
)
def test_no_file_is_more_readable_than_its_source(repro, private, line):
    os.chmod(private, 0o600)
    assert repro(f"{line} -o out") == 0, repro.err
    assert os.stat("out").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("graded", [True, False])
def test_queries_are_scored_against_a_gallery(repro, graded):
    documents, rng = sample(3, 30), np.random.default_rng(0)
    grades = rng.integers(1, 4 if graded else 2, (9, 30)) * (rng.random((9, 30)) < 0.3)
    grades[8] = 0
    query, document = np.nonzero(grades)
    pairs = {"query": NEW["name"][query].values, "doc": documents["name"][document].values}
    pairs |= {"grade": grades[query, document]} if graded else {}
    pd.DataFrame(pairs).sample(frac=1, random_state=0).to_csv("relevant.csv", index=False)
    documents.rename(columns={"name": "doc"}).to_csv("docs.csv", index=False)
    options = "--gallery docs.csv --gallery-id doc --pairs relevant.csv -k 5"
    found = scores(repro, f"model.npz new.csv {options}")
    assert "left out 1 queries" in repro.err
    twin = load("model.npz", pipeline=False)
    distances = cdist(*(twin.transform(standardised(each)) for each in (NEW[:8], documents)))
    hits = np.take_along_axis(grades[:8] > 0, distances.argsort()[:, :5], axis=1)
    expected = {
        "ndcg@5": ndcg_score(grades[:8], -distances, k=5),
        "precision@5": hits.mean(),
        "recall@5": np.mean(hits.sum(axis=1) / (grades[:8] > 0).sum(axis=1)),
        "mrr@5": np.mean(hits.any(axis=1) / (hits.argmax(axis=1) + 1)),
    }
    assert found == pytest.approx(expected, abs=1e-6)


def test_training_pairs_get_no_score_but_new_pairs_of_the_same_rows_do(repro):
    names = TRAIN["name"].to_numpy()
    for path, step in ("known.csv", 3), ("asked.csv", 6):
        pd.DataFrame({"a": names, "b": np.roll(names, step)}).to_csv(path, index=False)
    assert (
        repro(f"fit train.csv --id name --ignore kind --pairs known.csv -o m.npz {SETTINGS}") == 0
    )
    assert "pair-auc" not in scores(repro, "m.npz train.csv --pairs known.csv")
    assert "trained on 60 of the 60 pairs" in repro.err
    assert scores(repro, "m.npz train.csv --pairs asked.csv")["pair-auc"] > 0.75

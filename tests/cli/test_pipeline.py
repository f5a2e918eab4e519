"""A model from the command, used in Python on raw rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from repro import KDML, KDMLClassifier, TableEncoder, load, save
from tests.cli.shell import COLUMNS, FIXED, NEW, SETTINGS, TRAIN, standardised


def mixed(table):
    count = np.arange(len(table))
    return table.assign(
        shade=np.array(["red", "blue", "green", None])[count % 4],
        ok=count % 2 == 0,
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(count % 5, "D"),
        zip=pd.array(count % 2 + 1000, "Int64"),
        v=[[n % 3, 0.5] for n in count.tolist()],
    )


@pytest.fixture
def pipeline(repro):
    mixed(TRAIN).to_csv("train.csv", index=False)
    mixed(NEW).to_csv("new.csv", index=False)
    options = "--label kind --id name --categorical zip"
    assert repro(f"fit train.csv {options} -o m.npz {SETTINGS}") == 0, repro.err
    return load("m.npz")


@pytest.mark.filterwarnings("error")
def test_raw_rows_in_any_form_give_what_the_command_gives(repro, pipeline):
    expected = repro.table("predict m.npz new.csv --probabilities").filter(like="p(").to_numpy()
    frame = mixed(NEW)
    before = frame.copy()
    for rows in (
        frame,
        frame.iloc[:, ::-1].rename(columns=str.upper).set_index("NAME"),
        frame.astype({"shade": "category"}).convert_dtypes(),
        pd.read_csv("new.csv"),
        frame.to_dict("records"),
        frame.to_dict("list"),
        "new.csv",
    ):
        np.testing.assert_allclose(pipeline.predict_proba(rows), expected, rtol=1e-4)
    for row in frame.iloc[3], frame.iloc[3].to_dict():
        np.testing.assert_allclose(pipeline.predict_proba(row), expected[[3]], rtol=1e-4)
    pd.testing.assert_frame_equal(frame, before)
    assert pipeline.predict(frame).tolist() == NEW["kind"].tolist()
    assert pipeline.score(frame) == pipeline.score(frame.drop(columns="kind"), NEW["kind"]) == 1
    found = repro.table("neighbors m.npz new.csv -k 2")["neighbor"]
    assert pipeline.ids_[pipeline.kneighbors(frame, 2)[1]].ravel().tolist() == found.tolist()
    assert len(pipeline.feature_importances_) == len(pipeline.feature_names_in_) == 9
    assert pipeline.feature_importances_.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="X has no column named 'large'"):
        pipeline.predict(frame.drop(columns="large"))


def test_it_is_saved_whole_with_what_was_added(repro, pipeline):
    more = mixed(NEW).assign(noise=12.0, name=list("abcdefghi"))
    save(pickle.loads(pickle.dumps(pipeline)).add(more, ["odd"] * 9), "again.npz")
    more.assign(kind="odd").to_csv("more.csv", index=False)
    assert repro("add m.npz more.csv") == 0
    for line in ("predict {} more.csv --probabilities", "neighbors {} more.csv"):
        pd.testing.assert_frame_equal(
            *(repro.table(line.format(m)) for m in ("again.npz", "m.npz"))
        )
    assert "odd" in load("again.npz").classes_


def test_a_metric_votes_and_takes_arrays(repro):
    pipeline = load("model.npz")
    expected = repro.table("transform model.npz new.csv")[["z1", "z2"]]
    matrix = NEW[COLUMNS].to_numpy()
    for rows in matrix, matrix.tolist(), pd.DataFrame(matrix):
        np.testing.assert_allclose(pipeline.transform(rows), expected)
    assert pipeline.predict(matrix).tolist() == NEW["kind"].tolist()
    assert (pipeline.feature_names_in_.tolist(), pipeline.n_components_) == (COLUMNS, 2)
    assert not hasattr(pipeline, "score_samples")
    with pytest.raises(ValueError, match="X has 2 features, but TableEncoder is expecting 3"):
        pipeline.transform(matrix[:, :2])


@pytest.mark.parametrize("kind", ["multilabel", "continuous"])
def test_labels_are_given_as_predict_gives_them(repro, kind):
    TRAIN.assign(a=[1, 0, 1] * 20, b=[1, 1, 0] * 20).to_csv("train.csv", index=False)
    options = f"--label b,a --ignore name,kind --target {kind} --method classifier"
    assert repro(f"fit train.csv {options} -o m.npz {SETTINGS}") == 0
    pipeline, truth = load("m.npz"), pd.DataFrame({"a": [1, 0, 1], "b": [1, 1, 0]})
    for y in truth, truth[["b", "a"]].to_numpy():
        assert pipeline.score(NEW[:3], y) > 0.95
    assert len(pipeline.add(NEW[:3], truth).ids_) == 63


def test_labels_do_not_displace_a_column_called_y(repro):
    TRAIN.rename(columns={"small": "y"}).to_csv("train.csv", index=False)
    assert repro(f"fit train.csv --label kind --id name -o m.npz {SETTINGS}") == 0
    assert load("m.npz").score(NEW.rename(columns={"small": "y"}), NEW["kind"]) == 1


def test_a_classifier_saved_from_python_takes_rows_from_the_command(repro):
    save(KDMLClassifier(KDML(**FIXED)).fit(standardised(TRAIN), np.arange(60) % 3), "m.npz")
    np.savez("more.npz", X=np.eye(3) / 9 - 4, y=[7, 7, 7])
    assert repro("add m.npz more.npz") == 0
    assert load("m.npz").predict([[-4, -4, -4]]).tolist() == [7]
    assert repro.table("neighbors m.npz more.npz -k 1")["neighbor"].tolist() == ["61", "62", "63"]


def test_the_command_is_an_encoder_and_an_estimator_and_save_takes_those(repro, pipeline):
    train, new = (mixed(table).drop(columns=["name", "kind"]) for table in (TRAIN, NEW))
    twin = make_pipeline(TableEncoder(categorical="zip"), KDMLClassifier(KDML(**FIXED)))
    expected = twin.fit(train, TRAIN["kind"]).predict_proba(new)
    assert isinstance(pipeline, Pipeline)
    assert list(pipeline.named_steps) == list(twin.named_steps)
    np.testing.assert_allclose(pipeline.predict_proba(new), expected, atol=1e-5)
    np.testing.assert_allclose(pipeline[:-1].transform(new), twin[0].transform(new), atol=1e-9)

    save(twin, "twin.npz")
    np.testing.assert_array_equal(load("twin.npz").predict_proba(new), expected)
    found = repro.table("predict twin.npz new.csv --probabilities").filter(like="p(")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    save(twin.set_output(transform="pandas").fit(train, TRAIN["kind"]), "twin.npz")
    pd.testing.assert_frame_equal(load("twin.npz").transform(new[3:]), twin.transform(new[3:]))
    with pytest.raises(ValueError, match="pipeline of StandardScaler, KDML: it must be"):
        save(make_pipeline(StandardScaler(), KDML(**FIXED)), "other.npz")


def test_a_loaded_pipeline_that_is_fitted_again_forgets_its_rows(repro, pipeline):
    for model in clone(pipeline), pipeline:
        model.fit(mixed(NEW).drop(columns=["name", "kind"]), np.arange(9) % 3)
        assert (model.ids_.tolist(), model.classes_.tolist()) == ([*range(1, 10)], [0, 1, 2])

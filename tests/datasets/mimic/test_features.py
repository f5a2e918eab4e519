import pickle
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from repro.datasets.mimic import features, load
from repro.datasets.mimic.dataset import title
from tests.datasets.mimic import made_up

pytest.importorskip("gensim")

DEMO = Path(__file__).parents[4] / "shared/data/mimic3-demo"
TRAIN, TEST = np.arange(21), np.arange(21, 30)


@pytest.fixture
def dataset(tmp_path):
    return load(made_up.write(tmp_path / "mimic3", made_up.tables()))


def test_the_four_groups_weigh_alike_and_the_notes_tell_the_class(dataset):
    X_train, X_test = dataset.features.split(TRAIN, TEST)
    edges = np.cumsum([2, 16, 300, 3 * 4])
    assert (X_train.shape, X_test.shape) == ((21, edges[-1]), (9, edges[-1]))
    assert X_train.dtype == X_test.dtype == np.float32
    groups = [np.split(X, edges[:-1], axis=1) for X in (X_train, X_test)]
    np.testing.assert_allclose([group.var(axis=0).sum() for group in groups[0]], 1, rtol=1e-4)
    for text in (1, 2):
        nearest = cdist(groups[1][text], groups[0][text]).argmin(axis=1)
        assert dataset.y[nearest].tolist() == dataset.y[TEST].tolist()


def test_test_rows_change_nothing_that_is_fitted(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "VOCABULARY", 10)
    monkeypatch.setattr(features, "LAB_TESTS", 3)
    frames = made_up.tables()
    for at in TEST[1:]:
        made_up.add(frames, "NOTEEVENTS", (1000 + at, None, "aardvark zebra stent apgar " * 90))
        for item in (50700, 50800, 50801, 50802, 50803):
            made_up.add(frames, "LABEVENTS", (1000 + at, item, "2150-02-01 00:00:00", 1e6))
    frames["PATIENTS"].loc[TEST[1:], "DOB"] = "2149-01-01 00:00:00"
    before = dataset.features.split(TRAIN, TEST)
    after = load(made_up.write(tmp_path / "changed", frames)).features.split(TRAIN, TEST)
    assert before[0].shape[1] == 2 + 10 + 300 + 3 * 3
    np.testing.assert_array_equal(after[0], before[0])
    np.testing.assert_array_equal(after[1][0], before[1][0])
    assert (after[1][1:] != before[1][1:]).any(axis=1).all()


def test_the_full_width_is_the_papers():
    assert 2 + features.VOCABULARY + features.EMBEDDING + 3 * features.LAB_TESTS == 7207


def test_a_worker_needs_no_files_and_gets_no_text(dataset, tmp_path):
    sent = pickle.dumps(dataset.features)
    shutil.rmtree(tmp_path / "mimic3")
    ours, theirs = dataset.features.split(TRAIN, TEST), pickle.loads(sent).split(TRAIN, TEST)
    np.testing.assert_array_equal(np.vstack(theirs), np.vstack(ours))
    assert b"sepsis" not in sent
    assert "array" not in repr(dataset.features)


def test_admissions_without_notes_labs_or_a_patient_are_finite(tmp_path):
    frames = made_up.tables()
    frames["LABEVENTS"], frames["PATIENTS"] = frames["LABEVENTS"][:0], frames["PATIENTS"][2:]
    frames["NOTEEVENTS"] = frames["NOTEEVENTS"][5:25]
    X_train, X_test = load(made_up.write(tmp_path, frames)).features.split(TRAIN, TEST[:0])
    assert (X_train.shape, X_test.shape) == ((21, 318), (0, 318))
    assert np.isfinite(X_train).all()


def test_only_a_complete_copy_has_the_plain_title(dataset):
    assert (dataset.name, dataset.published_as) == ("mimic3", "MIMIC-III")
    read = dataset.features.summary
    titles = [title(replace(read, codes=np.zeros(size))) for size in (129, 5000, 58929)]
    assert titles == ["MIMIC-III (demo)", "MIMIC-III (subset)", "MIMIC-III"]


def test_without_gensim_the_extra_is_named(dataset, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    with pytest.raises(ImportError, match="`mimic` extra"):
        load(tmp_path / "mimic3")


@pytest.mark.skipif(not DEMO.is_dir(), reason="needs a copy of the open demo")
def test_the_open_demo():
    demo = load(DEMO)
    assert (demo.title, len(demo.y)) == ("MIMIC-III (demo)", 129)
    assert "0389" in demo.class_names
    X_train, X_test = demo.features.split(np.arange(90), np.arange(90, 129))
    assert np.isfinite(X_test).all()
    assert X_train.var(axis=0).sum() == pytest.approx(2, rel=1e-4)  # two groups, without notes

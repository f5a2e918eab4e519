from dataclasses import replace

import numpy as np
import pytest

from repro.core.errors import DataError
from repro.datasets import registry, tabular
from repro.datasets.sources.catalogue import SOURCES
from repro.datasets.splits import split_rows
from tests.experiments.miniature import write_cars, write_r52


@pytest.mark.parametrize("damage", ["missing", "cut", "html"])
@pytest.mark.parametrize("write", [write_cars, write_r52])
def test_a_bad_file_is_named_with_its_remedy_in_one_line(tmp_path, write, damage):
    (path,) = write(tmp_path).glob("*/*")
    path.write_bytes(path.read_bytes()[:300] if damage == "cut" else b"<html>\n</html>")
    if damage == "missing":
        path.unlink()
    with pytest.raises(
        DataError, match=f"^.*{path.name} is (missing|damaged).*repro data fetch.*$"
    ):
        registry.find(tmp_path, "retrieval")


def test_images_without_features_do_not_stop_the_other_datasets(tmp_path):
    (write_r52(tmp_path) / "birds" / "images").mkdir(parents=True)
    with pytest.warns(UserWarning, match="repro data features birds"):
        assert [each.name for each in registry.find(tmp_path, "retrieval")] == ["r52"]


def test_the_vocabulary_comes_from_the_training_rows():
    texts = np.array(["aa bb"] * 3 + ["cc aa"] * 3, object)
    train, test = tabular.Texts(texts).split(np.arange(3), np.arange(3, 6))
    assert (train.shape[1], test.nnz) == (2, 3)


def test_splits_are_stratified_complete_and_repeatable():
    dataset = tabular.thinned_letter()
    train, test = split_rows(dataset, 0)
    assert sorted([*train, *test]) == list(range(len(dataset.y)))
    np.testing.assert_allclose(np.bincount(dataset.y[test]), 0.3 * np.bincount(dataset.y), atol=1.1)
    assert np.array_equal(split_rows(dataset, 0)[1], test)
    assert not np.array_equal(split_rows(dataset, 1)[1], test)


def test_a_subsample_of_many_small_classes_keeps_whole_classes():
    y = np.arange(8000) % 200
    dataset = replace(tabular.uci("iris"), y=y, official_train=np.arange(8000) < 4000)
    train, test = split_rows(dataset, 0, 500)
    assert set(np.bincount(y[train])) == {0, 20}
    assert set(y[test]) == set(y[train])
    assert train.max() < 4000 <= test.min()


X, Y = np.arange(120).reshape(60, 2), np.arange(60) % 3


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": X.ravel()}, "X must be a matrix of numbers"),
        ({"y": Y[1:]}, "one label for each of the 60 rows"),
        ({"X": np.where(X == 7, np.nan, X)}, "NaN"),
        ({"y": Y.astype(object)}, "Python objects"),
        ({"y": np.arange(60)}, "two classes with several rows"),
        ({"is_train": np.ones(60)}, "false for the others"),
        ({"is_train": Y == 0}, "40 rows to train on"),
    ],
)
def test_a_users_file_is_refused_with_the_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "mine.npz", **{"X": X, "y": Y} | arrays)
    with pytest.raises(DataError, match=f"mine.npz.*{cause}"):
        registry.find(tmp_path, "retrieval")


def test_a_users_file_may_fix_its_split_but_not_take_a_name(tmp_path):
    labels, mask = np.array([b"a", b"b", b"c"])[Y, None], (np.arange(60) < 45).astype(int)
    np.savez(tmp_path / "cars.npz", X=X, y=labels, is_train=mask)
    (found,) = registry.find(tmp_path, "retrieval")
    assert found.class_names == ("a", "b", "c")
    assert list(split_rows(found, 3)[1]) == list(range(45, 60))
    with pytest.raises(DataError, match="name of another dataset"):
        registry.find(write_cars(tmp_path), "retrieval")


def test_a_title_says_what_differs_from_the_papers_features(tmp_path, monkeypatch):
    folder = write_cars(tmp_path) / "cars"
    assert tabular.cars(folder).title == "Cars (160 images)"
    monkeypatch.setitem(SOURCES, "cars", replace(SOURCES["cars"], rows=160))
    assert tabular.cars(folder).title == "Cars"
    (folder / "vgg16.npz").rename(folder / "resnet50.npz")
    assert tabular.cars(folder).title == "Cars (ResNet-50)"

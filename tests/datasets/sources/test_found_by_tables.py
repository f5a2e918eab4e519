"""What fetch and features leave in the data folder is what the tables look for."""

import numpy as np
import pytest

from repro.datasets.cnn.extract import extract
from repro.datasets.registry import find
from repro.datasets.sources.catalogue import SOURCES
from repro.datasets.sources.fetch import fetch
from tests.datasets.cnn.thin_vgg import save_as_timm, thin_vgg
from tests.datasets.mimic import made_up


def test_cars_and_birds_go_by_the_papers_names(folder, tmp_path):
    weights = save_as_timm(thin_vgg(), tmp_path / "weights")
    for name in ("cars", "birds"):
        fetch(SOURCES[name], folder)
        extract(SOURCES[name].images(folder), folder / name / "vgg16.npz", "vgg16", weights)
    cars, birds = find(folder, "retrieval")
    assert (cars.title, birds.title) == ("Cars", "Birds")
    assert cars.official_train.tolist() == [True] * 4 + [False] * 3
    assert birds.features.split(np.arange(3), np.array([3]))[0].shape == (3, 24)


def test_mimic_and_its_stand_in_say_what_they_are(folder, tmp_path):
    pytest.importorskip("gensim")
    fetch(SOURCES["reuters-r52"], folder)
    with pytest.warns(UserWarning, match="demo"):
        fetch(SOURCES["mimic3"], folder, [made_up.write(tmp_path / "mine", made_up.tables())])
    mimic, r52 = find(folder, "retrieval")
    assert (mimic.title, mimic.published_as) == ("MIMIC-III (demo)", "MIMIC-III")
    assert r52.title.startswith("R52")
    assert r52.class_names == ("cocoa", "earn")


def test_the_image_sets_go_by_the_papers_names(folder):
    for name in ("scenes15", "caltech256"):
        fetch(SOURCES[name], folder)
    found = find(folder, "images")
    assert [dataset.published_as for dataset in found] == ["Scenes-15", "Caltech-256"]
    assert all(dataset.title.startswith(dataset.published_as) for dataset in found)

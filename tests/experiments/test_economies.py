"""What `full` spares itself, and the other profiles do not."""

from dataclasses import replace

import pytest

from repro.datasets import tabular
from repro.experiments.methods.economies import _guesses
from repro.experiments.methods.method import Shape
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.studies import figure1, retrieval, table3
from tests.experiments.miniature import write_cars


@pytest.fixture
def cars(tmp_path):
    return tabular.cars(write_cars(tmp_path) / "cars")


@pytest.mark.parametrize(
    ("profile", "name", "method", "count"),
    [
        ("full", "cars", "ITML", 1),
        ("full", "cars", "PCCA", 3),
        ("full", "birds", "ITML", 3),
        ("full", "birds", "KDML", 3),
        ("full", "mine", "ITML", 5),
        ("paper", "cars", "ITML", 5),
        ("quick", "cars", "Jain", 2),
        ("quick", "cars", "KDML-VND-RTR", 2),
    ],
)
def test_full_has_fewer_splits_of_the_datasets_that_it_knows(cars, profile, name, method, count):
    datasets = [replace(cars, name=name)]
    assert len(retrieval.tuned_studies(PROFILES[profile], datasets, [METHODS[method]])) == count


@pytest.mark.parametrize(
    ("target", "profile", "count"),
    [(figure1, "full", 1), (table3, "full", 3), (figure1, "paper", 5), (table3, "paper", 5)],
)
def test_the_splits_of_the_sweeps(tmp_path, target, profile, count):
    studies = target.plan(Context(PROFILES[profile], write_cars(tmp_path), tmp_path / "out"))
    assert {study.split for study in studies} == set(range(count))


@pytest.mark.parametrize(
    ("profile", "guessed", "alpha"), [("full", True, 1e-9), ("quick", False, 1e-8)]
)
def test_only_full_begins_at_an_earlier_choice(cars, profile, guessed, alpha):
    (study, *_), (vnd, *_) = (
        retrieval.tuned_studies(PROFILES[profile], [cars], [METHODS[name]])
        for name in ("KDML-SHN", "KDML-VND-RTR")
    )
    assert vnd.jobs[0].settings["start"]["alpha"] == alpha
    start = study.jobs[0].settings["start"]
    assert (start | _guesses()["cars"]["KDML-SHN"] == start) == guessed


def test_every_first_guess_is_of_a_searched_setting():
    for guesses in _guesses().values():
        for name, settings in guesses.items():
            axes = METHODS[name].axes(PROFILES["full"], Shape(8000, 4096, 200, 4096))
            assert settings.keys() <= axes.keys()

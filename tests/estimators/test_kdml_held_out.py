"""``fit_transform`` shows no row's own label, and copies are held out as new rows would be."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from repro import KDML, precision_at_k
from repro.core.auto.training import Training
from repro.core.targets import labelled
from repro.core.targets.classes import Classes

rng = np.random.default_rng(0)
noise, coins = rng.standard_normal((300, 30)), rng.integers(0, 2, 300)


def told(Z, y):
    """The R² with which the places tell the labels."""
    return cross_val_score(LinearRegression(), Z, y, cv=3).mean()


@pytest.mark.parametrize(
    ("settings", "y"),
    [
        ({}, coins),
        ({"kernel": "exponential", "input_metric": "full"}, coins),
        ({"regularizer": "vnd"}, coins),
        ({"kernel": "exponential"}, rng.standard_normal(300)),
        ({"kernel": "exponential"}, rng.integers(0, 2, (300, 3))),
    ],
    ids=["default", "full metric", "pair loss", "numbers", "several labels"],
)
def test_noise_stays_noise(settings, y):
    assert told(KDML(**settings).fit_transform(noise, y), y) < 0.03


def test_so_it_does_for_the_rows_that_the_search_never_saw(monkeypatch):
    monkeypatch.setattr(labelled, "SEARCH_ROWS", 100)
    model = KDML(kernel="exponential", input_metric="full")
    assert told(model.fit_transform(noise, coins), coins) < 0.03
    assert told(model.transform(noise), coins) > 0.3


def test_a_group_and_a_duplicate_are_held_out_with_their_row():
    people = np.arange(300) // 5
    rows, model = noise[people, :4] + 0.01 * noise[:, 4:8], KDML(kernel="exponential")
    assert told(model.fit_transform(rows, coins[people]), coins[people]) > 0.9
    assert told(model.fit_transform(rows, coins[people], people), coins[people]) < 0.1
    assert told(model.fit_transform(noise[people], coins[people]), coins[people]) < 0.1


def test_held_out_places_lie_where_new_rows_of_their_class_do():
    labels = np.arange(300) % 3
    rows, model = noise[:, :6] + 2.5 * np.eye(6)[labels], KDML()
    weights = np.arange(200) % 50 > 0
    places = model.fit_transform(rows[:200], labels[:200], sample_weight=weights)
    new, gallery = model.transform(rows[200:]), model.transform(rows[:200])
    found = precision_at_k(places, labels[:200], gallery, labels[:200])
    assert found == pytest.approx(
        precision_at_k(new, labels[200:], gallery, labels[:200]), abs=0.06
    )
    np.testing.assert_allclose(places[~weights], gallery[~weights], atol=1e-9)


def test_with_nothing_to_choose_the_places_are_the_function():
    model = KDML(2, alpha=1e-4, gamma=0.05, threshold=1.0, normalize=False, max_iter=500)
    np.testing.assert_array_equal(model.fit_transform(noise, coins), model.transform(noise))


def one_hot(codes):
    return np.hstack([np.eye(column.max() + 1)[column] for column in codes.T])


CODES, MANY = rng.integers(0, 3, (400, 3)), rng.integers(0, 4, (100, 8))


@pytest.mark.parametrize(
    ("X", "y", "by_chance"),
    [
        (CODES[:, :1] % 2, CODES[:, 0] % 2 ^ (rng.random(400) < 0.1), True),
        (CODES, CODES.sum(axis=1) % 2, True),
        (one_hot(CODES), CODES.sum(axis=1) % 2, True),
        (one_hot(rng.integers(0, 25, (400, 1))), None, True),
        (np.tile(noise[:100], (4, 1)), np.tile(coins[:100], 4), False),
        (np.tile(noise[:100, :1], (4, 1)), np.tile(coins[:100], 4), False),
        (np.tile(MANY, (4, 1)), np.tile(coins[:100], 4), False),
        (np.tile(one_hot(MANY), (4, 1)), np.tile(coins[:100], 4), False),
    ],
)
def test_rows_that_repeat_by_chance_are_told_from_duplicates(X, y, by_chance):
    y = X.argmax(axis=1) % 2 if y is None else y
    found, places = Training(X.astype(float), Classes(y), np.arange(400)).canonical()
    assert (found.independent, len(found.rows)) == (by_chance, 400 if by_chance else 100)
    np.testing.assert_array_equal(found.X[places], X)
    np.testing.assert_array_equal(found.target.labels[places], y)
    assert found.target.weights.sum() == pytest.approx(400)

"""KCR's probabilities are not its votes, and its default does not depend on a column's unit."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from repro import KCR, load, save
from repro.core.kcr import probabilities
from repro.core.kcr.problem import Problem
from repro.core.kcr.rules import RULES


def blobs(n, apart, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, 4)) + np.outer(apart * y, [1, 0, 0, 0]), y


@pytest.mark.parametrize(("n", "width", "copies"), [(19, 4, 1), (200, 4, 1), (60, 100, 3)])
def test_random_labels_get_even_odds(n, width, copies):
    rng = np.random.default_rng(0)
    X, y = (
        np.tile(rng.normal(size=(n, width)), (copies, 1)),
        np.tile(rng.permutation(n) % 2, copies),
    )
    assert KCR().fit(X, y).predict_proba(rng.normal(size=(200, width))).max(axis=1).mean() < 0.65


def test_a_persons_rows_do_not_vouch_for_each_other():
    rng, people = np.random.default_rng(0), np.arange(200) // 5
    X = rng.normal(size=(40, 20))[people] + 0.05 * rng.normal(size=(200, 20))
    by_rows, by_people = (
        KCR().fit(X, people % 2, groups).predict_proba(X).max(axis=1).mean()
        for groups in (None, people)
    )
    assert by_people < 0.65 < 0.9 < by_rows


def test_codes_keep_their_frequencies():
    X = np.repeat([[0], [1]], 200, axis=0)
    y = X[:, 0] ^ (np.arange(400) % 10 == 0)
    np.testing.assert_allclose(
        KCR().fit(X, y).predict_proba([[0], [1]])[:, 1], [0.1, 0.9], atol=0.02
    )


@pytest.mark.parametrize("rule", RULES)
def test_confidence_matches_accuracy_under_a_rule_set_after_the_fit(rule, tmp_path):
    model, (X, y) = KCR().fit(*blobs(200, 2.5)), blobs(1000, 2.5, 1)
    before = pickle.dumps(model.set_params(rule=rule))
    chances = model.predict_proba(X)
    assert chances.max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.06)
    assert log_loss(y, chances) < 0.5
    np.testing.assert_array_equal(chances.argmax(axis=1), model.predict(X))
    assert pickle.dumps(model) == before
    save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(load(tmp_path / "model.npz").predict_proba(X), chances)


@pytest.mark.parametrize("width", [5, 50])
def test_places_are_those_of_regressions_without_each_group(width, monkeypatch):
    monkeypatch.setattr(probabilities, "_RIDGES", np.array([0.1]))
    monkeypatch.setattr(probabilities, "_ONE", 1)
    rng, leaders = np.random.default_rng(0), np.maximum(np.arange(30) % 20, 4)
    features, codes = rng.normal(size=(30, width)), rng.integers(2, size=30)
    features -= features.mean(axis=0)
    Z, ridge = codes[:, None] * 2.0, 0.1 * np.linalg.norm(features, 2) ** 2
    found = probabilities.LeftOut.fit(Problem(features, codes, 1.0), Z, np.arange(30), leaders)

    def regression(fitted, asked):
        centre, mean = features[fitted].mean(axis=0), Z[fitted].mean()
        rows = features[fitted] - centre
        slopes = np.linalg.solve(rows.T @ rows + ridge * np.eye(width), rows.T @ Z[fitted])
        return ((features[asked] - centre) @ slopes + mean - Z.mean()).ravel()

    whole = regression(slice(None), slice(None))
    expected = np.concatenate([regression(leaders != own, n) for n, own in enumerate(leaders)])
    stretch = whole @ Z[:, 0] / (whole @ whole)
    np.testing.assert_allclose(found.places[:, 0], Z.mean() + stretch * expected, atol=1e-8)


def test_unix_times_do_not_drown_the_other_columns():
    (X, y), times = blobs(600, 4), 1.7e9 + 3e7 * np.random.default_rng(1).random(600)
    answers = []
    for column in times, times / 86400:
        rows = np.column_stack([X, column])
        answers.append(KCR().fit(rows[:200], y[:200]).predict(rows[200:]))
    np.testing.assert_array_equal(*answers)
    expected = KCR().fit(scale(rows)[:200], y[:200]).predict(scale(rows)[200:])
    assert np.mean(answers[0] == expected) > 0.97


@pytest.mark.parametrize("name", ["labels_", "class_weight_"])
def test_arrays_that_disagree_are_refused(name):
    model = KCR().fit(*blobs(30, 4))
    model._check_state()
    setattr(model, name, getattr(model, name)[1:])
    with pytest.raises(ValueError, match="do not agree"):
        model._check_state()

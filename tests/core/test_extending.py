"""A new target and a new regulariser each come from one place, and nothing else knows them."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from repro import KDML, precision_at_k, save
from repro.core.regularizers import REGULARIZERS, Regularizer
from repro.core.targets.base import Fold, Goal, Target
from repro.core.targets.losses import Term

rng = np.random.default_rng(0)
y = np.arange(120) % 3
X = rng.standard_normal((120, 4)) + 3 * np.eye(4)[y]
GIVEN = {"n_components": 3, "alpha": 1e-3, "gamma": 0.2, "threshold": 2.0, "normalize": False}


class Heights(Target):
    """The first function should be a number that is given for each row."""

    has_goal = True
    natural_size = 2

    def __init__(self, heights):
        self.heights = heights - heights.mean()

    def loss(self, threshold, blocks):
        def evaluate(Z, n_jobs):
            errors = Z - np.outer(self.heights, np.eye(Z.shape[1])[0])
            return np.sum(errors**2) / len(Z) / 2, errors / len(Z)

        return [Term(slice(None), evaluate)]

    def goal(self, size, rng):
        return Goal(lambda rows: self.heights[rows, None], self.heights.var())

    def folds(self, rows, leaders, count, unseen, rng):
        parts = np.split(rng.permutation(len(self.heights)), 2)
        return [Fold(*parts, *(Heights(self.heights[part]) for part in parts))]

    def scores(self, embedding, gallery=None):
        return -((embedding[:, 0] - self.heights) ** 2)


def test_a_new_target_is_tuned_and_fitted():
    heights, model = np.sin(X[:, 3]), KDML()
    model._fit(
        model._listed(model._check_unlabelled(X[:90]), Heights(heights[:90]), "heights", None)
    )
    assert model.held_out_score_ > model.baseline_score_
    assert abs(spearmanr(model.transform(X[90:])[:, 0], heights[90:])[0]) > 0.8


def quartic(G):
    return np.sum(G**2), 2 * G


def test_a_new_regulariser_is_one_entry(monkeypatch):
    monkeypatch.setitem(REGULARIZERS, "quartic", Regularizer(quartic))
    named = KDML(regularizer="quartic", **GIVEN).fit(X, y)
    free = KDML(regularizer=None, **GIVEN).fit(X, y)
    assert quartic(named.gram_)[0] < quartic(free.gram_)[0] / 10
    np.testing.assert_array_equal(
        KDML(regularizer=quartic, **GIVEN).fit(X, y).coefficients_, named.coefficients_
    )
    with pytest.raises(ValueError, match="needs regularizer 'sfn', 'vnd' or 'ldd'"):
        named.set_params(solver="admm").fit(X, y)


def test_a_function_reaches_the_optimum_of_the_entry_that_it_copies():
    settings = GIVEN | {"tol": 1e-9, "max_iter": 999}
    copied = KDML(regularizer=lambda G: (np.trace(G), np.eye(len(G))), **settings).fit(X, y)
    assert copied.objective_ == pytest.approx(
        KDML(regularizer="shn", **settings).fit(X, y).objective_, rel=1e-5
    )


def test_a_function_finds_its_own_weight_but_cannot_be_saved(tmp_path):
    model = KDML(regularizer=quartic).fit(X[:90], y[:90])
    assert model.alpha_ > 0
    assert precision_at_k(model.transform(X[90:]), y[90:]) > precision_at_k(X[90:], y[90:])
    with pytest.raises(ValueError, match="regularizer"):
        save(model, tmp_path / "model.npz")


@pytest.mark.parametrize("wrong", [np.trace, lambda G: (G, G), lambda G: (1.0, G[0])])
def test_a_function_of_another_form_is_refused(wrong):
    with pytest.raises(ValueError, match=r"must return \(value, gradient\)"):
        KDML(regularizer=wrong, **GIVEN).fit(X, y)

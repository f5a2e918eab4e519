"""The arithmetic of the classifier and the regressor, against independent optima."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

from repro.core.answers.calibration import Calibration
from repro.core.answers.known import neighbours, squared_distances
from repro.core.answers.values import _blend


@pytest.mark.parametrize("exclusive", [True, False])
def test_a_calibration_finds_the_slopes_that_made_the_labels(exclusive):
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(4, 6000, 3)) * np.reshape([1, 100, 1, 0], (4, 1, 1)) + 2
    logits = np.tensordot([2, 0.01, 0, 0], evidence, 1) + np.array([-4.5, -4, -3.5])
    chances = softmax(logits, axis=1) if exclusive else expit(logits)
    truth = rng.multinomial(1, chances) if exclusive else rng.binomial(1, chances)
    found = Calibration.fit(evidence, truth, np.ones(6000), exclusive=exclusive)
    np.testing.assert_allclose(found.slopes * [1, 100, 1, 1], [2, 1, 0, 0], atol=0.1)
    logits = found.logits(evidence)
    assert np.abs((softmax(logits, axis=1) if exclusive else expit(logits)) - chances).max() < 0.05


def test_an_impossible_answer_is_no_evidence_against_its_column():
    rng = np.random.default_rng(0)
    truth = np.eye(3)[np.r_[np.arange(300) % 3, np.arange(300) % 2]]
    truth[300:, 2] = np.nan
    found = Calibration.fit(rng.normal(size=(1, 600, 3)), truth, np.ones(600), exclusive=True)
    np.testing.assert_allclose(found.offsets, 0, atol=0.02)


def test_a_blend_is_the_best_on_the_simplex():
    rng = np.random.default_rng(0)
    truth, weights = rng.normal(size=50), rng.random(50)
    guesses = truth + rng.normal(size=(3, 50)) * [[0.5], [1], [2]]
    best = minimize(
        lambda shares: weights @ (shares @ guesses - truth) ** 2,
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
    )
    np.testing.assert_allclose(_blend(guesses, truth, weights), best.x, atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_distances_survive_a_timestamp(form):
    rows = np.random.default_rng(0).random((20, 3)) + np.array([0, 0, 1.7e9])
    expected = cdist(rows[:5], rows, "sqeuclidean")
    np.testing.assert_allclose(squared_distances(form(rows[:5]), form(rows)), expected, atol=1e-9)


def test_neighbours_share_by_nearness_and_weight():
    squares, weights = np.array([[4.0, 0, 2, 9], [0, 0, 0, 0]]), np.array([1, 1, 2, 1])
    shares = neighbours(squares, weights, 2).toarray()
    np.testing.assert_allclose(shares[0], [0, 0.5, 0.5, 0], atol=1e-3)
    assert shares[1].sum() == pytest.approx(1)

"""The arithmetic of the classifier and the regressor, against independent optima."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

from repro.core.answers.calibration import Calibration, _Likelihood
from repro.core.answers.index import Cells, Index
from repro.core.answers.known import EMBEDDING, Known, Queries
from repro.core.answers.neighbours import Neighbours
from repro.core.answers.values import _blend
from repro.core.features.kernels import dense
from repro.core.features.scaling import unit_free


@pytest.mark.parametrize("exclusive", [True, False])
def test_a_calibration_finds_the_slopes_that_made_the_labels(exclusive):
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(4, 6000, 3)) * np.reshape([1, 100, 1, 0], (4, 1, 1)) + 2
    logits = np.tensordot([2, 0.01, 0, 0], evidence, 1) + np.array([-4.5, -4, -3.5])
    chances = softmax(logits, axis=1) if exclusive else expit(logits)
    truth = rng.multinomial(1, chances) if exclusive else rng.binomial(1, chances)
    found = Calibration.fit(evidence, truth, np.ones(6000), 6000, exclusive=exclusive)
    np.testing.assert_allclose(found.slopes * [1, 100, 1, 1], [2, 1, 0, 0], atol=0.1)
    logits = found.logits(evidence)
    assert np.abs((softmax(logits, axis=1) if exclusive else expit(logits)) - chances).max() < 0.05


@pytest.mark.parametrize("exclusive", [True, False])
def test_newtons_derivatives_and_its_bounded_optimum(exclusive):
    rng = np.random.default_rng(0)
    evidence, point = rng.normal(size=(3, 40, 4)), rng.normal(size=7)
    truth = np.eye(4)[(evidence[0] - evidence[1]).argmax(axis=1)]
    fit = _Likelihood(evidence, truth, rng.random(40), 0.3, exclusive)

    def loss(at):
        return fit._at(at)[0]

    def derivatives(at):
        return fit._derivatives(at, fit._at(at)[1])

    gradient, hessian = derivatives(point)
    np.testing.assert_allclose(gradient, approx_fprime(point, loss), atol=1e-4)
    np.testing.assert_allclose(
        hessian, approx_fprime(point, lambda at: derivatives(at)[0]), atol=1e-4
    )
    best = minimize(loss, 0 * point, bounds=[(0, None)] * 3 + [(None, None)] * 4, tol=1e-12).x
    slopes, offsets, _ = fit.maximum(3)
    np.testing.assert_allclose(np.r_[slopes, offsets / 0.3], best, atol=2e-3)
    assert slopes[1] == 0


def test_an_impossible_answer_is_no_evidence_against_its_column():
    rng = np.random.default_rng(0)
    truth = np.eye(3)[np.r_[np.arange(300) % 3, np.arange(300) % 2]]
    truth[300:, 2] = np.nan
    found = Calibration.fit(rng.normal(size=(1, 600, 3)), truth, np.ones(600), 600, exclusive=True)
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


def test_neighbours_share_by_nearness_and_weight_and_equal_rows_all_count():
    Z = np.r_[np.zeros(30), np.arange(1.0, 13)][:, None]
    values, weights = np.arange(42.0)[:, None], np.r_[np.full(30, 0.1), np.ones(12)]
    rows = Queries(Z, Z, 1)
    known = Known.fit(rows, values, weights, np.random.default_rng(0))
    shares = np.maximum(1 - Z[:, 0] ** 2 / 100.1, 0) * weights
    means, _ = Neighbours(known, values).means(rows.part(slice(1)), EMBEDDING)
    np.testing.assert_allclose(means[0], shares @ values / shares.sum())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_cells_find_nearly_every_nearest_row_and_every_class(form):
    rng = np.random.default_rng(0)
    points, queries = rng.random((14_000, 3)), rng.random((100, 3))
    rows = np.flatnonzero(np.arange(14_000) % 10)
    codes = np.where(rows < 5, 2, points[rows, 0] > 0.5)  # two halves, and a rare class
    index = Index(form(points), rows, codes, Cells.fit(form(points), rng, 1), float)
    every = cdist(queries, points[rows], "sqeuclidean")
    squares, found = index.nearest(form(queries), 5, 2)
    assert np.mean(found == rows[every.argsort(axis=1)[:, :5]]) > 0.98
    np.testing.assert_allclose(squares, np.sum((points[found] - queries[:, None]) ** 2, axis=2))
    least = index.least(form(queries), 2)
    exact = np.column_stack([every[:, codes == code].min(axis=1) for code in range(3)])
    np.testing.assert_allclose(least.min(axis=1), exact.min(axis=1))
    np.testing.assert_allclose(least[:, 2], exact[:, 2])
    assert np.all((exact <= least + 1e-12) & (least < exact + 0.1))
    np.testing.assert_allclose(index.least(form(queries[7:8]), 1), least[7:8])


def scaled(X):
    return dense(unit_free(X, np.arange(X.shape[0]))(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_scaling_forgets_units_and_keeps_indicators(form):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(500, 2)), rng.random(500) < 0.02, np.full(500, 3.0)])
    found = scaled(form(X))
    np.testing.assert_allclose(found[:, :2].std(axis=0), 1, atol=0.05)
    np.testing.assert_allclose(found[:, 2:], X[:, 2:] * [1, 0])
    moved = X * [600, 1e-9, 1e4, 7] + [1.7e9, 0, 0, 0]
    np.testing.assert_allclose(scaled(form(moved)), found, atol=1e-6)
    X[1, 0] = 1e6
    assert scaled(form(X))[2:, 0].std() > 0.5


def test_scaling_leaves_words_their_weights():
    rng = np.random.default_rng(0)
    words = sparse.random(300, 200, 0.05, "csr", random_state=0).multiply(rng.uniform(0.2, 1, 200))
    words = words.toarray()
    unit = words / np.linalg.norm(words, axis=1, keepdims=True)
    np.testing.assert_array_equal(scaled(unit), unit)
    found = scaled(np.column_stack([words, 1e9 * rng.normal(size=300)]))
    factors = found[:, :-1].sum(axis=0) / words.sum(axis=0)
    assert np.mean(np.isclose(factors, factors.max())) > 0.85
    assert found[:, -1].std() == pytest.approx(1, abs=0.05)

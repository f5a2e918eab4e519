"""Each target's loss against its definition and finite differences."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, ndcg_score

from repro.core.targets.classes import Classes
from repro.core.targets.matches import Matches
from repro.core.targets.pairs import Pairs, logistic_fit
from repro.core.targets.triplets import Triplets
from repro.core.targets.values import Values

rng = np.random.default_rng(0)
codes, weights = np.arange(70) % 4, rng.uniform(0.2, 3, 70)
Z, values = rng.standard_normal((2, 70, 2))
triplets = np.array([rng.choice(70, 3, replace=False) for _ in range(90)])


def loss(target, embedding, threshold=2.0):
    (term,) = target.loss(threshold, None)
    return term.evaluate(embedding, 1)


@pytest.mark.parametrize(
    "target", [Classes(codes, weights), Values(values), Values(values, weights), Triplets(triplets)]
)
def test_a_gradient_matches_finite_differences(target):
    numeric = approx_fprime(Z.ravel(), lambda flat: loss(target, flat.reshape(Z.shape))[0], 1e-7)
    np.testing.assert_allclose(loss(target, Z)[1].ravel(), numeric, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weighted_classes_cost_what_repeated_rows_do(dtype):
    counts = np.random.default_rng(1).integers(1, 4, 70)
    rows, labels = Z.repeat(counts, axis=0), codes.repeat(counts)
    first, second = np.triu_indices(len(rows), 1)
    margins, same = (
        np.sum((rows[first] - rows[second]) ** 2, 1) - 2,
        labels[first] == labels[second],
    )
    expected = np.logaddexp(0, margins[same]).mean() + np.logaddexp(0, -margins[~same]).mean()
    found = loss(Classes(codes, counts.astype(float)), Z.astype(dtype))[0]
    assert found == pytest.approx(expected / 2, rel=100 * float(np.finfo(dtype).eps))


def test_triplets_cost_their_margins():
    anchor, near, far = Z[triplets.T]
    margins = np.sum((anchor - near) ** 2 - (anchor - far) ** 2, axis=1) + 2
    assert loss(Triplets(triplets), Z)[0] == pytest.approx(np.logaddexp(0, margins).mean())


def test_values_cost_nothing_at_their_own_geometry():
    target = Values(values, weights)
    own = target.goal(2, rng).values(slice(None)) * 2  # at a mean squared distance of 8
    value, gradient = loss(target, own, threshold=4.0)
    assert (value, np.abs(gradient).max()) == pytest.approx((0, 0), abs=1e-12)
    assert min(loss(target, own * scale, 4.0)[0] for scale in (0.8, 1.2)) > 1e-3


def test_the_validation_loss_of_classes_is_the_least_log_loss_over_temperatures():
    goal, rows, shares = Classes(codes).goal(3, rng), np.arange(70), weights / weights.sum()
    found = 0.4 * goal.values(rows) + 0.3 * np.random.default_rng(2).standard_normal((70, 3))
    squares = np.sum((found[:, None] - goal.values(np.arange(4))) ** 2, axis=2)
    best = minimize_scalar(
        lambda t: shares @ (logsumexp(-t * squares, 1) + t * squares[rows, codes])
    )
    assert goal.loss(rows, found, shares) == pytest.approx(best.fun, rel=1e-3)


@pytest.mark.parametrize("noise", [0, 3])
def test_the_calibration_of_pairs_is_logistic_regression(noise):
    squares = np.sum((Z[triplets[:, 0]] - Z[triplets[:, 1]]) ** 2, axis=1)
    target = Pairs(triplets[:, :2].copy(), squares + noise * np.cos(np.arange(90)) < 3)
    slope, intercept = logistic_fit(squares, target.similar)
    scaled = (squares[:, None] - squares.mean()) / squares.std()
    peer = LogisticRegression(C=10, tol=1e-10).fit(scaled, target.similar)
    np.testing.assert_allclose(
        slope * squares + intercept, peer.decision_function(scaled), atol=1e-4
    )


def test_no_random_dissimilar_pair_lies_within_a_chain_of_similar_ones():
    target = Matches.against_random(np.column_stack([np.arange(66), np.arange(4, 70)]), 70, rng)
    same = np.equal(*codes[target.indices].T)
    assert np.array_equal(same, target.similar)
    assert 200 < np.sum(~same) <= 6 * 66


@pytest.mark.parametrize(("n_rows", "count"), [(500, 5), (2000, 2), (9000, 2)])
def test_the_folds_parts_divide_all_rows_and_their_sides_the_sample(n_rows, count):
    rows, target = np.arange(n_rows), Classes(np.arange(n_rows) % 3)
    folds = target.folds(rows, rows // 2 * 2, count, False, np.random.default_rng(0))
    assert sorted(np.concatenate([each.part for each in folds])) == list(rows)
    for each in folds:
        assert len(each.fitted) + len(each.held_out) == min(n_rows, 4000)
        assert np.isin(each.held_out, each.part).all()
        assert not np.isin(each.fitted // 2, each.part // 2).any()


def test_the_score_of_pairs_is_their_average_precision():
    target = Pairs(triplets[:, :2].copy(), np.arange(90) % 3 == 0)
    squares = np.sum((Z[triplets[:, 0]] - Z[triplets[:, 1]]) ** 2, axis=1)
    assert target.scores(Z).mean() == pytest.approx(
        average_precision_score(target.similar, -squares)
    )


def test_the_score_of_matches_is_their_ndcg():
    pairs = np.column_stack([np.arange(40) % 20, np.arange(25, 65)])
    truth = np.zeros((20, 70))
    truth[tuple(pairs.T)] = 1
    expected = ndcg_score(truth[:, 20:], -cdist(Z[:20], Z[20:]))
    assert Matches.against_random(pairs, 70, rng).scores(Z).mean() == pytest.approx(expected)

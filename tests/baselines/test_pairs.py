from itertools import combinations

import numpy as np
import pytest

from repro.baselines import _pairs, _slack
from repro.baselines._logistic import _other_pairs
from repro.baselines._pairs import mean_scatters, sample_pairs, signed_pairs, weighted_scatter
from tests.baselines.cases import differences


def as_set(pairs):
    return {tuple(sorted(pair)) for pair in pairs.tolist()}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("similar", [True, False])
def test_samples_are_distinct_pairs_of_the_right_kind(seed, similar):
    rng = np.random.default_rng(seed)
    codes = rng.integers(6, size=20)
    every = {(i, j) for i, j in combinations(range(20), 2) if (codes[i] == codes[j]) == similar}
    assert as_set(sample_pairs(codes, 1000, similar, rng)) == every
    some = as_set(sample_pairs(codes, 10, similar, rng))
    assert len(some) == 10
    assert some < every


def test_seraphs_unlabelled_pairs_are_not_among_the_labelled():
    rng = np.random.default_rng(0)
    taken = sample_pairs(np.arange(12) % 2, 25, False, rng)
    others = as_set(_other_pairs(12, taken, rng))
    assert len(others) == 25
    assert not others & as_set(taken)


def test_scatters_match_sums_over_pairs(monkeypatch):
    monkeypatch.setattr(_pairs, "_PANEL", 2)
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(17, 4)) + 5, np.append(rng.integers(3, size=16), 3)
    for found, V in zip(mean_scatters(X, codes), differences(X, codes), strict=True):
        np.testing.assert_allclose(found, V.T @ V / len(V), atol=1e-12)
    pairs, weights = rng.integers(17, size=(30, 2)), rng.normal(size=30).clip(0)
    V = X[pairs[:, 0]] - X[pairs[:, 1]]
    np.testing.assert_allclose(
        weighted_scatter(X, pairs, weights, 1), V.T * weights @ V, atol=1e-10
    )


@pytest.mark.parametrize("sparse", [0, 1])
def test_slack_by_tiles_equals_slack_on_the_list_of_all_pairs(sparse, monkeypatch):
    monkeypatch.setattr(_slack, "_TILE", 7)
    monkeypatch.setattr(_slack, "_SPARSE", sparse)
    rng, bounds = np.random.default_rng(0), _slack.Bounds(4.0, 9.0)
    X, codes = rng.normal(size=(20, 5)), rng.integers(3, size=20)
    X[3] = X[11]
    tiled = _slack.TiledSlack(X, codes, bounds, 2)
    listed = _slack.ListedSlack(X, codes, signed_pairs(codes, 1000, rng), bounds, 1)
    assert tiled.count == listed.count == 189
    (cost, pulls), expected = (slack([X[:, :3], X[:, 3:]]) for slack in (tiled, listed))
    assert cost == pytest.approx(expected[0])
    np.testing.assert_allclose(np.hstack(pulls), np.hstack(expected[1]), atol=1e-12)

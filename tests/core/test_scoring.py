import numpy as np
import pytest
from sklearn import metrics

from repro.core import scoring
from repro.core.relations import Relations


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_are_scikit_learns(weighted):
    rng = np.random.default_rng(0)
    weights = rng.random(50) if weighted else None
    truth, answers = rng.integers(0, 2, (2, 50, 4))
    found = scoring.of_labels(truth, answers, weights)
    for mean in ("micro", "macro"):
        expected = metrics.f1_score(truth, answers, average=mean, sample_weight=weights)
        assert found[f"{mean}-f1"] == pytest.approx(expected)
    chances, y = rng.dirichlet([1, 1, 1], 50), rng.integers(0, 3, 50)
    found = scoring.of_classes(y, chances.argmax(axis=1) == y, chances, weights)
    assert found["log-loss"] == pytest.approx(metrics.log_loss(y, chances, sample_weight=weights))


def test_calibration_error_is_the_mean_gap_within_bins_of_known_classes():
    chances = np.array([[0.9, 0.1], [0.9, 0.1], [0.45, 0.55], [1, 0]])
    truth = np.array([0, 1, 1, -1])
    found = scoring.of_classes(truth, chances.argmax(axis=1) == truth, chances)
    assert found["accuracy"] == 0.5
    assert found["calibration-error"] == pytest.approx((2 * 0.4 + 0.45) / 3)


def test_pairs_and_triplets_are_scored_by_the_order_of_their_distances():
    Z = np.array([[0.0], [1], [3], [10]])
    pairs = Relations(np.array([[0, 1], [0, 2], [1, 2], [0, 3]]), np.array([1, 1, 0, 0], bool))
    assert (pairs.score(Z), pairs.recall(Z, 1)) == (0.75, 0.5)
    assert Relations(np.array([[0, 1, 2], [0, 3, 2], [0, 1, 1], [2, 1, 3]])).score(Z) == 0.625
    # Of the six pairs that can be drawn, five are further apart than this one.
    assert Relations(np.array([[0, 1]])).score(Z) == pytest.approx(5.5 / 6, abs=0.01)
    assert pairs.among(np.array([0, 2, 3])).indices.tolist() == [[0, 1], [0, 2]]

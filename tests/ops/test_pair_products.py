import numpy as np
import pytest

from repro.ops._logdet import logdet_sweep
from repro.ops._pairs.products import pair_products


def sweep_twin(metric, X, pairs, signs, bounds, multipliers, weight):
    for p, ((i, j), sign) in enumerate(zip(pairs, signs, strict=True)):
        image = metric @ (X[i] - X[j])
        if (distance := (X[i] - X[j]) @ image) > 0:
            alpha = min(
                multipliers[p], sign * weight / (weight + 1) * (1 / distance - 1 / bounds[p])
            )
            multipliers[p] -= alpha
            bounds[p] = 1 / (1 / bounds[p] + sign * alpha / weight)
            metric += sign * alpha / (1 - sign * alpha * distance) * np.outer(image, image)


@pytest.mark.parametrize(("n_pairs", "weight"), [(1, 1.0), (31, 0.1), (150, 5.0)])
def test_blocked_sweeps_equal_projecting_pair_by_pair(n_pairs, weight):
    rng = np.random.default_rng(n_pairs)
    X, pairs = rng.normal(size=(20, 5)), rng.integers(20, size=(n_pairs, 2))  # some have d = 0
    signs, states = rng.choice([-1.0, 1.0], n_pairs), []
    for sweep in (logdet_sweep, sweep_twin):
        state = np.eye(5), np.where(signs > 0, 2.0, 20.0), np.zeros(n_pairs)
        for _ in range(3):
            sweep(state[0], X, pairs, signs, *state[1:], weight)
        states.append(state)
    for found, expected in zip(*states, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_pair_products_match_numpy():
    rng = np.random.default_rng(0)
    (A, B), pairs = rng.normal(size=(2, 9, 37)), rng.integers(9, size=(50, 2))
    i, j = pairs.T
    np.testing.assert_allclose(pair_products(A, B, pairs), ((A[i] - A[j]) * (B[i] - B[j])).sum(1))

import tracemalloc

import numpy as np
import pytest

from repro.ops._pairs import ranking
from repro.ops._pairs.ranking import ranking_loss
from tests.ops import twins


def problem(n, size, n_pairs, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.integers(n, size=n_pairs)
    pairs = np.column_stack([first, (first + rng.integers(1, n, n_pairs)) % n])
    return rng.standard_normal((n, size)) / size**0.5, pairs, rng


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-10)])
@pytest.mark.parametrize(("n", "size", "n_pairs"), [(3, 1, 1), (101, 7, 150), (37, 400, 20)])
@pytest.mark.parametrize("scale", [1, 10])
@pytest.mark.parametrize("some", [False, True])
def test_the_loss_matches_its_twin(dtype, error, n, size, n_pairs, scale, some, monkeypatch):
    monkeypatch.setattr(ranking, "_BAND_VALUES", 1)
    monkeypatch.setattr(ranking, "_BAND_ROWS", 32)
    Z, pairs, rng = problem(n, size, n_pairs)
    Z = (scale * Z + 100).astype(dtype)
    candidates, weights = np.arange(n), np.ones(n_pairs)
    if some:
        candidates, weights = rng.permutation(n)[: n - n // 3], rng.uniform(0, 2, n_pairs)
    loss, gradient = ranking_loss(Z, pairs, *([candidates, weights] if some else []))
    expected, slopes = twins.ranking_loss(Z, pairs, candidates, weights)
    assert loss == pytest.approx(expected, rel=error)
    assert gradient.dtype == dtype
    np.testing.assert_allclose(gradient, slopes, rtol=0, atol=error * np.abs(slopes).max() + 1e-16)


def test_the_gradient_matches_finite_differences():
    Z, pairs, rng = problem(60, 5, 80)
    step, options = 1e-6 * rng.standard_normal(Z.shape), (np.arange(20, 60), rng.uniform(size=80))
    ahead, behind = (ranking_loss(each, pairs, *options)[0] for each in (Z + step, Z - step))
    gradient = ranking_loss(Z, pairs, *options)[1]
    assert (ahead - behind) / 2 == pytest.approx(np.vdot(gradient, step), rel=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_query_that_matches_every_candidate_costs_nothing(dtype):
    loss, gradient = ranking_loss(np.eye(3, dtype=dtype), np.array([[0, 1], [0, 2]]))
    assert loss == 0
    assert not gradient.any()


def test_it_holds_no_square_array_and_ignores_the_thread_count():
    Z, pairs, _ = problem(6000, 4, 6000)
    several = ranking_loss(Z := Z.astype(np.float32), pairs, n_jobs=3)
    tracemalloc.start()
    one = ranking_loss(Z, pairs, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(Z) ** 2 / 3
    assert all(map(np.array_equal, one, several))

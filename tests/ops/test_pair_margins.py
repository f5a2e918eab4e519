import numpy as np
import pytest

from repro.ops._pairs import margins


@pytest.mark.parametrize("dense", [0, 0.3, 1])
@pytest.mark.parametrize("count", [3, 120])
def test_quadratic_forms_match_numpy(dense, count, monkeypatch):
    monkeypatch.setattr(margins, "BAND", 4)
    monkeypatch.setattr(margins, "_DENSE", dense)
    rng = np.random.default_rng(0)
    X, half = rng.normal(size=(23, 37)), rng.normal(size=(37, 37))
    pairs = rng.permutation(np.column_stack(np.triu_indices(23, 1)))[:count]
    pairs, M = pairs[np.argsort(pairs[:, 1] // 4, kind="stable")], half + half.T
    V = X[pairs[:, 0]] - X[pairs[:, 1]]
    np.testing.assert_allclose(margins.quadratic_forms(X, X @ M, pairs, 2), (V @ M * V).sum(1))


def test_clipped_sum_matches_numpy():
    values = np.random.default_rng(0).normal(size=101)
    assert margins.clipped_sum(values, 0.3, 0.8) == pytest.approx((values + 0.3).clip(0, 0.8).sum())

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from repro.ops import kcr_active_set
from repro.ops._hinges import descent as _hinge_descent
from repro.ops._hinges.form import laplacian_form
from repro.ops._hinges.sums import hinge_pull, hinge_sums
from tests.ops import hinge_twins as twins


def clusters(n, rank=3, seed=0):
    """Classes that overlap enough for some rows' hinges to be active, and not all."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 3, n).astype(np.int32)
    Z = 1.3 * np.eye(3, rank)[y] + 0.25 * rng.normal(size=(n, rank))
    return Z - Z.mean(axis=0), y, rng.random(n) * (rng.random(n) < 0.6)


@pytest.mark.parametrize("n", [1, 2, 33, 800])
@pytest.mark.parametrize("h2", [0.0, 0.6, 1.7])
def test_active_set_equals_its_twin(n, h2):
    Z, y, _ = clusters(n)
    active = kcr_active_set(Z, y, h2)
    assert active.dtype == bool
    np.testing.assert_array_equal(active, twins.active_set(Z, y, h2))
    if n == 800 and h2 == 0.6:
        assert 0 < active.any(axis=1).sum() < n


def test_active_set_leaves_out_hinges_that_are_exactly_at_their_corner():
    rng = np.random.default_rng(0)
    Z, y = rng.integers(0, 3, (60, 2)), rng.integers(0, 2, 60)
    for h2 in (1.0, 2.0, 3.0):
        np.testing.assert_array_equal(kcr_active_set(Z, y, h2), twins.active_set(Z, y, h2))


def test_active_set_ignores_layout_offset_label_type_and_threads():
    Z, y, _ = clusters(1100)
    Z = np.round(Z * 64) / 64
    expected = kcr_active_set(Z, y, 0.6, n_jobs=1)
    for rows in (Z.astype(np.float32), np.asfortranarray(Z), Z + 1.7e9):
        found = kcr_active_set(rows, np.array(["c", "a", "b"])[y], 0.6, n_jobs=2)
        np.testing.assert_array_equal(found, expected)
    assert kcr_active_set(np.zeros((0, 2)), [], 1.0).shape == (0, 0)


@pytest.mark.parametrize(
    ("Z", "y", "h2", "message"),
    [
        ([[np.nan], [1]], [0, 1], 1, "NaN"),
        ([0, 1], [0, 1], 1, "2-dimensional"),
        ([[0], [1]], [0], 1, "one label for each"),
        ([[0], [1]], [0, 1], -1, "h2 must be"),
    ],
)
def test_active_set_checks_its_arguments(Z, y, h2, message):
    with pytest.raises(ValueError, match=message):
        kcr_active_set(Z, y, h2)


@pytest.mark.parametrize("n", [2, 97, 1300])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-11), (np.float32, 2e-5)])
def test_sums_pull_and_form_equal_their_twins(n, dtype, error):
    Z, y, weights = clusters(n)
    own, features = Z.astype(dtype), np.random.default_rng(1).normal(size=(n, 5))

    def close(found, expected):
        np.testing.assert_allclose(found, expected, atol=error * (1 + np.abs(expected).max()))

    for mu in (0, 0.3):
        close(hinge_sums(own, y, 0.6, mu, 1), twins.hinge_sums(Z, y, 0.6, mu))
    duals = twins.signed_duals(Z, y, weights, 0.6, 0.3)
    gradient, similar, dissimilar = hinge_pull(own, y, weights, 0.6, 0.3, 1)
    assert gradient.dtype == dtype
    close(gradient, 2 * twins.laplacian(duals) @ Z)
    close([similar, dissimilar], [duals[duals > 0].sum(), -duals[duals < 0].sum()])
    shrunk = np.where(duals > 0, 0.8 * duals, duals)
    form = laplacian_form(features, own, y, weights, (0.6, 0.3), 0.8, 1)
    close(form, features.T @ twins.laplacian(shrunk) @ features)


def test_threads_do_not_change_a_bit():
    Z, y, weights = clusters(1700)

    def results(n_jobs):
        form = laplacian_form(Z, Z, y, weights, (0.6, 0.3), 1.0, n_jobs)
        pull = hinge_pull(Z, y, weights, 0.6, 0.3, n_jobs)
        return [hinge_sums(Z, y, 0.6, 0.3, n_jobs), *pull, form]

    for one, three in zip(results(1), results(3), strict=True):
        np.testing.assert_array_equal(one, three)


def small_stage():
    features, y, anchor = clusters(30, rank=4)
    offsets = 2.0 - np.bincount(y)[y]
    stage = _hinge_descent.Stage(
        features, y, offsets, 2.0, 0.3, 5.0, anchor, np.eye(4) / 90, 0.01, 1
    )
    return stage, np.append(np.random.default_rng(2).normal(size=8), 0.8)


def test_the_stage_gradient_matches_finite_differences():
    stage, x = small_stage()
    expected = approx_fprime(x, lambda x: _hinge_descent._evaluate(stage, x).value, 1e-7)
    np.testing.assert_allclose(_hinge_descent._evaluate(stage, x).gradient, expected, rtol=1e-4)


def test_the_descent_is_the_same_compiled_and_in_python():
    stage, x = small_stage()
    compiled = _hinge_descent._compiled_descent(stage, x, 1e-3, 200)
    plain = _hinge_descent._descent(stage, x, 1e-3, 200)
    assert compiled[1:] == plain[1:]
    assert compiled[0].value < _hinge_descent._evaluate(stage, x).value
    np.testing.assert_allclose(compiled[0].x, plain[0].x, atol=1e-6)

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repro.ops import kdml_loss_grad, rbf_gram, rff_project
from repro.ops._cholesky import SharedCholesky, solve_once
from repro.ops._pairs.listed import pair_distances, pair_gradient
from repro.ops._products import matmul
from tests.ops import twins

TOLERANCE = {np.float32: 1e-5, np.float64: 1e-10}
both_types = pytest.mark.parametrize("dtype", list(TOLERANCE))


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def assert_close(actual, expected, dtype, scale=1.0):
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE[dtype] * scale)


@both_types
@pytest.mark.parametrize(
    ("n", "m", "d"), [(1, 1, 1), (7, 33, 3), (531, 70, 16), (40, 4100, 5), (1030, 9, 600)]
)
@pytest.mark.parametrize("width", [0, 0.01, 1, 30, 1e6])
def test_gram_matches_its_twin(dtype, n, m, d, width):
    X, Y = normal(n, d, dtype=dtype), normal(m, d, dtype=dtype, seed=1)
    assert_close(rbf_gram(X, Y, width / d), twins.rbf_gram(X, Y, width / d), dtype)


@both_types
def test_symmetric_gram_is_exactly_symmetric_with_a_unit_diagonal(dtype):
    X = normal(1100, 5, dtype=dtype)
    gram = rbf_gram(X, None, 0.3)
    assert_close(gram, twins.rbf_gram(X, X, 0.3), dtype)
    assert np.array_equal(gram, gram.T)
    assert (gram.diagonal() == 1).all()


@both_types
@pytest.mark.parametrize("offset", [3, 30, 1e3, 1e6, 1e25])
def test_gram_keeps_near_rows_accurate_far_from_the_centre(dtype, offset):
    X = normal(90, 8, dtype=dtype)
    X[50:] += dtype(offset)
    assert_close(rbf_gram(X, X.copy(), 0.2), twins.rbf_gram(X, X, 0.2), dtype)


@both_types
@pytest.mark.parametrize("offset", [30, 1e6, 1e25])
@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_gram_of_rows_that_need_no_centring_but_for_a_few(dtype, offset, unit):
    X = normal(200, 40, dtype=dtype)
    X[-3:] += dtype(offset)
    X *= dtype(unit)
    gamma = 0.02 / unit**2
    assert_close(rbf_gram(X, X.copy(), gamma), twins.rbf_gram(X, X, gamma), dtype)


def test_timestamps_keep_their_distance():
    gram = rbf_gram([[1.7e9]], [[0.0], [1.0], [1.7e9 + 5]], 0.01)
    assert np.sqrt(-np.log(gram[0, 2]) / 0.01) == pytest.approx(5)


@both_types
@pytest.mark.parametrize(("n", "d", "q"), [(1, 1, 1), (35, 7, 13), (530, 16, 4100)])
@pytest.mark.parametrize("scale", [1, 10, 100, 1e4])
def test_fourier_features_match_their_twin(dtype, n, d, q, scale):
    X, omega, phase = (
        normal(n, d, dtype=dtype) * dtype(scale),
        normal(d, q, dtype=dtype),
        normal(q, dtype=dtype),
    )
    assert_close(rff_project(X, omega, phase), twins.rff_project(X, omega, phase), dtype)


@pytest.mark.parametrize("angle", [1e7, 1e9, 1e18])
def test_fourier_features_of_huge_angles(angle):
    X, omega, phase = angle * normal(50, 1), np.array([[1.0, 2.0]]), np.zeros(2)
    assert_close(rff_project(X, omega, phase), twins.rff_project(X, omega, phase), np.float64)


@both_types
@pytest.mark.parametrize(("n", "size"), [(2, 1), (37, 3), (513, 50), (1100, 7)])
@pytest.mark.parametrize(("scale", "threshold"), [(0.1, 0), (1, 4), (100, 0)])
def test_loss_matches_its_twin(dtype, n, size, scale, threshold):
    Z, y = normal(n, size, dtype=dtype) * dtype(scale), np.arange(n) % 5 // 2
    loss, gradient = kdml_loss_grad(Z, y, threshold)
    expected, slopes = twins.kdml_loss_grad(Z, y, threshold)
    assert loss == pytest.approx(expected, rel=TOLERANCE[dtype])
    assert_close(gradient, slopes, dtype, np.abs(slopes).max())


def test_loss_of_tight_clusters_far_apart():
    y = np.arange(200) % 4
    Z = (300 * normal(4, 6)[y] + 0.3 * normal(200, 6)).astype(np.float32)
    loss, gradient = kdml_loss_grad(Z, y)
    expected, slopes = twins.kdml_loss_grad(Z, y)
    assert loss == pytest.approx(expected, rel=1e-5)
    assert_close(gradient, slopes, np.float32, np.abs(slopes).max())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(3, 40), st.integers(1, 6), st.floats(0, 5), st.integers(0, 99))
def test_gradient_matches_finite_differences_and_ignores_rigid_motion(n, size, threshold, seed):
    Z, step = normal(n, size, seed=seed), 1e-6 * normal(n, size, seed=seed + 100)
    y = np.random.default_rng(seed).integers(0, 3, n)
    loss, gradient = kdml_loss_grad(Z, y, threshold)
    change = kdml_loss_grad(Z + step, y, threshold)[0] - kdml_loss_grad(Z - step, y, threshold)[0]
    assert change / 2 == pytest.approx(np.vdot(gradient, step), rel=1e-5, abs=1e-13)
    rotation = np.linalg.qr(normal(size, size))[0]
    assert kdml_loss_grad(Z @ rotation + 5, y.astype(str), threshold)[0] == pytest.approx(loss)


def test_loss_holds_no_square_array():
    Z, y = normal(6000, 4, dtype=np.float32), np.arange(6000) % 9
    kdml_loss_grad(Z[:20], y[:20])
    tracemalloc.start()
    kdml_loss_grad(Z, y, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(Z) ** 2 / 3


@both_types
def test_pair_list_matches_its_twin(dtype):
    Z, slopes = normal(60, 9, dtype=dtype), normal(70_000)
    pairs = np.random.default_rng(0).integers(0, 60, (70_000, 2))
    differences = Z[pairs[:, 0]].astype(float) - Z[pairs[:, 1]]
    expected = np.zeros(Z.shape)
    np.add.at(expected, pairs[:, 0], 2 * slopes[:, None] * differences)
    np.add.at(expected, pairs[:, 1], -2 * slopes[:, None] * differences)
    np.testing.assert_allclose(
        pair_distances(Z, pairs), (differences**2).sum(1), rtol=TOLERANCE[dtype]
    )
    assert_close(pair_gradient(Z, pairs, slopes), expected, dtype, np.abs(expected).max())


@pytest.mark.parametrize("n", [1, 90, 700])
def test_shared_cholesky_solves_and_still_multiplies(n):
    S, B = twins.rbf_gram(*[normal(n, 4)] * 2, 0.3), normal(n, 5)
    shared = SharedCholesky(S.copy(), 2)
    for shift in (0.5, 1e-3):
        np.testing.assert_allclose(
            shared.solve(B, shift), np.linalg.solve(S + shift * np.eye(n), B), atol=1e-6
        )
        np.testing.assert_allclose(shared.multiply(B), S @ B, atol=1e-10)


@both_types
def test_a_single_solve_matches_numpy_and_leaves_its_arguments(dtype):
    S, B = twins.rbf_gram(*[normal(90, 4)] * 2, 0.3).astype(dtype), normal(90, 5, dtype=dtype)
    shifts, before = np.linspace(0.5, 2, 90), (S.copy(), B.copy())
    expected = np.linalg.solve(S + np.diag(shifts), B)
    np.testing.assert_allclose(solve_once(S, shifts, B), expected, atol=200 * np.finfo(dtype).eps)
    assert all(map(np.array_equal, (S, B), before))
    with pytest.raises(np.linalg.LinAlgError):
        solve_once(S, -1.0, B)


@both_types
def test_results_do_not_depend_on_the_thread_count(dtype):
    X, omega, y = normal(1300, 40, dtype=dtype), normal(40, 700, dtype=dtype), np.arange(1300) % 7
    pairs = np.random.default_rng(0).integers(0, 1300, (70_000, 2))

    def results(n_jobs):
        return [
            rbf_gram(X, None, 0.02, n_jobs=n_jobs),
            rbf_gram(X, X[:600], 0.02, n_jobs=n_jobs),
            rff_project(X, omega, omega[0], n_jobs=n_jobs),
            *kdml_loss_grad(X / 9, y, n_jobs=n_jobs),
            pair_gradient(X, pairs, np.ones(len(pairs)), n_jobs),
            matmul(X, omega, n_jobs),
        ]

    for one, several in zip(results(1), results(3), strict=True):
        assert np.array_equal(one, several)


def test_awkward_arrays_are_converted_and_left_alone():
    pixels = np.random.default_rng(0).integers(0, 256, (30, 12), dtype=np.uint8)
    frozen = pixels.astype(float)
    frozen.flags.writeable = False
    for X in (pixels, frozen, np.asfortranarray(frozen), np.repeat(frozen, 2, axis=1)[:, ::2]):
        assert_close(rbf_gram(X, X, 1e-5), twins.rbf_gram(pixels, pixels, 1e-5), np.float64)
    assert rbf_gram(frozen[:0], frozen, 1).shape == (0, 30)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: rbf_gram(X, X[:, :2], 1), "columns"),
        (lambda X: rbf_gram(X, X, -1), "gamma"),
        (lambda X: rbf_gram(X, X * np.nan, 1), "Y contains NaN"),
        (lambda X: rbf_gram(X[0], X, 1), "2-dimensional"),
        (lambda X: rbf_gram(X, X, 1, n_jobs=0), "n_jobs"),
        (lambda X: rff_project(X, X, X[0]), "omega has 4 rows"),
        (lambda X: rff_project(X, X.T, X[0]), "phase"),
        (lambda X: kdml_loss_grad(X, [0, 1]), "one label for each"),
        (lambda X: kdml_loss_grad(X * np.inf, [0, 1, 0, 1]), "infinity"),
        (lambda X: kdml_loss_grad(X.astype(str), [0, 1, 0, 1]), "real numbers"),
    ],
)
def test_bad_arguments_name_their_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(normal(4, 3))

"""The parts of the default's regressions, against independent implementations."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from repro.core.auto.factors import pooled, screened, with_factor
from repro.core.auto.gradients import gradient_factor
from repro.core.auto.ridge import ExactRidge, ridge_on
from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import Kernel
from repro.core.kdml.workspace import Basis

rng = np.random.default_rng(0)
X, queries = rng.standard_normal((2, 50, 4))
wanted, weights = np.sin(X[:, :2] * X[:, 2:]), rng.uniform(0.5, 1.5, 50)
FACTORS = [None, np.array([1, 0.5, 2, 0.1]), rng.standard_normal((4, 3))]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "norm"), [("exponential", "euclidean"), ("laplacian", "cityblock")]
)
def test_a_laplace_kernel_equals_its_twin_near_and_far(name, norm, dtype):
    rows = np.random.default_rng(1).standard_normal((600, 7)).astype(dtype)
    rows[1], rows[2], rows[3] = rows[0], rows[0] + 1e-4, 1e25
    found = Kernel(name, 0.3).against(rows, dtype)(rows[:300], 2)
    expected = np.exp(-0.3 * cdist(rows[:300], rows, norm))
    np.testing.assert_allclose(found, expected, atol=1e-5 if dtype == "float32" else 1e-11)


def test_the_exponential_kernel_takes_sparse_rows():
    rows = sparse.csr_matrix(X * (X > 0))
    found = Kernel("exponential", 0.3).against(rows, "float64")(rows, 1)
    np.testing.assert_allclose(found, np.exp(-0.3 * cdist(*[rows.toarray()] * 2)), atol=1e-7)


def test_weighted_predictions_are_those_of_kernel_ridge():
    ridge = ExactRidge(X, Basis(Kernel("rbf", 0.3)), weights, 1)
    coef, fitted = ridge.solve(wanted.__getitem__, 0.1, slice(None))
    peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.3).fit(X, wanted, weights)
    found = fitted, ridge.map.project(queries, coef, 1)
    np.testing.assert_allclose(found, [peer.predict(X), peer.predict(queries)], atol=1e-9)


@pytest.mark.parametrize(("representation", "width"), [("nystroem", 20), ("rff", 20), ("rff", 80)])
def test_a_regression_on_features_is_a_linear_ridge_regression(representation, width):
    shares, basis = weights / weights.mean(), Basis(Kernel("rbf", 0.3), representation, width)
    ridge = ridge_on(X, basis, shares, 1)
    found = ridge.solve(wanted.__getitem__, 0.1, slice(None))[1]
    features = ridge.map.project(X, None, 1)
    if representation == "nystroem":
        own = rbf_kernel(ridge.map.landmarks, gamma=0.3)
        features = features @ np.linalg.inv(np.linalg.cholesky(own)).T
    primal = width < len(X)
    scale = np.average(np.sum(features**2, axis=1), weights=shares) if primal else 1
    expected = (
        Ridge(0.1 * scale, fit_intercept=primal).fit(features, wanted, shares).predict(features)
    )
    np.testing.assert_allclose(found - found.mean(0), expected - expected.mean(0), atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("factor", FACTORS)
def test_the_next_metric_is_the_outer_product_of_the_gradients(factor, form):
    inputs, kernel = InputMap(factor=factor), Kernel("exponential", 0.3)

    ridge = ExactRidge(form(X), Basis(kernel, inputs=inputs), None, 1)
    coef = ridge.solve(wanted.__getitem__, 0.1, slice(None))[0]

    def predict(at):
        return ridge.map.project(form(at), coef, 1)

    # A central difference cancels each row's own cusp.
    moves = [predict(X + step) - predict(X - step) for step in 1e-3 * np.eye(4)]
    expected = np.einsum("aik,bik->ab", moves, moves)
    full, diagonal = (
        gradient_factor(form(X), inputs, ridge.gram, coef, None, each, 1)
        for each in ("full", "diagonal")
    )
    np.testing.assert_allclose(
        full @ full.T / np.sum(full**2), expected / expected.trace(), atol=1e-3
    )
    np.testing.assert_allclose(
        diagonal**2 / np.sum(diagonal**2), expected.diagonal() / expected.trace(), atol=1e-3
    )


def test_pooled_factors_add_their_metrics():
    factors = list(rng.standard_normal((3, 4, 4)))
    found, expected = pooled(factors, 1), sum(each @ each.T for each in factors)
    np.testing.assert_allclose(
        found @ found.T / np.sum(found**2), expected / expected.trace(), atol=1e-8
    )


@pytest.mark.parametrize("factor", [*FACTORS[1:], np.zeros(4)])
def test_a_metric_keeps_the_spread(factor):
    assert with_factor(UNMAPPED, factor, X)(X).var(axis=0).sum() == pytest.approx(
        X.var(axis=0).sum()
    )


def test_roots_of_sparse_rows_equal_those_of_dense_ones():
    rows = X * (X > 0.3) - (X < -1)
    found = InputMap(True, factor=FACTORS[1])(sparse.csr_matrix(rows))
    np.testing.assert_allclose(found.toarray(), np.sign(rows) * abs(rows) ** 0.5 * FACTORS[1])


def test_screening_finds_a_column_that_no_line_fits_in_any_units():
    rows = np.random.default_rng(0).standard_normal((300, 30)) * np.geomspace(1e-3, 1e3, 30)
    heights = rows[:, [4]] ** 2
    found = screened(rows, heights - heights.mean(), None) ** 2 * rows.var(axis=0)
    assert found[4] > 5 * np.delete(found, 4).max()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_screening_gives_no_weight_to_a_column_that_varies_only_by_rounding(dtype):
    rows = np.random.default_rng(0).standard_normal((300, 4)).astype(dtype)
    rows[:, 2:] = -0.0408589
    rows[::2, 3] = np.nextafter(rows[0, 3], 1)
    factor = screened(rows, rows[:, :1] - rows[:, 0].mean(), None)
    assert factor[0] > factor[1] > factor[2] == factor[3] == 0

"""Both solvers against independent optima."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

from repro import KCR
from tests.core.kcr_sdp import hinge_loss, solve_sdp

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
CASES = json.loads((Path(__file__).parents[1] / "core" / "kcr_oracle.json").read_text())["cases"]


def lower_bound(model):
    return model.objective_ * (1 - model.duality_gap_)


def check_both_solvers(X, y, optimum, **settings):
    model = KCR(**settings, tol=1e-4).fit(X, y)
    assert model.duality_gap_ <= 1e-4
    assert optimum * (1 - 1e-6) <= model.objective_ <= optimum * (1 + 2e-4)
    slides = KCR(**settings, solver="subgradient", max_iter=2000).fit(X, y)
    assert optimum * (1 - 1e-6) <= slides.objective_ <= optimum * 1.01
    with pytest.warns(ConvergenceWarning):
        early = KCR(**settings, tol=1e-4, max_iter=15).fit(X, y)
    for fitted in (model, slides, early):
        assert lower_bound(fitted) <= optimum * (1 + 1e-12)
    return model


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_recorded_optima(case):
    settings = {"kernel": case["kernel"], "gamma": case["gamma"] or "auto", "alpha": case["lambda"]}
    model = check_both_solvers(case["X"], case["y"], case["objective"], **settings)
    assert model.bandwidth_**2 == pytest.approx(case["h_tilde"], abs=5e-3)
    assert model.n_components_ == case["rank"]


# Clarabel may stop short of its own 1e-8. The checks need 1e-6, and fail if it misses that.
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(6))
def test_random_cases_solved_by_cvxpy(seed):
    pytest.importorskip("cvxpy")
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(16) % (2 + seed % 3))
    X = rng.normal(size=(16, 3)) + 1.5 * rng.normal(size=(4, 3))[y]
    kernel, alpha = ("rbf", "linear")[seed % 2], (0.1, 0.5, 2.0)[seed // 2]
    gram = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.3)
    optimum = solve_sdp(gram, y, alpha, solver="CLARABEL")
    check_both_solvers(X, y, optimum, kernel=kernel, gamma=0.3, alpha=alpha)


def noisy(n):
    return make_classification(n, 6, n_informative=4, n_classes=3, flip_y=0.05, random_state=0)


@pytest.mark.parametrize("solver", ["lowrank", "subgradient"])
def test_the_objective_is_that_of_the_fitted_functions(solver):
    X, y = noisy(50)
    model = KCR(gamma=0.1, solver=solver, max_iter=400).fit(X, y)
    gram = pairwise_kernels(model.feature_map_.landmarks, metric="rbf", gamma=0.1)
    penalty = model.alpha_ * np.trace(model.coefficients_.T @ gram @ model.coefficients_)
    loss = hinge_loss(model.transform(X), y, model.bandwidth_**2)
    assert model.objective_ == pytest.approx(loss + penalty, rel=1e-8)
    np.testing.assert_allclose(model.coefficients_.sum(axis=0), 0, atol=1e-6)  # the slides' C1 = 0


def test_the_loss_bounds_the_leave_one_out_errors():
    X, y = noisy(80)
    model = KCR(alpha=0.5).fit(X, y)
    Z, same = model.embedding_, y[:, None] == y
    inside = np.linalg.norm(Z[:, None] - Z, axis=2) <= model.bandwidth_
    errors = np.sum(inside & same, axis=1) - 1 <= np.sum(inside & ~same, axis=1)
    assert errors.sum() <= hinge_loss(Z, y, model.bandwidth_**2) + 1e-9


def test_the_rank_grows_past_the_number_of_classes():
    X, y = noisy(200)
    model = KCR(gamma=0.05, alpha=2.0).fit(X, y > 0)
    assert model.n_components_ > 4
    assert model.duality_gap_ <= 1e-2


def test_float32_and_threads_agree_with_float64():
    X, y = noisy(1100)
    settings = {"representation": "nystroem", "n_features": 30, "random_state": 0}
    single, threaded = (KCR(**settings, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    double = KCR(**settings, tol=2e-3, n_jobs=1).fit(X, y)
    assert (single.coefficients_.dtype, double.coefficients_.dtype) == (np.float32, np.float64)
    np.testing.assert_array_equal(single.coefficients_, threaded.coefficients_)
    assert lower_bound(single) <= double.objective_
    assert lower_bound(double) <= single.objective_


def test_a_warm_start_reaches_the_same_optimum_sooner():
    X, y = noisy(200)
    cold = KCR(alpha=8.0).fit(X, y)
    warm = KCR(alpha=10.0, warm_start=True).fit(X, y).set_params(alpha=8.0).fit(X, y)
    assert warm.objective_ == pytest.approx(cold.objective_, rel=1e-2)
    assert warm.n_iter_ < cold.n_iter_
    assert warm.fit(X[:150], y[:150]).duality_gap_ <= 1e-2
    assert warm.fit(X[:, :4], y).n_features_in_ == 4


@pytest.mark.parametrize("solver", ["lowrank", "subgradient"])
def test_a_huge_alpha_warns_of_collapse_and_predicts_the_largest_class(solver):
    X, y = noisy(40)
    with pytest.warns(UserWarning, match="collapsed"):
        model = KCR(alpha=1e5, solver=solver, max_iter=200).fit(X, y > 0)
    assert model.predict(X).all()

"""The start on one point for each class, and what it does for a fit's precision."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from repro import precision_at_k
from repro.core.kdml import recipe
from repro.core.kdml.placing import class_objective
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.problem import Problem
from repro.experiments.methods.shared_fits import SharedFits, metric_change
from repro.ops import kdml_loss_grad

BOUNDED = ["shn", "sfn", "vnd", "ldd"]


@pytest.mark.parametrize("name", BOUNDED)
def test_on_collapsed_classes_it_is_the_whole_objective_and_its_gradient_is_right(name):
    rng, sizes, penalty = np.random.default_rng(0), np.array([3, 5, 8, 2]), REGULARIZERS[name]
    means, root, mixture = (rng.standard_normal(shape) for shape in ((4, 3), (3, 3), (3, 2)))
    problem, gram, y = Problem(None, None, penalty, 0.01), root.T @ root, np.repeat(range(4), sizes)
    height = class_objective(problem, sizes, means, np.zeros((3, 3)), gram)(mixture[None])[0]
    whole = kdml_loss_grad(means[y] @ mixture, y)[0]
    whole += 0.01 * penalty.penalty(mixture.T @ gram @ mixture)[0]
    assert height == pytest.approx(whole - np.log(2) / 2 - 0.02 * penalty.least)
    objective = class_objective(problem, sizes, means, root @ root.T, gram)
    numeric = approx_fprime(mixture.ravel(), lambda at: objective(at.reshape(1, 3, 2))[0])
    np.testing.assert_allclose(objective(mixture[None])[1].ravel(), numeric, atol=1e-5)


def related_classes():
    """Thirty classes in six families, in so many columns that each can shrink to a point."""
    rng, y = np.random.default_rng(0), np.arange(3200) % 30
    centres = rng.standard_normal((6, 80))[np.arange(30) % 6] + 0.6 * rng.standard_normal((30, 80))
    X = (centres[y] + 2 * rng.standard_normal((3200, 80))).astype(np.float32)
    return X[:1200], y[:1200], X[1200:], y[1200:]


@pytest.mark.parametrize(("name", "size"), [("shn", 30), ("ldd", 35), ("vnd", 10)])
def test_a_converged_fit_has_the_precision_of_a_far_longer_one_from_elsewhere(
    name, size, monkeypatch
):
    X, y, queries, truth = related_classes()

    def fitted(**settings):
        fits = SharedFits(X, y, queries, "rtr")
        settings |= {"alpha": 1e-8, "n_components": size, "max_iter": 400}
        fit = fits.fit(REGULARIZERS[name], settings)
        train, tested = fits.embedded(fit)[:2]
        scores = precision_at_k(tested, truth, train, y), precision_at_k(tested, truth)
        return fit.solution, fit.solution.objective - fit.problem.floor, scores

    solution, height, scores = fitted()
    monkeypatch.setattr(recipe, "_can_place", lambda *_: False)
    longer, least, settled = fitted(tol=0)
    assert solution.converged
    assert solution.n_iter < longer.n_iter / 3
    assert height < 1.005 * least
    if size >= 29:  # with fewer functions, the minimum is not the only one
        assert scores == pytest.approx(settled, abs=0.004)


def test_the_change_of_a_metric_ignores_turns_and_scale():
    rng = np.random.default_rng(0)
    before, after = rng.standard_normal((2, 1, 6, 3))
    first, second = (each[0] @ each[0].T for each in (before, after))
    expected = np.linalg.norm(first / np.linalg.norm(first) - second / np.linalg.norm(second))
    turn = 3 * np.linalg.qr(rng.standard_normal((3, 3)))[0]
    assert metric_change(before, after @ turn) == pytest.approx(expected)


@pytest.mark.parametrize(("representation", "noise"), [("rtr", 1e-6), ("rtr", 1e-3), ("rff", 1e-6)])
def test_ldd_ends_as_low_with_near_copies_as_with_exact_ones(representation, noise):
    def height(noise):
        X, y, queries, _ = related_classes()
        X[:30] = X[30:60] * (1 + noise * np.random.default_rng(1).standard_normal((30, 80)))
        y[0] = y[1]  # one of them under another label
        settings = {"alpha": 1e-7, "n_components": 60, "max_iter": 300, "n_features": 3000}
        fit = SharedFits(X, y, queries, representation).fit(REGULARIZERS["ldd"], settings)
        assert fit.solution.converged
        refreshed = fit.workspace.space.refreshed(fit.solution.functions)
        return fit.problem.objective(refreshed)[0] - fit.problem.floor

    assert height(noise) == pytest.approx(height(0), rel=0.002)


def test_dpp_from_a_regression_has_no_spare_functions_to_stall_it():
    fits = SharedFits(*related_classes()[:3], "rtr")
    settings = {"alpha": 1e-10, "n_components": 40, "init": "regression", "max_iter": 10, "tol": 0}
    solution = fits.fit(REGULARIZERS["dpp"], settings).solution
    assert (solution.n_iter, solution.functions.shape[2]) == (10, 29)

"""The preconditioner that knows the classes, the stopping test, and paths."""

import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, make_circles
from sklearn.exceptions import ConvergenceWarning

from repro import KDML, precision_at_k
from repro.core.features.kernels import Kernel
from repro.core.kdml.fit import Fitter
from repro.core.kdml.paths import outwards
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.workspace import Basis, Workspace
from repro.core.regularizers import REGULARIZERS
from repro.core.targets.classes import Classes
from repro.ops import kdml_loss_grad
from repro.ops._cholesky import SharedCholesky
from tests.ops import twins

DIGITS, LABELS = load_digits(return_X_y=True)
PAPER = {"threshold": 0.0, "normalize": False, "gamma": 5e-4}
LEAST = {"shn": 0, "sfn": 0, "vnd": -1, "ldd": 1}
rng = np.random.default_rng(0)
y = rng.permutation(np.repeat([0, 3, 4, 9], [25, 10, 4, 1]))
X = rng.standard_normal((40, 4))
X[0] = X[np.argmax(y != y[0])]  # a copy under another label


def hessian(slack):
    same = y[:, None] == y
    sizes = same.sum(axis=1)
    h = sizes / same.sum()
    return np.diag(h + slack / len(y)) - same * h / sizes


def test_the_classes_curvature_is_the_losss_where_they_lie_far_apart():
    Z, step = 10.0 * y[:, None], 1e-4 * rng.standard_normal((40, 1))
    groups, stiffness = Classes(y).curvature()
    means = np.array([step[groups == group].mean() for group in groups])
    # It takes a class of n rows to have n²/2 pairs.
    scale = np.sum(np.bincount(y) ** 2) / np.sum(np.bincount(y) * (np.bincount(y) - 1))
    expected = scale * stiffness[groups] * (step[:, 0] - means)
    np.testing.assert_allclose(kdml_loss_grad(Z + step, y)[1][:, 0], expected, atol=1e-11)


@pytest.mark.parametrize(
    ("representation", "width"), [("rtr", 0), ("rff", 20), ("rff", 90), ("nystroem", 20)]
)
def test_the_preconditioner_inverts_that_curvature_in_every_space(representation, width):
    workspace = Workspace(X, Classes(y), Basis(Kernel("rbf", 0.3), representation, width), 1)
    space, slopes = workspace.space, rng.standard_normal((40, 3))
    slopes -= slopes.mean(axis=0)
    features = space.map.project(X, None, 1)
    if len(space.zeros(1)) == 1:  # a primal space whitens and centres them
        features = space.values(np.eye(features.shape[1])[None])
        features -= features.mean(axis=0)
    gram = features if representation == "rtr" else features @ features.T
    expected = gram @ np.linalg.solve(hessian(0.003) @ gram + 1e-4 * np.eye(40), slopes / 40)
    solve = space.grouped(workspace.curvature, 1e-4)(1.0)
    found = space.values(space.refreshed(workspace.regress(slopes.__getitem__, solve)))
    np.testing.assert_allclose(found - found.mean(0), expected - expected.mean(0), atol=1e-7)


def test_float32_resolves_the_loss_just_above_its_floor():
    labels = np.repeat([0, 1, 2], [900, 200, 100])
    Z = (3 * np.eye(8)[labels] + 1e-3 * rng.standard_normal((1200, 8))).astype("f")
    (term,) = Classes(labels).loss(0.0, None)
    found, expected = term.evaluate(Z, 1), twins.kdml_loss_grad(Z.astype(float), labels, 0.0)
    assert abs(found[0] - expected[0]) < 0.01 * (expected[0] - np.log(2) / 2) < 1e-7
    assert np.linalg.norm(found[1] - expected[1]) < 1e-3 * np.linalg.norm(expected[1])


@pytest.mark.parametrize("regularizer", LEAST)
@pytest.mark.parametrize(
    "settings",
    [{}, {"n_components": 4}, {"threshold": 4.0}, {"representation": "nystroem", "n_features": 80}],
    ids=str,
)
def test_a_default_fit_stops_within_a_percent_above_the_floor(regularizer, settings):
    kept = np.flatnonzero(np.arange(700) % 10 >= LABELS[:700])  # classes of 7 to 70 rows
    alpha = 10.0 ** np.mean(REGULARIZERS[regularizer].alpha_range)
    model = KDML(**{"n_components": 16, **PAPER, **settings}, regularizer=regularizer, alpha=alpha)
    with warnings.catch_warnings(action="error"):
        model.fit(DIGITS[kept], LABELS[kept])
    floor = np.logaddexp(0, -model.threshold) / 2 + alpha * model.n_components * LEAST[regularizer]
    height = model.objective_ - floor
    assert model.converged_
    assert model.n_iter_ < 200
    model.set_params(tol=1e-7, warm_start=True).fit(DIGITS[kept], LABELS[kept])
    assert 0 < height <= 1.01 * (model.objective_ - floor)


@pytest.mark.parametrize(("regularizer", "alpha"), [("ldd", 1e-7), ("vnd", 1e-3)])
def test_spare_functions_on_a_kernel_of_low_rank_reach_the_minimum(regularizer, alpha, monkeypatch):
    rings, labels = make_circles(1050, noise=0.05, factor=0.5, random_state=0)
    model = KDML(6, regularizer=regularizer, alpha=alpha, **PAPER | {"gamma": 0.5}).fit(
        rings, labels
    )
    monkeypatch.setattr("repro.core.kdml.workspace.working_dtype", lambda _: "float64")
    # These landmarks span the kernel, and their orthonormal basis has no null space.
    spanned = clone(model).set_params(representation="nystroem", n_features=1050, tol=1e-6)
    floor = np.log(2) / 2 + 6 * alpha * LEAST[regularizer]
    height = spanned.fit(rings, labels).objective_ - floor
    assert model.objective_ - floor == pytest.approx(height, rel=0.01)


@pytest.mark.parametrize("alpha", ["auto", 1e-6])
def test_a_fit_that_stops_short_says_so(alpha):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model = KDML(alpha=alpha, max_iter=1, tol=1e-12).fit(X, y)
    assert model.converged_ is False


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings", [{}, *({"regularizer": name, "max_iter": 2} for name in (None, "dpp", "angle"))]
)
def test_a_fit_that_is_meant_to_be_short_is_silent(settings):
    assert KDML(**settings).fit(DIGITS[:60], LABELS[:60]).converged_ is False


def test_a_heavy_angle_does_not_hold_the_fit_back():
    def precision(alpha):
        model = KDML(9, regularizer="angle", alpha=alpha, max_iter=30, **PAPER)
        Z = model.fit(DIGITS[:400], LABELS[:400]).transform(DIGITS[:900])
        return precision_at_k(Z[400:], LABELS[400:900], Z[:400], LABELS[:400])

    assert precision(0.1) > precision(1e-6) - 0.02


def test_a_path_shares_one_factor_and_reaches_the_cold_minima_sooner(monkeypatch):
    rows, target, basis = DIGITS[:300], Classes(LABELS[:300]), Basis(Kernel("rbf", 5e-4))
    first = Recipe(REGULARIZERS["vnd"], None, 12, threshold=0.0, max_iter=200)
    recipes = [replace(first, alpha=alpha) for alpha in outwards(np.logspace(-9, -7, 5))]
    recipes += [replace(recipes[0], size=size) for size in (20, 9)]
    cold = [Fitter(rows, target, 1).fit(basis, recipe) for recipe in recipes]
    shifts, factor, fitter = set(), SharedCholesky.factor, Fitter(rows, target, 1)
    monkeypatch.setattr(
        SharedCholesky, "factor", lambda self, s: shifts.add(s.tobytes()) or factor(self, s)
    )
    warm = [fitter.fit(basis, recipe) for recipe in recipes]
    assert len(shifts) == 1
    for ours, alone in zip(warm, cold, strict=True):
        heights = (fit.solution.objective - fit.problem.floor for fit in (ours, alone))
        assert next(heights) == pytest.approx(next(heights), rel=0.01)
        assert ours.solution.functions.shape == alone.solution.functions.shape
    spent = [sum(fit.solution.n_iter for fit in fits[1:]) for fits in (warm, cold)]
    assert spent[0] < 0.6 * spent[1]


def test_a_path_does_not_start_from_a_collapse():
    rows, target, basis = DIGITS[:150], Classes(LABELS[:150]), Basis(Kernel("rbf", 5e-4))
    recipe, fitter = (
        Recipe(REGULARIZERS["shn"], 1e-3, 9, 0.0, max_iter=200),
        Fitter(rows, target, 1),
    )
    assert np.ptp(fitter.fit(basis, replace(recipe, alpha=0.1)).solution.functions[1]) < 0.05
    expected = Fitter(rows, target, 1).fit(basis, recipe).solution.objective
    assert fitter.fit(basis, recipe).solution.objective == pytest.approx(expected, rel=1e-3)


def test_an_exact_fit_holds_one_gram_matrix():
    labels = np.arange(4000) % 8
    rows = np.eye(8, dtype="f")[labels] + rng.random((4000, 8), "f")
    model = KDML(7, alpha=1e-7, tol=0.05, **PAPER | {"gamma": 1.0}).fit(rows[:1100], labels[:1100])
    tracemalloc.start()
    model.fit(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 4 * 4000**2

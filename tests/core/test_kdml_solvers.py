import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from sklearn.datasets import load_digits

from repro import KDML
from repro.core.features.copies import Copies, merge_near_copies
from repro.core.features.kernels import Kernel
from repro.core.kdml.recipe import Recipe, prepare
from repro.core.kdml.workspace import Basis, Workspace, choose_representation
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.admm import _State
from repro.core.solvers.lbfgs import pairing
from repro.core.targets import classes
from repro.core.targets.classes import Classes
from repro.core.targets.losses import pair_loss
from repro.core.targets.pairs import Pairs
from repro.ops import kdml_loss_grad
from repro.ops._products import row_products
from repro.ops._threads import blas_threads
from tests.ops import twins

rng = np.random.default_rng(0)
y = np.arange(30, dtype=np.int32) % 3
X = rng.standard_normal((30, 4)) + np.eye(4)[y]
PAPER = {"threshold": 0.0, "normalize": False, "gamma": 0.3}


def plain_objective(features, regularizer, threshold):
    def objective(flat):
        W = flat.reshape(-1, 3)
        loss, slopes = twins.kdml_loss_grad(features @ W, y, threshold)
        penalty, slope = REGULARIZERS[regularizer].penalty(W.T @ W)
        return loss + 1e-3 * penalty, (features.T @ slopes + 2e-3 * W @ slope).ravel()

    return objective


@blas_threads(1)
def least_value(objective, starts):
    """SciPy's best over several starts, since there are local minima."""
    options = {"ftol": 1e-13, "gtol": 1e-9}
    return min(
        minimize(objective, x, jac=True, method="L-BFGS-B", options=options).fun for x in starts
    )


@pytest.mark.parametrize(
    ("representation", "width"), [("rtr", 0), ("rff", 20), ("rff", 90), ("nystroem", 20)]
)
@pytest.mark.parametrize("regularizer", [None, *REGULARIZERS])
def test_objective_gradient_matches_finite_differences(representation, width, regularizer):
    workspace = Workspace(X, Classes(y), Basis(Kernel("rbf", 0.3), representation, width), 1)
    problem, _ = prepare(workspace, Recipe(REGULARIZERS.get(regularizer), 0.05, 3, 1.0))
    draw = np.random.default_rng(1).standard_normal
    point, step = (
        workspace.space.functions(draw((workspace.space.map.width, 3)) * size)
        for size in (0.3, 1e-6)
    )
    change = (problem.objective(point + step)[0] - problem.objective(point - step)[0]) / 2
    assert change == pytest.approx(pairing(problem.objective(point)[1], step), rel=1e-5)


@pytest.mark.parametrize("regularizer", ["shn", "sfn", "vnd", "ldd"])
@pytest.mark.parametrize("threshold", [0.0, 2.0])
@blas_threads(1)
def test_lbfgs_reaches_an_independent_optimum(regularizer, threshold):
    features = np.linalg.cholesky(twins.rbf_gram(X, X, 0.3))
    starts = np.random.default_rng(2).standard_normal((6, 90)) / 3
    best = least_value(plain_objective(features, regularizer, threshold), starts)
    model = KDML(
        3,
        regularizer=regularizer,
        alpha=1e-3,
        tol=1e-9,
        max_iter=999,
        **PAPER | {"threshold": threshold},
    )
    assert model.fit(X, y).objective_ == pytest.approx(best, rel=1e-5)
    G = model.coefficients_.T @ twins.rbf_gram(X, X, 0.3) @ model.coefficients_
    recomputed = twins.kdml_loss_grad(model.transform(X), y, threshold)[0]
    assert model.objective_ == pytest.approx(
        recomputed + 1e-3 * REGULARIZERS[regularizer].penalty(G)[0]
    )


@pytest.mark.parametrize("regularizer", ["shn", "sfn", "vnd", "ldd"])
def test_more_features_than_rows_reach_the_optimum_over_all_coefficients(regularizer):
    model = KDML(3, regularizer=regularizer, alpha=1e-3, representation="rff", n_features=90)
    model.set_params(tol=1e-9, max_iter=999, **PAPER).fit(X, y)
    features = model.feature_map_.project(X, None, 1)
    objective = plain_objective(features, regularizer, 0.0)
    best = least_value(objective, np.random.default_rng(2).standard_normal((6, 270)) / 5)
    assert objective(model.coefficients_.ravel())[0] == pytest.approx(best, rel=1e-5)
    np.testing.assert_allclose(model.gram_, model.coefficients_.T @ model.coefficients_, atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_copies_of_a_row_share_their_mean(form):
    draw = np.random.default_rng(5)
    rows, values = draw.integers(0, 2, (40, 4)).astype(float), draw.standard_normal((40, 3))
    expected = [values[(rows == row).all(axis=1)].mean(axis=0) for row in rows]
    np.testing.assert_allclose(Copies(form(rows)).averaged(values), expected)


def test_near_copies_become_exact_ones():
    rows = np.random.default_rng(5).standard_normal((150, 20))
    rows[70], rows[140], rows[141] = rows[1], rows[2] + 2e-3, rows[2] + 4e-3  # the last is a chain
    gram = np.exp(-np.square(rows[:, None] - rows).sum(axis=2) / 40).astype(np.float32)
    expected, merged = np.arange(150), gram.copy()
    expected[[70, 140, 141]] = 1, 2, 140
    np.testing.assert_array_equal(merge_near_copies(merged), expected)
    np.testing.assert_array_equal(merged, gram[np.ix_(expected, expected)])


@pytest.mark.parametrize("kernel", ["cubic, with an outlier", "indefinite"])
def test_distinct_rows_are_not_merged(kernel):
    rows = np.random.default_rng(5).standard_normal((150, 20))
    rows[0] *= 100 if "outlier" in kernel else 1
    gram = (rows @ rows.T + 1) ** 3 if "cubic" in kernel else 1 + np.abs(rows[:, :1] - rows[:, 0])
    np.testing.assert_array_equal(merge_near_copies(gram.astype(np.float32)), np.arange(150))


def test_ldd_keeps_out_of_the_null_space_of_repeated_rows():
    digits, labels = load_digits(return_X_y=True)
    rows, labels = np.r_[digits[:1000], digits[:20]], np.r_[labels[:1000], (labels[:20] + 1) % 10]
    model = KDML(30, regularizer="ldd", alpha=1e-7, max_iter=60, tol=0, **PAPER | {"gamma": 1e-3})
    coef = model.fit(rows, labels).coefficients_
    assert np.linalg.norm(coef[:20] - coef[1000:]) < 0.05 * np.linalg.norm(coef)


def test_row_products_match_numpy_across_tiles():
    A = np.random.default_rng(4).standard_normal((1100, 7))
    np.testing.assert_allclose(row_products(A, 2), A @ A.T, atol=1e-12)


def test_auto_leaves_admm_room_for_its_factor(monkeypatch):
    monkeypatch.setattr("repro.core.kdml.workspace.memory_limit", lambda: 4e9)
    chosen = [choose_representation("auto", 10_000, solver) for solver in ("lbfgs", "admm")]
    assert chosen == ["rtr", "nystroem"]


@pytest.mark.parametrize("representation", ["rtr", "rff"])
@pytest.mark.parametrize("regularizer", ["sfn", "vnd", "ldd"])
@pytest.mark.parametrize("alpha", [1e-8, 1.5e-3, 1.0])
def test_admm_ends_within_a_percent_of_lbfgs_above_the_floor(representation, regularizer, alpha):
    digits, labels = (part[:120] for part in load_digits(return_X_y=True))
    model = KDML(
        8, regularizer=regularizer, alpha=alpha, representation=representation, n_features=100
    )
    model.set_params(**PAPER | {"gamma": 5e-4})
    floor = np.log(2) / 2 + 8 * alpha * {"sfn": 0, "vnd": -1, "ldd": 1}[regularizer]
    expected = model.fit(digits, labels).objective_ - floor
    found = model.set_params(solver="admm").fit(digits, labels).objective_ - floor
    assert found == pytest.approx(expected, rel=0.01)


def test_admm_v_step_solves_its_linear_system():
    workspace = Workspace(X, Classes(y), Basis(Kernel("rbf", 0.3), "rff", 12), 1)
    problem, start = prepare(workspace, Recipe(REGULARIZERS["vnd"], 0.01, 3, 0.0))
    state = _State(problem, 2 * start)
    state.advance()
    W, V, rho, sigma = state.W[0], state._v_step()[0], state.rho, state.sigma
    right = W @ (2 * sigma * state.A - state.M) + state.g[0] + rho * W
    np.testing.assert_allclose(rho * V + 2 * sigma * W @ W.T @ V, right, atol=1e-12)


def test_listing_every_pair_gives_the_all_pairs_loss():
    pairs = np.transpose(np.triu_indices(30, 1))
    listed = Pairs.checked(pairs, y[pairs[:, 0]] == y[pairs[:, 1]], 30)
    (term,) = pair_loss(listed.indices, listed.similar, 1.5)
    for found, expected in zip(term.evaluate(X, 1), kdml_loss_grad(X, y, 1.5), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_blocks_of_pairs_estimate_the_all_pairs_loss(monkeypatch):
    monkeypatch.setattr(classes, "_BLOCK_ROWS", 256)
    draw = np.random.default_rng(3)
    codes = draw.integers(0, 300, 3000).astype(np.int32)
    Z = draw.standard_normal((300, 4))[codes] + 0.3 * draw.standard_normal((3000, 4))
    groups = Classes(codes).blocks(draw)
    assert sorted(np.concatenate(groups)) == list(range(3000))
    estimate = sum(term.evaluate(Z[term.rows], 1)[0] for term in Classes(codes).loss(2.0, groups))
    assert estimate == pytest.approx(kdml_loss_grad(Z, codes, 2.0)[0], rel=0.03)

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import DictionaryLearning
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from repro import KSC, load, save
from tests.ops.test_lasso import optimality_gap

REGULARIZERS = [None, "shn", "dpp", "angle", "sfn", "vnd", "ldd"]
DIGITS, LABELS = load_digits(return_X_y=True)
X, y, NEW = DIGITS[:150] / 16, LABELS[:150], DIGITS[150:190] / 16


def ksc(n_components=12, **settings):
    return KSC(n_components, **{"max_iter": 6, "random_state": 0, "n_jobs": 1, **settings})


def largest_cosine(model):
    lengths = np.sqrt(model.gram_.diagonal())
    return np.abs(np.triu(model.gram_ / np.outer(lengths, lengths), 1)).max()


@parametrize_with_checks([KSC(max_iter=2), KSC(3, regularizer="ldd", kernel="linear", max_iter=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("l2", ["auto", 1e-3])
@pytest.mark.parametrize("representation", ["rtr", "rff", "nystroem"])
@pytest.mark.parametrize("regularizer", REGULARIZERS)
def test_codes_are_optimal_and_the_objective_falls(regularizer, representation, l2):
    model = ksc(regularizer=regularizer, representation=representation, n_features=60, l2=l2)
    codes = model.fit_transform(X)
    np.testing.assert_array_equal(codes, clone(model).fit(X).transform(X))
    products = model.feature_map_.project(X, model.coefficients_, 1)
    assert optimality_gap(model.gram_, products, codes, model.l1_) < 1e-10
    changes = np.diff(model.objective_history_)
    assert np.all(changes[model.n_replaced_[1:] == 0] <= 1e-12)
    assert model.objective_ < model.objective_history_[0] - 0.01
    held = np.allclose(model.gram_.diagonal(), 1)
    assert held == (l2 == "auto" and regularizer != "shn")


def test_the_objective_is_equation_6_in_the_kernels_own_terms():
    model = ksc(regularizer="sfn", l1=0.1, l2=0.002, alpha=1e-3, gamma=0.1).fit(X)
    landmarks = model.feature_map_.landmarks + model.feature_map_.center
    G = model.coefficients_.T @ rbf_kernel(landmarks, gamma=0.1) @ model.coefficients_
    C, A = rbf_kernel(X, landmarks, gamma=0.1) @ model.coefficients_, model.transform(X)
    rows = (1 - 2 * (A * C).sum(1) + (A @ G * A).sum(1)) / 2 + 0.1 * np.abs(A).sum(1)
    expected = rows.mean() + 0.001 * np.trace(G) + 1e-3 * np.sum((G - np.eye(12)) ** 2)
    assert model.objective_ == pytest.approx(expected, rel=1e-9)
    np.testing.assert_allclose(model.gram_, G, atol=1e-9)


def test_the_linear_case_is_as_good_as_scikit_learns_dictionary():
    rows = X[:60] / np.linalg.norm(X[:60], axis=1, keepdims=True)
    model = ksc(6, kernel="linear", l1=0.1, max_iter=100, tol=1e-6).fit(rows)
    peer = DictionaryLearning(6, alpha=0.1, max_iter=40, fit_algorithm="cd", random_state=0)
    assert model.objective_ < 1.01 * peer.fit(rows).error_[-1] / 60
    assert model.gram_.diagonal().max() < 1 + 1e-12


def test_it_recovers_a_planted_overcomplete_dictionary():
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((15, 10))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    rows = rng.choice([-1, 1], (600, 1)) * atoms[rng.integers(15, size=600)]
    model = ksc(20, kernel="linear", max_iter=40).fit(rows + rng.normal(0, 0.05, rows.shape))
    assert model.n_components_ == 20
    assert np.abs(atoms @ model.coef_).max(axis=1).min() > 0.95


@pytest.mark.parametrize(("regularizer", "l2"), [("sfn", 0), ("vnd", "auto"), ("ldd", 1e-3)])
def test_admm_agrees_with_lbfgs(regularizer, l2):
    model = ksc(8, l2=l2, regularizer=regularizer, n_features=40, max_iter=10)
    other = clone(model).set_params(solver="admm")
    assert other.fit(X).objective_ == pytest.approx(model.fit(X).objective_, rel=2e-3)


@pytest.mark.parametrize("regularizer", ["dpp", "angle", "sfn", "vnd", "ldd"])
def test_a_stronger_penalty_makes_atoms_more_orthogonal(regularizer):
    weak = ksc(regularizer=regularizer).fit(X)
    strong = ksc(regularizer=regularizer, alpha=30 * weak.alpha_).fit(X)
    assert largest_cosine(strong) < 0.8 * largest_cosine(weak)


@pytest.mark.parametrize("regularizer", [None, "ldd"])
def test_dead_atoms_are_replaced(regularizer):
    model = ksc(kernel="linear", regularizer=regularizer, l2=0, warm_start=True).fit(X)
    model.coefficients_[:, :3] *= 1e-3
    model.fit(X)
    assert model.n_replaced_[1] >= 3
    assert model.transform(X).any(axis=0).all()


@pytest.mark.parametrize("regularizer", [None, "vnd"])
@pytest.mark.parametrize("representation", ["rtr", "rff", "nystroem"])
def test_a_warm_start_continues_the_fit(regularizer, representation):
    settings = {"regularizer": regularizer, "representation": representation, "n_features": 60}
    model = ksc(max_iter=3, warm_start=True, **settings).fit(X).fit(X)
    whole = ksc(**settings).fit(X)
    np.testing.assert_allclose(model.objective_history_, whole.objective_history_[3:], rtol=1e-6)


def test_a_warm_start_carries_over_to_other_rows_and_sizes():
    model = ksc(warm_start=True).fit(X).set_params(n_components=16).fit(X[20:])
    assert model.n_components_ == 16
    assert model.objective_history_[0] < ksc(16).fit(X[20:]).objective_history_[0] - 0.02
    with pytest.raises(ValueError, match="features"):
        model.fit(X[:, :5])
    assert model.transform(X).shape == (150, 16)


def test_the_defaults_give_sparse_codes_that_classify_digits():
    model = KSC(random_state=0, n_jobs=1)
    codes = model.fit_transform(DIGITS[:1200])
    assert (model.n_components_, model.representation_) == (200, "nystroem")
    assert 2 < np.count_nonzero(codes, axis=1).mean() < 20
    assert np.diff(model.objective_history_).max() < 0
    classifier = RidgeClassifier(0.1).fit(codes, LABELS[:1200])
    assert classifier.score(model.transform(DIGITS[1200:]), LABELS[1200:]) > 0.93


def test_threads_do_not_change_the_model():
    rows = np.random.default_rng(0).standard_normal((5000, 6), np.float32)
    one, two = (ksc(n_features=50, max_iter=2, n_jobs=n).fit_transform(rows) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    assert one.dtype == np.float32


def test_only_max_samples_rows_are_learned_from():
    assert ksc(40, max_samples=25).fit(X).n_components_ == 25


def test_grid_search_with_two_workers():
    pipeline = make_pipeline(ksc(30, max_iter=2), RidgeClassifier(0.1))
    search = GridSearchCV(pipeline, {"ksc__regularizer": [None, "vnd"]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_score_ > 0.8


@pytest.mark.parametrize("representation", ["rtr", "nystroem"])
def test_a_precomputed_kernel_is_the_same_as_the_direct_one(representation):
    def scores(rows, **settings):
        model = ksc(representation=representation, n_features=40, **settings)
        return cross_val_score(make_pipeline(model, RidgeClassifier()), rows, y, cv=2)

    gram = rbf_kernel(X, gamma=0.1)
    np.testing.assert_array_equal(scores(gram, kernel="precomputed"), scores(X, gamma=0.1))


@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "linear"}, {"representation": "nystroem", "n_features": 40}]
)
def test_sparse_rows_are_the_same_as_dense(settings):
    expected = ksc(**settings).fit(X).transform(NEW)
    model = ksc(**settings).fit(sparse.csc_array(X))
    np.testing.assert_allclose(model.transform(sparse.csr_matrix(NEW)), expected, atol=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_very_wide_sparse_matrix_is_not_made_dense(kernel):
    rows = sparse.csr_array(X)
    wide = sparse.csr_array((rows.data, rows.indices * 10**5, rows.indptr), (150, 10**7))
    expected = ksc(kernel=kernel).fit_transform(X)
    np.testing.assert_allclose(ksc(kernel=kernel).fit_transform(wide), expected, atol=1e-6)


def test_a_tall_sparse_matrix_is_not_made_dense():
    rows = sparse.random_array((40_000, 1000), density=0.003, dtype="f", random_state=0).tocsr()
    model = ksc(5, kernel="linear", max_iter=1).fit(rows[:1500])
    tracemalloc.start()
    model.fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * np.prod(rows.shape) / 5


def test_data_frames():
    frame = pd.DataFrame(X, index=range(7, 157)).add_prefix("pixel")
    codes = (model := ksc(3).set_output(transform="pandas")).fit_transform(frame)
    assert list(codes) == ["ksc0", "ksc1", "ksc2"]
    assert codes.index.equals(frame.index)
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[frame.columns[::-1]])


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows * 1e-9,
        lambda rows: rows * 1e9,
        lambda rows: rows + 1.7e9 * (np.arange(64) == 20),
        lambda rows: np.column_stack([rows, np.full(len(rows), 7.0)]),
        lambda rows: (rows * 16).astype(np.uint8),
        np.asfortranarray,
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    ],
)
def test_scale_offset_and_storage_do_not_change_the_codes(change):
    rows = change(X.copy())
    rows.flags.writeable = False
    np.testing.assert_allclose(ksc().fit_transform(rows), ksc().fit_transform(X), atol=1e-6)


@pytest.mark.parametrize("regularizer", [None, "shn"])
def test_linear_codes_follow_the_scale_of_the_rows(regularizer):
    model = ksc(kernel="linear", regularizer=regularizer)
    np.testing.assert_allclose(
        model.fit_transform(X * 1e9) / 1e9, model.fit_transform(X), atol=1e-6
    )


def test_one_huge_row_leaves_the_others_their_codes():
    rows = X.astype(np.float32)
    model = ksc(gamma=0.1).fit(np.vstack([rows, np.full((1, 64), 1e6, np.float32)]))
    errors = [model.objective_ - 0.5 / 151, ksc(gamma=0.1).fit(rows).objective_]
    assert errors[0] == pytest.approx(errors[1], rel=0.03)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("regularizer", REGULARIZERS)
def test_degenerate_rows_give_a_finite_model(regularizer, kernel):
    wide = np.random.default_rng(0).standard_normal((60, 2000))
    for rows, wanted, most in [
        (np.repeat([[0.0, 1], [2, 1]], 5, axis=0), 4, 2),
        (np.ones((5, 3)), 4, 1),
        (np.array([[1.0, 1], [0, 0], [0, 2], [3, 0]]), 4, 4),
        (wide, 200, 60),
    ]:
        model = ksc(wanted, regularizer=regularizer, kernel=kernel, max_iter=3)
        codes = model.fit_transform(rows)
        assert np.isfinite(codes).all()
        assert codes.any()
        assert np.isfinite(model.objective_history_).all()
        assert codes.shape[1] == model.n_components_ <= most


def test_log_determinants_cap_the_atoms_at_the_rank():
    assert ksc(100, kernel="linear", regularizer="ldd").fit(X[:, 18:23]).n_components_ == 5


def test_a_callable_kernel():
    direct = ksc(4, kernel="linear").fit_transform(X[:20])
    np.testing.assert_allclose(ksc(4, kernel=np.dot).fit_transform(X[:20]), direct, atol=1e-8)


def test_a_penalty_that_zeroes_every_code_warns():
    with pytest.warns(UserWarning, match="every code is zero"):
        assert not ksc(l1=2).fit_transform(X).any()


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"l1": -1}, X, "l1 must be"),
        ({"regularizer": "l2"}, X, "regularizer must be"),
        ({"solver": "admm"}, X, "needs regularizer"),
        ({"kernel": "linear", "representation": "rff"}, X, "needs kernel='rbf'"),
        ({"kernel": "linear"}, np.zeros((4, 2)), "every row is zero"),
        ({"kernel": "precomputed"}, [[1, 2], [2, 1]], "indefinite"),
        ({"representation": "rtr"}, np.arange(2e6)[:, None], "GB.*nystroem"),
        ({}, [[0, 1], [np.inf, 2]], "infinity"),
    ],
)
def test_bad_input_is_named(settings, rows, message):
    with pytest.raises(ValueError, match=message):
        ksc(**settings).fit(rows)


def fitted_codes(_=None):
    return ksc(n_jobs=2).fit(X).transform(NEW)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forks_threads_and_the_global_generator():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    model = ksc(random_state=None).fit(X)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(*pool.map(model.transform, [NEW, NEW]))
    expected = fitted_codes()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fitted_codes).get(60), expected)


@pytest.mark.parametrize("settings", [{}, {"representation": "rff"}, {"kernel": "linear"}])
def test_saving_keeps_the_codes(settings, tmp_path):
    save(model := ksc(**settings).fit(X), tmp_path / "model.npz")
    np.testing.assert_array_equal(load(tmp_path / "model.npz").transform(NEW), model.transform(NEW))


def test_verbose_shows_progress(capsys):
    ksc().fit(X)
    assert not capsys.readouterr().err
    ksc(verbose=1).fit(X)
    assert "100%" in capsys.readouterr().err

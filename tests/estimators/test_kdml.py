import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from repro import KDML, precision_at_k
from repro.core.features import spaces
from repro.core.features.copies import copy_groups
from repro.core.kdml import workspace as kdml
from repro.core.metrics import nearest
from repro.core.targets import classes
from repro.core.targets.pairs import Pairs

y = np.arange(60) % 3
X = np.random.default_rng(0).standard_normal((60, 4)) + 1.5 * np.eye(4)[y]
FIXED = {"n_components": 3, "alpha": 1e-5, "gamma": 0.2, "threshold": 2.0, "normalize": False}
every_representation = pytest.mark.parametrize("representation", ["rtr", "rff", "nystroem"])


def fixed(**changes):
    return KDML(**FIXED | {"n_features": 30} | changes)


def neighbours(model, X, labels=y):
    return nearest(model.fit(X, labels).transform(X), k=3)[1]


def test_scikit_learn_accepts_the_defaults():
    reason = "fit_transform gives each row its held-out place, as TargetEncoder's does"
    names = "check_transformer_general", "check_transformer_data_not_an_array"
    results = check_estimator(
        KDML(), on_skip=None, expected_failed_checks=dict.fromkeys(names, reason)
    )
    assert sum(result["status"] == "passed" for result in results) > 40
    for result in results:
        if result["status"] == "xfail":
            assert "fit_transform and transform outcomes not consistent" in str(result["exception"])


def test_defaults_choose_on_held_out_rows_and_beat_euclidean():
    digits, labels = load_digits(return_X_y=True)
    model = KDML().fit(digits[:400], labels[:400])
    learned = precision_at_k(
        model.transform(digits[400:]), labels[400:], model.transform(digits[:400]), labels[:400]
    )
    assert learned > precision_at_k(digits[400:], labels[400:], digits[:400], labels[:400]) + 0.05
    trials = pd.DataFrame(model.trials_)
    assert set(trials["normalize"]) == {False, True}
    chosen = model.trials_[-1]
    assert (model.kernel_, model.gamma_) == (chosen["kernel"], chosen["gamma"])
    assert model.held_out_score_ == chosen["score"] > model.baseline_score_ + 0.05
    assert trials["score"].between(0.5, 1).all()


def test_a_fit_that_must_iterate_searches_its_loss_too():
    trials = pd.DataFrame(KDML(max_iter=50).fit(X, y).trials_).query("stage == 'pair_loss'")
    assert (trials[["alpha", "normalize"]].nunique() > 1).all()


def test_given_settings_are_kept_and_nothing_is_tried():
    model = fixed().fit(X, y)
    used = {name: getattr(model, f"{name}_") for name in FIXED}
    assert (used, model.trials_) == (FIXED, [])


@pytest.mark.parametrize("regularizer", [None, "shn", "dpp", "angle", "sfn", "vnd", "ldd"])
@pytest.mark.parametrize("threshold", [0.0, 4.0])
def test_every_regulariser_finds_its_own_weight(regularizer, threshold):
    rings, labels = make_circles(160, noise=0.08, factor=0.5, random_state=0)
    model = KDML(4, regularizer=regularizer, gamma=2.0, threshold=threshold).fit(
        rings[:100], labels[:100]
    )
    assert precision_at_k(model.transform(rings[100:]), labels[100:]) > 0.93


@pytest.mark.parametrize("names", [np.array(["z", "10", "2"]), np.array([5, -1, -7])])
def test_label_names_do_not_matter(names):
    np.testing.assert_array_equal(KDML().fit_transform(X, names[y]), KDML().fit_transform(X, y))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(np.zeros(60), "one class"), (np.arange(60), "every label"), (y + 0.5, "continuous")],
)
def test_useless_labels_are_refused(labels, cause):
    with pytest.raises(ValueError, match=cause):
        KDML(target="classes").fit(X, labels)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"threshold": 0.0, "regularizer": "ldd"},
        {"n_components": 4, "regularizer": "vnd", "solver": "admm"},
    ],
)
@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (X[:4], [0, 0, 0, 1]),
        ([[1, 1], [1, 1], [0, 2], [3, 0]], [0, 1, 0, 1]),
        ([[0], [0.1], [1e3], [1e3 + 0.1]], [False, False, True, True]),
        (np.repeat([[0.0, 1], [2, 3]], 5, axis=0), [0] * 5 + [1] * 5),
        (np.ones((24, 2)), [0, 1] * 12),
        (X[:24], [0] * 22 + [1, 2]),
    ],
)
def test_degenerate_rows_give_a_finite_model(settings, rows, labels):
    embedding = KDML(**settings).fit_transform(rows, labels)
    assert np.isfinite(embedding).all()
    np.testing.assert_array_equal(embedding, KDML(**settings).fit_transform(rows, labels))
    assert np.isfinite(KDML(**settings).fit(rows, labels).transform(rows)).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("threshold", [0.0, 2.0])
def test_components_are_capped_at_the_rank(kernel, threshold):
    wide = np.random.default_rng(0).standard_normal((60, 2000))
    model = fixed(
        n_components=100, gamma="auto", kernel=kernel, threshold=threshold, max_iter=5
    ).fit(wide, y)
    assert model.transform(wide).shape[1] == model.n_components_ == 59


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 1e-9,
        lambda X: X * 1e9,
        lambda X: X + np.array([1.7e9, 0, 0, 0]),
        lambda X: np.c_[np.full(60, 7), X],
    ],
)
@pytest.mark.parametrize("representation", ["rtr", "rff"])
def test_units_and_constant_columns_leave_the_neighbours_alone(change, representation):
    model = KDML(representation=representation, n_features=50)
    np.testing.assert_array_equal(neighbours(model, change(X)), neighbours(model, X))


def test_one_huge_float32_row_does_not_disturb_the_others():
    labels = np.arange(1100) % 3
    rows = (
        1 + 0.1 * np.random.default_rng(0).standard_normal((1100, 4)) + 0.5 * np.eye(4)[labels]
    ).astype("f")
    model = fixed(gamma=2.0, max_iter=10)
    expected = precision_at_k(model.fit_transform(rows, labels)[1:], labels[1:])
    rows[0] = 1e6
    assert precision_at_k(model.fit_transform(rows, labels)[1:], labels[1:]) == pytest.approx(
        expected, abs=0.003
    )


def test_awkward_arrays_equal_a_float_copy_and_stay_unchanged():
    pixels = np.random.default_rng(0).integers(0, 256, (60, 6), dtype=np.uint8)
    frozen = pixels.astype(float)
    frozen.flags.writeable = False
    expected = fixed(gamma=1e-5).fit_transform(frozen.copy(), y)
    for rows in (pixels, frozen, np.asfortranarray(frozen), np.repeat(frozen, 2, axis=0)[::2]):
        np.testing.assert_allclose(fixed(gamma=1e-5).fit_transform(rows, y), expected, atol=1e-9)
        np.testing.assert_array_equal(rows, pixels)


@pytest.mark.parametrize(
    "settings", [{"representation": "rtr"}, {"representation": "nystroem"}, {"kernel": "linear"}]
)
def test_sparse_equals_dense(settings):
    rows, model = X * (X > 0), fixed(**settings)
    np.testing.assert_array_equal(
        neighbours(model, sparse.csc_array(rows)), neighbours(model, rows)
    )


def test_sparse_rows_are_not_made_dense():
    rows = sparse.hstack([sparse.csr_matrix(X), sparse.csr_matrix((60, 2_000_000))]).tocsr()
    fixed().fit(X, y)
    tracemalloc.start()
    fixed(gamma="auto").fit_transform(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * 2_000_000


def test_data_frames_keep_their_names_and_order():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = fixed().set_output(transform="pandas").fit(frame, y)
    assert list(model.transform(frame)) == ["kdml0", "kdml1", "kdml2"]
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[list("dcba")])


@pytest.mark.parametrize("representation", ["rtr", "nystroem"])
def test_a_precomputed_kernel_in_a_parallel_grid_search_equals_the_direct_one(representation):
    def scores(kernel, rows):
        pipeline = make_pipeline(
            fixed(kernel=kernel, representation=representation), KNeighborsClassifier(3)
        )
        search = GridSearchCV(
            pipeline, {"kdml__alpha": [1e-5, "auto"]}, cv=2, n_jobs=2, error_score="raise"
        )
        return search.fit(rows, y).cv_results_["mean_test_score"]

    np.testing.assert_allclose(scores("precomputed", rbf_kernel(X, gamma=0.2)), scores("rbf", X))


def test_a_callable_kernel_equals_the_named_one():
    model = fixed(kernel=lambda a, b: np.exp(-0.2 * np.sum((a - b) ** 2)))
    np.testing.assert_array_equal(neighbours(model, X), neighbours(fixed(), X))


def test_an_indefinite_kernel_is_refused():
    with pytest.raises(ValueError, match="indefinite"):
        KDML(kernel="precomputed").fit(np.kron([[1, 2], [2, 1]], np.ones((2, 2))), [0, 0, 1, 1])


def test_an_exact_fit_that_cannot_fit_is_refused_with_the_alternative():
    with pytest.raises(ValueError, match=r"4,000.0 GB.*nystroem"):
        KDML(representation="rtr").fit(np.arange(1e6)[:, None], np.arange(10**6) % 2)


def test_many_rows_stream_in_blocks_whatever_is_cached(monkeypatch):
    monkeypatch.setattr(kdml, "EXACT_ROWS", 100)
    monkeypatch.setattr(classes, "_BLOCK_ROWS", 128)
    monkeypatch.setattr(spaces, "_COVARIANCE_ROWS", 256)
    rings, labels = make_circles(900, noise=0.08, factor=0.5, random_state=0)
    cached = fixed(gamma=2.0, tol=1e-8).fit(rings, labels)
    monkeypatch.setattr(spaces, "_CACHE_BYTES", 3 * 128 * 30 * 8)
    streamed = clone(cached).fit(rings, labels)
    assert streamed.representation_ == "nystroem"
    assert streamed.objective_ == pytest.approx(cached.objective_, rel=1e-3)
    assert precision_at_k(streamed.transform(rings), labels) > 0.98


def _embedding(n_jobs):
    rows, labels = np.tile(X, (12, 1)) + np.linspace(0, 1, 720)[:, None], np.tile(y, 12)
    return fixed(n_jobs=n_jobs, max_iter=5).fit(rows, labels).transform(rows)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forks_and_threads_give_the_same_result():
    expected = _embedding(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(_embedding, [2]).get(120), expected)
    with ThreadPoolExecutor(2) as threads:
        for found in threads.map(_embedding, [1, 3]):
            np.testing.assert_array_equal(found, expected)


@every_representation
def test_a_seed_repeats_and_the_global_generator_is_untouched(representation):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (
        fixed(representation=representation, random_state=3).fit_transform(X, y) for _ in "12"
    )
    fixed(representation=representation, random_state=None).fit(X, y)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@every_representation
def test_a_warm_start_continues(representation):
    model = fixed(representation=representation, threshold=0.0, max_iter=8, warm_start=True)
    reached = model.fit(X, y).objective_
    cold = clone(model).set_params(max_iter=1)
    assert model.set_params(max_iter=1).fit(X, y).objective_ <= reached < cold.fit(X, y).objective_


@every_representation
def test_a_warm_start_carries_over_to_other_rows(representation):
    # Without a minimum, a cold start knows nothing of the labels.
    model = fixed(representation=representation, threshold=0.0, max_iter=8, regularizer=None)
    cold = clone(model).set_params(max_iter=1)
    model.fit(X, y).set_params(max_iter=1, warm_start=True)
    assert model.fit(X[:45], y[:45]).objective_ < cold.fit(X[:45], y[:45]).objective_


@pytest.mark.parametrize(
    "change", [{"kernel": "laplacian"}, {"regularizer": "vnd"}, {"threshold": 0.0}, {"gamma": 1e-4}]
)
def test_a_warm_start_keeps_a_choice_only_while_its_grounds_stand(change):
    model = KDML(regularizer="sfn", warm_start=True).fit(30 * X, y)
    before = model.gamma_, model.alpha_, len(model.trials_)
    assert (model.fit(30 * X, y).gamma_, model.alpha_, len(model.trials_)) == before
    model.set_params(**change).fit(30 * X, y)
    assert model.alpha_ != before[1]
    if "kernel" in change:
        np.testing.assert_array_equal(
            model.coefficients_, clone(model).fit(30 * X, y).coefficients_
        )
    elif "gamma" not in change:
        assert model.gamma_ == before[0]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_copies_of_a_row_stay_on_one_side_of_the_inner_splits(form):
    rng = np.random.default_rng(0)
    rows = form(np.tile(rng.standard_normal((40, 4)), (4, 1)))
    labels = np.tile(rng.integers(0, 2, 40), 4)
    assert max(trial["score"] for trial in KDML().fit(rows, labels).trials_) < 0.75
    pairs = np.transpose(np.triu_indices(160, 1))
    target = Pairs.checked(pairs, labels[pairs[:, 0]] == labels[pairs[:, 1]], 160)
    folds = target.folds(np.arange(160), copy_groups(rows), 5, False, rng)
    assert {len(set(fold.fitted % 40) & set(fold.held_out % 40)) for fold in folds} == {0}


def test_reversed_rows_give_the_same_signs():
    rows = X + np.outer(y, [4, 0, 1, 0]) ** 2
    forward, backward = (fixed(n_components=2).fit(rows[::way], y[::way]) for way in (1, -1))
    assert (np.sum(forward.transform(rows) * backward.transform(rows), axis=0) > 0).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"regularizer": "shn", "alpha": 1e6}, "alpha=1e[+]06 may be too large"),
        ({"regularizer": "shn", "alpha": 1.0, "threshold": 0.0}, "alpha=1 may be too large"),
        ({"gamma": 1e6}, "lower gamma"),
    ],
)
def test_a_fit_that_learned_nothing_says_why(settings, cause):
    with pytest.warns(UserWarning, match=f"learned nothing.*{cause}"):
        fixed(**settings).fit(X, y)


def test_equal_rows_come_out_equal():
    with pytest.warns(UserWarning, match="all rows of X are equal"):
        embedding = KDML(normalize=True).fit_transform(np.ones((30, 4)), y[:30])
    assert np.ptp(embedding, axis=0).max() == 0


def test_held_out_classes_keep_what_unseen_classes_need():
    rng, labels = np.random.default_rng(0), np.arange(480) % 24
    rows = np.c_[
        rng.standard_normal((24, 6))[labels] + 0.4 * rng.standard_normal((480, 6)),
        2 * rng.standard_normal((480, 4)),
    ]
    seen = labels < 12
    model = KDML(validation="classes").fit(rows[seen], labels[seen])
    learned = precision_at_k(model.transform(rows[~seen]), labels[~seen])
    assert learned > precision_at_k(rows[~seen], labels[~seen]) + 0.15
    with pytest.raises(ValueError, match="at least 4 classes"):
        model.fit(X, y)


def test_pairs_give_calibrated_predictions_on_new_rows():
    rng, labels = np.random.default_rng(0), np.arange(2400) % 2
    rows = rng.standard_normal((2400, 3)) * [1, 2, 2] + np.outer(labels, [3, 0, 0])
    pairs = rng.integers(0, 400, (3000, 2))
    model = KDML(4).fit_pairs(rows[:400], pairs, labels[pairs[:, 0]] == labels[pairs[:, 1]])
    left, right = rng.integers(400, 2400, (2, 4000))
    truth, chance = labels[left] == labels[right], model.pair_probability(rows[left], rows[right])
    assert (model.predict_pairs(rows[left], rows[right]) == truth).mean() > 0.8
    for group in (chance < 0.5, chance >= 0.5):
        assert chance[group].mean() == pytest.approx(truth[group].mean(), abs=0.06)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: KDML(regularizer="l2").fit(X, y), "regularizer must be"),
        (lambda: KDML(alpha=-1).fit(X, y), "alpha must be"),
        (lambda: KDML(kernel="nope").fit(X, y), "kernel must be"),
        (lambda: KDML(kernel="poly", representation="rff").fit(X, y), "needs kernel='rbf'"),
        (lambda: KDML(solver="admm", regularizer="dpp").fit(X, y), "admm"),
        (lambda: KDML().fit(X * np.nan, y), "NaN"),
        (lambda: KDML().fit_pairs(X, [[0, 60], [1, 2]], [1, 0]), "from 0 to 59"),
        (lambda: KDML().fit_pairs(X, [[0, 1], [1, 2]], [1, 1]), "both similar and dissimilar"),
        (lambda: fixed().fit(X, y).predict_pairs(X, X), "fit_pairs"),
    ],
)
def test_bad_arguments_name_their_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_verbose_shows_progress_on_standard_error(capsys):
    KDML(verbose=1).fit(X, y)
    captured = capsys.readouterr()
    assert not captured.out
    assert "Choosing settings" in captured.err
    assert "Fitting" in captured.err


def test_admm_in_float32_survives_rows_that_repeat_under_other_labels():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 40, 1010)
    rows = rng.standard_normal((40, 200))[labels] / 3 + rng.standard_normal((1010, 200))
    rows[:10] = rows[10:20]
    settings = {"alpha": 1e-8, "gamma": 0.0025, "threshold": 0.0, "normalize": False}
    expected = KDML(30, **settings).fit(rows, labels).objective_
    admm = KDML(30, solver="admm", max_iter=60, **settings).fit(rows, labels)
    assert admm.objective_ == pytest.approx(expected, rel=0.01)

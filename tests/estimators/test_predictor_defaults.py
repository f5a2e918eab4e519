"""Small inputs on which a classifier or regressor with default settings could be quietly wrong."""

import pickle

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score

from repro import KCR, KDML, KDMLClassifier, KDMLRegressor, precision_at_k, save
from repro.core.answers import index

QUICK = KDML(4, gamma=0.1, threshold=2.0, normalize=False, regularizer=None, max_iter=2)


def blobs(n, seed=0, width=4):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, width)) + np.outer(4 * y, np.eye(width)[0]), y


@pytest.mark.parametrize("outputs", [(), (3,)], ids=["classes", "labels"])
def test_too_few_rows_to_calibrate_leave_it_unsure(outputs):
    sureness = []
    for rng in map(np.random.default_rng, range(4)):
        model = KDMLClassifier().fit(rng.normal(size=(19, 4)), rng.integers(2, size=(19, *outputs)))
        chances = model.predict_proba(asked := rng.normal(size=(200, 4)))
        sureness.append(np.maximum(chances, 1 - chances).mean())
        assert model.held_out_score_ is model.baseline_score_ is None
        assert np.mean(model.score_samples(asked) < model.rejection_threshold()) < 0.3
    assert np.mean(sureness) < 0.65


def test_few_rows_still_tell_classes_that_lie_apart():
    models = [KDMLClassifier().fit(*blobs(15, seed, 2)) for seed in range(4)]
    assert np.mean([model.score(*blobs(200, 9, 2)) for model in models]) > 0.8


def codes(n, chances, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(len(chances), size=(n, 1))
    return X, (rng.random(n) < np.take(chances, X[:, 0])).astype(int)


@pytest.mark.parametrize("chances", [(0.1, 0.9), (0.2, 0.9, 0.6, 0.05)], ids=len)
def test_rows_that_repeat_by_chance_keep_their_frequencies(chances):
    (X, y), asked = codes(200 * len(chances), chances), np.arange(len(chances))[:, None]
    seen = np.bincount(X[:, 0], y) / np.bincount(X[:, 0])
    answers = {
        "classes": KDMLClassifier().fit(X, y).predict_proba(asked)[:, 1],
        "labels": KDMLClassifier().fit(X, np.column_stack([y, 1 - y])).predict_proba(asked)[:, 0],
        "values": KDMLRegressor().fit(X, y + np.linspace(-0.01, 0.01, len(y))).predict(asked),
    }
    for kind, found in answers.items():
        np.testing.assert_allclose(found, seen, atol=0.05, err_msg=kind)


@pytest.mark.filterwarnings("ignore:the embedding collapsed")
def test_equal_rows_get_the_commonest_class_and_the_mean():
    X, y = np.ones((100, 2)), np.repeat(["no", "yes"], [10, 90])
    for model in KDMLClassifier(), KCR():
        assert model.fit(X, y).predict(X[:1]).tolist() == ["yes"]
        np.testing.assert_allclose(model.predict_proba(X[:1]), [[0.1, 0.9]], atol=0.03)
    np.testing.assert_allclose(KDMLRegressor().fit(X, np.arange(100)).predict(X[:1]), 49.5)


def test_duplicated_rows_do_not_vouch_for_each_other():
    X, y = blobs(260)[0], blobs(60, 1)[1] % 2
    model = KDMLClassifier().fit(X[:60].repeat(4, axis=0), y.repeat(4))
    assert model.predict_proba(X[60:]).max(axis=1).mean() < 0.75


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (KDMLClassifier, blobs(80)),
        (KDMLRegressor, blobs(80)),
        (KDMLClassifier, codes(80, (0.2, 0.7, 0.9))),
    ],
)
def test_weights_equal_copies(estimator, data):
    (X, y), counts = data, np.arange(80) % 4
    weighted = estimator().fit(X, y, sample_weight=counts)
    copied = estimator().fit(X.repeat(counts, axis=0), y.repeat(counts))
    for method in {"predict", "predict_proba", "score_samples"} & set(dir(estimator)):
        found = (getattr(each, method)(X + 0.1) for each in (weighted, copied))
        np.testing.assert_allclose(*found, atol=1e-6)


def test_a_columns_unit_decides_neither_answers_nor_rejection():
    (X, y), times = blobs(500), 3e7 * np.random.default_rng(1).random(500)
    X[400:, 1] += 15
    found = []
    for column in 1.7e9 + times, times / 86400:
        rows = np.column_stack([X, column])
        model = KDMLClassifier().fit(rows[:200], y[:200])
        found.append(model.predict_proba(rows[200:400]))
        rejected = model.score_samples(rows[200:]) < model.rejection_threshold()
        assert rejected[:200].mean() < 0.15
        assert rejected[200:].all()
    np.testing.assert_allclose(*found, atol=1e-3)
    assert np.mean(found[0].argmax(axis=1) == y[200:400]) > 0.9


@pytest.mark.parametrize("estimator", [KDMLClassifier, KDMLRegressor])
def test_fit_transform_shows_no_classes_in_noise_and_fits_the_same_model(estimator):
    X, y = blobs(120, width=30)[0], np.arange(120) % 2
    model = estimator(KDML(regularizer="sfn"))
    assert precision_at_k(model.fit_transform(X, y), y) < 0.6
    np.testing.assert_allclose(model.predict(X + 0.1), clone(model).fit(X, y).predict(X + 0.1))


def test_the_baseline_is_the_best_constant():
    X, y = blobs(120)
    assert KDMLClassifier(QUICK).fit(X, np.arange(120) < 30).baseline_score_ == pytest.approx(0.75)
    assert KDMLRegressor(QUICK).fit(X, y).baseline_score_ == pytest.approx(0, abs=1e-9)
    labels = np.column_stack([np.arange(120) < 90, np.arange(120) < 30])
    assert KDMLClassifier(QUICK).fit(X, labels).baseline_score_ == pytest.approx(0.75)


@pytest.mark.parametrize("share", [0.05, 0.1])
def test_a_rare_and_thin_class_is_not_rejected_for_that(share):
    def sample(n, rng):
        rare = np.arange(n) % 10 == 0
        return rng.normal(size=(n, 4)) * np.where(rare, 3, 1)[:, None] + 8 * rare[:, None], rare

    rng = np.random.default_rng(0)
    model, (X, rare) = KDMLClassifier().fit(*sample(500, rng)), sample(4000, rng)
    lost = model.score_samples(X) < model.rejection_threshold(share)
    assert max(lost[rare].mean(), lost[~rare].mean()) < 2.5 * share
    assert np.all(model.score_samples(X - 20) < model.rejection_threshold(share))


def curve(X):
    return np.sin(X[:, 0]) + X[:, 1] + X[:, 0] / 2


def test_numbers_added_from_a_new_region_leave_the_old_answers():
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=(500, 3)), rng.normal(size=(260, 3)) + np.array([12, 0, 0])
    model = KDMLRegressor().fit(old[:300], curve(old[:300]))
    before = model.predict(old[300:])
    model.add(new[:60], curve(new[:60]))
    np.testing.assert_array_equal(model.predict(old[300:]), before)
    assert model.score(new[60:], curve(new[60:])) > 0.7
    model.add(old[:20] + 0.1, curve(old[:20] + 0.1))
    assert model.score(old[300:], curve(old[300:])) > 0.97


@pytest.mark.parametrize("several", [False, True], ids=["classes", "labels"])
def test_classes_and_labels_added_from_a_new_region_leave_the_old_answers(several):
    (X, y), (more, theirs) = blobs(600), blobs(400, 1)
    more, theirs = more + np.array([0, 25, 0, 0]), 2 - theirs
    y, theirs = (np.eye(3, dtype=int)[each] if several else each for each in (y, theirs))
    model = KDMLClassifier().fit(X[:300], y[:300])
    before = model.predict_proba(X[300:])
    model.add(more[:200], theirs[:200])
    np.testing.assert_allclose(model.predict_proba(X[300:]), before, atol=0.02)
    assert model.score(more[200:], theirs[200:]) > 0.8


def test_exactly_two_labels_a_row_have_an_area_under_the_curve():
    X = blobs(120)[0]
    scores = cross_val_score(
        KDMLClassifier(QUICK), X, X[:, 1:3] > 0, scoring="roc_auc", cv=2, error_score="raise"
    )
    assert scores.min() > 0.8
    assert not hasattr(KDMLClassifier(QUICK).fit(X, X[:, 1] > 0), "decision_function")


@pytest.mark.parametrize("estimator", [KDMLClassifier, KDMLRegressor])
def test_selectors_keep_the_telling_columns(estimator):
    X = np.random.default_rng(0).normal(size=(200, 7))
    y = (X[:, 4:].sum(axis=1) > 0).astype(int)
    for selector in RFE(estimator(), n_features_to_select=3, step=2), SelectFromModel(estimator()):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [4, 5, 6]


@pytest.mark.parametrize("estimator", [KDMLClassifier, KDMLRegressor])
def test_a_search_routes_groups_and_weights(estimator):
    X, y = blobs(90)
    with sklearn.config_context(enable_metadata_routing=True):
        model = estimator(QUICK).set_fit_request(groups=True, sample_weight=True)
        search = GridSearchCV(
            model, {"metric__gamma": [0.1]}, cv=GroupKFold(2), error_score="raise"
        )
        search.fit(X, y, groups=np.arange(90) // 3, sample_weight=1 + y)
    assert search.best_score_ > 0.6


KINDS = {
    "classes": (KDMLClassifier, lambda X, y: y, "predict_proba"),
    "labels": (KDMLClassifier, lambda X, y: X[:, :3] > 1, "predict_proba"),
    "values": (KDMLRegressor, lambda X, y: curve(X), "predict"),
}


@pytest.fixture
def small_cells(monkeypatch):
    for name, value in {"_CELL_ROWS": 30, "_SHARED_ROWS": 20, "_MOST_EXACT": 150}.items():
        monkeypatch.setattr(index, name, value)


@pytest.mark.parametrize("kind", KINDS)
def test_cells_answer_as_all_rows_do_and_each_row_by_itself(kind, request):
    (estimator, labels, method), (X, y) = KINDS[kind], blobs(700)
    (rows, asked, more), y = np.split(X, [500, 650]), labels(X, y)

    def fitted():
        return estimator(QUICK).fit(rows, y[:500]).add(more, y[650:])

    exact = getattr(fitted(), method)(asked)
    request.getfixturevalue("small_cells")
    model = fitted()
    model._check_state()
    assert all(model.rule_.known.cells)
    size, answer = len(pickle.dumps(model)), getattr(model, method)
    found = answer(asked)
    assert np.abs(found - exact).mean() < 0.02
    np.testing.assert_allclose([answer(row[None])[0] for row in asked[:9]], found[:9], atol=1e-9)
    np.testing.assert_allclose(answer(sparse.csr_matrix(asked[::-1]))[::-1], found, atol=1e-9)
    assert len(pickle.dumps(model)) == size


def test_a_file_holds_the_embedding_once_and_mostly_empty_rows_sparse(tmp_path):
    X, y = blobs(200)
    X = np.hstack([X, np.eye(200)])
    save(KDMLClassifier(QUICK).fit(X[:190], y[:190]).add(X[190:], y[190:]), tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        held = [
            array for name, array in arrays.items() if "metric_" not in name and name != "header"
        ]
    assert [array.shape for array in held if len(array) == 200 and array.ndim == 2] == [(200, 4)]
    assert sum(array.nbytes for array in held) < X.nbytes / 10

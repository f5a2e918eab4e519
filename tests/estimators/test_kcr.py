"""KCR as a classifier: its rules, its settings, and its place in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from repro import KCR, load, save
from repro.core.kcr.rules import RULES, vote_shares
from repro.datasets import tabular
from repro.datasets.splits import split_rows

X, y = load_iris(return_X_y=True)
SMOOTHING = {
    "naive": lambda u, rank: u <= 1,
    "gaussian": lambda u, rank: np.exp(-(u**2)),
    "cauchy": lambda u, rank: 1 / (1 + u ** (rank + 1)),
    "epanechnikov": lambda u, rank: (1 - u**2) * (u <= 1),
}


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(KCR())


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_is_the_slides_formula(rule):
    model = KCR(rule=rule, class_weight={0: 2, 2: 0.5}).fit(X[::2], y[::2])
    u = cdist(model.transform(X), model.transform(X[::2])) / model.bandwidth_
    votes = SMOOTHING[rule](u, model.n_components_) @ np.diag([2, 1, 0.5])[y[::2]]
    expected = votes / votes.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.vote_shares(X), expected, atol=1e-8)
    np.testing.assert_array_equal(model.predict(X), votes.argmax(axis=1))


def shares(queries, voters, codes, rule="naive", weights=(1, 1, 1)):
    column = (np.array(values, float)[:, None] for values in (queries, voters))
    return vote_shares(*column, np.array(codes), np.array(weights, float), 1.0, rule, 1)


def test_a_tie_goes_to_the_nearest_of_the_tied_classes():
    found = shares([0], [0.9, 0.8, -0.5, -0.95, 0.1], [0, 0, 1, 1, 2])
    assert found.argmax() == 1
    np.testing.assert_allclose(found, [[0.4, 0.4, 0.2]])


@pytest.mark.parametrize("rule", RULES)
def test_a_far_query_and_a_class_without_weight(rule):
    found = shares([1e6, -1e6], [0, 1, 2], [0, 1, 2], rule, weights=(1, 1, 0))
    assert found.argmax(axis=1).tolist() == [1, 0]
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_an_empty_ball_heeds_class_weights_only_between_similar_distances():
    assert shares([1.9], [0, 4], [0, 1], weights=(1, 1)).tolist() == [[1, 0]]
    assert shares([1.9, -50], [0, 4], [0, 1], weights=(1, 9)).tolist() == [[0, 1], [1, 0]]


def test_class_weight_finds_the_rare_class_of_balance_without_changing_the_fit():
    dataset = tabular.uci("balance")
    train, test = split_rows(dataset, 1000)
    rows, queries = dataset.features.split(train, test)
    rare = dataset.y[test] == np.bincount(dataset.y).argmin()
    plain, weighted = (
        KCR(class_weight=weight, tol=0.1).fit(rows, dataset.y[train])
        for weight in (None, "balanced")
    )
    np.testing.assert_array_equal(plain.coefficients_, weighted.coefficients_)
    assert plain.score(queries[rare], dataset.y[test][rare]) < 0.1
    assert weighted.score(queries[rare], dataset.y[test][rare]) > 0.3


@pytest.mark.parametrize("n_rows", [150, 12])
def test_the_mahalanobis_matrix_gives_the_learned_distances(n_rows):
    rows = np.hstack([X, np.random.default_rng(0).normal(size=(150, 16))])[:: 150 // n_rows]
    model = KCR(kernel="linear", alpha=1.0).fit(rows, y[:: 150 // n_rows])
    expected = cdist(rows, rows, "mahalanobis", VI=model.get_mahalanobis_matrix())
    np.testing.assert_allclose(cdist(model.embedding_, model.embedding_), expected, atol=1e-7)
    with pytest.raises(ValueError, match="kernel='linear'"):
        KCR().fit(X, y).get_mahalanobis_matrix()


@pytest.mark.parametrize("representation", ["nystroem", "rff"])
def test_approximate_features_come_near_the_exact_optimum(representation):
    size = {"nystroem": 60, "rff": 600}[representation]
    model = KCR(representation=representation, n_features=size, random_state=0).fit(X, y)
    assert model.feature_map_.width <= size
    assert model.objective_ == pytest.approx(KCR().fit(X, y).objective_, rel=0.15)


def test_many_rows_use_landmarks_and_a_sample_and_all_vote():
    rows, labels = make_blobs(50_000, centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
    model = KCR(max_samples=300, n_features=50, random_state=0).fit(rows, labels)
    assert model.representation_ == "nystroem"
    assert len(model.embedding_) == 50_000
    assert 0 < np.count_nonzero(model.multipliers_) <= 300
    assert model.score(rows[:200], labels[:200]) > 0.97


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("size", [1, 30])
def test_a_sample_that_holds_one_class_collapses_with_a_warning(size):
    rows = np.random.default_rng(0).normal(size=(1500, 2))
    model = KCR(max_samples=size, representation="rff", n_features=10, random_state=0)
    with pytest.warns(UserWarning, match="collapsed"):
        assert not model.fit(rows, np.arange(1500) == 0).predict(rows[:5]).any()


def test_pipeline_search_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), KCR())
    grid = {"kcr__alpha": [1.0, 10.0], "kcr__rule": ["naive", "cauchy"]}
    assert GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(X, y).best_score_ > 0.9


@pytest.mark.parametrize("representation", ["rtr", "nystroem"])
def test_a_precomputed_kernel_in_a_search_equals_the_direct_one(representation):
    settings = {"representation": representation, "n_features": 30, "random_state": 0, "tol": 1e-3}
    direct, given = (
        GridSearchCV(KCR(**settings, **kernel), {"alpha": [1.0, 5.0]}, cv=2).fit(rows, y)
        for kernel, rows in (
            ({"gamma": 0.3}, X),
            ({"kernel": "precomputed"}, rbf_kernel(X, X, 0.3)),
        )
    )
    np.testing.assert_array_equal(
        *(each.cv_results_["mean_test_score"] for each in (direct, given))
    )
    np.testing.assert_array_equal(direct.predict(X), given.predict(rbf_kernel(X, X, 0.3)))


def test_data_frames_in_and_out():
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(150) + 7)
    model = KCR().set_output(transform="pandas").fit(frame, y)
    embedded = model.transform(frame)
    assert list(embedded.columns) == [f"kcr{i}" for i in range(model.n_components_)]
    assert embedded.index.equals(frame.index)
    assert model.score(frame, y) > 0.95
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("bacd")])


def test_a_saved_model_predicts_the_same(tmp_path):
    model = KCR(rule="gaussian", class_weight={"a": 2.0}).fit(X, np.array(list("abc"))[y])
    save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(
        load(tmp_path / "model.npz").predict_proba(X), model.predict_proba(X)
    )


def test_progress_shows_only_when_asked(capsys):
    KCR().fit(X, y)
    assert capsys.readouterr() == ("", "")
    KCR(verbose=1).fit(X, y)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "setting",
    [
        {"alpha": 0},
        {"gamma": -1},
        {"rule": "box"},
        {"solver": "admm"},
        {"tol": 0},
        {"max_samples": 1.5},
        {"kernel": "nope"},
        {"class_weight": "even"},
        {"class_weight": {"setosa": 1}},
        {"class_weight": {0: -1}},
        {"class_weight": {0: "much"}},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        KCR(**setting).fit(X, y)

"""What ``KDML()`` chooses by itself: its stages, kernels and metrics on the input."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.feature_selection import RFE
from sklearn.neighbors import KNeighborsClassifier

from repro import KDML, load, map_at_r, save
from repro.core.features.maps import LandmarkMap

rng = np.random.default_rng(0)
X = rng.standard_normal((700, 40))
y = np.sum(X[:, :2] ** 2, axis=1) > 1.39  # a circle among columns of noise
GIVEN = {"n_components": 2, "alpha": 1e-5, "gamma": 0.05, "threshold": 2.0, "normalize": False}


def vote(model, rows=X, labels=y, n=200):
    found = KNeighborsClassifier().fit(model.transform(rows[:n]), labels[:n])
    return found.score(model.transform(rows[n:]), labels[n:])


@pytest.fixture(scope="module")
def circle():
    return KDML().fit(X[:200], y[:200])


def test_the_few_columns_that_matter_are_found(circle):
    assert vote(circle) > 0.88
    assert vote(KDML(input_metric=None, kernel="rbf").fit(X[:200], y[:200])) < 0.7
    assert circle.feature_importances_.sum() == pytest.approx(1)
    assert circle.feature_importances_[:2].min() > 10 * circle.feature_importances_[2:].max()


def test_the_held_out_score_is_not_flattered_by_the_metric(circle):
    assert circle.trials_[-1]["score"] == pytest.approx(vote(circle), abs=0.07)
    noise = KDML().fit(X[:200], np.random.default_rng(1).integers(0, 2, 200))
    assert max(trial["score"] for trial in noise.trials_) < 0.62


def test_a_chosen_model_is_saved_and_embeds_a_row_as_it_does_many(circle, tmp_path):
    save(circle, tmp_path / "model.npz")
    loaded, expected = load(tmp_path / "model.npz"), circle.transform(X)
    np.testing.assert_array_equal(loaded.transform(X), expected)
    np.testing.assert_array_equal(loaded.feature_importances_, circle.feature_importances_)
    np.testing.assert_allclose(circle.transform(X[3:4]), expected[3:4], atol=1e-6)
    np.testing.assert_allclose(circle.transform(sparse.csr_matrix(X)), expected, atol=1e-6)


def test_threads_do_not_change_what_is_chosen():
    one, two = (KDML(n_jobs=n).fit(X[:400, :3], y[:400]).transform(X[:, :3]) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_a_full_metric_finds_a_direction_that_is_no_column():
    direction = np.ones(12) / 12**0.5
    labels = np.abs(X[:, :12] @ direction) > 0.67
    model = KDML(input_metric="full").fit(X[:200, :12], labels[:200])
    assert model.input_metric_ == "full"
    assert vote(model, X[:, :12], labels) > 0.92


@pytest.mark.parametrize("kernel", ["rbf", "exponential", "laplacian"])
def test_a_given_kernel_and_size_bind(kernel):
    model = KDML(3, kernel=kernel).fit(X[:80, :4], y[:80])
    assert (
        {trial["kernel"] for trial in model.trials_ if trial["stage"]}
        == {model.kernel_}
        == {kernel}
    )
    assert model.transform(X[:, :4]).shape[1] == 3


def test_given_settings_are_one_rbf_fit_on_the_input_as_it_is():
    model = KDML(**GIVEN).fit(X[:80], y[:80])
    plain = KDML(**GIVEN, kernel="rbf", input_metric=None).fit(X[:80], y[:80])
    assert type(model.feature_map_) is LandmarkMap
    assert (model.kernel_, model.input_metric_, model.input_features_) == ("rbf", None, None)
    np.testing.assert_array_equal(model.coefficients_, plain.coefficients_)


def test_a_metric_that_is_asked_for_is_learned_at_the_given_width():
    model = KDML(**GIVEN, input_metric="diagonal").fit(X[:200, :10], y[:200])
    assert (model.input_metric_, model.gamma_, model.converged_) == ("diagonal", 0.05, True)
    assert vote(model, X[:, :10]) > 0.85
    with pytest.raises(ValueError, match="needs a kernel of distances"):
        KDML(kernel="linear", input_metric="full").fit(X, y)


def test_wide_sparse_rows_get_a_metric_and_stay_sparse():
    counts = np.random.default_rng(0).poisson(0.1, (400, 300)).astype(float)
    labels = np.arange(400) % 2
    counts[:, :3] += labels[:, None] * np.random.default_rng(1).poisson(1.0, (400, 3))
    rows = sparse.csr_matrix(counts)
    model = KDML(input_metric="diagonal").fit(rows[:200], labels[:200])
    assert vote(model, rows, labels) > 0.88
    assert set(np.argsort(model.feature_importances_)[-3:]) == {0, 1, 2}
    first = getattr(model.feature_map_, "parts", [model.feature_map_])[0]
    assert sparse.issparse(first.stored.rows)


def test_landmarks_that_are_asked_for_come_after_the_metric():
    model = KDML(representation="nystroem", n_features=50).fit(X[:300, :15], y[:300])
    assert (model.representation_, len(model.coefficients_) <= 50) == ("nystroem", True)
    assert vote(model, X[:, :15], n=300) > 0.88


def test_transform_is_continuous_at_the_training_rows():
    labels = X[:, 0] + np.random.default_rng(1).standard_normal(700) > 0
    model = KDML().fit(X[:200, :3], labels[:200])
    at, near = model.transform(X[:200, :3]), model.transform(X[:200, :3] + 1e-2)
    assert np.abs(at - near).max() < 0.05 * at.std(axis=0).max()


@pytest.mark.parametrize(
    "named",
    [
        {"regularizer": "vnd"},
        {"regularizer": None},
        {"solver": "admm", "max_iter": 5},
        {"alpha": 1e-4},
        {"threshold": 2.0},
        {"max_iter": 5},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:the fit stopped")
def test_a_named_setting_of_the_pair_loss_runs_it(named):
    model = KDML(**named).fit(X[:60, :3], y[:60])
    assert model.stages_ == ("pair_loss",)
    assert np.isfinite([model.alpha_, model.objective_, model.baseline_score_]).all()


def test_a_stage_that_did_not_run_reports_nothing(circle):
    assert circle.stages_ == ("regression",)
    assert (circle.alpha_, circle.objective_, circle.threshold_, circle.gram_) == (None,) * 4


def test_an_input_that_nothing_beats_is_left_untouched(tmp_path):
    labels = np.arange(90) % 3
    rows = 0.1 * X[:90, :3] + 5 * np.eye(3)[labels]
    model = KDML().fit(rows, labels)
    assert (model.stages_, model.held_out_score_) == ((), model.baseline_score_)
    save(model, tmp_path / "model.npz")
    np.testing.assert_allclose(pdist(load(tmp_path / "model.npz").transform(rows)), pdist(rows))
    assert KDML(kernel="rbf").fit(rows, labels).stages_ == ("regression",)


def test_a_few_huge_errors_do_not_hide_a_gain_over_the_input():
    values = X[:200, 0] + 30 * np.maximum(X[:200, 1] - 2, 0)
    assert KDML().fit(X[:200, :6], values).stages_ == ("regression",)


def test_no_columns_unit_decides_the_metric(circle):
    units = np.geomspace(1e-4, 1e6, 40)
    model = KDML().fit(X[:200] * units + 1e3, y[:200])
    np.testing.assert_allclose(
        pdist(model.transform(X[200:260] * units + 1e3)),
        pdist(circle.transform(X[200:260])),
        atol=0.05,
    )


def test_rows_too_few_to_hold_out_still_weigh_their_columns_in_any_units():
    labels = np.arange(700) % 3
    rows = (X[:, :4] + np.outer(labels, [4, 0, 0, 0])) * [1e-3, 1, 1e3, 1e6]
    model = KDML().fit(rows[:15], labels[:15])
    assert model.held_out_score_ is None
    assert vote(model, rows, labels, n=15) > 0.88


def test_feature_elimination_keeps_the_telling_columns():
    labels = X[:150, 4:7].sum(axis=1) > 0
    assert RFE(KDML(), n_features_to_select=3).fit(X[:150, :7], labels).support_[4:].all()


def test_several_kernels_share_one_copy_of_the_rows(circle, tmp_path):
    save(circle, tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as archive:
        assert [each.dtype for each in archive.values() if each.shape == (200, 40)] == [np.float32]


def test_text_columns_name_the_encoder():
    with pytest.raises(ValueError, match=r"column 'town'.*TableEncoder"):
        KDML().fit(pd.DataFrame({"size": X[:30, 0], "town": ["a", "b", "c"] * 10}), y[:30])


def test_the_inputs_features_keep_what_only_new_classes_differ_in():
    draw, labels = np.random.default_rng(0).standard_normal, np.arange(300) % 30
    rows = draw((30, 60))[labels] + 1.3 * draw((300, 60))
    seen = labels < 9
    wide, narrow = (
        KDML(k, validation="classes").fit(rows[seen], labels[seen]) for k in ("auto", 8)
    )
    found = [map_at_r(each.transform(rows[~seen]), labels[~seen]) for each in (wide, narrow)]
    assert wide.transform(rows).shape[1] == wide.n_components_ > narrow.n_components_ == 8
    assert found[0] > found[1] + 0.2


def test_a_warm_start_repeats_an_average_without_a_search():
    model = KDML(warm_start=True).fit(X[:100, :4], y[:100])
    before, tried = model.transform(X[:, :4]), len(model.trials_)
    np.testing.assert_allclose(
        model.fit(X[:100, :4], y[:100]).transform(X[:, :4]), before, atol=1e-8
    )
    assert len(model.trials_) == tried

"""What ``KDML()`` chooses by itself: kernels, a metric on the input, pins and the input beside."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from repro import KDML, load, map_at_r, save
from repro.core.features.maps import LandmarkMap
from repro.core.kdml import workspace
from repro.core.targets import classes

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
    assert {trial["kernel"] for trial in model.trials_} == {model.kernel_} == {kernel}
    assert model.transform(X[:, :4]).shape[1] == 3


def test_given_settings_are_one_rbf_fit_on_the_input_as_it_is():
    model = KDML(**GIVEN).fit(X[:80], y[:80])
    plain = KDML(**GIVEN, kernel="rbf", input_metric=None).fit(X[:80], y[:80])
    assert type(model.feature_map_) is LandmarkMap
    assert (model.kernel_, model.input_metric_, model.beside_) == ("rbf", None, None)
    np.testing.assert_array_equal(model.coef_, plain.coef_)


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
    assert sparse.issparse(first.inner.landmarks)


def test_many_rows_take_the_metric_to_landmarks(monkeypatch):
    monkeypatch.setattr(workspace, "EXACT_ROWS", 100)
    monkeypatch.setattr(classes, "_BLOCK_ROWS", 128)
    model = KDML(n_features=50).fit(X[:300, :15], y[:300])
    assert (model.representation_, len(model.coef_) <= 50) == ("nystroem", True)
    assert vote(model, X[:, :15], n=300) > 0.88


def test_pins_move_the_training_rows_and_no_others():
    labels = X[:, 0] + np.random.default_rng(1).standard_normal(700) > 0
    model = KDML().fit(X[:200, :3], labels[:200])
    assert model.trials_[-1]["pinned"]
    pins = model.feature_map_.parts[-1]
    assert np.abs(pins.project(X[200:, :3], None, 1)).max() < 1e-3
    assert map_at_r(model.transform(X[:200, :3]), labels[:200]) > 0.99


def test_the_input_beside_keeps_what_only_new_classes_differ_in():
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

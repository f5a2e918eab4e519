"""KDMLClassifier and KDMLRegressor."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import f1_score, log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from repro import KDML, KDMLClassifier, KDMLRegressor, load, save
from repro.models.model_file import read_model, write_model

QUICK = KDML(4, gamma=0.1, threshold=2.0, normalize=False, regularizer=None, max_iter=2)
CENTRES = 5 * np.eye(5)


def sample(n, classes=(0, 1, 2), seed=0):
    y = np.resize(classes, n)
    return CENTRES[y] + np.random.default_rng(seed).normal(size=(n, 5)), y


def labelled(n, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 4))
    return X, (X > [0, 0.5, -0.5, 0]).astype(int)


X, y = sample(90)


def classifier(X=X, y=y, **given):
    return KDMLClassifier(QUICK).fit(X, y, **given)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [KDMLClassifier, KDMLRegressor])
def test_scikit_learn_accepts_them(estimator):
    reason = "fit_transform gives held-out places, which transform does not"
    names = "general", "data_not_an_array"
    expected = {f"check_transformer_{name}": reason for name in names}
    results = check_estimator(estimator(QUICK), expected_failed_checks=expected, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_probabilities_come_near_the_true_ones_for_unbalanced_classes_that_overlap():
    rng, shares = np.random.default_rng(0), [0.7, 0.2, 0.1]
    labels = rng.choice(3, 2400, p=shares)
    rows = 1.5 * np.eye(3)[labels] + rng.normal(size=(2400, 3))
    true = softmax(1.5 * rows[400:] + np.log(shares), axis=1)
    model = KDMLClassifier().fit(rows[:400], labels[:400])
    found = model.predict_proba(rows[400:])
    assert log_loss(labels[400:], found) < log_loss(labels[400:], true) + 0.075
    best = np.argmax(1.5 * rows[:400] + np.log(shares), axis=1) == labels[:400]
    assert model.held_out_score_ == pytest.approx(best.mean(), abs=0.025)


def test_a_class_may_have_several_modes_even_under_a_linear_metric():
    rows, modes = sample(400, range(4))
    rows[:, 0] += 20 * modes  # along a line, so that each class's centre is near the other's rows
    linear = KDML(kernel="linear")
    assert KDMLClassifier(linear).fit(rows[:200], modes[:200] % 2).score(rows, modes % 2) > 0.97


@pytest.mark.parametrize("classes", [(0, 1), (0, 1, 2)])
def test_the_threshold_loses_its_share_of_known_rows_and_the_strange_ones(classes):
    model = KDMLClassifier(clone(QUICK).set_params(normalize=True)).fit(*sample(300, classes))
    threshold, known = model.rejection_threshold(0.1), sample(1000, classes, 1)[0]
    assert 0.04 < np.mean(model.score_samples(known) < threshold) < 0.15
    assert np.mean(model.score_samples(sample(100, [4])[0]) < threshold) > 0.9
    assert np.all(model.score_samples(known * 100) < threshold)
    assert np.isfinite(model.predict_proba(known * 1e200)).all()
    assert model.rejection_threshold(0) == -np.inf
    with pytest.raises(ValueError, match=r"below 1, such as 0\.05, not 5"):
        model.rejection_threshold(5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_added_classes_are_recognised_and_no_longer_strange(form):
    names = np.array(["b", "d", "f", "a long name", "e"])
    model, (rows, truth) = classifier(form(X), names[y].astype("U1")), sample(500, range(5), 2)
    before, (more, theirs) = model.transform(rows), sample(20, [3, 4], 1)
    assert model.add(more[::2], names[theirs[::2]]).add(form(more[1::2]), ["e"] * 10) is model
    assert model.classes_.tolist() == sorted(names)
    assert model.score(rows, names[truth]) > 0.97
    np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
    np.testing.assert_array_equal(model.transform(rows), before)
    assert np.mean(model.score_samples(rows[truth > 2]) < model.rejection_threshold()) < 0.3
    assert model.kneighbors(more[[1]], 1, return_distance=False).item() == 100


def test_a_new_class_is_told_from_trained_ones_that_overlap():
    model = classifier(sample(90, [0])[0], y).add(*sample(10, [4], 1))
    rows, truth = sample(200, [0, 4], 2)
    assert np.mean((model.predict(rows) == 4) == (truth == 4)) > 0.97


def test_added_rows_may_be_a_new_mode_of_a_known_class():
    asked = sample(100, [4], 2)[0]
    for label in range(3):
        model = classifier().add(sample(10, [4], 1)[0], [label] * 10)
        assert np.mean(model.predict(asked) == label) > 0.9
        assert model.score(*sample(300, seed=3)) > 0.97


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X[:2], ["a", "b"], "such as 'a', which cannot be compared with the model's, such as 0"),
        (X[:2], [0.5, 1], "continuous"),
        (X[:2], [7, None], "missing labels"),
        (X[:2], [7], "inconsistent numbers"),
        (X[:2, :3], [7, 7], "has 3 features"),
    ],
)
def test_a_refused_add_changes_nothing(rows, labels, message):
    model = classifier()
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.add(rows, labels)
    assert all(vars(model)[name] is value for name, value in before.items())


def test_rows_of_weight_0_are_absent_but_keep_their_places():
    rows, labels = np.vstack([X[:5] + 0.01, X]), np.r_[[9] * 5, y]
    model = classifier(rows, labels, sample_weight=labels != 9)
    model.add(X[:2] - 0.01, [8, 1], sample_weight=[0, 1])
    plain = classifier().add(X[1:2] - 0.01, [1])
    assert model.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-9)
    distances, indices = model.kneighbors(rows, 3)
    every = cdist(model.transform(rows), model.transform(np.vstack([rows, X[:2] - 0.01])))
    every[:, [0, 1, 2, 3, 4, 95]] = np.inf
    np.testing.assert_array_equal(indices, every.argsort(axis=1)[:, :3])
    np.testing.assert_allclose(distances, np.sort(every)[:, :3], atol=1e-9)
    with pytest.raises(ValueError, match="from 1 to 91"):
        model.kneighbors(X, 92)


def test_weights_move_the_probabilities_and_their_unit_does_not():
    rows, labels = np.random.default_rng(0).normal(size=(400, 2)), np.arange(200) % 2
    light, heavy = (
        classifier(rows[:200], labels, sample_weight=unit * (1 + 3 * labels)) for unit in (1e-3, 1)
    )
    assert heavy.predict_proba(rows[200:])[:, 1].mean() == pytest.approx(0.8, abs=0.05)
    np.testing.assert_allclose(light.predict_proba(rows), heavy.predict_proba(rows), atol=1e-4)


def test_routed_groups_keep_a_persons_rows_from_vouching_for_each_other():
    rng, people = np.random.default_rng(0), np.arange(240) // 4
    rows = rng.normal(size=(60, 5))[people] + 0.01 * rng.normal(size=(240, 5))
    strangers, sureness = rng.normal(size=(200, 5)), {}
    with sklearn.config_context(enable_metadata_routing=True):
        model = KDMLClassifier(QUICK).set_fit_request(groups=True)
        for name, given in {"rows": {}, "people": {"groups": people}}.items():
            steps = make_pipeline(StandardScaler(), model).fit(rows, people % 2, **given)
            sureness[name] = model.held_out_score_, steps.predict_proba(strangers).max(1).mean()
    assert sureness["rows"][0] > 0.95
    assert max(sureness["people"]) < 0.7


def test_several_labels_a_row_and_a_new_one():
    (rows, labels), (asked, truth) = labelled(300), labelled(300, 1)
    model = KDMLClassifier().fit(rows[:150], sparse.csr_matrix(labels[:150, :3]))
    assert f1_score(truth[:, :3], model.predict(asked), average="micro") > 0.9
    assert log_loss(truth[:, :3].ravel(), model.predict_proba(asked).ravel()) < 0.2
    more = sample(20, [3])[0][:, :4]
    model.add(more, np.column_stack([more[:, :3] > [0, 0.5, -0.5], np.ones(20)]))
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert model.predict(sample(50, [3], 1)[0][:, :4])[:, 3].mean() > 0.9
    assert model.predict(asked)[:, 3].mean() < 0.05
    with pytest.raises(ValueError, match="y has 3 columns, but the model 4 labels"):
        model.add(rows, labels[:, :3])


@pytest.mark.parametrize(
    "labels", [[["a"], ["a", "b"]], [{"a"}, {"b"}], [["a", "b"]] * 2, 2 * np.eye(2)]
)
def test_lists_of_labels_are_sent_to_the_binarizer(labels):
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        classifier(X[:2], labels)


def test_the_regressor_takes_whole_numbers_and_outputs_in_any_unit():
    rows = np.random.default_rng(0).uniform(-2, 2, (500, 3))
    values = np.column_stack([np.round(1e6 * np.sin(rows[:, 0])), 5 + rows[:, 1] ** 2 / 1e3])
    model = KDMLRegressor().fit(rows[:200], values[:200])
    assert model.score(rows[200:], values[200:]) > 0.97
    assert model.held_out_score_ > 0.95
    assert model.add(rows[200:], values[200:]).kneighbors(rows[-1:], 1)[1].item() == 499
    with pytest.raises(ValueError, match="y has 1 columns, but the model 2 outputs"):
        model.add(rows, values[:, 0])


def test_the_metric_is_a_copy_with_the_users_settings():
    model = KDMLClassifier(QUICK, random_state=3).fit(X, y)
    assert not hasattr(QUICK, "coef_")
    assert (model.metric_.gamma_, model.metric_.random_state) == (0.1, 3)
    with pytest.raises(ValueError, match="metric must be a KDML or None"):
        KDMLClassifier("euclidean").fit(X, y)
    with pytest.raises(ValueError, match="target='continuous'"):
        KDMLClassifier(KDML(target="continuous")).fit(X, y)


def test_a_metric_for_unseen_classes_is_calibrated_on_known_ones():
    model = KDMLClassifier(KDML(validation="classes")).fit(*sample(150, range(5)))
    rows, truth = sample(200, range(5), 1)
    assert model.held_out_score_ > 0.9
    assert log_loss(truth, model.predict_proba(rows)) < 0.1


def test_a_precomputed_kernel():
    rows, truth = sample(60, seed=1)
    model = KDMLClassifier(KDML(kernel="precomputed")).fit(rbf_kernel(X, gamma=0.05), y)
    assert model.score(rbf_kernel(rows, X, gamma=0.05), truth) > 0.95


FRAME = pd.DataFrame(X, columns=list("abcde"))
KINDS = {
    "classes": (KDMLClassifier, np.array(["007", "NA", "é"])[y], ["new"] * 5),
    "labels": (KDMLClassifier, np.eye(3, dtype=int)[y], np.eye(5, 4)),
    "values": (KDMLRegressor, X[:, 0], np.arange(5)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_answers_and_grows_as_the_original(kind, tmp_path):
    estimator, labels, more = KINDS[kind]
    model = estimator(QUICK).fit(FRAME, labels).add(FRAME[:5] + 9, more)
    save(model, tmp_path / "model.npz")
    both = [each.add(FRAME[:5] - 9, more) for each in (load(tmp_path / "model.npz"), model)]
    for method in "predict", "predict_proba", "score_samples", "kneighbors", "transform":
        if hasattr(model, method):
            np.testing.assert_array_equal(*(getattr(each, method)(FRAME) for each in both))
    assert vars(both[0]).keys() == vars(model).keys()


@pytest.mark.parametrize("name", ["indices_", "classes_"])
def test_a_model_whose_parts_disagree_is_refused(name, tmp_path):
    model = classifier()
    setattr(model, name, getattr(model, name)[1:])
    write_model(model, tmp_path / "model.npz")
    with pytest.raises(ValueError, match="do not agree"):
        read_model(tmp_path / "model.npz")

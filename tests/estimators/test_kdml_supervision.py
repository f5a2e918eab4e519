"""Groups, weights, several labels, numbers, triplets and similar pairs alone."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from repro import KDML, precision_at_k
from repro.core.targets.classes import Classes

rng = np.random.default_rng(0)
y = np.arange(400) % 3
X = rng.standard_normal((400, 6)) * [1, 1, 3, 3, 3, 3] + 3 * np.eye(6)[y] * [1, 1, 0, 0, 0, 0]
GIVEN = {"n_components": 3, "alpha": 1e-5, "gamma": 0.02, "threshold": 2.0, "normalize": False}


def distances(model, rows=X):
    Z = model.transform(rows[200:240])
    return np.linalg.norm(Z[:, None] - Z, axis=2)


def test_groups_keep_the_held_out_score_honest():
    people = np.arange(150) // 5
    rows = rng.standard_normal((30, 4))[people] + 0.05 * rng.standard_normal((150, 4))
    labels, model = rng.integers(0, 2, 30)[people], KDML(kernel="rbf", input_metric=None)
    assert model.fit(rows, labels).trials_[-1]["score"] > 0.9
    folds = model._fit_and_hold_out(rows, labels, people.astype(str))
    assert model.trials_[-1]["score"] < 0.75
    assert [set(people[f.fitted]) & set(people[f.held_out]) for f in folds] == [set()] * 5


def test_groups_that_span_classes_are_not_parted_when_classes_are_held_out():
    labels, people = np.arange(200) % 10, np.arange(200) // 3
    rows = np.arange(200)
    folds = Classes(labels).folds(rows, 3 * people, 3, True, np.random.default_rng(0))
    assert folds
    for fold in folds:
        assert not set(people[fold.fitted]) & set(people[fold.held_out])
        assert not set(labels[fold.fitted]) & set(labels[fold.held_out])


@pytest.mark.parametrize(
    "settings",
    [{}, GIVEN | {"tol": 1e-10}, GIVEN | {"tol": 1e-10, "normalize": True}],
    ids=["auto", "given", "normalized"],
)
def test_a_weight_counts_as_copies_and_zero_as_absence(settings):
    counts = np.random.default_rng(1).integers(0, 4, 60)
    weighted = KDML(**settings).fit(X[:60], y[:60], sample_weight=counts)
    repeated = KDML(**settings).fit(X[:60].repeat(counts, axis=0), y[:60].repeat(counts))
    assert weighted.stages_ == repeated.stages_
    if settings:
        assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-6)
    np.testing.assert_allclose(distances(weighted), distances(repeated), atol=0.01)


@pytest.mark.parametrize("target", ["classes", "continuous"])
def test_so_it_does_among_codes_that_repeat_by_chance(target):
    codes, counts = np.arange(80)[:, None] % 3, np.arange(80) % 4
    labels = (codes[:, 0] + X[:80, 2] / 3 > 1).astype(int)
    weighted = KDML(target=target).fit(codes, labels, sample_weight=counts)
    repeated = KDML(target=target).fit(codes.repeat(counts, axis=0), labels.repeat(counts))
    np.testing.assert_allclose(weighted.transform(codes), repeated.transform(codes), atol=1e-9)


@pytest.mark.parametrize("representation", ["rtr", "nystroem", "rff"])
def test_light_rows_hardly_matter(representation):
    wrong, weights = (
        np.where(np.arange(160) < 80, y[:160], (y[:160] + 1) % 3),
        np.repeat([1, 1e-3], 80),
    )
    model = KDML(representation=representation, n_features=100, kernel="rbf", input_metric=None)
    model.fit(X[:160, :2], wrong, sample_weight=weights)
    found = model.transform(X[200:, :2]), y[200:], model.transform(X[:80, :2]), y[:80]
    assert precision_at_k(*found) > 0.8


def test_absent_rows_of_a_precomputed_kernel_keep_their_columns():
    weights, gram = np.arange(60) % 4, rbf_kernel(X, X[:60], gamma=0.02)
    given = KDML(**GIVEN, kernel="precomputed").fit(gram[:60], y[:60], sample_weight=weights)
    direct = KDML(**GIVEN).fit(X[:60], y[:60], sample_weight=weights)
    np.testing.assert_allclose(distances(given, gram), distances(direct), atol=1e-4)


def test_groups_and_weights_are_routed():
    extras = {"groups": np.arange(60) // 2, "sample_weight": np.arange(60) % 4}
    with config_context(enable_metadata_routing=True):
        model = KDML(gamma=0.02).set_fit_request(groups=True, sample_weight=True)
        make_pipeline(model, KNeighborsClassifier()).fit(X[:60], y[:60], **extras)
    direct = KDML(gamma=0.02).fit(X[:60], y[:60], **extras)
    np.testing.assert_array_equal(model.transform(X), direct.transform(X))


@pytest.mark.parametrize("settings", [{}, GIVEN], ids=["auto", "given"])
def test_neighbours_share_continuous_values_whatever_their_units(settings):
    values = np.column_stack([1e6 * X[:, 0], 1e-3 * X[:, 1] + 5])
    model = KDML(**settings).fit(X[:150], values[:150])
    near = KNeighborsRegressor().fit(model.transform(X[:150]), values[:150])
    assert model.target_ == "continuous"
    plain = KNeighborsRegressor().fit(X[:150], values[:150]).score(X[200:], values[200:])
    assert near.score(model.transform(X[200:]), values[200:]) > max(0.9, plain + 0.25)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_neighbours_share_several_labels(form):
    flags = (X[:, :2] > 1).astype(int)
    model = KDML().fit(X[:100], form(flags[:100]))
    near = KNeighborsClassifier().fit(model.transform(X[:100]), flags[:100])
    assert (model.target_, hasattr(model, "classes_")) == ("multilabel", False)
    assert near.score(model.transform(X[200:]), flags[200:]) > 0.85


def listed(count, same):
    """Pairs among the first 150 rows: of one class, or of two."""
    first, steps = rng.integers(0, 150, count), rng.integers(1, 50, count)
    return np.column_stack([first, (first + 3 * steps - (0 if same else 1)) % 150])


def test_triplets_and_similar_pairs_alone_beat_the_plain_distance():
    near = listed(300, same=True)
    far = (near[:, 0] + 3 * rng.integers(0, 50, 300) + rng.integers(1, 3, 300)) % 150
    plain = precision_at_k(X[200:], y[200:])
    by_triplets = KDML(3).fit_triplets(X[:150], np.column_stack([near, far]))
    by_pairs = KDML(3).fit_pairs(X[:150], near)
    for model in (by_triplets, by_pairs):
        assert precision_at_k(model.transform(X[200:]), y[200:]) > plain + 0.12
    chances = (
        by_pairs.pair_probability(X[200:-3], X[203:]),
        by_pairs.pair_probability(X[200:-1], X[201:]),
    )
    assert chances[0].mean() > 2 * chances[1].mean()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.fit(X, y, sample_weight=-np.ones(400)), "negative"),
        (lambda m: m.fit(X, y, sample_weight=np.zeros(400)), "zero for every row"),
        (lambda m: m.fit(X, y, sample_weight=y == 0), "only one class"),
        (lambda m: m.fit(X, y, sample_weight=[1, 2]), "shape"),
        (lambda m: m.fit(X, y, groups=np.zeros(400)), "only one group"),
        (lambda m: m.fit(X, y, groups=[1, 2]), "groups must hold one"),
        (lambda m: m.fit(X, np.full(400, 0.5)), "same for every row"),
        (lambda m: m.fit(X, np.column_stack([y, y])), "target='continuous'"),
        (lambda m: m.set_params(target="multilabel").fit(X, y), "matrix of 0 and 1"),
        (lambda m: m.set_params(target="continuous").fit(X, y.astype(str)), "needs numbers"),
        (lambda m: m.set_params(validation="classes").fit(X, X[:, 0]), "needs class labels"),
        (lambda m: m.fit_triplets(X, [[0, 1]]), r"shape \(P, 3\)"),
        (lambda m: m.fit_triplets(X, [[0, 1, 2], [0, 1, 1]]), "triplet 1"),
        (lambda m: m.fit_pairs(X[:2], [[0, 1]]), "none is dissimilar"),
    ],
)
def test_bad_supervision_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(KDML())


def test_whole_numbers_that_may_be_amounts_must_be_declared():
    prices = np.round(500 + 60 * X[:300, 0])
    for labels in prices, prices.astype(int), np.arange(300) % 250:
        with pytest.raises(ValueError, match="target='continuous' or target='classes'"):
            KDML().fit(X[:300], labels)
    assert KDML(**GIVEN).fit(X[:300], 1000 * (np.arange(300) % 100)).target_ == "classes"
    with pytest.warns(UserWarning, match='target="continuous"'):
        KDML(**GIVEN, target="classes").fit(X[:40], np.arange(40) % 35)

"""What every baseline must do, as a scikit-learn estimator and on awkward input."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.feature_selection import RFE
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from repro import load, precision_at_k, save
from repro.baselines import (
    GMML,
    ITML,
    KMLCC,
    KRR,
    LDA,
    LDML,
    LMNN,
    MKDML,
    PCCA,
    DMLEig,
    KernelNN,
    Seraph,
)
from repro.core import memory
from repro.core.kdml import workspace as kdml
from tests.baselines.cases import ALL, blobs, fit

each = pytest.mark.parametrize("estimator", ALL)
WITH_KERNEL = [estimator for estimator in ALL if "kernel" in estimator().get_params()]
X, y = blobs(30, 4)


def brief(estimator):
    """Few iterations: enough to learn, and too few for rounding to change the path."""
    return {"max_iter": 3} if "max_iter" in estimator().get_params() else {}


def geometry(estimator, rows, labels=y, **settings):
    """The distances between the embedded rows, over their mean."""
    model = fit(estimator, rows, labels, **brief(estimator), **settings)
    distances = pdist(model.transform(rows)[: len(y)])
    return distances / distances.mean()


@each
def test_scikit_learns_checks(estimator):
    check_estimator(estimator(**brief(estimator), n_jobs=1), on_skip=None)


@pytest.mark.parametrize("estimator", [estimator for estimator in ALL if estimator is not KernelNN])
def test_it_beats_euclidean_where_noise_hides_the_classes(estimator):
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    signal = np.eye(3)[labels] + 0.15 * rng.normal(size=(300, 3))
    rows = np.hstack([signal, 1.5 * rng.normal(size=(300, 5))])
    model = fit(estimator, rows[:150], labels[:150])

    def score(Z):
        return precision_at_k(Z[150:], labels[150:], Z[:150], labels[:150])

    assert score(model.transform(rows)) > score(rows) + 0.15


@each
def test_the_names_of_the_labels_do_not_matter(estimator):
    expected = geometry(estimator, X)
    for names in (["c", "b", "a"], [1, -1, -7]):
        np.testing.assert_allclose(geometry(estimator, X, np.array(names)[y]), expected, atol=1e-7)


@each
@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [
        (X, np.zeros(30), "one class"),
        (X, np.arange(30), "every label"),
        (X, X[:, 0], "continuous"),
        (np.where(X > 1, np.nan, X), y, "NaN"),
        (np.where(X > 1, np.inf, X), y, "infinity"),
    ],
)
def test_unusable_input_is_refused(estimator, rows, labels, cause):
    with pytest.raises(ValueError, match=cause):
        fit(estimator, rows, labels)


@each
def test_every_setting_is_checked(estimator):
    for name in estimator().get_params():
        with pytest.raises(ValueError, match=name):
            fit(estimator, X, y, **{name: "nonsense"})


DEGENERATE = {
    "a lone row": (X[:4], [0, 0, 0, 1]),
    "equal rows": ([[1, 1], [1, 1], [0, 2], [3, 0]], [0, 1, 0, 1]),
    "all rows equal": (np.ones((6, 2)), [0, 1] * 3),
    "far apart": (X + 1e4 * y[:, None], y),
    "two points": (np.repeat(X[:2], 5, axis=0), [0] * 5 + [1] * 5),
    "wide": blobs(60, 2000),
}


@each
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_input_gives_a_finite_model(estimator, case):
    rows, labels = DEGENERATE[case]
    settings = brief(estimator) if case == "wide" else {}
    if "n_components" in estimator().get_params():
        settings["n_components"] = 100
    model = estimator(**settings, random_state=0, n_jobs=1)
    Z = model.fit_transform(rows, labels)
    assert np.isfinite(Z).all()
    assert Z.shape[1] == model.n_components_ <= len(labels)
    np.testing.assert_array_equal(Z, model.fit(rows, labels).transform(rows))


@each
def test_units_offsets_and_constant_columns_change_nothing(estimator):
    expected = geometry(estimator, X)
    for rows in (X * 1e-9, X * 1e9, X + np.eye(4)[0] * 1.7e9, np.column_stack([X, np.full(30, 7)])):
        np.testing.assert_allclose(geometry(estimator, rows), expected, atol=1e-3)


@each
def test_one_wild_row_leaves_the_others_their_neighbours(estimator):
    rows, labels = blobs(60, 4, spread=0.15)
    wild = np.vstack([rows, np.full(4, 1e6)]).astype(np.float32)
    Z = fit(estimator, wild, np.append(labels, 0), **brief(estimator)).transform(wild)[:60]
    assert precision_at_k(Z, labels, k=5) >= precision_at_k(rows, labels, k=5) - 0.02


@each
def test_the_layout_of_the_array_does_not_matter(estimator):
    pixels = (30 * (X - X.min())).astype(np.uint8)
    expected, frozen = geometry(estimator, pixels.astype(float)), pixels.astype(float)
    frozen.flags.writeable = False
    for rows in (pixels, np.asfortranarray(frozen), frozen, np.repeat(frozen, 2, axis=1)[:, ::2]):
        np.testing.assert_allclose(geometry(estimator, rows), expected, atol=1e-7)


@each
def test_sparse_rows_equal_dense_ones(estimator):
    rows = sparse.random(30, 80, density=0.15, format="csr", random_state=0)
    expected = geometry(estimator, rows.toarray())
    np.testing.assert_allclose(geometry(estimator, rows), expected, atol=1e-6)


@each
def test_columns_in_another_order_are_refused(estimator):
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        fit(estimator, frame, y, **brief(estimator)).transform(frame[list("dcba")])


@each
def test_a_seed_fixes_the_model_and_a_file_keeps_it(estimator, tmp_path):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (fit(estimator, X, y, **brief(estimator), n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    save(second, tmp_path / "model.npz")
    np.testing.assert_array_equal(load(tmp_path / "model.npz").transform(X), first.transform(X))


@pytest.mark.parametrize("estimator", WITH_KERNEL)
def test_a_precomputed_kernel_equals_the_direct_one(estimator):
    found = geometry(estimator, rbf_kernel(X, gamma=0.3), kernel="precomputed")
    np.testing.assert_allclose(found, geometry(estimator, X, gamma=0.3), atol=1e-6)
    indefinite = np.kron([[1, 2], [2, 1]], np.eye(2))
    with pytest.raises(ValueError, match="indefinite"):
        fit(estimator, indefinite, [0, 0, 1, 1], kernel="precomputed")


def test_a_precomputed_kernel_in_a_grid_search():
    def scores(rows, **settings):
        search = GridSearchCV(KMLCC(random_state=0, **settings), {"alpha": [1e-3, 1e-2]}, cv=2)
        return search.fit(rows, y).cv_results_["mean_test_score"]

    np.testing.assert_allclose(
        scores(rbf_kernel(X, gamma=0.3), kernel="precomputed"), scores(X, gamma=0.3)
    )


@pytest.mark.parametrize("estimator", [KRR, PCCA])
def test_many_rows_take_landmarks(estimator, monkeypatch):
    rows, labels = blobs(90, spread=0.2)
    monkeypatch.setattr(kdml, "EXACT_ROWS", 50)
    model = fit(estimator, rows, labels)
    assert model.representation_ == "nystroem"
    assert precision_at_k(model.transform(rows), labels) >= precision_at_k(rows, labels)


def test_an_exact_fit_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 5000)
    with pytest.raises(ValueError, match=r"GB.*nystroem"):
        fit(KRR, X, y, representation="rtr")
    with pytest.raises(ValueError, match=r"GB.*max_rows"):
        fit(MKDML, X, y)
    assert fit(MKDML, X, y, max_rows=12).feature_map_.width == 12


def test_a_tied_vote_goes_to_the_nearer_class():
    rows, labels = [[0], [0.1], [1], [1.1]], list("aabb")
    model = fit(LMNN, rows, labels, n_neighbors=50)
    assert model.predict([[9], [-9]]).tolist() == ["b", "a"]


@pytest.mark.filterwarnings("ignore:the embedding collapsed")
@pytest.mark.parametrize("estimator", [LMNN, KMLCC, KernelNN])
def test_equal_rows_vote_by_their_frequencies(estimator):
    rows, labels = [[0.0]] * 100 + [[1.0]] * 10, ["no"] * 10 + ["yes"] * 90 + ["no"] * 10
    assert fit(estimator, rows, labels).predict([[0.0], [1.0]]).tolist() == ["yes", "no"]


def telling_last():
    """Four columns of noise, and then three that each tell one class from the others."""
    labels, rows = np.arange(160) % 4, np.random.default_rng(0).normal(size=(160, 7))
    rows[:, 4:] += 5 * np.eye(4)[labels, :3]
    return rows, labels


@pytest.mark.parametrize("estimator", [ITML, LDA, LDML, LMNN, DMLEig, GMML, Seraph])
def test_a_selector_reads_a_linear_method_rightly(estimator):
    selector = RFE(estimator(random_state=0, n_jobs=1), n_features_to_select=3)
    assert selector.fit(*telling_last()).get_support(indices=True).tolist() == [4, 5, 6]
    model = selector.estimator_
    W = model.coefficients_
    np.testing.assert_allclose(
        model.coef_ @ model.coef_.T, W @ W.T, atol=1e-9 * np.abs(W).max() ** 2
    )


@pytest.mark.parametrize("estimator", [KRR, PCCA, MKDML, KernelNN])
def test_a_selector_does_not_take_a_kernels_coefficients_for_weights(estimator):
    with pytest.raises(ValueError, match="feature_importances_"):
        RFE(estimator(**brief(estimator), n_jobs=1)).fit(*telling_last())

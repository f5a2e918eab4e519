"""What every estimator does with awkward labels and parameters, and when it learns nothing."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from repro import KCR, KDML, KSC, load, map_at_r, precision_at_k, recall_at_k, save
from repro.baselines import KMLCC, KRR, LMNN, MKDML, KernelNN, Seraph, Tsang
from repro.core.features.kernels import Kernel
from repro.core.kcr.rules import RULES, vote_shares
from repro.core.sampling import with_classmates
from repro.estimators.base import column_signs
from repro.ops import kcr_active_set, kdml_loss_grad
from tests.baselines.cases import ALL, blobs, fit

X, y = blobs(30, 4, spread=0.1)
DAYS = np.array(["2024-01-01", "2024-01-02", "2024-03-01"], "datetime64[D]")
LABELS = {
    "large Int64": pd.Series([2**53, 2**53 + 1, 2**53 + 2], dtype="Int64"),
    "small Int64": pd.Series([1, 2, 3], dtype="Int64"),
    "beyond int64": pd.Series([-1, 2**64, 2**64 + 1]),
    "categories": pd.Series([2**53, 2**53 + 1, 7], dtype="category"),
    "text": pd.Series(["a", "nan", "NA"], dtype="string"),
    "bytes": pd.Series([b"a", b"a\0", b"\xff"]),
    "days": pd.Series(DAYS),
    "zoned": pd.Series(DAYS).dt.tz_localize("UTC"),
    "dates": pd.Series(DAYS.tolist(), dtype=object),
    "times": pd.Series([datetime.datetime(2024, 1, 1, hour) for hour in range(3)], dtype=object),
    "months": pd.Series(pd.period_range("2024-01", periods=3, freq="M")),
    "bins": pd.Series(pd.cut([1, 5, 9], 3)),
    "decimals": pd.Series(map(Decimal, "123")),
    "uuids": pd.Series([uuid.UUID(int=n) for n in range(3)]),
}
READERS = {
    "KDML": lambda labels: KDML().fit(X, labels),
    "KCR": lambda labels: KCR().fit(X, labels),
    "KRR": lambda labels: KRR().fit(X, labels),
    "precision": lambda labels: precision_at_k(X, labels),
    "gallery": lambda labels: map_at_r(X, y, X, labels),
    "loss": lambda labels: kdml_loss_grad(X, labels),
    "active set": lambda labels: kcr_active_set(X, labels, 1.0),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_come_back_as_they_went_in(kind, tmp_path):
    labels = LABELS[kind][y]
    for model in KCR(class_weight={labels.iloc[0]: 2.0}), KernelNN():
        save(model.fit(X, labels), tmp_path / "model.npz")
        found = pd.Series(load(tmp_path / "model.npz").predict(X)).tolist()
        assert found == labels.tolist()
        assert not isinstance(found[0], float)
    assert precision_at_k(X, labels, X, labels.tolist(), k=3) == 1
    assert kdml_loss_grad(X, labels)[0] == kdml_loss_grad(X, y)[0]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(["a", "b", pd.NA] * 10, dtype="string"),
        pd.Series([1, 2, pd.NA] * 10, dtype="Int64"),
        ["a", "b", np.nan] * 10,
        ["a", "b", None] * 10,
        np.array(["2024", "2025", "NaT"] * 10, "datetime64[D]"),
        np.ma.masked_equal([0, 1, 2] * 10, 2),
    ],
)
def test_missing_labels_are_named(reader, labels):
    with pytest.raises(ValueError, match=r"missing labels.*10 of 30.*index 2"):
        READERS[reader](labels)


@pytest.mark.parametrize("reader", READERS)
def test_an_array_of_numbers_and_text_is_refused(reader):
    with pytest.raises(ValueError, match="cannot be compared: int and str"):
        READERS[reader](np.array([1, "1", "a"] * 10, object))


def test_a_list_of_numbers_and_text_is_text():
    assert KRR().fit(X, [1, 2, "a"] * 10).classes_.tolist() == ["1", "2", "a"]


@pytest.mark.parametrize("score", [precision_at_k, recall_at_k, map_at_r])
def test_queries_and_gallery_may_hold_their_labels_differently(score):
    for other in DAYS.astype("datetime64[ns]"), np.array(DAYS.tolist()):
        assert score(X, DAYS[y], X, other[y]) == pytest.approx(1)
    assert score(X, y, X, y.astype(float)) == pytest.approx(1)
    for labels, other in (DAYS, np.arange(3)), (np.array(list("abc")), np.array(list("abc"), "S")):
        with pytest.raises(ValueError, match="cannot be compared"):
            score(X, labels[y], X, other[y])


def test_a_nullable_frame_is_scored_as_its_numbers():
    frame = pd.DataFrame(X).astype("Float64")
    assert precision_at_k(frame, y, k=12) == precision_at_k(X, y, k=12)
    frame.iloc[3, 1] = pd.NA
    with pytest.raises(ValueError, match="NaN"):
        precision_at_k(frame, y)


@pytest.mark.filterwarnings("error")
def test_prices_as_labels_warn_but_small_classes_do_not():
    rows = blobs(60, 4)[0]
    with pytest.warns(UserWarning, match="54 different numbers.*continuous.*treated as classes"):
        KRR().fit(rows, 100 + np.arange(60) % 54)
    KRR().fit(rows, np.arange(60) // 2)


@pytest.mark.filterwarnings("ignore:the duality gap")
@pytest.mark.parametrize("estimator", [KCR, KSC, *ALL])
def test_numpy_parameters_act_as_pythons(estimator):
    sizes = {"n_components": 250, "n_features": 250, "n_pairs": 255, "n_neighbors": 255}
    sizes |= {"max_iter": 255 if estimator is KSC else 3, "n_targets": 255, "max_samples": 255}
    given = {name: size for name, size in sizes.items() if name in estimator().get_params()}
    small = clone(estimator(random_state=0, **{n: np.uint8(size) for n, size in given.items()}))
    expected = estimator(random_state=0, **given).fit_transform(X, y)
    np.testing.assert_array_equal(small.fit_transform(X, y), expected)


def test_a_uint8_counts_250_components_and_255_neighbours():
    rows, labels = blobs(300, 20)
    fixed = {"gamma": 0.1, "alpha": 1e-4, "threshold": 1.0, "normalize": False, "max_iter": 1}
    assert KDML(np.uint8(250), **fixed).fit(rows, labels).n_components_ == 250
    for score in precision_at_k, recall_at_k:
        assert score(rows, labels, k=np.uint8(255)) == score(rows, labels, k=255)


@pytest.mark.parametrize("estimator", [KCR, KSC, *ALL])
def test_equal_rows_warn_and_come_out_equal(estimator):
    rows = np.tile(X[0], (30, 1))
    with pytest.warns(UserWarning, match="learned nothing: all rows of X are equal"):
        Z = fit(estimator, rows, y).transform(rows)
    np.testing.assert_allclose(Z, Z[[0] * 30], atol=1e-6)


@pytest.mark.filterwarnings("ignore:the embedding collapsed")
@pytest.mark.parametrize("estimator", [KDML, KRR])
def test_normalize_makes_no_direction_of_rounding(estimator):
    assert not estimator(normalize=True).fit_transform(np.tile(X[0], (30, 1)), y).any()


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (KCR(alpha=1e6), "lower alpha"),
        (KSC(l1=1e6), "lower l1"),
        (KSC(gamma=1e-300), "raise gamma"),
        (KMLCC(alpha=1e6), "lower alpha"),
        (Seraph(alpha=1e6), "lower alpha"),
        (Tsang(gamma=1e-300), "change gamma"),
        (LMNN(push=1e-30), "raise push"),
        (KRR(gamma=1e-300), "change gamma"),
        (KernelNN(gamma=1e-300), "change gamma"),
    ],
    ids=str,
)
def test_a_collapse_names_the_setting(model, advice):
    with pytest.warns(UserWarning, match=f"learned nothing.*{advice}"):
        model.set_params(random_state=0).fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", [KCR, *ALL])
def test_the_order_of_the_rows_leaves_the_signs(estimator):
    forward, backward = (fit(estimator, X[::s], y[::s]).transform(X) for s in (1, -1))
    if estimator is KernelNN:  # a column for each training row
        backward = backward[:, ::-1]
    for column in range(2):
        assert np.corrcoef(forward[:, column], backward[:, column])[0, 1] > 0.5


def test_a_symmetric_column_has_a_sign_too():
    rows = np.linspace(-1, 1, 30)[:, None]
    for order in slice(None), slice(None, None, -1):
        assert column_signs(rows[order], rows[order] * [1, -1]).tolist() == [1, -1]


@pytest.mark.parametrize("size", [3, 30])
@pytest.mark.parametrize(
    "labels",
    [np.arange(1000) // 2, np.arange(999) // 3, np.arange(1000) // 999, np.arange(1000) % 998],
    ids=["twos", "threes", "one stranger", "two couples"],
)
def test_a_sample_has_both_kinds_of_pair(labels, size):
    for seed in range(20):
        sample = with_classmates(labels, size, np.random.default_rng(seed))
        assert len(set(sample)) == size
        assert 1 < len(set(labels[sample])) < size


def test_a_sample_of_many_small_classes_keeps_classmates_together():
    rows, labels = blobs(1000, 4, 500, spread=0.01)
    sample = with_classmates(labels, 30, np.random.default_rng(0))
    assert len(set(labels[sample])) == 15
    model = fit(KCR, rows, labels, max_samples=30, alpha=1e-3)
    assert precision_at_k(model.embedding_, labels, k=1) > 0.9
    assert fit(MKDML, rows, labels, max_rows=30).feature_map_.width == 30


@pytest.mark.parametrize("estimator", [e for e in (KCR, KSC, *ALL) if "tol" in e().get_params()])
def test_a_tolerance_that_is_missed_warns(estimator):
    rows, labels = blobs(30, 4)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert fit(estimator, rows, labels, max_iter=1, tol=1e-12).converged_ is False
    assert fit(estimator, rows, labels, max_iter=500, tol=0.9).converged_ is True


@pytest.mark.parametrize("width", [4, 100])
@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        *((estimator, {}) for estimator in (KDML, KCR, KSC, *ALL)),
        *((estimator, {"kernel": "linear"}) for estimator in (KDML, KCR, KRR)),
        (KRR, {"representation": "rff", "n_features": 50}),
    ],
)
def test_sparse_rows_with_a_timestamp_equal_dense_ones(estimator, settings, width):
    times = 1.7e9 + np.random.default_rng(0).random(30)
    rows = np.column_stack([X, np.zeros((30, width - 4)), times])
    if "max_iter" in estimator().get_params() and estimator is not KCR:
        settings = {**settings, "max_iter": 2}
    if estimator is KDML:
        settings |= {"gamma": 0.1, "alpha": 1e-4, "threshold": 1.0, "normalize": False}
    expected = pdist(fit(estimator, rows, y, **settings).transform(rows))
    model = fit(estimator, sparse.csr_matrix(rows), y, **settings)
    for asked in sparse.csr_array(rows), rows:
        found = pdist(model.transform(asked))
        np.testing.assert_allclose(found, expected, atol=1e-4 * expected.mean())


def test_a_sparse_column_that_is_huge_in_some_rows_keeps_the_kernel_exact():
    rows = np.column_stack([X, np.where(y == 0, 1.7e9 + X[:, 0], 0)])
    found = Kernel("rbf", 0.3).against(sparse.csr_matrix(rows), float)(sparse.csr_matrix(rows), 1)
    np.testing.assert_allclose(found, np.exp(-0.3 * cdist(rows, rows, "sqeuclidean")), atol=1e-10)


@pytest.mark.parametrize("rule", RULES)
def test_votes_far_from_the_centre_are_as_near_it(rule):
    near, codes = np.array([[0], [0.25], [1], [1.25]]), np.arange(8) // 2
    voters = np.vstack([near, near + 1e12])
    shares = vote_shares(voters, voters, codes, np.ones(4), 0.5, rule, 1)
    np.testing.assert_allclose(shares[:4, :2], shares[4:, 2:], atol=1e-12)
    assert shares.argmax(axis=1).tolist() == codes.tolist()

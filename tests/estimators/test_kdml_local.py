"""Local fits, on problems that are made large by shrinking the cells."""

import pickle

import numpy as np
import onnxruntime
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from repro import KDML, KDMLClassifier, load, save, to_onnx
from repro.core.auto import cost
from repro.core.auto.local import learners as local
from repro.core.auto.local.cells import CellRows, CellSettings, cell_fit
from repro.core.auto.local.feature_map import CellsMap
from repro.core.targets import labelled

rng = np.random.default_rng(0)
X = rng.uniform(0, 6, (2500, 3))
heights = np.sin(2 * X[:, 0]) * np.sin(2 * X[:, 1])  # too fine for a few landmarks
y, N = heights > 0, 2000


@pytest.fixture(scope="module", autouse=True)
def _small_cells():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cost, "_LEAST_CELL", 64)
        patch.setattr(labelled, "SEARCH_ROWS", 600)
        patch.setattr(cost, "_LARGEST_CELL", 128)
        patch.setattr(local, "_LANDMARKS", 64)
        yield


@pytest.fixture(scope="module")
def model(_small_cells):
    return KDML(n_jobs=1).fit(X[:N], y[:N])


def vote(model, rows=X, kind=KNeighborsClassifier, labels=y):
    near = kind().fit(model.transform(rows[:N]), labels[:N])
    return near.score(model.transform(rows[N:]), labels[N:])


def test_cells_learn_what_landmarks_cannot(model):
    assert (model.stages_[-1], model.representation_) == ("local", "local")
    named = KDML(representation="nystroem", n_features=64).fit(X[:N], y[:N])
    assert (named.stages_, named.representation_) == (("regression",), "nystroem")
    assert vote(model) > max(0.88, vote(named) + 0.05)
    assert model.held_out_score_ == pytest.approx(vote(model), abs=0.06)


def test_numbers_labels_and_sparse_rows_have_cells_too():
    numbers = KDML().fit(X[:N], heights[:N])
    assert vote(numbers, kind=KNeighborsRegressor, labels=heights) > 0.9
    flags, rows = np.c_[y, X[:, 2] > 3], sparse.hstack([X, sparse.csr_matrix((2500, 300))]).tocsr()
    labels = KDML().fit(rows[:N], flags[:N])
    assert vote(labels, rows, labels=flags) > 0.75
    assert numbers.stages_[-1] == labels.stages_[-1] == "local"


def test_landmarks_alone_serve_a_smooth_and_noisy_target():
    values = X[:, 0] + np.random.default_rng(1).standard_normal(2500)
    assert KDML(kernel="rbf").fit(X[:N], values[:N]).representation_ == "nystroem"


def test_the_seams_between_cells_are_continuous(model):
    def largest_step(count):
        line = np.linspace(X[0], X[1], count)
        return np.abs(np.diff(model.transform(line), axis=0)).max()

    assert largest_step(20_000) < largest_step(2000) / 5


def test_threads_batches_and_files_change_nothing(model, tmp_path):
    expected = model.transform(X)
    np.testing.assert_array_equal(KDML(n_jobs=3).fit(X[:N], y[:N]).transform(X), expected)
    np.testing.assert_allclose(model.transform(X[7:8]), expected[7:8], atol=1e-3)
    save(model, tmp_path / "model.npz")
    for copy in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.transform(X), expected)


@pytest.mark.parametrize("form", [None, "diagonal", "full"])
@pytest.mark.parametrize("kernel", ["rbf", "exponential", "laplacian"])
def test_onnx_agrees(model, form, kernel):
    copy = pickle.loads(pickle.dumps(model)).set_params(warm_start=True)
    copy._learner = local.LocalFits(model._learner.base, CellSettings(kernel, metric=form), True)
    copy.fit(X[:600], y[:600])
    assert isinstance(copy.feature_map_.parts[0], CellsMap)
    session = onnxruntime.InferenceSession(to_onnx(copy).SerializeToString())
    rows = X[N : N + 50].astype(np.float32)
    np.testing.assert_allclose(session.run(None, {"X": rows})[0], copy.transform(rows), atol=5e-3)


def test_held_out_places_show_no_labels_of_groups():
    people = np.arange(N) // 4
    rows, labels = X[people] + 1e-3 * X[:N], rng.integers(0, 2, N)[people]
    for groups, least, most in (None, 0.8, 1), (people, 0, 0.1):
        places = KDML(kernel="exponential").fit_transform(rows, labels, groups)
        assert least <= abs(np.corrcoef(places[:, 0], labels)[0, 1]) <= most


def test_the_classifier_weighs_rows_and_takes_more():
    wrong, weights = np.arange(N) % 4 == 0, np.where(np.arange(N) % 4 == 0, 1e-3, 1)
    classifier = KDMLClassifier().fit(X[:N], (y[:N] ^ wrong).astype(int), sample_weight=weights)
    assert classifier.stages_[-1] == "local"
    assert classifier.score(X[N:], y[N:]) > 0.85
    assert classifier.add(X[:9] + 50, [2] * 9).predict(X[:1] + 50).tolist() == [2]


def test_a_cell_is_kernel_ridge_with_and_without_its_held_out_rows():
    rows = CellRows(X[:80], heights[:80, None].astype(np.float32), rng.uniform(0.5, 2, 80))
    held_out = np.arange(80) % 7 == 0
    found = cell_fit(rows, held_out, CellSettings("rbf", 2.0, 0.1), 40)
    for coef, kept in (found.coef, slice(None)), (found.without, ~held_out):
        peer = KernelRidge(0.1, kernel="rbf", gamma=2.0 * float(found.factor) ** 2)
        peer.fit(*rows.take(kept))
        np.testing.assert_allclose(coef[kept], peer.dual_coef_, atol=1e-3)

"""Each form of the tiled product against its twin, in every tile shape and with ragged edges."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from repro.ops import kdml_loss_grad
from repro.ops._fourier import FourierColumns
from repro.ops._gradients import _slopes as gradient_step
from repro.ops._gradients import exponential_gradients
from repro.ops._gram import ExponentialColumns, LaplacianColumns, RbfColumns
from repro.ops._neighbors import search
from repro.ops._pairs.loss import _slopes as loss_step
from repro.ops._pairs.loss import all_pairs_loss, balanced_weights, count_pairs
from repro.ops._squares import Squares
from repro.ops._tiles import product
from tests.ops import twins

TOLERANCE = {np.float32: 1e-5, np.float64: 1e-10}
NORMS = {RbfColumns: "sqeuclidean", ExponentialColumns: "euclidean", LaplacianColumns: "cityblock"}
# Queries, landmarks, columns and outputs. The last two are wide enough for BLAS.
SIZES = [(1, 1, 1, 1), (5, 33, 3, 2), (203, 1013, 17, 5), (41, 67, 100, 300), (19, 35, 400, 3)]
both_types = pytest.mark.parametrize("dtype", list(TOLERANCE))
every_kernel = pytest.mark.parametrize("kind", list(NORMS))


@pytest.fixture(params=list(product.SHAPES))
def shape(request, monkeypatch):
    monkeypatch.setattr(product, "SHAPE", product.SHAPES[request.param])


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def twin(kind, X, Y, gamma):
    X, Y = (each.toarray() if sparse.issparse(each) else each for each in (X, Y))
    return np.exp(-gamma * cdist(X.astype(float), Y.astype(float), NORMS[kind]))


def assert_close(actual, expected, dtype, scale=1.0):
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE[dtype] * scale)


def table(n, seed):
    """Rare columns, common ones, and one that is huge in a third of the rows."""
    rng = np.random.default_rng(seed)
    rare = sparse.random(n, 300, 0.02, random_state=rng)
    huge = np.where(np.arange(n) % 3, 0, 1.7e9 + rng.normal(size=n))
    return sparse.hstack([rare, np.c_[1e8 + rng.normal(size=(n, 3)), huge]], "csr")


@pytest.mark.usefixtures("shape")
@both_types
@every_kernel
def test_kernels_match_their_twins(kind, dtype):
    for n, m, d, outputs in SIZES:
        X, Y, coef = normal(n, d, dtype=dtype), normal(m, d, dtype=dtype), normal(m, outputs) / m
        X[-1], X[0] = Y[-1], Y[0] + dtype(1e-3)
        gamma = d**-0.5 if kind is ExponentialColumns else 1 / d
        columns, expected = kind(Y, gamma, dtype), twin(kind, X, Y, gamma)
        assert_close(columns(X, 1), expected, dtype)
        assert_close(columns.times(X, coef, 1), expected @ coef, dtype, 0.1)
        gram = columns.square(1)
        assert_close(gram, twin(kind, Y, Y, gamma), dtype)
        assert np.array_equal(gram, gram.T)
        assert (gram.diagonal() == 1).all()


@pytest.mark.parametrize("d", [70, 400])
def test_a_gram_matrix_is_mirrored_across_its_chunks(d):
    X = normal(1100, d, dtype=np.float32)
    columns = RbfColumns(X, 1 / d, np.float32)
    gram = columns.square(2)
    assert np.array_equal(gram, gram.T)
    assert_close(gram[::7], twin(RbfColumns, X[::7], X, 1 / d), np.float32)


@pytest.mark.usefixtures("shape")
@both_types
def test_fourier_features_match_their_twin(dtype):
    for n, q, d, outputs in SIZES:
        X, omega = normal(n, d, dtype=dtype), normal(d, q, dtype=dtype) / dtype(d**0.5)
        phase, coef = normal(q, dtype=dtype), normal(q, outputs) / q
        columns, expected = FourierColumns(omega, phase), twins.rff_project(X, omega, phase)
        for rows in X, sparse.csr_matrix(X):
            assert_close(columns(rows, 1), expected, dtype)
            assert_close(columns.times(rows, coef, 1), expected @ coef, dtype)


@pytest.mark.usefixtures("shape")
@both_types
def test_the_pair_loss_matches_its_twin(dtype):
    for n, size in (2, 1), (37, 3), (601, 21), (499, 130), (45, 400):
        Z, y = normal(n, size, dtype=dtype) / dtype(size**0.5), np.arange(n) % 5 // 2
        loss, gradient = kdml_loss_grad(Z, y, 1.0)
        expected, slopes = twins.kdml_loss_grad(Z, y, 1.0)
        assert loss == pytest.approx(expected, rel=TOLERANCE[dtype])
        assert_close(gradient, slopes, dtype, np.abs(slopes).max())


@pytest.mark.usefixtures("shape")
@both_types
def test_the_pair_loss_with_masses_matches_its_twin(dtype):
    Z, y, masses = normal(301, 4, dtype=dtype), np.arange(301) % 5, 1 / (1 + np.arange(301) % 3)
    loss, gradient = all_pairs_loss(Z, y, balanced_weights(*count_pairs(y)), 1.0, 1, masses)
    expected, slopes = twins.kdml_loss_grad(Z, y, 1.0, masses)
    assert loss == pytest.approx(expected, rel=TOLERANCE[dtype])
    assert_close(gradient, slopes, dtype, np.abs(slopes).max())


@pytest.mark.usefixtures("shape")
@both_types
def test_distances_and_the_least_of_them_match_their_twins(dtype):
    for n, m, d, runs in SIZES:
        X, Y = normal(n, d, dtype=dtype), normal(m, d, dtype=dtype, seed=1)
        X[-1], X[0] = Y[-1], Y[0] + dtype(1e-4)
        squares, expected = Squares(Y), cdist(X, Y, "sqeuclidean")
        starts, k, rtol = np.unique(np.arange(runs) ** 2 % m), min(m, 4), TOLERANCE[dtype]
        np.testing.assert_allclose(squares(X), expected, rtol)
        least = np.minimum.reduceat(expected, starts, axis=1)
        np.testing.assert_allclose(squares.least(X, starts), least, rtol)
        found, indices = squares.nearest(X, k)
        np.testing.assert_allclose(found, np.sort(expected)[:, :k], rtol)
        np.testing.assert_array_equal(indices, np.argsort(expected)[:, :k])
        if k < m:
            np.testing.assert_array_equal(search(X, Y, k).indices, indices)


@both_types
@every_kernel
@pytest.mark.parametrize("d", [2, 60, 384, 1000])
@pytest.mark.parametrize("spread", [0.3, 1, 5, 1e3, 1e25])
def test_the_stated_error_holds_at_every_distance(kind, dtype, d, spread):
    """Rows about a few centres, at all scales of distance from them."""
    centres = spread * normal(4, d)[np.arange(200) % 4]
    X = ((centres + np.geomspace(1e-5, 3, 200)[:, None] * normal(200, d)) / d**0.5).astype(dtype)
    gamma = d**-0.5 if kind is LaplacianColumns else 1.0
    assert_close(kind(X, gamma, dtype)(X, 1), twin(kind, X, X, gamma), dtype)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 3e-3), (np.float64, 1e-8)])
@pytest.mark.parametrize("d", [2, 384, 1000])
def test_the_stated_error_of_squares_holds_at_every_distance(dtype, error, d):
    centres = normal(4, d)[np.arange(200) % 4]
    X = (centres + np.geomspace(1e-5, 3, 200)[:, None] * normal(200, d)).astype(dtype)
    np.testing.assert_allclose(Squares(X)(X), cdist(X, X, "sqeuclidean"), error)


@every_kernel
def test_float64_rows_are_centred_before_they_lose_digits(kind):
    X = 1.7e9 + normal(50, 3)
    assert_close(kind(X, 0.3, np.float32)(X, 1), twin(kind, X, X, 0.3), np.float32)


@both_types
@every_kernel
def test_sparse_rows_match_their_twin(kind, dtype):
    X, Y, coef = table(45, 0).tolil(), table(403, 1), normal(403, 2) / 403
    X[0], X[1], X[2] = Y[0], Y[1] * (1 + 1e-12), 0
    X = X.tocsr()
    columns, expected = kind(Y, 0.3, dtype), twin(kind, X, Y, 0.3)
    for rows in X, X.toarray(), sparse.csr_array(X):
        assert_close(columns(rows, 1), expected, dtype)
    assert_close(columns.times(X, coef, 1), expected @ coef, dtype)
    assert_close(columns.square(1), twin(kind, Y, Y, 0.3), dtype)


@both_types
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_regressions_gradients_match_their_twin(dtype, form, mixed):
    X, coef = normal(613, 5), normal(613, 3)
    X[1], X[2] = X[0], 1e3
    mixes = normal(2, 613, 3) if mixed else np.tile(np.eye(3)[:, None], (613, 1))
    distances = cdist(X, X)
    slopes = np.exp(-distances) / np.where(distances > 0, distances, np.inf)
    expected = np.einsum("mij,ijk->mik", mixes @ coef.T * slopes, X - X[:, None])
    gram = np.exp(-distances).astype(dtype)
    found = exponential_gradients(gram, coef, mixes if mixed else None, form(X), 2)
    assert_close(found, expected, dtype, np.abs(expected).max())


def test_sparse_rows_may_be_unsorted_repeated_empty_or_very_wide():
    width = 2**40
    X = sparse.csr_matrix(([1, 2, 3, 4], [width - 1, 5, 5, 7], [0, 3, 3, 4]), (3, width))
    expected = cdist(*[[[5, 0, 1], [0, 0, 0], [0, 4, 0]]] * 2, "sqeuclidean")
    np.testing.assert_array_equal(Squares(X)(X), expected)
    np.testing.assert_array_equal(Squares(X[1])(X), expected[:, 1:2])
    assert X.indices.tolist() == [width - 1, 5, 5, 7]


def test_sparse_distances_match_their_twins():
    X, Y = table(45, 0), table(203, 1)
    squares, expected = Squares(Y), cdist(X.toarray(), Y.toarray(), "sqeuclidean")
    np.testing.assert_allclose(squares(X), expected, 1e-9)
    least = np.minimum.reduceat(expected, [0, 70], axis=1)
    np.testing.assert_allclose(squares.least(X, [0, 70]), least, 1e-9)
    np.testing.assert_array_equal(squares.nearest(X, 3)[1], np.argsort(expected)[:, :3])


@both_types
def test_distances_that_overflow_stay_finite(dtype):
    Y = normal(9, 20, dtype=dtype)
    Y[4] = np.finfo(dtype).max
    found, indices = Squares(Y).nearest(-Y, 9)
    assert np.isfinite(found).all()
    assert (np.sort(indices) == np.arange(9)).all()
    assert (np.delete(indices[:, -1], 4) == 4).all()


def test_the_forms_that_keep_no_tile_hold_little_and_ignore_the_thread_count():
    X, coef = normal(5000, 20, dtype=np.float32), normal(5000, 3, dtype=np.float32)
    columns, squares = ExponentialColumns(X, 0.2, np.float32), Squares(X)

    def results(n_jobs):
        least = squares.least(X, [0, 9], n_jobs)
        return columns.times(X, coef, n_jobs), least, *squares.nearest(X, 2, n_jobs)

    one = results(1)
    assert all(map(np.array_equal, one, results(3)))
    tracemalloc.start()
    columns.times(X, coef, 1), squares.least(X, [0, 9], 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


def test_prepared_rows_survive_a_move_to_another_processor(monkeypatch):
    X = normal(50, 3)
    columns = RbfColumns(X, 0.3, np.float64)
    expected = columns(X, 1)
    for other in product.SHAPES.values():
        monkeypatch.setattr(product, "SHAPE", other)
        assert_close(pickle.loads(pickle.dumps(columns))(X, 1), expected, np.float64)


def test_steps_of_one_name_in_two_modules_are_compiled_apart():
    assert loss_step.__name__ == gradient_step.__name__
    options = np.dtype(np.float32), product.SHAPE
    assert product._compiled(loss_step, *options) is not product._compiled(gradient_step, *options)


def test_a_kernel_leaves_subnormal_numbers_on_for_its_caller():
    tiny = np.full(4, 1e-40, np.float32)
    RbfColumns(normal(9, 2), 1.0, np.float32).square(1)
    assert (tiny * 2).view(np.int32).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: Squares(X)(X[:, :2]), "2 columns, not 3"),
        (lambda X: Squares(X).least(X, [0, 4]), "each must hold a row"),
        (lambda X: Squares(X).nearest(X, 5), "from 1 to 4"),
        (lambda X: RbfColumns(X, 1, float).times(X, X.T, 1), "3 rows of coefficients"),
    ],
)
def test_bad_arguments_name_their_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(normal(4, 3))

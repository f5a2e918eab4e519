import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from repro.core.features.kernels import dense
from repro.core.partition import Partition, members

RNG = np.random.default_rng(0)
ROWS = {
    "long tails": np.exp(3 * RNG.normal(size=(6000, 4))),
    "wide noise": RNG.normal(size=(6000, 100)).astype(np.float32),
    "a timestamp": RNG.random((6000, 2)) + np.array([0, 1.7e9]),
    "sparse": sparse.random(6000, 300, 0.03, "csr", random_state=0),
}


def fitted(X, size=200, n_jobs=1):
    return Partition.fit(X, size, np.random.default_rng(1), n_jobs)


@pytest.mark.parametrize("kind", ROWS)
def test_cells_are_near_the_wanted_size_for_any_threads(kind):
    X = ROWS[kind]
    partition = fitted(X)
    squares, cells = partition.nearest(X, 3, 1)
    assert 20 <= len(partition) <= 45
    assert np.bincount(cells[:, 0]).max() < 3 * 200
    every = cdist(dense(X[:50]), dense(partition.centres), "sqeuclidean")
    np.testing.assert_allclose(squares[:50], np.sort(every)[:, :3], rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(dense(fitted(X, n_jobs=2).centres), dense(partition.centres))


def test_sparse_centres_keep_few_entries():
    X = sparse.random(2000, 10**5, 5e-5, "csr", random_state=np.random.default_rng(0))
    assert fitted(X).centres.getnnz(axis=1).max() <= 41


@pytest.mark.parametrize("X", [np.ones((900, 2)), np.eye(3)], ids=["equal rows", "few rows"])
def test_one_cell(X):
    assert fitted(X).nearest(X, 5, 1)[1].tolist() == [[0]] * len(X)


def test_a_pickle_leaves_out_what_was_prepared():
    partition = fitted(X := ROWS["wide noise"])
    before = pickle.dumps(partition)
    partition.nearest(X[:1], 1, 1)
    assert pickle.dumps(partition) == before


def test_members():
    assert [each.tolist() for each in members(np.array([2, 0, 2]), 4)] == [[1], [], [0, 2], []]

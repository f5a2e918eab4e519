"""KDML's kernels against their peers and their bare matrix products, in float32."""

from importlib.util import find_spec

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.special import logsumexp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import RBFSampler
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

from repro import precision_at_k
from repro.core.features.kernels import Kernel
from repro.core.metrics import Squares
from repro.ops import kdml_loss_grad, rbf_gram, rff_project
from repro.ops._pairs.listed import pair_distances, pair_gradient
from repro.ops._pairs.ranking import ranking_loss

any_threads = pytest.mark.parametrize("threads", [None, 1], ids=["all", "one"])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def sides(job, threads, peers):
    """Arguments of ``compare``. On one thread, only the limit is timed beside ours."""
    if threads is None:
        return {"job": job, "peers": peers}
    return {"job": f"{job}, one thread", "threads": threads}


@any_threads
@pytest.mark.parametrize(
    ("d", "at_least", "at_most"), [(16, 3, 1.1), (64, 2, 1.1), (128, 2, 1.1), (4096, 2, 1.15)]
)
def test_rbf_gram(compare, d, at_least, at_most, threads):
    X, Y = normal(4000, d), normal(4000, d, seed=1)
    peers = {"scikit-learn": (lambda: rbf_kernel(X, Y, 1 / d), at_least)}
    gram = compare(
        **sides(f"rbf_gram, 4000 × 4000, d = {d}", threads, peers),
        ours=lambda: rbf_gram(X, Y, 1 / d, n_jobs=threads),
        limits={"bare product": (lambda: X @ Y.T, at_most)},
        rounds=4 if d > 1000 else 11,
    )
    np.testing.assert_allclose(gram[:50], rbf_kernel(X[:50], Y, 1 / d), atol=1e-5)


@any_threads
@pytest.mark.parametrize(
    ("d", "at_least", "at_most"),
    [(16, 1.3, 1.1), (64, None, 1.1), (128, None, 1.1), (4096, None, 1.15)],
)
def test_rff_project(compare, d, at_least, at_most, threads):
    X = normal(4000, d)
    sampler = RBFSampler(gamma=1 / d, n_components=4096, random_state=0).fit(X)
    omega, phase = sampler.random_weights_, sampler.random_offset_
    peers = {"RBFSampler": (lambda: sampler.transform(X), at_least)}
    features = compare(
        **sides(f"rff_project, 4000 rows, Q = 4096, d = {d}", threads, peers),
        ours=lambda: rff_project(X, omega, phase, n_jobs=threads),
        limits={"bare product": (lambda: X @ omega, at_most)},
        rounds=4 if d > 1000 else 11,
    )
    np.testing.assert_allclose(features[:50], sampler.transform(X[:50]), atol=1e-5)


@pytest.mark.parametrize("d", [16, 128])
def test_kernel_times_coefficients(compare, d):
    X, Y, coef = normal(10_000, d), normal(4000, d, seed=1), normal(4000, 10) / 4000
    columns = Kernel("rbf", 1 / d).against(Y, "float32")
    values = compare(
        f"RBF values times 10 coefficients, 10000 × 4000, d = {d}",
        lambda: columns.times(X, coef, None),
        limits={"bare product": (lambda: X @ Y.T, None)},
    )
    np.testing.assert_allclose(values[:50], rbf_kernel(X[:50], Y, 1 / d) @ coef, atol=1e-6)


def test_nearest_row_of_each_class(compare):
    X, Y, starts = normal(10_000, 64), normal(4000, 64, seed=1), np.arange(0, 4000, 200)
    squares = Squares(Y)
    least = compare(
        "nearest row of 20 classes, 10000 × 4000, d = 64",
        lambda: squares.least(X, starts),
        limits={"bare product": (lambda: X @ Y.T, None)},
    )
    expected = np.minimum.reduceat(euclidean_distances(X[:50], Y, squared=True), starts, axis=1)
    np.testing.assert_allclose(least[:50], expected, rtol=1e-4)


def test_sparse_gram(compare):
    """Words are drawn by Zipf's law, so a few columns are common and most are rare."""
    words = np.random.default_rng(0).zipf(1.2, 3000 * 100) % 2**18
    counts = csr_matrix((np.ones(len(words), np.float32), (np.arange(len(words)) // 100, words)))
    X = TfidfTransformer().fit_transform(counts)
    gram = compare(
        "RBF Gram matrix of 3000 sparse rows",
        lambda: Kernel("rbf", 0.5).against(X, "float32").square(None),
        peers={"scikit-learn": (lambda: rbf_kernel(X, gamma=0.5), None)},
    )
    np.testing.assert_allclose(gram[:50], rbf_kernel(X[:50], X, 0.5), atol=1e-5)


def test_ranking_loss(compare):
    Z, pairs = normal(8000, 128) / 4, np.arange(8000).reshape(2, -1).T
    queries, rivals, square = Z[:4000], Z[4000:], np.empty((4000, 4000), np.float32)

    def products():
        np.matmul(queries, rivals.T, out=square)
        return square @ rivals, square.T @ queries

    loss, _ = compare(
        "ranking_loss, 4000 queries, 4000 candidates, K = 128",
        lambda: ranking_loss(Z, pairs, pairs[:, 1]),
        limits={"three products": (products, None)},
    )
    logits = -euclidean_distances(queries, rivals, squared=True)
    assert loss == pytest.approx(np.mean(logsumexp(logits, axis=1) - logits.diagonal()), rel=1e-4)


def torch_loss_grad(Z, y):
    import torch

    from tests.benchmarks.torch_peer import pair_loss

    loss_of = pair_loss(y)

    def autograd():
        leaf = torch.from_numpy(Z).requires_grad_()
        loss = loss_of(leaf)
        loss.backward()
        return loss.item(), leaf.grad.numpy()

    return autograd


@any_threads
@pytest.mark.parametrize(
    ("n", "size", "at_least", "at_most"), [(4000, 50, 10, 1.25), (8144, 200, 5, 1.1)]
)
def test_kdml_loss_grad(compare, n, size, at_least, at_most, threads):
    Z, y = normal(n, size) / size**0.5, np.random.default_rng(0).integers(0, 196, n)
    half, square = Z[: n // 2].copy(), np.empty((n // 2, n), np.float32)
    autograd = torch_loss_grad(Z, y) if threads is None and find_spec("torch") else None

    def products():
        np.matmul(half, Z.T, out=square)
        return square @ Z, square.T @ half

    peers = {"PyTorch autograd": (autograd, at_least)} if autograd else {}
    loss, gradient = compare(
        **sides(f"kdml_loss_grad, n = {n}, K = {size}", threads, peers),
        ours=lambda: kdml_loss_grad(Z, y, n_jobs=threads),
        limits={"three half-size products": (products, at_most)},
    )
    expected, slopes = autograd() if autograd else kdml_loss_grad(Z.astype(float), y)
    assert loss == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(gradient, slopes, atol=1e-3 * np.abs(slopes).max())


@pytest.mark.parametrize(
    "name", ["rbf_gram", "rff_project", "kdml_loss_grad", "pair list", "precision_at_k"]
)
def test_two_threads(two_threads, name):
    X, omega, y = normal(4000, 128) / 11, normal(128, 4096), np.arange(4000) % 50
    other, pairs = X[::-1].copy(), np.random.default_rng(0).integers(0, 4000, (1_000_000, 2))
    tall = normal(12_000, 32)
    call = {
        "rbf_gram": lambda n: rbf_gram(X, other, 1.0, n_jobs=n),
        "rff_project": lambda n: rff_project(X, omega, omega[0], n_jobs=n),
        "kdml_loss_grad": lambda n: kdml_loss_grad(X, y, n_jobs=n)[1],
        "pair list": lambda n: pair_gradient(X, pairs, pair_distances(X, pairs, n), n),
        "precision_at_k": lambda n: precision_at_k(tall, tall[:, 0] > 0, n_jobs=n),
    }[name]
    np.testing.assert_array_equal(call(1), call(2))
    two_threads(name, call)

"""KDML's kernels against their peers and their bare matrix products, in float32."""

import numpy as np
import pytest
from sklearn.kernel_approximation import RBFSampler
from sklearn.metrics.pairwise import rbf_kernel

from repro import precision_at_k
from repro.ops import kdml_loss_grad, rbf_gram, rff_project
from repro.ops._pairs.listed import pair_distances, pair_gradient


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("d", "at_least", "at_most"), [(16, 3, None), (128, 2, 1.15), (4096, 2, 1.15)]
)
def test_rbf_gram(compare, d, at_least, at_most):
    X, Y = normal(4000, d), normal(4000, d, seed=1)
    gram = compare(
        f"rbf_gram, 4000 × 4000, d = {d}",
        lambda: rbf_gram(X, Y, 1 / d),
        peers={"scikit-learn": (lambda: rbf_kernel(X, Y, 1 / d), at_least)},
        limits={"bare product": (lambda: X @ Y.T, at_most)},
        rounds=6 if d > 1000 else 11,
    )
    np.testing.assert_allclose(gram[:50], rbf_kernel(X[:50], Y, 1 / d), atol=1e-5)


@pytest.mark.parametrize(
    ("d", "at_least", "at_most"), [(16, 1.3, None), (128, None, 1.15), (4096, None, 1.15)]
)
def test_rff_project(compare, d, at_least, at_most):
    X = normal(4000, d)
    sampler = RBFSampler(gamma=1 / d, n_components=4096, random_state=0).fit(X)
    omega, phase = sampler.random_weights_, sampler.random_offset_
    features = compare(
        f"rff_project, 4000 rows, Q = 4096, d = {d}",
        lambda: rff_project(X, omega, phase),
        peers={"RBFSampler": (lambda: sampler.transform(X), at_least)},
        limits={"bare product": (lambda: X @ omega, at_most)},
        rounds=6 if d > 1000 else 11,
    )
    np.testing.assert_allclose(features[:50], sampler.transform(X[:50]), atol=1e-5)


@pytest.mark.parametrize(
    ("n", "size", "at_least", "at_most"), [(4000, 50, 10, None), (8144, 200, 5, 1.15)]
)
def test_kdml_loss_grad(compare, n, size, at_least, at_most):
    torch = pytest.importorskip("torch")
    from tests.benchmarks.torch_peer import pair_loss

    Z, y = normal(n, size) / size**0.5, np.random.default_rng(0).integers(0, 196, n)
    loss_of = pair_loss(y)
    half, square = Z[: n // 2].copy(), np.empty((n // 2, n), np.float32)

    def autograd():
        leaf = torch.from_numpy(Z).requires_grad_()
        loss = loss_of(leaf)
        loss.backward()
        return loss.item(), leaf.grad.numpy()

    def products():
        np.matmul(half, Z.T, out=square)
        return square @ Z, square.T @ half

    loss, gradient = compare(
        f"kdml_loss_grad, n = {n}, K = {size}",
        lambda: kdml_loss_grad(Z, y),
        peers={"PyTorch autograd": (autograd, at_least)},
        limits={"three half-size products": (products, at_most)},
    )
    expected, slopes = autograd()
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

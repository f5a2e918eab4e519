import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.metrics.pairwise import pairwise_kernels

from repro.core.features.kernels import Kernel, resolve_kernel
from repro.core.features.maps import fit_features

X = np.random.default_rng(0).random((40, 5))


def features_of(X, kernel, representation, size=10, **options):
    rng = np.random.default_rng(0)
    return fit_features(X, kernel, representation, size, rng, "float64", 1, **options).transform(
        X, 1
    )


@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly", "cosine", "chi2", "linear"])
def test_exact_features_reproduce_the_gram_matrix(name):
    kernel = resolve_kernel(name, 0.7, X)
    features = features_of(X, kernel, "rtr", center=False)
    expected = pairwise_kernels(X, metric=name, filter_params=True, gamma=0.7)
    np.testing.assert_allclose(features @ features.T, expected, atol=1e-7)


def test_nystroem_is_exact_on_its_landmarks_and_below_elsewhere():
    features = features_of(X, Kernel("rbf", 1.0), "nystroem")
    lengths = (features**2).sum(axis=1)
    assert features.shape == (40, 10)
    assert np.isclose(lengths, 1).sum() == 10
    assert lengths.max() < 1 + 1e-9


def test_fourier_features_approximate_the_kernel():
    features = features_of(np.array([[0.0], [1.0]]), Kernel("rbf", 1.0), "rff", 100_000)
    assert features[0] @ features[1] == pytest.approx(0.368, abs=0.01)


def test_repeated_rows_do_not_add_to_the_rank():
    assert features_of(np.repeat(X[:3], 4, axis=0), Kernel("rbf", 1.0), "rtr").shape == (12, 3)


@pytest.mark.parametrize("convert", [np.asarray, csr_matrix])
def test_the_default_width_is_one_over_the_median_squared_distance(convert):
    distances = ((X[:, None] - X) ** 2).sum(axis=2)[np.triu_indices(40, 1)]
    assert resolve_kernel("rbf", "auto", convert(X)).gamma == pytest.approx(
        1 / np.median(distances)
    )

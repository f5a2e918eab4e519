import numpy as np

from repro.ops._pairs.products import pair_products


def test_pair_products_match_numpy():
    rng = np.random.default_rng(0)
    (A, B), pairs = rng.normal(size=(2, 9, 37)), rng.integers(9, size=(50, 2))
    i, j = pairs.T
    np.testing.assert_allclose(pair_products(A, B, pairs), (A[i] * B[j]).sum(1))

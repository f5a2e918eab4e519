"""The polynomials stay within the errors that their module states."""

import numba
import numpy as np
import pytest
from scipy.special import expit

from repro.ops._elementary import COS_RANGE, EXP_RANGE, cos, exp2_decay, exp_decay, log, logistic


@numba.njit
def evaluate(x):
    out = np.empty((5, len(x)), x.dtype)
    for i in range(len(x)):
        out[0, i], out[1, i] = exp_decay(abs(x[i])), cos(x[i])
        out[2, i], out[3, i] = logistic(x[i])
        out[4, i] = exp2_decay(abs(x[i]))
    return out


@pytest.mark.parametrize(
    ("bits", "error", "logistic_error"), [(32, 4e-7, 1e-6), (64, 1e-15, 2e-15)]
)
def test_stated_errors(bits, error, logistic_error):
    rng = np.random.default_rng(0)
    x = (rng.uniform(-1, 1, 100_000) ** 3 * EXP_RANGE[bits] * 0.999).astype(f"float{bits}")
    exact, found = x.astype(float), evaluate(x)
    np.testing.assert_allclose(found[0], np.exp(-abs(exact)), rtol=error)
    np.testing.assert_allclose(found[4], np.exp2(-abs(exact)), rtol=error)
    np.testing.assert_allclose(found[2], np.logaddexp(0, exact), rtol=logistic_error)
    np.testing.assert_allclose(found[3], expit(exact), rtol=logistic_error)
    angles = (rng.uniform(-1, 1, 100_000) ** 3 * COS_RANGE[bits]).astype(x.dtype)
    np.testing.assert_allclose(
        evaluate(angles)[1], np.cos(angles.astype(float)), rtol=0, atol=error
    )


@pytest.mark.parametrize(("bits", "error"), [(32, 4e-7), (64, 1e-15)])
def test_stated_error_of_the_logarithm(bits, error):
    x = np.exp(np.linspace(-4, 4, 100_000) ** 3).astype(f"float{bits}")
    found = numba.vectorize(f"float{bits}(float{bits})")(lambda x: log(x))(x)
    np.testing.assert_allclose(found, np.log(x.astype(float)), rtol=error)


def test_far_arguments_give_their_limits():
    found = evaluate(np.array([-1e30, 1e30]))
    assert found[[0, 2, 3, 4]].tolist() == [[0, 0], [0, 1e30], [0, 1], [0, 0]]


@pytest.mark.parametrize("bits", [32, 64])
def test_no_step_underflows(bits):
    """Intel's processors take some ten times as long over a tile where one does."""
    both = numba.vectorize(f"float{bits}(float{bits})")(lambda u: sum(logistic(u)))
    with np.errstate(under="raise"):
        found = both(np.linspace(-1000, 1000, 20_001, dtype=f"float{bits}"))
    assert (found[0], found[-1]) == (0, 1001)

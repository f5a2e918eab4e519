import numpy as np
import pytest
from scipy.linalg import logm

from repro.core.regularizers import BOUNDED_DPP, REGULARIZERS


def random_gram(seed, size=5):
    W = np.random.default_rng(seed).standard_normal((9, size))
    return W.T @ W / 4


def angle(G):
    lengths = np.sqrt(G.diagonal())
    angles = np.arccos(np.abs(G / np.outer(lengths, lengths))[np.triu_indices(len(G), 1)])
    return angles.var() - angles.mean()


DEFINITIONS = {
    "shn": np.trace,
    "dpp": lambda G: -np.log(np.linalg.det(G)),
    "angle": angle,
    "sfn": lambda G: np.linalg.norm(G - np.eye(len(G))) ** 2,
    "vnd": lambda G: np.trace(G @ logm(G) - G),
    "ldd": lambda G: np.trace(G) - np.log(np.linalg.det(G)),
    "bounded dpp": lambda G: -np.log(np.linalg.det(G) / G.diagonal().prod()),
    "sfn to 3": lambda G: np.linalg.norm(G - 3 * np.eye(len(G))) ** 2,
    "vnd to 3": lambda G: np.trace(G @ logm(G / 3) - G),
}
PENALTIES = REGULARIZERS | {
    "bounded dpp": BOUNDED_DPP,
    "sfn to 3": REGULARIZERS["sfn"].towards(3, 2),
    "vnd to 3": REGULARIZERS["vnd"].towards(3, 1),
}


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("seed", range(3))
def test_value_is_the_definition_and_slope_its_derivative(name, seed):
    G, step, penalty = random_gram(seed), 1e-6 * random_gram(seed + 9), PENALTIES[name].penalty
    value, slope = penalty(G)
    assert value == pytest.approx(DEFINITIONS[name](G), rel=1e-4 if name == "angle" else 1e-9)
    change = (penalty(G + step)[0] - penalty(G - step)[0]) / 2
    assert change == pytest.approx(np.vdot(slope, step), rel=1e-5)


@pytest.mark.parametrize("name", ["sfn", "vnd", "ldd"])
@pytest.mark.parametrize(("alpha", "rho"), [(1, 1), (0.3, 50), (40, 0.2), (1e-8, 1e-7)])
def test_a_step_meets_its_optimality_condition(name, alpha, rho):
    regularizer = REGULARIZERS[name]
    D = alpha * (random_gram(0) - random_gram(1)) + rho * random_gram(2)
    A = regularizer.a_step(D, alpha, rho)
    np.testing.assert_allclose(
        alpha * regularizer.penalty(A)[1] + 2 * rho * A, D, atol=1e-8 * abs(D).max()
    )


@pytest.mark.parametrize("name", ["dpp", "ldd"])
def test_a_singular_gram_is_outside_the_domain(name):
    assert REGULARIZERS[name].penalty(np.ones((3, 3)))[0] == np.inf


@pytest.mark.parametrize(("name", "degree"), [("sfn", 2), ("vnd", 1), ("ldd", 1)])
def test_a_moved_target_is_where_the_penalty_is_least(name, degree):
    moved = REGULARIZERS[name].towards(30, degree)
    value, slope = moved.penalty(30 * np.eye(4))
    assert value == pytest.approx(4 * moved.least)
    np.testing.assert_allclose(slope, 0, atol=1e-12)

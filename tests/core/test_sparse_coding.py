import numpy as np
import pytest
from scipy.optimize import minimize

from repro.core.ksc.dictionary_step import (
    SOLVERS,
    Penalties,
    dictionary_problem,
    sweep_unit_ball,
    update_atoms,
)
from repro.core.ksc.learner import DictionaryLearner
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.problem import solve_lbfgs
from repro.ops import lasso_gram

ROWS = np.random.default_rng(0).standard_normal((4200, 7))


def coded(n_atoms=4):
    learner = DictionaryLearner(ROWS, 1)
    atoms = learner.new_atoms(range(100), n_atoms, None, independent=False)
    return atoms, learner.code(atoms, 0.3), lasso_gram(atoms.T @ atoms, ROWS @ atoms, 0.3)


def test_moments_are_those_of_the_codes():
    atoms, coding, codes = coded()
    np.testing.assert_allclose(coding.code_moments, codes.T @ codes / len(ROWS))
    np.testing.assert_allclose(coding.cross_moments, ROWS.T @ codes / len(ROWS))
    np.testing.assert_allclose(coding.leftovers, np.sum(ROWS * (ROWS - codes @ atoms.T), axis=1))


@pytest.mark.parametrize("name", REGULARIZERS)
def test_the_gradient_matches_finite_differences(name):
    atoms, coding, _ = coded()
    problem = dictionary_problem(coding, Penalties(0.3, 0.1, 0.05, REGULARIZERS[name]), 1)
    shift = 1e-6 * np.random.default_rng(1).standard_normal((1, *atoms.shape))
    change = problem.objective(atoms + shift)[0] - problem.objective(atoms - shift)[0]
    assert np.vdot(problem.objective(atoms[None])[1], shift) == pytest.approx(change / 2, rel=1e-6)


def test_the_ridge_step_reaches_its_closed_form():
    atoms, coding, codes = coded()
    problem = dictionary_problem(coding, Penalties(0.3, 0.1, 0.05, REGULARIZERS["shn"]), 1)
    expected = np.linalg.solve(codes.T @ codes + 0.2 * len(ROWS) * np.eye(4), codes.T @ ROWS).T
    np.testing.assert_allclose(solve_lbfgs(problem, atoms[None], 4, 0).functions[0], expected, 1e-6)


def test_sweeps_reach_the_constrained_optimum():
    atoms, coding, codes = coded()

    def error(flat):
        return np.sum((ROWS - codes @ flat.reshape(7, 4).T) ** 2) / len(ROWS)

    inside = {"type": "ineq", "fun": lambda flat: 1 - np.sum(flat.reshape(7, 4) ** 2, axis=0)}
    expected = minimize(error, atoms.ravel(), method="SLSQP", constraints=inside, tol=1e-12)
    for _ in range(50):
        atoms = sweep_unit_ball(atoms, coding)
    np.testing.assert_allclose(atoms.ravel(), expected.x, atol=1e-5)


def test_a_blocked_sweep_is_a_plain_sweep():
    atoms, coding, _ = coded(90)
    expected = atoms.copy()
    for j, moments in enumerate(coding.code_moments):
        free = expected[:, j] + (coding.cross_moments[:, j] - expected @ moments) / moments[j]
        expected[:, j] = free / max(1, np.linalg.norm(free))
    np.testing.assert_allclose(sweep_unit_ball(atoms, coding), expected, atol=1e-12)


@pytest.mark.parametrize("alpha", [1e-3, 1.0])
@pytest.mark.parametrize(
    ("name", "solver"),
    [("dpp", "lbfgs"), ("sfn", "lbfgs"), ("vnd", "admm"), ("ldd", "lbfgs")],
)
def test_steps_at_unit_length_reach_the_constrained_optimum(name, solver, alpha):
    atoms, coding, codes = coded()
    penalties = Penalties(0.3, 0, alpha, REGULARIZERS[name], unit_length=True)

    def objective(flat):
        W = flat.reshape(7, 4) / np.linalg.norm(flat.reshape(7, 4), axis=0)
        return np.sum((ROWS - codes @ W.T) ** 2) / (2 * len(ROWS)) + penalties.on_atoms(W.T @ W)

    expected = minimize(objective, atoms.ravel()).fun
    for _ in range(15):
        atoms = update_atoms(atoms, coding, penalties, SOLVERS[solver], 1)
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=0), 1)
    assert objective(atoms) == pytest.approx(expected, abs=1e-6)

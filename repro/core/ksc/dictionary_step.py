"""The dictionary step of sparse coding: the best atoms for fixed codes.

With atoms W (m × K), their Gram matrix ``G = W'W`` and codes A, the objective (Eq. 6) is

    mean_i [½‖φ_i − W a_i‖² + l1·‖a_i‖₁] + ½·l2·tr G + α·Ω(G)

The step sees the rows only through ``A'A/n`` and ``Φ'A/n``, so no codes are kept.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from repro.core.regularizers import Regularizer
from repro.core.solvers.admm import solve_admm
from repro.core.solvers.lbfgs import Functions, Precondition, Solution
from repro.core.solvers.problem import Problem, solve_lbfgs
from repro.ops._products import matmul
from repro.ops._threads import blocks

Solver = Callable[[Problem, Functions], Solution]

_BLOCK_ATOMS = 64
_HALVINGS = 12


@dataclass(frozen=True)
class Penalties:
    l1: float
    l2: float = 0.0
    alpha: float = 0.0
    regularizer: Regularizer | None = None
    independent: bool = False  # whether Ω is infinite unless the atoms are linearly independent
    unit_length: bool = False  # whether atoms are held to ‖w‖ = 1 under Ω

    @property
    def unit_ball(self) -> bool:
        """With nothing else to limit their length, atoms are held to ``‖w‖ ≤ 1``."""
        return not self.l2 and not self.alpha

    def on_atoms(self, gram: np.ndarray) -> float:
        penalty = self.regularizer.penalty(gram)[0] if self.regularizer and self.alpha else 0.0
        return self.l2 / 2 * float(np.trace(gram)) + self.alpha * penalty

    def feasible(self, atoms: np.ndarray) -> np.ndarray:
        """The nearest atoms of an allowed length."""
        if self.unit_ball:
            return atoms / np.maximum(1, np.linalg.norm(atoms, axis=0))
        return unit_columns(atoms) if self.unit_length else atoms


@dataclass(frozen=True)
class Coding:
    """What the optimal codes of all rows leave behind."""

    gram: np.ndarray  # G
    code_moments: np.ndarray  # A'A/n
    cross_moments: np.ndarray  # Φ'A/n
    mean_square: float  # of ‖φ‖
    mean_l1_norm: float
    leftovers: np.ndarray  # ⟨φ, φ − Wa⟩ for each row


def _admm_step(problem: Problem, start: Functions) -> Solution:
    """Ten rounds or, since ADMM can rise at first, as many more as it needs to descend."""
    before, rounds = problem.objective(start)[0], count(1)
    return solve_admm(problem, start, 200, 1e-7, lambda _, v: next(rounds) >= 10 and v < before)


# The codes change after each step, so solving one exactly would be wasted.
SOLVERS: dict[str, Solver] = {
    "lbfgs": partial(solve_lbfgs, max_iter=4, tol=0.0),
    "admm": _admm_step,
}


def balanced_alpha(coding: Coding, l1: float, regularizer: Regularizer) -> float:
    """The α at which Ω pushes these atoms of unit length as hard as the ℓ1 term does.

    Longer atoms need smaller codes, so that term pulls each outward by ``l1·mean|a|``.
    """
    size, slope = len(coding.gram), 2 * regularizer.penalty(coding.gram)[1]
    push = np.sqrt(max(np.vdot(slope, coding.gram @ slope), 0) / size)
    return l1 * coding.mean_l1_norm / size / max(float(push), 1e-3)


def update_atoms(
    atoms: np.ndarray, coding: Coding, penalties: Penalties, solver: Solver, n_jobs: int | None
) -> np.ndarray:
    """Atoms at which the objective is no higher."""
    if penalties.unit_ball:
        return sweep_unit_ball(atoms, coding)
    problem = dictionary_problem(coding, penalties, n_jobs)
    if not penalties.unit_length:
        return solver(problem, atoms[None]).functions[0]
    # Each atom gets an l2 of its own: the multiplier at which it neither grows nor shrinks.
    value, gradient = problem.objective(atoms[None])
    multipliers = -np.einsum("ij,ij->j", gradient, atoms)
    lagrangian = _with_multipliers(coding, penalties, multipliers, n_jobs)
    change = solver(lagrangian, atoms[None]).functions[0] - atoms
    for halvings in range(_HALVINGS):
        trial = unit_columns(atoms + change / 2**halvings)
        if problem.objective(trial[None])[0] <= value:
            return trial
    return atoms


def dictionary_problem(
    coding: Coding, penalties: Penalties, n_jobs: int | None, ridges: np.ndarray | float = 0.0
) -> Problem:
    """The objective in the atoms, less the codes' ℓ1 norm. ``ridges`` adds to each atom's l2."""
    identity = np.eye(len(coding.gram))
    hessian = coding.code_moments + (penalties.l2 + ridges) * identity

    def data_term(functions: Functions) -> tuple[float, np.ndarray]:
        gradient = matmul(functions[0], hessian, n_jobs) - coding.cross_moments
        value = coding.mean_square + np.vdot(functions[0], gradient - coding.cross_moments)
        return float(value) / 2, gradient

    def preconditioner(curvature: float) -> Precondition:
        shift = max(curvature, 1e-6 * hessian.diagonal().mean()) or 1.0
        inverse = cho_solve(cho_factor(hessian + shift * identity), identity)
        return lambda gradient: matmul(gradient, inverse, n_jobs)[None]

    regularizer = penalties.regularizer if penalties.alpha else None
    return Problem(data_term, preconditioner, regularizer, penalties.alpha, n_jobs)


def _with_multipliers(
    coding: Coding, penalties: Penalties, multipliers: np.ndarray, n_jobs: int | None
) -> Problem:
    """The augmented Lagrangian of ``‖w‖² = 1``, whose quartic term keeps it bounded below."""
    problem = dictionary_problem(coding, penalties, n_jobs, np.maximum(multipliers, 0))
    negative, stiffness = np.minimum(multipliers, 0), np.abs(multipliers)

    def data_term(functions: Functions) -> tuple[float, np.ndarray]:
        value, gradient = problem.data_term(functions)
        excess = np.einsum("ij,ij->j", functions[0], functions[0]) - 1
        value += float(excess @ (negative / 2 + stiffness * excess / 4))
        return value, gradient + functions[0] * (negative + stiffness * excess)

    return replace(problem, data_term=data_term)


def sweep_unit_ball(atoms: np.ndarray, coding: Coding) -> np.ndarray:
    """Minimise over each used atom in turn, subject to ``‖w‖ ≤ 1``."""
    rows, moments = atoms.T.copy(), coding.code_moments
    for cut in blocks(len(rows), _BLOCK_ATOMS):
        descent, changes = (
            coding.cross_moments.T[cut] - moments[cut] @ rows,
            np.zeros_like(rows[cut]),
        )
        for offset, atom in enumerate(range(cut.start, cut.stop)):
            if moments[atom, atom] > 0:
                pull = descent[offset] - moments[atom, cut] @ changes
                free = rows[atom] + pull / moments[atom, atom]
                changes[offset] = free / max(1.0, np.sqrt(free @ free)) - rows[atom]
        rows[cut] += changes
    return np.ascontiguousarray(rows.T)


def unit_columns(atoms: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(atoms, axis=0)
    return atoms / np.where(lengths > 0, lengths, 1)

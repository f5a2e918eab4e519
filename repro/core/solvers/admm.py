"""The paper's ADMM (section 3.3), corrected so that it runs.

It solves ``min L(W) + α·Ω(A)`` subject to ``W = V`` and ``W'V = A = A'``. Four things differ
from the printed algorithm: it starts from given functions, since zero is stationary; the
Lagrangian has the term ``ρ/2·‖W − V‖²``; Eq. 9 has its factor of 2; and ρ adapts.

The constraints on A weigh ``σ = ρ/‖G‖``. That is the paper's single ρ for functions scaled to
length 1; without it, a weak penalty lets G grow large and then move by about 1 a round.
"""

import numpy as np

from repro.core.regularizers import require_admm_step
from repro.core.solvers.lbfgs import Callback, Functions, Solution, converged, pairing
from repro.core.solvers.problem import Problem

_INNER_ITERATIONS = 10
_PATIENCE = 5
_LEAST_RHO = 0.01  # at most; a ρ as large as a strong α would hold every step back


def solve_admm(
    problem: Problem, start: Functions, max_iter: int, tol: float, callback: Callback | None = None
) -> Solution:
    """Stop once the objective stalls and the constraints hold to ``√tol``; return the best W."""
    require_admm_step(problem.regularizer, problem.alpha)
    state = _State(problem, start)
    values, residuals = [problem.objective(start)[0]], []
    best, lowest = start, values[0]
    for iteration in range(1, max_iter + 1):
        residuals.append(state.advance())
        values.append(problem.objective(state.W)[0])
        if values[-1] < lowest:
            best, lowest = state.W, values[-1]
        if callback is not None and callback(state.W, values[-1]):
            return Solution(best, lowest, iteration, False)
        feasible = residuals[-1] <= tol**0.5
        if feasible and converged(values, tol / 20, problem.floor):  # its steps are short
            return Solution(best, lowest, iteration, True)
        if len(residuals) > _PATIENCE and not feasible and residuals[-1] > 0.9 * residuals[0]:
            state.rho *= 2
        if len(residuals) > _PATIENCE:
            residuals = residuals[-1:]
    return Solution(best, lowest, max_iter, False)


class _State:
    """The paper's f, f̂, g and A are W, V, g and A. Its P and Q stay equal, and M is their sum."""

    def __init__(self, problem: Problem, start: Functions) -> None:
        assert problem.regularizer is not None
        self.problem, self.regularizer = problem, problem.regularizer
        self.W = self.V = start
        self.A = problem.gram(start)
        # The multipliers that a stationary point would have, which suits warm starts.
        self.M = problem.alpha * self.regularizer.penalty(self.A)[1]
        self.g = problem.mix(start, self.M)
        self.least = min(2 * problem.alpha, _LEAST_RHO)
        self.rho = self.sigma = max(self.least, 4 * float(np.linalg.norm(self.M, 2)))

    def advance(self) -> float:
        """One round of updates. Returns the relative primal residual."""
        problem = self.problem
        # Below the multiplier's size, the Lagrangian has no lower bound in W and V together.
        needed = 2 * float(np.linalg.norm(self.M, 2))
        if self.rho < needed:
            self.rho = min(2 * needed, 4 * self.rho)
        elif self.rho > 4 * needed:
            self.rho = max(self.least, self.rho / 2)
        self.sigma = self.rho / max(1.0, float(np.linalg.norm(self.A, 2)))
        self.W = problem.descend(self._in_w, self.W, self.rho, _INNER_ITERATIONS, 0).functions
        self.V = self._v_step()
        H = problem.inner_products(self.W, self.V)
        self.A = self.regularizer.a_step(self.M + self.sigma * (H + H.T), problem.alpha, self.sigma)
        gap = self.W - self.V
        self.M = self.M + 2 * self.sigma * (H - self.A)
        self.g = self.g + self.rho * gap
        apart = abs(pairing(gap[0], gap)) / (pairing(self.W[0], self.W) or 1.0)
        return float(max(apart**0.5, np.linalg.norm(H - self.A) / (np.linalg.norm(self.A) or 1.0)))

    def _in_w(self, W: Functions) -> tuple[float, np.ndarray]:
        """The augmented Lagrangian as a function of W."""
        value, gradient = self.problem.data_term(W)
        gap, excess = W - self.V, self.problem.inner_products(W, self.V) - self.A
        value += pairing(self.g[0] + self.rho / 2 * gap[0], gap)
        value += float(np.sum((self.M + self.sigma * excess) * excess))
        pull = self.problem.mix(self.V[0], (self.M + 2 * self.sigma * excess).T)
        return value, gradient + self.g[0] + self.rho * gap[0] + pull

    def _v_step(self) -> Functions:
        """Solve ``(ρI + 2σWW')V = W(2σA − M) + g + ρW``, a K × K system by Woodbury."""
        problem, W, ratio = self.problem, self.W, 2 * self.sigma / self.rho
        # With V = U + WC, the large terms cancel on paper and not in floating point.
        U = W + self.g / self.rho
        right = ratio * (self.A - problem.inner_products(W, U)) - self.M / self.rho
        C = np.linalg.solve(np.eye(len(self.A)) + ratio * problem.gram(W), right)
        return U + problem.mix(W, C)

"""Kernel metric learning by collapsing classes."""

from typing import Any, ClassVar

import numpy as np

from repro.baselines._base import GAMMA, KernelBaseline, NeighborVote
from repro.baselines._spaces import component_count, descend, principal_start
from repro.core.features.kernels import Matrix
from repro.core.features.spaces import Space
from repro.estimators.base import AUTO, COUNT, NON_NEGATIVE
from repro.ops._row_losses import collapse_loss


class KMLCC(NeighborVote, KernelBaseline):
    """Kernel metric learning by collapsing classes (Globerson & Roweis, 2006).

    Minimises ``mean_i KL(q_i ‖ p_i) + alpha·tr M``, where q_i is uniform on i's classmates and
    ``p_ij ∝ exp(−d_ij)``.
    """

    _rules: ClassVar = {
        "n_components": AUTO | COUNT,
        "gamma": GAMMA,
        "alpha": NON_NEGATIVE,
        "n_neighbors": COUNT,
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
    }

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        alpha: float = 1e-3,
        n_neighbors: int = 3,
        max_iter: int = 50,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.alpha = alpha
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        def evaluate(Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
            loss, gradient = collapse_loss(Z, codes, n_jobs)
            return loss / len(Z), gradient / len(Z)

        start = principal_start(space, component_count(self.n_components, codes), 2.0, rng)
        solution = descend(
            space, evaluate, start, self.max_iter, self.tol, self.n_jobs, trace_weight=self.alpha
        )
        self._record(solution)
        return space.coefficients(solution.functions)

"""The slides' Eq. 8 on centred features Φ, and the lower bound that certifies a solution.

With ``Z = ΦW``, ``d_ij = ‖z_i − z_j‖²`` and n_i⁺ for the size of row i's class, it is

    min  Σ_i [2 − n_i⁺ + Σ_j [1 + τ_ij (d_ij − h²)]₊]₊ + λ‖W‖²

Take any ``0 ≤ a_ij ≤ β_i ≤ 1`` with ``Σ a_ij τ_ij ≤ 0``, and let e be the least eigenvalue of
``S = Σ a_ij τ_ij (φ_i − φ_j)(φ_i − φ_j)'``. By weak duality, the optimum is at least
``(Σ β_i (2 − n_i⁺) + Σ a_ij) · λ / max(λ, −e)``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from repro.ops._hinges.descent import product
from repro.ops._hinges.sums import hinge_sums
from repro.ops._threads import blocks

LEAST_H2 = 1e-12  # the slides' ε


@dataclass(frozen=True)
class Solution:
    W: np.ndarray
    h2: float
    multipliers: np.ndarray  # β
    objective: float
    lower_bound: float
    n_iter: int

    @property
    def gap(self) -> float:
        return max(0.0, 1 - self.lower_bound / self.objective) if self.objective > 0 else 0.0


Callback = Callable[[Solution], bool | None]  # sees the best point so far; True stops the solver


@dataclass(frozen=True)
class Problem:
    features: np.ndarray  # Φ, with columns of mean 0
    codes: np.ndarray
    penalty: float  # λ
    n_jobs: int | None = None

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """n_i⁺, for each row."""
        return np.bincount(self.codes)[self.codes].astype(float)

    def embed(self, W: np.ndarray) -> np.ndarray:
        return product(self.features, W, self.n_jobs)

    def embed_precisely(self, W: np.ndarray) -> np.ndarray:
        return np.vstack([self.features[cut] @ W for cut in blocks(len(self.features), 2048)])

    def arguments(self, Z: np.ndarray, h2: float) -> np.ndarray:
        """The argument of each row's own hinge."""
        return 2 - self.class_sizes + hinge_sums(Z, self.codes, h2, 0, self.n_jobs)

    def objective(self, W: np.ndarray, arguments: np.ndarray) -> float:
        return float(np.maximum(arguments, 0).sum() + self.penalty * np.vdot(W, W))

    def lower_bound(
        self, multipliers: np.ndarray, similar: float, dissimilar: float, least: float
    ) -> float:
        """The bound above, from the sums of the a within and between classes, and e.

        S must have been formed with the a within classes times ``feasible_share``.
        """
        value = multipliers @ (2 - self.class_sizes) + min(similar, dissimilar) + dissimilar
        return max(0.0, float(value) * self.penalty / max(self.penalty, -least))


def feasible_share(similar: float, dissimilar: float) -> float:
    """The factor on the a within classes that makes ``Σ a τ ≤ 0``."""
    return dissimilar / similar if similar > dissimilar else 1.0


def principal_axes(W: np.ndarray) -> np.ndarray:
    """The same metric, with orthogonal columns of falling length."""
    return W @ np.linalg.eigh(W.T @ W)[1][:, ::-1]

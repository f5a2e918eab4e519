"""Fitting KDML many times on one set of rows, with the costly parts shared."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from repro.core.features.kernels import Kernel, Matrix
from repro.core.features.maps import FACTORING_BYTES, fit_features, uses_input, working_dtype
from repro.core.features.spaces import EPSILON, PrimalSpace, Space, WideSpace, exact_space
from repro.core.memory import memory_limit
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.admm import solve_admm
from repro.core.solvers.lbfgs import Functions
from repro.core.solvers.problem import Problem, solve_lbfgs
from repro.core.targets.losses import Loss, Term, label_loss, pair_groups, pair_loss

SOLVERS = {"lbfgs": solve_lbfgs, "admm": solve_admm}
EXACT_ROWS = 20_000  # beyond this, "auto" takes landmarks, and pairs are sampled in blocks
_GROUP_ROWS = 1024


@dataclass(frozen=True)
class Pairs:
    """Supervision by listed pairs of row indices, where labels would give all pairs."""

    indices: np.ndarray
    similar: np.ndarray

    @classmethod
    def checked(cls, pairs: Any, similar: Any, n_rows: int) -> "Pairs":
        indices, labels = np.asarray(pairs), np.asarray(similar)
        if indices.ndim != 2 or indices.shape[1] != 2 or indices.dtype.kind not in "iu":
            raise ValueError(
                f"pairs must be integers of shape (P, 2), not {indices.dtype} {indices.shape}"
            )
        if labels.shape != (len(indices),) or not np.isin(labels, (1, 0, -1)).all():
            raise ValueError("similar must hold one of True/False, 1/0 or 1/-1 for each pair")
        if len(np.unique(labels == 1)) < 2:
            raise ValueError("there must be both similar and dissimilar pairs")
        if indices.min() < 0 or indices.max() >= n_rows:
            raise ValueError(f"pairs must hold row indices from 0 to {n_rows - 1}")
        return cls(np.ascontiguousarray(indices, np.int64), labels == 1)


def choose_representation(representation: str, n_rows: int, solver: str = "lbfgs") -> str:
    if representation != "auto":
        return representation
    fits = exact_bytes(n_rows, solver) < memory_limit() / 3
    return "rtr" if n_rows <= EXACT_ROWS and fits else "nystroem"


def exact_bytes(n_rows: int, solver: str) -> int:
    """The memory of an exact fit: the Gram matrix in float32 or, for ADMM, its factoring."""
    return (FACTORING_BYTES if solver == "admm" else 4) * n_rows**2


class Workspace:
    """One kernel on one set of rows: the Gram matrix or features, and the starting functions."""

    def __init__(
        self,
        X: Matrix,
        target: np.ndarray | Pairs,
        kernel: Kernel,
        representation: str,
        n_features: int,
        seed: int,
        n_jobs: int | None,
        solver: str = "lbfgs",
    ) -> None:
        n_rows, rng = X.shape[0], np.random.default_rng(seed)
        dtype = working_dtype(n_rows)
        self.target, self.n_rows, self._seed, self._n_jobs = target, n_rows, seed, n_jobs
        self._groups: list[np.ndarray] | None = None
        self._starts: dict[int, Functions] = {}
        self.space: Space
        # ADMM needs an orthonormal basis. In the dual space its rounds amplify rounding along
        # the Gram matrix's null space, which repeated rows make, until they diverge.
        dual = solver != "admm"
        if representation == "rtr" and not uses_input(X, kernel) and dual:
            self.space = exact_space(X, kernel, dtype, n_jobs)
            return
        features = fit_features(X, kernel, representation, n_features, rng, dtype, n_jobs)
        if representation == "rff" and n_rows < min(n_features, EXACT_ROWS) and dual:
            self.space = WideSpace(features.map, X, n_jobs)
            return
        if n_rows > EXACT_ROWS and not isinstance(target, Pairs):
            self._groups = pair_groups(target, _GROUP_ROWS, rng)
        self.space = PrimalSpace(features, X, self._groups, n_jobs)

    def start(self, n_components: int) -> Functions:
        """The leading principal directions."""
        if n_components not in self._starts:
            self._starts[n_components] = self.space.principal(n_components, self.generator())
        return self._starts[n_components]

    def generator(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, 1])

    def regress(self, targets: Callable[[Any], np.ndarray], ridge: float) -> Functions:
        """Kernel ridge regression onto ``targets(rows)``, which must have mean zero."""

        def term(rows: Any) -> Term:
            return Term(rows, lambda Z, _: (0.0, (targets(rows) / self.n_rows).astype(Z.dtype)))

        zero = self.space.zeros(targets(slice(0, 1)).shape[1])
        loss = [term(slice(None))] if self._groups is None else list(map(term, self._groups))
        return self.space.preconditioner(0, ridge / self.n_rows)(
            self.space.data_term(loss)(zero)[1]
        )

    def loss(self, threshold: float) -> Loss:
        if isinstance(self.target, Pairs):
            return pair_loss(self.target.indices, self.target.similar, threshold)
        return label_loss(self.target, threshold, self._groups)

    def problem(
        self, regularizer: str | None, alpha: float, threshold: float, epsilon: float = EPSILON
    ) -> Problem:
        return Problem(
            self.space.data_term(self.loss(threshold)),
            partial(self.space.preconditioner, epsilon=epsilon),
            None if regularizer is None else REGULARIZERS[regularizer],
            alpha,
            self._n_jobs,
        )

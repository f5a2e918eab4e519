"""One kernel on one set of rows: what many fits of KDML can share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import Kernel, Matrix
from repro.core.features.maps import (
    FACTORING_BYTES,
    FeatureMap,
    fit_features,
    mapped,
    require_gram_memory,
    uses_input,
    working_dtype,
)
from repro.core.features.spaces import PrimalSpace, Space, WideSpace, exact_space
from repro.core.memory import memory_limit
from repro.core.solvers.lbfgs import Functions, Precondition
from repro.core.targets.base import Target
from repro.core.targets.losses import Term

EXACT_ROWS = 20_000  # beyond this, "auto" takes landmarks, and the loss goes block by block
USUAL_SHIFT = 1e-6  # a penalty's curvature near its best α, over the mean of k(x, x)
_USUAL_HEIGHT = 2e-3  # of the objective above its floor, there
_SHIFT_STEP = 30
_RANK_ROWS = 200


def choose_representation(representation: str, n_rows: int, solver: str = "lbfgs") -> str:
    if representation != "auto":
        return representation
    fits = _exact_bytes(n_rows, solver) < memory_limit() / 3
    return "rtr" if n_rows <= EXACT_ROWS and fits else "nystroem"


def _exact_bytes(n_rows: int, solver: str) -> int:
    """The memory of an exact fit: the Gram matrix in float32 or, for ADMM, its factoring."""
    return (FACTORING_BYTES if solver == "admm" else 4) * n_rows**2


@dataclass(frozen=True)
class Basis:
    """What, beside the rows, decides the space of functions."""

    kernel: Kernel
    representation: str = "rtr"
    n_features: int = 0
    seed: int = 0
    solver: str = "lbfgs"
    barrier: bool = False  # the fit is tight, under a penalty that keeps G from losing rank
    inputs: InputMap = UNMAPPED  # comes before the kernel
    dtype: str | None = None  # None suits the number of rows

    def of(self, inputs: InputMap, kernel: Kernel) -> "Basis":
        return replace(self, inputs=inputs, kernel=kernel)

    def scaled(self, width: float) -> "Basis":
        return replace(self, kernel=self.kernel.scaled(width))

    def representation_for(self, X: Matrix) -> str:
        """Resolve "auto", and refuse an exact fit that memory cannot hold."""
        chosen = choose_representation(self.representation, X.shape[0], self.solver)
        if chosen == "rtr" and not uses_input(X, self.kernel):
            require_gram_memory(X.shape[0], _exact_bytes(X.shape[0], self.solver))
        return chosen


class Workspace:
    def __init__(self, X: Matrix, target: Target, basis: Basis, n_jobs: int | None) -> None:
        self.given, X = X, basis.inputs(X, n_jobs)
        n_rows, kernel, rng = X.shape[0], basis.kernel, np.random.default_rng(basis.seed)
        dtype, chosen = basis.dtype or working_dtype(n_rows), basis.representation_for(X)
        self.target, self.basis, self.n_rows, self.n_jobs = target, basis, n_rows, n_jobs
        self.blocks: list[np.ndarray] | None = None
        self._principal: dict[int, Functions] = {}
        self.curvature = target.curvature()
        self._factored: dict[float, Callable[[float], Precondition]] = {}
        self.weights = weights = target.relative_weights()
        self.space: Space
        # ADMM needs an orthonormal basis. In the dual space its rounds amplify rounding along
        # the Gram matrix's null space, which repeated rows make, until they diverge.
        # A barrier drives spare functions there too, if the kernel itself has a low rank.
        dual = basis.solver != "admm"
        affordable = chosen == "rtr" == choose_representation("auto", n_rows, "admm")
        if basis.barrier and affordable and _has_low_rank(X, kernel, dtype):
            dual, dtype = False, "float64"
        if chosen == "rtr" and not uses_input(X, kernel) and dual:
            self.space = exact_space(X, kernel, dtype, n_jobs, weights, basis.barrier)
            return
        features = fit_features(X, kernel, chosen, basis.n_features, rng, dtype, n_jobs)
        if chosen == "rff" and n_rows < min(basis.n_features, EXACT_ROWS) and dual:
            self.space = WideSpace(features.map, X, n_jobs, weights, basis.barrier)
            return
        self.blocks = target.blocks(rng) if n_rows > EXACT_ROWS else None
        self.space = PrimalSpace(features, X, self.blocks, n_jobs, weights)

    @property
    def map(self) -> FeatureMap:
        """From rows as they were given to the space's raw columns."""
        return mapped(self.basis.inputs, self.space.map)

    def sampled(self, count: int) -> slice | np.ndarray:
        """The rows whose embedding is the space's ``sample_values``, of this length."""
        return np.concatenate(self.blocks)[:count] if self.blocks else slice(None)

    def principal(self, count: int) -> Functions:
        if count not in self._principal:
            self._principal[count] = self.space.principal(count, self.generator())
        return self._principal[count]

    def generator(self) -> np.random.Generator:
        return np.random.default_rng([self.basis.seed, 1])

    def grouped(self, stiffness: float, curvature: float, height: float = 1.0) -> Precondition:
        """The preconditioner that knows the target's curvature, times ``stiffness``.

        It does as well with a shift many times the penalty's ``curvature``, so a path of α shares
        one factor. Under half of it, steps would overshoot where the objective cannot see them,
        along a kernel's null space. Whole groups move the more freely, the less the ``height`` is.
        """
        assert self.curvature is not None
        usual = USUAL_SHIFT * self.space.scale
        shift = usual * _rounded_down(_SHIFT_STEP / 2 * curvature / stiffness / usual, _SHIFT_STEP)
        softness = 1 / _rounded_down(_USUAL_HEIGHT * stiffness / max(height, 1e-6), 4)
        if shift not in self._factored:
            self._factored = {shift: cache(self.space.grouped(self.curvature, shift))}
        return _Stiffer(self._factored[shift](softness), stiffness)

    def ridge(self, ridge: float) -> Precondition:
        return self.space.preconditioner(0, ridge / self.n_rows)

    def regress(self, values: Callable[[Any], np.ndarray], solve: Precondition) -> Functions:
        """Regress onto ``values(rows)``, of mean zero. ``solve`` inverts the normal equations."""

        def term(rows: Any) -> Term:
            shares = (1 if self.weights is None else self.weights[rows, None]) / self.n_rows
            return Term(rows, lambda Z, _: (0.0, (values(rows) * shares).astype(Z.dtype)))

        zero = self.space.zeros(values(slice(0, 1)).shape[1])
        loss = [term(slice(None))] if self.blocks is None else list(map(term, self.blocks))
        return solve(self.space.data_term(loss)(zero)[1])


def _has_low_rank(X: Matrix, kernel: Kernel, dtype: str) -> bool:
    if uses_input(X, kernel):
        return False
    rng = np.random.default_rng(0)  # an exact map draws nothing
    rows = np.arange(X.shape[0])[:: max(1, X.shape[0] // _RANK_ROWS)]
    features = fit_features(kernel.take(X, rows, rows), kernel, "rtr", 0, rng, dtype, 1)
    return features.width < 0.75 * len(rows)


def _rounded_down(ratio: float, step: float) -> float:
    """To a power of ``step``, and at least 1."""
    return step ** math.floor(math.log(max(1.0, ratio), step))


@dataclass(frozen=True)  # equal ones compare equal, so that the solver keeps its history
class _Stiffer:
    solve: Precondition
    stiffness: float

    def __call__(self, gradient: np.ndarray) -> Functions:
        return self.solve(gradient if self.stiffness == 1 else gradient / self.stiffness)

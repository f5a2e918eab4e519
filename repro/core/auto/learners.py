"""What a user asked for, and the form in which a stage proposes a way to fit it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Kernel, Matrix
from repro.core.features.maps import FeatureMap
from repro.core.kdml.fit import Fit
from repro.core.kdml.workspace import Basis
from repro.core.regularizers import Regularizer
from repro.core.solvers.lbfgs import Callback
from repro.core.targets.base import Target

THRESHOLD = 4.0  # unless one is given or chosen; classes lie twice as far apart


@dataclass(frozen=True)
class Request:
    """A user's settings. None leaves one to us."""

    basis: Basis  # its kernel only stands by, where `kernels` or `any_width` leave a choice
    kernels: tuple[str, ...]  # the kernels of distances to choose among, if it is one of those
    any_width: bool
    input_metric: str | None  # a form, or "auto"
    regularizer: Regularizer | None
    tol: float
    unseen: bool  # the metric is for classes that training never saw
    needs_pair_loss: bool  # one of its settings was named
    needs_kernel: bool  # likewise
    short: bool  # α is ours, now or from an earlier fit
    alpha: float | None = None
    size: int | None = None
    threshold: float | None = None
    normalize: bool | None = None
    init: str = "auto"
    max_iter: int | None = None
    n_features: int | None = None
    # Of the last fit only: a model to continue from, and what to call after each iteration.
    earlier: tuple[FeatureMap, np.ndarray] | None = None
    callback: Callback | None = None

    @property
    def leaves_a_choice(self) -> bool:
        derived = self.alpha is None and self.regularizer is not None
        unset = None in (self.size, self.threshold, self.normalize)
        return derived or unset or self.any_width or self.input_metric is not None

    @property
    def allows_cells(self) -> bool:
        ours = self.basis.representation == "auto" and self.any_width and bool(self.kernels)
        return ours and not (self.needs_pair_loss or self.unseen)

    def compact(self, X: Matrix) -> bool:
        """Whether an exact fit keeps its rows once and in float32, for all its kernels."""
        ours = self.any_width and self.input_metric is not None and self.basis.dtype is None
        return ours and self.basis.representation_for(X) == "rtr"

    def n_components(self, target: Target) -> int:
        return self.size or max(2, target.natural_size)


@dataclass(frozen=True)
class BaseRegressor:
    """A kernel ridge regression after a map of the input, and its share in an average."""

    _state: ClassVar = ("inputs", "kernel", "ridge", "share")
    inputs: InputMap
    kernel: Kernel
    ridge: float = 0.1
    share: float = 1.0

    def described(self) -> dict[str, Any]:
        name = self.kernel.name if isinstance(self.kernel.name, str) else "callable"
        settings = {"gamma": self.kernel.gamma, "ridge": self.ridge}
        return {"kernel": name, "input_metric": self.inputs.form} | settings


class Learned(NamedTuple):
    """Functions as a model holds them, and their values at the training rows or at some."""

    map: FeatureMap
    coef: np.ndarray | None  # None takes the map's columns as they are
    values: np.ndarray
    rows: slice | np.ndarray = slice(None)
    representation: str | None = None
    fit: Fit | None = None  # if the pair loss made them

    def embed(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        return self.map.project(X, self.coef, n_jobs)

    def embed_training(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        whole = isinstance(self.rows, slice) and len(self.values) == X.shape[0]
        return self.values if whole else self.embed(X, n_jobs)


class Learner(ABC):
    """Settings that are all chosen: it fits any rows without a search."""

    @property
    @abstractmethod
    def stages(self) -> tuple[str, ...]: ...

    @property
    def base(self) -> BaseRegressor | None:
        """Its kernel and what comes before; of the best one, if it has several."""
        return None

    @abstractmethod
    def fit(self, X: Matrix, target: Target, request: Request, n_jobs: int | None) -> Learned: ...

    def on(self, base: BaseRegressor) -> Self:
        """Where it has one base regressor: the same, with another."""
        return replace(self, first=base)  # type: ignore[type-var]

    def described(self) -> dict[str, Any]:
        """Its part of an entry in ``trials_``."""
        return self.base.described() if self.base else {}


def sample_of(n_rows: int, most: int = 8000) -> slice:
    """Evenly spaced rows, enough to judge an embedding's mean and axes by."""
    return slice(None, None, max(1, n_rows // most))

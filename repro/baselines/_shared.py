"""Fits of one baseline with many settings, which share a kernel's matrix and its directions."""

from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from repro.baselines._base import Baseline, KernelBaseline, Projected, without_strays
from repro.baselines._spaces import make_space, principal_coordinates
from repro.core.features.kernels import Kernel, Matrix
from repro.core.features.spaces import Space
from repro.core.kdml.workspace import choose_representation

_ANCHORS = 64  # rows that tell how far the coordinates were centred


class BaselineFits:
    """What ``fit`` and ``transform`` give at ``random_state=0``, up to a shift and signs."""

    def __init__(self, X: Matrix, y: np.ndarray, queries: Matrix) -> None:
        self._X, self._y, self._queries = X, y, queries
        self._space = lru_cache(1)(self._new_space)
        self._principal = lru_cache(3)(self._new_principal)

    def embed(self, model: Baseline) -> tuple[np.ndarray, np.ndarray]:
        """The training rows and the queries. The model gains the attributes that describe a fit."""
        self._X, codes = model._check_labelled(self._X, self._y)
        if isinstance(model, KernelBaseline):
            kernel = model._resolve_kernel(self._X)
            model.representation_ = choose_representation("auto", len(codes))
        elif without_strays(self._X, codes)[0] is self._X:
            kernel = Kernel("linear")
        else:
            return model.fit_transform(self._X, self._y), model.transform(self._queries)
        if isinstance(model, Projected):
            return self._principal(kernel, model.n_components).embed(model, codes)
        space, rng = self._space(kernel)
        coef = model._learn(space, self._X, codes, deepcopy(rng))
        return space.values(space.functions(coef)), space.map.project(self._queries, coef, 1)

    def _new_space(self, kernel: Kernel) -> tuple[Space, np.random.Generator]:
        rng = np.random.default_rng(0)
        return make_space(self._X, kernel, rng, 1), rng

    def _new_principal(self, kernel: Kernel, count: int) -> "_Coordinates":
        space, rng = self._space(kernel)
        rows, basis = principal_coordinates(space, count, rng := deepcopy(rng))
        center = (space.map.project(self._X[:_ANCHORS], basis, 1) - rows[:_ANCHORS]).mean(axis=0)
        return _Coordinates(rows, space.map.project(self._queries, basis, 1) - center, rng)


@dataclass
class _Coordinates:
    rows: np.ndarray
    queries: np.ndarray
    rng: np.random.Generator  # as it stands once they are found
    factor: np.ndarray | None = None  # of the last fit

    def embed(self, model: Projected, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fit = model._factor if self.factor is None else partial(model._refactor, self.factor)
        self.factor = fit(self.rows, codes, deepcopy(self.rng)).astype(self.rows.dtype)
        return self.rows @ self.factor, self.queries @ self.factor

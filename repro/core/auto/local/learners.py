"""Learners for more rows than one exact fit can afford: landmarks, and exact fits in cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from repro.core.auto.cost import Cost
from repro.core.auto.learners import BaseRegressor, Learned, Learner, Request, sample_of
from repro.core.auto.local.cells import CellFit, CellRows, CellSettings, cell_fit, divided
from repro.core.auto.local.feature_map import CellsMap
from repro.core.auto.regression import Average, Outputs
from repro.core.auto.ridge import FeatureRidge
from repro.core.features.kernels import Kernel, Matrix
from repro.core.features.maps import FeatureMap, StoredRows, joined
from repro.core.progress import Advance
from repro.core.targets.base import Target
from repro.ops._threads import ordered_map

_LANDMARKS = 1024
_ROWS_PER_LANDMARK = 16  # under cells, which take up the other rows


@dataclass(frozen=True)
class Landmarks(Learner):
    _state: ClassVar = ("first",)
    first: BaseRegressor

    @property
    def stages(self) -> tuple[str, ...]:
        return ("regression",)

    @property
    def base(self) -> BaseRegressor:
        return self.first

    def fit(self, X: Matrix, target: Target, request: Request, n_jobs: int | None) -> Learned:
        return Average((self.first,)).fit(X, target, _on_landmarks(request), n_jobs)


@dataclass(frozen=True)
class LocalFits(Learner):
    _state: ClassVar = ("first", "settings", "on_landmarks")
    first: BaseRegressor  # gives the space of the partition, and the landmarks' kernel
    settings: CellSettings
    on_landmarks: bool  # the cells fit what those leave

    @property
    def stages(self) -> tuple[str, ...]:
        return ("regression", "local") if self.on_landmarks else ("local",)

    @property
    def base(self) -> BaseRegressor:
        return self.first

    def fit(self, X: Matrix, target: Target, request: Request, n_jobs: int | None) -> Learned:
        problem = LocalProblem(X, target, request, self.first, np.arange(X.shape[0]), n_jobs)
        return problem.fit(self, np.zeros(X.shape[0], bool), lambda _: None)[0]


def _on_landmarks(request: Request) -> Request:
    count = request.n_features or _LANDMARKS
    basis = replace(request.basis, representation="nystroem", n_features=count)
    return replace(request, basis=basis)


class LocalProblem:
    """The cells of all rows, and a fit on landmarks that knows only some of the rows ``seen``."""

    def __init__(
        self,
        X: Matrix,
        target: Target,
        request: Request,
        base: BaseRegressor,
        seen: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self.X, self.request, self.base, self.n_jobs = X, request, base, n_jobs
        self.weights, self.outputs = target.relative_weights(), Outputs(X, target, request, base)
        self.cost, self._stored = Cost.of(X, request.n_components(target)), StoredRows.of(X)
        self._basis = _on_landmarks(request).basis.of(base.inputs, base.kernel)
        rng, self.n_own = np.random.default_rng(self._basis.seed), self.cost.cell_rows // 2
        self._seen = np.sort(rng.permutation(seen)[: _ROWS_PER_LANDMARK * self._basis.n_features])
        self.mapped = base.inputs(self._stored.restored(), n_jobs)
        self._partition, self.cells = divided(self.mapped, self.cost.cell_rows, rng, n_jobs)

    @cached_property
    def _landmarks(self) -> tuple[FeatureMap, np.ndarray]:
        seen, wanted = self._seen, self.outputs.wanted
        weights = None if self.weights is None else self.weights[seen]
        ridge = FeatureRidge(self.X[seen], self._basis, weights, self.n_jobs)
        return ridge.map, ridge.solve(lambda rows: wanted(seen[rows]), self.base.ridge, slice(1))[0]

    @cached_property
    def under(self) -> np.ndarray:
        """The landmarks' fit at every row, with the constant that it lacks."""
        columns, coef = self._landmarks
        values, few = columns.project(self.X, coef, self.n_jobs), self._seen
        values += np.mean(self.outputs.wanted(few) - values[few], axis=0)
        return values

    def cell_rows(self, rows: np.ndarray, on_landmarks: bool) -> CellRows:
        wanted = self.outputs.wanted(rows) - (self.under[rows] if on_landmarks else 0)
        weights = None if self.weights is None else self.weights[rows]
        return CellRows(self.mapped[rows], wanted.astype(np.float32), weights)

    def on_landmarks(self) -> Learned:
        return self._learned([self._landmarks], "nystroem")

    def fit(self, learner: LocalFits, held_out: np.ndarray, advance: Advance) -> list[Learned]:
        """The fit on all rows and, if ``held_out`` marks any, that without them."""
        settings, fits = learner.settings, []
        members = [cell.members for cell in self.cells]
        under = [self._landmarks] if learner.on_landmarks else []
        self.cell_rows(members[0], learner.on_landmarks)  # before the threads ask for `under`

        def solve(rows: np.ndarray) -> CellFit:
            own = self.cell_rows(rows, learner.on_landmarks)
            return cell_fit(own, held_out[rows], settings, self.n_own)

        for each in ordered_map(solve, members, self.n_jobs):
            fits.append(each)
            advance(8 / len(members))
        cells = CellsMap(
            *("float32", None, self._stored, self.base.inputs, self._partition),
            np.concatenate(members),
            np.cumsum([0, *map(len, members)]),
            Kernel(settings.kernel, settings.width),
            np.array([each.factor for each in fits]),
        )
        coefs = [[each.coef for each in fits], [each.without for each in fits]]
        coefs = coefs if held_out.any() else coefs[:1]
        return [self._learned([(cells, np.vstack(coef)), *under], "local") for coef in coefs]

    def _learned(self, terms: list[tuple[FeatureMap, np.ndarray]], representation: str) -> Learned:
        (columns, coef), rows = joined(terms), sample_of(self.X.shape[0], 4000)
        values = columns.project(self.X[rows], coef, self.n_jobs)
        return self.outputs.turned(Learned(columns, coef, values, rows, representation))

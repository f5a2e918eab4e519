"""The stage that averages kernel ridge regressions onto the labels."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from repro.core.auto.learners import THRESHOLD, BaseRegressor, Learned, Learner, Request, sample_of
from repro.core.auto.ridge import ridge_on
from repro.core.features.kernels import Matrix
from repro.core.features.maps import FeatureMap, StoredRows, joined, landmark_map, mapped
from repro.core.kdml.starts import FAINT
from repro.core.targets.base import Target

_SPARE = 16  # landmarks, beyond the principal directions that are wanted of them


@dataclass(frozen=True)
class Average(Learner):
    """The regressions share their outputs, so averaging does not widen the embedding."""

    _state: ClassVar = ("bases",)
    bases: tuple[BaseRegressor, ...]  # the best first

    @property
    def stages(self) -> tuple[str, ...]:
        return ("regression",)

    @property
    def base(self) -> BaseRegressor:
        return self.bases[0]

    def fit(self, X: Matrix, target: Target, request: Request, n_jobs: int | None) -> Learned:
        outputs, rows = Outputs(X, target, request, self.base), sample_of(X.shape[0])
        stored = StoredRows.of(X) if request.compact(X) else None
        X, terms, values = X if stored is None else stored.restored(), [], 0.0
        for base in self.bases:
            basis = request.basis.of(base.inputs, base.kernel)
            ridge = ridge_on(X, basis, target.relative_weights(), n_jobs)
            coef, own = ridge.solve(outputs.wanted, base.ridge, rows)
            columns, representation = ridge.map, ridge.representation
            if stored is not None:
                columns = stored.kernel_map(base.inputs, base.kernel, columns.dtype)
            terms.append((columns, base.share * coef))
            values = values + base.share * own
            del ridge  # before the next Gram matrix takes its memory
        return outputs.turned(Learned(*joined(terms), np.asarray(values), rows, representation))


class Outputs:
    """What an embedding of K columns regresses onto: the target's goal, and then some filling.

    Columns beyond the goal's follow the kernel's principal directions, too faintly to sway
    a neighbour.
    """

    def __init__(self, X: Matrix, target: Target, request: Request, base: BaseRegressor) -> None:
        self._X, self._size, self._weights = X, request.n_components(target), target.weights
        goal = target.goal(self._size, np.random.default_rng(request.basis.seed))
        assert goal is not None
        self.goal, self.width = goal, goal.values(slice(0, 1)).shape[1]
        self._filling = _principal(X, base, self._size - self.width)

    def wanted(self, rows: Any) -> np.ndarray:
        if self._filling is None:
            return self.goal.values(rows)
        columns, axes, mean = self._filling
        return np.hstack([self.goal.values(rows), columns.project(self._X[rows], axes, 1) - mean])

    def turned(self, learned: Learned) -> Learned:
        """Onto the principal axes of its values, and to the scale that the pair loss has."""
        assert learned.coef is not None
        weights = None if self._weights is None else self._weights[learned.rows]
        values = learned.values - np.average(learned.values, 0, weights)
        spread = np.atleast_2d(np.cov(values, rowvar=False, bias=True, aweights=weights))
        parts = []
        for part, variance in (
            (slice(0, self.width), THRESHOLD * self.goal.variance),
            (slice(self.width, None), FAINT),
        ):
            variances, directions = np.linalg.eigh(spread[part, part])
            kept = np.flatnonzero(variances > 1e-12)[::-1][: self._size]
            axes = np.zeros((len(spread), len(kept)))
            axes[part] = directions[:, kept] * np.sqrt(variance / (variances[kept].sum() or 1))
            parts.append(axes)
        axes = np.hstack(parts) if parts[0].size else np.zeros((len(spread), 1))
        axes = axes.astype(learned.coef.dtype)
        return learned._replace(coef=learned.coef @ axes, values=learned.values @ axes)


def _principal(
    X: Matrix, base: BaseRegressor, count: int
) -> tuple[FeatureMap, np.ndarray, np.ndarray] | None:
    """At most ``count`` principal directions of the kernel's values at a few rows."""
    if count <= 0:
        return None
    few = np.unique(np.linspace(0, X.shape[0] - 1, count + _SPARE).astype(int))
    if base.kernel.precomputed:
        columns: FeatureMap = landmark_map(X, base.kernel, few, "float64")
    else:
        landmarks = landmark_map(base.inputs(X[few]), base.kernel, np.arange(len(few)), "float64")
        columns = mapped(base.inputs, landmarks)
    values = columns.project(X[sample_of(X.shape[0], max(500, 2 * count))], None, 1)
    variances, directions = np.linalg.eigh(np.cov(values, rowvar=False, bias=True))
    kept = np.flatnonzero(variances > max(1e-9 * variances[-1], 1e-20))[::-1][:count]
    if not len(kept):
        return None
    axes = directions[:, kept] / np.sqrt(variances[-1])
    return columns, axes, values.mean(axis=0) @ axes

"""The regressions that model selection judges: what each fold regresses onto, and their loss."""

import numpy as np

from repro.core.auto.cost import Cost
from repro.core.auto.ridge import ExactRidge, FeatureRidge
from repro.core.auto.validation import Sides, Validation
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Kernel, Matrix, resolve_kernel
from repro.core.metrics import unit_rows
from repro.core.targets.base import Target
from repro.ops._arrays import spread_rows

GAIN = 0.005  # of the validation loss; less is no reason to go on
_WIDTH = 0.5  # times one over the typical distance, or its square


class Regressions:
    """Their loss is smooth, and so far less noisy than a score of neighbours."""

    def __init__(self, X: Matrix, target: Target, validation: Validation, cost: Cost) -> None:
        self.X, self.cost, self.request, self.rows = X, cost, validation.request, validation.rows
        self.each, self.n_jobs, self.advance = (
            validation.each,
            validation.n_jobs,
            validation.advance,
        )
        self.basis, self._folds = self.request.basis, validation.folds
        self.n_rows = len(self._folds[0].fitted)
        goal = target.goal(0, np.random.default_rng(self.basis.seed))
        assert goal is not None
        self._goal = goal
        self.weights = [fold.target.relative_weights() for fold in self._folds]
        wanted = [goal.values(fold.fitted) for fold in self._folds]
        self._means = [np.average(y, 0, w) for y, w in zip(wanted, self.weights, strict=True)]
        self.wanted = [y - mean for y, mean in zip(wanted, self._means, strict=True)]
        self._held_out = np.concatenate([fold.held_out for fold in self._folds])
        self.searched = np.union1d(self._folds[0].fitted, self._folds[0].held_out)
        shares = np.ones(len(self._held_out))
        shares = shares if target.weights is None else target.weights[self._held_out]
        self._shares = shares / shares.sum()

    def same(self, inputs: InputMap) -> list[InputMap]:
        return [inputs] * len(self._folds)

    def predicted(
        self, i: int, regression: ExactRidge | FeatureRidge, ridge: float, columns: Matrix = None
    ) -> tuple[np.ndarray, Sides]:
        """Fold i's coefficients and predictions. ``columns`` are the map's at its held-out rows."""
        coef, fitted = regression.solve(self.wanted[i].__getitem__, ridge, slice(None))
        if columns is None:
            held_out = regression.map.project(self.rows[i][1], coef, self.n_jobs)
        else:
            held_out = columns @ coef
        offset = (self._means[i] - np.average(fitted, 0, self.weights[i])).astype(coef.dtype)
        return coef, (fitted + offset, held_out + offset)

    def loss(self, sides: list[Sides]) -> float:
        """The goal's, or one less the score where held-out rows have no place in a goal."""
        if not self._folds[0].unseen:
            found = np.vstack([held_out for _, held_out in sides])
            return self._goal.loss(self._held_out, found, self._shares)
        scores = []
        for fold, both in zip(self._folds, sides, strict=True):
            centred = [side - both[0].mean(axis=0) for side in both]
            scores.append(fold.scores(*map(unit_rows, centred)))
        return 1 - float(np.concatenate(scores).mean())


def usual_kernel(name: str, inputs: InputMap, X: Matrix) -> Kernel:
    return resolve_kernel(name, "auto", inputs(spread_rows(X))).scaled(_WIDTH)

"""The default: a list of stages, each kept if the held-out score rises by more than its noise.

From labels: average kernel ridge regressions on a learned metric; refine by the pair loss; for many
rows, add local fits; concatenate the input. From pairs or triplets: a linear map; the pair loss.
Whatever comes of that must beat the untouched input.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from repro.core.auto.concatenation import concatenate
from repro.core.auto.cost import Cost
from repro.core.auto.factors import explained, has_room_for_metric, own_units, with_factor
from repro.core.auto.held_out import HeldOut, embedded
from repro.core.auto.learners import BaseRegressor, Learned, Learner, Request, sample_of
from repro.core.auto.linear import adapt, linear_selection
from repro.core.auto.local.stage import local_stage
from repro.core.auto.pair_loss import PairLoss, first_recipe, refine
from repro.core.auto.problem import Regressions
from repro.core.auto.regression import Average
from repro.core.auto.selection import Selection, select
from repro.core.auto.training import Training
from repro.core.auto.untouched import Untouched, dense_width, is_wide_and_sparse
from repro.core.auto.validation import Candidate, Validation
from repro.core.features.inputs import UNMAPPED
from repro.core.features.kernels import dense
from repro.core.progress import Advance
from repro.core.targets.base import SEARCH_ROWS, Fold

_GALLERY_ROWS = 20_000  # enough to judge a learned embedding by
_GALLERY_VALUES = 2**27  # the input's neighbours gain from every row, as far as memory allows


@dataclass(frozen=True)
class Choice:
    learner: Learner
    normalize: bool
    input_share: float = 0.0
    finished: Learned | None = None  # the fit on all rows, if the search has made it
    trials: list[dict[str, Any]] = field(default_factory=list)  # the chosen one is last
    baseline: float | None = None  # the score of the untouched input
    importances: np.ndarray | None = None
    calibration: tuple[float, ...] | None = None
    held_out: list[HeldOut] = field(default_factory=list)
    parts: list[tuple[np.ndarray, Learner]] = field(default_factory=list)  # for `cross_fitted`


class Chain:
    """``hold_out`` asks for folds that are like the final fit, to calibrate answers on."""

    def __init__(
        self,
        training: Training,
        request: Request,
        rng: np.random.Generator,
        n_jobs: int | None,
        advance: Advance,
        hold_out: bool,
    ) -> None:
        self._training, self._request, self._rng = training, request, rng
        self._n_jobs, self._advance, self._hold_out = n_jobs, advance, hold_out
        self._X, self._target, self._leaders = training.X, training.target, training.leaders()
        n_rows, self._cost = (
            len(training.rows),
            Cost.of(self._X, request.n_components(self._target)),
        )
        large = request.allows_cells and not self._cost.is_exact(n_rows)
        unlike_final = hold_out and (request.unseen or n_rows > 2 * SEARCH_ROWS)
        # The search never sees the rows of this fold, which fits nearly all the others.
        self._reserved = (
            self._target.reserved(self._leaders, rng) if large or unlike_final else None
        )
        self._large = large and self._reserved is not None
        rows = np.setdiff1d(np.arange(n_rows), self._reserved.held_out if self._reserved else [])
        count = self._cost.folds(min(n_rows, SEARCH_ROWS))
        self._folds = self._target.folds(rows, self._leaders, count, request.unseen, rng)

    def choose(self) -> Choice:
        if not self._folds:
            return unvalidated(self._training, self._request)
        validation, importances = self._validation(*self._folds), None
        if not self._target.has_goal:
            best = self._from_lists(validation)
        else:
            selection = self._selection(validation)
            importances = selection.importances
            if self._large:
                validation, best = self._from_many_labels(validation, selection)
            else:
                best = self._from_labels(validation, selection)
            best = self._concatenated(validation, best)
        baseline = self._baseline(validation)
        if baseline and not self._request.needs_kernel:
            best = validation.kept(best, baseline)

        trials = [each for each in validation.trials if each != best.described()]
        parts = zip((fold.part for fold in self._folds), best.by_fold, strict=False)
        return Choice(
            *(best.learner, best.normalize, best.input_share, best.finished),
            trials=[*trials, best.described()],
            baseline=baseline.score if baseline else None,
            importances=importances,
            calibration=self._target.calibration([*zip(validation.folds, best.sides, strict=True)]),
            held_out=self._held_out(validation, best) if self._hold_out else [],
            parts=list(parts) if best.stages else [],
        )

    def _from_labels(self, validation: Validation, selection: Selection) -> Candidate:
        if self._request.needs_pair_loss:
            return refine(validation, self._target, selection, None)
        best = validation.tried(Average(selection.bases), [*map(Average, selection.by_fold)])
        if not self._target.open_ended:  # among few classes it only draws noisy rows into clumps
            return best
        return validation.kept(refine(validation, self._target, selection, best), best)

    def _from_many_labels(
        self, sample: Validation, selection: Selection
    ) -> tuple[Validation, Candidate]:
        """Landmarks, cells or the pair loss on landmarks, as judged on the reserved fold."""
        assert self._reserved is not None
        validation = self._validation(
            self._target.thinned(self._reserved, _GALLERY_ROWS, self._rng)
        )
        best = local_stage(
            self._training,
            self._reserved,
            validation,
            selection.bases[0],
            self._leaders,
            self._request,
        )
        if self._target.open_ended:
            found = self._from_labels(sample, selection).learner
            if isinstance(found, PairLoss):
                found = replace(found, on_landmarks=True)
                best = validation.kept(validation.tried(found, [found]), best)
        by_fold = [best.learner.on(bases[0]) for bases in selection.by_fold]
        return validation, replace(best, by_fold=by_fold)

    def _from_lists(self, validation: Validation) -> Candidate:
        """A linear map and the kernel form win on different data."""
        selection = linear_selection(self._X, self._target, validation, self._cost)
        kernel = self._concatenated(validation, refine(validation, self._target, selection, None))
        if self._request.needs_kernel:
            return kernel
        return validation.kept(kernel, adapt(validation, selection.bases[0].inputs, self._cost)[0])

    def _concatenated(self, validation: Validation, best: Candidate) -> Candidate:
        request, target = self._request, self._target
        if request.size or not request.short or self._training.precomputed:
            return best
        shown = request.unseen or not target.has_goal  # held-out rows show what the input is for
        if shown or (target.open_ended and not is_wide_and_sparse(self._X)):
            return concatenate(validation, best, generous=not shown)
        return best

    def _baseline(self, validation: Validation) -> Candidate | None:
        if self._training.precomputed:
            return None
        if self._large and self._reserved:
            size = _GALLERY_VALUES // dense_width(self._X)
            validation = self._validation(self._target.thinned(self._reserved, size, self._rng))
        return validation.tried(Untouched(), [Untouched()] * len(validation.folds))

    def _selection(self, validation: Validation) -> Selection:
        request, regresses = self._request, not self._request.needs_pair_loss
        if not (regresses or request.input_metric or request.any_width):
            return Selection.of(
                [request.basis.inputs] * (len(self._folds) + 1), request.basis.kernel
            )
        exact = not self._large and request.basis.representation in ("auto", "rtr")
        problem = Regressions(self._X, self._target, validation, self._cost)
        return select(problem, averaged=regresses and exact and request.any_width)

    def _held_out(self, validation: Validation, best: Candidate) -> list[HeldOut]:
        folds, sides, rows = validation.folds, best.sides, self._training.rows
        if self._reserved:
            folds, sides = [self._reserved], [embedded(self._validation(self._reserved), best)]
        return [
            HeldOut(rows[fold.fitted], rows[fold.held_out], *both, *fold.weights)
            for fold, both in zip(folds, sides, strict=True)
        ]

    def _validation(self, *folds: Fold) -> Validation:
        return Validation(self._X, list(folds), self._request, self._n_jobs, self._advance)


def unvalidated(training: Training, request: Request) -> Choice:
    """With usual values for whatever is left open, and columns weighed by what they tell alone."""
    X, target, basis = training.X, training.target, request.basis
    scales = request.any_width and request.input_metric and has_room_for_metric(X)
    inputs = own_units(UNMAPPED, X) if scales else basis.inputs
    if scales and inputs.form and (goal := target.goal(0, np.random.default_rng(0))):
        few = sample_of(X.shape[0], 100)
        shares = explained(dense(X[few]), goal.values(few))
        inputs = with_factor(UNMAPPED, inputs.factor * np.sqrt(shares), X)
    first = BaseRegressor(inputs, basis.kernel)
    if target.has_goal and not request.needs_pair_loss:
        return Choice(Average((first,)), bool(request.normalize))
    return Choice(PairLoss(first, first_recipe(request, target)), bool(request.normalize))

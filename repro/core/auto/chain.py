"""The default: a list of stages, each kept if the held-out score rises by more than its noise."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from repro.core.auto.concatenation import concatenate
from repro.core.auto.cost import Cost
from repro.core.auto.factors import with_factor
from repro.core.auto.held_out import HeldOut
from repro.core.auto.learners import BaseRegressor, Learned, Learner, Request
from repro.core.auto.pair_loss import PairLoss, first_recipe, refine
from repro.core.auto.problem import Regressions
from repro.core.auto.regression import Average
from repro.core.auto.selection import Selection, select
from repro.core.auto.training import Training
from repro.core.auto.untouched import Untouched, is_wide_and_sparse
from repro.core.auto.validation import Candidate, Validation
from repro.core.features.inputs import UNMAPPED
from repro.core.features.scaling import unit_free
from repro.core.progress import Advance
from repro.core.targets.base import SEARCH_ROWS, Fold

_FLOAT64_ROWS = 400  # trials on more rows are made in float32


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


def choose(
    training: Training,
    request: Request,
    rng: np.random.Generator,
    n_jobs: int | None,
    advance: Advance,
    hold_out: bool = False,
) -> Choice:
    """Choose what ``request`` leaves open. ``hold_out`` wants folds that are like the final fit."""
    X, target, leaders = training.X, training.target, training.leaders()
    n_rows, cost = X.shape[0], Cost.of(X, request.n_components(target))
    reserved = None
    if hold_out and (request.unseen or n_rows > 2 * SEARCH_ROWS):
        reserved = target.reserved(leaders, rng)
    rows = np.setdiff1d(np.arange(n_rows), reserved.held_out if reserved else [])
    folds = target.folds(rows, leaders, cost.folds(min(n_rows, SEARCH_ROWS)), request.unseen, rng)
    if not folds:
        return unvalidated(training, request)

    def validating(folds: list[Fold]) -> Validation:
        dtype = "float64" if len(folds[0].fitted) <= _FLOAT64_ROWS else "float32"
        trial = replace(request, basis=replace(request.basis, dtype=dtype))
        return Validation(X, folds, trial, n_jobs, advance)

    validation = validating(folds)
    selection = _selection(training, validation, cost)
    best = _staged(training, validation, selection)
    baseline = None
    if not training.precomputed:
        baseline = validation.tried(Untouched(), [Untouched()] * len(folds))
        if not (request.needs_kernel or validation.beats(best, baseline)):
            best = baseline
    trials = [*validation.trials, best.described()]
    trials.remove(trials[-1])
    parts = [(fold.part, own) for fold, own in zip(folds, best.by_fold, strict=True)]
    if reserved:
        validation = validating([reserved])
        best = _repeated(validation, best)
    sides = list(zip(validation.folds, best.sides, strict=True))
    held_out = [
        HeldOut(*(training.rows[f.fitted], training.rows[f.held_out]), *both, *f.weights)
        for f, both in sides
    ]
    return Choice(
        *(best.learner, best.normalize, best.input_share, best.finished, trials),
        baseline=baseline and baseline.score,
        importances=selection.importances,
        calibration=target.calibration([(fold.truth, both) for fold, both in sides]),
        held_out=held_out,
        parts=parts if best.stages else [],
    )


def _staged(training: Training, validation: Validation, selection: Selection) -> Candidate:
    request, target, best = validation.request, training.target, None
    if target.has_goal and not request.needs_pair_loss:
        best = validation.tried(Average(selection.bases), [*map(Average, selection.by_fold)])
    best = _kept(validation, refine(validation, target, selection, best), best)
    if _may_concatenate(training, request):
        best = concatenate(validation, best)
    return best


def _kept(validation: Validation, proposal: Candidate, holder: Candidate | None) -> Candidate:
    return proposal if holder is None or validation.beats(proposal, holder) else holder


def _may_concatenate(training: Training, request: Request) -> bool:
    if request.size or not request.short or training.precomputed:
        return False
    if request.unseen or not training.target.has_goal:
        return True
    return training.target.open_ended and not is_wide_and_sparse(training.X)


def _selection(training: Training, validation: Validation, cost: Cost) -> Selection:
    request, target = validation.request, training.target
    tunes_regressions = target.has_goal and not request.needs_pair_loss
    if not (tunes_regressions or request.input_metric or (request.any_width and target.has_goal)):
        bases = (BaseRegressor(request.basis.inputs, request.basis.kernel),)
        return Selection(bases, [bases] * len(validation.folds), None)
    problem = Regressions(training.X, target, validation, cost)
    exact = request.basis.representation in ("auto", "rtr")
    return select(problem, averaged=tunes_regressions and exact and request.any_width)


def _repeated(validation: Validation, best: Candidate) -> Candidate:
    """The same settings, on other folds."""
    validation.request = replace(validation.request, normalize=best.normalize)
    found = validation.tried(best.learner, [best.learner] * len(validation.folds))
    return concatenate(validation, found, [best.input_share]) if best.input_share else found


def unvalidated(training: Training, request: Request) -> Choice:
    """With the usual value for whatever is left open."""
    X, target, base = training.X, training.target, request.basis
    inputs = base.inputs
    if request.any_width and request.input_metric:
        factor = unit_free(X, np.arange(X.shape[0])).factor
        inputs = inputs if factor is None else with_factor(UNMAPPED, factor, X)
    first = BaseRegressor(inputs, base.kernel)
    if target.has_goal and not request.needs_pair_loss:
        return Choice(Average((first,)), bool(request.normalize))
    return Choice(PairLoss(first, first_recipe(request, target)), bool(request.normalize))

"""The stage that chooses between landmarks and cells, on a fold that fits nearly all rows."""

from dataclasses import replace

import numpy as np

from repro.core.auto.learners import BaseRegressor, Request
from repro.core.auto.local.learners import Landmarks, LocalProblem
from repro.core.auto.local.selection import choose_cells
from repro.core.auto.training import Training
from repro.core.auto.validation import Candidate, Validation
from repro.core.targets.base import Fold

_SPARE = 8  # one fitted row in so many is kept from the landmarks, to try the cells' settings on


def local_stage(
    training: Training,
    reserved: Fold,
    validation: Validation,
    base: BaseRegressor,
    leaders: np.ndarray,
    request: Request,
) -> Candidate:
    """The better of landmarks and local fits.

    ``validation`` has that fold, with a sample of its fitted rows to search among.
    """
    X, target, n_jobs = training.X, training.target, validation.n_jobs
    held_out, rng = np.zeros(X.shape[0], bool), np.random.default_rng(request.basis.seed)
    held_out[reserved.part] = True
    spare = held_out.copy()
    if held_out.mean() < 1 / _SPARE:
        spare[target.dealt(reserved.fitted, leaders, _SPARE, rng)[0]] = True
    problem = LocalProblem(X, target, request, base, np.flatnonzero(~spare), n_jobs)

    holder = validation.of_fit(Landmarks(base), problem.on_landmarks())
    if (learner := choose_cells(problem, spare, validation.advance)) is None:
        return holder
    finished, without = problem.fit(learner, held_out, validation.advance)
    return validation.kept(replace(validation.of_fit(learner, without), finished=finished), holder)

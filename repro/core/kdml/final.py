"""The fit on all rows, by the settings that were chosen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from repro.core.auto.training import Training
from repro.core.features.maps import FeatureMap
from repro.core.kdml.averaging import Embedding, averaged, embedding_of, pinned
from repro.core.kdml.beside import Beside, usual_length, whitened_input
from repro.core.kdml.fit import Fit, Fitter
from repro.core.kdml.search import Choice
from repro.core.kdml.survey.candidates import Member
from repro.core.kdml.tuning import Request, Tuned
from repro.core.kdml.workspace import Basis
from repro.core.solvers.lbfgs import Callback


class Finished(NamedTuple):
    fit: Fit  # of the best member
    embedding: Embedding
    beside: Beside | None


def finish(
    training: Training,
    basis: Basis,
    tuned: Tuned,
    earlier: tuple[FeatureMap, np.ndarray] | None,
    n_jobs: int | None,
    callback: Callback,
) -> Finished:
    choice, members = tuned.choice, tuned.members
    recipe, basis = choice.recipe, basis.of(members[0].inputs, members[0].kernel)
    fit = Fitter(training.X, training.target, n_jobs).fit(basis, recipe, earlier, callback)
    if recipe.max_iter or not (len(members) > 1 or choice.pinned):
        embedding = embedding_of(fit)
    else:
        embedding = averaged(fit, recipe, members)
    if choice.pinned and embedding.wanted is not None:
        embedding = pinned(embedding, fit.workspace)
    if not choice.input_share:
        return Finished(fit, embedding, None)
    rows = fit.workspace.sampled(len(embedding.values))
    own = whitened_input(training.X, embedding.values, training.target, rows, basis.inputs)
    length = usual_length(embedding.values, choice.normalize)
    return Finished(fit, embedding, Beside(*own, choice.input_share, length))


def remembered(tuned: Tuned) -> dict[str, Any] | None:
    """What ``again`` needs, in values that a model file can hold. None for a fit that iterated."""
    recipe, _, pins, _ = tuned.choice
    if recipe.max_iter:
        return None
    members = [tuple(member) for member in tuned.members]
    return {"members": members, "width": recipe.width, "strength": recipe.strength, "pinned": pins}


def again(memory: dict[str, Any], request: Request, normalize: bool) -> Tuned:
    """The same regressions, for other rows."""
    kept = {name: memory[name] for name in ("width", "strength")}
    choice = Choice(replace(request.recipe(), alpha=None, **kept), normalize, memory["pinned"])
    return Tuned(choice, [Member(*member) for member in memory["members"]])

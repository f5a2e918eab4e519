"""Where rows lie when they are held out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from repro.core.auto.concatenation import InputFeatures
from repro.core.auto.learners import Learned, Learner, Request, sample_of
from repro.core.auto.training import Training
from repro.core.auto.validation import Candidate, Sides, Validation
from repro.core.metrics import unit_rows

_FEWEST_FOLDS = 4  # so that a row's place comes from three quarters of the rows, or more


class HeldOut(NamedTuple):
    """One fold under the chosen settings: the indices of its two sides, and their embeddings."""

    fitted: np.ndarray
    held_out: np.ndarray
    gallery: np.ndarray
    queries: np.ndarray
    fitted_weights: np.ndarray | None = None  # None is 1 for each
    held_out_weights: np.ndarray | None = None


def embedded(validation: Validation, chosen: Candidate) -> Sides:
    """Both sides of a single fold, under the settings that were chosen on others."""
    (rows, queries), target, n_jobs = (
        validation.rows[0],
        validation.folds[0].target,
        validation.n_jobs,
    )
    fit = chosen.fitted or chosen.learner.fit(rows, target, validation.request, n_jobs)
    gallery, found = fit.embed(rows, n_jobs), fit.embed(queries, n_jobs)
    mean = np.average(gallery, 0, target.weights).astype(gallery.dtype)
    learned = gallery - mean, found - mean
    gallery, found = map(unit_rows, learned) if chosen.normalize else learned
    if not chosen.input_share:
        return gallery, found
    features = InputFeatures.fit(rows, np.arange(len(gallery)), learned[0], target, chosen.learner)
    added = features.shared(chosen.input_share, chosen.normalize).added
    return added(gallery, rows, n_jobs), added(found, queries, n_jobs)


def cross_fitted(
    training: Training,
    final: Learned,
    parts: list[tuple[np.ndarray, Learner]],
    request: Request,
    n_jobs: int | None,
    advance: Callable[[], None],
) -> np.ndarray:
    """Each row's values under a fit without it, mapped affinely onto those of the ``final`` fit.

    ``parts`` has rows to hold out, each with a learner whose settings knew none of their labels.
    """
    target, leaders, rng = training.target, training.leaders(), np.random.default_rng(0)
    whole = final.embed_training(training.X, n_jobs)
    places, count = whole.copy(), 1 if request.unseen else -(-_FEWEST_FOLDS // len(parts))
    for part, learner in parts:
        for held_out in target.dealt(part, leaders, count, rng):
            fitted = np.setdiff1d(np.arange(len(places)), held_out)
            X = training.take(fitted, fitted)
            learned = learner.fit(X, target.take(fitted), request, n_jobs)
            few = sample_of(len(learned.values))
            ours, theirs = learned.values[few].astype(float), whole[fitted[learned.rows][few]]
            mean = ours.mean(axis=0)
            slopes = np.linalg.lstsq(ours - mean, theirs - theirs.mean(axis=0), rcond=1e-4)[0]
            found = learned.embed(training.take(held_out, fitted), n_jobs)
            places[held_out] = (found - mean) @ slopes + theirs.mean(axis=0)
            advance()
    return places

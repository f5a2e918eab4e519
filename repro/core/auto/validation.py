"""Scoring candidates on held-out rows, and the one rule that decides between two of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from repro.core.auto.learners import Learned, Learner, Request
from repro.core.auto.untouched import is_wide_and_sparse
from repro.core.features.kernels import Matrix
from repro.core.metrics import unit_rows
from repro.core.progress import Advance
from repro.core.targets.base import Fold
from repro.ops._threads import ordered_map, thread_count

Result = TypeVar("Result")
Sides = tuple[np.ndarray, np.ndarray]  # an embedding of a fold's fitted and held-out rows

_THREADED_ROWS = 300  # below this, threads would only queue for the interpreter
_FLOAT64_ROWS = 400  # trials on more rows are made in float32
_SETTINGS = ("kernel", "input_metric", "gamma", "ridge", "alpha", "threshold")


@dataclass(frozen=True, eq=False)
class Candidate:
    learner: Learner  # for all rows
    by_fold: list[Learner]  # each knows only the labels of its fold's fitted rows
    learned: list[Sides]  # centred
    sides: list[Sides]  # as `transform` would give them
    scores: np.ndarray  # of each held-out row or pair
    normalize: bool = False
    input_share: float = 0.0
    # Of a fold that fits nearly all rows: its fit, and that on all if it came with it.
    fitted: Learned | None = None
    finished: Learned | None = None

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def stages(self) -> tuple[str, ...]:
        return (*self.learner.stages, "input") if self.input_share else self.learner.stages

    def described(self) -> dict[str, Any]:
        return (
            {"stage": self.stages[-1] if self.stages else None}
            | dict.fromkeys(_SETTINGS)
            | self.learner.described()
            | {"n_components": self.sides[0][0].shape[1], "normalize": self.normalize}
            | {"input_share": self.input_share, "score": self.score}
        )


class Validation:
    def __init__(
        self, X: Matrix, folds: list[Fold], request: Request, n_jobs: int | None, advance: Advance
    ) -> None:
        dtype = "float64" if len(folds[0].fitted) <= _FLOAT64_ROWS else "float32"
        self.request = replace(request, basis=replace(request.basis, dtype=dtype))
        self.folds, self.advance, take = folds, advance, request.basis.kernel.take
        self.rows = [(take(X, f.fitted, f.fitted), take(X, f.held_out, f.fitted)) for f in folds]
        threads = thread_count(n_jobs) if len(folds[0].fitted) >= _THREADED_ROWS else 1
        self._across, self.n_jobs = (threads, 1) if len(folds) > 1 else (1, threads)
        self.trials: list[dict[str, Any]] = []

    def each(self, work: Callable[[int], Result]) -> list[Result]:
        """``work(i)`` for each fold. It may use ``n_jobs`` threads itself."""
        return list(ordered_map(work, range(len(self.folds)), self._across))

    def tried(self, learner: Learner, by_fold: list[Learner]) -> Candidate:
        def sides(i: int) -> Sides:
            rows, queries = self.rows[i]
            found = by_fold[i].fit(rows, self.folds[i].target, self.request, self.n_jobs)
            return found.embed_training(rows, self.n_jobs), found.embed(queries, self.n_jobs)

        return self.scored(learner, by_fold, self.each(sides))

    def of_fit(self, learner: Learner, fit: Learned) -> Candidate:
        """For a single fold, whose fit has been made."""
        gallery, queries = (fit.embed(rows, self.n_jobs) for rows in self.rows[0])
        return replace(self.scored(learner, [learner], [(gallery, queries)]), fitted=fit)

    def scored(self, learner: Learner, by_fold: list[Learner], sides: list[Sides]) -> Candidate:
        """With rows of unit length, if that is kept."""
        self.advance()
        centred = []
        for fold, (gallery, queries) in zip(self.folds, sides, strict=True):
            mean = np.average(gallery, 0, fold.target.weights).astype(gallery.dtype)
            centred.append((gallery - mean, queries - mean))
        blank = Candidate(learner, by_fold, centred, centred, np.zeros(0))
        first = self.with_output(blank, bool(self.request.normalize))
        # Of one direction, unit length would leave only the sign. A sketch errs in lengths.
        several = self.folds[0].target.natural_size > 1
        suits = several if learner.stages else is_wide_and_sparse(self.rows[0][0])
        if self.request.normalize is not None or not suits:
            return first
        return self.kept(self.with_output(blank, True), first)

    def with_output(self, candidate: Candidate, normalize: bool) -> Candidate:
        sides = candidate.learned
        if normalize:
            sides = [(unit_rows(gallery), unit_rows(queries)) for gallery, queries in sides]
        return self.rescored(replace(candidate, sides=sides, normalize=normalize))

    def rescored(self, candidate: Candidate) -> Candidate:
        scores = self.each(lambda i: self.folds[i].scores(*candidate.sides[i]))
        candidate = replace(candidate, scores=np.concatenate(scores))
        self.trials.append(candidate.described())
        return candidate

    def kept(self, proposal: Candidate, holder: Candidate) -> Candidate:
        """The rule for every stage. Its settings were chosen on the same rows, hence two errors."""
        return proposal if self.beats(proposal, holder, 2) else holder

    def beats(self, challenger: Candidate, holder: Candidate, errors: float = 1) -> bool:
        """Whether the paired gain in the score exceeds this many of its standard errors.

        Rows that are held out together, such as a person's, count as one observation.
        """
        if challenger.score <= holder.score:
            return False
        gains = self.folds[0].target.tamed(challenger.scores - holder.scores)
        deviations = gains - gains.mean()
        if self.folds[0].clusters is not None:
            deviations = np.bincount(np.concatenate([f.clusters for f in self.folds]), deviations)
        return bool(gains.mean() > errors * np.linalg.norm(deviations) / len(gains) + 1e-9)


def best_of(candidates: Iterable[Candidate]) -> Candidate:
    """The first of those with the highest score."""
    return max(candidates, key=lambda candidate: round(candidate.score, 9))

"""Answers that are a row of numbers: continuous values, or the chance of each of several labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, logit
from sklearn.metrics import r2_score

from repro.core import scoring
from repro.core.answers.calibration import Calibration
from repro.core.answers.known import INPUT, SPACES, Known, Queries
from repro.core.answers.neighbours import Neighbours, fit_prior_weight, with_equals
from repro.core.answers.outliers import OutlierScore, floors_of
from repro.core.answers.rule import AnswerRule, HeldOutScores
from repro.core.answers.trials import Trial, pooled
from repro.ops._threads import blocks

_RIDGE = 1e-3  # of the embedding's mean variance
_DOUBT = 0.02  # keeps the log-odds of a unanimous vote finite
_MAJORITY = 0.25, 0.75  # of the neighbours: from here to there, added rows take over
_UNSURE = 0.8  # the log-odds of a label over its absence, by an embedding that is not vouched for


@dataclass(frozen=True, eq=False)
class _GuessRule(AnswerRule):
    """It has three guesses: a linear one from the embedding, and neighbours' means in each space.

    Those come from the fitted rows alone. An added row may lie anywhere in the embedding, so it
    only corrects the answers near it in the input, by what the rule had missed of its own values.
    """

    readout: np.ndarray
    residuals: np.ndarray  # of each added row

    def _blended(self, queries: Queries) -> np.ndarray:
        raise NotImplementedError

    def _learned(self, queries: Queries) -> np.ndarray:
        answers = self._blended(queries)
        if self.prior_weight is None:
            return answers
        return with_equals(answers, *self._fitted.of_equals(queries), self.prior_weight)

    def check(self) -> bool:
        known, count = self.known, self.readout.shape[1]
        return (
            self.readout.shape[0] == known.embedding.shape[1] + 1
            and self.residuals.shape == (len(known) - known.n_fitted, count)
            and known.labels.shape[1:] >= (count,)
        )

    def extended(self, more: Queries, labels: np.ndarray, weights: np.ndarray) -> Self:
        answers = [self._learned(more.part(cut)) for cut in self.pieces(len(labels))]
        missed = labels[:, : self.readout.shape[1]] - np.vstack(answers)
        known = self.known.joined(more, labels, weights)
        return replace(self, known=known, residuals=np.vstack([self.residuals, missed]))

    def _guesses(self, queries: Queries, wanted: np.ndarray) -> np.ndarray:
        """Of the neighbours' means, those whose weight in ``wanted`` is 0 are left at 0."""
        guesses = np.zeros((3, len(queries.embedding), self.readout.shape[1]))
        guesses[0] = queries.embedding @ self.readout[:-1] + self.readout[-1]
        for space in np.flatnonzero(wanted).tolist():
            guesses[1 + space] = self._fitted.means(queries, space)[0]
        return guesses

    def _from_added(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The correction of each learned output, and the neighbours' mean of each later one."""
        count = self.readout.shape[1]
        share, missed, later = np.split(self._all.means(queries, INPUT)[0], [1, 1 + count], axis=1)
        return np.interp(share, _MAJORITY, (0, 1)) * missed / np.maximum(share, _MAJORITY[0]), later

    @cached_property
    def _fitted(self) -> Neighbours:
        labels = self.known.labels[: self.known.n_fitted, : self.readout.shape[1]]
        return Neighbours(self.known, labels)

    @cached_property
    def _all(self) -> Neighbours:
        added = np.column_stack([np.ones(len(self.residuals)), self.residuals])
        added = np.pad(added, [(self.known.n_fitted, 0), (0, 0)])
        later = self.known.labels[:, self.readout.shape[1] :]
        return Neighbours(self.known, np.hstack([added, later]))


@dataclass(frozen=True, eq=False)
class ValueRule(_GuessRule):
    """A weighted mean of the guesses."""

    _state: ClassVar = ("known", "prior_weight", "readout", "residuals", "shares")
    kind: ClassVar = "continuous"
    shares: np.ndarray  # of each guess, for each output

    @classmethod
    def fit(cls, known: Known, trials: Sequence[Trial], unseen: bool) -> tuple[Self, HeldOutScores]:
        """The scores are R²."""
        guesses, (truth, weights, *_) = _held_out_guesses(trials)[0], pooled(trials)
        outputs = zip(guesses.T, truth.T, strict=True)
        shares = np.column_stack([_blend(each.T, wanted, weights) for each, wanted in outputs])
        prior, found = fit_prior_weight(
            trials, np.einsum("ko,kno->no", shares, guesses), np.asarray
        )
        answers = found, 0 * truth + _mean(known)
        scores = (float(r2_score(truth, each, sample_weight=weights)) for each in answers)
        return cls(known, prior, _readout(known), truth[:0], shares), HeldOutScores(*scores)

    def answers(self, queries: Queries) -> np.ndarray:
        values = self._learned(queries)
        return values + self._from_added(queries)[0] if len(self.residuals) else values

    def _blended(self, queries: Queries) -> np.ndarray:
        guesses = self._guesses(queries, self.shares[1:].sum(axis=1))
        return np.einsum("ko,kno->no", self.shares, guesses)


@dataclass(frozen=True, eq=False)
class LabelRule(_GuessRule):
    """The guesses are evidence for each label. An added label has only the input's neighbours."""

    _state: ClassVar = (
        "known",
        "prior_weight",
        "readout",
        "residuals",
        "outliers",
        "learned",
        "plain",
    )
    kind: ClassVar = "multilabel"
    outliers: OutlierScore
    learned: Calibration  # with an offset for each label that the metric was trained on
    plain: Calibration

    @staticmethod
    def coded(labels: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        return labels.astype(np.uint8)

    @classmethod
    def fit(cls, known: Known, trials: Sequence[Trial], unseen: bool) -> tuple[Self, HeldOutScores]:
        """The scores are micro-F1. Unless the metric left the rows ``unseen``, it is unsure."""
        (guesses, squares), (truth, weights, draws, _) = _held_out_guesses(trials), pooled(trials)
        guesses[:2] *= unseen
        common, outcomes = _mean(known), (truth.astype(float), weights, draws.sum())
        evidence = _evidence(guesses, common)
        learned = Calibration.fit(evidence, *outcomes, exclusive=False)
        plain = Calibration.fit(evidence[-1:], *outcomes, exclusive=False, offsets=False)
        prior, chances = fit_prior_weight(trials, expit(learned.logits(evidence)), np.asarray)
        answers = chances > 0.5, np.broadcast_to(common > 0.5, truth.shape)
        scores = (scoring.of_labels(outcomes[0], each, weights)["micro-f1"] for each in answers)
        if not unseen:
            slopes = np.r_[_UNSURE, learned.slopes[1:]]
            learned = Calibration(slopes, learned.offsets - _UNSURE * common)
        alike = cls.classes_of(truth), np.ones((len(truth), 1))
        outliers = OutlierScore.fit(squares, floors_of(trials, squares), *alike, weights, unseen)
        plain = replace(plain, offsets=plain.offsets[:1])
        rule = cls(
            known, prior, _readout(known), np.zeros((0, len(common))), outliers, learned, plain
        )
        return rule, HeldOutScores(*np.nan_to_num(list(scores)).tolist())

    def answers(self, queries: Queries) -> np.ndarray:
        """Each label's probability."""
        chances = self._learned(queries)
        if not len(self.residuals) and self.n_outputs == chances.shape[1]:
            return chances
        correction, later = self._from_added(queries)
        limits = np.minimum(chances, _DOUBT), np.maximum(chances, 1 - _DOUBT)
        theirs = expit(self.plain.logits(_log_odds(later)[None]))
        return np.hstack([np.clip(chances + correction, *limits), theirs])

    def log_odds(self, queries: Queries) -> np.ndarray:
        return logit(
            np.clip(self.answers(queries), np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
        )

    def decided(self, chances: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return (chances > 0.5).astype(int)

    def scores(self, queries: Queries) -> np.ndarray:
        return self.outliers.scores([self._all.means(queries, each)[1] for each in SPACES], None)

    def widened(
        self, classes: np.ndarray, labels: np.ndarray
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """As for classes. The earlier rows have none of the labels that they had no columns for."""
        if (new := labels.shape[1] - len(classes)) < 0:
            raise ValueError(
                f"y has {labels.shape[1]} columns, but the model {len(classes)} labels"
            )
        known = replace(self.known, labels=np.pad(self.known.labels, [(0, 0), (0, new)]))
        return replace(self, known=known), np.arange(labels.shape[1]), self.coded(labels, None)

    def _blended(self, queries: Queries) -> np.ndarray:
        guesses = self._guesses(queries, self.learned.slopes[2:])
        return expit(self.learned.logits(_evidence(guesses, self._common)))

    @cached_property
    def _common(self) -> np.ndarray:
        return _mean(self.known)[: self.readout.shape[1]]


def _mean(known: Known) -> np.ndarray:
    weights = known.weights[: known.n_fitted].astype(float)
    return weights @ known.labels[: known.n_fitted] / weights.sum()


def _readout(known: Known) -> np.ndarray:
    """The ridge regression of the values on the embedding. Its last row is the intercept."""
    shares, mean = known.weights / known.weights.sum(dtype=float), _mean(known)
    cuts, width = blocks(len(known), 2**15), known.embedding.shape[1]
    centre = sum(shares[cut] @ known.embedding[cut] for cut in cuts)
    scatter, moments = np.zeros((width, width)), np.zeros((width, len(mean)))
    for cut in cuts:
        centred = known.embedding[cut] - centre
        weighted = centred.T * shares[cut]
        scatter += weighted @ centred
        moments += weighted @ (known.labels[cut] - mean)
    scatter += (_RIDGE * scatter.diagonal().mean() or 1) * np.eye(width)
    slopes = np.linalg.solve(scatter, moments)
    return np.vstack([slopes, mean - centre @ slopes])


def _held_out_guesses(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """Also the squared distances to the nearest rows."""
    guesses, squares = [], []
    for known, asked, *_ in trials:
        readout, neighbours = _readout(known), Neighbours(known, known.labels)
        means, nearest = zip(*(neighbours.means(asked, space) for space in SPACES), strict=True)
        guesses.append([asked.embedding @ readout[:-1] + readout[-1], *means])
        squares.append(nearest)
    return np.concatenate(guesses, axis=1), np.concatenate(squares, axis=1)


def _blend(guesses: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The shares, none negative and 1 in all, whose mean of ``guesses`` errs least."""
    errors = (guesses - truth).T * np.sqrt(weights)[:, None]
    errors /= np.linalg.norm(errors) or 1
    # For ‖Es‖² + (1 − Σs)², the best s points the same way as it does under Σs = 1.
    shares = nnls(np.vstack([errors, np.ones(len(guesses))]), np.r_[0 * truth, 1])[0]
    return shares / shares.sum()


def _evidence(guesses: np.ndarray, common: np.ndarray) -> np.ndarray:
    return np.array(np.broadcast_arrays(guesses[0], *map(_log_odds, (common, *guesses[1:]))))


def _log_odds(shares: np.ndarray) -> np.ndarray:
    return logit(_DOUBT + (1 - 2 * _DOUBT) * shares)

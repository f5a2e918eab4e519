"""Answers that are a row of numbers: continuous values, or the chance of each of several labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, logit
from sklearn.metrics import f1_score, r2_score

from repro.core.answers.calibration import Calibration
from repro.core.answers.known import Rows, Trial, neighbours, squared_distances
from repro.core.answers.strangeness import Strangeness
from repro.core.features.kernels import Matrix

_VOTERS = 10
_RIDGE = 1e-3  # of the embedding's mean variance
_DOUBT = 0.02  # keeps the log-odds of a unanimous vote finite


@dataclass(frozen=True)
class ValueRule:
    """A weighted mean of guesses: a linear one from the embedding, and neighbours' means."""

    _state: ClassVar = ("known", "readout", "shares")
    known: Rows
    readout: np.ndarray
    shares: np.ndarray  # of each guess, for each output

    @classmethod
    def fit(cls, known: Rows, trials: Sequence[Trial]) -> tuple[Self, float]:
        """Also the held-out R²."""
        guesses, truth, weights = _held_out_guesses(trials)
        shares = np.column_stack(
            [
                _blend(each.T, wanted, weights)
                for each, wanted in zip(guesses.T, truth.T, strict=True)
            ]
        )
        score = r2_score(truth, np.einsum("ko,kno->no", shares, guesses), sample_weight=weights)
        return cls(known, _readout(known), shares), float(score)

    def values(self, Z: np.ndarray, X: Matrix) -> np.ndarray:
        return np.einsum("ko,kno->no", self.shares, _guesses(self.known, self.readout, Z, X))

    def extended(self, more: Rows) -> Self:
        known = self.known.joined(more)
        return replace(self, known=known, readout=_readout(known))


@dataclass(frozen=True)
class LabelRule:
    """The same guesses, as evidence for each label. An added label has only the input's vote."""

    _state: ClassVar = ("known", "readout", "strangeness", "held_out_scores", "learned", "plain")
    known: Rows
    readout: np.ndarray
    strangeness: Strangeness
    held_out_scores: np.ndarray
    learned: Calibration  # with an offset for each label that the metric was trained on
    plain: Calibration

    @classmethod
    def fit(cls, known: Rows, trials: Sequence[Trial]) -> tuple[Self, float]:
        """Also the held-out micro-F1."""
        guesses, truth, weights = _held_out_guesses(trials)
        evidence = _evidence(guesses, known)
        learned = Calibration.fit(evidence, truth, weights, exclusive=False)
        plain = Calibration.fit(evidence[-1:], truth, weights, exclusive=False, offsets=False)
        plain, found = replace(plain, offsets=plain.offsets[:1]), learned.logits(evidence) > 0
        score = f1_score(truth, found, average="micro", sample_weight=weights, zero_division=0)
        return cls(known, _readout(known), *Strangeness.fit(trials), learned, plain), float(score)

    def probabilities(self, Z: np.ndarray, X: Matrix) -> np.ndarray:
        evidence = _evidence(_guesses(self.known, self.readout, Z, X), self.known)
        trained, added = np.split(evidence, [len(self.learned.offsets)], axis=2)
        return expit(np.hstack([self.learned.logits(trained), self.plain.logits(added[-1:])]))

    def scores(self, Z: np.ndarray, X: Matrix) -> np.ndarray:
        return self.strangeness.scores(self.known, Z, X)

    def extended(self, more: Rows) -> Self:
        """The earlier rows have none of the labels that ``more`` has columns for and they lack."""
        new = more.labels.shape[1] - self.known.labels.shape[1]
        known = replace(self.known, labels=np.pad(self.known.labels, [(0, 0), (0, new)]))
        return replace(self, known=(known := known.joined(more)), readout=_readout(known))


def _readout(known: Rows) -> np.ndarray:
    """The ridge regression of the values on the embedding. Its last row is the intercept."""
    shares = known.weights / known.weights.sum()
    centre, mean = shares @ known.embedding, shares @ known.labels
    centred = known.embedding - centre
    weighted = centred.T * shares
    scatter = weighted @ centred
    scatter += (_RIDGE * scatter.diagonal().mean() or 1) * np.eye(len(scatter))
    slopes = np.linalg.solve(scatter, weighted @ (known.labels - mean))
    return np.vstack([slopes, mean - centre @ slopes])


def _guesses(known: Rows, readout: np.ndarray, Z: np.ndarray, X: Matrix) -> np.ndarray:
    spaces = squared_distances(Z, known.embedding), squared_distances(X, known.inputs)
    votes = [neighbours(squares, known.weights, _VOTERS) @ known.labels for squares in spaces]
    return np.array([Z @ readout[:-1] + readout[-1], *votes])


def _held_out_guesses(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    guesses = [_guesses(k, _readout(k), asked.embedding, asked.inputs) for k, asked in trials]
    truth = np.vstack([each.asked.labels for each in trials])
    weights = np.concatenate([each.asked.weights for each in trials])
    return np.concatenate(guesses, axis=1), truth, weights


def _blend(guesses: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The shares, none negative and 1 in all, whose mean of ``guesses`` errs least."""
    errors = (guesses - truth).T * np.sqrt(weights)[:, None]
    errors /= np.linalg.norm(errors) or 1
    # For ‖Es‖² + (1 − Σs)², the best s points the same way as it does under Σs = 1.
    shares = nnls(np.vstack([errors, np.ones(len(guesses))]), np.r_[0 * truth, 1])[0]
    return shares / shares.sum()


def _evidence(guesses: np.ndarray, known: Rows) -> np.ndarray:
    common = np.average(known.labels, axis=0, weights=known.weights)
    odds = (logit(_DOUBT + (1 - 2 * _DOUBT) * each) for each in (common, *guesses[1:]))
    return np.array(np.broadcast_arrays(guesses[0], *odds))

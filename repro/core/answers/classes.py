"""Probabilities of classes, of which some may have come after the metric was fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import logsumexp, softmax

from repro.core.answers.calibration import Calibration
from repro.core.answers.known import Rows, Trial, squared_distances
from repro.core.answers.strangeness import Strangeness
from repro.core.features.kernels import Matrix

_PLAIN = slice(2, None)  # the kinds of evidence that need no embedding
_STRANGE = 0.05  # the share of held-out rows that count as strange
# Where the trained classes overlap, nearness says little of them. It still tells of a new class.
_LEAST_PLAIN = np.array([3.0, 0.0])
_MOST_SWAY = 3.0  # on the log-odds of an added class, by the embedding


@dataclass(frozen=True)
class ClassRule:
    """The embedding decides among the classes that it was trained on, and the input the rest.

    Added rows that the embedding does not account for are ``apart``. Each class of those gets the
    probability that the input gives it, and the ``learned`` rule divides what is left.
    """

    _state: ClassVar = ("known", "apart", "strangeness", "held_out_scores", "learned", "plain")
    known: Rows
    apart: np.ndarray  # for each known row
    strangeness: Strangeness
    held_out_scores: np.ndarray
    learned: Calibration  # with an offset for every class
    plain: Calibration

    @classmethod
    def fit(cls, known: Rows, trials: Sequence[Trial]) -> tuple[Self, float]:
        """Also the held-out accuracy."""
        strangeness, scores = Strangeness.fit(trials)
        classes = np.unique(np.concatenate([each.known.labels for each in trials]))
        parts = [_held_out_evidence(each, classes, strangeness.floors) for each in trials]
        evidence = np.concatenate([part[0] for part in parts], axis=1)
        truth = np.vstack([part[1] for part in parts])
        weights = np.concatenate([each.asked.weights for each in trials])
        fair = np.nansum(truth, axis=1) > 0  # a row whose class was all held out has no answer
        if not fair.any():
            raise ValueError("no class has rows in two groups, so none can be held out and found")
        outcomes = truth[fair], weights[fair]
        plain = Calibration.fit(evidence[_PLAIN, fair], *outcomes, exclusive=True, offsets=False)
        # The classes' sizes are evidence too. They go into the offsets, so adding rows leaves them.
        sizes = np.log(np.bincount(known.labels, known.weights))
        evidence = np.insert(evidence, 0, sizes[classes], axis=0)
        found = Calibration.fit(evidence[:, fair], *outcomes, exclusive=True)
        offsets = found.slopes[0] * (sizes - sizes.mean())
        offsets[classes] += found.offsets
        learned = Calibration(found.slopes[1:], offsets)
        plain = Calibration(np.maximum(plain.slopes, _LEAST_PLAIN), np.zeros(1))
        logits = np.where(np.isnan(truth), -np.inf, found.logits(evidence))
        right = truth[np.arange(len(truth)), logits.argmax(axis=1)]
        rule = cls(known, np.zeros(len(known), bool), strangeness, scores, learned, plain)
        return rule, float(np.average(right, weights=weights))

    def probabilities(self, Z: np.ndarray, X: Matrix) -> np.ndarray:
        usual, chances = self._usual(), np.zeros((len(Z), len(self.learned.offsets)))
        classes, evidence = _evidence(usual, Z, X, self.strangeness.floors)
        learned = replace(self.learned, offsets=self.learned.offsets[classes])
        chances[:, classes] = softmax(learned.logits(evidence), axis=1)
        if self.apart.any():
            added, theirs = _evidence(self.known.take(self.apart), Z, X, self.strangeness.floors)
            # The further a row lies from the trained classes, the likelier it is of an added one.
            sway = np.clip(self.strangeness.of(usual, Z, X)[:, :1], -_MOST_SWAY, _MOST_SWAY)
            rest = logsumexp(self.plain.logits(evidence[_PLAIN]), axis=1, keepdims=True)
            shares = softmax(np.hstack([rest, self.plain.logits(theirs[_PLAIN]) + sway]), axis=1)
            chances *= shares[:, :1]
            chances[:, added] += shares[:, 1:]
        return chances

    def scores(self, Z: np.ndarray, X: Matrix) -> np.ndarray:
        scores = self.strangeness.scores(self._usual(), Z, X)
        if not self.apart.any():
            return scores
        return np.maximum(scores, -self.strangeness.of(self.known.take(self.apart), Z, X)[:, 1])

    def renumbered(self, places: np.ndarray, n_classes: int) -> Self:
        """With class c as ``places[c]`` of ``n_classes``."""
        known, offsets = replace(self.known, labels=places[self.known.labels]), np.zeros(n_classes)
        offsets[places] = self.learned.offsets
        return replace(self, known=known, learned=replace(self.learned, offsets=offsets))

    def extended(self, more: Rows) -> Self:
        """A row of a trained class is apart too, if the rule finds it strange and errs on it."""
        usual = self._usual()

        def judge(Z: np.ndarray, X: Matrix) -> np.ndarray:
            answers = self.probabilities(Z, X).argmax(axis=1)
            return np.column_stack([answers, self.strangeness.scores(usual, Z, X)])

        answers, scores = self.known.in_pieces(judge, more.embedding, more.inputs).T
        strange = scores < np.quantile(self.held_out_scores, _STRANGE)
        apart = ~np.isin(more.labels, usual.labels) | (strange & (answers != more.labels))
        return replace(self, known=self.known.joined(more), apart=np.r_[self.apart, apart])

    def _usual(self) -> Rows:
        return self.known.take(~self.apart) if self.apart.any() else self.known


def _evidence(
    known: Rows, Z: np.ndarray, X: Matrix, floors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The classes of ``known``, and what speaks for each, in the shape (kinds, queries, classes).

    A density falls as a power of the distance to the nearest row, hence the logarithms. They
    also make all classes alike to a row that is far from them all.
    """
    known = known.take(np.argsort(known.labels, kind="stable"))
    classes, starts = np.unique(known.labels, return_index=True)
    ends = np.r_[starts, len(known)]
    shares = known.weights / np.repeat(np.add.reduceat(known.weights, starts), np.diff(ends))
    means = csr_matrix((shares, np.arange(len(known)), ends))
    embedded, plain = squared_distances(Z, known.embedding), squared_distances(X, known.inputs)
    evidence = (
        -squared_distances(Z, means @ known.embedding),
        -np.log(np.minimum.reduceat(embedded, starts, axis=1) + floors[0]),
        -np.log(np.minimum.reduceat(plain, starts, axis=1) + floors[1]),
        -np.log(squared_distances(X, means @ known.inputs) + floors[1]),
    )
    return classes, np.array(evidence)


def _held_out_evidence(
    trial: Trial, classes: np.ndarray, floors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Evidence and truth with a column for each of ``classes``, which the trial may lack."""
    known, asked = trial
    own, found = _evidence(known, asked.embedding, asked.inputs, floors)
    evidence, present = np.zeros((*found.shape[:2], len(classes))), np.isin(classes, own)
    evidence[..., present] = found
    return evidence, np.where(present, asked.labels[:, None] == classes, np.nan)

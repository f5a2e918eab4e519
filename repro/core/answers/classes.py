"""Probabilities of classes, of which some may have come after the metric was fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import softmax

from repro.core.answers.calibration import Calibration
from repro.core.answers.evidence import (
    EMBEDDED_CENTRE,
    EMBEDDED_ROW,
    INPUT_CENTRE,
    INPUT_ROW,
    KINDS,
    ByClass,
    Evidence,
)
from repro.core.answers.known import EMBEDDING, INPUT, SPACES, Known, Queries
from repro.core.answers.neighbours import Neighbours, fit_prior_weight, with_equals
from repro.core.answers.outliers import OutlierScore, floors_of
from repro.core.answers.rule import AnswerRule, HeldOutScores
from repro.core.answers.trials import Trial, pooled
from repro.core.labels import shared_codes

_LEARNED, _PLAIN = [EMBEDDED_CENTRE, EMBEDDED_ROW], [INPUT_ROW, INPUT_CENTRE]
_OUTLYING = 0.05  # the share of held-out rows that count as outliers
# Where the trained classes overlap, nearness says little of them. It still tells of a new class.
_LEAST_PLAIN = np.array([3.0, 0.0])
_MOST_SWAY = 3.0  # on the log-odds of an added class, by the embedding
_UNSURE = 0.2  # the spread of the logits from an embedding that no held-out row vouches for


@dataclass(frozen=True, eq=False)
class ClassRule(AnswerRule):
    """The embedding decides among the classes that it was trained on, and the input the rest.

    Added rows that the embedding does not account for are ``apart``. Each class of those gets the
    probability that the input gives it, and the ``learned`` rule divides what is left.
    """

    _state: ClassVar = ("known", "prior_weight", "apart", "outliers", "learned", "plain")
    kind: ClassVar = "classes"
    apart: np.ndarray  # for each known row
    outliers: OutlierScore
    learned: Calibration  # with an offset for every class
    plain: Calibration

    @staticmethod
    def coded(labels: np.ndarray, classes: Any) -> np.ndarray:
        return np.searchsorted(classes, labels).astype(np.min_scalar_type(len(classes)))

    @staticmethod
    def classes_of(labels: np.ndarray) -> np.ndarray:
        return labels

    @classmethod
    def fit(cls, known: Known, trials: Sequence[Trial], unseen: bool) -> tuple[Self, HeldOutScores]:
        """The scores are accuracies. Unless the metric left the rows ``unseen``, it is unsure."""
        sizes = np.log(np.bincount(known.labels, known.weights))
        labels, weights, draws, _ = pooled(trials)
        evidence, possible, nearest, floors = _held_out_evidence(trials, len(sizes))
        truth = np.where(possible, labels[:, None] == np.arange(len(sizes)), np.nan)
        fair = np.nansum(truth, axis=1) > 0  # a row whose class was all held out has no answer
        if not fair.any():
            raise ValueError("no class has rows in two groups, so none can be held out and found")

        # The classes' sizes are evidence too. They go into the offsets, so adding rows leaves them.
        trusted = np.insert(evidence, len(KINDS), sizes, axis=0)
        trusted[_LEARNED] *= unseen
        outcomes = truth[fair], weights[fair], draws[fair].sum()
        found = Calibration.fit(trusted[:, fair], *outcomes, exclusive=True)
        slopes, offsets = (
            found.slopes[:-1],
            found.offsets + found.slopes[-1] * (sizes - sizes.mean()),
        )
        learned = Calibration(
            slopes if unseen else _unsure(slopes, evidence, possible, weights), offsets
        )
        plain = Calibration.fit(evidence[_PLAIN][:, fair], *outcomes, exclusive=True, offsets=False)
        plain = Calibration(np.maximum(plain.slopes, _LEAST_PLAIN), np.zeros(1))

        chances = softmax(np.where(possible, found.logits(trusted), -np.inf), axis=1)
        prior, chances = fit_prior_weight(trials, chances, partial(_indicators, count=len(sizes)))
        outliers = OutlierScore.fit(nearest, floors, labels, chances, weights, unseen)
        answers = chances.argmax(axis=1), sizes.argmax()
        scores = (float(np.average(each == labels, weights=weights)) for each in answers)
        rule = cls(known, prior, np.zeros(len(known), bool), outliers, learned, plain)
        return rule, HeldOutScores(*scores)

    @property
    def n_outputs(self) -> int:
        return len(self.learned.offsets)

    def check(self) -> bool:
        labels = self.known.labels
        return (
            labels.ndim == 1
            and self.apart.shape == labels.shape
            and np.array_equal(np.unique(labels), np.arange(self.n_outputs))
            and self.outliers.radii.shape == (len(SPACES), self.n_outputs)
        )

    def answers(self, queries: Queries) -> np.ndarray:
        """Each class's probability."""
        learned, usual, fitted = self._learned(queries)
        if not self._apart:
            return learned
        apart, floors = Evidence(self._apart, queries), self.outliers.floors
        trained, added = (
            self.plain.logits(
                np.array([each.of(kind, floors) for each, kind in zip(sides, _PLAIN, strict=True)])
            )
            for sides in ((usual, fitted), (apart, apart))
        )
        # The further a row lies from the trained classes, the likelier it is of an added one.
        excess = self.outliers.excess(EMBEDDING, usual.nearest(EMBEDDING), learned)
        sway = np.clip(excess, -_MOST_SWAY, _MOST_SWAY)[:, None]
        shares = softmax(np.hstack([trained, added + sway]), axis=1)
        chances = learned * shares[:, : len(usual.classes)].sum(axis=1, keepdims=True)
        chances[:, apart.classes] += shares[:, len(usual.classes) :]
        return chances

    def decided(self, chances: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return classes[chances.argmax(axis=1)]

    def scores(self, queries: Queries) -> np.ndarray:
        scores = self._trained_scores(queries)
        if not self._apart:
            return scores
        squares = Evidence(self._apart, queries).nearest(INPUT)
        return np.maximum(scores, -self.outliers.excess(INPUT, squares, None))

    def widened(
        self, classes: np.ndarray, labels: np.ndarray
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """The rule with room for the new classes among ``labels``, all classes, and the codes."""
        classes, places, codes = _merged(classes, labels)
        offsets, radii = np.zeros(len(classes)), np.ones((len(SPACES), len(classes)))
        offsets[places], radii[:, places] = self.learned.offsets, self.outliers.radii
        dtype = np.min_scalar_type(len(classes))
        rule = replace(
            self,
            known=replace(self.known, labels=places.astype(dtype)[self.known.labels]),
            learned=replace(self.learned, offsets=offsets),
            outliers=replace(self.outliers, radii=radii),
        )
        return rule, classes, codes.astype(dtype)

    def extended(self, more: Queries, labels: np.ndarray, weights: np.ndarray) -> Self:
        """A row of a trained class is apart too, if it is far off, or outlying and misjudged."""
        apart = ~np.isin(labels, self._usual.classes)
        for cut in self.pieces(len(labels)):
            scores = self._trained_scores(more.part(cut))
            wrong = self.answers(more.part(cut)).argmax(axis=1) != labels[cut]
            apart[cut] |= scores < np.where(wrong, *map(self.outliers.threshold, (_OUTLYING, 0)))
        known = self.known.joined(more, labels, weights)
        return replace(self, known=known, apart=np.r_[self.apart, apart])

    def _learned(self, queries: Queries) -> tuple[np.ndarray, Evidence, Evidence]:
        """The probabilities among the trained classes, and the usual and fitted rows' evidence.

        An added row may lie anywhere in the embedding, and rows of a new region would drag a centre
        away. So added rows count only as the nearest ones in the input.
        """
        fitted = Evidence(self._fitted, queries)
        usual = fitted if self._usual is self._fitted else Evidence(self._usual, queries)
        logits = np.tile(self.learned.offsets[fitted.classes], (len(queries.embedding), 1))
        for kind in np.flatnonzero(self.learned.slopes).tolist():
            evidence = usual if kind == INPUT_ROW else fitted
            logits += self.learned.slopes[kind] * evidence.of(kind, self.outliers.floors)
        chances = np.zeros((len(logits), self.n_outputs))
        chances[:, fitted.classes] = softmax(logits, axis=1)
        if self.prior_weight is not None:
            chances = with_equals(chances, *self._equals.of_equals(queries), self.prior_weight)
        return chances, usual, fitted

    def _trained_scores(self, queries: Queries) -> np.ndarray:
        chances, usual, _ = self._learned(queries)
        return self.outliers.scores([usual.nearest(space) for space in SPACES], chances)

    @cached_property
    def _fitted(self) -> ByClass:
        return ByClass(self.known, np.flatnonzero(~self.apart[: self.known.n_fitted]))

    @cached_property
    def _equals(self) -> Neighbours:
        labels = self.known.labels[: self.known.n_fitted]
        return Neighbours(self.known, _indicators(labels, self.n_outputs))

    @cached_property
    def _usual(self) -> ByClass:
        if self.apart[self.known.n_fitted :].all():
            return self._fitted
        return ByClass(self.known, np.flatnonzero(~self.apart))

    @cached_property
    def _apart(self) -> ByClass | None:
        rows = np.flatnonzero(self.apart)
        return ByClass(self.known, rows) if len(rows) else None


def _held_out_evidence(trials: Sequence[Trial], n_classes: int) -> tuple[np.ndarray, ...]:
    """Also which classes each row could find, its squares to the nearest row, and their floors."""
    sides = [Evidence(ByClass(t.known, np.flatnonzero(t.known.weights)), t.asked) for t in trials]
    nearest = np.hstack([[side.nearest(space) for space in SPACES] for side in sides])
    floors, ends = floors_of(trials, nearest), np.cumsum([len(each.labels) for each in trials])
    evidence = np.zeros((len(KINDS), ends[-1], n_classes))
    possible = np.zeros(evidence.shape[1:], bool)
    for side, rows in zip(sides, map(slice, np.r_[0, ends], ends), strict=True):
        evidence[:, rows, side.classes] = [side.of(kind, floors) for kind in KINDS]
        possible[rows, side.classes] = True
    return evidence, possible, nearest, floors


def _unsure(
    slopes: np.ndarray, evidence: np.ndarray, possible: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Slopes that give the embedding half the say, though only the input showed how sure to be."""
    by_centre, by_input = (
        np.average(logits.var(axis=1, where=possible), weights=weights) ** 0.5
        for logits in (evidence[EMBEDDED_CENTRE], np.tensordot(slopes, evidence, 1))
    )
    return np.r_[(_UNSURE + by_input / 2) / by_centre if by_centre > 1e-9 else 0, slopes[1:] / 2]


def _indicators(codes: np.ndarray, count: int) -> csr_matrix:
    return csr_matrix((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), count))


def _merged(classes: np.ndarray, labels: np.ndarray) -> tuple[Any, ...]:
    """All the classes, sorted, and the places in them of the earlier ones and of the labels."""
    if labels.dtype.kind == "f" and np.any(labels % 1):
        raise ValueError("Unknown label type: y is continuous, but class labels are needed")
    try:
        codes = shared_codes(labels, len(labels), classes, len(classes))[0]
    except ValueError:
        raise ValueError(
            f"y has labels such as {labels[:1].tolist()[0]!r}, which cannot be compared with the "
            f"model's, such as {classes[:1].tolist()[0]!r}"
        ) from None
    new = codes == len(classes)
    joined = np.concatenate([classes, labels[new]]) if new.any() else classes
    merged, places = np.unique(joined, return_inverse=True)
    codes[new] = len(classes) + np.arange(new.sum())
    return merged, places[: len(classes)], places[codes]

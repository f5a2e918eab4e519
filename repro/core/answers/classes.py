"""Probabilities of classes, of which some may have come after the metric was fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import softmax

from repro.core.answers.calibration import Calibration
from repro.core.answers.index import Index
from repro.core.answers.known import EMBEDDING, INPUT, SPACES, Known, Queries
from repro.core.answers.neighbours import Neighbours, fit_prior_weight, with_equals
from repro.core.answers.outliers import OutlierScore
from repro.core.answers.rule import AnswerRule, HeldOutScores
from repro.core.answers.trials import Trial, pooled
from repro.core.labels import shared_codes
from repro.core.metrics import Squares

# The kinds of evidence: a class's centre and nearest row in the embedding, and then its nearest row
# and centre in the input.
_LEARNED, _PLAIN, _OF_NEAREST = [0, 1], [2, 3], [1, 2]
_OUTLYING = 0.05  # the share of held-out rows that count as outliers
# Where the trained classes overlap, nearness says little of them. It still tells of a new class.
_LEAST_PLAIN = np.array([3.0, 0.0])
_MOST_SWAY = 3.0  # on the log-odds of an added class, by the embedding
_UNSURE = 0.2  # the spread of the logits from an embedding that no held-out row vouches for


class _Classes:
    """Some of the known rows, by class."""

    def __init__(self, known: Known, rows: np.ndarray) -> None:
        self._known, self._members = known, rows
        keys = (
            known.copies[rows].astype(np.int64) * (int(known.labels.max()) + 1) + known.labels[rows]
        )
        self._rows = rows[np.unique(keys, return_index=True)[1]]
        self.classes, self._codes = np.unique(known.labels[self._rows], return_inverse=True)
        self._indexes: dict[int, Index] = {}

    def nearest(self, queries: Queries, space: int) -> np.ndarray:
        if space not in self._indexes:
            self._indexes[space] = self._known.index(space, self._rows, self._codes)
        return self._indexes[space].least(queries.within(space), queries.n_jobs)

    def squares(self, queries: Queries) -> np.ndarray:
        return np.array([self.nearest(queries, space) for space in SPACES])

    def evidence(self, queries: Queries, squares: Any, floors: np.ndarray, kind: int) -> np.ndarray:
        """What speaks for each class. ``squares`` are those to its nearest rows, if at hand.

        A density falls as a power of the distance to the nearest row, hence the logarithms. They
        also make all classes alike to a row that is far from them all.
        """
        space = kind // 2
        if kind in _OF_NEAREST:
            found = self.nearest(queries, space) if squares is None else squares[space]
        else:
            found = self._centres[space](queries.within(space), queries.n_jobs)
        return -np.log(found + floors[space]) if kind else -found

    @cached_property
    def _centres(self) -> list[Squares]:
        known, rows = self._known, self._members
        codes, weights = np.searchsorted(self.classes, known.labels[rows]), known.weights[rows]
        shares = weights / np.bincount(codes, weights)[codes]
        dtype = np.result_type(known.embedding, known.inputs.dtype)
        means = csr_matrix((shares, (codes, rows)), (len(self.classes), len(known)))
        return [Squares(means @ known.embedding), Squares(means.astype(dtype) @ known.inputs)]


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
        squares = np.full((len(SPACES), len(labels), len(sizes)), np.inf)
        ends, sides = np.cumsum([len(trial.labels) for trial in trials]), []
        for trial, end in zip(trials, ends, strict=True):
            side = _Classes(trial.known, np.flatnonzero(trial.known.weights))
            sides.append((side, cut := slice(end - len(trial.labels), end)))
            squares[:, cut, side.classes] = side.squares(trial.asked)
        truth = np.where(np.isfinite(squares[0]), labels[:, None] == np.arange(len(sizes)), np.nan)
        fair = np.nansum(truth, axis=1) > 0  # a row whose class was all held out has no answer
        if not fair.any():
            raise ValueError("no class has rows in two groups, so none can be held out and found")
        outliers = OutlierScore.fit(trials, squares, labels, unseen)

        # The classes' sizes are evidence too. They go into the offsets, so adding rows leaves them.
        evidence = np.zeros((5, *truth.shape))
        evidence[4] = sizes
        for trial, (side, cut) in zip(trials, sides, strict=True):
            own = squares[:, cut, side.classes]
            for kind in range(4):
                evidence[kind][cut, side.classes] = side.evidence(
                    trial.asked, own, outliers.floors, kind
                )
        by_centre = evidence[0].copy()
        evidence[_LEARNED] *= unseen
        outcomes = truth[fair], weights[fair], draws[fair].sum()
        found = Calibration.fit(evidence[:, fair], *outcomes, exclusive=True)
        plain = Calibration.fit(evidence[_PLAIN][:, fair], *outcomes, exclusive=True, offsets=False)
        chances = softmax(np.where(np.isnan(truth), -np.inf, found.logits(evidence)), axis=1)
        prior, chances = fit_prior_weight(trials, chances, partial(_indicators, count=len(sizes)))
        answers = chances.argmax(axis=1)

        learned = Calibration(
            found.slopes[:4], found.offsets + found.slopes[4] * (sizes - sizes.mean())
        )
        if not unseen:
            # The embedding gets half the say, but only the input shows how sure to be.
            by_input = np.tensordot(learned.slopes, evidence[:4], 1)
            spreads = [
                np.average(each.var(1, where=truth >= 0), 0, weights) ** 0.5
                for each in (by_centre, by_input)
            ]
            slope = (_UNSURE + spreads[1] / 2) / spreads[0] if spreads[0] > 1e-9 else 0
            learned = replace(learned, slopes=np.r_[slope, learned.slopes[1:] / 2])
        plain = Calibration(np.maximum(plain.slopes, _LEAST_PLAIN), np.zeros(1))
        right = (np.average(each == labels, weights=weights) for each in (answers, sizes.argmax()))
        rule = cls(known, prior, np.zeros(len(known), bool), outliers, learned, plain)
        return rule, HeldOutScores(*map(float, right))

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
        usual, apart, floors = self._usual, self._apart, self.outliers.floors
        # An added row may lie anywhere in the embedding, and rows of a new region would drag a
        # centre away. So they count only as the nearest rows in the input.
        sides = self._fitted, self._fitted, usual, self._fitted
        evidence = cache(lambda kind: sides[kind].evidence(queries, None, floors, kind))
        logits = np.tile(self.learned.offsets[usual.classes], (len(queries.embedding), 1))
        for kind in np.flatnonzero(self.learned.slopes).tolist():
            logits += self.learned.slopes[kind] * evidence(kind)
        learned = softmax(logits, axis=1)
        if self.prior_weight is not None:
            learned = with_equals(learned, *self._equals.of_equals(queries), self.prior_weight)
        if not apart:
            return learned

        rest = self.plain.logits(np.array([evidence(kind) for kind in _PLAIN]))
        added = self.plain.logits(
            np.array([apart.evidence(queries, None, floors, n) for n in _PLAIN])
        )
        # The further a row lies from the trained classes, the likelier it is of an added one.
        excess = self.outliers.excess(EMBEDDING, usual.nearest(queries, EMBEDDING), usual.classes)
        sway = np.clip(excess, -_MOST_SWAY, _MOST_SWAY)
        shares = softmax(np.hstack([rest, added + sway[:, None]]), axis=1)
        trained, theirs = np.split(shares, [len(usual.classes)], axis=1)
        chances = np.zeros((len(logits), self.n_outputs))
        chances[:, usual.classes] = learned * trained.sum(axis=1, keepdims=True)
        chances[:, apart.classes] += theirs
        return chances

    def decided(self, chances: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return classes[chances.argmax(axis=1)]

    def scores(self, queries: Queries) -> np.ndarray:
        scores = self.outliers.scores(self._usual.squares(queries), self._usual.classes)
        if not (apart := self._apart):
            return scores
        excess = self.outliers.excess(INPUT, apart.nearest(queries, INPUT), apart.classes)
        return np.maximum(scores, -excess)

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
        usual, apart = self._usual, ~np.isin(labels, self._usual.classes)
        columns = usual.classes if self._apart is None else np.arange(self.n_outputs)
        for cut in self.pieces(len(labels)):
            some = more.part(cut)
            scores = self.outliers.scores(usual.squares(some), usual.classes)
            wrong = columns[self.answers(some).argmax(axis=1)] != labels[cut]
            apart[cut] |= scores < np.where(wrong, *map(self.outliers.threshold, (_OUTLYING, 0)))
        known = self.known.joined(more, labels, weights)
        return replace(self, known=known, apart=np.r_[self.apart, apart])

    @cached_property
    def _fitted(self) -> _Classes:
        return _Classes(self.known, np.flatnonzero(~self.apart[: self.known.n_fitted]))

    @cached_property
    def _equals(self) -> Neighbours:
        classes, labels = self._fitted.classes, self.known.labels[: self.known.n_fitted]
        return Neighbours(self.known, _indicators(np.searchsorted(classes, labels), len(classes)))

    @cached_property
    def _usual(self) -> _Classes:
        if self.apart[self.known.n_fitted :].all():
            return self._fitted
        return _Classes(self.known, np.flatnonzero(~self.apart))

    @cached_property
    def _apart(self) -> _Classes | None:
        rows = np.flatnonzero(self.apart)
        return _Classes(self.known, rows) if len(rows) else None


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

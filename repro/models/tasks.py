"""What differs between classes, several labels and numbers."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from repro.core import scoring
from repro.core.errors import DataError
from repro.core.gallery import Voters
from repro.core.scoring import Scores, Weights
from repro.core.tables.categories import are_integers, class_codes
from repro.core.tables.table import as_text, listing
from repro.estimators.classifier import KDMLClassifier
from repro.estimators.regressor import KDMLRegressor
from repro.files.targets import Target
from repro.ops._labels import classes_and_codes

Columns = list[tuple[str, np.ndarray]]


@dataclass(frozen=True)
class Task(ABC):
    """``names`` are the classes, or the name of each column of the labels."""

    names: np.ndarray

    measure: ClassVar[str]  # the first of its scores
    measure_in_words: ClassVar[str]
    predictor: ClassVar[type] = KDMLClassifier
    has_classes: ClassVar[bool] = False
    has_shares: ClassVar[bool] = True

    @classmethod
    def of_labels(cls, target: Target, labels: np.ndarray | None) -> "Task":
        return cls(np.array(target.names, dtype=object))

    def coded(self, labels: np.ndarray) -> np.ndarray:
        """The labels as ``Voters`` takes them."""
        return labels

    @abstractmethod
    def vote(self, voters: Voters, found: np.ndarray, own: bool = False) -> np.ndarray:
        """Each row's answer, from the indices of its neighbours, nearest first."""

    def shares(self, voters: Voters, found: np.ndarray, own: bool = False) -> np.ndarray:
        """The share of each row's neighbours that has each of ``names``."""
        shares = voters.means(found, own)
        return np.pad(shares, [(0, 0), (0, len(self.names) - shares.shape[1])])

    @abstractmethod
    def scores(
        self, y: np.ndarray, answers: np.ndarray, chances: Any, weights: Weights
    ) -> Scores: ...

    def score(self, y: np.ndarray, answers: np.ndarray, weights: Weights = None) -> float:
        return self.scores(y, answers, None, weights)[self.measure]

    def rejection_scores(
        self, y: np.ndarray, answers: np.ndarray, unanswered: np.ndarray, weights: Weights
    ) -> Scores:
        raise NotImplementedError("no model of this task rejects rows")

    def places(self, answers: np.ndarray) -> np.ndarray | None:
        """Where each answer is one of ``names``, its place among them."""
        return None

    @abstractmethod
    def columns(self, title: str, y: np.ndarray) -> Columns:
        """Labels or answers as columns of results."""

    def alike(self, earlier: np.ndarray, y: np.ndarray, fixed: bool) -> tuple[np.ndarray, ...]:
        """Both in one form, so that they can be joined. ``fixed`` labels must keep their type."""
        return earlier, y


class Classification(Task):
    measure = measure_in_words = "accuracy"
    has_classes = True

    @classmethod
    def of_labels(cls, target: Target, labels: np.ndarray | None) -> Task:
        labels = np.empty(0) if labels is None else labels
        return cls(classes_and_codes(labels, len(labels), "the gallery")[0])

    def coded(self, labels: np.ndarray) -> np.ndarray:
        return class_codes(self.names, labels)

    def vote(self, voters: Voters, found: np.ndarray, own: bool = False) -> np.ndarray:
        return self.names[voters.winners(found, own)]

    def scores(self, y: np.ndarray, answers: np.ndarray, chances: Any, weights: Weights) -> Scores:
        truth = self.coded(y)
        return scoring.of_classes(truth, self.coded(answers) == truth, chances, weights)

    def rejection_scores(
        self, y: np.ndarray, answers: np.ndarray, unanswered: np.ndarray, weights: Weights
    ) -> Scores:
        truth = self.coded(y)
        return scoring.of_rejection(unanswered, self.coded(answers) == truth, truth < 0, weights)

    def places(self, answers: np.ndarray) -> np.ndarray:
        return self.coded(answers)

    def columns(self, title: str, y: np.ndarray) -> Columns:
        return [(title, y)]

    def alike(self, earlier: np.ndarray, y: np.ndarray, fixed: bool) -> tuple[np.ndarray, ...]:
        codes = self.coded(y)
        new = set(y[codes < 0])
        y = np.where(codes < 0, y, self.names.astype(object)[codes])  # spelt as the model does
        if isinstance(self.names[0], str):
            return earlier.astype(object), y
        if not new or (self.names.dtype.kind in "iuf" and are_integers(new)):
            return earlier, y.astype(np.int64 if new else self.names.dtype)
        if fixed:
            raise DataError(f"the model's classes are not text, as {listing(sorted(new))} would be")
        return np.frompyfunc(as_text, 1, 1)(earlier), np.frompyfunc(as_text, 1, 1)(y)


class Tagging(Task):
    """Several labels a row, as a matrix of 0 and 1."""

    measure, measure_in_words = "micro-f1", "micro-F1"

    def _widened(self, labels: np.ndarray) -> np.ndarray:
        """With a column of zeros for each label that was met after these were read."""
        return np.pad(labels, [(0, 0), (0, len(self.names) - labels.shape[1])])

    def vote(self, voters: Voters, found: np.ndarray, own: bool = False) -> np.ndarray:
        return (voters.means(found, own) > 0.5).astype(int)

    def scores(self, y: np.ndarray, answers: np.ndarray, chances: Any, weights: Weights) -> Scores:
        if len(new := self.names[answers.shape[1] :]):
            message = f"the model lacks the labels {listing(new)}, so it misses them"
            warnings.warn(message, stacklevel=2)
        return scoring.of_labels(self._widened(y), self._widened(answers), weights)

    def rejection_scores(
        self, y: np.ndarray, answers: np.ndarray, unanswered: np.ndarray, weights: Weights
    ) -> Scores:
        right = (self._widened(y) == self._widened(answers)).all(axis=1)
        return scoring.of_rejection(unanswered, right, None, weights)

    def columns(self, title: str, y: np.ndarray) -> Columns:
        lists = (self.names[np.flatnonzero(row)].tolist() for row in y)
        return [(title, np.fromiter(lists, object, len(y)))]

    def alike(self, earlier: np.ndarray, y: np.ndarray, fixed: bool) -> tuple[np.ndarray, ...]:
        return self._widened(earlier), y


class Regression(Task):
    measure, measure_in_words = "r2", "R²"
    predictor = KDMLRegressor
    has_shares = False

    def coded(self, labels: np.ndarray) -> np.ndarray:
        return labels.reshape(len(labels), -1)

    def vote(self, voters: Voters, found: np.ndarray, own: bool = False) -> np.ndarray:
        means = voters.means(found, own)
        return means[:, 0] if means.shape[1] == 1 else means

    def scores(self, y: np.ndarray, answers: np.ndarray, chances: Any, weights: Weights) -> Scores:
        return scoring.of_values(y, answers, weights)

    def columns(self, title: str, y: np.ndarray) -> Columns:
        if y.size == len(y):
            return [(title, y.ravel())]
        return [(f"{title}({name})", values) for name, values in zip(self.names, y.T, strict=True)]


TASKS: dict[str, type[Task]] = {
    "classes": Classification,
    "multilabel": Tagging,
    "continuous": Regression,
}


def task_of(target: Target, labels: np.ndarray | None) -> Task:
    return TASKS[target.kind].of_labels(target, labels)

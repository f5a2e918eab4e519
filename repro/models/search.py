"""A model's answers: by its own rule, or from the nearest rows of a gallery."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from repro.core.errors import DataError
from repro.core.features.kernels import Matrix
from repro.core.gallery import Gallery, Voters
from repro.files.targets import Target
from repro.models.added_voters import AddedVoters
from repro.models.rows import Rows
from repro.models.tasks import Task, task_of

VOTERS = 5
NEIGHBORS = 10


def has_own_rule(estimator: Any) -> bool:
    return is_classifier(estimator) or is_regressor(estimator)


class Search:
    """Queries against a gallery.

    With ``own``, the queries are the gallery's first rows, and none of them finds itself or a row
    that has its code in ``groups``. ``added`` and ``fitted`` are as in ``AddedVoters``.
    """

    sources: np.ndarray | None = None  # each row's file, if several, whose ids may be the same

    def __init__(
        self,
        estimator: Any,
        target: Target,
        gallery: Gallery | None,
        *,
        voting: bool = False,
        own: bool = False,
        groups: np.ndarray | None = None,
        added: Matrix | None = None,
        fitted: Matrix | None = None,
    ) -> None:
        self.estimator, self.target, self._gallery = estimator, target, gallery
        self.own_rule = has_own_rule(estimator) and not voting
        self.own, self._groups, self._added, self._fitted = own, groups, added, fitted

    @classmethod
    def among(
        cls,
        estimator: Any,
        target: Target,
        searched: Sequence[Rows],
        *,
        own: bool,
        voting: bool,
        labelled: bool,
    ) -> "Search":
        """Of other rows than the model's. Unless ``labelled``, they have labels only if all do."""
        for rows in searched:
            rows.drop_blank()
            if rows.y is None:
                with suppress(*([] if labelled else [DataError])):
                    target = rows.read_labels(target, None if labelled else False)
        parts = [
            Gallery(rows.embedding, None if rows.y is None else target.widened(rows.y), rows.ids)
            for rows in searched
        ]
        groups = None
        if own and searched[0].roles.group is not None:
            names = np.concatenate([np.asarray(rows.groups()) for rows in searched])
            groups = np.unique(names, return_inverse=True)[1]
        search = cls(
            estimator, target, Gallery.joined(parts), voting=voting, own=own, groups=groups
        )
        if len(searched) > 1:
            names = np.array([rows.table.source for rows in searched], dtype=object)
            search.sources = np.repeat(names, [*map(len, searched)])
        return search

    @property
    def gallery(self) -> Gallery:
        if self._gallery is None:
            raise ValueError("this model was saved from Python, without rows to search")
        return self._gallery

    @property
    def has_labels(self) -> bool:
        return self._gallery is not None and self._gallery.labels is not None

    @cached_property
    def task(self) -> Task:
        classes = getattr(self.estimator, "classes_", None) if self.own_rule else self._labels
        return task_of(self.target, classes)

    @property
    def _labels(self) -> np.ndarray:
        if self._gallery is None or self._gallery.labels is None:
            origin = "fitted on pairs or triplets"
            if self._gallery is None or has_own_rule(self.estimator):
                origin = "saved from Python"
            raise ValueError(
                f"this model was {origin}, without labelled rows to vote; "
                "pass them as --gallery FILE --label COLUMN"
            )
        return self._gallery.labels

    @property
    def is_calibrated(self) -> bool:
        """Whether ``answers`` gives probabilities, and not the shares of a vote."""
        rejects = hasattr(self.estimator, "rejection_threshold")
        return self.own_rule and (rejects or getattr(self.estimator, "left_out_", None) is not None)

    def usable_k(self, asked: int | None, default: int) -> int:
        hidden = self.own if self._groups is None else np.bincount(self._groups).max()
        available = len(self.gallery.ids) - int(hidden)
        if (asked or 1) > available:
            raise ValueError(f"cannot find {asked or 1} neighbours among {available} other rows")
        return asked or min(default, available)

    def parts(self, count: int) -> Iterator[tuple[Any, np.ndarray, Gallery, bool]]:
        """Some of the queries, the rows that they search, and whether they are among those."""
        whole, groups = self.gallery, self._groups
        if groups is None:
            yield slice(None), np.arange(len(whole.ids)), whole, self.own
            return
        for group in np.unique(groups[:count]):
            rest = np.flatnonzero(groups != group)
            labels = None if whole.labels is None else whole.labels[rest]
            part = Gallery(whole.embedding[rest], labels, whole.ids[rest])
            yield np.flatnonzero(groups[:count] == group), rest, part, False

    def nearest(self, rows: Rows, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, indices = np.empty((len(rows), k)), np.empty((len(rows), k), np.intp)
        for queries, rest, gallery, own in self.parts(len(rows)):
            distances[queries], found = gallery.nearest(rows.embedding[queries], k, own)
            indices[queries] = rest[found]
        return distances, indices

    def answers(self, rows: Rows, k: int | None = None, shares: bool = False) -> tuple[Any, Any]:
        """The predictions and, if asked for, the probabilities or the shares of the vote."""
        task = self.task
        if shares and not task.has_shares:
            raise ValueError("a model of continuous targets gives no probabilities")
        if self.own_rule:
            X = rows.features
            return self.estimator.predict(X), self.estimator.predict_proba(X) if shares else None
        places, answers, chances = [], [], []
        for queries, voters, found, own in self._ballots(rows, self.usable_k(k, VOTERS)):
            places.append(np.arange(len(rows))[queries])
            answers.append(task.vote(voters, found, own))
            chances += [task.shares(voters, found, own)] if shares else []
        order = np.argsort(np.concatenate(places))
        return np.concatenate(answers)[order], np.concatenate(chances)[order] if shares else None

    def _ballots(self, rows: Rows, k: int) -> Iterator[tuple[Any, Voters, np.ndarray, bool]]:
        """For each of ``parts``: its queries, its voters, and the k that each query asks."""
        if (added := self._added_voters) is not None:
            yield slice(None), added, added.nearest(rows.embedding, rows.encoded, k), False
            return
        for queries, rest, gallery, own in self.parts(len(rows)):
            whole = self._groups is None
            voters = self._voters if whole else Voters(gallery.embedding, self._coded[rest])
            yield queries, voters, gallery.nearest(rows.embedding[queries], k, own)[1], own

    @cached_property
    def _coded(self) -> np.ndarray:
        return self.task.coded(self._labels)

    @cached_property
    def _voters(self) -> Voters:
        return Voters(self.gallery.embedding, self._coded)

    @cached_property
    def _added_voters(self) -> AddedVoters | None:
        if self._added is None:
            return None
        return AddedVoters(self.gallery.embedding, self._coded, self._added, self._fitted)

    def rejected(self, rows: Rows, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are stranger than all but this share of held-out ones, and their scores."""
        if not self.own_rule or not hasattr(self.estimator, "rejection_threshold"):
            raise ValueError(
                "--reject needs a model of classes or labels from `fit --method classifier`, "
                "and neither -k nor --gallery"
            )
        scores = self.estimator.score_samples(rows.features)
        return scores < self.estimator.rejection_threshold(share), scores

"""A model's answers: by its own rule, or from the nearest rows of a gallery."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from repro.core.errors import DataError
from repro.core.gallery import Gallery, vote, vote_shares
from repro.files.targets import Target
from repro.models.model import Model
from repro.models.rows import Rows
from repro.ops._labels import classes_and_codes

VOTERS = 5
NEIGHBORS = 10


class Search:
    """It searches ``searched``, or if there are none the model's own rows.

    With ``own``, the queries are the first of ``searched``, and none of them finds itself or, if
    ``--group`` was given, a row of its group. With ``voting``, even a classifier's rule gives way.
    """

    def __init__(
        self,
        model: Model,
        searched: Sequence[Rows] = (),
        own: bool = False,
        kind: str | None = None,
        voting: bool = False,
    ) -> None:
        self.model, self.searched, self.own = model, searched, own
        self.own_rule = model.has_own_rule and not voting
        self.target = model.target
        if kind not in (None, model.target.kind):
            if not searched or self.own_rule:
                raise ValueError(
                    f"the model was fitted with --target {model.target.kind}; to use labels of "
                    "another kind, pass rows that have them as --gallery"
                )
            self.target = Target(kind)

    def read_labels(self, needed: bool = True) -> None:
        """Of the searched rows, before anything else. Unless needed, all rows have one or none."""
        with suppress(*([] if needed else [DataError])):
            for rows in self.searched:
                self.target = rows.read_labels(self.target, None if needed else False)

    @cached_property
    def gallery(self) -> Gallery:
        if not self.searched and self.model.gallery is not None:
            return self.model.gallery
        if not self.searched:
            raise ValueError("this model was saved from Python, without rows to search")
        return Gallery.joined(
            [
                Gallery(r.embedding, None if r.y is None else self.target.widened(r.y), r.ids)
                for r in self.searched
            ]
        )

    @property
    def labels(self) -> np.ndarray:
        gallery = self.gallery if self.searched else self.model.gallery
        if gallery is None or gallery.labels is None:
            origin = "saved from Python" if gallery is None else "fitted on pairs or triplets"
            raise ValueError(
                f"this model was {origin}, without labelled rows to vote; "
                "pass them as --gallery FILE --label COLUMN"
            )
        return gallery.labels

    @cached_property
    def _coded(self) -> tuple[np.ndarray, np.ndarray]:
        return classes_and_codes(self.labels, len(self.labels), "the gallery")

    @property
    def classes(self) -> np.ndarray:
        """What each column of ``probabilities`` stands for."""
        if self.target.kind != "classes":
            return np.array(self.target.names, dtype=object)
        return self.model.estimator.classes_ if self.own_rule else self._coded[0]

    @cached_property
    def _groups(self) -> np.ndarray | None:
        if not self.own or self.searched[0].roles.group is None:
            return None
        names = np.concatenate([np.asarray(rows.groups()) for rows in self.searched])
        return np.unique(names, return_inverse=True)[1]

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
        if self._groups is None:
            return self.gallery.nearest(rows.embedding, k, self.own)
        distances, indices = np.empty((len(rows.ids), k)), np.empty((len(rows.ids), k), np.intp)
        for queries, rest, gallery, _ in self.parts(len(rows.ids)):
            distances[queries], found = gallery.nearest(rows.embedding[queries], k)
            indices[queries] = rest[found]
        return distances, indices

    def answers(self, rows: Rows, k: int | None = None, shares: bool = False) -> tuple[Any, Any]:
        """The predictions and, if asked for, the probabilities or shares of the vote."""
        estimator, kind = self.model.estimator, self.target.kind
        if shares and kind == "continuous":
            raise ValueError("a model of continuous targets gives no probabilities")
        if self.own_rule:
            name = type(estimator).__name__
            if k is not None:
                raise ValueError(f"a {name} model has its own rule and takes no -k")
            if shares and not hasattr(estimator, "predict_proba"):
                raise ValueError(f"a {name} model gives no probabilities")
            chances = estimator.predict_proba(rows.features) if shares else None
            return estimator.predict(rows.features), chances
        labels = self._coded[1] if kind == "classes" else self.labels
        voters = labels[self.nearest(rows, self.usable_k(k, VOTERS))[1]]
        if kind == "classes":
            chances = vote_shares(voters, len(self.classes)) if shares else None
            return self.classes[vote(voters)], chances
        means = voters.mean(axis=1)
        return (means, None) if kind == "continuous" else ((means > 0.5).astype(int), means)

    def rejected(self, rows: Rows, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are stranger than all but this share of held-out ones, and their scores."""
        estimator = self.model.estimator
        if not self.own_rule or not hasattr(estimator, "rejection_threshold"):
            raise ValueError(
                "--reject needs a model of classes or labels from `fit --method classifier`, "
                "and no --gallery"
            )
        scores = estimator.score_samples(rows.features)
        return scores < estimator.rejection_threshold(share), scores

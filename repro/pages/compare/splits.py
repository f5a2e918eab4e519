"""The splits of a user's rows that all methods share, and the score on each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from repro.core import scoring
from repro.core.gallery import vote
from repro.core.metrics import nearest
from repro.core.relations import Relations
from repro.core.sampling import affordable_classes, fold, stratified
from repro.datasets.dataset import Dataset
from repro.datasets.splits import generator, split_rows
from repro.experiments.methods.method import Embedded
from repro.experiments.studies.retrieval import K, Parts
from repro.files.training import Supervision, TrainingRows
from repro.models.search import VOTERS

_TESTED = 0.3
_FOLDS = 4


@dataclass(frozen=True)
class Split:
    X: Any
    train: Supervision  # classes are codes
    queries: Any
    test: Supervision
    k: int = K
    validation: "Split | None" = None  # two parts of the training rows

    @property
    def has_classes(self) -> bool:
        return self.train.kind == "classes" and self.train.relations is None

    @property
    def parts(self) -> Parts:
        assert self.train.y is not None and self.test.y is not None  # noqa: PT018
        return Parts(self.X, self.train.y, self.queries, self.test.y, self.k)

    @property
    def measure(self) -> str:
        if self.test.relations:
            return self.test.relations.measure
        return {"classes": f"precision@{self.k}", "multilabel": "micro-f1"}.get(
            self.test.kind, "r2"
        )

    def scores(self, embedded: Embedded) -> np.ndarray:
        """Of a metric: for classes one for each test row, and otherwise one for all."""
        if self.test.relations:
            return np.array([self.test.relations.score(embedded.queries)])
        if self.has_classes:
            return self.parts.precision_per_query(embedded) / 100
        return np.array([self.score_of_vote(embedded)])

    def score_of_vote(self, embedded: Embedded) -> float:
        found = nearest(embedded.queries, embedded.train, min(VOTERS, len(self.parts.y)), n_jobs=1)
        voters = self.parts.y[found[1]]
        if self.has_classes:
            return self.score_of(vote(voters))
        means = voters.mean(axis=1)
        return self.score_of(means if self.test.kind == "continuous" else means > 0.5)

    def score_of(self, answers: np.ndarray) -> float:
        """The accuracy, micro-F1 or R² of predictions for the test rows."""
        truth = self.parts.query_labels
        if self.has_classes:
            return float(np.mean(answers == truth))
        scores = scoring.of_values if self.test.kind == "continuous" else scoring.of_labels
        return scores(truth, answers)[self.measure]


def make_splits(
    rows: TrainingRows, known: Supervision, count: int, most: int, seed: int, standardize: Any
) -> list[Split]:
    def split(train: np.ndarray, test: np.ndarray) -> Split:
        steps = rows.preprocessing.learn(rows.raw[train], standardize)
        X, queries = steps.finish(rows.raw[train]), steps.finish(rows.raw[test])
        if issparse(X):  # some methods make the rows dense, and unused columns change no distance
            used = np.union1d(X.indices, queries.indices)
            X, queries = X[:, used], queries[:, used]
        return Split(X, known.take(train), queries, known.take(test))

    if known.groups is not None and len(set(known.groups)) < 4:
        raise ValueError("a comparison needs 4 groups or more, to hold some out")
    classes = known.y is not None and known.kind == "classes" and known.relations is None
    strata = np.asarray(known.y) if classes else np.zeros(len(rows.ids), int)
    dataset = Dataset(f"seed {seed}", "", rows.raw, strata, (), "", _TESTED)
    most_test, splits = int(most * _TESTED), []
    for number in range(count):
        rng, sizes = generator(dataset.name, number), (most - most_test, most_test)
        if known.relations:
            splits.append(split(*_related(known.relations, known.groups, sizes, rng)))
            continue
        if known.groups is None:
            train, test = split_rows(dataset, number, *sizes)
            inner, held_out = fold(strata[train], 0, _FOLDS, rng)
        else:
            train, test = _sampled(
                strata, _by_group(strata, known.groups, _TESTED, rng), sizes, rng
            )
            inner, held_out = _by_group(strata[train], known.groups[train], 1 / _FOLDS, rng)
        splits.append(replace(split(train, test), validation=split(train[inner], train[held_out])))
    if not classes:
        return splits
    # With fewer than K classmates to find, even a perfect metric would score low.
    k = int(min(K, np.median(np.unique(splits[0].parts.y, return_counts=True)[1])))
    return [replace(s, k=k, validation=s.validation and replace(s.validation, k=k)) for s in splits]


def _by_group(
    strata: np.ndarray, groups: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows outside and inside this share of the groups, drawn by the class of their first."""
    _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
    held = np.isin(codes, stratified(strata[firsts], max(1, round(share * len(firsts))), rng))
    return np.flatnonzero(~held), np.flatnonzero(held)


def _sampled(
    strata: np.ndarray, sides: tuple[np.ndarray, ...], sizes: tuple[int, int], rng: Any
) -> list[np.ndarray]:
    classes = affordable_classes(strata[sides[0]], sizes[0], rng)
    if len(sides[0]) > sizes[0]:
        sides = tuple(side[np.isin(strata[side], classes)] for side in sides)
    return [s[stratified(strata[s], size, rng)] for s, size in zip(sides, sizes, strict=True)]


def _related(
    relations: Relations, groups: np.ndarray | None, sizes: tuple[int, int], rng: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Rows are drawn a pair or triplet at a time, since random rows would have few among them."""
    shuffled = rng.permutation(relations.indices)

    def drawn(allowed: np.ndarray, count: int) -> np.ndarray:
        rows = shuffled[np.isin(shuffled, allowed).all(axis=1)].ravel()
        return np.sort(rows[np.sort(np.unique(rows, return_index=True)[1])][:count])

    used = np.unique(shuffled)
    if groups is None:
        test = drawn(used, min(sizes[1], int(_TESTED * len(used))))
        rest = np.setdiff1d(used, test)
    else:
        rest, held = _by_group(np.zeros(len(groups), int), groups, _TESTED, rng)
        test = drawn(held, sizes[1])
    train = drawn(rest, sizes[0])
    if not all(relations.among(side).is_similar.any() for side in (train, test)):
        raise ValueError("too few pairs or triplets lie within the training and the test rows")
    return train, test

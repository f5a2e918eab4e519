"""The splits of a user's rows that all methods share, and the score on each."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone

from repro.core.gallery import Voters
from repro.core.metrics import nearest
from repro.core.relations import Relations
from repro.core.sampling import affordable_classes, fold, stratified
from repro.core.tables.vectors import stem
from repro.datasets.dataset import Dataset
from repro.datasets.splits import generator, split_rows
from repro.experiments.methods.method import Embedded
from repro.experiments.studies.retrieval import K, Parts
from repro.files.targets import Target
from repro.files.training import Supervision, TrainingRows
from repro.models.search import VOTERS
from repro.models.tasks import TASKS, Task, task_of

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

    @cached_property
    def task(self) -> Task:
        """Classes that only the test rows have are among its names."""
        y = np.concatenate([self.parts.y, self.parts.query_labels])
        names = tuple(map(str, range(y.size // len(y))))
        return task_of(Target(self.train.kind, names=names), y)

    @property
    def has_classes(self) -> bool:
        return learns_classes(self.train)

    @property
    def parts(self) -> Parts:
        assert self.train.y is not None and self.test.y is not None  # noqa: PT018
        return Parts(self.X, self.train.y, self.queries, self.test.y, self.k)

    @property
    def measure(self) -> str:
        if self.test.relations:
            return self.test.relations.measure
        return f"precision@{self.k}" if self.has_classes else self.task.measure

    def scores(self, embedded: Embedded) -> np.ndarray:
        """Of a metric: for classes one for each test row, and otherwise one for all."""
        if self.test.relations:
            return np.array([self.test.relations.score(embedded.queries)])
        if self.has_classes:
            return self.parts.precision_per_query(embedded) / 100
        return np.array([self.score_of_vote(embedded)])

    def score_of_vote(self, embedded: Embedded) -> float:
        found = nearest(embedded.queries, embedded.train, min(VOTERS, len(self.parts.y)), n_jobs=1)
        voters = Voters(embedded.train, self.task.coded(self.parts.y))
        return self.score_of(self.task.vote(voters, found[1]))

    def score_of(self, answers: np.ndarray) -> float:
        """The accuracy, micro-F1 or R² of predictions for the test rows."""
        return self.task.score(self.parts.query_labels, answers)


def learns_classes(known: Supervision) -> bool:
    return known.relations is None and TASKS[known.kind].has_classes


def make_splits(
    rows: TrainingRows, known: Supervision, count: int, most: int, seed: int, encoder: Any
) -> list[Split]:
    """``encoder`` was fitted on all rows. A split takes its columns' kinds, and nothing else."""
    table, used = rows.table, {stem(column.name) for column in encoder.columns_}
    table = table.set_aside(name for name in table.columns if stem(name) not in used)
    plain = [column for column in encoder.columns_ if column.name in table.columns]
    kinds = {
        option: [column.name for column in plain if column.kind == kind]
        for kind, option in (("category", "categorical"), ("number", "numeric"), ("text", "text"))
    }

    def split(train: np.ndarray, test: np.ndarray) -> Split:
        own = clone(encoder).set_params(**kinds)
        with warnings.catch_warnings(action="ignore"):  # the whole file has given its own
            X, queries = own.fit_transform(table.take(train)), own.transform(table.take(test))
        if issparse(X):  # some methods make the rows dense, and unused columns change no distance
            used = np.union1d(X.indices, queries.indices)
            X, queries = X[:, used], queries[:, used]
        return Split(X, known.take(train), queries, known.take(test))

    if known.groups is not None and len(set(known.groups)) < 4:
        raise ValueError("a comparison needs 4 groups or more, to hold some out")
    classes = learns_classes(known)
    strata = np.asarray(known.y) if classes else np.zeros(len(rows.ids), int)
    no_features: Any = np.empty((len(strata), 0))  # the split needs only the strata
    dataset = Dataset(f"seed {seed}", "", no_features, strata, (), "", _TESTED)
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

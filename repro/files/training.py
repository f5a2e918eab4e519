"""A file of labelled rows, ready to be split and encoded."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repro.core.errors import DataError
from repro.core.relations import Relations
from repro.core.tables.names import resolve
from repro.core.tables.table import Table, empty_note, listing
from repro.core.tables.vectors import lengths_in
from repro.estimators.table_encoder import TableEncoder
from repro.files.classes import as_classes
from repro.files.label_files import read_rows
from repro.files.relations import read_relations
from repro.files.roles import Roles
from repro.files.targets import Target, read_groups, read_weights

_KINDS = {"category": "categories", "text": "text", "date": "dates", "duration": "durations"}


@dataclass(frozen=True)
class Supervision:
    """What is known of some rows. Pairs or triplets, if there are any, are what is learnt from."""

    y: np.ndarray | None
    kind: str = "classes"
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    relations: Relations | None = None

    def take(self, rows: np.ndarray) -> "Supervision":
        """Of these sorted rows."""
        y, groups, weights = (
            v if v is None else v[rows] for v in (self.y, self.groups, self.weights)
        )
        return Supervision(
            y, self.kind, groups, weights, self.relations and self.relations.among(rows)
        )


@dataclass(frozen=True)
class TrainingRows:
    table: Table  # with all but its features set aside
    supervision: Supervision
    target: Target
    ids: np.ndarray  # the id column, or else each row's position from 1
    roles: Roles  # with the file's own spelling of the id, the group and the weight

    @property
    def encoding_note(self) -> str:
        return self.table.encoding_note()

    def encoder(self, standardize: bool | None = None) -> TableEncoder:
        """Not yet fitted."""
        aside = {name for name, reason in self.table.no_features.items() if not reason}
        kinds: dict[str, Any] = {
            kind: tuple(n for n in resolve(self.table, getattr(self.roles, kind)) if n not in aside)
            for kind in ("categorical", "numeric", "text")
        }
        return TableEncoder(**kinds, standardize=standardize)

    @property
    def y(self) -> Any:
        return self.supervision.y

    def describe(self, encoder: TableEncoder) -> str:
        """One sentence from which the user can tell whether the file was understood."""
        columns, known, width = encoder.columns_, self.supervision, encoder.n_features_in_
        counts = [f"{len(self.ids):,} rows"]
        if known.groups is not None:
            counts[0] += f" in {len(set(known.groups)):,} groups"
        counts += [] if known.y is None else [self.target.counted(known.y)]
        counts += [] if known.relations is None else [known.relations.counted()]
        text = f"{', '.join(counts)} and {len(columns) or width:,} feature columns"
        kinds = {
            words: [column.name for column in columns if column.kind == kind]
            for kind, words in _KINDS.items()
        }
        kinds["vectors"] = list(lengths_in(column.name for column in columns))
        notes = [f"{words}: {listing(names)}" for words, names in kinds.items() if names]
        if empty := empty_note(encoder.count_empty(self.table)):
            notes.append(empty)
        if self.table.encoding not in ("", "ascii"):
            notes.append(self.encoding_note or f"read as {self.table.encoding}")
        return f"{text} ({'; '.join(notes)})" if notes else text


def read_training_rows(path: str | os.PathLike[str], roles: Roles) -> TrainingRows:
    table = read_rows(path, roles).without_blank_rows()
    given = {"id": roles.id, "group": roles.group, "weight": roles.weight}
    found: dict[str, Any] = {role: name and table.require(name) for role, name in given.items()}
    roles = replace(roles, **found)
    table, ids, known, target = _supervised(table, roles)
    for role in ("id", "weight"):
        if found[role] in target.columns:
            raise DataError(f"--{role} and --label name the same column")
    others = (*target.columns, *found.values(), *resolve(table, roles.ignore))
    return TrainingRows(table.set_aside(others), known, target, ids, roles)


def _supervised(table: Table, roles: Roles) -> tuple[Table, np.ndarray, Supervision, Target]:
    """The rows that have a label and a weight above 0, their ids, and what is known of them."""
    target, ids = Target(roles.target or "classes"), table.names_of_rows(roles.id)
    known = Supervision(
        None,
        target.kind,
        None if roles.group is None else read_groups(table, roles.group),
        None if roles.weight is None else read_weights(table, roles.weight),
        read_relations(roles, table, roles.id),
    )

    def only(rows: np.ndarray) -> tuple[Table, np.ndarray, Supervision]:
        return (
            (table, ids, known)
            if len(rows) == len(ids)
            else (table.take(rows), ids[rows], known.take(rows))
        )

    if known.weights is not None:
        if known.relations:
            raise DataError("--weight is for labelled rows, and not for pairs or triplets")
        table, ids, known = only(np.flatnonzero(known.weights))
    if known.relations and not roles.labels and not table.labels_in:
        return table, ids, known, target
    if roles.target is None and not known.relations:
        target = Target.judged(table, roles.labels)
    kept, y, target = target.read(table, roles.labels, roles.fill_missing)
    table, ids, known = only(kept)
    return table, ids, replace(known, y=_learnable(table, target, y), kind=target.kind), target


def _learnable(table: Table, target: Target, y: np.ndarray) -> np.ndarray:
    if target.kind == "classes":
        return as_classes(table, target.columns[0], y)
    where = f"{table.source}, {listing(target.columns)}"
    if (y == y[0]).all():
        raise DataError(f"{where}: every row has the same labels, so there is nothing to learn")
    if target.kind == "multilabel" and len(target.names) < 2:
        raise DataError(f"{where}: --target multilabel needs at least two different labels")
    if target.kind == "multilabel" and y.sum(axis=1).max() < 2:
        advice = "in one cell, separate them with semicolons"
        warnings.warn(f"{where}: no row has more than one label; {advice}", stacklevel=2)
    return y

"""A file of labelled rows, ready to be split and scaled."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from repro.data.dataset import DataError
from repro.data.files.categories import as_classes, label_column, labelled_rows
from repro.data.files.preprocessing import Preprocessing, plan
from repro.data.files.read import read_table
from repro.data.files.table import ReadOptions, Table, listing, name_key


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    label: str | None = None
    id: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    fill_missing: bool = False
    options: ReadOptions = field(default_factory=ReadOptions)

    def names(self) -> list[str]:
        given = (self.label, self.id, *self.ignore, *self.categorical)
        return [name for name in given if name is not None]


@dataclass(frozen=True)
class TrainingRows:
    raw: Any  # the features, before filling and scaling
    preprocessing: Preprocessing  # not yet learnt
    y: np.ndarray
    ids: np.ndarray  # the id column, or else each row's position from 1
    label: str
    id: str | None
    encoding: str = ""  # that was detected
    encoding_note: str = ""

    def describe(self) -> str:
        """One sentence from which the user can tell whether the file was understood."""
        columns = self.preprocessing.columns
        text = (
            f"{len(self.y):,} rows, {len(set(self.y.tolist())):,} classes and "
            f"{len(columns) or self.preprocessing.width:,} feature columns"
        )
        kinds = {
            words: [column.name for column in columns if column.kind == kind]
            for kind, words in (("category", "categories"), ("date", "dates"))
        }
        notes = [f"{words}: {listing(names)}" for words, names in kinds.items() if names]
        if self.encoding not in ("", "ascii"):
            notes.append(self.encoding_note or f"read as {self.encoding}")
        return f"{text} ({'; '.join(notes)})" if notes else text


def resolve(table: Table, names: Sequence[str]) -> list[str]:
    """Columns named one by one, or several at once with commas. ``v`` names ``v[0]``, ``v[1]``…"""
    lists = defaultdict(list)
    for column in table.columns:
        if entry := re.fullmatch(r"(.*)\[\d+\]", column):
            lists[name_key(entry[1])].append(column)

    def named(name: str) -> list[str]:
        return [found] if (found := table.find(name)) else lists.get(name_key(name), [])

    parts = (part for name in names for part in ([name] if named(name) else name.split(",")))
    return [column for part in parts for column in named(part) or [table.require(part)]]


def read_training_rows(path: str | os.PathLike[str], roles: Roles) -> TrainingRows:
    table = read_table(path, roles.names(), roles.options)
    label = label_column(table, roles.label)
    id_column = None if roles.id is None else table.require(roles.id)
    if id_column == label:
        raise DataError("--id and --label name the same column")
    ids = np.arange(1, len(table) + 1) if id_column is None else table.text(id_column)
    labelled, labels = labelled_rows(table, label, skip_empty=roles.fill_missing)
    y = as_classes(table, label, labels)
    others = [label, id_column, *resolve(table, roles.ignore)]
    preprocessing = plan(labelled, others, resolve(table, roles.categorical), roles.fill_missing)
    ids = ids[np.isin(table.rows, labelled.rows)]
    raw, encoding = preprocessing.extract(labelled, training=True), table.encoding
    return TrainingRows(
        raw, preprocessing, y, ids, label, id_column, encoding, table.encoding_note()
    )

"""New rows, as a model sees them."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.pipeline import Pipeline

from repro.core.errors import DataError
from repro.core.features.kernels import dense
from repro.core.tables.frames import as_table
from repro.core.tables.names import resolve
from repro.core.tables.table import IN_MEMORY, LISTS, Table, warn_of_blank_rows
from repro.files.label_files import read_rows
from repro.files.read import read_pieces
from repro.files.roles import Roles
from repro.files.targets import Target, read_groups, read_weights


@dataclass(frozen=True)
class Schema:
    """The training file's columns that were no features."""

    target: Target = field(default_factory=Target)
    id: str | None = None
    group: str | None = None
    weight: str | None = None
    fill_missing: bool = False  # whether rows without a label are left out

    def __post_init__(self) -> None:
        if not all(isinstance(name, str | None) for name in (self.id, self.group, self.weight)):
            raise ValueError("its column names are of the wrong kind")


class Rows:
    """A table, with the features and the embedding that a fitted pipeline gives it."""

    y: Any = None
    weights: np.ndarray | None = None

    def __init__(self, steps: Pipeline, schema: Schema, table: Table, roles: Roles) -> None:
        self.encoder, self.estimator = steps[0], steps[-1]
        self.schema, self.table, self.roles = schema, table, roles
        if note := table.encoding_note():
            warnings.warn(f"{table.source} was {note}", stacklevel=2)
        self.id = table.find(schema.id) if roles.id is None else table.require(roles.id)
        self.ids = table.names_of_rows(self.id)
        if self.id is not None and table.source != IN_MEMORY:  # ids, not places, match the answers
            self.drop_blank()

    @classmethod
    def read(
        cls, steps: Pipeline, schema: Schema, path: str | os.PathLike[str], roles: Roles
    ) -> "Rows":
        table = read_rows(path, roles, _expected(steps, schema), known_id=schema.id)
        return cls(steps, schema, table, roles)

    @classmethod
    def pieces(cls, steps: Pipeline, schema: Schema, path: str, roles: Roles) -> Iterator["Rows"]:
        if roles.label_file:
            yield cls.read(steps, schema, path, roles)
            return
        for table in read_pieces(path, [*roles.names(), *_expected(steps, schema)], roles.options):
            yield cls(steps, schema, table, roles)

    @classmethod
    def given(
        cls, steps: Pipeline, schema: Schema, X: Any, y: Any = None, weights: Any = None
    ) -> "Rows":
        """From Python. Labels and weights become columns, as they would be in a file."""
        if isinstance(X, str | os.PathLike):
            table = read_rows(X, Roles(), _expected(steps, schema))
        else:
            table = steps[0]._table(X)
        columns = {} if y is None else _label_columns(y, schema.target)
        roles = Roles(tuple(columns), weight=None if weights is None else "sample_weight")
        columns |= {} if weights is None else {"sample_weight": np.asarray(weights, float)}
        if wrong := [len(cells) for cells in columns.values() if len(cells) != len(table)]:
            raise DataError(f"X has {len(table)} rows, but its labels or weights {wrong[0]}")
        table = replace(table, columns=table.columns | columns, labels_in=(*roles.labels,))
        return cls(steps, schema, table, roles)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def encoded(self) -> Any:
        """The features as a dense or sparse matrix."""
        X = self.encoder.transform(self._feature_columns())
        return X if issparse(X) else np.asarray(X)

    @property
    def features(self) -> Any:
        """The same, with the names that the estimator expects if it was fitted on a DataFrame."""
        names = getattr(self.estimator, "feature_names_in_", None)
        return self.encoded if names is None else pd.DataFrame(dense(self.encoded), columns=names)

    @cached_property
    def embedding(self) -> np.ndarray:
        return np.asarray(dense(self.estimator.transform(self.features)))

    @property
    def has_labels(self) -> bool:
        """Whether the user pointed to any."""
        return bool(self.roles.labels or self.table.labels_in)

    def count_empty(self) -> Counter[str]:
        return self.encoder.count_empty(self._feature_columns())

    def read_labels(self, target: Target, skip_empty: bool | None = None) -> Target:
        """Set ``y``, and return the target with any labels that were new to it."""
        if skip_empty is None:
            skip_empty = self.roles.fill_missing or self.schema.fill_missing
        decimal = self.encoder.decimal_
        kept, y, target = target.read(self.table, self.roles.labels, skip_empty, decimal)
        self.keep(kept)
        self.y = y
        return target

    def read_weights(self, name: str | None) -> None:
        """Set ``weights``. Rows of weight 0 are absent."""
        if name is not None:
            self.weights = read_weights(self.table, name, self.encoder.decimal_)
            self.keep(np.flatnonzero(self.weights))

    def drop_blank(self) -> None:
        """Leave out, with a warning, rows whose every cell is empty."""
        if (blank := self.table.blank_rows()).any():
            warn_of_blank_rows(self.table.source, self.table.rows[blank].tolist())
            self.keep(np.flatnonzero(~blank))

    def groups(self) -> np.ndarray | None:
        return None if self.roles.group is None else read_groups(self.table, self.roles.group)

    def keep(self, rows: np.ndarray) -> None:
        """Only these sorted rows."""
        if len(rows) < len(self):
            self.table = self.table.take(rows)
            for name in ("ids", "y", "weights", "encoded", "embedding"):
                if (values := vars(self).get(name)) is not None:
                    setattr(self, name, values[rows])

    def _feature_columns(self) -> Table:
        table, schema, roles = self.table, self.schema, self.roles
        names = (*(roles.labels or schema.target.columns), schema.group, schema.weight)
        others = [*names, roles.group, roles.weight, self.id, *table.labels_in]
        if self.y is not None and table.matrix is None and not table.labels_in:
            others += resolve(table, roles.labels)
        return table.set_aside([*others, *resolve(table, roles.ignore)])


def _expected(steps: Pipeline, schema: Schema) -> list[str]:
    names = [column.name for column in steps[0].columns_]
    return [*names, schema.id] if schema.id else names


def _label_columns(y: Any, target: Target) -> dict[str, np.ndarray]:
    if isinstance(y, pd.DataFrame):
        if y.shape[1] > 1 and not isinstance(y.columns, pd.RangeIndex):
            return as_table(y.reset_index(drop=True)).columns
        y = y.squeeze(axis=1).to_numpy()
    cells = [sorted(cell) if isinstance(cell, set | frozenset) else cell for cell in dense(y)]
    frame = pd.DataFrame({"(y)": pd.Series(cells, dtype=object)})  # a feature may be called y
    if target.names and all(_is_row(cell, len(target.names)) for cell in cells):
        frame = pd.DataFrame(np.array(cells), columns=target.names)
    return as_table(frame).columns


def _is_row(cell: Any, width: int) -> bool:
    """Whether it has a number for each label, and is not a list of labels."""
    return isinstance(cell, LISTS) and len(cell) == width and np.asarray(cell).dtype.kind in "biuf"

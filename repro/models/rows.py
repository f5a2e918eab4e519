"""New rows, as a model sees them."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from repro.files.label_files import read_rows
from repro.files.read import read_pieces
from repro.files.roles import Roles, resolve
from repro.files.table import Table
from repro.files.targets import Target, read_groups, read_weights
from repro.models.model import Model


class Rows:
    """Whatever drops rows comes before the features: ``read_labels`` and ``read_weights``."""

    y: Any = None
    weights: np.ndarray | None = None

    def __init__(self, model: Model, table: Table, roles: Roles) -> None:
        self.model, self.table, self.roles = model, table, roles
        self.fill_missing = roles.fill_missing or model.preprocessing.fill_missing
        if note := table.encoding_note():
            warnings.warn(f"{table.source} was {note}", stacklevel=2)
        self.id = table.find(model.id) if roles.id is None else table.require(roles.id)
        self.ids = table.names_of_rows(self.id)

    @classmethod
    def read(cls, model: Model, path: str | os.PathLike[str], roles: Roles) -> "Rows":
        return cls(model, read_rows(path, roles, _expected(model)), roles)

    @classmethod
    def pieces(cls, model: Model, path: str, roles: Roles) -> Iterator["Rows"]:
        if roles.label_file:
            yield cls.read(model, path, roles)
            return
        for table in read_pieces(path, [*roles.names(), *_expected(model)], roles.options):
            yield cls(model, table, roles)

    @cached_property
    def features(self) -> Any:
        table, model, roles = self.table, self.model, self.roles
        names = (*(roles.labels or model.target.columns), model.group, model.weight)
        others = [*map(table.find, (*names, roles.group, roles.weight)), self.id, *table.labels_in]
        if self.y is not None and table.matrix is None and not table.labels_in:
            others += resolve(table, roles.labels)
        steps = replace(model.preprocessing, fill_missing=self.fill_missing)
        raw = steps.extract(table, [*others, *resolve(table, roles.ignore)])
        if steps.medians is None and np.isnan(raw.max()):
            warnings.warn(
                f"{table.source}: filled in 0, since the model has no training medians",
                stacklevel=2,
            )
        X = steps.finish(raw)
        if (known := getattr(model.estimator, "feature_names_in_", None)) is None:
            return X
        return pd.DataFrame(X if isinstance(X, np.ndarray) else X.toarray(), columns=known)

    @cached_property
    def embedding(self) -> np.ndarray:
        estimator = self.model.estimator
        if not hasattr(estimator, "transform"):
            raise ValueError(f"a {type(estimator).__name__} model has no embedding")
        embedding = estimator.transform(self.features)
        return embedding.toarray() if hasattr(embedding, "toarray") else np.asarray(embedding)

    @property
    def has_labels(self) -> bool:
        """Whether the user pointed to any."""
        return bool(self.roles.labels or self.table.labels_in)

    def read_labels(self, target: Target, skip_empty: bool | None = None) -> Target:
        """Set ``y``, and return the target with any labels that were new to it."""
        skip_empty = self.fill_missing if skip_empty is None else skip_empty
        decimal = self.model.preprocessing.decimal
        kept, y, target = target.read(self.table, self.roles.labels, skip_empty, decimal)
        self._keep(kept)
        self.y = y
        return target

    def read_weights(self, name: str | None) -> None:
        """Set ``weights``. Rows of weight 0 are absent."""
        if name is not None:
            self.weights = read_weights(self.table, name, self.model.preprocessing.decimal)
            self._keep(np.flatnonzero(self.weights))

    def groups(self) -> np.ndarray | None:
        """From the column that was asked for, or else the model's if these rows have it."""
        name = self.roles.group or self.table.find(self.model.group)
        return None if name is None else read_groups(self.table, name)

    def _keep(self, rows: np.ndarray) -> None:
        if len(rows) < len(self.ids):
            self.table, self.ids = self.table.take(rows), self.ids[rows]
            self.weights = None if self.weights is None else self.weights[rows]


def _expected(model: Model) -> list[str]:
    names = [column.name for column in model.preprocessing.columns]
    return [*names, model.id] if model.id else names

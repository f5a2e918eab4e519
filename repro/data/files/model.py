"""An estimator together with what it takes to apply it to a user's file."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from repro.core.gallery import Gallery
from repro.data.dataset import DataError
from repro.data.files.categories import label_column, labelled_rows
from repro.data.files.columns import Column
from repro.data.files.preprocessing import Preprocessing
from repro.data.files.read import read_table
from repro.data.files.training import Roles, TrainingRows, resolve
from repro.persistence.model_file import ModelFileError, read_model, write_model


@dataclass(frozen=True)
class Model:
    estimator: Any
    preprocessing: Preprocessing
    gallery: Gallery | None = None
    label: str | None = None  # the names of the training file's columns
    id: str | None = None

    @classmethod
    def fit(cls, estimator: Any, rows: TrainingRows, standardize: bool | None) -> "Model":
        preprocessing = rows.preprocessing.learn(rows.raw, standardize)
        X = preprocessing.finish(rows.raw)
        embedding = estimator.fit(X, rows.y).transform(X)
        gallery = Gallery(embedding, _compact(rows.y), _compact(rows.ids))
        return cls(estimator, preprocessing, gallery, rows.label, rows.id)

    def write(self, path: str) -> None:
        steps = self.preprocessing
        encoded = any(column.kind != "number" for column in steps.columns)
        extras = {
            "preprocessing": steps.to_state(),
            "changes_input": encoded or steps.scale is not None,
            "gallery": self.gallery and vars(self.gallery),
            "label": self.label,
            "id": self.id,
        }
        write_model(self.estimator, path, extras)

    @classmethod
    def read(cls, path: str) -> "Model":
        """A file from ``repro.save`` has no extras: its columns go in as they are."""
        try:
            estimator, extras = read_model(path)
        except OSError as error:
            raise ModelFileError(f"cannot read {path}: {error.strerror}") from None
        try:
            if not extras:
                columns = tuple(map(Column, getattr(estimator, "feature_names_in_", ())))
                return cls(estimator, Preprocessing(estimator.n_features_in_, columns))
            preprocessing = Preprocessing.from_state(extras["preprocessing"])
            gallery = Gallery(**extras["gallery"])
            names = extras["label"], extras["id"]
            arrays = gallery.embedding.ndim == 2 and gallery.ids.ndim == 1
            if not arrays or not all(isinstance(name, str | None) for name in names):
                raise ValueError("its gallery or its column names are of the wrong kind")
            return cls(estimator, preprocessing, gallery, *names)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelFileError(f"{path} is damaged ({error})") from error


def _compact(values: np.ndarray) -> np.ndarray:
    """Text as an array of its own keeps the header short, but pads each entry to the longest."""
    if values.dtype.kind not in "OU":
        return values
    lengths = np.array([len(value) for value in values.tolist()])
    return values.astype(str if lengths.max() <= 4 * lengths.mean() + 16 else object)


class Rows:
    """A file, as a model sees it."""

    def __init__(self, model: Model, path: str, roles: Roles) -> None:
        self.model, self.roles = model, roles
        steps = model.preprocessing
        self.fill_missing = roles.fill_missing or steps.fill_missing
        expected = [*roles.names(), *(column.name for column in steps.columns)]
        self.table = table = read_table(path, expected, roles.options)
        if note := table.encoding_note():
            warnings.warn(f"{table.source} was {note}", stacklevel=2)
        self.id = table.find(model.id) if roles.id is None else table.require(roles.id)
        self.ids = np.arange(1, len(table) + 1) if self.id is None else table.text(self.id)

    def label_name(self) -> str:
        usual = self.model.label
        if self.table.matrix is not None:
            usual = self.table.find(usual)
        return label_column(self.table, self.roles.label or usual)

    @cached_property
    def features(self) -> Any:
        table, model = self.table, self.model
        label = table.find(self.roles.label or model.label)
        ignored = resolve(table, self.roles.ignore)
        steps = replace(model.preprocessing, fill_missing=self.fill_missing)
        raw = steps.extract(table, [label, self.id, *ignored])
        if steps.medians is None and np.isnan(raw.max()):
            warnings.warn(
                f"{table.source}: filled in 0, since the model has no training medians",
                stacklevel=2,
            )
        X = steps.finish(raw)
        if (names := getattr(model.estimator, "feature_names_in_", None)) is None:
            return X
        return pd.DataFrame(X if isinstance(X, np.ndarray) else X.toarray(), columns=names)

    @cached_property
    def embedding(self) -> np.ndarray:
        estimator = self.model.estimator
        if not hasattr(estimator, "transform"):
            raise ValueError(f"a {type(estimator).__name__} model has no embedding")
        embedding = estimator.transform(self.features)
        return embedding.toarray() if hasattr(embedding, "toarray") else np.asarray(embedding)

    def labels(self) -> np.ndarray:
        """The labels as text. Rows without one are dropped, so call this before the features."""
        labelled, labels = labelled_rows(self.table, self.label_name(), self.fill_missing)
        self.ids = self.ids[np.isin(self.table.rows, labelled.rows)]
        self.table = labelled
        return labels

    def as_gallery(self) -> Gallery:
        """With labels only if every row has one."""
        try:
            labels = self.table.text(self.label_name())
        except DataError:
            return Gallery(self.embedding, None, self.ids)
        return Gallery(self.embedding, labels if all(labels) else None, self.ids)

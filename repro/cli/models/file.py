"""An estimator together with what the commands need to apply it to a file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from repro.data.files.columns import Column
from repro.data.files.preprocessing import Preprocessing
from repro.persistence.model_file import ModelFileError, read_model, write_model


@dataclass(frozen=True)
class Gallery:
    """The rows that are searched. These fields are part of the format of saved models."""

    embedding: np.ndarray
    labels: np.ndarray | None
    ids: np.ndarray

    def __post_init__(self) -> None:
        if any(len(each) != len(self.ids) for each in vars(self).values() if each is not None):
            raise ValueError("the gallery's arrays differ in length")


@dataclass(frozen=True)
class Model:
    estimator: Any
    preprocessing: Preprocessing
    gallery: Gallery | None = None
    label: str | None = None  # the names of the training file's columns
    id: str | None = None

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
            return cls(estimator, preprocessing, gallery, extras["label"], extras["id"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelFileError(f"{path} is damaged ({error})") from error

"""An estimator together with what it takes to apply it to a user's file."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from repro.core.gallery import Gallery
from repro.files.columns import Column
from repro.files.preprocessing import Preprocessing
from repro.files.targets import Target
from repro.files.training import TrainingRows
from repro.models.model_file import ModelFileError, read_model, write_model

if TYPE_CHECKING:
    from repro.models.pipeline import ModelPipeline


@dataclass(frozen=True)
class Model:
    estimator: Any
    preprocessing: Preprocessing
    gallery: Gallery | None = None
    target: Target = field(default_factory=Target)
    id: str | None = None  # the names of the training file's columns
    group: str | None = None
    weight: str | None = None
    groups: tuple[str, ...] = ()  # that the gallery's rows belong to

    @classmethod
    def fit(cls, estimator: Any, rows: TrainingRows, standardize: bool | None) -> "Model":
        preprocessing, known = rows.preprocessing.learn(rows.raw, standardize), rows.supervision
        X = preprocessing.finish(rows.raw)
        embedding = known.fit(estimator, X).transform(X)
        gallery = Gallery(embedding, compact(rows.y), compact(rows.ids))
        names = rows.roles.id, rows.roles.group, rows.roles.weight
        groups = () if known.groups is None else tuple(sorted(set(known.groups)))
        return cls(estimator, preprocessing, gallery, rows.target, *names, groups)

    @property
    def has_own_rule(self) -> bool:
        return is_classifier(self.estimator) or is_regressor(self.estimator)

    @property
    def can_answer(self) -> bool:
        """By its own rule, or by a vote among labelled rows."""
        return self.has_own_rule or (self.gallery is not None and self.gallery.labels is not None)

    @property
    def metric(self) -> Any:
        """The estimator, or the metric inside a classifier or regressor."""
        return getattr(self.estimator, "metric_", self.estimator)

    def contents(self) -> str:
        """What the gallery holds, in words."""
        if self.gallery is None:
            return "no rows"
        rows, labels = f"{len(self.gallery.ids):,} rows", self.gallery.labels
        return rows if labels is None else f"{rows} and {self.target.counted(labels)}"

    def pipeline(self) -> "ModelPipeline":
        from repro.models.pipeline import ModelPipeline

        return ModelPipeline(self)

    def importances(self) -> np.ndarray:
        """Of the user's columns: a column of categories has the sum of its values'."""
        return self.preprocessing.by_column(self.metric.feature_importances_)

    def write(self, path: str | os.PathLike[str]) -> None:
        steps = self.preprocessing
        encoded = any(column.kind != "number" for column in steps.columns)
        extras = {
            "preprocessing": steps.to_state(),
            "changes_input": encoded or steps.scale is not None,
            "gallery": self.gallery and vars(self.gallery),
            "label": next(iter(self.target.columns), None),
            "target": vars(self.target),
            **{name: getattr(self, name) for name in ("id", "group", "weight", "groups")},
        }
        write_model(self.estimator, path, extras)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Model":
        """A file from ``repro.save`` has no extras: its columns go in as they are."""
        try:
            estimator, extras = read_model(path)
        except OSError as error:
            raise ModelFileError(f"cannot read {path}: {error.strerror}") from None
        if not hasattr(estimator, "n_features_in_"):
            raise ValueError(f"{path} is a {type(estimator).__name__}, which takes no rows")
        try:
            return cls._with_extras(estimator, extras) if extras else cls._bare(estimator)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelFileError(f"{path} is damaged ({error})") from error

    @classmethod
    def _with_extras(cls, estimator: Any, extras: dict[str, Any]) -> "Model":
        """Format 1 had only classes, in the column ``label``, and neither groups nor weights."""
        preprocessing = Preprocessing.from_state(extras["preprocessing"])
        target = Target(**extras.get("target", {"columns": (extras["label"],)}))
        names, groups = (
            [extras["id"], extras.get("group"), extras.get("weight")],
            extras.get("groups", ()),
        )
        if not all(isinstance(name, str | None) for name in (*names, *groups)):
            raise ValueError("its column names are of the wrong kind")
        gallery = None if extras["gallery"] is None else Gallery(**extras["gallery"])
        if gallery and (gallery.embedding.ndim, gallery.ids.ndim) != (2, 1):
            raise ValueError("its gallery is of the wrong kind")
        labels = gallery.labels if gallery else None
        if labels is not None and labels[0:1].size != (len(target.names) or 1):
            raise ValueError("its labels are not as many as their names")
        return cls(
            estimator, preprocessing, gallery, target, names[0], names[1], names[2], (*groups,)
        )

    @classmethod
    def _bare(cls, estimator: Any) -> "Model":
        columns = tuple(map(Column, getattr(estimator, "feature_names_in_", ())))
        steps = Preprocessing(estimator.n_features_in_, columns)
        kind = getattr(getattr(estimator, "metric_", estimator), "target_", None)
        kind = kind if kind in ("multilabel", "continuous") else "classes"
        if not hasattr(estimator, "indices_"):
            return cls(estimator, steps, None, Target(kind))
        count = 0 if kind == "classes" else estimator.rule_.known.labels.shape[1]
        gallery = Gallery(estimator.embedding_, None, estimator.indices_ + 1)
        return cls(estimator, steps, gallery, Target(kind, (), tuple(map(str, range(count)))))


def compact(values: Any) -> Any:
    """Text as an array of its own keeps the header short, but pads each entry to the longest."""
    if values is None or values.dtype.kind not in "OU":
        return values
    lengths = np.array([len(value) for value in values.tolist()])
    return values.astype(str if lengths.max() <= 4 * lengths.mean() + 16 else object)

"""The work of ``repro transform``, ``predict``, ``neighbors`` and ``evaluate``."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from repro.cli.models.file import Gallery, Model
from repro.cli.models.options import same_file
from repro.core import metrics
from repro.data.files.categories import label_column, labelled_rows, positions_in
from repro.data.files.read import read_table
from repro.data.files.table import as_text, listing
from repro.data.files.training import Roles, resolve

Columns = list[tuple[str, np.ndarray]]

VOTERS = 5
NEIGHBORS = 10


class Rows:
    """A file, as a model sees it."""

    def __init__(self, model: Model, path: str, roles: Roles) -> None:
        self.model, self.roles = model, roles
        steps = model.preprocessing
        self.fill_missing = roles.fill_missing or steps.fill_missing
        expected = [*roles.names(), *(column.name for column in steps.columns)]
        self.table = table = read_table(path, expected, roles.options)
        self.id = table.find(model.id) if roles.id is None else table.require(roles.id)
        self.ids = np.arange(1, len(table) + 1) if self.id is None else table.text(self.id)

    def id_columns(self) -> Columns:
        return [] if self.id is None else [(self.id, self.ids)]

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
        X = steps.finish(steps.extract(table, [label, self.id, *ignored]))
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

    def has_labels(self) -> bool:
        try:
            return bool((self.table.text(self.label_name()) != "").all())
        except ValueError:
            return False


class Queries(Rows):
    """A file whose rows search a gallery: the training rows, another file's, or each other."""

    def __init__(self, model_path: str, path: str, roles: Roles, gallery: str | None) -> None:
        super().__init__(Model.read(model_path), path, roles)
        self.gallery_path = gallery
        unaided = gallery is None and self.model.gallery is None
        self.among_themselves = unaided or same_file(path, gallery)
        self.own_rule = gallery is None and is_classifier(self.model.estimator)

    @cached_property
    def gallery(self) -> Gallery:
        rows: Rows = self
        if not self.among_themselves:
            if self.gallery_path is None and self.model.gallery is not None:
                return self.model.gallery
            rows = Rows(self.model, str(self.gallery_path), self.roles)
        labels = rows.table.text(rows.label_name()) if rows.has_labels() else None
        return Gallery(rows.embedding, labels, rows.ids)

    def gallery_labels(self) -> np.ndarray:
        if self.gallery.labels is None:
            raise ValueError(
                "every row of the gallery needs a label; name their column with --label"
            )
        return self.gallery.labels

    def usable_k(self, asked: int | None, default: int) -> int:
        available = len(self.gallery.ids) - self.among_themselves
        if (asked or 1) > available:
            raise ValueError(f"cannot find {asked or 1} neighbours among {available} other rows")
        return asked or min(default, available)

    def nearest(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        searched = None if self.among_themselves else self.gallery.embedding
        return metrics.nearest(self.embedding, searched, k=k)

    def vote(self, k: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The classes, the classes of each row's voters, and the winners. The nearer wins ties."""
        classes, codes = np.unique(self.gallery_labels(), return_inverse=True)
        votes = codes[self.nearest(self.usable_k(k, VOTERS))[1]]
        support = np.column_stack([(votes == voter[:, None]).sum(axis=1) for voter in votes.T])
        return classes, votes, classes[votes[np.arange(len(votes)), support.argmax(axis=1)]]


def prediction_columns(queries: Queries, k: int | None, probabilities: bool) -> Columns:
    estimator = queries.model.estimator
    if queries.own_rule:
        if k is not None:
            raise ValueError(f"a {type(estimator).__name__} model has its own rule and takes no -k")
        if probabilities and not hasattr(estimator, "predict_proba"):
            raise ValueError(f"a {type(estimator).__name__} model gives no probabilities")
        classes, winners = estimator.classes_, estimator.predict(queries.features)
        shares = estimator.predict_proba(queries.features).T if probabilities else []
    elif queries.model.gallery is None and queries.gallery_path is None:
        raise ValueError(
            "this model was saved from Python, without labelled rows to vote; "
            "pass them as --gallery FILE --label COLUMN"
        )
    else:
        classes, votes, winners = queries.vote(k)
        shares = [(votes == c).mean(axis=1) for c in range(len(classes)) if probabilities]
    extra = [(f"p({name})", share) for name, share in zip(classes, shares, strict=False)]
    return [*queries.id_columns(), ("prediction", winners), *extra]


def neighbor_columns(queries: Queries, k: int | None) -> Columns:
    k = queries.usable_k(k, NEIGHBORS)
    distances, indices = queries.nearest(k)
    gallery, found = queries.gallery, indices.ravel()
    return [
        (queries.id or "row", np.repeat(queries.ids, k)),
        ("rank", np.tile(np.arange(1, k + 1), len(indices))),
        ("neighbor", gallery.ids[found]),
        *([] if gallery.labels is None else [("label", gallery.labels[found])]),
        ("distance", distances.ravel()),
    ]


def score_columns(queries: Queries, k: int | None) -> Columns:
    labels, estimator = queries.labels(), queries.model.estimator
    if queries.own_rule:
        classes, winners = estimator.classes_, estimator.predict(queries.features)
    else:
        classes, _, winners = queries.vote(None)
    truth = _codes(classes, labels)
    if (truth < 0).any():
        warnings.warn(
            f"{(truth < 0).sum()} rows count as errors, since no searched row has their class "
            f"({listing(sorted(set(labels[truth < 0])))}); to search among the file's own rows, "
            "pass it as --gallery too",
            stacklevel=2,
        )
    scores = {"accuracy": np.mean(_codes(classes, winners) == truth)}
    if hasattr(estimator, "transform"):
        scores |= _retrieval_scores(queries, labels, queries.usable_k(k, NEIGHBORS))
    values = np.round(list(scores.values()), 6)
    return [("metric", np.array(list(scores))), ("value", values)]


def _codes(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    known, given = ([as_text(label) for label in each.tolist()] for each in (classes, labels))
    return positions_in(known, np.array(given, dtype=object))


def _retrieval_scores(queries: Queries, labels: np.ndarray, k: int) -> dict[str, float]:
    classes, codes = np.unique(queries.gallery_labels(), return_inverse=True)
    searched = (None, None) if queries.among_themselves else (queries.gallery.embedding, codes)
    arguments = (queries.embedding, _codes(classes, labels), searched[0], searched[1])
    return {
        f"precision@{k}": metrics.precision_at_k(*arguments, k=k),
        f"recall@{k}": metrics.recall_at_k(*arguments, k=k),
        "map@r": metrics.map_at_r(*arguments),
    }

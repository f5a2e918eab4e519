"""The work of ``repro transform``, ``predict``, ``neighbors`` and ``evaluate``."""

import warnings
from functools import cached_property

import numpy as np
from sklearn.base import is_classifier

from repro.cli.models.options import same_file
from repro.core.gallery import Gallery, accuracy, vote, vote_shares
from repro.data.files.categories import positions_in
from repro.data.files.model import Model, Rows
from repro.data.files.table import as_text, listing
from repro.data.files.training import Roles

Columns = list[tuple[str, np.ndarray]]

VOTERS = 5
NEIGHBORS = 10


class Queries(Rows):
    """A file whose rows search a gallery: the training rows, another file's, or each other."""

    def __init__(self, model_path: str, path: str, roles: Roles, gallery: str | None) -> None:
        super().__init__(Model.read(model_path), path, roles)
        self.gallery_path = gallery
        unaided = gallery is None and self.model.gallery is None
        self.among_themselves = unaided or same_file(path, gallery)
        self.own_rule = gallery is None and is_classifier(self.model.estimator)

    def id_columns(self) -> Columns:
        return [] if self.id is None else [(self.id, self.ids)]

    @cached_property
    def gallery(self) -> Gallery:
        rows: Rows = self
        if not self.among_themselves:
            if self.gallery_path is None and self.model.gallery is not None:
                return self.model.gallery
            rows = Rows(self.model, str(self.gallery_path), self.roles)
        labels = rows.table.text(rows.label_name()) if rows.has_labels() else None
        return Gallery(rows.embedding, labels, rows.ids)

    def classes(self) -> np.ndarray:
        if self.gallery.labels is None:
            raise ValueError(
                "every row of the gallery needs a label; name their column with --label"
            )
        return self.gallery.classes()[0]

    def usable_k(self, asked: int | None, default: int) -> int:
        available = len(self.gallery.ids) - self.among_themselves
        if (asked or 1) > available:
            raise ValueError(f"cannot find {asked or 1} neighbours among {available} other rows")
        return asked or min(default, available)

    def searching(self) -> np.ndarray | None:
        return None if self.among_themselves else self.embedding

    def voters(self, k: int | None) -> np.ndarray:
        return self.gallery.voters(self.searching(), self.usable_k(k, VOTERS))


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
        classes, voters = queries.classes(), queries.voters(k)
        winners = classes[vote(voters)]
        shares = vote_shares(voters, len(classes)).T if probabilities else []
    extra = [(f"p({name})", share) for name, share in zip(classes, shares, strict=False)]
    return [*queries.id_columns(), ("prediction", winners), *extra]


def neighbor_columns(queries: Queries, k: int | None) -> Columns:
    k = queries.usable_k(k, NEIGHBORS)
    distances, indices = queries.gallery.nearest(queries.searching(), k)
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
        classes = queries.classes()
        winners = classes[vote(queries.voters(None))]
    truth = _codes(classes, labels)
    if (truth < 0).any():
        warnings.warn(
            f"{(truth < 0).sum()} rows count as errors, since no searched row has their class "
            f"({listing(sorted(set(labels[truth < 0])))}); to search among the file's own rows, "
            "pass it as --gallery too",
            stacklevel=2,
        )
    scores = {"accuracy": accuracy(_codes(classes, winners), truth)}
    if hasattr(estimator, "transform"):
        k, truth = queries.usable_k(k, NEIGHBORS), _codes(queries.classes(), labels)
        scores |= queries.gallery.scores(queries.searching(), truth, k)
    values = np.round(list(scores.values()), 6)
    return [("metric", np.array(list(scores))), ("value", values)]


def _codes(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    known, given = ([as_text(label) for label in each.tolist()] for each in (classes, labels))
    return positions_in(known, np.array(given, dtype=object))

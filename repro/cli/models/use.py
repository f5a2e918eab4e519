"""The work of ``repro transform``, ``predict``, ``neighbors`` and ``evaluate``."""

import warnings
from collections.abc import Sequence
from functools import cached_property

import click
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
    """A file whose rows search a gallery: the training rows, other files', or each other."""

    def __init__(self, model_path: str, path: str, roles: Roles, galleries: Sequence[str]) -> None:
        super().__init__(Model.read(model_path), path, roles)
        self.own_rule = not galleries and is_classifier(self.model.estimator)
        self.searched: dict[str, Rows] = {}  # by file name; empty for the training rows
        self.unaided = not galleries and self.model.gallery is None
        self.among_themselves = self.unaided or any(same_file(path, each) for each in galleries)
        if self.among_themselves:
            self.searched[path] = self
        for each in galleries:
            if not any(same_file(each, other) for other in self.searched):
                self.searched[each] = Rows(self.model, each, roles)

    def id_columns(self) -> Columns:
        return [] if self.id is None else [(self.id, self.ids)]

    def classes(self) -> np.ndarray:
        """The gallery's. Rows without a label may be dropped, so call this before the gallery."""
        for rows in self.searched.values():
            rows.labels()
        return self.gallery.classes()[0]

    @cached_property
    def gallery(self) -> Gallery:
        if not self.searched and self.model.gallery is not None:
            return self.model.gallery
        return Gallery.joined([rows.as_gallery() for rows in self.searched.values()])

    def usable_k(self, asked: int | None, default: int) -> int:
        available = len(self.gallery.ids) - self.among_themselves
        if (asked or 1) > available:
            raise ValueError(f"cannot find {asked or 1} neighbours among {available} other rows")
        return asked or min(default, available)

    def voters(self, k: int | None) -> np.ndarray:
        k = self.usable_k(k, VOTERS)
        return self.gallery.voters(self.embedding, k, self.among_themselves)


def prediction_columns(queries: Queries, k: int | None, probabilities: bool) -> Columns:
    estimator = queries.model.estimator
    if queries.own_rule:
        if k is not None:
            raise ValueError(f"a {type(estimator).__name__} model has its own rule and takes no -k")
        if probabilities and not hasattr(estimator, "predict_proba"):
            raise ValueError(f"a {type(estimator).__name__} model gives no probabilities")
        classes, winners = estimator.classes_, estimator.predict(queries.features)
        shares = estimator.predict_proba(queries.features).T if probabilities else []
    elif queries.unaided:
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
    k, gallery = queries.usable_k(k, NEIGHBORS), queries.gallery
    distances, indices = gallery.nearest(queries.embedding, k, queries.among_themselves)
    found, files = indices.ravel(), []
    if len(queries.searched) > 1:  # their rows may have the same ids
        names = np.array([click.format_filename(name) for name in queries.searched], dtype=object)
        sizes = [len(rows.ids) for rows in queries.searched.values()]
        files = [("gallery", np.repeat(names, sizes)[found])]
    return [
        (queries.id or "row", np.repeat(queries.ids, k)),
        ("rank", np.tile(np.arange(1, k + 1), len(indices))),
        *files,
        ("neighbor", gallery.ids[found]),
        *([] if gallery.labels is None else [("label", gallery.labels[found])]),
        ("distance", distances.ravel()),
    ]


def score_columns(queries: Queries, k: int | None) -> Columns:
    labels, estimator, own = queries.labels(), queries.model.estimator, queries.among_themselves
    searches = hasattr(estimator, "transform")
    if queries.own_rule:
        classes, winners = estimator.classes_, estimator.predict(queries.features)
    else:
        classes = queries.classes()
        winners = classes[vote(queries.voters(None))]
    truth = _codes(classes, labels)
    scores = {"accuracy": accuracy(_codes(classes, winners), truth)}
    if queries.own_rule and (own or not searches):
        _warn_of_errors(labels[truth < 0], "in the accuracy, since the model lacks their class")
    if searches:
        truth, k = _codes(queries.classes(), labels), queries.usable_k(k, NEIGHBORS)
        lost = labels[~queries.gallery.findable(truth, own)]
        where = "in the searches" if queries.own_rule and own else "in every score"
        advice = "" if own else "; to search among the file's own rows, pass it as --gallery too"
        _warn_of_errors(lost, f"{where}, since no searched row has their class", advice)
        scores |= queries.gallery.scores(queries.embedding, truth, k, own)
    values = np.round(list(scores.values()), 6)
    return [("metric", np.array(list(scores))), ("value", values)]


def _warn_of_errors(labels: np.ndarray, reason: str, advice: str = "") -> None:
    if len(labels):
        classes = listing(sorted(set(labels)))
        warnings.warn(
            f"{len(labels)} rows count as errors {reason} ({classes}){advice}", stacklevel=2
        )


def _codes(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    known, given = ([as_text(label) for label in each.tolist()] for each in (classes, labels))
    return positions_in(known, np.array(given, dtype=object))

"""Giving a model more rows to search and to answer from, without fitting again."""

import warnings
from dataclasses import replace

import numpy as np

from repro.core.errors import DataError
from repro.core.gallery import Gallery
from repro.files.categories import are_integers, class_codes
from repro.files.table import as_text, listing
from repro.models.model import Model, compact
from repro.models.rows import Rows


def extended(model: Model, rows: Rows) -> Model:
    """The model with these rows in its gallery. An estimator with ``add`` is itself changed."""
    estimator, old, target = model.estimator, model.gallery, model.target
    if model.has_own_rule and not hasattr(estimator, "add"):
        raise ValueError(
            f"a {type(estimator).__name__} model cannot take more rows; fit it again, "
            "or use --method classifier"
        )
    rows.read_weights(rows.roles.weight or rows.table.find(model.weight))
    y = labels = None
    if model.can_answer or (not old and rows.has_labels):
        target = rows.read_labels(target)
        y, labels = _joined_labels(replace(model, target=target), rows.y)
    embedding, ids, groups = rows.embedding, rows.ids, rows.groups()
    if old:
        embedding = np.concatenate([old.embedding, embedding.astype(old.embedding.dtype)])
        ids = _joined_ids(old.ids, rows)
    if model.has_own_rule:
        estimator.add(rows.features, y, sample_weight=rows.weights)
    if groups is not None:
        model = replace(model, groups=tuple(sorted({*model.groups, *groups})))
    gallery = Gallery(embedding, labels, compact(ids))
    return replace(model, gallery=gallery, target=target, id=model.id or rows.id)


def _joined_labels(model: Model, y: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The new labels as the model spells its own, and those of the whole gallery if it has any."""
    if model.gallery is None:
        return y, compact(y)
    earlier, classes = model.gallery.labels, model.target.kind == "classes"
    if earlier is None:  # a classifier or regressor from Python keeps them to itself
        return _of_one_kind(model.estimator.classes_, y, fixed=True)[1] if classes else y, None
    if classes:
        earlier, y = _of_one_kind(earlier, y, fixed=model.has_own_rule)
    return y, compact(np.concatenate([model.target.widened(earlier), y]))


def _of_one_kind(earlier: np.ndarray, y: np.ndarray, fixed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Both, with a known class spelt as it was. ``fixed`` classes cannot become text."""
    classes = np.unique(earlier)
    codes = class_codes(classes, y)
    new = set(y[codes < 0])
    y = np.where(codes < 0, y, classes.astype(object)[codes])
    if isinstance(classes[0], str):
        return earlier.astype(object), y
    if not new or (classes.dtype.kind in "iuf" and are_integers(new)):
        return earlier, y.astype(np.int64 if new else classes.dtype)
    if fixed:
        raise DataError(f"the model's classes are not text, as {listing(sorted(new))} would be")
    return np.frompyfunc(as_text, 1, 1)(earlier), np.frompyfunc(as_text, 1, 1)(y)


def _joined_ids(earlier: np.ndarray, rows: Rows) -> np.ndarray:
    """Rows without an id are numbered on from the earlier ones."""
    if rows.id is None and earlier.dtype.kind in "iu":
        return np.concatenate([earlier, rows.ids + earlier.max()])
    names = [*map(str, earlier.tolist())]
    more = [*map(str, (rows.ids if rows.id else rows.ids + len(earlier)).tolist())]
    if twice := sorted(set(names) & set(more)):
        warnings.warn(f"the model already had rows named {listing(twice)}", stacklevel=2)
    return np.array([*names, *more], dtype=object)

"""What ``repro fit`` does: ``make_pipeline(TableEncoder(), estimator).fit``, and a gallery."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from repro.core.gallery import Gallery
from repro.files.training import Supervision, TrainingRows
from repro.models.adding import compact
from repro.models.pipeline import ModelPipeline
from repro.models.rows import Schema
from repro.models.search import has_own_rule
from repro.models.seen import joint_digests, row_digests

_PICTURED = 1000
_DIRECTIONS = 30
_MOST_KEPT = 2**22  # values


def fit_pipeline(encoder: Any, estimator: Any, X: Any, rows: TrainingRows) -> ModelPipeline:
    """``X`` is the encoder's ``fit_transform`` of the rows."""
    known, roles = rows.supervision, rows.roles
    held_out = fit_estimator(estimator, X, known)

    model = ModelPipeline(make_pipeline(encoder, estimator).steps)
    model.schema = Schema(rows.target, roles.id, roles.group, roles.weight, roles.fill_missing)
    # A classifier or regressor has this array already, and a file then holds it once.
    embedding = estimator.embedding_ if hasattr(estimator, "indices_") else estimator.transform(X)
    model.gallery = Gallery(embedding, compact(rows.y), compact(rows.ids))
    model.digests = row_digests(X)
    if known.relations is not None:
        model.pair_digests = joint_digests(model.digests, known.relations.indices)
        if known.y is None:  # the fit learned nothing of the rows that no pair names
            model.digests[~np.isin(np.arange(len(rows.ids)), known.relations.indices)] = 1
    # Only a metric that holds its rows anyway keeps them for `add`, and only if they are few.
    holds_rows = getattr(estimator, "representation_", None) == "rtr" and estimator.gamma_
    if holds_rows and known.y is not None and not has_own_rule(estimator) and X.size <= _MOST_KEPT:
        model.fitted = X
    # A fit that had nothing to choose gives its fitted places, which flatter it if it learned.
    learned = getattr(estimator, "stages_", None) != ()
    if held_out is not None and not (learned and np.allclose(held_out, embedding, atol=1e-3)):
        model.held_out_places = _sample(held_out)
    return model


def fit_estimator(estimator: Any, X: Any, known: Supervision) -> np.ndarray | None:
    """Groups and weights go to estimators that take them. Returns ``fit_transform``'s rows."""
    given = {"groups": known.groups, "sample_weight": known.weights}

    def taken(fit: Any) -> dict[str, Any]:
        return {n: given[n] for n in signature(fit).parameters if given.get(n) is not None}

    if (relations := known.relations) is not None:
        fit = estimator.fit_triplets if relations.are_triplets else estimator.fit_pairs
        given["similar"] = None if relations.is_similar.all() else relations.similar
        fit(X, relations.indices, **taken(fit))
        return None
    if "target" in estimator.get_params():
        estimator.set_params(target=known.kind)
    return estimator.fit_transform(X, known.y, **taken(estimator.fit))


def _sample(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As many rows, and as many of their leading directions, as a picture needs."""
    rows = np.sort(np.random.default_rng(0).permutation(len(Z))[:_PICTURED])
    places = Z[rows]
    if min(places.shape) > _DIRECTIONS and np.ptp(places, axis=0).any():
        places = PCA(_DIRECTIONS, random_state=0).fit_transform(places)
    return rows, places.astype(np.float32)

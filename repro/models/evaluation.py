"""Scoring a model on rows whose labels, pairs or triplets are known, and that it never saw."""

import warnings
from collections.abc import Sequence

import numpy as np

from repro.core.gallery import Gallery
from repro.core.relations import Relations, ranking_scores
from repro.core.scoring import Scores
from repro.core.tables.categories import class_codes
from repro.core.tables.table import listing
from repro.models import seen
from repro.models.pipeline import ModelPipeline
from repro.models.rows import Rows
from repro.models.search import NEIGHBORS, Search
from repro.models.summary import held_out_score


def training_rows(model: ModelPipeline, rows: Rows) -> np.ndarray:
    """Which of the rows the model was trained on, or was given since."""
    if (gallery := model.gallery) is None:
        return np.zeros(len(rows), bool)
    if model.digests is None:
        return seen.among_embedded(rows.embedding, gallery.embedding)
    return _among(rows, model.digests, gallery.ids if model.schema.id else None, gallery.labels)


def keep_new_rows(model: ModelPipeline, rows: Rows) -> Scores:
    """Drop the labelled rows that the model was trained on, and count them."""
    known = training_rows(model, rows)
    counted = _left_out(model, known, "rows", rows.table.source)
    rows.keep(np.flatnonzero(~known))
    return counted


def without_queries(queries: Rows, searched: Sequence[Rows]) -> list[Rows]:
    """The rows to search, such that no query finds its own copy in another file.

    If all have one, the queries take their places, and come first.
    """
    copied, mine = np.zeros(len(queries), bool), seen.row_digests(queries.encoded)
    for rows in searched:
        theirs = seen.row_digests(rows.encoded)
        found = _among(queries, theirs, rows.ids if rows.id else None, None)
        rows.keep(np.flatnonzero(~np.isin(theirs, mine[found])))
        copied |= found
    if copied.any() and not copied.all():
        message = f"left out of the gallery its copies of {copied.sum():,} of the rows to score"
        warnings.warn(message, stacklevel=2)
    if not (left := [queries] * int(copied.all()) + [rows for rows in searched if len(rows)]):
        raise ValueError("the gallery has only copies of the rows to score")
    return left


def _among(
    rows: Rows, digests: np.ndarray, ids: np.ndarray | None, labels: np.ndarray | None
) -> np.ndarray:
    """Which of the rows are among those that have these digests, ids and labels."""
    mine = seen.row_digests(rows.encoded)
    known = seen.among(mine, digests)
    if rows.id and ids is not None:
        known |= seen.by_id(mine, rows.ids, digests, ids)
    if labels is not None and rows.y is not None and len(mine) == len(digests):
        # Rows of codes repeat by chance, but hardly all with the same labels and counts.
        mine, digests = mine + seen.text_digests(rows.y), digests + seen.text_digests(labels)
        known |= np.array_equal(np.sort(mine), np.sort(digests))
    return known


def label_scores(search: Search, rows: Rows, k: int | None, reject: float | None) -> Scores:
    task, calibrated = search.task, search.is_calibrated
    answers, chances = search.answers(rows, None if task.has_classes else k, shares=calibrated)
    scores = task.scores(rows.y, answers, chances, rows.weights)
    if task.has_classes:
        scores |= _retrieval(search, rows, k)
    if reject is not None:
        unanswered = search.rejected(rows, reject)[0]
        scores |= task.rejection_scores(rows.y, answers, unanswered, rows.weights)
    return scores


def _left_out(model: ModelPipeline, known: np.ndarray, what: str, source: str) -> Scores:
    """Say how many were trained on. If that is all of them, the fit's own score is all there is."""
    if not known.any():
        return {}
    counted = {f"training-{what}": float(known.sum())}
    said = f"the model was trained on {known.sum():,} of the {len(known):,} {what} of {source}"
    if not known.all():
        warnings.warn(f"{said}, so the scores are of the others alone", stacklevel=2)
        return counted
    warnings.warn(f"{said}, so they get no score; evaluate it on new {what}", stacklevel=2)
    if (held_out := held_out_score(model)) is not None:
        counted[f"held-out-{held_out.key}"] = held_out.score
    return counted


def _retrieval(search: Search, rows: Rows, k: int | None) -> Scores:
    if search.own_rule and (search.own or not search.has_labels):
        unknown = rows.y[search.task.coded(rows.y) < 0]
        _warn_of_errors(unknown, "in the accuracy, since the model lacks their class")
    if not search.has_labels:
        return {}
    k, totals, lost = search.usable_k(k, NEIGHBORS), dict[str, float](), []
    for queries, _, gallery, own in search.parts(len(rows)):
        codes = class_codes(gallery.classes()[0], rows.y[queries])
        lost.append(rows.y[queries][~gallery.findable(codes, own)])
        for name, value in gallery.scores(rows.embedding[queries], codes, k, own).items():
            totals[name] = totals.get(name, 0) + value * len(codes) / len(rows)
    where = "in the searches" if search.own_rule and search.own else "in every score"
    if search.own_rule and hasattr(search.estimator, "rejection_threshold"):
        where = "in the accuracy and the searches"
    advice = "" if search.own else "; to search among the file's own rows, pass it as --gallery too"
    _warn_of_errors(np.concatenate(lost), f"{where}, since no searched row has their class", advice)
    return totals


def _warn_of_errors(labels: np.ndarray, reason: str, advice: str = "") -> None:
    if len(labels):
        classes = listing(sorted(set(labels)))
        warnings.warn(
            f"{len(labels)} rows count as errors {reason} ({classes}){advice}", stacklevel=2
        )


def pair_chances(rows: Rows, pairs: Relations) -> np.ndarray | None:
    """The probability that each pair is similar, if the model was fitted on pairs."""
    if getattr(rows.estimator, "calibration_", None) is None or pairs.are_triplets:
        return None
    X = rows.features
    X = X.iloc if hasattr(X, "iloc") else X
    return rows.estimator.pair_probability(*(X[side] for side in pairs.indices.T))


def relation_scores(
    model: ModelPipeline, rows: Rows, relations: Relations, k: int | None
) -> Scores:
    known = _training_pairs(model, [rows], relations.indices)
    what = "triplets" if relations.are_triplets else "pairs"
    counted = _left_out(model, known, what, rows.roles.pairs or rows.roles.triplets or "")
    if known.all():
        return counted
    relations = relations.take(~known)
    scores = {relations.measure: relations.score(rows.embedding)}
    if not relations.is_similar.all() and (chances := pair_chances(rows, relations)) is not None:
        scores["pair-accuracy"] = float(np.mean((chances > 0.5) == relations.is_similar))
    k = k or min(NEIGHBORS, len(rows) - 1)
    return scores | {f"recall@{k}": relations.recall(rows.embedding, k)} | counted


def _training_pairs(model: ModelPipeline, parts: Sequence[Rows], indices: np.ndarray) -> np.ndarray:
    """``indices`` count through the rows of all the parts."""
    if model.pair_digests is None:
        return np.zeros(len(indices), bool)
    digests = np.concatenate([seen.row_digests(rows.encoded) for rows in parts])
    return seen.among(seen.joint_digests(digests, indices), model.pair_digests)


def relevance_scores(
    model: ModelPipeline,
    queries: Rows,
    documents: Rows,
    relevant: tuple[np.ndarray, np.ndarray | None],
    k: int | None,
) -> Scores:
    """``relevant`` has pairs of a query and a document, and maybe their grades."""
    pairs, grades = relevant
    grades = np.ones(len(pairs)) if grades is None else grades
    pairs, grades = pairs[grades > 0], grades[grades > 0]
    if not len(pairs):
        raise ValueError(f"no pair of {queries.roles.pairs} has a grade above 0")
    asked = np.unique(pairs[:, 0])
    if unjudged := len(queries) - len(asked):
        message = f"left out {unjudged:,} queries that have no relevant row in the gallery"
        warnings.warn(message, stacklevel=2)
    trained = _training_pairs(model, [queries, documents], pairs + np.array([0, len(queries)]))
    known = np.isin(asked, pairs[trained, 0])
    counted = _left_out(model, known, "queries", queries.table.source)
    if known.all():
        return counted
    asked = asked[~known]
    kept = np.isin(pairs[:, 0], asked)
    pairs = np.column_stack([np.searchsorted(asked, pairs[kept, 0]), pairs[kept, 1]])
    own, gallery = documents is queries, Gallery(documents.embedding, None, documents.ids)
    search = Search(model.estimator, model.schema.target, gallery, own=own)
    ranked = search.nearest(queries, search.usable_k(k, NEIGHBORS))[1][asked]
    return ranking_scores(ranked, pairs, grades[kept]) | counted

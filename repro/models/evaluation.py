"""Scoring a model on rows whose labels, pairs or triplets are known."""

import warnings

import numpy as np

from repro.core import scoring
from repro.core.relations import Relations
from repro.core.scoring import Scores
from repro.files.categories import class_codes
from repro.files.table import listing
from repro.models.rows import Rows
from repro.models.search import NEIGHBORS, Search


def label_scores(search: Search, rows: Rows, k: int | None, reject: float | None) -> Scores:
    """``search`` has read the labels of its own rows."""
    target = search.target if rows.y is not None else rows.read_labels(search.target)
    if not search.searched:
        _warn_of_known_groups(rows)
    calibrated = search.own_rule and hasattr(search.model.estimator, "rejection_threshold")
    voters = None if target.kind == "classes" else k
    answers, chances = search.answers(rows, voters, shares=calibrated)
    if target.kind == "continuous":
        scores, right = scoring.of_values(rows.y, answers, rows.weights), None
    elif target.kind == "multilabel":
        if new := target.names[answers.shape[1] :]:
            warnings.warn(
                f"the model lacks the labels {listing(new)}, so it misses them", stacklevel=2
            )
        truth, answers = target.widened(rows.y), target.widened(answers)
        scores = scoring.of_labels(truth, answers, rows.weights)
        right = (truth == answers).all(axis=1)
    else:
        truth = class_codes(search.classes, rows.y)
        right = class_codes(search.classes, answers) == truth
        scores = scoring.of_classes(truth, right, chances, rows.weights)
        scores |= _retrieval(search, rows, k, truth)
    if reject is not None:
        unanswered = search.rejected(rows, reject)[0]
        strangers = truth < 0 if target.kind == "classes" else None
        scores |= scoring.of_rejection(unanswered, np.asarray(right), strangers, rows.weights)
    return scores


def _retrieval(search: Search, rows: Rows, k: int | None, truth: np.ndarray) -> Scores:
    searches = hasattr(search.model.estimator, "transform") and search.gallery.labels is not None
    if search.own_rule and (search.own or not searches):
        _warn_of_errors(rows.y[truth < 0], "in the accuracy, since the model lacks their class")
    if not searches:
        return {}
    k, totals, lost = search.usable_k(k, NEIGHBORS), dict[str, float](), []
    for queries, _, gallery, own in search.parts(len(rows.y)):
        codes = class_codes(gallery.classes()[0], rows.y[queries])
        lost.append(rows.y[queries][~gallery.findable(codes, own)])
        for name, value in gallery.scores(rows.embedding[queries], codes, k, own).items():
            totals[name] = totals.get(name, 0) + value * len(codes) / len(rows.y)
    where = "in the searches" if search.own_rule and search.own else "in every score"
    if search.own_rule and hasattr(search.model.estimator, "rejection_threshold"):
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


def _warn_of_known_groups(rows: Rows) -> None:
    groups = rows.groups() if rows.model.groups else None
    if groups is not None and (shared := sorted(set(groups) & set(rows.model.groups))):
        warnings.warn(
            f"the groups {listing(shared)} were in the training file too, so the scores are "
            "higher than they would be for new ones",
            stacklevel=2,
        )


def pair_chances(rows: Rows, pairs: Relations) -> np.ndarray | None:
    """The probability that each pair is similar, if the model was fitted on pairs."""
    if getattr(rows.model.estimator, "calibration_", None) is None or pairs.are_triplets:
        return None
    X = rows.features
    X = X.iloc if hasattr(X, "iloc") else X
    return rows.model.estimator.pair_probability(*(X[side] for side in pairs.indices.T))


def relation_scores(rows: Rows, relations: Relations, k: int | None) -> Scores:
    _warn_of_known_groups(rows)
    scores = {relations.measure: relations.score(rows.embedding)}
    if not relations.is_similar.all() and (chances := pair_chances(rows, relations)) is not None:
        scores["pair-accuracy"] = float(np.mean((chances > 0.5) == relations.is_similar))
    k = k or min(NEIGHBORS, len(rows.ids) - 1)
    return scores | {f"recall@{k}": relations.recall(rows.embedding, k)}

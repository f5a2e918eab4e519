"""Rows that a metric never saw, with the rows that it was fitted on. Rules are fitted to those."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from repro.core.answers.index import Cells
from repro.core.answers.known import INPUT, Known, Queries
from repro.core.auto.held_out import HeldOut

_TURNS = 20


class Trial(NamedTuple):
    known: Known  # in which the held-out rows are absent
    asked: Queries
    labels: np.ndarray
    weights: np.ndarray
    draws: np.ndarray  # how many independent rows each stands for
    repeated: np.ndarray  # whether each has an equal among the known rows


def of_fold(
    known: Known, fold: HeldOut, places: np.ndarray, rng: np.random.Generator, n_jobs: int | None
) -> Trial:
    """``places`` has the fold's index for each known row."""
    fitted, held_out = np.searchsorted(places, fold.fitted), np.searchsorted(places, fold.held_out)
    embedding = np.zeros((len(known), fold.gallery.shape[1]), fold.gallery.dtype)
    embedding[fitted] = fold.gallery
    cells = Cells.fit(fold.gallery, rng, n_jobs)
    if cells:
        of_rows = np.zeros(len(known), cells.of_rows.dtype)
        of_rows[fitted] = cells.of_rows
        cells = replace(cells, of_rows=of_rows)
    weights = np.bincount(fitted, fold.fitted_weights, len(known))
    rest = replace(known, embedding=embedding, weights=weights, cells=(cells, known.cells[INPUT]))
    asked = Queries(fold.queries, known.inputs[held_out], n_jobs)
    if known.scaling is None:
        rest = replace(rest, inputs=embedding, cells=(cells, cells))
        asked = asked._replace(inputs=fold.queries)
    theirs = np.ones(len(fold.queries)) if fold.held_out_weights is None else fold.held_out_weights
    # A row with copies on the other side repeats by chance. Other weights say nothing of counts.
    repeated = np.isin(known.copies[held_out], known.copies[fitted])
    draws = np.where(repeated, np.maximum(theirs, 1), 1)
    return Trial(rest, asked, known.labels[held_out], theirs.astype(float), draws, repeated)


def stand_ins(
    known: Known,
    leaders: np.ndarray,
    classes: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> list[Trial]:
    """Where rows are too few to hold out from the metric, they are held out from the rule alone.

    Rows of one leader stay together, and a fold must leave one of them a classmate to find.
    """
    keys = np.column_stack([leaders, known.copies, known.labels])
    _, rows, merged = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    weights = np.bincount(merged.ravel(), known.weights)
    turns = np.unique(leaders[rows], return_inverse=True)[1] % _TURNS
    sides = [(turns != turn, turns == turn) for turn in np.unique(turns)]
    sides = [(a, b) for a, b in sides if np.isin(classes[rows[b]], classes[rows[a]]).any()]
    Z = known.embedding[rows]
    folds = (
        HeldOut(rows[a], rows[b], Z[a], Z[b], weights[a], weights[b])
        for a, b in sides or [(turns >= 0, turns >= 0)]
    )
    return [of_fold(known, fold, np.arange(len(known)), rng, n_jobs) for fold in folds]


def pooled(trials: Sequence[Trial]) -> tuple[np.ndarray, ...]:
    """The fields from ``labels`` on, of all held-out rows."""
    return tuple(np.concatenate(each) for each in list(zip(*trials, strict=True))[2:])

"""Held-out parts of the training data, and how well an embedding retrieves on them."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from repro.core.kdml.workspace import Pairs
from repro.core.metrics import precision_per_query
from repro.core.sampling import affordable_classes, fold, stratified
from repro.ops._pairs.listed import pair_distances

SEARCH_ROWS = 4000
_QUERIES = 1200  # folds are added until about this many rows have been held out ...
_MAX_FOLDS = 10  # ... or there are this many
_FEWEST_ROWS = 20
_AMONG_SHARE = 0.05  # enough to break ties


@dataclass(frozen=True)
class Fold:
    fitted: np.ndarray  # row indices
    held_out: np.ndarray
    target: np.ndarray | Pairs  # of the fitted rows
    truth: np.ndarray | Pairs  # of the held-out rows
    unseen: bool = False  # no held-out class is among the fitted rows

    def density(self, target: np.ndarray | Pairs) -> float:
        """How many times more rows a class has in ``target`` than among the fitted rows."""
        if isinstance(target, Pairs) or isinstance(self.target, Pairs):
            return 1.0
        return float(np.isin(target, self.target).sum() / len(self.target))

    def scores(self, fitted: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """A score for each held-out row or pair, from the two embeddings. Higher is better.

        For rows it is precision@10 from the fitted rows, with a share for precision among the
        held-out rows. For pairs it is the log-likelihood of the labels given the distances.
        """
        if isinstance(self.truth, Pairs):
            distances = pair_distances(held_out, self.truth.indices, 1)
            slope, intercept = calibrate(distances, self.truth.similar)
            signs = np.where(self.truth.similar, 1, -1)
            return -np.logaddexp(0, -signs * (slope * distances + intercept))
        assert not isinstance(self.target, Pairs)
        typical = int(np.median(np.bincount(self.truth)[self.truth]))
        among = precision_per_query(held_out, self.truth, k=min(10, max(1, typical - 1)), n_jobs=1)
        if self.unseen:
            return among
        found = precision_per_query(
            held_out, self.truth, fitted, self.target, min(10, len(fitted)), n_jobs=1
        )
        return (1 - _AMONG_SHARE) * found + _AMONG_SHARE * among


def calibrate(distances: np.ndarray, similar: np.ndarray) -> tuple[float, float]:
    """The slope and intercept of the log-odds that a pair at a squared distance is similar."""
    if similar.all() or not similar.any():
        return 0.0, 0.0
    mean, spread = distances.mean(), distances.std() or 1.0
    model = LogisticRegression(C=10, solver="newton-cholesky")
    model.fit((distances[:, None] - mean) / spread, similar)
    slope = float(model.coef_[0, 0] / spread)
    return slope, float(model.intercept_[0] - slope * mean)


def make_folds(target: np.ndarray | Pairs, by_class: bool, rng: np.random.Generator) -> list[Fold]:
    """Folds of at most ``SEARCH_ROWS`` rows; none if the data is too small to judge by."""
    if isinstance(target, Pairs):
        return _pair_folds(target, rng)
    if by_class and np.count_nonzero(np.bincount(target) > 1) < 4:
        raise ValueError("validation='classes' needs at least 4 classes with two rows or more")
    rows = np.flatnonzero(np.isin(target, affordable_classes(target, SEARCH_ROWS, rng)))
    rows = rows[stratified(target[rows], SEARCH_ROWS, rng)]
    if len(rows) < _FEWEST_ROWS:
        return []
    y, parts = target[rows], 3 if by_class else 4 if len(rows) > 1000 else 5
    # Few classes make a fit cheap and errors rare, so a second fold is both affordable and needed.
    fewest, folds = 2 if len(np.unique(y)) <= 64 else 1, []
    for index in range(min(_MAX_FOLDS, max(fewest, round(parts * _QUERIES / len(rows))))):
        if index % parts == 0:
            seed = rng.integers(2**31)
        same = np.random.default_rng(seed)
        if by_class:
            classes = same.permutation(np.unique(y))
            mask = np.isin(
                y,
                np.roll(classes, index % parts * len(classes) // parts)[
                    : max(2, len(classes) // parts)
                ],
            )
            fitted, held_out = np.flatnonzero(~mask), np.flatnonzero(mask)
        else:
            fitted, held_out = fold(y, index % parts, parts, same)
        if min(len(fitted), len(held_out)) > 1:
            folds.append(Fold(rows[fitted], rows[held_out], y[fitted], y[held_out], by_class))
    return folds


def _pair_folds(pairs: Pairs, rng: np.random.Generator) -> list[Fold]:
    """Hold out rows, not only pairs, since predictions will be asked about new rows."""
    folds: list[Fold] = []
    for _ in range(_MAX_FOLDS):
        listed = pairs.indices[rng.permutation(len(pairs.indices))].ravel()
        rows = listed[np.sort(np.unique(listed, return_index=True)[1])]
        count = min(len(rows), 2 * SEARCH_ROWS)
        held_out, fitted = np.sort(rows[: count // 4]), np.sort(rows[count // 4 : count])
        target, truth = _within(pairs, fitted), _within(pairs, held_out)
        if all(0 < part.similar.sum() < len(part.similar) for part in (target, truth)):
            folds.append(Fold(fitted, held_out, target, truth))
        if sum(len(each.held_out) for each in folds) >= _QUERIES:
            break
    return folds


def _within(pairs: Pairs, rows: np.ndarray) -> Pairs:
    inside = np.isin(pairs.indices, rows).all(axis=1)
    return Pairs(np.searchsorted(rows, pairs.indices[inside]), pairs.similar[inside])

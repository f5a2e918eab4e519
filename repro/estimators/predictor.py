"""What ``KDMLClassifier`` and ``KDMLRegressor`` share: a metric, and the rows that it searches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from repro.core.answers.known import Rows, Trial
from repro.core.auto.held_out import HeldOut
from repro.core.auto.training import Training
from repro.core.features.kernels import Matrix
from repro.core.gallery import Gallery
from repro.core.sampling import fold
from repro.core.targets.base import SEARCH_ROWS
from repro.core.targets.classes import Classes
from repro.estimators.base import _ROWS, COUNT, Estimator, Rule, _canonical
from repro.estimators.kdml import KDML
from repro.estimators.supervision import labelled_training, read_labels, read_weights
from repro.ops._threads import blas_threads, thread_count

MOST_KNOWN = 20_000  # training rows that answers are drawn from
_MOST_FOR_FOLDS = 2 * SEARCH_ROWS  # beyond, the search's sample says too little of the whole fit
_MOST_HELD_OUT = 2000
_FEW_FOLDS = 20


class Predictor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    _state: ClassVar[tuple[str, ...]] = (
        *("n_features_in_", "feature_names_in_", "metric_", "n_components_"),
        *("embedding_", "indices_", "n_samples_seen_", "held_out_score_", "rule_"),
    )
    _rules: ClassVar = {
        "metric": Rule("a KDML or None", lambda value: value is None or isinstance(value, KDML))
    }
    metric_: KDML
    embedding_: np.ndarray
    indices_: np.ndarray
    n_samples_seen_: int
    held_out_score_: float | None
    rule_: Any

    def __init__(
        self,
        metric: KDML | None = None,
        *,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Embed each row by the fitted metric.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows.

        Returns
        -------
        Z : ndarray of shape (n_rows, n_components)
            In float32 for float32 input, and otherwise in float64.
        """
        rows = self._check_new(X)
        return self.metric_._embed(rows).astype(rows.dtype, copy=False)

    def kneighbors(self, X: ArrayLike, n_neighbors: int = 5, return_distance: bool = True) -> Any:
        """The known rows that lie nearest to each row in the embedding, nearest first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The queries.
        n_neighbors : int, default=5
            How many to find.
        return_distance : bool, default=True
            With False, only the indices are returned.

        Returns
        -------
        distances : ndarray of shape (n_rows, n_neighbors)
            Euclidean distances in the embedding.
        indices : ndarray of shape (n_rows, n_neighbors)
            Places among the rows that were given to ``fit``, and then to each ``add``. A row of
            weight 0 keeps its place, and is never found.
        """
        rows = self._check_new(X)
        if not COUNT.allows(n_neighbors) or n_neighbors > len(self.indices_):
            raise ValueError(
                f"n_neighbors must be an integer from 1 to {len(self.indices_)}, the number of "
                f"known rows, not {n_neighbors!r}"
            )
        gallery = Gallery(self.embedding_, None, self.indices_)
        distances, found = gallery.nearest(self.metric_._embed(rows), int(n_neighbors))
        return (distances, gallery.ids[found]) if return_distance else gallery.ids[found]

    def _fit(self, X: ArrayLike, y: Any, kind: str, groups: Any, weights: Any, rule: Any) -> tuple:
        """Returns the labels as they were read, and their classes if they have such."""
        self._check_settings()
        rows = _canonical(validate_data(self, X, ensure_min_samples=2, **_ROWS))
        labels, metric = read_labels(self, y, kind)[0], self._new_metric(kind)
        training, classes = labelled_training(rows, labels, kind, groups, weights, _given(metric))
        distinct, rng = training.merged(), metric._generator()
        if metric.validation == "rows" and len(distinct.rows) <= _MOST_FOR_FOLDS:
            folds = metric._fit_and_hold_out(rows, labels, groups, weights)
        else:
            folds = _fit_twice(metric, rows, labels, groups, distinct, rng)
        self.metric_, self.n_components_ = metric, metric.n_components_
        self.indices_, self.n_samples_seen_ = training.rows, rows.shape[0]
        self.embedding_ = metric._embed(rows)[training.rows]

        places, own = distinct.rows, distinct.target.weights
        Z, theirs = self.embedding_[np.searchsorted(self.indices_, places)], labels[places]
        known = Rows(
            Z,
            self._inputs(Z, distinct.X),
            theirs.reshape(len(Z), -1).astype(float)
            if classes is None
            else np.searchsorted(classes, theirs),
            np.ones(len(Z)) if own is None else own.astype(float),
        )
        trials = [piece for each in folds for piece in self._trial(known, places, each).pieces()]
        with blas_threads(thread_count(self.n_jobs)):
            known = known.take(_sample(known.labels, rng))
            self.rule_, score = rule.fit(known, trials or _stand_ins(known))
        self.held_out_score_ = score if trials else None
        return labels, classes

    def _new_metric(self, kind: str) -> KDML:
        metric = KDML() if self.metric is None else clone(self.metric)
        if metric.target not in ("auto", kind):
            raise ValueError(f"the metric has target={metric.target!r}, but y is {kind!r} here")
        given = {"random_state": self.random_state, "n_jobs": self.n_jobs}
        given["verbose"] = self.verbose or None
        return metric.set_params(target=kind, **{k: v for k, v in given.items() if v is not None})

    def _trial(self, known: Rows, places: np.ndarray, split: HeldOut) -> Trial:
        sides = []
        for rows, Z in (split.fitted, split.gallery), (split.held_out, split.queries):
            first = np.isin(rows, places)  # and not a copy, which its first stands for
            side = known.take(np.searchsorted(places, rows[first]))
            sides.append(
                replace(side, embedding=Z[first], inputs=self._inputs(Z[first], side.inputs))
            )
        return Trial(*sides)

    def _inputs(self, Z: np.ndarray, X: Matrix) -> Matrix:
        """A precomputed kernel has no input to measure in, so the embedding stands in."""
        return Z if _given(self.metric_) else X

    def _answer(self, X: ArrayLike, method: str) -> np.ndarray:
        rows = self._check_new(X)
        Z, answer = self.metric_._embed(rows), getattr(self.rule_, method)
        with blas_threads(thread_count(self.n_jobs)):
            return self.rule_.known.in_pieces(answer, Z, self._inputs(Z, rows))

    def _add(self, X: ArrayLike, labels: np.ndarray, weights: Any, extend: Callable) -> None:
        """``extend`` takes the rows that have weight, and returns the new rule."""
        rows = self._check_new(X)
        check_consistent_length(rows, labels)
        given = read_weights(weights, rows.shape[0])
        weights = np.ones(rows.shape[0]) if given is None else given
        Z, present = self.metric_._embed(rows), np.flatnonzero(weights)
        self.rule_ = extend(Rows(Z, self._inputs(Z, rows), labels, weights).take(present))
        self.embedding_ = np.vstack([self.embedding_, Z[present]])
        self.indices_ = np.r_[self.indices_, self.n_samples_seen_ + present]
        self.n_samples_seen_ += rows.shape[0]

    def _check_new(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        return _canonical(validate_data(self, X, reset=False, **_ROWS))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = _given(self.metric)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _given(metric: Any) -> bool:
    return getattr(metric, "kernel", None) == "precomputed"


def _fit_twice(
    metric: KDML, X: Matrix, y: np.ndarray, groups: Any, rows: Training, rng: np.random.Generator
) -> list[HeldOut]:
    """Fit ``metric`` without some of the ``rows``, embed those, and fit on with all of them."""
    places, masses = rows.rows, rows.target.weights
    weights = np.bincount(places, masses, X.shape[0]).astype(float)
    first, follows = np.unique(rows.leaders(np.arange(len(places))), return_inverse=True)
    strata = rows.target.labels if isinstance(rows.target, Classes) else 0 * places
    parts = max(5, len(places) // _MOST_HELD_OUT)
    held = np.isin(follows, fold(strata[first], 0, min(parts, len(first)), rng)[1])
    if held.all():  # copies tie all groups together
        metric.fit(X, y, groups, weights)
        return []
    metric.fit(X, y, groups, weights * ~np.isin(np.arange(len(weights)), places[held]))
    sides = places[~held][_sample(strata[~held], rng)], rng.permutation(places[held])[:SEARCH_ROWS]
    split = HeldOut(*sides, *(metric._embed(X[side]) for side in sides))
    metric.set_params(warm_start=True).fit(X, y, groups, weights).set_params(warm_start=False)
    return [split]


def _sample(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At most about ``MOST_KNOWN`` rows, among which is every class."""
    rows = rng.permutation(len(labels))[:MOST_KNOWN]
    if labels.ndim == 1:
        rows = np.r_[rows, np.unique(labels, return_index=True)[1]]
    return np.unique(rows)


def _stand_ins(known: Rows) -> list[Trial]:
    """Where rows are too few to hold out from the metric, they are held out from the rule alone."""
    turns = np.arange(len(known)) % _FEW_FOLDS
    trials = [Trial(known.take(turns != n), known.take(turns == n)) for n in np.unique(turns)]
    if known.labels.ndim == 1:
        trials = [each for each in trials if np.isin(each.asked.labels, each.known.labels).any()]
    return trials or [Trial(known, known)]

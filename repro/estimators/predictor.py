"""What ``KDMLClassifier`` and ``KDMLRegressor`` share: a metric, and the rows that it searches."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from repro.core.answers import trials
from repro.core.answers.known import Known, Queries
from repro.core.features.kernels import Matrix
from repro.core.gallery import Gallery
from repro.estimators.base import _ROWS, COUNT, DISAGREE, Estimator, Rule, _canonical, refuse_text
from repro.estimators.kdml import KDML
from repro.estimators.supervision import labelled_training, read_labels, read_weights
from repro.ops._threads import blas_threads


class Predictor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    # Under metadata routing, the weights that a search gives to ``fit`` also weigh its score.
    __metadata_request__score: ClassVar = {"sample_weight": True}
    _state: ClassVar[tuple[str, ...]] = (
        *("n_features_in_", "feature_names_in_", "metric_", "n_components_", "embedding_"),
        *("indices_", "n_samples_seen_", "held_out_score_", "baseline_score_", "rule_"),
    )
    _rules: ClassVar = {
        "metric": Rule("a KDML or None", lambda value: value is None or isinstance(value, KDML))
    }
    metric_: KDML
    embedding_: np.ndarray
    indices_: np.ndarray
    n_samples_seen_: int
    held_out_score_: float | None
    baseline_score_: float | None
    rule_: Any  # an ``AnswerRule``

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

    def fit_transform(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> np.ndarray:
        """Fit, and give each row the place that it would have had if it had been held out.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            As in ``fit``.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            As in ``fit``.
        groups : array-like of shape (n_rows,) or None, default=None
            As in ``fit``.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            As in ``fit``.

        Returns
        -------
        Z : ndarray of shape (n_rows, n_components)
            For a learner that follows, or for a picture. To search the rows, use ``embedding_``.
        """
        return self._fit(X, y, groups, sample_weight, place=True)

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

    @property
    def stages_(self) -> tuple[str, ...]:
        """The names of the stages that the metric kept."""
        return self.metric_.stages_

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share in the metric."""
        return self.metric_.feature_importances_

    def _rule_for(self, y: Any) -> Any:
        raise NotImplementedError

    def _keep_outputs(self, labels: np.ndarray, classes: np.ndarray | None) -> None:
        raise NotImplementedError

    def _fit(self, X: ArrayLike, y: Any, groups: Any, weights: Any, place: bool = False) -> Any:
        """With ``place``, it returns each row's held-out place."""
        rule, places = self._rule_for(y), None
        self._check_settings()
        refuse_text(self, X)
        rows = _canonical(validate_data(self, X, ensure_min_samples=2, **_ROWS))
        labels, metric = read_labels(self, y, rule.kind)[0], self._new_metric(rule.kind)
        given = _precomputed(metric)
        training, classes = labelled_training(rows, labels, rule.kind, groups, weights, given)
        if place:
            folds, places = metric._fit_and_place(rows, labels, groups, weights)
        else:
            folds = metric._fit_and_hold_out(rows, labels, groups, weights)

        present, rng, n_jobs = training.rows, metric._generator(), metric.n_jobs
        rows = rows if len(present) == len(labels) else rows[present]
        Z, own = metric._embed(rows), read_weights(weights, len(labels))
        own = np.ones(len(Z)) if own is None else own[present]
        with blas_threads(1):
            # A precomputed kernel's rows are as long as they are many, so they serve only if few.
            spaces = Queries(Z, Z if given and folds else rows, n_jobs)
            known = Known.fit(spaces, rule.coded(labels[present], classes), own, rng)
            if folds:
                tried = [trials.of_fold(known, each, present, rng, n_jobs) for each in folds]
            else:
                leaders = training.leaders()
                tried = trials.stand_ins(known, leaders, rule.classes_of(known.labels), rng, n_jobs)
            self.rule_, scores = rule.fit(known, tried, unseen=bool(folds))
        self.held_out_score_, self.baseline_score_ = scores if folds else (None, None)
        self.metric_, self.n_components_ = metric, metric.n_components_
        self.embedding_, self.indices_, self.n_samples_seen_ = Z, present, len(labels)
        self._keep_outputs(labels, classes)
        return places

    def _new_metric(self, kind: str) -> KDML:
        metric = KDML() if self.metric is None else clone(self.metric)
        if metric.target not in ("auto", kind):
            raise ValueError(f"the metric has target={metric.target!r}, but y is {kind!r} here")
        given = {"random_state": self.random_state, "n_jobs": self.n_jobs}
        given["verbose"] = self.verbose or None
        return metric.set_params(target=kind, **{k: v for k, v in given.items() if v is not None})

    def _queries(self, rows: Matrix) -> Queries:
        n_jobs = self.n_jobs or self.metric_.n_jobs
        return self.rule_.known.queries(self.metric_._embed(rows), rows, n_jobs)

    def _answer(self, X: ArrayLike, method: str) -> np.ndarray:
        rows = self._check_new(X)
        answer, cuts = getattr(self.rule_, method), self.rule_.pieces(rows.shape[0])
        with blas_threads(1):
            if len(cuts) == 1:
                return answer(self._queries(rows))
            return np.concatenate([answer(self._queries(rows[cut])) for cut in cuts])

    def _to_add(self, X: ArrayLike, labels: np.ndarray, given: Any) -> tuple[Matrix, np.ndarray]:
        rows = self._check_new(X)
        check_consistent_length(rows, labels)
        weights = read_weights(given, len(labels))
        return rows, np.ones(len(labels)) if weights is None else weights

    def _add(self, rule: Any, rows: Matrix, labels: np.ndarray, weights: np.ndarray) -> None:
        """``labels`` are as the ``rule`` holds them, for the rows that have weight."""
        present = np.flatnonzero(weights)
        more, shared = self._queries(rows[present]), self.embedding_ is rule.known.embedding
        with blas_threads(1):
            self.rule_ = rule.extended(more, labels, weights[present])
        self.embedding_ = (
            self.rule_.known.embedding if shared else np.vstack([self.embedding_, more.embedding])
        )
        self.indices_ = np.r_[self.indices_, self.n_samples_seen_ + present]
        self.n_samples_seen_ += len(weights)

    def _check_new(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        refuse_text(self, X)
        return _canonical(validate_data(self, X, reset=False, **_ROWS))

    def _check_state(self) -> None:
        """Raise ``ValueError`` if the arrays of a loaded model do not belong together."""
        if not (
            self.embedding_.shape == (*self.indices_.shape, self.n_components_)
            and self.metric_.n_features_in_ == self.n_features_in_
            and self.rule_.known.check(self.n_components_, self.n_features_in_)
            and self.rule_.check()
            and self.rule_.n_outputs == self._n_outputs
        ):
            raise ValueError(DISAGREE)

    @property
    def _n_outputs(self) -> int:
        raise NotImplementedError

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = _precomputed(self.metric)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _precomputed(metric: Any) -> bool:
    return getattr(metric, "kernel", None) == "precomputed"

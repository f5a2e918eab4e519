"""A classifier on a learned metric."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from repro.core.answers.classes import ClassRule
from repro.core.answers.values import LabelRule
from repro.core.features.kernels import dense
from repro.estimators.predictor import Predictor
from repro.estimators.supervision import read_labels


class KDMLClassifier(ClassifierMixin, Predictor):
    """Classify by a learned metric, with probabilities that are calibrated on held-out rows.

    It can also say that a row is like none of its classes, and takes new classes without a refit.
    See docs/predicting.md.

    Parameters
    ----------
    metric : KDML or None, default=None
        The metric to learn, of which a copy is fitted. None is ``KDML()``.
    random_state : int, generator or None, default=None
        If given, it replaces the metric's.
    n_jobs : int or None, default=None
        The number of threads. If given, it replaces the metric's.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels or, with several labels a row, the numbers of their columns.
    metric_ : KDML
        The fitted metric. Its ``stages_`` and ``feature_importances_`` are also this model's.
    held_out_score_ : float or None
        The accuracy, or with several labels the micro-F1, on held-out training rows. The settings
        were chosen on the same rows, so it is a little high. None if there were too few rows.
    baseline_score_ : float or None
        The same score of the best constant answer.
    n_components_ : int
        The width of the embedding.
    embedding_ : ndarray of shape (n_known, n_components)
        The embedding of the rows that were fitted or added, but for those of weight 0.
    indices_ : ndarray of shape (n_known,)
        Their places among all the rows that were given.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import KDMLClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KDMLClassifier().fit(X[y > 0], y[y > 0])
    >>> bool(model.score_samples(X[:1])[0] < model.rejection_threshold(0.05))
    True
    >>> model.add(X[1:6], y[1:6]).predict(X[:1]).tolist()
    [0]
    """

    classes_: np.ndarray
    _state = (*Predictor._state, "classes_")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric, and calibrate the answers on rows that it had not seen.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The training rows, or their Gram matrix for a metric with ``kernel="precomputed"``.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            Their classes, or a matrix of 0 and 1 for several labels a row.
        groups : array-like of shape (n_rows,) or None, default=None
            Rows of one group are held out together, so the probabilities hold for new groups.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            How much each row counts. A row of weight 0 is absent.

        Returns
        -------
        self : object
            The fitted model.
        """
        self._fit(X, y, groups, sample_weight)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each row, or each label that is likelier than not.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_rows,) or (n_rows, n_labels)
            Classes, or a matrix of 0 and 1.
        """
        chances = self.predict_proba(X)
        return self.rule_.decided(chances, self.classes_)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each class, given that the row is of one of them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``. With several labels a row, they need not add up to 1.
        """
        return self._answer(X, "answers")

    # scikit-learn's scorers take ``predict_proba`` of two labels for that of two classes.
    @available_if(lambda self: hasattr(self.rule_, "log_odds"))
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """After a fit with several labels a row: the log-odds of each.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows.

        Returns
        -------
        log_odds : ndarray of shape (n_rows, n_labels)
            Positive for the labels that ``predict`` gives.
        """
        return self._answer(X, "log_odds")

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """How like the known rows each row is. A low score means "none of these".

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_rows,)
            About 0 for a typical row of a known class, and −3 for one that lies three deviations
            further from the known rows. Compare them with ``rejection_threshold``.
        """
        return self._answer(X, "scores")

    def rejection_threshold(self, share: float = 0.05) -> float:
        """The ``score_samples`` below which this share of held-out rows of known classes fell.

        Parameters
        ----------
        share : float, default=0.05
            The share of good rows that you can afford to lose, from 0 up to 1.

        Returns
        -------
        threshold : float
            Reject the rows whose score is lower. For a share of 0 it is −∞.
        """
        check_is_fitted(self)
        if not isinstance(share, Real) or not 0 <= float(share) < 1:
            raise ValueError(f"share must be at least 0 and below 1, such as 0.05, not {share!r}")
        return self.rule_.outliers.threshold(share) if share else -np.inf

    def add(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take in more rows, also of new classes. The metric and the calibration stay as they are.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            Their classes; ``classes_`` stays sorted, so new ones may move its columns. With several
            labels a row, further columns are new labels, which no earlier row has.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            How much each row counts, on the scale of the weights in ``fit``.

        Returns
        -------
        self : object
            The same model.
        """
        check_is_fitted(self)
        labels = read_labels(self, y, self.rule_.kind)[0]
        rows, weights = self._to_add(X, labels, sample_weight)
        rule, classes, codes = self.rule_.widened(self.classes_, labels[weights > 0])
        self._add(rule, rows, codes, weights)
        self.classes_ = classes
        return self

    def _rule_for(self, y: Any) -> Any:
        return LabelRule if _has_several_labels(y) else ClassRule

    def _keep_outputs(self, labels: np.ndarray, classes: np.ndarray | None) -> None:
        self.classes_ = np.arange(labels.shape[1]) if classes is None else classes

    @property
    def _n_outputs(self) -> int:
        return len(self.classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _has_several_labels(y: Any) -> bool:
    labels = np.asarray(dense(y), object if isinstance(y, list | tuple) else None)
    several = labels.ndim == 2 and labels.shape[1] > 1
    listed = labels.size and isinstance(labels.flat[0], list | tuple | set)
    if listed or (several and not np.isin(labels, (0, 1)).all()):
        raise ValueError(
            "y should be a 1d array of classes or, for several labels a row, a matrix of 0 and 1 "
            "such as scikit-learn's MultiLabelBinarizer makes"
        )
    return several

"""A regressor on a learned metric."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from repro.core.answers.values import ValueRule
from repro.estimators.predictor import Predictor
from repro.estimators.supervision import read_labels


class KDMLRegressor(MultiOutputMixin, RegressorMixin, Predictor):
    """Predict numbers by a learned metric, and show the rows that each prediction is like.

    A prediction blends the neighbours' values with a linear function of the embedding, in the
    shares that did best on held-out rows. See docs/predicting.md.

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
    metric_ : KDML
        The fitted metric. Its ``stages_`` and ``feature_importances_`` are also this model's.
    held_out_score_ : float or None
        R² on held-out training rows. The settings were chosen on the same rows, so it is a little
        high. None if there were too few rows.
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
    >>> import numpy as np
    >>> from repro import KDMLRegressor
    >>> X = np.linspace(0, 3, 40)[:, None]
    >>> KDMLRegressor().fit(X, X[:, 0] ** 2).predict([[2.0]]).round().tolist()
    [4.0]
    """

    _state = (*Predictor._state, "output_shape_")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric, and choose the blend on rows that it had not seen.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The training rows, or their Gram matrix for a metric with ``kernel="precomputed"``.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Their values.
        groups : array-like of shape (n_rows,) or None, default=None
            Rows of one group are held out together.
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
        """The value, or values, of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Shaped as ``y`` was in ``fit``.
        """
        return self._answer(X, "answers").reshape(-1, *self.output_shape_)

    def add(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take in more rows, which change only the answers to rows that they are most like.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Their values.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            How much each row counts, on the scale of the weights in ``fit``.

        Returns
        -------
        self : object
            The same model.
        """
        check_is_fitted(self)
        values = ValueRule.coded(read_labels(self, y, ValueRule.kind)[0], None)
        if (count := values.shape[1]) != self._n_outputs:
            raise ValueError(f"y has {count} columns, but the model {self._n_outputs} outputs")
        rows, weights = self._to_add(X, values, sample_weight)
        self._add(self.rule_, rows, values[weights > 0], weights)
        return self

    def _rule_for(self, y: Any) -> Any:
        return ValueRule

    def _keep_outputs(self, labels: np.ndarray, classes: np.ndarray | None) -> None:
        self.output_shape_ = labels.shape[1:]

    @property
    def _n_outputs(self) -> int:
        return math.prod(self.output_shape_)

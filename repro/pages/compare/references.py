"""Models that only predict, to show how good the neighbours' vote is."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from repro.core.features.kernels import dense
from repro.core.search import Axis, Settings, best_settings, climb, decades
from repro.models.fitting import fit_estimator
from repro.pages.compare.splits import Split

_CLASSIFIER, _REGRESSOR = "KDML classifier", "KDML regressor"
_BOOSTING = "Gradient boosting"
_DIRECTIONS = 50
_MOST_HISTOGRAMS = 2000  # columns × trees in a round; beyond, boosting takes minutes

# The estimator, and what is searched on the validation rows.
_LINEAR: dict[str, tuple[Callable[..., Any], dict[str, Axis]]] = {
    "Logistic regression": (LogisticRegression, {"C": decades(-1, 1)}),
    "Ridge regression": (Ridge, {"alpha": decades(0, 2)}),
}


def reference_names(split: Split) -> list[str]:
    """Ours comes first."""
    if split.train.relations:
        return []
    if split.task.has_shares:
        return [_CLASSIFIER, "Logistic regression", _BOOSTING]
    return [_REGRESSOR, "Ridge regression", _BOOSTING]


def predictions(name: str, split: Split) -> tuple[np.ndarray, Settings]:
    """For the test rows, and the settings that the validation rows chose."""
    if name in (_CLASSIFIER, _REGRESSOR):
        fit_estimator(fitted := split.task.predictor(n_jobs=1), split.X, split.train)
        return fitted.predict(split.queries), {"n_components": fitted.n_components_}
    inner, shown = split.validation, dict[str, Any]()
    assert inner is not None
    if name == _BOOSTING:
        numbers = not split.task.has_shares
        estimator = HistGradientBoostingRegressor if numbers else HistGradientBoostingClassifier
        axes = {"min_samples_leaf": Axis([5, 20], False)}
        y = split.parts.y
        trees = len(set(y)) if split.has_classes else y.size // len(y)
        if split.X.shape[1] > max(_DIRECTIONS, _MOST_HISTOGRAMS / trees):
            shown["directions"] = _DIRECTIONS
    else:
        estimator, axes = _LINEAR[name]

    def answers(part: Split, settings: Settings) -> np.ndarray:
        X, queries = part.X, part.queries
        if shown and X.shape[1] > _DIRECTIONS:
            projection = TruncatedSVD(_DIRECTIONS, random_state=0).fit(X)
            X, queries = projection.transform(X), projection.transform(queries)
        if name == _BOOSTING and issparse(X):
            X, queries = dense(X), dense(queries)

        def column(y: np.ndarray) -> np.ndarray:
            if np.ptp(y) == 0:
                return np.full(queries.shape[0], y[0])
            more = {} if name == _BOOSTING else {"max_iter": 300}
            model = estimator(**settings, **more, random_state=0)
            return model.fit(X, y, sample_weight=part.train.weights).predict(queries)

        y = part.parts.y
        return column(y) if y.ndim == 1 else np.column_stack([*map(column, y.T)])

    chosen = best_settings(climb(axes, lambda trial: inner.score_of(answers(inner, trial)), 0))
    return answers(split, chosen), chosen | shown

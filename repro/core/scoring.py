"""How good predictions are, and their order. Weights, if there are any, are those of the rows."""

import numpy as np
from sklearn import metrics

Scores = dict[str, float]
Weights = np.ndarray | None
_BINS = 15


def _mean(values: np.ndarray, weights: Weights, rows: np.ndarray | slice = slice(None)) -> float:
    if not len(values[rows]):
        return np.nan
    return float(np.average(values[rows], weights=None if weights is None else weights[rows]))


def of_classes(
    truth: np.ndarray, right: np.ndarray, chances: np.ndarray | None, weights: Weights = None
) -> Scores:
    """``truth`` has columns of ``chances``, or -1 for a class that has none, and no log-loss."""
    scores = {"accuracy": _mean(right, weights)}
    if chances is None:
        return scores
    known = truth >= 0
    given = np.maximum(chances[np.arange(len(truth)), truth], np.finfo(float).eps)
    confidence = chances.max(axis=1)
    mass = known * (1.0 if weights is None else weights)
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    gaps = np.abs(np.bincount(bins, mass * (right - confidence))).sum()
    return scores | {
        "log-loss": _mean(-np.log(given), weights, known),
        "calibration-error": float(gaps / mass.sum()) if known.any() else np.nan,
    }


def of_labels(truth: np.ndarray, answers: np.ndarray, weights: Weights = None) -> Scores:
    """The macro average is over the labels that some row has or is given."""
    mass = np.ones(len(truth)) if weights is None else weights
    hits, counts = 2 * mass @ (truth * answers), mass @ (truth + answers)
    return {
        "micro-f1": float(hits.sum() / counts.sum()) if counts.any() else np.nan,
        "macro-f1": _mean(hits[counts > 0] / counts[counts > 0], None),
        "exact-match": _mean((truth == answers).all(axis=1), weights),
    }


def of_values(truth: np.ndarray, answers: np.ndarray, weights: Weights = None) -> Scores:
    """Each is the mean over the outputs."""
    measures = {
        "r2": metrics.r2_score,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }
    return {name: float(f(truth, answers, sample_weight=weights)) for name, f in measures.items()}


def of_rejection(
    unanswered: np.ndarray, right: np.ndarray, unknown: np.ndarray | None, weights: Weights = None
) -> Scores:
    """``unknown`` marks the rows of classes that the model lacks."""
    scores = {
        "answered": _mean(~unanswered, weights),
        "accuracy-of-answered": _mean(right, weights, ~unanswered),
    }
    if unknown is not None and unknown.any():
        scores["known-rejected"] = _mean(unanswered, weights, ~unknown)
        scores["unknown-rejected"] = _mean(unanswered, weights, unknown)
    return scores


def likeliest(
    chances: np.ndarray, count: int, first: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each rank, every row's column and its chance. ``first`` has the winners of ties."""
    order = chances.copy()
    if first is not None:
        order[np.arange(len(order)), first] = np.inf
    columns = np.argsort(-order, axis=1, kind="stable")[:, :count]
    return columns.T, np.take_along_axis(chances, columns, 1).T

"""The classifiers of KCR's experiment, and how each is tuned.

A *fit* needs training. A *vote* only reads a fitted embedding, so many are scored on each fit.
``width`` is γ times the median squared distance between training rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from repro import baselines
from repro.core.kcr.rules import RULES, vote_shares
from repro.core.search import Axis, Settings, grid, rounded
from repro.estimators.kcr import KCR
from repro.experiments.methods.method import median_kernel
from repro.ops import rbf_gram

Predict = Callable[[Settings], np.ndarray]  # a vote to the labels of the queries
Fit = Callable[[np.ndarray, np.ndarray, np.ndarray, Settings], Predict]  # X, y, queries, a fit

_WIDTHS = (0.5, 6.0)
_NEIGHBORS = [{"n_neighbors": k} for k in (5, 3, 7, 9, 1, 11, 15, 21)]
_RULES = [{"rule": rule, "balanced": flag} for flag in (False, True) for rule in RULES]
_RADII = [rule | {"radius": radius} for radius in (1.0, 0.5, 2.0) for rule in _RULES]


@dataclass(frozen=True)
class Classifier:
    fit: Fit
    ranges: dict[str, tuple[float, float]]  # the first ends of each geometric axis
    votes: list[Settings]
    seconds: float  # of one fit on 200 rows
    while_searching: Settings = field(default_factory=dict)

    def fits(self, points: int) -> list[Settings]:
        """The grid, from its middle outwards, since the earliest of equally good settings wins."""
        order = np.argsort(np.abs(np.arange(points) - (points - 1) / 2), kind="stable")
        axes = {
            name: Axis([_like(ends[1], value) for value in np.geomspace(*ends, points)[order]])
            for name, ends in self.ranges.items()
        }
        return grid(axes)


def _like(other: float, value: float) -> float:
    return round(value) if isinstance(other, int) else rounded(value)


def beyond(chosen: Settings, tried: list[Settings]) -> list[Settings]:
    """For each number that was chosen at an end of those tried, the choice with it a step on."""
    found = []
    for name, value in chosen.items():
        values = sorted({each[name] for each in tried})
        if type(value) in (int, float) and len(values) > 1 and value in (values[0], values[-1]):
            inner = values[1] if value == values[0] else values[-2]
            if (further := _like(value, value**2 / inner)) not in (0, value):
                found.append(chosen | {name: further})
    return found


def _arguments(X: np.ndarray, settings: Settings) -> Settings:
    arguments = dict(settings)
    if "width" in arguments:
        arguments["gamma"] = median_kernel(X).scaled(arguments.pop("width")).gamma
    return arguments


def _by_neighbors(
    make: Callable[..., Any], X: np.ndarray, y: np.ndarray, queries: np.ndarray, fit: Settings
) -> Predict:
    model = make(**_arguments(X, fit), n_jobs=1).fit(X, y)

    def predict(vote: Settings) -> np.ndarray:
        return model.set_params(n_neighbors=min(vote["n_neighbors"], len(y))).predict(queries)

    return predict


def _baseline(estimator: Callable[..., Any]) -> Fit:
    return partial(_by_neighbors, partial(estimator, random_state=0))


def _svm(X: np.ndarray, y: np.ndarray, queries: np.ndarray, fit: Settings) -> Predict:
    model = SVC(**_arguments(X, fit)).fit(X, y)
    return lambda _: model.predict(queries)


def _kcr(X: np.ndarray, y: np.ndarray, queries: np.ndarray, fit: Settings) -> Predict:
    """``strength`` is λ over the trace of the centred Gram matrix, and ``radius`` multiplies h."""
    arguments = _arguments(X, fit)
    trace = len(X) * (1 - rbf_gram(X, None, arguments["gamma"], n_jobs=1).mean())
    alpha = arguments.pop("strength") * trace
    model = KCR(**arguments, alpha=alpha, n_jobs=1).fit(X, y)
    Z, sizes = model.transform(queries), np.bincount(model.labels_)

    def predict(vote: Settings) -> np.ndarray:
        weights = 1 / sizes if vote["balanced"] else np.ones(len(sizes))
        voters = (model.embedding_, model.labels_, weights)
        radius = model.bandwidth_ * vote.get("radius", 1)
        return model.classes_[vote_shares(Z, *voters, radius, vote["rule"], 1).argmax(1)]

    return predict


TUNED_RADIUS = "KCR with a tuned radius"
_KCR = Classifier(_kcr, {"width": _WIDTHS, "strength": (0.005, 0.5)}, _RULES, 0.04, {"tol": 0.1})
CLASSIFIERS = {
    "k-NN": Classifier(partial(_by_neighbors, KNeighborsClassifier), {}, _NEIGHBORS, 0.02),
    "LMNN": Classifier(
        _baseline(baselines.LMNN),
        {"n_targets": (1, 9), "push": (0.1, 10.0)},
        _NEIGHBORS,
        0.04,
        {"max_iter": 50},
    ),
    "Kernel-NN": Classifier(_baseline(baselines.KernelNN), {"width": _WIDTHS}, _NEIGHBORS, 0.02),
    "KMLCC": Classifier(
        _baseline(baselines.KMLCC), {"width": _WIDTHS, "alpha": (1e-4, 1e-2)}, _NEIGHBORS, 0.04
    ),
    "KLMCA": Classifier(
        _baseline(baselines.KLMCA), {"width": _WIDTHS, "push": (0.1, 10.0)}, _NEIGHBORS, 0.04
    ),
    "KCR": _KCR,
    TUNED_RADIUS: replace(_KCR, votes=_RADII),
    "SVM": Classifier(_svm, {"width": _WIDTHS, "C": (1.0, 1000.0)}, [{}], 0.005),
}

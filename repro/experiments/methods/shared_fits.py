"""Fits of the paper's KDML on one set of rows, and when each of them stops."""

import threading
from collections import deque
from itertools import count

import joblib
import numpy as np

from repro.core.features.kernels import Kernel, Matrix
from repro.core.kdml.fit import Fit, Fitter
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.workspace import Basis
from repro.core.regularizers import Regularizer
from repro.core.search import Settings, Trial, best_settings
from repro.core.solvers.lbfgs import Callback, Functions
from repro.core.targets.classes import Classes
from repro.experiments.methods.method import SLACK, Embedded, Score, median_kernel

TOLERANCE = 1e-4
SETTLED = 0.02  # the share of itself that the metric may move by, in the last half of a fit
_UNSETTLED = 4  # iterations, before which a metric has no past to be compared with
_FIRST_STOP = 4
_KEPT_ROWS = 10_000  # up to here a search keeps the matrices of a width and both its neighbours
_recent = threading.local()


class Settling:
    """A callback that keeps a fit going until its metric, and so its precision, has settled.

    The objective alone cannot tell: its last 5% can hide three points of precision. The metric is
    the operator ``Σ f ⊗ f``, which gives the distance between any two rows, seen or not.
    """

    def __init__(self) -> None:
        self._iteration = 0
        self._earlier: deque[Functions] = deque(maxlen=2)  # at the last two powers of 2

    def __call__(self, functions: Functions, _: float) -> bool | None:
        self._iteration += 1
        if self._iteration.bit_count() == 1:
            self._earlier.append(functions)
        if self._iteration < _UNSETTLED or metric_change(self._earlier[0], functions) > SETTLED:
            return False
        return None


def metric_change(before: Functions, after: Functions) -> float:
    """The distance between their metrics, each at a Frobenius norm of 1."""

    def product(left: Functions, right: Functions) -> float:
        return float(np.sum(np.square(left[0].T @ right[-1], dtype=float)))

    lengths = (product(before, before) * product(after, after)) ** 0.5
    return max(0.0, 2 - 2 * product(before, after) / lengths) ** 0.5 if lengths else 0.0


class SharedFits:
    """Fits that share the kernel's matrices, and start from each other's minima."""

    def __init__(self, X: Matrix, y: np.ndarray, queries: Matrix, representation: str) -> None:
        self.fitter = Fitter(X, Classes(y), 1, queries, 3 if len(y) <= _KEPT_ROWS else 1)
        self._median, self._representation, self._n_rows = median_kernel(X), representation, len(y)

    def fit(
        self, penalty: Regularizer | None, settings: Settings, stopping: Callback | None = None
    ) -> Fit:
        """To its minimum if it has one, and else until ``stopping`` or ``max_iter`` says."""
        kernel = Kernel("rbf", settings["gamma"]) if "gamma" in settings else self._median
        basis = Basis(kernel, self._representation, settings.get("n_features", 0))
        recipe = paper_recipe(penalty, settings, self._n_rows)
        return self.fitter.fit(basis, recipe, None, Settling() if recipe.has_minimum else stopping)

    def embedded(self, fit: Fit) -> Embedded:
        """Of the latest fit."""
        both = self.fitter.embeddings(fit.solution.functions)
        return Embedded(*both, "", fit.solution.converged)

    def embed(self, penalty: Regularizer | None, settings: Settings) -> Embedded:
        return self.embedded(self.fit(penalty, settings))

    def stops(
        self, penalty: Regularizer | None, score: Score, patient: bool, settings: Settings
    ) -> list[Trial]:
        """Scores along one run, each √2 times as far on, until twice as far has gained nothing."""
        longest, trials, iterations = settings["max_iter"], list[Trial](), count(1)
        steps = (round(longest / 2 ** (step / 2)) for step in range(2 * longest.bit_length()))
        marks = sorted({longest, *(mark for mark in steps if mark >= _FIRST_STOP)})

        def note(functions: Functions, _: float) -> bool | None:
            if (iteration := next(iterations)) != marks[0]:
                return None
            embedded = Embedded(*self.fitter.embeddings(functions))
            trials.append(({"max_iter": marks.pop(0)}, score(embedded)))
            best = best_settings(trials, SLACK)["max_iter"]
            if not patient and iteration >= 1.9 * max(best, 2 * _FIRST_STOP):
                marks.clear()
            return None if marks else True

        fit = self.fit(penalty, settings, note)
        last = score(self.embedded(fit)) if marks else 0.0  # where it ended by itself
        return trials + [({"max_iter": mark}, last) for mark in marks]


def recent_fits(X: Matrix, y: np.ndarray, queries: Matrix, representation: str) -> SharedFits:
    """Jobs on the same rows tend to follow each other, and most of each is the kernel's matrices.

    So a thread keeps those, but no minimum: a result does not depend on the jobs before it.
    """
    key = joblib.hash((X, y, queries, representation))
    if getattr(_recent, "key", None) != key:
        _recent.key, _recent.fits = key, SharedFits(X, y, queries, representation)
    _recent.fits.fitter.forget_minima()
    return _recent.fits


def forget_recent_fits() -> None:
    vars(_recent).clear()


def paper_recipe(penalty: Regularizer | None, settings: Settings, n_rows: int) -> Recipe:
    return Recipe(
        penalty,
        alpha_of(settings, n_rows),
        settings["n_components"],
        threshold=0.0,
        width=settings.get("width", 1.0),
        max_iter=settings["max_iter"],
        tol=settings.get("tol", TOLERANCE),
        init=settings.get("init", "auto"),
    )


def pair_count(n_rows: int) -> int:
    return n_rows * (n_rows - 1) // 2


def alpha_of(settings: Settings, n_rows: int) -> float:
    """The paper's λ weighs the penalty against a sum over pairs, and α against their mean."""
    return settings.get("alpha", settings.get("lambda", 0) / pair_count(n_rows))

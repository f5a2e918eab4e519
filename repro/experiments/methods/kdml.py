"""The KDML rows: the paper's loss, with no threshold and no scaling of the output."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from repro.core.features.kernels import Kernel, Matrix
from repro.core.kdml.fit import Fit, Fitter
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.workspace import Basis
from repro.core.regularizers import BOUNDED_DPP, REGULARIZERS, Regularizer
from repro.core.search import Axis, Settings, Trial, best_settings, decades, rounded
from repro.core.solvers.lbfgs import Callback, Functions
from repro.core.targets.classes import Classes
from repro.experiments.methods.method import (
    FLOPS,
    SLACK,
    Embedded,
    Embedder,
    Method,
    Score,
    Scorer,
    Shape,
    first_again,
    median_kernel,
    size_axis,
    width_axis,
)
from repro.experiments.profiles import Profile

TOLERANCE = 1e-4
PENALTIES = REGULARIZERS | {"bounded dpp": BOUNDED_DPP}
_PATIENCE = 300  # iterations, for a fit that runs to its minimum
_COLD, _WARM = 24, 12  # about how many it takes from a regression, and along a path
_FIRST_STOP = 4
_KEPT_ROWS = 10_000  # up to here a search keeps the matrices of a width and both its neighbours


@dataclass(frozen=True)
class KdmlMethod(Method):
    regularizer: str | None = None
    representation: str = "rtr"

    @property
    def penalty(self) -> Regularizer | None:
        return PENALTIES[self.regularizer] if self.regularizer else None

    @property
    def has_minimum(self) -> bool:
        return self.penalty is not None and self.penalty.has_minimum

    @property
    def start(self) -> str:
        return "regression" if self.has_minimum else "principal directions"

    def embedder(self, X: Matrix, y: np.ndarray, queries: Matrix) -> Embedder:
        return partial(SharedFits(X, y, queries, self.representation).embed, self.penalty)

    def scorer(
        self, X: Matrix, y: np.ndarray, queries: Matrix, score: Score, patient: bool = False
    ) -> Scorer:
        if self.has_minimum:
            return super().scorer(X, y, queries, score)
        fits = SharedFits(X, y, queries, self.representation)
        return partial(fits.stops, self.penalty, score, patient)

    def search_seconds(self, shape: Shape, settings: Settings, fits: int, kernels: int) -> float:
        setup, iteration = kdml_costs(shape, settings)
        if not self.has_minimum:
            return kernels * setup + fits * iteration * min(settings["max_iter"], 2.5 * _COLD)
        return kernels * (setup + (_COLD - _WARM) * iteration) + fits * _WARM * iteration


class SharedFits:
    """Fits that share the kernel's matrices, and start from each other's minima."""

    def __init__(self, X: Matrix, y: np.ndarray, queries: Matrix, representation: str) -> None:
        self._fitter = Fitter(X, Classes(y), 1, queries, 3 if len(y) <= _KEPT_ROWS else 1)
        self._median, self._representation, self._n_rows = median_kernel(X), representation, len(y)

    def fit(
        self, penalty: Regularizer | None, settings: Settings, callback: Callback | None = None
    ) -> Fit:
        kernel = Kernel("rbf", settings["gamma"]) if "gamma" in settings else self._median
        basis = Basis(kernel, self._representation, settings.get("n_features", 0))
        recipe = paper_recipe(penalty, settings, self._n_rows)
        return self._fitter.fit(basis, recipe, callback=callback)

    def embedded(self, fit: Fit) -> Embedded:
        """Of the latest fit."""
        both = self._fitter.embeddings(fit.solution.functions)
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

        def note(functions: Functions, _: float) -> bool:
            if (iteration := next(iterations)) != marks[0]:
                return False
            embedded = Embedded(*self._fitter.embeddings(functions))
            trials.append(({"max_iter": marks.pop(0)}, score(embedded)))
            best = best_settings(trials, SLACK)["max_iter"]
            if not patient and iteration >= 1.9 * max(best, 2 * _FIRST_STOP):
                marks.clear()
            return not marks and iteration < longest

        fit = self.fit(penalty, settings, note)
        last = score(self.embedded(fit)) if marks else 0.0  # where it ended by itself
        return trials + [({"max_iter": mark}, last) for mark in marks]


def paper_recipe(penalty: Regularizer | None, settings: Settings, n_rows: int) -> Recipe:
    return Recipe(
        penalty,
        alpha_of(settings, n_rows),
        settings["n_components"],
        threshold=0.0,
        width=settings.get("width", 1.0),
        max_iter=settings["max_iter"],
        tol=settings.get("tol", TOLERANCE),
    )


def pair_count(n_rows: int) -> int:
    return n_rows * (n_rows - 1) // 2


def alpha_of(settings: Settings, n_rows: int) -> float:
    """The paper's λ weighs the penalty against a sum over pairs, and α against their mean."""
    return settings.get("alpha", settings.get("lambda", 0) / pair_count(n_rows))


def kdml_costs(shape: Shape, settings: Settings) -> tuple[float, float]:
    """Seconds for a kernel's matrices and the start, and for an iteration."""
    n, size, width = shape.rows, settings.get("n_components", 200), settings.get("n_features")
    if width is None:
        setup, products = 2 * n * n * shape.columns + n**3 / 3, 2 * n * n * size
    else:
        setup = 3 * n * width * shape.columns + n * width * min(n, width) + min(n, width) ** 3 / 3
        products = 2 * n * n * size if width > n else (4 * n + 2 * width) * width * size
    iteration = (products + 3 * n * n * size) / FLOPS + 1.2e-9 * n * n + 2e-3
    return setup / FLOPS + 2 * iteration, iteration


def alpha_axis(penalty: Regularizer) -> Axis:
    """Half decades. Precision falls off steeply above the best α and slowly below, so start low."""
    first, last = penalty.alpha_range
    return replace(decades(first - 2, last, 0.5), start=rounded(10 ** (first + 1)))


def kdml_method(name: str, regularizer: str | None, representation: str = "rtr") -> KdmlMethod:
    fourier = representation == "rff"

    def axes(profile: Profile, shape: Shape) -> dict[str, Axis]:
        searched = width_axis(profile)
        if not profile.exhaustive:
            weight = {"alpha": alpha_axis(method.penalty)} if method.penalty else {}
            return first_again(weight | searched | size_axis(profile, shape))
        if fourier:
            searched["n_features"] = Axis([i * shape.all_columns for i in range(1, 11)])
        searched["n_components"] = Axis(profile.sizes)
        return searched | ({"lambda": decades(-5, 5)} if regularizer else {})

    def fixed(profile: Profile) -> Settings:
        limit = _PATIENCE if method.has_minimum else profile.longest_run
        settings = {"n_components": profile.n_components, "max_iter": limit}
        return settings | ({"n_features": profile.n_features} if fourier else {})

    def seconds(shape: Shape, settings: Settings) -> float:
        setup, iteration = kdml_costs(shape, settings)
        return setup + iteration * min(settings["max_iter"], _COLD)

    method = KdmlMethod(
        name,
        None,
        axes,
        seconds,
        fixed,
        revision=3,
        runner_up=True,
        regularizer=regularizer,
        representation=representation,
    )
    return method


KDML_METHODS = [
    kdml_method("KDML", None),
    kdml_method("KDML-SHN", "shn"),
    kdml_method("KDML-DPP", "dpp"),
    kdml_method("KDML-DPP-bounded", "bounded dpp"),
    kdml_method("KDML-Angle", "angle"),
    *(
        kdml_method(f"KDML-{regularizer}-{representation}".upper(), regularizer, representation)
        for representation in ("rtr", "rff")
        for regularizer in ("sfn", "vnd", "ldd")
    ),
]

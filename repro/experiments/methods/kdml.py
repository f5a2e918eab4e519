"""The KDML rows: the paper's loss, with no threshold and no scaling of the output."""

from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from repro.core.features.kernels import Kernel, Matrix
from repro.core.kdml.fit import Fitter
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.workspace import Basis
from repro.core.regularizers import REGULARIZERS, find_regularizer
from repro.core.search import Axis, Settings, decades
from repro.core.solvers.lbfgs import Callback, Functions
from repro.core.targets.classes import Classes
from repro.experiments.methods.method import (
    FLOPS,
    Embedded,
    Embedder,
    Method,
    Shape,
    Stops,
    median_kernel,
    width_axis,
)
from repro.experiments.profiles import Profile

TOLERANCE = 1e-4
_PATIENCE = 300  # iterations, for a fit that runs to its minimum
_COLD, _WARM = 16, 10  # about how many it takes from a regression, and along a path
_STOPS = 8


@dataclass(frozen=True)
class KdmlMethod(Method):
    regularizer: str | None = None
    representation: str = "rtr"

    @property
    def has_minimum(self) -> bool:
        return self.regularizer is not None and REGULARIZERS[self.regularizer].least is not None

    def embedder(self, X: Matrix, y: np.ndarray, queries: Matrix) -> Embedder:
        return partial(SharedFits(X, y, queries, self.representation).embed, self.regularizer)

    def stops(self, X: Matrix, y: np.ndarray, queries: Matrix) -> Stops:
        if self.has_minimum:
            return super().stops(X, y, queries)
        return partial(SharedFits(X, y, queries, self.representation).stops, self.regularizer)

    def search_seconds(self, shape: Shape, settings: Settings, fits: int, kernels: int) -> float:
        setup, iteration = kdml_costs(shape, settings)
        return kernels * setup + fits * iteration * (
            _WARM if self.has_minimum else settings["max_iter"]
        )


class SharedFits:
    """Fits that share the kernel's matrices, and start from each other's minima."""

    def __init__(self, X: Matrix, y: np.ndarray, queries: Matrix, representation: str) -> None:
        self._fitter, self._median = Fitter(X, Classes(y), 1, queries), median_kernel(X)
        self._representation, self._n_rows = representation, len(y)

    def embed(
        self, regularizer: str | None, settings: Settings, callback: Callback | None = None
    ) -> Embedded:
        kernel = Kernel("rbf", settings["gamma"]) if "gamma" in settings else self._median
        basis = Basis(kernel, self._representation, settings.get("n_features", 0))
        recipe = paper_recipe(regularizer, settings, self._n_rows)
        solution = self._fitter.fit(basis, recipe, callback=callback).solution
        return Embedded(*self._fitter.embeddings(solution.functions), "", solution.converged)

    def stops(self, regularizer: str | None, settings: Settings) -> list[tuple[Settings, Embedded]]:
        """Points along one run, each about √2 times as far as the one before."""
        longest, passed, iterations = settings["max_iter"], {}, count(1)
        marks = sorted({max(1, round(longest / 2 ** (step / 2))) for step in range(_STOPS)})

        def keep(functions: Functions, _: float) -> None:
            if (iteration := next(iterations)) in marks[:-1]:
                passed[iteration] = Embedded(*self._fitter.embeddings(functions))

        last = self.embed(regularizer, settings, keep)
        return [({"max_iter": mark}, passed.get(mark, last)) for mark in marks]


def paper_recipe(regularizer: str | None, settings: Settings, n_rows: int) -> Recipe:
    return Recipe(
        find_regularizer(regularizer),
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


def kdml_seconds(shape: Shape, settings: Settings) -> float:
    setup, iteration = kdml_costs(shape, settings)
    limit = settings["max_iter"]
    return setup + iteration * (_COLD if limit == _PATIENCE else limit)


def kdml_method(name: str, regularizer: str | None, representation: str = "rtr") -> KdmlMethod:
    fourier = representation == "rff"

    def axes(profile: Profile, shape: Shape) -> dict[str, Axis]:
        searched = width_axis(profile)
        if profile.exhaustive:
            if fourier:
                searched["n_features"] = Axis([i * shape.all_columns for i in range(1, 11)])
            searched["n_components"] = Axis(profile.sizes)
            return searched | ({"lambda": decades(-5, 5)} if regularizer else {})
        if regularizer:
            searched["alpha"] = decades(*REGULARIZERS[regularizer].alpha_range)
        return searched

    def fixed(profile: Profile) -> Settings:
        limit = _PATIENCE if method.has_minimum else profile.longest_run
        settings = {"n_components": profile.n_components, "max_iter": limit}
        return settings | ({"n_features": profile.n_features} if fourier else {})

    method = KdmlMethod(
        name,
        None,
        axes,
        kdml_seconds,
        fixed,
        revision=2,
        regularizer=regularizer,
        representation=representation,
    )
    return method


KDML_METHODS = [
    kdml_method("KDML", None),
    kdml_method("KDML-SHN", "shn"),
    kdml_method("KDML-DPP", "dpp"),
    kdml_method("KDML-Angle", "angle"),
    *(
        kdml_method(f"KDML-{regularizer}-{representation}".upper(), regularizer, representation)
        for representation in ("rtr", "rff")
        for regularizer in ("sfn", "vnd", "ldd")
    ),
]

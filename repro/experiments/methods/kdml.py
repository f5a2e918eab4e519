"""The KDML rows: the paper's loss, with no threshold and no scaling of the output."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from repro.core.features.kernels import Kernel, Matrix
from repro.core.kdml.fit import Fitter, Recipe
from repro.core.kdml.workspace import Basis
from repro.core.regularizers import REGULARIZERS, find_regularizer
from repro.core.search import Axis, Settings, decades
from repro.core.targets.classes import Classes
from repro.experiments.methods.method import (
    FLOPS,
    Embedded,
    Embedder,
    Method,
    Shape,
    median_kernel,
    width_axis,
)
from repro.experiments.profiles import Profile

TOLERANCE = 1e-4


@dataclass(frozen=True)
class KdmlMethod(Method):
    regularizer: str | None = None
    representation: str = "rtr"

    def embedder(self, X: Matrix, y: np.ndarray, queries: Matrix) -> Embedder:
        shared = shared_fits(X, y, queries, self.representation)
        return lambda settings: shared(self.regularizer, settings)


def shared_fits(
    X: Matrix, y: np.ndarray, queries: Matrix, representation: str
) -> Callable[[str | None, Settings], Embedded]:
    """Fits that keep the kernel's matrices from one to the next."""
    fitter, median = Fitter(X, Classes(y), 1, queries), median_kernel(X)

    def fit(regularizer: str | None, settings: Settings) -> Embedded:
        kernel = Kernel("rbf", settings["gamma"]) if "gamma" in settings else median
        basis = Basis(kernel, representation, settings.get("n_features", 0))
        found = fitter.fit(basis, paper_recipe(regularizer, settings, len(y)))
        return Embedded(*fitter.embeddings(found))

    return fit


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


def kdml_seconds(shape: Shape, settings: Settings) -> float:
    n, size, width = shape.rows, settings.get("n_components", 200), settings.get("n_features")
    if width is None:
        setup, products = 2 * n * n * shape.columns + n**3 / 3, 2 * n * n * size
    else:
        setup = 3 * n * width * shape.columns + n * width * min(n, width) + min(n, width) ** 3 / 3
        products = 2 * n * n * size if width > n else (4 * n + 2 * width) * width * size
    iteration = (products + 3 * n * n * size) / FLOPS + 1.2e-9 * n * n + 2e-3
    return 0.7 * setup / FLOPS + settings["max_iter"] * iteration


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
        settings = {"n_components": profile.n_components, "max_iter": profile.max_iter}
        return settings | ({"n_features": profile.n_features} if fourier else {})

    return KdmlMethod(
        name,
        None,
        axes,
        kdml_seconds,
        fixed,
        regularizer=regularizer,
        representation=representation,
    )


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

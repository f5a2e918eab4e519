"""The KDML rows: the paper's loss, with no threshold and no scaling of the output."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from repro.core.features.kernels import Matrix
from repro.core.regularizers import BOUNDED_DPP, REGULARIZERS, Regularizer
from repro.core.search import Axis, Settings, decades, rounded
from repro.experiments.methods.method import (
    FLOPS,
    Embedder,
    Method,
    Score,
    Scorer,
    Shape,
    first_again,
    init_axis,
    size_axis,
    width_axis,
)
from repro.experiments.methods.shared_fits import recent_fits
from repro.experiments.profiles import Profile

PENALTIES = REGULARIZERS | {"bounded dpp": BOUNDED_DPP}
_PATIENCE = 300  # iterations, for a fit that runs to its minimum
_USUAL = 16  # about how many a fit takes, with its start
_ON_THE_GRID = 60  # on average over the paper's λ, of which the strong ones converge slowly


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

    def embedder(self, X: Matrix, y: np.ndarray, queries: Matrix) -> Embedder:
        return partial(recent_fits(X, y, queries, self.representation).embed, self.penalty)

    def scorer(
        self, X: Matrix, y: np.ndarray, queries: Matrix, score: Score, patient: bool = False
    ) -> Scorer:
        if self.has_minimum:
            return super().scorer(X, y, queries, score)
        fits = recent_fits(X, y, queries, self.representation)
        return partial(fits.stops, self.penalty, score, patient)

    def search_seconds(self, shape: Shape, settings: Settings, fits: int, kernels: int) -> float:
        setup, iteration = kdml_costs(shape, settings)
        usual = _USUAL
        if "gamma" in settings:  # the paper's grid, where no run is given up early
            usual = _ON_THE_GRID if self.has_minimum else settings["max_iter"]
        return kernels * setup + fits * iteration * min(settings["max_iter"], usual)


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
        searched, starts = width_axis(profile), {} if method.has_minimum else init_axis()
        if not profile.exhaustive:
            weight = {"alpha": alpha_axis(method.penalty)} if method.penalty else {}
            return first_again(weight | searched | size_axis(profile, shape) | starts)
        if fourier:
            searched["n_features"] = Axis([i * shape.all_columns for i in range(1, 11)])
        searched["n_components"] = Axis(profile.sizes)
        return searched | starts | ({"lambda": decades(-5, 5)} if regularizer else {})

    def fixed(profile: Profile) -> Settings:
        limit = _PATIENCE if method.has_minimum else profile.longest_run
        settings = {"n_components": profile.n_components, "max_iter": limit}
        return settings | ({"n_features": profile.n_features} if fourier else {})

    def seconds(shape: Shape, settings: Settings) -> float:
        setup, iteration = kdml_costs(shape, settings)
        return setup + iteration * min(settings["max_iter"], _USUAL)

    method = KdmlMethod(
        name,
        None,
        axes,
        seconds,
        fixed,
        revision=5 if regularizer in ("dpp", "bounded dpp") else 4,
        runner_up=not fourier,  # whose features take minutes to make
        # A penalty with no minimum soon undoes that start, unless it is weak.
        from_regression={"alpha": alpha_axis(PENALTIES[regularizer]).values[0]}
        if regularizer
        else {},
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

"""A row of the retrieval tables: an estimator, the settings to search, and its cost."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from repro.core.features.kernels import Kernel, Matrix, dense, resolve_kernel
from repro.core.kdml.recipe import INITS
from repro.core.search import (
    Axis,
    Settings,
    Trial,
    best_settings,
    climb,
    decades,
    first_settings,
    rounded,
)
from repro.experiments.profiles import Profile

FLOPS = 7e10  # of the reference core, on which costs are stated
SLACK = 0.1  # points of validation precision that a later trial must gain to be preferred


class Shape(NamedTuple):
    rows: int
    columns: int  # for sparse rows, a dense width of about the same cost
    classes: int
    all_columns: int


class Embedded(NamedTuple):
    train: np.ndarray
    queries: np.ndarray
    qualifier: str = ""  # what cost forced on the method, such as "PCA to 200"
    converged: bool | None = None  # None for a method that does not say


Embedder = Callable[[Settings], Embedded]
Score = Callable[[Embedded], float]
Scorer = Callable[[Settings], list[Trial]]  # each trial holds the settings that stop the fit there


@dataclass(frozen=True)
class Method:
    """Settings are the estimator's arguments, but ``width`` is γ × the median squared distance."""

    name: str
    estimator: Callable[..., Any] | None  # None leaves the rows as they are
    axes: Callable[[Profile, Shape], dict[str, Axis]]  # the cheapest to vary first
    seconds: Callable[[Shape, Settings], float]  # of one fit
    fixed: Callable[[Profile], Settings] = field(default=lambda profile: {})
    qualifier: Callable[[Any], str] = field(default=lambda model: "")  # of the fitted estimator
    revision: int = 1
    runner_up: bool = False  # its second-best settings are scored on the test rows too
    slow: bool = False  # a search takes many minutes, so `full` gives it one split of Cars
    from_regression: Settings = field(default_factory=dict)  # first values that suit that start

    def embedder(self, X: Matrix, y: np.ndarray, queries: Matrix) -> Embedder:
        """A function that fits on ``X`` with given settings, and embeds both sets of rows."""
        if self.estimator is None:
            return lambda _: Embedded(dense(X), dense(queries))
        estimator, base = self.estimator, median_kernel(X)

        def embed(settings: Settings) -> Embedded:
            arguments = dict(settings)
            if "width" in arguments:
                arguments["gamma"] = base.scaled(arguments.pop("width")).gamma
            model = estimator(**arguments, random_state=0, n_jobs=1).fit(X, y)
            both = model.transform(X), model.transform(queries)
            return Embedded(*both, self.qualifier(model), getattr(model, "converged_", None))

        return embed

    def scorer(
        self, X: Matrix, y: np.ndarray, queries: Matrix, score: Score, patient: bool = False
    ) -> Scorer:
        """A function from settings to the score at each point where their fit might stop.

        Unless ``patient``, a fit may be given up once it has passed its best point.
        """
        embed = self.embedder(X, y, queries)
        return lambda settings: [({}, score(embed(settings)))]

    def search(self, axes: dict[str, Axis], score: Callable[[Settings], float]) -> None:
        """Call ``score`` on settings, from each axis's ``first`` value on.

        Each start has its own best settings, so both are tried, and the climb keeps to the better.
        """
        if tuple(axes.get("init", Axis(())).values) != INITS:
            climb(axes, score, SLACK)
            return
        regression, principal = (axes | {"init": Axis([init])} for init in INITS)
        for name in self.from_regression.keys() & axes.keys():
            regression[name] = axes[name].near(self.from_regression[name])
        firsts = [first_settings(regression), first_settings(principal)]
        trials = [(first, score(first)) for first in firsts]
        best = firsts.index(best_settings(trials, SLACK))
        first, value = trials[best]
        climb((regression, principal)[best], lambda at: value if at == first else score(at), SLACK)

    def search_seconds(self, shape: Shape, settings: Settings, fits: int, kernels: int) -> float:
        """Of a search's fits, which have this many kernels between them."""
        return fits * self.seconds(shape, settings)


def median_kernel(X: Matrix) -> Kernel:
    return resolve_kernel("rbf", "auto", X)


def width_axis(profile: Profile, start: float = 1.0) -> dict[str, Axis]:
    """The kernel's width: the paper's grid of γ itself, or the median rule times powers of √3."""
    if profile.exhaustive:
        return {"gamma": decades(-3, 3)}
    return {"width": Axis([rounded(3 ** (power / 2)) for power in range(-4, 5)], start=start)}


def size_axis(profile: Profile, shape: Shape) -> dict[str, Axis]:
    """K, if the profile searches it, from the least that gives every class a direction."""
    if not profile.sized:
        return {}
    enough = min(shape.classes - 1, profile.n_components)
    start = next((size for size in profile.sizes if size >= enough), profile.sizes[-1])
    return {"n_components": Axis(profile.sizes, False, start)}


def init_axis() -> dict[str, Axis]:
    """For a method that stops early, and so ends near where it started."""
    return {"init": Axis(INITS, False, "principal")}


def first_again(axes: dict[str, Axis]) -> dict[str, Axis]:
    """Splits after the first search only the first axis, so that all methods have a like budget."""
    return {name: replace(axis, once=place > 0) for place, (name, axis) in enumerate(axes.items())}

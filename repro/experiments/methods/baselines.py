"""The rows of the paper's nine baselines and of LDA, which are searched as the KDML rows are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from repro.baselines import GMML, ITML, LDA, LDML, MKDML, PCCA, DMLEig, Jain, Seraph, Tsang
from repro.baselines._base import KernelBaseline, Projected
from repro.baselines._shared import BaselineFits
from repro.baselines._spaces import LANDMARKS
from repro.core.features.kernels import Matrix
from repro.core.search import Axis, Settings, decades
from repro.experiments.methods.method import (
    FLOPS,
    Embedded,
    Embedder,
    Method,
    Shape,
    init_axis,
    median_kernel,
    size_axis,
    width_axis,
)
from repro.experiments.profiles import Profile

_DIRECTIONS = (128, 256, 512, 1024, 2048)
_PAIRS = (25_000, 100_000, 400_000, 1_600_000, 6_400_000)
_UNSEARCHED_PAIRS = {"quick": 20_000, "paper": 400_000}
_MKDML_ROWS = {"quick": 10_000, "full": 10_000, "paper": 20_000}
_ROUNDS = 3
_PATIENCE = 300  # iterations, for a fit that runs to its minimum


class Workload(NamedTuple):
    """What an iteration's cost depends on."""

    rows: int
    width: int  # of the space
    components: int
    pairs: int


@dataclass(frozen=True)
class _Row:
    estimator: Any
    own: dict[str, Axis]  # splits after the first search only the first of these
    step: Callable[[Workload], float]  # the seconds of an iteration
    steps: int | None = None  # about how many it takes to converge; None if it runs to max_iter
    tol: float | None = None  # for a solver that has a minimum to run to
    once: bool = False  # on all directions and pairs a fit takes minutes, so one search must do
    slow: bool = True  # as Method has it

    @property
    def kernel(self) -> bool:
        return issubclass(self.estimator, KernelBaseline | MKDML)

    @property
    def projected(self) -> bool:
        return issubclass(self.estimator, Projected)

    @property
    def tiled(self) -> bool:
        """Whether all pairs cost it about as much as a few million listed ones."""
        return self.estimator in (ITML, Jain)

    def takes(self, name: str) -> bool:
        return name in self.estimator().get_params()

    def available(self, shape: Shape) -> dict[str, int]:
        """The directions and pairs that the rows have, for a method that takes only some."""
        directions = shape.rows if self.kernel else min(shape.rows, shape.all_columns)
        # Twice the pairs, since some methods take at most half of each kind.
        pairs = {"n_pairs": shape.rows * (shape.rows - 1)} if self.takes("n_pairs") else {}
        return pairs | ({"n_components": directions} if self.projected else {})

    def axes(self, profile: Profile, shape: Shape) -> dict[str, Axis]:
        """Sizes come last, so that the other settings are found while fits are cheap."""
        axes = self.own | (width_axis(profile, 0.577) if self.kernel else {})
        available = self.available(shape)
        if self.takes("rank"):
            ranks = [2**power for power in range(1, 13)]
            axes["rank"] = Axis(ranks, False).near(shape.classes / 2)
        if "n_pairs" in available and profile.name not in _UNSEARCHED_PAIRS:
            counts = (*_PAIRS[1:4], available["n_pairs"]) if self.tiled else _PAIRS
            axes["n_pairs"] = _ladder(counts, available["n_pairs"], self.estimator is not Tsang)
        if not self.projected:
            axes |= size_axis(profile, shape)
        elif profile.sized:
            lifted = profile.exhaustive or self.estimator is Jain
            rungs = (*_DIRECTIONS, 4096) if lifted else _DIRECTIONS
            axes["n_components"] = _ladder(rungs, available["n_components"], 1)
        if self.takes("init"):
            axes |= init_axis()
        free = [] if self.once and profile.sized else list(self.own)[:1]
        return {name: replace(axis, once=name not in free) for name, axis in axes.items()}

    def fixed(self, profile: Profile) -> Settings:
        if self.projected:
            settings: Settings = {"n_components": 2048 if self.estimator is LDA else 200}
        else:
            settings = {"n_components": profile.n_components, "max_iter": profile.max_iter}
        if self.tol:
            settings |= {"max_iter": _PATIENCE, "tol": self.tol}
        if self.takes("n_pairs") and profile.name in _UNSEARCHED_PAIRS:
            settings["n_pairs"] = _UNSEARCHED_PAIRS[profile.name] * (2 - self.projected)
        if self.estimator is MKDML:
            settings |= {"n_rounds": _ROUNDS, "max_iter": -(-profile.max_iter // _ROUNDS)}
            settings["max_rows"] = _MKDML_ROWS[profile.name]
        return settings

    def expected(self, shape: Shape, settings: Settings) -> Settings:
        """Settings to estimate costs by: from the first rung, a climb tends to the last."""
        available = self.available(shape)
        first = min(_DIRECTIONS[1], available.get("n_components", 0))
        if settings["n_components"] != first:
            return settings
        pairs = available["n_pairs"] if self.tiled else min(_PAIRS[-1], available.get("n_pairs", 0))
        return settings | {"n_components": _DIRECTIONS[-1], "n_pairs": pairs}

    def costs(self, shape: Shape, settings: Settings) -> tuple[float, float]:
        """Seconds for the work that a kernel's fits share, and for a fit with its embeddings."""
        n = min(shape.rows, settings.get("max_rows", shape.rows))
        w = n if self.kernel else min(n, shape.all_columns)
        k = min(w, settings["n_components"])
        space = (1.7 if self.kernel else 1) * n * w * (shape.columns if w == n else w)
        principal = (6 * w + 2 * n) * w * k + 25 * w * k * k + 25 * k**3
        count = self.steps or settings["max_iter"] * settings.get("n_rounds", 1)
        fit = 0.03 + count * self.step(Workload(n, w, k, settings.get("n_pairs", 0)))
        if self.projected:
            return (space + principal) / FLOPS, fit + (3 * n * k * k + n * n * k) / FLOPS
        fit += (principal + settings.get("n_rounds", 1) * w**3 / 3) / FLOPS
        return (0, fit + 4 * space / FLOPS) if self.estimator is MKDML else (space / FLOPS, fit)


def _ladder(rungs: Sequence[int], available: int, first: int) -> Axis:
    values = sorted({min(rung, available) for rung in rungs})
    return Axis(values, False, values[min(first, len(values) - 1)])


@dataclass(frozen=True, kw_only=True)
class BaselineMethod(Method):
    row: _Row

    def embedder(self, X: Matrix, y: np.ndarray, queries: Matrix) -> Embedder:
        if self.estimator is MKDML:  # each fit mixes a kernel of its own
            return super().embedder(X, y, queries)
        shared, base = BaselineFits(X, y, queries), median_kernel(X)

        def embed(settings: Settings) -> Embedded:
            arguments = dict(settings)
            if width := arguments.pop("width", None):
                arguments["gamma"] = base.scaled(width).gamma
            model = self.row.estimator(**arguments, random_state=0, n_jobs=1)
            both = shared.embed(model)
            qualifier = forced_by_cost(model, len(y))
            return Embedded(*both, qualifier, getattr(model, "converged_", None))

        return embed

    def search_seconds(self, shape: Shape, settings: Settings, fits: int, kernels: int) -> float:
        expected = self.row.expected(shape, settings)
        shared, fit = self.row.costs(shape, expected)
        climbing = expected != settings and fits > 5  # then half of the fits are small
        fit *= 0.5 if self.row.tiled else 1  # most start from the fit before
        return min(kernels, 1 + fits // 5) * shared + fits * fit / (1 + climbing)


def forced_by_cost(model: Any, n_rows: float = np.inf) -> str:
    """What cost forced on a fitted baseline."""
    parts = []
    if getattr(model, "representation_", None) == "nystroem":
        parts.append(f"{getattr(model, 'n_features', LANDMARKS):,} landmarks")
    if isinstance(model, Projected) and model.n_components < n_rows:
        if isinstance(model, KernelBaseline):
            parts.append(f"projected by kernel PCA to {model.n_components}")
        elif model.n_components < model.n_features_in_:
            parts.append(f"PCA to {model.n_components}")
    if isinstance(model, MKDML) and model.feature_map_.width == model.max_rows:
        parts.append(f"{model.max_rows:,} sampled rows")
    if hasattr(model, "n_pairs_") and model.n_pairs < n_rows * (n_rows - 1):
        parts.append(f"up to {model.n_pairs:,} sampled pairs")
    return ", ".join(parts)


def _triangular_step(size: Workload) -> float:
    n, _, k, p = size
    pairs = min(p * (3e-10 * k + 1e-7), n * n * (1.8 * k / FLOPS + 4e-9))
    return 3 * n * k * k / FLOPS + pairs + 1e-8 * n * k


def _narrow_step(size: Workload) -> float:
    n, _, k, p = size
    return n * k * (4 * min(k, 200) + k / 4) / FLOPS + p * 1.2e-7


def _dual_step(size: Workload) -> float:
    n, _, k, p = size
    return 3 * n * k * k / FLOPS + p * (1.5e-10 * k + 1e-7)


def _closed_form(cubes: int) -> Callable[[Workload], float]:
    return lambda size: (3 * size.rows + cubes * size.components) * size.components**2 / FLOPS


def _pair_step(size: Workload) -> float:
    n, w, k, p = size
    return 4 * n * w * k / FLOPS + p * (3e-9 * k + 1e-7)


def _all_pairs_step(size: Workload) -> float:
    n, w, k, _ = size
    return (3 * n * w + 3 * n * n) * k / FLOPS + 1.2e-9 * n * n + 4e-3


def _row_step(size: Workload) -> float:
    n, w, k, _ = size
    return (3 * n * w + 6 * n * n) * k / FLOPS + 3e-9 * n * n + 4e-3


def _around(power: float) -> Axis:
    return decades(power - 1, power + 1, 0.5)


_T = Axis([0.01, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 1.0], False, 0.45)
_ROWS = {
    "ITML": _Row(ITML, {"slack_weight": _around(0)}, _triangular_step, 45, 0.01, once=True),
    "LDML": _Row(LDML, {"damping": _around(-2)}, _all_pairs_step),
    "DML-Eig": _Row(
        DMLEig, {"alpha": _around(-2), "smoothing": _around(-1)}, _narrow_step, 20, 0.01
    ),
    "Seraph": _Row(
        Seraph, {"alpha": _around(-5), "entropy_weight": _around(2)}, _pair_step, 60, 0.001
    ),
    "GMML": _Row(GMML, {"t": _T, "alpha": _around(-2)}, _closed_form(30), 1, slow=False),
    "Tsang": _Row(Tsang, {"pull": _around(-1), "C": _around(6)}, _dual_step, 120, 0.01, once=True),
    "MKDML": _Row(MKDML, {"damping": _around(-2.5), "push": _around(-0.5)}, _row_step),
    "Jain": _Row(Jain, {"slack_weight": _around(0)}, _triangular_step, 45, 0.01, once=True),
    "PCCA": _Row(PCCA, {"damping": _around(-3.5)}, _all_pairs_step, slow=False),
    "LDA": _Row(LDA, {"alpha": _around(-1)}, _closed_form(2), 1, slow=False),
}


def _method(name: str, row: _Row) -> BaselineMethod:
    def seconds(shape: Shape, settings: Settings) -> float:
        return sum(row.costs(shape, row.expected(shape, settings)))

    arguments = name, row.estimator, row.axes, seconds, row.fixed, forced_by_cost
    near = {"damping": 1e-4} if row.estimator is LDML else {}  # which is its regression's ridge
    return BaselineMethod(*arguments, revision=2, slow=row.slow, from_regression=near, row=row)


BASELINE_METHODS = [_method(name, row) for name, row in _ROWS.items()]
SEARCHED_ONCE = [name for name, row in _ROWS.items() if row.once]

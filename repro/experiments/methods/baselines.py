"""The rows of the paper's nine baselines. Each searches about as many settings as a KDML row."""

from collections.abc import Callable
from typing import Any

from repro.baselines import GMML, ITML, LDML, MKDML, PCCA, DMLEig, Jain, Seraph, Tsang
from repro.core.search import Axis, Settings, decades
from repro.experiments.methods.method import FLOPS, Method, Shape, width_axis
from repro.experiments.profiles import Profile

# Principal directions and sampled pairs, for the methods whose cost needs a bound on them.
_DIRECTIONS = {"quick": 200, "full": 300, "paper": 500}
_PAIRS = {"quick": 20_000, "full": 100_000, "paper": 200_000}
_MKDML_ROWS = {"quick": 10_000, "full": 8200, "paper": 20_000}
_ROUNDS = 3

Axes = Callable[[Profile, Shape], dict[str, Axis]]


def _axes(*, kernel: bool = False, sized: bool = False, **own: Axis) -> Axes:
    """The kernel's width, then the method's own settings, then the number of components."""

    def axes(profile: Profile, shape: Shape) -> dict[str, Axis]:
        searched = (width_axis(profile) if kernel else {}) | own
        if profile.exhaustive:
            return searched | {"n_components": Axis(profile.sizes)}
        size = profile.n_components
        return searched | (
            {"n_components": Axis([size // 2, size, 2 * size], False)} if sized else {}
        )

    return axes


def _projected(profile: Profile) -> Settings:
    return {"n_components": _DIRECTIONS[profile.name]}


def _projected_pairs(max_iter: int) -> Callable[[Profile], Settings]:
    def fixed(profile: Profile) -> Settings:
        iterations = max_iter * (5 if profile.exhaustive else 1)
        return _projected(profile) | {"n_pairs": _PAIRS[profile.name], "max_iter": iterations}

    return fixed


def _as_kdml(profile: Profile) -> Settings:
    return {"n_components": profile.n_components, "max_iter": profile.max_iter}


def _seraph_settings(profile: Profile) -> Settings:
    return _as_kdml(profile) | {"n_pairs": 2 * _PAIRS[profile.name]}


def _mkdml_settings(profile: Profile) -> Settings:
    rounds = {"n_rounds": _ROUNDS, "max_iter": -(-profile.max_iter // _ROUNDS)}
    return _as_kdml(profile) | rounds | {"max_rows": _MKDML_ROWS[profile.name]}


def forced_by_cost(model: Any) -> str:
    """What cost forced on a fitted baseline."""
    parts = []
    if getattr(model, "representation_", None) == "nystroem":
        parts.append(f"{model.feature_map_.width:,} landmarks")
    if isinstance(model, ITML | GMML | DMLEig) and model.n_features_in_ > model.n_components:
        parts.append(f"PCA to {model.n_components}")
    if isinstance(model, Jain | Tsang):
        parts.append(f"projected by kernel PCA to {model.n_components}")
    if isinstance(model, MKDML) and model.feature_map_.width == model.max_rows:
        parts.append(f"{model.max_rows:,} sampled rows")
    if hasattr(model, "n_pairs_"):
        parts.append(f"up to {model.n_pairs:,} sampled pairs")
    return ", ".join(parts)


def _cost(
    kernel: bool, iteration: Callable[[int, int, int, int], float]
) -> Callable[[Shape, Settings], float]:
    """Seconds for a fit and its embeddings.

    ``iteration`` gives one iteration's, from the rows n, the width w of the space, the
    components k and the pairs p.
    """

    def seconds(shape: Shape, settings: Settings) -> float:
        n = min(shape.rows, settings.get("max_rows", shape.rows))
        w = n if kernel else min(n, shape.all_columns)
        k = min(w, settings["n_components"])
        if w == n:
            setup = (5 if kernel else 2) * n * n * shape.columns + 10 * n * n * k
        else:
            setup = 2 * n * w * w + 6 * n * w * k
        count = settings.get("max_iter", 0) * settings.get("n_rounds", 1)
        return (
            0.03
            + (setup + 60 * w * k * k) / FLOPS
            + count * iteration(n, w, k, settings.get("n_pairs", 0))
        )

    return seconds


def _sweep(n: int, w: int, k: int, p: int) -> float:
    return p * (8 * k * k / FLOPS + 1.2e-6)


def _frank_wolfe_step(n: int, w: int, k: int, p: int) -> float:
    return (2 * n * k * k + 10 * k**3) / FLOPS + p * (2e-10 * k + 5e-8)


def _dual_step(n: int, w: int, k: int, p: int) -> float:
    return 5 * n * k * k / FLOPS + p * (1e-9 * k + 1e-7)


def _pair_step(n: int, w: int, k: int, p: int) -> float:
    return 4 * n * w * k / FLOPS + p * (3e-9 * k + 1e-7)


def _all_pairs_step(n: int, w: int, k: int, p: int) -> float:
    return (3 * n * w + 3 * n * n) * k / FLOPS + 1.2e-9 * n * n + 4e-3


def _row_step(n: int, w: int, k: int, p: int) -> float:
    return (3 * n * w + 9 * n * n) * k / FLOPS + 3e-9 * n * n + 4e-3


def _method(name: str, estimator: Any, axes: Axes, seconds: Any, fixed: Any) -> Method:
    return Method(name, estimator, axes, seconds, fixed, forced_by_cost)


BASELINE_METHODS = [
    _method(
        "ITML",
        ITML,
        _axes(slack_weight=decades(-2, 1, 0.5)),
        _cost(False, _sweep),
        _projected_pairs(8),
    ),
    _method(
        "LDML", LDML, _axes(damping=decades(-3, 0), sized=True), _cost(False, _row_step), _as_kdml
    ),
    _method(
        "DML-Eig",
        DMLEig,
        _axes(smoothing=decades(-1.5, 0, 0.5), alpha=decades(-3, -1)),
        _cost(False, _frank_wolfe_step),
        _projected_pairs(200),
    ),
    _method(
        "Seraph",
        Seraph,
        _axes(entropy_weight=decades(0, 3), alpha=decades(-6, -4)),
        _cost(False, _pair_step),
        _seraph_settings,
    ),
    _method(
        "GMML",
        GMML,
        _axes(t=Axis([0.01, 0.1, 0.3, 0.6, 0.9, 1.0], False), alpha=decades(-2, 0)),
        _cost(False, lambda *_: 0.0),
        _projected,
    ),
    _method(
        "Tsang",
        Tsang,
        _axes(kernel=True, pull=decades(-1.5, -0.5, 0.5), C=decades(4, 6)),
        _cost(True, _dual_step),
        _projected_pairs(100),
    ),
    _method(
        "MKDML",
        MKDML,
        _axes(kernel=True, damping=decades(-3, -1), push=decades(-1, 1)),
        _cost(True, _row_step),
        _mkdml_settings,
    ),
    _method(
        "Jain",
        Jain,
        _axes(kernel=True, slack_weight=decades(-0.5, 1, 0.5)),
        _cost(True, _sweep),
        _projected_pairs(8),
    ),
    _method(
        "PCCA",
        PCCA,
        _axes(kernel=True, damping=decades(-4, -2), sized=True),
        _cost(True, _all_pairs_step),
        _as_kdml,
    ),
]

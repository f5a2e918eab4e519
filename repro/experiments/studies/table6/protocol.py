"""Table 6's methods, the sizes of each profile, and the settings that are searched."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from repro.core.search import best_settings

Candidate = tuple[str, dict[str, Any]]  # a method, and the settings of its KSC

# The methods of a family share kernel blocks. Each maps to its regulariser.
FAMILIES: dict[str, dict[str, str | None]] = {
    "SC": {"SC": None},
    "KSC on landmarks": {
        "KSC": None,
        "KSC-SHN": "shn",
        "KSC-DPP": "dpp",
        "KSC-Angle": "angle",
        **{f"KSC-{name.upper()}-RTR": name for name in ("sfn", "vnd", "ldd")},
    },
    "KSC on Fourier features": {f"KSC-{name.upper()}-RFF": name for name in ("sfn", "vnd", "ldd")},
}
GAMMA, L1 = 1.0, 0.15


class Stage(NamedTuple):
    n_components: int
    n_features: int  # landmarks or Fourier features
    descriptors: int
    max_iter: int


@dataclass(frozen=True)
class Sizes:
    splits: int
    rows: tuple[int | None, int | None]  # the most training and test images
    final: Stage
    search: Stage
    search_images: int | None
    candidates: int  # for each method


_PAPER_STAGE = Stage(500, 2000, 100_000, 50)
SIZES = {
    "quick": Sizes(
        1, (3140, 1345), Stage(256, 512, 20_000, 15), Stage(100, 256, 6_000, 10), 450, 3
    ),
    "full": Sizes(
        3, (None, None), Stage(256, 1024, 30_000, 20), Stage(100, 256, 8_000, 10), 750, 5
    ),
    "paper": Sizes(5, (None, None), _PAPER_STAGE, _PAPER_STAGE, None, 11),
}
_PAPER_SIZES = (50, 100, 200, 300, 400, 500)
_PAPER_GAMMAS = [10.0**power for power in range(-3, 4)]
_PAPER_LAMBDAS = [10.0**power for power in range(-5, 6)]
_PAPER_FOURIER = [128 * multiple for multiple in range(1, 11)]


def _weights(regularizer: str | None) -> list[dict[str, Any]]:
    """The weights to try, of which a profile takes the first few.

    ``strength`` multiplies KSC's automatic α, and ``total_l2`` is K·l2; so both carry over from
    one K to another. Free atoms grow, and a larger l1 keeps their codes about as sparse.
    """
    if regularizer is None:
        return [{"l1": l1} for l1 in (L1, 0.1, 0.2, 0.075, 0.25, 0.05, 0.3, 0.03, 0.4, 0.02, 0.5)]
    if regularizer == "shn":
        return [{"l1": 2 * L1, "strength": strength} for strength in (0.1, 0.03, 0.3, 0.01, 1)]
    return [
        {"l1": L1, "strength": 1},
        {"l1": L1, "strength": 0.1},
        {"l1": 2 * L1, "strength": 0.1, "total_l2": 0.001},
        {"l1": L1, "strength": 10},
        {"l1": 2 * L1, "strength": 1, "total_l2": 0.01},
    ]


def _paper_weights(regularizer: str | None, descriptors: int) -> list[dict[str, Any]]:
    """The paper's λ₃ weighs Ω against a sum over descriptors, and α against their mean."""
    if regularizer is None:
        return _weights(None)
    forms: list[dict[str, Any]] = [{}] if regularizer == "shn" else [{}, {"total_l2": 0.01}]
    return [
        {"l1": L1, "alpha": weight / descriptors, **form}
        for weight, form in product(_PAPER_LAMBDAS, forms)
    ]


def _space(family: str, stage: Stage) -> dict[str, Any]:
    common = {"n_components": stage.n_components, "max_iter": stage.max_iter}
    if family == "SC":
        return common | {"kernel": "linear"}
    representation = "nystroem" if family == "KSC on landmarks" else "rff"
    return common | {
        "gamma": GAMMA,
        "representation": representation,
        "n_features": stage.n_features,
    }


def searches(family: str, profile: str) -> list[list[Candidate]]:
    """A family's candidates, in groups that have the same feature map."""
    sizes, methods = SIZES[profile], FAMILIES[family]
    spaces = [_space(family, sizes.search)]
    weights = {name: _weights(methods[name])[: sizes.candidates] for name in methods}
    if profile == "paper":
        axes: dict[str, Any] = {"n_components": _PAPER_SIZES}
        if family != "SC":
            axes["gamma"] = _PAPER_GAMMAS
        if spaces[0].get("representation") == "rff":
            axes["n_features"] = _PAPER_FOURIER
        spaces = [spaces[0] | dict(zip(axes, at, strict=True)) for at in product(*axes.values())]
        weights = {
            name: _paper_weights(methods[name], sizes.search.descriptors) for name in methods
        }
    return [
        [
            (name, space | {"regularizer": regularizer} | weight)
            for name, regularizer in methods.items()
            for weight in weights[name]
        ]
        for space in spaces
    ]


def finalists(family: str, profile: str, tried: list[tuple[Candidate, float]]) -> list[Candidate]:
    """Each method's best candidate, the earliest among equals, at the final size."""
    resized = {} if profile == "paper" else _space(family, SIZES[profile].final)
    best = (
        best_settings(trial for trial in tried if trial[0][0] == name) for name in FAMILIES[family]
    )
    return [(name, choice | resized) for name, choice in best]

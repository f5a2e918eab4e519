"""Table 6's methods, the sizes of each profile, and the settings that are searched."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from repro.core.search import Axis, Settings, decades, first_settings

Candidate = tuple[str, Settings]  # a method, and the settings of its KSC

GAMMA, L1 = 1.0, 0.15
SLACK = 0.3  # points of cross-validated accuracy that a later trial must gain to be preferred
UNIT = "-unit"
# Free atoms die at the λ₁ that suits unit length. Below these, codes have over 50 non-zeros.
_L1 = (0.0289, 0.05, 0.0866, L1, 0.26, 0.45)


class Row(NamedTuple):
    regularizer: str | None
    representation: str | None  # None is the linear kernel
    printed: bool  # as Eq. 6 prints it, with its λ₂ term; otherwise the atoms have unit length


_REGULARISED = {
    "KSC-DPP": ("dpp", "nystroem"),
    "KSC-Angle": ("angle", "nystroem"),
    **{
        f"KSC-{name.upper()}-{label}": (name, representation)
        for label, representation in (("RTR", "nystroem"), ("RFF", "rff"))
        for name in ("sfn", "vnd", "ldd")
    },
}
ROWS = {
    "SC": Row(None, None, False),
    "KSC": Row(None, "nystroem", False),
    "KSC-SHN": Row(None, "nystroem", True),
    **{name: Row(*kind, True) for name, kind in _REGULARISED.items()},
    **{name + UNIT: Row(*kind, False) for name, kind in _REGULARISED.items()},
}
# The two forms of a method share a pass over the images.
FAMILIES = {
    "SC": ("SC",),
    "KSC": ("KSC", "KSC-SHN"),
    **{name: (name, name + UNIT) for name in _REGULARISED},
}


class Effort(NamedTuple):
    n_components: int
    n_features: int  # landmarks or Fourier features
    descriptors: int
    max_iter: int


@dataclass(frozen=True)
class Sizes:
    groups: tuple[tuple[int, ...], ...]  # of splits that share their dictionaries
    rows: tuple[int | None, int | None]  # the most training and test images
    final: Effort
    search: Effort
    search_images: int | None
    atoms: tuple[int, ...] = ()  # the K that a climb may choose; without them there is no climb
    tunes_gamma: bool = False


_PAPER_ATOMS = (50, 100, 200, 300, 400, 500)
_PAPER_STAGE = Effort(500, 2000, 100_000, 100)
SIZES = {
    "quick": Sizes(
        ((0,),), (1400, 600), Effort(128, 256, 15_000, 15), Effort(64, 128, 5000, 10), 300
    ),
    "full": Sizes(
        ((0, 1, 2, 3, 4),),
        (None, None),
        Effort(500, 1024, 30_000, 100),
        Effort(100, 256, 10_000, 100),
        750,
        (50, 100, 200, 300, 500),
        tunes_gamma=True,
    ),
    "paper": Sizes(tuple(zip(range(5))), (None, None), _PAPER_STAGE, _PAPER_STAGE, None),
}
# Where the paper's figures cannot be met anyway, `full` searches neither K nor γ.
_STAND_IN = replace(
    SIZES["full"], final=Effort(256, 1024, 30_000, 100), atoms=(256,), tunes_gamma=False
)
_PAPER_GAMMAS = [10.0**power for power in range(-3, 4)]
_PAPER_LAMBDAS = [10.0**power for power in range(-5, 6)]
_PAPER_FOURIER = [128 * multiple for multiple in range(1, 11)]
_PAPER_L1 = (L1, 0.1, 0.2, 0.075, 0.25, 0.05, 0.3, 0.03, 0.4, 0.02, 0.5)
TOLERANCE = 5e-4


def sizes_of(profile: str, dataset: str) -> Sizes:
    return _STAND_IN if (profile, dataset) == ("full", "caltech101-30") else SIZES[profile]


def axes(method: str) -> dict[str, Axis]:
    """λ₃, λ₁ and λ₂, in units that carry over from one K to another.

    ``strength`` multiplies KSC's automatic α. Under Eq. 6, λ₁ is ``l1·length`` and λ₂ is
    ``l1/(K·length²)``: ``l1`` then sets the codes' sparsity, and ``length`` the atoms' scale. Only
    the regularisers that aim G at I can tell one scale from another.
    """
    row = ROWS[method]
    found = {"strength": decades(-1, 1, 0.5)} if row.regularizer else {}
    found["l1"] = Axis(_L1, False, _L1[0] if row.printed else L1)
    if row.printed:
        aims = row.regularizer in ("sfn", "vnd", "ldd")
        found["length"] = Axis([0.5, 1.0, 2.0] if aims else [1.0])
    return found


def space(method: str, stage: Effort, gamma: float = GAMMA) -> Settings:
    """All of a KSC's settings but its weights."""
    regularizer, representation, _ = ROWS[method]
    common: Settings = {"regularizer": regularizer, "n_components": stage.n_components}
    common |= {"max_iter": stage.max_iter, "tol": TOLERANCE}
    if representation is None:
        return common | {"kernel": "linear"}
    return common | {
        "gamma": gamma,
        "representation": representation,
        "n_features": stage.n_features,
    }


def first_weights(method: str) -> Settings:
    return first_settings(axes(method))


def climbs(method: str, sizes: Sizes, gamma: float) -> list[tuple[Settings, list]]:
    """For each climb in turn, its fixed settings and its axes as JSON."""
    found = [(space(method, sizes.search, gamma), _as_json(axes(method)))]
    if len(sizes.atoms) > 1:
        atoms = ["n_components", list(sizes.atoms), False, sizes.atoms[-1]]
        found.append((space(method, sizes.final, gamma), [atoms]))
    return found


def gamma_climb(representation: str, sizes: Sizes) -> tuple[Settings, list]:
    """Plain KSC's, over γ and λ₁. The best γ depends on the features, so it has them all."""
    stage = sizes.search._replace(n_features=sizes.final.n_features)
    gammas = Axis([GAMMA * 2.0**power for power in (-1, 0, 1)])
    fixed = space("KSC", stage) | {"representation": representation}
    return fixed, _as_json({"gamma": gammas} | axes("KSC"))


def _as_json(own: dict[str, Axis]) -> list[list]:
    return [[name, list(axis.values), axis.widen, axis.first] for name, axis in own.items()]


def _quick_weights(method: str) -> list[Settings]:
    """Three values of the first axis, at a λ₁ that keeps the codes cheap."""
    row = ROWS[method]
    first = first_weights(method) | ({"l1": _L1[1]} if row.printed else {})
    if row.regularizer:
        return [first | {"strength": strength} for strength in (1.0, 0.1, 10.0)]
    place = _L1.index(first["l1"])
    return [first | {"l1": _L1[place + step]} for step in (0, -1, 1)]


def _paper_weights(method: str, stage: Effort) -> list[Settings]:
    """The paper's λ weigh a penalty against a sum over descriptors, and ours against their mean."""
    row, weights = ROWS[method], [each / stage.descriptors for each in _PAPER_LAMBDAS]
    if row.regularizer:
        others = {
            name: value for name, value in first_weights(method).items() if name != "strength"
        }
        return [others | {"alpha": weight} for weight in weights]
    if row.printed:
        return [{"l1": L1, "l2": weight} for weight in weights]
    return [{"l1": l1} for l1 in _PAPER_L1]


def grids(family: str, profile: str) -> list[list[Candidate]]:
    """The candidates of a profile that does not climb, in lists that have one feature map."""
    stage, methods = SIZES[profile].search, FAMILIES[family]
    if profile != "paper":
        return [[(m, space(m, stage) | each) for m in methods for each in _quick_weights(m)]]
    crossed: dict[str, tuple | list] = {"n_components": _PAPER_ATOMS}
    if family != "SC":
        crossed["gamma"] = _PAPER_GAMMAS
    if ROWS[family].representation == "rff":
        crossed["n_features"] = _PAPER_FOURIER
    return [
        [
            (method, space(method, stage) | dict(zip(crossed, at, strict=True)) | weights)
            for method in methods
            for weights in _paper_weights(method, stage)
        ]
        for at in product(*crossed.values())
    ]

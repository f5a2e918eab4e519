"""What the `full` profile spares itself on the datasets that it knows."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

from repro.core.search import Axis, Settings
from repro.datasets.dataset import Dataset
from repro.experiments.methods.method import Method
from repro.experiments.profiles import Profile

_FEW_SPLITS = 3  # the fewest that give a verdict on K
_KNOWN = ("r52", "cars", "cars-long-tail", "birds")
_IN_WORDS = "R52, Cars and Birds"
FIRST_SPLIT_NOTE = f"To save time, {_IN_WORDS} have only their first split."


def economises(profile: Profile, dataset: Dataset) -> bool:
    return profile.economical and dataset.name in _KNOWN


def split_count(profile: Profile, dataset: Dataset, slow: bool = False) -> int:
    """Cars' splits differ only in their validation rows, so a ``slow`` row loses least there."""
    if not economises(profile, dataset):
        return profile.splits
    return 1 if slow and dataset.name == "cars" else min(profile.splits, _FEW_SPLITS)


def economy_notes(profile: Profile, cells: Sequence[tuple[Dataset, Method]]) -> list[str]:
    """What a table with these cells was spared."""
    cut = dict.fromkeys(
        method.name
        for dataset, method in cells
        if split_count(profile, dataset, method.slow) < split_count(profile, dataset)
    )
    on_all = (
        f"To save time, {_IN_WORDS} have {_FEW_SPLITS} splits where the paper has 5. The "
        "first split's search begins at what validation rows chose in an earlier run, which on "
        "Cars and Birds had ResNet-50 features."
    )
    on_cars = (
        f"On Cars the slow rows ({', '.join(cut)}) have one split, and verdicts compare them on "
        "that. Jain and Tsang begin there at their choices on Birds."
    )
    known = any(economises(profile, dataset) for dataset, _ in cells)
    return [on_all] * known + [on_cars] * bool(cut)


def with_first_guesses(
    profile: Profile, dataset: Dataset, method: Method, axes: dict[str, Axis]
) -> dict[str, Axis]:
    """The axes of a first split's climb, beginning at what validation chose on similar features.

    A ladder whose guess is "all" has only its last rung.
    """
    guesses = _guesses().get(dataset.name, {}).get(method.name, {}) if profile.economical else {}
    return axes | {
        name: replace(axes[name], values=axes[name].values[-1:], start=None)
        if guess == "all"
        else axes[name].near(guess)
        for name, guess in guesses.items()
    }


@cache
def _guesses() -> dict[str, dict[str, Settings]]:
    return json.loads((files(__package__) / "first_guesses.json").read_bytes())

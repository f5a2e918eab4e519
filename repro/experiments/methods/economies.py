"""What the `full` profile spares itself on the datasets that it knows."""

import json
from dataclasses import replace
from functools import cache
from importlib.resources import files

from repro.core.search import Axis, Settings
from repro.datasets.dataset import Dataset
from repro.experiments.methods.method import Method
from repro.experiments.profiles import Profile

FEW_SPLITS = 3  # the fewest that give a verdict on K
_KNOWN = ("r52", "cars", "cars-long-tail", "birds")


def economises(profile: Profile, dataset: Dataset) -> bool:
    return profile.economical and dataset.name in _KNOWN


def split_count(profile: Profile, dataset: Dataset, most: int = FEW_SPLITS) -> int:
    return min(profile.splits, most) if economises(profile, dataset) else profile.splits


def most_splits(dataset: Dataset, method: Method) -> int:
    """Cars' splits differ only in their validation rows, so a slow row loses least there."""
    return 1 if method.slow and dataset.name == "cars" else FEW_SPLITS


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

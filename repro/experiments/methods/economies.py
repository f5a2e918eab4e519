"""What the `full` profile spares itself on the datasets that it knows."""

import json
from dataclasses import replace
from functools import cache
from importlib.resources import files

from repro.core.search import Axis, Settings
from repro.datasets.dataset import Dataset
from repro.experiments.methods.method import Method
from repro.experiments.profiles import Profile

SLOW_SPLITS = {"cars": 1, "birds": 3}
SWEEP_SPLITS = 3  # the fewest that give a verdict on K


def split_count(profile: Profile, dataset: Dataset, method: Method) -> int:
    if profile.economical and method.slow:
        return min(profile.splits, SLOW_SPLITS.get(dataset.name, profile.splits))
    return profile.splits


def for_sweeps(profile: Profile) -> Profile:
    """For a target that fits every value of a setting on each split."""
    fewer = min(profile.splits, SWEEP_SPLITS)
    return replace(profile, splits=fewer) if profile.economical else profile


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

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


def split_count(profile: Profile, dataset: Dataset, method: Method) -> int:
    fewer = profile.name == "full" and method.slow
    return (
        min(profile.splits, SLOW_SPLITS.get(dataset.name, profile.splits))
        if fewer
        else profile.splits
    )


def with_first_guesses(
    profile: Profile, dataset: Dataset, method: Method, axes: dict[str, Axis]
) -> dict[str, Axis]:
    """The axes of a first split's climb, beginning at what validation chose on similar features.

    A ladder whose guess is "all" has only its last rung.
    """
    guesses = (
        _guesses().get(dataset.name, {}).get(method.name, {}) if profile.name == "full" else {}
    )
    return axes | {
        name: replace(axes[name], values=axes[name].values[-1:], start=None)
        if guess == "all"
        else axes[name].near(guess)
        for name, guess in guesses.items()
    }


@cache
def _guesses() -> dict[str, dict[str, Settings]]:
    return json.loads((files(__package__) / "first_guesses.json").read_bytes())

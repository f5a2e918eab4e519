"""Searching a method's settings on validation rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

Settings = dict[str, Any]
Trial = tuple[Settings, float]
WIDENINGS = 3


@dataclass(frozen=True)
class Axis:
    """Ascending values of a setting. If ``widen``, they are geometric and may be extended."""

    values: Sequence[Any]
    widen: bool = True


def decades(first: float, last: float, step: float = 1) -> Axis:
    return Axis([rounded(10**power) for power in np.arange(first, last + step / 2, step)])


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def search_by_axis(axes: dict[str, Axis], score: Callable[[Settings], float]) -> list[Trial]:
    """Start in the middle and move to the best value of each axis in turn.

    An axis whose best value lies at an end grows there, up to ``WIDENINGS`` times.
    """
    best = {name: axis.values[(len(axis.values) - 1) // 2] for name, axis in axes.items()}
    trials = [(best, score(best))]

    def attempt(name: str, values: Iterable[Any]) -> Settings:
        for settings in ({**best, name: value} for value in values):
            if all(settings != tried for tried, _ in trials):
                trials.append((settings, score(settings)))
        return best_settings(trials)

    for name, axis in axes.items():
        values = list(axis.values)
        best = attempt(name, values)
        for _ in range(WIDENINGS if axis.widen and len(values) > 1 else 0):
            if best[name] not in (values[0], values[-1]):
                break
            end, inner = values[:2] if best[name] == values[0] else values[:-3:-1]
            further = (
                max(1, round(end**2 / inner)) if isinstance(end, int) else rounded(end**2 / inner)
            )
            values = sorted({*values, further})
            best = attempt(name, [further])
    return trials


def grid(axes: dict[str, Axis]) -> list[Settings]:
    combinations = product(*(axis.values for axis in axes.values()))
    return [dict(zip(axes, values, strict=True)) for values in combinations]


def best_settings(trials: Iterable[Trial]) -> Settings:
    """The settings with the highest mean score over their folds; the earliest, among equals."""
    scores = defaultdict(list)
    for settings, value in trials:
        scores[tuple(settings.items())].append(value)
    return dict(max(scores, key=lambda key: float(np.mean(scores[key]))))


def at_grid_end(trials: Sequence[Trial]) -> list[str]:
    """The settings whose best value is the lowest or highest of several that were tried."""
    best = best_settings(trials)
    tried = {name: {settings[name] for settings, _ in trials} for name in best}
    return [
        name
        for name, values in tried.items()
        if len(values) > 2 and best[name] in (min(values), max(values))
    ]

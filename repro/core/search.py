"""What every search over settings shares: axes, trials, and which trial wins."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar

import numpy as np

Candidate = TypeVar("Candidate")
Settings = dict[str, Any]
Trial = tuple[Settings, float]
WIDENINGS = 12  # steps beyond an end


def best_settings(trials: Iterable[tuple[Candidate, float]], slack: float = 0.0) -> Candidate:
    """The earliest candidate whose mean score over its folds is within ``slack`` of the highest."""
    candidates, scores = {}, defaultdict(list)
    for candidate, score in trials:
        candidates[repr(candidate)] = candidate
        scores[repr(candidate)].append(score)
    means = {key: round(float(np.mean(each)), 9) for key, each in scores.items()}
    best = max(means, key=means.__getitem__)
    return candidates[next((key for key in means if means[key] >= means[best] - slack), best)]


@dataclass(frozen=True)
class Axis:
    """Ascending values of a setting. If ``widen``, they are geometric and may be extended."""

    values: Sequence[Any]
    widen: bool = True
    start: Any = None  # where a climb begins; None is the middle
    once: bool = False  # it is costly, so searches that follow another keep that one's choice

    @property
    def first(self) -> Any:
        return self.values[(len(self.values) - 1) // 2] if self.start is None else self.start

    def near(self, value: float) -> "Axis":
        """The same, beginning at its value of the nearest magnitude."""
        return replace(self, start=min(self.widened(), key=lambda each: abs(np.log(each / value))))

    def widened(self) -> list[Any]:
        """Every value that a climb may reach."""
        low, high, steps = self.values[0], self.values[-1], len(self.values) - 1
        if not (self.widen and steps):
            return list(self.values)
        factors = (high / low) ** (np.arange(1, WIDENINGS + 1) / steps)
        beyond = [*(low / factors), *(high * factors)]
        whole = isinstance(high, int)
        return sorted({*self.values, *(max(1, round(x)) if whole else rounded(x) for x in beyond)})


def first_settings(axes: dict[str, Axis]) -> Settings:
    return {name: axis.first for name, axis in axes.items()}


def decades(first: float, last: float, step: float = 1) -> Axis:
    return Axis([rounded(10**power) for power in np.arange(first, last + step / 2, step)])


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def climb(
    axes: dict[str, Axis], score: Callable[[Settings], float], slack: float = 0.0
) -> list[Trial]:
    """Step along one axis at a time, until no step on any gains more than ``slack``.

    After a move the earlier axes come first again, so the cheap ones belong in front. The first
    is followed for as long as the score rises at all, since small gains add up on a long slope.
    The choice is ``best_settings(trials, slack)``, and all its neighbours are among the trials.
    """
    trials: list[Trial] = []

    def scored(settings: Settings) -> float:
        if all(settings != tried for tried, _ in trials):
            trials.append((settings, score(settings)))
        return next(value for tried, value in trials if tried == settings)

    best, names = first_settings(axes), list(axes)
    scored(best)
    pending = list(names)
    while pending:
        name = pending.pop(0)
        values = axes[name].widened()
        for step in (1, -1):
            here = best
            while 0 <= (place := values.index(here[name]) + step) < len(values):
                last, here = here, here | {name: values[place]}
                rose = scored(here) > scored(last)
                if (found := best_settings(trials, slack)) != best:
                    best, pending = found, list(names)
                if here != best and not (rose and name == names[0]):
                    break
    return trials


def runner_up(trials: Sequence[Trial], chosen: Settings, names: Iterable[str]) -> Settings | None:
    """The best trial that differs from ``chosen`` in one of the named settings."""
    names = list(names)
    others = [trial for trial in trials if any(trial[0][name] != chosen[name] for name in names)]
    return best_settings(others) if others else None


def grid(axes: dict[str, Axis]) -> list[Settings]:
    combinations = product(*(axis.values for axis in axes.values()))
    return [dict(zip(axes, values, strict=True)) for values in combinations]


def at_grid_end(trials: Sequence[Trial], slack: float = 0.0) -> list[str]:
    """The numeric settings whose best value is the lowest or highest of several that were tried."""
    best = best_settings(trials, slack)
    numeric = [name for name, value in best.items() if not isinstance(value, str)]
    tried = {name: {settings[name] for settings, _ in trials} for name in numeric}
    return [
        name
        for name, values in tried.items()
        if len(values) > 1 and best[name] in (min(values), max(values))
    ]

"""What every search over settings shares: axes, trials, and which trial wins."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Generic, TypeVar

import numpy as np

Candidate = TypeVar("Candidate")
Settings = dict[str, Any]
Trial = tuple[Settings, float]
WIDENINGS = 3


def best_settings(trials: Iterable[tuple[Candidate, float]]) -> Candidate:
    """The candidate with the highest mean score over its folds; the earliest, among equals."""
    candidates, scores = {}, defaultdict(list)
    for candidate, score in trials:
        candidates[repr(candidate)] = candidate
        scores[repr(candidate)].append(score)
    return candidates[max(scores, key=lambda key: round(float(np.mean(scores[key])), 9))]


class Trials(Generic[Candidate]):
    """Candidates, each scored once: by one number, or by one for each held-out row."""

    def __init__(self) -> None:
        self.tried: list[tuple[Candidate, float]] = []
        self._scores: dict[str, np.ndarray] = {}

    def best(self, candidates: Sequence[Candidate], score: Callable[[Candidate], Any]) -> Candidate:
        for each in candidates:
            if repr(each) not in self._scores:
                scores = self._scores[repr(each)] = np.asarray(score(each))
                self.tried.append((each, float(scores.mean())))
        return best_settings((each, self._scores[repr(each)].mean()) for each in candidates)

    def beats(self, challenger: Candidate, holder: Candidate, errors: float) -> bool:
        """Whether the paired gain exceeds this many standard errors."""
        gain = self._scores[repr(challenger)] - self._scores[repr(holder)]
        return bool(gain.mean() > errors * gain.std() / gain.size**0.5 + 1e-9)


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
    trials: Trials[Settings] = Trials()

    def attempt(name: str, values: Iterable[Any]) -> Settings:
        return trials.best([best, *({**best, name: value} for value in values)], score)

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
    return trials.tried


def grid(axes: dict[str, Axis]) -> list[Settings]:
    combinations = product(*(axis.values for axis in axes.values()))
    return [dict(zip(axes, values, strict=True)) for values in combinations]


def at_grid_end(trials: Sequence[Trial]) -> list[str]:
    """The settings whose best value is the lowest or highest of several that were tried."""
    best = best_settings(trials)
    tried = {name: {settings[name] for settings, _ in trials} for name in best}
    return [
        name
        for name, values in tried.items()
        if len(values) > 2 and best[name] in (min(values), max(values))
    ]

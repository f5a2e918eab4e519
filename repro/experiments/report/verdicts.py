"""The rule that turns paired differences into a verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

HOLDS, UNCLEAR, REVERSED = "holds", "not distinguishable", "reversed"
_RESAMPLES = 2000


class Difference(NamedTuple):
    """A mean difference in the claim's favour, and its 95% interval."""

    mean: float
    low: float
    high: float

    def verdict(self, margin: float = 0.0) -> str:
        """A claim of being no worse passes ``margin``, the loss that still counts as none."""
        return HOLDS if self.low > -margin else REVERSED if self.high < -margin else UNCLEAR


def paired(differences: np.ndarray, items: np.ndarray | None = None) -> Difference:
    """A percentile bootstrap over items. An item that several splits test is drawn as one."""
    index = (
        np.arange(len(differences)) if items is None else np.unique(items, return_inverse=True)[1]
    )
    sums, counts = np.bincount(index, differences), np.bincount(index)
    if len(sums) < 3:  # too few to say how the difference varies
        return Difference(float(np.mean(differences)), -np.inf, np.inf)
    rng = np.random.default_rng(0)
    draws = (rng.integers(0, len(sums), len(sums)) for _ in range(_RESAMPLES))
    low, high = np.quantile(
        [sums[draw].sum() / counts[draw].sum() for draw in draws], [0.025, 0.975]
    )
    return Difference(float(np.mean(differences)), float(low), float(high))


class Comparison(NamedTuple):
    against: str
    difference: Difference
    margin: float = 0.0

    @property
    def verdict(self) -> str:
        return self.difference.verdict(self.margin)


def weakest(comparisons: Sequence[Comparison]) -> Comparison:
    """A claim of several parts holds only if all do, and is reversed if any is."""
    order = (REVERSED, UNCLEAR, HOLDS)
    return min(comparisons, key=lambda each: (order.index(each.verdict), each.difference.mean))

"""The rule that turns paired differences into a verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

HOLDS, UNCLEAR, REVERSED = "holds", "not distinguishable", "reversed"
OPEN = "open"  # the interval says that it holds, but the comparison is not a fair one
_RANKS = {REVERSED: 0, UNCLEAR: 1, OPEN: 2, HOLDS: 2}


class Difference(NamedTuple):
    """A mean difference in the claim's favour, and its 95% interval."""

    mean: float
    low: float
    high: float

    def verdict(self, margin: float = 0.0) -> str:
        """A claim of being no worse passes ``margin``, the loss that still counts as none."""
        return HOLDS if self.low > -margin else REVERSED if self.high < -margin else UNCLEAR


def paired(
    differences: np.ndarray, items: np.ndarray | None = None, splits: np.ndarray | None = None
) -> Difference:
    """A t interval whose variance is that between items plus that between splits.

    An item that several splits test counts once. The degrees of freedom are Satterthwaite's.
    """
    mean = float(np.mean(differences))
    residuals = differences - mean
    parts = [_between(residuals, np.arange(len(residuals)) if items is None else items)]
    if parts[0][1] < 2:  # too few to say how the difference varies
        return Difference(mean, -np.inf, np.inf)
    if splits is not None and len(np.unique(splits)) > 1:
        parts.append(_between(residuals, splits))
    if not (variance := sum(part for part, _ in parts)):
        return Difference(mean, mean, mean)
    freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in parts)
    reach = float(stdtrit(freedom, 0.975)) * variance**0.5
    return Difference(mean, mean - reach, mean + reach)


def _between(residuals: np.ndarray, groups: np.ndarray) -> tuple[float, int]:
    """The variance of the mean if whole groups are drawn, and its degrees of freedom."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], residuals) / len(residuals)
    return float(np.sum(sums**2)) * len(sums) / max(1, len(sums) - 1), len(sums) - 1


class Contrast(NamedTuple):
    against: str
    difference: Difference
    margin: float = 0.0
    # The difference again with runner-up settings: on our side, on theirs, and on both.
    others: tuple[Difference, ...] = ()
    doubt: str = ""  # why the rival might do better than it did here
    splits: int = 1  # that both sides have

    @property
    def verdict(self) -> str:
        found = self.difference.verdict(self.margin)
        return OPEN if found == HOLDS and self.doubt else found


def weakest(comparisons: Sequence[Contrast]) -> Contrast:
    """A claim of several parts holds only if all do, and is reversed if any is."""
    found = min(comparisons, key=lambda each: (_RANKS[each.verdict], each.difference.mean))
    return found._replace(doubt=next((each.doubt for each in comparisons if each.doubt), ""))


def stable(comparisons: Sequence[Contrast]) -> bool | None:
    """Whether runner-up settings all give the claim the same verdict; None if there are none."""
    if not all(each.others for each in comparisons):
        return None
    again = ([each._replace(difference=other) for other in each.others] for each in comparisons)
    verdicts = {weakest(case).verdict for case in zip(*again, strict=True)}
    return verdicts == {weakest(comparisons).verdict}

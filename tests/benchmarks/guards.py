"""The rules by which `make bench-check` tells a regression from noise."""

from typing import NamedTuple

SLOWDOWN = 1.4  # a ratio must worsen by this factor, and by its noise on top, to fail
MAX_NOISE = 0.25  # so that no amount of noise hides a kernel that is twice as slow


class Guard(NamedTuple):
    worse: int  # +1 where more is worse, and −1 where less is
    share: float  # a figure may worsen by this share of the old one ...
    amount: float  # ... and by this much on top

    def allows(self, old, new):
        return self.worse * (new - old) <= self.share * old + self.amount


# By unit. These move only with rounding, so they can be compared between machines.
PORTABLE = {
    "% precision": Guard(-1, 0, 1),
    "% accuracy": Guard(-1, 0, 1),
    "% MAP@R": Guard(-1, 0, 1),
    "% nDCG": Guard(-1, 0, 1),
    "% score": Guard(-1, 0, 1),
    "% F1": Guard(-1, 0, 1),
    "% R²": Guard(-1, 0, 1),
    "% AUC": Guard(-1, 0, 1),
    "% calibration error": Guard(+1, 0, 1),
    "nats of log-loss": Guard(+1, 0.05, 0),
    "% error": Guard(+1, 0, 0.5),
    "MB": Guard(+1, 0.2, 0.1),
    "GB": Guard(+1, 0.2, 0.02),
    "evaluations": Guard(+1, 0.15, 2),
    "× fewer evaluations": Guard(-1, 0.15, 0),
    "% above": Guard(+1, 0, 0.5),  # an optimum
    "points of precision": Guard(+1, 0, 0.3),  # between two fits of one problem
}
# These come from one round, so they get the allowance of the noisiest ratio, and a second.
_ONE_ROUND = SLOWDOWN * (1 + MAX_NOISE) - 1
WALL_TIME = {"s": Guard(+1, _ONE_ROUND, 1), "min": Guard(+1, _ONE_ROUND, 1 / 60)}


def paired(baseline, current):
    before = {old.key: old for old in baseline}
    return [(before[new.key], new) for new in current if new.key in before]


def slowdowns(baseline, current):
    """(job, factor) for each job all of whose ratios worsened beyond their noise.

    A busy machine slows one side of one comparison; slower code worsens every comparison.
    """
    changes = {}
    for old, new in paired(baseline, current):
        if new.unit == "×" and (new.at_least, new.at_most) != (None, None):
            factor = new.value / old.value if new.at_least is None else old.value / new.value
            allowed = SLOWDOWN * (1 + min(max(new.noise, old.noise), MAX_NOISE))
            changes.setdefault(new.job, []).append((factor, allowed))
    return [
        (job, min(factor for factor, _ in found))
        for job, found in changes.items()
        if all(factor > allowed for factor, allowed in found)
    ]


def regressions(baseline, current, same_machine=False):
    """A sentence for each thing that fails the check."""
    found = [
        f"{job} is {factor:.1f} times slower than its baseline"
        for job, factor in slowdowns(baseline, current)
    ]
    guards = PORTABLE | (WALL_TIME if same_machine else {})
    for old, new in paired(baseline, current):
        guard, change = guards.get(new.unit), f"{new}, from {old.value:.4g}"
        if guard and not guard.allows(old.value, new.value):
            found.append(change)
        elif new.unit in PORTABLE and new.misses(new.value) and not new.misses(old.value):
            found.append(f"{change}, so it no longer meets its target")
    return found

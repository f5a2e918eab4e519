"""What a claim is made of: methods' scores on the same items, and comparisons between them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from repro.core.search import Settings
from repro.datasets.splits import split_rows
from repro.experiments.engine.jobs import Outcome
from repro.experiments.profiles import Profile
from repro.experiments.report.verdicts import Contrast, Difference, paired

MARGIN = 1.0  # points that a claim of "matches" or "does not hurt" may lose
NEW = ("SFN", "VND", "LDD")
Value = Callable[[Outcome], np.ndarray | float]


class RowMissing(LookupError):
    """A claim needs a method that was left out, so it gets no verdict."""


class Claim(NamedTuple):
    text: str
    target: str  # whose results decide it
    unit: str
    # Given one dataset's outcomes. No comparisons means that it does not apply to that dataset.
    compare: Callable[[list[Outcome], Profile], list[Contrast]]
    gallery: str = ""  # "training" or "test", for a claim about retrieval


class SearchedGrid(NamedTuple):
    """For the table of grids."""

    table: str
    outcome: Outcome
    tried: list[Settings]
    chosen: Settings


class Scores(NamedTuple):
    """For each method, a value for each unit, higher being better."""

    values: dict[str, np.ndarray]
    items: np.ndarray | None = None  # each unit's test row
    splits: np.ndarray | None = None  # and its split
    runner_ups: dict[str, np.ndarray] | None = None  # the values with the second-best settings
    doubts: Mapping[str, str] = {}  # why a method might do better than it did here

    def compare(self, ours: Sequence[str], theirs: Sequence[str], margin: float = 0.0) -> Contrast:
        """The mean of one group of methods less that of another."""
        if missing := {*ours, *theirs} - self.values.keys():
            raise RowMissing(missing)
        # A method with fewer splits has the first ones, and so the first units.
        shared = min(len(self.values[name]) for name in (*ours, *theirs))
        items, splits = (
            None if each is None else each[:shared] for each in (self.items, self.splits)
        )

        def difference(left: dict[str, np.ndarray], right: dict[str, np.ndarray]) -> Difference:
            lead = np.mean([left[name][:shared] for name in ours], axis=0)
            rival = np.mean([right[name][:shared] for name in theirs], axis=0)
            return paired(lead - rival, items, splits)

        best, second = self.values, self.runner_ups
        cases = [(second, best), (best, second), (second, second)] if second else []
        others = tuple(difference(*case) for case in cases)
        doubt = next((self.doubts[name] for name in theirs if name in self.doubts), "")
        count = shared if splits is None else len(np.unique(splits))
        return Contrast(" / ".join(theirs), difference(best, best), margin, others, doubt, count)

    def beats_each(self, ours: Sequence[str], rivals: Iterable[str]) -> list[Contrast]:
        return [self.compare(ours, [rival]) for rival in rivals]

    def where(self, kept: np.ndarray) -> "Scores":
        def cut(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {method: each[kept[: len(each)]] for method, each in values.items()}

        items, splits = (None if each is None else each[kept] for each in (self.items, self.splits))
        runner_ups = self.runner_ups and cut(self.runner_ups)
        return Scores(cut(self.values), items, splits, runner_ups, self.doubts)


Rule = Callable[[Scores], list[Contrast]]


def gather(outcomes: Iterable[Outcome], value: Value) -> dict[str, np.ndarray]:
    """Each method's values, split after split."""
    parts: dict[str, list] = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.split):
        parts.setdefault(outcome.method, []).append(np.atleast_1d(value(outcome)))
    return {method: np.concatenate(values) for method, values in parts.items()}


def on_test_rows(
    outcomes: Sequence[Outcome],
    limits: Sequence[int | None],
    value: Value,
    runner_up: Value | None = None,
) -> Scores:
    """From one dataset's outcomes, given the most training and test rows that a split has."""
    if not outcomes:
        raise RowMissing
    splits = sorted({outcome.split for outcome in outcomes})
    rows = [split_rows(outcomes[0].dataset, split, *limits)[1] for split in splits]
    return Scores(
        gather(outcomes, value),
        np.concatenate(rows),
        np.repeat(splits, list(map(len, rows))),
        gather(outcomes, runner_up) if runner_up else None,
    )


def new_rows(family: str, representation: str = "RTR") -> list[str]:
    return [f"{family}-{name}-{representation}" for name in NEW]


def orderings(family: str, plain: dict[str, str], suffix: str = "") -> dict[str, Rule]:
    """What the 2017 paper says of both KDML and KSC, among the rows that end in ``suffix``.

    ``plain`` has the rows that do not favour orthogonality, under their names in the claim.
    """
    new, fourier = ([name + suffix for name in new_rows(family, each)] for each in ("RTR", "RFF"))
    older = [f"{family}-DPP{suffix}", f"{family}-Angle{suffix}"]
    return {
        **{
            f"the new regularisers beat {name}": partial(Scores.beats_each, ours=new, rivals=[row])
            for name, row in plain.items()
        },
        "the new regularisers beat DPP and Angle": lambda s: s.beats_each(
            new, [*older, *s.values.keys() & {f"{family}-DPP-bounded{suffix}"}]
        ),
        "VND and LDD beat SFN": lambda s: s.beats_each(new[1:], new[:1]),
        "RFF matches RTR": lambda s: [s.compare(fourier, new, MARGIN)._replace(against="RTR")],
    }

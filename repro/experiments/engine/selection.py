"""A part of the work: the cells that a user asks for, or those that are finished."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from repro.experiments.engine.jobs import Outcome, Study


@dataclass(frozen=True)
class Selection:
    methods: Sequence[str] = ()  # none is all
    datasets: Sequence[str] = ()
    splits: int | None = None  # how many, from the first

    def of(self, studies: Iterable[Study]) -> list[Study]:
        return [
            study
            for study in studies
            if _among(study.methods, self.methods)
            and _among([study.dataset.name], self.datasets)
            and (self.splits is None or study.split < self.splits)
        ]

    def check(self, studies: Sequence[Study]) -> None:
        """Raise if it names something that these studies lack."""
        methods = dict.fromkeys(name for study in studies for name in study.methods)
        datasets = dict.fromkeys(study.dataset.name for study in studies)
        cases = ("method", self.methods, methods), ("dataset", self.datasets, datasets)
        for noun, asked, known in cases if studies else ():
            for name in asked:
                if not _among(known, [name]):
                    raise ValueError(f"no {noun} {name!r} here; choose from {', '.join(known)}")
        if studies and not self.of(studies):
            raise ValueError("none of those methods runs on those datasets")


def _among(names: Iterable[str], asked: Collection[str]) -> bool:
    """Case does not matter, and a remark in brackets may be left out."""
    spellings = {each.casefold() for name in names for each in (name, name.partition(" (")[0])}
    return not asked or any(name.casefold() in spellings for name in asked)


def finished_part(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """On each dataset, the methods that have begun, and the first splits that all those have.

    So every comparison stays paired, and a column's cells are means over the same splits.
    """
    lacking = {
        (each.dataset.name, each.method) for each in outcomes if each.error and not each.split
    }
    begun = [each for each in outcomes if (each.dataset.name, each.method) not in lacking]
    ends: dict[str, int] = {}
    for each in sorted(begun, key=lambda each: each.split):
        if each.error:
            ends.setdefault(each.dataset.name, each.split)
    return [each for each in begun if each.split < ends.get(each.dataset.name, each.split + 1)]

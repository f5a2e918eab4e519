"""The three protocols, and what a target is told about its run."""

from dataclasses import dataclass, field
from pathlib import Path

from repro.datasets import registry
from repro.datasets.dataset import Dataset
from repro.datasets.splits import column_counts
from repro.experiments.engine.catalogue import (
    PluginVersion,
    read_catalogue,
    write_catalogue,
    write_plugins,
)


@dataclass(frozen=True)
class Profile:
    """The protocol of the retrieval tables. Other targets key their own sizes on ``name``."""

    name: str
    splits: int
    max_train: int | None  # rows for the final fit
    max_test: int | None
    folds: int  # the training part is cut into this many folds ...
    validated: int  # ... and this many of them are validated on
    n_components: int  # K, where it is not searched
    sizes: tuple[int, ...]  # the K that a search or Table 3 may try
    n_features: int  # Q, where it is not searched
    max_iter: int  # for the baselines
    longest_run: int  # for KDML without a minimum, whose iterations are searched
    exhaustive: bool = False  # the paper's whole grids, in place of a climb
    sized: bool = False  # K is searched
    economical: bool = False  # it takes the shortcuts of methods/economies.py


_FULL_SIZES = (25, 50, 100, 200, 300, 500)
_PAPER_SIZES = (50, 100, 200, 300, 400, 500)
PROFILES = {
    "quick": Profile("quick", 2, 1500, 2000, 4, 1, 50, (5, 10, 20, 50, 100), 8192, 30, 45),
    "full": Profile(
        "full", 5, None, None, 4, 1, 200, _FULL_SIZES, 20_480, 40, 256, sized=True, economical=True
    ),
    "paper": Profile(
        "paper", 5, None, None, 5, 5, 200, _PAPER_SIZES, 4096, 200, 181, exhaustive=True, sized=True
    ),
}


@dataclass
class Context:
    profile: Profile
    data: Path
    out: Path
    hints: list[str] = field(default_factory=list)  # for the user, after the run
    remembers: bool = False  # datasets that only the records know take part too
    as_recorded: bool = False  # and stand for those of the same name in the data folder
    plugins: list[PluginVersion] = field(default_factory=list)  # users' own rows
    _found: dict[str, list[Dataset]] = field(default_factory=dict)

    @property
    def records(self) -> Path:
        return self.out / "records"

    def found(self, kind: str) -> list[Dataset]:
        if kind not in self._found:
            present = {each.name: each for each in registry.find(self.data, kind)}
            known = {each.name: each for each in read_catalogue(self.records).get(kind, [])}
            for name in present.keys() & known.keys():
                if present[name].checksum == known[name].checksum:
                    present[name].facts.update(known[name].facts)
                elif self.as_recorded:
                    del present[name]
                    self.hints.append(
                        f"The records are of {known[name].title} as it was, and the report keeps "
                        f"to them; the {name} in {self.data} differs."
                    )
            lacking = self.remembers and known.keys() - present.keys()
            self._found[kind] = list((known | present if lacking else present).values())
        return self._found[kind]

    def remember(self, replacing: bool = True) -> None:
        """Keep with the records what rendering them needs to know of datasets and methods.

        Unless ``replacing``, a dataset that is known there under one of these names stays.
        """
        for dataset in self._found.get("retrieval", []):
            column_counts(dataset)  # for Table 1, which is part of every report
        found = dict(self._found)
        for kind, known in read_catalogue(self.records).items():
            if kind in found and not replacing:
                old = {each.name: each for each in known}
                found[kind] = [
                    _unless_other(each, old.get(each.name, each)) for each in found[kind]
                ]
        write_catalogue(self.records, found)
        write_plugins(self.records, self.plugins)

    def datasets(self, kind: str) -> list[Dataset]:
        """Those in the data folder, or else the built-in ones."""
        if found := self.found(kind):
            return found
        self.hint_at_data()
        return registry.BUILT_IN[kind]()

    def hint_at_data(self) -> None:
        hint = (
            f"Built-in data stands in, since {self.data} lacks the paper's datasets. "
            "`repro data list` says how to get them, and DATA=folder (--data) points at them."
        )
        if hint not in self.hints:
            self.hints.append(hint)


def _unless_other(dataset: Dataset, known: Dataset) -> Dataset:
    return dataset if dataset.checksum == known.checksum else known

"""What the user said about a file's columns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from repro.files.table import ReadOptions, Table, name_key
from repro.files.vectors import stem


@dataclass(frozen=True)
class Roles:
    label: str | Sequence[str] = ()
    id: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    fill_missing: bool = False
    options: ReadOptions = field(default_factory=ReadOptions)
    target: str | None = None  # the kind of labels; unless given, the model's or else classes
    group: str | None = None
    weight: str | None = None
    label_file: str | None = None
    pairs: str | None = None  # a file, as is the next
    triplets: str | None = None

    @property
    def labels(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else list(self.label or ())

    def files(self) -> list[str]:
        return [path for path in (self.label_file, self.pairs, self.triplets) if path is not None]

    def names(self) -> list[str]:
        given = (*self.labels, self.id, self.group, self.weight, *self.ignore, *self.categorical)
        return [name for name in given if name is not None]


def resolve(table: Table, names: Sequence[str]) -> list[str]:
    """Columns named one by one, with commas, or by a pattern. ``v`` names ``v[0]``, ``v[1]``…"""
    lists = defaultdict(list)
    for column in table.columns:
        lists[name_key(stem(column))].append(column)

    def named(name: str) -> list[str]:
        if found := table.find(name):
            return [found]
        if "*" in name:
            return [each for each in table.columns if fnmatchcase(each.lower(), name.lower())]
        return [each for each in lists.get(name_key(name), []) if stem(each) != each]

    parts = (part for name in names for part in ([name] if named(name) else name.split(",")))
    found = (column for part in parts for column in named(part) or [table.require(part)])
    return list(dict.fromkeys(found))

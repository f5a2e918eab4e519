"""What the user said about a file's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from repro.core.tables.table import ReadOptions


@dataclass(frozen=True)
class Roles:
    label: str | Sequence[str] = ()
    id: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    fill_missing: bool = False  # whether to leave out rows without a label
    options: ReadOptions = field(default_factory=ReadOptions)
    target: str | None = None  # the kind of labels; unless given, the model's or else judged
    group: str | None = None
    weight: str | None = None
    label_file: str | None = None
    pairs: str | None = None  # a file, as is the next
    triplets: str | None = None
    numeric: Sequence[str] = ()
    text: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", replace(self.options, ignore=tuple(self.ignore)))

    @property
    def labels(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else list(self.label or ())

    def files(self) -> list[str]:
        return [path for path in (self.label_file, self.pairs, self.triplets) if path is not None]

    def names(self) -> list[str]:
        """Of the columns that are to be used."""
        kinds = (*self.categorical, *self.numeric, *self.text)
        given = (*self.labels, self.id, self.group, self.weight, *kinds)
        return [name for name in given if name is not None]

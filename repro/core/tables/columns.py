"""A feature column: finding it in a table, and reading its cells."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from repro.core.errors import DataError
from repro.core.tables import dates, numbers
from repro.core.tables.categories import FLAGS, as_code, positions_in, read_categories
from repro.core.tables.cells import EMPTY, count_missing
from repro.core.tables.table import TEXT, Table, listing, name_words
from repro.core.tables.vectors import lengths_in, spread_out, vector_length

AMOUNTS = ("number", "date", "duration")
_CODE_NAMES = {"zip", "zipcode", "postcode", "postal", "postalcode", "plz", "code", "phone"}


def names_codes(name: str) -> bool:
    return not _CODE_NAMES.isdisjoint(name_words(name))


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = "number"  # or "date", "duration", "category" or "text"
    categories: tuple[str, ...] = ()  # among amounts, the words that recur, such as "3+"
    commonest: str = ""  # stands in for an empty cell, unless that is one of the categories
    form: str | None = None  # of numbers, "flags" or "codes"; of dates, "dmy" or "mdy"

    _state: ClassVar = ("name", "kind", "categories", "commonest", "form")

    def is_sound(self) -> bool:
        kinds = (*AMOUNTS, "category" if self.categories else "text")
        texts = all(isinstance(text, str) for text in (self.name, self.commonest, *self.categories))
        return texts and self.kind in kinds and self.form in (None, "flags", "codes", *dates.ORDERS)

    def amounts(self, table: Table, mark: str | None, otherwise: str = "") -> np.ndarray:
        """Numbers, days or seconds, with NaN for an empty cell. ``otherwise`` ends the advice."""
        if self.categories:
            cells = table.columns[self.name].astype(object)
            cells[positions_in(self.categories, table.text(self.name), as_code) >= 0] = None
            table = replace(table, columns={self.name: cells})
        if self.kind == "date":
            order = table.options.date_order or self.form
            return dates.read_dates(table, self.name, order, otherwise)
        if self.kind == "duration":
            return dates.read_durations(table, self.name, otherwise)
        strays = []

        def word(cell: str) -> float | None:
            if self.form == "flags":
                return FLAGS.get(cell.casefold())
            # Text with digits may be an amount in another form, such as "45k".
            harmless = names_codes(self.name) or not any(map(str.isdigit, cell))
            if self.form == "codes" and harmless and cell != self.name:
                strays.append(cell)
                return np.nan
            return None

        values = numbers.read_numbers(table, self.name, mark or ".", otherwise, word)
        if strays:
            warnings.warn(
                f"{table.source}, column {self.name!r}: words among these codes count as "
                f"empty cells: {listing(strays)}",
                stacklevel=2,
            )
        return values

    def one_hot(self, table: Table, unseen: dict[str, list[str]]) -> sparse.csr_array:
        """Values that are none of the categories go into ``unseen``."""
        cells = read_categories(table, self.name, self.categories)
        if "" not in self.categories:
            cells[cells == ""] = self.commonest
        places = positions_in(self.categories, cells, as_code)
        known = places >= 0
        if self.kind == "category" and not known.all():
            unseen[self.name] = sorted(set(cells[~known]))
        entries = np.ones(known.sum()), (np.flatnonzero(known), places[known])
        return sparse.csr_array(entries, shape=(len(table), len(self.categories)))

    def count_empty(self, table: Table) -> int:
        if self.kind in AMOUNTS:
            return count_missing(table.columns[self.name])
        empty = EMPTY.difference(filter(None, self.categories))
        return sum(cell in empty for cell in table.text(self.name))


def one_hots(table: Table, columns: Sequence[Column]) -> list[sparse.csr_array]:
    unseen: dict[str, list[str]] = {}
    blocks = [column.one_hot(table, unseen) for column in columns if column.categories]
    if unseen:
        (name, values), *others = unseen.items()
        more = f", and others in {listing((each for each, _ in others), 4)}" if others else ""
        warnings.warn(
            f"{table.source}: values not seen in training count as none of the known ones: "
            f"{listing(values)} in column {name!r}{more}",
            stacklevel=2,
        )
    return blocks


def matched(table: Table, columns: Sequence[Column]) -> Table:
    """The table with just these columns, under their names, and its vectors spread out."""
    wanted = [column.name for column in columns]
    lengths = lengths_in(name for name in wanted if table.find(name) is None)
    table = spread_out(table, {found: n for v, n in lengths.items() if (found := table.find(v))})
    missing = [name for name in wanted if table.find(name) is None]
    if missing and not table.options.header:
        return _by_position(table, wanted)
    if table.keyed and 0 < len(missing) < len(wanted):
        table = replace(table, columns=table.columns | dict.fromkeys(missing, _empty(table)))
    elif len(missing) > 1:
        raise DataError(
            f"{table.source} lacks columns that the model needs: {listing(missing)}; "
            f"it has {listing(table.columns)}{table.header_hint()}"
        )
    names, known = {name: table.require(name) for name in wanted}, set(wanted)
    for asked, found in names.items():
        if asked != found and found in known:  # a model with both x and X, and a file with one
            raise DataError(f"{table.source} has no column named {asked!r}")
    return _renamed(table, names)


def unnamed_features(table: Table, width: int) -> Table:
    """For a model of a bare matrix: the one vector of its width, or else all free columns."""
    if table.seems_to_lack_names():
        raise DataError(f"{table.source} begins with numbers, not names; pass --no-header")
    lengths = {name: vector_length(table, name) for name in _free(table)}
    if len(fitting := [name for name, length in lengths.items() if length == width]) == 1:
        table = replace(table, columns={fitting[0]: table.columns[fitting[0]]})
    table = spread_out(table, lengths)
    check_width(table, len(_free(table)), width)
    return _renamed(table, {name: name for name in _free(table)})


def _empty(table: Table) -> np.ndarray:
    return np.zeros(len(table), TEXT)


def _free(table: Table) -> list[str]:
    return [name for name in table.columns if name not in table.no_features]


def _by_position(table: Table, wanted: list[str]) -> Table:
    check_width(table, len(_free(table)), len(wanted))
    return _renamed(table, dict(zip(wanted, _free(table), strict=True)))


def _renamed(table: Table, names: dict[str, str]) -> Table:
    """``names`` gives the table's name for each new one. The file's other pieces follow."""

    def rename(piece: Table) -> Table:
        columns = {new: piece.columns[old] for new, old in names.items() if old in piece.columns}
        return replace(piece, columns=columns, no_features={})

    if (file := table.file) is None:
        return rename(table)
    return replace(rename(table), file=replace(file, again=lambda: map(rename, file.again())))


def check_width(table: Table, found: int, needed: int) -> None:
    if found != needed:
        advice = "; name the others with --label, --id or --ignore"
        raise DataError(
            f"{table.source} has {found} feature columns, and the model needs {needed}"
            + (advice if table.matrix is None and found > needed else "")
        )

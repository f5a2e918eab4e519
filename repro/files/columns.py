"""Which of a table's columns are features, and their values as numbers."""

import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from repro.core.errors import DataError
from repro.core.memory import require_memory
from repro.core.tables.table import Table, as_text, listing, name_key
from repro.files import numbers
from repro.files.categories import positions_in, read_categories, warn_of_lookalikes

MOST_CATEGORIES = 1000
LARGEST_VALUE = np.float64(1e150)  # its square, summed over many rows, is still finite
FILL_ADVICE = "correct it, or pass --fill-missing"
TRAINING_ADVICE = ", or pass --categorical or --ignore for this column"


@dataclass(frozen=True)
class Column:
    """One feature column. These fields are part of the format of saved models."""

    name: str
    kind: str = "number"  # or "date" or "category"
    categories: tuple[str, ...] = ()
    commonest: str = ""

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    def is_sound(self) -> bool:
        kinds = ("category",) if self.categories else ("number", "date")
        texts = (self.name, self.commonest, *self.categories)
        return self.kind in kinds and all(isinstance(text, str) for text in texts)


def choose_columns(
    table: Table, others: Collection[str | None], categorical: Collection[str] = ()
) -> tuple[Column, ...]:
    """Every column but ``others`` that can be a feature, with a warning for those that cannot."""
    columns, others, categorical = [], set(others), set(categorical)
    for name in table.columns:
        if name in others:
            continue
        column = _describe(table, name, forced=name in categorical)
        if isinstance(column, Column):
            columns.append(column)
        elif column:
            warnings.warn(f"{table.source}: left out {name!r}, which {column}", stacklevel=2)
    if not columns:
        raise DataError(f"{table.source} has no column to learn from, besides the labels")
    return tuple(columns)


def _describe(table: Table, name: str, forced: bool) -> Column | str:
    """The column, or the reason why it is no feature."""
    kind = "category" if forced else numbers.kind_of(table.columns[name])
    if name in table.no_features and not forced:
        return table.no_features[name]
    if kind == "empty":
        return "is empty"
    if kind != "category":
        _warn_of_identifier(table, name)
        return Column(name, kind)
    counts = Counter(cell for cell in read_categories(table, name) if cell)
    if not counts:
        return "is empty"
    if len(counts) == 1 and counts.total() == len(table):
        return "is the same in every row"
    if not forced and len(counts) > max(0.9 * counts.total(), 3):
        return "has different text in nearly every row (--id carries such a column through)"
    if len(counts) > MOST_CATEGORIES:
        raise DataError(
            f"{table.source}: the column {name!r} has {len(counts):,} different values, and the "
            f"limit for categories is {MOST_CATEGORIES:,}; pass --ignore or --id for it"
        )
    warn_of_lookalikes(table, name, counts)
    categories = tuple(sorted(counts))
    return Column(name, kind, categories, max(categories, key=counts.__getitem__))


def _looks_like_identifier(table: Table, name: str) -> bool:
    """A row number is a harmful feature: in a file sorted by class, it gives the class away."""
    if name_key(name).split(" ")[-1] in ("id", "index"):
        return len(set(table.text(name))) == len(table)
    if len({cell for cell in map(as_text, table.columns[name][:20]) if cell.isdecimal()}) < 20:
        return False
    values = {int(cell) for cell in table.text(name) if cell.isdecimal() and len(cell) < 20}
    return len(values) == len(table) and max(values) - min(values) < 2 * len(table)


def _warn_of_identifier(table: Table, name: str) -> None:
    if _looks_like_identifier(table, name):
        warnings.warn(
            f"{table.source}: {name!r} is used as a feature; if it only identifies rows, "
            "pass it to --id or --ignore",
            stacklevel=2,
        )


def encode(
    table: Table, columns: Sequence[Column], fill: bool, decimal: str | None, training: bool
) -> np.ndarray:
    """Numbers as they are and categories one-hot. With ``fill``, missing numbers are NaN."""
    names, width = _match(table, columns), sum(column.width for column in columns)
    what = f"making {len(table):,} rows of {width:,} features from {table.source}"
    require_memory(16 * len(table) * width, what, "use fewer rows")
    numeric = [name for name, column in zip(names, columns, strict=True) if column.kind == "number"]
    marks = numbers.decimal_marks(table, numeric, decimal)
    matrix, advice = np.zeros((len(table), width)), TRAINING_ADVICE if training else ""
    start = 0
    for name, column in zip(names, columns, strict=True):
        if column.kind == "category":
            places = _places(table, name, column, fill)
            known = np.flatnonzero(places >= 0)
            matrix[known, start + places[known]] = 1
        elif column.kind == "date":
            matrix[:, start] = checked_numbers(
                table, name, numbers.read_dates(table, name, advice), fill
            )
        else:
            values = numbers.read_numbers(table, name, marks[name], advice)
            matrix[:, start] = checked_numbers(table, name, values, fill)
        start += column.width
    return matrix


def _match(table: Table, columns: Sequence[Column]) -> list[str]:
    wanted = [column.name for column in columns]
    missing = [name for name in wanted if table.find(name) is None]
    if len(missing) > 1:
        raise DataError(
            f"{table.source} lacks columns that the model needs: {listing(missing)}; "
            f"it has {listing(table.columns)}{table.header_hint()}"
        )
    names, known = [table.require(name) for name in wanted], set(wanted)
    for asked, found in zip(wanted, names, strict=True):
        if asked != found and found in known:  # a model with both x and X, and a file with one
            raise DataError(f"{table.source} has no column named {asked!r}")
    return names


def faulty(values: np.ndarray, fill: bool) -> np.ndarray:
    if values.dtype.kind != "f":
        return np.zeros(values.shape, bool)
    beyond = np.abs(values) > LARGEST_VALUE
    return beyond if fill else beyond | np.isnan(values)


def too_large(value: float) -> str:
    if np.isinf(value):
        return "is not a finite number"
    return f"is beyond {LARGEST_VALUE:g}, so distances overflow; correct it, or rescale the column"


def checked_numbers(table: Table, name: str, values: np.ndarray, fill: bool) -> np.ndarray:
    faults = faulty(values, fill)
    if not faults.any():
        return values
    first = int(faults.argmax())
    cell = table.text(name)[first]
    if not np.isnan(values[first]):
        raise table.error(first, name, f"{cell[:40]!r} {too_large(values[first])}")
    what = f"the value is missing ({cell})" if cell else "the cell is empty"
    more = f", like {faults.sum() - 1} more in this column" if faults.sum() > 1 else ""
    raise table.error(first, name, f"{what}{more}; {FILL_ADVICE}")


def _places(table: Table, name: str, column: Column, fill: bool) -> np.ndarray:
    cells = read_categories(table, name)
    empty = cells == ""
    if empty.any() and not fill:
        raise table.error(int(empty.argmax()), name, f"the cell is empty; {FILL_ADVICE}")
    cells[empty] = column.commonest
    places = positions_in(column.categories, cells)
    if (places < 0).any():
        warnings.warn(
            f"{table.source}, column {name!r}: values not seen in training count as none of the "
            f"known ones: {listing(sorted(set(cells[places < 0])))}",
            stacklevel=2,
        )
    return places

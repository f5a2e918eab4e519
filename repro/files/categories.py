"""Labels and categories: text that names one of a few things."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from repro.core.errors import DataError
from repro.files.numbers import parse_number
from repro.files.table import Table, as_text, listing

_MOST_FRACTIONAL_LABELS = 20
_OR_NUMBERS = ", unless you pass --target continuous"


def read_categories(table: Table, name: str) -> np.ndarray:
    """A column's text. Spreadsheets respell true and false, so those have one spelling."""
    cells = table.text(name)
    if {cell.casefold() for cell in set(cells)} <= {"true", "false", ""}:
        return np.array([cell.casefold() for cell in cells], dtype=object)
    return cells


def _loose(value: str) -> str:
    value = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    return re.sub(r"^\+(?=\d)|(?<=\d)[.,]0+$|\.$", "", value)


def _by_spelling(values: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for value in values:
        groups[_loose(value)].append(value)
    return groups


def warn_of_lookalikes(table: Table, name: str, values: Iterable[str]) -> None:
    """Values that differ only in case stay apart, since they may be codes such as AA and Aa."""
    if alike := [group for group in _by_spelling(sorted(values)).values() if len(group) > 1]:
        warnings.warn(
            f"{table.source}, column {name!r}: {listing(alike[0])} count as different values; "
            "spell them alike if they are the same",
            stacklevel=2,
        )


def positions_in(known: Sequence[str], cells: np.ndarray) -> np.ndarray:
    """Each cell's place among the known values, or -1. ``Red`` finds ``red``, and 1.0 finds 1."""
    places = {value: place for place, value in enumerate(known)}
    spellings = _by_spelling(known)
    for cell in set(cells) - set(known):
        alike = spellings.get(_loose(cell), [])
        places[cell] = places[alike[0]] if len(alike) == 1 else -1
    return np.array([places[cell] for cell in cells], dtype=np.intp)


def are_integers(labels: Iterable[str]) -> bool:
    return all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)


def class_codes(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label's place among the classes, or -1, whether either is text or numbers."""
    known, given = ([as_text(label) for label in each.tolist()] for each in (classes, labels))
    return positions_in(known, np.array(given, dtype=object))


def as_classes(table: Table, name: str, labels: np.ndarray) -> np.ndarray:
    """Labels for fitting: integers if each is written as one (so not 007), else text."""
    values = set(labels)
    if table.columns[name].dtype == object and any(value[0] == "[" for value in values):
        warnings.warn(
            f"{table.source}: each list in {name!r} is taken for one class; "
            "for several labels a row, pass --target multilabel",
            stacklevel=2,
        )
    if len(values) == 1:
        raise DataError(
            f"{table.source}: the column {name!r} has only one class, {listing(values)}; "
            "at least two are needed"
        )
    if len(values) == len(labels):
        raise DataError(
            f"{table.source}: every label in the column {name!r} is different; "
            f"--label needs a column of classes{_OR_NUMBERS}"
        )
    if are_integers(values):
        return labels.astype(np.int64)
    numbers = [parse_number(value.replace(",", "."), ".") for value in values]
    fractions = sum(number is not None and not number.is_integer() for number in numbers)
    if None not in numbers and fractions > _MOST_FRACTIONAL_LABELS:
        raise DataError(
            f"{table.source}: the column {name!r} holds continuous values, such as "
            f"{labels[0]}; --label needs a column of classes{_OR_NUMBERS}"
        )
    warn_of_lookalikes(table, name, values)
    return labels

"""Labels and categories: text that names one of a few things."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from repro.core.tables.categories import are_integers as are_integers
from repro.core.tables.categories import class_codes as class_codes
from repro.core.tables.table import Table, listing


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

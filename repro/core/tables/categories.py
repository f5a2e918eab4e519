"""Labels and categories: text that names one of a few things."""

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from repro.core.tables.cells import EMPTY
from repro.core.tables.dates import parse_duration
from repro.core.tables.table import Table, as_text, listing

TRUTHS = {"true": 1.0, "false": 0.0}
FLAGS = TRUTHS | {"yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0}


def read_categories(table: Table, name: str, known: Sequence[str] = ()) -> np.ndarray:
    """A column's text, with nothing for ``NA`` and the like, unless that is a known value."""
    empty = EMPTY.difference(known)
    return np.array(["" if cell in empty else cell for cell in table.text(name)], object)


def _loose(value: str) -> str:
    value = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    return re.sub(r"^\+(?=\d)|(?<=\d)[.,]0+$|\.$", "", value)


def as_code(value: str) -> str:
    """Looser still, since a DataFrame or a spreadsheet makes 1.5 of 01.50."""
    if (seconds := parse_duration(value)) is not None:
        return f"{seconds} s"
    number = re.fullmatch(r"0*(\d+)(?:([.,]\d*[1-9])0*)?", value := _loose(value))
    return number[1] + (number[2] or "").replace(",", ".") if number else value


def _by_spelling(values: Iterable[str], spelling: Callable[[str], Any]) -> dict[Any, list[str]]:
    groups = defaultdict(list)
    for value in values:
        groups[spelling(value)].append(value)
    return groups


def without_respellings(counts: Counter[str]) -> Counter[str]:
    """``red``, ``Red`` and ``RED.`` count as the commonest of them. ``AA`` and ``Aa`` are codes."""
    merged: Counter[str] = Counter()
    for word, group in _by_spelling(sorted(counts), _loose).items():
        usual = all(
            each in (each.lower(), each.upper(), each.title(), each.capitalize()) for each in group
        )
        if usual and (len(word) > 2 or word in FLAGS):
            merged[max(group, key=counts.__getitem__)] = sum(map(counts.__getitem__, group))
        else:
            merged.update({each: counts[each] for each in group})
    return merged


def warn_of_lookalikes(table: Table, name: str, values: Iterable[str]) -> None:
    """Values that differ only in case stay apart, since they may be codes such as AA and Aa."""
    groups = _by_spelling(sorted(values), _loose).values()
    if alike := [group for group in groups if len(group) > 1]:
        warnings.warn(
            f"{table.source}, column {name!r}: {listing(alike[0])} count as different values; "
            "spell them alike if they are the same",
            stacklevel=2,
        )


def positions_in(
    known: Sequence[str], cells: np.ndarray, loose: Callable[[str], str] = _loose
) -> np.ndarray:
    """Each cell's place among the known values, or -1.

    ``Red`` finds ``red``, 1.0 finds 1 and, where all known values say yes or no, 1 finds ``True``.
    """
    flags = all(loose(value) in FLAGS for value in known if value)

    def spelling(value: str) -> object:
        return FLAGS.get(loose(value), loose(value)) if flags else loose(value)

    places = {value: place for place, value in enumerate(known)}
    if others := set(cells) - set(known):
        spellings = _by_spelling(known, spelling)
        for cell in others:
            alike = spellings.get(spelling(cell), [])
            places[cell] = places[alike[0]] if len(alike) == 1 else -1
    return np.array([places[cell] for cell in cells], dtype=np.intp)


def are_integers(labels: Iterable[str]) -> bool:
    return all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)


def class_codes(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label's place among the classes, or -1, whether either is text or numbers."""
    known, given = ([as_text(label) for label in each.tolist()] for each in (classes, labels))
    return positions_in(known, np.array(given, dtype=object))

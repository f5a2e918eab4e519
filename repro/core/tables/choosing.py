"""Which of a training table's columns are features, and of what kind."""

import warnings
from collections import Counter
from collections.abc import Mapping

import numpy as np

from repro.core.errors import DataError
from repro.core.tables import identifiers
from repro.core.tables.categories import (
    TRUTHS,
    read_categories,
    warn_of_lookalikes,
    without_respellings,
)
from repro.core.tables.cells import hashable, is_missing
from repro.core.tables.columns import Column, names_codes
from repro.core.tables.dates import shown_order
from repro.core.tables.kinds import TESTS, kind_of
from repro.core.tables.numbers import either_way, is_number, plain_numbers
from repro.core.tables.table import Table, as_text

_MOST_CATEGORIES = 40  # values beyond these are too rare to learn one by one, so they are text
_MOST_WORDS = 10  # that recur among numbers
_RECURS = 3  # times; a word that is rarer among numbers is damage, such as a row of units


def choose_columns(table: Table, given: Mapping[str, str]) -> tuple[Column, ...]:
    """All that can be features, with a warning for those that cannot. ``given`` has kinds."""
    free = [name for name in table.columns if name in given or name not in table.no_features]
    columns = []
    for name in table.columns:
        if name in table.no_features and name not in given:
            found: Column | str = table.no_features[name]
        else:
            found = _describe(table, name, given.get(name), alone=len(free) == 1)
        if isinstance(found, Column):
            columns.append(found)
        elif found:
            warnings.warn(f"{table.source}: left out {name!r}, which {found}", stacklevel=2)
    if not columns:
        raise DataError(f"{table.source} has no column to learn from, besides the labels")
    return tuple(columns)


def _describe(table: Table, name: str, given: str | None, alone: bool) -> Column | str:
    """The column, or the reason why it is no feature."""
    kind = kind_of(table.columns[name])
    if given in ("category", "text") or (kind == "category" and not given):
        return _of_text(table, name, given)
    if kind == "empty":
        return "is empty"
    if kind in ("date", "duration"):
        filled = (cell for cell in hashable(table.columns[name]) if not is_missing(cell))
        others = {as_text(c): n for c, n in Counter(filled).items() if not TESTS[kind](c)}
        order = shown_order([table], name) or table.options.date_order
        return Column(
            name, kind, _recurring(name, Counter(others)), form=order if kind == "date" else None
        )
    return _of_numbers(table, name, surely=bool(given) or alone)


def _of_text(table: Table, name: str, given: str | None) -> Column | str:
    counts = Counter(cells := read_categories(table, name))
    counts = counts if given else without_respellings(counts)
    values = [value for value in counts if value]
    if not values:
        return "is empty"
    if not given and all(value.casefold() in TRUTHS for value in values):
        return Column(name, form="flags")
    if len(counts) == 1:
        return "is the same in every row"
    differ = identifiers.nearly_all_differ(len(values), len(table) - counts[""])
    if not given and differ and identifiers.are_text_ids(name, values):
        return f"only names the rows (to use it, pass it to {table.option('text')})"
    if not given:
        identifiers.ask_about_groups(table, name, cells)
    if given == "text" or (not given and (differ or len(values) > _MOST_CATEGORIES)):
        return Column(name, "text")
    warn_of_lookalikes(table, name, values)
    categories = tuple(sorted(counts))
    return Column(name, "category", categories, max(categories, key=counts.__getitem__))


def _of_numbers(table: Table, name: str, surely: bool) -> Column | str:
    values, words = _numbers_and_words(table.columns[name])
    whole = len(values) > 0 and np.isfinite(values).all() and (values == np.round(values)).all()
    if whole and not surely and not words and identifiers.are_number_ids(table, name, values):
        return f"only names the rows (to use it, pass it to {table.option('numeric')})"
    if np.isin(values, (0, 1)).all() and all(word.casefold() in TRUTHS for word in words):
        return Column(name, form="flags")
    codes = whole and _are_codes(name, values)
    mixed = len(words) > _MOST_WORDS and words.total() > 0.1 * len(table)
    if not surely and (mixed or (whole and identifiers.names_ids(name))):
        return _of_text(table, name, None)
    return Column(name, "number", _recurring(name, words), form="codes" if codes else None)


def _recurring(name: str, words: Counter[str]) -> tuple[str, ...]:
    """Not the column's name, which recurs where files were joined."""
    common = words.most_common(_MOST_WORDS)
    return tuple(sorted(word for word, count in common if count >= _RECURS and word != name))


def _numbers_and_words(cells: np.ndarray) -> tuple[np.ndarray, Counter[str]]:
    """Under either decimal mark, which is enough to tell what kind of numbers they are."""
    for mark in ".,":
        if (values := plain_numbers(cells, mark)) is not None:
            return values[~np.isnan(values)], Counter()
    filled = [cell for cell in hashable(cells) if not is_missing(cell)]
    read = {cell: either_way(as_text(cell)) for cell in set(filled) if is_number(cell)}
    words = Counter(as_text(cell) for cell in filled if cell not in read)
    return np.array([read[cell] for cell in filled if cell in read], float), words


def _are_codes(name: str, values: np.ndarray) -> bool:
    """Like postcodes: named so, or nearly all of one length, whatever zeros they have lost."""
    if values.min() < 0:
        return False
    lengths = np.bincount(np.log10(np.maximum(values, 1)).astype(int) + 1)
    alike = lengths.argmax() >= 4 and lengths.max() >= 0.8 * len(values)
    return names_codes(name) or bool(alike)

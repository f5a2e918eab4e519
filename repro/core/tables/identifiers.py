"""Columns that only name rows. In a file sorted by class, such a column gives the class away."""

import re
from collections.abc import Collection

import numpy as np

from repro.core.errors import DataError
from repro.core.tables.table import IN_MEMORY, Table, name_words

_ID_NAMES = {"id", "uid", "uuid", "guid", "idx", "rowid", "rownum", "sku", "pk"}
_MAYBE_ID_NAMES = {"index", "key", "row", "no", "nr", "num", "number", "serial", "#"}
_TIME_NAMES = {"year", "month", "week", "day", "date", "hour", "time", "timestamp", "t"}
_UNIX_TIMES = [(9e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]  # 1998 to 2039
_FEWEST_ROWS = 20  # in fewer, values may be distinct or in order by chance
_DISTINCT = 0.9


def names_ids(name: str) -> bool:
    """As ``id``, ``OrderID`` and ``id_client`` do, but not ``grid``."""
    words = name_words(name)
    return not _ID_NAMES.isdisjoint(words[:1] + words[-1:]) or words == ["index"]


def nearly_all_differ(distinct: int, count: int) -> bool:
    return distinct > max(_DISTINCT * count, 3)


def are_text_ids(name: str, values: Collection[str]) -> bool:
    """Whether text that differs in nearly every row is like "A-0071" or "Order 71", not prose."""
    if names_ids(name):
        return True
    codes = sum(" " not in value and any(map(str.isdigit, value)) for value in values)
    wordings = {re.sub(r"\d+", "", value) for value in values}
    return 2 * codes > len(values) or len(wordings) <= max(1, len(values) / _FEWEST_ROWS)


def ask_about_groups(table: Table, name: str, cells: np.ndarray) -> None:
    """An id whose rows lie together may be a patient's, and then tells nothing of new patients."""
    runs = 1 + np.count_nonzero(cells[1:] != cells[:-1])
    if names_ids(name) and runs == len(set(cells)) >= _FEWEST_ROWS:
        group = "ignore=" if table.source == IN_MEMORY else "--group"
        raise DataError(
            f"{table.source}: {name!r} names runs of rows; pass it to {group} if new rows will "
            f"have other values, or to {table.option('categorical')} if they will have these"
        )


def are_number_ids(table: Table, name: str, values: np.ndarray) -> bool:
    """Of whole numbers. If they look like ids and the name does not say so, it asks."""
    distinct, words = len(np.unique(values)), name_words(name)
    if names_ids(name):
        return distinct == len(values) or nearly_all_differ(distinct, len(values))
    if distinct < max(len(table), _FEWEST_ROWS):
        return False
    if words and (words[-1] in _MAYBE_ID_NAMES or words[-1].endswith("id")):
        return True
    is_time = not _TIME_NAMES.isdisjoint(words) or any(
        first < values.min() and values.max() < last for first, last in _UNIX_TIMES
    )
    in_order = len(np.unique(np.sign(np.diff(values)))) == 1
    if not is_time and (in_order or np.ptp(values) < 2 * len(values)):
        how = "is in the order of the rows" if in_order else "is numbered without repeats"
        raise DataError(
            f"{table.source}: {name!r} {how}, as an id may be; pass it to "
            f"{table.option('ignore')} if it is one, or to {table.option('numeric')} if it is a "
            "feature"
        )
    return False

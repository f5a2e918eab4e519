"""Whether a column of labels holds classes or numbers, and classes as a model takes them."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from repro.core.errors import DataError
from repro.core.tables.categories import are_integers, warn_of_lookalikes
from repro.core.tables.cells import is_missing
from repro.core.tables.identifiers import names_ids
from repro.core.tables.numbers import either_way, plain_numbers
from repro.core.tables.table import Table, listing, name_words

_FEW = 20  # distinct numbers, such as grades or doses
_ORDERED = 0.8  # a rank correlation; by chance, one column in 70,000 reaches it over 21 values
_CLASS_NAMES = {"class", "classes", "category", "type", "code", "cluster", "group", "species"}
_AMOUNT_NAMES = {
    *("price", "cost", "amount", "salary", "income", "wage", "revenue", "sales", "rent", "fare"),
    *("age", "count", "quantity", "total", "duration", "weight", "height", "length"),
}
_OR_NUMBERS = ", unless you pass --target continuous"


def kind_of_labels(table: Table, name: str) -> str:
    """``classes`` or ``continuous``. Where whole numbers could be either, it asks."""
    counts = Counter(cell for cell in table.text(name) if not is_missing(cell))
    read = {cell: either_way(cell) for cell in counts}
    values = np.unique([value for value in read.values() if value is not None])
    words = name_words(name)[-1:]
    padded = any(cell[0] == "0" and cell.isdigit() and len(cell) > 1 for cell in counts)
    if len(values) < 3 or 2 * len(values) < len(counts) or padded:
        return "classes"
    if names_ids(name) or not _CLASS_NAMES.isdisjoint(words):
        return "classes"
    whole, recur = (values == np.round(values)).all(), 2 * len(counts) <= counts.total()
    counted = whole and values[0] in (-1, 0, 1) and np.ptp(values) < 1.25 * len(values)
    if not _AMOUNT_NAMES.isdisjoint(words) and not (counted and len(values) <= _FEW):
        return "continuous"
    if len(values) <= _FEW and (recur or (counted and len(counts) < counts.total())):
        return "classes"
    if not whole or not (recur or counted) or len(counts) == counts.total():
        return "continuous"
    if _orders_a_feature(table, name, read):
        return "continuous"
    even = max(counts.values()) <= 3 * min(counts.values())
    if counted and (even or words in (["label"], ["labels"])):
        return "classes"
    raise DataError(
        f"{table.source}: {name!r} has {len(values):,} different whole numbers, which may be "
        "amounts or codes; pass --target continuous or --target classes"
    )


def _orders_a_feature(table: Table, name: str, read: dict[str, float | None]) -> bool:
    """Whether a column's mean follows the label's value, as it would not follow a code."""
    labels = pd.Series([read.get(cell) for cell in table.text(name)], dtype=float)
    for other, cells in table.columns.items():
        values = plain_numbers(cells, ".")
        values = plain_numbers(cells, ",") if values is None else values
        if values is None or other == name or other in table.no_features or names_ids(other):
            continue
        column = pd.Series(values)
        if column.is_unique and (column % 1 == 0).all():  # it may number the sorted rows
            continue
        means = column.groupby(labels).mean().dropna()
        if means.nunique() > _FEW and abs(spearmanr(means.index, means).statistic) > _ORDERED:
            return True
    return False


def as_classes(table: Table, name: str, labels: np.ndarray) -> np.ndarray:
    """Labels for fitting: integers if each is written as one (so not 007), else text."""
    values = set(labels)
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
    numbers = [either_way(value) for value in values]
    fractions = sum(number is not None and not number.is_integer() for number in numbers)
    if None not in numbers and fractions > _FEW:
        raise DataError(
            f"{table.source}: the column {name!r} holds continuous values, such as "
            f"{labels[0]}; --label needs a column of classes{_OR_NUMBERS}"
        )
    warn_of_lookalikes(table, name, values)
    return labels

"""What a column's cells mostly are."""

import numpy as np

from repro.core.tables.cells import hashable, is_missing, spread
from repro.core.tables.dates import is_date, parse_duration
from repro.core.tables.numbers import is_number, plain_numbers
from repro.core.tables.table import TEXT

TESTS = {
    "number": is_number,
    "date": is_date,
    "duration": lambda cell: parse_duration(cell) is not None,
}


def kind_of(cells: np.ndarray) -> str:
    """``number``, ``date`` or ``duration`` if half are that, else ``category`` or ``empty``."""
    if cells.dtype.kind in "iuf":
        return "number" if (cells == cells).any() else "empty"
    filled = cells[cells != ""] if cells.dtype == TEXT else cells
    sample = [cell for cell in spread(filled, 200) if not is_missing(cell)]
    sample = sample or [cell for cell in dict.fromkeys(hashable(filled)) if not is_missing(cell)]
    if not sample:
        return "empty"
    if cells.dtype == TEXT and plain_numbers(np.array(sample, TEXT), ".") is not None:
        return "number"
    kinds = (kind for kind, test in TESTS.items() if 2 * sum(map(test, sample)) >= len(sample))
    return next(kinds, "category")

"""Zero-, first- and second-order temporal features of the lab tests.

For the values ``v₁ … vₙ`` of one test in one admission, in order of time, they are the means of the
values, of their differences and of their second differences. The last two telescope, to
``(vₙ − v₁)/(n − 1)`` and ``((vₙ − vₙ₋₁) − (v₂ − v₁))/(n − 2)``. So a series is carried as its sum,
its length and its two ends, in whatever order the table's rows come.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from repro.datasets.mimic import tables
from repro.datasets.progress import Report

_PIECE_ROWS = 500_000
_COLUMNS = {"hadm_id": "number", "itemid": "number", "charttime": "time", "valuenum": "number"}
_EVENT = np.dtype(
    [("row", "i4"), ("item", "i4"), ("time", "i8"), ("value", "f8"), ("sum", "f8"), ("n", "i4")]
)


class Labs(NamedTuple):
    """One entry for each test that an admission had."""

    rows: np.ndarray
    items: np.ndarray
    orders: np.ndarray  # entries × 3; NaN where the series is too short


def read_labs(path: Path, admissions: pd.Index, report: Report) -> Labs:
    parts = [np.empty(0, _EVENT)]
    for piece in tables.pieces(path, _COLUMNS, _PIECE_ROWS, report):
        parts.append(_ends(_events(piece, admissions)))
        if sum(map(len, parts)) > 2 * len(parts[0]):  # so merging costs O(n log n) in all
            parts = [_ends(np.concatenate(parts))]
    return _orders(_ends(np.concatenate(parts)))


def _events(piece: pd.DataFrame, admissions: pd.Index) -> np.ndarray:
    """The numeric results that belong to one of the admissions."""
    piece = piece[np.isfinite(piece).all(axis=1) & piece["hadm_id"].isin(admissions)]
    events = np.empty(len(piece), _EVENT)
    events["row"] = admissions.get_indexer(piece["hadm_id"])
    events["item"], events["time"] = piece["itemid"], piece["charttime"]
    events["value"] = events["sum"] = piece["valuenum"]
    events["n"] = 1
    return events


def _series(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each series of the sorted events starts, and its last position."""
    key = events["row"].astype(np.int64) << 32 | events["item"]
    return np.flatnonzero(np.diff(key, prepend=-1)), np.flatnonzero(np.diff(key, append=-1))


def _ends(events: np.ndarray) -> np.ndarray:
    """Each series' first two and last two events, sorted, with its totals on the first."""
    events = events[np.lexsort([events[key] for key in ("value", "time", "item", "row")])]
    first, last = _series(events)
    for field in ("sum", "n"):
        totals = np.add.reduceat(events[field], first)
        events[field] = 0
        events[field][first] = totals
    kept = np.zeros(len(events), bool)
    for positions in (first, np.minimum(first + 1, last), np.maximum(last - 1, first), last):
        kept[positions] = True
    return events[kept]


def _orders(ends: np.ndarray) -> Labs:
    first, last = _series(ends)
    v, n = ends["value"], ends["n"][first]
    opening = v[np.minimum(first + 1, last)] - v[first]
    closing = v[last] - v[np.maximum(last - 1, first)]
    sums = np.column_stack([ends["sum"][first], v[last] - v[first], closing - opening])
    terms = n[:, None] - np.arange(3)
    orders = np.divide(sums, terms, out=np.full(sums.shape, np.nan), where=terms > 0)
    return Labs(ends["row"][first], ends["item"][first], orders.astype(np.float32))

"""Dates as days since 1970, and durations as seconds."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np

from repro.core.tables.cells import read_each, written
from repro.core.tables.table import Table

ORDERS = {"dmy": "the day first", "mdy": "the month first"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH, _YEAR = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?", r"(?P<year>\d{4}|\d\d)"
_EITHER_ORDER, *_ONE_ORDER = (
    re.compile(form + r"(?P<clock>,?[ T].*)?", re.IGNORECASE)
    for form in (
        rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<day>\d\d?)\.?[ -]{_MONTH},?[ -]{_YEAR}",
        rf"{_MONTH} (?P<day>\d\d?),? {_YEAR}",
    )
)
_CLOCK = re.compile(r"(\d\d?)(:[\d:.,]+) ?([AP]M)? ?(?:UTC|GMT)?(.*)", re.IGNORECASE)
_DURATION = re.compile(
    r"(?=.)(?:(-?\d{1,9}) days?,? ?)?(?:([+-]?)(\d{1,9}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?"
)
_FIRST_SHORT_YEAR = 1950  # 49 is 2049 and 50 is 1950, as Windows has it


def _parts(cell: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(cell) for form in (*_ONE_ORDER, _EITHER_ORDER))), None)


def is_date(cell: Any) -> bool:
    return bool(_parts(cell)) if isinstance(cell, str) else isinstance(cell, date)


def _time_of_day(text: str) -> time:
    if not (clock := _CLOCK.fullmatch(text)):
        return time.fromisoformat(text or "00")
    hour = int(clock[1])
    if clock[3]:
        hour = hour % 12 + (12 if clock[3].upper() == "PM" else 0)
    return time.fromisoformat(f"{hour:02}{clock[2]}{clock[4]}")


def _moment(parts: re.Match[str], order: str | None) -> datetime:
    year, month, day = int(parts["year"]), parts["month"], parts["day"]
    if len(parts["year"]) == 2:
        year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    if parts.re is _EITHER_ORDER and order == "mdy":
        month, day = day, month
    month = int(month) if month.isdecimal() else _MONTHS.index(month.lower()) + 1
    clock = _time_of_day((parts["clock"] or "").lstrip(", Tt"))
    return datetime.combine(date(year, month, int(day)), clock)


def parse_date(cell: Any, order: str | None) -> float | None:
    """A time without a zone is taken for UTC."""
    if isinstance(cell, str) and (parts := _parts(cell)):
        try:
            cell = _moment(parts, order)
        except ValueError:
            return None
    if not isinstance(cell, date):
        return None
    moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


def _orders_of(cell: str) -> list[str]:
    """Those under which the cell is a date. None if the order makes no difference to it."""
    if not (parts := _EITHER_ORDER.fullmatch(cell)):
        return []
    day, month = int(parts["day"]), int(parts["month"])
    orders = [order for order, n in (("dmy", month), ("mdy", day)) if n <= 12]
    return [] if day == month else orders


def shown_order(pieces: Iterable[Table], name: str) -> str | None:
    """The order that most of the cells with only one reading have, such as 01/21/2001."""
    columns = (written(piece.columns[name]) for piece in pieces if name in piece.columns)
    readings = (_orders_of(cell) for cells in columns for cell in dict.fromkeys(cells.tolist()))
    votes = Counter(orders[0] for orders in readings if len(orders) == 1)
    return max(votes, key=votes.__getitem__, default=None)


def _order_in_file(table: Table, name: str) -> str | None:
    if table.file is None:
        return shown_order([table], name)
    if name not in table.file.marks:
        table.file.marks[name] = shown_order(table.file.again(), name)
    return table.file.marks[name]


def read_dates(table: Table, name: str, order: str | None, otherwise: str = "") -> np.ndarray:
    """Without an ``order``, the column has to show one if it matters."""
    cells = dict.fromkeys(written(table.columns[name]).tolist())
    readings = {cell: orders for cell in cells if (orders := _orders_of(cell))}
    if readings and order is None:
        order = _order_in_file(table, name)
    for cell, orders in readings.items():
        if order in orders:
            continue
        options = " or ".join(table.option("date_order", each) for each in orders)
        problem = (
            f"can be read in two ways, and no other date shows which; pass {options}{otherwise}"
        )
        if order is not None:
            problem = (
                f"has {ORDERS[orders[0]]}, and this column's dates have {ORDERS[order]}; "
                f"correct it or, if all here are written so, pass {options}"
            )
        raise table.error(table.columns[name].tolist().index(cell), name, f"{cell!r} {problem}")
    expected = f"a date; write it as 2024-01-31{otherwise}"
    return read_each(table, name, lambda cell: parse_date(cell, order), expected)


def parse_duration(cell: Any) -> float | None:
    """As Python and pandas print one. A time of day is the time since midnight."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if not (isinstance(cell, str) and (parts := _DURATION.fullmatch(cell))):
        return None
    days, hours, minutes, seconds = (float(parts[n] or 0) for n in (1, 3, 4, 5))
    rest = 3600 * hours + 60 * minutes + seconds
    return 86400 * days + (-rest if parts[2] == "-" else rest)


def read_durations(table: Table, name: str, otherwise: str = "") -> np.ndarray:
    return read_each(table, name, parse_duration, f"a duration; write it as 1:30:00{otherwise}")

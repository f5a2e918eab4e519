"""Numbers as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from repro.core.tables.cells import read_each, spread, written
from repro.core.tables.table import IN_MEMORY, TEXT, Table

NUMBERS = (Real, Decimal)
LARGEST_VALUE = np.float64(1e150)  # its square, summed over many rows, is still finite
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d?\d?([{group} '’]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}
_LONGEST_NUMBER = 500  # characters; it bounds the patterns' backtracking


def parse_number(cell: str, mark: str) -> float | None:
    """The cell's value if ``mark`` is the decimal mark, or None if it is then no number."""
    if len(cell) > _LONGEST_NUMBER:
        return None
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    cell = re.sub(r"\s*[$€£¥₹]\s*", "", cell)
    if cell.casefold().lstrip("+-") in ("inf", "infinity", "∞"):
        return np.inf
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", cell):
        cell = "-" + (negative[1] or negative[2])
    divisor = 100 if cell.endswith("%") else 1
    cell = cell.removesuffix("%").strip()
    if not _PATTERNS[mark].fullmatch(cell):
        return None
    return float(re.sub(rf"[^\deE+{mark}-]", "", cell).replace(",", ".")) / divisor


def either_way(cell: str) -> float | None:
    """Under the first decimal mark that suits it."""
    value = parse_number(cell, ".")
    return parse_number(cell, ",") if value is None else value


def is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return either_way(cell) is not None
    return isinstance(cell, NUMBERS)


def _with_sign(cells: np.ndarray, signs: str) -> np.ndarray:
    return np.any([np.strings.find(cells, sign) >= 0 for sign in signs], axis=0)


def plain_numbers(cells: np.ndarray, mark: str) -> np.ndarray | None:
    """The values, if all are spelt as Python spells them: the usual case, and much the quicker."""
    if cells.dtype.kind in "iuf":
        return cells.astype(float)
    # Python would read 1_0 as ten, and with a decimal comma a point is not one.
    if cells.dtype == TEXT and not _with_sign(cells, "_" if mark == "." else "_.").any():
        plain = cells if mark == "." else np.strings.replace(cells, ",", ".")
        with suppress(ValueError):
            return np.where(plain == "", "nan", plain).astype(float)
    return None


def _evidence(table: Table, name: str) -> tuple[str | None, str | None]:
    """The decimal mark that a column shows, and a cell of it that can be read both ways."""
    cells = table.columns[name]
    if table.source == IN_MEMORY and cells.dtype.kind == "f":  # pandas has read the points
        return "." if (np.modf(cells)[0] > 0).any() else None, None
    cells = written(cells)
    votes: Counter[str] = Counter()
    doubtful = None
    for cell in spread(cells[_with_sign(cells, ".,")]):
        marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks and doubtful is None:
            doubtful = cell
        if votes.total() == 25:
            break
    return max(votes, key=votes.__getitem__, default=None), doubtful


def shown_mark(table: Table, names: Iterable[str]) -> str | None:
    """The decimal mark that these columns were written with, if they have only one."""
    if table.options.decimal:
        return table.options.decimal
    shown = set(islice(filter(None, (_evidence(table, name)[0] for name in names)), 100))
    return shown.pop() if len(shown) == 1 else None


def _evidence_in(table: Table, names: Iterable[str]) -> dict[str, tuple[str | None, str | None]]:
    """The same for each column. A piece that leaves a doubt has the whole file searched, once."""
    marks = table.file.marks if table.file else {}

    def look(piece: Table, name: str) -> tuple[str | None, str | None]:
        found = (marks[name], None) if marks.get(name) else _evidence(piece, name)
        if found[0]:
            marks[name] = found[0]
        return found

    found = {name: look(table, name) for name in names}
    if table.file and any(doubt and name not in marks for name, (_, doubt) in found.items()):
        for piece in table.file.again():
            for name in found.keys() & piece.columns.keys():
                look(piece, name)
        found = {n: (marks.setdefault(n, None), doubt) for n, (_, doubt) in found.items()}
    return found


def _doubtful_with(cells: np.ndarray, sign: str) -> str | None:
    """The first cell in which this sign may be the decimal mark or may mark thousands."""
    cells = written(cells)
    for cell in cells[_with_sign(cells, sign)].tolist():
        if all(parse_number(cell, mark) is not None for mark in ".,"):
            return cell
    return None


def decimal_marks(table: Table, names: Iterable[str], remembered: str | None) -> dict[str, str]:
    """Each column's decimal mark: from its own cells, the other columns', or the training file."""
    if table.options.decimal:
        return dict.fromkeys(names, table.options.decimal)
    found = _evidence_in(table, names)
    shown = {mark for mark, _ in found.values() if mark}
    marks = {}
    for name, (mark, doubtful) in found.items():
        if mark:
            disagree = remembered not in (None, mark)
            doubtful = _doubtful_with(table.columns[name], str(remembered)) if disagree else None
        if doubtful is None:
            marks[name] = mark or "."
            continue
        mark = mark or _implied_mark(table, doubtful, shown, remembered)
        if mark is None or remembered not in (None, mark):
            why = ", and the file and the model disagree on the decimal mark" if mark else ""
            advice = " or ".join(table.option("decimal", each) for each in ".,")
            problem = f"{doubtful!r} can be read in two ways{why}; pass {advice}"
            raise table.error(table.columns[name].tolist().index(doubtful), name, problem)
        marks[name] = mark
    return marks


def _implied_mark(table: Table, cell: str, shown: set[str], remembered: str | None) -> str | None:
    """For a column that shows none, in a file whose other columns show these."""
    if shown:
        return next(iter(shown)) if len(shown) == 1 else None
    if "." in cell and table.separator in (",", ""):
        return "."
    if "," in cell and table.separator == ";" and remembered:
        return ","
    return remembered or ("." if "." in cell and table.separator != ";" else None)


def read_numbers(
    table: Table,
    name: str,
    mark: str,
    otherwise: str = "",
    word: Callable[[str], float | None] = lambda cell: None,
) -> np.ndarray:
    """A column as floats, with NaN where a value is missing.

    ``otherwise`` ends the advice, and ``word`` gives the value of text that is no number.
    """

    def parse(cell: Any) -> float | None:
        if not isinstance(cell, str):
            return (
                float(Decimal(cell) if isinstance(cell, int) else cell) if is_number(cell) else None
            )
        value = parse_number(cell, mark)
        return word(cell) if value is None and not is_number(cell) else value

    values = plain_numbers(table.columns[name], mark)
    if values is None:
        values = read_each(table, name, parse, f"a number; correct it{otherwise}")
    if (beyond := np.abs(values) > LARGEST_VALUE).any():
        first = int(beyond.argmax())
        raise table.error(
            first, name, f"{table.text(name)[first][:40]!r} {too_large(values[first])}"
        )
    return values


def too_large(value: float) -> str:
    if np.isinf(value):
        return "is not a finite number"
    return f"is beyond {LARGEST_VALUE:g}, so distances overflow; correct it, or rescale the column"

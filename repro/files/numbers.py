"""Numbers and dates as people write them."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from repro.core.tables.table import TEXT, Table, as_texts

# What programs and people put in place of a number. In a column of text, these are values.
_MISSING = {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "?", "-", "--", "–", "—", "."}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d?\d?([{group} '’]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d)?\d\d|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})([ T].*)?",
    re.IGNORECASE,
)
_SAMPLE = 1000
_LONGEST_NUMBER = 500  # characters; it bounds the patterns' backtracking


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING or bool(_SPREADSHEET_ERROR.fullmatch(cell))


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


def parse_date(cell: str) -> float | None:
    """Days since 1970, for dates that begin with the year: the others can be read two ways."""
    if not (parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*)", cell)):
        return None
    try:
        moment = datetime.fromisoformat(f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}{parts[4]}")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


def spread(cells: np.ndarray, size: int = _SAMPLE) -> list[str]:
    return cells[:: 1 + len(cells) // size].tolist()


def kind_of(cells: np.ndarray) -> str:
    """``number``, ``date``, ``category`` or ``empty``: whatever at least half of the cells are."""
    if cells.dtype == object:
        return "category"
    if cells.dtype != TEXT:
        return "number" if (cells == cells).any() else "empty"
    sample = [cell for cell in spread(cells[cells != ""], 200) if not is_missing(cell)]
    if not sample:
        sample = [cell for cell in set(cells.tolist()) if not is_missing(cell)]
    if not sample:
        return "empty"
    with suppress(ValueError):  # the usual case, and much the quicker test
        np.array(sample, dtype=float)
        if "_" not in "".join(sample):
            return "number"
    numbers = sum(any(parse_number(cell, mark) is not None for mark in ".,") for cell in sample)
    if 2 * numbers >= len(sample):
        return "number"
    dates = sum(bool(_DATE.fullmatch(cell)) for cell in sample)
    return "date" if 2 * dates >= len(sample) else "category"


def _evidence(cells: np.ndarray) -> tuple[str | None, str | None]:
    """The decimal mark that a column shows, and a cell of it that can be read both ways."""
    marked = cells[(np.strings.find(cells, ".") >= 0) | (np.strings.find(cells, ",") >= 0)]
    votes: Counter[str] = Counter()
    doubtful = None
    for cell in spread(marked):
        marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks and doubtful is None:
            doubtful = cell
        if votes.total() == 25:
            break
    return max(votes, key=votes.__getitem__, default=None), doubtful


def shown_mark(table: Table, names: Iterable[str]) -> str | None:
    """The decimal mark that a text file was written with, if it has only one."""
    if table.options.decimal or not table.separator:
        return table.options.decimal
    texts = (table.columns[name] for name in names if table.columns[name].dtype == TEXT)
    shown = set(islice(filter(None, (_evidence(cells)[0] for cells in texts)), 100))
    return shown.pop() if len(shown) == 1 else None


def _evidence_in(table: Table, names: Iterable[str]) -> dict[str, tuple[str | None, str | None]]:
    """The same for each column. A piece that leaves a doubt has the whole file searched, once."""
    marks = table.file.marks if table.file else {}  # None where the whole file shows none

    def look(piece: Table, name: str) -> tuple[str | None, str | None]:
        cells = piece.columns[name]
        found: tuple[str | None, str | None] = (marks.get(name) or ".", None)
        if cells.dtype == TEXT and not marks.get(name):
            found = _evidence(cells)
        if found[0] and cells.dtype == TEXT:
            marks[name] = found[0]
        return found

    found = {name: look(table, name) for name in names}
    if table.file and any(doubt and name not in marks for name, (_, doubt) in found.items()):
        for piece in table.file.again():
            for name in found.keys() & piece.columns.keys():
                look(piece, name)
        found = {
            n: (marks.setdefault(n, None) or mark, doubt) for n, (mark, doubt) in found.items()
        }
    return found


def decimal_marks(table: Table, names: Iterable[str], remembered: str | None) -> dict[str, str]:
    """Each column's decimal mark: from its own cells, the other columns', or the training file."""
    if table.options.decimal:
        return {name: "." if name in table.typed else table.options.decimal for name in names}
    found = _evidence_in(table, names)
    shown = {mark for mark, _ in found.values() if mark}
    marks = {}
    for name, (mark, doubtful) in found.items():
        if mark or doubtful is None or name in table.typed:
            marks[name] = mark or "."
        elif len(shown) == 1:
            marks[name] = next(iter(shown))
        elif not shown and "." in doubtful and table.separator in (",", ""):
            marks[name] = "."
            if remembered == ",":
                warnings.warn(
                    f"{table.source}: points were taken as decimal ones, although the training "
                    "file had decimal commas; if they mark thousands, pass --decimal ,",
                    stacklevel=2,
                )
        elif not shown and remembered:
            marks[name] = remembered
        elif not shown and "." in doubtful and table.separator != ";":
            marks[name] = "."
        else:
            raise table.error(
                int(np.argmax(table.columns[name] == doubtful)),
                name,
                f"{doubtful!r} can be read in two ways; pass --decimal . or --decimal ,",
            )
    return marks


def read_numbers(table: Table, name: str, mark: str, otherwise: str = "") -> np.ndarray:
    """A column as floats, with NaN where a value is missing. ``otherwise`` ends the advice."""
    cells = table.columns[name]
    if cells.dtype == object:
        cells = as_texts(cells)
    if cells.dtype != TEXT:
        return cells.astype(float)
    # Python would read 1_0 as ten, and with a decimal comma a point is not one.
    if not any(
        (np.strings.find(cells, sign) >= 0).any() for sign in ("_" if mark == "." else "_.")
    ):
        plain = cells if mark == "." else np.strings.replace(cells, ",", ".")
        try:
            return np.where(plain == "", "nan", plain).astype(float)
        except ValueError:
            pass
    advice = f"correct it{otherwise}"
    return _read_each(table, name, lambda cell: parse_number(cell, mark), f"a number; {advice}")


def read_dates(table: Table, name: str, otherwise: str = "") -> np.ndarray:
    advice = f"write dates as 2024-01-31{otherwise}"
    return _read_each(table, name, parse_date, f"a date that begins with the year; {advice}")


def _read_each(
    table: Table, name: str, parse: Callable[[str], float | None], expected: str
) -> np.ndarray:
    cells = table.text(name).tolist()
    values = {cell: np.nan if is_missing(cell) else parse(cell) for cell in dict.fromkeys(cells)}
    for cell, value in values.items():
        if value is None:
            raise table.error(cells.index(cell), name, f"{cell[:40]!r} is not {expected}")
    return np.array([values[cell] for cell in cells])

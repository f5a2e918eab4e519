"""What every kind of file, and every container of rows, is read into."""

import difflib
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from repro.core.errors import DataError

TEXT = np.dtypes.StringDType()  # a quarter of the memory of Python's strings

LISTS = (list, tuple, np.ndarray)
IN_MEMORY = "X"  # the source of rows that come from no file

MOST_CHARACTERS = 10_000_000  # in a cell of a text file
MOST_COLUMNS = 1_000_000
LARGEST_INDEX = 100_000_000  # of a sparse matrix; a fit keeps a few numbers for every index


@dataclass(frozen=True)
class ReadOptions:
    """What a user may have to say about a file, because it cannot always be told."""

    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: bool = True
    date_order: str | None = None
    ignore: tuple[str, ...] = ()  # columns that need not be read


@dataclass
class File:
    """What the pieces of one file share, so that each is read as in the whole."""

    again: Callable[[], Iterator["Table"]]  # all of them, from the first
    # By column: the decimal mark, or the order of day and month. None if the file shows none.
    marks: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """Named columns, and for array files a block of features without names."""

    source: str  # the file's name, for messages
    rows: np.ndarray  # each row's number in the file, as a spreadsheet would show it
    columns: dict[str, np.ndarray]  # TEXT; where the file has types, also numbers or objects
    matrix: Any = None  # dense or CSR
    indexed: bool = False  # svmlight: `matrix` starts at index 0 and ends at the last one used
    options: ReadOptions = ReadOptions()
    separator: str = ""  # of a text file
    encoding: str = ""  # of a text file, unless the user gave it
    keyed: bool = False  # each row has its own keys, and one that it lacks is an empty cell
    no_features: dict[str, str] = field(default_factory=dict)  # with the reason, unless it is known
    positions: np.ndarray | None = None  # from 1, once rows were taken from among others
    labels_in: tuple[str, ...] = ()  # the columns of labels that another file gave
    labels_from: str = ""  # that file
    file: File | None = None  # if this is one of several pieces
    before: int = 0  # the number of rows in earlier pieces
    share: float = 1.0  # of the file that had been read by the end of this piece

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, keep: np.ndarray) -> "Table":
        columns = {name: cells[keep] for name, cells in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[keep]
        positions = self.names_of_rows(None)[keep]
        return replace(
            self, rows=self.rows[keep], columns=columns, matrix=matrix, positions=positions
        )

    def set_aside(self, names: Iterable[str | None]) -> "Table":
        """With these columns as no features, such as the label and the id."""
        aside = dict.fromkeys(filter(None, map(self.find, names)), "")
        return replace(self, no_features=self.no_features | aside)

    def blank_rows(self) -> np.ndarray:
        """Where every cell is empty, as in the line ``,,,``."""
        blank = np.full(len(self), self.matrix is None)
        for cells in self.columns.values():
            if not blank.any():
                break
            if cells.dtype == object:
                blank[blank] = [not isinstance(c, LISTS) and not as_text(c) for c in cells[blank]]
            else:
                blank &= cells == "" if cells.dtype == TEXT else cells != cells
        return blank

    def without_blank_rows(self) -> "Table":
        if not (blank := self.blank_rows()).any():
            return self
        warn_of_blank_rows(self.source, self.rows[blank].tolist())
        return self.take(np.flatnonzero(~blank))

    def find(self, name: str | None) -> str | None:
        """The column of this name, whatever its case and spacing if that leaves only one."""
        if name is None or name in self.columns:
            return name
        return self._by_key.get(name_key(name))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        keys = [name_key(name) for name in self.columns]
        counts = Counter(keys)
        return {key: name for key, name in zip(keys, self.columns, strict=True) if counts[key] == 1}

    def require(self, name: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        close = difflib.get_close_matches(name[:100], self.columns, n=1)
        hint = f"did you mean {listing(close)}?" if close else f"it has {listing(self.columns)}"
        kind = "column" if self.matrix is None else "array"
        raise DataError(f"{self.source} has no {kind} named {name!r}; {hint}{self.header_hint()}")

    def header_hint(self) -> str:
        advice = " (if the file has no row of names, pass --no-header)"
        return advice if self.seems_to_lack_names() else ""

    def encoding_note(self) -> str:
        """Empty unless the encoding is a guess: cp1252 is only what is left after Unicode."""
        note = "read as cp1252, and --encoding names another if the text looks garbled"
        return note if self.encoding == "cp1252" else ""

    def seems_to_lack_names(self) -> bool:
        """Whether the names are mostly numbers, other than a count from 0 or 1."""
        numbers = [name for name in self.columns if re.fullmatch(r"[-+.,\deE]*\d", name)]
        counts = [[str(n + first) for n in range(len(numbers))] for first in (0, 1)]
        return 2 * len(numbers) > len(self.columns) and numbers not in counts

    def text(self, name: str) -> np.ndarray:
        """A column as an object array of strings, with one spelling for each accent."""
        cells = self.columns[name].tolist()
        if self.columns[name].dtype == object:
            cells = list(map(as_text, cells))
        spelt = {cell: plain_text(as_text(cell)) for cell in set(cells)}
        return np.array([spelt.get(cell, "") for cell in cells], dtype=object)

    def names_of_rows(self, id_column: str | None) -> np.ndarray:
        """This column in the type that it has, or else each row's position from 1."""
        if not id_column:
            counted = np.arange(len(self)) + self.before + 1
            return counted if self.positions is None else self.positions
        cells = self.columns[id_column]
        if cells.dtype == TEXT or (cells.dtype == object and not _of_one_type(cells)):
            return self.text(id_column)
        return cells

    def option(self, name: str, value: str = "") -> str:
        """How the user sets this: as a command's option, or as a parameter of TableEncoder."""
        if self.source == IN_MEMORY:
            return f"{name}={value!r}" if value else f"{name}="
        return f"--{name.replace('_', '-')} {value}".strip()

    def error(self, index: int, column: str, problem: str) -> DataError:
        return DataError(f"{self.source}, row {self.rows[index]}, column {column!r}: {problem}")


def _of_one_type(cells: np.ndarray) -> bool:
    kinds = set(map(type, cells)) - {type(None)}
    return len(kinds) <= 1 and not any(issubclass(kind, (str, *LISTS)) for kind in kinds)


def warn_of_blank_rows(source: str, rows: list[int]) -> None:
    more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
    warnings.warn(f"{source}: left out row {rows[0]}{more}, with every cell empty", stacklevel=3)


def empty_note(counts: Mapping[str, int]) -> str:
    """Such as "11 empty cells in 'age'", or nothing if there are none."""
    total = sum(counts.values())
    cells = "1 empty cell" if total == 1 else f"{total:,} empty cells"
    return f"{cells} in {listing(counts, 4)}" if total else ""


def check_columns(count: int, place: str) -> None:
    if count > MOST_COLUMNS:
        raise DataError(f"{place} has {count:,} columns, and the limit is {MOST_COLUMNS:,}")


def check_index(index: int, place: str) -> None:
    if index > LARGEST_INDEX:
        raise DataError(
            f"{place}: the index {index:,} is above the limit of {LARGEST_INDEX:,}; "
            "number those in use from 1, or hash them into a smaller range"
        )


def as_text(value: object) -> str:
    """A typed cell as a person would have typed it: 3 for 3.0, and nothing for a missing one."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if value is None or value != value:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_texts(values: Iterable[object]) -> np.ndarray:
    return np.array([as_text(value).strip() for value in values], dtype=TEXT)


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def plain_text(cell: str) -> str:
    if cell.startswith(("'=", "'+", "'-", "'@")):  # the guard that keeps text from being a formula
        cell = cell[1:]
    return unicodedata.normalize("NFC", cell)


def name_key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Some of the values, for a message."""
    shown = [repr(str(value)[:40]) for value in values]
    more = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more if shown else "none"


def name_words(name: str) -> list[str]:
    """``order`` and ``id`` for ``OrderID``, ``order_id`` or ``Order Id``."""
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())

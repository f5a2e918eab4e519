"""What every kind of file is read into."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from repro.core.errors import DataError

TEXT = np.dtypes.StringDType()  # a quarter of the memory of Python's strings

LISTS = (list, tuple, np.ndarray)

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


@dataclass
class File:
    """What the pieces of one file share, so that each is read as in the whole."""

    again: Callable[[], Iterator["Table"]]  # all of them, from the first
    marks: dict[str, str | None] = field(default_factory=dict)  # decimal ones, by column


@dataclass(frozen=True)
class Table:
    """Named columns, and for array files a block of features without names."""

    source: str  # the file's name, for messages
    rows: np.ndarray  # each row's number in the file, as a spreadsheet would show it
    columns: dict[str, np.ndarray]  # TEXT; where the file has types, also numbers or lists
    matrix: Any = None  # dense or CSR
    indexed: bool = False  # svmlight: `matrix` starts at index 0 and ends at the last one used
    options: ReadOptions = ReadOptions()
    separator: str = ""  # of a text file
    encoding: str = ""  # of a text file, unless the user gave it
    typed: frozenset[str] = frozenset()  # a workbook's columns whose numbers we spelt ourselves
    no_features: dict[str, str] = field(default_factory=dict)  # columns, and the reason for each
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
        return replace(self, rows=self.rows[keep], columns=columns, matrix=matrix)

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
        """The text of this column, or else each row's position from 1."""
        return self.text(id_column) if id_column else np.arange(len(self)) + self.before + 1

    def error(self, index: int, column: str, problem: str) -> DataError:
        return DataError(f"{self.source}, row {self.rows[index]}, column {column!r}: {problem}")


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

"""From the bytes of a text file to rows of cells: the encoding and the separator."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import chardet

from repro.core.errors import DataError
from repro.core.tables.table import MOST_CHARACTERS, check_columns
from repro.files.opening import Cursor, Stream

# Given more to choose from, chardet takes many Western tables for something else.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"),
    *("utf-32", "utf-32-be", "utf-32-le", "cp1252"),
)
# On a tie the earlier wins: commas also occur inside numbers, and spaces anywhere.
_SEPARATORS = "\t;|,"
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\x1a\ufeff\u200b]")
_QUOTED = re.compile(r'([\n\t;|,]) *+"(?:[^"]++|"")*+"?')
_CODE_FENCE = re.compile(r"```\w*\s*")
_SAMPLE_LINES = 100


def detect_encoding(stream: Stream, source: str) -> str:
    detector = chardet.UniversalDetector(
        max_bytes=2**20, include_encodings=_ENCODINGS, compat_names=False
    )
    stream.seek(0)
    detector.feed(stream.read(2**16))
    while not detector.done and (block := stream.read(2**16)):
        if not block.isascii():  # the detector keeps all that it is fed
            detector.feed(block)
    encoding = detector.close()["encoding"]
    if encoding is None:
        raise DataError(
            f"{source} is not a CSV, TSV, JSON Lines, Excel, Parquet, NumPy or svmlight file; "
            "if it is text after all, give its --encoding"
        )
    return encoding


def lines_of(stream: Stream, source: str, encoding: str) -> Iterator[str]:
    """The file's lines, without the characters that nobody sees in an editor."""
    try:
        for line in io.TextIOWrapper(io.BufferedReader(Cursor(stream)), encoding, newline=None):
            if not line.isascii() or "\0" in line or "\x1b" in line or "\x1a" in line:
                line = _INVISIBLE.sub("", line)
            yield line
    except LookupError:
        raise DataError(f"there is no text encoding named {encoding!r}") from None
    except UnicodeError:
        raise DataError(f"{source} is not {encoding} text; give its --encoding") from None


def split_cells(lines: Iterator[str], source: str) -> tuple[str, Iterator[list[str]]]:
    """The separator, and the rows."""
    csv.field_size_limit(MOST_CHARACTERS)
    head = list(islice(lines, _SAMPLE_LINES))
    # What a quoted cell holds says nothing about the separator.
    sample = _QUOTED.sub(r"\1x", "".join(["\n", *head])).removesuffix("\n").split("\n")[1:]
    counts = (line.count(each) for line in sample for each in _SEPARATORS)
    check_columns(1 + max(counts, default=0), source)
    if head and (declared := re.fullmatch(r'"?sep=([^"\n])"?\s*', head[0], re.IGNORECASE)):
        separator, head[0] = declared[1], "\n"
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _agreement(sample, candidate))
        if not _agreement(sample, separator):
            separator = " " if _agreement(sample, " ") > len(sample) / 2 else "\t"
    return separator, _rows(chain(head, lines), separator, source)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _agreement(lines: list[str], separator: str) -> int:
    """How many lines this separator cuts into the same number of cells."""
    try:
        widths = Counter(len(row) for row in _reader(lines, separator) if len(row) > 1)
    except csv.Error:
        return 0
    return max(widths.values(), default=0)


def _rows(lines: Iterable[str], separator: str, source: str) -> Iterator[list[str]]:
    taken: list[str] = []  # the lines of the row being read

    def noted() -> Iterator[str]:
        for line in chain(lines, ["\n"]):  # a quote that is still open takes this last one too
            taken.append(line)
            yield line

    number, warned = 1, False
    try:
        for row in _reader(noted(), separator):
            if len(taken) > 1:
                _check_quotes(taken, separator, f"{source}, row {number}")
                if not warned and all(line.count(separator) == len(row) - 1 > 0 for line in taken):
                    warned = True
                    warnings.warn(
                        f"{source}, row {number}: a quoted cell holds {len(taken)} lines that look "
                        'like rows; if they are, remove the quote (") that opens it',
                        stacklevel=2,
                    )
            nothing = len(row) < 2 and (not taken[0].strip() or _CODE_FENCE.fullmatch(taken[0]))
            yield [] if nothing else row
            taken.clear()
            number += 1
    except csv.Error:
        raise DataError(
            f"{source}, row {number}: a cell is longer than the limit of {MOST_CHARACTERS:,} "
            'characters, or a quote (") opens it and is never closed'
        ) from None


def _check_quotes(lines: list[str], separator: str, place: str) -> None:
    """A cell may span lines only if it is quoted properly: a stray quote would swallow rows."""
    spaces_after_quote = re.compile(rf'" ++(?={re.escape(separator)}|$)')
    try:
        list(_reader((spaces_after_quote.sub('"', line) for line in lines), separator, strict=True))
    except csv.Error:
        raise DataError(
            f'{place}: a quote (") opens a cell and is not closed at its end; remove it, or put '
            "quotes around the whole cell and double those inside"
        ) from None

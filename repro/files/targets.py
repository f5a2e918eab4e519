"""What a model learns to tell: a class, several labels or numbers. Also groups and weights."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repro.core.errors import DataError
from repro.core.memory import require_memory
from repro.core.tables import numbers
from repro.core.tables.categories import positions_in, warn_of_lookalikes
from repro.core.tables.cells import is_missing
from repro.core.tables.kinds import kind_of
from repro.core.tables.names import resolve
from repro.core.tables.table import LISTS, Table, as_text, listing, plain_text, warn_of_blank_rows
from repro.core.tables.vectors import parse_vector, spread_out, vector_length
from repro.files.classes import kind_of_labels

_KINDS = ("classes", "multilabel", "continuous")
LABEL_NAMES = ("y", "Y", "label", "labels", "target")
YES, NO = {"1", "true", "yes", "y", "t", "x"}, {"0", "-1", "false", "no", "n", "f"}
_SEVERAL = "for several, pass --target multilabel or --target continuous"
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")


@dataclass(frozen=True)
class Target:
    """These fields are part of the format of saved models."""

    kind: str = "classes"
    columns: tuple[str, ...] = ()  # of the training file
    names: tuple[str, ...] = ()  # of the labels or the numbers, one for each column of y

    def __post_init__(self) -> None:
        texts = all(isinstance(name, str) for name in (*self.columns, *self.names))
        if self.kind not in _KINDS or not texts:
            raise ValueError("its labels are of an unknown kind")

    def columns_in(self, table: Table, asked: Sequence[str]) -> list[str]:
        """Those asked for, or the training file's. Only arrays have usual names for them."""
        if table.indexed and not table.labels_in:
            return ["label"]
        names, implied = asked or self.columns, table.matrix is not None or table.labels_in
        if not asked and implied and not (names and all(map(table.find, names))):
            usual = (name for name in LABEL_NAMES if name in table.columns)
            names = table.labels_in or [*usual][:1]
        if not table.columns:
            raise DataError(
                f"{table.source} has no labels; write the rows with numpy.savez(file, X=X, y=y), "
                "or pass a file of labels as --labels FILE"
            )
        if not names:
            raise DataError(
                f"say with --label which column of {table.source} holds the labels; "
                f"it has {listing(table.columns)}{table.header_hint()}"
            )
        if not asked and (absent := [name for name in names if not table.find(name)]):
            raise DataError(
                f"{table.source} has no column named {absent[0]!r}; say with --label which holds "
                f"the labels, among {listing(table.columns)}{table.header_hint()}"
            )
        if self.kind != "classes":
            return resolve(table, names)
        if len(found := resolve(table, names)) > 1:
            raise DataError(f"--label {','.join(names)} names several columns; {_SEVERAL}")
        return found

    @classmethod
    def judged(cls, table: Table, asked: Sequence[str]) -> "Target":
        """Of the kind that the labels look like."""
        columns = cls("continuous").columns_in(table, asked)
        if len(columns) == 1:
            return cls(_kind_of_cells(table, columns[0]))
        if all({*map(str.casefold, table.text(name))} <= {*YES, *NO, ""} for name in columns):
            return cls("multilabel")
        amounts = all(kind_of_labels(table, name) == "continuous" for name in columns)
        return cls("continuous" if amounts else "classes")

    def read(
        self, table: Table, asked: Sequence[str], skip_empty: bool, decimal: str | None = None
    ) -> tuple[np.ndarray, np.ndarray, "Target"]:
        """Which rows have labels, their labels, and this target with any new names added.

        Classes are text, several labels are a 0/1 matrix, and one number a row is a vector.
        """
        if table.labels_from:
            table = replace(table, source=f"{table.labels_from}, for {table.source}")
        columns, names = self.columns_in(table, asked), list(self.names)
        if self.kind == "classes":
            y = table.text(columns[0])
            if isinstance(table.columns[columns[0]][0], np.ndarray):
                raise table.error(0, columns[0], f"a class is one value; {_SEVERAL}")
            empty = (y == "")[:, None]
        elif self.kind == "continuous":
            y, names, empty = _values(table, columns, names, decimal)
        else:
            y, names, empty = _label_matrix(table, columns, names)
        blank = table.blank_rows()
        kept, empty = np.flatnonzero(~empty.any(axis=1) & ~blank), empty & ~blank[:, None]
        if not len(kept):
            raise DataError(f"{table.source}: the column {columns[0]!r} is empty")
        if blank.any():
            warn_of_blank_rows(table.source, table.rows[blank].tolist())
        if empty.any():
            row, place = np.argwhere(empty)[0]
            advice = "give it one, or pass --fill-missing to leave such rows out"
            if not skip_empty:
                name = columns[min(place, len(columns) - 1)]
                raise table.error(row, name, f"the label is empty; {advice}")
            lost = empty.any(axis=1).sum()
            warnings.warn(f"{table.source}: left out {lost} row(s) without a label", stacklevel=2)
        return kept, y[kept], replace(self, columns=self.columns or (*columns,), names=(*names,))

    def widened(self, y: np.ndarray) -> np.ndarray:
        """With a column of zeros for each label that was met after ``y`` was read."""
        if self.kind != "multilabel":
            return y
        return np.pad(y, [(0, 0), (0, len(self.names) - y.shape[1])])

    def counted(self, y: np.ndarray) -> str:
        if self.kind == "continuous":
            return f"{len(self.names)} continuous target{'s' * (len(self.names) > 1)}"
        if self.kind == "multilabel":
            return f"{len(self.names):,} labels ({y.sum() / len(y):.1f} a row)"
        return f"{len(set(y.tolist())):,} classes"


def _kind_of_cells(table: Table, name: str) -> str:
    cells = table.columns[name]
    if cells.dtype == object and any(isinstance(cell, LISTS) for cell in cells):
        if not vector_length(table, name) or _indicators(cells) is not None:
            return "multilabel"
        raise DataError(f"{table.source}: {name!r} holds lists of numbers; {_SEVERAL}")
    values = set(table.text(name)) - {""}
    if values and all(re.fullmatch(r"""\[(['"].*)?\]""", value) for value in values):
        return "multilabel"
    parts = ({part.strip() for part in re.split("[;|]", value)} for value in values)
    if joined := next((each for each in parts if len(each) > 1 and each <= values), None):
        raise DataError(
            f"{table.source}: {name!r} has {listing(sorted(joined))} alone and in one cell; "
            "pass --target multilabel, or --target classes if that cell is a class of its own"
        )
    return kind_of_labels(table, name)


def _values(
    table: Table, columns: list[str], known: list[str], decimal: str | None
) -> tuple[np.ndarray, list[str], np.ndarray]:
    table = spread_out(table, {name: vector_length(table, name) for name in columns})
    names = resolve(table, columns)
    if known and all(map(table.find, known)) and len(known) == len(names):
        names = sorted(names, key=lambda name: [*map(table.find, known), name].index(name))
    if known and len(known) != len(names):
        raise DataError(f"the model predicts {listing(known)}, but --label names {listing(names)}")
    values = [_numbers(table, name, decimal) for name in names]
    y = np.column_stack(values)
    return y if len(names) > 1 else y[:, 0], known or names, np.isnan(y)


def _numbers(table: Table, name: str, decimal: str | None) -> np.ndarray:
    """The other columns may show the decimal mark where this one does not."""
    numeric = (each for each, cells in table.columns.items() if kind_of(cells) == "number")
    mark = numbers.shown_mark(table, [name]) or numbers.shown_mark(table, numeric)
    mark = mark or numbers.decimal_marks(table, [name], decimal)[name]
    return numbers.read_numbers(table, name, mark)


def _label_matrix(
    table: Table, columns: list[str], known: list[str]
) -> tuple[np.ndarray, list[str], np.ndarray]:
    empty = np.zeros((len(table), 1), bool)
    if len(columns) > 1:
        ticks = np.column_stack([read_flags(table, name) for name in columns])
        empty = np.isnan(ticks) & (ticks == 0).any(axis=0)  # with ticks alone, a gap means no
        names, (rows, places) = columns, np.nonzero(ticks == 1)
    elif (matrix := _indicators(table.columns[columns[0]])) is not None:
        names, (rows, places) = [*map(str, range(matrix.shape[1]))], np.nonzero(matrix)
        if len(known) == len(names) and set(known) != set(names):  # in the model's order
            names = known
    else:
        lists = _lists(table, columns[0], set(known))
        names = sorted({label for labels in lists for label in labels})
        warn_of_lookalikes(table, columns[0], names)
        rows = np.repeat(np.arange(len(lists)), [*map(len, lists)])
        places = positions_in(names, np.array([each for row in lists for each in row], object))
    found = positions_in(known, np.array(names, object))
    new = np.flatnonzero(found < 0)
    found[new] = len(known) + np.arange(len(new))
    known = [*known, *(names[place] for place in new)]
    what = f"marking {len(known):,} labels on {len(table):,} rows of {table.source}"
    require_memory(8 * len(table) * len(known), what, "use fewer labels")
    y = np.zeros((len(table), len(known)), np.int8)
    y[rows, found[places]] = 1
    return y, known, empty


def read_flags(
    table: Table, name: str, yes: Collection[str] = YES, no: Collection[str] = NO
) -> np.ndarray:
    """1 for yes, 0 for no, and NaN for an empty cell."""
    cells, values = table.text(name).tolist(), {}
    for cell in dict.fromkeys(cells):
        readings = (numbers.parse_number(cell, mark) for mark in ".,")
        word = next((as_text(value) for value in readings if value is not None), cell.casefold())
        if word not in yes and word not in no and not is_missing(word):
            problem = f"{cell[:40]!r} is neither yes nor no; write 1 or 0"
            raise table.error(cells.index(cell), name, problem)
        values[cell] = 1 if word in yes else 0 if word in no else np.nan
    return np.array([values[cell] for cell in cells], float)


def _indicators(cells: np.ndarray) -> np.ndarray | None:
    """The matrix, if every cell is an equally long vector of 0 and 1."""
    rows: list[np.ndarray] = []
    for cell in cells:
        row = parse_vector(cell)
        if row is None or len(row) < 2 or (rows and len(row) != len(rows[0])):
            return None
        rows.append(row)
    return np.array(rows) if np.isin(rows, (0, 1)).all() else None


def _lists(table: Table, name: str, known: Collection[str]) -> list[list[str]]:
    cells = [cell if isinstance(cell, LISTS) else as_text(cell) for cell in table.columns[name]]
    bare = "".join(cell for cell in cells if isinstance(cell, str) and cell not in known)
    separator = next((mark for mark in ";|\n" if mark in bare), ",")

    def items(cell: Any) -> Any:
        if not isinstance(cell, str) or cell in known:
            return [cell] if isinstance(cell, str) else cell
        if cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
            return cell.split(separator)
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError):  # NumPy prints no commas between the quotes
            if cell[1] in "'\"":
                return [ast.literal_eval(each) for each in _QUOTED.findall(cell)]
        return cell[1:-1].split("," if "," in cell else None)

    texts = ((plain_text(as_text(item).strip()) for item in items(cell)) for cell in cells)
    return [list(filter(None, labels)) for labels in texts]


def read_groups(table: Table, name: str) -> np.ndarray:
    groups = table.text(name := table.require(name))
    if not all(groups):
        raise table.error(int(np.argmax(groups == "")), name, "the group is empty; give it one")
    warn_of_lookalikes(table, name, set(groups))
    return groups


def read_weights(table: Table, name: str, decimal: str | None = None) -> np.ndarray:
    weights = _numbers(table, name := table.require(name), decimal)
    if (wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))).size:
        problem = f"{table.text(name)[wrong[0]]!r} is no weight; write a number of at least 0"
        raise table.error(wrong[0], name, problem)
    if not weights.any():
        raise DataError(f"{table.source}: every weight in the column {name!r} is 0")
    return weights

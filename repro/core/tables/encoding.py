"""From a table to features, in the same way for the training rows and for later ones."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from repro.core.errors import DataError
from repro.core.memory import require_memory
from repro.core.tables import matrices
from repro.core.tables.categories import read_categories
from repro.core.tables.choosing import choose_columns
from repro.core.tables.columns import (
    AMOUNTS,
    Column,
    check_width,
    matched,
    one_hots,
    unnamed_features,
)
from repro.core.tables.ngrams import Ngrams
from repro.core.tables.numbers import decimal_marks, shown_mark
from repro.core.tables.scaling import Scaling
from repro.core.tables.table import Table
from repro.core.tables.vectors import spread_out, stem, vector_length

_MOST_DENSE_CATEGORIES = 1000


@dataclass(frozen=True)
class Encoding:
    """The features are the columns in their order, the marks of empty numbers, and the text."""

    n_amounts: int  # numbers, dates and durations
    columns: tuple[Column, ...] = ()  # none if the features have no names and go by position
    scaling: Scaling = field(default_factory=Scaling)
    ngrams: tuple[Ngrams, ...] = ()
    sparse: bool | None = None  # the output; None: unless it is mostly filled
    decimal: str | None = None  # the training file's mark, for files that do not show their own
    first_index: int | None = None  # of an svmlight training file

    _state: ClassVar = (
        *("n_amounts", "columns", "scaling", "ngrams", "sparse", "decimal", "first_index"),
    )

    @property
    def width(self) -> int:
        categories = sum(len(column.categories) for column in self.columns)
        terms = sum(each.width for each in self.ngrams)
        return self.n_amounts + len(self.scaling.gaps) + categories + terms

    def is_sound(self) -> bool:
        texts = sorted(column.name for column in self.columns if column.kind == "text")
        return (
            isinstance(self.n_amounts, int)
            and all(map(Column.is_sound, self.columns))
            and all(map(Ngrams.is_sound, self.ngrams))
            and (not self.columns or self.n_amounts == len(self._amounts()))
            and self.scaling.is_sound(self.n_amounts)
            and texts == sorted(name for each in self.ngrams for name in each.names)
            and self.first_index in (None, 0, 1)
            and self.decimal in (None, ".", ",")
        )

    def transform(self, table: Table) -> Any:
        table = self._matched(table)
        return self.finish(table, self.read_amounts(table))

    def read_amounts(self, table: Table, otherwise: str = "") -> Any:
        """Before filling and scaling. ``otherwise`` ends the advice of an error."""
        if table.matrix is not None:
            raw, columns = table.matrix, self.columns
            if self.sparse is False or (self.sparse is None and matrices.is_mostly_filled(raw)):
                raw = raw.toarray() if sparse.issparse(raw) else raw
        else:
            columns = self._amounts() if self.columns else tuple(map(Column, table.columns))
            _require_memory(table, len(columns))
            numeric = [column.name for column in columns if column.kind == "number"]
            marks = decimal_marks(table, numeric, self.decimal)
            raw = np.empty((len(table), len(columns)))
            for place, column in enumerate(columns):
                raw[:, place] = column.amounts(table, marks.get(column.name), otherwise)
        names = [column.name for column in columns]
        matrices.check_values(table, raw, names, can_fill=self.scaling.medians is not None)
        return raw

    def finish(self, table: Table, amounts: Any) -> Any:
        scaled = self.scaling.transform(amounts)
        categories = one_hots(table, self.columns)
        if not categories and not self.ngrams:
            return scaled
        blocks = [scaled[:, : self.n_amounts], *categories, scaled[:, self.n_amounts :]]
        order = self._layout()[1]
        if self.sparse:
            columns = sparse.hstack([*map(sparse.csr_array, blocks)], "csr")[:, order]
            texts = [each.transform(table) for each in self.ngrams]
            return _compact(sparse.hstack([columns, *texts], "csr"))
        _require_memory(table, self.width)
        dense = [block.toarray() if sparse.issparse(block) else block for block in blocks]
        return np.hstack(dense).take(order, axis=1)

    def count_empty(self, table: Table) -> Counter[str]:
        table = self._matched(table)
        if table.matrix is not None:
            return +Counter(X=int(np.isnan(matrices.stored_values(table.matrix)).sum()))
        counts: Counter[str] = Counter()
        for column in self.columns or map(Column, table.columns):
            name = stem(column.name)  # an empty vector is one cell
            counts[name] = max(counts[name], column.count_empty(table))
        return +counts

    def by_column(self, values: np.ndarray) -> np.ndarray:
        """Sums over each column's features. Columns whose text was joined share theirs equally."""
        owners, order = self._layout()
        start, names = len(order), [column.name for column in self.columns]
        sums = np.bincount(owners[order], values[:start], len(names)).astype(float)
        for each in self.ngrams:
            total = values[start : start + each.width].sum()
            sums[[*map(names.index, each.names)]] = total / len(each.names)
            start += each.width
        return sums

    def feature_names(self, unnamed: list[str]) -> list[str]:
        amounts = [column.name for column in self._amounts()] if self.columns else unnamed
        names = [
            *amounts,
            *(f"{each.name}={value}" for each in self.columns for value in each.categories),
            *(f"{amounts[gap]} is empty" for gap in self.scaling.gaps),
        ]
        terms = (f"{'+'.join(each.names)}#{n}" for each in self.ngrams for n in range(each.width))
        return [*(names[place] for place in self._layout()[1]), *terms]

    def _amounts(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind in AMOUNTS)

    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        """The column of each amount, category and mark of an empty cell; and their final order."""
        places = np.arange(len(self.columns) or self.n_amounts)
        amounts, categories = places, places[:0]
        if self.columns:
            amounts = places[[column.kind in AMOUNTS for column in self.columns]]
            categories = places.repeat([len(column.categories) for column in self.columns])
        order = np.argsort(np.r_[amounts, categories], kind="stable")
        owners = np.r_[amounts, categories, amounts[list(self.scaling.gaps)]]
        return owners, np.r_[order, len(order) : len(owners)]

    def _matched(self, table: Table) -> Table:
        if table.matrix is None:
            if self.columns:
                return matched(table, self.columns)
            return unnamed_features(table, self.n_amounts)
        if self.columns and self.width > self.n_amounts + len(self.scaling.gaps):
            raise DataError(f"the model needs named columns, and {table.source} has none")
        if table.indexed:
            return replace(table, matrix=matrices.aligned(table, self.first_index, self.n_amounts))
        check_width(table, table.matrix.shape[1], self.n_amounts)
        return table


def learn(table: Table, kinds: Mapping[str, str], standardize: bool | None) -> tuple[Encoding, Any]:
    """The encoding of a training table, and its features. ``kinds`` has those that were given."""
    advice = f", or pass the column to {table.option('categorical')} or {table.option('ignore')}"
    if table.matrix is None:
        table, encoding = _of_columns(table, kinds, advice)
    else:
        first = matrices.first_index(table) if table.indexed else None
        encoding = Encoding(table.matrix.shape[1] - (first or 0), first_index=first)
        table = encoding._matched(table)
        encoding = replace(encoding, sparse=not matrices.is_mostly_filled(table.matrix))
    amounts = replace(encoding, scaling=Scaling(0.0)).read_amounts(table, advice)
    encoding = replace(encoding, scaling=Scaling.learn(amounts, standardize))
    return encoding, encoding.finish(table, amounts)


def _of_columns(table: Table, kinds: Mapping[str, str], advice: str) -> tuple[Table, Encoding]:
    as_text = {name for name, kind in kinds.items() if kind != "number"}
    free = table.columns.keys() - table.no_features.keys() - as_text
    table = spread_out(table, {name: vector_length(table, name) for name in free}, advice)
    entries = {name: "number" for name in table.columns if stem(name) != name}
    columns = choose_columns(table, entries | dict(kinds))
    # Each column of dates now has its own order, which its cells may have shown.
    table = replace(table, options=replace(table.options, date_order=None))
    ngrams = tuple(Ngrams.learn(table, names) for names in _documents(table, columns))
    return table, Encoding(
        sum(column.kind in AMOUNTS for column in columns),
        columns,
        ngrams=ngrams,
        sparse=bool(ngrams) or sum(len(c.categories) for c in columns) > _MOST_DENSE_CATEGORIES,
        decimal=shown_mark(table, (column.name for column in columns if column.kind == "number")),
    )


def _documents(table: Table, columns: tuple[Column, ...]) -> list[list[str]]:
    """A column of recurring values stands alone. Free text, such as a title and a body, is joined.

    A word then matches wherever it stands, and an empty column costs a row nothing.
    """
    alone, free = list[str](), list[str]()
    for name in (column.name for column in columns if column.kind == "text"):
        filled = [cell for cell in read_categories(table, name) if cell]
        (free if 2 * len(set(filled)) > len(filled) else alone).append(name)
    return [[name] for name in alone] + ([free] if free else [])


def _compact(matrix: sparse.csr_array) -> sparse.csr_array:
    """With sorted 32-bit indices, which many of scikit-learn's estimators need."""
    matrix.sort_indices()
    if matrix.nnz < 2**31:
        matrix.indices, matrix.indptr = (
            a.astype(np.int32) for a in (matrix.indices, matrix.indptr)
        )
    return matrix


def _require_memory(table: Table, width: int) -> None:
    what = f"making {len(table):,} rows of {width:,} features from {table.source}"
    require_memory(16 * len(table) * width, what, "use fewer rows")

"""From a table to an estimator's input, in the same way for the training rows and later ones."""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from repro.core.errors import DataError
from repro.core.memory import require_memory
from repro.core.tables.table import LISTS, Table, as_texts, listing
from repro.core.tables.vectors import lengths_in, spread_out, vector_length
from repro.files.columns import FILL_ADVICE, Column, choose_columns, encode, faulty, too_large
from repro.files.numbers import shown_mark

_SWAMPED = 1e6  # a deviation this many times the typical distance from the median


@dataclass(frozen=True)
class Preprocessing:
    """The steps before an estimator. These fields are part of the format of saved models."""

    width: int
    columns: tuple[Column, ...] = ()  # none if the features have no names and go by position
    medians: np.ndarray | None = None
    center: np.ndarray | None = None
    scale: np.ndarray | None = None
    fill_missing: bool = False
    first_index: int | None = None  # of an svmlight training file
    decimal: str | None = None  # the training file's mark, for files that do not show their own

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Preprocessing":
        steps = cls(**{**state, "columns": tuple(Column(**each) for each in state["columns"])})
        vectors = [each for each in (steps.medians, steps.center, steps.scale) if each is not None]
        if not (
            all(each.shape == (steps.width,) and each.dtype.kind == "f" for each in vectors)
            and all(column.is_sound() for column in steps.columns)
            and isinstance(steps.width, int)
            and steps.first_index in (None, 0, 1)
            and steps.decimal in (None, ".", ",")
        ):
            raise ValueError("its preprocessing does not add up")
        return steps

    def extract(
        self, table: Table, others: Collection[str | None] = (), training: bool = False
    ) -> Any:
        """The features before filling and scaling. ``others`` names columns that are none."""
        if table.matrix is not None:
            return self._from_matrix(table)
        if not self.columns and table.seems_to_lack_names():
            raise DataError(f"{table.source} begins with numbers, not names; pass --no-header")
        table, others = _spelt(table), {*others, *table.no_features}
        table, free = self._with_vectors(table, others)
        columns = self.columns or tuple(map(Column, free))
        if not table.options.header and any(table.find(each.name) is None for each in columns):
            _check_width(table, len(free), len(columns))
            columns = tuple(replace(c, name=name) for c, name in zip(columns, free, strict=True))
        _check_width(table, sum(column.width for column in columns), self.width)
        return encode(table, columns, self.fill_missing, self.decimal, training)

    def learn(self, raw: Any, standardize: bool | None = None) -> "Preprocessing":
        """Take medians and scales from these rows. Sparse rows are scaled only on request."""
        if not isinstance(raw, np.ndarray):
            return replace(self, scale=_sparse_scale(raw) if standardize else None)
        medians, center, scale = np.zeros(self.width), np.zeros(self.width), np.ones(self.width)
        swamped = []
        for position, name in self._numeric_columns():
            values = raw[:, position].astype(float)
            missing = np.isnan(values)
            if not missing.all():
                medians[position] = np.median(values[~missing])
            values[missing] = medians[position]
            center[position] = values.mean()
            # A constant column's deviation is rounding error, not zero.
            if spread := np.ptp(values):
                unit = 2.0 ** np.frexp(spread)[1]  # exact, and keeps tiny squares from vanishing
                scale[position] = (values / unit).std() * unit or spread
                if 0 < _SWAMPED * np.median(np.abs(values - medians[position])) < scale[position]:
                    swamped.append(name)
        if standardize is False:
            return replace(self, medians=medians)
        if swamped:
            warnings.warn(
                f"column {listing(swamped)}: a few values lie so far off that scaling makes the "
                "others equal; if they are errors or stand for missing values, correct them",
                stacklevel=2,
            )
        return replace(self, medians=medians, center=center, scale=scale)

    def finish(self, raw: Any) -> Any:
        """Fill and scale extracted features."""
        if not isinstance(raw, np.ndarray):
            if self.center is None:
                raw = raw.astype(float)
                missing = np.isnan(raw.data)
                raw.data[missing] = (
                    0 if self.medians is None else self.medians[raw.indices[missing]]
                )
                if self.scale is not None:
                    raw.data /= self.scale[raw.indices]
                return raw
            require_memory(16.0 * np.prod(raw.shape), "centring sparse rows", "use fewer at a time")
            raw = raw.toarray()
        matrix = raw.astype(np.float32 if raw.dtype in (np.float16, np.float32) else float)
        if self.fill_missing:
            np.copyto(matrix, 0.0 if self.medians is None else self.medians, where=np.isnan(matrix))
        if self.center is not None:
            matrix -= self.center
        if self.scale is not None:
            matrix /= self.scale
        return matrix

    def by_column(self, values: np.ndarray) -> np.ndarray:
        """Values of the features, summed over the column that each was made from."""
        starts = np.cumsum([0, *(column.width for column in self.columns)])[:-1]
        return np.add.reduceat(values, starts) if self.columns else values

    def _with_vectors(
        self, table: Table, others: Collection[str | None]
    ) -> tuple[Table, list[str]]:
        """The table with the model's vectors spread out, and its columns that may be features."""
        absent = (column.name for column in self.columns if table.find(column.name) is None)
        lengths = {
            found: n for name, n in lengths_in(absent).items() if (found := table.find(name))
        }
        if not self.columns:
            free = [name for name in table.columns if name not in others]
            lengths = {name: vector_length(table, name) for name in free}
            fitting = [name for name in free if lengths[name] == self.width]
            if len(fitting) == 1:
                table = replace(table, columns={fitting[0]: table.columns[fitting[0]]})
        table = spread_out(table, lengths)
        return table, [name for name in table.columns if name not in others]

    def _numeric_columns(self) -> Iterator[tuple[int, str]]:
        position = 0
        for column in self.columns or (Column(str(n + 1)) for n in range(self.width)):
            if column.kind != "category":
                yield position, column.name
            position += column.width

    def _from_matrix(self, table: Table) -> Any:
        if any(column.kind == "category" for column in self.columns):
            raise DataError(f"the model needs named columns, and {table.source} has none")
        matrix = self._aligned(table) if table.indexed else table.matrix
        _check_width(table, matrix.shape[1], self.width)
        dense = isinstance(matrix, np.ndarray)
        values = matrix if dense else matrix.data
        faults = faulty(values, self.fill_missing)
        if faults.any():
            first = int(faults.argmax())
            if dense:
                row, column = divmod(first, self.width)
            else:
                row = int(np.searchsorted(matrix.indptr, first, side="right")) - 1
                column = matrix.indices[first]
            value = values.flat[first]
            problem = f"is missing; {FILL_ADVICE}" if np.isnan(value) else too_large(value)
            raise DataError(
                f"{table.source}, row {table.rows[row]}, column {column + 1}: {value} {problem}"
            )
        # Mostly filled rows are a dense table that happens to be stored as a sparse one.
        return matrix if dense or 2 * matrix.nnz < np.prod(matrix.shape) else matrix.toarray()

    def _aligned(self, table: Table) -> Any:
        """An svmlight file's matrix, with the first index and the width of the training file."""
        first = self.first_index
        if first is None:
            first = _first_index(table)
            if first and table.matrix.shape[1] <= self.width:
                warnings.warn(f"{table.source}: indices were taken to begin at 1", stacklevel=2)
        matrix = table.matrix[:, first : first + self.width]
        if matrix.nnz < table.matrix.nnz:
            warnings.warn(
                f"{table.source}: left out the values at indices outside {first} to "
                f"{first + self.width - 1}, which the model was not trained on",
                stacklevel=2,
            )
        matrix.resize(len(table), self.width)
        return matrix


def plan(
    table: Table,
    others: Collection[str | None],
    categorical: Collection[str] = (),
    fill_missing: bool = False,
) -> Preprocessing:
    """Choose a training table's features. ``Preprocessing.learn`` then takes their scales."""
    if table.matrix is None:
        table = _spelt(table)
        columns = choose_columns(table, others, categorical)
        width = sum(column.width for column in columns)
        mark = shown_mark(table, (column.name for column in columns if column.kind == "number"))
        return Preprocessing(width, columns, fill_missing=fill_missing, decimal=mark)
    first = _first_index(table) if table.indexed else None
    width = table.matrix.shape[1] - (first or 0)
    return Preprocessing(width, fill_missing=fill_missing, first_index=first)


def _spelt(table: Table) -> Table:
    typed = {
        name: as_texts(cells)
        for name, cells in table.columns.items()
        if cells.dtype == object and not any(isinstance(cell, LISTS) for cell in cells)
    }
    return replace(table, columns=table.columns | typed, typed=frozenset(typed))


def _check_width(table: Table, found: int, needed: int) -> None:
    if found != needed:
        advice = "; name the others with --label, --id or --ignore"
        raise DataError(
            f"{table.source} has {found} feature columns, and the model needs {needed}"
            + (advice if table.matrix is None and found > needed else "")
        )


def _first_index(table: Table) -> int:
    return 0 if (table.matrix.indices == 0).any() else 1


def _sparse_scale(matrix: Any) -> np.ndarray:
    from sklearn.preprocessing import StandardScaler

    # The scaler keeps a dozen numbers for each column, so it sees only those in use.
    used, places = np.unique(matrix.indices, return_inverse=True)
    scale = np.ones(matrix.shape[1])
    if len(used):
        packed = type(matrix)((matrix.data, places, matrix.indptr), (matrix.shape[0], len(used)))
        scale[used] = StandardScaler(with_mean=False).fit(packed).scale_
    return scale

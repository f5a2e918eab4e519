"""Files that hold arrays or typed columns: NumPy, SciPy, svmlight and Parquet."""

import io
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from repro.data.dataset import DataError
from repro.data.files.table import TEXT, Table, as_text, check_columns, check_index, listing

_SVMLIGHT_LINE = re.compile(r"[^\s:,;|]++(\s++qid:\d+)?(\s++\d++:[^\s:,;]++)*+")
_CSR_PARTS = {"data", "indices", "indptr", "shape"}


def _column(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "iuf":
        return values
    if values.dtype.kind == "M":
        values = np.datetime_as_string(values)
    return np.array([as_text(value).strip() for value in values.tolist()], dtype=TEXT)


def read_numpy(stream: BinaryIO, source: str) -> Table:
    """The features are ``X``, or the only matrix; each vector of as many rows is a column."""
    try:
        content = np.load(stream, allow_pickle=False)
        arrays = {"X": content} if isinstance(content, np.ndarray) else dict(content)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise DataError(
            f"{source} holds Python objects, which cannot be read safely; "
            "save text with .astype(str), and a sparse matrix with scipy.sparse.save_npz"
        ) from None
    arrays = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    if "header" in arrays and any(name.startswith("model.") for name in arrays):
        raise DataError(f"{source} is a model, where a file of rows was expected")
    matrix = _features(_pop_matrix(arrays, stream, source), source)
    n_rows = matrix.shape[0]
    columns = {
        name: _column(array.ravel())
        for name, array in arrays.items()
        if array.shape in ((n_rows,), (n_rows, 1))
    }
    return Table(source, np.arange(1, n_rows + 1), columns, matrix)


def _pop_matrix(arrays: dict[str, np.ndarray], stream: BinaryIO, source: str) -> Any:
    if {"format", "shape", "data"} <= set(arrays):
        for part in (*_CSR_PARTS, "row", "col", "coords", "offsets"):
            arrays.pop(part, None)
        stream.seek(0)
        return sparse.load_npz(stream)
    if _CSR_PARTS.issubset(arrays):  # saved part by part, which leaves room for the labels
        parts = tuple(arrays.pop(part) for part in ("data", "indices", "indptr"))
        return sparse.csr_array(parts, shape=tuple(arrays.pop("shape")))
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.shape[1] > 1]
    chosen = [name for name in arrays if name in ("X", "x")] or matrices
    if len(chosen) != 1:
        shapes = listing(f"{name} of shape {array.shape}" for name, array in arrays.items())
        raise DataError(f"{source} needs its features in a matrix named X; it has {shapes}")
    return arrays.pop(chosen[0])


def _features(matrix: Any, source: str) -> Any:
    if matrix.ndim != 2 or not matrix.shape[1]:
        how = "(-1, 1) for one column or (1, -1) for one row" if matrix.ndim < 2 else "(len(X), -1)"
        raise DataError(
            f"{source}: the features have the shape {matrix.shape}, and need rows and columns"
            + (f"; reshape them to {how}" if all(matrix.shape) else "")
        )
    if matrix.dtype.kind not in "biuf":
        raise DataError(f"{source}: the features must be real numbers, not {matrix.dtype}")
    if isinstance(matrix, np.ndarray):
        check_columns(matrix.shape[1], source)
        return matrix
    check_index(max(matrix.shape) - 1, source)
    if hasattr(matrix, "check_format"):  # compiled code trusts the indices
        matrix.check_format()
    return sparse.csr_array(matrix)


def is_svmlight(lines: Iterable[str]) -> bool:
    head = list(islice(filter(None, (line.partition("#")[0].strip() for line in lines)), 20))
    return any(":" in line for line in head) and all(map(_SVMLIGHT_LINE.fullmatch, head[:3]))


def read_svmlight(lines: Iterable[str], source: str) -> Table:
    """scikit-learn reads the values. It takes only numbers as labels, and indices in order."""
    from sklearn.datasets import load_svmlight_file

    def fault(number: int) -> DataError:
        return DataError(
            f"{source}, row {number}: expected a label and then index:value pairs, each index once"
        )

    numbers, labels, unlabelled = [], [], io.BytesIO()
    for number, line in enumerate(lines, start=1):
        if not (fields := line.partition("#")[0].split()):
            continue
        try:
            pairs = sorted((pair for pair in fields[1:] if not pair.startswith("qid:")), key=_index)
        except ValueError:
            raise fault(number) from None
        if ":" in fields[0]:
            raise fault(number)
        check_index(_index(pairs[-1]) if pairs else 0, f"{source}, row {number}")
        numbers.append(number)
        labels.append(fields[0])
        unlabelled.write(f"0 {' '.join(pairs)}\n".encode())
    unlabelled.seek(0)
    try:
        matrix = sparse.csr_array(load_svmlight_file(unlabelled, zero_based=True)[0])
    except (ValueError, OverflowError):
        raise fault(numbers[unlabelled.getvalue().count(b"\n", 0, unlabelled.tell()) - 1]) from None
    label = {"label": np.array(labels, dtype=TEXT)}
    return Table(source, np.array(numbers), label, matrix, indexed=True)


def _index(pair: str) -> int:
    return int(pair.partition(":")[0])


def read_parquet(stream: BinaryIO, source: str) -> Table:
    try:
        from pyarrow import parquet, types
    except ImportError:
        raise DataError(f"reading {source} needs pyarrow: pip install pyarrow") from None

    file = parquet.ParquetFile(stream)
    check_columns(file.metadata.num_columns, source)
    content, columns = file.read(), {}
    for name, column in zip(map(str.strip, content.column_names), content.columns, strict=True):
        if types.is_nested(column.type):
            found = _spread_out(name, column.to_pylist(), source)
        elif types.is_floating(column.type) or (
            types.is_integer(column.type) and not column.null_count
        ):
            found = {name: column.to_numpy()}
        else:
            found = {name: _column(np.array(column.to_pylist(), dtype=object))}
        if twice := [each for each in found if each in columns]:
            raise DataError(f"{source} has two columns named {twice[0]!r}; rename one")
        columns.update(found)
    indices = []
    for index in (content.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str):
            indices.append(index.strip())
        elif index["name"] is not None and str(index["name"]) not in columns:
            counted = range(index["start"], index["stop"], index["step"])  # pandas stores no more
            if len(counted) == len(content):
                indices.append(str(index["name"]))
                columns[indices[-1]] = np.array(counted)
    indices += [name for name in columns if name.startswith("__index_level_")]
    reason = "is the index of a DataFrame (--id carries it through)"
    rows = np.arange(1, len(content) + 1)
    return Table(source, rows, columns, no_features=dict.fromkeys(indices, reason))


def _spread_out(name: str, cells: list[Any], source: str) -> dict[str, np.ndarray]:
    """A column of equally long vectors as one column for each entry; any other list as text."""
    given = np.array([cell is not None for cell in cells], dtype=bool)
    try:
        vectors = np.array([cell for cell in cells if cell is not None], dtype=float)
        vectors = vectors.reshape(len(vectors), -1)
    except (ValueError, TypeError):
        return {name: np.array([as_text(cell) for cell in cells], dtype=TEXT)}
    check_columns(vectors.shape[1], source)
    block = np.full((len(cells), vectors.shape[1]), np.nan)
    block[given] = vectors
    return {f"{name}[{position}]": column for position, column in enumerate(block.T)}

"""Files that hold a matrix: NumPy, SciPy and svmlight."""

import io
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from repro.core.errors import DataError
from repro.core.tables.frames import typed_column
from repro.core.tables.matrices import checked_matrix
from repro.core.tables.table import TEXT, Table, check_index, listing
from repro.files.opening import Stream

_SVMLIGHT_LINE = re.compile(r"[^\s:,;|]++(\s++qid:\d+)?(\s++\d++:[^\s:,;]++)*+")
_CSR_PARTS = {"data", "indices", "indptr", "shape"}


def load_arrays(stream: Stream, source: str) -> dict[str, np.ndarray]:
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
    return arrays


def array_column(array: np.ndarray) -> np.ndarray:
    """A vector as it is, and a matrix as a list in each cell."""
    return typed_column(array.ravel() if array.size == len(array) else list(array))


def read_numpy(stream: Stream, source: str) -> Table:
    """The features are ``X``, or the only matrix; each other array of as many rows is a column."""
    arrays = load_arrays(stream, source)
    matrix = checked_matrix(_pop_matrix(arrays, stream, source), source)
    n_rows = matrix.shape[0]
    columns = {
        name: array_column(array)
        for name, array in arrays.items()
        if array.ndim in (1, 2) and len(array) == n_rows
    }
    return Table(source, np.arange(1, n_rows + 1), columns, matrix)


def _pop_matrix(arrays: dict[str, np.ndarray], stream: Stream, source: str) -> Any:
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

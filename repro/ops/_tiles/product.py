"""Rows packed for the tiled product, and the call that runs a kernel's step over them."""

import platform
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

from repro.ops._jit import generated
from repro.ops._tiles.tile import Arrays, Matrix, Tile

Step = Callable[[Tile], None]

WIDE = 384  # columns, above which BLAS multiplies and the tiles only take the last step
_WIDE_ROW = 48  # the same for a single left row, which a tile would repeat
ALIGNED = 96  # rows: a multiple of every shape's height and width
_CACHED_BYTES = 160_000  # of panels
_LINE = 64  # bytes of a cache line
_NUMBERS = 3
_X86 = platform.machine().lower() in ("x86_64", "amd64")


class Shape(NamedTuple):
    height: int
    row_bytes: int


# A tile takes half to three quarters of the registers, and its operands take the rest.
SHAPES = {
    "avx512": Shape(8, 2 * 64),  # 32 registers of 64 bytes
    "avx2": Shape(6, 2 * 32),  # 16 of 32
    "neon": Shape(12, 2 * 16),  # 32 of 16
}
_AVX512 = _X86 and get_host_cpu_features().get("avx512f", False)
SHAPE = SHAPES["avx512" if _AVX512 else "avx2" if _X86 else "neon"]


class Operand:
    """Rows for either side of the product: the columns to multiply, and a few facts of each."""

    def __init__(
        self, values: np.ndarray, facts: np.ndarray, raw: np.ndarray | None = None
    ) -> None:
        self.values, self.facts = values, facts
        self.raw = facts if raw is None else raw
        self._panels: dict[tuple[int, int], np.ndarray] = {}

    @classmethod
    def bare(cls, firsts: np.ndarray) -> "Operand":
        """Rows with one fact and no columns, for a step on products that are given."""
        facts = firsts.reshape(-1, 1)
        return cls(facts[:, :0], facts)

    def __len__(self) -> int:
        return len(self.facts)

    def panels(self, depth: int) -> np.ndarray:
        """The facts and the first ``depth`` columns, packed at their first use on the right."""
        key = depth, panel_width(self.facts.dtype)
        if key not in self._panels:
            n_facts, (whole, rest) = self.facts.shape[1], divmod(len(self), key[1])
            panels = new_panels(len(self), n_facts + depth, self.facts.dtype)
            rows = panels.transpose(0, 2, 1)
            for part, target in (
                (self.facts, rows[..., :n_facts]),
                (self.values[:, :depth], rows[..., n_facts:]),
            ):
                target[:whole] = part[: len(self) - rest].reshape(target[:whole].shape)
                target[whole:, :rest] = part[len(self) - rest :]
            self._panels[key] = panels
        return self._panels[key]


def panel_width(dtype: np.dtype) -> int:
    return SHAPE.row_bytes // dtype.itemsize


def new_panels(n_rows: int, n_columns: int, dtype: np.dtype) -> np.ndarray:
    """Zeros in the shape (panels, columns, lanes), which start on a cache line."""
    width = panel_width(dtype)
    shape = -(-n_rows // width), n_columns, width
    size = shape[0] * n_columns * width
    spare = np.zeros(size + _LINE // dtype.itemsize, dtype)
    start = -spare.ctypes.data % _LINE // dtype.itemsize
    return spare[start : start + size].reshape(shape)


def unpacked(panels: np.ndarray, n_rows: int) -> np.ndarray:
    count, n_columns, width = panels.shape
    return panels.transpose(0, 2, 1).reshape(count * width, n_columns)[:n_rows]


def run(
    step: Step,
    left: Operand,
    right: Operand,
    rows: slice = slice(None),
    columns: slice = slice(None),
    *,
    numbers: tuple[float, ...] = (),
    multiplies: bool = True,
    given: np.ndarray | None = None,
    out: np.ndarray | None = None,
    per_row: np.ndarray | None = None,
    results: np.ndarray | None = None,
) -> float:
    """Take ``step`` on each tile of ``left[rows]`` by ``right[columns]``, and return its total.

    ``columns`` starts at a multiple of 32. ``Arrays`` describes the last four arguments, which
    cover those rows and columns alone. BLAS finds the products of wide rows, unless a part is
    ``given`` or the step ``multiplies`` nothing.
    """
    dtype, values = left.facts.dtype, left.values[rows]
    width, (first, stop, _) = panel_width(dtype), columns.indices(len(right))
    if not len(values) or first >= stop:
        return 0.0
    assert first % width == 0
    assert values.shape[1] == right.values.shape[1]
    if multiplies and given is None and values.shape[1] > (WIDE if len(values) > 1 else _WIDE_ROW):
        given, values = np.matmul(values, right.values[columns].T, out=out), values[:, :0]
    elif values.strides[1] != dtype.itemsize:
        values = np.ascontiguousarray(values)
    panels = right.panels(values.shape[1])[first // width : -(-stop // width)]
    assert all(each is None or each.shape == (len(values), stop - first) for each in (given, out))
    assert per_row is None or len(per_row) == len(values)
    if results is not None and results.ndim == 3:
        assert results.shape[::2] == panels.shape[::2]
        results = results.reshape(len(results), -1)
        panel_bytes = results[:1].nbytes + panels[:1].nbytes
    else:
        panel_bytes = panels[:1].nbytes
    arrays = Arrays(
        values, left.facts[rows], panels.reshape(len(panels), -1), left.raw[rows],
        right.raw[columns], given, out, per_row, results,
    )  # fmt: skip
    absent = np.empty((0, 0), dtype)
    matrices = tuple([absent if each is None else each for each in arrays])
    for each in matrices:  # the compiled code trusts them
        assert each.dtype == dtype
        assert each.strides[1] == dtype.itemsize or each.shape[1] < 2 or each is absent
    numbers = (*numbers, *[0.0] * (_NUMBERS - len(numbers)))
    block = width * max(1, _CACHED_BYTES // panel_bytes)
    return _compiled(step, dtype, SHAPE)(matrices, numbers, block)


def plain(tile: Tile) -> None:
    """The step that only stores the product."""
    tile.store(tile.product())


@cache
def _compiled(step: Step, dtype: np.dtype, shape: Shape) -> Callable[..., float]:
    matrix = types.Array(from_dtype(dtype), 2, "A", readonly=True)
    signature = types.float64(
        types.UniTuple(matrix, len(Arrays._fields)),
        types.UniTuple(types.float64, _NUMBERS),
        types.int64,
    )

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        matrices, numbers = (cgutils.unpack_tuple(builder, each) for each in arguments[:2])
        views = (context.make_array(matrix)(context, builder, each) for each in matrices)
        arrays = Arrays(*(Matrix(builder, view) for view in views))
        tile = Tile(builder, arrays, numbers, shape.height, shape.row_bytes // dtype.itemsize)
        return tile.sweep(step, arguments[2], _X86)

    origin = f"{step.__module__}.{step.__name__}".removeprefix("repro.ops.").replace(".", "_")
    name = f"{origin}_{dtype.name}_{shape.height}x{shape.row_bytes}"
    sweep = intrinsic(lambda _, matrices, numbers, block: (signature, generate))
    return generated(name, sweep, signature)

"""The code of the tiled product. A kernel's step says what becomes of each ``Tile``.

A tile pairs a few left rows, whose numbers are broadcast, with a panel of right rows, one in
each lane. Every method here writes instructions, and runs only while a kernel is compiled.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from repro.ops._tiles.lanes import Lanes, where

Values = list[Lanes]  # for each row of a tile

_INDEX, _INT, _DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()
_FLUSH_TO_ZERO = 0x8040  # x86's two control bits for subnormal results and operands


class Arrays(NamedTuple):
    """What a step reads and writes: matrices whose rows are contiguous, or empty ones."""

    left: Any  # the columns to multiply
    facts: Any  # a few numbers for each left row
    panels: Any  # a row for each panel: its right rows' facts, and then their columns
    left_raw: Any  # the rows as they came, for exact distances
    right_raw: Any
    given: Any  # for each pair, a part of the product that was found elsewhere
    out: Any  # a value for each pair
    per_row: Any  # for each left row: its coefficients, its run or its bound
    results: Any  # panels of sums or of minima, or a list of pairs


class Matrix:
    """One of the ``Arrays``, as the generated code sees it."""

    def __init__(self, builder: Any, array: Any) -> None:
        self._builder, self._data = builder, array.data
        self.height, self.width = cgutils.unpack_tuple(builder, array.shape)
        self._stride = builder.extract_value(array.strides, 0)
        self.present = builder.icmp_signed(">", self.height, _INDEX(0))

    def at(self, row: Any, column: Any = 0) -> Any:
        start = cgutils.pointer_add(self._builder, self._data, self._builder.mul(row, self._stride))
        return self._builder.gep(start, [_index(column)])


class Tile:
    def __init__(
        self, builder: Any, arrays: Arrays, numbers: list[Any], height: int, width: int
    ) -> None:
        self._builder, self._arrays, self._numbers = builder, arrays, numbers
        self._height, self._width = height, width
        self._real = arrays.left.at(_INDEX(0)).type.pointee
        self._vector = ir.VectorType(self._real, width)
        self._spilled = cgutils.alloca_once(builder, self._real, size=height * width)
        self._total = cgutils.alloca_once_value(builder, _DOUBLE(0))

    def sweep(self, step: Callable[["Tile"], None], block: Any, x86: bool) -> Any:
        """Write the loops around ``step``, and return what it has added up.

        ``block`` right rows stay in cache while all the left ones pass.
        """
        builder, arrays = self._builder, self._arrays
        n, m = arrays.facts.height, arrays.right_raw.height
        with _no_subnormals(builder, x86), self._loop(m, block) as first:
            stop = self._least(builder.add(first, block), m)
            with self._loop(n, self._height) as self._top:
                # Past the last row, a tile repeats that row.
                last = builder.sub(n, _INDEX(1))
                rows = (self._row(_INDEX(i)) for i in range(self._height))
                self._rows = [self._least(row, last) for row in rows]
                self._n_rows = self._least(builder.sub(n, self._top), _INDEX(self._height))
                with self._loop(stop, self._width, first) as self._lane:
                    self._panel = builder.udiv(self._lane, _INDEX(self._width))
                    self._n_lanes = self._least(builder.sub(m, self._lane), _INDEX(self._width))
                    step(self)
        return builder.load(self._total)

    # What a step can read

    def number(self, which: int) -> Lanes:
        return self._broadcast(self._builder.fptrunc(self._numbers[which], self._real))

    def left_fact(self, which: int) -> Iterator[Lanes]:
        """For each row of the tile, as it is needed: registers are few."""
        return (self._entry(self._arrays.facts, row, which) for row in self._rows)

    def right_fact(self, which: int) -> Lanes:
        return self._load(self._arrays.panels.at(self._panel, which * self._width))

    def accumulate(self, term: Callable[[Lanes, Lanes, Lanes], Lanes]) -> Values:
        """``total = term(total, a, b)`` over the columns of the left and right rows.

        The total starts as the sum of both rows' first facts, less the given part.
        """
        builder, arrays = self._builder, self._arrays
        totals = _Variable([own + self.right_fact(0) for own in self.left_fact(0)])
        with builder.if_then(arrays.given.present):
            totals.set(list(map(Lanes.__sub__, totals.get(), self._read(arrays.given))))
        with self._loop(arrays.left.width) as k:
            right = self._load(self._in_panel(arrays.panels, builder.add(k, arrays.facts.width)))
            rows = zip(totals.get(), self._rows, strict=True)
            totals.set([term(total, self._entry(arrays.left, i, k), right) for total, i in rows])
        return totals.get()

    def product(self) -> Values:
        """The sum of both rows' first facts, less their inner product."""
        return self.accumulate(lambda total, a, b: total - a * b)

    def half_squares(self) -> Values:
        """``½‖a − b‖²``, where a row's first fact is ``½‖a‖²``.

        At or below either row's second fact, too much has cancelled. Such a pair is redone from
        the raw rows, whose differences are multiplied by the first number.
        """
        builder, squares = self._builder, self.product()
        largest = reduce(Lanes.maximum, self.left_fact(1)).maximum(self.right_fact(1))
        result = _Variable(squares)

        def limit(row: Any) -> Lanes:
            return self._entry(self._arrays.facts, row, 1).maximum(self.right_fact(1))

        with self._if_any(reduce(Lanes.minimum, squares) <= largest):
            with self._each_within(squares, limit) as (row, column, place):
                builder.store(builder.fptrunc(self._exact(row, column), self._real), place)
            result.set(self._reloaded())
        return result.get()

    def either(
        self, unusual: Lanes, general: Callable[[], Values], quick: Callable[[], Values]
    ) -> Values:
        """The quick values, unless the tile is ragged or some lane is unusual."""
        builder, values = self._builder, _Variable([self._broadcast(self._real(0))] * self._height)
        whole = builder.and_(self._whole(), builder.not_(self._repeats()))
        usual = builder.and_(whole, builder.icmp_unsigned("==", self._bits(unusual), _INDEX(0)))
        with builder.if_else(usual) as branches:
            for branch, find in zip(branches, (quick, general), strict=True):
                with branch:
                    values.set(find())
        return values.get()

    # What a step can make of its values

    def store(self, values: Values) -> None:
        """Into ``out``, if there is one."""
        builder, out = self._builder, self._arrays.out
        with builder.if_then(out.present), builder.if_else(self._whole(), True) as (whole, ragged):
            with whole:
                for row, own in zip(self._rows, values, strict=True):
                    self._save(own, out.at(row, self._lane))
            with ragged:
                self._spill(values)
                with self._loop(self._n_rows) as i:
                    self._copy_row(self._spilled_row(i), out.at(self._row(i), self._lane))

    def multiply(self, values: Values) -> None:
        """Add ``values' @ per_row`` to the panels of ``results``, if there are any."""
        arrays = self._arrays
        with self._builder.if_then(arrays.results.present):
            values = self._without_repeats(values)
            with self._loop(arrays.per_row.width) as k:
                total = self._load(place := self._in_panel(arrays.results, k))
                for row, own in zip(self._rows, values, strict=True):
                    total += own * self._entry(arrays.per_row, row, k)
                self._save(total, place)

    def keep_least(self, values: Values) -> None:
        """Lower the panels of ``results``, each left row in the run that ``per_row`` names."""
        builder, arrays = self._builder, self._arrays
        for row, own in zip(self._rows, values, strict=True):
            run = builder.fptosi(builder.load(arrays.per_row.at(row)), _INDEX)
            place = self._in_panel(arrays.results, run)
            self._save(own.minimum(self._load(place)), place)

    def list_within(self, values: Values) -> None:
        """List (row, column, value) in ``results`` where the value is at most the row's bound.

        The bounds are in ``per_row``. The total counts the pairs, with any that found no room.
        """
        builder, results = self._builder, self._arrays.results
        bound = partial(self._entry, self._arrays.per_row, column=0)
        within = (own <= bound(row) for row, own in zip(self._rows, values, strict=True))
        with (
            self._if_any(reduce(Lanes.__or__, within)),
            self._each_within(values, bound) as (row, column, place),
        ):
            count = builder.fptosi(builder.load(self._total), _INDEX)
            slot = self._least(count, builder.sub(results.height, _INDEX(1)))
            indices = (builder.sitofp(index, self._real) for index in (row, column))
            for k, value in enumerate([*indices, builder.load(place)]):
                builder.store(value, results.at(slot, k))
            builder.store(builder.fadd(builder.load(self._total), _DOUBLE(1)), self._total)

    def add_up(self, values: Values) -> None:
        """Into the total, in float64. Lanes past the last right row must hold 0."""
        builder = self._builder
        vector = reduce(Lanes.__add__, self._without_repeats(values)).code
        while (count := vector.type.count) > 1:
            halves = (list(range(start, start + count // 2)) for start in (0, count // 2))
            vector = builder.fadd(*(self._shuffle(vector, half) for half in halves))
        total = builder.fpext(builder.extract_element(vector, _INT(0)), _DOUBLE)
        builder.store(builder.fadd(builder.load(self._total), total), self._total)

    # The parts of those

    def _exact(self, row: Any, column: Any) -> Any:
        builder, arrays = self._builder, self._arrays
        total = cgutils.alloca_once_value(builder, _DOUBLE(0))
        with self._loop(arrays.left_raw.width) as k:
            pair = arrays.left_raw.at(row, k), arrays.right_raw.at(column, k)
            difference = builder.fsub(*(builder.fpext(builder.load(at), _DOUBLE) for at in pair))
            difference = builder.fmul(difference, self._numbers[0])
            square = builder.fmul(difference, difference)
            builder.store(builder.fadd(builder.load(total), square, flags=["reassoc"]), total)
        builder.store(builder.fmul(builder.load(total), _DOUBLE(0.5)), total)
        # If the tile has multiplied every raw column itself, the given part is of other columns.
        apart = builder.icmp_signed("==", arrays.left.width, arrays.left_raw.width)
        with builder.if_then(builder.and_(apart, arrays.given.present)):
            given = builder.fpext(builder.load(arrays.given.at(row, column)), _DOUBLE)
            builder.store(builder.fsub(builder.load(total), given), total)
        return builder.load(total)

    @contextmanager
    def _each_within(self, values: Values, bound: Callable[[Any], Lanes]) -> Iterator[tuple]:
        """Spill the values, and visit each that is at most ``bound(row)``: row, column, address."""
        builder = self._builder
        self._spill(values)
        lanes = builder.sub(builder.shl(_INDEX(1), self._n_lanes), _INDEX(1))
        with self._loop(self._n_rows) as i:
            row, start = self._row(i), self._spilled_row(i)
            found = builder.and_(self._bits(self._load(start) <= bound(row)), lanes)
            left = cgutils.alloca_once_value(builder, found)
            with self._loop(builder.ctpop(found)):
                bits = builder.load(left)
                builder.store(builder.and_(bits, builder.sub(bits, _INDEX(1))), left)
                j = builder.cttz(bits, cgutils.true_bit)
                yield row, builder.add(self._lane, j), builder.gep(start, [j])

    def _read(self, matrix: Matrix) -> Values:
        values = _Variable([self._broadcast(self._real(0))] * self._height)
        with self._builder.if_else(self._whole(), True) as (whole, ragged):
            with whole:
                values.set([self._load(matrix.at(row, self._lane)) for row in self._rows])
            with ragged:
                self._spill(values.get())
                with self._loop(self._n_rows) as i:
                    self._copy_row(matrix.at(self._row(i), self._lane), self._spilled_row(i))
                values.set(self._reloaded())
        return values.get()

    def _spill(self, values: Values) -> None:
        for i, own in enumerate(values):
            self._save(own, self._spilled_row(_INDEX(i)))

    def _reloaded(self) -> Values:
        """The spilled tile, in which a repeated row repeats its values too."""
        return [self._load(self._spilled_row(self._builder.sub(i, self._top))) for i in self._rows]

    def _without_repeats(self, values: Values) -> Values:
        builder, result = self._builder, _Variable(values)
        with builder.if_then(self._repeats(), False):
            real = (builder.icmp_signed(">", self._n_rows, _INDEX(i)) for i in range(len(values)))
            result.set([where(Lanes(builder, r), x, 0) for r, x in zip(real, values, strict=True)])
        return result.get()

    def _repeats(self) -> Any:
        return self._builder.icmp_signed("<", self._n_rows, _INDEX(self._height))

    def _whole(self) -> Any:
        return self._builder.icmp_signed("==", self._n_lanes, _INDEX(self._width))

    def _row(self, i: Any) -> Any:
        return self._builder.add(self._top, i)

    def _copy_row(self, source: Any, target: Any) -> None:
        itemsize = 4 if self._real == ir.FloatType() else 8
        cgutils.raw_memcpy(self._builder, target, source, self._n_lanes, itemsize)

    def _spilled_row(self, i: Any) -> Any:
        return self._builder.gep(self._spilled, [self._builder.mul(i, _INDEX(self._width))])

    def _in_panel(self, panels: Matrix, column: Any) -> Any:
        return panels.at(self._panel, self._builder.mul(column, _INDEX(self._width)))

    def _entry(self, matrix: Matrix, row: Any, column: Any) -> Lanes:
        return self._broadcast(self._builder.load(matrix.at(row, column)))

    def _broadcast(self, scalar: Any) -> Lanes:
        first = self._builder.insert_element(self._vector(ir.Undefined), scalar, _INT(0))
        return Lanes(self._builder, self._shuffle(first, [0] * self._width))

    def _shuffle(self, vector: Any, lanes: list[int]) -> Any:
        return self._builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(lanes))(lanes))

    def _load(self, place: Any) -> Lanes:
        vector = self._builder.bitcast(place, self._vector.as_pointer())
        return Lanes(self._builder, self._builder.load(vector, align=4))

    def _save(self, lanes: Lanes, place: Any) -> None:
        self._builder.store(lanes.code, self._builder.bitcast(place, self._vector.as_pointer()), 4)

    def _bits(self, condition: Lanes) -> Any:
        packed = self._builder.bitcast(condition.code, ir.IntType(self._width))
        return self._builder.zext(packed, _INDEX)

    def _if_any(self, condition: Lanes) -> Any:
        """A branch that is seldom taken."""
        found = self._builder.icmp_unsigned("!=", self._bits(condition), _INDEX(0))
        return self._builder.if_then(found, likely=False)

    def _least(self, a: Any, b: Any) -> Any:
        return self._builder.select(self._builder.icmp_signed("<", a, b), a, b)

    @contextmanager
    def _loop(self, stop: Any, step: Any = 1, start: Any = 0) -> Iterator[Any]:
        with cgutils.for_range_slice(self._builder, _index(start), stop, _index(step)) as (i, _):
            yield i


class _Variable:
    """``Values`` that a loop or a branch changes. LLVM keeps them in registers."""

    def __init__(self, values: Values) -> None:
        self._builder = values[0].builder
        self._slots = [cgutils.alloca_once_value(self._builder, each.code) for each in values]

    def get(self) -> Values:
        return [Lanes(self._builder, self._builder.load(slot)) for slot in self._slots]

    def set(self, values: Values) -> None:
        for each, slot in zip(values, self._slots, strict=True):
            self._builder.store(each.code, slot)


def _index(value: Any) -> Any:
    return _INDEX(value) if isinstance(value, int) else value


@contextmanager
def _no_subnormals(builder: Any, x86: bool) -> Iterator[None]:
    """Treat them as 0 within the block, since x86 processors can take 100 cycles over each."""
    if not x86:
        yield
        return
    slot = cgutils.alloca_once(builder, _INT)
    address = builder.bitcast(slot, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type])
    read, write = (
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}mxcsr")
        for name in ("st", "ld")
    )
    builder.call(read, [address])
    before = builder.load(slot)
    builder.store(builder.or_(before, _INT(_FLUSH_TO_ZERO)), slot)
    builder.call(write, [address])
    yield
    builder.store(before, slot)
    builder.call(write, [address])

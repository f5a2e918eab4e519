"""Arithmetic that writes LLVM instructions, so that a formula in Python becomes vector code.

LLVM splits or joins vectors of any width, so the same code is right on every processor.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

MANTISSA = {32: 23, 64: 52}
# Without "reassoc", which would undo the polynomials' rounding trick and split constants.
_FLAGS = ("contract",)


def _arithmetic(name: str, reflected: bool = False) -> Callable[["Lanes", Any], "Lanes"]:
    def method(self: "Lanes", other: Any) -> "Lanes":
        operands = (self.like(other), self.code) if reflected else (self.code, self.like(other))
        return Lanes(self.builder, getattr(self.builder, name)(*operands, flags=_FLAGS))

    return method


def _comparison(sign: str) -> Callable[["Lanes", Any], "Lanes"]:
    def method(self: "Lanes", other: Any) -> "Lanes":
        return Lanes(self.builder, self.builder.fcmp_ordered(sign, self.code, self.like(other)))

    return method


class Lanes:
    """A vector of floats in registers, or one float. A Python number fills every lane."""

    __array_ufunc__ = None  # so that NumPy's scalars leave the operators to this class

    def __init__(self, builder: Any, code: Any) -> None:
        self.builder, self.code = builder, code

    __add__, __radd__ = _arithmetic("fadd"), _arithmetic("fadd", reflected=True)
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", reflected=True)
    __mul__, __rmul__ = _arithmetic("fmul"), _arithmetic("fmul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", reflected=True)
    __lt__, __le__, __gt__ = _comparison("<"), _comparison("<="), _comparison(">")
    equals = _comparison("==")

    def __or__(self, other: "Lanes") -> "Lanes":
        return Lanes(self.builder, self.builder.or_(self.code, other.code))

    def __and__(self, other: "Lanes") -> "Lanes":
        return Lanes(self.builder, self.builder.and_(self.code, other.code))

    def __neg__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.fneg(self.code))

    def __abs__(self) -> "Lanes":
        return self._call("fabs")

    def sqrt(self) -> "Lanes":
        return self._call("sqrt")

    def minimum(self, other: Any) -> "Lanes":
        return where(self < other, self, other)

    def maximum(self, other: Any) -> "Lanes":
        return where(self > other, self, other)

    @property
    def bits(self) -> int:
        return 32 if getattr(self.code.type, "element", self.code.type) == ir.FloatType() else 64

    def add_bits(self, other: "Lanes", shift: int) -> "Lanes":
        """Add ``other``'s bits, shifted left, to these floats' bits: to the exponent or sign."""
        builder, kind, integers = self.builder, self.code.type, self._integers()
        moved = builder.shl(builder.bitcast(other.code, integers), _constant(integers, shift))
        total = builder.add(builder.bitcast(self.code, integers), moved)
        return Lanes(builder, builder.bitcast(total, kind))

    def split_exponent(self, least: float) -> tuple["Lanes", "Lanes"]:
        """m and k with ``m·2**k`` equal to these positive floats, and ``least ≤ m < 2·least``."""
        builder, kind, integers = self.builder, self.code.type, self._integers()
        bits, lowest = (builder.bitcast(self.like(each), integers) for each in (self, least))
        shift = _constant(integers, MANTISSA[self.bits])
        k = builder.ashr(builder.sub(bits, lowest), shift)
        m = builder.bitcast(builder.sub(bits, builder.shl(k, shift)), kind)
        return Lanes(builder, m), Lanes(builder, builder.sitofp(k, kind))

    def like(self, other: Any) -> Any:
        """The code of other lanes, or of a number in the type of these."""
        return other.code if isinstance(other, Lanes) else _constant(self.code.type, float(other))

    def _integers(self) -> Any:
        kind, integer = self.code.type, ir.IntType(self.bits)
        return ir.VectorType(integer, kind.count) if isinstance(kind, ir.VectorType) else integer

    def _call(self, name: str) -> "Lanes":
        kind = self.code.type
        width = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
        function = cgutils.get_or_insert_function(
            self.builder.module, ir.FunctionType(kind, [kind]), f"llvm.{name}.{width}f{self.bits}"
        )
        return Lanes(self.builder, self.builder.call(function, [self.code]))


def where(condition: Lanes, chosen: Any, otherwise: Any) -> Lanes:
    floats, builder = chosen if isinstance(chosen, Lanes) else otherwise, condition.builder
    return Lanes(builder, builder.select(condition.code, *map(floats.like, (chosen, otherwise))))


def _constant(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count if isinstance(kind, ir.VectorType) else value)

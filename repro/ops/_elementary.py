"""exp, log, cos and the logistic terms as branch-free polynomials, for use inside kernels.

Numba does not vectorise calls to libm; these inline and do. Each reduces its argument to a
short interval and sums a series there. Errors, which the tests check:

==============  ==================================  =======  =======
function        error                               float32  float64
==============  ==================================  =======  =======
``exp_decay``   relative                            4e-7     1e-15
``exp2_decay``  relative                            4e-7     1e-15
``log``         relative                            4e-7     1e-15
``cos``         absolute, up to ``COS_RANGE``       4e-7     1e-15
``logistic``    relative, of both results           1e-6     2e-15
==============  ==================================  =======  =======

Both decays return 0 below ``e**-EXP_RANGE``, which keeps subnormals out of products.
No step here underflows either, even one whose result is dropped: Intel's processors stall on it.
Each takes the ``Lanes`` of a tile, or one float in a compiled loop.
"""

import math
from collections.abc import Callable
from functools import cache, reduce, wraps
from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_builtin, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from repro.ops._tiles.lanes import MANTISSA, Lanes, where

EXP_RANGE = {32: 40.0, 64: 300.0}
COS_RANGE = {32: 1e4, 64: 1e8}
LOG2_E = math.log2(math.e)

_PI_TAIL = 1.2246467991473532e-16  # π − math.pi
_LN2_TAIL = 2.3190468138462996e-17  # ln 2 − math.log(2)
_ROOT_HALF = math.sqrt(0.5)
_TERMS = 24  # of each Taylor series, before it is shortened


def _also_on_floats(plain: Callable[[float], Any], results: int = 1) -> Callable[..., Any]:
    """Let compiled loops call a formula on one float. ``plain`` runs when the JIT is off."""

    def register(formula: Callable[[Lanes], Any]) -> Callable[[Any], Any]:
        @wraps(formula)
        def function(x: Any) -> Any:
            return formula(x) if isinstance(x, Lanes) else plain(x)

        @type_callable(function)
        def infer(_: Any) -> Any:
            return lambda x: x if results == 1 else types.UniTuple(x, results)

        @lower_builtin(function, types.Float)
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            found = formula(Lanes(builder, arguments[0]))
            if results == 1:
                return found.code
            return context.make_tuple(builder, signature.return_type, [x.code for x in found])

        return function

    return register


@_also_on_floats(lambda x: math.exp(-x))
def exp_decay(x: Lanes) -> Lanes:
    """``exp(-x)`` for x ≥ 0."""
    high, middle, low = _split(math.log(2), _LN2_TAIL, x.bits)
    rounded = _rounder(x) - x * LOG2_E
    k = _rounder(x) - rounded
    value = _exp((k * high - x) + k * (middle + low), 1.0)
    return where(x < EXP_RANGE[x.bits], value.add_bits(rounded, MANTISSA[x.bits]), 0)


@_also_on_floats(lambda x: 2.0**-x)
def exp2_decay(x: Lanes) -> Lanes:
    """``2**-x`` for x ≥ 0. It is the quicker, where the rows can be scaled to suit it."""
    rounded = _rounder(x) - x
    value = _exp((_rounder(x) - rounded) - x, math.log(2))
    return where(x < EXP_RANGE[x.bits] * LOG2_E, value.add_bits(rounded, MANTISSA[x.bits]), 0)


@_also_on_floats(math.cos)
def cos(x: Lanes) -> Lanes:
    high, middle, low = _split(math.pi, _PI_TAIL, x.bits)
    rounded = x * (1 / math.pi) + _rounder(x)
    k = rounded - _rounder(x)
    r = x - k * high
    r = r - k * (middle + low) if x.bits == 32 else (r - k * middle) - k * low
    series = tuple((-1) ** i / math.factorial(2 * i) for i in range(_TERMS))
    value = _horner(r * r, _shortened(series, 0, 2.48, 4 if x.bits == 32 else 8))
    return value.add_bits(rounded, x.bits - 1)


@_also_on_floats(lambda u: (np.logaddexp(0, u), math.exp(-np.logaddexp(0, -u))), results=2)
def logistic(u: Lanes) -> tuple[Lanes, Lanes]:
    """``softplus(u)`` and its derivative ``σ(u)``."""
    e = exp_decay(abs(u))
    return _log_of_ratio(e / (2 + e)) + u.maximum(0), where(u > 0, 1, e) / (1 + e)


def summed_logistic(rows: list[Lanes]) -> tuple[Lanes, list[Lanes]]:
    """The sum of a few rows' ``softplus(u)``, from one logarithm, and each row's ``σ(u)``."""
    decays = [exp_decay(abs(u)) for u in rows]
    slopes = [where(u > 0, 1, e) / (1 + e) for u, e in zip(rows, decays, strict=True)]
    excess = reduce(lambda p, e: p * (1 + e) + e, decays)  # Π(1 + e) − 1
    m, k = (1 + excess).split_exponent(_ROOT_HALF)
    total = _log_of_parts(where(k > 0, m - 1, excess), k)
    return reduce(Lanes.__add__, (u.maximum(0) for u in rows), total), slopes


@_also_on_floats(math.log)
def log(x: Lanes) -> Lanes:
    """For x that is positive and not subnormal."""
    m, k = x.split_exponent(_ROOT_HALF)
    return _log_of_parts(m - 1, k)


def _log_of_parts(f: Lanes, k: Lanes) -> Lanes:
    """``log((1 + f)·2**k)``."""
    return _log_of_ratio(f / (2 + f)) + k * math.log(2)


def _log_of_ratio(s: Lanes) -> Lanes:
    """``log((1 + s) / (1 − s))`` for |s| ≤ ⅓."""
    series = tuple(2 / (2 * i + 1) for i in range(_TERMS))
    return s * _horner(s * s, _shortened(series, 0, 1 / 9, 4 if s.bits == 32 else 9))


def _rounder(x: Lanes) -> float:
    """Adding this rounds to an integer, and leaves that integer in the low bits."""
    return 1.5 * 2 ** MANTISSA[x.bits]


def _exp(r: Lanes, unit: float) -> Lanes:
    """``exp(unit·r)``, where that lies within a factor of √2 of 1. It is exactly 1 at 0."""
    series = tuple(unit**i / math.factorial(i) for i in range(1, _TERMS))
    reach = 0.5 * math.log(2) / unit
    return _horner(r, _shortened(series, -reach, reach, 4 if r.bits == 32 else 10)) * r + 1


def _horner(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    value = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        value = value * x + coefficient
    return value


@cache
def _shortened(series: tuple[float, ...], low: float, high: float, degree: int) -> tuple:
    """Chebyshev economisation: nearly the best polynomial of this degree on the interval."""
    chebyshev = Polynomial(series).convert(domain=[low, high], kind=Chebyshev)
    dropped = chebyshev - chebyshev.cutdeg(degree)  # small, so its rounding does not matter
    return tuple((Polynomial(series) - dropped.convert(kind=Polynomial)).coef[: degree + 1])


def _split(value: float, tail: float, bits: int) -> tuple[float, float, float]:
    """Three parts that sum to a constant, the first two short enough for exact multiples."""
    unit = 2.0 ** -(MANTISSA[bits] // 2 - 3)
    high = math.floor(value / unit) * unit
    middle = math.floor((value - high) / unit**2) * unit**2
    return high, middle, value - high - middle + tail

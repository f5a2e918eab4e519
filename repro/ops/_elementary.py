"""exp, cos and the logistic terms as branch-free polynomials, for use inside kernels.

Numba does not vectorise calls to libm; these inline and do. Each reduces its argument to a
short interval and sums a Taylor series there. Errors, which the tests check:

==============  ==================================  =======  =======
function        error                               float32  float64
==============  ==================================  =======  =======
``exp_decay``   relative                            4e-7     1e-15
``cos``         absolute, up to ``COS_RANGE``       4e-7     1e-15
``logistic``    relative, of both results           1e-6     2e-15
==============  ==================================  =======  =======

``exp_decay`` returns 0 below ``e**-EXP_RANGE``, which keeps subnormals out of products.
No step here underflows either, even one whose result is dropped: Intel's processors stall on it.
The plain Python bodies run when the JIT is off.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable

EXP_RANGE = {32: 40.0, 64: 300.0}
COS_RANGE = {32: 1e4, 64: 1e8}

# Without "reassoc", which would undo the rounding trick and the split constants.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
_FLOAT: dict[int, Any] = {32: np.float32, 64: np.float64}
_MANTISSA = {32: 23, 64: 52}
_PI_TAIL = 1.2246467991473532e-16  # π − math.pi
_LN2_TAIL = 2.3190468138462996e-17  # ln 2 − math.log(2)


def _split(value: float, tail: float, bits: int) -> tuple[Any, ...]:
    """Three parts that sum to a constant, the first two short enough for exact multiples."""
    unit = 2.0 ** -(_MANTISSA[bits] // 2 - 3)
    high = math.floor(value / unit) * unit
    middle = math.floor((value - high) / unit**2) * unit**2
    return tuple(map(_FLOAT[bits], (high, middle, value - high - middle + tail)))


@intrinsic
def _shift_bits(_: Any, value: Any, count: Any) -> Any:
    """The float whose bits are those of ``value`` shifted left."""

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = ir.IntType(value.bitwidth)
        bits = builder.bitcast(arguments[0], integer)
        shifted = builder.shl(bits, builder.trunc(arguments[1], integer))
        return builder.bitcast(shifted, arguments[0].type)

    return value(value, count), generate


@register_jitable(**_OPTIONS)
def _horner(x: Any, coefficients: Any) -> Any:
    """An odd number of coefficients, highest first, as two chains that the CPU overlaps."""
    square = x * x
    even, odd = coefficients[0] * square + coefficients[2], coefficients[1]
    for i in range(3, len(coefficients), 2):
        odd = odd * square + coefficients[i]
        even = even * square + coefficients[i + 1]
    return odd * x + even


def exp_decay(x: Any) -> Any:
    """``exp(-x)`` for x ≥ 0."""
    return math.exp(-x)


def cos(x: Any) -> Any:
    return math.cos(x)


def logistic(u: Any) -> Any:
    """``softplus(u)`` and its derivative ``σ(u)``."""
    return np.logaddexp(0, u), math.exp(-np.logaddexp(0, -u))


@overload(exp_decay, jit_options=_OPTIONS)
def _exp_decay(x: Any) -> Any:
    real, mantissa = _FLOAT[x.bitwidth], _MANTISSA[x.bitwidth]
    degree, bias = (6, 127) if x.bitwidth == 32 else (12, 1023)
    series = tuple(real(1 / math.factorial(i)) for i in range(degree, -1, -1))
    high, middle, low = _split(math.log(2), _LN2_TAIL, x.bitwidth)
    low = real(float(middle) + float(low))
    # Adding this rounds to an integer k, and leaves the exponent of 2**k in the low bits.
    rounder = real(1.5 * 2**mantissa + bias)
    limit, log2e, zero = real(EXP_RANGE[x.bitwidth]), real(math.log2(math.e)), real(0)

    def evaluate(x: Any) -> Any:
        held = x if x < limit else limit
        rounded = rounder - held * log2e
        k = rounder - rounded
        value = _horner((k * high - held) + k * low, series) * _shift_bits(rounded, mantissa)
        return value if x < limit else zero

    return evaluate


@overload(cos, jit_options=_OPTIONS)
def _cos(x: Any) -> Any:
    real, sign_bit = _FLOAT[x.bitwidth], x.bitwidth - 1
    terms = 6 if x.bitwidth == 32 else 10
    series = tuple(real((-1) ** i / math.factorial(2 * i)) for i in range(terms, -1, -1))
    high, middle, low = _split(math.pi, _PI_TAIL, x.bitwidth)
    rounder, per_pi, one = real(1.5 * 2 ** _MANTISSA[x.bitwidth]), real(1 / math.pi), real(1)

    def evaluate(x: Any) -> Any:
        rounded = x * per_pi + rounder
        k = rounded - rounder
        r = ((x - k * high) - k * middle) - k * low
        return _horner(r * r, series) * math.copysign(one, _shift_bits(rounded, sign_bit))

    return evaluate


@overload(logistic, jit_options=_OPTIONS)
def _logistic(u: Any) -> Any:
    real = _FLOAT[u.bitwidth]
    terms = 6 if u.bitwidth == 32 else 16
    series = tuple(real(2 / (2 * i + 1)) for i in range(terms, -1, -1))
    zero, one, two = real(0), real(1), real(2)
    unseen = np.finfo(real).eps ** 2  # it keeps the powers of s from underflowing

    def evaluate(u: Any) -> Any:
        # log(1 + e) = 2·atanh(e / (2 + e)), and one division serves both results.
        e = exp_decay(abs(u))
        shared = one / ((one + e) * (two + e))
        s = e * (one + e) * shared
        softplus = s * _horner(s * s + unseen, series) + (u if u > zero else zero)
        return softplus, (two + e) * shared * (one if u > zero else e)

    return evaluate

"""The real exp, log, pow, sin and cos, from their series.

The C library's vector versions look up tables, which is ten times slower on processors whose
microcode slows gathers, and they leave zeros and underflow to scalar code.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from argand.engine.runtime.dtypes import DType
from argand.engine.scalar.trace import Pair, Real, assume, select

# log 2 in two parts. The first is short, so that its product with an exponent is exact.
LOG2_HEAD, LOG2_TAIL = 22713 / 2**15, 1.4286068203094173e-06
RIGHT_ANGLE = Fraction("1.5707963267948966192313216916397514420985846996875529104874722961539")
LARGEST_POWER = 256  # up to which the extra digits of the logarithm are enough


def clamp(x: Real, limit: float) -> Real:
    """NaN stays NaN."""
    x = select(x > limit, limit, x)
    return select(x < -limit, -limit, x)


def _polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _unsigned(x: Real) -> DType:
    return np.dtype(f"u{x.dtype.itemsize}")


def _nearest_multiple(x: Real, step: float) -> tuple[Real, Real]:
    """How many steps, as a float and in the low bits of an integer."""
    rounder = 1.5 * 2.0**x.limits.nmant
    shifted = x.fma(1 / step, rounder)
    return shifted - rounder, shifted.bitcast(_unsigned(x))


def real_exp(x: Real, tail: Real | None = None) -> Real:
    """exp(x + tail) as 2^k exp(r), for a whole k and a small r."""
    digits, bias = x.limits.nmant, x.limits.maxexp - 1
    x = clamp(x, bias)  # past overflow and underflow
    k, low_bits = _nearest_multiple(x, math.log(2))
    r = k.fma(-LOG2_TAIL, k.fma(-LOG2_HEAD, x))
    terms = [1 / math.factorial(n) for n in range(14 if digits > 23 else 8)]
    result = _polynomial(r if tail is None else r + tail, terms)
    # 2^k may be out of range, but its halves are not.
    exponents = low_bits + 2 * bias
    for exponent in (exponents >> 1, exponents - (exponents >> 1)):
        result *= (exponent << digits).bitcast(x.dtype)
    return result


def unit(angle: Real) -> Pair:
    """cos + i sin, from those of what is left after whole right angles."""
    is_double = angle.limits.nmant > 23
    reach, pieces = (24, 5) if is_double else (13, 6)
    if not assume(abs(angle) < 2**reach):
        return Pair(angle.call("cos"), angle.call("sin"))
    k, quarters = _nearest_multiple(angle, math.pi / 2)
    r, rest = angle, RIGHT_ANGLE
    for piece in range(1, pieces + 1):  # each so short that its product with k is exact
        scale = 2 ** (piece * (angle.limits.nmant + 1 - reach) - 1)
        head = Fraction(int(rest * scale), scale)
        r, rest = k.fma(-float(head), r), rest - head
    terms = [(-1) ** (n // 2) / math.factorial(n) for n in range(18 if is_double else 11)]
    cos, sin = _polynomial(r * r, terms[::2]), r * _polynomial(r * r, terms[1::2])
    is_odd, top = (quarters & 1).differs(0), 8 * angle.dtype.itemsize - 1

    def turned(size: Real, count: Real) -> Real:
        return (size.bitcast(count.dtype) ^ (count >> 1 << top)).bitcast(size.dtype)

    return Pair(
        turned(select(is_odd, sin, cos), quarters + 1), turned(select(is_odd, cos, sin), quarters)
    )


def _split(x: Real) -> tuple[Real, Real]:
    """A positive, finite x as m 2^k, with m between √½ and √2."""
    digits, bias = x.limits.nmant, x.limits.maxexp - 1
    subnormal = x < float(x.limits.tiny)
    lowest = int(np.array(math.sqrt(0.5), x.dtype).view(_unsigned(x)))
    bits = select(subnormal, x * 2.0**digits, x).bitcast(_unsigned(x)) + ((bias << digits) - lowest)
    m = ((bits & (2**digits - 1)) + lowest).bitcast(x.dtype)
    biased = (bits >> digits).convert(np.dtype(np.int32)).convert(x.dtype)
    return m, biased - select(subnormal, bias + digits, x.like(bias))


def _long_log(x: Real) -> tuple[Real, Real]:
    """The logarithm of a positive, finite x, and what rounding took from it."""
    m, k = _split(x)
    f = m - 1
    s = f / (m + 1)  # log m = 2 atanh s
    terms = [2 / n for n in range(3, 25 if x.limits.nmant > 23 else 13, 2)]
    remainder = (-s).cancelling_fma(f, s.fma(-2, f))
    rest = (s * s * s).fma(_polynomial(s * s, terms), remainder.fma(-s, remainder))
    head = k.fma(LOG2_HEAD, s + s)
    tail = k.fma(LOG2_TAIL, rest + s.fma(2, k.fma(LOG2_HEAD, -head)))
    total = head + tail
    return total, tail - (total - head)


def real_log(x: Real) -> Real:
    edge = select(x.equals(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), _long_log(x)[0], edge)


def real_power(x: Real, p: Real) -> Real:
    if not assume(x.is_finite & p.differs(0) & (abs(p) <= LARGEST_POWER)):
        return x.call("pow", p)
    log, lost = _long_log(abs(x))
    size = real_exp(p * log, p.fma(lost, p.cancelling_fma(log, -(p * log))))
    size = select(x.equals(0), select(p > 0, 0, x.like(math.inf)), size)
    parity = abs(p) - (abs(p) * 0.5).call("floor") * 2
    even = select((x < 0) & parity.differs(0), math.nan, size)
    return select(parity.equals(1), size.with_sign_of(x), even)

"""The exponential, and the hyperbolic and circular functions that are made of it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from argand.engine.scalar.arithmetic import even_across, odd_across
from argand.engine.scalar.series import clamp, real_exp, unit
from argand.engine.scalar.table import calling, define, holomorphic
from argand.engine.scalar.trace import Pair, Real, assume, select


def _ceiling(x: Real) -> int:
    """A whole number up to which exp(x) and exp(-x) are normal numbers."""
    return int(-math.log(x.limits.tiny))


def _excess(x: Real, limit: float) -> Real:
    return select(x > limit, x - limit, 0)


def _times(x: Real, y: Real) -> Real:
    """x * y, where zero times anything is zero."""
    zero = x.like(0).with_sign_of(x) * y.like(0).with_sign_of(y)
    return select(x.equals(0) | y.equals(0), zero, x * y)


def stretch(z: Pair, by: Real) -> Pair:
    """z * by, in which a zero part stays zero."""
    return Pair(_times(z.re, by), _times(z.im, by))


def _settled(z: Pair) -> Real:
    """y, or a zero in place of an infinite or NaN y that an infinite x makes irrelevant."""
    return select(z.re.is_inf & ~z.im.is_finite, z.im.like(0).with_sign_of(z.im), z.im)


def _wave(y: Real, re: Real, im: Real, excess: Real) -> Pair:
    """(re cos y + i im sin y) exp(excess), with no early overflow."""
    turn, root = unit(y), real_exp(excess * 0.5)
    wave = stretch(stretch(Pair(_times(re, turn.re), _times(im, turn.im)), root), root)
    return Pair(select(excess.is_inf & ~y.is_finite, excess, wave.re), wave.im)


def exp(z: Pair) -> Pair:
    limit = _ceiling(z.re)
    if assume((z.re <= limit) & z.re.is_finite):
        return unit(z.im) * real_exp(z.re)
    size = real_exp(select(z.re > limit, limit, z.re))
    y = select(z.re < 0, _settled(z), z.im)
    return select(
        z.re.is_finite & ~y.is_finite, unit(y), _wave(y, size, size, _excess(z.re, limit))
    )


def exp_imaginary(z: Pair) -> Pair:
    return unit(z.im) if assume(z.re.equals(0)) else exp(z)


def expm1(z: Pair) -> Pair:
    whole, turn = exp(z), unit(z.im)
    versine = turn.im * turn.im / (1 + turn.re)  # 1 - cos, without cancelling
    near = (abs(z.re) < 1) & (turn.re > 0)
    re = clamp(z.re, 1).call("expm1") * turn.re - versine
    return Pair(select(near, re, whole.re - 1), whole.im)


class _Hyperbola(NamedTuple):
    sinh: Real
    cosh: Real
    exp: Real


def _hyperbola(x: Real) -> _Hyperbola:
    """Three functions from one call, for x within the ceiling."""
    rise = abs(x).call("expm1")
    fall = 1 / (rise + 1)
    size = (rise + rise * fall) * 0.5
    return _Hyperbola(size.with_sign_of(x), size + fall, select(x < 0, fall, rise + 1))


def real_sinh(x: Real) -> Real:
    return _hyperbola(x).sinh if assume(abs(x) <= _ceiling(x)) else x.call("sinh")


def _hyperbolic(z: Pair, amplitudes: Callable[[_Hyperbola], tuple[Real, Real]]) -> Pair:
    limit, turn = _ceiling(z.re), unit(z.im)
    if assume((abs(z.re) <= limit) & z.im.is_finite):
        re, im = amplitudes(_hyperbola(z.re))
        return Pair(re * turn.re, im * turn.im)
    return _wave(z.im, *amplitudes(_hyperbola(clamp(z.re, limit))), _excess(abs(z.re), limit))


def sinh(z: Pair) -> Pair:
    return _hyperbolic(z, lambda x: (x.sinh, x.cosh))


def cosh(z: Pair) -> Pair:
    return _hyperbolic(z, lambda x: (x.cosh, x.sinh))


class _Tangent:
    """What tanh(x + iy), its derivative and the sigmoid share, after Kahan.

    x is clamped to where nothing overflows. Further out, a part that isn't yet constant only
    shrinks, as exp(-2|x|).
    """

    def __init__(self, z: Pair) -> None:
        self.z, self.limit = z, _ceiling(z.re) // 4
        self.quick = assume((abs(z.re) <= self.limit) & z.im.is_finite)
        x, y = (z.re, z.im) if self.quick else (clamp(z.re, self.limit), _settled(z))
        self.sinh, self.cosh, self.exp = _hyperbola(x)
        self.tan = y.call("tan")
        self.sec_squared = self.tan.fma(self.tan, 1)
        self.lean = self.sec_squared * self.sinh
        self.below = self.lean.fma(self.sinh, 1)

    def faded(self, part: Real) -> Real:
        if self.quick:
            return part
        return part * real_exp(_excess(abs(self.z.re), self.limit) * -2)


def tanh(z: Pair) -> Pair:
    t = _Tangent(z)
    re, im = t.lean * t.cosh / t.below, t.faded(t.tan / t.below)
    if t.quick:
        return Pair(re, im)
    re = select((abs(z.re) > t.limit) & ~re.is_nan, clamp(z.re, 1), re)
    return Pair(select(z.re.equals(0), z.re, re), select(z.im.equals(0), z.im, im))


def sech_squared(z: Pair) -> Pair:
    t = _Tangent(z)
    root = Pair(t.cosh, -t.sinh * t.tan) * (1 / t.below)
    square = root * t.sec_squared * root
    return Pair(t.faded(square.re), t.faded(square.im))


def sigmoid(z: Pair) -> Pair:
    """(1 + tanh(z / 2)) / 2, with the sum worked out so that it doesn't cancel."""
    t = _Tangent(z * 0.5)
    re = t.lean.fma(t.exp, 1) / t.below * 0.5
    saturated = (z.re > 2 * t.limit) & ~re.is_nan
    return Pair(select(saturated, 1, t.faded(re)), tanh(z * 0.5).im * 0.5)


def _decay(x: Real) -> Real:
    return real_exp(abs(x) * -2)


def real_sech_squared(x: Real) -> Real:
    decay = _decay(x)
    return decay * 4 / decay.fma(decay + 2, 1)


def real_sigmoid(x: Real) -> Real:
    decay = _decay(x * 0.5)  # shared with the derivative
    return select(x < 0, decay, 1) / (1 + decay)


define("exp", real_exp, exp, holomorphic(lambda x, y: y), cost=10)
define("exp_imaginary", real_exp, exp_imaginary, holomorphic(lambda x, y: y), cost=9)
define("expm1", calling("expm1"), expm1, holomorphic(lambda x, y: x.map("exp")), cost=14)
define("sinh", real_sinh, sinh, holomorphic(lambda x, y: x.map("cosh")), cost=9)
define("cosh", calling("cosh"), cosh, holomorphic(lambda x, y: x.map("sinh")), cost=9)
define(
    "sin", lambda x: unit(x).im, odd_across(sinh), holomorphic(lambda x, y: x.map("cos")), cost=9
)
define(
    "cos",
    lambda x: unit(x).re,
    even_across(cosh),
    holomorphic(lambda x, y: -x.map("sin")),
    cost=9,
)
define("tanh", calling("tanh"), tanh, holomorphic(lambda x, y: x.map("sech_squared")), cost=8)
define(
    "tan", calling("tan"), odd_across(tanh), holomorphic(lambda x, y: x.map("sec_squared")), cost=8
)
define(
    "sech_squared",
    real_sech_squared,
    sech_squared,
    holomorphic(lambda x, y: y * x.map("tanh") * -2),
    cost=9,
)
define(
    "sec_squared",
    lambda x: x.call("tan").fma(x.call("tan"), 1),
    even_across(sech_squared),
    holomorphic(lambda x, y: y * x.map("tan") * 2),
    cost=9,
)
define(
    "sigmoid",
    real_sigmoid,
    sigmoid,
    holomorphic(lambda x, y: (x * 0.5).map("sech_squared") * 0.25),
    cost=10,
)

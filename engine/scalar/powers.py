"""Powers, whose exponent is complex only if the base is."""

import math
from typing import TYPE_CHECKING

from argand.engine.scalar.arithmetic import (
    angle,
    divide,
    is_moderate,
    is_zero,
    magnitude,
    rescaling,
)
from argand.engine.scalar.exponentials import exp, stretch
from argand.engine.scalar.logarithms import log
from argand.engine.scalar.series import real_power, unit
from argand.engine.scalar.table import calling, define
from argand.engine.scalar.trace import Pair, Real, S, Scalar, assume, parts, select

if TYPE_CHECKING:
    from argand.engine.ir.node import Node


def _polar_power(z: Pair, p: Real) -> Pair:
    """More accurate than exp(p log z), which loses a digit for each digit of log |z|."""
    turn, size = unit(p * angle(z)), real_power(magnitude(z), p)
    if assume(is_moderate(z) & size.is_finite):
        return turn * size
    scale, half = rescaling(z), p * 0.5
    root = real_power(magnitude(z * scale), half) * real_power(scale, -half)
    result = stretch(stretch(turn, root), root)
    return Pair(select(root.is_inf & turn.re.is_nan, root, result.re), result.im)


def _complex_power(z: Pair, p: Scalar) -> Pair:
    base = select(is_zero(z), 1, z)
    result = exp(p * log(base)) if isinstance(p, Pair) else _polar_power(base, p)
    at_zero = select(parts(p)[0] > 0, 0, z.re.like(math.nan))
    return select(is_zero(z), Pair(at_zero, at_zero), result)


def power(x: S, p: Scalar) -> S:
    return _complex_power(x, p) if isinstance(x, Pair) else real_power(x, *parts(p))


def _size(x: Scalar) -> Real:
    return abs(x.re) + abs(x.im) if isinstance(x, Pair) else abs(x)


def lower_power(x: S, p: Scalar) -> S:
    """x ** (p - 1), from x ** p where that is in range: it saves a call, and p - 1 is inexact."""
    y, zero = power(x, p), _size(x).equals(0)
    in_range = (_size(y) >= float(_size(y).limits.tiny)) & _size(y).is_finite
    divisor = select(zero, 1, x)
    quotient = divide(y, divisor) if isinstance(y, Pair) else y / divisor
    usable = in_range | (zero & (parts(p)[0] > 1))
    return quotient if assume(usable) else select(usable, quotient, power(x, p - 1))


define(
    "power",
    power,
    gradients=[lambda g, _, x, p: g * (p * x.map("lower_power", p)).conj(), None],
    cost=28,
)
define(
    "lower_power",
    lower_power,
    gradients=[lambda g, _, x, p: g * ((p - 1) * x.map("lower_power", p - 1)).conj(), None],
    cost=36,
)


def _any_power(z: Pair, p: Pair) -> Pair:
    return select(is_zero(p), 1, _complex_power(z, p))


def _of_base(g: "Node", y: "Node", x: "Node", p: "Node") -> "Node":
    """At 0 ** 0 it is 0, where the formula gives NaN."""
    is_flat = p.map("equal", 0).map("and", x.map("equal", 0))
    return g * (p * x.map("any_power", is_flat.map("where", 1, p - 1))).conj()


def _of_exponent(g: "Node", y: "Node", x: "Node", p: "Node") -> "Node":
    return g * (y * x.map("equal", 0).map("where", 1, x).map("log")).conj()


define("any_power", calling("pow"), _any_power, [_of_base, _of_exponent], cost=28)

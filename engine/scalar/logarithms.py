"""Logarithms, and the inverse functions that are made of them."""

import math

from argand.engine.scalar.arithmetic import (
    angle,
    divide,
    even_across,
    is_moderate,
    magnitude,
    norm,
    odd_across,
    reciprocal,
    rescaling,
    square_root,
    swap,
    with_signs_of,
)
from argand.engine.scalar.series import real_log
from argand.engine.scalar.table import calling, define, holomorphic
from argand.engine.scalar.trace import Pair, Real, assume, select


def _log_magnitude(z: Pair, nudge: Real | None = None) -> Real:
    """log|z + nudge|. What rounding takes from |z|² is put back: near 1, it is all there is."""
    re, im, total = z.re * z.re, z.im * z.im, norm(z)
    lost = select(re > im, im - (total - re), re - (total - im))
    lost += z.re.cancelling_fma(z.re, -re) + z.im.cancelling_fma(z.im, -im)
    if nudge is not None:
        lost = nudge.fma(z.re.fma(2, nudge), lost)
    inverse = select(total < 2, 2 - total, 0)  # of the total, where it matters
    moderate = lost.fma(inverse, real_log(total)) * 0.5
    if assume(is_moderate(z)):
        return moderate
    scale = rescaling(z)
    return select(is_moderate(z), moderate, real_log(magnitude(z * scale)) - real_log(scale))


def log(z: Pair) -> Pair:
    return Pair(_log_magnitude(z), angle(z))


def log1p(z: Pair) -> Pair:
    w = z + 1
    return Pair(_log_magnitude(w, z.re - (w.re - 1)), angle(w))


def _is_huge(z: Pair) -> Real:
    """Whether 1 is lost beside z."""
    limit = 1 / float(z.re.limits.eps)
    return (abs(z.re) > limit) | (abs(z.im) > limit)


def asin(z: Pair) -> Pair:
    """Kahan's formula, in which nothing cancels and the square roots make the cuts."""
    left, right = square_root(1 - z), square_root(z + 1)
    re = z.re.call("atan2", (left * right).re)
    result = Pair(re, (left.conjugate() * right).im.call("asinh"))
    if assume(is_moderate(z + 1)):
        return result
    far = log(Pair(abs(z.im), abs(z.re))) + math.log(2)
    result = select(_is_huge(z), with_signs_of(swap(far), z), result)
    return Pair(select(z.re.equals(0), z.re, result.re), result.im)


def acos(z: Pair) -> Pair:
    """The real part has a formula of its own, as π/2 - asin(z) would cancel near 1."""
    sine, left, right = asin(z), square_root(1 - z), square_root(z + 1)
    re = left.re.call("atan2", right.re) * 2
    if not assume(is_moderate(z + 1)):
        re = select(_is_huge(z), abs(angle(z)), select(z.re.equals(0), math.pi / 2, re))
    return Pair(re, -sine.im)


def atanh(z: Pair) -> Pair:
    x, y = abs(z.re), abs(z.im)
    gap = Pair(1 - x, y)
    re = (x * 4 / norm(gap)).call("log1p") * 0.25
    im = (y + y).call("atan2", gap.re.fma(1 + x, -(y * y))) * 0.5
    if not assume(is_moderate(gap)):
        far = select(x.is_inf | y.is_inf, 0, reciprocal(Pair(x, y)).re)
        beside_pole = (math.log(2) - real_log(y)) * 0.5
        re = select(_is_huge(z), far, select(is_moderate(gap) | x.differs(1), re, beside_pole))
        re = select(x.equals(0), 0, re)
        im = select(y.is_inf | (_is_huge(z) & ~(x + y).is_nan), math.pi / 2, im)
    return with_signs_of(Pair(re, im), z)


def _over_product(a: Pair, b: Pair) -> Pair:
    """1 / (a b), where a b may overflow."""
    if assume(is_moderate(a)):
        return reciprocal(a * b)
    return select(a.re.is_inf | a.im.is_inf, 0, divide(reciprocal(a), b))


def asin_slope(z: Pair) -> Pair:
    return _over_product(square_root(1 - z), square_root(z + 1))


def atanh_slope(z: Pair) -> Pair:
    return _over_product(1 - z, z + 1)


define("log", real_log, log, [lambda g, _, x: g / x.conj()], cost=15)
define(
    "log10",
    calling("log10"),
    lambda z: log(z) * math.log10(math.e),
    [lambda g, _, x: (g * math.log10(math.e)) / x.conj()],
    cost=15,
)
define("log1p", calling("log1p"), log1p, [lambda g, _, x: g / (x + 1).conj()], cost=16)

# Each inverse function has its derivative as an entry, whose own derivative then doesn't cancel.
define("asin", calling("asin"), asin, holomorphic(lambda x, y: x.map("asin_slope")), cost=20)
define("acos", calling("acos"), acos, holomorphic(lambda x, y: -x.map("asin_slope")), cost=24)
define(
    "asinh",
    calling("asinh"),
    odd_across(asin),
    holomorphic(lambda x, y: x.map("asinh_slope")),
    cost=20,
)
define("atanh", calling("atanh"), atanh, holomorphic(lambda x, y: x.map("atanh_slope")), cost=9)
define(
    "atan",
    calling("atan"),
    odd_across(atanh),
    holomorphic(lambda x, y: x.map("atan_slope")),
    cost=9,
)
define(
    "asin_slope",
    lambda x: 1 / ((1 - x) * (1 + x)).call("sqrt"),
    asin_slope,
    holomorphic(lambda x, y: x * y * y * y),
    cost=20,
)
define(
    "asinh_slope",
    lambda x: 1 / magnitude(Pair(x, x.like(1))),
    even_across(asin_slope),
    holomorphic(lambda x, y: -(x * y * y * y)),
    cost=20,
)
define(
    "atanh_slope",
    lambda x: 1 / ((1 - x) * (1 + x)),
    atanh_slope,
    holomorphic(lambda x, y: x * y * y * 2),
    cost=8,
)
define(
    "atan_slope",
    lambda x: 1 / x.fma(x, 1),
    even_across(atanh_slope),
    holomorphic(lambda x, y: x * y * y * -2),
    cost=8,
)

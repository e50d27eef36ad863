"""Arithmetic, magnitudes and square roots."""

import math
import operator
from collections.abc import Callable

from argand.engine.runtime.dtypes import BOOL, complex_of, real_of
from argand.engine.scalar.table import Gradient, define
from argand.engine.scalar.trace import Pair, Real, S, Scalar, assume, select


def is_zero(z: Pair) -> Real:
    return (abs(z.re) + abs(z.im) if z.norm is None else z.norm).equals(0)


def is_moderate(z: Pair) -> Real:
    """Zero, or of a size whose square neither overflows nor loses digits."""
    return is_divisor(z) | is_zero(z) if z.norm is None else z.norm.trace.constant(True, BOOL)


def is_divisor(z: Pair) -> Real:
    """Moderate, and not zero."""
    if z.norm is not None:
        return z.norm > 0
    return (norm(z) < float(z.re.limits.max) / 16) & (norm(z) > float(z.re.limits.tiny) * 16)


def larger_part(z: Pair) -> Real:
    return select(abs(z.re) >= abs(z.im), z.re, z.im)


def swap(z: Pair) -> Pair:
    return Pair(z.im, z.re)


def odd_across(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """f(iz) / i for an odd f, which makes sin of sinh."""
    return lambda z: swap(function(swap(z)))


def even_across(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """f(iz) for an even f, which makes cos of cosh."""
    return lambda z: function(swap(z)).conjugate()


def with_signs_of(size: Pair, z: Pair) -> Pair:
    return Pair(size.re.with_sign_of(z.re), size.im.with_sign_of(z.im))


def real_angle(x: Real) -> Real:
    return select(x.is_nan, x, select(x.like(1).with_sign_of(x) < 0, math.pi, x.like(0)))


def angle(z: Pair) -> Real:
    return z.im.call("atan2", z.re)


def norm(z: Pair) -> Real:
    return z.re * z.re + z.im * z.im if z.norm is None else z.norm


def root_and_inverse(x: Real) -> tuple[Real, Real | None]:
    """Of a normal number or zero. The inverse is rough and finite, and given only if it is free."""
    if not x.trace.estimates:
        return x.call("sqrt"), None
    inverse = select(x.equals(0), 1, x).call("rsqrt")
    rough = x * inverse
    return (-rough).fma(rough, x).fma(inverse * 0.5, rough), inverse


def magnitude(z: Pair) -> Real:
    if assume(is_moderate(z)):
        return root_and_inverse(norm(z))[0]
    # Beside a negligible part the other is exact, where CUDA's hypot may round up and overflow.
    re, im, negligible = abs(z.re), abs(z.im), math.sqrt(z.re.limits.eps) / 2
    size = select(re < im * negligible, im, z.re.call("hypot", z.im))
    return select(im < re * negligible, re, size)


def squared_magnitude(z: Pair) -> Real:
    return norm(z) if assume(~norm(z).is_nan) else magnitude(z) * magnitude(z)


def quotient(x: Real, by: Real, inverse: Real | None) -> Real:
    """x / by for a moderate, positive `by`, perhaps from its rough inverse."""
    if inverse is None:
        return x / by
    rough = x * inverse
    return (-rough.fma(by, -x)).fma(inverse, rough)


def over_root(x: Real, square: Real) -> Real:
    """x / sqrt(square), for a moderate root that is zero only where x is."""
    root, inverse = root_and_inverse(square)
    return quotient(x, root + float(x.limits.tiny) if inverse is None else root, inverse)


def shrink(z: Pair, by: Real) -> Pair:
    return Pair(*(quotient(x, by, 1 / by if by.trace.estimates else None) for x in (z.re, z.im)))


def rescaling(z: Pair) -> Real:
    """A power of 4 that moves z away from overflow and from subnormal numbers."""
    size, limits = abs(larger_part(z)), z.re.limits
    up = select(size < float(limits.tiny / limits.eps), 4.0 ** (limits.nmant + 1), size.like(1))
    return select(size > float(limits.max) / 4, 0.25, up)


def divide(x: Scalar, y: Scalar) -> Pair:
    if isinstance(y, Real):
        assert isinstance(x, Pair)
        return Pair(x.re / y, x.im / y)
    if isinstance(x, Real):
        x = Pair(x, x.like(0))
    if assume(is_moderate(x) & is_divisor(y)):
        sign = y.re.like(1).with_sign_of(larger_part(y))  # gives zeros the signs of Smith's method
        return shrink(x * (y * sign).conjugate(), norm(y)) * sign
    # Smith's method, as in NumPy, on operands scaled to where it can't overflow.
    x_scale, y_scale = rescaling(x), rescaling(y)
    a, b = x * x_scale, y * y_scale
    wide = abs(b.re) >= abs(b.im)
    large, small = select(wide, b.re, b.im), select(wide, b.im, b.re)
    ratio = small / large
    top = select(
        wide,
        Pair(a.re + a.im * ratio, a.im - a.re * ratio),
        Pair(a.re * ratio + a.im, a.im * ratio - a.re),
    )
    result = divide(top, large + small * ratio) * (y_scale / x_scale)
    return select(is_zero(y), divide(x, abs(y.re)), result)


def rough_divide(x: Scalar, y: Scalar) -> Pair:
    """For gradients, which need neither the last bit nor the signs of zeros."""
    if isinstance(y, Pair) and assume(is_divisor(y)):
        return y.conjugate() * (1 / norm(y)) * x
    return divide(x, y)


def reciprocal(z: Pair) -> Pair:
    if assume(is_divisor(z)):
        return with_signs_of(shrink(z, norm(z)), z.conjugate())
    one = select(is_zero(z), math.nan, z.re.like(1))  # NumPy has no reciprocal of 0j
    return with_signs_of(divide(one, z), z.conjugate())


def square(z: Pair) -> Pair:
    gap = abs(z.re) - abs(z.im)  # exact where the squares would cancel
    return Pair(select(gap.equals(0), 0, gap * (abs(z.re) + abs(z.im))), z.re * z.im * 2)


def square_root(z: Pair) -> Pair:
    if quick := assume(is_moderate(z)):
        square = (magnitude(z) + abs(z.re)) * 0.5
        large, small = root_and_inverse(square)[0], over_root(abs(z.im), square) * 0.5
    else:
        scale = rescaling(z)
        w = z * scale
        large = ((magnitude(w) + abs(w.re)) * 0.5).call("sqrt") / scale.call("sqrt")
        small = select(is_zero(z), 0, abs(z.im) / (large + large))
    right = z.re >= 0
    root = Pair(select(right, large, small), select(right, small, large).with_sign_of(z.im))
    if quick:
        return Pair(root.re, root.im, magnitude(z))
    return select(z.im.is_inf, Pair(abs(z.im), z.im), root)


def real_sign(x: Real) -> Real:
    if x.dtype.kind != "f":
        return (x > 0).convert(x.dtype) - (x < 0).convert(x.dtype)
    return select(x > 0, 1, select(x < 0, -1, abs(x)))


def complex_sign(z: Pair) -> Pair:
    if assume(is_moderate(z)):
        return select(is_zero(z), 0, Pair(over_root(z.re, norm(z)), over_root(z.im, norm(z))))
    w = z * rescaling(z)
    finite = select(is_zero(z), 0, divide(w, magnitude(w)))
    along_im = select(z.im.is_inf, Pair(z.re.like(0), real_sign(z.im)), finite)
    along_re = select(z.im.is_inf, math.nan, real_sign(z.re))
    return select(z.re.is_inf, Pair(along_re, select(z.im.is_inf, along_re, 0)), along_im)


def rough_sign(z: Pair) -> Pair:
    """For gradients, as `rough_divide` is."""
    if assume(is_moderate(z)):
        root, inverse = root_and_inverse(norm(z))
        return z * (1 / (root + float(root.limits.tiny)) if inverse is None else inverse)
    return complex_sign(z)


def over(x: S, size: Real) -> S:
    """x / size, but 0 where size is: the gradients of magnitudes vanish at the origin."""
    return select(size.equals(0), 0, divide(x, size) if isinstance(x, Pair) else x / size)


def dot(x: Scalar, y: Scalar) -> Real:
    """Re(conj(x) y)."""
    if isinstance(x, Pair) and isinstance(y, Pair):
        return x.re * y.re + x.im * y.im
    return (x.re if isinstance(x, Pair) else x) * (y.re if isinstance(y, Pair) else y)


define(
    "add",
    lambda x, y: x | y if x.dtype == BOOL else x + y,
    operator.add,
    gradients=[lambda g, *_: g, lambda g, *_: g],
)
define("subtract", operator.sub, gradients=[lambda g, *_: g, lambda g, *_: -g])
define(
    "multiply",
    lambda x, y: x & y if x.dtype == BOOL else x * y,
    operator.mul,
    gradients=[lambda g, _, x, y: g * y.conj(), lambda g, _, x, y: g * x.conj()],
    cost=2,
)
_OF_QUOTIENT: list[Gradient] = [
    lambda g, _, x, y: g.map("rough_divide", y.conj()),
    lambda g, q, x, y: -g.map("rough_divide", y.conj()) * q.conj(),
]
define("divide", operator.truediv, divide, _OF_QUOTIENT, cost=6)
define("rough_divide", operator.truediv, rough_divide, _OF_QUOTIENT, cost=4)
define("neg", operator.neg, gradients=[lambda g, *_: -g])
define("conj", lambda x: x.conjugate(), gradients=[lambda g, *_: g.conj()])
define("square", lambda x: x * x, square, [lambda g, _, x: (g * 2) * x.conj()], cost=2)
define(
    "reciprocal", lambda x: 1 / x, reciprocal, [lambda g, y, _: -(g * y.conj() * y.conj())], cost=4
)
define(
    "sqrt",
    lambda x: x.call("sqrt"),
    square_root,
    gradients=[lambda g, y, _: (g * 0.5).map("rough_divide", y.conj())],
    cost=6,
)
define(
    "times_i",
    lambda x: Pair(x.like(0), x),
    lambda z: Pair(-z.im, z.re),
    gradients=[lambda g, *_: -g.map("times_i")],
    dtype=complex_of,
)
define(
    "complex",
    Pair,
    gradients=[lambda g, *_: g.map("real"), lambda g, *_: g.map("imag")],
    dtype=lambda re, im: complex_of(re),
)
define("real", lambda x: x, lambda z: z.re, gradients=[lambda g, *_: g], dtype=real_of)
define(
    "imag",
    lambda x: x.like(0),
    lambda z: z.im,
    gradients=[lambda g, *_: g.map("times_i")],
    dtype=real_of,
)
define("abs", abs, magnitude, [lambda g, _, x: g * x.map("rough_sign")], dtype=real_of, cost=3)
define(
    "squared_abs",
    lambda x: x * x,
    squared_magnitude,
    gradients=[lambda g, _, x: (g * 2) * x],
    dtype=real_of,
    cost=2,
)
_OF_SIGN: list[Gradient] = [
    lambda g, y, x: (y.map("times_i") * y.map("times_i").map("dot", g)).map("over", abs(x))
]
define("sign", real_sign, complex_sign, _OF_SIGN, cost=4)
define("rough_sign", real_sign, rough_sign, _OF_SIGN, cost=4)
define(
    "angle",
    real_angle,
    angle,
    gradients=[lambda g, _, x: (g * x.map("rough_sign").map("times_i")).map("over", abs(x))],
    dtype=real_of,
    cost=3,
)
define(
    "over",
    over,
    gradients=[
        lambda g, _, x, size: g.map("over", size),
        lambda g, y, x, size: -y.map("dot", g).map("over", size),
    ],
    cost=2,
)
define(
    "dot",
    dot,
    gradients=[lambda g, _, x, y: g * y, lambda g, _, x, y: g * x],
    dtype=lambda x, y: real_of(x),
)
define("isnan", lambda x: x.is_nan, lambda z: z.re.is_nan | z.im.is_nan, dtype=lambda _: BOOL)

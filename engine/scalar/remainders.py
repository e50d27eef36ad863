"""Division that rounds down, and what it leaves, as in NumPy."""

from argand.engine.scalar.table import define
from argand.engine.scalar.trace import Real, select


def _toward_zero(x: Real, y: Real) -> tuple[Real, Real]:
    """The quotient and remainder as in C, but the integers on which it would trap are safe."""
    if x.dtype.kind == "f":
        rest = x.call("fmod", y)
        return select(y.equals(0), x / y, ((x - rest) / y).call("rint")), rest
    is_unit = y.equals(0) | y.equals(-1) if x.dtype.kind == "i" else y.equals(0)
    quotient = select(is_unit, x * y, x / select(is_unit, 1, y))
    return quotient, select(is_unit, 0, x - quotient * y)


def _overshoots(rest: Real, y: Real) -> Real:
    return (rest < 0) & (y > 0) | (rest > 0) & (y < 0)


def floor_divide(x: Real, y: Real) -> Real:
    quotient, rest = _toward_zero(x, y)
    whole = select(_overshoots(rest, y), quotient - 1, quotient)
    return whole.with_sign_of(x / y) if x.dtype.kind == "f" else whole


def remainder(x: Real, y: Real) -> Real:
    _, rest = _toward_zero(x, y)
    rest = select(_overshoots(rest, y), rest + y, rest)
    return rest.with_sign_of(y) if x.dtype.kind == "f" else rest


define("floor_divide", floor_divide, gradients=[None, None], cost=20)
define(
    "remainder",
    remainder,
    gradients=[lambda g, _, x, y: g, lambda g, _, x, y: -g * x.map("floor_divide", y)],
    cost=20,
)

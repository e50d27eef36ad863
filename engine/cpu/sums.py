"""IR for adding up products of vectors whose complex parts are interleaved."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from argand.engine.cpu.assembler import Code, Pointer, Register, Type, Variable

Conjugate: TypeAlias = tuple[bool, bool]
Times: TypeAlias = Callable[[Register], Register]


class ProductSum:
    """Adds up scalars times vectors. Complex ones are kept as Re(a) x and Im(a) x until the end."""

    def __init__(self, zero: Register, count: int) -> None:
        self.totals = [Variable(zero) for _ in range(count)]

    def add(self, scalar: Pointer | None, vector: Register) -> None:
        for part, total in enumerate(self.totals):
            factor = scalar and scalar.at(part).load().splat(vector.type.lanes)
            total.set(factor.multiply_add(vector, total.get()) if factor else total.get() + vector)

    def result(self, conjugate: Conjugate) -> Register:
        return combine([total.get() for total in self.totals], conjugate)


class Total(NamedTuple):
    """A running sum in memory. A compensated one is followed there by its rounding errors."""

    place: Pointer
    lanes: int
    compensated: bool

    @classmethod
    def on_stack(cls, code: Code, type: Type, compensated: bool) -> "Total":
        errors = compensated and type.is_float
        total = cls(Pointer(code.stack(type.times(4)), type.times(0)), type.lanes, errors)
        total.clear()
        return total

    def clear(self) -> None:
        zero = self.place.address.code.constant(self.place.type.times(self.lanes), 0)
        for part in range(1 + self.compensated):
            self.place.at(part * self.lanes).store(zero)

    def add(self, term: Register) -> None:
        if self.compensated:
            add_compensated(self.place, self.place.at(self.lanes), term)
        else:
            self.place.store(self.get() + term)

    def get(self) -> Register:
        return self.place.load(self.lanes)


def add_compensated(total: Pointer, errors: Pointer, term: Register) -> None:
    """Kahan's method. An error that isn't finite is dropped, so that infinite sums stay so."""
    before, corrected = total.load(term.type.lanes), term - errors.load(term.type.lanes)
    after = before + corrected
    error = (after - before) - corrected
    total.store(after)
    errors.store((error - error).equals(0).choose(error, 0))


def product(a: Register, x: Register, conjugate: Conjugate) -> Register:
    return multiplier(a, conjugate)(x)


def multiplier(a: Register, conjugate: Conjugate, fused: bool = True) -> Times:
    """Gives a x for each x, with the work on `a` done once. Unless `fused`, all products round."""
    if a.type.lanes == 1:
        return a.__mul__
    of_a, of_x = (-1 if flag else 1 for flag in conjugate)
    re, im = a.pick([0, 0]) * _signs(a, 1, of_x), a.pick([1, 1]) * _signs(a, -of_a * of_x, of_a)
    return lambda x: swapped(x).multiply_add(im, re * x) if fused else swapped(x) * im + re * x


def combine(products: list[Register], conjugate: Conjugate) -> Register:
    """a x, from Re(a) x and Im(a) x."""
    if len(products) == 1:
        return products[0]
    by_re, by_im = products
    a, x = (-1 if flag else 1 for flag in conjugate)
    straight = by_re * _signs(by_re, 1, x) if conjugate[1] else by_re
    return swapped(by_im).multiply_add(_signs(by_re, -a * x, a), straight)


def swapped(vector: Register) -> Register:
    return vector.pick([lane ^ 1 for lane in range(vector.type.lanes)])


def _signs(like: Register, re: int, im: int) -> Register:
    return like.code.constant(like.type, [re, im] * (like.type.lanes // 2))

"""Arithmetic for generated code, on the numbers of several members or columns in one vector.

A complex number is two neighbouring lanes.
"""

from typing import NamedTuple

from argand.engine.cpu.assembler import DOUBLE, I64, Pointer, Register, Type, Variable


class Packet(NamedTuple):
    """What one vector holds: for each of `columns`, a number of each of `members`."""

    is_complex: bool
    members: int = 1
    columns: int = 1

    @property
    def parts(self) -> int:
        return 2 if self.is_complex else 1

    @property
    def entry(self) -> int:
        """The lanes of one entry of the members' matrices."""
        return self.members * self.parts

    @property
    def row(self) -> int:
        """The lanes of one row of their right-hand sides."""
        return self.columns * self.entry

    def split(self, numbers: Register) -> list[Register]:
        """The real parts, and any imaginary parts, each in all the lanes of its number."""
        if not self.is_complex:
            return [numbers]
        lanes = range(numbers.type.lanes)
        return [numbers.pick([lane - lane % 2 + part for lane in lanes]) for part in (0, 1)]

    def coefficient(self, entry: Pointer) -> list[Register]:
        """An entry of the matrices, split, and repeated for each column."""
        if self.members == 1:  # loads that fill a vector cost less than shuffles
            return [entry.at(part).load().splat(self.row) for part in range(self.parts)]
        return [self.for_each_column(part) for part in self.split(entry.load(self.entry))]

    def multiples(self, numbers: Register, conjugate: bool) -> list[Register]:
        """What the parts of a coefficient multiply, when it or its conjugate multiplies these."""
        if not self.is_complex:
            return [numbers]
        return [numbers, _swapped(numbers) * _signs(numbers, 1.0 if conjugate else -1.0)]

    def for_each_column(self, entry: Register) -> Register:
        return entry.pick([*range(self.entry)] * self.columns)

    def size(self, numbers: Register) -> Register:
        """|real| + |imaginary|, in all the lanes of each number."""
        return self.both_parts(magnitude(numbers))

    def both_parts(self, numbers: Register) -> Register:
        return numbers + _swapped(numbers) if self.is_complex else numbers

    def reciprocal(self, numbers: Register) -> Register:
        if not self.is_complex:
            return numbers.like(1.0) / numbers
        scale = numbers.like(1.0) / self.size(numbers)  # or the squares might overflow
        unit = numbers * scale
        return unit * _signs(unit, 1.0) * (scale / self.both_parts(unit * unit))


def product(
    coefficient: list[Register],
    numbers: Register,
    conjugate: bool = False,
    taken_from: Register | None = None,
) -> Register:
    """Of a coefficient that is split, or of its conjugate. Or what is left of `taken_from`."""
    real, *imaginary = coefficient
    total = real * numbers if taken_from is None else (-real).multiply_add(numbers, taken_from)
    if not imaginary:
        return total
    signs = _signs(numbers, 1.0 if conjugate == (taken_from is None) else -1.0)
    return (imaginary[0] * signs).multiply_add(_swapped(numbers), total)


class Remainder:
    """What is left of `start` as products are taken from it in a loop."""

    def __init__(self, start: Register, is_complex: bool, conjugate: bool = False) -> None:
        self._sums = (
            [Variable(start), Variable(start.like(0.0))] if is_complex else [Variable(start)]
        )
        self._conjugate = conjugate

    def subtract(self, coefficient: list[Register], numbers: Register) -> None:
        for part, total in zip(coefficient, self._sums, strict=True):
            total.set((-part).multiply_add(numbers, total.get()))

    def get(self) -> Register:
        straight, *crossed = (total.get() for total in self._sums)
        if not crossed:
            return straight
        signs = _signs(straight, 1.0 if self._conjugate else -1.0)
        return _swapped(crossed[0]).multiply_add(signs, straight)


def magnitude(numbers: Register) -> Register:
    return numbers.code.call(f"llvm.fabs.{numbers.type.mangled}", numbers.type, numbers)


def bits(flags: Register) -> Register:
    """A bit for each lane, of which there are at most 64."""
    return flags.cast("bitcast", Type(f"i{flags.type.lanes}")).cast("zext", I64)


def is_any(flags: Register) -> Register:
    return flags.cast("bitcast", Type(f"i{flags.type.lanes}")).differs(0)


def zeros(like: Register, lanes: int) -> Register:
    return like.code.constant(DOUBLE.times(lanes), 0.0)


def _swapped(numbers: Register) -> Register:
    return numbers.pick([lane ^ 1 for lane in range(numbers.type.lanes)])


def _signs(numbers: Register, real: float) -> Register:
    """`real` for each real part, and its negative for each imaginary part."""
    return numbers.code.constant(numbers.type, [real, -real] * (numbers.type.lanes // 2))

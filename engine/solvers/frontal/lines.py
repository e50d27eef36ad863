"""Arithmetic on lines: the entries of neighbouring rows in one column that fill a cache line.

These functions write IR. A complex entry is a vector of its two parts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from argand.engine.cpu.assembler import I8, I32, I64, Pointer, Register, Type
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.streaming import prefetch
from argand.engine.cpu.system_code import IS_X86, X86_FLUSHING, X86_USUAL_MODE, spin_while

LINE_BYTES = 64
GROUP = (0, 1, 2, 3)  # the columns that are held in registers at once


@dataclass(frozen=True)
class Kind:
    """Of factors: L D Uᵀ with two triangles, and L D Lᵀ or L D Lᴴ with one."""

    char: str  # of the entries' type
    triangles: int
    is_hermitian: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.char)

    @property
    def is_complex(self) -> bool:
        return self.char in "FD"

    @property
    def is_single(self) -> bool:
        return self.char in "fF"

    @property
    def height(self) -> int:
        """Rows in a line."""
        return LINE_BYTES // self.dtype.itemsize

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(range(self.triangles))


def load(place: Any) -> Any:
    return place.load(8 * LINE_BYTES // place.type.bits)


def store(place: Any, line: Any) -> None:
    place.store(line)


def zeros(place: Any) -> Any:
    """A line of the type that lies there."""
    return place.address.code.constant(place.type.times(8 * LINE_BYTES // place.type.bits), 0)


def fetch(place: Any, lines_ahead: Any = 0) -> None:
    prefetch(Pointer(place.address, I8).at(lines_ahead * LINE_BYTES), ahead=0)


def lines_between(place: Any, later: Any) -> Any:
    start, end = (x.address.cast("ptrtoint", I64) for x in (place, later))
    return (end - start) // LINE_BYTES


def parts_at(place: Any, lanes: int) -> list[Any]:
    """Each part of an entry, in every lane."""
    scalars = Pointer(place.address, Type(place.type.element))
    return [scalars.at(part).load().splat(lanes) for part in range(place.type.lanes or 1)]


def swapped(line: Any) -> Any:
    return line.pick([lane ^ 1 for lane in range(line.type.lanes)])


def negated(line: Register, part: int) -> Register:
    """With the sign of one part of each complex entry changed."""
    integers = Type(f"i{line.type.bits}", line.type.lanes)
    signs = [
        -(1 << line.type.bits - 1) if lane % 2 == part else 0 for lane in range(integers.lanes)
    ]
    flipped = line.cast("bitcast", integers) ^ line.code.constant(integers, signs)
    return flipped.cast("bitcast", line.type)


def turned(line: Any, backwards: bool = False) -> Any:
    """Times i, or times -i."""
    return negated(swapped(line), int(backwards))


def operand(line: Any, is_complex: bool, conjugates: bool = False) -> tuple[Any, ...]:
    """What each part of an entry multiplies, in a product of the line and it or its conjugate."""
    return (line, turned(line, conjugates)) if is_complex else (line,)


def minus(total: Any, operand: tuple[Any, ...], entry: Any) -> Any:
    """`total` less the product of an operand and the entry at a place."""
    for line, part in zip(operand, parts_at(entry, total.type.lanes), strict=True):
        total = (-line).multiply_add(part, total)
    return total


def times(line: Any, entry: Any) -> Any:
    """The product of a line and the entry at a place."""
    parts = parts_at(entry, line.type.lanes)
    if len(parts) == 1:
        return line * parts[0]
    return turned(line).multiply_add(parts[1], line * parts[0])


def minus_part(total: Any, line: Any, entry: Any, part: int) -> Any:
    """`total` less the product of a line and one part of the entry at a place."""
    return (-line).multiply_add(parts_at(entry, line.type.lanes)[part], total)


def combination(rows: list[Any], entries: Any, conjugates: bool) -> Any:
    """The sum of the rows' products with the entries from a place on, or with their conjugates."""
    sums: list[Any] = []
    for at, row in enumerate(rows):
        parts = parts_at(entries.at(at), row.type.lanes)
        sums = [row.multiply_add(x, sums[n]) if sums else row * x for n, x in enumerate(parts)]
    return sums[0] + turned(sums[1], conjugates) if sums[1:] else sums[0]


def several(place: Any, count: int) -> Any:
    """So many entries, in one register."""
    return place.load(count * (place.type.lanes or 1))


def in_rows(place: Any, columns: int) -> Any:
    """The same memory as an array of rows. `columns` is a power of 2."""
    return Pointer(place.address, place.type.times(columns * (place.type.lanes or 1)))


def nothing(rows: Any) -> Any:
    """A row of zeros."""
    return rows.address.code.constant(rows.type, 0)


def is_short(rows: Any) -> bool:
    """Whether a row fits in one of the processor's registers."""
    return bool(rows.type.lanes * rows.type.bits <= VECTOR_BITS)


def rows_of(line: Any, is_complex: bool) -> Any:
    """The row that each lane belongs to, as integers of the lanes' width."""
    numbers = [lane >> is_complex for lane in range(line.type.lanes)]
    return line.code.constant(Type(f"i{line.type.bits}", line.type.lanes), numbers)


def in_all(number: Any, rows: Any) -> Any:
    return number.cast("trunc", rows.type.times(0)).splat(rows.type.lanes)


def product(a: Any, b: Any) -> Any:
    """Of two entries."""
    if not a.type.lanes:
        return a * b
    return turned(a).multiply_add(b.pick([1, 1]), a * b.pick([0, 0]))


def conjugate(entry: Any) -> Any:
    return negated(entry, 1) if entry.type.lanes else entry


def magnitude(entry: Any) -> Any:
    """The sum of the moduli of its parts."""
    moduli = entry.code.call(f"llvm.fabs.{entry.type.mangled}", entry.type, entry)
    return moduli.lane(0) + moduli.lane(1) if entry.type.lanes else moduli


def reciprocal(entry: Any) -> Any:
    if not entry.type.lanes:
        return entry.like(1.0) / entry
    size = magnitude(entry)
    shrink = (size.like(1.0) / size).splat(2)  # so that no square overflows
    unit = entry * shrink
    squares = unit * unit
    return conjugate(unit) * shrink / (squares + swapped(squares))


def as_entry(number: Any, is_complex: bool) -> Any:
    return (
        number.splat(2).pick([0, 2], number.code.constant(number.type.times(2), 0))
        if is_complex
        else number
    )


def one(place: Any) -> Any:
    """An entry of the type that lies there."""
    return place.address.code.constant(place.type, [1, 0] if place.type.lanes else 1)


def real_part(entry: Any) -> Any:
    return entry.lane(0) if entry.type.lanes else entry


def thread_number(anything: Any) -> Any:
    """Counts the threads that run this call."""
    return anything.code.status.update("add", 1)


def flush_subnormals(anything: Any, is_on: bool) -> None:
    """Fill decays into single precision's subnormals, on which some processors crawl."""
    if IS_X86:
        code = anything.code
        mode = Pointer(code.stack(I32), I32)
        mode.store(code.constant(I32, X86_USUAL_MODE | (X86_FLUSHING if is_on else 0)))
        code.call("llvm.x86.sse.ldmxcsr", None, mode.address)


def wait_for(flag: Any) -> None:
    spin_while(flag.address.code, lambda: flag.acquire().equals(0))


def announce(flag: Any) -> None:
    flag.release(flag.address.code.constant(flag.type, 1))


def widened(entry: Any) -> Any:
    return entry.cast("fpext", Type("double", entry.type.lanes))

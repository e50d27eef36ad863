"""IR that reads an array through a layout, run by run: within a run, only a pointer moves on."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from argand.engine.cpu.assembler import I64, Code, Pointer, Register, Variable
from argand.engine.cpu.streaming import prefetch
from argand.engine.ir.layout import Layout, LayoutType

Key = TypeVar("Key")

SHORT_ROWS = (2, 4, 8, 16)  # lengths for which a kernel is compiled
FAR_ELEMENTS = 1 << 18


class Rows(NamedTuple):
    """How a layout's rows meet a loop's vectors.

    A run is one row. But rows of a short `width` are taken together, along the axis before theirs.
    """

    width: int = 1
    straddled: bool = False  # whether a vector can reach from one run into the next
    reads_ahead: bool = False  # for long rows of an array that is beyond the caches

    @classmethod
    def of(cls, layout: Layout, lanes: int) -> "Rows":
        *outer, length = layout.shape
        outer = outer[layout.type.is_one_slice :]
        is_short = outer and length in SHORT_ROWS and layout.looked_up != len(layout.shape) - 1
        if is_short and (len(outer) == 1 or outer[-1] * length % lanes == 0):
            return cls(int(length))
        is_walked = layout.looked_up in (None, len(layout.shape) - 1) and layout.type.step == "next"
        is_far = math.prod(layout.shape) >= FAR_ELEMENTS and 0 not in layout.strides
        return cls(1, bool(outer and length % lanes), bool(is_walked and is_far))


class Walk:
    """A layout in a kernel, whose numbers are the next arguments.

    It remembers its run and counts on to the next, since finding a run takes divisions.
    """

    def __init__(self, code: Code, type: LayoutType, rows: Rows) -> None:
        self.type, self.rows, self._offset = type, rows, code.integer()
        self._shape = [code.integer() for _ in range(type.rank)]
        self.strides = [code.integer() for _ in range(type.rank)]
        zero = self._offset.like(0)
        if type.step != "other":
            self.strides[-1] = zero.like(type.step == "next")
        self.axis = type.rank - 1 - (rows.width > 1)  # that a run goes along
        self.length = self._shape[self.axis] * rows.width
        self.first = Variable(zero)  # element of the run
        outer = reversed(range(type.is_one_slice, self.axis))
        self._coordinates = {axis: Variable(zero) for axis in outer}

    def seek(self, element: Register) -> None:
        """Go to the run of any element."""
        if self._coordinates:
            rest = element // self.length
            self.first.set(rest * self.length)
            *inner, outermost = self._coordinates
            for axis in inner:
                self._coordinates[axis].set(rest % self._shape[axis])
                rest //= self._shape[axis]
            self._coordinates[outermost].set(rest)

    def advance(self, element: Register) -> None:
        """Go to the run of an element that is in this run or a little after it."""
        if not self._coordinates:
            return
        with element.code.repeat() as leave_unless:
            following = self.first.get() + self.length
            leave_unless(following <= element)
            self.first.set(following)
            (*inner, outermost), carry = self._coordinates.items(), element.like(1)
            for axis, coordinate in inner:
                is_within = (after := coordinate.get() + carry) < self._shape[axis]
                coordinate.set(is_within.choose(after, 0))
                carry = (~is_within).cast("zext", I64)
            outermost[1].set(outermost[1].get() + carry)

    def origin(self, index: Pointer | None = None) -> tuple[Register, Register]:
        """The position at which the run starts, and what the index gave for it, or 0."""
        position, found = self._offset, self._offset.like(0)
        for axis in range(self.axis):
            at = self._coordinates[axis].get() if axis in self._coordinates else found.like(0)
            if index and axis == self.type.looked_up:
                at = found = index.position(at)
            position = position + at * self.strides[axis]
        return position, found

    def scout(self) -> "Walk":
        """One that can go on while this stays."""
        other = copy.copy(self)
        other.first = Variable(self.first.get())
        other._coordinates = {axis: Variable(at.get()) for axis, at in self._coordinates.items()}
        return other


class Strided(NamedTuple):
    """Elements of so many scalar `parts`. Where the index is ABSENT, they are read from `zeros`."""

    walk: Walk
    array: Pointer
    parts: int
    positions: Pointer | None
    zeros: Register | None

    def reader(self, start: Register, lanes: int) -> Callable[[Register], Register]:
        """Loads the vector that is so many elements after `start`, in the same run.

        Or else there is just the one at `start`, which straddles runs.
        """
        code, walk = start.code, self.walk
        origin, column = walk.origin(self.positions), start - walk.first.get()
        if not walk.rows.straddled:
            return lambda on: self._vector(*origin, column + on, lanes)
        loaded = Variable(code.constant(self.array.type.times(lanes * self.parts), 0))
        fits = column + lanes <= walk.length
        with code.when(~fits):
            stage, scout = Pointer(code.stack(loaded.type), self.array.type), walk.scout()
            with code.loop(0, start.like(lanes)) as lane:
                scout.advance(element := start + lane)
                one = self._vector(*scout.origin(self.positions), element - scout.first.get(), 1)
                stage.at(lane * self.parts).store(one)
            loaded.set(stage.load(lanes * self.parts))

        def load(on: Register) -> Register:
            with code.when(fits):
                loaded.set(self._vector(*origin, column + on, lanes))
            return loaded.get()

        return load

    def _vector(self, origin: Register, found: Register, column: Register, lanes: int) -> Register:
        walk, width = self.walk, self.walk.rows.width
        index = self.positions if walk.type.looked_up == walk.axis else None
        if walk.rows.reads_ahead:
            prefetch(self.array.at((origin + column) * self.parts))
        if width == 1 and not index:
            return self._in_row(origin + column * walk.strides[-1], found, lanes)
        if width > lanes:
            origin = origin + (column & (width - 1)) * walk.strides[-1]
        first, each, pieces = column >> (width.bit_length() - 1), min(width, lanes), []
        for number in range(lanes // each):
            at = first + number
            if index:
                at = found = index.position(at)
            pieces.append(self._in_row(origin + at * walk.strides[walk.axis], found, each))
        return joined(pieces)

    def _in_row(self, position: Register, found: Register, elements: int) -> Register:
        count, place = self.parts, self.array.at(position * self.parts)
        if self.zeros:
            place = Pointer((found < 0).choose(self.zeros, place.address), place.type)
        if self.walk.type.step == "next":
            return place.load(elements * count)
        if self.walk.type.step == "none":
            return place.load(count).pick(list(range(count)) * elements)
        step = self.walk.strides[-1] * count
        return joined([place.at(step * at).load(count) for at in range(elements)])


@contextmanager
def in_runs(
    walks: Sequence[Walk],
    loads: Mapping[Key, Strided],
    first: Register,
    end: Register,
    last: Register,
    lanes: int,
) -> Iterator[tuple[Register, Callable[[Key], Register]]]:
    """A loop over vectors, and what loads them. One that is due after `last` is read there."""
    code, due = first.code, Variable(first)
    for walk in walks:
        walk.seek(first)
    with code.repeat() as leave_unless:
        leave_unless(due.get() < end)
        start, length = due.get().at_most(last), end - due.get() + (lanes - 1)
        for walk in walks:
            walk.advance(start)
            length = length.at_most(walk.first.get() + walk.length - start)
        readers = {key: load.reader(start, lanes) for key, load in loads.items()}
        with code.loop(0, length := length.at_least(lanes) & -lanes, lanes) as on:
            yield due.get() + on, lambda key: readers[key](on)
        due.set(due.get() + length)


def joined(vectors: list[Register]) -> Register:
    """One vector from a power of two of them."""
    while len(vectors) > 1:
        both = range(2 * vectors[0].type.lanes)
        vectors = [a.pick(both, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]

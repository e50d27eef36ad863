"""How a batch is cut into rounds that fit in the processor's cache, and a round into tasks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from argand.engine.cpu.assembler import DOUBLE, I8, I64, Code, Pointer, Register, Type
from argand.engine.cpu.jit import MachineCode
from argand.engine.cpu.launch import Launcher, compiled
from argand.engine.ir.instructions import Buffer, Instructions, Loop, one_by_one
from argand.engine.runtime.dtypes import BOOL, INT64, HostArray
from argand.engine.solvers.packets import Packet

TASK_BYTES = 1 << 16

Counter: TypeAlias = Buffer | HostArray  # holds the number of the round
Located: TypeAlias = tuple[int, int, int, Buffer]  # a Layout, and the values
FIRST_ROUND = np.zeros(1, INT64)


class Round(NamedTuple):
    """What is solved at once: `groups` of members, each for `blocks` of columns.

    Each pair of a group and a block has a slab of its own in the arrays of right-hand sides and
    solutions, which holds one packet for each row.
    """

    packet: Packet
    groups: int = 1
    blocks: int = 1

    @property
    def slabs(self) -> int:
        return self.groups * self.blocks


def even_share(total: int, most: int) -> int:
    """The size of the fewest equal shares of `total`, of up to `most` each."""
    return -(-total // -(-total // max(most, 1)))


def rounds(count: int, body: Callable[[Counter], Instructions]) -> Iterator[Instructions]:
    if count == 1:
        yield body(FIRST_ROUND)
        return
    counter, more = Buffer(1, INT64), Buffer(1, BOOL)
    yield Launcher(compiled(_count_code, True), 1, 0, count)(counter, more)
    advance = Launcher(compiled(_count_code, False), 1, 0, count)(counter, more)
    yield Loop(more, [*one_by_one(body(counter)), advance])


def _count_code(is_first: bool) -> Code:
    code = Code()
    count, counter, more = code.integer(), code.array(I64), code.array(I8)
    number = code.constant(I64, 0) if is_first else counter.load() + 1
    counter.store(number)
    more.store((number < count).cast("zext", I8))
    return code


def tiled(
    kernel: MachineCode,
    slabs: int,
    cuts: Sequence[int],
    nbytes: int,
) -> Launcher:
    """A kernel that starts with `Tiles`. It moves `nbytes` for each slab, between all the cuts."""
    pieces = len(cuts) - 1
    each = even_share(slabs, TASK_BYTES * pieces // nbytes)
    tiling = (slabs, each, pieces, np.array(cuts, INT64))
    tasks = pieces * -(-slabs // each)
    return Launcher(kernel, tasks, slabs * nbytes, *tiling)


class Layout(NamedTuple):
    """Where a round's values lie, in floats. Groups that would start past `last` start there."""

    between_groups: int
    last: int
    between_entries: int

    @classmethod
    def as_given(cls, packet: Packet, members: int) -> "Layout":
        return cls(packet.entry, (members - packet.members) * packet.parts, members * packet.parts)

    @classmethod
    def packed(cls, packet: Packet, groups: int, nnz: int) -> "Layout":
        return cls(nnz * packet.entry, groups * nnz * packet.entry, packet.entry)


class Values:
    """The kernel's side of a Layout. Its arguments are that, and the values."""

    def __init__(self, code: Code, type: Type = DOUBLE) -> None:
        self._between_groups, self._last, self._between_entries = (code.integer() for _ in range(3))
        self._values = code.array(type)

    def of(self, group: Register) -> Callable[[Register], Pointer]:
        """Finds a group's entries by their numbers."""
        first = self._values.at((group * self._between_groups).at_most(self._last))
        return lambda number: first.at(number * self._between_entries)


class Tile(NamedTuple):
    slabs: tuple[Register, Register]
    rows: tuple[Register, Register]
    piece: Register  # the number of this run of rows


class Tiles:
    """The kernel's side of `tiled`: a task is a run of slabs, between two cuts."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._slabs, self._each, self.pieces = code.integer(), code.integer(), code.integer()
        self._cuts = code.array(I64)

    @contextmanager
    def each(self) -> Iterator[Tile]:
        with self._code.tasks() as task:
            piece, first = task % self.pieces, task // self.pieces * self._each
            rows = self._cuts.position(piece), self._cuts.position(piece + 1)
            yield Tile((first, (first + self._each).at_most(self._slabs)), rows, piece)

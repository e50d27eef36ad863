"""Kernels that move a round's share of the batch into slabs, and its solutions out of them."""

from collections.abc import Callable
from typing import TypeAlias

from argand.engine.cpu.assembler import DOUBLE, I32, I64, Code, Pointer, Register, Variable
from argand.engine.cpu.streaming import prefetch
from argand.engine.solvers.checks.lines import Walk
from argand.engine.solvers.packets import Packet, magnitude, zeros
from argand.engine.solvers.tiles import Tile, Tiles, Values

LEAST_NOISE = 0.25
MIXERS = 0x61C8864680B583EB, 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D  # odd, and with no pattern

Move: TypeAlias = Callable[[Register, Register, Pointer, int], None]


class Batch:
    """A kernel's view of the whole batch, and of where the round lies in it."""

    def __init__(self, code: Code, packet: Packet) -> None:
        self._code, self._packet = code, packet
        self.side, self.members, self.columns = code.integer(), code.integer(), code.integer()
        self.groups, self.blocks = code.integer(), code.integer()
        self._first_group = code.array(I64).load() * self.groups
        self._first_block = code.array(I64).load() * self.blocks

    def first_member(self, group: Register) -> Register:
        """The last group overlaps the one before, rather than pass the end."""
        width = self._packet.members
        return ((self._first_group + group) * width).at_most(self.members - width)

    def overlap(self, group: Register) -> Register:
        """How many of its first members belong to an earlier group."""
        return (self._first_group + group) * self._packet.members - self.first_member(group)

    def first_column(self, block: Register) -> Register:
        return (self._first_block + block) * self._packet.columns

    def runs(self, tile: Tile, slabs: Pointer, move: Move) -> None:
        """Calls `move` for the columns of a tile of groups: a block at once, if that lies together.

        It gets a group, a column, its place in its slab's first row, and a number of lanes.
        """
        code, packet = self._code, self._packet
        with code.loop(*tile.slabs) as group, code.loop(0, self.blocks) as block:
            first = self.first_column(block)
            slab = slabs.at((group * self.blocks + block) * self.side * packet.row)
            is_whole = self.members.equals(packet.members) & (
                first + packet.columns <= self.columns
            )
            with code.when(is_whole):
                move(group, first, slab, packet.row)
            with code.when(~is_whole), code.loop(0, block.like(packet.columns)) as slot:
                move(group, first + slot, slab.at(slot * packet.entry), packet.entry)

    def column(self, array: Pointer, group: Register, column: Register) -> tuple[Pointer, Register]:
        """Its start in an array of shape (side, columns, members), and the distance of its rows."""
        parts = self._packet.parts
        start = array.at((column * self.members + self.first_member(group)) * parts)
        return start, self.columns * self.members * parts


def pack_code(packet: Packet) -> Code:
    """The values of each group, together. Here a Batch has a row for each entry, and one column."""
    code, entry = Code(), packet.entry
    tiles, batch = Tiles(code), Batch(code, packet)
    packed, values = code.array(DOUBLE), code.array(DOUBLE)
    with tiles.each() as tile, code.loop(*tile.slabs) as group:
        target = packed.at(group * batch.side * entry)
        _copy(tile, entry, (target, entry), batch.column(values, group, group.like(0)))
    return code


def load_code(packet: Packet, adjoint: bool, fetches: bool) -> Code:
    """The columns of b, then the probe, then zeros.

    The probe is random, with each row scaled to the size of that row of the matrix.
    """
    code, entry, row = Code(), packet.entry, packet.row
    tiles, batch, values, probe = Tiles(code), Batch(code, packet), Values(code), code.integer()
    walk, slabs, b = Walk(code, adjoint), code.array(DOUBLE), code.array(DOUBLE)

    def move(group: Register, column: Register, target: Pointer, lanes: int) -> None:
        with code.when(column < batch.columns):
            _copy(tile, lanes, (target, row), batch.column(b, group, column))
        with code.when(column.equals(probe)), code.loop(*tile.rows) as number:
            value, weight = values.of(group), Variable(zeros(probe, entry))
            line = walk.line(number)
            ahead, last = walk.ahead(number, batch.side)
            with code.loop(*walk.terms(line)) as term:
                if fetches:
                    prefetch(value(walk.entry((term + ahead).at_most(last))), ahead=0)
                weight.set(weight.get() + magnitude(value(walk.entry(term)).load(entry)))
            random = _noise(line, packet.parts)
            repeated = random.pick([*range(packet.parts)] * packet.members)
            target.at(line * row).store(packet.both_parts(weight.get()) * repeated)
        is_spare = (column >= batch.columns) & column.differs(probe)
        with code.when(is_spare), code.loop(*tile.rows) as line:
            target.at(line * row).store(zeros(probe, entry))

    with tiles.each() as tile:
        batch.runs(tile, slabs, move)
    return code


def _noise(line: Register, parts: int) -> Register:
    """Random, but always the same, and never near 0. Each part comes from 32 bits of a hash."""
    bits = line + 1
    for multiplier in MIXERS:
        bits *= multiplier
        bits ^= bits >> 32 & 0xFFFFFFFF
    halves = bits.cast("bitcast", I32.times(2)).pick(range(parts))
    uniform = halves.cast("sitofp", DOUBLE.times(parts)) * 2.0**-31
    return uniform + (uniform < 0.0).choose(uniform.like(-LEAST_NOISE), LEAST_NOISE)


def store_code(packet: Packet) -> Code:
    """Only one group writes each member, since two may round it differently."""
    code = Code()
    tiles, batch = Tiles(code), Batch(code, packet)
    x, slabs = code.array(DOUBLE), code.array(DOUBLE)

    def move(group: Register, column: Register, source: Pointer, lanes: int) -> None:
        (target, distance), overlap = batch.column(x, group, column), batch.overlap(group)
        with code.when(column < batch.columns):
            with code.when(overlap.equals(0)):
                _copy(tile, lanes, (target, distance), (source, packet.row))
            own = code.loop(overlap * packet.parts, overlap.like(packet.entry), packet.parts)
            with code.when(overlap > 0), own as at:
                _copy(tile, packet.parts, (target.at(at), distance), (source.at(at), packet.row))

    with tiles.each() as tile:
        batch.runs(tile, slabs, move)
    return code


def _copy(
    tile: Tile,
    lanes: int,
    target: tuple[Pointer, Register | int],
    source: tuple[Pointer, Register | int],
) -> None:
    """The tile's rows, between two arrays that are each given with the distance of its rows."""
    with tile.piece.code.loop(*tile.rows) as row:
        target[0].at(row * target[1]).store(source[0].at(row * source[1]).load(lanes))

"""The kernels that factor and substitute. All of L lies before all of U, each column by column."""

import functools
import operator
from contextlib import AbstractContextManager

from argand.engine.cpu.assembler import DOUBLE, I8, I32, Code, Pointer, Register, Type, Variable
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.streaming import clear_bytes, prefetch
from argand.engine.cpu.system_code import usual_float_mode
from argand.engine.solvers.lanes.substitution import COLLECTS, PAIRED, Line
from argand.engine.solvers.packets import Packet, Remainder, is_any, product
from argand.engine.solvers.tiles import Tiles, Values

SUMS_IN_REGISTERS = 8  # vectors
HEIGHTS = 1, 2, 4  # of runs
MOVES_AHEAD, BYTES_AHEAD = 32, 1024  # to fetch


def tallest_run(packet: Packet, type: Type) -> int:
    return max(n for n in HEIGHTS if n == 1 or _vectors(packet, type, n) <= SUMS_IN_REGISTERS)


def _vectors(packet: Packet, type: Type, height: int) -> int:
    """That hold the sums of one half of a run."""
    return packet.parts * -(-height * packet.entry * type.bits // VECTOR_BITS)


def factor_code(packet: Packet, type: Type) -> Code:
    """Its tiles are runs of a schedule's stretches. U's diagonal holds the pivots' reciprocals.

    For as long as the matrices are symmetric, one sum serves both halves of a pair. One more entry
    after the factors tells the next tile whether they still are.
    """
    code, entry = Code(), packet.entry
    tiles, values, pairs = Tiles(code), Values(code, type), code.integer()
    first_pairs, first_moves, moves, first_runs, firsts = (code.array(I32) for _ in range(5))
    heights = code.array(I8)
    pivots, ends, terms = (code.array(I32) for _ in range(3))
    all_factors = code.array(type)

    def load() -> None:
        """The stretch's values, and zeros for its fill."""
        first, end = first_pairs.position(stretch), first_pairs.position(stretch + 1)
        for half in halves:
            clear_bytes(half.at(first * entry), (end - first) * (entry * type.bits // 8))
        last = first_moves.position(stretch + 1) - 1
        with within(first_moves) as move:
            if packet.members > 1:
                later = (move + MOVES_AHEAD).at_most(last)
                prefetch(value(moves.position(later * 2 + 1)), ahead=0)
            target, source = (moves.position(move * 2 + side) for side in (0, 1))
            factors.at(target * entry).store(value(source).load(entry))
        with code.when(is_symmetric.get()), code.loop(first, end) as pair:
            lower, upper = (half.at(pair * entry).load(entry) for half in halves)
            is_symmetric.set(is_symmetric.get() & ~is_any(lower.differs(upper)))

    def make(run: Register, height: int, is_mirrored: bool) -> None:
        """Takes its terms from the run, and divides L's half by the pivot."""
        first, pivot = firsts.position(run) * entry, pivots.position(run) * entry
        tall = packet._replace(columns=height)

        def summed(*wanted: int) -> list[Register]:
            starts = [halves[half].at(first).load(tall.row) for half in wanted]
            left = [Remainder(start, packet.is_complex) for start in starts]
            with code.loop(ends.position(run), ends.position(run + 1)) as term:
                own, other = (terms.position(term * 2 + side) * entry for side in (0, 1))
                for half, remainder in zip(wanted, left, strict=True):
                    factor = tall.coefficient(halves[1 - half].at(other))
                    remainder.subtract(factor, halves[half].at(own).load(tall.row))
            return [remainder.get() for remainder in left]

        if is_mirrored:
            lower, upper = summed(0) * 2
        elif 2 * _vectors(packet, type, height) <= SUMS_IN_REGISTERS:
            lower, upper = summed(0, 1)
        else:
            lower, upper = summed(0) + summed(1)
        halves[1].at(first).store(upper)
        with code.when(pivot.equals(first)):
            halves[1].at(pivot).store(packet.reciprocal(lower.pick(range(entry))))
        halves[0].at(first).store(product(tall.coefficient(halves[1].at(pivot)), lower))

    def within(firsts: Pointer) -> AbstractContextManager[Register]:
        return code.loop(firsts.position(stretch), firsts.position(stretch + 1))

    mode = usual_float_mode(code, flushes=type != DOUBLE)
    with mode, tiles.each() as tile, code.loop(*tile.slabs) as group:
        value, factors = values.of(group), all_factors.at(group * (pairs * 2 + 1) * entry)
        halves, mark = [factors, factors.at(pairs * entry)], factors.at(pairs * (2 * entry))
        with code.when(tile.rows[0].equals(0)):
            mark.store(code.constant(type, 1))
        is_symmetric = Variable(mark.load().equals(1))
        with code.loop(*tile.rows) as stretch:
            load()
            for is_mirrored in (True, False):
                with code.when(is_symmetric.get().equals(is_mirrored)), within(first_runs) as run:
                    for height in (n for n in HEIGHTS if n <= tallest_run(packet, type)):
                        with code.when(heights.position(run).equals(height)):
                            make(run, height, is_mirrored)
        mark.store(is_symmetric.get().cast("uitofp", type))
    return code


def goes_in_twos(packet: Packet) -> bool:
    """Whether the sums of two lines of a substitution leave enough registers."""
    return 2 * _vectors(packet, DOUBLE, packet.columns) <= SUMS_IN_REGISTERS


def substitution_code(packet: Packet, type: Type, adjoint: bool) -> Code:
    """Its tiles are runs of the lines of a Substitution. Only the factors are of `type`."""
    code, entry, row = Code(), packet.entry, packet.row
    tiles, side, pairs, blocks = Tiles(code), code.integer(), code.integer(), code.integer()
    last_line = code.integer()
    sources, lines, others = (code.array(I32) for _ in range(3))
    all_x, all_factors, all_b = code.array(DOUBLE), code.array(type), code.array(DOUBLE)

    def coefficient(number: Register, ahead: int = 0) -> list[Register]:
        place = halves[divides].at(number * entry)
        if ahead and packet.members > 1:
            prefetch(place, ahead=ahead)
        return [part.cast("fpext", DOUBLE.times(row)) for part in packet.coefficient(place)]

    def other(number: Register) -> Pointer:
        return x.at(others.position(number) * row)

    def finish(unknown: Pointer, number: Register, pivot: Register) -> Register:
        number = product(coefficient(pivot), number, adjoint) if divides else number
        unknown.store(number)
        return number

    def collect(is_paired: bool) -> None:
        """From the last entry, since the first needs the newest unknown."""
        unknowns = [(own, first.like(0)), (twin, twin_pivot + 2 - first)][: 1 + is_paired]
        left = [Remainder(unknown.load(row), packet.is_complex, adjoint) for unknown, _ in unknowns]
        with code.loop(-end + 1, -first + 1) as back:
            number = other(-back).load(row)
            for remainder, (_, shift) in zip(left, unknowns, strict=True):
                remainder.subtract(coefficient(shift - back, -BYTES_AHEAD), number)
        number = finish(own, left[0].get(), first - 1)
        if is_paired:
            left[1].subtract(coefficient(twin_pivot + 1), number)
            finish(twin, left[1].get(), twin_pivot)

    def spread(is_paired: bool) -> None:
        """Zeros are passed over, so a sparse b costs less."""
        number, sources = own.load(row), []
        if is_paired:
            earlier = finish(twin, twin.load(row), twin_pivot)
            number = product(coefficient(twin_pivot + 1), earlier, adjoint, number)
            sources.append((earlier, twin_pivot + 2 - first))
        sources.append((finish(own, number, first - 1), first.like(0)))
        is_felt = is_any(functools.reduce(operator.or_, (n.differs(0.0) for n, _ in sources)))
        multiples = [(packet.multiples(number, adjoint), shift) for number, shift in sources]
        with code.when(is_felt), code.loop(first, end) as at:
            left = (unknown := other(at)).load(row)
            for parts, shift in multiples:
                for factor, part in zip(coefficient(at + shift, BYTES_AHEAD), parts, strict=True):
                    left = (-factor).multiply_add(part, left)
            unknown.store(left)

    with tiles.each() as tile, code.loop(*tile.slabs) as slab:
        x, b = (array.at(slab * side * row) for array in (all_x, all_b))
        lower = all_factors.at(slab // blocks * (pairs * 2 + 1) * entry)
        halves = lower, lower.at(pairs * entry)
        with code.when(tile.rows[0].equals(0)), code.loop(0, side) as line:
            x.at(line * row).store(b.at(sources.position(line) * row).load(row))
        with code.loop(*tile.rows) as turn:
            line = last_line - turn if adjoint else turn
            record, fields = lines.at(line * len(Line._fields)), range(len(Line._fields))
            own_row, first, end, kind, twin_row, twin_pivot = map(record.position, fields)
            own, twin = x.at(own_row * row), x.at(twin_row * row)
            for collects, step in enumerate([spread, collect]):
                divides = collects != adjoint  # as U does, and no other line
                for is_paired in (False, True)[: 1 + goes_in_twos(packet)]:
                    with code.when(kind.equals(divides * COLLECTS + is_paired * PAIRED)):
                        step(is_paired)
    return code

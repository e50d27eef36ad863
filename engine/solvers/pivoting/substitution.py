"""The kernel that solves with the triangles of a pivoting LU, straight from their columns."""

from collections.abc import Iterator
from contextlib import contextmanager

from argand.engine.cpu.assembler import DOUBLE, I8, I32, I64, Code, Pointer, Register, Variable
from argand.engine.solvers.packets import Packet, Remainder, product
from argand.engine.solvers.pivoting.elimination import STEP_WORK, WORK_AT_ONCE


def substitution_code(packet: Packet, adjoint: bool) -> Code:
    """x may be b, which is copied to `left`. What is found on the way is held by pivots' rows.

    It pauses after its share of work, with `more` set, and with its `place` in the blocks.
    """
    code, lanes = Code(), packet.row
    side, count, is_first = (code.integer() for _ in range(3))
    cols, blocks, starts, rows = (code.array(I32) for _ in range(4))
    numbers, x, b, left = (code.array(DOUBLE) for _ in range(4))
    place, more = code.array(I64), code.array(I8)
    turn, done = (Variable(is_first.equals(0).choose(place.position(at), 0)) for at in (0, 1))
    work = Variable(side.like(0))

    def number(at: Register) -> list[Register]:
        return packet.coefficient(numbers.at(at * packet.parts))

    def line(array: Pointer, index: Pointer, at: Register) -> Pointer:
        return array.at(index.position(at) * lanes)

    def bounds(step: Register) -> list[Register]:
        """Where its column of U starts, where its pivot is, and where its column of L ends."""
        found = [starts.position(step * 2 + offset) for offset in range(3)]
        work.set(work.get() + (found[2] - found[0]) * -(-lanes // 4) + STEP_WORK)
        return found

    def spread(known: Register, start: Register, end: Register) -> None:
        with code.loop(start, end) as at:
            target = line(left, rows, at)
            target.store(product(number(at), known, taken_from=target.load(lanes)))

    def collect(given: Pointer, start: Register, end: Register) -> Register:
        remainder = Remainder(given.load(lanes), packet.is_complex, conjugate=True)
        with code.loop(start, end) as at:
            remainder.subtract(number(at), line(x, rows, at).load(lanes))
        return remainder.get()

    @contextmanager
    def steps_until(end: Register) -> Iterator[Register]:
        """Each block has two for each column: one on the way forward, and one on the way back."""
        with code.repeat() as leave_unless:
            leave_unless((done.get() < end) & (work.get() < WORK_AT_ONCE))
            yield done.get()
            done.set(done.get() + 1)

    with code.when(is_first.differs(0)), code.loop(0, side * lanes, lanes) as at:
        left.at(at).store(b.at(at).load(lanes))
    with code.repeat() as leave_unless:
        leave_unless(turn.get() < count)
        block = turn.get() if adjoint else count - turn.get() - 1
        first, last = blocks.position(block), blocks.position(block + 1)
        with steps_until(last - first) as taken:
            start, pivot, end = bounds(step := first + taken)
            if adjoint:
                found = collect(line(left, cols, step), start, pivot)
                line(x, rows, pivot).store(product(number(pivot), found, conjugate=True))
            else:
                spread(line(left, rows, pivot).load(lanes), pivot + 1, end)
        with steps_until((last - first) * 2) as taken:
            start, pivot, end = bounds(step := last * 2 - first - taken - 1)
            if adjoint:
                line(x, rows, pivot).store(collect(line(x, rows, pivot), pivot + 1, end))
            else:
                found = product(number(pivot), line(left, rows, pivot).load(lanes))
                line(x, cols, step).store(found)
                spread(found, start, pivot)
        leave_unless(work.get() < WORK_AT_ONCE)
        turn.set(turn.get() + 1)
        done.set(side.like(0))
    place.store(turn.get())
    place.at(1).store(done.get())
    more.store((turn.get() < count).cast("zext", I8))
    return code

"""The kernel that solves with the triangles of a pivoting LU, straight from their columns."""

from argand.engine.cpu.assembler import DOUBLE, I32, Code, Pointer, Register
from argand.engine.solvers.packets import Packet, Remainder, product


def substitution_code(packet: Packet, adjoint: bool) -> Code:
    """x may be b, which is copied to `left`. What is found on the way is held by pivots' rows."""
    code, lanes = Code(), packet.row
    side, count = code.integer(), code.integer()
    cols, blocks, starts, rows = (code.array(I32) for _ in range(4))
    numbers, x, b, left = (code.array(DOUBLE) for _ in range(4))

    def number(at: Register) -> list[Register]:
        return packet.coefficient(numbers.at(at * packet.parts))

    def line(array: Pointer, index: Pointer, at: Register) -> Pointer:
        return array.at(index.position(at) * lanes)

    def bounds(step: Register) -> list[Register]:
        """Where its column of U starts, where its pivot is, and where its column of L ends."""
        return [starts.position(step * 2 + offset) for offset in range(3)]

    def spread(known: Register, start: Register, end: Register) -> None:
        with code.loop(start, end) as at:
            target = line(left, rows, at)
            target.store(product(number(at), known, taken_from=target.load(lanes)))

    def collect(given: Pointer, start: Register, end: Register) -> Register:
        remainder = Remainder(given.load(lanes), packet.is_complex, conjugate=True)
        with code.loop(start, end) as at:
            remainder.subtract(number(at), line(x, rows, at).load(lanes))
        return remainder.get()

    with code.loop(0, side * lanes, lanes) as at:
        left.at(at).store(b.at(at).load(lanes))
    with code.loop(0, count) as turn:
        block = turn if adjoint else count - turn - 1
        first, last = blocks.position(block), blocks.position(block + 1)
        with code.loop(first, last) as step:
            start, pivot, end = bounds(step)
            if adjoint:
                found = collect(line(left, cols, step), start, pivot)
                line(x, rows, pivot).store(product(number(pivot), found, conjugate=True))
            else:
                spread(line(left, rows, pivot).load(lanes), pivot + 1, end)
        with code.loop(first, last) as mirrored:
            step = first + last - mirrored - 1
            start, pivot, end = bounds(step)
            if adjoint:
                line(x, rows, pivot).store(collect(line(x, rows, pivot), pivot + 1, end))
            else:
                found = product(number(pivot), line(left, rows, pivot).load(lanes))
                line(x, cols, step).store(found)
                spread(found, start, pivot)
    return code

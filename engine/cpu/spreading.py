"""IR for a `spread` index, whose elements AVX-512 moves a whole vector at a time."""

from collections.abc import Callable, Iterator

from argand.engine.cpu.assembler import I1, I32, I64, Pointer, Register, Type
from argand.engine.cpu.jit import VECTOR_BITS


def load_spread(
    array: Pointer, positions: Register, count: int, prefetch: Callable[[Pointer], None]
) -> list[Register]:
    """Vectors of the elements, each of `count` scalars, with zeros where they are ABSENT."""
    pieces = []
    for place, present, _ in _stretches(array, positions, count):
        prefetch(place)
        zero = present.code.constant(array.type.times(present.type.lanes), 0)
        name = f"llvm.masked.expandload.{zero.type.mangled}"
        pieces.append(zero.code.call(name, zero.type, place.address, present, zero))
    return pieces


def store_spread(array: Pointer, positions: Register, packed: Register) -> None:
    """Compresses in a register, since doing so into memory is very slow on some processors."""
    code, count = packed.code, packed.type.lanes // positions.type.lanes
    for at, (place, present, length) in enumerate(_stretches(array, positions, count)):
        lanes = present.type.lanes
        piece = packed.pick(range(at * lanes, (at + 1) * lanes))
        name = f"llvm.x86.avx512.mask.compress.{piece.type.mangled}"
        piece = code.call(name, piece.type, piece, piece.like(0), present)
        bits = code.emit(I64, f"shl i64 1, {length.name}") - 1
        filled = bits.cast("trunc", Type(f"i{lanes}")).cast("bitcast", I1.times(lanes))
        name = f"llvm.masked.store.{piece.type.mangled}.p0"
        code.call(name, None, piece, place.address, code.constant(I32, 1), filled)


def _stretches(
    array: Pointer, positions: Register, count: int
) -> Iterator[tuple[Pointer, Register, Register]]:
    """For each vector of scalars: where they lie, which lanes have one, and how many do."""
    code, total = positions.code, positions.type.lanes * count
    name = f"llvm.vector.reduce.umin.{positions.type.mangled}"
    first = code.call(name, positions.type.times(0), positions).cast("sext", I64)
    # With no lane present, a wild address would do no harm, but it would take very long.
    address = (first < 0).choose(code.stack(I64, 8), array.at(first * count).address)
    place = Pointer(address, array.type)
    lanes = min(total, VECTOR_BITS // array.type.bits)
    for start in range(0, total, lanes):
        owners = positions.pick([scalar // count for scalar in range(start, start + lanes)])
        present = owners.compare("icmp sge", 0)
        bits = present.cast("bitcast", Type(f"i{lanes}")).cast("zext", I64)
        length = code.call("llvm.ctpop.i64", I64, bits)
        yield place, present, length
        place = place.at(length)

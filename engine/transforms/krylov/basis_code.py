"""IR that takes a few vectors against some rows of a basis, and reads each row once.

Both kernels take the scalars in a row, the basis, its first and end row, and then their own arrays.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from argand.engine.cpu.assembler import I64, Code, Pointer, Register, Variable, type_of
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.streaming import clear_bytes, copy_bytes, prefetch
from argand.engine.cpu.sums import swapped
from argand.engine.runtime.dtypes import DType, is_complex

CHUNK = 512  # scalars of each vector that are kept in the nearest cache
ROWS_AT_ONCE = 4  # or half as many complex ones


@contextmanager
def share_of(task: Register, pieces: Register) -> Iterator[Register]:
    """A loop over the neighbouring pieces that fall to a task."""
    first, end = (at * pieces // task.code.task_count for at in (task, task + 1))
    with task.code.loop(first, end) as piece:
        yield piece


@contextmanager
def each_chunk(code: Code, scalars: Register) -> Iterator[Register]:
    with code.tasks() as task, share_of(task, (scalars + (CHUNK - 1)) // CHUNK) as chunk:
        yield chunk


def stretches(
    chunk: Register, scalars: Register, dtype: DType
) -> list[tuple[Register, Register, int]]:
    """The start, stop and lanes of a chunk's whole vectors, and of the rest."""
    start, lanes = chunk * CHUNK, VECTOR_BITS // type_of(dtype).bits
    stop = (start + CHUNK).at_most(scalars)
    edge = stop & -lanes
    return [(start, edge, lanes), (edge, stop, 1 + is_complex(dtype))]


class _Row(NamedTuple):
    is_within: Register  # past the end, the last row repeats
    number: Register
    place: Pointer
    later: Pointer  # what is read in its stead next time

    def load(self, at: Register, lanes: int, ahead: Register) -> Register:
        """Also reads ahead, since a chunk is too short for the processor to."""
        prefetch(self.later.at(ahead), ahead=0)
        return self.place.at(at).load(lanes)


class _Chunks:
    def __init__(self, dtype: DType) -> None:
        self.code, self.type, self.parts = Code(), type_of(dtype), 1 + is_complex(dtype)
        self.scalars, self._basis = self.code.integer(), self.code.array(self.type)
        self._first, self._end = (self.code.array(I64).load() for _ in range(2))

    @contextmanager
    def groups(self) -> Iterator[list[_Row]]:
        first, end, height = self._first, self._end, ROWS_AT_ONCE // self.parts
        with self.code.loop(first, end, height) as top:
            rows, is_last = [], top + height >= end
            for at in range(height):
                number = (top + at).at_most(end - 1)
                following = (is_last.choose(first, top + height) + at).at_most(end - 1)
                later = following * self.scalars + is_last.choose(top.like(CHUNK), 0)
                places = map(self._basis.at, (number * self.scalars, later))
                rows.append(_Row(top + at < end, number, *places))
            yield rows


def dots_code(dtype: DType, width: int) -> Code:
    """Then the rows in all, the number of vectors, of which `width` are taken at once, the last
    row that the first vector needs, each chunk's (vectors, rows) sums of conj(row) * vector, and
    the vectors. Each later vector needs a row more."""
    chunks = _Chunks(dtype)
    code, parts = chunks.code, chunks.parts
    rows, count, below = (code.integer() for _ in range(3))
    sums, vectors = code.array(chunks.type), code.array(chunks.type)
    pace = count.like(1 << 16) // count  # reading ahead is spread over the passes for all vectors
    with each_chunk(code, chunks.scalars) as chunk:
        own = sums.at(chunk * count * rows * parts)
        clear_bytes(own, count * rows * dtype.itemsize)
        with (
            chunks.groups() as group,
            code.loop((group[0].number - below).at_least(0) & -width, count, width) as left,
        ):
            found: dict[tuple[int, int], Register] = {}
            pairs = [(row, column) for row in range(len(group)) for column in range(width)]
            columns = [vectors.at((left + column) * chunks.scalars) for column in range(width)]
            for start, stop, lanes in stretches(chunk, chunks.scalars, dtype):
                zero = code.constant(chunks.type.times(lanes), 0)
                totals = {pair: [Variable(zero) for _ in range(parts)] for pair in pairs}
                with code.loop(start, stop, lanes) as at:
                    done = (left * CHUNK + (at & (CHUNK - 1)) * width) * pace >> 16
                    loaded = [row.load(at, lanes, chunk * CHUNK + done) for row in group]
                    for row, column in pairs:
                        v, w = loaded[row], columns[column].at(at).load(lanes)
                        for part, total in enumerate(totals[row, column]):
                            total.set(v.multiply_add(swapped(w) if part else w, total.get()))
                for pair in pairs:
                    total_of = _folded([total.get() for total in totals[pair]])
                    found[pair] = found[pair] + total_of if pair in found else total_of
            for row, column in pairs:
                own.at(((left + column) * rows + group[row].number) * parts).store(
                    found[row, column]
                )
    return code


def _folded(totals: list[Register]) -> Register:
    """conj(v) w, from the products of like parts and, if complex, those of unlike ones."""
    if len(totals) == 1:
        return totals[0].fold(1)
    like, unlike = (total.fold(2) for total in totals)
    return (like + swapped(like)).pick([0, 2], unlike - swapped(unlike))


def remainder_code(dtype: DType, width: int) -> Code:
    """Then the rows in all, the result, (width, rows) multiples to subtract, and the vectors."""
    chunks = _Chunks(dtype)
    code, parts = chunks.code, chunks.parts
    rows, out, multiples = code.integer(), code.array(chunks.type), code.array(chunks.type)
    vectors = code.array(chunks.type)
    with each_chunk(code, chunks.scalars) as chunk:
        first = chunk * CHUNK
        nbytes = (chunks.scalars - first).at_most(CHUNK) * (chunks.type.bits // 8)
        for column in range(width):
            offset = chunks.scalars * column + first
            copy_bytes(out.at(offset), vectors.at(offset), nbytes)
        with chunks.groups() as group:
            factors = {
                (at, column, part): row.is_within.choose(
                    -multiples.at((rows * column + row.number) * parts + part).load(), 0
                )
                for at, row in enumerate(group)
                for column in range(width)
                for part in range(parts)
            }
            for start, stop, lanes in stretches(chunk, chunks.scalars, dtype):
                with code.loop(start, stop, lanes) as at:
                    terms = [[row.load(at, lanes, at)] for row in group]
                    if parts == 2:
                        terms = [[v, _times_i(v)] for [v] in terms]
                    for column in range(width):
                        target = out.at(chunks.scalars * column + at)
                        total = target.load(lanes)
                        for row, term in enumerate(terms):
                            for part, v in enumerate(term):
                                factor = factors[row, column, part].splat(lanes)
                                total = factor.multiply_add(v, total)
                        target.store(total)
    return code


def _times_i(z: Register) -> Register:
    return swapped(z) * z.code.constant(z.type, [-1, 1] * (z.type.lanes // 2))

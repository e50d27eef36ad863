"""IR of the kernels that follow indices. Rows are vectors, with complex parts interleaved."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from argand.engine.cpu.assembler import I8, I64, Code, Pointer, Register, type_of
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.streaming import LINE, clear_bytes, copy_bytes, prefetch, stream
from argand.engine.cpu.sums import (
    Conjugate,
    ProductSum,
    Total,
    combine,
    multiplier,
    product,
    swapped,
)
from argand.engine.runtime.dtypes import DType, is_complex

TILE_VECTORS, SUM_VECTORS, DOT_VECTORS = 4, 6, 16
TERMS_AHEAD = 24


class Tiling(NamedTuple):
    """A row's scalars are some whole tiles, as many as the kernel is told, and then `rest`."""

    tile: int  # 0 if the row is no longer than one
    rest: int
    lanes: int  # of the processor's vectors
    alignment: int  # of every row of an output that is streamed, in bytes; else 0

    @classmethod
    def of(
        cls, width: int, dtype: DType, streamed: bool = False, most: int = SUM_VECTORS
    ) -> "Tiling":
        """A row of up to `most` vectors is done at once."""
        scalars, lanes = width * (1 + is_complex(dtype)), VECTOR_BITS // type_of(dtype).bits
        alignment = math.gcd(LINE, width * dtype.itemsize) * streamed
        tile = TILE_VECTORS * lanes if scalars > most * lanes else 0
        return cls(tile, scalars % tile if tile else scalars, lanes, alignment * (alignment >= 16))

    def stride(self, scalars: Register) -> Register:
        return scalars if self.tile else scalars.like(self.rest)

    def pieces(self, stride: Register) -> Iterator[tuple[Register, list[tuple[int, int]]]]:
        """Where each piece of a row starts, and its vectors. The whole tiles are one loop."""
        if self.tile:
            with stride.code.loop(0, stride - self.rest, self.tile) as start:
                yield start, self._vectors(self.tile)
        if self.rest:
            yield stride - self.rest, self._vectors(self.rest)

    def _vectors(self, scalars: int) -> list[tuple[int, int]]:
        """Offsets, and lengths that are powers of two."""
        vectors, at = [], 0
        while at < scalars:
            vectors.append((at, min(self.lanes, 1 << ((scalars - at).bit_length() - 1))))
            at += vectors[-1][1]
        return vectors

    def write(self, place: Pointer, vector: Register) -> None:
        if self.alignment:
            stream(place, vector, min(self.alignment, vector.type.lanes * vector.type.bits // 8))
        else:
            place.store(vector)


def segments_code(
    dtype: DType,
    tiling: Tiling,
    offsets_type: DType,
    order_type: DType | None,
    cols_type: DType | None,
    conjugate: Conjugate,
    cached: bool,
    scattered: bool,
) -> Code:
    """Sums of rows, or with `cols` of values times rows.

    Arguments: scalars in a row, task boundaries, offsets, [order], [cols], out, [values], rows.
    """
    code, type, count = Code(), type_of(dtype), 1 + is_complex(dtype)
    stride, boundaries = tiling.stride(code.integer()), code.array(I64)
    offsets = code.array(type_of(offsets_type))
    order = None if order_type is None else code.array(type_of(order_type))
    cols = None if cols_type is None else code.array(type_of(cols_type))
    out = code.array(type)
    values, rows = code.array(type) if cols else None, code.array(type)
    last = offsets.position(boundaries.position(code.task_count)) - 1

    def operands(term: Register, start: Register) -> tuple[Pointer | None, Pointer]:
        entry = order.position(term) if order else term
        source = cols.position(term) if cols else entry
        return values and values.at(entry * count), rows.at(source * stride + start)

    def read_ahead(term: Register, start: Register, nbytes: int) -> None:
        value, source = operands(term, start)
        is_far = scattered or nbytes >= LINE
        if not (order and is_far):
            prefetch(value or source)
        if is_far:
            later_value, later = operands((term + TERMS_AHEAD).at_most(last), start)
            prefetch(later, nbytes, ahead=0)
            if order and later_value:
                prefetch(later_value, ahead=0)

    with rows_of_tasks(code, boundaries) as row:
        first, end = offsets.position(row), offsets.position(row + 1)
        for index in filter(None, () if cached else (order, cols)):
            prefetch(index.at(first))
        for start, vectors in tiling.pieces(stride):
            nbytes = sum(lanes for _, lanes in vectors) * type.bits // 8
            totals = [
                ProductSum(code.constant(type.times(lanes), 0), count if cols else 1)
                for _, lanes in vectors
            ]
            with code.loop(first, end) as term:
                value, source = operands(term, start)
                for total, (offset, lanes) in zip(totals, vectors, strict=True):
                    total.add(value, source.at(offset).load(lanes))
                if not cached:
                    read_ahead(term, start, nbytes)
            for total, (offset, _) in zip(totals, vectors, strict=True):
                tiling.write(out.at(row * stride + start + offset), total.result(conjugate))
    return code


def stripes_code(
    dtype: DType,
    rows_type: DType,
    cols_type: DType | None,
    conjugate: Conjugate,
    scattered: tuple[bool, bool],
    private: bool,
    by_runs: bool,
) -> Code:
    """The same sums for rows of one element, with the entries read in the order that they have.

    A task owns a stripe of the output, and passes over the entries that go elsewhere; or it has a
    `private` copy of the whole. Arguments: each task's first and end row and entry, rows, [cols],
    out, [values], x. If it goes `by_runs` of equal cols, it is given their offsets, and a task has
    runs in place of entries, of which nearly all are its own.
    """
    code, type, count = Code(), type_of(dtype), 1 + is_complex(dtype)
    stripes, rows = code.array(I64), code.array(type_of(rows_type))
    cols = None if cols_type is None else code.array(type_of(cols_type))
    out = code.array(type)
    values, x = code.array(type) if cols else None, code.array(type)
    elsewhere = Pointer(code.stack(type, 16 * count), type)  # many, so that none is waited for
    clear_bytes(elsewhere, code.constant(I64, 16 * dtype.itemsize))
    with code.tasks() as task:
        low, high, first, end = (stripes.position(task * 4 + at) for at in range(4))
        out = out.at(task * high * count) if private else out
        clear_bytes(out.at(low * count), (high - low) * dtype.itemsize)

        def target(entry: Register) -> Pointer:
            row = rows.position(entry)
            if private or by_runs:
                return out.at(row * count)
            is_ours = row.within(low, high)
            spare = elsewhere.at((entry & 15) * count)
            return Pointer(is_ours.choose(out.at(row * count).address, spare.address), type)

        last = (cols.position(end) if cols and by_runs else end) - 1

        def add(entry: Register, term: Register) -> None:
            place = target(entry)
            place.store(place.load(count) + term)
            if scattered[0]:
                prefetch(target((entry + 2 * TERMS_AHEAD).at_most(last)), ahead=0)

        with code.loop(first, end) as step:
            if by_runs and cols and values:
                start = cols.position(step)
                times = multiplier(x.at(step * count).load(count), conjugate[::-1])
                entries = code.loop(start, cols.position(step + 1))
                with entries as entry, code.when(rows.position(entry).within(low, high)):
                    add(entry, times(values.at(entry * count).load(count)))
                prefetch(values.at(start * count), 2 * LINE)
            else:
                term = x.at((cols.position(step) if cols else step) * count).load(count)
                if values:
                    term = product(term, values.at(step * count).load(count), conjugate[::-1])
                add(step, term)
                prefetch((values or x).at(step * count))
                if cols and scattered[1]:
                    later = cols.position((step + 2 * TERMS_AHEAD).at_most(last))
                    prefetch(x.at(later * count), ahead=0)
    return code


def sddmm_code(
    dtype: DType,
    tiling: Tiling,
    rows_type: DType,
    cols_type: DType,
    conjugate: Conjugate,
    cached: bool,
) -> Code:
    """Arguments: entries, those of a task, scalars in a row, rows, cols, out, u, v."""
    code, type, count = Code(), type_of(dtype), 1 + is_complex(dtype)
    size, each, stride = code.integer(), code.integer(), tiling.stride(code.integer())
    rows, cols = code.array(type_of(rows_type)), code.array(type_of(cols_type))
    out, u, v = (code.array(type) for _ in range(3))
    with _entries_of_tasks(code, size, each) as entry:
        left, right = u.at(rows.position(entry) * stride), v.at(cols.position(entry) * stride)
        later = (entry + TERMS_AHEAD).at_most(size - 1)
        for array, index in () if cached else ((u, rows), (v, cols)):
            nbytes = (tiling.tile or tiling.rest) * type.bits // 8
            prefetch(array.at(index.position(later) * stride), nbytes, ahead=0)
        total = Total.on_stack(code, type.times(count), compensated=bool(tiling.tile))
        for start, vectors in tiling.pieces(stride):
            total.add(_dot(left.at(start), right.at(start), vectors, count, conjugate))
        out.at(entry * count).store(total.get())
    return code


def gather_code(nbytes: int | None, index_type: DType, partial: bool) -> Code:
    """Arguments: entries, those of a task, bytes in a row (or `nbytes`), index, out, rows."""
    code = Code()
    size, each, stride = code.integer(), code.integer(), code.integer()
    stride = stride.like(nbytes) if nbytes else stride
    index, out, rows = code.array(type_of(index_type)), code.array(I8), code.array(I8)
    with _entries_of_tasks(code, size, each) as entry:
        position, target = index.position(entry), out.at(entry * stride)
        later = index.position((entry + TERMS_AHEAD).at_most(size - 1))
        prefetch(rows.at(later * stride), nbytes or LINE, ahead=0)
        with code.when(position.like(-1) < position):
            copy_bytes(target, rows.at(position * stride), stride)
        if partial:
            with code.when(position < 0):
                clear_bytes(target, stride)
    return code


def _dot(
    u: Pointer, v: Pointer, vectors: list[tuple[int, int]], count: int, conjugate: Conjugate
) -> Register:
    lanes = vectors[0][1]
    straight = crossed = u.address.code.constant(u.type.times(lanes), 0)
    for start, length in vectors:
        x, y = (row.at(start).load(length) for row in (u, v))
        x, y = (z.pick([min(at, length) for at in range(lanes)], z.like(0)) for z in (x, y))
        straight = x.multiply_add(y, straight)  # re re, im im
        if count == 2:
            crossed = x.multiply_add(swapped(y), crossed)  # re im, im re
    if count == 1:
        return straight.fold(1)
    by_re, by_im = (
        straight.pick([i // 2 * 2 + part + (i % 2) * lanes for i in range(lanes)], crossed)
        for part in (0, 1)
    )
    return combine([by_re, swapped(by_im)], conjugate).fold(2)


@contextmanager
def rows_of_tasks(code: Code, boundaries: Pointer) -> Iterator[Register]:
    with code.tasks() as task:
        first, end = boundaries.position(task), boundaries.position(task + 1)
        with code.loop(first, end) as row:
            yield row


@contextmanager
def _entries_of_tasks(code: Code, size: Register, each: Register) -> Iterator[Register]:
    with code.tasks() as task:
        first = task * each
        with code.loop(first, (first + each).at_most(size)) as entry:
            yield entry

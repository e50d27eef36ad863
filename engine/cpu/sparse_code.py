"""IR of the kernels that follow indices. Rows are vectors, with complex parts interleaved."""

import math
from collections.abc import Callable, Iterator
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


class Dots(NamedTuple):
    """A second result of a product with x: for each entry, its row of x times its row of v.

    It has the bits that `sddmm_code`, or for rows of one element a fused loop, would give.
    """

    conjugate: Conjugate
    tiling: Tiling
    streamed: bool


def segments_code(
    dtype: DType,
    tiling: Tiling,
    offsets_type: DType,
    order_type: DType | None,
    cols_type: DType | None,
    conjugate: Conjugate,
    cached: bool,
    scattered: bool,
    dots: Dots | None,
) -> Code:
    """Sums of rows, or with `cols` of values times rows.

    Arguments: scalars in a row, task boundaries, offsets, [order], [cols], out, [values], rows,
    [dots, v].
    """
    code, type, count = Code(), type_of(dtype), 1 + is_complex(dtype)
    stride, boundaries = tiling.stride(code.integer()), code.array(I64)
    offsets = code.array(type_of(offsets_type))
    order = None if order_type is None else code.array(type_of(order_type))
    cols = None if cols_type is None else code.array(type_of(cols_type))
    out = code.array(type)
    values, rows = code.array(type) if cols else None, code.array(type)
    dotted, v = (code.array(type), code.array(type)) if dots else (None, None)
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
            later_value, later = operands(ahead := (term + TERMS_AHEAD).at_most(last), start)
            prefetch(later, nbytes, ahead=0)
            if order and later_value:
                prefetch(later_value, ahead=0)
            if order and dotted:
                prefetch(dotted.at(order.position(ahead) * count), ahead=0)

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
        if dots and dotted and v and cols:
            own = v.at(row * stride)
            if not cached:
                prefetch(own, (tiling.tile or tiling.rest) * type.bits // 8)
            dot = _dotter(own, dots.tiling, stride, count, dots.conjugate)
            with code.loop(first, end) as term:
                entry = order.position(term) if order else term
                dotted.at(entry * count).store(dot(rows.at(cols.position(term) * stride)))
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
        out.at(entry * count).store(_dotter(right, tiling, stride, count, conjugate)(left))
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


def _dotter(
    v: Pointer, tiling: Tiling, stride: Register, count: int, conjugate: Conjugate
) -> Callable[[Pointer], Register]:
    """Gives the sum along a row u of u v. A short v is read just once."""

    def read(row: Pointer, start: Register, vectors: list[tuple[int, int]]) -> list[Register]:
        loaded = [row.at(start + offset).load(length) for offset, length in vectors]
        lanes = range(vectors[0][1])
        return [x.pick([min(at, x.type.lanes) for at in lanes], x.like(0)) for x in loaded]

    kept = None if tiling.tile else read(v, *next(tiling.pieces(stride)))

    def dot(u: Pointer) -> Register:
        total = Total.on_stack(stride.code, u.type.times(count), compensated=bool(tiling.tile))
        for piece in tiling.pieces(stride):
            total.add(_dot(read(u, *piece), kept or read(v, *piece), count, conjugate))
        return total.get()

    return dot


def _dot(u: list[Register], v: list[Register], count: int, conjugate: Conjugate) -> Register:
    lanes, straight = u[0].type.lanes, u[0].like(0)
    crossed = straight
    for x, y in zip(u, v, strict=True):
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

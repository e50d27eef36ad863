"""IR of the kernels that follow indices. Rows are vectors, with complex parts interleaved."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from argand.engine.cpu.assembler import (
    DOUBLE,
    I1,
    I8,
    I64,
    Code,
    Pointer,
    Register,
    Variable,
    type_of,
)
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.dtypes import DType, is_complex

Conjugate: TypeAlias = tuple[bool, bool]

ENTRIES_PER_TASK = 4096


class Tiling(NamedTuple):
    """A row's scalars are some whole tiles, as many as the kernel is told, and then `rest`."""

    tile: int  # 0 if the row is shorter than one
    rest: int

    @classmethod
    def of(cls, width: int, dtype: DType) -> "Tiling":
        scalars, tile = width * (1 + is_complex(dtype)), 4 * VECTOR_BITS // type_of(dtype).bits
        return cls(0, scalars) if scalars <= tile else cls(tile, scalars % tile)

    def stride(self, scalars: Register) -> Register:
        return scalars if self.tile else scalars.like(self.rest)

    def pieces(self, code: Code, stride: Register) -> Iterator[tuple[Register, int]]:
        """The start and length of each piece of a row. The whole tiles are one loop."""
        if self.tile:
            with code.loop(0, stride - self.rest, self.tile) as start:
                yield start, self.tile
        if self.rest:
            yield stride - self.rest, self.rest


class ProductSum:
    """Adds up scalars times vectors. Complex ones are kept as Re(a) x and Im(a) x until the end."""

    def __init__(self, zero: Register, count: int) -> None:
        self.totals = [Variable(zero) for _ in range(count)]

    def add(self, scalar: Pointer, vector: Register) -> None:
        for part, total in enumerate(self.totals):
            factor = _widened(scalar.at(part).load(), vector).splat(vector.type.lanes)
            total.set(factor.multiply_add(vector, total.get()))

    def result(self, conjugate: Conjugate) -> Register:
        return combine([total.get() for total in self.totals], conjugate)


def combine(products: list[Register], conjugate: Conjugate) -> Register:
    """a x, from Re(a) x and Im(a) x."""
    if len(products) == 1:
        return products[0]
    by_re, by_im = products
    a, x = (-1 if flag else 1 for flag in conjugate)
    straight = by_re * _signs(by_re, 1, x) if conjugate[1] else by_re
    return _swapped(by_im).multiply_add(_signs(by_re, -a * x, a), straight)


def segments_code(
    dtype: DType,
    tiling: Tiling,
    offsets_type: DType,
    order_type: DType | None,
    cols_type: DType | None,
    conjugate: Conjugate,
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
    with _rows_of_tasks(code, boundaries) as row:
        first, end = offsets.position(row), offsets.position(row + 1)
        for start, lanes in tiling.pieces(code, stride):
            total = ProductSum(code.constant(type.times(lanes), 0), count if cols else 1)
            with code.loop(first, end) as term:
                entry = order.position(term) if order else term
                source = cols.position(term) if cols else entry
                vector = rows.at(source * stride + start).load(lanes)
                if values:
                    total.add(values.at(entry * count), vector)
                else:
                    total.totals[0].set(total.totals[0].get() + vector)
            out.at(row * stride + start).store(total.result(conjugate))
    return code


def sddmm_code(
    dtype: DType, tiling: Tiling, rows_type: DType, cols_type: DType, conjugate: Conjugate
) -> Code:
    """Arguments: entries, scalars in a row, rows, cols, out, u, v."""
    code, type, count = Code(), type_of(dtype), 1 + is_complex(dtype)
    size, stride = code.integer(), tiling.stride(code.integer())
    rows, cols = code.array(type_of(rows_type)), code.array(type_of(cols_type))
    out, u, v = (code.array(type) for _ in range(3))
    # A long row is added up tile by tile in float64.
    wide = DOUBLE if tiling.tile and type.is_float else type
    with _entries_of_tasks(code, size) as entry:
        left, right = u.at(rows.position(entry) * stride), v.at(cols.position(entry) * stride)
        total = Variable(code.constant(wide.times(count), 0))
        for start, lanes in tiling.pieces(code, stride):
            dot = _dot(left.at(start), right.at(start), lanes, count, conjugate)
            total.set(total.get() + dot.cast("fpext", total.type) if tiling.tile else dot)
        out.at(entry * count).store(total.get().cast("fptrunc", type.times(count)))
    return code


def gather_code(nbytes: int | None, index_type: DType, partial: bool) -> Code:
    """Arguments: entries, bytes in a row (used unless `nbytes` is given), index, out, rows."""
    code = Code()
    size, stride = code.integer(), code.integer()
    stride = stride.like(nbytes) if nbytes else stride
    index, out, rows = code.array(type_of(index_type)), code.array(I8), code.array(I8)
    plain = code.constant(I1, 0)
    with _entries_of_tasks(code, size) as entry:
        position, target = index.position(entry), out.at(entry * stride).address
        with code.when(position.compare("icmp sge", 0) if partial else code.constant(I1, 1)):
            source = rows.at(position * stride).address
            code.call("llvm.memcpy.p0.p0.i64", None, target, source, stride, plain)
        if partial:
            with code.when(position < 0):
                code.call("llvm.memset.p0.i64", None, target, code.constant(I8, 0), stride, plain)
    return code


def spgemm_code(
    dtype: DType, index_types: tuple[DType, ...], onto_left: bool, conjugate: Conjugate
) -> Code:
    """C = A B row by row, or A = C Bᵀ, through a dense row of C for each thread.

    Arguments: columns of C, task boundaries, offsets and cols of A, B and C, out, in, in, scratch.
    """
    code, type, count = Code(), type_of(dtype), 1 + is_complex(dtype)
    width, boundaries = code.integer(), code.array(I64)
    a_offsets, a_cols, b_offsets, b_cols, c_offsets, c_cols = (
        code.array(type_of(index_type)) for index_type in index_types
    )
    out, given, b = (code.array(type) for _ in range(3))
    wide = DOUBLE if type.is_float else type
    dense = code.array(wide).at(code.next_number(code.status) * width * count)
    zero = code.constant(wide.times(count), 0)

    @contextmanager
    def entries(offsets: Pointer, row: Register) -> Iterator[Register]:
        with code.loop(offsets.position(row), offsets.position(row + 1)) as entry:
            yield entry

    def load(array: Pointer, entry: Register) -> Register:
        return _widened(array.at(entry * count).load(count), zero)

    def store(entry: Register, value: Register) -> None:
        out.at(entry * count).store(value.cast("fptrunc", type.times(count)))

    def place(cols: Pointer, entry: Register) -> Pointer:
        return dense.at(cols.position(entry) * count)

    with _rows_of_tasks(code, boundaries) as row:
        with entries(c_offsets, row) as r:
            place(c_cols, r).store(load(given, r) if onto_left else zero)
        with entries(a_offsets, row) as p:
            if onto_left:
                total = ProductSum(zero, count)
                with entries(b_offsets, a_cols.position(p)) as q:
                    total.add(place(b_cols, q), load(b, q))
                store(p, total.result(conjugate))
            else:
                a = load(given, p)
                factors = [a.pick([part] * count) for part in range(count)]
                with entries(b_offsets, a_cols.position(p)) as q:
                    value, target = load(b, q), place(b_cols, q)
                    term = combine([factor * value for factor in factors], conjugate)
                    target.store(target.load(count) + term)
        if not onto_left:
            with entries(c_offsets, row) as r:
                store(r, place(c_cols, r).load(count))
    return code


def _dot(u: Pointer, v: Pointer, scalars: int, count: int, conjugate: Conjugate) -> Register:
    code = u.address.code
    lanes = min(VECTOR_BITS // u.type.bits, 1 << (scalars - 1).bit_length())
    straight = crossed = code.constant(u.type.times(lanes), 0)
    for start in range(0, scalars, lanes):
        x, y = (_padded(row.at(start).load(min(lanes, scalars - start)), lanes) for row in (u, v))
        straight = x.multiply_add(y, straight)  # re re, im im
        if count == 2:
            crossed = x.multiply_add(_swapped(y), crossed)  # re im, im re
    if count == 1:
        return straight.fold(1)
    by_re, by_im = (
        straight.pick([i // 2 * 2 + part + (i % 2) * lanes for i in range(lanes)], crossed)
        for part in (0, 1)
    )
    return combine([by_re, _swapped(by_im)], conjugate).fold(2)


def _padded(vector: Register, lanes: int) -> Register:
    size = vector.type.lanes
    return (
        vector
        if size == lanes
        else vector.pick([min(i, size) for i in range(lanes)], vector.like(0))
    )


def _swapped(vector: Register) -> Register:
    return vector.pick([lane ^ 1 for lane in range(vector.type.lanes)])


def _signs(like: Register, re: int, im: int) -> Register:
    return like.code.constant(like.type, [re, im] * (like.type.lanes // 2))


def _widened(value: Register, like: Register) -> Register:
    return value.cast("fpext", like.type.times(value.type.lanes))


@contextmanager
def _rows_of_tasks(code: Code, boundaries: Pointer) -> Iterator[Register]:
    with code.tasks() as task:
        first, end = boundaries.position(task), boundaries.position(task + 1)
        with code.loop(first, end) as row:
            yield row


@contextmanager
def _entries_of_tasks(code: Code, size: Register) -> Iterator[Register]:
    with code.tasks() as task:
        first = task * ENTRIES_PER_TASK
        with code.loop(first, (first + ENTRIES_PER_TASK).at_most(size)) as entry:
            yield entry

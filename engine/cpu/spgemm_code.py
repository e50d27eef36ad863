"""IR of sparse times sparse: row by row, through a dense row of C for each thread."""

from collections.abc import Iterator
from contextlib import contextmanager

from argand.engine.cpu.assembler import I64, Code, Pointer, Register, type_of
from argand.engine.cpu.sparse_code import TERMS_AHEAD, rows_of_tasks
from argand.engine.cpu.streaming import LINE, prefetch
from argand.engine.cpu.sums import Conjugate, Total, product
from argand.engine.dtypes import DType, is_complex

ROWS_AHEAD = 6


def spgemm_code(
    dtype: DType,
    index_types: tuple[DType, ...],
    onto_left: bool,
    conjugate: Conjugate,
    compensated: bool,
) -> Code:
    """C = A B, or A = C Bᵀ.

    Arguments: scalars in a dense row, task boundaries, offsets and cols of A, B and C, perhaps
    where the entries of A and of C lie in their arrays, out, in, in, the dense rows.
    """
    code, type, count = Code(), type_of(dtype), 1 + is_complex(dtype)
    row_size, boundaries = code.integer(), code.array(I64)
    a_offsets, a_cols, b_offsets, b_cols, c_offsets, c_cols, *orders = (
        code.array(type_of(index_type)) for index_type in index_types
    )
    out, given, b = (code.array(type) for _ in range(3))
    dense = code.array(type).at(code.next_number(code.status) * row_size)
    a, c = (out, given) if onto_left else (given, out)

    @contextmanager
    def entries(offsets: Pointer, row: Register) -> Iterator[Register]:
        with code.loop(offsets.position(row), offsets.position(row + 1)) as entry:
            yield entry

    ends = [x.position(boundaries.position(code.task_count)) - 1 for x in (a_offsets, c_offsets)]

    def element(array: Pointer, entry: Register) -> Pointer:
        if not orders:
            prefetch(array.at(entry * count))
            return array.at(entry * count)
        order, later = orders[array is c], (entry + TERMS_AHEAD).at_most(ends[array is c])
        prefetch(array.at(order.position(later) * count), ahead=0)
        return array.at(order.position(entry) * count)

    def column(cols: Pointer, entry: Register) -> Total:
        errors = compensated and not onto_left
        return Total(dense.at(cols.position(entry) * (count * (1 + errors))), count, errors)

    def times(factor: Register, entry: Register) -> Register:
        return product(factor, b.at(entry * count).load(count), conjugate)

    with rows_of_tasks(code, boundaries) as row:
        prefetch(c_cols.at(c_offsets.position(row)))
        with entries(c_offsets, row) as r:
            if onto_left:
                column(c_cols, r).place.store(element(c, r).load(count))
            else:
                column(c_cols, r).clear()
        with entries(a_offsets, row) as p:
            inner = a_cols.position(p)
            later = b_offsets.position(a_cols.position((p + ROWS_AHEAD).at_most(ends[0])))
            prefetch(b.at(later * count), 3 * LINE, ahead=0)
            prefetch(b_cols.at(later), ahead=0)
            if onto_left:
                total = Total.on_stack(code, type.times(count), compensated)
                with entries(b_offsets, inner) as q:
                    total.add(times(column(b_cols, q).get(), q))
                element(a, p).store(total.get())
            else:
                factor = element(a, p).load(count)
                with entries(b_offsets, inner) as q:
                    column(b_cols, q).add(times(factor, q))
        if not onto_left:
            with entries(c_offsets, row) as r:
                element(c, r).store(column(c_cols, r).get())
    return code

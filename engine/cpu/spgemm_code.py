"""IR of sparse times sparse: row by row, through a dense row of C for each thread."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from argand.engine.cpu.assembler import I64, Code, Pointer, Register, type_of
from argand.engine.cpu.sparse_code import rows_of_tasks
from argand.engine.cpu.streaming import LINE, clear_bytes, prefetch
from argand.engine.cpu.sums import Conjugate, ProductSum, Total, multiplier, product
from argand.engine.runtime.dtypes import DType, is_complex

ROWS_AHEAD = 6


def spgemm_code(
    dtype: DType,
    index_types: tuple[DType, ...],
    target: str,
    conjugate: Conjugate,
    compensated: bool,
    scattered: bool,
    also: Conjugate | None,
) -> Code:
    """C = A B, A = C Bᵀ or B = Aᵀ C, for the targets "c", "a" and "b".

    Arguments: whether to clear "b", tasks, offsets and cols of A, B and C, out, in, in, [out, B],
    scalars in a dense row, the dense rows. Tasks are boundaries between rows, or for "b" those of
    `stripes_by_rows`. If told how to conjugate that `also`, "b" gives "a" on its way.
    """
    code, type, count = Code(), type_of(dtype), 1 + is_complex(dtype)
    clears, tasks = code.integer(), code.array(I64)
    a_offsets, a_cols, b_offsets, b_cols, c_offsets, c_cols = (
        code.array(type_of(index_type)) for index_type in index_types
    )
    arrays = {name: code.array(type) for name in {"c": "cab", "a": "acb", "b": "bca"}[target]}
    a, b, c = (arrays[name] for name in "abc")
    new_a, old_b = (code.array(type), code.array(type)) if also else (a, b)
    row_size = code.integer()
    dense = code.array(type).at(code.status.update("add", 1) * row_size)

    @contextmanager
    def entries(offsets: Pointer, row: Register) -> Iterator[Register]:
        with code.loop(offsets.position(row), offsets.position(row + 1)) as entry:
            yield entry

    def column(cols: Pointer, entry: Register) -> Total:
        errors = compensated and target == "c"
        return Total(dense.at(cols.position(entry) * (count * (1 + errors))), count, errors)

    def read(array: Pointer, entry: Register) -> Register:
        return array.at(entry * count).load(count)

    def add_terms(p: Register, inner: Register) -> None:
        """Those of entry p of A."""
        left = conjugate if target == "a" else also
        total = Total.on_stack(code, type.times(count), compensated)
        parts = ProductSum(total.get(), count)
        if target != "a":
            times = multiplier(read(a, p), conjugate if target == "c" else conjugate[::-1])
        with entries(b_offsets, inner) as q:
            if target == "c":
                column(b_cols, q).add(times(read(b, q)))
            else:
                of_c = column(b_cols, q).get()
            if left and compensated:
                total.add(product(of_c, read(old_b, q), left))
            elif left:
                parts.add(old_b.at(q * count), of_c)
            if target == "b":
                b.at(q * count).store(read(b, q) + times(of_c))
        if left:
            new_a.at(p * count).store(total.get() if compensated else parts.result(left[::-1]))

    def do_row(row: Register, last: Register, stripe: tuple[Register, Register] | None) -> None:
        if target != "c":
            with entries(c_offsets, row) as r:
                column(c_cols, r).place.store(read(c, r))
        prefetch(c.at(c_offsets.position(row) * count), 4 * LINE)
        with entries(a_offsets, row) as p:
            inner = a_cols.position(p)
            if scattered:
                later = b_offsets.position(a_cols.position((p + ROWS_AHEAD).at_most(last)))
                prefetch(b.at(later * count), 3 * LINE, ahead=0)
                prefetch(b_cols.at(later), ahead=0)
            with code.when(inner.within(*stripe)) if stripe else nullcontext():
                add_terms(p, inner)
        if target == "c":
            with entries(c_offsets, row) as r:
                c.at(r * count).store((total := column(c_cols, r)).get())
                total.clear()

    if target == "b":
        with code.tasks() as task:
            low, high, first, end = (tasks.position(task * 6 + at) for at in range(4))
            start, last = b_offsets.position(low), a_offsets.position(end) - 1
            cleared = (b_offsets.position(high) - start) * clears
            clear_bytes(b.at(start * count), cleared * dtype.itemsize)
            with code.loop(first, end) as row:
                do_row(row, last, (low, high))
    else:
        if target == "c":
            clear_bytes(dense, row_size * (type.bits // 8))
        last = a_offsets.position(tasks.position(code.task_count)) - 1
        with rows_of_tasks(code, tasks) as row:
            do_row(row, last, None)
    return code

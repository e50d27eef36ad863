"""Quicker ways to the same results, for large host arrays.

Most are steps of planning, done in a pass or two where the shared code sorts or makes many. They
matter on the first call with a pattern.
"""

import numpy as np
import scipy.sparse

from argand.engine.cpu import moving
from argand.engine.cpu.assembler import I64, Code, Pointer, Register, Variable, type_of
from argand.engine.cpu.launch import by_rows, compiled
from argand.engine.cpu.routines import routine
from argand.engine.cpu.sparse_code import rows_of_tasks
from argand.engine.cpu.tape import run_now
from argand.engine.patterns.index import ABSENT, Index, Rows
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT64, DType, HostArray, index_dtype_for


def copy(target: HostArray, source: HostArray) -> None:
    """Between contiguous arrays of one type and size."""
    run_now(moving.copy(target, source))


def bucket(positions: HostArray, bound: int) -> tuple[HostArray, HostArray]:
    """The offsets and order that group entries by position."""
    dtype = index_dtype_for(max(bound, positions.size))
    offsets, order = np.zeros(bound + 2, dtype), np.empty(positions.size, dtype)
    sort_by_counting(positions.size, bound, positions, offsets, order)
    return offsets[:-1], order


@routine
def sort_by_counting(
    size: int, bound: int, positions: HostArray, offsets: HostArray, order: HostArray
) -> None:
    """`offsets` starts as `bound` + 2 zeros. Each moves on to its place as its bucket fills."""
    for entry in range(size):
        offsets[positions[entry] + 2] += 1
    for position in range(bound):
        offsets[position + 2] += offsets[position + 1]
    for entry in range(size):
        after = positions[entry] + 1
        order[offsets[after]] = entry
        offsets[after] += 1


def structure(a: Rows, b: Rows) -> Rows:
    """The pattern of A B. Sums of True never cancel."""
    left, right = (
        scipy.sparse.csr_array(
            (np.ones(cols.size, bool), cols.on(HOST), offsets.on(HOST)),
            (offsets.size - 1, cols.bound),
        )
        for offsets, cols in (a, b)
    )
    c = left @ right
    c.sort_indices()
    return Rows(Index(HOST, c.indptr, c.nnz + 1), Index(HOST, c.indices, b.cols.bound))


def kept(rows: Rows, is_kept: HostArray) -> tuple[Rows, HostArray]:
    """The entries that a mask keeps, and which each of them was."""
    count = int(np.count_nonzero(is_kept))
    offsets = HOST.empty(rows.offsets.size, rows.offsets.dtype)
    cols, entries = (HOST.empty(count + 1, index.dtype) for index in (rows.cols, rows.offsets))
    _keep(len(offsets), rows.offsets.on(HOST), rows.cols.on(HOST), is_kept, offsets, cols, entries)
    new = Rows(Index(HOST, offsets, count + 1), Index(HOST, cols[:count], rows.cols.bound))
    return new, entries[:count]


@routine
def _keep(
    edges: int,
    offsets: HostArray,
    cols: HostArray,
    is_kept: HostArray,
    new_offsets: HostArray,
    new_cols: HostArray,
    entries: HostArray,
) -> None:
    """Every entry is written, to be overwritten unless it is kept, so that nothing branches."""
    slot = 0
    new_offsets[0] = 0
    for edge in range(1, edges):
        for entry in range(offsets[edge - 1], offsets[edge]):
            new_cols[slot] = cols[entry]
            entries[slot] = entry
            slot += 1 if is_kept[entry] else 0
        new_offsets[edge] = slot


def merge(a: Rows, b: Rows, intersect: bool) -> tuple[Rows, list[HostArray]]:
    """The union or intersection, and the entry of A and of B at each of its own."""
    indices, width = (*a, *b), a.cols.bound
    dtype = index_dtype_for(max(width, a.cols.size + b.cols.size + 1))
    terms = a.offsets.on(HOST).astype(INT64) + b.offsets.on(HOST)

    def run(*outputs: HostArray) -> None:
        types = tuple(index.dtype for index in indices)
        function = compiled(_merge_code, types, dtype, intersect, len(outputs) > 1)
        run_now(by_rows(function, terms, 32, width, *indices)(*outputs))

    offsets = np.zeros(len(terms), dtype)
    run(offsets)
    np.cumsum(offsets, out=offsets)
    cols, *sources = (HOST.empty(int(offsets[-1]), dtype) for _ in range(3))
    run(offsets, cols, *sources)
    return Rows(Index(HOST, offsets, cols.size + 1), Index(HOST, cols, width)), sources


def _merge_code(types: tuple[DType, ...], dtype: DType, intersect: bool, fill: bool) -> Code:
    """Counts each row's entries, or with the offsets known, fills them in.

    Arguments: columns, task boundaries, offsets and cols of A and B, offsets, [cols, A's, B's].
    """
    code, type = Code(), type_of(dtype)
    width, boundaries = code.integer(), code.array(I64)
    arrays = [code.array(type_of(given)) for given in types]
    offsets, *outputs = (code.array(type) for _ in range(4 if fill else 1))
    nowhere = code.stack(I64)

    def column(cols: Pointer, entry: Register, end: Register) -> Register:
        """Past the end of its row, one beyond all others."""
        place = Pointer((entry < end).choose(cols.at(entry).address, nowhere), cols.type)
        return (entry < end).choose(place.position(0), width)

    with rows_of_tasks(code, boundaries) as row:
        entries = [Variable(starts.position(row)) for starts in arrays[::2]]
        ends = [starts.position(row + 1) for starts in arrays[::2]]
        slot = Variable(offsets.position(row) if fill else row.like(0))
        with code.repeat() as leave_unless:
            at = [entry.get() for entry in entries]
            x, y = map(column, arrays[1::2], at, ends)
            lowest = x.at_most(y)
            leave_unless(lowest < width)
            found = [z.compare("icmp eq", lowest) for z in (x, y)]
            kept = found[0] & found[1] if intersect else found[0].like(1)
            values = [lowest, *(has.choose(e, ABSENT) for has, e in zip(found, at, strict=True))]
            for output, value in zip(outputs, values, strict=False):
                place = kept.choose(output.at(slot.get()).address, nowhere)
                Pointer(place, type).store(value.cast("trunc", type))
            for counter, step in zip([*entries, slot], [*found, kept], strict=True):
                counter.set(counter.get() + step.cast("zext", I64))
        if not fill:
            offsets.at(row + 1).store(slot.get().cast("trunc", type))
    return code

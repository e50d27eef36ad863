"""Kernels that walk along runs of rows, for their extremes or their running sums."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from argand.engine.cpu.assembler import I1, I64, Code, Register, Type, Variable, type_of
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.launch import TASK_BYTES, Launcher, by_rows, compiled
from argand.engine.cpu.sparse_code import rows_of_tasks
from argand.engine.ir.backend import Launch
from argand.engine.ir.folds import Blocks, Search
from argand.engine.patterns.index import Index
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import DType

CHAINS = 4  # vectors in flight, to hide the time that each step takes


def _tile(width: int, dtype: DType) -> int:
    """The columns that are held in registers: a power of two, and no more than there are."""
    return min(1 << (width.bit_length() - 1), CHAINS * VECTOR_BITS // (8 * dtype.itemsize))


@contextmanager
def _tiles(width: Register, lanes: int) -> Iterator[Register]:
    """Where each starts. The last overlaps the one before, and writes the same there."""
    with width.code.loop(0, width, lanes) as start:
        yield start.at_most(width - lanes)


def peaks(offsets: Index, order: Index | None, width: int, dtype: DType, search: Search) -> Launch:
    types = offsets.dtype, order and order.dtype
    function = compiled(_peaks_code, dtype, *types, _tile(width, dtype), search)
    return by_rows(function, offsets.on(HOST), 2 + width * dtype.itemsize, width, offsets, order)


def _peaks_code(
    dtype: DType, offsets_type: DType, order_type: DType | None, lanes: int, search: Search
) -> Code:
    """Arguments: width, task boundaries, offsets, [order], out, x, [places, [earlier places]]."""
    code, type = Code(), type_of(dtype)
    width, boundaries = code.integer(), code.array(I64)
    offsets = code.array(type_of(offsets_type))
    order = None if order_type is None else code.array(type_of(order_type))
    out, x = code.array(type), code.array(type)
    places = code.array(I64) if search.places else None
    earlier = code.array(I64) if search.places == "earlier" else None
    limits = (-math.inf, math.inf) if type.is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    vector = VECTOR_BITS // type.bits

    def exceeds(new: Register, best: Register) -> Register:
        return new > best if search.largest else new < best

    def beats(new: Register, best: Register) -> Register:
        if not type.is_float:
            return exceeds(new, best)
        return new.compare("fcmp ugt" if search.largest else "fcmp ult", best) & best.equals(best)

    def place_of(term: Register, column: Register) -> Register:
        return earlier.at(term * width + column).load(lanes) if earlier else term.splat(lanes)

    def down_columns(row: Register, first: Register, end: Register) -> None:
        with _tiles(width, lanes) as column:
            best = Variable(code.constant(type.times(lanes), limits[not search.largest]))
            place = Variable(place_of(first, column))
            with code.loop(first, end) as term:
                new = x.at((order.position(term) if order else term) * width + column).load(lanes)
                wins = beats(new, best.get())
                place.set(wins.choose(place_of(term, column), place.get()))
                best.set(wins.choose(new, best.get()))
            out.at(row * width + column).store(best.get())
            if places:
                places.at(row * width + column).store(place.get())

    def further(a: Register, b: Register) -> Register:
        return exceeds(a, b).choose(a, b)

    def along_run(row: Register, first: Register, end: Register, step: int) -> Register:
        """Gives whether it may have passed over a NaN, which only a sum of the run looks for.

        Each lane keeps its best, and how far into the run the step that found it starts.
        """
        counter, some = Type(f"i{type.bits}"), x.at(first).load(step)
        kept, total = Variable(_folded(some, further, vector)), Variable(some.fold(vector))
        starts = Variable(code.constant(counter.times(vector), 0))
        with code.loop(first + step, end, step) as due:
            some = x.at(term := due.at_most(end - step)).load(step)
            new = _folded(some, further, vector)
            start = (term - first).cast("trunc", counter).splat(vector)
            starts.set(exceeds(new, kept.get()).choose(start, starts.get()))
            kept.set(further(new, kept.get()))
            total.set(total.get() + some.fold(vector))
        out.at(row).store(best := _folded(kept.get(), further))
        if places:
            last = (end - first - step).cast("trunc", counter).splat(vector)
            found = kept.get().equals(best.pick([0] * vector)).choose(starts.get(), last)
            term = first + _folded(found, Register.at_most).lane(0).cast("zext", I64)
            ties = x.at(term).load(step).equals(best.pick([0] * step))
            places.at(row).store(place_of(term + _first_true(ties), row.like(0)))
        whole = total.get().fold(1).lane(0)
        return whole.differs(whole)

    with rows_of_tasks(code, boundaries) as row:
        first, end = offsets.position(row), offsets.position(row + 1)
        is_due = Variable(code.constant(I1, 1))
        if lanes == 1 and not order:
            length = end - first
            with code.when((length >= vector) & (length < CHAINS * vector)):
                is_due.set(along_run(row, first, end, vector))
            with code.when(length >= CHAINS * vector):
                is_due.set(along_run(row, first, end, CHAINS * vector))
        with code.when(is_due.get()):
            down_columns(row, first, end)
    return code


def _folded(vector: Register, combine: Callable[..., Register], lanes: int = 1) -> Register:
    """Its halves combined, again and again, until `lanes` are left."""
    while (half := vector.type.lanes // 2) >= lanes:
        vector = combine(vector.pick(range(half)), vector.pick(range(half, 2 * half)))
    return vector


def _first_true(truths: Register) -> Register:
    """Its lane, or else the last."""
    code, lanes = truths.code, truths.type.lanes
    bits = truths.cast("bitcast", Type(f"i{lanes}")).cast("zext", I64)
    return code.call("llvm.cttz.i64", I64, bits, code.constant(I1, 0)).at_most(lanes - 1)


def running_sums(blocks: Blocks, dtype: DType) -> Launch:
    carried = blocks.per_run > 1
    function = compiled(_running_code, dtype, _tile(blocks.width, dtype), blocks.reverse, carried)
    nbytes, total = (
        2 * min(blocks.rows, blocks.length) * blocks.width * dtype.itemsize,
        blocks.outer * blocks.per_run,
    )
    each = max(1, TASK_BYTES // nbytes)
    sizes = total, each, blocks.per_run, blocks.rows, blocks.length, blocks.width
    return Launcher(function, -(-total // each), 2 * total * nbytes, *sizes)


def _running_code(dtype: DType, lanes: int, reverse: bool, carried: bool) -> Code:
    """Arguments: blocks in all, in a task and in a run; rows, length, width, out, x, [sums]."""
    code, type = Code(), type_of(dtype)
    total, each, count, rows, length, width = (code.integer() for _ in range(6))
    out, x = code.array(type), code.array(type)
    sums = code.array(type) if carried else None
    step = -1 if reverse else 1
    with code.tasks() as task, code.loop(task * each, (task * each + each).at_most(total)) as block:
        number, start = (
            (block % count, block // count * length) if sums else (block.like(0), block * length)
        )
        held = (length - number * rows).at_most(rows)
        first = start + number * rows + (held - 1 if reverse else 0)
        with _tiles(width, lanes) as column:
            nothing = code.constant(type.times(lanes), -0.0)  # adding it keeps a zero's sign
            carry, running = Variable(nothing), Variable(nothing)
            if sums:
                with code.when((number + -step).within(number.like(0), count)):
                    carry.set(sums.at((block + -step) * width + column).load(lanes))
            with code.loop(0, held) as row:
                at = (first + row * step) * width + column
                running.set(running.get() + x.at(at).load(lanes))
                out.at(at).store(carry.get() + running.get())
    return code

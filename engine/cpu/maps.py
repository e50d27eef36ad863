"""Runs fused loops.

A block is the unit of sums and of guards: each has its own partial sums, and a block in which a
guard fails is done again by the careful version of the kernel, which is compiled only then.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from argand.engine.cpu import moving
from argand.engine.cpu.jit import VECTOR_BITS, MachineCode
from argand.engine.cpu.launch import Launcher, compiled, tasks_for
from argand.engine.cpu.map_code import BLOCK, map_code, total_code
from argand.engine.cpu.map_operands import Variant, summed_in
from argand.engine.cpu.streaming import STREAMED_BYTES, is_scattered
from argand.engine.cpu.strided import Rows
from argand.engine.ir.backend import Launch
from argand.engine.ir.instructions import (
    Buffer,
    Instructions,
)
from argand.engine.ir.kernel import Apply, Kernel, Load, Store
from argand.engine.ir.layout import Layout
from argand.engine.patterns.index import Index, is_onto
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import BOOL
from argand.engine.runtime.symbols import most
from argand.engine.scalar import FUNCTIONS
from argand.engine.scalar.casts import storage

CACHED_LOOP_BYTES = 1 << 24  # a loop that moves fewer leaves its results in the last cache
LONG = 1 << 15  # elements; the arrays of a shorter loop are likely in the cache
STAGED_SIZE, STAGED_COST = 256, 5  # of a loop, and of its dearest step
UNROLLED_SIZE, UNROLLED_COST = 1 << 14, 80  # where it repays the longer compile


def prepare_map(
    kernel: Kernel, size: int, indices: Sequence[Index], layouts: Sequence[Layout] = ()
) -> Launch:
    varying = [v for v in kernel.values if not (isinstance(v, Load) and v.access == "uniform")]
    narrowest = 4 if indices or layouts else 1  # bytes
    lanes = VECTOR_BITS // (
        8 * max([narrowest, *(storage(value.dtype).itemsize for value in varying)])
    )
    blocks = most(1, size // BLOCK)
    costs = [FUNCTIONS[v.function].cost if isinstance(v, Apply) else 4 for v in kernel.values]
    work = size * 2 * (sum(costs) + 4 * len(kernel.stores))
    unrolled = size >= UNROLLED_SIZE and sum(costs) < UNROLLED_COST and not layouts
    # Two vectors at once hide each other's latency, where there are registers for them.
    if unrolled and VECTOR_BITS == 512 and not indices:
        lanes *= 2
    lanes = lanes if size >= lanes else 1

    staged = size >= STAGED_SIZE and max(costs) >= STAGED_COST

    bound = [index.on(HOST) for index in indices]
    streamed, windowed, gapped, sums = [], [], [], []
    moved = size * sum(x.dtype.itemsize for x in _whole_arrays(kernel))
    for at, store in enumerate(kernel.stores):
        if store.access == "sum":
            sums.append((at, summed_in(store.dtype)))
        elif store.access == "each":
            if size * store.dtype.itemsize >= STREAMED_BYTES and moved >= CACHED_LOOP_BYTES:
                streamed.append(at)
        else:
            index = indices[store.via]
            is_large = index.bound * store.dtype.itemsize >= STREAMED_BYTES
            if has_gaps := not is_onto(HOST, index):
                gapped.append(at)
            if is_large and index.spread and store.dtype.itemsize == 16 and VECTOR_BITS < 512:
                streamed.append(at)  # one element after the other, which then fill whole lines
            elif (is_large or has_gaps) and (windows := _windows(HOST, index, blocks)):
                windowed.append(at)
                bound.append(windows.on(HOST).astype(np.int64))
                if is_large:
                    streamed.append(at)

    gathers = {load.via: load.dtype.itemsize for load in kernel.loads if load.access == "gather"}
    scattered = tuple(via for via, nbytes in gathers.items() if is_scattered(indices[via], nbytes))
    spread = tuple(via for via, index in enumerate(indices) if index.spread)
    spread = spread if VECTOR_BITS == 512 and lanes > 1 else ()

    rows = tuple(Rows.of(layout, lanes) for layout in layouts)

    def code(careful: bool) -> MachineCode:
        variant = Variant(
            lanes,
            careful,
            staged and not careful,
            size >= LONG,
            unrolled and not careful,
            tuple(streamed),
            tuple(windowed),
            tuple(at for at in gapped if at in windowed),
            scattered,
            spread,
            rows,
        )
        return compiled(map_code, kernel, variant)

    each = -(-blocks // tasks_for(blocks, work))
    numbers = [number for layout in layouts for number in layout.numbers]
    quick = Launcher(code(False), -(-blocks // each), work, size, blocks, each, *numbers, *bound)

    def launch(*buffers: Buffer) -> Iterator[Instructions]:
        args = list(buffers)
        yield [moving.clear(buffers[at]) for at in gapped if at not in windowed]
        for at, dtype in sums:
            if blocks > 1 or dtype != buffers[at].dtype:
                args[at] = Buffer(blocks, dtype)
        if quick.function.may_fail:
            yield quick(*args, Buffer(blocks, BOOL), careful=functools.partial(code, True))
        else:
            yield quick(*args)
        for at, _ in sums:
            if args[at] is not buffers[at]:
                total = compiled(total_code, buffers[at].dtype)
                yield Launcher(total, 1, 64 * blocks, blocks)(buffers[at], args[at])

    return launch


def _whole_arrays(kernel: Kernel) -> list[Load | Store]:
    """Those with about an element for each of the loop's."""
    loads = [x for x in kernel.loads if x.access in ("each", "gather")]
    return [*loads, *(x for x in kernel.stores if x.access != "sum")]


@plan
def _windows(device: Device, index: Index, blocks: int) -> Index | tuple[()]:
    """Cuts a scatter's output into one stretch for each block, if their targets don't mingle."""
    positions, starts = index.on(device), np.arange(blocks) * BLOCK
    ends = np.maximum.accumulate(np.maximum.reduceat(positions, starts)).astype(np.int64) + 1
    lowest = np.minimum.reduceat(positions.view(f"u{positions.itemsize}"), starts)  # not ABSENT
    if (lowest[1:] < ends[:-1]).any():
        return ()
    return Index(device, np.concatenate([[0], ends[:-1], [index.bound]]), index.bound + 1)

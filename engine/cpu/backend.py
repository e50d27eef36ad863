"""The CPU back end: binds each kernel to its plans and shares it out by work, not by rows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from argand.engine.cpu import fast_plans, folds, moving
from argand.engine.cpu.jit import PROCESSOR, MachineCode
from argand.engine.cpu.launch import Launcher, by_rows, compiled, tasks_for
from argand.engine.cpu.layout_code import PLACED_PER_TASK, add_at_code, place_code
from argand.engine.cpu.maps import prepare_map
from argand.engine.cpu.sparse_code import (
    DOT_VECTORS,
    Tiling,
    gather_code,
    sddmm_code,
    segments_code,
    stripes_code,
)
from argand.engine.cpu.spgemm_code import spgemm_code
from argand.engine.cpu.streaming import CACHED_BYTES, STREAMED_BYTES, is_scattered
from argand.engine.cpu.sums import Conjugate
from argand.engine.cpu.tape import CpuTape, threads_for
from argand.engine.cpu.thin_products import thin_product
from argand.engine.ir.backend import Backend, Launch
from argand.engine.ir.folds import Blocks, Search, even_runs
from argand.engine.ir.instructions import (
    Buffer,
    Checkpoint,
    Instructions,
)
from argand.engine.ir.kernel import Apply, Kernel, Load, Store
from argand.engine.ir.layout import Layout
from argand.engine.ir.tape import Tape, unchecked
from argand.engine.patterns.index import Index, Rows, Runs, compose, grouping, histogram
from argand.engine.patterns.products import Product, split_segments, terms_before
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import DType, HostArray, is_complex
from argand.engine.runtime.symbols import pinned
from argand.engine.runtime.threads import POOL

STRETCH = 256  # entries whose rows are looked at together
LONGEST_SUM = 256  # terms added one after the other
LIGHT_TERMS = 32  # for each entry of a product's left factor
ENTRIES_PER_COPIED_ROW = 3  # at least, or clearing and adding the copies would cost too much
ENTRIES_PER_COPY = 1 << 17
SCATTER_WORK = 32  # for each entry
FEW_COPIES = 8  # that one fused loop adds up
PLAIN: Conjugate = (False, False)


class CpuBackend(Backend):
    name, device = "cpu", HOST
    description = f"CPU ({PROCESSOR})"

    def __init__(self) -> None:
        HOST.accelerator = fast_plans

    def tape(
        self,
        instructions: Instructions,
        given: Sequence[Buffer] = (),
        results: Sequence[Buffer] = (),
        checkpoint: Checkpoint = unchecked,
        alone: bool = False,
    ) -> Tape:
        return CpuTape(instructions, given, results, checkpoint, alone)

    def copy(self, target: Buffer, source: Buffer) -> Instructions:
        return moving.copy(target, source)

    def clear(self, target: Buffer) -> Instructions:
        return moving.clear(target)

    def map(
        self, kernel: Kernel, size: int, indices: Sequence[Index], layouts: Sequence[Layout] = ()
    ) -> Launch:
        return prepare_map(kernel, size, indices, layouts)

    def place(self, layout: Layout, dtype: DType, add: bool) -> Launch:
        size, function = math.prod(layout.shape), compiled(place_code, dtype, layout.type, add)
        return Launcher(
            function, -(-size // PLACED_PER_TASK), 3 * size * dtype.itemsize, size, *layout.numbers
        )

    def add_at(self, target: tuple[int, int, int], slices: int, dtype: DType) -> Launch:
        outer, length, inner = target
        compensated = slices > LONGEST_SUM and dtype.kind in "fc"
        work = outer * (length + 2 * slices) * (inner * dtype.itemsize + 8)
        function = compiled(add_at_code, dtype, compensated)
        launcher = Launcher(function, threads_for(outer * length, work), work, *target, slices)
        if not compensated:
            return launcher
        return lambda out, *inputs: launcher(out, *inputs, Buffer(out.size, dtype))

    def gather(self, index: Index, width: int, dtype: DType) -> Launch:
        nbytes = width * dtype.itemsize
        function = compiled(
            gather_code, nbytes if nbytes <= 256 else None, index.dtype, index.partial
        )
        return _by_entries(function, index.size, 2 * nbytes, nbytes, index.on(HOST))

    def segment_sum(self, index: Index, width: int, dtype: DType) -> Launch:
        return _segments(index, None, width, dtype, PLAIN)

    def peaks(
        self, offsets: Index, order: Index | None, width: int, dtype: DType, search: Search
    ) -> Launch:
        return folds.peaks(offsets, order, width, dtype, search)

    def running_sums(self, blocks: Blocks, dtype: DType) -> Launch:
        return folds.running_sums(blocks, dtype)

    def spmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: Conjugate
    ) -> Launch:
        return _segments(rows, cols, width, dtype, conjugate)

    def sddmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: Conjugate
    ) -> Launch:
        tiling, scalars = Tiling.of(width, dtype, most=DOT_VECTORS), width * (1 + is_complex(dtype))
        cached = (rows.bound + cols.bound) * width * dtype.itemsize < 2 * CACHED_BYTES
        ahead = (
            (False, False) if cached else (not isinstance(rows, Runs), not isinstance(cols, Runs))
        )
        function = compiled(sddmm_code, dtype, tiling, rows.dtype, cols.dtype, conjugate, ahead)
        nbytes = 2 * width * dtype.itemsize
        return _by_entries(function, rows.size, nbytes, scalars, rows.on(HOST), cols.on(HOST))

    def thin_product(
        self, shape: tuple[int, ...], inner: int, flipped: tuple[bool, bool], dtype: DType
    ) -> Launch | None:
        return thin_product(self, shape, inner, flipped, dtype)

    def spgemm(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        return _spgemm(product, dtype, "c", conjugate)

    def spgemm_left(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        return _spgemm(product, dtype, "a", conjugate)

    def spgemm_right(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        """With few terms for each entry, transposing would cost more than the product."""
        inner = product.a.cols
        is_light = _terms_before_rows(HOST, product)[-1] <= LIGHT_TERMS * inner.size
        if is_light and _stripes(HOST, inner, POOL.size).size:
            return _spgemm(product, dtype, "b", conjugate)
        return super().spgemm_right(product, dtype, conjugate)


def _by_entries(function: MachineCode, size: int, nbytes: int, *bound: int | HostArray) -> Launcher:
    each = -(-size // tasks_for(size, size * nbytes))
    return Launcher(function, -(-size // each), size * nbytes, size, each, *bound)


@plan
def _stripes(device: Device, rows: Index, threads: int) -> HostArray:
    """Stripes of rows, and the entries that reach each. None if a sum would be too long.

    Each sum is added up in the order of its entries, however the stripes are cut.
    """
    device.budget.require(16 * rows.bound + 8 * rows.size, f"summing into {rows.bound:,} rows")
    positions = rows.on(device)
    counts = histogram(device, positions, rows.bound)
    if counts.max() > LONGEST_SUM:
        return np.empty((0, 4), np.int64)
    before, starts = np.cumsum(counts), np.arange(0, rows.size, STRETCH)
    lowest, highest = (f.reduceat(positions, starts) for f in (np.minimum, np.maximum))
    # Many stripes if each has few entries to pass over, as in a banded matrix; else few.
    most = tasks_for(min(len(starts), 16 * threads), SCATTER_WORK * rows.size)
    for count in (most, min(most, threads, 8)):
        inner = np.searchsorted(before, np.arange(1, count) * (rows.size // count))
        edges = np.concatenate([[0], inner, [rows.bound]])
        touches = (lowest < edges[1:, None]) & (highest >= edges[:-1, None])
        first, end = touches.argmax(axis=1), len(starts) - touches[:, ::-1].argmax(axis=1)
        if (end - first).sum() < 1.3 * len(starts):
            break
    entries = np.minimum(np.array([first, end]) * STRETCH, rows.size)
    return np.stack([edges[:-1], edges[1:], *entries], axis=1, dtype=np.int64)


def _is_unsorted(rows: Index) -> bool:
    return not (isinstance(rows, Runs) or rows.partial) and _ever_falls(HOST, rows)


@plan
def _ever_falls(device: Device, rows: Index) -> bool:
    positions = rows.on(device)
    return bool((positions[1:] < positions[:-1]).any())


@plan
def _copies(device: Device, rows: Index) -> int:
    """Of the output, each for an equal share of the entries. 0 if their sums would be too long.

    Copies serve entries so scattered that every stripe would pass over them all, and they cut long
    sums short. They shape the sums, so they must not depend on the threads.
    """
    device.budget.require(16 * rows.bound + 16 * rows.size, f"summing into {rows.bound:,} rows")
    positions, starts = rows.on(device), np.arange(0, rows.size, 16 * STRETCH)
    most = rows.size // (ENTRIES_PER_COPIED_ROW * rows.bound)
    longest = int(histogram(device, positions, rows.bound).max())
    if longest <= LONGEST_SUM:
        reach = np.maximum.reduceat(positions, starts) - np.minimum.reduceat(positions, starts)
        is_banded = reach.mean() < rows.bound / 4
        return 1 if is_banded else max(1, min(most, rows.size // ENTRIES_PER_COPY, FEW_COPIES))
    copies = -(-2 * longest // LONGEST_SUM)  # with room for uneven shares
    if copies > most:
        return 0
    slots = np.repeat(np.arange(copies) * rows.bound, np.diff(_shares(rows, copies))) + positions
    return copies if np.bincount(slots).max() <= LONGEST_SUM else 0


def _shares(rows: Index, copies: int) -> HostArray:
    return np.arange(copies + 1) * rows.size // copies


@plan
def _copied_stripes(device: Device, rows: Index, copies: int) -> HostArray:
    """As stripes that each have all the rows, and a share of the entries."""
    cuts = _shares(rows, copies)
    return np.stack(np.broadcast_arrays(0, rows.bound, cuts[:-1], cuts[1:]), axis=1)


def _scattered_sums(rows: Index, cols: Index | None, dtype: DType, conjugate: Conjugate) -> Launch:
    copies = pinned(_copies(HOST, rows))
    tasks = _copied_stripes(HOST, rows, copies) if copies > 1 else _stripes(HOST, rows, POOL.size)
    far = is_scattered(rows, dtype.itemsize), is_scattered(cols, dtype.itemsize)
    types = dtype, rows.dtype, cols and cols.dtype
    function = compiled(stripes_code, *types, conjugate, far, copies > 1)
    indices = [index.on(HOST) for index in (rows, cols) if index]
    launcher = Launcher(function, tasks.shape[0], SCATTER_WORK * rows.size, tasks, *indices)

    def launch(out: Buffer, *inputs: Buffer) -> Iterator[Instructions]:
        yield launcher(sums := Buffer(copies * out.size, dtype), *inputs)
        if copies > FEW_COPIES:
            every = even_runs(HOST, 1, copies, copies)
            yield _segments(every, None, out.size, dtype, PLAIN)(out, sums)
        else:
            parts = [sums.part(number * out.size, out.size) for number in range(copies)]
            yield prepare_map(_adding(copies, dtype), out.size, [])(out, *parts)

    return launch if copies > 1 else launcher


def _adding(count: int, dtype: DType) -> Kernel:
    values: list[Load | Apply] = [Load(dtype, "each", 0)]
    for number in range(1, count):
        values += [Load(dtype, "each", number), Apply(dtype, "add", (len(values) - 1, len(values)))]
    return Kernel(tuple(values), (Store(dtype, "each", len(values) - 1),), (), count)


def _segments(
    rows: Index, cols: Index | None, width: int, dtype: DType, conjugate: Conjugate
) -> Launch:
    if width == 1 and _is_unsorted(rows) and _copies(HOST, rows):
        return _scattered_sums(rows, cols, dtype, conjugate)
    offsets, order = grouping(HOST, rows)
    cols = compose(HOST, cols, order) if cols and order else cols
    scalars, passes = width * (1 + is_complex(dtype)), []
    for offsets in split_segments(HOST, offsets, LONGEST_SUM):  # noqa: B020
        size = (offsets.size - 1) * width
        tiling = Tiling.of(width, dtype, streamed=size * dtype.itemsize >= STREAMED_BYTES)
        types = (index and index.dtype for index in (offsets, order, cols))
        scattered = is_scattered(cols or order, width * dtype.itemsize)
        cached = rows.size * width * dtype.itemsize < CACHED_BYTES and not scattered
        function = compiled(segments_code, dtype, tiling, *types, conjugate, cached, scattered)
        nbytes = 16 + width * dtype.itemsize
        launcher = by_rows(function, offsets.on(HOST), nbytes, scalars, offsets, order, cols)
        passes.append((launcher, size))
        order, cols, conjugate = None, None, PLAIN
    *early, (last, _) = passes

    def launch(out: Buffer, *inputs: Buffer) -> Iterator[Instructions]:
        for launcher, size in early:
            yield launcher(sums := Buffer(size, dtype), *inputs)
            inputs = (sums,)
        if tiling.alignment and out.offset % tiling.alignment:
            yield last(aligned := Buffer(out.size, dtype), *inputs)
            yield moving.copy(out, aligned)
        else:
            yield last(out, *inputs)

    return launch


@plan
def _terms_before_rows(device: Device, product: Product) -> HostArray:
    """An entry of A counts as one more term."""
    offsets = product.a.offsets.on(device)
    before: HostArray = terms_before(device, product.a, product.b).take(offsets) + offsets
    return before


@plan
def _stripes_by_rows(device: Device, a: Rows, threads: int) -> HostArray:
    """Stripes of A's columns, and the rows that reach each."""
    stripes, offsets = _stripes(device, a.cols, threads).copy(), a.offsets.on(device)
    stripes[:, 2] = np.searchsorted(offsets, stripes[:, 2].astype(offsets.dtype), "right") - 1
    stripes[:, 3] = np.searchsorted(offsets, stripes[:, 3].astype(offsets.dtype))
    return stripes


def _spgemm(product: Product, dtype: DType, target: str, conjugate: Conjugate) -> Launch:
    a, b, c = product
    indices, terms = (*a, *b, *c), _terms_before_rows(HOST, product)
    summed_along = {"c": a, "a": b}.get(target) if dtype.kind in "fc" else None
    compensated = bool(summed_along and summed_along.offsets.longest_step > LONGEST_SUM)
    scattered = is_scattered(a.cols, b.cols.size * dtype.itemsize // a.cols.bound + 1)
    types = tuple(index.dtype for index in indices)
    function = compiled(spgemm_code, dtype, types, target, conjugate, compensated, scattered)
    row = c.cols.bound * (1 + compensated)
    scalars = row * (1 + is_complex(dtype))
    if target == "b":
        tasks = _stripes_by_rows(HOST, a, POOL.size)
        arrays = [index.on(HOST) for index in indices]
        launcher = Launcher(function, tasks.shape[0], 32 * terms.item(-1), scalars, tasks, *arrays)
    else:
        launcher = by_rows(function, terms, 32, scalars, *indices)
    return lambda *buffers: launcher(*buffers, Buffer(launcher.threads * row, dtype))

"""Runs segment sums, and products of a sparse matrix with a dense one."""

from collections.abc import Iterator

from argand.engine.cpu import moving
from argand.engine.cpu.launch import by_rows, compiled
from argand.engine.cpu.maps import prepare_map
from argand.engine.cpu.sparse_code import (
    DOT_VECTORS,
    Dots,
    Tiling,
    segments_code,
)
from argand.engine.cpu.streaming import CACHED_BYTES, STREAMED_BYTES, is_scattered
from argand.engine.cpu.stripe_code import runs_code, stripes_code
from argand.engine.cpu.stripes import (
    FEW_COPIES,
    LONGEST_SUM,
    SCATTER_WORK,
    copied_stripes,
    count_copies,
    in_phases,
    lie_apart,
    stripes,
    stripes_by_rows,
)
from argand.engine.cpu.sums import Conjugate
from argand.engine.ir.backend import Launch
from argand.engine.ir.folds import even_runs
from argand.engine.ir.instructions import (
    Buffer,
    Instructions,
)
from argand.engine.ir.kernel import Apply, Kernel, Load, Store
from argand.engine.patterns.index import Index, Rows, Runs, compose, grouping
from argand.engine.patterns.products import split_segments
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import DType, is_complex
from argand.engine.runtime.symbols import pinned
from argand.engine.runtime.threads import POOL

PLAIN: Conjugate = (False, False)


def prepare_segments(
    rows: Index,
    cols: Index | None,
    width: int,
    dtype: DType,
    conjugate: Conjugate,
    dotted: Conjugate | None = None,
) -> Launch:
    """(out, [values], x), and then (dots, v) if it is told how those are `dotted`."""
    is_streamed = dtype.itemsize == 16 and rows.size * 16 >= STREAMED_BYTES
    dots = dotted and Dots(dotted, Tiling.of(width, dtype, most=DOT_VECTORS), is_streamed)
    if width == 1 and _is_unsorted(rows) and count_copies(HOST, rows):
        return _scattered_sums(rows, cols, dtype, conjugate, dots)
    offsets, order = grouping(HOST, rows)
    cols = compose(HOST, cols, order) if cols and order else cols
    scalars, passes = width * (1 + is_complex(dtype)), []
    for offsets in split_segments(HOST, offsets, LONGEST_SUM):  # noqa: B020
        size = (offsets.size - 1) * width
        tiling = Tiling.of(width, dtype, streamed=size * dtype.itemsize >= STREAMED_BYTES)
        types = (index and index.dtype for index in (offsets, order, cols))
        scattered = is_scattered(cols or order, width * dtype.itemsize)
        cached = rows.size * width * dtype.itemsize < CACHED_BYTES and not scattered
        function = compiled(
            segments_code, dtype, tiling, *types, conjugate, cached, scattered, dots
        )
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


def can_give_dots(rows: Index, cols: Index, width: int) -> bool:
    """Whether each entry is met just once, by a task that knows its row."""
    if width > 1:
        return grouping(HOST, rows).offsets.longest_step <= LONGEST_SUM
    copies = _is_unsorted(rows) and count_copies(HOST, rows)
    return copies > 1 or bool(_runs_to_follow(rows, cols, copies))


def _runs_to_follow(rows: Index, cols: Index | None, copies: int) -> Index | None:
    """The offsets of the runs of equal cols, if stripes can go by those."""
    if isinstance(cols, Runs) and copies == 1 and lie_apart(HOST, rows, POOL.size):
        return cols.offsets
    return None


def _is_unsorted(rows: Index) -> bool:
    return not (isinstance(rows, Runs) or rows.partial) and _ever_falls(HOST, rows)


@plan
def _ever_falls(device: Device, rows: Index) -> bool:
    positions = rows.on(device)
    return bool((positions[1:] < positions[:-1]).any())


def _scattered_sums(
    rows: Index, cols: Index | None, dtype: DType, conjugate: Conjugate, dots: Dots | None
) -> Launch:
    copies = pinned(count_copies(HOST, rows))
    far = is_scattered(rows, dtype.itemsize), is_scattered(cols, dtype.itemsize)
    if offsets := _runs_to_follow(rows, cols, copies):
        cols = offsets
        tasks = stripes_by_rows(HOST, Rows(cols, rows), POOL.size)
        function = compiled(runs_code, dtype, rows.dtype, cols.dtype, conjugate, far[0], dots)
    else:
        tasks = copied_stripes(HOST, rows, copies) if copies > 1 else stripes(HOST, rows, POOL.size)
        types = dtype, rows.dtype, cols and cols.dtype
        function = compiled(stripes_code, *types, conjugate, far, dots, copies > 1)
    indices = [index.on(HOST) for index in (rows, cols) if index]
    phases = in_phases(function, tasks, SCATTER_WORK * rows.size, *indices)

    def add_up(*buffers: Buffer) -> Instructions:
        return [phase(*buffers) for phase in phases]

    def launch(out: Buffer, *inputs: Buffer) -> Iterator[Instructions]:
        yield add_up(sums := Buffer(copies * out.size, dtype), *inputs)
        if copies > FEW_COPIES:
            every = even_runs(HOST, 1, copies, copies)
            yield prepare_segments(every, None, out.size, dtype, PLAIN)(out, sums)
        else:
            parts = [sums.part(number * out.size, out.size) for number in range(copies)]
            yield prepare_map(_adding(copies, dtype), out.size, [])(out, *parts)

    return launch if copies > 1 else add_up


def _adding(count: int, dtype: DType) -> Kernel:
    values: list[Load | Apply] = [Load(dtype, "each", 0)]
    for number in range(1, count):
        values += [Load(dtype, "each", number), Apply(dtype, "add", (len(values) - 1, len(values)))]
    return Kernel(tuple(values), (Store(dtype, "each", len(values) - 1),), (), count)

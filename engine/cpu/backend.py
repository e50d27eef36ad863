"""The CPU back end: binds each kernel to its plans and shares it out by work, not by rows."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from argand.engine.backend import Backend, Launch
from argand.engine.cpu.assembler import Code
from argand.engine.cpu.jit import PROCESSOR, Function
from argand.engine.cpu.launch import Launcher
from argand.engine.cpu.maps import prepare_map
from argand.engine.cpu.sparse_code import (
    ENTRIES_PER_TASK,
    Conjugate,
    Tiling,
    gather_code,
    sddmm_code,
    segments_code,
    spgemm_code,
)
from argand.engine.device import HOST
from argand.engine.dtypes import FLOAT64, DType, HostArray, is_complex
from argand.engine.index import Index, compose, grouping
from argand.engine.kernel import Kernel
from argand.engine.products import Product, split_segments
from argand.engine.threads import POOL

LONGEST_SUM = 256  # terms added one after the other
TASK_BYTES = 1 << 18
PLAIN: Conjugate = (False, False)


class CpuBackend(Backend):
    name, device = "cpu", HOST
    description = f"CPU ({PROCESSOR})"

    def map(self, kernel: Kernel, size: int, indices: Sequence[Index]) -> Launch:
        return prepare_map(kernel, size, indices)

    def gather(self, index: Index, width: int, dtype: DType) -> Launch:
        nbytes = width * dtype.itemsize
        function = _compiled(
            gather_code, nbytes if nbytes <= 256 else None, index.dtype, index.partial
        )
        return _by_entries(function, index.size, 2 * nbytes, nbytes, index.on(HOST))

    def segment_sum(self, index: Index, width: int, dtype: DType) -> Launch:
        return _segments(index, None, width, dtype, PLAIN)

    def spmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: Conjugate
    ) -> Launch:
        return _segments(rows, cols, width, dtype, conjugate)

    def sddmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: Conjugate
    ) -> Launch:
        tiling, scalars = Tiling.of(width, dtype), width * (1 + is_complex(dtype))
        function = _compiled(sddmm_code, dtype, tiling, rows.dtype, cols.dtype, conjugate)
        nbytes = 2 * width * dtype.itemsize
        return _by_entries(function, rows.size, nbytes, scalars, rows.on(HOST), cols.on(HOST))

    def spgemm(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        return _spgemm(product, dtype, False, conjugate)

    def spgemm_left(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        return _spgemm(product, dtype, True, conjugate)


def _compiled(write: Callable[..., Code], *settings: Hashable) -> Function:
    # NumPy's types compare equal to None as float64 does, so their reprs make the key.
    return HOST.cache.get((write, repr(settings)), lambda: Function(write(*settings)))


def _by_entries(function: Function, size: int, nbytes: int, *bound: int | HostArray) -> Launcher:
    return Launcher(function, -(-size // ENTRIES_PER_TASK), size * nbytes, size, *bound)


def _by_rows(
    function: Function, terms: HostArray, nbytes: int, scalar: int, *indices: Index | None
) -> Launcher:
    """`terms` counts those before each row, and each moves `nbytes`."""
    work = terms + np.arange(len(terms))
    tasks = int(min(work[-1] * nbytes // TASK_BYTES + 1, len(terms) - 1))
    boundaries = np.searchsorted(work, np.arange(tasks + 1) * (work[-1] / tasks)).astype(np.int64)
    boundaries[-1] = len(terms) - 1
    arrays = [index.on(HOST) for index in indices if index]
    return Launcher(function, tasks, int(work[-1]) * nbytes, scalar, boundaries, *arrays)


def _segments(
    rows: Index, cols: Index | None, width: int, dtype: DType, conjugate: Conjugate
) -> Launch:
    offsets, order = grouping(HOST, rows)
    cols = compose(HOST, cols, order) if cols and order else cols
    tiling, scalars = Tiling.of(width, dtype), width * (1 + is_complex(dtype))
    passes = []
    for offsets in split_segments(HOST, offsets, LONGEST_SUM):  # noqa: B020
        types = (index and index.dtype for index in (offsets, order, cols))
        function = _compiled(segments_code, dtype, tiling, *types, conjugate)
        nbytes = 16 + width * dtype.itemsize
        launcher = _by_rows(function, offsets.on(HOST), nbytes, scalars, offsets, order, cols)
        passes.append((launcher, (offsets.size - 1) * width))
        order, cols, conjugate = None, None, PLAIN
    *early, (last, _) = passes

    def launch(out: HostArray, *inputs: HostArray) -> None:
        for launcher, size in early:
            sums = HOST.empty(size, dtype)
            launcher(sums, *inputs)
            inputs = (sums,)
        last(out, *inputs)

    return launch if early else last


def _spgemm(product: Product, dtype: DType, onto_left: bool, conjugate: Conjugate) -> Launch:
    a, b, c = product
    indices = (*a, *b, *c)
    function = _compiled(spgemm_code, dtype, tuple(x.dtype for x in indices), onto_left, conjugate)
    terms = np.append(0, np.cumsum(np.diff(b.offsets.on(HOST)).take(a.cols.on(HOST)) + 1))
    launcher = _by_rows(function, terms.take(a.offsets.on(HOST)), 32, c.cols.bound, *indices)
    launcher.threads = min(launcher.threads, POOL.size)
    scratch = launcher.threads * c.cols.bound * (1 + is_complex(dtype))
    return lambda *arrays: launcher(*arrays, HOST.empty(scratch, FLOAT64))

"""The CPU back end: binds each kernel to its plans and shares it out by work, not by rows."""

import math
from collections.abc import Sequence

from argand.engine.cpu import fast_plans, folds, moving
from argand.engine.cpu.jit import PROCESSOR, MachineCode
from argand.engine.cpu.joining import join_products
from argand.engine.cpu.launch import Launcher, compiled, tasks_for
from argand.engine.cpu.layout_code import PLACED_PER_TASK, add_at_code, place_code
from argand.engine.cpu.maps import prepare_map
from argand.engine.cpu.segments import PLAIN, prepare_segments
from argand.engine.cpu.sparse_code import (
    DOT_VECTORS,
    Tiling,
    gather_code,
    sddmm_code,
)
from argand.engine.cpu.spgemm import adds_up_in_stripes, prepare_spgemm
from argand.engine.cpu.streaming import CACHED_BYTES
from argand.engine.cpu.stripes import (
    LONGEST_SUM,
)
from argand.engine.cpu.sums import Conjugate
from argand.engine.cpu.tape import CpuTape, threads_for
from argand.engine.cpu.thin_products import thin_product
from argand.engine.ir.backend import Backend, Launch
from argand.engine.ir.folds import Blocks, Search
from argand.engine.ir.instructions import (
    Buffer,
    Checkpoint,
    Instructions,
)
from argand.engine.ir.kernel import Kernel
from argand.engine.ir.layout import Layout
from argand.engine.ir.node import Node
from argand.engine.ir.tape import Tape, unchecked
from argand.engine.patterns.index import Index
from argand.engine.patterns.products import Product
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import DType, HostArray, is_complex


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

    def specialise(self, outputs: Sequence[Node], order: list[Node]) -> Sequence[Node]:
        return join_products(outputs, order)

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
        return prepare_segments(index, None, width, dtype, PLAIN)

    def peaks(
        self, offsets: Index, order: Index | None, width: int, dtype: DType, search: Search
    ) -> Launch:
        return folds.peaks(offsets, order, width, dtype, search)

    def running_sums(self, blocks: Blocks, dtype: DType) -> Launch:
        return folds.running_sums(blocks, dtype)

    def spmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: Conjugate
    ) -> Launch:
        return prepare_segments(rows, cols, width, dtype, conjugate)

    def sddmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: Conjugate
    ) -> Launch:
        tiling, scalars = Tiling.of(width, dtype, most=DOT_VECTORS), width * (1 + is_complex(dtype))
        cached = (rows.bound + cols.bound) * width * dtype.itemsize < 2 * CACHED_BYTES
        function = compiled(sddmm_code, dtype, tiling, rows.dtype, cols.dtype, conjugate, cached)
        nbytes = 2 * width * dtype.itemsize
        return _by_entries(function, rows.size, nbytes, scalars, rows.on(HOST), cols.on(HOST))

    def thin_product(
        self, shape: tuple[int, ...], inner: int, flipped: tuple[bool, bool], dtype: DType
    ) -> Launch | None:
        return thin_product(self, shape, inner, flipped, dtype)

    def spgemm(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        return prepare_spgemm(product, dtype, "c", conjugate)

    def spgemm_left(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        return prepare_spgemm(product, dtype, "a", conjugate)

    def spgemm_right(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        if adds_up_in_stripes(product):
            return prepare_spgemm(product, dtype, "b", conjugate)
        return super().spgemm_right(product, dtype, conjugate)


def _by_entries(function: MachineCode, size: int, nbytes: int, *bound: int | HostArray) -> Launcher:
    each = -(-size // tasks_for(size, size * nbytes))
    return Launcher(function, -(-size // each), size * nbytes, size, each, *bound)

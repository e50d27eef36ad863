"""The GPU back end: binds each kernel to its plans."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from argand.engine.gpu import dense, folds, scattered
from argand.engine.gpu.compiler import fixed_width, from_file, lanes_for, summed, threads_for, wide
from argand.engine.gpu.copying import copy
from argand.engine.gpu.device import GpuDevice
from argand.engine.gpu.layouts import prepare_add_at, prepare_place
from argand.engine.gpu.maps import prepare_map
from argand.engine.gpu.products import is_listed, prepare_listed, prepare_searched
from argand.engine.gpu.segments import Terms, prepare_sums
from argand.engine.gpu.tape import GpuTape
from argand.engine.ir.backend import Backend, Launch
from argand.engine.ir.folds import Blocks, Search
from argand.engine.ir.instructions import Buffer, Checkpoint, Instructions, one_by_one
from argand.engine.ir.kernel import Kernel
from argand.engine.ir.layout import Layout
from argand.engine.ir.tape import Tape, unchecked
from argand.engine.patterns.index import Index, compose, grouping
from argand.engine.patterns.products import Product
from argand.engine.runtime.dtypes import DType
from argand.engine.runtime.symbols import is_recording, recorded

if TYPE_CHECKING:
    from argand.engine.solvers.lanes.schedule import Schedule
    from argand.engine.solvers.matrix import Factors, Matrix

Conjugate: TypeAlias = tuple[bool, bool]

GATHER_BATCH = 4  # elements that a thread moves
SAMPLED_BATCH = 4  # columns that a thread multiplies at once


class GpuBackend(Backend):
    name = "gpu"
    device: GpuDevice

    def __init__(self, cupy: Any) -> None:
        self.device = GpuDevice(cupy)
        self.description = f"GPU ({self.device.name})"

    def tape(
        self,
        instructions: Instructions,
        given: Sequence[Buffer] = (),
        results: Sequence[Buffer] = (),
        checkpoint: Checkpoint = unchecked,
        alone: bool = False,
    ) -> Tape:
        if is_recording():  # each tape has graphs of its own, so a replay lays it out again
            return recorded(GpuTape)(self.device, [*one_by_one(instructions)], given, results)
        return GpuTape(self.device, instructions, given, results, checkpoint)

    def copy(self, target: Buffer, source: Buffer) -> Instructions:
        return copy(self.device, target, source)

    def clear(self, target: Buffer) -> Instructions:
        return copy(self.device, target, None)

    def row_store(self) -> Launch:
        return lambda stack, row, number: copy(self.device, stack, row, number)

    def map(
        self, kernel: Kernel, size: int, indices: Sequence[Index], layouts: Sequence[Layout] = ()
    ) -> Launch:
        return prepare_map(self.device, kernel, size, indices, layouts)

    def place(self, layout: Layout, dtype: DType, add: bool) -> Launch:
        return prepare_place(self.device, layout, dtype, add)

    def add_at(self, target: tuple[int, int, int], slices: int, dtype: DType) -> Launch:
        return prepare_add_at(self, self.device, target, slices, dtype)

    def gather(self, index: Index, width: int, dtype: DType) -> Launch:
        function = from_file(
            self.device,
            "gather.cu",
            T=dtype,
            Position=index.dtype,
            WIDTH=fixed_width(width),
            BATCH=GATHER_BATCH,
        )
        size = index.size * width
        return function.bind(threads_for(size, GATHER_BATCH), size, width, index.on(self.device))

    def segment_sum(self, index: Index, width: int, dtype: DType) -> Launch:
        offsets, order = grouping(self.device, index)
        return prepare_sums(self.device, offsets, Terms(order), width, dtype)

    def peaks(
        self, offsets: Index, order: Index | None, width: int, dtype: DType, search: Search
    ) -> Launch:
        return folds.peaks(self.device, offsets, order, width, dtype, search)

    def running_sums(self, blocks: Blocks, dtype: DType) -> Launch:
        return folds.running_sums(self.device, blocks, dtype)

    def spmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: Conjugate
    ) -> Launch:
        offsets, order = grouping(self.device, rows)
        if order and width == 1 and scattered.is_scattered(self.device, order):
            return scattered.prepare_dealt(self.device, offsets, order, cols, dtype, conjugate)
        cols = compose(self.device, cols, order) if order else cols
        return prepare_sums(self.device, offsets, Terms(order, cols, conjugate), width, dtype)

    def sddmm(
        self, rows: Index, cols: Index, width: int, dtype: DType, conjugate: Conjugate
    ) -> Launch:
        device, lanes = self.device, lanes_for(width / SAMPLED_BATCH)
        function = from_file(
            device,
            "sampled.cu",
            T=summed(dtype),
            Sum=summed(dtype) if fixed_width(width) else wide(dtype),
            Row=rows.dtype,
            Column=cols.dtype,
            CONJUGATE_U=conjugate[0],
            CONJUGATE_V=conjugate[1],
            WIDTH=fixed_width(width),
            LANES=lanes,
            BATCH=SAMPLED_BATCH,
        )
        return function.bind(rows.size * lanes, rows.size, width, rows.on(device), cols.on(device))

    def thin_product(
        self, shape: tuple[int, ...], inner: int, flipped: tuple[bool, bool], dtype: DType
    ) -> Launch | None:
        return dense.small_product(self.device, shape, inner, flipped, dtype)

    def basis_dots(self, rows: int, size: int, width: int, dtype: DType) -> Launch:
        return dense.basis_dots(self.device, rows, size, width, dtype)

    def basis_remainder(self, rows: int, size: int, width: int, dtype: DType) -> Launch:
        return dense.basis_remainder(self.device, rows, size, width, dtype)

    def spgemm(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        if is_listed(self.device, product):
            return prepare_listed(self.device, product, "cab", dtype, conjugate)
        return prepare_searched(self.device, product, False, dtype, conjugate)

    def spgemm_left(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        if is_listed(self.device, product):
            return prepare_listed(self.device, product, "acb", dtype, conjugate)
        return prepare_searched(self.device, product, True, dtype, conjugate)

    def spgemm_right(self, product: Product, dtype: DType, conjugate: Conjugate) -> Launch:
        if is_listed(self.device, product):
            return prepare_listed(self.device, product, "bca", dtype, conjugate)
        return super().spgemm_right(product, dtype, conjugate)

    def factor(self, matrix: "Matrix") -> "Factors | None":
        from argand.engine.gpu import cudss  # the solvers are slow to import

        return cudss.factor(matrix)

    def suits_lanes(self, schedule: "Schedule", members: int) -> bool:
        from argand.engine.gpu import lanes

        return lanes.suits(schedule, members)

    def own_lanes(self, schedule: "Schedule", is_complex: bool, members: int) -> Any:
        from argand.engine.gpu import lanes

        return lanes.GpuBatch(self.device, schedule, is_complex, members)

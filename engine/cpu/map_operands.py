"""IR that reads and writes the arrays of a fused loop, a vector at a time."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, TypeAlias

import numpy as np

from argand.engine.cpu.assembler import (
    I8,
    I64,
    PTR,
    Code,
    Pointer,
    Register,
    Type,
    type_of,
)
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.spreading import load_spread, store_spread
from argand.engine.cpu.streaming import LINE, prefetch, stream
from argand.engine.cpu.strided import Rows, Strided, Walk, joined
from argand.engine.ir.kernel import Kernel, Load, trace_kernel
from argand.engine.runtime.dtypes import BOOL, FLOAT64, DType, is_complex
from argand.engine.scalar.casts import storage

InRun: TypeAlias = Callable[[Load], Register]  # gives the vector of a strided load

ELEMENTS_AHEAD = 32


class Variant(NamedTuple):
    lanes: int
    careful: bool
    staged: bool
    reads_ahead: bool
    steady: bool  # whether the middle of a block has a loop of its own, which tests nothing
    streamed: tuple[int, ...]  # the stores that go past the caches
    windowed: tuple[int, ...]  # the scatters of which each block owns a stretch
    cleared: tuple[int, ...]  # those of them that leave gaps
    scattered: tuple[int, ...]  # the indices whose elements are fetched one by one, ahead of time
    spread: tuple[int, ...]  # the indices whose elements are moved by the vector
    rows: tuple[Rows, ...]  # of each layout


def summed_in(dtype: DType) -> DType:
    return np.promote_types(dtype, FLOAT64) if dtype.kind in "fc" else dtype


def _memory(dtype: DType) -> Type:
    return I8 if dtype == BOOL else type_of(storage(dtype))


def _lane_order(kernel: Kernel, lanes: int) -> list[int]:
    """The element in each lane. AVX2 parts complex numbers quickest within halves of vectors."""
    arrays = [load.dtype for load in kernel.loads if load.access != "uniform"]
    arrays += [store.dtype for store in kernel.stores if store.access != "sum"]
    parted = sum(is_complex(dtype) and dtype.itemsize * lanes == 64 for dtype in arrays)
    if VECTOR_BITS != 256 or 2 * parted <= len(arrays):
        return list(range(lanes))
    return [quarter * lanes // 4 + at for quarter in (0, 2, 1, 3) for at in range(lanes // 4)]


class Operands:
    """Declares the kernel's arguments, in a Code of its own."""

    def __init__(self, kernel: Kernel, variant: Variant) -> None:
        self.kernel, self.loads = kernel, kernel.loads
        self.lanes, careful, self.staged, reads_ahead, self.steady = variant[:5]
        self.streamed, windowed, self.cleared, self.scattered, self.spread, rows = variant[5:]
        self.order = _lane_order(kernel, self.lanes)
        self.body = trace_kernel(kernel, careful, estimates=VECTOR_BITS == 512)
        code = self.code = Code()
        self.prefetch = prefetch if reads_ahead else lambda *_, **__: None
        self.size, self.blocks, self.each = code.integer(), code.integer(), code.integer()
        self.walks = [Walk(code, *pair) for pair in zip(kernel.layouts, rows, strict=True)]
        self.indices = [code.array(type_of(index.dtype)) for index in kernel.indices]
        self.edges = {at: code.array(I64) for at in windowed}
        self.outputs = [
            code.array(_memory(summed_in(store.dtype) if store.access == "sum" else store.dtype))
            for store in kernel.stores
        ]
        self.inputs = [code.array(_memory(dtype)) for dtype in kernel.input_types]
        self.failed = code.array(I8) if careful or self.body.guard is not None else None
        self.uniforms = {
            at: self.uniform(load) for at, load in enumerate(self.loads) if load.access == "uniform"
        }
        # Where ABSENT positions are read from and written to. A streamed store drives its line
        # out of the caches, so nothing else may share that.
        self.nothing, self.nowhere = code.stack(I64, 2 * self.lanes), code.stack(I8, LINE)
        Pointer(self.nothing, I64).store(code.constant(I64.times(2 * self.lanes), 0))

    def uniform(self, load: Load) -> list[Register]:
        count = 1 + is_complex(load.dtype)
        element = self.inputs[load.array].load(count)
        return self.unpack(element.pick(list(range(count)) * self.lanes), load.dtype)

    def load(self, load: Load, start: Register, in_run: InRun | None) -> list[Register]:
        array, count = self.inputs[load.array], 1 + is_complex(load.dtype)
        if load.access == "each":
            return self.unpack(array.at(start * count).load(self.lanes * count), load.dtype)
        if load.access == "strided" and in_run:
            pieces = [in_run(load)]
        elif self.by_vector(load.via, array):
            pieces = load_spread(array, self.positions(load.via, start), count, self.prefetch)
        else:
            pieces = self.gather(load, start)
        return self.unpack(joined(pieces), load.dtype)

    def strided(self, load: Load) -> Strided:
        index, zeros = self.inputs[load.positions] if load.positions >= 0 else None, None
        if load.via >= 0:
            index = self.indices[load.via]
            zeros = self.nothing if self.kernel.indices[load.via].partial else None
        array, count = self.inputs[load.array], 1 + is_complex(load.dtype)
        return Strided(self.walks[load.layout], array, count, index, zeros)

    def gather(self, load: Load, start: Register) -> list[Register]:
        array, count = self.inputs[load.array], 1 + is_complex(load.dtype)
        places = self.follow(load.via, array, count, start, self.nothing)
        if load.via in self.scattered:
            later = self.indices[load.via].at(
                (start + ELEMENTS_AHEAD).at_most(self.size - self.lanes)
            )
            for lane in range(self.lanes):
                self.prefetch(array.at(later.position(lane) * count), ahead=0)
        else:
            for place in places[:: max(1, LINE // 2 // load.dtype.itemsize)]:
                self.prefetch(place)
        return [place.load(count) for place in places]

    def unpack(self, packed: Register, dtype: DType) -> list[Register]:
        if is_complex(dtype):
            return [packed.pick([2 * at + part for at in self.order]) for part in (0, 1)]
        packed = packed.pick(self.order)
        return [packed.compare("icmp ne", 0) if dtype == BOOL else packed]

    def store(
        self, at: int, array: Pointer, parts: list[Register], start: Register, aligned: bool
    ) -> None:
        lanes, count, store = self.lanes, len(parts), self.kernel.stores[at]
        homes = [self.order.index(element) for element in range(lanes)]
        if count == 2:
            packed = parts[0].pick([at + side for at in homes for side in (0, lanes)], parts[1])
        else:
            packed = parts[0].cast("zext", array.type.times(lanes)).pick(homes)
        if store.access == "scatter" and self.by_vector(store.via, array):
            store_spread(array, self.positions(store.via, start), packed)
            return
        if store.access == "scatter":
            for lane, place in enumerate(self.follow(store.via, array, count, start, self.nowhere)):
                element = packed.pick(range(lane * count, (lane + 1) * count))
                if at in self.streamed and at not in self.edges:
                    stream(place, element, store.dtype.itemsize)
                else:
                    place.store(element)
            return
        place = array.at(start * count)
        if at not in self.streamed:
            place.store(packed)
            return
        with nullcontext() if aligned else self.code.when(self.is_aligned(at, place)):
            stream(place, packed, self.alignment(at))
        if not aligned:
            with self.code.when(~self.is_aligned(at, place)):
                place.store(packed)

    def alignment(self, at: int) -> int:
        return min(LINE, self.lanes * self.kernel.stores[at].dtype.itemsize)

    def is_aligned(self, at: int, place: Pointer) -> Register:
        return (place.address.cast("ptrtoint", I64) & (self.alignment(at) - 1)).equals(0)

    def by_vector(self, via: int, array: Pointer) -> bool:
        return via in self.spread and array.type.is_float

    def positions(self, via: int, start: Register) -> Register:
        self.prefetch(index := self.indices[via].at(start))
        return index.load(self.lanes)

    def follow(
        self, via: int, array: Pointer, count: int, start: Register, absent: Register
    ) -> list[Pointer]:
        """The element of `array` that each lane's index names."""
        self.prefetch(index := self.indices[via].at(start))
        positions = [index.position(lane) for lane in range(self.lanes)]
        if not self.kernel.indices[via].partial:
            return [array.at(position * count) for position in positions]
        base, instead = (x.cast("ptrtoint", I64) for x in (array.address, absent))
        offsets = [position * (count * array.type.bits // 8) for position in positions]
        addresses = [base + (offset < 0).choose(instead - base, offset) for offset in offsets]
        return [Pointer(address.cast("inttoptr", PTR), array.type) for address in addresses]

"""IR of a fused loop, which takes a vector of elements at a time."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from argand.engine.cpu.assembler import (
    I1,
    I8,
    I64,
    PTR,
    Code,
    Pointer,
    Register,
    Type,
    Variable,
    type_of,
)
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.spreading import load_spread, store_spread
from argand.engine.cpu.stages import Pipeline
from argand.engine.cpu.streaming import LINE, clear_bytes, prefetch, stream, stream_bytes
from argand.engine.cpu.strided import Rows, Strided, Walk, in_runs, joined
from argand.engine.cpu.sums import Total
from argand.engine.ir.kernel import Kernel, Load, trace_kernel
from argand.engine.runtime.dtypes import BOOL, FLOAT64, DType, is_complex
from argand.engine.scalar.casts import storage

BLOCK = 1024  # elements; the last block also takes the remainder
ELEMENTS_AHEAD = 32
STAGE_BYTES = 1 << 16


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


def map_code(kernel: Kernel, variant: Variant) -> Code:
    """Arguments: size, blocks, those of a task, layouts, indices, scatters' windows,
    outputs, inputs, and if there is a guard, failures.

    The output of a sum is one partial sum for each block.
    """
    return _Writer(kernel, variant).code


def total_code(dtype: DType) -> Code:
    """Adds up partial sums. Arguments: how many there are, out, the partial sums."""
    code, wide, count = Code(), type_of(summed_in(dtype)), 1 + is_complex(dtype)
    blocks, out, partial = code.integer(), code.array(type_of(dtype)), code.array(wide)
    total = Total.on_stack(code, wide.times(count), compensated=True)
    with code.loop(0, blocks) as block:
        total.add(partial.at(block * count).load(count))
    out.store(total.get().cast("fptrunc", out.type.times(count)))
    return code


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


class _Window:
    """The stretch of a scatter's output that a block owns.

    If it fits in a `stage`, it is put together there and then streamed.
    """

    def __init__(
        self, edges: Pointer, output: Pointer, itemsize: int, stage: Register | None
    ) -> None:
        first = edges.position(0) * itemsize
        self.nbytes = edges.position(1) * itemsize - first
        self.start = self.home = Pointer(output.address, I8).at(first)
        self.fits = stage and self.nbytes < STAGE_BYTES
        if stage and self.fits:
            self.start = Pointer(self.fits.choose(stage, self.home.address), I8)
        self.origin = Pointer(self.start.at(first.like(0) - first).address, output.type)

    def close(self) -> None:
        if self.fits:
            with self.fits.code.when(self.fits):
                stream_bytes(self.home, self.start, self.nbytes)


class _Writer:
    load_strided: Callable[[Load], Register]  # within a loop over runs

    def __init__(self, kernel: Kernel, variant: Variant) -> None:
        self.kernel, self.loads = kernel, kernel.loads
        self.lanes, careful, self.staged, reads_ahead, self.steady = variant[:5]
        self.streamed, windowed, self.cleared, self.scattered, self.spread, rows = variant[5:]
        self.order = _lane_order(kernel, self.lanes)
        self.body = trace_kernel(kernel, careful, estimates=VECTOR_BITS == 512)
        code = self.code = Code()
        self.prefetch = prefetch if reads_ahead else lambda *_, **__: None
        self.size, self.blocks, each = code.integer(), code.integer(), code.integer()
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

        with code.tasks() as task:
            first = task * each
            with code.loop(first, (first + each).at_most(self.blocks)) as block:
                if careful and self.failed:
                    with code.when(self.failed.at(block).load().cast("trunc", I1)):
                        _Block(self, block).write()
                else:
                    _Block(self, block).write()

    def uniform(self, load: Load) -> list[Register]:
        count = 1 + is_complex(load.dtype)
        element = self.inputs[load.array].load(count)
        return self.unpack(element.pick(list(range(count)) * self.lanes), load.dtype)

    def load(self, load: Load, start: Register) -> list[Register]:
        array, count = self.inputs[load.array], 1 + is_complex(load.dtype)
        if load.access == "each":
            return self.unpack(array.at(start * count).load(self.lanes * count), load.dtype)
        if load.access == "strided":
            pieces = [self.load_strided(load)]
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


class _Block:
    """The passes over one block. A pass is named by the element that its first stage starts at."""

    def __init__(self, loop: _Writer, number: Register) -> None:
        self.loop, self.number, self.code = loop, number, loop.code
        code, lanes, stores = loop.code, loop.lanes, loop.kernel.stores
        self.sums = {
            at: [Variable(code.constant(loop.outputs[at].type.times(lanes), 0)) for _ in parts]
            for at, parts in enumerate(loop.body.results)
            if stores[at].access == "sum"
        }
        self.windows = {
            at: _Window(
                edges.at(number),
                loop.outputs[at],
                stores[at].dtype.itemsize,
                code.stack(I8, STAGE_BYTES) if at in loop.streamed else None,
            )
            for at, edges in loop.edges.items()
        }
        # Zero where a guard has failed. Lanes of one bit would be packed anew in each pass.
        self.held = Variable(
            code.constant(Type("double" if 64 * lanes <= VECTOR_BITS else "float", lanes), 1)
        )
        cheap = [at for at, load in enumerate(loop.loads) if load.access in ("each", "uniform")]
        self.pipeline = Pipeline(code, loop.body, lanes, cheap, loop.staged)
        self.first, self.behind = number * BLOCK, self.pipeline.last * lanes
        self.end = (number + 1 < loop.blocks).choose(self.first + BLOCK, loop.size) + self.behind
        self.last = loop.size - lanes  # where the last vector of all starts
        self.earlier = [Variable(number.like(0)) for _ in range(self.pipeline.last)]  # starts

    def write(self) -> None:
        loop, code = self.loop, self.code
        for at in loop.cleared:
            clear_bytes(self.windows[at].start, self.windows[at].nbytes)
        if loop.steady:
            self.with_steady_middle()
        else:
            loads = {load: loop.strided(load) for load in loop.loads if load.access == "strided"}
            runs = in_runs(loop.walks, loads, self.first, self.end, self.last, loop.lanes)
            with runs as (ahead, loop.load_strided):
                self.any_pass(ahead)
        for window in self.windows.values():
            window.close()
        for at, totals in self.sums.items():
            for part, total in enumerate(totals):
                loop.outputs[at].at(self.number * len(totals) + part).store(total.get().fold(1))
        if loop.failed and loop.body.guard is not None:
            failed = self.held.get().equals(0).cast("bitcast", Type(f"i{loop.lanes}")).differs(0)
            loop.failed.at(self.number).store(failed.cast("zext", I8))
            with code.when(failed):
                code.fail()

    def with_steady_middle(self) -> None:
        """That is from when all stages are busy, for as long as vectors are whole and aligned."""
        loop, code, ahead = self.loop, self.code, Variable(self.first)
        stop = self.end.at_most(self.last + 1)
        for at in loop.streamed:
            if loop.kernel.stores[at].access == "each":
                stop = loop.is_aligned(at, loop.outputs[at]).choose(stop, 0)
        with code.repeat() as leave_unless:
            is_full = ahead.get().equals(self.first + self.behind)
            with code.when(is_full), code.loop(ahead.get(), stop, loop.lanes) as start:
                starts = [start - stage * loop.lanes for stage in range(self.pipeline.last + 1)]
                self.finish(self.advance(starts), starts[-1], None)
                ahead.set(start + loop.lanes)
            leave_unless(ahead.get() < self.end)
            self.any_pass(ahead.get())
            ahead.set(ahead.get() + loop.lanes)

    def any_pass(self, ahead: Register) -> None:
        """The last vector steps back to fit. Only sums mind that it repeats some elements."""
        starts = [ahead.at_most(self.last), *(start.get() for start in self.earlier)]
        registers, due = self.advance(starts), ahead - self.behind
        with self.code.when(due >= self.first) if self.behind else nullcontext():
            self.finish(registers, starts[-1], due - starts[-1])

    def advance(self, starts: list[Register]) -> dict[int, Register]:
        loop = self.loop
        for variable, start in zip(self.earlier, starts, strict=False):
            variable.set(start)
        for load in loop.loads:
            if load.access == "each":
                place = loop.inputs[load.array].at(starts[0] * (1 + is_complex(load.dtype)))
                loop.prefetch(place, loop.lanes * load.dtype.itemsize)
        return self.pipeline.advance(
            lambda at, stage: loop.uniforms.get(at) or loop.load(loop.loads[at], starts[stage])
        )

    def finish(
        self, registers: dict[int, Register], start: Register, repeats: Register | None
    ) -> None:
        """Stores a vector, of which so many elements were done before. None in a steady pass."""
        loop = self.loop
        for at, result in enumerate(loop.body.results):
            parts = [registers[part] for part in result]
            if at in self.sums:
                self.accumulate(self.sums[at], parts, repeats)
            else:
                array = self.windows[at].origin if at in self.windows else loop.outputs[at]
                loop.store(at, array, parts, start, aligned=repeats is None)
        if loop.body.guard is not None:
            self.held.set(registers[loop.body.guard].choose(self.held.get(), 0))

    def accumulate(
        self, totals: list[Variable], parts: list[Register], repeats: Register | None
    ) -> None:
        lanes = self.loop.lanes
        numbers = self.code.constant(I64.times(lanes), self.loop.order)
        for total, part in zip(totals, parts, strict=True):
            term = Variable(part.cast("fpext", total.type) if part.type.is_float else part)
            if repeats:
                with self.code.when(repeats > 0):
                    term.set((repeats.splat(lanes) <= numbers).choose(term.get(), 0))
            total.set(total.get() + term.get())

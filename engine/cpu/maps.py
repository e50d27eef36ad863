"""Fused loops, a vector of elements at a time.

A block is the unit of sums and of guards: each has its own partial sums, and a block in which a
guard fails is done again by the careful version of the kernel, which is compiled only then.
"""

import functools
from collections.abc import Sequence

import numpy as np

from argand.engine.backend import Launch
from argand.engine.cpu.assembler import (
    DOUBLE,
    I1,
    I8,
    I64,
    Code,
    Pointer,
    Register,
    Type,
    Variable,
    type_of,
)
from argand.engine.cpu.jit import VECTOR_BITS, Function
from argand.engine.cpu.launch import Launcher
from argand.engine.cpu.render import render
from argand.engine.device import HOST
from argand.engine.dtypes import BOOL, FLOAT64, DType, HostArray, is_complex
from argand.engine.index import Index
from argand.engine.kernel import Apply, Kernel, Load, Store, trace_kernel
from argand.engine.scalar import FUNCTIONS
from argand.engine.scalar.casts import storage

BLOCK = 1024
BLOCKS_PER_TASK = 8


def prepare_map(kernel: Kernel, size: int, indices: Sequence[Index]) -> Launch:
    widths = [storage(value.dtype).itemsize for value in kernel.values if not _is_scalar(value)]
    lanes = VECTOR_BITS // (8 * max([4, *widths]))
    lanes = lanes if size >= lanes else 1
    blocks = -(-size // BLOCK)
    costs = [FUNCTIONS[v.function].cost if isinstance(v, Apply) else 4 for v in kernel.values]
    work = size * 2 * (sum(costs) + 4 * len(kernel.stores))

    @functools.cache
    def launcher(careful: bool) -> Launcher:
        function = HOST.cache.get(
            (kernel, lanes, careful), lambda: Function(_MapCode(kernel, lanes, careful).code)
        )
        tasks = -(-blocks // BLOCKS_PER_TASK)
        return Launcher(function, tasks, work, size, blocks, *(x.on(HOST) for x in indices))

    quick = launcher(False)
    sums = [(at, _wide(s.dtype)) for at, s in enumerate(kernel.stores) if s.access == "sum"]

    def launch(*arrays: HostArray) -> None:
        args = [*arrays, np.empty(blocks, BOOL)]
        for at, dtype in sums:
            args[at] = np.empty(blocks, dtype)
        if quick(*args):
            launcher(True)(*args)
        for at, _ in sums:
            arrays[at][0] = np.add.reduce(args[at]) if blocks > 1 else args[at][0]

    return launch


def _is_scalar(value: object) -> bool:
    return isinstance(value, Load) and value.access == "uniform"


def _wide(dtype: DType) -> DType:
    return np.promote_types(dtype, FLOAT64) if dtype.kind in "fc" else dtype


def _memory(dtype: DType) -> Type:
    return I8 if dtype == BOOL else type_of(storage(dtype))


class _MapCode:
    def __init__(self, kernel: Kernel, lanes: int, careful: bool) -> None:
        self.kernel, self.lanes = kernel, lanes
        self.body = trace_kernel(kernel, careful)
        code = self.code = Code()
        self.size, blocks = code.integer(), code.integer()
        self.indices = [code.array(type_of(index.dtype)) for index in kernel.indices]
        self.outputs = [
            code.array(_memory(_wide(store.dtype) if store.access == "sum" else store.dtype))
            for store in kernel.stores
        ]
        dtypes = {load.array: load.dtype for load in kernel.loads}
        self.inputs = [code.array(_memory(dtypes[at])) for at in range(kernel.arrays)]
        self.failed = code.array(I8)
        self.uniforms = {
            at: self.uniform(load) for at, load in enumerate(kernel.loads) if _is_scalar(load)
        }
        # Where ABSENT positions are read from and written to.
        self.nothing, self.nowhere = (code.stack(I64.times(2)) for _ in range(2))
        Pointer(self.nothing, I64).store(code.constant(I64.times(2), 0))

        with code.tasks() as task:
            first = task * BLOCKS_PER_TASK
            with code.loop(first, (first + BLOCKS_PER_TASK).at_most(blocks)) as block:
                if careful:
                    with code.when(self.failed.at(block).load().cast("trunc", I1)):
                        self.block(block)
                else:
                    self.block(block)

    def block(self, block: Register) -> None:
        code, lanes, body = self.code, self.lanes, self.body
        sums = {
            at: [Variable(code.constant(self.outputs[at].type.times(lanes), 0)) for _ in parts]
            for at, parts in enumerate(body.results)
            if self.kernel.stores[at].access == "sum"
        }
        held = Variable(code.constant(I1.times(lanes), 1))
        with code.loop(block * BLOCK, (block * BLOCK + BLOCK).at_most(self.size), lanes) as due:
            # The last vector steps back to fit. Only sums mind that it repeats some elements.
            start = due.at_most(self.size - lanes)
            registers = self.compute(start)
            for at, store in enumerate(self.kernel.stores):
                parts = [registers[part] for part in body.results[at]]
                if at in sums:
                    self.accumulate(sums[at], parts, due - start)
                else:
                    self.store(store, self.outputs[at], parts, start)
            if body.guard is not None:
                held.set(held.get() & registers[body.guard])
        for at, totals in sums.items():
            for part, total in enumerate(totals):
                self.outputs[at].at(block * len(totals) + part).store(total.get().fold(1))
        if body.guard is not None:
            failed = held.get().cast("bitcast", Type(f"i{lanes}")).compare("icmp ne", -1)
            self.failed.at(block).store(failed.cast("zext", I8))
            with code.when(failed):
                code.status.store(code.constant(I64, 1))

    def compute(self, start: Register) -> dict[int, Register]:
        loads, instructions = self.kernel.loads, self.body.instructions
        loaded = dict(self.uniforms)
        registers: dict[int, Register] = {}
        for number, instruction in instructions.items():
            if instruction.op == "input":
                at, part = instruction.detail
                if at not in loaded:
                    loaded[at] = self.load(loads[at], start)
                registers[number] = loaded[at][part]
            else:
                args = [registers[arg] for arg in instruction.args]
                source = instructions[instruction.args[-1]] if args else instruction
                registers[number] = render(self.code, instruction, args, source.dtype, self.lanes)
        return registers

    def uniform(self, load: Load) -> list[Register]:
        count = 1 + is_complex(load.dtype)
        element = self.inputs[load.array].load(count)
        return self.unpack(element.pick(list(range(count)) * self.lanes), load.dtype)

    def load(self, load: Load, start: Register) -> list[Register]:
        array, count = self.inputs[load.array], 1 + is_complex(load.dtype)
        if load.access == "each":
            return self.unpack(array.at(start * count).load(self.lanes * count), load.dtype)
        pieces = [at.load(count) for at in self.follow(load.via, array, count, start, self.nothing)]
        while len(pieces) > 1:
            both = range(2 * pieces[0].type.lanes)
            pieces = [a.pick(both, b) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
        return self.unpack(pieces[0], load.dtype)

    def unpack(self, packed: Register, dtype: DType) -> list[Register]:
        if is_complex(dtype):
            return [packed.pick(range(part, 2 * self.lanes, 2)) for part in (0, 1)]
        return [packed.compare("icmp ne", 0) if dtype == BOOL else packed]

    def store(self, store: Store, array: Pointer, parts: list[Register], start: Register) -> None:
        lanes, count = self.lanes, len(parts)
        if count == 2:
            packed = parts[0].pick([i // 2 + i % 2 * lanes for i in range(2 * lanes)], parts[1])
        else:
            packed = parts[0].cast("zext", array.type.times(lanes))
        if store.access == "each":
            array.at(start * count).store(packed)
            return
        for lane, at in enumerate(self.follow(store.via, array, count, start, self.nowhere)):
            at.store(packed.pick(range(lane * count, (lane + 1) * count)))

    def follow(
        self, via: int, array: Pointer, count: int, start: Register, absent: Register
    ) -> list[Pointer]:
        """The element of `array` that each lane's index names."""
        places, index = [], self.indices[via].at(start)
        for lane in range(self.lanes):
            position = index.position(lane)
            address = array.at(position * count).address
            if self.kernel.indices[via].partial:
                address = (position < 0).choose(absent, address)
            places.append(Pointer(address, array.type))
        return places

    def accumulate(self, totals: list[Variable], parts: list[Register], repeats: Register) -> None:
        numbers = self.code.constant(I64.times(self.lanes), range(self.lanes))
        fresh = repeats.splat(self.lanes).compare("icmp sle", numbers)
        for total, part in zip(totals, parts, strict=True):
            wide = part.cast("fpext", DOUBLE.times(self.lanes)) if part.type.is_float else part
            total.set(fresh.choose(total.get() + wide, total.get()))

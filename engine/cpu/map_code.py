"""IR of a fused loop, which takes a vector of elements at a time."""

from contextlib import nullcontext

from argand.engine.cpu.assembler import (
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
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.map_operands import InRun, Operands, Variant, summed_in
from argand.engine.cpu.stages import Pipeline
from argand.engine.cpu.streaming import clear_bytes, stream_bytes
from argand.engine.cpu.strided import in_runs
from argand.engine.cpu.sums import Total
from argand.engine.ir.kernel import Kernel
from argand.engine.runtime.dtypes import DType, is_complex

BLOCK = 1024  # elements; the last block also takes the remainder
STAGE_BYTES = 1 << 16


def map_code(kernel: Kernel, variant: Variant) -> Code:
    """Arguments: size, blocks, those of a task, layouts, indices, scatters' windows,
    outputs, inputs, and if there is a guard, failures.

    The output of a sum is one partial sum for each block.
    """
    loop = Operands(kernel, variant)
    code, failed = loop.code, variant.careful and loop.failed
    with code.tasks() as task:
        first = task * loop.each
        with code.loop(first, (first + loop.each).at_most(loop.blocks)) as block:
            is_due = failed and failed.at(block).load().cast("trunc", I1)
            with code.when(is_due) if is_due else nullcontext():
                _Block(loop, block).write()
    return code


def total_code(dtype: DType) -> Code:
    """Adds up partial sums. Arguments: how many there are, out, the partial sums."""
    code, wide, count = Code(), type_of(summed_in(dtype)), 1 + is_complex(dtype)
    blocks, out, partial = code.integer(), code.array(type_of(dtype)), code.array(wide)
    total = Total.on_stack(code, wide.times(count), compensated=True)
    with code.loop(0, blocks) as block:
        total.add(partial.at(block * count).load(count))
    out.store(total.get().cast("fptrunc", out.type.times(count)))
    return code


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


class _Block:
    """The passes over one block. A pass is named by the element that its first stage starts at."""

    def __init__(self, loop: Operands, number: Register) -> None:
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
            with runs as (ahead, in_run):
                self.any_pass(ahead, in_run)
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

    def any_pass(self, ahead: Register, in_run: InRun | None = None) -> None:
        """The last vector steps back to fit. Only sums mind that it repeats some elements."""
        starts = [ahead.at_most(self.last), *(start.get() for start in self.earlier)]
        registers, due = self.advance(starts, in_run), ahead - self.behind
        with self.code.when(due >= self.first) if self.behind else nullcontext():
            self.finish(registers, starts[-1], due - starts[-1])

    def advance(self, starts: list[Register], in_run: InRun | None = None) -> dict[int, Register]:
        loop = self.loop
        for variable, start in zip(self.earlier, starts, strict=False):
            variable.set(start)
        for load in loop.loads:
            if load.access == "each":
                place = loop.inputs[load.array].at(starts[0] * (1 + is_complex(load.dtype)))
                loop.prefetch(place, loop.lanes * load.dtype.itemsize)
        return self.pipeline.advance(
            lambda at, stage: (
                loop.uniforms.get(at) or loop.load(loop.loads[at], starts[stage], in_run)
            )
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

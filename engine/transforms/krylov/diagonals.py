"""Products with a matrix whose entries lie along stretches of diagonals, as those of stencils do.

A few rows at a time then need one index for each diagonal, and whole vectors of values and of x.
Equal stretches are read from one place. Laying the values out costs a few products, so it
serves iterations, on the CPU.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from argand.engine.cpu.assembler import DOUBLE, I32, I64, Code, Pointer, Register, Variable, type_of
from argand.engine.cpu.launch import by_rows, compiled
from argand.engine.cpu.sparse_code import rows_of_tasks
from argand.engine.cpu.streaming import prefetch
from argand.engine.cpu.sums import combine
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.ir.node import Node, Primitive
from argand.engine.ir.primitives.sparse import gather
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import DType, is_complex
from argand.engine.transforms.krylov.repeats import first_alike
from argand.engine.transforms.krylov.stretches import Stretches, stretches_of

SCALARS = 8  # of x, in the rows of one block
AHEAD = 32  # stretches
MOST_FILL = 1.5  # stored values for each entry
FEWEST_ENTRIES = 20_000


def suited(pattern: Pattern, dtype: DType) -> Stretches | None:
    """For a pattern in order, and vectors of this type."""
    if pattern.nnz < FEWEST_ENTRIES or pattern.shape[0] < SCALARS:
        return None
    found = stretches_of(HOST, pattern, SCALARS // (1 + is_complex(dtype)), MOST_FILL)
    return found[0] if found else None


def product(pattern: Pattern, values: Node, x: Node, *blend: Node) -> Node | None:
    """A times each row of x, for a pattern in order. None if the pattern doesn't suit.

    With the `blend` (a, b, y), where a and b are real, it is a A x + b x - y.
    """
    if not (found := suited(pattern, x.dtype)):
        return None
    stored = gather(values, found.sources).reshape((found.starts.size, found.height))
    args = (stored, first_alike(stored), x, *blend)
    return Node(ByDiagonals(found, pattern.shape[0]), args, x.shape, x.dtype)


@dataclass(frozen=True)
class ByDiagonals(Primitive):
    stretches: Stretches
    side: int

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        (height, offsets, starts, _), dtype = self.stretches, node.args[0].dtype
        settings = (is_complex(dtype), height, node.size // self.side, len(inputs) > 3)
        kernel = compiled(_code, *settings, offsets.dtype, starts.dtype)
        scalars = self.side * SCALARS // height
        launcher = by_rows(kernel, offsets.on(HOST), 4 * SCALARS, scalars, offsets, starts)
        return launcher(*outputs, *inputs)


def _code(complex_values: bool, height: int, width: int, blends: bool, *types: DType) -> Code:
    """Arguments: the scalars in a row of x, task boundaries, offsets, starts, out and inputs."""
    code, parts, per_row = Code(), 1 + complex_values, SCALARS // height
    length, boundaries = code.integer(), code.array(I64)
    offsets, starts = (code.array(type_of(dtype)) for dtype in types)
    out, values, alike, x = (code.array(type) for type in (DOUBLE, DOUBLE, I32, DOUBLE))
    count = offsets.position(boundaries.position(code.task_count))
    a, b = (code.array(DOUBLE).load().splat(SCALARS) if blends else None for _ in range(2))
    y, zero = code.array(DOUBLE) if blends else x, code.constant(DOUBLE.times(SCALARS), 0)
    arrays = {"x": x, "y": y, "out": out}
    rows = {name: [z.at(length * at) for at in range(width)] for name, z in arrays.items()}
    edge = Pointer(code.stack(DOUBLE, SCALARS), DOUBLE)

    def copy_within(target: Pointer, source: Pointer, first: Register) -> None:
        with code.loop((-first).at_least(0), (length - first).at_most(SCALARS)) as at:
            target.at(at).store(source.at(at).load())

    def is_within(first: Register) -> Register:
        return first.within(first.like(0), length - (SCALARS - 1))

    def load(place: Pointer, first: Register, is_inside: bool) -> Register:
        """A block, with zeros beyond the ends of its row."""
        if is_inside:
            return place.at(first).load(SCALARS)
        edge.store(zero)
        copy_within(edge, place.at(first), first)
        return edge.load(SCALARS)

    def start_of(stretch: Register) -> Register:
        return (starts.position(stretch) - height) * per_row

    def multiply(first: Register, begin: Register, end: Register, is_inside: bool) -> None:
        totals = [[Variable(zero) for _ in range(parts)] for _ in range(width)]
        later = alike.at((count - end).at_most(AHEAD))
        with code.loop(begin, end) as stretch:
            prefetch(values.at(later.position(stretch) * (height * parts)), ahead=0)
            stored = values.at(alike.position(stretch) * (height * parts)).load(height * parts)
            start = start_of(stretch)
            for row, total in zip(rows["x"], totals, strict=True):
                vector = load(row, start, is_inside)
                for part in range(parts):
                    factors = stored.pick([at // per_row * parts + part for at in range(SCALARS)])
                    total[part].set(factors.multiply_add(vector, total[part].get()))
        for at, total in enumerate(totals):
            result = combine([part.get() for part in total], (False, False))
            if a and b:
                own, old = (load(rows[name][at], first, is_inside) for name in "xy")
                result = a.multiply_add(result, b.multiply_add(own, -old))
            (rows["out"][at].at(first) if is_inside else edge).store(result)
            if not is_inside:
                copy_within(rows["out"][at].at(first), edge, first)

    with rows_of_tasks(code, boundaries) as block:
        first, begin, end = block * SCALARS, offsets.position(block), offsets.position(block + 1)
        lowest, highest = start_of(begin.at_most(count - 1)), start_of((end - 1).at_least(0))
        is_inside = is_within(first) & is_within(lowest) & is_within(highest)
        with code.when(is_inside):
            multiply(first, begin, end, True)
        with code.when(~is_inside):
            multiply(first, begin, end, False)
    return code

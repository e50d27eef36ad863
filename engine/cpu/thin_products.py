"""Dense products with two short sides, as in a network's layers and their gradients.

Nothing needs packing, since the small operand or the result stays in the cache. Unlike BLAS, this
runs on the tape and on its threads.
"""

from collections.abc import Iterator

from argand.engine.cpu.assembler import Code, type_of
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.launch import Launcher, compiled, tasks_for
from argand.engine.cpu.sums import ProductSum
from argand.engine.ir.backend import Backend, Launch
from argand.engine.ir.folds import even_runs
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.ir.layout import merged
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import DType, is_complex

SHORT = 32  # elements of a side; beyond that BLAS is quicker
BLOCK_TERMS = 256  # added one after the other
TOTALS = 12  # vectors, which with the operands fill 16 registers


def thin_product(
    backend: Backend, shape: tuple[int, ...], inner: int, flipped: tuple[bool, bool], dtype: DType
) -> Launch | None:
    count, rows, cols = shape
    if min(rows, cols) < 2 or cols > SHORT or min(rows, inner) > SHORT or dtype.kind not in "fc":
        return None
    if flipped[1] and inner > SHORT:  # turning y round would cost as much as the product
        return None
    parts = 1 + is_complex(dtype)
    lanes = min(VECTOR_BITS // type_of(dtype).bits, 1 << ((cols * parts).bit_length() - 1))
    vectors = min(2, cols * parts // lanes)
    height = min(TOTALS // (vectors * parts), 8, rows)
    blocks, tiles = -(-inner // BLOCK_TERMS), -(-rows // height)
    units, work = (
        count * blocks * tiles,
        height * cols * min(inner, BLOCK_TERMS) * parts * dtype.itemsize // 12 + 1,
    )
    each = -(-units // tasks_for(units, units * work))
    function = compiled(_product_code, dtype, height, vectors, lanes, flipped[0])
    sizes = units, each, blocks, tiles, rows, inner, cols * parts
    multiply = Launcher(function, -(-units // each), units * work, *sizes)

    def launch(out: Buffer, x: Buffer, y: Buffer) -> Iterator[Instructions]:
        if flipped[1]:
            turned = merged((count, cols, inner), [inner * cols, 1, cols])
            yield backend.place(turned, dtype, False)(upright := Buffer(y.size, dtype), y)
            y = upright
        if blocks == 1:
            yield multiply(out, x, y)
            return
        yield multiply(by_block := Buffer(out.size * blocks, dtype), x, y)
        runs = even_runs(HOST, count, blocks, blocks)
        yield backend.segment_sum(runs, rows * cols, dtype)(out, by_block)

    return launch


def _product_code(dtype: DType, height: int, vectors: int, lanes: int, x_flipped: bool) -> Code:
    """A unit is `height` rows of one block's sums. The last tile of each side overlaps the others.

    Arguments: units in all and in a task, blocks, tiles, rows, terms, scalars in a row, out, x, y.
    """
    code, type, parts = Code(), type_of(dtype), 1 + is_complex(dtype)
    units, each, blocks, tiles, rows, inner, width = (code.integer() for _ in range(7))
    out, x, y = (code.array(type) for _ in range(3))
    row_step, term_step = (parts, rows * parts) if x_flipped else (inner * parts, parts)
    zero = code.constant(type.times(lanes), 0)
    with code.tasks() as task, code.loop(task * each, (task * each + each).at_most(units)) as unit:
        block, top = unit // tiles, (unit % tiles * height).at_most(rows - height)
        member, first = block // blocks, block % blocks * BLOCK_TERMS
        left = x.at(member * rows * inner * parts + top * row_step)
        right, results = y.at(member * inner * width), out.at((block * rows + top) * width)
        with code.loop(0, width, vectors * lanes) as start:
            column = start.at_most(width - vectors * lanes)
            totals = [[ProductSum(zero, parts) for _ in range(vectors)] for _ in range(height)]
            with code.loop(first, (first + BLOCK_TERMS).at_most(inner)) as term:
                read = [
                    right.at(term * width + column + at * lanes).load(lanes)
                    for at in range(vectors)
                ]
                for row, sums in enumerate(totals):
                    for total, vector in zip(sums, read, strict=True):
                        total.add(left.at(term * term_step + term.like(row) * row_step), vector)
            for row, sums in enumerate(totals):
                for at, total in enumerate(sums):
                    results.at(width * row + column + at * lanes).store(
                        total.result((False, False))
                    )
    return code

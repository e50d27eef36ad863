"""Products of many rows of a basis at once, for a host call. Arrays of rows are on the device.

On the CPU they run on the tape's threads, and their bits don't depend on how many those are.
"""

import numpy as np

from argand.engine.cpu.assembler import Code, type_of
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.launch import Launcher, compiled, tasks_for
from argand.engine.cpu.streaming import prefetch
from argand.engine.cpu.sums import ProductSum
from argand.engine.cpu.tape import CpuTape
from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST, Device
from argand.engine.runtime.dtypes import Array, DType, HostArray, is_complex
from argand.engine.transforms.krylov.basis_code import (
    CHUNK,
    dots_code,
    share_of,
)

FEWEST_BYTES = 1 << 21  # with fewer, BLAS is done before a kernel has started
SLAB = 128  # scalars of each row that are mixed at once
MOST_VECTORS = 32  # at once, so that the chunks' sums take far less room than the rows
SHORTEST_TASK = 4096  # scalars of each row
OUTPUTS, TOTALS = 2, 4  # rows that are summed at once, and the vectors of sums for each


def overlaps(
    device: Device, rows: Array, vectors: Array, below: int | None, checkpoint: Checkpoint
) -> HostArray:
    """Entry (i, j) is conj(rows[i]) · vectors[j]. Those with i > j + `below` may be left out."""
    if device is not HOST or rows.nbytes < FEWEST_BYTES:
        return device.download(rows @ vectors.conj().T).conj()
    if len(vectors) > MOST_VECTORS:
        tops = range(0, len(vectors), MOST_VECTORS)
        below = len(rows) if below is None else below
        groups = [(vectors[top : top + MOST_VECTORS], below + top) for top in tops]
        return np.hstack([overlaps(device, rows, *group, checkpoint) for group in groups])
    count, scalars = len(vectors), rows[0].view(float).size
    chunks, work = -(-scalars // CHUNK), _work(rows, count)
    kernel = compiled(dots_code, rows.dtype, 2 - count % 2)
    sums, span = HOST.empty(chunks * count * len(rows), rows.dtype), np.array([0, len(rows)])
    launch = Launcher(kernel, _tasks(scalars, work), work, scalars, rows, span, span[1:])
    CpuTape(launch(len(rows), count, len(rows) if below is None else below, sums, vectors)).run(
        (), checkpoint
    )
    totals: HostArray = sums.reshape(chunks, count, -1).sum(axis=0).T
    return totals


def mix(
    device: Device, rows: Array, weights: HostArray, out: Array, checkpoint: Checkpoint
) -> None:
    """Row j of `out`, which may be among the rows, becomes the sum of weights[i, j] * rows[i]."""
    weights, done = np.ascontiguousarray(weights, rows.dtype), 0
    if device is HOST and rows.nbytes >= FEWEST_BYTES and len(out) >= OUTPUTS:
        scalars, work = rows[0].view(float).size, _work(rows, len(out))
        slabs, kernel = scalars // SLAB, compiled(_mixing_code, rows.dtype)
        tasks = _tasks(scalars, work)
        copies = HOST.empty(tasks * len(rows) * SLAB, np.dtype(float))
        launch = Launcher(kernel, tasks, work, scalars, *weights.shape)
        CpuTape(launch(weights, copies, rows, out)).run((), checkpoint)
        done = slabs * SLAB // (1 + is_complex(rows.dtype))
    out[:, done:] = device.upload(weights).T @ rows[:, done:]


def _work(rows: Array, count: int) -> int:
    return int(rows.nbytes) * (1 + count // 4)


def _tasks(scalars: int, work: int) -> int:
    return tasks_for(-(-scalars // SHORTEST_TASK), work)


def _mixing_code(dtype: DType) -> Code:
    """Arguments: the scalars in a row, the numbers of rows and of outputs, the weights, room for
    each task's copy of a slab, the rows, the outputs. It leaves what is less than a slab."""
    code, type, parts = Code(), type_of(dtype), 1 + is_complex(dtype)
    scalars, count, outputs = (code.integer() for _ in range(3))
    weights, copies, rows, out = (code.array(type) for _ in range(4))
    lanes, vectors = VECTOR_BITS // type.bits, TOTALS // parts
    zero = code.constant(type.times(lanes), 0)
    with code.tasks() as task, share_of(task, scalars // SLAB) as slab:
        copy, start = copies.at(task * count * SLAB), slab * SLAB
        with code.loop(0, count) as row:
            source = rows.at(row * scalars + start)
            for at in range(0, SLAB, lanes):
                copy.at(row * SLAB + at).store(source.at(at).load(lanes))
        width = vectors * lanes
        with code.loop(0, count.like(SLAB), width) as left, code.loop(0, outputs, OUTPUTS) as group:
            top = group.at_most(outputs - OUTPUTS)
            totals = [[ProductSum(zero, parts) for _ in range(vectors)] for _ in range(OUTPUTS)]
            with code.loop(0, count) as row:
                prefetch(rows.at(row * scalars + start + left + SLAB), 8 * width, ahead=0)
                read = [
                    copy.at(row * SLAB + left + at).load(lanes) for at in range(0, width, lanes)
                ]
                for number, sums in enumerate(totals):
                    for total, vector in zip(sums, read, strict=True):
                        total.add(weights.at((row * outputs + top + number) * parts), vector)
            for number, sums in enumerate(totals):
                target = out.at((top + number) * scalars + start + left)
                for at, total in enumerate(sums):
                    target.at(at * lanes).store(total.result((False, False)))
    return code

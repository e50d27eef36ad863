"""A sparse LU with threshold pivoting, whose pattern is found as it is made."""

import itertools
from collections.abc import Iterator

import numpy as np

from argand.engine.cpu.launch import Launcher, compiled
from argand.engine.cpu.tape import CpuTape
from argand.engine.errors import LimitError
from argand.engine.ir.instructions import Buffer, Checkpoint, Instructions, Loop, When
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT32, INT64, DType, HostArray
from argand.engine.solvers.checks.trial import refined
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.kept import Kept
from argand.engine.solvers.matrix import NativeFactors
from argand.engine.solvers.packets import Packet
from argand.engine.solvers.pivoting import elimination
from argand.engine.solvers.pivoting.columns import Order
from argand.engine.solvers.pivoting.elimination import (
    IS_DONE,
    IS_FULL,
    IS_GOING,
    PROGRESS,
    Scratch,
    Triangles,
)
from argand.engine.solvers.pivoting.substitution import substitution_code

THRESHOLD = 0.1  # a pivot's least share of the largest in its column
MOST_ROOM = 2**31 - 1
ENTRY_WORK = 256  # as a Call counts it


class Pivoting:
    """The Factoring of one matrix, which fails if the factors have more entries than its room."""

    def __init__(self, device: Device, order: Order, dtype: DType, doublings: int) -> None:
        self._order, self._dtype = order, dtype
        self.room = min(order.room << doublings, MOST_ROOM)
        side = order.structure.side
        self._shapes = [(len(PROGRESS), INT64), (2 * side + 1, INT32)]
        self._shapes += [(self.room, INT32), (self.room, dtype)]
        words = (-(-size * kind.itemsize // 8) for size, kind in self._shapes)
        *self._starts, self.kept = itertools.accumulate(words, initial=0)
        self.work, self.parts = ENTRY_WORK * self.room, [order]

    def factor(
        self,
        kept: Buffer,
        values: Buffer,
        scales: Buffer | None = None,
        threshold: float = THRESHOLD,
    ) -> Iterator[Instructions]:
        """Pivots are compared once rows are multiplied by `scales`, or else have sums of 1."""
        structure, columns = self._order.structure, self._order.columns
        side, triangles = structure.side, self._triangles(kept)
        scratch = Scratch._make(
            [
                scales or Buffer(side, FLOAT64),
                Buffer(side, self._dtype),
                *(Buffer(side + 1, INT32) for _ in range(6)),
                *(Buffer(side // each + 1, INT64) for each in (64, 4096)),
            ]
        )
        given = side, values, columns, scratch, triangles
        yield elimination.begin.call(1, values.nbytes, *given, structure.offsets, int(not scales))
        steps = elimination.eliminate.call(1, self.work, *given, threshold, self.room)
        yield Loop(_flag(triangles, IS_GOING), steps)

    def solve(
        self,
        x: Buffer,
        marks: Buffer,
        b: Buffer,
        values: Buffer,
        kept: Buffer | None,
        demands: Demands,
    ) -> Iterator[Instructions]:
        assert kept
        structure, columns = self._order.structure, self._order.columns
        side, blocks, triangles = structure.side, columns.blocks, self._triangles(kept)

        def substitute(packet: Packet, x: Buffer, b: Buffer) -> Instructions:
            kernel = compiled(substitution_code, packet, demands.adjoint)
            launch = Launcher(kernel, 1, 4 * self.room * max(packet.row, 4), side, blocks.size - 1)
            left, more = Buffer(side * packet.row, FLOAT64), Buffer(1, BOOL)
            args = columns.cols, blocks, *triangles[1:], x, b, left, Buffer(2, INT64), more
            return launch(1, *args), Loop(more, launch(0, *args))

        yield elimination.mark_unless_done.call(1, 0, triangles.progress, marks)
        solving = refined(structure, x, marks, b, values, demands, substitute)
        yield When(_flag(triangles, IS_DONE), solving)

    def _triangles(self, kept: Buffer) -> Triangles:
        return Triangles._make(
            kept.part(start, kept.size - start).view(kind).part(0, size)
            for start, (size, kind) in zip(self._starts, self._shapes, strict=True)
        )


pivoting_for = plan(Pivoting)


def factor(
    order: Order,
    values: HostArray,
    checkpoint: Checkpoint,
    scales: HostArray | None = None,
    threshold: float = THRESHOLD,
    tries: int = 31,
) -> NativeFactors | None:
    """None if a column is left all zero, or so many doublings of the room are too few."""
    given = [values] if scales is None else [values, scales]
    for doublings in range(tries):
        pivoting = pivoting_for(HOST, order, values.dtype, doublings)
        HOST.budget.require(8 * pivoting.kept, "factoring the matrix with pivoting")
        tape = _tape(HOST, pivoting, values.dtype, tuple(x.size for x in given), threshold)
        [kept] = tape.run(given, checkpoint)
        if kept[IS_DONE]:
            return NativeFactors(Kept(pivoting), (kept,))
        if not kept[IS_FULL]:
            break
        if pivoting.room == MOST_ROOM:
            raise LimitError("factoring the matrix with pivoting takes over 2**31 entries")
        del kept
    return None


def pivot_rows(order: Order, factors: NativeFactors) -> HostArray:
    """Of each column."""
    side, words = order.structure.side, factors.arrays[0][len(PROGRESS) :].view(INT32)
    found = np.empty(side, INT32)
    found[order.columns.cols] = words[2 * side + 2 :][words[1 : 2 * side : 2]]
    return found


@plan
def _tape(
    device: Device, pivoting: Pivoting, dtype: DType, sizes: tuple[int, ...], threshold: float
) -> CpuTape:
    """`sizes` is that of the values, and of any scales."""
    given = [Buffer(*pair) for pair in zip(sizes, (dtype, FLOAT64), strict=False)]
    kept = Buffer(pivoting.kept, INT64)
    scales = given[1] if given[1:] else None
    return CpuTape(pivoting.factor(kept, given[0], scales, threshold), given, [kept])


def _flag(triangles: Triangles, word: int) -> Buffer:
    progress: Buffer = triangles.progress  # type: ignore[assignment]
    return progress.part(word, 1).view(BOOL).part(0, 1)

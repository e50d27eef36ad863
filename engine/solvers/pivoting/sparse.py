"""A sparse LU with threshold pivoting, whose pattern is found as it is made."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from argand.engine.cpu.launch import Launcher, compiled
from argand.engine.cpu.tape import CpuTape
from argand.engine.errors import LimitError
from argand.engine.ir.instructions import Buffer, Checkpoint, Instructions
from argand.engine.ir.tape import BYTE
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import FLOAT64, INT32, INT64, DType, HostArray
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.checks.trial import refined
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.matrix import Matrix, NativeFactors
from argand.engine.solvers.packets import Packet
from argand.engine.solvers.pivoting import columns
from argand.engine.solvers.pivoting.elimination import (
    IS_STUCK,
    PROGRESS,
    ROOM,
    STEP,
    WORK,
    Scratch,
    Triangles,
    eliminate,
)
from argand.engine.solvers.pivoting.substitution import substitution_code

PURPOSE = "factoring the matrix with pivoting"


class Pivoting:
    """Factors matrices on one pattern. `matched` has the bytes of each column's preferred row."""

    def __init__(self, device: Device, structure: Structure, matched: bytes | None) -> None:
        self.structure = structure
        if matched is None:
            self.columns = columns.for_any_pivots(device, structure)
        else:
            self.columns = columns.for_pivots(structure, np.frombuffer(matched, INT32))
        self.parts = (structure, self.columns)

    def factor(
        self,
        matrix: Matrix,
        threshold: float,
        checkpoint: Checkpoint,
        scales: HostArray | None = None,
        most_work: float = math.inf,
    ) -> NativeFactors | None:
        """A pivot is at least `threshold` times the largest in its column, once the rows are
        multiplied by `scales`. None if a column is left all zero, or it takes too many products."""
        side, dtype = self.structure.side, matrix.values.dtype
        tape, nbytes = _tape(HOST, self, dtype, threshold, scales is None)
        room, each = min(self.columns.room, 2**31 - 1), dtype.itemsize + INT32.itemsize
        with HOST.budget.reserving(nbytes + room * each, PURPOSE) as claim:
            scratch, starts = np.zeros(nbytes, BYTE), np.zeros(2 * side + 1, INT32)
            progress = scratch[: 8 * len(PROGRESS)].view(INT64)
            given = matrix.values, np.empty(side) if scales is None else scales, scratch, starts
            entries = [HOST.empty(room, kind) for kind in (INT32, dtype)]
            while True:
                progress[ROOM] = room
                tape.run([*given, *entries], checkpoint)
                if progress[STEP] == side:
                    return NativeFactors(self, (starts, *entries))
                if progress[IS_STUCK] or progress[WORK] > most_work:
                    return None
                if (used := int(starts[2 * progress[STEP]])) + side >= room:
                    if (room := used * 3 // 2 + 2 * side) >= 2**31:
                        raise LimitError(f"{PURPOSE} takes over 2**31 entries")
                    claim.release()
                    claim.grow(nbytes + (room + used + side) * each, PURPOSE)
                    entries = [_grown(array[:used], room) for array in entries]

    def pivot_rows(self, factors: NativeFactors) -> HostArray:
        """Of each column."""
        (starts, rows, _), found = factors.arrays, np.empty(self.structure.side, INT32)
        found[self.columns.cols] = rows[starts[1::2]]
        return found

    def held(self, dtype: DType) -> list[Buffer]:
        return [Buffer(1, kind) for kind in (INT32, INT32, dtype)]  # of any size

    def solve(
        self,
        x: Buffer,
        marks: Buffer,
        b: Buffer,
        values: Buffer,
        held: Sequence[Buffer],
        demands: Demands,
    ) -> Instructions:
        side, blocks = self.structure.side, self.columns.blocks

        def substitute(packet: Packet, x: Buffer, b: Buffer) -> Instructions:
            kernel = compiled(substitution_code, packet, demands.adjoint)
            launch = Launcher(kernel, 1, 8 * self.columns.room * max(packet.row, 4), side)
            left = Buffer(side * packet.row, FLOAT64)
            return launch(blocks.size - 1, self.columns.cols, blocks, *held, x, b, left)

        return refined(self.structure, x, marks, b, values, demands, substitute)


pivoting_for = plan(Pivoting)


@plan
def _tape(
    device: Device, pivoting: Pivoting, dtype: DType, threshold: float, finds_scales: bool
) -> tuple[CpuTape, int]:
    """It is given the values, scales, zeroed scratch of the size returned, and the triangles."""
    structure, side = pivoting.structure, pivoting.structure.side
    shapes = [(size, INT64) for size in (len(PROGRESS), side // 64 + 1, side // 4096 + 1)]
    shapes += [(side, dtype), *[(side + 1, INT32)] * 6]
    ends = list(itertools.accumulate((size * kind.itemsize for size, kind in shapes), initial=0))
    whole = Buffer(ends[-1], BYTE)
    scratch = Scratch._make(
        whole.part(start, size * kind.itemsize).view(kind)
        for start, (size, kind) in zip(ends, shapes, strict=False)
    )
    values, scales = Buffer(structure.nnz, dtype), Buffer(side, FLOAT64)
    triangles = Triangles._make(pivoting.held(dtype))
    matrix = side, structure.offsets, values, scales, int(finds_scales)
    call = eliminate.call(1, 0, *matrix, pivoting.columns, threshold, scratch, triangles)
    return CpuTape(call, [values, scales, whole, *triangles]), whole.nbytes


def _grown(array: HostArray, size: int) -> HostArray:
    grown: HostArray = HOST.empty(size, array.dtype)
    grown[: array.size] = array
    return grown

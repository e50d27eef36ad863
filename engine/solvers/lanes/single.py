"""Lanes for members that are taken out of their batch, and solved from Python."""

from collections.abc import Sequence
from typing import NamedTuple

from argand.engine.cpu.tape import CpuTape
from argand.engine.ir.instructions import Buffer, Checkpoint, Instructions
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import FLOAT64, DType, HostArray, is_complex
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.lanes.batch import Batch
from argand.engine.solvers.lanes.schedule import Schedule
from argand.engine.solvers.matrix import NativeFactors


class Lanes(NamedTuple):
    """The Method of one member's factors, or else of members that it factors as it goes."""

    schedule: Schedule
    is_factored: bool = True

    def factor(self, values: HostArray, checkpoint: Checkpoint) -> NativeFactors:
        return NativeFactors(self, tuple(_tape(HOST, self, values.dtype).run([values], checkpoint)))

    def held(self, dtype: DType) -> list[Buffer]:
        kept = Batch(self.schedule, is_complex(dtype), 1).kept
        return [Buffer(kept, FLOAT64)] if self.is_factored else []

    def solve(
        self,
        x: Buffer,
        marks: Buffer,
        b: Buffer,
        values: Buffer,
        held: Sequence[Buffer],
        demands: Demands,
    ) -> Instructions:
        batch = Batch(self.schedule, is_complex(values.dtype), marks.size - 1)
        return batch.solve(x, marks, b, values, held[0] if held else None, demands)


@plan
def _tape(device: Device, lanes: Lanes, dtype: DType) -> CpuTape:
    made, values = lanes.held(dtype), Buffer(lanes.schedule.structure.nnz, dtype)
    batch = Batch(lanes.schedule, is_complex(dtype), 1)
    return CpuTape(batch.factor(made[0], values), [values], made)

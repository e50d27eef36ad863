"""Factors that a tape makes and keeps in one array, and how Python goes on with them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from argand.engine.cpu.tape import CpuTape
from argand.engine.ir.instructions import Buffer, Checkpoint, Instructions
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import FLOAT64, DType, HostArray
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.matrix import NativeFactors


class Factoring(Protocol):
    """For some members on one pattern: in lanes, or for one with pivoting."""

    @property
    def kept(self) -> int:
        """The words that the factors take, or 0 if each solve makes its own."""

    @property
    def work(self) -> int: ...

    def factor(self, kept: Buffer, values: Buffer) -> Instructions: ...

    def solve(
        self,
        x: Buffer,
        marks: Buffer,
        b: Buffer,
        values: Buffer,
        kept: Buffer | None,
        demands: Demands,
        /,
    ) -> Instructions: ...


class Kept(NamedTuple):
    """The Method of a Factoring."""

    factoring: Factoring

    def factor(self, values: HostArray, checkpoint: Checkpoint) -> NativeFactors:
        tape = _tape(HOST, self, values.dtype, values.size)
        return NativeFactors(self, tuple(tape.run([values.reshape(-1)], checkpoint)))

    def held(self, dtype: DType) -> list[Buffer]:
        return [Buffer(kept, FLOAT64)] if (kept := self.factoring.kept) else []

    def solve(
        self,
        x: Buffer,
        marks: Buffer,
        b: Buffer,
        values: Buffer,
        held: Sequence[Buffer],
        demands: Demands,
    ) -> Instructions:
        return self.factoring.solve(x, marks, b, values, held[0] if held else None, demands)


@plan
def _tape(device: Device, method: Kept, dtype: DType, size: int) -> CpuTape:
    made, values = method.held(dtype), Buffer(size, dtype)
    return CpuTape([method.factoring.factor(kept, values) for kept in made], [values], made)

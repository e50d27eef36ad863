"""Puts the factors of one matrix to the test, from Python."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from argand.engine.cpu.tape import CpuTape
from argand.engine.ir.instructions import Buffer, Checkpoint, HostCall, Instructions
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import BOOL, DType, HostArray, is_complex
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.checks.refinement import GAIN, Refinement
from argand.engine.solvers.checks.residuals import TINY
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.matrix import CalledFactors, Factors, Matrix, Method, NativeFactors
from argand.engine.solvers.packets import Packet
from argand.engine.solvers.tiles import FIRST_ROUND, Layout, Round

# The most lanes to solve for at once, and how many lanes cost as much as reading the factors.
NATIVE_LANES, SUPPLIED_LANES = (16, 6), (32, 32)
ROUGH_GAIN = 4.0  # with less from each step, better factors are quicker


def trial(
    matrix: Matrix,
    factors: Factors,
    x: HostArray,
    b: HostArray,
    demands: Demands,
    checkpoint: Checkpoint,
) -> int:
    """Writes the refined solution into x. Gives its mark, which is 0 if it meets the demands."""
    held: Sequence[Any]
    if isinstance(factors, NativeFactors):
        method, held = factors.method, factors.arrays
    else:
        method, held = _Calling(matrix.structure, factors.rough), (factors,)
    return int(marks_of(method, held, matrix.values, x, b, demands, checkpoint)[0])


def marks_of(
    method: Method,
    held: Sequence[Any],
    values: HostArray,
    x: HostArray,
    b: HostArray,
    demands: Demands,
    checkpoint: Checkpoint,
) -> HostArray:
    """The same for each member, if the arrays have a last axis for those."""
    members = values.size // len(values)
    tape = _tape(HOST, method, values.dtype, values.size, b.size, members, demands)
    marks = np.zeros(members + 1, np.uint8)
    tape.run([x.reshape(-1), marks, b.reshape(-1), values.reshape(-1), *held], checkpoint)
    return marks[:-1]


@plan
def _tape(
    device: Device,
    method: Method,
    dtype: DType,
    entries: int,
    unknowns: int,
    members: int,
    demands: Demands,
) -> CpuTape:
    x, b, values = (Buffer(size, dtype) for size in (unknowns, unknowns, entries))
    given, held = (x, Buffer(members + 1, BOOL), b, values), method.held(dtype)
    return CpuTape(method.solve(*given, held, demands), [*given, *held])


def refined(
    structure: Structure,
    x: Buffer,
    marks: Buffer,
    b: Buffer,
    values: Buffer,
    demands: Demands,
    substitute: Callable[[Packet, Buffer, Buffer], Instructions],
    is_rough: bool = False,
    is_supplied: bool = False,
) -> Instructions:
    """Solves with one matrix, for a packet of columns at a time.

    Their number is a power of 2, as LLVM is poor at other vectors. Unless a host call
    supplies its result, `substitute` must allow x to be b.
    """
    packet, columns = Packet(is_complex(values.dtype)), b.size // structure.side
    most, fixed = SUPPLIED_LANES if is_supplied else NATIVE_LANES
    lanes = (columns + demands.probes) * packet.parts
    widths = [1 << power for power in range(packet.parts - 1, most.bit_length())]
    width = min(widths, key=lambda width: -(-lanes // width) * (width + fixed))
    wide = packet._replace(columns=width // packet.parts)
    options = ROUGH_GAIN if is_rough else GAIN, not is_supplied, is_supplied
    refinement = Refinement(structure, Round(wide), 1, columns, demands, *options)
    located = (*Layout.as_given(packet, 1), values)
    return refinement.solve(x, marks, b, located, FIRST_ROUND, lambda x, b: substitute(wide, x, b))


class _Calling(NamedTuple):
    """The Method of factors that Python solves with."""

    structure: Structure
    is_rough: bool

    def held(self, dtype: DType) -> list[Buffer]:
        return [Buffer(1, BOOL)]

    def solve(
        self,
        x: Buffer,
        marks: Buffer,
        b: Buffer,
        values: Buffer,
        held: Sequence[Buffer],
        demands: Demands,
    ) -> Instructions:
        def solve(checkpoint: Checkpoint, factors: CalledFactors, b: HostArray) -> list[HostArray]:
            given = b.view(values.dtype).reshape(self.structure.side, -1)
            return [factors.solve(given, demands.adjoint, checkpoint).reshape(-1)]

        def substitute(packet: Packet, x: Buffer, b: Buffer) -> Instructions:
            return HostCall(solve, [*held, b], [x])

        return refined(
            self.structure, x, marks, b, values, demands, substitute, self.is_rough, True
        )


def row_error(matrix: Matrix, x: HostArray, b: HostArray, adjoint: bool) -> float:
    """The least change in any row of A and b, relative to that row, that would make x exact."""
    A = matrix.as_scipy().conj().T if adjoint else matrix.as_scipy()
    scales = abs(A).sum(1)[:, None] * abs(x).max(0) + abs(b) + TINY
    return float((abs(b - A @ x) / scales).max())

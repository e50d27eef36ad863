"""Factors in single precision, for iterations that judge each step by its own residual."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from argand.engine.compiler.lowering import Lowering
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.ir.node import RESHAPE, Node, Primitive
from argand.engine.ir.primitives.dense import Place, Reinterpret
from argand.engine.patterns.index import Index
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT32,
    complex_of,
    is_complex,
)
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.factors import planned
from argand.engine.solvers.lanes.batch import Batch
from argand.engine.solvers.lanes.schedule import Schedule

UNCHECKED = Demands(tolerance=None, regular=False)


@dataclass(frozen=True)
class RoughFactor(Primitive):
    """The matrix's entries are at `positions` of its argument."""

    schedule: Schedule
    positions: Index | None
    is_complex: bool
    members: int = 1

    def __call__(self, values: Node) -> Node:
        return Node(self, (values,), (self.batch.kept,), INT32)

    @property
    def batch(self) -> Batch:
        return Batch(self.schedule, self.is_complex, self.members, FLOAT32)

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        return self.batch.factor(outputs[0], inputs[0], self.positions)


@dataclass(frozen=True)
class RoughSolve(Primitive):
    """Of the factors, and of b in double precision, which is (rows, columns, members)."""

    factor: RoughFactor

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        (factors, b), suspects = inputs, Buffer(self.factor.members + 1, BOOL)
        return self.factor.batch.solve(outputs[0], suspects, b, factors, factors, UNCHECKED)


class RoughFactors(NamedTuple):
    op: RoughFactor
    node: Node

    def solve(self, b: Node) -> Node:
        """Nothing is checked, and the result may be NaN. b is complex if the matrix is."""
        wide = b.cast(COMPLEX128 if self.op.is_complex else FLOAT64)
        return Node(RoughSolve(self.op), (self.node, wide), b.shape, wide.dtype).cast(b.dtype)


def factor_roughly(
    lowering: Lowering, pattern: Pattern, values: Node, positions: Index | None
) -> RoughFactors | None:
    """Of a sorted pattern. None unless it is one for the CPU's lanes."""
    system, schedule = planned(lowering, pattern, 1)
    assert not system.order
    if not schedule or lowering.backend.own_lanes(schedule, is_complex(values.dtype), 1):
        return None
    op = RoughFactor(schedule, positions, is_complex(values.dtype))
    return RoughFactors(op, op(_narrowed(values)))


def _narrowed(x: Node) -> Node:
    """Rounded where it is computed, and only then moved."""
    dtype = complex_of(FLOAT32) if is_complex(x.dtype) else FLOAT32
    if x.op is RESHAPE or isinstance(x.op, Place | Reinterpret):
        return Node(x.op, tuple(map(_narrowed, x.args)), x.shape, dtype)
    return x.cast(dtype)

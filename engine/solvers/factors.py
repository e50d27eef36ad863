"""Direct solves as nodes: `factor` a matrix, or a batch on one pattern, and `solve` with it."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from argand.engine.compiler.lowering import Lowering
from argand.engine.ir.node import Alias, Input, Node, literal, zeros
from argand.engine.ir.primitives import dense
from argand.engine.ir.primitives.sparse import gather
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.dtypes import BOOL, FLOAT64, DType, complex_of, is_complex
from argand.engine.solvers.demands import BACKWARD_ERROR, Demands
from argand.engine.solvers.direct import Factor, Solve, schedule_for, where_failed
from argand.engine.solvers.lanes.schedule import Schedule
from argand.engine.solvers.system import System, system_of

Errors: TypeAlias = Literal["raise", "nan", "ignore"]


class Factors(NamedTuple):
    """b is (rows, columns), or (rows, columns, members) if the values have members.

    `tolerance` bounds the backward error. With None, nothing is checked.
    "ignore" leaves out the test for a singular matrix. `returned` is the type that the user gets,
    if that is not x's.
    """

    op: Factor
    values: Node  # sorted, and in double precision
    node: Node
    step: int | None  # of the graph, for errors

    def solve(
        self,
        b: Node,
        adjoint: bool = False,
        errors: Errors = "raise",
        tolerance: float | None = BACKWARD_ERROR,
        returned: DType | None = None,
    ) -> Node:
        """A⁻¹ b, or A⁻ᴴ b. With "nan", a member that fails is NaN, and otherwise it is an error."""
        x, failed = self._solve(b, adjoint, errors, tolerance, returned, errors != "nan")
        return where_failed(self.op.system, failed, math.nan, x) if errors == "nan" else x

    def attempt(
        self,
        b: Node,
        adjoint: bool = False,
        errors: Errors = "nan",
        tolerance: float | None = BACKWARD_ERROR,
    ) -> tuple[Node, Node]:
        """Also a bool for each member, true where it failed and is 0. Only "raise" raises."""
        return self._solve(b, adjoint, errors, tolerance, None, errors == "raise")

    def _solve(
        self,
        b: Node,
        adjoint: bool,
        errors: Errors,
        tolerance: float | None,
        returned: DType | None,
        raises: bool,
    ) -> tuple[Node, Node]:
        system, members, wide = self.op.system, self.op.members, self.values.dtype
        dtype = complex_of(b.dtype) if is_complex(wide) else b.dtype
        if not b.size:
            return zeros(b.shape, dtype), zeros((system.batch * members,), BOOL)
        regular = errors != "ignore" and tolerance is not None
        demands = Demands(adjoint, tolerance, regular, False, returned or dtype)
        given = b.cast(np.promote_types(wide, dtype)).reshape((system.size, b.shape[1], members))
        in_parts = given.dtype != wide  # a real matrix solves for each part as for a column
        given = _as_columns(given) if in_parts else given
        x, failed = Solve(self.op, demands, raises, self.step)(self.values, given, self.node)
        return (_from_columns(x) if in_parts else x).reshape(b.shape).cast(dtype), failed


def factor(lowering: Lowering, pattern: Pattern, values: Node, is_reused: bool = False) -> Factors:
    """`values` is (entries,) or (entries, members). A pattern with three axes is one matrix, with
    those of its batch along the diagonal. Factors that will serve many solves are `is_reused`."""
    members, backend = math.prod(values.shape[1:]), lowering.backend
    system, schedule = planned(lowering, pattern, members)
    source = values
    while isinstance(source.op, Alias):
        source = source.args[0]
    peers: set[int] = lowering.shared(system, set)
    peers.add(id(source))
    is_input = isinstance(source.op, Input) and lowering.is_sparse_input(source.op.number)
    op = Factor(system, schedule, members, is_input, peers, backend, is_reused)
    wide = gather(values, system.order).cast(np.promote_types(values.dtype, FLOAT64))
    return Factors(op, wide, op(wide, source) or literal(0, BOOL), lowering.step)


def planned(lowering: Lowering, pattern: Pattern, members: int) -> tuple[System, Schedule | None]:
    """The cache may have no room, and only solves with one System and Schedule share factors."""
    system = lowering.shared((system_of, pattern), lambda: system_of(lowering.device, pattern))
    key = schedule_for, system, members > 1
    return system, lowering.shared(key, lambda: schedule_for(lowering.backend, system, members))


def _as_columns(z: Node) -> Node:
    rows, columns, members = z.shape
    parts = dense.as_pairs(z).reshape((rows, columns, members, 2))
    return dense.transpose(parts, (0, 1, 3, 2)).reshape((rows, 2 * columns, members))


def _from_columns(x: Node) -> Node:
    rows, columns, members = x.shape
    return dense.as_complex(
        dense.transpose(x.reshape((rows, columns // 2, 2, members)), (0, 1, 3, 2))
    )

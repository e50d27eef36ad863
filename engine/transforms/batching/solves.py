"""Batching rules for direct solves. Matrices that differ by member are factored in lanes."""

from dataclasses import replace

from argand.engine.ir.node import Node, literal, make
from argand.engine.ir.primitives import dense
from argand.engine.runtime.dtypes import BOOL
from argand.engine.solvers.direct import Factor, Solve, schedule_for
from argand.engine.solvers.rough import RoughFactor, RoughSolve
from argand.engine.transforms.batching.table import Batch, Unbatchable, batches, varies


@batches(Factor)
def _factor(op: Factor, batch: Batch, node: Node, values: Node, *source: Node) -> Node:
    return _wider(op, batch)(values, values) or literal(0, BOOL)


@batches(Solve)
def _solve(
    op: Solve, batch: Batch, node: Node, values: Node, b: Node, factors: Node, *earlier: Node
) -> list[Node]:
    rows, members = op.factor.system.size, op.factor.members
    b = batch.widened(b, node.args[1], (rows, node.args[1].size // (rows * members), members))
    if varies(values, node.args[0]):
        b = b.reshape((rows, b.shape[1], members * batch.members))
        return replace(op, factor=_wider(op.factor, batch))(values, b, factors, *earlier)
    # The members are more columns, which fail together. So it raises, and they then go singly.
    columns = dense.transpose(b, (0, 1, 3, 2)).reshape((rows, b.size // (rows * members), members))
    x, failed = replace(op, raises=True)(values, columns, factors, *earlier)
    x = x.reshape((rows, b.shape[1], batch.members, members))
    return [dense.transpose(x, (0, 1, 3, 2)), failed]


@batches(RoughFactor)
def _rough_factor(op: RoughFactor, batch: Batch, node: Node, values: Node) -> Node:
    return replace(op, members=op.members * batch.members)(values)


@batches(RoughSolve)
def _rough_solve(op: RoughSolve, batch: Batch, node: Node, factors: Node, b: Node) -> Node:
    rows, members = op.factor.schedule.structure.side, op.factor.members
    b = batch.widened(b, node, (rows, node.size // (rows * members), members))
    if varies(factors, node.args[0]):
        wider = RoughSolve(replace(op.factor, members=members * batch.members))
        return make(wider, (factors, b), b.shape, b.dtype)
    columns = dense.transpose(b, (0, 1, 3, 2))
    return dense.transpose(make(op, (factors, columns), columns.shape, b.dtype), (0, 1, 3, 2))


def _wider(op: Factor, batch: Batch) -> Factor:
    """Matrices with too much fill for lanes go one at a time."""
    members = op.members * batch.members
    schedule = op.schedule or schedule_for(batch.backend, op.system, members)
    if not schedule:
        raise Unbatchable
    return replace(op, schedule=schedule, members=members, is_input=False)

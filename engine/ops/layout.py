"""Moves lowered tensors between layouts: dense, hybrid, and one pattern to another."""

import math

import numpy as np

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.ir.node import Node
from argand.engine.ir.primitives.dense import broadcast
from argand.engine.ir.primitives.sparse import gather, segment_sum
from argand.engine.ir.subgraph import Parameter
from argand.engine.patterns import plans, rearranging
from argand.engine.patterns.index import Index, inverse
from argand.engine.patterns.pattern import Pattern, flat_positions, make_pattern
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import BOOL, INT64, Array, DType
from argand.engine.runtime.traversal import in_order


def regroup(device: Device, values: Node, plan: plans.Coalesced) -> Lowered:
    """Move values to their slots, adding up those that share one."""
    pattern, slots = plan
    if slots and slots.unique:
        return Lowered(gather(values, inverse(device, slots)), pattern)
    return Lowered(segment_sum(values, slots), pattern)


def pick(values: Node, picked: rearranging.Picked) -> Lowered:
    return Lowered(gather(values, picked.source), picked.pattern)


def counting(lowering: Lowering, length: int) -> Node:
    """0, 1, 2 and so on."""
    device = lowering.device
    return lowering.constant(rearranging.stepped(device, 0, 1, length, length).on(device)).cast(
        INT64
    )


def taken_along(device: Device, x: Node, axis: int, wanted: Index) -> Node:
    outer, after = math.prod(x.shape[:axis]), x.shape[axis + 1 :]
    rows = x.reshape((outer * x.shape[axis], math.prod(after)))
    taken = gather(rows, rearranging.taken_rows(device, wanted, outer))
    return taken.reshape((*x.shape[:axis], wanted.size, *after))


def all_positions(device: Device, pattern: Pattern) -> Index:
    return flat_positions(device, pattern, tuple(range(len(pattern.shape))))


def densify(device: Device, x: Lowered) -> Node:
    if not x.pattern:
        return x.values
    return segment_sum(x.values, all_positions(device, x.pattern)).reshape(x.shape)


def with_sparse_dim(device: Device, x: Lowered, sparse_dim: int) -> Lowered:
    """The same tensor with more or fewer sparse axes. A dense one is stored whole."""
    shape, pattern = x.shape, x.pattern
    held = len(pattern.shape) if pattern else 0
    if sparse_dim == held:
        return x
    if pattern and sparse_dim < held:
        blocks, places = plans.nest(device, pattern, sparse_dim)
        values = segment_sum(x.values, places)
    else:
        blocks, values = plans.expand(device, pattern, shape[held:sparse_dim]), x.values
    return Lowered(values.reshape((blocks.nnz, *shape[sparse_dim:])), blocks)


def fully_sparse(device: Device, x: Lowered) -> Lowered:
    return with_sparse_dim(device, x, len(x.shape))


def without_first_axis(device: Device, x: Lowered) -> Lowered:
    """Drops the only sparse axis, of length 1. The next becomes sparse, if there is one."""
    if len(x.shape) == 1:
        return Lowered(x.values.sum())
    x = with_sparse_dim(device, x, 2)
    return regroup(device, x.values, plans.project(device, x.stored, (1,)))


def nonzero_rows(lowering: Lowering, x: Node, rows: int, dtype: DType) -> Array:
    """Whether each of so many equal parts of x holds a non-zero of this type. x is computed now."""
    lowering.evaluate(x)
    is_nonzero = lowering.evaluate(x.cast(dtype).cast(BOOL)).reshape(rows, -1)
    return is_nonzero.any(axis=1) if x.size > rows else is_nonzero.reshape(rows)


def one_place(device: Device, entries: int) -> Pattern:
    """A pattern of shape (1,), with one entry or none."""
    return make_pattern(device, [device.xp.zeros(entries, np.int32)], (1,), canonical=True)


def sample(device: Device, x: Lowered, like: Lowered) -> Node:
    """The values of x at the entries of `like`. A dense x is broadcast to its shape."""
    target = like.values.shape
    if not like.pattern:
        return broadcast(densify(device, x), target)
    held = len(like.pattern.shape)
    if x.pattern:
        sparse_dim = max(held, len(x.pattern.shape))
        x, like = with_sparse_dim(device, x, sparse_dim), with_sparse_dim(device, like, sparse_dim)
        if plans.same(device, x.stored, like.stored):
            return x.values.reshape(target)
        return gather(x.values, plans.lookup(device, x.stored, like.stored)).reshape(target)
    shape = (1,) * (len(like.shape) - len(x.shape)) + x.shape
    axes = tuple(axis for axis in range(held) if shape[axis] != 1)
    rows = x.values.reshape((math.prod(shape[:held]), *shape[held:]))
    if axes:
        rows = gather(rows, flat_positions(device, like.stored, axes))
    return broadcast(rows, target)


def align(
    device: Device, tensors: list[Lowered], intersect: bool = False
) -> tuple[Pattern, list[Node]]:
    """Sparse tensors' values on the union or the intersection of their patterns."""
    tensors = same_sparse_dim(device, tensors)
    pattern, sources = plans.align(device, tuple(x.stored for x in tensors), intersect)
    return pattern, [gather(x.values, source) for x, source in zip(tensors, sources, strict=True)]


def same_sparse_dim(device: Device, tensors: list[Lowered]) -> list[Lowered]:
    sparse_dim = max(len(x.pattern.shape) for x in tensors if x.pattern)
    return [with_sparse_dim(device, x, sparse_dim) for x in tensors]


def varies(node: Node) -> bool:
    """Whether it changes within a loop or a batch, so that it can't be evaluated beforehand."""
    return any(isinstance(source.op, Parameter) for source in in_order([node]))

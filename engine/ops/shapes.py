"""Ops that rearrange elements. A sparse tensor stays sparse."""

import math
from collections.abc import Sequence

import numpy as np

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import Node
from argand.engine.ir.primitives import dense as arrays
from argand.engine.ir.primitives import taking
from argand.engine.ir.primitives.sparse import gather
from argand.engine.ops.attrs import Integer, Integers, OptionalIntegers
from argand.engine.ops.layout import (
    densify,
    fully_sparse,
    pick,
    regroup,
    taken_along,
    with_sparse_dim,
    without_first_axis,
)
from argand.engine.ops.rules import (
    axes_of,
    axis_of,
    check_indices,
    common_dtype,
    differ,
    new_pattern,
)
from argand.engine.ops.run_time_indices import checked_positions, is_read_at_run_time
from argand.engine.ops.table import Rule, op
from argand.engine.patterns import plans, rearranging
from argand.engine.patterns.index import Index, intern
from argand.engine.patterns.pattern import positions
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import HostArray
from argand.engine.runtime.spec import UNKNOWN, Shape, Spec
from argand.engine.runtime.symbols import length_of, recorded, span

GROUP = "Shape"


def _same_count(x: Spec, out: Spec) -> Spec:
    """`out`, known to have the entries of x if it keeps its dense axes."""
    keeps_blocks = out.sparse and out.ndim - out.sparse_dim == x.ndim - x.sparse_dim
    return out._replace(nnz=x.nnz) if keeps_blocks else out


@op(GROUP)
def transpose(x: Spec, perm: OptionalIntegers = None) -> Rule:
    """x with its axes in the order `perm`, by default reversed. Also written `x.T`."""
    order = axes_of(range(x.ndim)[::-1] if perm is None else perm, x.ndim)
    if len(order) != x.ndim:
        raise GraphError(f"perm {perm} must name each of the {x.ndim} axes")
    held = x.sparse_dim if all(axis < x.sparse_dim for axis in order[: x.sparse_dim]) else x.ndim

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        if not x.pattern:
            return Lowered(arrays.transpose(x.values, order))
        x = with_sparse_dim(lowering.device, x, held)
        values = arrays.transpose(x.values, (0, *(axis - held + 1 for axis in order[held:])))
        if order[:held] == tuple(range(held)):
            return x.of(values)
        return regroup(
            lowering.device, values, plans.project(lowering.device, x.stored, order[:held])
        )

    shape = tuple(x.shape[axis] for axis in order)
    return Rule(_same_count(x, new_pattern([x], shape, x.dtype, held)), lower)


def reshaped(device: Device, x: Lowered, shape: Shape, sparse_dim: int) -> Lowered:
    """x with another shape, whose dense axes are the last of its own."""
    if not x.pattern or not shape:
        return Lowered(densify(device, x).reshape(shape))
    x = with_sparse_dim(device, x, len(x.shape) - len(shape) + sparse_dim)
    if x.shape == shape:
        return x
    return pick(x.values, rearranging.reshaped(device, x.stored, shape[:sparse_dim]))


@op(GROUP)
def reshape(x: Spec, shape: Integers) -> Rule:
    """The same elements, row-major, in another shape. One length may be -1, for what is left."""
    size, given = math.prod(x.shape), math.prod(n for n in shape if n != -1)
    if shape.count(-1) > 1 or min(shape, default=0) < -1 or (-1 in shape and not given):
        raise GraphError(f"shape {shape} may have one -1, beside lengths that are all positive")
    new = tuple(size // given if n == -1 else n for n in shape)
    if differ(size, math.prod(new)):
        raise GraphError(f"shape {x.shape} can't become {shape}")
    block = x.shape[x.sparse_dim :]
    keeps_blocks = len(new) > len(block) and new[len(new) - len(block) :] == block
    keeps_blocks &= 0 not in block or x.shape == new
    out = new_pattern([x], new, x.dtype, len(new) - len(block) * keeps_blocks)
    return Rule(
        _same_count(x, out), lambda lowering, x: reshaped(lowering.device, x, new, out.sparse_dim)
    )


@op(GROUP)
def slice_(
    x: Spec, axes: Integers, starts: Integers, ends: Integers, steps: OptionalIntegers = None
) -> Rule:
    """x[start:end:step] along each of `axes`, with Python's rules for the bounds."""
    steps = (1,) * len(axes) if steps is None else steps
    if not len(axes) == len(starts) == len(ends) == len(steps):
        raise GraphError("axes, starts, ends and steps must be equally long")
    if 0 in steps:
        raise GraphError("a step can't be 0")
    cuts = dict(zip(axes_of(axes, x.ndim), map(slice, starts, ends, steps), strict=True))
    box = tuple(span(n)[cuts.get(at, slice(None))] for at, n in enumerate(x.shape))
    shape = tuple(n if n is UNKNOWN else length_of(box[at]) for at, n in enumerate(x.shape))
    held = x.sparse_dim

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        if not x.pattern:
            return Lowered(arrays.window(x.values, box))
        if box[:held] != tuple(map(span, x.pattern.shape)):
            x = pick(x.values, rearranging.sliced(lowering.device, x.pattern, box[:held]))
        return x.of(arrays.window(x.values, (span(x.stored.nnz), *box[held:])))

    return Rule(new_pattern([x], shape, x.dtype, held), lower)


def planned_positions(lowering: Lowering, indices: Node, length: int) -> Index:
    """Evaluated now and checked. Negative ones count from the end."""
    return _interned(lowering.evaluate_on_host(indices), length)


@recorded
def _interned(given: HostArray, length: int) -> Index:
    given = positions(given.ravel(), length, "indices", lowest=-length).astype(np.int64)
    return intern(np.where(given < 0, given + length, given), length)


@op(GROUP)
def take(x: Spec, indices: Spec, axis: Integer = 0) -> Rule:
    """The slices of x at `indices` along an axis. Indices may repeat, or count from the end."""
    check_indices(indices, "indices")
    axis, held = axis_of(axis, x.ndim), x.sparse_dim
    length, block = x.shape[axis], indices.shape

    def lower(lowering: Lowering, x: Lowered, indices: Lowered) -> Lowered:
        device = lowering.device
        if axis >= held and length and is_read_at_run_time(lowering, indices.values):
            checked = checked_positions(lowering, indices.values, length)
            return x.of(taking.take(x.values, checked, axis - held + bool(held)))
        wanted = planned_positions(lowering, indices.values, length)
        if axis >= held:
            return x.of(taken_along(device, x.values, axis - held + bool(held), wanted))
        if held == 1 and not block:
            one = pick(x.values, rearranging.taken(device, x.stored, 0, wanted, (1,)))
            return without_first_axis(device, one)
        return pick(x.values, rearranging.taken(device, x.stored, axis, wanted, block))

    shape = x.shape[:axis] + block + x.shape[axis + 1 :]
    return Rule(new_pattern([x], shape, x.dtype, held + (len(block) - 1) * (axis < held)), lower)


@op(GROUP)
def diagonal(x: Spec, offset: Integer = 0, axis1: Integer = 0, axis2: Integer = 1) -> Rule:
    """The diagonal of two axes, as a new last axis. A positive offset is above the main one."""
    first, second = axes_of((axis1, axis2), x.ndim)
    others = [axis for axis in range(x.ndim) if axis not in (first, second)]
    rows, cols = x.shape[first], x.shape[second]
    length = max(0, min(rows + min(offset, 0), cols - max(offset, 0)))
    shape = (*(x.shape[at] for at in others), UNKNOWN if UNKNOWN in (rows, cols) else length)

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        device = lowering.device
        if x.pattern:
            x = fully_sparse(device, x)
            axes = (first, second)
            return pick(x.values, rearranging.diagonal(device, x.stored, offset, axes, length))
        outer = math.prod(shape[:-1])
        start = offset if offset >= 0 else -offset * cols
        along = rearranging.stepped(device, start, cols + 1, length, rows * cols)
        elements = arrays.transpose(x.values, [*others, first, second]).reshape((x.values.size,))
        return Lowered(gather(elements, rearranging.taken_rows(device, along, outer)))

    return Rule(new_pattern([x], shape, x.dtype, len(shape)), lower)


@op(GROUP)
def diag(x: Spec, k: Integer = 0) -> Rule:
    """The CSR matrix with a vector on its k-th diagonal, or that diagonal of a matrix."""
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise GraphError(f"x must be a vector or a matrix, but has shape {x.shape}")

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        x = fully_sparse(lowering.device, x)
        return pick(x.values, rearranging.on_diagonal(lowering.device, x.stored, k))

    shape = (x.shape[0] + abs(k),) * 2
    return Rule(Spec("csr", shape, x.dtype, 2, x.index_dtype, x.values_shape[0]), lower)


@op(GROUP)
def kron(x: Spec, y: Spec) -> Rule:
    """The Kronecker product. It is sparse if either factor is."""
    ndim, dtype = max(x.ndim, y.ndim), common_dtype([x, y])
    outer, inner = ((1,) * (ndim - z.ndim) + z.shape for z in (x, y))

    def lower(lowering: Lowering, x: Lowered, y: Lowered) -> Lowered:
        device, x, y = lowering.device, x.cast(dtype), y.cast(dtype)
        if not x.pattern and not y.pattern:
            both, ones = _interleaved(outer, inner), (1,) * ndim
            a = arrays.broadcast(x.values.reshape(_interleaved(outer, ones)), both)
            return Lowered(a * arrays.broadcast(y.values.reshape(_interleaved(ones, inner)), both))
        x = fully_sparse(device, reshaped(device, x, outer, ndim))
        y = fully_sparse(device, reshaped(device, y, inner, ndim))
        pattern, of_x, of_y = rearranging.kron(device, x.stored, y.stored)
        return Lowered(gather(x.values, of_x) * gather(y.values, of_y), pattern)

    shape = tuple(a * b for a, b in zip(outer, inner, strict=True))
    return Rule(new_pattern([x, y], shape, dtype, ndim), lower)


def _interleaved(first: Sequence[int], second: Sequence[int]) -> Shape:
    return tuple(n for pair in zip(first, second, strict=True) for n in pair)

"""Matrix products."""

import math
from typing import NamedTuple

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import Node
from argand.engine.ir.primitives import dense as arrays
from argand.engine.ir.primitives.matmul import matmul as dense_matmul
from argand.engine.ir.primitives.sparse import gather, sddmm, spgemm, spmm
from argand.engine.ops.attrs import Number
from argand.engine.ops.layout import fully_sparse, regroup, sample
from argand.engine.ops.rules import (
    broadcast_shapes,
    check_sparse,
    common_dtype,
    differ,
    new_pattern,
    same_shape,
)
from argand.engine.ops.table import Rule, op
from argand.engine.patterns.pattern import flat_positions
from argand.engine.patterns.products import Axes, plan_product
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import DType, is_complex, real_of, working
from argand.engine.runtime.spec import Shape, Spec, dense
from argand.engine.tensors.graph import Tensor, apply

GROUP = "Linear algebra"


class _Side(NamedTuple):
    """An operand's axes, by their part in a product. Its other axes have length 1."""

    shared: tuple[int, ...]  # batch axes of both operands
    own: tuple[int, ...]  # batch axes along which the other is broadcast, and the row or column
    inner: tuple[int, ...]
    # The axes of the result that `shared` and `own` become.
    shared_out: tuple[int, ...]
    own_out: tuple[int, ...]


def _product_shape(x: Shape, y: Shape) -> Shape:
    if not x or not y:
        raise GraphError(f"needs vectors or matrices, but the shapes are {x} and {y}; use *")
    if differ(x[-1], y[-2:][0]):
        raise GraphError(f"shapes {x} and {y} don't fit: {x[-1]} columns meet {y[-2:][0]} rows")
    return broadcast_shapes(x, y, ignored=2) + x[-2:-1] + y[1:][-1:]


def _sides(x: Shape, y: Shape) -> tuple[_Side, _Side]:
    rank = max(len(x), len(y), 2) - 2
    x_batch, y_batch = ({at + rank + 2 - len(z): at for at in range(len(z) - 2)} for z in (x, y))
    from_y = [at for at in y_batch if y[y_batch[at]] != 1 or at not in x_batch]
    from_x = [at for at in x_batch if x[x_batch[at]] != 1 or at not in from_y]
    shared = tuple(at for at in from_x if at in from_y)

    def side(
        batch: dict[int, int], used: list[int], free: list[int], inner: int, out: int
    ) -> _Side:
        own = [at for at in used if at not in shared]
        axes = (*(batch[at] for at in own), *free)
        return _Side(
            tuple(batch[at] for at in shared), axes, (inner,), shared, (*own, *[out] * len(free))
        )

    row, col = [len(x) - 2] * (len(x) > 1), [len(y) - 1] * (len(y) > 1)
    return (
        side(x_batch, from_x, row, len(x) - 1, rank),
        side(y_batch, from_y, col, max(len(y) - 2, 0), rank + len(row)),
    )


def _grouped(x: Node, *groups: tuple[int, ...]) -> Node:
    """A dense array with one axis for each group of its axes."""
    order = [axis for group in groups for axis in group]
    order += [axis for axis in range(len(x.shape)) if axis not in order]
    shape = tuple(math.prod(x.shape[axis] for axis in group) for group in groups)
    return arrays.transpose(x, order).reshape(shape)


def _ungrouped(result: Node, axes: tuple[int, ...], shape: Shape) -> Node:
    """A dense result whose axes came in the order `axes`."""
    result = result.reshape(tuple(shape[axis] for axis in axes))
    return arrays.transpose(result, [axes.index(axis) for axis in range(len(shape))])


def _sparse_dense(
    device: Device, a: Lowered, a_side: _Side, x: Node, x_side: _Side, shape: Shape
) -> Node:
    rows = flat_positions(device, a.stored, a_side.shared + a_side.own)
    cols = flat_positions(device, a.stored, a_side.shared + a_side.inner)
    product = spmm(a.values, _grouped(x, x_side.shared + x_side.inner, x_side.own), rows, cols)
    return _ungrouped(product, a_side.shared_out + a_side.own_out + x_side.own_out, shape)


def _sparse_sparse(device: Device, x: Lowered, left: _Side, y: Lowered, right: _Side) -> Lowered:
    axes = left.shared_out + left.own_out + right.own_out
    if not axes:
        return Lowered((x.values * sample(device, y, x)).sum())
    product, (x_order, y_order), result = plan_product(
        device,
        x.stored,
        Axes(left.shared + left.own, left.shared + left.inner),
        y.stored,
        Axes(right.shared + right.inner, right.own),
        tuple(axes.index(axis) for axis in range(len(axes))),
    )
    a, b = gather(x.values, x_order), gather(y.values, y_order)
    return regroup(device, spgemm(product, "c", {"a": a, "b": b}), result)


def _real_if_so(x: Lowered, dtype: DType) -> Lowered:
    """In the precision of a type, but still real if it was."""
    return x.cast(dtype if is_complex(x.values.dtype) else real_of(dtype))


@op(GROUP)
def matmul(x: Spec, y: Spec) -> Rule:
    """x @ y, with NumPy's rules for vectors and batches.

    Of two sparse tensors it is sparse, on exactly the entries that their patterns give rise to.
    """
    shape, dtype = _product_shape(x.shape, y.shape), common_dtype([x, y])

    def lower(lowering: Lowering, x: Lowered, y: Lowered) -> Lowered:
        device, (left, right) = lowering.device, _sides(x.shape, y.shape)
        if x.pattern and y.pattern:
            x, y = (fully_sparse(device, z.cast(dtype)) for z in (x, y))
            return _sparse_sparse(device, x, left, y, right)
        if x.pattern or y.pattern:
            (a, a_side), (b, b_side) = [(x, left), (y, right)][:: 1 if x.pattern else -1]
            a = fully_sparse(device, _real_if_so(a, dtype))
            return Lowered(_sparse_dense(device, a, a_side, b.cast(dtype).values, b_side, shape))
        u = _grouped(_real_if_so(x, dtype).values, left.shared, left.own, left.inner)
        v = _grouped(y.cast(dtype).values, right.shared, right.inner, right.own)
        if not shape:
            return Lowered((u.cast(v.dtype).reshape(v.shape) * v).sum())
        axes = left.shared_out + left.own_out + right.own_out
        return Lowered(_ungrouped(dense_matmul(u, v), axes, shape))

    if x.sparse and y.sparse:
        return Rule(new_pattern([x, y], shape, dtype, len(shape)), lower)
    return Rule(dense(shape, dtype), lower)


@op(GROUP)
def mv(x: Tensor, vec: Tensor) -> Tensor:
    """A matrix, or a batch of them, times a vector."""
    if x.ndim < 2 or vec.ndim != 1:
        raise GraphError(
            f"needs a matrix and a vector, but the shapes are {x.shape} and {vec.shape}"
        )
    return x @ vec


@op(GROUP)
def addmm(input: Tensor, x: Tensor, y: Tensor, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """beta * input + alpha * (x @ y). It is sparse if all three are."""
    ignored = apply("zeros_like", input) if beta == 0 else input  # even if it holds NaN
    return beta * ignored + alpha * (x @ y)


@op(GROUP)
def masked_matmul(x: Spec, y: Spec, mask: Spec) -> Rule:
    """x @ y at the stored entries of `mask`, in its format and order.

    Of dense x and y, only those entries are computed.
    """
    check_sparse(mask, "mask")
    product, multiply = matmul(x, y)
    same_shape([product.shape, mask.shape])
    dtype = working(product.dtype)

    def lower(lowering: Lowering, x: Lowered, y: Lowered, mask: Lowered) -> Lowered:
        device = lowering.device
        if x.pattern or y.pattern:
            return mask.of(sample(device, multiply(lowering, x, y), mask))
        pattern, sides = fully_sparse(device, mask).stored, _sides(x.shape, y.shape)
        u, v = (
            _grouped(z.values.cast(dtype), side.shared + side.own, side.inner)
            for z, side in zip((x, y), sides, strict=True)
        )
        rows, cols = (flat_positions(device, pattern, s.shared_out + s.own_out) for s in sides)
        return mask.of(sddmm(u, v, rows, cols))

    return Rule(mask.of(product.dtype), lower)

"""Ops that add up along axes."""

import math
import numbers
from typing import Any

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.primitives.cumulative import running_sum
from argand.engine.ir.primitives.scaling import norms
from argand.engine.ops.attrs import (
    Flag,
    NormOrder,
    OptionalDType,
    OptionalInteger,
    OptionalIntegers,
)
from argand.engine.ops.binary import multiply
from argand.engine.ops.groups import Groups, reduced_spec
from argand.engine.ops.idioms.table import named_axes
from argand.engine.ops.rules import axes_of, axis_of, common_dtype, densifies, differ
from argand.engine.ops.shapes import reshape
from argand.engine.ops.table import Rule, op
from argand.engine.runtime.dtypes import FLOAT64, INT64, DType, is_inexact, named, real_of
from argand.engine.runtime.spec import Spec, dense
from argand.engine.tensors.graph import Tensor, apply, as_tensor

GROUP = "Reductions"


def as_float(dtype: DType) -> DType:
    return dtype if is_inexact(dtype) else FLOAT64


@op(GROUP)
def sum_(
    x: Spec, axis: OptionalIntegers = None, dtype: OptionalDType = None, keepdim: Flag = False
) -> Rule:
    """The sum over some axes, which keeps a sparse tensor sparse, or over all, which is dense.

    Integers and bools are summed as int64 unless `dtype` says otherwise.
    """
    axes = axes_of(axis, x.ndim)
    summed = named(dtype) if dtype else x.dtype if is_inexact(x.dtype) else INT64

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        groups = Groups(lowering, x, axes, keepdim)
        return groups.result(groups.add_up(x.cast(summed).values))

    return Rule(reduced_spec(x, axes, keepdim, summed), lower)


@op(GROUP)
def mean(
    x: Spec, axis: OptionalIntegers = None, dtype: OptionalDType = None, keepdim: Flag = False
) -> Rule:
    """The sum divided by the number of elements summed, absent ones included."""
    averaged = named(dtype) if dtype else as_float(x.dtype)
    spec, add_up = sum_(x, axis, as_float(averaged).name, keepdim)
    count = math.prod([1.0, *(x.shape[at] for at in axes_of(axis, x.ndim))])

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        total = add_up(lowering, x)
        return total.map("divide", lowering.scalar(count, real_of(total.values.dtype)))

    return Rule(spec.of(averaged), lower)


@op(GROUP)
def cumsum(x: Spec, axis: OptionalInteger = None, dtype: OptionalDType = None) -> Rule:
    """The running sums along an axis of a dense tensor, or of its elements made flat."""
    if x.sparse:
        raise densifies("cumsum of a sparse tensor")
    shape = (math.prod(x.shape),) if axis is None else x.shape
    at, summed = axis_of(axis or 0, len(shape)), sum_(x, None, dtype).spec.dtype

    def lower(_: Lowering, x: Lowered) -> Lowered:
        return Lowered(running_sum(x.cast(summed).values.reshape(shape), at))

    return Rule(dense(shape, summed), lower)


@op(GROUP)
def vdot(x: Spec, y: Spec) -> Rule:
    """The sum of conj(x) * y over all elements, of which both have as many."""
    if differ(math.prod(x.shape), math.prod(y.shape)):
        raise GraphError(f"shapes {x.shape} and {y.shape} must have as many elements")

    def lower(lowering: Lowering, a: Lowered, b: Lowered) -> Lowered:
        like_x, reshaped = reshape(y, x.shape)
        b = reshaped(lowering, b)
        b = b.of(
            b.values.reshape((b.stored.nnz, *like_x.values_shape[1:]) if b.pattern else x.shape)
        )
        product = multiply(x, like_x).lower(lowering, a.of(a.values.conj()), b)
        return Lowered(product.values.sum())

    return Rule(dense((), common_dtype([x, y])), lower)


def _by_other_ops(
    x: Any = None,
    ord: Any = None,
    axis: Any = None,
    keepdim: Any = False,
    *extra: Any,
    keepdims: Any = False,
    **others: Any,
) -> Tensor | None:
    """The norms that are a maximum, or a sum of other powers than squares."""
    if x is None or not isinstance(ord, numbers.Real | str) or ord in (2, "fro") or extra or others:
        return None
    x, order = as_tensor(x), math.inf if ord == "inf" else ord
    axes, keepdim = named_axes(axis, x.ndim), keepdim or keepdims
    sizes: Tensor = abs(x.astype(as_float(x.dtype)))
    if len(axes) == 2 and order in (1, math.inf):
        return sizes.sum(axes[order != 1], None, True).max(axes, keepdim)
    if len(axes) != 1 or isinstance(order, str) or not float(order) >= 1:
        return None
    if order in (1, math.inf):
        return sizes.sum(axes, None, keepdim) if order == 1 else sizes.max(axes, keepdim)
    largest = sizes.max(axes, True).to_dense().stop_gradient()
    scale = apply("where", (largest > 0) & largest.isfinite(), largest, 1)
    total = ((sizes / scale) ** float(order)).sum(axes, None, keepdim)
    root = apply("where", total != 0, total ** (1 / float(order)), 0)
    return root * scale.reshape(root.spec.shape)


@op(GROUP, divert=_by_other_ops)
def norm(
    x: Spec, ord: NormOrder = None, axis: OptionalIntegers = None, keepdim: Flag = False
) -> Rule:
    """The Euclidean or Frobenius norm, over all axes or some.

    `ord` may be from 1 to inf along one axis, and 1, inf or "fro" over two. It doesn't overflow
    unless the result does, and its gradient at 0 is 0.
    """
    axes, dtype = axes_of(axis, x.ndim), as_float(x.dtype)
    if ord is not None and (ord, len(axes)) not in ((2, 1), ("fro", 2)):
        raise GraphError(
            f"ord={ord!r} over {len(axes)} axes is not supported: use from 1 to inf along one axis,"
            " or 1, inf or 'fro' over two"
        )

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        groups, values = Groups(lowering, x, axes, keepdim), x.cast(dtype).values
        return groups.result(norms(values, groups.add_up, groups.spread))

    return Rule(reduced_spec(x, axes, keepdim, real_of(dtype)), lower)

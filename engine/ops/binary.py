"""Elementwise ops of two tensors."""

import numpy as np

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ops.broadcasting import like_product, like_sum, on_all, on_stored
from argand.engine.ops.filling import keeping_pattern, zero_at_zero
from argand.engine.ops.rules import (
    broadcast_shapes,
    check_broadcasts_to,
    check_dense,
    check_real,
    common_dtype,
    densifies,
    is_broadcast,
)
from argand.engine.ops.table import Rule, op
from argand.engine.runtime.dtypes import BOOL, FLOAT64, complex_of, inexact_of, is_inexact, named
from argand.engine.runtime.spec import Spec

GROUP = "Binary"


@op(GROUP)
def add(x: Spec, y: Spec) -> Rule:
    """x + y. Two sparse tensors give the union of their patterns; sparse + dense is dense."""
    return like_sum("add", x, y, common_dtype([x, y]))


@op(GROUP)
def subtract(x: Spec, y: Spec) -> Rule:
    """x - y. Two sparse tensors give the union of their patterns; sparse - dense is dense."""
    dtype = common_dtype([x, y])
    if dtype == BOOL:
        raise GraphError("is not defined for bool; cast the tensors first")
    return like_sum("subtract", x, y, dtype)


@op(GROUP)
def multiply(x: Spec, y: Spec) -> Rule:
    """x * y. Two sparse tensors give the intersection of their patterns; one keeps its own."""
    return like_product("multiply", x, y, common_dtype([x, y]))


@op(GROUP)
def divide(x: Spec, y: Spec) -> Rule:
    """x / y. A sparse x keeps its pattern, or beside a sparse y of full shape gives the union."""
    if y.sparse and not x.sparse:
        raise densifies("dividing a dense tensor or a scalar by a sparse tensor")
    dtype = common_dtype([x, y])
    spreads = not y.sparse or is_broadcast(y.shape, broadcast_shapes(x.shape, y.shape))
    how = on_stored if x.sparse and spreads else like_sum
    return how("divide", x, y, dtype if is_inexact(dtype) else FLOAT64)


def _whole_division(function: str, x: Spec, y: Spec) -> Rule:
    check_real(x)
    check_real(y)
    if y.sparse:
        raise densifies("a sparse divisor")
    dtype = common_dtype([x, y])
    return (on_stored if x.sparse else on_all)(
        function, x, y, named("int8") if dtype == BOOL else dtype
    )


@op(GROUP)
def floor_divide(x: Spec, y: Spec) -> Rule:
    """x // y, of real values. A sparse x keeps its pattern. An integer divided by 0 gives 0."""
    return _whole_division("floor_divide", x, y)


@op(GROUP)
def remainder(x: Spec, y: Spec) -> Rule:
    """x % y, which has the sign of y. Otherwise it is as floor_divide."""
    return _whole_division("remainder", x, y)


@op(GROUP, check=zero_at_zero(np.float_power))
def power(x: Spec, y: Spec) -> Rule:
    """x ** y, for a dense tensor y, which must be positive if x is sparse. Integers give floats."""
    if y.sparse:
        raise densifies("a sparse exponent")
    dtype = common_dtype([x, y])
    how = keeping_pattern if x.sparse else on_all
    return how("any_power", x, y, dtype if is_inexact(dtype) else FLOAT64)


@op(GROUP)
def complex_(re: Spec, im: Spec) -> Rule:
    """re + i·im, from real tensors. Patterns combine as in add."""
    check_real(re)
    check_real(im)
    dtype = inexact_of(common_dtype([re, im]))
    spec, lower = like_sum("complex", re, im, dtype)
    return Rule(spec.of(complex_of(dtype)), lower)


@op(GROUP)
def atan2(y: Spec, x: Spec) -> Rule:
    """The angle of the point (x, y), from -π to π. Patterns combine as in add."""
    spec, point = complex_(x, y)

    def lower(lowering: Lowering, y: Lowered, x: Lowered) -> Lowered:
        z = point(lowering, x, y)
        return z.of(z.values.map("angle"))

    return Rule(spec.of(inexact_of(common_dtype([y, x]))), lower)


@op(GROUP)
def add_bias(x: Spec, bias: Spec) -> Rule:
    """Adds a dense tensor, broadcast to the shape of x, to the stored entries only."""
    check_dense(bias, "bias")
    check_broadcasts_to(bias.shape, x.shape)
    return (on_stored if x.sparse else on_all)("add", x, bias, common_dtype([x, bias]))

"""Sums of exponentials, taken relative to the largest so that none overflows."""

import math
from collections.abc import Callable
from typing import Any

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.ir.node import Node
from argand.engine.ops.attrs import Flag, Integer, OptionalIntegers
from argand.engine.ops.broadcasting import values_at
from argand.engine.ops.groups import Groups, reduced_spec
from argand.engine.ops.layout import fully_sparse
from argand.engine.ops.reductions import GROUP, as_float
from argand.engine.ops.rules import (
    axes_of,
    check_broadcasts_to,
    check_dense,
    check_real,
    common_dtype,
)
from argand.engine.ops.table import Rule, op
from argand.engine.runtime.spec import Spec
from argand.engine.tensors.graph import Tensor, apply, as_tensor


def _peak(groups: Groups, values: Node) -> Node:
    """Of the real parts, or 0 where that is infinite."""
    peak = groups.extreme(values.map("real"), "maximum")
    return peak.map("isinf").map("where", 0, peak)


def _normalising(x: Spec, axis: OptionalIntegers, finish: Callable[[Groups, Node], Node]) -> Rule:
    """`finish` gets the values less their group's peak."""
    check_real(x)
    axes, out = axes_of(axis, x.ndim), x.of(as_float(x.dtype))

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        flat = x.cast(out.dtype)
        if any(at < out.sparse_dim for at in axes):
            flat = fully_sparse(lowering.device, flat)
            groups = Groups(lowering, flat, axes, keepdim=True)
        else:
            within = tuple(at - out.sparse_dim + out.sparse for at in axes)
            groups = Groups(lowering, Lowered(flat.values), within, keepdim=True)
        return x.of(finish(groups, flat.values - groups.spread(_peak(groups, flat.values))))

    return Rule(out, lower)


@op(GROUP)
def softmax(x: Spec, axis: Integer = -1) -> Rule:
    """exp(x) divided by its sum along an axis, of real values. Absent entries take no part."""

    def finish(groups: Groups, lowered: Node) -> Node:
        weights = lowered.map("exp")
        return weights / groups.spread(groups.add_up(weights))

    return _normalising(x, (axis,), finish)


@op(GROUP)
def log_softmax(x: Spec, axis: OptionalIntegers = None) -> Rule:
    """The logarithm of softmax, which stays finite. As in SciPy, it is by default over all axes."""

    def finish(groups: Groups, lowered: Node) -> Node:
        return lowered - groups.spread(groups.add_up(lowered.map("exp")).map("log"))

    return _normalising(x, axis, finish)


def _with_sign(
    x: Any = None,
    axis: Any = None,
    b: Any = None,
    keepdim: Any = False,
    return_sign: Any = False,
    *extra: Any,
    keepdims: Any = False,
    **others: Any,
) -> tuple[Tensor, Tensor] | None:
    if x is None or not return_sign or extra or others:
        return None
    x, b = as_tensor(x), as_tensor(1 if b is None else b)
    check_dense(x.spec, "x")
    peak = x.real.logsumexp(axis, abs(b), True).stop_gradient()
    peak = apply("where", peak.isfinite(), peak, 0)
    terms = (x - peak).exp()
    total = (b * apply("where", terms.isfinite() | (b != 0), terms, 0)).sum(
        axis, None, keepdim or keepdims
    )
    return abs(total).log() + peak.reshape(total.spec.shape), total.sign()


@op(GROUP, divert=_with_sign)
def logsumexp(
    x: Spec,
    axis: OptionalIntegers = None,
    b: Spec | None = None,
    keepdim: Flag = False,
    return_sign: Flag = False,
) -> Rule:
    """log(sum(b * exp(x))) over all axes or some, without overflow. Absent entries take no part.

    With `return_sign`, a dense x gives two results: the logarithm of the sum's size, and its sign.
    """
    if b:
        check_broadcasts_to(b.shape, x.shape)
    axes, dtype = axes_of(axis, x.ndim), as_float(common_dtype(filter(None, (x, b))))

    def lower(lowering: Lowering, x: Lowered, *b: Lowered) -> Lowered:
        groups, values = Groups(lowering, x, axes, keepdim), x.cast(dtype).values
        factors = values_at(lowering.device, b[0].cast(dtype), x) if b else None
        counted = factors.map("equal", 0).map("where", -math.inf, values) if factors else values
        peak = _peak(groups, counted)
        terms = (values - groups.spread(peak)).map("exp")
        if factors:  # a term that isn't counted may have overflowed
            terms = (
                terms.map("isfinite").map("or", factors.map("not_equal", 0)).map("choose", terms, 0)
                * factors
            )
        return groups.result(groups.add_up(terms).map("log") + peak)

    return Rule(reduced_spec(x, axes, keepdim, dtype), lower)

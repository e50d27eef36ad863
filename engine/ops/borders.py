"""Ops that extend a tensor beyond its ends, or shift it round them."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import Node, literal
from argand.engine.ir.primitives import dense as arrays
from argand.engine.ops.attrs import Integers, OptionalIntegers, Pairs, one_of
from argand.engine.ops.broadcasting import stretched, stretched_spec
from argand.engine.ops.filling import all_zero
from argand.engine.ops.idioms.shapes import ravel
from argand.engine.ops.layout import fully_sparse, pick, taken_along
from argand.engine.ops.rules import axis_of, check_broadcasts_to, check_dense, new_pattern
from argand.engine.ops.run_time_indices import MANY_INDICES
from argand.engine.ops.shapes import GROUP
from argand.engine.ops.table import Rule, op
from argand.engine.patterns import assembling, rearranging
from argand.engine.patterns.index import Index, intern
from argand.engine.runtime.device import Device
from argand.engine.runtime.spec import Shape, Spec
from argand.engine.tensors.graph import Tensor, apply

PadMode = Annotated[str, one_of("constant", "edge", "reflect", "symmetric", "wrap")]


def _sources(device: Device, places: range, length: int, mode: str) -> Index:
    """The position that is copied to each of these, which may lie beyond the ends."""
    device.budget.require(32 * len(places), "the indices")
    at = np.arange(places.start, places.stop)
    if mode == "edge" or length == 1:
        return intern(at.clip(0, length - 1), length)
    period = {"wrap": length, "reflect": 2 * length - 2, "symmetric": 2 * length}[mode]
    at %= period
    return intern(np.where(at < length, at, period - (mode == "symmetric") - at), length)


def _padded(device: Device, x: Node, widths: Pairs, mode: str, fill: Node) -> Node:
    """x is copied once, into the middle of its borders. A later axis has the corners."""
    shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=False))
    shape += x.shape[len(widths) :]
    starts = [pair[0] for pair in widths] + [0] * (len(shape) - len(widths))
    middle = tuple(range(start, start + n) for start, n in zip(starts, x.shape, strict=True))

    def borders() -> Iterator[tuple[Node, arrays.Box]]:
        for axis, (before, after) in enumerate(widths):
            length = x.shape[axis]
            for side, places in enumerate((range(-before, 0), range(length, length + after))):
                along = range(places.start + before, places.stop + before)
                box = (*map(range, shape[:axis]), along, *middle[axis + 1 :])
                if places and mode == "constant":
                    number = arrays.window(fill, (range(axis, axis + 1), range(side, side + 1)))
                    yield number.fill(tuple(map(len, box))), box
                elif places:
                    slab = taken_along(device, x, axis, _sources(device, places, length, mode))
                    yield _padded(device, slab, widths[:axis], mode, fill), box

    pieces, boxes = zip((x, middle), *borders(), strict=True)
    return arrays.place(pieces, boxes, shape, tiled=True) if len(pieces) > 1 else x


@op(GROUP)
def pad(
    x: Spec, pad_width: Pairs, mode: PadMode = "constant", constant_values: Spec | None = None
) -> Rule:
    """x with [before, after] more elements along each axis. One width or pair serves for all.

    They are `constant_values`, by default 0, or copies of x as in NumPy's mode of that name.
    """
    widths = pad_width * x.ndim if len(pad_width) == 1 else pad_width
    if len(widths) != x.ndim or any(width < 0 for pair in widths for width in pair):
        raise GraphError(f"pad_width must give each of {x.ndim} axes two widths, none negative")
    if mode != "constant" and constant_values:
        raise GraphError(f"mode {mode!r} takes no constant_values")
    if mode != "constant" and any(not n and any(w) for n, w in zip(x.shape, widths, strict=True)):
        raise GraphError(f"shape {x.shape} has nothing to copy along an axis")
    if constant_values:
        check_dense(constant_values, "constant_values")
        check_broadcasts_to(constant_values.shape, (x.ndim, 2))
    shape: Shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=True))
    dtype = x.dtype

    def lower(lowering: Lowering, x: Lowered, *constant: Lowered) -> Lowered:
        device = lowering.device
        given = constant[0].cast(dtype).values if constant else literal(0, x.values.dtype)
        if not x.pattern:
            fill = arrays.broadcast(given, (len(shape), 2))
            return Lowered(_padded(device, x.values, widths, mode, fill))
        x = fully_sparse(device, x)
        if mode == "constant":
            corner = tuple(before for before, _ in widths)
            moved = pick(x.values, assembling.placed(device, (x.stored,), (corner,), shape))
            return all_zero(lowering, given, moved) if constant else moved
        for axis, (before, after) in enumerate(widths):
            if before or after:
                wanted = _sources(
                    device, range(-before, x.shape[axis] + after), x.shape[axis], mode
                )
                x = pick(
                    x.values, rearranging.taken(device, x.stored, axis, wanted, (wanted.size,))
                )
        return x

    return Rule(new_pattern([x], shape, dtype, x.ndim), lower)


@op(GROUP)
def roll(x: Tensor, shift: Integers, axis: OptionalIntegers = None) -> Tensor:
    """x shifted along axes, with what leaves one end entering the other. By default, as if flat."""
    if None in x.shape:
        raise GraphError(f"shape {x.spec.shape} depends on data; reshape x to state it")
    if axis is None:
        return apply("reshape", roll(ravel(x), (sum(shift),), (0,)), x.shape)
    shifts = shift * len(axis) if len(shift) == 1 else shift
    axes = axis * len(shift) if len(axis) == 1 else axis
    if len(shifts) != len(axes):
        raise GraphError(f"shift {shift} and axis {axis} must be equally long")
    for by, at in zip(shifts, axes, strict=True):
        before = (slice(None),) * axis_of(at, x.ndim)
        length = x.spec.shape[at]
        cut = -by % max(length, 1)
        is_strided = not x.spec.sparse and math.prod(x.spec.shape[:at]) > 1
        if cut and is_strided and length <= MANY_INDICES:  # concat would copy it twice
            x = apply("take", x, np.roll(np.arange(length), by), at)
        elif cut:
            x = apply("concat", [x[(*before, slice(cut, None))], x[(*before, slice(cut))]], at)
    return apply("copy", x)


@op(GROUP)
def broadcast_to(x: Spec, shape: Integers) -> Rule:
    """x repeated along its axes of length 1, and along new ones in front."""
    check_broadcasts_to(x.shape, shape)
    return Rule(stretched_spec(x, shape), lambda lowering, x: stretched(lowering.device, x, shape))

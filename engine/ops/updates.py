"""Changed copies of dense tensors: `x.at[index].set(v)`, and the op behind it."""

import math
from typing import Any, NamedTuple

import numpy as np

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import Node, literal, summed_as
from argand.engine.ir.primitives.dense import along, broadcast, place
from argand.engine.ir.primitives.extremes import standing_for
from argand.engine.ir.primitives.sparse import segment_sum
from argand.engine.ir.primitives.taking import add_at, take
from argand.engine.ops.attrs import Flag, Integer
from argand.engine.ops.indexing import index
from argand.engine.ops.layout import counting, varies
from argand.engine.ops.rules import axis_of, check_broadcasts_to, check_dense, check_indices
from argand.engine.ops.run_time_indices import checked_positions, is_read_at_run_time
from argand.engine.ops.shapes import GROUP, planned_positions
from argand.engine.ops.table import Rule, op
from argand.engine.patterns.rearranging import taken_rows
from argand.engine.runtime.dtypes import BOOL, INT64, HostArray, is_complex, is_inexact
from argand.engine.runtime.spec import UNKNOWN, Spec, dense
from argand.engine.tensors.graph import Tensor, apply, as_tensor
from argand.engine.tensors.methods import Methods


def _check_update(x: Spec, updates: Spec) -> None:
    check_dense(x, "x")
    check_dense(updates, "an update")
    if any(test(updates.dtype) and not test(x.dtype) for test in (is_complex, is_inexact)):
        raise GraphError(f"{updates.dtype} values don't fit in {x.dtype}; cast one of them first")


def _added_up(lowering: Lowering, slices: Node, indices: Node, grid: tuple[int, int, int]) -> Node:
    outer, length, inner = grid
    slices = slices.cast(summed_as(slices.dtype))
    if is_read_at_run_time(lowering, indices):
        return add_at(slices, checked_positions(lowering, indices, length), grid)
    rows = taken_rows(lowering.device, planned_positions(lowering, indices, length), outer)
    return segment_sum(slices.reshape((rows.size, inner)), rows).reshape(grid)


def _last_naming(lowering: Lowering, places: Node, length: int) -> Node:
    """For each position, the number of the last of `places` that names it, or -1."""
    if not varies(places):
        last = np.full(length, -1)
        np.maximum.at(last, lowering.evaluate_on_host(places), np.arange(places.size))
        return lowering.constant(lowering.device.upload(last))

    def tally(counts: Node) -> Node:
        return add_at(counts.cast(INT64), places, (1, length, 1)).reshape((length,))

    # From the highest bit down, a number stays in unless it lacks a bit that a rival has.
    numbers, is_in = counting(lowering, places.size), literal(1, BOOL).fill(places.shape)
    for bit in reversed(range((places.size - 1).bit_length())):
        has = lowering.constant(lowering.device.upload(np.arange(places.size) >> bit & 1 > 0))
        is_rivalled = take(tally(is_in.map("and", has)), places, 0).cast(BOOL)
        is_in = is_in.map("and", has.map("or", is_rivalled.map("not")))
    return tally(is_in.map("where", numbers + 1, 0)) - 1


def _as_range(places: HostArray) -> range | None:
    """If they are distinct and evenly spaced."""
    first, step = int(places[0]), int(places[1] - places[0]) if places.size > 1 else 1
    is_even = step and (np.diff(places) == step).all()
    return range(first, first + step * places.size, step) if is_even else None


@op(GROUP)
def scatter(x: Spec, indices: Spec, updates: Spec, axis: Integer = 0, add: Flag = False) -> Rule:
    """A dense x with `updates` put in, or added to, the slices that take would give.

    Where an index repeats, the last is put in, or all are added. `x.at[index].set(v)` and `.add(v)`
    do the same for any NumPy index.
    """
    _check_update(x, updates)
    check_indices(indices, "indices")
    axis, dtype = axis_of(axis, x.ndim), x.dtype
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    check_broadcasts_to(updates.shape, shape := before + indices.shape + after)
    grid = math.prod(before), length, math.prod(after)

    def lower(lowering: Lowering, x: Lowered, indices: Lowered, updates: Lowered) -> Lowered:
        if not math.prod(shape):
            return x
        count, old = indices.values.size, x.values.reshape(grid)
        new = broadcast(updates.cast(dtype).values, shape).reshape((grid[0], count, grid[2]))
        if add:
            return Lowered(old + _added_up(lowering, new, indices.values, grid).cast(old.dtype))
        places = checked_positions(lowering, indices.values, length).reshape((count,))
        lowering.device.budget.require(16 * length, "the indices")
        last = _last_naming(lowering, places, length)
        is_named = broadcast(last.reshape((1, length, 1)), grid).map("greater_equal", 0)
        chosen = is_named.map("choose", take(new, last.map("maximum", 0), 1), old)
        if not varies(places) and (steps := _as_range(lowering.evaluate_on_host(places))):
            # Copying is quicker than choosing, but Place's derivatives allow no overlap.
            whole = tuple(map(range, grid))
            written = place([old, new], [whole, along(grid, 1, steps)], grid, tiled=True)
            return Lowered(standing_for(written, chosen))
        return Lowered(chosen)

    return Rule(dense(x.shape, dtype), lower)


def _with_box(x: Tensor, new: Tensor, cuts: list[tuple[int, range]]) -> Tensor:
    """x with `new` in place of a box. Each cut is an axis, and the positions along it."""
    if not cuts:
        return new
    (axis, span), *rest = sorted(cuts, key=lambda cut: len(cut[1]) / max(x.spec.shape[cut[0]], 1))
    before = (slice(None),) * axis
    part = slice(span.start, span.stop if span.stop >= 0 else None, span.step) if span else slice(0)
    slab = _with_box(x[(*before, part)], new, rest)
    if span.step != 1 or math.prod(x.spec.shape[:axis]) > 1:  # concat would copy x twice
        return apply("scatter", x, np.array(span, INT64), slab, axis)
    head, tail = (
        x[(*before, part)] for part in (slice(span.start), slice(span.start + len(span), None))
    )
    return apply("concat", [head, slab, tail], axis)


def _put_back(x: Tensor, view: Tensor, new: Tensor) -> Tensor:
    """Undoes, step by step, the indexing that made `view` of x."""
    while view is not x and view.call:
        attrs, source = dict(view.call.attrs), view.args[0]
        if view.call.op == "slice":
            cuts = zip(*(attrs[name] for name in ("axes", "starts", "ends", "steps")), strict=True)
            box = [(axis, range(source.spec.shape[axis])[slice(*cut)]) for axis, *cut in cuts]
            new = _with_box(source, new, box)
        elif view.call.op == "transpose":
            new = apply("transpose", new, np.argsort(attrs["perm"]))
        else:
            new = apply("reshape", new, source.shape)
        view = source
    return new


class Region(NamedTuple):
    """The part of a tensor that an index names."""

    tensor: Tensor
    key: Any

    def set(self, values: Any) -> Tensor:
        """A copy of the tensor with these values here."""
        return self._changed(as_tensor(values), add=False)

    def add(self, values: Any) -> Tensor:
        """A copy of the tensor with these values added here, as often as a place is named."""
        return self._changed(as_tensor(values), add=True)

    def _changed(self, values: Tensor, add: bool) -> Tensor:
        x, key = self
        _check_update(x.spec, values.spec)
        if UNKNOWN in x.spec.shape:
            raise GraphError(
                f"shape {x.spec.shape} depends on data; reshape the tensor to state it"
            )
        view = index(x, key)
        values = (values + np.zeros((), x.dtype) if values.spec.weak else values).astype(x.dtype)
        if isinstance(key, Tensor) and key.dtype == BOOL and values.ndim < view.ndim:
            mask = key[(..., *[None] * (x.ndim - key.ndim))]  # no length then depends on data
            return apply("where", mask, x + values if add else values, x)
        if view is not x and view.call and view.call.op == "take":
            (source, indices), axis = view.args, dict(view.call.attrs).get("axis", 0)
            return _put_back(x, source, apply("scatter", source, indices, values, axis, add))
        values = apply("broadcast_to", values, view.shape)
        return _put_back(x, view, view + values if add else values)


class Regions:
    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __getitem__(self, key: Any) -> Region:
        return Region(self._tensor, key)


def at(x: Tensor) -> Regions:
    """`x.at[index].set(values)` and `.add(values)` give a changed copy of a dense tensor."""
    return Regions(x)


setattr(Methods, at.__name__, property(at))

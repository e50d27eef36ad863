"""Index work that depends on patterns alone, written once for NumPy and CuPy."""

import math
from typing import NamedTuple

import numpy as np

from argand.engine.patterns.index import ABSENT, Index, inverse, stable_order
from argand.engine.patterns.pattern import (
    Pattern,
    as_rows,
    flat_positions,
    from_rows,
    linearize,
    make_pattern,
    unravel_keys,
)
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import HostArray, index_dtype_for
from argand.engine.runtime.spec import Shape

SORT_BYTES = 48  # scratch for each entry that is sorted


class Coalesced(NamedTuple):
    """A canonical pattern, and the slot in it of each given entry. No `slots`: its own."""

    pattern: Pattern
    slots: Index | None


def has_duplicates(device: Device, pattern: Pattern) -> bool:
    return not pattern.canonical and _repeats(device, pattern)


@plan
def _repeats(device: Device, pattern: Pattern) -> bool:
    keys, _ = linearize(device, pattern.on(device), pattern.shape)
    keys.sort()
    return bool((keys[1:] == keys[:-1]).any())


@plan
def coalesce(device: Device, pattern: Pattern) -> Coalesced:
    """Sort entries row-major, and give duplicates one slot."""
    return sort_entries(device, pattern)


def sort_entries(device: Device, pattern: Pattern) -> Coalesced:
    """`coalesce` without the cache, for a pattern that is only a step of another plan."""
    if pattern.canonical:
        return Coalesced(pattern, None)
    device.budget.require(SORT_BYTES * pattern.nnz, f"sorting {pattern.nnz:,} entries")
    xp, coords = device.xp, pattern.on(device)
    keys, bound = linearize(device, coords, pattern.shape)
    if (keys[1:] > keys[:-1]).all():
        return Coalesced(Pattern(pattern.coords, canonical=True), None)
    order = stable_order(device, keys, bound)
    keys = keys.take(order)
    first = xp.ones(pattern.nnz, bool)
    first[1:] = keys[1:] != keys[:-1]
    slots = xp.empty(pattern.nnz, index_dtype_for(pattern.nnz))
    slots[order] = xp.cumsum(first, dtype=slots.dtype) - 1
    kept = order.take(xp.flatnonzero(first))
    result = make_pattern(device, [axis.take(kept) for axis in coords], pattern.shape, True)
    return Coalesced(result, Index(device, slots, result.nnz, unique=result.nnz == pattern.nnz))


@plan
def same(device: Device, a: Pattern, b: Pattern) -> bool:
    """Whether two patterns of one shape list the same entries in the same order."""
    return a.nnz == b.nnz and all(
        x is y or bool((x.on(device) == y.on(device)).all())
        for x, y in zip(a.coords[::-1], b.coords[::-1], strict=True)
    )


def all_same(device: Device, patterns: tuple[Pattern, ...]) -> bool:
    return all(same(device, patterns[0], other) for other in patterns[1:])


class Union(NamedTuple):
    """`slots` places the entries of all the patterns, laid end to end; `parts` of each."""

    pattern: Pattern
    slots: Index
    parts: tuple[Index, ...]


@plan
def union(device: Device, patterns: tuple[Pattern, ...]) -> Union:
    xp, total = device.xp, sum(pattern.nnz for pattern in patterns)
    device.budget.require(SORT_BYTES * total, f"merging {total:,} entries")
    coords = [xp.concatenate(axis) for axis in zip(*(p.on(device) for p in patterns), strict=True)]
    merged, slots = sort_entries(device, make_pattern(device, coords, patterns[0].shape, False))
    slots = slots or Index(device, xp.arange(total), total, unique=True)
    merged = _reused(patterns, merged)
    parts, start = [], 0
    for pattern in patterns:
        part = slots.on(device)[start : start + pattern.nnz]
        parts.append(Index(device, part, merged.nnz, unique=True))
        start += pattern.nnz
    return Union(merged, slots, tuple(parts))


class Aligned(NamedTuple):
    """A pattern, and for each operand the entry found at each of its places. None: the same."""

    pattern: Pattern
    sources: tuple[Index | None, ...]


@plan
def align(device: Device, patterns: tuple[Pattern, ...], intersect: bool) -> Aligned:
    """On the union of the patterns, or on the intersection of two."""
    if all_same(device, patterns):
        return Aligned(patterns[0], (None,) * len(patterns))
    total = sum(pattern.nnz for pattern in patterns)
    fast = len(patterns) == 2 and device.fast_plans(total)
    if fast and all(matrices := [as_rows(device, pattern) for pattern in patterns]):
        device.budget.require(40 * total, f"merging {total:,} entries")
        rows, found = fast.merge(*matrices, intersect)
        merged = from_rows(rows)
    else:
        merged, _, parts = union(device, patterns)
        found = [inverse(device, part).on(device) for part in parts]
        if intersect:
            shared = device.xp.flatnonzero((found[0] != ABSENT) & (found[1] != ABSENT))
            found = [entries.take(shared) for entries in found]
            coords = [axis.take(shared) for axis in merged.on(device)]
            merged = make_pattern(device, coords, merged.shape, canonical=True)
    sources = tuple(
        None
        if _is_all_of(pattern, merged)
        else Index(
            device,
            entries,
            pattern.nnz,
            unique=True,
            partial=pattern.nnz < merged.nnz,
            spread=pattern.canonical and not intersect,
        )
        for pattern, entries in zip(patterns, found, strict=True)
    )
    return Aligned(_reused(patterns, merged), sources)


def _is_all_of(pattern: Pattern, merged: Pattern) -> bool:
    return pattern.canonical and pattern.nnz == merged.nnz


def _reused(patterns: tuple[Pattern, ...], merged: Pattern) -> Pattern:
    """Keeping an equal pattern lets `x = keep(x + step)` find its plans again."""
    return next((pattern for pattern in patterns if _is_all_of(pattern, merged)), merged)


@plan
def lookup(device: Device, pattern: Pattern, wanted: Pattern) -> Index:
    """For each entry of `wanted`, the entry of `pattern` at the same place, or ABSENT."""
    held, asked = union(device, (pattern, wanted)).parts
    entries = inverse(device, held).on(device).take(asked.on(device))
    return Index(device, entries, pattern.nnz, unique=True, partial=True)


@plan
def expand(device: Device, pattern: Pattern | None, block: Shape) -> Pattern:
    """The pattern in which the leading dense axes, of shape `block`, have become sparse."""
    xp, count = device.xp, math.prod(block)
    nnz, shape = (pattern.nnz, pattern.shape + block) if pattern else (1, block)
    device.budget.require(16 * nnz * count * len(shape), "the indices")
    outer = [xp.repeat(axis, count) for axis in pattern.on(device)] if pattern else []
    inner = [xp.tile(axis, nnz) for axis in unravel_keys(xp.arange(count if nnz else 0), block)]
    return make_pattern(device, outer + inner, shape, not pattern or pattern.canonical)


@plan
def nest(device: Device, pattern: Pattern, sparse_dim: int) -> tuple[Pattern, Index]:
    """The pattern of the leading axes, and each entry's place in its blocks laid end to end."""
    blocks, slots = project(device, pattern, tuple(range(sparse_dim)))
    within = flat_positions(device, pattern, tuple(range(sparse_dim, len(pattern.shape))))
    device.budget.require(blocks.nnz * within.bound, f"{blocks.nnz:,} dense blocks")
    block = slots.on(device).astype(np.int64) if slots else device.xp.arange(pattern.nnz)
    places = block * within.bound + within.on(device)
    return blocks, Index(device, places, blocks.nnz * within.bound, unique=True)


@plan
def unravel(device: Device, positions: Index, shape: Shape) -> Pattern:
    """The pattern of rising flat positions."""
    return make_pattern(device, unravel_keys(positions.on(device), shape), shape, canonical=True)


@plan
def project(device: Device, pattern: Pattern, axes: tuple[int | None, ...]) -> Coalesced:
    """The pattern of these axes, in this order. None stands for a new axis of length 1."""
    zeros = Index(device, device.xp.zeros(pattern.nnz if None in axes else 0, np.int32), 1)
    coords = [zeros if axis is None else pattern.coords[axis] for axis in axes]
    return sort_entries(device, Pattern(coords, canonical=False))


@plan
def join(
    device: Device, patterns: tuple[Pattern, ...], axis: int, stacked: bool = False
) -> Coalesced:
    """Patterns side by side along `axis`, which is a new one if they are `stacked`."""
    xp, total = device.xp, sum(pattern.nnz for pattern in patterns)
    device.budget.require(SORT_BYTES * total, f"joining {total:,} entries")
    pieces, length = [], 0
    for pattern in patterns:
        coords = pattern.on(device)
        if stacked:
            coords.insert(axis, xp.full(pattern.nnz, length, np.int32))
        else:
            coords[axis] = coords[axis].astype(np.int64) + length
        length += 1 if stacked else pattern.shape[axis]
        pieces.append(coords)
    shape = (*patterns[0].shape[:axis], length, *patterns[0].shape[axis + (not stacked) :])
    joined = [xp.concatenate(parts) for parts in zip(*pieces, strict=True)]
    canonical = axis == 0 and all(pattern.canonical for pattern in patterns)
    return sort_entries(device, make_pattern(device, joined, shape, canonical))


class Layers(NamedTuple):
    """Entries sorted by one axis first. `along` is their coordinate on it, on the host."""

    order: Index | None
    along: HostArray
    pattern: Pattern


@plan
def layers(device: Device, pattern: Pattern, axis: int) -> Layers:
    others = [other for other in range(len(pattern.shape)) if other != axis]
    moved, slots = project(device, pattern, (axis, *others))
    along = device.download(moved.coords[0].on(device)).astype(np.int64)
    return Layers(slots and inverse(device, slots), along, moved)


@plan
def layer(device: Device, moved: Pattern, start: int, stop: int) -> Pattern:
    """Entries `start` to `stop` of `layers`, without the axis that they share."""
    coords = [axis[start:stop].copy() for axis in moved.on(device)[1:]]
    return make_pattern(device, coords, moved.shape[1:], True)

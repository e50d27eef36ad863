"""Plans that put a matrix together from diagonals or blocks, or keep a part of one."""

import numpy as np

from argand.engine.patterns.index import Index, Rows, Runs
from argand.engine.patterns.pattern import Pattern
from argand.engine.patterns.plans import SORT_BYTES
from argand.engine.patterns.rearranging import Picked, picked
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import Array
from argand.engine.runtime.spec import Shape


def diagonal_length(shape: Shape, offset: int) -> int:
    return max(0, min(shape[0] + min(offset, 0), shape[1] - max(offset, 0)))


@plan
def banded(device: Device, shape: Shape, offsets: tuple[int, ...]) -> Picked:
    """Whole diagonals. The source counts their entries laid end to end."""
    xp, lengths = device.xp, [diagonal_length(shape, offset) for offset in offsets]
    device.budget.require(2 * SORT_BYTES * sum(lengths), f"{sum(lengths):,} diagonal entries")
    coords = [
        xp.concatenate(
            [
                xp.arange(n) + max(sign * k if n else 0, 0)
                for n, k in zip(lengths, offsets, strict=True)
            ]
        )
        for sign in (-1, 1)
    ]
    return picked(device, coords, shape, None)


@plan
def placed(
    device: Device, patterns: tuple[Pattern, ...], corners: tuple[Shape, ...], shape: Shape
) -> Picked:
    """Patterns moved to corners from which they don't overlap, with their entries end to end."""
    total = sum(pattern.nnz for pattern in patterns)
    device.budget.require(2 * SORT_BYTES * total, f"joining {total:,} entries")
    pairs = list(zip(patterns, corners, strict=True))
    coords = [
        device.xp.concatenate([p.coords[at].on(device).astype(np.int64) + c[at] for p, c in pairs])
        for at in range(len(shape))
    ]
    return picked(device, coords, shape, None)


def kept_where(device: Device, pattern: Pattern, is_kept: Array) -> Picked:
    device.budget.require(SORT_BYTES * pattern.nnz, f"picking from {pattern.nnz:,} entries")
    first, *others = pattern.coords
    fast = pattern.canonical and device.fast_plans(pattern.nnz)
    if fast and isinstance(first, Runs) and len(others) == 1:
        (offsets, cols), entries = fast.kept(Rows(first.offsets, others[0]), is_kept)
        source = Index(device, entries, pattern.nnz, unique=True)
        return Picked(Pattern([Runs(offsets), cols], canonical=True), source)
    kept = device.xp.flatnonzero(is_kept)
    source = Index(device, kept, pattern.nnz, unique=True)
    if not pattern.canonical:
        return picked(
            device, [axis.take(kept) for axis in pattern.on(device)], pattern.shape, source
        )

    def kept_of(axis: Index) -> Index:
        if not isinstance(axis, Runs):
            return Index(device, axis.on(device).take(kept), axis.bound)
        before = device.xp.zeros(pattern.nnz + 1, axis.offsets.dtype)
        before[1:] = is_kept
        offsets = device.xp.cumsum(before, dtype=before.dtype, out=before).take(
            axis.offsets.on(device)
        )
        return Runs(Index(device, offsets, kept.size + 1))

    return Picked(Pattern([kept_of(axis) for axis in pattern.coords], canonical=True), source)


@plan
def triangle(device: Device, pattern: Pattern, offset: int, lower: bool) -> Picked:
    """The entries of each matrix on a diagonal and to one side of it."""
    device.budget.require(SORT_BYTES * pattern.nnz, f"picking from {pattern.nnz:,} entries")
    rows, cols = pattern.on(device)[-2:]
    above = cols.astype(np.int64) - rows
    return kept_where(device, pattern, above <= offset if lower else above >= offset)

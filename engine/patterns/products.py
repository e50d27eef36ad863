"""Plans for sums and products over patterns, shared by the devices."""

from typing import NamedTuple

import numpy as np

from argand.engine.patterns.index import (
    Index,
    Rows,
    Runs,
    compose,
    grouping,
    histogram,
    offsets_of,
    repeat,
    stable_order,
)
from argand.engine.patterns.pattern import Pattern, as_rows, from_rows, linearize, make_pattern
from argand.engine.patterns.plans import SORT_BYTES, Coalesced, sort_entries
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import Array, index_dtype_for

TERMS_AT_ONCE = 1 << 22  # of a product, while its pattern is worked out


def split_segments(device: Device, offsets: Index, limit: int) -> tuple[Index, ...]:
    """Offsets of passes that add up the same segments, at most `limit` terms at a time.

    The first pass runs over the terms, and each later one over the sums of the pass before. That
    bounds rounding errors, and shares out a very long row.
    """
    return (offsets,) if offsets.longest_step <= limit else _passes(device, offsets, limit)


@plan
def _passes(device: Device, offsets: Index, limit: int) -> tuple[Index, ...]:
    xp = device.xp
    passes: list[Index] = []
    while offsets.longest_step > limit:
        starts = offsets.on(device)
        lengths = xp.diff(starts)
        pieces = (lengths + (limit - 1)) // limit
        first = offsets_of(device, pieces)
        within = xp.arange(int(first[-1])) - repeat(device, first[:-1], pieces)
        cuts = repeat(device, starts[:-1], pieces) + within * limit
        passes.append(Index(device, xp.concatenate([cuts, starts[-1:]]), offsets.bound))
        offsets = Index(device, first, cuts.size + 1)
    return (*passes, offsets)


class Product(NamedTuple):
    """C = A B, where C has exactly the entries that A and B give rise to.

    No axis is much longer than the entries on it are many.
    """

    a: Rows
    b: Rows
    c: Rows


class Axes(NamedTuple):
    """The axes of a pattern that make up its matrix's rows, and its columns."""

    rows: tuple[int, ...]
    cols: tuple[int, ...]


class ProductPlan(NamedTuple):
    product: Product
    orders: tuple[Index | None, Index | None]  # each operand's entries, as the product has them
    result: Coalesced  # where the product's entries go


@plan
def plan_product(
    device: Device, x: Pattern, x_axes: Axes, y: Pattern, y_axes: Axes, perm: tuple[int, ...]
) -> ProductPlan:
    """The result has x's row axes and then y's column axes, rearranged by `perm`."""
    device.budget.require(SORT_BYTES * (x.nnz + y.nnz), "planning a sparse product")
    is_plain = x_axes == y_axes == Axes((0,), (1,))
    if is_plain and (a := as_rows(device, x)) and (b := as_rows(device, y)):
        c = _structure(device, a, b)
        return ProductPlan(Product(a, b, c), (None, None), Coalesced(from_rows(c), None))
    rows = _Axis(device, [(x, x_axes.rows)])
    inner = _Axis(device, [(x, x_axes.cols), (y, y_axes.rows)])
    cols = _Axis(device, [(y, y_axes.cols)])
    a, a_order = _compress(device, rows.ids[0], rows.bound, inner.ids[0], inner.bound)
    b, b_order = _compress(device, inner.ids[1], inner.bound, cols.ids[0], cols.bound)
    c = _structure(device, a, b)
    coords = rows.coords(Runs(c.offsets).on(device)) + cols.coords(c.cols.on(device))
    shape = rows.shape + cols.shape
    in_order = perm == tuple(sorted(perm))
    result = make_pattern(
        device, [coords[i] for i in perm], tuple(shape[i] for i in perm), in_order
    )
    return ProductPlan(Product(a, b, c), (a_order, b_order), sort_entries(device, result))


class Transposed(NamedTuple):
    """Cᵀ = Bᵀ Aᵀ, and the entries of A, B and C in the order of their transposes."""

    product: Product
    orders: tuple[Index, Index, Index]


@plan
def transposed(device: Device, product: Product) -> Transposed:
    def flip(matrix: Rows) -> tuple[Rows, Index]:
        offsets, order = grouping(device, matrix.cols)
        size = matrix.cols.size
        order = order or Index(device, device.xp.arange(size), size, unique=True)
        return Rows(offsets, compose(device, Runs(matrix.offsets), order)), order

    (a, a_order), (b, b_order), (c, c_order) = map(flip, product)
    return Transposed(Product(b, a, c), (a_order, b_order, c_order))


class _Axis:
    """Numbers the places along some axes of patterns, skipping empty ones if they are many."""

    def __init__(self, device: Device, uses: list[tuple[Pattern, tuple[int, ...]]]) -> None:
        xp = device.xp
        self.shape = tuple(uses[0][0].shape[axis] for axis in uses[0][1])
        total = sum(pattern.nnz for pattern, _ in uses)
        each = [[pattern.coords[axis].on(device) for axis in axes] for pattern, axes in uses]
        coords = [xp.concatenate(axis) for axis in zip(*each, strict=True)]
        self._places: list[Array] | None = None
        if len(coords) == 1 and self.shape[0] <= 4 * total:
            ids, self.bound = coords[0], self.shape[0]
        elif coords:
            keys, _ = linearize(device, coords, self.shape)
            _, first, ids = xp.unique(keys, return_index=True, return_inverse=True)
            self._places, self.bound = [axis[first] for axis in coords], int(first.size)
        else:
            ids, self._places, self.bound = xp.zeros(total, np.int32), [], 1
        self.ids = [ids[: uses[0][0].nnz], ids[uses[0][0].nnz :]]

    def coords(self, ids: Array) -> list[Array]:
        return [ids] if self._places is None else [axis[ids] for axis in self._places]


def _compress(
    device: Device, rows: Array, height: int, cols: Array, width: int
) -> tuple[Rows, Index | None]:
    keys, order = rows.astype(np.int64) * width + cols, None
    if not (keys[1:] > keys[:-1]).all():
        order = Index(device, stable_order(device, keys, height * width), keys.size, unique=True)
        cols = cols.take(order.on(device))
    offsets = Index(device, offsets_of(device, histogram(device, rows, height)), keys.size + 1)
    return Rows(offsets, Index(device, cols, width)), order


def terms_before(device: Device, a: Rows, b: Rows) -> Array:
    """How many terms of A B come before each entry of A, and then how many there are."""
    return offsets_of(device, device.xp.diff(b.offsets.on(device)).take(a.cols.on(device)))


def _structure(device: Device, a: Rows, b: Rows) -> Rows:
    """The pattern of A B, from its terms, a few rows at a time."""
    xp, width = device.xp, b.cols.bound
    a_offsets, inner = a.offsets.on(device), a.cols.on(device)
    b_offsets, b_cols = b.offsets.on(device), b.cols.on(device)
    before = terms_before(device, a, b)
    terms = device.download(before.take(a_offsets))  # before each row
    at_most = int(np.minimum(np.diff(terms), width).sum())
    if 32 * at_most < device.budget.limit // 4 and (fast := device.fast_plans(int(terms[-1]))):
        device.budget.require(16 * at_most, "the pattern of a sparse product")
        return Rows(*fast.structure(a, b))
    counts, first_entry = xp.diff(before), device.download(a_offsets)
    if counts.size:  # a row is at least as long as the longest row of B that it meets
        starts = first_entry[:-1][np.diff(first_entry) > 0]
        at_least = int(np.maximum.reduceat(device.download(counts), starts).sum(dtype=np.int64))
        device.budget.require(16 * at_least, f"a sparse product of at least {at_least:,} entries")
    lengths, pieces, nnz, row = [xp.zeros(0, np.int64)], [b_cols[:0]], 0, 0
    while row < len(terms) - 1:
        end = max(row + 1, int(np.searchsorted(terms, terms[row] + TERMS_AT_ONCE, "right")) - 1)
        count, entries = int(terms[end] - terms[row]), slice(first_entry[row], first_entry[end])
        device.budget.require(32 * count + 32 * nnz, "the pattern of a sparse product")
        shift = b_offsets.take(inner[entries]) - (before[entries] - terms[row])
        key_type = index_dtype_for((end - row + 1) * width)
        row_keys = xp.arange(end - row + 1, dtype=key_type) * width
        keys = repeat(device, row_keys[:-1], xp.asarray(np.diff(terms[row : end + 1])))
        keys += b_cols.take(repeat(device, shift, counts[entries]) + xp.arange(count))
        keys.sort()
        keys = xp.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
        lengths.append(xp.diff(xp.searchsorted(keys, row_keys)))
        pieces.append((keys - repeat(device, row_keys[:-1], lengths[-1])).astype(b_cols.dtype))
        nnz, row = nnz + int(keys.size), end
    offsets = Index(device, offsets_of(device, xp.concatenate(lengths)), nnz + 1)
    return Rows(offsets, Index(device, xp.concatenate(pieces), width))

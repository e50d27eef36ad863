"""Which entries a sparse tensor stores, and how COO and CSR spell that."""

import math
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from argand.engine.errors import TensorError
from argand.engine.patterns.index import Index, Rows, Runs, grouping, intern
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import INT64, Array, HostArray
from argand.engine.runtime.remaking import shared
from argand.engine.runtime.spec import Shape
from argand.engine.runtime.symbols import recorded


@shared
class Pattern:
    """The coordinates of stored entries, in their order: one Index for each sparse axis.

    `canonical` means sorted row-major with no duplicates. A tensor's pattern may be in any order,
    but has no duplicates: `plans.coalesce` removes them.
    """

    def __init__(self, coords: Sequence[Index], canonical: bool) -> None:
        self.coords = self.parts = tuple(coords)
        self.canonical = canonical
        self.shape: Shape = tuple(axis.bound for axis in coords)
        self.nnz = coords[0].size

    def on(self, device: Device) -> list[Array]:
        return [axis.on(device) for axis in self.coords]

    @property
    def nbytes(self) -> int:
        return sum(axis.nbytes for axis in self.coords)


def make_pattern(device: Device, coords: Sequence[Array], shape: Shape, canonical: bool) -> Pattern:
    return Pattern([Index(device, *axis) for axis in zip(coords, shape, strict=True)], canonical)


def linearize(device: Device, coords: Sequence[Array], shape: Shape) -> tuple[Array, int]:
    """Keys that sort as the coordinates do row-major, and a bound on them.

    They are the flat positions, unless those overflow int64: then ranks stand in for them.
    """

    def ranks(array: Array) -> tuple[Array, int]:
        distinct, rank = device.xp.unique(array, return_inverse=True)
        return rank.astype(np.int64), int(distinct.size)

    keys, bound = coords[0].astype(np.int64), shape[0]
    for axis, length in zip(coords[1:], shape[1:], strict=True):
        if bound * length >= 2**63:
            (keys, bound), (axis, length) = ranks(keys), ranks(axis)
        keys *= length
        keys += axis
        bound *= length
    return keys, bound


def unravel_keys(keys: Array, shape: Shape) -> list[Array]:
    """The coordinates of flat positions."""
    coords = []
    for length in shape[:0:-1]:
        above = keys // max(length, 1)
        coords.append(keys - above * length)
        keys = above
    return [keys, *reversed(coords)][: len(shape)]


def flat_positions(device: Device, pattern: Pattern, axes: tuple[int, ...]) -> Index:
    """Each entry's position in a dense array of these axes."""
    if len(axes) == 1 < len(pattern.shape):
        return pattern.coords[axes[0]]
    return _flat_positions(device, pattern, axes)


@plan
def _flat_positions(device: Device, pattern: Pattern, axes: tuple[int, ...]) -> Index:
    shape = tuple(pattern.shape[axis] for axis in axes)
    if math.prod(shape) >= 2**63:
        device.budget.require(math.prod(shape), f"an array of shape {shape}")
    if not axes:
        return Index(device, device.xp.zeros(pattern.nnz, np.int32), 1)
    keys, bound = linearize(device, [pattern.coords[axis].on(device) for axis in axes], shape)
    return Index(device, keys, bound, unique=len(axes) == len(pattern.shape))


def folded_rows(device: Device, pattern: Pattern) -> Index:
    """Each entry's row, with batches stacked on top of each other."""
    return flat_positions(device, pattern, tuple(range(len(pattern.shape) - 1)))


def as_rows(device: Device, pattern: Pattern) -> Rows | None:
    """A sorted matrix as CSR, unless it has far more rows or columns than entries."""
    if len(pattern.shape) != 2 or not pattern.canonical or max(pattern.shape) > 8 * pattern.nnz:
        return None
    return Rows(grouping(device, pattern.coords[0]).offsets, pattern.coords[1])


def from_rows(rows: Rows) -> Pattern:
    return Pattern([Runs(rows.offsets), rows.cols], canonical=True)


@plan
def crows(device: Device, pattern: Pattern) -> HostArray:
    """CSR's row pointers, restarting at 0 in each batch. Entries must be grouped by row."""
    with device.selected():
        return device.download(_row_pointers(device, pattern))


def _row_pointers(device: Device, pattern: Pattern) -> Array:
    xp = device.xp
    offsets = grouping(device, folded_rows(device, pattern)).offsets.on(device)
    if len(pattern.shape) == 2:
        return offsets
    batches, rows, _ = pattern.shape
    device.budget.require(24 * batches * (rows + 1), "the row pointers")
    pointers = offsets[xp.arange(batches)[:, None] * rows + xp.arange(rows + 1)]
    return (pointers - pointers[:, :1]).ravel()


@recorded
def from_coo(indices: Any, shape: Shape) -> Pattern:
    """The validated pattern of one array of host indices for each axis of `shape`."""
    coords = [
        intern(positions(axis, length, f"indices[{number}]"), length)
        for number, (axis, length) in enumerate(zip(indices, shape, strict=True))
    ]
    if len({axis.size for axis in coords}) > 1:
        raise TensorError(f"indices has rows of unequal lengths {[axis.size for axis in coords]}")
    key = tuple(coords)
    if (pattern := _interned.get(key)) is None:
        keys, _ = linearize(HOST, [axis.on(HOST) for axis in coords], shape)
        pattern = _interned[key] = Pattern(coords, bool((keys[1:] > keys[:-1]).all()))
    return pattern


@recorded
def from_csr(crows: Any, cols: Any, shape: Shape) -> Pattern:
    """The validated pattern of host CSR arrays, 2-D or batched."""
    columns = intern(positions(cols, shape[-1], "cols"), shape[-1])
    offsets = intern(_folded_offsets(crows, shape, columns.size), columns.size + 1)
    key = (offsets, columns, shape)
    if (pattern := _interned.get(key)) is None:
        rows: list[Index] = [Runs(offsets)]
        if len(shape) == 3:
            batch, row = np.divmod(rows[0].on(HOST).astype(np.int64), max(shape[1], 1))
            rows = [Index(HOST, batch, shape[0]), Index(HOST, row, shape[1])]
        rising, array = np.empty(columns.size + 1, bool), columns.on(HOST)
        np.greater(array[1:], array[:-1], out=rising[1:-1])
        rising[offsets.on(HOST)] = True  # the first and the last too
        pattern = _interned[key] = Pattern([*rows, columns], bool(rising.all()))
    return pattern


_interned: weakref.WeakValueDictionary[Hashable, Pattern] = weakref.WeakValueDictionary()


def positions(given: Any, bound: int, field: str, lowest: int = 0) -> HostArray:
    """`given` as a flat array of integers, each checked to be in range(`lowest`, `bound`)."""
    array = np.asarray(given)
    if array.ndim != 1:
        raise TensorError(f"{field} must be flat, but has shape {array.shape}")
    if not array.size:
        return np.empty(0, INT64)
    if array.dtype.kind not in "iu":
        raise TensorError(f"{field} must hold integers, not {array.dtype}")
    # Read as unsigned, a negative number is beyond any bound that its type can reach.
    is_plain = lowest == 0 and array.dtype.isnative and int(bound).bit_length() < 8 * array.itemsize
    if is_plain and int(array.view(f"u{array.itemsize}").max()) < bound:
        return array
    if int(array.min()) < lowest or int(array.max()) >= bound:
        at = int(np.argmax((array < lowest) | (array >= bound)))
        raise TensorError(
            f"{field}[{at}] is {array[at]}, but must be at least {lowest} and less than {bound}"
        )
    return array


def _folded_offsets(crows: Any, shape: Shape, nnz: int) -> HostArray:
    """Checked row pointers that run on through all batches."""
    batches, rows = math.prod(shape[:-2]), shape[-2]
    flat = positions(crows, nnz + 1, "crows")
    if flat.size != batches * (rows + 1):
        raise TensorError(
            f"crows has {flat.size} items, but shape {shape} needs {batches * (rows + 1)}"
        )
    if not batches:
        flat, rows = np.zeros(1, INT64), 0
    if batches == 1 and flat[0] == 0 and flat[-1] == nnz and (flat[1:] >= flat[:-1]).all():
        return flat
    pointers = flat.reshape(-1, rows + 1)
    if pointers[:, 0].any():
        at = int(np.argmax(pointers[:, 0] != 0)) * (rows + 1)
        raise TensorError(f"crows[{at}] is {flat[at]}, but each matrix's crows must start at 0")
    if (falls := pointers[:, 1:] < pointers[:, :-1]).any():
        batch, row = divmod(int(np.argmax(falls)), rows)
        at = batch * (rows + 1) + row + 1
        raise TensorError(f"crows[{at}] is {flat[at]}, less than the {flat[at - 1]} before it")
    ends = np.cumsum(pointers[:, -1], dtype=INT64)
    if ends[-1] != nnz:
        raise TensorError(
            f"crows[{flat.size - 1}] brings the entries to {ends[-1]}, but cols has {nnz}"
        )
    starts = ends - pointers[:, -1].astype(INT64)
    return np.append(pointers[:, :-1].astype(INT64) + starts[:, None], nnz)

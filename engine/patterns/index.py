"""Immutable arrays of positions, which patterns and plans are made of."""

import weakref
import zlib
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from argand.engine.runtime.cache import Footprint
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import Array, HostArray, index_dtype_for
from argand.engine.runtime.forks import computed_once
from argand.engine.runtime.remaking import shared

ABSENT = -1
SAMPLED = 1024  # positions that make a fingerprint


@shared
class Index:
    """`size` positions in range(`bound`), copied to each device that asks for them.

    `unique` promises that none repeats. If `partial`, some may be ABSENT. If `spread`, those that
    aren't are exactly 0, 1, 2 and so on, up to the bound.
    """

    def __init__(
        self,
        device: Device,
        array: Array,
        bound: int,
        unique: bool = False,
        partial: bool = False,
        spread: bool = False,
    ) -> None:
        self.size, self.bound = int(array.size), int(bound)
        self.unique, self.partial, self.spread = unique, partial, spread
        self.dtype = index_dtype_for(bound)
        self._copies = {device: device.xp.ascontiguousarray(array, self.dtype)}

    def on(self, device: Device) -> Array:
        if device not in self._copies:
            self._copies[device] = self._make(device)
        return self._copies[device]

    def _make(self, device: Device) -> Array:
        home, array = next(iter(self._copies.items()))
        return device.upload(home.download(array))

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def parts(self) -> list[object]:
        """It is charged by its arrays, since programs hold those too."""
        return [*self._copies.values()]

    @computed_once
    def longest_step(self) -> int:
        """Of offsets, the most entries between two neighbours."""
        array = next(iter(self._copies.values()))
        return int((array[1:] - array[:-1]).max()) if self.size > 1 else 0

    @computed_once
    def fingerprint(self) -> int:
        """Lets the cache recognise these positions when they come back in another Index."""
        home, array = next(iter(self._copies.items()))
        sample = home.xp.ascontiguousarray(array[:: self.size // SAMPLED + 1])
        return hash((self.bound, self.size, zlib.crc32(home.download(sample).data)))


class Runs(Index):
    """A non-decreasing index, held as CSR holds its rows until it is needed in full."""

    def __init__(self, offsets: Index) -> None:
        self.offsets = offsets
        self.size, self.bound = offsets.bound - 1, offsets.size - 1
        self.unique = self.partial = self.spread = False
        self.dtype = index_dtype_for(self.bound)
        self._copies = {}
        self._unmade = Footprint(self.size * self.dtype.itemsize)

    def _make(self, device: Device) -> Array:
        runs = device.xp.arange(self.bound, dtype=self.dtype)
        return repeat(device, runs, device.xp.diff(self.offsets.on(device)))

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.offsets.nbytes

    @property
    def parts(self) -> list[object]:
        return [self.offsets, *(super().parts or [self._unmade])]

    @computed_once
    def fingerprint(self) -> int:
        return self.offsets.fingerprint


def repeat(device: Device, array: Array, counts: Array) -> Array:
    """np.repeat with a count for each item."""
    if device.xp is np:
        return np.repeat(array, counts)
    ends = device.xp.cumsum(counts)
    total = int(ends[-1]) if ends.size else 0
    return array[device.xp.searchsorted(ends, device.xp.arange(total), side="right")]


def histogram(device: Device, positions: Array, bound: int) -> Array:
    """How often each position occurs. CuPy's bincount would take a copy of the counts per block."""
    if device.xp is np:
        return np.bincount(positions, minlength=bound)
    counts = device.xp.zeros(bound, np.int64)
    if positions.size:
        device.xp.add.at(counts, positions, 1)
    return counts


def offsets_of(device: Device, counts: Array) -> Array:
    offsets = device.xp.zeros(counts.size + 1, np.int64)
    offsets[1:] = device.xp.cumsum(counts, dtype=np.int64)
    return offsets


def stable_order(device: Device, keys: Array, bound: int) -> Array:
    """The stable argsort of keys in range(`bound`)."""
    xp, bits = device.xp, int(keys.size).bit_length()
    if bound << bits >= 2**63:
        return xp.argsort(keys, kind="stable")
    packed = keys.astype(np.int64)  # sorting values is several times faster than argsort
    packed <<= bits
    packed |= xp.arange(keys.size)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


class Rows(NamedTuple):
    """A matrix's pattern in CSR, with the columns of each row in order."""

    offsets: Index
    cols: Index


class Grouping(NamedTuple):
    """Entries `order[offsets[i]:offsets[i + 1]]` hold position i. No `order`: as they stand."""

    offsets: Index
    order: Index | None


def grouping(device: Device, index: Index) -> Grouping:
    return Grouping(index.offsets, None) if isinstance(index, Runs) else _grouping(device, index)


@plan
def _grouping(device: Device, index: Index) -> Grouping:
    device.budget.require(
        20 * (index.bound + index.size), f"grouping entries into {index.bound:,} rows"
    )
    xp, positions, order = device.xp, index.on(device), None
    if index.partial:
        order = xp.flatnonzero(positions != ABSENT)
        positions = positions[order]
    in_order = bool((positions[1:] >= positions[:-1]).all())
    by_position: Array
    if not in_order and device.accelerator:
        offsets, by_position = device.accelerator.bucket(positions, index.bound)
    else:
        offsets = offsets_of(device, histogram(device, positions, index.bound))
        by_position = None if in_order else stable_order(device, positions, index.bound)
    if by_position is not None:
        order = by_position if order is None else order[by_position]
    return Grouping(
        Index(device, offsets, positions.size + 1),
        None if order is None else Index(device, order, index.size, unique=True),
    )


@plan
def inverse(device: Device, index: Index) -> Index:
    """For each position, the entry of a unique index that holds it."""
    xp, dtype = device.xp, index_dtype_for(index.size)
    device.budget.require(dtype.itemsize * (index.bound + index.size), "the indices")
    entries = xp.full(index.bound + 1, ABSENT, dtype)  # ABSENT entries land in the spare last one
    entries[index.on(device)] = xp.arange(index.size, dtype=dtype)
    partial = index.partial or index.size < index.bound
    return Index(device, entries[:-1], index.size, unique=True, partial=partial)


@plan
def is_onto(device: Device, index: Index) -> bool:
    """Whether a unique index holds every position."""
    if index.spread:
        return True
    present = int((index.on(device) != ABSENT).sum()) if index.partial else index.size
    return present == index.bound


@plan
def compose(device: Device, outer: Index, inner: Index) -> Index:
    """outer[inner], for an `inner` that is not partial."""
    array = outer.on(device).take(inner.on(device))
    return Index(device, array, outer.bound, outer.unique and inner.unique, outer.partial)


_interned: weakref.WeakValueDictionary[Hashable, Index] = weakref.WeakValueDictionary()


def intern(array: HostArray, bound: int) -> Index:
    """The live Index with these positions if there is one, so that its plans are found again."""
    key: Hashable = (array.size, bound, tuple(array[:: array.size // 16 + 1].tolist()))
    for whole in (False, True):
        if whole:  # another index looks the same from a sample
            key = (key, zlib.crc32(np.ascontiguousarray(array, index_dtype_for(bound)).data))
        known = _interned.get(key)
        if known is None:
            break
        if np.array_equal(known.on(HOST), array):
            return known
    index = _interned[key] = Index(HOST, HOST.copy(array, index_dtype_for(bound)), bound)
    return index

"""Finds the factors that were made for the same matrix before, so that it is not factored again."""

import weakref
from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar

import numpy as np

from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import Array, HostArray
from argand.engine.solvers.ladder import Ladder

MOST_SMALL, SMALL_BYTES = 8, 1 << 23  # small factors may be kept beyond the number asked for
SAMPLE_STEP = 509  # most values that differ do so in a sample


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class Lease(Generic[T]):
    """What a run is using counts against the memory budget, even if the cache lets it go."""

    def __init__(self, device: Device, key: Hashable, held: T) -> None:
        self.held, self._device, self._key = held, device, key
        self._claim = device.budget.reserving(held.nbytes, "holding the factors")

    def recount(self) -> None:
        """After a use that may have made other factors."""
        cache, nbytes = self._device.cache, self.held.nbytes
        if nbytes != self._claim.nbytes:
            self._claim.release()
            self._claim.grow(nbytes, "holding the factors")
            if entry := cache.find(self._key):
                cache.store(self._key, entry)

    def release(self) -> None:
        self._claim.release()


def while_alive(device: Device, key: Hashable, array: Array, make: Callable[[], T]) -> Lease[T]:
    """Cached for as long as an input's array, which never changes, is alive."""
    cache, key = device.cache, (while_alive, key, id(array))
    found: tuple[T, object] = cache.get(
        key, lambda: (make(), weakref.ref(array, lambda _: cache.discard(key)))
    )
    return Lease(device, key, found[0])


class _Recent:
    """The last ladders under one key. Racing threads can only lose one, or hold it longer."""

    def __init__(self) -> None:
        self.ladders: list[tuple[int, Ladder]] = []  # with their fingerprints, oldest first
        self.dropped: list[int] = []  # the fingerprints of the last that were let go
        self.was_missed = False  # whether one of those was ever asked for again
        self.charged = 0  # telling the cache of each small change would take longer than factoring

    @property
    def nbytes(self) -> int:
        return max(self.charged, sum(ladder.nbytes for _, ladder in self.ladders))


def among_recent(
    device: Device,
    key: Hashable,
    values: HostArray,
    keep: int,
    make: Callable[[], Ladder],
    keeps_small: bool,
) -> Lease[Ladder]:
    """Cached among the last `keep` under this key, and recognised by every bit of its values.

    Once that has proved too few, twice as many are kept, or more if they are small.
    """
    cache, key, fingerprint = device.cache, (among_recent, key), _fingerprint(values)

    def store(newest: Ladder | None) -> None:
        """With None, it makes room for one."""
        recent: _Recent = cache.find(key) or _Recent()
        recent.was_missed |= fingerprint in recent.dropped
        ladders = [pair for pair in recent.ladders if pair[1] is not newest]
        ladders += [(fingerprint, newest)] if newest else []
        most, count, held = (2 * keep if recent.was_missed else keep) - (newest is None), 0, 0
        most_small = max(MOST_SMALL, 2 * keep) * (keeps_small and recent.was_missed)
        for _, ladder in reversed(ladders):
            nbytes = held + ladder.nbytes
            is_small = count < most_small and nbytes <= SMALL_BYTES
            if nbytes > cache.limit * 0.9 or (count >= most and not is_small):
                break
            count, held = count + 1, nbytes
        cut = len(ladders) - count
        dropped = [*recent.dropped, *(known for known, _ in ladders[:cut])]
        recent.dropped = dropped[-max(MOST_SMALL, keep) :]
        recent.ladders = ladders[cut:]
        slack = held if newest else SMALL_BYTES  # the room that is made will be filled at once
        if not held <= recent.charged <= held + slack:
            recent.charged = held
            cache.store(key, recent)

    ladders = recent.ladders if (recent := cache.find(key)) else []
    alike = (ladder for known, ladder in reversed(ladders) if known == fingerprint)
    found = next((ladder for ladder in alike if _equal(ladder.values, values)), None)
    is_newest = found and found is ladders[-1][1]
    del ladders, alike  # which would keep those that are let go
    if found is None:
        store(None)
        found = make()
    if not is_newest:
        store(found)
    return Lease(device, key, found)


def _fingerprint(values: HostArray) -> int:
    return hash(values[::SAMPLE_STEP].tobytes())


def _equal(a: HostArray, b: HostArray) -> bool:
    return bool((a.view(np.int64) == np.ascontiguousarray(b).view(np.int64)).all())

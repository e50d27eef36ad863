"""Where arrays live: an array library, its memory, and what is cached there."""

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from argand.engine.runtime.budget import Budget
from argand.engine.runtime.buffers import BYTE, BufferPool
from argand.engine.runtime.cache import Cache
from argand.engine.runtime.dtypes import Array, DType, HostArray
from argand.engine.runtime.interrupts import repeat_lost_interrupts
from argand.engine.runtime.machine import container_memory, memory_setting
from argand.engine.runtime.remaking import shared
from argand.engine.runtime.symbols import recorded
from argand.engine.runtime.threads import POOL

P = ParamSpec("P")
T = TypeVar("T")

SLAB_BYTES = 1 << 20
MANY_ENTRIES = 1 << 14


@shared
class Device:
    """As on the host. A GPU overrides `xp` and how arrays are made and moved."""

    xp: Any = np

    # Quicker ways to copy and to plan, which a back end may provide once it is open.
    accelerator: Any = None

    def __init__(self, memory: int) -> None:
        self.cache, self.buffers = Cache(0), BufferPool(0)
        self.budget = Budget(memory, self.cache, self.buffers)

    def fast_plans(self, entries: int) -> Any:
        """The accelerator, if there is one and it pays for so many entries."""
        return entries >= MANY_ENTRIES and self.accelerator

    def selected(self) -> contextlib.AbstractContextManager[None]:
        """Within this, `xp` works on this device, whatever the caller's thread had chosen."""
        return contextlib.nullcontext()

    def empty(self, size: int, dtype: DType) -> Array:
        return self.buffers.empty(size, dtype)

    def scratch(self, nbytes: int) -> Array:
        """Bytes that are needed only for a moment."""
        return self.empty(nbytes, BYTE)

    def zeros(self, size: int, dtype: DType) -> Array:
        array = self.empty(size, dtype)
        array.view(np.uint8).fill(0)
        return array

    def copy(self, array: Array, dtype: DType | None = None) -> Array:
        """A C-ordered copy that nothing else refers to."""
        copy = self.empty(array.size, dtype or array.dtype).reshape(array.shape)
        self.copy_into(copy, array)
        return copy

    def copy_into(self, target: Array, source: Array) -> None:
        target[...] = source

    def upload(self, array: HostArray) -> Array:
        """The host array on this device; not necessarily a copy."""
        return array

    def download(self, array: Array) -> HostArray:
        """This device's array on the host; not necessarily a copy."""
        host: HostArray = array
        return host


class Host(Device):
    def scratch(self, nbytes: int) -> Array:
        return self.buffers.scratch(nbytes)

    def copy_into(self, target: Array, source: Array) -> None:
        """Large copies are shared among the threads, in slabs along the first long axis."""
        slabs = target.nbytes // SLAB_BYTES
        if slabs < 2:
            target[...] = source
            return
        is_flat = target.flags.c_contiguous and source.flags.c_contiguous
        is_alike = (target.shape, target.dtype) == (source.shape, source.dtype)
        if self.accelerator and is_flat and is_alike:
            self.accelerator.copy(target, source)
            return
        axis = next((at for at, n in enumerate(target.shape) if n >= 2 * POOL.size), 0)
        pair, count = (target, np.broadcast_to(source, target.shape)), min(slabs, 4 * POOL.size)
        pending = iter(list(zip(*(np.array_split(x, count, axis) for x in pair), strict=True)))

        def work() -> None:
            for slab, given in pending:
                slab[...] = given

        POOL.share(work, count)


repeat_lost_interrupts()
HOST = Host(container_memory())
HOST_BUDGET, HOST_BUFFERS, HOST_CACHE = HOST.budget, HOST.buffers, HOST.cache


def follow_memory_setting() -> None:
    """For a process that runs its own graphs. A server sets its budget itself."""
    if nbytes := memory_setting():
        HOST_BUDGET.set_limit(nbytes)


class _Passing(threading.local):
    plans: dict[Hashable, Any] | None = None


_PASSING = _Passing()


def in_passing(work: Callable[..., T], *args: Any) -> T:
    """The plans that this work makes are not kept after it."""
    try:
        _PASSING.plans = {}
        return work(*args)
    finally:
        _PASSING.plans = None


def plan(make: Callable[Concatenate[Device, P], T]) -> Callable[Concatenate[Device, P], T]:
    """Cache a function of patterns and indices, which count as equal only if identical."""

    @functools.wraps(make)
    def cached(device: Device, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key, passing = (make, *args, *kwargs.items()), _PASSING.plans
        made: T | None = device.cache.find(key)
        if made is None and (passing is None or (made := passing.get((device, key))) is None):
            with device.budget.planning():
                made = make(device, *args, **kwargs)
            if passing is None:
                device.cache.store(key, made)
            else:
                passing[device, key] = made
        device.budget.hold(made, "a sparse pattern of the graph")
        return made

    return recorded(cached)

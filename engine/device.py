"""Where arrays live: an array library, its memory, and what is cached there."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import psutil

from argand.engine.buffers import BufferPool
from argand.engine.cache import Cache
from argand.engine.dtypes import Array, DType, HostArray
from argand.engine.errors import BudgetError
from argand.engine.threads import POOL

P = ParamSpec("P")
T = TypeVar("T")

SLAB_BYTES = 1 << 20
MANY_ENTRIES = 1 << 14


class Device:
    """As on the host. A GPU overrides `xp` and how arrays are made and moved."""

    xp: Any = np

    def __init__(self, memory: int) -> None:
        self.cache = Cache(0)
        self.buffers = BufferPool(0)
        self.reserved = 0
        self._lock, self._scratch = threading.RLock(), threading.local()
        self.set_memory(memory)

    def set_memory(self, nbytes: int) -> None:
        """Set the budget. Caches take a share of it, and give way to reservations."""
        self.memory = nbytes
        self.cache.limit = nbytes // 4
        self.buffers.limit = nbytes // 8

    def reserve(self, nbytes: int, purpose: str) -> None:
        """Claim part of the budget before allocating it, until `release`."""
        with self._lock:
            free = self.memory - self.reserved - nbytes
            if free < 0:
                raise BudgetError(
                    f"{purpose} needs {nbytes:,} bytes, but {self.memory - self.reserved:,} of"
                    f" the memory budget of {self.memory:,} are free",
                    needed=nbytes,
                    short=-free,
                )
            self.reserved += nbytes
        if self.cache.nbytes + self.buffers.nbytes > free:
            self.buffers.shrink(free - self.cache.nbytes)
            self.cache.shrink(free)

    def release(self, nbytes: int) -> None:
        with self._lock:
            self.reserved -= nbytes

    @contextlib.contextmanager
    def reserving(self, nbytes: int, purpose: str) -> Iterator[None]:
        self.reserve(nbytes, purpose)
        try:
            yield
        finally:
            self.release(nbytes)

    def require(self, nbytes: int, purpose: str) -> None:
        """Check that a short-lived allocation fits. A plan holds the most that it asked for."""
        held = getattr(self._scratch, "held", None)
        if held is None:
            self.reserve(nbytes, purpose)
            self.release(nbytes)
        elif nbytes > held:
            self.release(held)
            self._scratch.held = 0
            self.reserve(nbytes, purpose)
            self._scratch.held = nbytes

    @contextlib.contextmanager
    def planning(self) -> Iterator[None]:
        """Plans that are made at the same time share the budget."""
        if hasattr(self._scratch, "held"):  # within another plan
            yield
            return
        self._scratch.held = 0
        try:
            yield
        finally:
            self.release(vars(self._scratch).pop("held"))

    def shortcuts(self, entries: int) -> Any:
        """`cpu.shortcuts`, if this device has them and they pay for so many entries."""
        return None

    def selected(self) -> contextlib.AbstractContextManager[None]:
        """Within this, `xp` works on this device, whatever the caller's thread had chosen."""
        return contextlib.nullcontext()

    def empty(self, size: int, dtype: DType) -> Array:
        return self.buffers.empty(size, dtype)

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
    def shortcuts(self, entries: int) -> Any:
        return entries >= MANY_ENTRIES and importlib.import_module("argand.engine.cpu.shortcuts")

    def copy_into(self, target: Array, source: Array) -> None:
        """Large copies are shared among the threads, in slabs along the first long axis."""
        slabs = target.nbytes // SLAB_BYTES
        if slabs < 2:
            target[...] = source
            return
        is_flat = target.flags.c_contiguous and source.flags.c_contiguous
        if is_flat and (target.shape, target.dtype) == (source.shape, source.dtype):
            self.shortcuts(MANY_ENTRIES).copy(target, source)
            return
        axis = next((at for at, n in enumerate(target.shape) if n >= 2 * POOL.size), 0)
        pair, count = (target, np.broadcast_to(source, target.shape)), min(slabs, 4 * POOL.size)
        pending = iter(list(zip(*(np.array_split(x, count, axis) for x in pair), strict=True)))

        def work() -> None:
            for slab, given in pending:
                slab[...] = given

        POOL.share(work, count)


HOST = Host(psutil.virtual_memory().total)


def plan(make: Callable[Concatenate[Device, P], T]) -> Callable[Concatenate[Device, P], T]:
    """Cache a function of patterns and indices, which count as equal only if identical."""

    @functools.wraps(make)
    def cached(device: Device, /, *args: P.args, **kwargs: P.kwargs) -> T:
        def work_out() -> T:
            with device.planning():
                return make(device, *args, **kwargs)

        return device.cache.get((make, *args, *kwargs.items()), work_out)

    return cached

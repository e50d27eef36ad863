"""A GPU's memory, and transfers to and from it."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from argand.engine.errors import LimitError
from argand.engine.runtime.device import HOST, Device
from argand.engine.runtime.dtypes import Array, DType, HostArray
from argand.engine.runtime.remaking import shared
from argand.engine.runtime.threads import POOL

T = TypeVar("T")

BUDGET_SHARE = 0.9  # of the memory that is free at the start; the rest is for code and libraries
SMALL_BYTES = 1 << 16  # a larger transfer goes through pinned memory,
PIECE_BYTES = 1 << 22  # in pieces of this size
COPYING_THREADS = 8


class GpuDevice(Device):
    """The first visible GPU. All work is queued on its default stream, so it runs in order."""

    def __init__(self, cupy: Any) -> None:
        self.xp, self.cuda = cupy, cupy.cuda
        with self.selected():
            free, _ = cupy.cuda.runtime.memGetInfo()
        super().__init__(int(free * BUDGET_SHARE))
        shared(cupy.ndarray)
        properties = cupy.cuda.runtime.getDeviceProperties(0)
        self.name: str = properties["name"].decode()
        self.architecture: int = 10 * properties["major"] + properties["minor"]
        self._copiers = ThreadPoolExecutor(min(POOL.size, COPYING_THREADS), "argand-transfer")

    @contextlib.contextmanager
    def selected(self) -> Iterator[None]:
        with self.xp.cuda.Device(0), self.xp.cuda.Stream.null:
            yield

    def empty(self, size: int, dtype: DType) -> Array:
        return self.with_room(self.xp.ndarray, size, dtype)

    def with_room(self, allocate: Callable[..., T], *args: object) -> T:
        """Tries again, if memory runs out, without what is kept only to save time."""
        try:
            return allocate(*args)
        except MemoryError:
            self.cache.shrink(0)
            self.xp.get_default_memory_pool().free_all_blocks()
        try:
            return allocate(*args)
        except MemoryError as error:
            raise LimitError(f"out of memory on {self.name}: {error}") from None

    def upload(self, array: HostArray) -> Array:
        host = np.ascontiguousarray(array)

        def send(start: int, piece: HostArray, pinned: HostArray) -> None:
            pinned[:] = piece
            (copy.data + start).copy_from_host(pinned.ctypes.data, piece.size)

        with self.selected():
            copy = self.empty(host.size, host.dtype)
            if host.nbytes > SMALL_BYTES:
                self._in_pieces(host, send)
            else:  # doesn't wait for the GPU, and yet has read pageable memory when it returns
                host = host.copy()  # the caller's may be pinned
                copy.data.copy_from_host_async(host.ctypes.data, host.nbytes)
        return copy if array.ndim == 1 else copy.reshape(array.shape)

    def download(self, array: Array) -> HostArray:
        host: HostArray = HOST.empty(array.size, array.dtype)

        def fetch(start: int, piece: HostArray, pinned: HostArray) -> None:
            (source.data + start).copy_to_host(pinned.ctypes.data, piece.size)
            piece[:] = pinned

        with self.selected():
            source = self.xp.ascontiguousarray(array)
            if host.nbytes > SMALL_BYTES:
                self._in_pieces(host, fetch)
            else:
                source.data.copy_to_host(host.ctypes.data, host.nbytes)
        return host.reshape(array.shape)

    def _in_pieces(
        self, host: HostArray, move: Callable[[int, HostArray, HostArray], None]
    ) -> None:
        """Several threads, so that the bus stays busy while they copy in host memory."""
        data = host.reshape(-1).view(np.uint8)

        def move_piece(start: int) -> None:
            piece, pinned = data[start : start + PIECE_BYTES], allocate(PIECE_BYTES)
            move(start, piece, np.frombuffer(pinned, np.uint8, piece.size))

        allocate = self.xp.cuda.alloc_pinned_memory
        each = self._copiers.map if data.size > PIECE_BYTES else map
        list(each(move_piece, range(0, data.size, PIECE_BYTES)))

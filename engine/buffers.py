"""Large host arrays are recycled, because fresh ones pay for a page fault every few KiB."""

import itertools
import threading
import weakref
from collections import deque

import numpy as np

from argand.engine.dtypes import DType, HostArray

POOLED_BYTES = 1 << 17  # below this, malloc recycles well enough
ALIGNMENT = 64
HUGE_PAGE = 1 << 21
STAGGER = 1024


class BufferPool:
    """Lends cache-line-aligned blocks, each of which comes back when its last view dies."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._spare: deque[memoryview] = deque()  # oldest first
        self._lock = threading.RLock()  # a finaliser can run at any allocation
        self._lines = itertools.count(0, 149)
        self.nbytes = 0

    def empty(self, size: int, dtype: DType) -> HostArray:
        nbytes = size * dtype.itemsize
        if nbytes < POOLED_BYTES:
            return np.empty(size, dtype)
        block = self._take(nbytes)
        # Views of this array refer to it, and not to the block, since that is no array.
        array = np.frombuffer(block, dtype, size)
        weakref.finalize(array, self._give_back, block).atexit = False
        return array

    def shrink(self, nbytes: int) -> None:
        with self._lock:
            while self._spare and self.nbytes > nbytes:
                self.nbytes -= len(self._spare.popleft())

    def _take(self, nbytes: int) -> memoryview:
        with self._lock:
            for _ in range(len(self._spare)):  # newest first: it may still be in the CPU's cache
                block = self._spare.pop()
                if nbytes <= len(block) <= nbytes + nbytes // 8:
                    self.nbytes -= len(block)
                    return block
                self._spare.appendleft(block)
        if nbytes < HUGE_PAGE // 2:
            fresh = np.empty(nbytes + ALIGNMENT, np.uint8)
            start = -fresh.ctypes.data % ALIGNMENT
        else:
            # NumPy asks for huge pages here, which spare random reads most misses of the TLB.
            # Blocks start at different lines, or those of one loop would compete for cache sets.
            fresh = np.empty(nbytes + 2 * HUGE_PAGE + STAGGER * ALIGNMENT, np.uint8)
            start = -fresh.ctypes.data % HUGE_PAGE + next(self._lines) % STAGGER * ALIGNMENT
        return fresh.data[start : start + nbytes]

    def _give_back(self, block: memoryview) -> None:
        with self._lock:
            self._spare.append(block)
            self.nbytes += len(block)
            self.shrink(self.limit)

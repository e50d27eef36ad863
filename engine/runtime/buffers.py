"""Large host arrays are recycled, because fresh ones pay for a page fault every few KiB."""

import itertools
import weakref
from collections import defaultdict

import numpy as np

from argand.engine.runtime.dtypes import DType, HostArray

POOLED_BYTES = 1 << 17  # below this, malloc recycles well enough
MOST_BLOCKS = 1024
ALIGNMENT = 64
PAGE, STAGGER = 4096, 512
BYTE = np.dtype(np.uint8)


class _Loan(weakref.ref[HostArray]):
    """Refers to the array that a block was lent as."""

    __slots__ = ("block", "home")
    __hash__ = object.__hash__
    block: memoryview
    home: list["_Loan"]  # where it goes when the array dies


class BufferPool:
    """Lends cache-line-aligned blocks, each of which comes back when its last view dies.

    It keeps track of the blocks that it lent last, up to `limit` bytes; the others are simply freed
    with their arrays. It keeps no more spare than twice the most that was ever lent at once.

    Each change is one step of a dict or a list, so it needs no lock, and a block comes back without
    running Python code.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._most_lent = 0
        self._sizes: dict[_Loan, int] = {}  # lent or spare, least recently lent first
        self._spare: defaultdict[int, list[_Loan]] = defaultdict(list)  # by size
        self._scratch: list[_Loan] = []  # spare, and of any size
        self._starts = itertools.count(0, 3 * STAGGER)

    @property
    def nbytes(self) -> int:
        """Of the spare blocks."""
        by_size = [size * len(loans) for size, loans in self._spare.copy().items()]
        return sum(by_size) + sum([len(loan.block) for loan in self._scratch.copy()])

    def empty(self, size: int, dtype: DType) -> HostArray:
        nbytes = size * dtype.itemsize
        if nbytes < POOLED_BYTES:
            return np.empty(size, dtype)
        spare = self._spare[nbytes := _rounded(nbytes)]
        try:
            ended = spare.pop()  # the newest, which may still be in the processor's cache
        except IndexError:
            return self._lend(self._allocate(nbytes), spare, size, dtype)
        self._sizes.pop(ended, None)
        return self._lend(ended.block, spare, size, dtype)

    def scratch(self, nbytes: int) -> HostArray:
        """Bytes that will soon come back. So steps that follow each other can share one block."""
        if nbytes < POOLED_BYTES:
            return np.empty(nbytes, BYTE)
        block = self._take_scratch(nbytes) or self._allocate(_rounded(nbytes))
        return self._lend(block, self._scratch, nbytes, BYTE)

    def shrink(self, nbytes: int) -> None:
        """Free the oldest spare blocks, until at most so many bytes are spare."""
        excess = self.nbytes - max(nbytes, 0)
        for loan in self._sizes.copy() if excess > 0 else ():
            if excess > 0 and loan() is None:
                excess -= len(loan.block) * self._forget(loan)

    def _take_scratch(self, nbytes: int) -> memoryview | None:
        """The smallest that fits. If none does, the largest goes, as the new one will serve."""
        for loan in (spare := sorted(self._scratch, key=lambda loan: len(loan.block))):
            if len(loan.block) >= nbytes and self._forget(loan):
                return loan.block
        if spare:
            self._forget(spare[-1])
        return None

    def _lend(self, block: memoryview, home: list[_Loan], size: int, dtype: DType) -> HostArray:
        # Views of this array refer to it, and not to the block, since that is no array.
        array = np.frombuffer(block, dtype, size)
        if len(block) <= self.limit:
            loan = _Loan(array, home.append)
            loan.block, loan.home, self._sizes[loan] = block, home, len(block)
        return array

    def _make_room(self, nbytes: int) -> None:
        lent = sum(self._sizes.values()) - self.nbytes
        self._most_lent = max(self._most_lent, lent + nbytes)
        self.shrink(2 * self._most_lent)
        if nbytes <= self.limit:
            excess = sum(self._sizes.values()) + nbytes - self.limit
            for loan in self._sizes.copy():
                if excess <= 0 and len(self._sizes) < MOST_BLOCKS:
                    break
                self._forget(loan)
                excess -= len(loan.block)

    def _forget(self, loan: _Loan) -> bool:
        """Gives whether it was spare, and is now this thread's alone."""
        self._sizes.pop(loan, None)
        try:
            loan.home.remove(loan)
        except ValueError:
            return False
        return True

    def _allocate(self, nbytes: int) -> memoryview:
        """Blocks start at different places in a page, or those of one loop would compete for cache
        sets. But none just after another, where a load would wait for the store before it."""
        self._make_room(nbytes)
        fresh = np.empty(nbytes + PAGE, BYTE)
        start = (next(self._starts) - fresh.ctypes.data) % PAGE
        return fresh.data[start : start + nbytes]


def _rounded(nbytes: int) -> int:
    """So that similar sizes share blocks."""
    return nbytes + -nbytes % (1 << (nbytes.bit_length() - 5))

"""Copies of a large array that never changes, which cost nothing until they are written to.

Each sparse result needs indices of its own, and copying them takes a third as long as a light job.
So Linux is asked to copy on write, from a file in memory. A mapping that was read and comes back
unwritten is lent again, which spares its next reader the page faults.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import DType, HostArray
from argand.engine.runtime.forks import reset_after_fork

SMALLEST = 1 << 20  # bytes
PLAIN_COPIES = 2  # a snapshot costs about as much as these
MOST_SNAPSHOTS = 16  # each holds a file descriptor
MOST_SPARE = 4  # mappings of each
CLOSE_ON_EXEC = 1
UNWRITTEN = 0b101  # the top bits in /proc/self/pagemap: present, not swapped, and still the file's

Mapping: TypeAlias = "ctypes.Array[ctypes.c_char]"
_Spare: TypeAlias = tuple[Mapping, int]  # with the faults until it was last found unwritten, or 0

_copiers: "weakref.WeakValueDictionary[tuple[int, DType], _Copier]" = weakref.WeakValueDictionary()
_snapshots: "weakref.WeakSet[_Snapshot]" = weakref.WeakSet()


def copier_of_constant(array: HostArray, dtype: DType) -> Callable[[], HostArray]:
    """Gives a new copy of a flat array on each call."""
    if sys.platform != "linux" or array.nbytes < SMALLEST or not hasattr(_libc(), "memfd_create"):
        return functools.partial(HOST.copy, array, dtype)
    return _copiers.setdefault((id(array), dtype), _Copier(array, dtype))


class _Copier:
    def __init__(self, array: HostArray, dtype: DType) -> None:
        self._array, self._dtype, self._calls = array, dtype, 0
        self._snapshot: _Snapshot | None = None

    def __call__(self) -> HostArray:
        self._calls += 1
        with contextlib.suppress(OSError):  # a sandbox, or a limit on files or mappings
            is_due = self._calls > PLAIN_COPIES and len(_snapshots) < MOST_SNAPSHOTS
            if is_due and not self._snapshot:
                self._snapshot = _Snapshot(np.ascontiguousarray(self._array, self._dtype))
            if self._snapshot:
                return self._snapshot.lend()
        copy: HostArray = HOST.copy(self._array, self._dtype)
        return copy


class _Snapshot:
    def __init__(self, array: HostArray) -> None:
        self._nbytes, self._dtype = array.nbytes, array.dtype
        self._spare: deque[_Spare] = deque(maxlen=MOST_SPARE)
        reset_after_fork(self)
        # Python's own is missing from portable builds, such as conda's.
        self._file: int = _libc().memfd_create(b"argand-indices", CLOSE_ON_EXEC)
        if self._file < 0:
            raise OSError("memfd_create failed")
        weakref.finalize(self, os.close, self._file)
        with open(self._file, "wb", closefd=False) as writer:
            writer.write(array.data)
        _snapshots.add(self)

    def after_fork(self) -> None:
        self._spare = deque(maxlen=MOST_SPARE)  # a child counts its faults from 0 again

    def lend(self) -> HostArray:
        faults = _page_faults()
        try:
            mapping, faults_then = self._spare.pop()
            # The first write to a page is a fault, and counting those is quicker than looking.
            if not (faults_then == faults > 0 or _is_read_and_unwritten(mapping)):
                mapping, faults = self._map(), 0
        except (IndexError, OSError):
            mapping, faults = self._map(), 0
        # Views of this array refer to it, and not to the mapping, since that is no array.
        array = np.frombuffer(memoryview(mapping), self._dtype)
        weakref.finalize(array, self._spare.append, (mapping, faults)).atexit = False
        return array

    def _map(self) -> Mapping:
        """Python's own mmap would hold a file descriptor for each copy."""
        libc, access = _libc(), mmap.PROT_READ | mmap.PROT_WRITE
        address = libc.mmap(None, self._nbytes, access, mmap.MAP_PRIVATE, self._file, 0)
        if address == ctypes.c_void_p(-1).value:
            raise OSError("mmap failed")
        mapping = (ctypes.c_char * self._nbytes).from_address(address)
        weakref.finalize(mapping, libc.munmap, address, self._nbytes).atexit = False
        return mapping


def _page_faults() -> int:
    import resource  # which Windows lacks

    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_majflt


def _is_read_and_unwritten(mapping: Mapping) -> bool:
    first, count = ctypes.addressof(mapping) // mmap.PAGESIZE, -(-len(mapping) // mmap.PAGESIZE)
    with open("/proc/self/pagemap", "rb", buffering=0) as file:
        pages = np.frombuffer(os.pread(file.fileno(), 8 * count, 8 * first), np.uint64)
    return int(np.count_nonzero(pages >> 61 == UNWRITTEN)) == count


@functools.cache
def _libc() -> ctypes.CDLL:
    libc, size, integer = ctypes.CDLL(None), ctypes.c_size_t, ctypes.c_int
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = [ctypes.c_void_p, size, integer, integer, integer, ctypes.c_long]
    libc.munmap.argtypes = [ctypes.c_void_p, size]
    return libc

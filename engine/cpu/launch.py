"""Calls a compiled kernel, on as many threads as its work is worth."""

import array
from collections.abc import Callable, Hashable

import numpy as np

from argand.engine.cpu.assembler import Code
from argand.engine.cpu.jit import Function
from argand.engine.device import HOST
from argand.engine.dtypes import HostArray
from argand.engine.threads import POOL

WORK_PER_THREAD = 1 << 19  # bytes moved, or the like; less doesn't pay for waking a thread


def compiled(write: Callable[..., Code], *settings: Hashable) -> Function:
    # The reprs make the key, because float64, as a NumPy type, compares equal to None.
    key = (write, *(repr(x) if isinstance(x, np.dtype) else x for x in settings))
    return HOST.cache.get(key, lambda: Function(write(*settings)))


class Launcher:
    """A kernel with its leading arguments bound: the number of tasks, integers and index arrays."""

    def __init__(self, function: Function, tasks: int, work: int, *bound: int | HostArray) -> None:
        self._function, self._bound = function, bound
        self._head = [0, 0, tasks, *(x if isinstance(x, int) else id(x) for x in bound)]
        self.threads = max(1, min(tasks, work // WORK_PER_THREAD))

    def __call__(self, *arrays: HostArray) -> int:
        """Returns the kernel's status."""
        frame = array.array("q", [*self._head, *map(id, arrays)])
        call = self._function.call
        if self.threads == 1:
            call(frame.buffer_info()[0])
        else:
            # Holds on to all that other threads use, in case this one is interrupted.
            POOL.share(lambda: (call(frame.buffer_info()[0]), arrays, self), self.threads)
        return frame[1]

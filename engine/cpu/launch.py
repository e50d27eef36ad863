"""Compiles kernels once, and cuts their work into tasks."""

from collections.abc import Callable, Hashable

import numpy as np

from argand.engine.cpu.assembler import Code
from argand.engine.cpu.jit import MachineCode
from argand.engine.cpu.tape import threads_for
from argand.engine.ir.instructions import Buffer, Call
from argand.engine.patterns.index import Index
from argand.engine.runtime.device import HOST, HOST_CACHE
from argand.engine.runtime.dtypes import HostArray
from argand.engine.runtime.remaking import remade
from argand.engine.runtime.symbols import pinned, recorded

TASK_BYTES = 1 << 18
WARM_BYTES = 1 << 22  # the most work of one task


def compiled(write: Callable[..., Code], *settings: Hashable) -> MachineCode:
    settings = pinned(settings)
    # A NumPy type would compare equal to None.
    key = (write, *[(x.num,) if isinstance(x, np.dtype) else x for x in settings])
    return HOST_CACHE.get(key, lambda: MachineCode(write(*settings)))


@remade
class Launcher:
    """A kernel with its leading arguments bound: the number of tasks, integers and index arrays."""

    def __init__(
        self, function: MachineCode, tasks: int, work: int, *bound: int | HostArray
    ) -> None:
        self.function, self._tasks, self._work, self._bound = function, tasks, work, bound

    @property
    def threads(self) -> int:
        return threads_for(self._tasks, self._work)

    def __call__(
        self, *args: int | HostArray | Buffer, careful: Callable[[], MachineCode] | None = None
    ) -> Call:
        return Call(self.function, (*self._bound, *args), self._tasks, self._work, careful)


@recorded
def tasks_for(most: int, work: int) -> int:
    """Few and long, so that each core keeps its part of the arrays in its caches."""
    threads = threads_for(most, work)
    return min(most, threads * (1 + work // (threads * WARM_BYTES)))


def by_rows(
    function: MachineCode, terms: HostArray, nbytes: int, scalar: int, *indices: Index | None
) -> Launcher:
    """Tasks of about equal work. `terms` counts those before each row, and each moves `nbytes`."""
    boundaries, work = _cut(terms, nbytes)
    arrays = [index.on(HOST) for index in indices if index]
    return Launcher(function, boundaries.size - 1, work, scalar, boundaries, *arrays)


@recorded
def _cut(terms: HostArray, nbytes: int) -> tuple[HostArray, int]:
    rows, total = len(terms) - 1, terms.item(-1)
    work = (total + rows) * nbytes
    tasks = tasks_for(rows, work)
    # Cuts after every so many terms, and after every so many rows, since empty ones cost too.
    cuts = {0, rows, *(rows * task // tasks for task in range(4, tasks, 4))}
    if tasks > 1:
        shares = [total * task // tasks for task in range(1, tasks)]
        cuts.update(terms.searchsorted(np.array(shares, terms.dtype)).tolist())
    return np.array(sorted(cuts), np.int64), work

"""Places buffers in one block of memory, in which those that don't live at once share room."""

import bisect
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from argand.engine.ir.instructions import Buffer
from argand.engine.runtime.buffers import ALIGNMENT, PAGE, STAGGER
from argand.engine.runtime.symbols import with_room

LARGE_BYTES = 1 << 20  # such buffers start as blocks from the pool do


class Lifetime(NamedTuple):
    """The numbers of the first and last steps that need a buffer."""

    first: int
    last: int


def place(lifetimes: Mapping[Buffer, Lifetime]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the size of the arena."""
    born: defaultdict[int, list[Buffer]] = defaultdict(list)
    dead: defaultdict[int, list[Buffer]] = defaultdict(list)
    for buffer, (first, last) in lifetimes.items():
        born[first].append(buffer)
        dead[last].append(buffer)
    arena, offsets, rooms = _Arena(), {}, {buffer: _room(buffer) for buffer in lifetimes}
    for step in sorted({*born, *dead}):
        for buffer in sorted(born[step], key=rooms.__getitem__, reverse=True):
            offsets[buffer] = arena.take(rooms[buffer])
        for buffer in dead[step]:
            arena.give_back(offsets[buffer], rooms[buffer])
    for buffer, room in rooms.items():
        offsets[buffer] += -offsets[buffer] % STAGGER if room >= LARGE_BYTES else 0
    return offsets, arena.size


def _room(buffer: Buffer) -> int:
    """Whole lines. Arrays that lay whole pages apart would compete for the same cache sets."""
    nbytes = with_room(buffer.nbytes)
    nbytes = max(nbytes + -nbytes % ALIGNMENT, ALIGNMENT)
    nbytes += 0 if nbytes % PAGE else STAGGER + ALIGNMENT
    return nbytes if nbytes < LARGE_BYTES else nbytes + STAGGER


class _Arena:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # length and start, shortest first
        self._ends: dict[int, int] = {}  # of the gaps, by start
        self._starts: dict[int, int] = {}  # and the reverse

    def take(self, nbytes: int) -> int:
        """From the shortest gap that is long enough, or else from the top."""
        at = bisect.bisect_left(self._gaps, (nbytes, 0))
        start = (
            self._gaps[at][1] if at < len(self._gaps) else self._starts.get(self.size, self.size)
        )
        end = self._close(start) if start in self._ends else start
        if end > start + nbytes:
            self._open(start + nbytes, end)
        self.size = max(self.size, start + nbytes)
        return start

    def give_back(self, start: int, nbytes: int) -> None:
        end = start + nbytes
        if start in self._starts:
            self._close(start := self._starts[start])
        self._open(start, self._close(end) if end in self._ends else end)

    def _open(self, start: int, end: int) -> None:
        bisect.insort(self._gaps, (end - start, start))
        self._ends[start], self._starts[end] = end, start

    def _close(self, start: int) -> int:
        end = self._ends.pop(start)
        del self._starts[end], self._gaps[bisect.bisect_left(self._gaps, (end - start, start))]
        return end

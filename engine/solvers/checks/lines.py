"""The rows of a matrix, or its columns, as the checks walk them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from argand.engine.cpu.assembler import I32, Code, Register
from argand.engine.cpu.routines import routine
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Structure, integers, is_scattered
from argand.engine.solvers.analysis.transposes import transposed
from argand.engine.solvers.sums import LONG_SUM, cuts

TERMS_AT_ONCE = 1 << 12  # they may be taken in any order without leaving the cache
AHEAD = 12  # lines
CACHED_TERMS = 1 << 15


class Lines(NamedTuple):
    order: HostArray  # those of each piece by their length, so that branches are predicted
    offsets: HostArray
    others: HostArray  # of each term: its column in a row, or its row in a column
    entries: HostArray  # of each term of a column, among the values
    pieces: list[int]  # where tasks begin and end
    longest: int
    is_scattered: bool  # whether a kernel had better ask for its operands before it needs them

    @property
    def arrays(self) -> tuple[HostArray, ...]:
        return self.order, self.offsets, self.others, self.entries


class Walk:
    """The kernel's side of `Lines.arrays`."""

    def __init__(self, code: Code, adjoint: bool) -> None:
        order, self._offsets, others, entries = (code.array(I32) for _ in range(4))
        self.line, self.other = order.position, others.position
        self.entry: Callable[[Register], Register] = entries.position if adjoint else lambda at: at

    def terms(self, line: Register) -> tuple[Register, Register]:
        return self._offsets.position(line), self._offsets.position(line + 1)

    def ahead(self, number: Register, side: Register) -> tuple[Register, Register]:
        """How far it is from a line's terms to those of one that comes soon, and the last term."""
        now, soon = (self.line(at) for at in (number, (number + AHEAD).at_most(side - 1)))
        starts = [self._offsets.position(line) for line in (now, soon, side)]
        return starts[1] - starts[0], starts[2] - 1


@plan
def lines_of(device: Device, structure: Structure, adjoint: bool) -> Lines:
    offsets, others, entries = structure.offsets, structure.cols, structure.cols
    if adjoint:
        offsets, others, entries = transposed(device, structure)
        if offsets is structure.offsets:
            return lines_of(device, structure, False)._replace(entries=entries)
    side, order = structure.side, integers(structure.side)
    pieces = aside.call_quick(side, cuts, offsets, TERMS_AT_ONCE)
    args = len(pieces) - 1, np.array(pieces), offsets, order, integers(LONG_SUM + 2)
    longest = aside.call_quick(side, _sort_by_length, *args)
    return Lines(
        order,
        offsets,
        others,
        entries,
        pieces,
        longest,
        structure.nnz > CACHED_TERMS and is_scattered(offsets, others),
    )


@routine
def _sort_by_length(
    count: int, pieces: HostArray, offsets: HostArray, order: HostArray, starts: HostArray
) -> int:
    """Gives the greatest length."""
    longest = 0
    for piece in range(count):
        first, end = pieces[piece], pieces[piece + 1]
        for length in range(LONG_SUM + 2):
            starts[length] = 0
        for line in range(first, end):
            longest = max(longest, offsets[line + 1] - offsets[line])
            starts[min(offsets[line + 1] - offsets[line], LONG_SUM) + 1] += 1
        for length in range(LONG_SUM):
            starts[length + 1] += starts[length]
        for line in range(first, end):
            key = min(offsets[line + 1] - offsets[line], LONG_SUM)
            order[first + starts[key]] = line
            starts[key] += 1
    return longest

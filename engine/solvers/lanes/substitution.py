"""A substitution as a list of lines of the factors, in the order in which they lie."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import integers, inverted
from argand.engine.solvers.lanes.schedule import Schedule
from argand.engine.solvers.sums import sorted_by

COLLECTS, PAIRED = 1, 2  # the bits of a line's kind
FORWARD, BACK, COUPLINGS = range(3)


class Line(NamedTuple):
    """It has its `own` unknown, and the entries from `first` to `end`, which each have another.

    It takes multiples of its own from those, or if it collects, multiples of those from its own.
    A line of U also divides its own by the pivot, the entry before the first. A paired line does
    the work of its twin too: an earlier column, with the same other unknowns and this one.
    """

    own: HostArray
    first: HostArray
    end: HostArray
    kind: HostArray
    twin: HostArray  # its unknown
    twin_pivot: HostArray


FIELDS = len(Line._fields)


class Substitution(NamedTuple):
    """x starts as b[sources], and then goes through the lines.

    The adjoint does their transposes, from the last to the first.
    """

    sources: HostArray
    lines: HostArray  # a row for each, with the fields of a Line
    others: HostArray  # the unknown of each pair


def substitution(schedule: Schedule, adjoint: bool, in_twos: bool) -> Substitution:
    """With pivots on the diagonal, the adjoint shares the same one."""
    is_by_rows = adjoint and not np.array_equal(schedule.rows, schedule.cols)
    return _substitution(HOST, schedule, is_by_rows, in_twos)


@plan
def _substitution(
    device: Device, schedule: Schedule, is_by_rows: bool, in_twos: bool
) -> Substitution:
    """Blocks that don't wait for each other go forward, go back, and pass on their results."""
    side, starts, blocks = schedule.structure.side, schedule.starts, schedule.blocks
    given, unknowns = (schedule.rows, schedule.cols)[:: -1 if is_by_rows else 1]
    twins, levels = schedule.twins if in_twos else integers(side, -1), integers(side, 0)
    if is_coupled := schedule.pairs > starts[side]:
        by_block = sorted_by(blocks, side)[0]
        _level_blocks(side, by_block, starts[side:], schedule.below, blocks, levels)
    coupled = np.count_nonzero(np.diff(starts[side:])) if is_coupled else 0
    count = 2 * np.count_nonzero(twins < 0) + coupled
    lines, scratch = np.empty((count, FIELDS), INT32), (np.zeros(side, bool), integers(side + 1, 0))
    settings = side, starts, twins, levels.take(blocks), unknowns
    aside.call(schedule.pairs, _list_lines, *settings, *scratch, lines)
    sources = given.take(inverted(unknowns))
    aside.check()
    return Substitution(sources, lines, unknowns.take(schedule.below))


@routine
def _list_lines(
    side: int,
    starts: HostArray,
    twins: HostArray,
    levels: HostArray,
    unknowns: HostArray,
    is_twin: HostArray,
    places: HostArray,
    lines: HostArray,
) -> None:
    """Level by level of the columns, and in each the lines forward, back, and of couplings."""
    for col in range(side):
        if twins[col] >= 0:
            is_twin[twins[col]] = 1
    for col in range(side):
        is_coupled = starts[side + col + 1] > starts[side + col]
        places[levels[col] + 1] += 2 - 2 * is_twin[col] + is_coupled
    for level in range(side):
        places[level + 1] += places[level]
    for sweep in (FORWARD, BACK, COUPLINGS):
        for turn in range(side):
            col = side - turn - 1 if sweep == BACK else turn
            at, twin = (side + col, -1) if sweep == COUPLINGS else (col, twins[col])
            first, end = starts[at] + (sweep != COUPLINGS), starts[at + 1]
            if end > first if sweep == COUPLINGS else is_twin[col] == 0:
                place = places[levels[col]]
                places[levels[col]] = place + 1
                line = lines[FIELDS * place :]
                kind = COLLECTS * (sweep == BACK) + PAIRED * (twin >= 0)
                line[0], line[1], line[2], line[3] = unknowns[col], first, end, kind
                line[4], line[5] = unknowns[max(twin, 0)], starts[max(twin, 0)]


@routine
def _level_blocks(
    side: int,
    by_block: HostArray,
    starts: HostArray,
    rows: HostArray,
    blocks: HostArray,
    levels: HostArray,
) -> None:
    for at in range(side):
        col = by_block[at]
        for entry in range(starts[col], starts[col + 1]):
            later = blocks[rows[entry]]
            levels[later] = max(levels[later], levels[blocks[col]] + 1)

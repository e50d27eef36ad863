"""A substitution as a list of lines of the factors, in the order in which they lie."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.patterns.index import offsets_of
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers.analysis.structure import integers, inverted
from argand.engine.solvers.lanes.schedule import Schedule
from argand.engine.solvers.sums import sorted_by

COLLECTS, PAIRED = 1, 2  # the bits of a line's kind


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


class Substitution(NamedTuple):
    """x starts as b[sources], and then goes through the lines."""

    sources: HostArray
    lines: HostArray  # a row for each, with the fields of a Line
    others: HostArray  # the unknown of each pair

    @property
    def ends(self) -> HostArray:
        """How many entries come before each line, and before the end."""
        lines = Line(*self.lines.T)
        return np.asarray(offsets_of(HOST, (lines.end - lines.first) << (lines.kind // PAIRED)))


@plan
def substitution(device: Device, schedule: Schedule, adjoint: bool, in_twos: bool) -> Substitution:
    """Blocks that don't wait for each other go forward, go back, and pass on their results.

    The adjoint does the transposes of the same lines, from the last to the first.
    """
    side, starts, blocks = schedule.structure.side, schedule.starts, schedule.blocks
    given, unknowns = (schedule.cols, schedule.rows) if adjoint else (schedule.rows, schedule.cols)
    twins, levels = schedule.twins if in_twos else integers(side, -1), integers(side, 0)
    _level_blocks(side, sorted_by(blocks, side)[0], starts[side:], schedule.below, blocks, levels)

    def table(cols: HostArray, first: HostArray, end: HostArray, twin: HostArray) -> HostArray:
        kind = np.where(twin < 0, 0, PAIRED)
        return np.stack([cols, first, end, kind, unknowns[twin], starts[twin]], 1, dtype=INT32)

    cols = np.delete(np.arange(side), twins[twins >= 0])
    forward = table(cols, starts[cols] + 1, starts[cols + 1], twins[cols])
    backward = forward[::-1].copy()
    Line(*backward.T).kind[:] |= COLLECTS
    coupled = np.flatnonzero(np.diff(starts[side:]))
    couplings = starts[side + coupled], starts[side + coupled + 1], integers(coupled.size, -1)
    lines = np.concatenate([forward, backward, table(coupled, *couplings)])
    if coupled.size:
        lines = lines[sorted_by(levels[blocks[lines[:, 0]]], side)[0]]
    lines = lines[::-1].copy() if adjoint else lines
    fields = Line(*lines.T)
    fields.own[:], fields.kind[:] = unknowns[fields.own], fields.kind ^ (COLLECTS * adjoint)
    return Substitution(given.take(inverted(unknowns)), lines, unknowns.take(schedule.below))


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

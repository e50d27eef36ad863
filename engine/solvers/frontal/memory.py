"""A place for each front's update, from when it is begun until the parent has taken it."""

import bisect
import itertools
from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.runtime.dtypes import INT64, HostArray
from argand.engine.solvers.frontal.fronts import Fronts, update_size
from argand.engine.solvers.frontal.schedule import Stage, Unit


class Homes(NamedTuple):
    """In entries of one triangle."""

    places: HostArray  # in the thread's own memory, or complemented in that which threads share
    private: int
    shared: int


class _Block(NamedTuple):
    start: int
    end: int
    readers: list[int]  # stages, in order
    until: float  # when they should be over


def house(
    fronts: Fronts, units: list[Unit], unit_of: HostArray, stages: list[Stage], height: int
) -> Homes:
    """A stage that reuses shared memory is made to wait for those that last read it."""
    count = unit_of.size
    places, exports = np.empty(count, INT64), np.zeros(len(units), INT64)
    scratch = np.zeros(count, INT64), np.zeros(4, INT64)
    private = _stack(count, fronts, unit_of, height, places, exports, *scratch)
    starts, shared = _share(units, stages, exports.tolist())
    return Homes(np.where(places < 0, places - np.array(starts)[unit_of], places), private, shared)


def _share(units: list[Unit], stages: list[Stage], sizes: list[int]) -> tuple[list[int], int]:
    """The first gap that fits, for the updates that each unit passes to others."""
    lasts = {stage.unit: at for at, stage in enumerate(stages)}
    starts, peak = [-1] * len(units), 0
    living: list[_Block] = []  # by their starts
    dead: list[_Block] = []
    for at, stage in enumerate(stages):
        if starts[stage.unit] >= 0:
            continue
        start, size = 0, sizes[stage.unit]
        if size:
            is_over = [x.readers[-1] < at and x.until <= stage.start for x in living]
            dead += itertools.compress(living, is_over)
            living = [block for block, over in zip(living, is_over, strict=True) if not over]
            for block in living:
                if start + size <= block.start:
                    break
                start = block.end
            readers = sorted(lasts[parent] for parent in units[stage.unit].parents)
            new = _Block(start, start + size, readers, max(stages[x].end for x in readers))
            bisect.insort(living, new)
            under = [block for block in dead if block.start < new.end and new.start < block.end]
            stage.needs.extend({x for block in under for x in block.readers})
            dead = [block for block in dead if block not in under]
            dead += [x._replace(end=new.start) for x in under if x.start < new.start]
            dead += [x._replace(start=new.end) for x in under if x.end > new.end]
        starts[stage.unit], peak = start, max(peak, start + size)
    return starts, peak


@routine
def _stack(
    count: int,
    fronts: Fronts,
    unit_of: HostArray,
    height: int,
    places: HostArray,
    exports: HostArray,
    stack_of: HostArray,
    tops: HostArray,
) -> int:
    """Within a unit, a front and its children are on different stacks. Gives the size of both."""
    peaks = tops[2:]
    for front in range(count - 1, -1, -1):
        if fronts.parent[front] >= 0:
            stack_of[front] = 1 - stack_of[fronts.parent[front]]
    for front in range(count):
        size, unit, stack = (
            update_size(fronts.below[front], height),
            unit_of[front],
            stack_of[front],
        )
        if fronts.parent[front] >= 0 and unit_of[fronts.parent[front]] != unit:
            places[front] = ~exports[unit]
            exports[unit] += size
        else:
            places[front] = tops[stack]
            tops[stack] += size
            peaks[stack] = max(peaks[stack], tops[stack])
        child = fronts.child[front]
        while child >= 0:
            if places[child] >= 0:
                tops[1 - stack] = places[child]
            child = fronts.sibling[child]
    for front in range(count):
        if places[front] >= 0:
            places[front] += stack_of[front] * peaks[0]
    return int(peaks[0] + peaks[1])

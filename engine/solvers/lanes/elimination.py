"""Every sum of the factors, listed in an order in which they can be made."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.patterns.index import offsets_of
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers.analysis.structure import integers
from argand.engine.solvers.lanes.schedule import Schedule
from argand.engine.solvers.sums import in_stages, sorted_by


class Elimination(NamedTuple):
    """A run is 1, 2 or 4 neighbours in a column whose terms come from the same earlier columns.

    Run r is `heights[r]` pairs from `firsts[r]` on, in the column that starts at `pivots[r]`. It
    has `terms[ends[r]:ends[r + 1]]` taken from it. A term is the first of as many pairs, and the
    one pair by which they are multiplied, with its halves swapped.
    """

    stretches: HostArray  # the first run of each, if the stages are the schedule's
    firsts: HostArray
    heights: HostArray
    pivots: HostArray
    ends: HostArray
    terms: HostArray


def list_sums(schedule: Schedule, stages: HostArray, tallest: int) -> Elimination:
    """Stage by stage of the pivots, and in each the runs with a diagonal first."""
    side, starts, below = schedule.structure.side, schedule.starts, schedule.below
    columns, size = schedule.columns, int(starts[side])
    by_row, _ = sorted_by(below[:size], side)

    def walk(counts: HostArray, listed: HostArray, is_counting: bool) -> None:
        lower = _Lower(starts, below, columns, by_row)
        _list_terms(size, lower, integers(side), counts, listed, is_counting)

    lengths, alike, heights = (integers(size, 0) for _ in range(3))
    walk(lengths, alike, True)
    _cut_runs(size, tallest, columns, lengths, alike, heights)
    firsts = np.flatnonzero(heights)
    own, stretches = columns[firsts], np.searchsorted(firsts, schedule.stretches)
    pivots = starts[own]
    turns = 2 * stages[own] + (firsts != pivots)
    order = in_stages(3 * turns + heights[firsts] // 2, lengths[firsts])
    firsts = firsts[order].astype(INT32)
    ends = offsets_of(HOST, lengths[firsts]).astype(INT32)
    next_term, terms = integers(size, -1), integers(2 * int(ends[-1]))
    next_term[firsts] = ends[:-1]
    walk(next_term, terms, False)
    heights = heights[firsts].astype(np.int8)
    return Elimination(stretches.astype(INT32), firsts, heights, pivots[order], ends, terms)


class _Lower(NamedTuple):
    starts: HostArray
    rows: HostArray
    columns: HostArray
    by_row: HostArray


@routine
def _list_terms(
    size: int,
    lower: _Lower,
    found: HostArray,
    counts: HostArray,
    listed: HostArray,
    is_counting: bool,
) -> None:
    """Entry (i, j) has a term for each k with entries (i, k) and (j, k).

    While it is counting, `listed` counts the terms that the entry above has too.
    """
    current = -1
    for at in range(size):
        other = lower.by_row[at]
        col = lower.rows[other]
        if col != current:
            current = col
            for entry in range(lower.starts[col], lower.starts[col + 1]):
                found[lower.rows[entry]] = entry
        if lower.columns[other] != col:
            above = -2
            for own in range(other, lower.starts[lower.columns[other] + 1]):
                target = found[lower.rows[own]]
                term = counts[target]
                if is_counting:
                    counts[target] = term + 1
                    listed[target] += 1 - min(target - above - 1, 1)
                    above = target
                elif term >= 0:
                    counts[target] = term + 1
                    listed[2 * term], listed[2 * term + 1] = own, other


@routine
def _cut_runs(
    pairs: int,
    tallest: int,
    columns: HostArray,
    lengths: HostArray,
    alike: HostArray,
    heights: HostArray,
) -> None:
    first = 0
    while first < pairs:
        end = first + 1
        while end < min(first + tallest, pairs) and columns[end] == columns[first]:
            if alike[end] != lengths[end] or alike[end] != lengths[first]:
                break
            end += 1
        if end - first == 3:
            end -= 1
        heights[first] = end - first
        first = end

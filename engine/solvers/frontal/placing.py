"""Finds a place in the fronts for each of their rows, and for each of the matrix's entries."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import inlined, routine
from argand.engine.errors import LimitError
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT32, INT64, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.steps import Analysis
from argand.engine.solvers.analysis.structure import Structure, integers, inverted
from argand.engine.solvers.analysis.supernodes import Supernodes
from argand.engine.solvers.analysis.transposes import Transpose, transposed
from argand.engine.solvers.frontal.fronts import (
    MOST_PACKED,
    Entries,
    Fronts,
    padded,
    panel_size,
    row_start,
)


class _Pattern(NamedTuple):
    side: int
    offsets: HostArray
    cols: HostArray
    by_columns: Transpose
    row_turns: HostArray  # the pivot of each row
    col_turns: HostArray


class _Progress(NamedTuple):
    front_of: HostArray  # each pivot's
    latest: HostArray  # the last row that each front has been given
    filled: HostArray  # how many rows below it has so far


def fronts_of(analysis: Analysis, nodes: Supernodes, is_whole: HostArray, height: int) -> Fronts:
    """Their `places` are yet to be found. `is_whole` tells which are not cut into tiles."""
    count = nodes.below.size
    family = nodes.parent, integers(count, -1), integers(count, -1)
    starts, places = np.zeros((2, count + 1), INT64), integers(int(nodes.below.sum(dtype=INT64)))
    pivots = analysis.rows[nodes.turns], analysis.cols[nodes.turns]
    fronts = Fronts._make((nodes.starts, nodes.below, *family, *starts, places, is_whole, *pivots))
    if _measure(count, fronts, height) >= 2**31:
        raise LimitError("the factors would have a dense block of over 2**31 entries")
    return fronts


def place(structure: Structure, fronts: Fronts, triangles: int, height: int) -> Entries:
    """Fills in the fronts' `places`. One triangle is enough only for a symmetric pattern."""
    side, count, nnz = structure.side, fronts.below.size, structure.nnz
    turns = inverted(fronts.rows), inverted(fronts.cols)
    pattern = _Pattern(side, structure.offsets, structure.cols, transposed(HOST, structure), *turns)
    starts = integers(triangles * side + 2, 0)
    size = aside.call_quick(nnz, _count_entries, pattern, triangles, starts)
    entries = Entries(triangles, size, starts, integers(size), integers(size), integers(side, -1))
    front_of = np.repeat(np.arange(count, dtype=INT32), np.diff(fronts.starts))
    progress = _Progress(front_of, integers(count, -1), integers(count, 0))
    aside.call_quick(
        nnz + fronts.places.size, _place_all, pattern, fronts, entries, progress, height
    )
    return entries


@routine
def _measure(count: int, fronts: Fronts, height: int) -> int:
    """Gives the size of the largest panel."""
    largest = 0
    for front in range(count):
        pivots, below = fronts.starts[front + 1] - fronts.starts[front], fronts.below[front]
        size, start = panel_size(pivots, below, height) + pivots, fronts.panels[front]
        if fronts.is_packed[front] and size <= MOST_PACKED * height:
            size = (pivots * (pivots - 1) >> 1) + below * pivots
        else:
            start, fronts.is_packed[front] = padded(start, height), 0
        fronts.panels[front], fronts.panels[front + 1] = start, start + size
        fronts.links[front + 1] = fronts.links[front] + below
        largest, parent = max(largest, size), fronts.parent[front]
        if parent >= 0:
            fronts.sibling[front], fronts.child[parent] = fronts.child[parent], front
    fronts.panels[count] = padded(fronts.panels[count], height)
    return largest


@routine
def _count_entries(p: _Pattern, triangles: int, starts: HostArray) -> int:
    """Leaves each list's start one place further on, where it serves as a cursor."""
    for row in range(p.side):
        for entry in range(p.offsets[row], p.offsets[row + 1]):
            pivot, other = p.row_turns[row], p.col_turns[p.cols[entry]]
            is_upper = other < pivot and triangles == 2
            list = 2 * other + 1 if is_upper else triangles * pivot
            starts[list + 2] += is_upper or other >= pivot
    for list in range(triangles * p.side):
        starts[list + 2] += starts[list + 1]
    return int(starts[triangles * p.side + 1])


@routine
def _place_all(p: _Pattern, fronts: Fronts, entries: Entries, s: _Progress, height: int) -> None:
    """Pivot by pivot, with the entries that join it to earlier ones. So rows come sorted."""
    for pivot in range(p.side):
        s.latest[s.front_of[pivot]] = pivot
        row, col, t = fronts.rows[pivot], fronts.cols[pivot], p.by_columns
        for at in range(t.offsets[col], t.offsets[col + 1]):
            earlier = p.row_turns[t.rows[at]]
            if earlier <= pivot:
                _place_entry(fronts, entries, s, pivot, earlier, 0, t.entries[at], height)
            if earlier == pivot:
                entries.diagonal[pivot] = t.entries[at]
        for entry in range(p.offsets[row], p.offsets[row + 1] if entries.triangles == 2 else 0):
            if p.col_turns[p.cols[entry]] < pivot:
                other = p.col_turns[p.cols[entry]]
                _place_entry(fronts, entries, s, pivot, other, 1, entry, height)


@inlined
def _place_entry(
    fronts: Fronts,
    entries: Entries,
    s: _Progress,
    row: int,
    column: int,
    side: int,
    source: int,
    height: int,
) -> None:
    """Its row is in each front on the way up from its column's to its own."""
    front, child = s.front_of[column], -1
    while True:
        is_new, first = s.latest[front] != row, fronts.starts[front]
        s.latest[front] = row
        s.filled[front] += is_new
        pivots = fronts.starts[front + 1] - first
        lower = padded(pivots, height) + s.filled[front] - 1
        place = row - first if front == s.front_of[row] else lower
        if child >= 0:
            fronts.places[fronts.links[child] + s.filled[child] - 1] = place
        else:
            cursor = entries.starts[entries.triangles * column + side + 1 :]
            entries.sources[cursor[0]] = source
            entries.targets[cursor[0]] = (
                row_start(place, pivots, height) + (column - first) * height
            )
            cursor[0] += 1
        if not is_new:
            break
        child, front = front, fronts.parent[front]

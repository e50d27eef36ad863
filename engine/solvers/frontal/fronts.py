"""Where each front lies in memory, and how its rows and the matrix's entries find their places.

A front's rows are its pivots and then the rows below, each padded to whole lines. A block is the
rows of one line. The factor's panel holds block after block, each with its lines up to the
diagonal, and so does the update. Only lower triangles are held: U is stored transposed.
The pivots follow the panel. `panels.py` tells how small panels are packed once they are factored.

What is factored is the transpose of the matrix, so that a pivot's column is a row of the CSR.
"""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import inlined, routine
from argand.engine.errors import LimitError
from argand.engine.runtime.dtypes import INT64, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.steps import Analysis
from argand.engine.solvers.analysis.structure import Structure, integers, inverted
from argand.engine.solvers.analysis.supernodes import Supernodes

MOST_PACKED = 1024  # lines. In a larger panel, padding is a small share


class Fronts(NamedTuple):
    starts: HostArray  # among the pivots
    below: HostArray
    parent: HostArray
    child: HostArray  # the last, or -1
    sibling: HostArray  # the one before, or -1
    panels: HostArray  # where each starts in a triangle, in entries
    links: HostArray  # where its `places` start
    places: HostArray  # of each row below, among the parent's rows
    is_packed: HostArray
    rows: HostArray  # of the matrix, for each pivot
    cols: HostArray


class Entries(NamedTuple):
    """The matrix's entries, by pivot and then by triangle."""

    starts: HostArray
    sources: HostArray  # among the values
    targets: HostArray  # within the front's panel
    diagonal: HostArray  # each pivot's own source, or -1


def lay_out(
    structure: Structure, analysis: Analysis, nodes: Supernodes, is_whole: HostArray, height: int
) -> tuple[Fronts, Entries]:
    """`is_whole` tells which fronts are not cut into tiles."""
    side, count, work = structure.side, nodes.below.size, structure.nnz
    starts = [np.zeros(count + 1, INT64) for _ in range(2)]
    family = nodes.parent, integers(count, -1), integers(count, -1)
    places = integers(int(nodes.below.sum(dtype=INT64)))
    pivots = analysis.rows[nodes.turns], analysis.cols[nodes.turns]
    fronts = Fronts._make((nodes.starts, nodes.below, *family, *starts, places, is_whole, *pivots))
    if _measure(count, fronts, height) >= 2**31:
        raise LimitError("the factors would have a dense block of over 2**31 entries")
    entries = Entries(
        integers(2 * side + 2, 0),
        integers(structure.nnz),
        integers(structure.nnz),
        integers(side, -1),
    )
    late = _Late(integers(side + 2, 0), integers(structure.nnz), integers(structure.nnz))
    aside.call(
        work, _sort_entries, side, structure.offsets, structure.cols, fronts.rows, inverted(fronts.cols), entries, late
    )
    front_of = np.repeat(np.arange(count, dtype=np.int32), np.diff(nodes.starts))
    aside.call(
        work + places.size, _place_rows, side, fronts, entries, late, front_of, integers(count, -1), integers(count, 0), height
    )
    return fronts, entries


@inlined
def padded(rows: int, height: int) -> int:
    return (rows + height - 1) & -height


@inlined
def block_start(row: int, columns: int, height: int) -> int:
    """Where the block that begins at `row` starts, in a panel or update of so many columns."""
    triangle = min(row, (columns - 1) & -height)
    return (triangle * (triangle + height) >> 1) + (row - triangle) * columns


@inlined
def row_start(row: int, columns: int, height: int) -> int:
    """Of a row's first entry. The next is a line further on."""
    return block_start(row & -height, columns, height) + (row & (height - 1))


@inlined
def panel_size(pivots: int, below: int, height: int) -> int:
    """Padded, and without the pivots that follow it."""
    return block_start(padded(pivots, height) + padded(below, height), pivots, height)


@inlined
def update_size(below: int, height: int) -> int:
    """Of one triangle."""
    return padded(below, height) * (padded(below, height) + height) >> 1


@inlined
def rows_before(places: HostArray, count: int, place: int) -> int:
    """How many of a child's rows come before a place in its parent."""
    if place == 0:
        return 0
    if places[count - 1] < place:
        return count
    low = 0
    while count > 1:
        half = count >> 1
        low, count = low + half if places[low + half - 1] < place else low, count - half
    return low


class _Late(NamedTuple):
    """The entries, by the later of the pivots of their row and their column."""

    starts: HostArray
    sources: HostArray
    lists: HostArray  # twice the earlier pivot, plus the triangle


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
def _sort_entries(
    side: int,
    offsets: HostArray,
    cols: HostArray,
    rows: HostArray,
    turn_of: HostArray,
    entries: Entries,
    late: _Late,
) -> None:
    for is_counting in (True, False):
        for pivot in range(side):
            for entry in range(offsets[rows[pivot]], offsets[rows[pivot] + 1]):
                other = turn_of[cols[entry]]
                later, list = max(pivot, other), 2 * min(pivot, other) + (other < pivot)
                if is_counting:
                    entries.starts[list + 2] += 1
                else:
                    slot = late.starts[later + 1]
                    late.sources[slot], late.lists[slot] = entry, list
                late.starts[later + 1 + is_counting] += 1
        if is_counting:
            for pivot in range(side):
                late.starts[pivot + 2] += late.starts[pivot + 1]
            for list in range(2 * side):
                entries.starts[list + 2] += entries.starts[list + 1]


@routine
def _place_rows(
    side: int,
    fronts: Fronts,
    entries: Entries,
    late: _Late,
    front_of: HostArray,
    latest: HostArray,
    filled: HostArray,
    height: int,
) -> None:
    """A row is in each front on the way up from its entries to its pivot. So rows come sorted."""
    for row in range(side):
        latest[front_of[row]] = row
        for at in range(late.starts[row], late.starts[row + 1]):
            list = late.lists[at]
            home = front_of[list >> 1]
            front, child = home, -1
            while True:
                is_new = latest[front] != row
                latest[front] = row
                filled[front] += is_new
                pivots = fronts.starts[front + 1] - fronts.starts[front]
                lower = padded(pivots, height) + filled[front] - 1
                place = row - fronts.starts[front] if front == front_of[row] else lower
                if child >= 0:
                    fronts.places[fronts.links[child] + filled[child] - 1] = place
                else:
                    slot, column = entries.starts[list + 1], (list >> 1) - fronts.starts[home]
                    entries.starts[list + 1], entries.sources[slot] = slot + 1, late.sources[at]
                    entries.targets[slot] = row_start(place, pivots, height) + column * height
                if not is_new:
                    break
                child, front = front, fronts.parent[front]
            if list == 2 * row:
                entries.diagonal[row] = late.sources[at]

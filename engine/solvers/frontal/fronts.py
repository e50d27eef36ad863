"""How a front lies in memory.

A front's rows are its pivots and then the rows below, each padded to whole lines. A block is the
rows of one line. The factor's panel holds block after block, each with its lines up to the
diagonal, and so does the update. Only lower triangles are held: U is stored transposed.
The pivots follow the panel. `panels.py` tells how small panels are packed once they are factored.

What is factored is the transpose of the matrix, so that a pivot's column is a row of the CSR.
"""

from typing import NamedTuple

from argand.engine.cpu.routines import inlined
from argand.engine.runtime.dtypes import HostArray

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

    triangles: int
    size: int
    starts: HostArray
    sources: HostArray  # among the values
    targets: HostArray  # within the front's panel
    diagonal: HostArray  # each pivot's own source, or -1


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

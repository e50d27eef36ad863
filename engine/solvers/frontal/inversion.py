"""The entries of the inverse that lie on the factors' pattern, by Takahashi's recurrence.

From the root down, each front's square of the inverse follows from the part that its parent hands
it. Squares are held as blocks of whole lines: the inverse, and with two triangles its transpose.
"""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT64, HostArray
from argand.engine.solvers.frontal import lines
from argand.engine.solvers.frontal.factors import FrontalFactors
from argand.engine.solvers.frontal.fronts import (
    MOST_PACKED,
    Entries,
    Fronts,
    block_start,
    padded,
    panel_size,
    row_start,
)
from argand.engine.solvers.frontal.lines import GROUP, Kind
from argand.engine.solvers.frontal.panels import Panel, copy
from argand.engine.solvers.frontal.products import differences


class _Scratch(NamedTuple):
    squares: HostArray
    strips: HostArray  # a group of the factor's columns, with a line for each row
    handed: HostArray  # a stack of the parts that wait for their fronts
    corner: HostArray
    unpacked: HostArray  # a panel of each triangle


class _Front(NamedTuple):
    pivots: int
    size: int  # its rows, padded
    panels: tuple[HostArray, HostArray]
    squares: tuple[HostArray, HostArray]
    strips: tuple[HostArray, HostArray]
    inverses: HostArray


def transposed_inverse(factors: FrontalFactors) -> HostArray:
    """A⁻ᵀ at each of A's entries. The factors, which must be unscaled, are used up."""
    kind, fronts, entries = factors.kind, factors.plan.fronts, factors.plan.entries
    rounded = (-(-rows // kind.height) for rows in (np.diff(fronts.starts), fronts.below))
    count, widest = fronts.below.size, int(np.add(*rounded).max()) * kind.height
    homes = np.zeros(count, INT64)
    sizes = (
        kind.triangles * widest**2,
        2 * widest * kind.height,
        _stack(count, fronts, homes),
        2 * len(GROUP) * kind.height,
        2 * MOST_PACKED * kind.height,
        entries.sources.size,
    )
    with HOST.budget.reserving(sum(sizes) * kind.dtype.itemsize, "inverting the matrix"):
        arrays: list[HostArray] = [HOST.empty(size, kind.dtype) for size in sizes]
        *scratch, out = arrays
        factored = factors.triangles, factors.inverses
        _invert(kind, count, fronts, entries, *factored, homes, _Scratch(*scratch), out)
    return out


@routine
def _stack(count: int, fronts: Fronts, homes: HostArray) -> int:
    """A front's part is free once it is taken. The last child is the first to take its own."""
    peak = 0
    for front in range(count - 1, -1, -1):
        top = homes[front]
        for is_placing in (False, True):
            child = fronts.child[front]
            while child >= 0:
                size = fronts.below[child] * fronts.below[child]
                top += -size if is_placing else size
                homes[child], peak, child = top, max(peak, top), fronts.sibling[child]
    return peak


@routine
def _invert(
    kind: Kind,
    count: int,
    fronts: Fronts,
    entries: Entries,
    triangles: tuple[HostArray, HostArray],
    inverses: HostArray,
    homes: HostArray,
    scratch: _Scratch,
    out: HostArray,
) -> None:
    height, last = kind.height, kind.triangles - 1
    for front in range(count - 1, -1, -1):
        first, below = fronts.starts[front], fronts.below[front]
        pivots = fronts.starts[front + 1] - first
        size = padded(pivots, height) + padded(below, height)
        spares = scratch.unpacked, scratch.unpacked[MOST_PACKED * height :]
        both = [_padded_panel(kind, fronts, front, triangles[at], spares[at]) for at in kind.sides]
        squares = scratch.squares, scratch.squares[last * size * size :]
        f = _Front(
            pivots,
            size,
            (both[0], both[last]),
            squares,
            (scratch.strips, scratch.strips[size * height :]),
            inverses[first:],
        )
        for at in range(0, kind.triangles * size * size, height):
            lines.store(scratch.squares[at:], lines.zeros(scratch.squares))
        top, given = padded(pivots, height), scratch.handed[homes[front] :]
        for row in range(below):
            for column in range(below):
                for side in kind.sides:
                    value = given[column * below + row if side else row * below + column]
                    _entry(kind, f, side, top + row, top + column)[0] = value
        for column in range((pivots - 1) & -len(GROUP), -1, -len(GROUP)):
            _below_group(kind, f, column)
            _within_group(kind, f, column, scratch.corner)
        _pick_entries(kind, f, entries.starts[2 * first :], entries, out)
        child = fronts.child[front]
        while child >= 0:
            places, rows = fronts.places[fronts.links[child] :], fronts.below[child]
            for row in range(rows):
                line, part = (
                    _entry(kind, f, 0, places[row], 0),
                    scratch.handed[homes[child] + row * rows :],
                )
                for column in range(rows):
                    part[column] = line[places[column] * height]
            child = fronts.sibling[child]


@inlined
def _padded_panel(
    kind: Kind, fronts: Fronts, front: int, triangle: HostArray, spare: HostArray
) -> HostArray:
    pivots, below = fronts.starts[front + 1] - fronts.starts[front], fronts.below[front]
    stored = triangle[fronts.panels[front] :]
    if fronts.is_packed[front]:
        for at in range(0, panel_size(pivots, below, kind.height), kind.height):
            lines.store(spare[at:], lines.zeros(spare))
        copy(kind, Panel(spare, pivots, 0), Panel(stored, pivots, 1), below)
    return spare if fronts.is_packed[front] else stored


@inlined
def _entry(kind: Kind, f: _Front, side: int, row: int, column: int) -> HostArray:
    lane = row & (kind.height - 1)
    return f.squares[side][(row - lane) * f.size + column * kind.height + lane :]


@inlined
def _below_group(kind: Kind, f: _Front, column: int) -> None:
    """A group's columns under its own rows, and their mirror images."""
    height, end = kind.height, column + len(GROUP)
    for side in kind.sides:
        strip = f.strips[side]
        for row in range(column, f.size):
            lines.store(strip[row * height :], lines.zeros(strip))
            source = f.panels[side][row_start(row, f.pivots, height) + column * height :]
            for step in range(min(len(GROUP), f.pivots - column)):
                strip[row * height + step] = source[step * height]
        for row in range(end & -height, f.size, height):
            place = _entry(kind, f, side, row, column)
            later = place[len(GROUP) * height :]
            sums = differences(kind, place, later, strip[end * height :], f.size - end, False)
            for step in reversed(GROUP):
                lines.store(place[step * height :], sums[step])
                operand = lines.operand(sums[step], kind.is_complex)
                for before in GROUP:
                    if before < step:
                        sums[before] = lines.minus(
                            sums[before], operand, strip[(column + step) * height + before :]
                        )
    for side in kind.sides:
        for row in range(end, f.size):
            source, image = (
                _entry(kind, f, side, row, column),
                _entry(kind, f, kind.triangles - 1 - side, column, row),
            )
            for step in GROUP:
                image[step] = source[step * height]


@inlined
def _within_group(kind: Kind, f: _Front, column: int, corner: HostArray) -> None:
    """The corner starts as the sums over the rows below."""
    height, end, lane = kind.height, column + len(GROUP), column & (kind.height - 1)
    for side in kind.sides:
        partial = corner[side * len(GROUP) * height :]
        for step in GROUP:
            lines.store(partial[step * height :], lines.zeros(partial))
        later = _entry(kind, f, side, column - lane, end)
        sums = differences(
            kind, partial, later, f.strips[side][end * height :], f.size - end, False
        )
        for step in GROUP:
            lines.store(partial[step * height :], sums[step])
    stop = min(end, f.pivots)
    for pivot in range(stop - 1, column - 1, -1):
        for row in range(stop - 1, pivot - 1, -1):
            for side in kind.sides:
                total = corner[(side * len(GROUP) + pivot - column) * height + lane + row - column]
                if row == pivot:
                    total += f.inverses[pivot]
                for other in range(pivot + 1, stop):
                    factor = f.strips[side][other * height + pivot - column]
                    total -= lines.product(_entry(kind, f, side, row, other)[0], factor)
                _entry(kind, f, side, row, pivot)[0] = total
                _entry(kind, f, kind.triangles - 1 - side, pivot, row)[0] = total


@inlined
def _pick_entries(
    kind: Kind, f: _Front, starts: HostArray, entries: Entries, out: HostArray
) -> None:
    """The inverse is laid over the panel, where the entries' targets point."""
    height = kind.height
    for side in kind.sides:
        for row in range(0, f.size, height):
            block = f.panels[side][block_start(row, f.pivots, height) :]
            source = _entry(kind, f, kind.triangles - 1 - side, row, 0)
            for at in range(0, min(f.pivots, row + height) * height, height):
                lines.store(block[at:], lines.load(source[at:]))
    for pivot in range(f.pivots):
        for side in (0, 1):
            for at in range(starts[2 * pivot + side], starts[2 * pivot + side + 1]):
                out[entries.sources[at]] = f.panels[side][entries.targets[at]]

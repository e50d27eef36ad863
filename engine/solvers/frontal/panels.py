"""The two ways in which a front's part of a triangle is stored, four rows at a time.

A padded panel is as `fronts.py` lays it out for the elimination. A small one is made in a thread's
own memory and then packed: each group of rows in turn, column after column, with nothing between.
"""

from typing import Any, NamedTuple

from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers.frontal import lines
from argand.engine.solvers.frontal.fronts import padded, row_start
from argand.engine.solvers.frontal.lines import GROUP, Kind

SHORT_GROUPS = GROUP[:1], GROUP[:2], GROUP[:3]


class Panel(NamedTuple):
    entries: HostArray
    pivots: int
    is_packed: int


class Group(NamedTuple):
    """Neighbouring rows of a panel."""

    entries: HostArray
    stride: int  # from one column to the next
    row: int  # the first, counted among the pivots or among those below
    is_packed: int


@inlined
def group_at(kind: Kind, panel: Panel, row: int, count: int, is_below: bool) -> Group:
    pivots = panel.pivots
    before = (pivots * (pivots - 1) >> 1) + row * pivots if is_below else row * (row - 1) >> 1
    place = row_start(row + padded(pivots, kind.height) if is_below else row, pivots, kind.height)
    start, stride = before if panel.is_packed else place, count if panel.is_packed else kind.height
    return Group(panel.entries[start:], stride, row, panel.is_packed)


@inlined
def corner(g: Group, row: int, column: int) -> HostArray:
    """An entry of the triangle in which a group of pivots' rows meet their own columns."""
    left_out = g.is_packed * ((column + 1) * (column + 2) // 2)
    return g.entries[(g.row + column) * g.stride + row - left_out :]


@inlined
def each_group(visit: Any, args: tuple[Any, ...], start: int, end: int, is_falling: bool) -> None:
    """Calls `visit` with the arguments, a group's first row, and `GROUP` or as much as is left."""
    left_over = max(end - start, 0) & (len(GROUP) - 1)
    if not is_falling:
        for row in range(start, end - left_over, len(GROUP)):
            visit(*args, row, GROUP)
    for steps in SHORT_GROUPS:
        if left_over == len(steps):
            visit(*args, end - left_over, steps)
    if is_falling:
        for row in range(end - left_over - len(GROUP), start - 1, -len(GROUP)):
            visit(*args, row, GROUP)


@routine
def copy(kind: Kind, target: Panel, source: Panel, below: int) -> None:
    """The entries under the diagonal."""
    each_group(_copy_group, (kind, target, source, False), 0, source.pivots, False)
    each_group(_copy_group, (kind, target, source, True), 0, below, False)


@inlined
def _copy_group(
    kind: Kind, target: Panel, source: Panel, is_below: bool, row: int, steps: tuple[int, ...]
) -> None:
    to, given = [group_at(kind, panel, row, len(steps), is_below) for panel in (target, source)]
    for column in range(source.pivots if is_below else row):
        entries = lines.several(given.entries[column * given.stride :], len(steps))
        lines.store(to.entries[column * to.stride :], entries)
    for step in () if is_below else steps:
        for before in steps:
            if before < step:
                corner(to, step, before)[0] = corner(given, step, before)[0]

"""Substitutes with a tile of one front's panel, a group of rows at a time.

Each entry of the factors multiplies a whole row of the vector, so no lanes are ever added up.
"""

from typing import NamedTuple

from argand.engine.cpu.routines import inlined
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers.frontal import lines
from argand.engine.solvers.frontal.assembly import Tile
from argand.engine.solvers.frontal.fronts import padded
from argand.engine.solvers.frontal.lines import GROUP, Kind
from argand.engine.solvers.frontal.panels import Group, Panel, corner, each_group, group_at

AHEAD = 32  # lines of packed panels that are asked for before they are needed


class Vector(NamedTuple):
    """As one front sees it."""

    own: HostArray  # from its first pivot on
    whole: HostArray
    slots: HostArray  # of its rows below
    below: int


@inlined
def forward(kind: Kind, panel: Panel, t: Tile, v: Vector) -> None:
    top = padded(panel.pivots, kind.height)
    each_group(_forward, (kind, panel, t, v, False), t.top, min(t.bottom, panel.pivots), False)
    start, end = max(t.top - top, 0), min(t.bottom - top, v.below)
    each_group(_forward, (kind, panel, t, v, True), start, end, False)


@inlined
def backward(kind: Kind, panel: Panel, t: Tile, v: Vector) -> None:
    top = padded(panel.pivots, kind.height)
    start, end = max(t.top - top, 0), min(t.bottom - top, v.below)
    each_group(_backward, (kind, panel, t, v, True), start, end, True)
    each_group(_backward, (kind, panel, t, v, False), t.top, min(t.bottom, panel.pivots), True)


@inlined
def _coming(kind: Kind, panel: Panel, t: Tile, g: Group, is_below: bool, way: int) -> HostArray:
    """What a group asks for as it goes. In a padded panel, that is its share of the next block."""
    height, lane = kind.height, g.row & (kind.height - 1)
    length, width = panel.pivots if is_below else g.row - lane, min(t.right, panel.pivots) - t.left
    share = way * length * height + t.left * (height - len(GROUP)) + lane * (width - 1)
    return g.entries[way * AHEAD * height if g.is_packed else share :]


@inlined
def _forward(
    kind: Kind, panel: Panel, t: Tile, v: Vector, is_below: bool, row: int, steps: tuple[int, ...]
) -> None:
    """The rows lose their products with the pivots before them."""
    g = group_at(kind, panel, row, len(steps), is_below)
    coming = _coming(kind, panel, t, g, is_below, 1)
    places = [v.whole[v.slots[row + step] :] if is_below else v.own[row + step :] for step in steps]
    # Where there are registers to spare, the imaginary parts' products make a second chain.
    is_split = kind.is_complex and lines.is_short(v.own)
    sums = [lines.nothing(v.own) for _ in steps]
    crossed = [lines.nothing(v.own) for _ in steps]
    for column in range(t.left, min(t.right, panel.pivots if is_below else row)):
        entries = g.entries[column * g.stride :]
        lines.fetch(coming[column * len(GROUP) :])
        known = lines.operand(v.own[column], kind.is_complex)
        for step in steps:
            if is_split:
                sums[step] = lines.minus_part(sums[step], known[0], entries[step:], 0)
                crossed[step] = lines.minus_part(crossed[step], known[0], entries[step:], 1)
            else:
                sums[step] = lines.minus(sums[step], known, entries[step:])
    for step in steps:
        if is_split:
            sums[step] += lines.turned(crossed[step])
        sums[step] += places[step][0]
    if not is_below and row < t.right:
        for step in steps:
            solved = lines.operand(sums[step], kind.is_complex)
            for later in steps[step + 1 :]:
                sums[later] = lines.minus(sums[later], solved, corner(g, later, step))
    for step in steps:
        places[step][0] = sums[step]


@inlined
def _backward(
    kind: Kind, panel: Panel, t: Tile, v: Vector, is_below: bool, row: int, steps: tuple[int, ...]
) -> None:
    """The pivots before the rows lose their products with them."""
    g = group_at(kind, panel, row, len(steps), is_below)
    coming = _coming(kind, panel, t, g, is_below, -1)
    known = [v.whole[v.slots[row + step]] if is_below else v.own[row + step] for step in steps]
    if not is_below and row < t.right:
        for step in reversed(steps):
            v.own[row + step] = known[step]
            solved = lines.operand(known[step], kind.is_complex, kind.is_hermitian)
            for before in steps:
                if before < step:
                    known[before] = lines.minus(known[before], solved, corner(g, step, before))
    for column in range(min(t.right, panel.pivots if is_below else row) - 1, t.left - 1, -1):
        entries = g.entries[column * g.stride :]
        lines.fetch(coming[column * len(GROUP) :])
        v.own[column] -= lines.combination([*known], entries, kind.is_hermitian)

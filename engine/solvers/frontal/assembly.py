"""Fills a tile of a front from the matrix's entries and the children's updates."""

from typing import NamedTuple

from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers.frontal import lines
from argand.engine.solvers.frontal.fronts import (
    Entries,
    Fronts,
    block_start,
    row_start,
    rows_before,
    update_size,
)
from argand.engine.solvers.frontal.lines import GROUP, Kind

AHEAD = 48  # entries that are asked for before they are needed


class Matrix(NamedTuple):
    entries: Entries
    offsets: HostArray
    values: HostArray
    scales: HostArray  # of the rows, if `is_scaled`
    is_scaled: int
    wariness: float  # 1, or 0 if no pivot is to count as small


class Updates(NamedTuple):
    homes: HostArray
    private: HostArray
    shared: HostArray


class Front(NamedTuple):
    """One front, with a panel and an update for each triangle."""

    number: int
    pivots: int
    top: int  # the rows of its pivots, padded
    panels: tuple[HostArray, HostArray]
    updates: tuple[HostArray, HostArray]
    diagonal: HostArray  # until a pivot is known, the size that it is judged by
    inverses: HostArray
    ahead: tuple[int, int]  # the lines from each panel to memory that will be written soon


class Tile(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


@inlined
def updates_of(
    kind: Kind, fronts: Fronts, updates: Updates, front: int
) -> tuple[HostArray, HostArray]:
    home = updates.homes[front] * kind.triangles
    first = updates.private[home:] if home >= 0 else updates.shared[-home - kind.triangles :]
    return first, first[update_size(fronts.below[front], kind.height) :]


@inlined
def begin_panel(kind: Kind, fronts: Fronts, matrix: Matrix, f: Front, t: Tile) -> None:
    height = kind.height
    for row in range(t.top, t.bottom, height):
        start = block_start(row, f.pivots, height)
        for column in range(t.left, min(t.right, row + height, f.pivots)):
            for side in kind.sides:
                lines.store(f.panels[side][start + column * height :], lines.zeros(f.inverses))
    _add_entries(kind, fronts, matrix, f, t)


@inlined
def add_children(
    kind: Kind, fronts: Fronts, updates: Updates, f: Front, t: Tile, is_panel: bool
) -> None:
    """To the tile's part of the panels, or of the updates."""
    child, targets = fronts.child[f.number], f.panels if is_panel else f.updates
    start, stop = (t.left, min(t.right, f.top)) if is_panel else (max(t.left, f.top), t.right)
    shape = (f.pivots, 0) if is_panel else (t.bottom, f.top)
    while child >= 0:
        places, count = fronts.places[fronts.links[child] :], fronts.below[child]
        edges = [rows_before(places, count, place) for place in (t.top, t.bottom, start, stop)]
        given = updates_of(kind, fronts, updates, child)
        for side in range(kind.triangles if edges[2] < edges[3] else 0):
            target, source = targets[1] if side else targets[0], given[1] if side else given[0]
            _add_update(kind, target, *shape, source, places, Tile(*edges))
        child = fronts.sibling[child]


@inlined
def _add_entries(kind: Kind, fronts: Fronts, matrix: Matrix, f: Front, t: Tile) -> None:
    entries, values, first = matrix.entries, matrix.values, fronts.starts[f.number]
    low, high = (
        block_start(t.top, f.pivots, kind.height),
        block_start(t.bottom, f.pivots, kind.height),
    )
    for column in range(t.left, min(t.right, f.pivots)):
        pivot, row = first + column, fronts.rows[first + column]
        starts = entries.starts[entries.triangles * pivot :]
        for side in kind.sides:
            for at in range(starts[side], starts[side + 1]):
                lines.fetch(values[entries.sources[min(at + AHEAD, entries.size - 1)] :])
                if low <= entries.targets[at] < high:
                    value = values[entries.sources[at]]
                    if kind.triangles == 1 and matrix.is_scaled:
                        value = lines.product(value, matrix.scales[row])
                    f.panels[side][entries.targets[at]] = value
        if column >= t.top:
            own = entries.diagonal[pivot]
            size = lines.magnitude(values[max(own, 0)]) if own >= 0 else 0.0
            if size == 0:
                for at in range(matrix.offsets[row], matrix.offsets[row + 1]):
                    size = max(size, lines.magnitude(values[at]))
            if matrix.is_scaled:
                size *= lines.magnitude(matrix.scales[row])
            f.diagonal[column] = lines.as_entry(size * matrix.wariness, kind.is_complex)


@routine
def _add_update(
    kind: Kind,
    target: HostArray,
    columns: int,
    skipped: int,
    source: HostArray,
    places: HostArray,
    t: Tile,
) -> None:
    """The tile is of the child's update. The target lacks its first `skipped` rows and columns."""
    row, target = max(t.top, t.left), target[-skipped * kind.height :]
    for steps in (GROUP, (0,)):
        while row + len(steps) <= t.bottom:
            _add_rows(kind, target, columns, skipped, source, places, t, row, steps)
            row += len(steps)


@inlined
def _add_rows(
    kind: Kind,
    target: HostArray,
    columns: int,
    skipped: int,
    source: HostArray,
    places: HostArray,
    t: Tile,
    row: int,
    steps: tuple[int, ...],
) -> None:
    height = kind.height
    targets = [target[row_start(places[row + step] - skipped, columns, height) :] for step in steps]
    sources = [
        source[update_size((row + step) & -height, height) + ((row + step) & (height - 1)) :]
        for step in steps
    ]
    for column in range(t.left, min(t.right, row + 1)):
        there, here = places[column] * height, column * height
        for step in steps:
            targets[step][there] += sources[step][here]
    for beyond in steps[1:]:
        if row + beyond >= t.right:
            break
        far, near = places[row + beyond] * height, (row + beyond) * height
        for step in steps:
            if step >= beyond:
                targets[step][far] += sources[step][near]

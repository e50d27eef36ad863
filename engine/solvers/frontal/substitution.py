"""Solves with the factors: up the tree with one triangle, and down it with the other's transpose.

A task first fills its part of the vector, which `routes.py` lays out, and then sweeps its fronts.
A row of the vector is a register of several columns. More columns make more such planes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from argand.engine.cpu.routines import inlined, routine
from argand.engine.cpu.translation import tasks
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers.frontal import lines, schedule, sweeps
from argand.engine.solvers.frontal.assembly import Tile
from argand.engine.solvers.frontal.fronts import Fronts, padded, rows_before
from argand.engine.solvers.frontal.lines import Kind
from argand.engine.solvers.frontal.panels import Panel
from argand.engine.solvers.frontal.routes import Routes, slot_of

AHEAD = 24  # rows of b and x that are asked for before they are needed


class Columns(NamedTuple):
    """b or x, which have as many columns as all the planes."""

    array: HostArray
    rows: HostArray  # for each pivot
    scales: HostArray  # of the rows, if `is_scaled`
    is_scaled: int
    is_conjugated: int


@dataclass(frozen=True)
class Width:
    """Of a plane. The code is written for it."""

    columns: int


class Planes(NamedTuple):
    array: HostArray
    size: int  # of each, in entries
    number: int
    width: Width


@routine
def forward(
    kind: Kind,
    fronts: Fronts,
    routes: Routes,
    table: HostArray,
    done: HostArray,
    triangle: HostArray,
    b: Columns,
    planes: Planes,
) -> None:
    for task in tasks():
        job = schedule.begin(table, task, done)
        first, last, t = job[0], job[1], Tile(job[2], job[3], job[4], job[5])
        for plane in range(planes.number if t.left == 0 else 0):
            _load(kind, fronts, first, last, t, b, planes, plane)
            _take_borders(kind, fronts, routes, first, last, t, _rows(planes, plane))
        for front in range(first, last + 1):
            panel, slots = _panel(fronts, triangle, front), routes.slots[fronts.links[front] :]
            for plane in range(planes.number):
                y = _rows(planes, plane)
                v = sweeps.Vector(y[fronts.starts[front] :], y, slots, fronts.below[front])
                sweeps.forward(kind, panel, t, v)
        lines.announce(done[task:])


@routine
def backward(
    kind: Kind,
    fronts: Fronts,
    routes: Routes,
    table: HostArray,
    done: HostArray,
    triangle: HostArray,
    inverses: HostArray,
    x: Columns,
    planes: Planes,
) -> None:
    for task in tasks():
        job = schedule.begin(table, task, done)
        first, last, t = job[0], job[1], Tile(job[2], job[3], job[4], job[5])
        start = fronts.starts[first]
        end = min(start + t.right, fronts.starts[last + 1])
        for plane in range(planes.number if t.bottom == schedule.WHOLE else 0):
            rows = _rows(planes, plane)
            _fill_borders(kind, fronts, routes, first, last, rows)
            for pivot in range(start + t.left, end):
                rows[pivot] = lines.times(rows[pivot], inverses[pivot:])
        for front in range(last, first - 1, -1):
            panel, slots = _panel(fronts, triangle, front), routes.slots[fronts.links[front] :]
            for plane in range(planes.number):
                y = _rows(planes, plane)
                v = sweeps.Vector(y[fronts.starts[front] :], y, slots, fronts.below[front])
                sweeps.backward(kind, panel, t, v)
        for plane in range(planes.number):
            _store(kind, start + max(t.left, t.top), end, x, planes, plane)
        lines.announce(done[task:])


@inlined
def _rows(planes: Planes, plane: int) -> Any:
    return lines.in_rows(planes.array[plane * planes.size :], planes.width.columns)


@inlined
def _panel(fronts: Fronts, triangle: HostArray, front: int) -> Panel:
    pivots = fronts.starts[front + 1] - fronts.starts[front]
    return Panel(triangle[fronts.panels[front] :], pivots, fronts.is_packed[front])


@inlined
def _load(
    kind: Kind,
    fronts: Fronts,
    first: int,
    last: int,
    t: Tile,
    b: Columns,
    planes: Planes,
    plane: int,
) -> None:
    """The tile's pivots' rows of b."""
    start, given = fronts.starts[first], lines.in_rows(b.array, planes.width.columns)[plane:]
    end, y = min(start + t.bottom, fronts.starts[last + 1]), _rows(planes, plane)
    for pivot in range(start + t.top, end):
        lines.fetch(given[b.rows[min(pivot + AHEAD, end - 1)] * planes.number :])
        y[pivot] = _adjusted(kind, given[b.rows[pivot] * planes.number], b, pivot)


@inlined
def _store(kind: Kind, start: int, end: int, x: Columns, planes: Planes, plane: int) -> None:
    found, y = lines.in_rows(x.array, planes.width.columns)[plane:], _rows(planes, plane)
    for pivot in range(start, end):
        lines.fetch(found[x.rows[min(pivot + AHEAD, end - 1)] * planes.number :])
        found[x.rows[pivot] * planes.number] = _adjusted(kind, lines.widened(y[pivot]), x, pivot)


@inlined
def _adjusted(kind: Kind, row: Any, columns: Columns, pivot: int) -> Any:
    if columns.is_scaled:
        row = lines.times(row, columns.scales[columns.rows[pivot] :])
    if kind.is_complex and columns.is_conjugated:
        row = lines.negated(row, 1)
    return row


@inlined
def _take_borders(
    kind: Kind, fronts: Fronts, routes: Routes, first: int, last: int, t: Tile, y: HostArray
) -> None:
    """The tile's own borders start at 0, and its rows get those of children in other units."""
    top = padded(fronts.starts[first + 1] - fronts.starts[first], kind.height)
    border = routes.borders[first] - top
    for row in range(border + max(t.top, top), min(border + t.bottom, routes.borders[last + 1])):
        y[row] = 0.0
    for number in range(routes.takes[first], routes.takes[last + 1]):
        child = routes.givers[number]
        places, count = fronts.places[fronts.links[child] :], fronts.below[child]
        for at in range(rows_before(places, count, t.top), rows_before(places, count, t.bottom)):
            slot = slot_of(fronts, routes, fronts.parent[child], places[at], kind.height)
            y[slot] += y[routes.borders[child] + at]


@inlined
def _fill_borders(
    kind: Kind, fronts: Fronts, routes: Routes, first: int, last: int, y: HostArray
) -> None:
    """With the solution. Several tiles may write it at once, but all the same bits."""
    for front in range(first, last + 1):
        places, border = fronts.places[fronts.links[front] :], routes.borders[front]
        for at in range(routes.borders[front + 1] - border):
            y[border + at] = y[
                slot_of(fronts, routes, fronts.parent[front], places[at], kind.height)
            ]

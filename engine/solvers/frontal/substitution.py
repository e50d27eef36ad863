"""Solves with the factors: up the tree with one triangle, and down it with the other's transpose.

A task first fills its part of the vector, which `routes.py` lays out, and then sweeps its fronts.
A row of the vector is a register of several columns. More columns make more such planes.
"""

from dataclasses import dataclass
from typing import NamedTuple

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
    """b or x."""

    array: HostArray
    width: int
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
    known = 0
    for task in tasks():
        known = schedule.begin(table, task, done, known)
        job = table[task * schedule.FIELDS :]
        first, last, t = job[1], job[2], Tile(job[3], job[4], job[5], job[6])
        for plane in range(planes.number if t.left == 0 else 0):
            _load(fronts, first, last, t, b, planes, plane)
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
    known = 0
    for task in tasks():
        known = schedule.begin(table, task, done, known)
        job = table[task * schedule.FIELDS :]
        first, last, t = job[1], job[2], Tile(job[3], job[4], job[5], job[6])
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
            _store(start + max(t.left, t.top), end, x, planes, plane)
        lines.announce(done[task:])


@inlined
def _rows(planes: Planes, plane: int) -> HostArray:
    return lines.in_rows(planes.array[plane * planes.size :], planes.width.columns)


@inlined
def _panel(fronts: Fronts, triangle: HostArray, front: int) -> Panel:
    pivots = fronts.starts[front + 1] - fronts.starts[front]
    return Panel(triangle[fronts.panels[front] :], pivots, fronts.is_packed[front])


@inlined
def _load(
    fronts: Fronts, first: int, last: int, t: Tile, b: Columns, planes: Planes, plane: int
) -> None:
    """The tile's pivots' rows of b. The last plane is filled up with its last column."""
    columns, start = planes.width.columns, fronts.starts[first]
    end, entries = (
        min(start + t.bottom, fronts.starts[last + 1]),
        planes.array[plane * planes.size :],
    )
    for pivot in range(start + t.top, end):
        source = b.rows[pivot]
        lines.fetch(b.array[b.rows[min(pivot + AHEAD, end - 1)] * b.width + plane * columns :])
        for step in tuple(range(columns)):
            value = b.array[source * b.width + min(plane * columns + step, b.width - 1)]
            if b.is_scaled:
                value = lines.product(value, b.scales[source])
            entries[pivot * columns + step] = lines.conjugate(value) if b.is_conjugated else value


@inlined
def _store(start: int, end: int, x: Columns, planes: Planes, plane: int) -> None:
    columns, entries = planes.width.columns, planes.array[plane * planes.size :]
    for pivot in range(start, end):
        target = x.rows[pivot]
        lines.fetch(x.array[x.rows[min(pivot + AHEAD, end - 1)] * x.width + plane * columns :])
        for step in tuple(range(columns)):
            if plane * columns + step >= x.width:
                break
            value = lines.widened(entries[pivot * columns + step])
            if x.is_scaled:
                value = lines.product(value, x.scales[target])
            place = target * x.width + plane * columns + step
            x.array[place] = lines.conjugate(value) if x.is_conjugated else value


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

"""Factors a tile of a front, block after block, taking off the products with earlier columns."""

from typing import NamedTuple

from argand.engine.cpu.routines import inlined, routine
from argand.engine.cpu.translation import tasks
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers.frontal import lines, panels, schedule
from argand.engine.solvers.frontal.assembly import (
    Front,
    Matrix,
    Tile,
    Updates,
    add_children,
    begin_panel,
    updates_of,
)
from argand.engine.solvers.frontal.fronts import (
    MOST_PACKED,
    Fronts,
    block_start,
    padded,
    panel_size,
    row_start,
    update_size,
)
from argand.engine.solvers.frontal.lines import GROUP, Kind
from argand.engine.solvers.frontal.panels import Panel
from argand.engine.solvers.frontal.products import HELD_LINES, TURNED, differences, hold, take_off

DEPTH = 128  # earlier columns at a time, so that the second operands stay in the cache
AHEAD = 512  # lines of later fronts are asked for while the processor is busy with this one
# A thread's memory has the held lines, then a panel of each triangle, and then its updates.
PANEL_LINES = MOST_PACKED + len(GROUP)
OWN_LINES = 2 * TURNED + 2 * PANEL_LINES

# A pivot that is smaller than the first share of its row's size becomes the second. The last pivot
# of a tree divides nothing, so it is changed only within the rounding error.
SMALL = {False: (1e-12, 1e-8), True: (1e-6, 3e-4)}  # by whether the precision is single
ROUNDING = 2.0**-53


class Storage(NamedTuple):
    triangles: HostArray
    triangle: int  # the size of each
    inverses: HostArray
    is_perturbed: HostArray


@routine
def factor(
    kind: Kind,
    fronts: Fronts,
    table: HostArray,
    done: HostArray,
    first_task: int,
    matrix: Matrix,
    out: Storage,
    updates: Updates,
    thread_size: int,
) -> None:
    height = kind.height
    held = updates.private[lines.thread_number(thread_size) * thread_size :]
    own = Updates(updates.homes, held[OWN_LINES * height :], updates.shared)
    if kind.is_single:
        lines.flush_subnormals(thread_size, True)
    for claimed in tasks():
        task = first_task + claimed
        job = schedule.begin(table, task, done)
        for number in range(job[0], job[1] + 1):
            f, below = _front(kind, fronts, number, out, held, own), fronts.below[number]
            top, end = f.top, f.top + padded(below, len(GROUP))
            t = Tile(job[2], min(job[3], top + padded(below, height)), job[4], min(job[5], end))
            if t.left < f.pivots:
                begin_panel(kind, fronts, matrix, f, t)
                add_children(kind, fronts, own, f, t, True)
            if t.left > 0:
                _take_off_earlier(kind, f, t, held)
            if t.left < f.pivots:
                _eliminate(kind, f, t, held, f.pivots - 1 if below == 0 else -1, out.is_perturbed)
            if t.right > top:  # after its own products, so that it needn't be cleared first
                add_children(kind, fronts, own, f, t, False)
            for side in range(kind.triangles if fronts.is_packed[number] else 0):
                home = out.triangles[side * out.triangle + fronts.panels[number] :]
                made = f.panels[1] if side else f.panels[0]
                panels.copy(kind, Panel(home, f.pivots, 1), Panel(made, f.pivots, 0), below)
        lines.announce(done[task:])
    if kind.is_single:
        lines.flush_subnormals(thread_size, False)


@inlined
def _front(
    kind: Kind, fronts: Fronts, number: int, out: Storage, held: HostArray, updates: Updates
) -> Front:
    first, is_packed, height = fronts.starts[number], fronts.is_packed[number], kind.height
    pivots = fronts.starts[number + 1] - first
    homes = [out.triangles[side * out.triangle + fronts.panels[number] :] for side in (0, 1)]
    spare = [held[(2 * TURNED + side * PANEL_LINES) * height :] for side in (0, 1)]
    both = [spare[side] if is_packed else homes[side] for side in (0, 1)]
    ahead = [lines.lines_between(spare[at], homes[at]) if is_packed else AHEAD for at in (0, 1)]
    return Front(
        number,
        pivots,
        padded(pivots, height),
        (both[0], both[1]),
        updates_of(kind, fronts, updates, number),
        both[0][panel_size(pivots, fronts.below[number], height) :],
        out.inverses[first:],
        (ahead[0], ahead[1]),
    )


@routine
def _take_off_earlier(kind: Kind, f: Front, t: Tile, held: HostArray) -> None:
    height, earlier = kind.height, min(t.left, f.pivots)
    for side in range(kind.triangles):
        panel, update = f.panels[1] if side else f.panels[0], f.updates[1] if side else f.updates[0]
        other = f.panels[0] if side else f.panels[kind.triangles - 1]
        for start in range(0, earlier, DEPTH):
            depth = min(DEPTH, earlier - start)
            for row in range(t.top, t.bottom, height):
                block, end = panel[block_start(row, f.pivots, height) :], min(t.right, row + height)
                for at in range(depth):
                    line = lines.load(block[(start + at) * height :])
                    hold(kind, held[at * height :], lines.times(line, f.diagonal[start + at :]))
                if t.left < f.pivots:
                    end = min(end, f.pivots)
                else:
                    block = update[update_size(row - f.top, height) - f.top * height :]
                is_new, rows = start == 0 and t.left >= f.pivots, other[start * height :]
                take_off(kind, block, t.left, end, held, rows, f.pivots, depth, is_new)


@routine
def _eliminate(
    kind: Kind, f: Front, t: Tile, held: HostArray, last: int, is_perturbed: HostArray
) -> None:
    """The tile's own columns. A front that is one tile gets its update as well."""
    height, right = kind.height, min(t.right, f.pivots)
    for row in range(t.top, t.bottom, height):
        for side in range(kind.triangles):
            panel, mine = f.panels[1] if side else f.panels[0], held[side * HELD_LINES * height :]
            other = (f.panels[0] if side else f.panels[kind.triangles - 1])[t.left * height :]
            block = panel[block_start(row, f.pivots, height) :]
            ahead = f.ahead[1] if side else f.ahead[0]
            for column in range(t.left, min(right, row), len(GROUP)):
                _divide_group(kind, f, block, mine, other, column, t.left, right, ahead)
        for side in range(kind.triangles if row >= f.top and t.right > f.top else 0):
            update, mine = (
                f.updates[1] if side else f.updates[0],
                held[side * HELD_LINES * height :],
            )
            other = f.panels[0] if side else f.panels[kind.triangles - 1]
            target, end = update[update_size(row - f.top, height) - f.top * height :], row + height
            take_off(kind, target, f.top, min(t.right, end), mine, other, f.pivots, f.pivots, True)
        for column in range(row, min(right, row + height), len(GROUP)):
            _pivot_group(kind, f, held, column, t.left, last, is_perturbed)


@inlined
def _divide_group(
    kind: Kind,
    f: Front,
    block: HostArray,
    held: HostArray,
    other: HostArray,
    column: int,
    left: int,
    right: int,
    ahead: int,
) -> None:
    """Below the diagonal."""
    height, depth = kind.height, column - left
    place, rows = block[column * height :], other[row_start(column, f.pivots, height) :]
    sums = differences(kind, place, held, rows, depth, True)
    for step in GROUP:
        if column + step >= right:
            break
        lines.fetch(place[step * height :], ahead)
        hold(kind, held[(depth + step) * height :], sums[step])
        lines.store(place[step * height :], lines.times(sums[step], f.inverses[column + step :]))
        operand = lines.operand(sums[step], kind.is_complex, kind.is_hermitian)
        for later in GROUP[step + 1 :]:
            sums[later] = lines.minus(sums[later], operand, rows[(depth + step) * height + later :])


@inlined
def _pivot_group(
    kind: Kind,
    f: Front,
    held: HostArray,
    column: int,
    left: int,
    last: int,
    is_perturbed: HostArray,
) -> None:
    """On the diagonal, where each triangle needs the other's column before it can go on."""
    height, depth, lane = kind.height, column - left, column & (kind.height - 1)
    start = block_start(column - lane, f.pivots, height)
    places = [f.panels[side][start + column * height :] for side in kind.sides]
    rows = [f.panels[kind.triangles - 1 - side][start + lane :] for side in kind.sides]
    kept = [held[(side * HELD_LINES + depth) * height :] for side in kind.sides]
    for side in kind.sides:
        sums = differences(
            kind,
            places[side],
            kept[side][-depth * height :],
            rows[side][left * height :],
            depth,
            True,
        )
        for step in GROUP:
            lines.store(kept[side][step * height :], sums[step])
    for step in GROUP:
        if column + step >= f.pivots:
            break
        for side in kind.sides:
            line = lines.load(kept[side][step * height :])
            for before in GROUP:
                if before < step:
                    operand = lines.operand(
                        lines.load(kept[side][before * height :]),
                        kind.is_complex,
                        kind.is_hermitian,
                    )
                    line = lines.minus(
                        line, operand, rows[side][(column + before) * height + step :]
                    )
            hold(kind, kept[side][step * height :], line)
        _settle_pivot(
            kind, f, kept[0][step * height + lane + step], column + step, last, is_perturbed
        )
        for side in kind.sides:
            line = lines.times(lines.load(kept[side][step * height :]), f.inverses[column + step :])
            numbers = lines.rows_of(line, kind.is_complex)
            lines.fetch(places[side][step * height :], f.ahead[side])
            is_below = numbers > lines.in_all(lane + step, numbers)
            lines.store(places[side][step * height :], is_below.choose(line, 0))


@inlined
def _settle_pivot(
    kind: Kind, f: Front, pivot: complex, column: int, last: int, is_perturbed: HostArray
) -> None:
    if kind.is_hermitian:
        pivot = lines.as_entry(lines.real_part(pivot), True)
    size, small = lines.real_part(f.diagonal[column]), SMALL[kind.is_single]
    if lines.magnitude(pivot) < size * small[0]:
        if column != last:
            pivot, is_perturbed[0] = lines.as_entry(size * small[1], kind.is_complex), 1
        elif lines.magnitude(pivot) < size * ROUNDING:
            pivot = lines.as_entry(size * ROUNDING, kind.is_complex)
    f.diagonal[column], f.inverses[column] = pivot, lines.reciprocal(pivot)

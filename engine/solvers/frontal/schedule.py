"""Cuts the tree of fronts into tasks, in an order in which few have to wait.

A unit is a run of small fronts, which is one task, or a large front, which is cut into tiles. Its
stages follow one another, and the tasks of a stage are independent. No sum depends on the threads.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.runtime.threads import POOL
from argand.engine.solvers.analysis.supernodes import Supernodes
from argand.engine.solvers.frontal import lines

TASKS = 32  # that the work is cut into, unless they would take too few cycles or too many
FEWEST_CYCLES, MOST_CYCLES = 4e5, 1e7
MOST_PIVOTS = 256  # in a tile, or in a front that isn't cut
SUBSTITUTED_AT_ONCE = 128  # rows
MOST_PRODUCTS = 1 << 25  # in a tile of an update, so that a deadline is met
WHOLE = 1 << 30  # as the end of a tile's rows or columns

Tile: TypeAlias = tuple[int, int, int, int]  # where its rows begin and end, and then its columns
FIELDS = 8  # of a task: its first and last front, its tile, and where its list of needs lies
ROW_ENTRIES = 20  # that are substituted with in the time that it takes to move a row


class Unit(NamedTuple):
    first: int
    last: int
    cycles: float
    entries: float  # as a measure of a substitution's time
    pivots: int  # 0 unless it is a large front
    top: int  # the rows of its pivots, padded
    size: int  # all its rows, padded
    parents: list[int]  # the units that take its updates


class Stage(NamedTuple):
    start: float  # when it should be begun, in work since the first
    end: float  # when it should be over
    unit: int
    tiles: list[Tile]
    needs: list[int]  # stages, by their place in the list


class Table(NamedTuple):
    tasks: int
    words: HostArray  # the tasks' fields, and then the lists of the tasks that they need


def units_of(nodes: Supernodes, height: int) -> tuple[list[Unit], HostArray]:
    """And the unit of each front."""
    count, pivots = nodes.below.size, np.diff(nodes.starts)
    limit = min(max(float(nodes.cycles.sum()) / TASKS, FEWEST_CYCLES), MOST_CYCLES)
    is_large = (nodes.cycles > limit) | (pivots > MOST_PIVOTS)
    is_top, unit_of = is_large | (nodes.subtree_cycles > limit), np.empty(count, INT32)
    _partition(count, nodes, is_large, is_top, limit, unit_of)
    firsts = np.flatnonzero(np.diff(unit_of, prepend=-1))
    tops = -(-pivots[firsts] // height) * height
    entries = pivots * (pivots / 2 + nodes.below + ROW_ENTRIES)
    fields = (
        *(firsts, np.append(firsts[1:], count) - 1, np.add.reduceat(nodes.cycles, firsts)),
        np.add.reduceat(entries, firsts),
        *(
            pivots[firsts] * is_large[firsts],
            tops,
            tops - (-nodes.below[firsts] // height) * height,
        ),
    )
    units = [Unit._make((*row, [])) for row in zip(*(x.tolist() for x in fields), strict=True)]
    takers = unit_of[nodes.parent].astype(np.int64)
    pairs = (takers * len(units) + unit_of)[(nodes.parent >= 0) & (takers != unit_of)]
    for pair in np.unique(pairs).tolist():
        units[pair % len(units)].parents.append(pair // len(units))
    return units, unit_of


def factoring(unit: Unit) -> Iterator[list[Tile]]:
    step = min(max(unit.size // 6 & -16, 48), MOST_PIVOTS // 2)
    yield from _down_the_pivots(unit, step)
    width = min(max(MOST_PRODUCTS // (step * unit.pivots) & -16, 48), 3 * step)
    cuts = _cuts(unit.top, unit.size, step)[::-1]
    yield [(*rows, *cols) for rows in cuts for cols in _cuts(unit.top, rows[1], width)]


def forward(unit: Unit) -> Iterator[list[Tile]]:
    return _down_the_pivots(unit, SUBSTITUTED_AT_ONCE)


def backward(unit: Unit) -> Iterator[list[Tile]]:
    """The tile that is nearest the diagonal goes on to solve for its own columns."""
    cuts, end = _cuts(0, unit.top, SUBSTITUTED_AT_ONCE), WHOLE
    while cuts:
        left, right = cuts.pop()
        yield [(left, end, left, right), *((right, end, *cols) for cols in reversed(cuts))]
        end = right


def _down_the_pivots(unit: Unit, step: int) -> Iterator[list[Tile]]:
    """The tile that is nearest the diagonal goes on to the diagonal, which the next stage needs."""
    cuts, below = _cuts(0, unit.top, step), _cuts(unit.top, unit.size, step)
    yield [(*cuts[0], *cuts[0])]
    for at, (left, right) in enumerate(cuts):
        nearest = [(*rows, left, rows[1]) for rows in cuts[at + 1 : at + 2]]
        yield nearest + [(*rows, left, right) for rows in cuts[at + 2 :] + below]


def _cuts(start: int, stop: int, step: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise([*range(start, stop, step), stop]))


def stages_of(units: list[Unit], cut: Callable[[Unit], Iterator[list[Tile]]]) -> list[Stage]:
    """In postorder or its reverse, but each is put off until those that it needs should be over."""
    stages: list[Stage] = []
    needs: list[list[int]] = [[] for _ in units]
    lasts, clock, descending = [0] * len(units), 0.0, cut is backward
    for number in range(len(units))[:: -1 if descending else 1]:
        unit = units[number]
        own = list(filter(None, cut(unit))) if unit.pivots else [[(0, WHOLE, 0, WHOLE)]]
        each = (unit.cycles if cut is factoring else unit.entries) / sum(map(len, own))
        needed = [lasts[parent] for parent in unit.parents] if descending else needs[number]
        for tiles in own:
            start = max([clock, *(stages[need].end for need in needed)])
            end = start + each * (len(tiles) + POOL.size)
            stages.append(Stage(start, end, number, tiles, needed))
            needed, clock = [len(stages) - 1], clock + each * len(tiles)
        lasts[number] = len(stages) - 1
        for parent in unit.parents:
            needs[parent].append(lasts[number])
    order = sorted(range(len(stages)), key=lambda at: stages[at].start)
    places = {old: new for new, old in enumerate(order)}
    return [stages[at]._replace(needs=[places[need] for need in stages[at].needs]) for at in order]


def table_of(units: list[Unit], stages: Sequence[Stage]) -> Table:
    starts = list(itertools.accumulate((len(stage.tiles) for stage in stages), initial=0))
    fields: list[int] = []
    needs: list[int] = []
    for stage in stages:
        first = FIELDS * starts[-1] + len(needs)
        for need in stage.needs:
            needs += range(starts[need], starts[need + 1])
        listed = first, FIELDS * starts[-1] + len(needs)
        for tile in stage.tiles:
            fields += *units[stage.unit][:2], *tile, *listed
    return Table(starts[-1], np.array(fields + needs, INT32))


def cycles_of(units: list[Unit], table: Table) -> HostArray:
    """For each task of a factorisation. A front's tiles share its cycles by their products."""
    first, _, top, bottom, left, right, *_ = (
        table.words[: FIELDS * table.tasks].reshape(-1, FIELDS).T
    )
    firsts, cycles, pivots = np.array([(x.first, x.cycles, x.pivots) for x in units]).T
    unit = np.searchsorted(firsts, first)
    weights = np.minimum(right, pivots[unit] + 1) * (bottom - top) * (right - left)
    shares: HostArray = weights * (cycles / np.bincount(unit, weights))[unit]
    return shares


@routine
def reset(done: HostArray, count: int) -> None:
    for task in range(count):
        done[task] = 0


@inlined
def begin(table: HostArray, task: int, done: HostArray) -> HostArray:
    """Waits for the tasks that it needs, and gives its fields."""
    fields = table[task * FIELDS :]
    for at in range(fields[FIELDS - 2], fields[FIELDS - 1]):
        lines.wait_for(done[table[at] :])
    return fields


@routine
def _partition(
    count: int,
    nodes: Supernodes,
    is_large: HostArray,
    is_top: HostArray,
    limit: float,
    unit_of: HostArray,
) -> None:
    """Small subtrees are joined side by side, and the small fronts above them in chains."""
    for front in range(count):
        if is_top[front] and nodes.parent[front] >= 0:
            is_top[nodes.parent[front]] = 1
    unit, load, first = -1, 2 * limit, 0
    for front in range(count):
        if is_top[front] or nodes.parent[front] < 0 or is_top[nodes.parent[front]]:
            cycles = nodes.cycles[front] if is_top[front] else nodes.subtree_cycles[front]
            is_alike = first > 0 and is_top[first - 1] == is_top[front] and not is_large[first - 1]
            if is_large[front] or not is_alike or load + cycles > limit:
                unit, load = unit + 1, 0.0
            for member in range(first, front + 1):
                unit_of[member] = unit
            load, first = load + cycles, front + 1

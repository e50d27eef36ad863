"""A sparse LU that is made column by column, with threshold pivoting, after Gilbert and Peierls."""

from typing import Any, NamedTuple

from argand.engine.cpu.assembler import I1
from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers.checks.residuals import POOR
from argand.engine.solvers.frontal.lines import magnitude, product, reciprocal
from argand.engine.solvers.pivoting.columns import Columns

STEP, BLOCK, IS_GOING, IS_DONE, IS_FULL = PROGRESS = range(5)
WORK_AT_ONCE, STEP_WORK = 1 << 22, 64  # in products; a step may miss the cache several times


class Triangles(NamedTuple):
    """Step t's column of U is at `starts[2t]` to `starts[2t + 1]` of the rows and numbers.

    Its column of L follows, headed by the pivot's row and reciprocal. An entry in the rows of an
    earlier block takes no part in the elimination, and stands in U as it was given.
    """

    progress: HostArray
    starts: HostArray
    rows: HostArray
    numbers: HostArray


class Scratch(NamedTuple):
    scales: HostArray  # by which each row is multiplied when pivots are compared
    column: HostArray  # the one being made; all zero between steps
    row_of: HostArray  # each step's pivot, or for a later step the row that it prefers
    step_of: HostArray  # the inverse of that
    lengths: HostArray  # a bound on the entries that each row has left
    seen: HostArray  # the last step that reached each row
    free: HostArray  # the rows that this step has reached, and that are no pivots yet
    pruned: HostArray  # for each column of L, the end of the rows that lead to all others, or 0
    waiting: HostArray  # a bit for each earlier step that this one has still to apply
    summary: HostArray  # a bit for each word of those that is not 0


@routine
def begin(
    side: int,
    values: HostArray,
    c: Columns,
    s: Scratch,
    t: Triangles,
    offsets: HostArray,
    finds_scales: int,
) -> None:
    for row in range(side):
        total, length = 0.0, 0
        for entry in range(offsets[row], offsets[row + 1]):
            size = magnitude(values[entry])
            total, length = total + size, length + (size > 0)
        if finds_scales:
            s.scales[row] = min(1 / total, 1e308)
        s.column[row], s.lengths[row], s.seen[row], s.pruned[row] = 0, length, -1, 0
        s.row_of[row], s.step_of[c.pivots[row]] = c.pivots[row], row
        s.waiting[row >> 6], s.summary[row >> 12] = 0, 0
    t.starts[0], t.progress[STEP], t.progress[BLOCK], t.progress[IS_GOING] = 0, 0, 0, 1


@routine
def mark_unless_done(progress: HostArray, marks: HostArray) -> None:
    if not progress[IS_DONE]:
        marks[0], marks[1] = POOR, 1


@routine
def eliminate(
    side: int, values: HostArray, c: Columns, s: Scratch, t: Triangles, threshold: float, room: int
) -> None:
    """Takes steps until it has done its share of work, may run out of room or finds no pivot."""
    step, block, work = t.progress[STEP], t.progress[BLOCK], 0
    while step < side and t.starts[2 * step] + side < room and work < WORK_AT_ONCE:
        block += step == c.blocks[block + 1]
        used, count, earliest = t.starts[2 * step], 0, step
        for at in range(c.given.offsets[c.cols[step]], c.given.offsets[c.cols[step] + 1]):
            row, value = c.given.rows[at], values[c.given.entries[at]]
            if s.step_of[row] < c.blocks[block]:
                t.rows[used], t.numbers[used] = row, value
                used += 1
            elif magnitude(value) > 0:
                s.column[row] = value
                count, earliest = _reach(s, row, step, count), min(earliest, s.step_of[row])
        first_applied, group = used, earliest >> 12
        _await(s, step)
        while True:
            while s.summary[group] == 0:
                group += 1
            earlier = _take_earliest(s, group)
            if earlier == step:
                break
            start, end = t.starts[2 * earlier + 1] + 1, t.starts[2 * earlier + 2]
            for at in range(start, s.pruned[earlier] if s.pruned[earlier] else end):
                count = _reach(s, t.rows[at], step, count)
            row = s.row_of[earlier]
            above = s.column[row]
            t.rows[used], t.numbers[used], s.column[row] = row, above, 0
            for at in range(start, end):
                s.column[t.rows[at]] -= product(t.numbers[at], above)
            used, work = used + 1, work + end - start + 1
        pivot = _choose_pivot(s, count, s.row_of[step] if c.prefers else -1, threshold)
        if pivot < 0:
            work = 0
            break
        displaced, other = s.row_of[step], s.step_of[pivot]
        s.row_of[other], s.step_of[displaced] = displaced, other
        s.row_of[step], s.step_of[pivot] = pivot, step
        _store_lower(s, t, count, pivot, used)
        t.starts[2 * step + 1], t.starts[2 * step + 2] = used, used + count
        for at in range(first_applied, used):
            if not s.pruned[s.step_of[t.rows[at]]]:
                _prune(s, t, s.step_of[t.rows[at]], step)
        step, work = step + 1, work + count + STEP_WORK
    t.progress[STEP], t.progress[BLOCK], t.progress[IS_GOING] = step, block, work >= WORK_AT_ONCE
    t.progress[IS_DONE], t.progress[IS_FULL] = step == side, t.starts[2 * step] + side >= room


@inlined
def _reach(s: Scratch, row: int, step: int, count: int) -> int:
    """Notes that the column has an entry in this row. Gives the new count of free rows."""
    if s.step_of[row] < step:
        _await(s, s.step_of[row])
    else:
        s.free[count] = row
        count += s.seen[row] != step
        s.seen[row] = step
    return count


@inlined
def _await(s: Scratch, step: int) -> None:
    s.waiting[step >> 6] |= 1 << (step & 63)
    s.summary[step >> 12] |= 1 << (step >> 6 & 63)


@inlined
def _take_earliest(s: Scratch, group: int) -> int:
    words = s.summary[group]
    word = group * 64 + int(_lowest_bit(words))
    steps = s.waiting[word]
    s.waiting[word] = steps & (steps - 1)
    s.summary[group] = words if steps & (steps - 1) else words & (words - 1)
    return word * 64 + int(_lowest_bit(steps))


def _lowest_bit(word: Any) -> Any:
    return word.code.call("llvm.cttz.i64", word.type, word, word.code.constant(I1, 1))


@inlined
def _choose_pivot(s: Scratch, count: int, preferred: int, threshold: float) -> int:
    """Of the rows that are large enough, the preferred or else the shortest. -1 if all are 0."""
    largest = 0.0
    for at in range(count):
        largest = max(magnitude(s.column[s.free[at]]) * s.scales[s.free[at]], largest)
    pivot, least = -1, 1e300
    for at in range(count):
        row = s.free[at]
        share = magnitude(s.column[row]) * s.scales[row] / largest
        cost = -1.0 if row == preferred else s.lengths[row] - share / 2
        is_better = (share >= threshold) & (cost < least)
        pivot, least = row if is_better else pivot, cost if is_better else least
    return pivot


@inlined
def _store_lower(s: Scratch, t: Triangles, count: int, pivot: int, start: int) -> None:
    inverse, length, used = reciprocal(s.column[pivot]), s.lengths[pivot], start + 1
    for at in range(count):
        row = s.free[at]
        t.rows[used], t.numbers[used] = row, product(s.column[row], inverse)
        s.column[row], s.lengths[row] = 0, min(s.lengths[row] + length - 2, 1 << 29)
        used += row != pivot
    t.rows[start], t.numbers[start] = pivot, inverse


@inlined
def _prune(s: Scratch, t: Triangles, earlier: int, step: int) -> None:
    """If an earlier column of L has this step's pivot, its free rows are all reached through that.

    They are moved to its end, after Eisenstat and Liu.
    """
    start, end = t.starts[2 * earlier + 1] + 1, t.starts[2 * earlier + 2]
    kept = start
    while kept < end and t.rows[kept] != s.row_of[step]:
        kept += 1
    if kept < end:
        kept = start
        for at in range(start, end):
            row, number = t.rows[at], t.numbers[at]
            t.rows[at], t.numbers[at] = t.rows[kept], t.numbers[kept]
            t.rows[kept], t.numbers[kept] = row, number
            kept += s.step_of[row] <= step
        s.pruned[earlier] = kept

"""Shares out sums whose terms come in no order of their targets, with no need to sort them.

A task has a stripe of the output, and a stretch of the entries.
"""

import numpy as np

from argand.engine.cpu.jit import MachineCode
from argand.engine.cpu.launch import Launcher, tasks_for
from argand.engine.cpu.tape import threads_for
from argand.engine.patterns.index import Index, Rows, histogram
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import HostArray
from argand.engine.runtime.symbols import pinned, recorded

STRETCH = 256  # entries whose rows are looked at together
MOST_OVERLAP = 1.3  # of stripes that count as lying apart
LONGEST_SUM = 256  # terms added one after the other
ENTRIES_PER_COPIED_ROW = 3  # at least, or clearing and adding the copies would cost too much
ENTRIES_PER_COPY = 1 << 17
SCATTER_WORK = 32  # for each entry
FEW_COPIES = 8  # that one fused loop adds up
PHASE_WORK, SCATTERED_PHASE_WORK = 1 << 29, 1 << 25  # for each thread; few stripes mean scatter


def in_phases(
    function: MachineCode, tasks: HostArray, work: int, *bound: int | HostArray
) -> list[Launcher]:
    """Stripes are few and long, so they go a part of their stretches at a time, to be stoppable.

    The kernel's first arguments are whether to clear its stripe, and the tasks.
    """
    most = SCATTERED_PHASE_WORK if tasks.shape[0] <= FEW_COPIES else PHASE_WORK
    count = pinned(1 + work // (threads_for(tasks.shape[0], work) * most))
    phases = [_phase(tasks, at, count) for at in range(count)] if count > 1 else [tasks]
    return [
        Launcher(function, tasks.shape[0], work // count, int(not at), phase, *bound)
        for at, phase in enumerate(phases)
    ]


@recorded
def _phase(tasks: HostArray, number: int, count: int) -> HostArray:
    first, end = tasks[:, 2:3], tasks[:, 3:4]
    limits = (first + (end - first) * at // count for at in (number, number + 1))
    return np.hstack([tasks[:, :2], tasks[:, 2:].clip(*limits)])


@plan
def stripes(device: Device, rows: Index, threads: int) -> HostArray:
    """Stripes of rows, and the entries that reach each. None if a sum would be too long.

    Each sum is added up in the order of its entries, however the stripes are cut.
    """
    device.budget.require(16 * rows.bound + 8 * rows.size, f"summing into {rows.bound:,} rows")
    positions = rows.on(device)
    counts = histogram(device, positions, rows.bound)
    if counts.max() > LONGEST_SUM:
        return np.empty((0, 4), np.int64)
    before, starts = np.cumsum(counts), np.arange(0, rows.size, STRETCH)
    lowest, highest = (f.reduceat(positions, starts) for f in (np.minimum, np.maximum))
    # Many stripes if each has few entries to pass over, as in a banded matrix; else few.
    most = tasks_for(min(len(starts), 16 * threads), SCATTER_WORK * rows.size)
    for count in (most, min(most, threads, 8)):
        inner = np.searchsorted(before, np.arange(1, count) * (rows.size // count))
        edges = np.concatenate([[0], inner, [rows.bound]])
        touches = (lowest < edges[1:, None]) & (highest >= edges[:-1, None])
        first, end = touches.argmax(axis=1), len(starts) - touches[:, ::-1].argmax(axis=1)
        if (end - first).sum() < MOST_OVERLAP * len(starts):
            break
    entries = np.minimum(np.array([first, end]) * STRETCH, rows.size)
    return np.stack([edges[:-1], edges[1:], *entries], axis=1, dtype=np.int64)


@plan
def lie_apart(device: Device, rows: Index, threads: int) -> bool:
    """Whether a stripe has few entries to pass over."""
    _, _, first, end = stripes(device, rows, threads).T
    return bool((end - first).sum() < MOST_OVERLAP * rows.size)


@plan
def stripes_by_rows(device: Device, a: Rows, threads: int) -> HostArray:
    """Stripes of A's columns, the rows that reach each, and those of them that reach no other."""
    low, high, first, end = stripes(device, a.cols, threads).T
    offsets = a.offsets.on(device)
    first = np.searchsorted(offsets, first.astype(offsets.dtype), "right") - 1
    end = np.maximum(first, np.searchsorted(offsets, end.astype(offsets.dtype)))
    own_first = np.append(0, np.maximum.accumulate(end)[:-1]).clip(first, end)
    own_end = np.append(np.minimum.accumulate(first[::-1])[-2::-1], end[-1]).clip(own_first, end)
    return np.stack([low, high, first, end, own_first, own_end], axis=1, dtype=np.int64)


@plan
def count_copies(device: Device, rows: Index) -> int:
    """Of the output, each for an equal share of the entries. 0 if their sums would be too long.

    Copies serve entries so scattered that every stripe would pass over them all, and they cut long
    sums short. They shape the sums, so they must not depend on the threads.
    """
    device.budget.require(16 * rows.bound + 16 * rows.size, f"summing into {rows.bound:,} rows")
    positions, starts = rows.on(device), np.arange(0, rows.size, 16 * STRETCH)
    most = rows.size // (ENTRIES_PER_COPIED_ROW * rows.bound)
    longest = int(histogram(device, positions, rows.bound).max())
    if longest <= LONGEST_SUM:
        reach = np.maximum.reduceat(positions, starts) - np.minimum.reduceat(positions, starts)
        is_banded = reach.mean() < rows.bound / 4
        return 1 if is_banded else max(1, min(most, rows.size // ENTRIES_PER_COPY, FEW_COPIES))
    copies = -(-2 * longest // LONGEST_SUM)  # with room for uneven shares
    if copies > most:
        return 0
    slots = np.repeat(np.arange(copies) * rows.bound, np.diff(_shares(rows, copies))) + positions
    return copies if np.bincount(slots).max() <= LONGEST_SUM else 0


def _shares(rows: Index, copies: int) -> HostArray:
    return np.arange(copies + 1) * rows.size // copies


@plan
def copied_stripes(device: Device, rows: Index, copies: int) -> HostArray:
    """As stripes that each have all the rows, and a share of the entries."""
    cuts = _shares(rows, copies)
    return np.stack(np.broadcast_arrays(0, rows.bound, cuts[:-1], cuts[1:]), axis=1)

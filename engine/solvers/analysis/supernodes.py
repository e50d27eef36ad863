"""Groups pivots into dense fronts, with some stored zeros wherever that saves time."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.steps import Analysis
from argand.engine.solvers.analysis.structure import integers
from argand.engine.solvers.analysis.tree import postorder

# In processor cycles: to begin a front, to make a line of its padded panel, to store a line of the
# factors and substitute with it, to begin four lines' products, and to pass on a row and an entry
# of an update.
FRONT, LINE, STORED, TILE, ROW, ENTRY = 600.0, 40.0, 60.0, 20.0, 20.0, 1.5
ZEROS = 240.0  # the cycles that a line of stored zeros must save, to be worth its memory


class Machine(NamedTuple):
    height: int  # rows in a cache line
    product: float  # cycles to add a multiple of one line to another


class Supernodes(NamedTuple):
    """In postorder, with the costliest child first, so that few updates have long to wait."""

    turns: HostArray  # the analysis's pivots, front by front
    starts: HostArray  # of each front among those
    below: HostArray  # how many rows it has under its pivots
    parent: HostArray
    cycles: HostArray
    subtree_cycles: HostArray


class _Chains(NamedTuple):
    """Runs of pivots whose columns have the same rows below."""

    of_turn: HostArray
    parent: HostArray
    pivots: HostArray
    below: HostArray
    host: HostArray  # the chain that ends up with its pivots
    cycles: HostArray
    subtree: HostArray


def supernodes(analysis: Analysis, machine: Machine) -> Supernodes:
    side = analysis.parent.size
    chains = _Chains._make((*(integers(side + 1) for _ in range(5)), *np.zeros((2, side))))
    count = aside.call_quick(side, _find_chains, side, analysis.parent, analysis.counts, chains)
    aside.call_quick(side, _amalgamate, count, chains, machine)

    kept, numbers = np.flatnonzero(chains.pivots[:count]), integers(side + 1, -1)
    numbers[kept] = np.arange(kept.size)
    ranked = aside.call(kept.size, np.argsort, chains.subtree[kept], -1, "stable").astype(INT32)
    sequence, parent = postorder(numbers[chains.host[chains.parent[kept]]], ranked, reverses=True)
    kept = kept[sequence]
    numbers[kept] = np.arange(kept.size)
    starts, turns = np.append(0, np.cumsum(chains.pivots[kept])).astype(INT32), integers(side)
    aside.call_quick(side, _list_turns, side, chains, numbers, starts.copy(), turns)
    costs = chains.cycles[kept], chains.subtree[kept]
    return Supernodes(turns, starts, chains.below[kept], parent, *costs)


@routine
def _find_chains(side: int, parent: HostArray, counts: HostArray, c: _Chains) -> int:
    count, first = 0, 0
    for turn in range(side):
        c.of_turn[turn] = count
        if parent[turn] != turn + 1 or counts[turn] != counts[turn + 1] + 1:
            c.parent[count], c.below[count] = parent[turn], counts[turn] - 1
            c.pivots[count], first, count = turn + 1 - first, turn + 1, count + 1
    for chain in range(count):
        if c.parent[chain] >= 0:
            c.parent[chain] = c.of_turn[c.parent[chain]]
    c.host[side] = -1  # where NumPy finds the host of a parent of -1
    return count


@routine
def _amalgamate(count: int, c: _Chains, machine: Machine) -> None:
    """A chain that joins its parent gives it its pivots."""
    for chain in range(count):
        above, c.host[chain] = c.parent[chain], chain
        c.cycles[chain] = _cycles(c.pivots[chain], c.below[chain], machine)
        if above >= 0:
            apart = c.cycles[chain] + _cycles(c.pivots[above], c.below[above], machine)
            joined = _cycles(c.pivots[chain] + c.pivots[above], c.below[above], machine)
            zeros = c.pivots[chain] * (c.pivots[above] + c.below[above] - c.below[chain])
            if joined + ZEROS * zeros / machine.height <= apart:
                c.pivots[above] += c.pivots[chain]
                c.pivots[chain], c.cycles[chain], c.host[chain] = 0, 0.0, above
            c.subtree[above] += c.subtree[chain] + c.cycles[chain]
        c.subtree[chain] += c.cycles[chain]
    for chain in range(count - 1, -1, -1):
        c.host[chain] = c.host[c.host[chain]]


@routine
def _list_turns(
    side: int, c: _Chains, numbers: HostArray, cursor: HostArray, turns: HostArray
) -> None:
    for turn in range(side):
        front = numbers[c.host[c.of_turn[turn]]]
        turns[cursor[front]] = turn
        cursor[front] += 1


@inlined
def _cycles(pivots: int, below: int, machine: Machine) -> float:
    height = machine.height
    upper, lower = 1.0 * ((pivots + height - 1) // height), 1.0 * ((below + height - 1) // height)
    lines = pivots * (0.5 * (upper + 1) + lower)
    update = 0.5 * height * lower * (lower + 1)
    products = pivots * (update + 0.5 * pivots * (lower + (upper + 1) / 3))
    passing = below * (ROW + 0.5 * ENTRY * below)
    storing = LINE * lines + STORED * pivots * (0.5 * pivots + below) / height
    return FRONT + storing + TILE / 4 * update + machine.product * products + passing

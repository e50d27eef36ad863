"""Nested dissection: small sets of nodes that cut a graph in two, and its pieces again.

A separator starts as a level of a breadth-first search, and is then shifted node by node.
"""

from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Graph, integers

SMALLEST_PIECE = 400  # minimum degree orders those below it as well
DEEPEST = 100
MOST_TRIES, WORK_PER_TRY = 12, 60  # a try must be worth so many multiplications for each edge
WIDEST = 100.0  # a separator's cube over its piece's square; past it, the graph is no mesh
BUCKETS = 64
SEPARATING, REMOVED = 2, 3  # beside the sides 0 and 1
NO_CUT = 1e30


class _State(NamedTuple):
    side: HostArray
    best: HostArray  # the sides of the best cut so far
    level: HostArray  # in a search; -1 until it is reached
    nodes: HostArray  # piece by piece
    queue: HostArray
    pulls: HostArray  # of a separating node: its neighbours on the side that is giving way
    next: HostArray  # in the bucket of those with as many
    previous: HostArray
    heads: HostArray
    border: HostArray  # the nodes that separate, and then those that were pulled in
    moved: HostArray
    sizes: HostArray  # of the sides and the separator
    pieces: HostArray  # a stack of those left to cut: start, end, depth


class Dissection:
    """It may be begun on another thread before it is known to be needed."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._is_closed = graph, np.zeros(1, bool)
        self._stages = np.zeros(graph.size, np.int8)
        self._future: Future[None] | None = None

    def begin(self) -> Future[None]:
        size = self._graph.size
        arrays = (integers(size + BUCKETS) for _ in range(9))
        pieces = integers(3 * (size // SMALLEST_PIECE + 1))
        state = _State._make((*np.zeros((2, size), np.int8), *arrays, integers(3), pieces))
        self._future = aside.start(_dissect, self._graph, state, self._stages, self._is_closed)
        return self._future

    def stages(self) -> HostArray:
        """For each node 0, or for a separator more than for those in the pieces that it parts."""
        aside.result(self._future or self.begin())
        return self._stages

    def close(self) -> None:
        """Any thread stops at its next piece."""
        self._is_closed[0] = True


def search_order(graph: Graph) -> HostArray:
    """The nodes, breadth first."""
    order = integers(graph.size + 1)
    aside.call_quick(graph.nnz, _search_all, graph, integers(graph.size, -1), order)
    return order[:-1]


@routine
def _search_all(graph: Graph, level: HostArray, order: HostArray) -> None:
    found = 0
    for node in range(graph.size):
        if level[node] < 0:
            found += _search(graph, level, node, order[found:])


@routine
def _dissect(graph: Graph, s: _State, stages: HostArray, is_closed: HostArray) -> None:
    for node in range(graph.size):
        s.nodes[node] = node
    top = _find_pieces(graph, s, 0, graph.size, 0, 0)
    while top > 0 and not is_closed[0]:
        top -= 3
        start, end, depth = s.pieces[top], s.pieces[top + 1], s.pieces[top + 2]
        if depth < DEEPEST and _best_cut(graph, s, s.nodes[start:], end - start):
            for at in range(start, end):
                node = s.nodes[at]
                if s.best[node] == SEPARATING:
                    stages[node] = DEEPEST - depth
                s.side[node] = REMOVED if s.best[node] == SEPARATING else 0
            top = _find_pieces(graph, s, start, end, depth + 1, top)


@routine
def _find_pieces(graph: Graph, s: _State, start: int, end: int, depth: int, top: int) -> int:
    """Lists each in the order of a search, so that its last node is far out."""
    for at in range(start, end):
        s.level[s.nodes[at]] = 0 if s.side[s.nodes[at]] == REMOVED else -1
    found = 0
    for at in range(start, end):
        if s.level[s.nodes[at]] < 0:
            count = _search(graph, s.level, s.nodes[at], s.queue[found:])
            if count > SMALLEST_PIECE:
                s.pieces[top], s.pieces[top + 1] = start + found, start + found + count
                s.pieces[top + 2], top = depth, top + 3
            found += count
    for at in range(found):
        s.nodes[start + at] = s.queue[at]
    return top


@routine
def _search(graph: Graph, level: HostArray, root: int, queue: HostArray) -> int:
    level[root], queue[0], head, tail = 0, root, 0, 1
    while head < tail:
        node, head = queue[head], head + 1
        further = level[node] + 1
        for edge in range(graph.offsets[node], graph.offsets[node + 1]):
            other = graph.ends[edge]
            known = level[other]
            queue[tail], level[other] = other, further if known < 0 else known
            tail += known < 0
    return tail


@routine
def _best_cut(graph: Graph, s: _State, nodes: HostArray, count: int) -> bool:
    """From several roots, of which every other is as far as can be from the one before."""
    least, root, tries, attempt = NO_CUT, nodes[count - 1], 1, 0
    while attempt < tries:
        for at in range(count):
            s.level[nodes[at]] = -1
        _search(graph, s.level, root, s.queue)
        attempt += 1
        root = s.queue[count - 1]
        if _cut_at_a_level(s, count):
            root = root if attempt & 1 else s.border[attempt * 7919 % s.sizes[SEPARATING]]
            giving, idle = s.sizes[1] > s.sizes[0], 0
            while idle < 2:
                idle = 0 if _shift(graph, s, 1 - giving, 0 + giving) else idle + 1
                giving = not giving
            cost = _cost(s.sizes[0], s.sizes[1], s.sizes[SEPARATING])
            width = 1.0 * s.sizes[SEPARATING]
            if cost < least and width * width * width < WIDEST * count * count:
                least = cost
                for at in range(count):
                    s.best[nodes[at]] = s.side[nodes[at]]
                worth = width * width * width * graph.size / (graph.offsets[graph.size] * count)
                tries = 2
                while tries < MOST_TRIES and (tries - 1) * WORK_PER_TRY < worth:
                    tries += 1
    return least < NO_CUT


@inlined
def _cost(one: int, other: int, separating: int) -> float:
    """The size of a separator, and more if the sides differ in size."""
    both = 1.0 * (one + other)
    cost = separating * both * (both + separating) / (4.0 * one * other)
    return cost if 20 * min(one, other) > both else NO_CUT


@inlined
def _cut_at_a_level(s: _State, count: int) -> bool:
    least, first, last, start = NO_CUT, 0, 0, 0
    for at in range(1, count):
        if s.level[s.queue[at]] != s.level[s.queue[start]]:
            cost = _cost(start, count - at, at - start)
            if cost < least:
                least, first, last = cost, start, at
            start = at
    for at in range(count):
        s.side[s.queue[at]] = 0 if at < first else SEPARATING if at < last else 1
    for at in range(first, last):
        s.border[at - first] = s.queue[at]
    s.sizes[0], s.sizes[1], s.sizes[SEPARATING] = first, count - last, last - first
    return least < NO_CUT


@routine
def _shift(graph: Graph, s: _State, growing: int, giving: int) -> bool:
    """Moves separating nodes to one side, those first that pull in the fewest from the other.

    It goes on for a while after it stops gaining, and then goes back to the best cut that it saw.
    """
    grown, left, listed = s.sizes[growing], s.sizes[giving], s.sizes[SEPARATING]
    for bucket in range(BUCKETS):
        s.heads[bucket] = -1
    for at in range(listed):
        _enter(graph, s, s.border[at], giving)
    least, patience = _cost(grown, left, listed), listed
    moves, best_moves, best_listed = 0, 0, listed
    while moves - best_moves < patience and moves < listed and left > 0:
        bucket = 0
        while s.heads[bucket] < 0:
            bucket += 1
        node = s.heads[bucket]
        _unlink(s, node)
        s.side[node], s.moved[moves], moves = growing, node, moves + 1
        for edge in range(graph.offsets[node], graph.offsets[node + 1]):
            pulled = graph.ends[edge]
            if s.side[pulled] == giving:
                for beyond in range(graph.offsets[pulled], graph.offsets[pulled + 1]):
                    other = graph.ends[beyond]
                    if s.side[other] == SEPARATING:
                        _unlink(s, other)
                        _link(s, other, s.pulls[other] - 1)
                s.side[pulled], s.border[listed] = SEPARATING, pulled
                listed, left = listed + 1, left - 1
                _enter(graph, s, pulled, giving)
        cost = _cost(grown + moves, left, listed - moves)
        if cost < least:
            least, best_moves, best_listed = cost, moves, listed
    for at in range(best_moves, moves):
        s.side[s.moved[at]] = SEPARATING
    for at in range(best_listed, listed):
        s.side[s.border[at]] = giving
    kept = 0
    for at in range(best_listed):
        s.border[kept] = s.border[at]
        kept += s.side[s.border[at]] == SEPARATING
    s.sizes[growing], s.sizes[SEPARATING] = grown + best_moves, kept
    s.sizes[giving] = left + listed - best_listed
    return best_moves > 0


@inlined
def _enter(graph: Graph, s: _State, node: int, giving: int) -> None:
    pulls = 0
    for edge in range(graph.offsets[node], graph.offsets[node + 1]):
        pulls += s.side[graph.ends[edge]] == giving
    _link(s, node, pulls)


@inlined
def _link(s: _State, node: int, pulls: int) -> None:
    bucket = min(pulls, BUCKETS - 1)
    first = s.heads[bucket]
    s.pulls[node], s.next[node], s.previous[node], s.heads[bucket] = pulls, first, -1, node
    if first >= 0:
        s.previous[first] = node


@inlined
def _unlink(s: _State, node: int) -> None:
    before, after = s.previous[node], s.next[node]
    if after >= 0:
        s.previous[after] = before
    if before >= 0:
        s.next[before] = after
    else:
        s.heads[min(s.pulls[node], BUCKETS - 1)] = after

"""The elimination tree of an order, and how many entries each column of the factor has."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Graph, integers, inverted


class Tree(NamedTuple):
    """In postorder. A root's parent is -1, and the counts include the diagonal."""

    order: HostArray
    parent: HostArray
    counts: HostArray

    @property
    def work(self) -> int:
        """The multiplications for one triangle."""
        return int(np.square(self.counts, dtype=float).sum() / 2)


def tree_of(graph: Graph, order: HostArray) -> Tree:
    size, entries = graph.size, graph.size + graph.nnz
    parent, counts = integers(size, -1), integers(size, 0)
    aside.call_quick(
        entries, _find_parents, graph, order, inverted(order), parent, integers(size, -1)
    )
    turns, parent = postorder(parent, np.arange(size, dtype=INT32))
    order = order[turns]
    aside.check()
    scratch = (integers(size, -1) for _ in range(4))
    aside.call_quick(entries, _count, graph, order, inverted(order), parent, counts, *scratch)
    return Tree(order, parent, counts)


def postorder(
    parent: HostArray, ranked: HostArray, reverses: bool = False
) -> tuple[HostArray, HostArray]:
    """The nodes with every subtree in one piece, and their parents as places in that order.

    Parents must follow their children, in `ranked` too. Siblings keep the order that it gives,
    or have the reverse.
    """
    size = parent.size
    places = integers(size + 1, -1)
    aside.call_quick(
        size, _place_subtrees, size, parent, ranked, integers(size, 1), places, int(reverses)
    )
    turns = inverted(places[:size])
    return turns, places[parent[turns]]


@routine
def _find_parents(
    graph: Graph, order: HostArray, place: HostArray, parent: HostArray, ancestor: HostArray
) -> None:
    for turn in range(graph.size):
        for edge in range(graph.offsets[order[turn]], graph.offsets[order[turn] + 1]):
            node = place[graph.ends[edge]]
            while 0 <= node < turn:
                above = ancestor[node]
                ancestor[node] = turn
                if above < 0:
                    parent[node] = turn
                node = above


@routine
def _place_subtrees(
    size: int,
    parent: HostArray,
    ranked: HostArray,
    sizes: HostArray,
    places: HostArray,
    reverses: int,
) -> None:
    """From the roots down. A placed node's size gives way to the edge of its free places."""
    for node in range(size):
        if parent[node] >= 0:
            sizes[parent[node]] += sizes[node]
    edge = 0 if reverses else size
    for rank in range(size - 1, -1, -1):
        node = ranked[rank]
        above, own = parent[node], sizes[node]
        before = edge if above < 0 else sizes[max(above, 0)]
        after = before + own if reverses else before - own
        if above < 0:
            edge = after
        else:
            sizes[above] = after
        places[node] = max(before, after) - 1
        sizes[node] = before if reverses else before - 1


@routine
def _count(
    graph: Graph,
    order: HostArray,
    place: HostArray,
    parent: HostArray,
    counts: HostArray,
    first: HostArray,
    last_seen: HostArray,
    last_leaf: HostArray,
    ancestor: HostArray,
) -> None:
    """After Gilbert, Ng and Peyton. A row of the factor is a subtree, which adds 1 at each of its
    leaves, and takes 1 off where two of its branches meet and above its root.
    """
    for node in range(graph.size):
        if first[node] < 0:
            first[node] = node
            counts[node] += 1
        if parent[node] >= 0:
            counts[parent[node]] -= 1
            if first[parent[node]] < 0:
                first[parent[node]] = first[node]
        for edge in range(graph.offsets[order[node]], graph.offsets[order[node] + 1]):
            row = place[graph.ends[edge]]
            if row > node:
                if last_seen[row] < first[node]:
                    counts[node] += 1
                    if last_leaf[row] >= 0:
                        meeting = _representative(ancestor, last_leaf[row])
                        counts[meeting] -= 1
                    last_leaf[row] = node
                last_seen[row] = node
        ancestor[node] = parent[node]
    for node in range(graph.size):
        if parent[node] >= 0:
            counts[parent[node]] += counts[node]


@inlined
def _representative(ancestor: HostArray, node: int) -> int:
    top = node
    while ancestor[top] >= 0:
        top = ancestor[top]
    while node != top:
        above = ancestor[node]
        ancestor[node], node = top, above
    return top

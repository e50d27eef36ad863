"""Patterns as the analysis holds them: a square matrix, and the graph of its rows."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers import aside

SCATTERED = 1 / 8  # of the side


class Structure:
    """Sorted CSR with no duplicates. Plans are cached on its identity."""

    def __init__(self, offsets: HostArray, cols: HostArray) -> None:
        self.offsets, self.cols = (np.ascontiguousarray(x, INT32) for x in (offsets, cols))
        self.side, self.nnz = offsets.size - 1, cols.size
        self.diagonal = integers(self.side, -1)  # each row's entry there
        aside.call_quick(
            self.nnz, _find_diagonal, self.side, self.offsets, self.cols, self.diagonal
        )
        self.parts = (self.offsets, self.cols, self.diagonal)

    def rows(self) -> HostArray:
        """Of each entry."""
        return np.repeat(np.arange(self.side, dtype=INT32), np.diff(self.offsets))


class Graph(NamedTuple):
    """The neighbours of each node, in no order. Every edge is listed at both ends."""

    size: int
    offsets: HostArray
    ends: HostArray

    @property
    def nnz(self) -> int:
        return self.ends.size


def integers(size: int, value: int | None = None) -> HostArray:
    return np.empty(size, INT32) if value is None else np.full(size, value, INT32)


def inverted(order: HostArray) -> HostArray:
    places = integers(order.size)
    places[order] = np.arange(order.size, dtype=INT32)
    return places


def is_scattered(offsets: HostArray, ends: HostArray) -> bool:
    """Whether most entries of a large pattern are far from its diagonal."""
    sample = np.arange(0, ends.size, ends.size // 101)
    nodes = np.searchsorted(offsets, sample.astype(offsets.dtype), side="right") - 1
    return bool(np.sort(abs(ends[sample] - nodes))[50] > SCATTERED * offsets.size)


def graph_of(pattern: Structure | Graph, size: int, of_row: HostArray, of_col: HostArray) -> Graph:
    """Each entry joins the nodes of its row and its column. A node of -1 is left out."""
    cols = pattern.cols if isinstance(pattern, Structure) else pattern.ends
    graph = Graph(size, np.zeros(size + 2, np.int64), integers(2 * cols.size))
    args = of_row.size, pattern.offsets, cols, of_row, of_col, graph, integers(size, -1)
    total = aside.call_quick(cols.size, _join, *args)
    return Graph(size, graph.offsets[:-1], graph.ends[:total])


def renumbered(pattern: Structure | Graph, nodes: HostArray) -> Graph:
    """The graph of a symmetric pattern, with its nodes in this order."""
    cols = pattern.cols if isinstance(pattern, Structure) else pattern.ends
    graph = Graph(nodes.size, np.zeros(nodes.size + 1, np.int64), integers(cols.size))
    aside.call_quick(cols.size, _renumber, pattern.offsets, cols, nodes, inverted(nodes), graph)
    return graph._replace(ends=graph.ends[: graph.offsets[-1]])


@routine
def _find_diagonal(side: int, offsets: HostArray, cols: HostArray, diagonal: HostArray) -> None:
    for row in range(side):
        for entry in range(offsets[row], offsets[row + 1]):
            if cols[entry] == row:
                diagonal[row] = entry


@routine
def _renumber(
    offsets: HostArray, cols: HostArray, nodes: HostArray, numbers: HostArray, graph: Graph
) -> None:
    kept = 0
    for number in range(graph.size):
        for entry in range(offsets[nodes[number]], offsets[nodes[number] + 1]):
            graph.ends[kept] = numbers[cols[entry]]
            kept += cols[entry] != nodes[number]
        graph.offsets[number + 1] = kept


@routine
def _join(
    side: int,
    offsets: HostArray,
    cols: HostArray,
    of_row: HostArray,
    of_col: HostArray,
    graph: Graph,
    seen: HostArray,
) -> int:
    starts, ends = graph.offsets, graph.ends
    for is_counting in (True, False):
        for row in range(side):
            for entry in range(offsets[row], offsets[row + 1]):
                a, b = of_row[row], of_col[cols[entry]]
                if a != b and min(a, b) >= 0:
                    if not is_counting:
                        ends[starts[a + 1]], ends[starts[b + 1]] = b, a
                    starts[a + 1 + is_counting] += 1
                    starts[b + 1 + is_counting] += 1
        if is_counting:
            for node in range(graph.size):
                starts[node + 2] += starts[node + 1]
    kept, start = 0, 0
    for node in range(graph.size):
        for edge in range(start, starts[node + 1]):
            other = ends[edge]
            ends[kept] = other
            kept += seen[other] != node
            seen[other] = node
        start = starts[node + 1]
        starts[node + 1] = kept
    return kept

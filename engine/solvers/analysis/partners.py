"""A row with no diagonal entry gains one when a neighbour is eliminated, so it waits for one."""

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Graph, integers


def leaders(graph: Graph, is_empty: HostArray) -> HostArray | None:
    """For each node itself, or if it is empty a full neighbour of its own. None if one lacks it."""
    leader = np.arange(graph.size, dtype=np.int32)
    taken_by = integers(graph.size, -1)
    return None if aside.call_quick(graph.nnz, _pair, graph, is_empty, leader, taken_by) else leader


@routine
def _pair(graph: Graph, is_empty: HostArray, leader: HostArray, taken_by: HostArray) -> int:
    """Greedily. A node whose neighbours are all taken follows one of them all the same.

    Gives the number of nodes with no full neighbour.
    """
    alone = 0
    for node in range(graph.size):
        if is_empty[node]:
            for edge in range(graph.offsets[node], graph.offsets[node + 1]):
                other = graph.ends[edge]
                if not is_empty[other]:
                    leader[node] = other
                    if taken_by[other] < 0:
                        taken_by[other] = node
                        break
            alone += leader[node] == node
    return alone

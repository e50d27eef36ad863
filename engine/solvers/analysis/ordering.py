"""Chooses an order of elimination by the work that it leaves."""

from contextlib import closing

import numpy as np

from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.dissection import Dissection, search_order
from argand.engine.solvers.analysis.minimum_degree import minimum_degree
from argand.engine.solvers.analysis.structure import (
    Graph,
    graph_of,
    integers,
    inverted,
    is_scattered,
    renumbered,
)
from argand.engine.solvers.analysis.tree import Tree, tree_of
from argand.engine.solvers.sums import sorted_by

HUB_DEGREE = 5  # times the root of the size; such a node would make every order slow to find
# Multiplications for each edge, with minimum degree. From here on, dissection pays for itself in
# about twenty factorisations.
WORTH_DISSECTING = 200
# A graph with such an average degree, and so many paths of two edges, is likely to need it.
MESH_DEGREE, MESH_PATHS = 3.5, 300_000
CACHED_EDGES = 50_000


def best_tree(graph: Graph, leader: HostArray | None) -> Tree:
    """Hubs go last, and each other node straight after its `leader`."""
    if graph.nnz < CACHED_EDGES or not is_scattered(graph.offsets, graph.ends):
        return _best_tree(graph, leader)
    nodes = search_order(graph)  # with which every later step misses the cache far less
    leader = None if leader is None else inverted(nodes)[leader[nodes]]
    tree = _best_tree(renumbered(graph, nodes), leader)
    return tree._replace(order=nodes[tree.order])


def _best_tree(graph: Graph, leader: HostArray | None) -> Tree:
    size = graph.size
    is_hub = np.diff(graph.offsets) > max(16, HUB_DEGREE * size**0.5)
    inner, group = graph, None
    if leader is not None or is_hub.any():
        nodes = np.arange(size, dtype=INT32)
        leader = nodes if leader is None else np.where(is_hub, nodes, leader)
        is_kept = (leader == nodes) & ~is_hub
        group = np.where(is_kept, np.cumsum(is_kept, dtype=INT32) - 1, -1)[leader]
        inner = graph_of(graph, int(is_kept.sum()), group, group)

    def tree_for(stages: HostArray | None) -> Tree:
        order = minimum_degree(inner, stages)
        if group is not None:
            turns = integers(order.size + 1, order.size)
            turns[order] = np.arange(order.size, dtype=INT32)
            order = aside.call_quick(size, sorted_by, 2 * turns[group] + ~is_kept, 2 * turns.size)[
                0
            ]
        return tree_of(graph, order)

    with closing(Dissection(inner)) as dissection:
        degree = inner.nnz / max(inner.size, 1)
        if degree > MESH_DEGREE and degree * inner.nnz > MESH_PATHS:
            dissection.begin()
        tree = tree_for(None)
        if tree.work <= WORTH_DISSECTING * graph.nnz:
            return tree
        return min(tree, tree_for(dissection.stages()), key=lambda tree: tree.work)

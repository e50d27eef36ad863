"""Orders of elimination that keep the factors small, and their size, known before they are made."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import spilu

from argand.engine.device import Device, plan
from argand.engine.dtypes import INT32, HostArray
from argand.engine.solvers.system import System

ANALYSIS_BYTES = 160  # scratch for each entry


class Ordering(NamedTuple):
    order: HostArray  # the columns, first to last
    fill: int  # L and U have at most this many entries


@plan
def for_diagonal_pivots(device: Device, system: System) -> Ordering:
    """Minimum degree on A + Aᵀ, for rows and columns alike."""
    device.require(ANALYSIS_BYTES * system.nnz, "ordering the matrix")
    block, repeats = system.repeated_block()
    n = block.shape[0]
    if not sparse.triu(block, 1).nnz or not sparse.tril(block, -1).nnz:
        return _repeated(np.arange(n), block.nnz + n, repeats)
    graph = block + block.T
    # Minimum degree takes quadratic time over a full row, which belongs last anyway.
    is_hub = np.diff(graph.indptr) > max(16, 10 * n**0.5)
    order = np.flatnonzero(~is_hub)
    if order.size:
        rest = graph[order][:, order] if is_hub.any() else graph
        order = order[_superlu_order(rest, "MMD_AT_PLUS_A")]
    order = np.concatenate([order, np.flatnonzero(is_hub)])
    edges, place = graph.tocoo(), inverted(order)
    return _repeated(order, 2 * _cholesky_size(place[edges.row], place[edges.col], n), repeats)


@plan
def for_any_pivots(device: Device, system: System) -> Ordering:
    """COLAMD. Whichever rows become pivots, the factors fit within those of AᵀA."""
    device.require(ANALYSIS_BYTES * system.nnz, "ordering the matrix")
    block, repeats = system.repeated_block()
    order = _superlu_order(block[csgraph.maximum_bipartite_matching(block, "row")], "COLAMD")
    cols = inverted(order)[block.indices]
    # A row makes a clique of AᵀA, which fills in just as a star from its first column does.
    firsts = np.repeat(np.minimum.reduceat(cols, block.indptr[:-1]), np.diff(block.indptr))
    return _repeated(order, 2 * _cholesky_size(cols, firsts, order.size), repeats)


def inverted(order: HostArray) -> HostArray:
    place = np.empty(order.size, INT32)
    place[order] = np.arange(order.size)
    return place


def _repeated(order: HostArray, fill: int, repeats: int) -> Ordering:
    starts = np.arange(repeats)[:, None] * order.size
    return Ordering((starts + order).ravel(), fill * repeats)


def _superlu_order(pattern: csr_array, name: str) -> HostArray:
    """SciPy gives an ordering only with factors, so this asks for ones that drop every entry."""
    n = pattern.shape[0]
    stand_in = (pattern.astype(np.float32) * 1e-9 + sparse.eye_array(n, dtype=np.float32)).tocsc()
    options = {"SymmetricMode": name != "COLAMD", "Equil": False, "RowPerm": "NOROWPERM"}
    return inverted(spilu(stand_in, 1.0, 2, "basic", name, 0.0, 1, 1, options).perm_c)


def _cholesky_size(rows: HostArray, cols: HostArray, n: int) -> int:
    """The entries in the Cholesky factor of a pattern, of which those below the diagonal count.

    Row i of the factor is the union of the paths from its entries up to i in the elimination tree.
    Taken in preorder, each path adds the nodes below where it meets the one before.
    """
    below = rows > cols
    rows, cols = rows[below], cols[below]
    if not rows.size:
        return n
    parents = _elimination_tree(rows, cols, n)
    tree = csr_array((np.ones(n), (parents, np.arange(n, dtype=INT32))), (n + 1, n + 1))
    depths = csgraph.dijkstra(tree, indices=n, unweighted=True).astype(INT32)
    preorder = _preorder(parents)
    depths, place = depths[preorder], inverted(preorder)
    keys = np.concatenate([place[rows], place]).astype(np.int64) * (n + 1)
    keys += np.concatenate([place[cols], place])
    row, node = np.divmod(np.sort(keys), n + 1)
    new = (row[1:] == row[:-1]) & (node[1:] != node[:-1])
    before, node = node[:-1][new], node[1:][new]
    return n + int((depths[node] - _range_minima(depths, before + 1, node) + 1).sum(dtype=np.int64))


def _elimination_tree(rows: HostArray, cols: HostArray, n: int) -> HostArray:
    """Each node's parent, or n. A spanning forest that prefers early rows has the same tree."""
    graph = csr_array((np.ones(rows.size), (rows, cols)), (n, n))
    graph.data = np.repeat(np.arange(n, dtype=float), np.diff(graph.indptr))
    forest = csgraph.minimum_spanning_tree(graph, overwrite=True).tocoo()
    parents, tops = [n] * n, list(range(n))
    for row, node in zip(forest.row.tolist(), forest.col.tolist(), strict=True):
        while (top := tops[node]) != node:
            tops[node], node = row, top
        parents[node] = tops[node] = row
    return np.array(parents, INT32)


def _preorder(parents: HostArray) -> HostArray:
    """Of a tree in which every parent comes after its children."""
    n, above = parents.size, parents.tolist()
    sizes, places = [1] * (n + 1), [0] * (n + 1)
    for node, parent in enumerate(above):
        places[node] = sizes[parent]
        sizes[parent] += sizes[node]
    for node in reversed(range(n)):
        places[node] += places[above[node]]
    return inverted(np.array(places))


def _range_minima(values: HostArray, first: HostArray, last: HostArray) -> HostArray:
    """The least of values[first : last + 1] for each pair, from minima over windows that double."""
    minima, levels = np.empty(first.size, values.dtype), np.frexp(last - first + 1)[1] - 1
    for level in range(int(levels.max()) + 1):
        at, width = np.flatnonzero(levels == level), 1 << level
        minima[at] = np.minimum(values[first[at]], values[last[at] - (width - 1)])
        values = np.minimum(values[:-width], values[width:])
    return minima

"""Each step of the analysis, against SciPy or plain elimination."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from argand.engine.runtime.device import HOST
from argand.engine.solvers.analysis import matching
from argand.engine.solvers.analysis.blocks import triangular_blocks
from argand.engine.solvers.analysis.dissection import SMALLEST_PIECE, Dissection
from argand.engine.solvers.analysis.minimum_degree import minimum_degree
from argand.engine.solvers.analysis.steps import analyse
from argand.engine.solvers.analysis.structure import Structure, graph_of
from argand.engine.solvers.analysis.transposes import transposed


def random_matrix(seed, regular=True):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 150))
    A = sparse.random_array((n, n), density=min(1, rng.uniform(0.5, 5) / n), rng=rng).tocsr()
    if regular:
        A = A + sparse.eye_array(n, format="csr")[rng.permutation(n) if seed % 2 else np.arange(n)]
    A.data = 10 ** rng.uniform(-9, 9, A.nnz)
    A.sort_indices()
    return A, Structure(A.indptr, A.indices)


@pytest.mark.parametrize("seed", range(30))
def test_counts_and_parents_are_those_of_elimination(seed):
    A, structure = random_matrix(seed)
    found = analyse(structure)
    assert sorted(found.rows) == sorted(found.cols) == list(range(structure.side))
    filled = A.toarray()[found.rows][:, found.cols] != 0
    filled |= filled.T
    for pivot in range(structure.side):
        below = pivot + 1 + np.flatnonzero(filled[pivot + 1 :, pivot])
        filled[np.ix_(below, below)] = True
        assert found.counts[pivot] == below.size + 1
        assert found.parent[pivot] == (below[0] if below.size else -1)


@pytest.mark.parametrize("seed", range(30))
def test_a_matching_by_pattern_is_as_large_as_can_be(seed):
    A, structure = random_matrix(seed, regular=seed % 3 == 0)
    rows = matching.by_pattern(structure)
    cols = np.flatnonzero(rows >= 0)
    assert len(set(rows[cols])) == cols.size == csgraph.structural_rank(A)
    assert A.toarray()[rows[cols], cols].all()


@pytest.mark.parametrize("seed", range(30))
def test_a_matching_by_weight_has_the_largest_product(seed):
    A, structure = random_matrix(seed)
    rows, row_scale, col_scale = matching.by_weight(structure, A.data)
    dense = A.toarray()
    logs = np.log(dense, where=dense > 0, out=np.full(A.shape, -1e9))
    best = logs[linear_sum_assignment(logs, maximize=True)].sum()
    assert np.trace(logs[rows]) == pytest.approx(best)
    scaled = row_scale[:, None] * dense * col_scale
    assert scaled.max() < 1 + 1e-9 and np.allclose(np.diag(scaled[rows]), 1)


@pytest.mark.parametrize("seed", range(20))
def test_blocks_are_the_strong_components_in_triangular_order(seed):
    A, structure = random_matrix(seed)
    rows = matching.by_pattern(structure)
    blocks, matched = triangular_blocks(structure, rows), A[rows].tocoo()
    assert (blocks[matched.row] >= blocks[matched.col]).all()
    assert blocks.max() + 1 == csgraph.connected_components(matched, connection="strong")[0]


def test_a_mesh_fills_in_little():
    line = sparse.diags_array([1.0, 1, 1], offsets=[-1, 0, 1], shape=(200, 200))
    A = sparse.kronsum(line, line, format="csr")
    assert analyse(Structure(A.indptr, A.indices)).entries < 22 * 200**2  # minimum fill leaves 24


@pytest.mark.parametrize("has_constraints", [False, True])
def test_a_shuffled_mesh_fills_in_as_little(has_constraints):
    line = sparse.diags_array([1.0, 1, 1], offsets=[-1, 0, 1], shape=(130, 130))
    A, ties = sparse.kronsum(line, line, format="csr"), sparse.eye_array(130**2, format="csr")[::9]
    A = sparse.block_array([[A, ties.T], [ties, None]], format="csr") if has_constraints else A
    shuffle = np.random.default_rng(0).permutation(A.shape[0])
    found = []
    for M in (A, A[shuffle][:, shuffle]):
        M.sort_indices()
        found.append(analyse(Structure(M.indptr, M.indices)))
        turns = np.argsort(found[-1].cols)
        for empty in np.flatnonzero(M.diagonal() == 0):
            assert turns[empty] > turns[M.indices[M.indptr[empty]]]
    assert found[1].entries < 1.15 * found[0].entries


@pytest.mark.parametrize("seed", range(10))
def test_a_transpose_lists_the_entries_by_columns(seed):
    A, _ = random_matrix(seed)
    A = sparse.csr_array(A + 2 * A.T if seed % 3 else A)
    A.sort_indices()
    found, wanted = transposed(HOST, Structure(A.indptr, A.indices)), A.tocsc()
    assert list(found.offsets) == list(wanted.indptr) and list(found.rows) == list(wanted.indices)
    assert list(A.data[found.entries]) == list(wanted.data)


@pytest.mark.parametrize("seed", range(12))
def test_any_graph_can_be_dissected(seed):
    rng, n = np.random.default_rng(seed), 3000
    points = rng.random((n, 1 + seed % 3))
    near = KDTree(points).query(points, 2 + seed % 5)[1]
    near[: seed * 20, -1] = rng.integers(n, size=seed * 20)
    A = sparse.csr_array((np.ones(near.size), (np.arange(n).repeat(near.shape[1]), near.ravel())))
    nodes = np.arange(n, dtype=np.int32)
    graph = graph_of(Structure(A.indptr, A.indices), n, nodes, nodes)
    stages = Dissection(graph).stages()
    order = minimum_degree(graph, stages)
    assert sorted(order) == list(nodes) and (np.diff(stages[order]) >= 0).all()
    inner = np.flatnonzero(stages == 0)
    pieces = csgraph.connected_components(A[inner][:, inner], directed=False)[1]
    assert np.bincount(pieces).max() <= SMALLEST_PIECE

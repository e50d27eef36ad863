"""The pivoting LU, and how little is done for a matrix that needs no more."""

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag
from argand.engine.solvers import members, singularity
from argand.engine.solvers.pivoting import columns, elimination

from .conftest import forget
from .problems import assert_close, assert_solves, mesh, normal, with_gradients


def shuffled_blocks(dtype, blocks=6, side=25, seed=0):
    """Block triangular, with stored zeros and uneven entries, and its rows in another order."""
    rng, n = np.random.default_rng(seed), blocks * side
    owner = np.arange(n) // side
    share = np.where(owner[:, None] == owner, 3 / side, (owner[:, None] > owner) / n)
    dense = normal(n, n, dtype=dtype, seed=seed) * (rng.random((n, n)) < share)
    A = sp.csr_array(dense * 10.0 ** rng.integers(-9, 1, (n, n)))
    A.data[::7] = 0
    A = sp.coo_array(A)
    entries = np.r_[A.data, np.full(n, 4)], (np.r_[A.row, :n], np.r_[A.col, :n])
    return sp.csr_array(entries)[rng.permutation(n)]


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("width", [(), (19,)])
def test_poor_matched_pivots_need_no_python(cpu, without_python, dtype, width):
    for seed in range(4):
        assert_solves(cpu, shuffled_blocks(dtype, seed=seed), normal(150, *width, dtype=dtype))


def test_long_eliminations_and_substitutions_go_on_after_a_pause(cpu, without_python):
    side = elimination.WORK_AT_ONCE // elimination.STEP_WORK
    line = mesh(side, 0.5, axes=1)[::-1]
    A = sp.block_diag([line, mesh(12, -0.3), sp.eye_array(side, format="csr")[::-1]], "csr")
    b = normal(A.shape[0], dtype=float)
    x, _, back = with_gradients(cpu, A, b)
    assert_close(A @ x, b, 1e-8)
    assert_close(A.T @ back, 2 * x, 1e-8)


def test_factors_that_outgrow_their_room_are_made_again_with_the_same_bits(cpu, monkeypatch):
    A = mesh(12, 0.5)[np.random.default_rng(0).permutation(144)]
    b = normal(144, dtype=float)
    wanted = cpu.run(ag.solve(A, b))
    monkeypatch.setattr(columns, "ROOM", 0)
    forget()
    assert (cpu.run(ag.solve(A, b)) == wanted).all()
    assert_close(A @ wanted, b)


@pytest.mark.parametrize("shuffled", [False, True])
def test_an_ill_conditioned_matrix_is_factored_once(cpu, factorisations, monkeypatch, shuffled):
    found, examine = [], members.examine
    monkeypatch.setattr(members, "examine", lambda *x: found.append(examine(*x)) or found[-1])
    A = mesh(2500, axes=1) @ mesh(2500, axes=1)
    A = A[np.random.default_rng(0).permutation(2500)] if shuffled else A
    assert_close(cpu.run(ag.solve(A, A @ np.ones(2500))), np.ones(2500), 1e-2)
    assert [finding.name for finding in found] == ["REGULAR"] and not factorisations


@pytest.mark.parametrize("line", ["row", "column"])
def test_a_line_of_zeros_is_named(client, path, line):
    A = mesh(9, 0.1j)
    A.data[(A.tocoo().row if line == "row" else A.indices) == 17] = 0
    with pytest.raises(ag.SolveError, match=f"singular: its {line} 17 is all zero"):
        client.run(ag.solve(A, np.ones(81)))


@pytest.mark.parametrize("weight", [1.0, 0.3 + 0.7j])
def test_an_island_is_refused_after_one_careful_probe(cpu, path, monkeypatch, weight):
    probes, make = [], singularity._probes
    monkeypatch.setattr(singularity, "_probes", lambda *x: probes.append(x[2]) or make(*x))
    links = np.array([[0, 0.1, 0.7], [0.1, 0, 0.3], [0.7, 0.3, 0]]) * weight
    A = sp.block_diag([mesh(9, 0.1), np.diag(links.sum(1)) - links], "csr")
    with pytest.raises(ag.SolveError, match="singular"):
        cpu.run(ag.solve(A, np.ones(84)))
    assert not any(probes)
    A += sp.eye_array(84) * 1e-12
    assert_close(cpu.run(ag.solve(A, A @ np.ones(84))), np.ones(84), 1e-3)


def test_members_with_a_line_of_zeros_are_not_factored_again(cpu, factorisations):
    dense, failing = np.tile(mesh(4, 0.5).toarray(), (30, 1, 1)), np.arange(0, 30, 2)
    dense[failing[::2], 3], dense[failing[1::2], :, 5] = 0, 0
    b = ag.tensor(np.ones((30, 16)))
    x = ag.solve(dense, b, errors="nan")
    x, back = cpu.run(x, ag.grad(x, b, np.ones((30, 16))))
    assert np.isnan(x[failing]).all() and not back[failing].any() and not factorisations
    wanted = np.tile(np.linalg.solve(dense[1], np.ones(16)), (15, 1))
    assert_close(x[1::2], wanted)
    assert_close(back[1::2], wanted)

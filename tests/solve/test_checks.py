"""Singular systems are refused, and hard ones are solved."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import argand as ag
from argand.engine.solvers import direct

from .problems import assert_close, assert_solves, mesh, normal, of_kind


def floating_network(side):
    """Rows add up to zero, but only to within rounding."""
    weights = sp.triu(mesh(side), 1).tocsr()
    weights.data = np.exp(normal(weights.nnz, dtype=float))
    weights += weights.T
    return sp.csr_array(sp.diags_array(weights.sum(1)) - weights)


def repeated_row():
    A = of_kind("complex").tolil()
    A[8] = 0.3j * A[[7]] + 0.7 * A[[9]]
    return A.tocsr()


def scaled(A, decades):
    rows, cols = 10 ** np.random.default_rng(0).uniform(-decades, decades, (2, A.shape[0]))
    return sp.csr_array(sp.diags_array(rows) @ A @ sp.diags_array(cols)), rows, cols


SINGULAR = {
    "zeros": mesh(12) * 0.0,
    "rank one": sp.csr_array(np.ones((3, 3))),
    "tenths": sp.csr_array(np.arange(1, 10).reshape(3, 3) / 10),
    "floating network": floating_network(30),
    "badly scaled network": scaled(floating_network(12), 30)[0],
    "repeated row": repeated_row(),
    "repeated column": repeated_row().T.tocsr(),
    "resonance": mesh(11, -4.0),
    "low rank": sp.csr_array(normal(80, 79) @ normal(79, 80, seed=1)),
    "hilbert": sp.csr_array(scipy.linalg.hilbert(16)),
}


@pytest.mark.parametrize("name", SINGULAR)
def test_singular_whatever_the_right_hand_side(client, path, name):
    A = SINGULAR[name]
    n = A.shape[0]
    for b in (normal(n), np.zeros(n, complex), A @ normal(n)):
        with pytest.raises(ag.SolveError, match="singular"):
            client.run(ag.solve(A, b))


def test_the_singular_member_of_a_batch_is_named(client):
    batch = np.stack([np.eye(3), np.eye(3), SINGULAR["tenths"].toarray(), np.eye(3)])
    with pytest.raises(ag.SolveError, match="matrix 2 of the batch is singular"):
        client.run(ag.solve(batch, np.ones(3)))


def test_a_matrix_without_entries_is_singular(client):
    with pytest.raises(ag.SolveError, match="singular"):
        client.run(ag.solve(sp.csr_array((3, 3)), np.ones(3)))


@pytest.mark.parametrize("kind", ["real", "complex-symmetric"])
@pytest.mark.parametrize("side", [5, 12])
@pytest.mark.parametrize("shuffled", [False, True])
def test_scaling_is_not_singularity(client, path, kind, side, shuffled):
    plain = of_kind(kind, side)
    plain = plain[np.random.default_rng(0).permutation(side**2)] if shuffled else plain
    A, rows, cols = scaled(plain, 40)
    b = normal(side**2)
    x = client.run(ag.solve(A, b * rows))
    assert_close(x * cols, np.linalg.solve(plain.toarray(), b))


@pytest.mark.parametrize("scale", [1e-290, 1e290])
def test_extreme_magnitudes(client, path, scale):
    A, b = of_kind("complex"), normal(144)
    assert_close(client.run(ag.solve(A * scale, b * scale)), np.linalg.solve(A.toarray(), b))


def saddle_point(corner):
    B = sp.eye_array(144, format="csr")[::2] + sp.eye_array(144, k=1, format="csr")[::2]
    return sp.block_array([[mesh(12), B.T], [B, corner * sp.eye_array(72)]], format="csr")


HARD = {
    "zeros on the diagonal": (saddle_point(0.0), 1e-10),
    "tiny pivots": (saddle_point(1e-30), 1e-10),
    "pivots that cancel": (mesh(20, -3.0) + mesh(20) * 1e-3, 1e-8),
    "permutation": (sp.eye_array(200, format="csr")[::-1], 0),
    "growing solution": (sp.diags_array([1.0, -2.0], offsets=[0, 1], shape=(200, 200)), 1e-12),
    "hilbert": (sp.csr_array(scipy.linalg.hilbert(10)), 1e-2),
    "nearly floating": (floating_network(12) + 1e-11 * sp.eye_array(144), 1e-3),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_systems_are_solved(client, path, name):
    A, tolerance = HARD[name]
    assert_solves(client, sp.csr_array(A), normal(A.shape[0], dtype=float), tolerance)


def test_solutions_with_zeros_or_that_underflow(client, path):
    A, wanted = of_kind("complex"), np.eye(144)[:, :3]
    assert_close(client.run(ag.solve(A, A @ wanted)), wanted)
    assert not client.run(ag.solve(A, np.zeros(144))).any()
    A, b = mesh(2000, 50.0, axes=1), np.eye(2000, 1)
    assert_close(A @ client.run(ag.solve(A, b)), b)


class OffBy:
    """Dense factors of a matrix that is wrong by this share."""

    nbytes, rough = 0, False

    def __init__(self, matrix, error):
        self.dense = matrix.as_scipy().toarray() * (1 + error)

    def solve(self, b, adjoint, checkpoint):
        return np.linalg.solve(self.dense.conj().T if adjoint else self.dense, b)


@pytest.mark.parametrize("errors", [[1e-4], [3.0, 0.0], [np.nan, 0.3, 1e-9]])
def test_poor_factors_are_refined_or_replaced(cpu, in_fronts, monkeypatch, errors):
    monkeypatch.setattr(direct, "on_host", lambda matrix, *_: (OffBy(matrix, x) for x in errors))
    assert_solves(cpu, of_kind("complex"), normal(144), 1e-12)


def test_a_solution_that_refinement_cannot_mend_is_refused(cpu, in_fronts, monkeypatch):
    monkeypatch.setattr(direct, "on_host", lambda matrix, *_: iter([OffBy(matrix, 0.09)]))
    with pytest.raises(ag.SolveError, match=r"residual reached is \d"):
        cpu.run(ag.solve(np.array([[2.0]]), np.ones(1)))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_singular_in_the_precision_that_is_returned(client, path, dtype):
    A, b = floating_network(30).astype(dtype), np.ones(900, dtype)
    for given in (b, np.eye(1, 900, dtype=dtype)[0]):
        with pytest.raises(ag.SolveError, match="singular"):
            client.run(ag.solve(A, given))
    regular = mesh(900, axes=1)
    assert_close(
        client.run(ag.solve(regular.astype(dtype), b)), spsolve(regular, np.ones(900)), 1e-6
    )


def test_the_gradient_alone_still_finds_a_singular_matrix(client, path):
    b = ag.tensor(np.zeros(900))
    with pytest.raises(ag.SolveError, match="singular"):
        client.run(ag.grad(ag.sum(ag.solve(floating_network(30), b)), b))


@pytest.mark.parametrize("name", SINGULAR)
def test_ignoring_errors_gives_a_backward_stable_answer(client, path, name):
    A = SINGULAR[name]
    b = normal(A.shape[0])
    x = client.run(ag.solve(A, b, errors="ignore"))
    if name == "zeros":
        assert np.isfinite(x).all()
    else:
        assert (abs(A @ x - b) <= 1e-13 * (abs(A).sum(1) * abs(x).max() + abs(b))).all()


def test_inverse_iteration_at_an_exact_eigenvalue(client, path):
    A = mesh(7, -2.0, axes=1) + sp.eye_array(7)
    x = client.run(
        ag.solve(ag.tensor(A) - sp.eye_array(7), normal(7, dtype=float), errors="ignore")
    )
    assert_close(x / x[0], np.array([1.0, 0, -1, 0, 1, 0, -1]))


@pytest.mark.parametrize("method", ["direct", "gmres"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_infinity_are_named(client, method, bad):
    A, b = mesh(3), np.ones(9)
    with pytest.raises(ag.SolveError, match="right-hand side holds NaN or infinity"):
        client.run(ag.solve(A, b * bad, method))
    A[4, 5] = bad
    with pytest.raises(ag.SolveError, match=r"NaN or infinity at \(4, 5\)"):
        client.run(ag.solve(A, b, method))


@pytest.mark.parametrize(("dtype", "size"), [("float64", 1e200), ("float32", 1e30)])
def test_overflow_is_an_error(client, dtype, size):
    with pytest.raises(ag.SolveError, match="overflows"):
        client.run(ag.solve((mesh(3) / size).astype(dtype), np.full(9, size, dtype)))

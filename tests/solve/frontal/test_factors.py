"""Frontal factors on their own, before any check or refinement could hide a fault."""

import numpy as np
import pytest
from scipy import sparse

import argand as ag
from argand.engine.runtime.device import HOST
from argand.engine.runtime.threads import POOL
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.frontal import attempts as choices
from argand.engine.solvers.frontal.attempts import attempts


def grid(*sides):
    A = sparse.csr_array((1, 1))
    for side in sides:
        A = sparse.kronsum(A, sparse.diags_array([1.0, 1], offsets=[-1, 1], shape=(side, side)))
    return A


def patterns():
    rng = np.random.default_rng(0)
    yield from (sparse.csr_array(np.ones((n, n))) for n in (1, 3, 18, 300))
    yield from (grid(3000), grid(70, 60), grid(14, 13, 15), sparse.eye_array(50))
    yield sparse.block_diag([grid(20, 20), np.ones((270, 270)), grid(9)])
    yield from (sparse.random_array((n, n), density=3 / n, rng=rng) for n in (10, 90, 900))


def filled(pattern, form, dtype, seed=0):
    rng = np.random.default_rng(seed)

    def numbers(size):
        return rng.normal(size=(size, 2)) @ ([1, 1j] if dtype is complex else [1, 0])

    A = sparse.csr_array(pattern, dtype=dtype, copy=True)
    A.data = numbers(A.nnz)
    A = A if form == "general" else A + (A.conj().T if form == "hermitian" else A.T)
    A = A + sparse.diags_array((1 + abs(A).sum(1)) * rng.choice([-1, 1], A.shape[0]))
    A = sparse.csr_array(sparse.diags_array(5 + numbers(A.shape[0])) @ A if form == "scaled" else A)
    A.sort_indices()
    return A, numbers(7 * A.shape[0]).reshape(-1, 7)


def first_attempt(A):
    return next(attempts(Structure(A.indptr, A.indices), A.data, lambda: None))


@pytest.fixture
def rubbish(monkeypatch):
    monkeypatch.setattr(
        HOST,
        "empty",
        lambda size, dtype: np.full(size, -1, np.int8).repeat(dtype.itemsize).view(dtype),
    )


@pytest.mark.parametrize(
    ("form", "dtype", "is_single"),
    [(form, complex, False) for form in ("general", "hermitian", "scaled")]
    + [("general", float, False), ("symmetric", float, True), ("scaled", complex, True)],
)
def test_solutions_are_right(form, dtype, is_single, monkeypatch, rubbish):
    monkeypatch.setattr(choices, "SINGLE_FROM", dict.fromkeys("dD", 0 if is_single else 1e9))
    for pattern in patterns():
        A, b = filled(pattern, form, dtype)
        factors = first_attempt(A)
        b = b if (form, dtype) == ("general", complex) else b[:, :2].copy()  # fewer kernels
        assert form == "general" or factors.kind.triangles == 1
        for adjoint in (False, True):
            x = factors.solve(b, adjoint, lambda: None)
            error = abs((A.conj().T if adjoint else A) @ x - b).max()
            assert error < (1e-4 if is_single else 1e-12), (A.shape, adjoint)


@pytest.mark.parametrize("columns", [5, 21])
def test_many_columns(columns):
    A, _ = filled(grid(50, 40), "general", complex)
    b = np.random.default_rng(0).normal(size=(2000, 2 * columns)).view(complex)
    assert abs(A @ first_attempt(A).solve(b, False, lambda: None) - b).max() < 1e-12


def test_bits_do_not_depend_on_the_threads(monkeypatch):
    A, b = filled(grid(16, 17, 18), "general", complex)
    results = []
    for threads in (1, 2, 5):
        monkeypatch.setattr(POOL, "size", threads)
        results.append(first_attempt(A).solve(b, True, lambda: None).tobytes())
    assert len(set(results)) == 1


def test_a_shuffled_mesh_is_solved_with_its_gradient():
    A, b = filled(grid(90, 90), "general", complex)
    shuffle = np.random.default_rng(0).permutation(8100)
    A, given = sparse.csr_array(A[shuffle][:, shuffle]), ag.tensor(b[:, 0])
    x = ag.solve(A, given)
    x, back = ag.local().run(x, ag.grad(ag.sum(ag.abs(x) ** 2) / 2, given))
    assert abs(A @ x - b[:, 0]).max() < 1e-12 and abs(A.conj().T @ back - x).max() < 1e-12


@pytest.mark.parametrize(("columns", "char"), [(1, "F"), (32, "D")])
def test_many_columns_get_double_precision_once(columns, char, monkeypatch):
    kinds, make = [], choices.FrontalFactors
    monkeypatch.setattr(choices, "FrontalFactors", lambda *x: kinds.append(x[2].char) or make(*x))
    A, b = filled(grid(14, 15, 16), "general", complex, columns)
    given, wide = ag.tensor(A), np.tile(b[:, :1], columns)
    x, y = ag.local().run(ag.solve(given, wide), ag.solve(given, b[:, 1]))
    assert kinds == [char] and max(abs(A @ x - wide).max(), abs(A @ y - b[:, 1]).max()) < 1e-11


def test_constraints_keep_the_matrix_symmetric():
    K, _ = filled(grid(30, 30), "symmetric", float)
    B = sparse.eye_array(900, format="csr")[::7] - sparse.eye_array(900, k=1, format="csr")[::7]
    A = sparse.block_array([[abs(K), B.T], [B, None]], format="csr")
    A.sort_indices()
    factors, b = first_attempt(A), np.ones((A.shape[0], 1))
    assert factors.kind.triangles == 1 and not factors.rough
    assert abs(A @ factors.solve(b, False, lambda: None) - b).max() < 1e-12


def test_the_last_attempt_pivots_on_large_entries():
    A, b = filled(grid(20, 20), "general", float)
    A = sparse.csr_array(
        A[np.random.default_rng(0).permutation(400)] + 1e-20 * sparse.eye_array(400)
    )
    A.sort_indices()
    *_, factors = attempts(Structure(A.indptr, A.indices), A.data, lambda: None)
    assert abs(A @ factors.solve(b, False, lambda: None) - b).max() < 1e-12

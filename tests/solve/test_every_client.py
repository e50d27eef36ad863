"""Seeded iterations and determinants agree with dense references, at every norm and anywhere."""

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag

from ..loops.conftest import anywhere, emulated, no_real_cudss_on_the_emulator  # noqa: F401
from .problems import assert_close, mesh, normal, of_kind

NORMS = [1e-8, 1e-3, 1, 1e4]


def non_normal(side, seed):
    """A drift along the mesh, with random strengths, beside which the diagonal doesn't rule."""
    A = mesh(side).tocoo()
    weights = np.where(A.row < A.col, 3, 0.2) * np.exp(0.3 * normal(A.nnz, seed=seed))
    return sp.csr_array((A.data * np.where(A.row == A.col, 1, weights), A.coords))


def entries(dense, A):
    return dense[A.tocoo().coords]


def check_iteration(client, method):
    def derivatives(A, b, g, E):
        x = ag.solve(A, b, method, 1e-13)
        dA, db = ag.grad(x, [A, b], g)
        return x, db, dA.values(), ag.grad(dA, A, E).values()

    run = client.function(derivatives)
    for seed, norm in enumerate(NORMS):
        A = of_kind("hermitian", 4) if method in ("cg", "minres") else non_normal(4, seed)
        A = A * (norm / np.linalg.norm(A.toarray(), 2))
        b, g = normal(2, 16, seed=seed)
        E = sp.csr_array((normal(A.nnz, seed=9), A.indices, A.indptr))
        inverse = np.linalg.inv(A.toarray())
        x, back = inverse @ b, inverse.conj().T @ g
        second = np.outer(back, (inverse @ (E @ x)).conj())
        second += np.outer(inverse.conj().T @ (E.conj().T @ back), x.conj())
        expected = [x, back, entries(-np.outer(back, x.conj()), A), entries(second, A)]
        for ours, right in zip(run(A, b, g, E), expected, strict=True):
            assert_close(ours, right, 1e-10)


def check_determinant(client, side, dtype):
    def with_gradient(A):
        sign, size = ag.slogdet(A)
        return sign, size, ag.grad(size, A).values()

    run = client.function(with_gradient)
    for seed, norm in enumerate(NORMS):
        A = non_normal(side, seed) if dtype is complex else non_normal(side, seed).real
        A = A * (norm / np.linalg.norm(A.toarray(), 2))
        sign, size, gradient = run(A)
        assert (sign, size) == pytest.approx(tuple(np.linalg.slogdet(A.toarray())), rel=1e-10)
        assert_close(gradient, entries(np.linalg.inv(A.toarray()).conj().T, A), 1e-9)


@pytest.mark.parametrize("method", ["gmres", "bicgstab", "qmr"])
def test_iterations(client, method):
    check_iteration(client, method)


def test_an_iteration_anywhere(anywhere):  # noqa: F811
    check_iteration(anywhere, "cg")


def test_determinants_anywhere(anywhere):  # noqa: F811
    check_determinant(anywhere, 4, float)
    check_determinant(anywhere, 11, complex)

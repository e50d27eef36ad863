"""expm_multiply agrees with dense references, for every kind of matrix and norm."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag

from . import unrolled

N = 6
KINDS = {
    "general": lambda M: M,
    "real": lambda M: M.real,
    "hermitian": lambda M: M + M.conj().T,
    "skew": lambda M: M - M.conj().T,
    "real skew": lambda M: M.real - M.real.T,
    "triangular": lambda M: np.triu(M, 1) + np.diag(np.diag(M)) / 100,
    "shifted": lambda M: M - M.conj().T + 30j * np.eye(N),
    "repeated": lambda M: 1j * np.kron(np.eye(2), (M + M.conj().T)[:3, :3]),
}


def draw(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def matrix(kind, norm, rng):
    """Shifted so that its exponential neither overflows nor vanishes."""
    M = KINDS[kind](draw(rng, N, N) * (rng.random((N, N)) < 0.6))
    M *= norm / np.linalg.norm(M, 2)
    return M - np.linalg.eigvals(M).real.max() * np.eye(N) if norm > 1 else M


def expm(M):
    """By scaling and squaring in extended precision. SciPy's loses digits on these blocks."""
    squarings = int(np.log2(1 + abs(M).sum()))
    M = M.astype(np.clongdouble) / 2**squarings
    term = total = np.eye(len(M))
    for power in range(1, 30):
        term = term @ M / power
        total = total + term
    return np.linalg.matrix_power(total, 2**squarings)


def references(A, b, g, E):
    """exp(A) b, the gradients of Re <g, exp(A) b>, and that of Re <E, the gradient of A> by A."""
    H, G, Z = A.conj().T, np.outer(g, b.conj()), np.zeros_like(A)

    def corner(first, second):
        return expm(np.block([[H, first, Z], [Z, H, second], [Z, Z, H]]))[:N]

    blocks = corner(G, E.conj().T)
    second = blocks[:, 2 * N :] + corner(E.conj().T, G)[:, 2 * N :]
    return expm(A) @ b, blocks[:, :N] @ g, blocks[:, N : 2 * N], second


def derivatives(A, b, g, E):
    y = ag.expm_multiply(A, b)
    db, dA = ag.grad(y, [b, A], g)
    return y, db, dA, ag.grad(dA, A, E)


def check(client, kind, norm, dtype=np.float64):
    rng = np.random.default_rng(len(kind))
    data = [matrix(kind, norm, rng), draw(rng, N), draw(rng, N), draw(rng, N, N)]
    if kind.startswith("real"):
        data = [x.real.astype(dtype) for x in data]
    else:
        data = [x.astype(np.promote_types(dtype, np.complex64)) for x in data]
    A = sp.csr_array(np.ones((N, N)), dtype=data[0].dtype)
    A.data[:] = data[0].ravel()
    found = client.function(derivatives)(A, *data[1:])
    expected = references(*(x.astype(np.promote_types(x.dtype, np.float64)) for x in data))
    precision = np.finfo(dtype).eps * (100 + 30 * norm)
    slack = np.finfo(dtype).eps ** (-3 / 16)
    for ours, right, allowed in zip(found, expected, [1, 1, slack, slack**2], strict=True):
        assert ours.dtype == data[0].dtype
        ours = ours.toarray() if sp.issparse(ours) else ours
        assert abs(ours - right).max() <= precision * allowed * abs(right).max()


@pytest.mark.parametrize("kind", KINDS)
def test_every_norm(client, kind):
    for norm in [0, 1e-8, 1e-5, 1e-3, 0.1, 1, 3.9, 27, 300, 1e4]:
        check(client, kind, norm)


@pytest.mark.parametrize("kind", ["general", "hermitian", "skew"])
def test_single_precision(client, kind):
    for norm in [1e-8, 1e-2, 1, 100]:
        check(client, kind, norm, np.float32)


def test_anywhere(anywhere):
    for norm in [0.5, 27, 1e4]:
        check(anywhere, "triangular", norm)


def by_series(A, b):
    return ag.scan(lambda y, power: (b + A @ y / power, None), b, np.arange(40.0, 0, -1))[0]


SUMS = {
    "two terms": lambda u, H, K, D: -0.2j * (H + u[0] * K),
    "diagonal terms": lambda u, H, K, D: (u[0] * D - H * u[1] + D * D) / 5j,
    "many terms": lambda u, H, K, D: sum(H * (u[0] / n) - K * u[1] for n in range(1, 6)) / 30,
    "an empty term": lambda u, H, K, D: u[0] * H / 5 + u[1] * sp.csr_array((N, N)),
    "no sum": lambda u, H, K, D: ag.sin(H * u[0]) * 0.2 + K * 0.1,
}


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_in_a_loop(client, name):
    rng = np.random.default_rng(1)
    H, K = (sp.random_array((N, N), density=0.4, rng=rng, format=x) for x in ("csr", "coo"))
    data = (draw(rng, 2, 2) / 2, draw(rng, N, 2), H + H.T, K * 1j, sp.diags_array(rng.random(N)))

    def program(loops, u, b, *matrices):
        exponential = ag.expm_multiply if loops is ag else by_series
        return loops.scan(lambda b, u: (exponential(SUMS[name](u, *matrices), b), None), b, u)

    unrolled.check(client, program, *data)


def test_the_gradient_by_a_sum_itself(client):
    H, b = ag.tensor(sp.csr_array([[0.0, 1], [2, 0]])), np.array([1.0, 2])

    def gradients(exponential):
        def step(_, u):
            A = H * 0.1 + u * H.T
            return None, ag.grad(ag.sum(exponential(A, b)), A)

        return ag.scan(step, None, [0.1, 0.2])[1].to_dense()

    np.testing.assert_allclose(*client.run(gradients(ag.expm_multiply), gradients(by_series)))


def ring(size, offsets, rng):
    """Its entries lie along a few diagonals, and some are missing."""
    rows = np.tile(np.arange(size), len(offsets))
    cols, is_kept = (rows + np.repeat(offsets, size)) % size, rng.random(rows.size) < 0.9
    return sp.csr_array((draw(rng, is_kept.sum()), (rows[is_kept], cols[is_kept])), (size, size))


@pytest.mark.parametrize(
    ("form", "size", "columns", "values", "vector"),
    [
        ("diagonals", 45, 3, "c16", "c16"),
        ("diagonals", 101, 1, "f4", "c8"),
        ("diagonals", 12_001, 1, "f8", "c16"),  # which several threads share
        ("scattered", 45, 1, "f8", "c16"),
        ("scattered", 201, 2, "f8", "f8"),
        ("hub", 400, 2, "f8", "c16"),  # whose row is too long for the fused kernel
    ],
)
def test_each_form_of_pattern(client, form, size, columns, values, vector):
    rng = np.random.default_rng(size)
    A, b, g = ring(size, [0, 1, -1, 7], rng), draw(rng, size, columns), draw(rng, size, columns)
    if form == "scattered":
        A = A[rng.permutation(size)]
    elif form == "hub":
        A = A + sp.csr_array(np.outer(np.eye(size)[3], np.ones(size) / size))
    A, b, g = (
        (x if np.dtype(dtype).kind == "c" else x.real).astype(dtype)
        for x, dtype in [(A / 8, values), (b, vector), (g, vector)]
    )

    def gradients(exponential, t, A, b, g):
        y = exponential(t * A, b)
        dt, dA, db = ag.grad(y, [t, A, b], g)
        return y, dt, dA.values(), db

    run, reference = (client.function(partial(gradients, f)) for f in (ag.expm_multiply, by_series))
    for t in np.array([0.01, 5], A.real.dtype):  # one substep, and several
        wide = [x.astype(np.promote_types(x.dtype, "f8")) for x in (t, A, b, g)]
        for ours, right in zip(run(t, A, b, g), reference(*wide), strict=True):
            assert abs(ours - right).max() < 1e3 * np.finfo(t.dtype).eps * abs(right).max()


def test_the_jacobian_and_the_hessian(client):
    rng = np.random.default_rng(2)
    A, u, b = ag.tensor(ring(20, [1, -1], rng).real), ag.tensor([0.2, 0.3]), ag.tensor(np.ones(20))

    def derivatives(exponential):
        y = exponential(u[0] * A + u[1] * A.T, b)
        by_u, by_b = ag.jacobian(y, u), ag.jacobian(y, b)
        return by_u.to_dense(), by_b.to_dense(), ag.jacobian(ag.grad(y @ y, u), u).to_dense()

    found = client.run(*derivatives(ag.expm_multiply), *derivatives(by_series))
    for ours, right in zip(found[:3], found[3:], strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-11, atol=1e-13)


def test_islands_stay_apart_in_the_jacobian(client):
    A, b = sp.kron(sp.eye_array(50), [[0.0, 1], [0, 0]], "csr"), ag.tensor(np.ones(100))
    found = client.run(ag.jacobian(ag.expm_multiply(A, b), b))
    assert found.nnz <= 200
    np.testing.assert_allclose(found.toarray(), np.eye(100) + A, atol=1e-15)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("place", [(0, 1), (1, 1)])
def test_a_matrix_that_is_not_finite(client, value, place):
    A = np.eye(2) * (1 + 1j)
    A[place] = value
    with pytest.raises(ag.SolveError, match="NaN or infinity"):
        client.run(ag.expm_multiply(sp.csr_array(A), np.ones(2)))

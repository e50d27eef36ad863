"""Eigenpairs against LAPACK's."""

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag

from .problems import (
    LARGE,
    SMALL,
    assert_close,
    banded,
    line,
    mass,
    normal,
    reference,
    with_spectrum,
)


def assert_pairs(client, A, k, hermitian, vectors=True, tolerance=1e-8, **options):
    values, V = client.run(*(ag.eigsh if hermitian else ag.eigs)(A, k, **options))
    wanted, columns = reference(A, k, hermitian=hermitian, **options)
    assert_close(values, wanted, tolerance)
    if vectors:
        assert_close(V, columns, 100 * tolerance)
    else:
        weighted = options.get("M", sp.eye_array(len(V))) @ V
        assert abs(A @ V - weighted * values).max() <= 1e-9 * abs(A).max()
        assert np.linalg.svd(V)[1][-1] > 0.05


@pytest.mark.parametrize("seed", range(24))
def test_random_problems(client, seed):
    rng = np.random.default_rng(seed)
    hermitian, side = seed % 2 == 0, [SMALL, LARGE, LARGE][seed % 3]
    dtype, norm = [float, complex][seed // 2 % 2], 10 ** rng.uniform(-8, 4)
    A = norm * banded(rng, side, dtype, "hermitian" if hermitian else "general")
    options = {"M": mass(rng, side, dtype)} if rng.random() < 0.5 else {}
    if rng.random() < 0.5:
        options["sigma"] = norm * (0.3 if hermitian or rng.random() < 0.5 else 0.3 + 0.2j)
    else:
        general = ["LM", "SM", "LR", "SR", *(["LI", "SI"] if dtype is complex else [])]
        options["which"] = str(rng.choice(["LM", "SM", "LA", "SA", "BE"] if hermitian else general))
    assert_pairs(client, A, int(rng.integers(1, 6)), hermitian, **options)


@pytest.mark.parametrize("hermitian", [True, False])
@pytest.mark.parametrize("options", [{"which": "LM"}, {"sigma": 1.1}])
@pytest.mark.parametrize("gap", [0, 1e-13, 1e-9, 1e-5])
def test_no_copy_is_missed(client, hermitian, options, gap):
    rng = np.random.default_rng(0)
    values = np.concatenate([1 + gap * np.arange(5), [0.9] * 3, np.linspace(0, 0.8, LARGE - 8)])
    A, _ = with_spectrum(rng, values, float if hermitian else complex, 0 if hermitian else 0.5)
    assert_pairs(client, A, 7, hermitian, vectors=False, **options)


@pytest.mark.parametrize("diagonal", [np.zeros(LARGE), np.ones(LARGE), np.arange(LARGE) % 3.0])
@pytest.mark.parametrize("hermitian", [True, False])
def test_matrices_with_few_distinct_values(client, diagonal, hermitian):
    A = sp.csr_array((diagonal, (np.arange(LARGE),) * 2))
    values, V = client.run(*(ag.eigsh if hermitian else ag.eigs)(A, 7))
    np.testing.assert_allclose(values, diagonal.max(), atol=1e-12)
    np.testing.assert_allclose(V.conj().T @ V, np.eye(7), atol=1e-10)


def test_the_triplets_of_a_cube(client):
    A = sp.kronsum(sp.kronsum(line(7), line(7)), line(7), format="csr")
    for options in ({"which": "SA"}, {"sigma": 0.0}):
        assert_pairs(client, A, 8, True, vectors=False, **options)


@pytest.mark.parametrize("side", [SMALL, 300])
@pytest.mark.parametrize("k", [1, 4])
def test_a_shift_that_is_an_eigenvalue(client, side, k):
    values = client.run(ag.eigsh(line(side, free=True), k, sigma=0)[0])
    np.testing.assert_allclose(values, 2 - 2 * np.cos(np.pi * np.arange(k) / side), atol=1e-13)
    A = sp.diags_array([np.arange(side) ** 1.1, np.ones(side - 1)], offsets=[0, 1])
    values = client.run(ag.eigs(A, k, sigma=1)[0])
    np.testing.assert_allclose(values, np.array([1, 0, 2, 3][:k]) ** 1.1, atol=1e-9)


@pytest.mark.parametrize("side", [SMALL, LARGE])
@pytest.mark.parametrize("solver", [ag.eigs, ag.eigsh])
def test_a_singular_mass_with_a_shift(client, side, solver):
    M = sp.diags_array(np.arange(side) % 2.0)
    wanted = 1 / np.linalg.eigvals(np.linalg.solve(line(side).toarray(), M.toarray())).real.max()
    assert_close(client.run(solver(line(side), 2, M, sigma=0)[0])[0], wanted)


def test_eigh_and_other_types(client):
    A = banded(np.random.default_rng(0), SMALL, complex, "hermitian").toarray()
    values, V = client.run(*ag.eigh(A))
    assert_close(V * values @ V.conj().T, A, 1e-13)
    assert (np.diff(values) > 0).all()
    single = client.run(*ag.eigsh(line(LARGE).astype("float32"), 2))
    assert [x.dtype for x in single] == ["float32", "float32"]
    assert_close(single[0], reference(line(LARGE), 2, hermitian=True)[0], 1e-6)
    assert client.run(ag.eigs(np.array([[0, -1], [1, 0]]), 2)[0]).tolist() == pytest.approx(
        [1j, -1j]
    )
    assert [x.shape for x in client.run(*ag.eigh(np.zeros((0, 0))))] == [(0,), (0, 0)]
    assert not client.run(ag.eigsh(sp.csr_array((LARGE, LARGE)), 2)[0]).any()


@pytest.mark.parametrize("side", [SMALL, LARGE])
def test_errors_name_their_cause(client, side):
    def refused(message, results):
        with pytest.raises(ag.SolveError, match=message):
            client.run(*results)

    A, broken = line(side), line(side)
    broken[3, 4] = np.nan
    jordan = sp.diags_array(
        [np.minimum(np.arange(side), side - 2.0), np.ones(side - 1)], offsets=[0, 1]
    )
    refused(r"A holds NaN or infinity at \(3, 4\)", ag.eigs(broken, 2))
    refused(r"M holds NaN", ag.eigs(A, 2, broken))
    refused("sigma is NaN", ag.eigs(A, 2, sigma=np.nan))
    refused("A is not Hermitian", ag.eigsh(A * (1 + 1e-6j), 2))
    refused("A is not Hermitian", ag.eigh(sp.triu(A)))
    refused("M is not Hermitian", ag.eigsh(A, 2, sp.triu(A)))
    refused("M is not positive definite", ag.eigsh(A, 2, -sp.eye_array(side)))
    refused("defective", ag.eigs(jordan, 2))
    if side == LARGE:
        refused("M is singular", ag.eigs(A, 2, line(side, free=True)))
        refused("residual reached is .* after 3 iterations", ag.eigsh(A, 2, max_iterations=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be from 1 to the 12 rows"),
        ({"k": 13}, "k must be from 1 to the 12 rows"),
        ({"which": "LR"}, "not one of"),
        ({"sigma": 1j}, "sigma must be real"),
        ({"sigma": [1, 2]}, "sigma must be one number"),
        ({"M": 1.0}, "M must be a matrix"),
        ({"M": np.eye(3)}, "M must have the shape"),
        ({"tolerance": 0}, "between 0 and 1"),
        ({"A": np.ones((2, 3))}, "square matrix"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ag.GraphError, match=message):
        ag.eigsh(**{"A": line(SMALL), **options})


@pytest.mark.parametrize(("which", "dtype"), [("SA", float), ("LA", complex), ("LM", float)])
def test_large_stencils_with_repeated_values(client, which, dtype):
    """They go through the polynomial filter, and the product by diagonals."""
    hop = line(15) - 2.1 * sp.eye_array(15)
    turn = sp.diags_array(np.exp(1j * np.arange(15)) if dtype is complex else np.ones(15))
    A = sp.kronsum(sp.kronsum(turn @ hop @ turn.conj(), hop), hop, format="csr")
    along = np.linalg.eigvalsh(hop.toarray())
    every = np.sort((along[:, None, None] + along[:, None] + along).ravel())
    values, V = client.run(*ag.eigsh(A, 6, which=which))
    assert_close(values, every[-6:] if which == "LA" else every[:6], 1e-12)
    assert_close(A @ V, V * values, 1e-10)
    assert_close(V.conj().T @ V, np.eye(6))


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_large_basis_of_a_matrix_that_is_far_from_normal(client, dtype):
    """Its rows lean, so the kernels that measure and straighten them all run."""
    rng, side = np.random.default_rng(0), 9001
    diagonal = np.concatenate([[3, 3, 2.5, 2], rng.uniform(-1, 1, side - 4)])
    above = [0.3 * normal(rng, (side - at,), dtype) for at in (2, 77)]
    A = sp.diags_array([diagonal, *above], offsets=[0, 2, 77], format="csr")
    for options in ({}, {"sigma": 2.9}):
        values, V = client.run(*ag.eigs(A, 4, **options))
        assert_close(values, diagonal[:4], 1e-10)
        assert_close(A @ V, V * values, 1e-10)

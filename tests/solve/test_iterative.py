"""Iterative solves."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import argand as ag
from benchmarks.solvers import systems
from benchmarks.whole_jobs.jobs import curl_curl

from .problems import assert_close, assert_solves, mesh, normal, of_kind

METHODS = ["gmres", "bicgstab", "cg", "qmr", "minres"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("preconditioner", ["auto", "jacobi", "ilu", "none", "matrix"])
def test_values_and_gradients(client, method, preconditioner):
    is_real = preconditioner in ("jacobi", "none")
    kinds = ("real", "real-symmetric") if is_real else ("complex", "hermitian")
    A = of_kind(kinds[method in ("cg", "minres")], 6)
    near = A + sp.eye_array(36) if preconditioner == "matrix" else preconditioner
    assert_solves(client, A, normal(36, 2), 1e-8, method=method, preconditioner=near)


def test_second_derivatives(client):
    def hessian(method):
        A, b = ag.tensor(of_kind("complex", 4)), ag.tensor(normal(16))
        dA, db = ag.grad(ag.sum(ag.abs(ag.solve(A, b, method)) ** 2), [A, b])
        return client.run(*ag.grad(ag.sum(ag.abs(dA) ** 2) + ag.sum(ag.real(db)), [A, b]))

    for got, wanted in zip(hessian("bicgstab"), hessian("direct"), strict=True):
        assert_close(*(x.toarray() if sp.issparse(x) else x for x in (got, wanted)), 1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_a_good_start_or_preconditioner_needs_few_steps(client, method):
    A, b = mesh(12), normal(144, dtype=float)
    right = np.linalg.solve(A.toarray(), b)
    assert_close(client.run(ag.solve(A, b, method, max_iterations=1, x0=right)), right)
    assert_close(client.run(ag.solve(A, b, method, None, 2, 3 * A)), right)


def test_incomplete_factors_are_exact_without_fill_and_survive_zero_pivots(client):
    A, b = sp.csr_array(mesh(200, axes=1) + 1j * sp.eye_array(200)), normal(200)
    assert_solves(client, A, b, method="gmres", preconditioner="ilu", max_iterations=1)
    swaps = sp.csr_array(sp.kron(mesh(3), [[0.0, 1.0], [1.0, 0.0]]))
    assert_solves(client, swaps, normal(18), 1e-8, method="gmres", preconditioner="ilu")


def test_restart(client):
    shift, b = sp.csr_array(np.roll(np.eye(40), 1, 0)), np.eye(40)[0]
    assert_close(client.run(ag.solve(shift, b, "gmres", restart=40)), np.eye(40)[-1])
    with pytest.raises(ag.SolveError, match="did not converge"):
        client.run(ag.solve(shift, b, "gmres"))


@pytest.mark.parametrize("method", ["qmr", "bicgstab", "minres"])
def test_starts_at_which_the_plain_recurrences_break_down(client, method):
    saddle = sp.csr_array(sp.block_array([[mesh(3), sp.eye_array(9)], [sp.eye_array(9), None]]))
    b = np.eye(18)[12] + 1j * np.eye(18)[13]
    assert_solves(client, saddle, b, 1e-7, method=method, preconditioner="none")


@pytest.mark.parametrize("noise", [1e-13, 1e-12, 1e-11, 1e-10, 1e-9])
def test_qmr_starts_afresh_after_a_pivot_near_zero(noise):
    A = sp.csr_array(sp.block_array([[mesh(3), sp.eye_array(9)], [sp.eye_array(9), None]]))
    solve = ag.local("cpu").function(lambda b: ag.solve(A, b, "qmr", preconditioner="none"))
    exact = spsolve(A, np.eye(18)[12] + 1j * np.eye(18)[13])
    for change in np.random.default_rng(0).standard_normal((20, 36)).view(complex):
        assert_close(A @ solve(b := exact + noise * change), b, 1e-8)


@pytest.mark.parametrize("kind", ["symmetric", "imaginary", "triangular"])
def test_qmr_starts_afresh_where_rounding_hides_a_breakdown(kind):
    K = {"symmetric": mesh(2), "imaginary": 1j * mesh(2), "triangular": sp.triu(mesh(5))}[kind]
    identity, rng = sp.eye_array(K.shape[0]), np.random.default_rng(0)
    A = sp.csr_array(sp.block_array([[K, identity], [identity, None]]), dtype=complex)
    solve = ag.local("cpu").function(lambda b: ag.solve(A, b, "qmr", preconditioner="none"))
    for _ in range(100):
        b = np.zeros(A.shape[0], complex)
        b[rng.integers(b.size, size=3)] = rng.choice([1, -1, 1j, 2], 3)
        for side in (b, spsolve(A, b)):
            assert_close(A @ solve(side), side, 1e-8)


@pytest.mark.parametrize("method", ["qmr", "bicgstab", "gmres"])
def test_incomplete_factors_serve_the_adjoint_of_unevenly_scaled_rows(client, method):
    drift = sp.diags_array([0.3, -0.3], offsets=[-1, 1], shape=(196, 196))
    scales = 10 ** np.random.default_rng(0).uniform(-2.5, 2.5, 196)
    A = sp.csr_array(sp.diags_array(scales) @ (mesh(14) + drift + 0.1j * sp.eye_array(196)))
    options = {"method": method, "preconditioner": "ilu", "max_iterations": 60, "tolerance": 1e-9}
    assert_solves(client, A, scales + 0j, 1e-5, **options)


@pytest.mark.parametrize("method", METHODS)
def test_a_few_heavy_rows_do_not_hide_the_others(client, method):
    heavy = np.where(np.arange(1600) < 40, 1e12, 0)
    x = client.run(ag.solve(mesh(40) + sp.diags_array(heavy), 1 + heavy, method))
    assert_close(x, spsolve(mesh(40) + sp.diags_array(heavy), 1 + heavy), 1e-6)
    assert round(x.max()) == 121


@pytest.mark.parametrize(("form", "steps"), [("plain", 440), ("stretched", 240)])
def test_the_default_is_no_slower_on_curl_curl_than_no_preconditioner(client, form, steps):
    """With none they take 410 and 218 steps, and with "jacobi" 470."""
    scene = curl_curl.Scene(10)
    stretched = sp.diags_array(1 / scene.mass) @ scene.matrix(scene.permittivity)
    A = sp.csr_array(systems.curl_curl(10) if form == "plain" else stretched)
    assert_close(A @ client.run(ag.solve(A, scene.source, "qmr", 1e-8, steps)), scene.source, 1e-7)


@pytest.mark.parametrize("method", ["qmr", "bicgstab"])
def test_the_default_undoes_the_weights_of_symmetric_absorbing_layers(client, method):
    scene = curl_curl.Scene(10)
    A, b = scene.matrix(scene.permittivity), scene.source
    for preconditioner in ["auto", "ilu"]:
        assert_close(A @ client.run(ag.solve(A, b, method, 1e-8, 600, preconditioner)), b, 1e-7)
    with pytest.raises(ag.SolveError, match="residual"):
        client.run(ag.solve(A, b, method, 1e-8, 1200, "none"))


def test_bicgstab_solves_curl_curl_by_default_and_sooner_with_ilu(client):
    A, b = sp.csr_array(systems.curl_curl(10)), np.random.default_rng(0).standard_normal(3000)
    for preconditioner, steps in [("auto", 4000), ("ilu", 1200)]:
        x = client.run(ag.solve(A, b, "bicgstab", 1e-8, steps, preconditioner))
        assert np.linalg.norm(A @ x - b) <= 1e-8 * np.linalg.norm(b)


@pytest.mark.parametrize(("shift", "dtype"), [(1, float), (1, complex), (1 + 1j, complex)])
def test_stencils_with_ragged_ends_and_empty_places(client, shift, dtype):
    A, b = mesh(67, shift), normal(67**2, dtype=dtype)
    A.data[::97] *= 0.5
    assert_close(A @ client.run(ag.solve(A, b, "qmr")), b, 1e-8)


def test_members_of_a_batch_fail_alone(client):
    A, b = mesh(3).toarray(), normal(9, dtype=float)
    batch = ag.to_sparse_csr(np.stack([A, np.ones((9, 9)), np.triu(A)]))
    with pytest.raises(ag.SolveError, match="did not converge for matrix 1 of the batch"):
        client.run(ag.solve(batch, b, "gmres"))
    x = ag.solve(batch, b, "gmres", errors="nan")
    found, gradient = client.run(x, ag.to_dense(ag.grad(ag.sum(x), batch)))
    assert np.isnan(found[1]).all() and not gradient[1].any()
    for at, matrix in [(0, A), (2, np.triu(A))]:
        assert_close(found[at], np.linalg.solve(matrix, b), 1e-8)
        wanted = -np.outer(np.linalg.solve(matrix.T, np.ones(9)), found[at]) * (matrix != 0)
        assert_close(gradient[at], wanted, 1e-8)
    assert np.isfinite(client.run(ag.solve(batch, b, "gmres", errors="ignore"))).all()


@pytest.mark.parametrize("method", ["gmres", "qmr"])
def test_within_vmap(client, method):
    A, b, shifts = mesh(4), normal(16), ag.tensor([1.0, 2.0, 3.0])

    def results(method):
        x = ag.vmap(lambda w: ag.solve(A + 1j * w * sp.eye_array(16), b, method))(shifts)
        return client.run(x, ag.grad(ag.sum(ag.abs(x)), shifts))

    for got, wanted in zip(results(method), results("direct"), strict=True):
        assert_close(got, wanted, 1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_the_tolerance_holds_at_any_scale_and_for_each_member(client, method):
    A = mesh(5, 0.5).toarray()
    batch = ag.to_sparse_csr(np.stack([A, 3 * A, A]))
    b = normal(3, 25) * np.array([[1e-200], [1e200], [0]])
    x = client.run(ag.solve(batch, b, method, tolerance=1e-7))
    assert_close(A @ x[0], b[0], 1e-6)
    assert_close(3 * A @ x[1], b[1], 1e-6)
    assert not x[2].any()


@pytest.mark.parametrize("method", METHODS)
def test_a_system_that_one_step_solves(client, method):
    x = client.run(ag.solve(sp.eye_array(40) * 2, np.eye(40)[0], method))
    assert_close(x, np.eye(40)[0] / 2)


def test_single_precision(client):
    A, b = mesh(4, 0.1, axes=3).astype("float32"), normal(64, dtype="float32")
    assert_solves(client, A, b, 1e-4, method="cg")


@pytest.mark.parametrize("method", METHODS)
def test_stopping_short_gives_the_residual(client, method):
    with pytest.raises(ag.SolveError, match=r"residual reached is \d.* after 3 iterations"):
        client.run(ag.solve(mesh(12), normal(144), method, max_iterations=3))


@pytest.mark.parametrize("method", METHODS)
def test_singular_systems(client, method):
    with pytest.raises(ag.SolveError, match="did not converge"):
        client.run(ag.solve(np.ones((3, 3)), np.arange(3.0), method, max_iterations=50))
    with pytest.raises(ag.SolveError, match="singular: row 1 is all zeros"):
        client.run(ag.solve(np.diag([1.0, 0, 1]), np.zeros(3), method))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gmers"}, "did you mean 'gmres'"),
        ({"method": "cg", "preconditioner": "amg"}, "not one of"),
        ({"method": "cg", "tolerance": 0}, "between 0 and 1"),
        ({"method": "cg", "tolerance": float("nan")}, "between 0 and 1"),
        ({"method": "cg", "max_iterations": 0}, "at least 1"),
        ({"method": "gmres", "restart": 0}, "at least 1"),
        ({"method": "cg", "x0": np.ones(3)}, "shapes"),
        ({"method": "cg", "preconditioner": np.eye(3)}, "shapes"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ag.GraphError, match=message):
        ag.solve(mesh(2), np.ones(4), **options)

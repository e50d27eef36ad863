"""gmres, bicgstab and cg."""

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag

from .problems import assert_close, assert_solves, mesh, normal, of_kind

METHODS = ["gmres", "bicgstab", "cg"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("preconditioner", ["jacobi", "ilu", "none"])
@pytest.mark.parametrize("kinds", [("real", "real-symmetric"), ("complex", "hermitian")])
def test_values_and_gradients(client, method, preconditioner, kinds):
    A = of_kind(kinds[method == "cg"], 6)
    assert_solves(client, A, normal(36, 2), 1e-8, method=method, preconditioner=preconditioner)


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
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ag.GraphError, match=message):
        ag.solve(mesh(2), np.ones(4), **options)

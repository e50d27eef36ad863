"""Where eigenvalues coincide, each derivative is right or an error."""

import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import argand as ag

from .problems import (
    LARGE,
    SMALL,
    assert_close,
    assert_derivatives,
    normal,
    reference,
    with_spectrum,
)


def repeated(side, dtype, skew=0.0, gap=0.0, norm=1.0):
    """With the values 3 + gap, 3 and 2 above the rest, and two changes that split the pair."""
    rng = np.random.default_rng(0)
    A, _ = with_spectrum(rng, [3 + gap, 3, 2, *np.linspace(0, 1, side - 3)], dtype, skew)
    changes = [x if skew else x + x.conj().T for x in normal(rng, (2, side, side), dtype) / side]
    return lambda t: norm * (A + t[0] * changes[0] + t[1] * changes[1])


def check_symmetric_function(client, side, dtype, skew, gap, norm, order):
    matrix, solver = repeated(side, dtype, skew, gap, norm), ag.eigs if skew else ag.eigsh
    assert_derivatives(
        client,
        lambda t: ag.real(ag.sum((solver(matrix(t), 3)[0] / norm) ** 3)),
        lambda t: np.real(np.sum((reference(matrix(t), 3)[0] / norm) ** 3)),
        2,
        order,
        step=3e-3,
    )


def refused(client, message, *results):
    with pytest.raises(ag.SolveError, match=message):
        client.run(*results)


@pytest.mark.parametrize(
    ("side", "skew", "gap"),
    [
        *itertools.product([SMALL], [0, 0.5], [0, 1e-11, 1e-7]),
        *[(LARGE, 0, 0), (LARGE, 0, 1e-7), (LARGE, 0.5, 0)],
    ],
)
def test_a_symmetric_function_of_the_values(client, side, skew, gap):
    norm = 10 ** np.random.default_rng([side, int(gap * 1e11)]).uniform(-8, 4)
    check_symmetric_function(client, side, complex, skew, gap, norm, 2)


def test_each_kind_on_every_client(anywhere):
    check_symmetric_function(anywhere, LARGE, complex, 0.5, 1e-7, 1e-8, 1)
    check_symmetric_function(anywhere, SMALL, float, 0, 0, 1e4, 2)
    t = ag.tensor(np.zeros(2))
    refused(anywhere, "come apart", ag.grad(ag.eigsh(repeated(LARGE, float)(t), 1)[0][0], t))


@pytest.mark.parametrize(("side", "dtype"), [(SMALL, complex), (LARGE, float)])
def test_values_that_are_worked_out_again(client, side, dtype):
    matrix, c = repeated(side, dtype), np.cos(np.arange(side))

    def quotients(t):
        V = ag.eigsh(A := matrix(t), 2)[1]
        return ag.real(ag.sum(V.conj() * (A @ V), 0)), V

    assert_derivatives(
        client,
        lambda t: ag.sum(quotients(t)[0] ** 3),
        lambda t: np.sum(reference(matrix(t), 2, hermitian=True)[0] ** 3),
        2,
        1,
        step=3e-3,
    )
    values, V = quotients(t := ag.tensor(np.zeros(2)))
    refused(client, "work them out again", ag.grad(ag.sum(values * abs(c @ V) ** 2), t))


@pytest.mark.parametrize("side", [SMALL, LARGE])
def test_a_projector(client, side):
    matrix, c = repeated(side, float), np.cos(np.arange(side))
    assert_derivatives(
        client,
        lambda t: ag.sum((c @ ag.eigsh(matrix(t), 2)[1]) ** 2),
        lambda t: np.sum((c @ reference(matrix(t), 2, hermitian=True)[1]) ** 2),
        2,
        step=3e-3,
    )


def test_a_function_of_the_matrix(client):
    matrix, C = repeated(SMALL, complex), normal(np.random.default_rng(1), (SMALL, SMALL), complex)

    def loss(t, share_of_one=0.0):
        values, V = ag.eigh(matrix(t))
        return ag.real(ag.sum(C * ((V * ag.exp(values)) @ V.conj().T))) + share_of_one * values[-1]

    assert_derivatives(client, loss, lambda t: np.sum(C * scipy.linalg.expm(matrix(t))).real, 2, 1)
    t = ag.tensor(np.zeros(2))
    assert_close(*client.run(ag.jvp(loss(t), t, np.ones(2)), ag.sum(ag.grad(loss(t), t))))
    refused(client, "only a first derivative", ag.grad(ag.grad(loss(t), t)[0], t))
    refused(client, "come apart", ag.grad(loss(t, 1.0), t))


@pytest.mark.parametrize("gap", [0, 3e-11])
def test_a_loss_that_has_brought_two_values_together(client, gap):
    t = ag.tensor(np.zeros(2))
    values = ag.eigh(repeated(SMALL, float, gap=gap)(t))[0]
    assert abs(client.run(ag.grad((values[-1] - values[-2]) ** 2, t))).max() <= 10 * gap


@pytest.mark.parametrize(("side", "skew"), [(SMALL, 0), (SMALL, 0.5), (LARGE, 0), (LARGE, 0.5)])
@pytest.mark.parametrize("k", [1, 2])
def test_one_of_the_values_has_a_gradient_only_if_they_stay_equal(client, side, skew, k):
    matrix, solver = repeated(side, float, skew), ag.eigs if skew else ag.eigsh
    t, scale = ag.tensor(np.zeros(2)), ag.tensor(1.0)
    value = ag.real(solver(scale**2 * matrix(t), k)[0][0])
    assert_close(client.run(slope := ag.grad(value, scale)), np.array(6.0))
    refused(client, "come apart", ag.grad(value, t))
    if side == SMALL and not skew:
        refused(client, "only a first derivative", ag.grad(slope, scale))


@pytest.mark.parametrize("side", [SMALL, LARGE])
@pytest.mark.parametrize("solver", [ag.eigs, ag.eigsh])
def test_a_third_copy_that_k_leaves_out(client, side, solver):
    """Only that one can move, and the loss treats the other two alike."""
    t, moves = ag.tensor(0.0), np.arange(side) == 2
    diagonal = np.concatenate([[3.0] * 3, np.linspace(0, 1, side - 3)]) + t * moves
    refused(client, "raise k", ag.grad(ag.real(ag.sum(solver(ag.diag(diagonal), 2)[0])), t))


def test_copies_that_a_mass_can_part(client):
    masses = ag.tensor(np.ones(LARGE))
    A = sp.diags_array(np.minimum(np.arange(LARGE), LARGE - 2.0))
    refused(client, "come apart", ag.grad(ag.eigsh(A, 1, ag.diag(masses))[0][0], masses))


def test_forward_mode(client):
    t = ag.tensor(np.zeros(2))
    values, direction = ag.eigh(repeated(SMALL, float)(t))[0], np.array([1.0, 0.5])
    refused(client, "come apart", ag.jvp(values, t, direction))
    refused(client, "come apart", ag.jacobian(values, t))
    slopes = ag.grad(ag.sum(values**3), t)
    assert_close(*client.run(ag.jvp(slopes, t, direction), ag.grad(slopes, t, direction)))


def test_within_vmap(client):
    matrix, t = repeated(SMALL, float), ag.tensor(np.array([[0.1, 0.2], [0, 0]]))
    values = ag.vmap(lambda x: ag.eigh(matrix(x))[0])(t)
    traces = [np.trace(matrix(x) - matrix([0, 0])) for x in np.eye(2)]
    assert_close(client.run(ag.grad(ag.sum(values), t)), np.array([traces] * 2))
    refused(client, "come apart", ag.grad(ag.sum(values[:, -1]), t))
    refused(client, "come apart", ag.jvp(values, t, np.ones((2, 2))))


@pytest.mark.parametrize(("side", "k"), [(SMALL, 1), (LARGE, 1), (LARGE, 3)])
def test_a_loss_of_one_of_the_vectors(client, side, k):
    t = ag.tensor(np.zeros(2))
    V = ag.eigsh(repeated(side, float)(t), k)[1]
    refused(client, "coincide", ag.grad(V[0, -1] ** 2, t))


def test_losses_that_a_special_basis_would_hide(client):
    A = ag.tensor(np.diag([1.0, 1.0, 2.0]))
    v = ag.eigh(A)[1][:, 0]
    refused(client, "coincide", ag.grad(v[0] ** 2, A))
    refused(client, "coincide", ag.grad(v @ A @ v, A))


def test_outer_products_beyond_a_bridge(local):
    torch = pytest.importorskip("torch")
    from argand.torch import wrap

    def parts(A):
        values, V = ag.eigh(A)
        return values, ag.einsum("ik,jk->ijk", V, V)

    A, wrapped = torch.tensor(np.diag([1.0, 1, 3]), requires_grad=True), wrap(local.function(parts))
    C = torch.tensor([[0.0, 1, 1], [1, 0, 0], [1, 0, 0]], dtype=A.dtype)
    values, products = wrapped(A)
    with pytest.raises(ag.SolveError, match="wrapped function"):
        torch.autograd.grad((C * (products @ values.exp())).sum(), A)
    values, products = wrapped(A)
    [gradient] = torch.autograd.grad(values[:2].sum() + (C * products[..., :2].sum(-1)).sum(), A)
    assert_close(gradient.numpy(), np.array([[1, 0, -0.5], [0, 1, 0], [-0.5, 0, 0]]))
    with pytest.raises(ag.SolveError, match="coincide"):
        torch.func.jvp(wrapped, (A.detach(),), (C,))


def test_a_chain_of_problems_whose_values_coincide(client):
    """As in a self-consistent field. The tests for each must not multiply."""
    ring, well = np.roll(np.eye(6), 1, 0) + np.roll(np.eye(6), -1, 0), np.eye(6)[0]

    def density(potential):
        values, V = ag.eigh(ring + ag.diag(potential))
        return (V * V) @ ag.exp(-values) / 4

    def plain(potential):
        return scipy.linalg.expm(-ring - np.diag(potential)).diagonal() / 4

    def loss(step):
        return lambda t: step(step(step(step(t[0] * well))))[0]

    assert_derivatives(client, loss(density), loss(plain), 1, 1)

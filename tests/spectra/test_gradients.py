"""First and second derivatives of eigenpairs, against differences of LAPACK's."""

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag
from argand.engine.transforms.spectra import deflated, finding

from .problems import (
    LARGE,
    SMALL,
    assert_close,
    assert_derivatives,
    banded,
    line,
    mass,
    normal,
    reference,
)


def check(client, seed, side, dtype, kind, has_mass, order, norm=1.0, k=3, **options):
    rng, hermitian = np.random.default_rng(seed), kind == "hermitian"
    A, dA, dM = (banded(rng, side, dtype, kind) for _ in range(3))
    M, weights, C = (
        mass(rng, side, dtype, kind),
        normal(rng, (k,), complex),
        normal(rng, (side, k), complex),
    )
    dM = 0.1 * dM if has_mass else banded(rng, side, dtype, kind)

    def pencil(t):
        if has_mass:
            return {"A": norm * (A + t[0] * dA), "M": M + t[1] * dM, "k": k, **options}
        return {"A": norm * (A + t[0] * dA + t[1] * dM), "k": k, **options}

    def loss(values, V):
        return np.real(
            np.sum(weights * (values / norm) ** 2) + np.sum(C * V) + np.sum(C * V * V.conj())
        )

    assert_derivatives(
        client,
        lambda t: loss(*(ag.eigsh if hermitian else ag.eigs)(**pencil(t))),
        lambda t: loss(*reference(hermitian=hermitian, **pencil(t))),
        2,
        order,
        tolerance=1e-4,
    )


@pytest.mark.parametrize(
    ("side", "dtype", "kind", "has_mass", "options"),
    [
        (SMALL, complex, "hermitian", True, {"norm": 1e4}),
        (SMALL, float, "general", True, {"norm": 1e-8}),
        (LARGE, complex, "hermitian", False, {"which": "SA", "norm": 1e-8}),
        (LARGE, float, "hermitian", True, {"sigma": 0.3}),
        (LARGE, complex, "general", True, {"sigma": 3e3, "norm": 1e4}),
    ],
)
def test_second_derivatives(client, side, dtype, kind, has_mass, options):
    check(client, 1, side, dtype, kind, has_mass, 2, **options)


@pytest.mark.parametrize(
    ("dtype", "kind", "has_mass", "options"),
    [
        (float, "general", False, {"which": "LR"}),
        (complex, "general", True, {"k": 1}),
        (complex, "symmetric", True, {"sigma": 0.5j}),
        (complex, "hermitian", True, {"which": "BE"}),
    ],
)
def test_gradients(client, dtype, kind, has_mass, options):
    check(client, 2, LARGE, dtype, kind, has_mass, 1, **options)


@pytest.mark.parametrize("kind", ["hermitian", "symmetric"])
def test_values_alone_need_no_further_solve(local, monkeypatch, kind):
    searches, find = [], finding.search
    monkeypatch.setattr(finding, "search", lambda *args: searches.append(1) or find(*args))
    monkeypatch.delattr(deflated, "iterate")
    given = banded(np.random.default_rng(0), LARGE, complex, kind)
    A = ag.tensor(given)
    values, V = (ag.eigsh if kind == "hermitian" else ag.eigs)(A, 2, sigma=0.1)
    gradient, V = local.run(ag.grad(ag.real(values[0]), A), V)
    v = V[:, 0]
    left = v if kind == "hermitian" else (v / (v @ v)).conj()
    assert_close(gradient.toarray(), np.outer(left, v.conj()) * (given.toarray() != 0))
    assert len(searches) == 1


def test_a_defective_value_has_no_gradient(client):
    A = ag.tensor(np.array([[2.0, 1, 0], [0, 2, 0], [0, 0, 1]]))
    with pytest.raises(ag.SolveError, match="defective"):
        client.run(ag.grad(ag.real(ag.eigs(A, 1)[0][0]), A))


@pytest.mark.parametrize("side", [SMALL, LARGE])
def test_within_vmap_and_scan(client, side):
    well, depths = sp.diags_array(np.linspace(-1, 1, side) ** 2), ag.tensor([1.0, 2.0, 3.0])

    def lowest(depth):
        return ag.eigsh(line(side) + depth * well, 1, sigma=0.01 * depth)[0][0]

    pairs = [reference(line(side) + x * well, 1, which="SA", hermitian=True) for x in (1, 2, 3)]
    for values in (
        ag.vmap(lowest)(depths),
        ag.scan(lambda _, x: (None, lowest(x)), None, depths)[1],
    ):
        got, slopes = client.run(values, ag.grad(ag.sum(values), depths))
        assert_close(got, np.ravel([value for value, _ in pairs]))
        assert_close(slopes, np.ravel([v.T @ well @ v for _, v in pairs]))

"""Jacobians and tangents: their values, their patterns, their cost and their own derivatives."""

import httpx
import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag
from argand.engine.transforms import loops

from ..loops import unrolled

RNG = np.random.default_rng(0)
N = 6
A = sp.diags_array(
    [RNG.random(N - 1), 3 + RNG.random(N), 1j * RNG.random(N - 1)], offsets=[-1, 0, 1]
).tocsr()
B = sp.block_diag([A[:3, :3], A[3:, 3:]], format="csr")
LINKS = np.array([[0, 1], [1, 4], [4, 4], [5, 2]])


def counted(x):
    def body(state):
        return state[0] + 1, 0.5 * ag.sin(state[1]) + 0.1 * (A @ state[1])

    return ag.while_loop(lambda state: state[0] < 2, body, (0, x))[1]


FUNCTIONS = {
    "power": lambda x: x * ag.conj(A @ x),
    "real": lambda x: ag.abs(x[1:] * x[:-1] + 1j),
    "wide": lambda x: (x * ag.exp(1j * ag.real(x)) / ag.norm(x))[:2],
    "wide and real": lambda x: ag.imag(A @ (x * x))[::3],
    "tall": lambda x: ag.outer(x, ag.conj(x[:2])),
    "solve": lambda x: ag.solve(B + ag.diag(x), ag.conj(x)),
    "wide solve": lambda x: ag.solve(A + ag.diag(x), x)[:2],
    "scan": lambda x: ag.scan(lambda c, u: (ag.sin(c) * u + ag.roll(c, 1), c[0]), x[:3], x[3:])[1],
    "reversed": lambda x: ag.scan(lambda c, u: (c * u, c), x[0], x, reverse=True)[1][:4],
    "indexed scan": lambda x: ag.scan(lambda c, at: (c * x[at], c), x[0], LINKS[:, 1])[1],
    "while": counted,
    "vmap": lambda x: ag.vmap(lambda u: ag.abs(u) * ag.sum(u) * x[0])(x.reshape(3, 2)),
    "indexed vmap": lambda x: ag.vmap(lambda at: x[at[0]] * ag.conj(x[at[1]]))(LINKS),
    "hessian": lambda x: ag.grad(ag.sum(ag.abs(x * (A @ x)) ** 2), x),
    "hessian of a loop": lambda x: ag.grad(ag.sum(ag.abs(counted(x)) ** 2), x),
    "lines": lambda x: ag.fft(ag.cumsum(x.reshape(3, 2) ** 2, axis=1), axis=1),
}


def point(dtype, seed=1):
    rng = np.random.default_rng(seed)
    return rng.random(N) + (1j * rng.random(N) if dtype is complex else 0)


def by_differences(client, fn, x, step=1e-6):
    """∂/∂z and ∂/∂z̄."""

    run = client.function(fn)

    def along(unit):
        moved = [[run(x + h * unit * e) for e in np.eye(N)] for h in (step, -step)]
        return np.subtract(*moved).reshape(N, -1).T / (2 * step)

    if x.dtype.kind != "c":
        return along(1), along(1)
    return (along(1) - 1j * along(1j)) / 2, (along(1) + 1j * along(1j)) / 2


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values(client, name, dtype):
    x, t = ag.tensor(point(dtype)), point(dtype, 2)
    out = FUNCTIONS[name](x)
    plain, barred, change = client.run(
        ag.jacobian(out, x), out.jacobian(x, True), ag.jvp(out, x, t)
    )
    expected = by_differences(client, FUNCTIONS[name], point(dtype))
    for found, right in zip((plain, barred), expected, strict=True):
        assert found.format == "csr" and found.has_canonical_format
        np.testing.assert_allclose(found.toarray(), right, atol=1e-7 * (1 + abs(right).max()))
    product = plain @ t + (barred @ t.conj() if dtype is complex else 0)
    np.testing.assert_allclose(change.ravel(), product, atol=1e-11 * abs(product).max())


@pytest.mark.parametrize("name", ["wide", "solve", "indexed vmap"])
def test_a_jacobian_has_the_derivatives_of_the_tangents(client, name):
    x, t = ag.tensor(point(complex)), ag.tensor(point(complex, 2))
    out = FUNCTIONS[name](x)
    product = ag.jacobian(out, x) @ t + ag.jacobian(out, x, conjugate=True) @ ag.conj(t)
    found = client.run(unrolled.with_derivatives(product, [x]))
    expected = client.run(unrolled.with_derivatives(ag.jvp(out, x, t).ravel(), [x]))
    unrolled.assert_same(found, expected)


def test_patterns_are_those_of_the_structure(client):
    def pattern(fn, conjugate=False):
        x = ag.tensor(point(complex) * 0)
        J = client.run(ag.jacobian(fn(x), x, conjugate))
        return sorted(zip(*J.tocoo().coords, strict=True))

    def of(matrix):
        return sorted(zip(*sp.coo_array(matrix).coords, strict=True))

    assert pattern(FUNCTIONS["power"]) == of(np.eye(N))
    assert pattern(FUNCTIONS["power"], conjugate=True) == of(A)
    assert pattern(lambda x: A @ ag.exp(x), conjugate=True) == []
    assert pattern(lambda x: x.at[[4, 2]].set(x[:2])) == of(np.eye(N)[[0, 1, 1, 3, 0, 5]])
    assert pattern(lambda x: ag.zeros_like(x)[:2].at[[1]].set(x[3:4])) == [(1, 3)]
    assert pattern(lambda x: ag.solve(B, x)) == of(np.kron(np.eye(2), np.ones((3, 3))))
    assert pattern(lambda x: ag.scan(lambda c, _: (A @ c, None), x, length=2)[0]) == of(A @ A)
    assert pattern(lambda x: ag.vmap(lambda u: u * x[0])(x)) == of(np.eye(N) + np.eye(N)[0])


@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_loop_with_checkpoints(client, monkeypatch, reverse):
    monkeypatch.setattr(loops, "HISTORY_BYTES", 256)
    x, t = ag.tensor(RNG.random(140)), RNG.random(140)
    _, ys = ag.scan(lambda c, u: (ag.sin(c[::-1]) + u, c[0] * u), x[:2], x, reverse=reverse)
    for out in (ys, ys[::9], ag.grad(ag.sum(ys**2), x)):
        J, change = client.run(ag.jacobian(out, x), ag.jvp(out, x, t))
        np.testing.assert_allclose(J @ t, change, rtol=1e-9)


def star(n):
    spokes = sp.coo_array((np.ones(n), (np.zeros(n, int), np.arange(n))), (n, n))
    return (spokes + spokes.T + sp.eye_array(n)).tocsr()


MANY = 30_000
LARGE = {
    "hub": (lambda x: x * (star(MANY) @ x), 3),
    "one dense row": (lambda x: ag.concat([x[1:] * x[:-1], (x / ag.sum(x))[:1]]), 3),
    "hessian": (lambda x: ag.grad(ag.sum((x[1:] - x[:-1] ** 2) ** 2), x), 3),
    "stencil": (lambda x: ag.scan(lambda c, _: (c * ag.roll(c, 1), None), x, length=3)[0], 4),
    "map": (lambda x: ag.scan(lambda _, u: (None, u * u), None, x)[1], 1),
    "elements": (lambda x: ag.vmap(lambda at: x[at] * x[0])(np.arange(MANY)[::-1]), 2),
}


@pytest.mark.parametrize("name", LARGE)
def test_the_cost_follows_the_pattern(client, name):
    fn, per_row = LARGE[name]
    x, t = ag.tensor(1 + RNG.random(MANY)), RNG.random(MANY)
    J, change = client.run(ag.jacobian(fn(x), x), ag.jvp(fn(x), x, t))
    assert J.nnz <= per_row * MANY
    np.testing.assert_allclose(J @ t, change, atol=1e-9)


def test_dense_layers_take_one_pass_for_each_column(client):
    first, second = RNG.normal(size=(2, 300, 300))
    x = ag.tensor(RNG.normal(size=300))
    J = client.run(ag.jacobian(second @ (first @ x), x))
    np.testing.assert_allclose(J.toarray(), second @ first, atol=1e-10)


def test_other_indices_give_another_pattern(client):
    picked = client.function(lambda x, at: ag.jacobian(x[at] ** 2, x))
    for at in ([0, 2], [1, 1]):
        found = picked(np.arange(1.0, 4), np.array(at))
        np.testing.assert_array_equal(found.toarray(), np.diag([2.0, 4, 6])[at])
        assert found.nnz == 2


def test_what_is_not_selected_has_no_derivative(client):
    x = ag.tensor([-1.0, 0, 4])
    out = ag.where(x > 0, ag.sqrt(x), 0)
    J, change = client.run(ag.jacobian(out, x), ag.jvp(out, x, 1))
    assert J.diagonal().tolist() == change.tolist() == [0, 0, 0.25]


def test_nests(client):
    x, y = ag.tensor([1.0, 2]), ag.tensor(3.0)
    outs = {"product": x * y, "square": y * y}
    changes, blocks = client.run(ag.jvp(outs, [x, y], [[1, 0], 2]), ag.jacobian(outs, (x, y)))
    assert (changes["product"].tolist(), changes["square"]) == ([5, 4], 12)
    assert [block.toarray().tolist() for block in blocks["square"]] == [[[0, 0]], [[6]]]


def test_mistakes_are_named():
    x = ag.tensor([1.0, 2])
    for call, message in [
        (
            lambda: ag.jacobian(x * x, ag.tensor([1.0, 2])),
            "jacobian: out was not computed from wrt",
        ),
        (lambda: ag.jacobian(x, np.ones(2)), "takes tensors of the graph"),
        (lambda: ag.jvp(x > 0, x, x), "out is bool"),
        (lambda: ag.jvp(x, x, [1j, 0]), "tangent can't be complex128"),
        (lambda: ag.jvp(x, x, np.ones(3)), "must be equal"),
        (lambda: ag.jvp(x, [x, x], [x]), "tangent must be arranged as"),
    ]:
        with pytest.raises(ag.GraphError, match=message):
            call()


@pytest.mark.parametrize(("op", "args"), [("jvp", ["y", "z", "z"]), ("jacobian", ["y", "z"])])
def test_a_raw_request_must_use_its_wrt(server, op, args):
    def post(**attrs):
        x = {"format": "dense", "dtype": "float64", "shape": [2], "values": [1, 2]}
        nodes = [
            {"id": "y", "op": "sin", "args": ["x"]},
            {"id": "dy", "op": op, "args": args, "attrs": attrs},
        ]
        request = {"inputs": {"x": x, "z": x}, "nodes": nodes, "outputs": ["dy"]}
        return httpx.post(f"{server.url}/v1/run", json=request, trust_env=False)

    assert f"{op}: out was not computed from wrt" in post().text
    assert not any(post(allow_unused=True).json()["outputs"]["dy"]["values"])
    x, z = ag.tensor(1.0), ag.tensor(2.0)
    with ag.connect(server.url) as client:
        assert client.run(ag.jvp([2 * x, 3 * z], [x, z], [1.0, 1.0])) == (2, 3)

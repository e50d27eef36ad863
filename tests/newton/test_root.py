"""Roots: what is found, what fails, and how."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp

import argand as ag
from argand.engine.solvers.direct import Factor


def chain(n, admittance=1 / (0.01 + 0.05j)):
    """A line of buses, fed at 1 per unit from before the first: its matrix, and the feed."""
    Y = sp.diags_array([-1, 2, -1], offsets=[-1, 0, 1], shape=(n, n), dtype=complex).tolil()
    Y[-1, -1] = 1
    return Y.tocsr() * admittance, -admittance * np.eye(1, n)[0]


def flow(Y, feed, S, **options):
    return ag.root(lambda V: V * ag.conj(Y @ V + feed) - S, np.ones(len(feed), complex), **options)


@pytest.mark.parametrize("admittance", [1 / (0.01 + 0.05j), -20j])
def test_power_flow(client, admittance):
    (Y, feed), S = chain(5, admittance), np.full(5, -0.1 - 0.03j)
    V = client.run(flow(Y, feed, S))
    assert abs(V * np.conj(Y @ V + feed) - S).max() <= 1e-10
    assert 0.9 < abs(V).min() < 0.99


HARD = {
    "overshoot": (lambda x: ag.atan(x), 30.0, 0),
    "overflow": (lambda x: ag.exp(x) - 2, -12.0, np.log(2)),
    "outside the domain": (lambda x: ag.log(x), 50.0, 1),
    "badly scaled": (lambda x: ag.stack([1e5 * (x[1] - x[0] ** 2), 1 - x[0]]), [-1.2, 1], [1, 1]),
    "zero diagonal": (
        lambda x: ag.stack([x[0] * x[1] + x[1] - 2, x[0] - x[1] ** 2]),
        [1.0, 0],
        None,
    ),
    "swapped": (lambda x: x[::-1] ** 3 - np.array([8, 27]), [1, 1], [3, 2]),
    "cycle": (lambda x: ag.sign(x) * abs(x) ** 0.500001, 1.0, 0),
    "as bad halfway": (lambda x: x * x - 25, 1.0, 5),
    "plateau": (ag.tanh, 10.0, 0),
    "double root": (lambda x: x * x, 1.0, None),
    "at the guess": (lambda x: x * x, 0.0, 0),
    "holomorphic": (lambda z: z**3 - 1, -1 + 1j, np.exp(2j * np.pi / 3)),
    "made complex": (lambda z: z * z - 2j, 1, 1 + 1j),
    "polar": (lambda x: x[0] * ag.exp(1j * x[1]) - 2j, [1, 1], [2, np.pi / 2]),
    "real equations": (lambda z: ag.stack([abs(z) - 5, z.real - 3]), 1 + 1j, 3 + 4j),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_equations(client, name):
    fn, guess, expected = HARD[name]
    x = client.run(ag.root(fn, guess))
    assert abs(client.run(fn(ag.tensor(x)))).max() <= 1e-10
    if expected is not None:
        np.testing.assert_allclose(x, expected, atol=1e-9)


def test_a_diode_agrees_with_scipy(client):
    def current(v, exp):
        return 1e-14 * (exp(v / 0.025) - 1) + (v - 5) / 100

    expected = scipy.optimize.brentq(current, 0, 1, (np.exp,))
    assert client.run(ag.root(lambda v: current(v, ag.exp), 0.0)) == pytest.approx(expected)


def test_nests_and_types(client):
    def fn(x):
        return x["z"] * x["r"] - 2j, [x["r"] ** 2 - 4]

    found = client.run(ag.root(fn, {"z": np.ones((1, 2), complex), "r": 1}))
    np.testing.assert_allclose(found["z"], [[1j, 1j]], atol=1e-9)
    assert found["r"].dtype == np.float64
    single = client.run(ag.root(lambda x: x * x - 2, np.ones(3, np.float32), tolerance=1e-5))
    assert single.dtype == np.float32 and single == pytest.approx(2**0.5, abs=1e-5)
    assert client.run(ag.root(lambda x: x, np.zeros(0))).shape == (0,)


def test_the_guess_gets_no_gradient(client):
    p = ag.tensor(4.0)
    x = ag.root(lambda x: x * x - p, p)
    first = ag.grad(x, p)
    assert client.run(x, first, ag.grad(first, p)) == pytest.approx((2, 1 / 4, -1 / 32))


FAILURES = {
    "no step makes progress": lambda **options: ag.root(
        lambda x: abs(x - 0.3) + x * x + 1, 2.0, **options
    ),
    "after max_steps=2 steps": lambda **options: ag.root(ag.exp, 9.0, max_steps=2, **options),
    "NaN or infinity at the guess": lambda **options: ag.root(ag.log, -1.0, **options),
}


@pytest.mark.parametrize("message", FAILURES)
def test_failures(client, message):
    with pytest.raises(ag.SolveError, match=message):
        client.run(FAILURES[message]())
    assert np.isnan(client.run(FAILURES[message](errors="nan")))


def test_failed_members_pass_back_no_second_derivative(client):
    p = ag.tensor(2.0)
    x = ag.vmap(lambda a: ag.root(lambda x: x * x - a * p, 1.0, errors="nan"))([2, -1, np.nan])
    first = ag.grad(ag.sum(x**3), p)
    assert client.run(first, ag.grad(first, p)) == pytest.approx((6, 1.5))


def test_linear_equations_are_factored_once_with_their_gradient(client, monkeypatch):
    made, launches = [], Factor.launches
    monkeypatch.setattr(Factor, "launches", lambda *args: made.append(1) or launches(*args))
    (Y, _), b = chain(7), ag.tensor(np.ones(7, complex))
    x = ag.root(lambda x: Y @ x - b, np.zeros(7))
    found = client.run(ag.grad(x, b, np.ones(7)))
    np.testing.assert_allclose(Y.conj().T @ found, 1)
    assert len(made) == 1


def test_a_guess_that_is_a_root_needs_no_jacobian(client):
    x = ag.root(lambda x: ag.solve(2 * sp.eye_array(2), ag.sqrt(x)), np.zeros(2))
    assert not client.run(x).any()


def test_a_singular_root_has_no_gradient(client):
    p = ag.tensor(0.0)
    with pytest.raises(ag.SolveError, match="Jacobian is singular at the root"):
        client.run(ag.grad(ag.root(lambda x: x * x - p, 0.0), p))


def test_members_fail_alone(anywhere):
    """The second has an island, and the last more load than the line can carry."""
    (Y, feed), S = chain(4), ag.tensor(np.full(4, -0.1 - 0.03j))
    cut = sp.csr_array(np.pad([[1, -1], [-1, 1]], (2, 0)) * -Y[2, 3])
    cuts, levels = np.array([0, 1, 0.5, 0, 0, 0]), np.array([1, 1, 1, 0, 3, 99])

    def case(share, level, errors="nan"):
        return flow(Y - share * ag.tensor(cut), feed, S * level, errors=errors)

    V, good = ag.vmap(case)(cuts, levels), [0, 2, 3, 4]
    found, slope = anywhere.run(V, ag.grad(ag.sum(ag.abs(V) ** 2), S))
    assert np.isnan(found[[1, 5]]).all()
    with ag.local("cpu") as local:
        alone = ag.stack([case(cuts[at], levels[at]) for at in good])
        expected = local.run(alone, ag.grad(ag.sum(ag.abs(alone) ** 2), S))
    np.testing.assert_allclose(found[good], expected[0], atol=1e-10)
    np.testing.assert_allclose(slope, expected[1], atol=1e-9)
    with pytest.raises(ag.SolveError, match="member 1 of vmap: root: "):
        anywhere.run(ag.vmap(lambda *args: case(*args, "raise"))(cuts, levels))


def test_members_may_index_their_unknowns_differently(client):
    """No one pattern would be sparse, so each member gets its own."""
    n = 3000

    def case(at):
        return ag.root(lambda x: (x - 1).at[at].add(x[at + 1]), np.zeros(n))

    np.testing.assert_allclose(client.run(ag.vmap(case)(np.array([0, 7]))), 1 - np.eye(n)[[0, 7]])


def test_a_deadline_stops_the_steps(server):
    def slow(x):
        return ag.while_loop(lambda c: c[0] > 0, lambda c: (c[0] - 1, c[1] / 2), (1e12, x), 10**13)[
            1
        ]

    endless = ag.root(lambda x: x + slow(x), 1.0)
    with ag.connect(server.url, timeout=1) as client, pytest.raises(ag.DeadlineError):
        client.run(endless)


def test_mistakes_are_named(client):
    for call, message in [
        (lambda: ag.root(lambda x: x[1:], np.ones(3)), "as many equations as there are unknowns"),
        (lambda: ag.root(lambda x: x == 1, np.ones(3)), "must give residuals"),
        (lambda: ag.root(lambda x: x, sp.eye_array(2)), "the guess must be dense"),
        (lambda: ag.root(lambda x: x, 1.0, tolerance=-1), "tolerance must be finite"),
        (lambda: ag.root(lambda x: x, 1.0, errors="ignore"), "errors must be"),
        (lambda: client.run(ag.root(lambda x: x[0] * np.ones(2), [1, 1])), "depends on unknown 1"),
    ]:
        with pytest.raises(ag.GraphError, match=message):
            call()


def test_equations_beyond_single_precision_take_few_steps(client):
    """Their rough factors are worthless: ill-conditioned, or out of range."""
    n = 20_000
    L = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")
    wave = np.sin(np.linspace(0, np.pi, n))
    b = L @ wave + 1e-9 * wave**3
    x = ag.root(lambda x: L @ x + 1e-9 * x**3 - b, np.zeros(n), 1e-14, max_steps=8)
    np.testing.assert_allclose(client.run(x), wave, atol=1e-5)
    for scale in (1e-60, 1e60):
        x = ag.root(lambda x, s=scale: s * (x**3 - 8), np.ones(3), 1e-12 * scale, max_steps=12)
        np.testing.assert_allclose(client.run(x), 2)

"""vmap agrees with the unrolled graph, in value, gradient and second derivative."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose

import argand as ag
from argand.engine.ir.tape import Tape
from argand.engine.solvers.lanes.batch import Batch
from argand.engine.transforms.batching import sizing
from tests.loops.unrolled import assert_same

SIDE = 6
ELSEWHERE = ["remote", pytest.param("emulated", marks=pytest.mark.emulated)]


def unrolled(fn, in_axes=0):
    def mapped(*args):
        axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
        pairs = list(zip(args, axes, strict=True))
        count = next(x.shape[axis] for x, axis in pairs if axis is not None)
        members = (
            fn(*[x if axis is None else ag.select(x, at, axis) for x, axis in pairs])
            for at in range(count)
        )
        return ag.stack(list(members))

    return mapped


def random(rng, *shape):
    return ag.tensor(rng.normal(size=shape) + 1j * rng.normal(size=shape))


def matrix(rng):
    A = sp.random_array((SIDE, SIDE), density=0.4, dtype=complex, rng=rng)
    return ag.tensor((A + 5 * sp.eye_array(SIDE)).tocsr())


def newton(x):
    """The square roots of 1 + |x|², after more steps for larger ones."""
    target = 1 + abs(x) ** 2
    return ag.while_loop(
        lambda y: ag.max(abs(y * y - target)) > 1e-3, lambda y: (y + target / y) / 2, target, 40
    )


def evolve(A, x, us):
    def step(x, u):
        x = ag.sin(0.02 * u * (A @ x)) + 0.5
        return x, ag.sum(x)

    last, sums = ag.scan(step, x, us)
    return last * ag.sum(sums * us)


# Each takes the vmap to use, a sparse matrix, a dense one, a vector, and the members' vectors.
PROGRAMS = {
    "sweep": lambda vmap, A, W, b, xs: vmap(lambda x: ag.solve(A + ag.diag(0.3 * x), b))(xs),
    "sides": lambda vmap, A, W, b, xs: vmap(lambda x: ag.solve(A, x * b))(xs),
    "real matrices": lambda vmap, A, W, b, xs: vmap(
        lambda x: ag.solve(ag.real(A) * (2 + ag.real(x[0]) ** 2), ag.stack([x, b], 1))
    )(xs),
    "layers": lambda vmap, A, W, b, xs: vmap(lambda x: ag.sin(0.1 * (W @ (A @ x) + b)) @ W)(xs),
    "own matrices": lambda vmap, A, W, b, xs: vmap(
        lambda x: ((A * x) @ (W * x)) @ (W.T * x) @ b * 0.01
    )(xs),
    "sparse products": lambda vmap, A, W, b, xs: vmap(lambda x: (A @ (A * x)) @ b)(xs),
    "gradients": lambda vmap, A, W, b, xs: vmap(
        lambda x, W: ag.grad(ag.norm(W @ x - b), W), (0, None)
    )(xs, W),
    "second axis": lambda vmap, A, W, b, xs: vmap(lambda x, y: x * ag.vdot(y, b), (1, 0))(xs.T, xs),
    "twice": lambda vmap, A, W, b, xs: vmap(ag.cos)(0.1 * vmap(lambda x: ag.solve(A, x))(xs)),
    "in vmap": lambda vmap, A, W, b, xs: vmap(
        lambda x: vmap(lambda w: ag.solve(A + ag.diag(0.1 * w * x), b))(W[:3])
    )(xs),
    "takes": lambda vmap, A, W, b, xs: vmap(
        lambda x, k: W[k] * x[k] * (W * x)[:, k], (0, 0)
    )(xs, ag.tensor(np.arange(len(xs)) * 5 % SIDE - 2)),
    "scan": lambda vmap, A, W, b, xs: vmap(lambda x: evolve(A, b, x) + evolve(A * x, x, b))(xs),
    "factors for a scan": lambda vmap, A, W, b, xs: vmap(
        lambda x: ag.scan(lambda y, _: (ag.solve(A + ag.diag(x / 3), 4 * y), None), b, None, 3)[0]
    )(xs),
    "while_loop": lambda vmap, A, W, b, xs: vmap(lambda x: newton(x * b) * (W @ x))(xs),
    "in scan": lambda vmap, A, W, b, xs: ag.scan(
        lambda xs, w: (vmap(lambda x: ag.sin(0.1 * (A @ x) * w))(xs), None), xs, W[:3]
    )[0],
    "in while_loop": lambda vmap, A, W, b, xs: ag.while_loop(
        lambda xs: ag.norm(xs) > 0.3, vmap(lambda x: ag.solve(A, x * (1 + 0.1 * b))), xs
    ),
    "elementwise": lambda vmap, A, W, b, xs: vmap(lambda x, w: ag.sin(x * b) * w)(xs, xs[:, 0]),
    "sums": lambda vmap, A, W, b, xs: vmap(lambda x: x * b / ag.sum(x * x.conj() + 1))(xs),
    "own products": lambda vmap, A, W, b, xs: vmap(lambda x: (A * x).conj() @ (A * x) @ A @ b)(xs),
}  # fmt: skip

# After the first, the cotangent of a member depends on the others.
LOSSES = [lambda y: ag.mean(abs(y - 0.3) ** 2), lambda y: ag.norm(y - ag.mean(y, 0) / 2)]


def derivatives(program, vmap, loss, seed, members):
    rng = np.random.default_rng(seed)
    args = [matrix(rng), random(rng, SIDE, SIDE), random(rng, SIDE), random(rng, members, SIDE)]
    y = program(vmap, *args)
    first = ag.grad(loss(y), args, allow_unused=True)
    second = ag.grad(ag.add_n([ag.sum(abs(g) ** 2) for g in first]), args, allow_unused=True)
    return [y, *(ag.to_dense(g) for g in (*first, *second))]


@pytest.fixture
def small_groups(monkeypatch):
    """So that a few members make several groups, stripes and a remainder."""
    monkeypatch.setitem(sizing.GROUP_BYTES, "cpu", 1)
    monkeypatch.setitem(sizing.GROUP_BYTES, "gpu", 1)
    monkeypatch.setattr(sizing, "STRIPE_BYTES", 1)
    monkeypatch.setattr(sizing, "MOST_STRIPES", 1)


def check(client, name):
    seed = list(PROGRAMS).index(name)
    is_nested = name.startswith("in ") or "scan" in name or name == "while_loop"
    case = LOSSES[seed % 2], seed, 3 if is_nested else 9
    actual = client.run(derivatives(PROGRAMS[name], ag.vmap, *case))
    with ag.local("cpu") as local:
        assert_same(actual, local.run(derivatives(PROGRAMS[name], unrolled, *case)))


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_agrees_with_the_unrolled_graph(client, small_groups, name):
    check(client, name)


@pytest.mark.parametrize("name", ["sweep", "while_loop", "in scan"])
@pytest.mark.parametrize("anywhere", ELSEWHERE, indirect=True)
def test_it_agrees_over_http_and_on_a_gpu(anywhere, small_groups, name):
    check(anywhere, name)


def test_members_of_an_evolution_take_different_numbers_of_steps(client):
    H, times, start = line(5), ag.tensor([0.0, 0.01, 1, 30, 4]), np.arange(5.0)
    states = ag.vmap(lambda t: ag.expm_multiply(1j * t * ag.tensor(H), start))(times)
    t, states, slopes = client.run(times, states, ag.grad(ag.sum(ag.real(states)), times))
    expected = scipy.linalg.expm(1j * t[:, None, None] * H.toarray()) @ start
    assert_allclose(states, expected, atol=1e-12)
    assert_allclose(slopes, (1j * expected @ H).real.sum(1), atol=1e-10)


@pytest.mark.parametrize(
    ("own", "other", "members", "shape"),
    [
        ("f4", "f4", 67, (9,)),
        ("f8", "c16", 3, (9, 2)),
        ("c8", "c8", 21, (9, 3)),
        ("i8", "i8", 5, (9,)),
    ],
)
def test_each_member_multiplies_by_its_own_values(client, own, other, members, shape):
    rng = np.random.default_rng(members)
    A = sp.random_array((7, 9), density=0.4, format="coo", rng=rng)
    values, xs = (rng.integers(-9, 9, (members, *each, 2)) @ [1, 1j] for each in ([A.nnz], shape))
    values, xs = ((x if "c" in t else x.real).astype(t) for x, t in ((values, own), (xs, other)))
    found = client.run(ag.vmap(lambda v, x: ag.conj(ag.with_values(A, v)) @ x)(values, xs))
    for y, v, x in zip(found, values, xs, strict=True):
        np.testing.assert_array_equal(y, sp.coo_array((v.conj(), A.coords), A.shape) @ x)


def test_arguments_and_results_may_be_nested(client):
    def fn(pair, options, scale):
        assert options["mode"] == "plain"
        return {"sum": pair[0] + pair[1] * options["w"], "rest": (None, [scale * options["w"]])}

    x, w = np.arange(6.0).reshape(2, 3), np.array([1.0, 2, 3])
    mapped = ag.vmap(fn, ((0, -1), {"w": None, "mode": None}))
    result = client.run(mapped((x, x.T), {"w": w, "mode": "plain"}, scale=2))
    assert_allclose(result["sum"], x + x * w)
    assert result["rest"][0] is None
    assert_allclose(result["rest"][1][0], [2 * w, 2 * w])


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_sparse_members_and_results(anywhere, format):
    rng = np.random.default_rng(0)
    A = sp.random_array((SIDE, SIDE), density=0.4, dtype=complex, rng=rng) + sp.eye_array(SIDE)
    scales, b = ag.tensor(rng.normal(size=5)), rng.normal(size=SIDE)
    batch = ag.vmap(lambda s: s * ag.tensor(A.asformat(format)))(scales)
    x = ag.vmap(ag.solve, (0, None))(batch, b)
    assert (batch.format, batch.shape, batch.nnz) == (format, (5, SIDE, SIDE), 5 * A.nnz)
    s, matrices, x, gradient = anywhere.run(scales, batch, x, ag.grad(ag.sum(ag.real(x)), scales))
    one = np.linalg.solve(A.toarray(), b)
    assert_allclose(matrices.toarray(), s[:, None, None] * A.toarray())
    assert_allclose(x, one / s[:, None])
    assert_allclose(gradient, -one.real.sum() / s**2)


def test_a_pattern_may_depend_on_the_member(anywhere):
    xs = ag.tensor(np.array([[1.0, 0, 2], [0, 0, 3], [0, 0, 0]]))
    sparse, sums = ag.vmap(lambda x: (y := ag.to_sparse_coo(x), ag.sum(y * y)))(xs)
    sparse, gradient = anywhere.run(sparse, ag.grad(ag.sum(sums), xs))
    assert (sparse.nnz, sparse.toarray().tolist()) == (3, [[1, 0, 2], [0, 0, 3], [0, 0, 0]])
    assert_allclose(gradient, 2 * sparse.toarray())


@pytest.mark.parametrize("members", [0, 1])
def test_no_members_or_one(client, members):
    xs, w = ag.tensor(np.ones((members, 3))), ag.tensor([1.0, 2, 3])
    y = ag.vmap(lambda x: ag.solve(ag.diag(x * w), w * w))(xs)
    y, gradient = client.run(y, ag.grad(ag.sum(y), w))
    assert_allclose(y, np.tile([1.0, 2, 3], (members, 1)))
    assert_allclose(gradient, [members] * 3)


def test_a_result_may_be_the_same_for_all(client):
    xs, w = ag.tensor(np.ones((3, 2))), ag.tensor([1.0, 2.0])
    zeros, y = ag.vmap(lambda x: (ag.grad(ag.zeros_like(x), x, 1.0), w * w))(xs)
    linear = ag.sum(ag.vmap(lambda x: x + w)(xs))
    zeros, y, gradient = client.run(zeros, y, ag.grad(ag.sum(y) + linear, w))
    assert (zeros.tolist(), y.tolist(), gradient.tolist()) == ([[0, 0]] * 3, [[1, 4]] * 3, [9, 15])


def shifted(shift, errors="raise"):
    return ag.solve(ag.diag(np.arange(1.0, 4) - shift), np.ones(3), errors=errors)


FAILURES = {
    "singular": (shifted, 0.5, 2.0, ag.SolveError),
    "NaN": (lambda b: ag.solve(sp.eye_array(3), b * np.ones(3)), 1.0, np.nan, ag.SolveError),
    "range": (lambda k: ag.tensor(np.ones(3))[k], 1, 3, ag.TensorError),
    "max_steps": (
        lambda x: ag.while_loop(lambda y: y > 1, lambda y: y / 2, x, 9), 3.0, 1e9, ag.SolveError
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", FAILURES)
def test_an_error_names_the_first_member_at_fault(anywhere, small_groups, name):
    fn, good, bad, error = FAILURES[name]
    members = np.where(np.isin(np.arange(30), [13, 27]), bad, good)
    with pytest.raises(error, match=f"member 13 of vmap: .*{name}|member 13 of vmap: indices"):
        anywhere.run(ag.vmap(fn)(members))
    with pytest.raises(error, match=r"member 1 of vmap: .*member 3 of vmap"):
        anywhere.run(ag.vmap(ag.vmap(fn))(members.reshape(3, 10)))


@pytest.mark.parametrize("name", FAILURES)
def test_one_group_names_its_member_too(anywhere, name):
    fn, good, bad, error = FAILURES[name]
    members = np.array([[good] * 3, [good, good, bad]])
    with pytest.raises(error, match="member 2 of vmap"):
        anywhere.run(ag.scan(lambda _, row: (0, ag.vmap(fn)(row)), 0, members)[1])


def test_a_scan_of_batched_solves_stays_on_the_tape(client, monkeypatch):
    monkeypatch.setattr(Tape, "call_host", lambda *_: pytest.fail("it came back to Python"))
    step = ag.vmap(lambda x: ag.solve(ag.diag(1 + x * x), x))
    last, _ = ag.scan(lambda xs, _: (step(xs), None), xs := np.arange(15.0).reshape(5, 3), None, 4)
    for _ in range(4):
        xs = xs / (1 + xs * xs)
    assert_allclose(client.run(last), xs)


def test_members_that_fail_are_nan_alone(anywhere):
    shifts, sides = ag.tensor([0.5, 2.0, 0.0, 4.0, 3.0]), np.ones((3, 2))
    x = ag.vmap(lambda shift: shifted(shift, "nan"))(shifts)
    sides[1, 0] = np.inf
    y = ag.vmap(lambda b: ag.solve(2 * sp.eye_array(2), b, errors="nan"))(sides)
    s, x, gradient, y = anywhere.run(shifts, x, ag.grad(ag.sum(x), shifts), y)
    assert_allclose(x[[0, 2, 3]], 1 / (np.arange(1.0, 4) - s[[0, 2, 3], None]))
    assert np.isnan(x[[1, 4]]).all()
    assert_allclose(gradient, np.nansum(x**2, axis=1))
    assert_allclose(y, [[0.5, 0.5], [np.nan, np.nan], [0.5, 0.5]])


def test_a_member_that_has_stopped_causes_no_error(client):
    def count_down(n):
        """One more step would solve with a matrix of zeros."""
        return ag.while_loop(
            lambda state: state[0] > 0,
            lambda state: (state[0] - 1, ag.solve(sp.eye_array(1) * state[0], state[1])),
            (n, np.ones(1)),
        )[1]

    assert_allclose(
        client.run(ag.vmap(count_down)(np.arange(5.0)))[:, 0], 1 / np.r_[1, 1, 2, 6, 24]
    )


def test_a_member_that_where_leaves_out_has_no_gradient(client):
    x = ag.tensor([4.0, 0.0, -1.0])
    roots = ag.vmap(lambda x: ag.stack([x, ag.sqrt(x)]))(x)
    loss = ag.sum(ag.where(x > 0, roots[:, 1], 0))
    assert client.run(ag.grad(loss, x)).tolist() == [0.25, 0, 0]


def line(size):
    return sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size), format="csr")


@pytest.mark.parametrize(
    "loss_of",
    [
        lambda x: ag.mean((abs(x[:, 3]) - np.arange(8)) ** 2) + ag.sum(abs(x) ** 2),
        lambda x: ag.log(ag.mean(abs(x[:, 3]) ** 4)),
        lambda x: ag.sqrt(ag.norm(x - 1j)),
        lambda x: 1 / ag.sum(ag.real(x)),
    ],
)
def test_a_sweep_and_its_gradient_factor_each_member_once(client, monkeypatch, loss_of):
    def with_derivatives(vmap):
        mass = ag.tensor(np.ones(10))
        x = vmap(lambda w: ag.solve(line(10) + ag.diag(1j * w * mass), np.ones(10)))(omegas)
        first = ag.grad(loss := loss_of(x), mass)
        return loss, first, ag.grad(ag.sum(first**2), mass)

    factored, factor, omegas = [], Batch.factor, ag.tensor(np.arange(8.0))
    expected = client.run(with_derivatives(unrolled))
    assert_same(client.run(with_derivatives(ag.vmap)), expected)
    monkeypatch.setattr(Batch, "factor", lambda *args: factored.append(1) or factor(*args))
    client.run(with_derivatives(ag.vmap)[:2])
    assert len(factored) == 1


def test_a_deadline_stops_every_core(start_server):
    endless = ag.vmap(lambda x: ag.while_loop(lambda y: y > 0, ag.sqrt, x, 10**14))
    with ag.connect(start_server(max_seconds=1, max_running=1).url) as client:
        with pytest.raises(ag.DeadlineError):
            client.run(endless(np.ones(10_000)))
        assert client.run(endless(np.zeros(10_000))).sum() == 0


def test_memory_follows_a_group(start_server):
    """The members' matrices alone would take 290 MB, and the gradients of W 1.5 GB."""
    mass, W = ag.tensor(np.ones(2000)), ag.tensor(np.full((32, 2000), 0.01))
    omegas = np.linspace(1, 2, 3000)

    def response(w):
        return W @ abs(ag.solve(line(2000) + ag.diag(1j * w * mass), np.ones(2000)))

    loss = ag.mean(ag.vmap(response)(omegas))
    with ag.connect(start_server(max_memory=80_000_000).url) as client:
        loss, by_mass, by_W = client.run(loss, *ag.grad(loss, [mass, W]))
    assert loss == pytest.approx(20 * np.log(2), rel=1e-3)
    assert by_mass.sum() == pytest.approx(-loss, rel=1e-3)
    assert by_W.sum() * 0.01 == pytest.approx(loss)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.vmap(ag.add)(np.ones(2), np.ones(3)), "equally long, but have 2 and 3"),
        (lambda: ag.vmap(ag.add, None)(np.ones(2), np.ones(2)), "at least one"),
        (lambda: ag.vmap(ag.add, (0,))(np.ones(2), np.ones(2)), r"in_axes has \(0,\)"),
        (lambda: ag.vmap(ag.add)(np.ones(2), 3.0), r"in_axes has 0 for a .*shape \(\)"),
        (lambda: ag.vmap(ag.neg, 0.5)(np.ones(2)), "in_axes has 0.5"),
        (lambda: ag.vmap(np.ones(2)), "must be a function"),
        (lambda: ag.vmap(lambda x: x if x > 0 else -x)(np.ones(2)), "where"),
        (lambda: ag.vmap(ag.sum)(sp.eye_array(3, format="csr")).numpy(), "member 1 differs"),
    ],
)
def test_mistakes_are_refused(call, message):
    with pytest.raises(ag.GraphError, match=message):
        call()

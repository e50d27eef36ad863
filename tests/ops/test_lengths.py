"""New lengths and patterns replay earlier work, and give the bits that doing it afresh would."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import argand as ag
from argand.engine.compiler.lowering import Lowering
from argand.engine.runtime.templates import Templates

from .plain import from_result

WIDE = np.random.default_rng(0).normal(size=(4, 60))


def attention(A, x, w, picks):
    scores = ag.masked_matmul(x, (x @ w).T, A)
    return ag.softmax(scores) @ x


def normalised(A, x, w, picks):
    scale = (A.sum(1).to_dense() + 1) ** -0.5
    return (scale[:, None] * A * scale).T @ x @ w


def joined(A, x, w, picks):
    both = ag.concat([x @ w, A @ x], 1)
    return ag.concat([both[:20, 1:5], both[1:, ::2]])


def messages(A, x, w, picks):
    sent = ag.tanh(x[picks] @ w)
    return x.at[picks].add(sent)


def standardised(A, x, w, picks):
    y = A @ x @ w
    return (y - y.mean(0)) / y.max(0)


MODELS = {
    "convolution": lambda A, x, w, picks: ag.log_softmax(ag.relu(A @ x @ w), axis=1),
    "complex": lambda A, x, w, picks: ag.abs((A * 1j) @ ag.exp(1j * x) @ w),
    "vector": lambda A, x, w, picks: A.T @ (x @ w[0]),
    "wide": lambda A, x, w, picks: ag.tanh(A @ (x @ w @ WIDE) @ WIDE.T @ WIDE),
    "new pattern": lambda A, x, w, picks: (A @ A + A.T) @ x @ w,
    **{f.__name__: f for f in (attention, normalised, joined, messages, standardised)},
}


def batch(nodes, seed):
    rng = np.random.default_rng(seed)
    A = sp.random_array((nodes, nodes), density=min(4 / nodes, 1), rng=rng, format="csr")
    picks = rng.integers(-nodes, nodes, size=nodes // 2 + 70)
    return A, rng.normal(size=(nodes, 4)), rng.normal(size=(4, 4)), picks


def with_gradients(model):
    def step(A, x, w, picks):
        y = model(A, x, w, picks)
        return y, *ag.grad(ag.sin(y).sum().real, [A, x, w], allow_unused=True)

    return step


def afresh(client, step, args):
    """With no recording, of a graph that nothing has run yet."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Templates, "replay", lambda *_: None)
        patch.setattr(Templates, "record", lambda *_: None)
        return client.run(*step(*map(ag.tensor, args)), ag.tensor(0.0))[:-1]


def assert_same(results, expected):
    for found, wanted in zip(map(from_result, results), map(from_result, expected), strict=True):
        assert (found.format, found.shape) == (wanted.format, wanted.shape)
        assert_array_equal(found.coords, wanted.coords)
        assert_array_equal(found.values, wanted.values, strict=True)


@pytest.fixture
def counted(monkeypatch):
    """Counts a method's calls."""

    def count(owner, name):
        calls, method = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or method(*args))
        return calls

    return count


def check_replays(client, counted, name):
    step = with_gradients(MODELS[name])
    function, batches = client.function(step), [batch(300 + 8 * at, at) for at in range(7)]
    for args in batches[:-2]:
        function(*args)
    compiles, traces = counted(Lowering, "compile"), counted(type(function), "_trace_anew")
    results = [function(*args) for args in batches[-2:]]
    assert not compiles and not traces
    assert_same(results[-1], afresh(client, step, batches[-1]))


@pytest.mark.parametrize("name", MODELS)
def test_a_new_minibatch_is_neither_traced_nor_compiled(client, counted, name):
    check_replays(client, counted, name)


# Each takes the matrix, a state with a row for each node, square weights, and some nodes' numbers.
LAYERS = [
    lambda A, x, w, picks: A @ x,
    lambda A, x, w, picks: A.H @ x + x @ w,
    lambda A, x, w, picks: ag.tanh(x @ w.T),
    lambda A, x, w, picks: x * ag.softmax(x.real, 1),
    lambda A, x, w, picks: x - x.mean(0) + x.real.max(0),
    lambda A, x, w, picks: x @ (x.T @ x) / (1 + ag.abs(x).sum()),
    lambda A, x, w, picks: ag.masked_matmul(x, x.T, A) @ x,
    lambda A, x, w, picks: (A * x[:, :1] + A.T) @ x,
    lambda A, x, w, picks: x.at[picks].add(ag.sin(x[picks])),
    lambda A, x, w, picks: ag.concat([x[3:], x[:3] * 2]),
    lambda A, x, w, picks: ag.concat([x, x[::-1]], 1)[:, ::2],
    lambda A, x, w, picks: x + (A @ x[:, 0])[:, None],
    lambda A, x, w, picks: ag.where(x.real > 0, ag.sqrt(x), x.cumsum(0)),
]


@pytest.mark.parametrize("seed", range(5))
def test_random_layers_on_random_lengths(client, seed, monkeypatch):
    """The lengths lie about those at which some stage decides otherwise."""
    monkeypatch.setattr("argand.engine.runtime.templates.MOST_DOUBLINGS", 0)
    rng = np.random.default_rng(seed)
    layers = [LAYERS[at] for at in rng.integers(len(LAYERS), size=3)]
    width, dtype = rng.choice([1, 3, 8, 40]), rng.choice(["float32", "float64", "complex64"])

    def model(A, x, w, picks):
        return functools.reduce(lambda x, layer: layer(A, x, w, picks), layers, x)

    function = client.function(step := with_gradients(model))
    usual = rng.choice([8, 32, 256, 2048 // width, 4096 // width])
    for nodes in usual + rng.integers(-6, 7, 12):
        A, _, _, picks = batch(int(nodes), rng)
        x, w = (rng.normal(size=(rows, width)).astype(dtype) for rows in (nodes, width))
        args = A.astype(dtype), x, w, picks
        assert_same(function(*args), afresh(client, step, args))


@pytest.mark.parametrize("served", [False, True])
def test_graphs_that_are_built_anew_with_their_lengths(client, request, counted, served):
    runner = ag.connect(request.getfixturevalue("server").url) if served else client
    compiles = counted(Lowering, "compile")
    for seed, nodes in enumerate(range(100, 140, 4)):
        A, x, _, _ = batch(nodes, seed)
        B = ag.sparse_coo_tensor(np.array(A.tocoo().coords), A.data, A.shape)
        y = (B @ x).reshape((nodes, 2, 2)).sum(1) / nodes
        assert_allclose(runner.run(y), (A @ x).reshape(-1, 2, 2).sum(1) / nodes, atol=1e-15)
    assert len(compiles) <= 5


def test_a_function_that_reads_a_length_sees_each(client):
    function = client.function(lambda x: x.sum() / x.shape[0] if len(x) % 2 else x.sum() * x.size)
    for length in range(40, 52):
        assert function(np.ones(length)) == (1 if length % 2 else length**2)


def test_a_change_to_what_a_function_captures_is_seen(client):
    scale = [2.0]
    function = client.function(lambda x: (x * scale[0]).sum())
    for length in range(40, 60):
        scale[0] += length % 7 == 0
        assert function(np.ones(length)) == length * scale[0]


def test_mistakes_are_refused_as_at_first(client):
    function = client.function(with_gradients(lambda A, x, w, picks: (A @ x)[picks]))
    for nodes in range(200, 206):
        A, x, w, picks = batch(nodes, nodes)
        function(A, x, w, picks)
    with pytest.raises(ag.GraphError, match="205 columns meet 204 rows"):
        function(A, x[1:], w, picks)
    A, x, w, picks = batch(190, 0)
    picks[3] = 195
    with pytest.raises(ag.TensorError, match=r"indices\[3\] is 195, .* less than 190"):
        function(A, x, w, picks)


def test_patterns_that_were_one_may_come_apart(client):
    function = client.function(lambda A, B: A + B)
    for seed in range(12):
        A, B = batch(90 + seed, seed)[0], batch(90 + seed, seed + (seed in (5, 9, 10)))[0]
        assert_array_equal(function(A, B).toarray(), (A + B).toarray())


def test_a_long_row_and_a_careful_kernel_after_a_recording(client):
    function = client.function(lambda A, x: ag.abs(A @ x))
    for nodes in range(400, 408):
        A, x = batch(nodes, nodes)[0].tolil(), np.full(nodes, 1 + 1j)
        if nodes == 405:
            A[3] = 1
        x *= 1e200 if nodes > 405 else 1
        assert_allclose(function(A.tocsr(), x), abs(A @ x), rtol=1e-13)


def test_a_function_that_computes_while_it_is_traced(client):
    function = client.function(lambda x: x.sum() * float(ag.tensor(np.arange(6.0)).max()))
    for length in range(40, 48):
        assert function(np.ones(length)) == 5 * length


def test_what_cannot_be_recorded_is_compiled(client):
    def powers(A, b):
        return ag.scan(lambda x, _: (ag.solve(A, x), None), b, length=2)[0]

    function = client.function(powers)
    for nodes in range(30, 35):
        A, b = batch(nodes, nodes)[0] + 9 * sp.eye_array(nodes), np.ones(nodes)
        assert_allclose(A @ (A @ function(A, b)), b)


def test_a_new_pattern_is_kept_only_if_it_comes_again(client, counted):
    function = client.function(with_gradients(lambda A, x, w, picks: ag.tanh(A @ x) @ w))
    batches, cache = [batch(500 + at, at) for at in range(12)], client.transport.engine.device.cache
    for args in batches[:6]:
        function(*args)
    stores = counted(type(cache), "store")
    results = [function(*args) for args in batches[6:]]
    assert not stores
    assert_same(function(*batches[-1]), results[-1])
    replays = counted(Templates, "replay")
    assert_same(function(*batches[-1]), results[-1])
    assert not replays

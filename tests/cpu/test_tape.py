"""The arena, the driver and its threads."""

import itertools
import os
import signal
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag
from argand.engine.compiler.lowering import Lowering
from argand.engine.compiler.program import compute
from argand.engine.cpu import jit
from argand.engine.engine import Engine
from argand.engine.ir.arena import Lifetime, place
from argand.engine.ir.autograd import backward
from argand.engine.ir.instructions import Buffer, HostCall, Loop
from argand.engine.ir.node import Input, Node, Primitive
from argand.engine.opening import open_backend
from argand.engine.runtime.dtypes import BOOL, FLOAT64
from argand.engine.runtime.threads import POOL
from argand.engine.tensors.graph import flatten

from .test_machines import python

CPU = open_backend("cpu")


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_live_at_once_never_overlap(seed):
    rng = np.random.default_rng(seed)
    lifetimes = {
        Buffer(int(rng.choice([0, 1, 9, 512, 3000, 1 << 17, 200_001])), FLOAT64): Lifetime(
            *sorted(rng.integers(40, size=2))
        )
        for _ in range(60)
    }
    offsets, size = place(lifetimes)
    assert all(at % 64 == 0 and at + buffer.nbytes <= size for buffer, at in offsets.items())
    for a, b in itertools.permutations(lifetimes, 2):
        if lifetimes[a].first <= lifetimes[b].first <= lifetimes[a].last:
            assert offsets[a] + a.nbytes <= offsets[b] or offsets[b] + b.nbytes <= offsets[a]


def counting_tape(limit, size=1):
    """Adds 1 to an array until its mean reaches the limit."""
    x = Node(Input(0), (), (size,), FLOAT64)
    given, count, following, out = (Buffer(size, FLOAT64) for _ in range(4))
    going = Buffer(1, BOOL)
    step = compute(
        CPU, [x + 1, (x + 1).sum().map("less", limit * size)], [following, going], [count]
    )
    start = [CPU.copy(count, given), CPU.copy(going, Buffer.holding(np.ones(1, bool)))]
    body = [step, CPU.copy(count, following)]
    return CPU.tape([start, Loop(going, body), CPU.copy(out, count)], [given], [out])


@pytest.mark.parametrize("size", [1, 50_000])
def test_a_loop_runs_without_python(size):
    visits = itertools.count()
    [result] = counting_tape(1000.0, size).run([np.zeros(size)], visits.__next__)
    assert (result == 1000).all()
    assert next(visits) < 500


@pytest.mark.parametrize("size", [1, 50_000])
def test_a_long_tape_stops_for_a_checkpoint_and_for_ctrl_c(size):
    tape, visits = counting_tape(1e9 / size**0.7, size), iter(range(3))
    with pytest.raises(StopIteration):
        tape.run([np.zeros(size)], visits.__next__)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        tape.run([np.zeros(size)])
    assert CPU.device.budget.reserved == 0


@pytest.mark.parametrize("shape", [(1, 150, 70, 90), (7, 40, 50, 45), (1, 40, 60, 700)])
def test_a_large_dense_product_is_cut_between_checkpoints(monkeypatch, shape):
    monkeypatch.setattr("argand.engine.ir.primitives.matmul.TERMS_AT_ONCE", 20_000)
    monkeypatch.setattr("argand.engine.ir.primitives.matmul.usable_cores", lambda: 2)
    (count, rows, inner, cols), rng, visits = shape, np.random.default_rng(0), []
    x, y = rng.normal(size=(count, inner, rows)), rng.normal(size=(count, inner, cols))
    graph, tensors = flatten([ag.tensor(x).mT @ ag.tensor(y)])
    run, inputs = Engine("cpu").bind(graph), [tensor.source for tensor in tensors[:2]]
    run(inputs)
    [product] = run(inputs, lambda: visits.append(None))
    np.testing.assert_allclose(product.array, (x.mT @ y).ravel(), atol=1e-12)
    assert len(visits) >= np.prod(shape) / 40_000


def test_runs_share_one_tape():
    tape, results = counting_tape(300.0, 50_000), {}

    def run(start):
        [results[start]] = tape.run([np.full(50_000, start)])

    threads = [threading.Thread(target=run, args=[start]) for start in (0.0, 0.25, 0.5, 0.75)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert [set(results[start]) for start in sorted(results)] == [
        {300},
        {300.25},
        {300.5},
        {300.75},
    ]


def test_a_host_call_supplies_memory():
    supplied, out = Buffer(3, FLOAT64), Buffer(2, FLOAT64)
    supply = HostCall(lambda _: [np.arange(3.0)], [], [supplied])
    [result] = CPU.tape([supply, CPU.copy(out, supplied.part(1, 2))], [], [out]).run()
    assert result.tolist() == [1, 2]


def test_a_primitive_without_a_rule_has_no_silent_gradient():
    x = Node(Input(0), (), (), FLOAT64)
    with pytest.raises(ag.GraphError, match="can't be differentiated"):
        backward([(Node(Primitive(), (x,), (), FLOAT64), x)], [x])


def peak_of(*tensors):
    graph, numbered = flatten(tensors)
    inputs = [tensor.source for tensor in numbered[: graph.inputs]]
    return Lowering(CPU, inputs, [x.array for x in inputs], lambda: None).compile(graph).tape.peak


@pytest.mark.parametrize("kept", ["sum", "sum and state", "element"])
def test_a_long_chain_holds_few_vectors(kept):
    size = 100_000
    A, v = ag.tensor(sp.eye_array(size, format="csr")), ag.tensor(np.ones(size))
    total, elements = v, []
    for k in range(1, 101):
        v = A @ v / k
        total = total + v
        elements.append(v[5])
    outputs = {"sum": [total], "sum and state": [v, total], "element": [ag.stack(elements)]}
    assert peak_of(*outputs[kept]) < 8 * 8 * size


@pytest.mark.parametrize("kind", ["dense rows", "sparse rows", "takes"])
def test_the_gradient_of_many_picks_is_one_array(kind):
    dense = np.arange(1.0, 60_001).reshape(300, 200)
    A = ag.tensor(sp.csr_array(dense) if kind == "sparse rows" else dense)
    picks = [ag.take(A, [row]) if kind == "takes" else A[row] for row in range(300)]
    gradient = ag.grad(ag.add_n([ag.sum(x * x) for x in picks]), A)
    assert peak_of(gradient) < 6 * dense.nbytes
    np.testing.assert_array_equal(ag.local("cpu").run(ag.to_dense(gradient)), 2 * dense)


def test_each_step_of_a_descent_differentiates_only_itself():
    def nodes_made(steps):
        x = ag.tensor(np.ones(3))
        for _ in range(steps):
            x = x - 0.1 * ag.grad(ag.sum(ag.sin(x)), x)
        before = Node(Primitive(), (), (), BOOL).serial
        peak_of(x)
        return Node(Primitive(), (), (), BOOL).serial - before

    assert nodes_made(200) < 12 * nodes_made(20)


def test_other_indices_need_no_other_program(monkeypatch):
    pick = ag.local("cpu").function(lambda x, indices: ag.take(x, indices))
    pick(np.arange(9.0), np.array([1, 2]))
    monkeypatch.delattr(Lowering, "compile")
    assert pick(np.arange(9.0), np.array([7, -1])).tolist() == [7, 8]


def test_an_error_on_another_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(POOL, "size", 2)
    caller, begun = threading.current_thread(), threading.Event()

    def work():
        if threading.current_thread() is not caller:
            begun.set()
            raise ZeroDivisionError
        assert begun.wait(30)

    with pytest.raises(ZeroDivisionError):
        POOL.share(work, 2)


def test_kernels_keep_subnormals_whatever_the_callers_mode():
    pytest.importorskip("torch")
    program = """
import numpy as np, torch, argand as ag
x = np.full(1 << 20, 2, np.int64).view(float)
torch.set_flush_denormal(True)
results = [ag.local("cpu").run(ag.tensor(x) * 0.5).view(np.int64) for _ in range(20)]
print(all((result == 1).all() for result in results), (x * 0.5).view(np.int64).any())
"""
    assert python(program) == "True False\n"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_compilation_computes():
    client, holding = ag.local("cpu"), threading.Event()
    client.run(ag.sum(np.ones(1 << 20)))

    def compile_slowly():
        with jit._LOCK:
            holding.set()
            time.sleep(0.1)

    threading.Thread(target=compile_slowly).start()
    holding.wait()
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            os._exit(int(client.run(ag.sum(ag.cosh(ag.tan(np.zeros(1 << 20))))) != 1 << 20))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0

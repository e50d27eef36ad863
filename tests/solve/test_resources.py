"""What is kept between solves, and what is given back."""

import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import scipy.sparse as sp

import argand as ag
from argand.engine.cpu.tape import CpuTape
from argand.engine.engine import Engine
from argand.engine.runtime.device import HOST_BUDGET, HOST_CACHE
from argand.engine.solvers import choice, reuse
from argand.engine.solvers.ladder import Ladder
from argand.engine.tensors.graph import flatten

from .problems import assert_close, mesh, normal, of_kind, with_gradients


def live_solvers():
    gc.collect()
    return sum(type(thing) is Ladder for thing in gc.get_objects())


def test_one_factorisation_serves_a_graph_even_with_no_cache(
    cpu, in_fronts, factorisations, monkeypatch
):
    HOST_CACHE.shrink(0)
    monkeypatch.setattr(HOST_CACHE, "store", lambda key, value: None)
    A, before = ag.tensor(of_kind("complex")), live_solvers()
    loss = ag.sum(ag.abs(ag.solve(A, ag.solve(A, normal(144)))) ** 2)
    cpu.run(ag.grad(ag.norm(ag.grad(loss, A)), A))
    assert len(factorisations) == 1
    assert live_solvers() == before


def test_a_resident_keeps_its_factors_until_it_goes(cpu, in_fronts, factorisations):
    before, A = live_solvers(), cpu.put(of_kind("complex"))
    for columns in (1, 2, 3):
        cpu.run(ag.solve(A, normal(144, columns)))
    assert len(factorisations) == 1
    cpu.delete(A)
    assert live_solvers() == before


def test_a_later_backward_pass_finds_the_factors_of_an_assembled_matrix(
    cpu, in_fronts, factorisations
):
    K, b = cpu.put(mesh(12)), normal(144)

    def loss(shifts):
        return sum(ag.norm(ag.solve(K + ag.diag(shifts * (w + 1j)), b)) for w in range(10))

    forward, backward = cpu.function(loss), cpu.function(lambda s: ag.grad(loss(s), s))
    shifts = np.ones(144)
    forward(shifts), backward(shifts)
    assert len(factorisations) == 10
    shifts[3] = np.nextafter(1, 2)
    cpu.run(ag.solve(K + ag.diag(shifts * 1j), b))
    assert len(factorisations) == 11


def test_more_factors_are_kept_only_once_they_were_missed(
    cpu, in_fronts, factorisations, monkeypatch
):
    monkeypatch.setattr(reuse, "SMALL_BYTES", 0)
    K, before = cpu.put(mesh(12)), live_solvers()
    step = cpu.function(lambda scale: ag.solve(K * scale, np.ones(144)))
    for scale in (1.0, 2.0, 3.0):
        step(scale)
    assert live_solvers() == before + 1
    for scale in (4.0, 5.0, 5.0, 4.0, 6.0, 7.0, 7.0, 6.0):  # two forward passes, and two backward
        step(scale)
    assert len(factorisations) == 3 + 3 + 2
    assert live_solvers() == before + 2


def test_several_small_factors_are_kept_once_one_was_missed(cpu, in_fronts, factorisations):
    K = cpu.put(mesh(12))
    step = cpu.function(lambda scale: ag.solve(K * scale, np.ones(144)))
    for scale in [1.0, 2.0, 3.0, 4.0, 5.0] * 4:
        step(scale)
    assert 5 < len(factorisations) <= 10


def test_values_that_are_sent_again_find_their_factors(cpu, in_fronts, factorisations):
    A = of_kind("complex")
    for _ in range(2):
        cpu.run(ag.solve(ag.with_values(A, A.data.copy()), np.ones(144)))
    assert len(factorisations) == 1


def test_memory_is_flat_while_values_change_on_many_threads(cpu, path):
    A, b = cpu.put(mesh(70, 0.1j)), normal(4900)
    step, scales = cpu.function(lambda scale: ag.solve(A * scale, b)), itertools.count(1.0)

    def resident_after(calls):
        for _ in range(calls):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(step, next(scales)).result()
        return psutil.Process().memory_info().rss, HOST_CACHE.nbytes, HOST_BUDGET.reserved

    before, after = resident_after(15), resident_after(40)
    assert after[0] - before[0] < 60e6  # the factors of 40 calls take 130 MB
    assert after[1] <= before[1] and after[2] == before[2]


def test_threads_share_factors(cpu, path):
    matrix = of_kind("complex")
    A, inverse = cpu.put(matrix), np.linalg.inv(matrix.toarray())

    def both_ways(b):
        x = ag.solve(A, b)
        return x, ag.grad(x, b, b)

    items = [normal(144, seed=seed) for seed in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for b, (x, back) in zip(items, pool.map(cpu.function(both_ways), items), strict=True):
            assert_close(x, inverse @ b)
            assert_close(back, inverse.conj().T @ b)


def test_a_large_resident_keeps_its_factors_in_lanes(cpu, monkeypatch):
    matrix, calls = mesh(100_000, 1.0, axes=1) * 1j, []
    A, run = cpu.put(matrix), CpuTape.run
    monkeypatch.setattr(CpuTape, "run", lambda tape, *args: calls.append(tape) or run(tape, *args))
    for seed in range(3):
        b = normal(100_000, seed=seed)
        assert_close(matrix @ cpu.run(ag.solve(A, b)), b)
        calls = calls if seed else []
    assert len(calls) == 2  # the graph's own


def test_a_pattern_is_analysed_once_for_a_batch_and_for_later_calls(cpu, monkeypatch):
    sizes, analyse = [], choice.analyse
    monkeypatch.setattr(choice, "analyse", lambda A, rows: sizes.append(A.side) or analyse(A, rows))
    for shift in (1.0, 2.0):
        members = ag.stack([mesh(9, shift + member) for member in range(4)])
        cpu.run(ag.solve(members, np.ones(81)))
    assert sizes == [81]


def test_fill_past_the_budget_is_refused_before_factoring(cpu, budget):
    A, b, reserved = mesh(30, 0.1j, axes=3), normal(30**3), HOST_BUDGET.reserved
    budget(35_000_000)
    with pytest.raises(ag.LimitError, match="factoring the matrix"):
        cpu.run(ag.solve(A, b))
    assert_close(A @ cpu.run(ag.solve(A, b, "bicgstab")), b, 1e-8)
    assert HOST_BUDGET.reserved == reserved


def test_a_full_row_and_column_cost_no_fill(cpu, path, budget):
    n = 30_000
    border = np.ones((n - 1, 1))
    A = sp.block_array([[[[0.0]], border.T], [border, mesh(n - 1, 1.0, axes=1)]], format="csr")
    budget(100_000_000)
    x, _, _ = with_gradients(cpu, A, np.ones(n))
    assert_close(A @ x, np.ones(n), 1e-9)


def test_an_iteration_stops_at_the_checkpoint_and_gives_back_its_memory():
    graph, tensors = flatten([ag.solve(mesh(40), np.ones(1600), "gmres", tolerance=1e-15)])
    calls, reserved = itertools.count(), HOST_BUDGET.reserved

    def checkpoint():
        if next(calls) >= 50:
            raise ag.DeadlineError("stop")

    with pytest.raises(ag.DeadlineError):
        Engine("cpu").run(graph, [x.source for x in tensors[: graph.inputs]], checkpoint)
    assert next(calls) == 51
    assert HOST_BUDGET.reserved == reserved


STOPPED = {
    "fronts": lambda: (mesh(24, 0.1j, axes=3), np.ones(24**3)),
    "dense": lambda: (normal(700, 700), np.ones(700)),
    "pivoting": lambda: (mesh(14, -6 + 1e-14, axes=3) + mesh(14, axes=3) * 1e-15, np.ones(14**3)),
    "members": lambda: (np.tile(np.ones((3, 3)), (12, 1, 1)), np.ones(3)),
}


@pytest.mark.parametrize("case", STOPPED)
def test_a_direct_solve_stops_at_any_checkpoint_and_leaves_nothing_broken(case):
    (A, b), engine = STOPPED[case](), Engine("cpu")
    given, reserved = ag.tensor(A), HOST_BUDGET.reserved

    def run(scale, stop):
        graph, tensors = flatten([ag.solve(given * ag.tensor(scale), b, errors="nan")])
        calls = itertools.count()

        def checkpoint():
            if next(calls) >= stop:
                raise ag.DeadlineError("stop")

        [x] = engine.run(graph, [x.source for x in tensors[: graph.inputs]], checkpoint)
        return x.array, next(calls)

    wanted, _ = run(1.0, np.inf)
    _, looks = run(2.0, np.inf)
    assert looks >= 6
    for stop in (looks // 4, looks // 2):
        with pytest.raises(ag.DeadlineError):
            run(4.0, stop)
        assert HOST_BUDGET.reserved == reserved
    np.testing.assert_allclose(4 * run(4.0, np.inf)[0], wanted, rtol=1e-6)


def test_shuffled_rows_are_matched_with_columns_in_good_time(cpu):
    A = mesh(150, 1.0)[np.random.default_rng(0).permutation(22_500)]
    assert_close(A @ cpu.run(ag.solve(A, normal(22_500))), normal(22_500))

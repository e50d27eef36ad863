"""The cache, the spare buffers and the budget, on their own."""

import os
import random
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import argand as ag
from argand.engine.runtime.buffers import BufferPool
from argand.engine.runtime.cache import ENTRY_BYTES, SHORTEST_TRIAL, Cache, Footprint, holdings
from argand.engine.runtime.device import Device, plan

MB = 1 << 20
BYTE = np.dtype(np.uint8)


@dataclass(eq=False)
class Indices:
    fingerprint: int
    nbytes: int = MB


def true_size(cache):
    entries = cache._entries.values()
    return ENTRY_BYTES * len(entries) + sum(holdings([(e.key, e.value) for e in entries]).values())


def test_what_is_used_for_a_moment_takes_little_while_what_is_reused_stays():
    cache, steady = Cache(1 << 40), Footprint(MB)
    cache.store("steady", steady)
    for step in range(2000):
        key = ("plan", Indices(step))
        for _ in range(5):
            cache.get(key, lambda: Footprint(MB))
        if step < 100:
            cache.find("steady")
        assert cache.nbytes < SHORTEST_TRIAL + 10 * MB
    assert cache.find("steady") is steady


def test_a_long_cycle_is_kept_from_its_second_round():
    cache = Cache(1 << 40)
    for _ in range(2):
        for step in range(500):
            cache.get(("plan", Indices(step)), lambda: Footprint(MB))
    assert cache.nbytes > 900 * MB


def test_a_few_large_jobs_may_take_turns():
    cache = Cache(1 << 40)
    for job in "abc":
        cache.store(job, Footprint(1000 * MB))
    assert all(map(cache.find, "abc"))


def test_the_least_recently_used_goes_first():
    cache = Cache(3 * MB + MB // 2)
    for key in "abc":
        cache.store(key, Footprint(MB))
    cache.find("a")
    cache.store("d", Footprint(MB))
    assert [key for key in "abcd" if cache.find(key)] == ["a", "c", "d"]


def test_the_accounts_survive_an_interrupt_at_any_line():
    rng, cache = random.Random(0), Cache(200 * MB)
    shared = [Footprint(MB * size) for size in range(1, 9)]

    def interrupt(frame, event, arg):
        if frame.f_code.co_name != "shrink" and rng.random() < 0.003:  # its `with` can't be split
            raise KeyboardInterrupt
        return interrupt

    tracer, interrupts = sys.gettrace(), 0
    for _ in range(1500):
        key, value = rng.randrange(300), (Footprint(3 * MB), rng.choice(shared))
        try:
            sys.settrace(interrupt)
            cache.discard(key) if rng.random() < 0.1 else cache.get(key, lambda v=value: v)
        except KeyboardInterrupt:
            interrupts += 1
        finally:
            sys.settrace(tracer)
    cache.shrink(cache.limit)
    assert interrupts > 100 and true_size(cache) <= cache.nbytes <= cache.limit
    cache.shrink(0)
    assert cache.nbytes == 0 and not cache._entries


def test_a_finaliser_waits_for_no_lock():
    cache = Cache(10 * MB)
    cache.store("old", Footprint(MB))
    with cache._lock:
        cache.discard("old")
        cache.store("new", Footprint(2 * MB))
    cache.shrink(cache.limit)
    assert not cache.find("old") and cache.nbytes == 2 * MB + ENTRY_BYTES


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_inherits_no_lock():
    cache = Cache(MB)
    with cache._lock:
        if not (child := os.fork()):
            os._exit(cache._lock.locked())
    assert os.waitpid(child, 0)[1] == 0


def test_a_block_comes_back_with_its_last_view():
    pool = BufferPool(8 * MB)
    view = pool.empty(MB, BYTE)[10:]
    address = view.ctypes.data - 10
    assert pool.empty(MB, BYTE).ctypes.data != address
    del view
    assert pool.empty(MB, BYTE).ctypes.data == address


def test_steps_that_follow_each_other_share_their_scratch():
    pool = BufferPool(64 * MB)
    for _ in range(3):
        outer = pool.scratch(MB)
        for size in (2, 8, 3):
            assert not np.shares_memory(pool.scratch(size * MB), outer)
        del outer
        assert pool.nbytes == 9 * MB
    pool.shrink(0)
    assert pool.nbytes == 0


def test_dropped_arrays_leave_no_more_than_the_limit():
    pool = BufferPool(8 * MB)
    arrays = [pool.empty(MB, BYTE) for _ in range(30)]
    assert len({array.ctypes.data for array in arrays}) == 30 and pool.nbytes == 0
    del arrays
    assert pool.nbytes == 8 * MB
    pool.shrink(2 * MB)
    assert pool.nbytes == 2 * MB


def test_a_claim_ends_with_its_last_reference():
    budget = Device(1000).budget
    claim = budget.reserving(600, "one")
    with pytest.raises(ag.LimitError, match="400 of"):
        budget.reserving(600, "another")
    assert budget.reserved == 600
    del claim
    assert budget.reserved == 0 and not budget.claims


def test_plans_are_charged_while_they_are_held():
    device, given = Device(10 * MB), Footprint(100 * MB)

    @plan
    def sliced(device, start):
        return Footprint(MB), given

    with pytest.raises(ag.LimitError), device.budget.holding(given):
        for start in range(11):
            sliced(device, start)
            assert device.budget.reserved == (start + 1) * MB
    assert start == 10 and device.budget.reserved == 0


def test_a_new_key_at_an_old_address_does_not_pass_for_a_reused_one():
    cache = Cache(1 << 40)
    for _ in range(1000):
        cache.store(("plan", Footprint(MB)), True)
    assert cache.nbytes < SHORTEST_TRIAL + 10 * MB

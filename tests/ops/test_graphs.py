"""Random graphs and long graphs agree with dense NumPy."""

import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import argand as ag

from . import check
from .random_graphs import random_case


@pytest.mark.parametrize("seed", range(50))
def test_random_graph(client, seed):
    check(client, random_case(seed))


@pytest.mark.parametrize("seed", range(60, 62))
def test_larger_random_graph(client, seed):
    check(client, random_case(seed, steps=60), order=1)


@pytest.mark.parametrize("seed", range(64, 68))
def test_random_graph_over_enough_entries_for_threads(client, seed):
    check(client, random_case(seed, steps=8, length=370), order=1)


def test_a_chain_of_10_000_nodes(client):
    start = np.linspace(0.1, 1, 7)
    x = y = ag.tensor(scipy.sparse.coo_array(start))
    value, slope = start, np.ones(7)
    for _ in range(5000):
        y = ag.sin(y) * 1.001
        value, slope = np.sin(value) * 1.001, slope * np.cos(value) * 1.001
    assert sys.getrecursionlimit() < 10_000
    result, gradient = client.run(y, ag.grad(ag.sum(y), x))
    assert_allclose(result.data, value, rtol=1e-11)
    assert_allclose(gradient.data, slope, rtol=1e-9)


def test_a_node_shared_by_both_arguments_200_times_over(client):
    """There are 2^200 paths through this graph."""
    x = y = ag.tensor([1.0, -3.0])
    for _ in range(200):
        y = y + y
    result, gradient = client.run(y, ag.grad(ag.sum(y), x))
    assert result.tolist() == [2.0**200, -3 * 2.0**200]
    assert gradient.tolist() == [2.0**200] * 2


def test_a_thousand_inputs_and_their_gradients(client):
    arrays = np.random.default_rng(0).normal(size=(1000, 3))
    tensors = [ag.tensor(array) for array in arrays]
    gradients = client.run(*ag.grad(ag.sum(ag.add_n(tensors) ** 2), tensors))
    assert_allclose(gradients, np.broadcast_to(2 * arrays.sum(0), arrays.shape), rtol=1e-12)


def test_100_time_steps_of_a_controlled_hamiltonian(client):
    rng, size, steps, dt = np.random.default_rng(1), 24, 100, 0.01
    terms = [
        scipy.sparse.random_array((size, size), density=0.15, dtype=complex, rng=rng).tocsr()
        for _ in range(3)
    ]
    controls = rng.normal(size=(steps, 3))
    start, target = rng.normal(size=(2, size)) + 1j * rng.normal(size=(2, size))

    def overlap(controls):
        psi = start
        for row in controls:
            psi = psi - 1j * dt * (sum(u * H for u, H in zip(row, terms, strict=True)) @ psi)
        return abs(np.vdot(target, psi)) ** 2

    u, psi, matrices = ag.tensor(controls), ag.tensor(start), [ag.tensor(H) for H in terms]
    for step in range(steps):
        H = ag.add_n([u[step, k] * matrix for k, matrix in enumerate(matrices)])
        psi = psi - 1j * dt * (H @ psi)
    loss = ag.abs(ag.vdot(target, psi)) ** 2
    value, gradient = client.run(loss, ag.grad(loss, u))

    direction = rng.normal(size=controls.shape)
    rate = (overlap(controls + 1e-5 * direction) - overlap(controls - 1e-5 * direction)) / 2e-5
    assert value == pytest.approx(overlap(controls), rel=1e-12)
    assert np.sum(gradient * direction) == pytest.approx(rate, rel=1e-7)

"""Fused loops and sums, at the sizes and values where they change course."""

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag
from argand.engine.gpu.maps import LARGE


@pytest.mark.parametrize("size", [1, 33, 256, 257, LARGE + 1])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_elements_that_fail_the_guard_are_stored_and_summed_once(client, size, dtype):
    z = np.full(size, 3 + 4j, dtype)
    scales = np.ones(size, z.real.dtype)
    scales[:: size // 7 + 1] = scales[-1] = np.finfo(dtype).max / 8
    moduli = ag.abs(ag.tensor(z * scales))
    each, total, count = client.run(
        moduli, ag.sum(moduli / scales), ag.sum(ag.cast(moduli, None, "bool"))
    )
    np.testing.assert_allclose(each, 5 * scales, rtol=4 * np.finfo(dtype).eps)
    assert (total, count) == (pytest.approx(5 * size, abs=0.5), size)


def test_a_large_loop_gathers_and_scatters(client):
    rng = np.random.default_rng(0)
    a, b = (sp.random_array((1000, 1100), density=0.7, format="csr", rng=rng) for _ in range(2))
    x, y = ag.tensor(a), ag.tensor(b)
    loss = ag.sum(x * y) + ag.sum((x + y) ** 2)
    value, gradient = client.run(loss, ag.grad(loss, x))
    assert value == pytest.approx((a * b).sum() + ((a + b) ** 2).sum(), rel=1e-13)
    np.testing.assert_allclose(gradient.data, (2 * a + 3 * b).toarray()[a.nonzero()], rtol=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_sums_do_not_drift(client, dtype):
    x = np.full(LARGE + 3, 0.1, dtype)
    row = sp.csr_array(x[None])
    ones = ag.tensor(np.ones_like(x))
    sums = client.run(ag.sum(x), row @ ones, x @ ones, ag.sum(np.stack([x, x], 1), 0))
    for total in sums:
        np.testing.assert_allclose(total, float(x[0]) * x.size, rtol=8 * np.finfo(dtype).eps)


def test_results_repeat_to_the_last_bit(client):
    rng = np.random.default_rng(0)
    matrix = sp.random_array((40, 3000), density=0.4, dtype=np.complex64, format="csr", rng=rng)
    a, x = client.put(matrix), client.put(rng.standard_normal(3000).astype(np.complex64))
    loss = ag.sum(ag.abs(a @ x) ** 2) + ag.sum(ag.abs(a))
    first, *others = (client.run(loss, ag.grad(loss, x)) for _ in range(4))
    for other in others:
        assert [result.tobytes() for result in other] == [result.tobytes() for result in first]


def test_subnormal_numbers_are_kept(client):
    tiny = np.full((3, 4), np.finfo(np.float32).smallest_subnormal)
    x = ag.tensor(tiny)
    overlap = ag.grad(ag.concat([x[:2], x[1:]]), x, np.concatenate([tiny[:2], tiny[1:]]))
    results = client.run(x + x, ag.sum(x, 0), x.T, x @ np.ones((4, 2), np.float32), overlap)
    for result, multiple in zip(results, [2, 3, 1, 4, [[1], [2], [1]]], strict=True):
        np.testing.assert_array_equal(
            result.view(np.int32), np.broadcast_to(multiple, result.shape)
        )


def test_products_are_rounded_before_they_are_added(client):
    x = np.array([1 + 2.0**-30, 1 + 2.0**-29])
    assert not client.run(ag.tensor(x) * x - x * x).any()

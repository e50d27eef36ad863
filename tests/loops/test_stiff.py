"""expm_multiply of huge norms agrees with closed forms, or says why it has no answer."""

import numpy as np
import pytest
import scipy.fft
import scipy.sparse as sp
from numpy.testing import assert_allclose

import argand as ag

FLIP = np.array([[0.0, 1], [1, 0]])


def heat(size):
    """The second difference between cold ends, and its eigenvalues for the sine transform."""
    A = sp.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(size, size), format="csr")
    return A, -4 * np.sin(np.pi / 2 * np.arange(1, size + 1) / (size + 1)) ** 2


def of_modes(factors, b):
    return scipy.fft.idst(factors * scipy.fft.dst(b, 1), 1)


def with_slopes(t, A, b):
    y = ag.expm_multiply(t * A, b)
    slope = ag.jvp(y, t, 1.0)
    return y, slope, ag.grad(b @ y, t), ag.grad(b @ slope, t)


@pytest.mark.parametrize("shift", [1e9j, 1e20j, 1e300j])
@pytest.mark.parametrize("angle", [1, 100, 1e6])
def test_a_huge_diagonal_costs_nothing(client, shift, angle):
    found = client.run(ag.expm_multiply(shift * np.eye(2) + 1j * angle * FLIP, [1.0, 0]))
    expected = np.exp(shift) * np.array([np.cos(angle), 1j * np.sin(angle)])
    assert_allclose(found, expected, atol=1e-14 * angle)


@pytest.mark.parametrize("fast", [1e9, 1e300])
def test_slow_decay_beside_fast_keeps_its_digits(client, fast):
    A = sp.csr_array([[-fast, 0, 0], [fast, -2, 0], [0, 2, 0]])
    y, slope, *_ = client.function(with_slopes)(20.0, A / 20, np.array([1.0, 0, 0]))
    left = np.exp(-2) * fast / (fast - 2)
    assert_allclose(y, [0, left, 1 - left], rtol=1e-12)
    assert_allclose(slope, [0, -left / 10, left / 10], rtol=1e-12)


@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_a_fast_rotation(client, dtype):
    found = client.run(
        ag.expm_multiply(np.array([[0, -1], [1, 0]], dtype) * 2**33, np.eye(2, 1, 0, dtype))
    )
    assert found.dtype == dtype
    assert_allclose(found.ravel(), [np.cos(2**33), np.sin(2**33)], atol=1e-5)


def test_heat_on_a_fine_grid(client):
    (A, rates), b = heat(1000), np.random.default_rng(0).random(1000)
    run = client.function(with_slopes)
    for t in [1e5, 2e6]:  # in the last, even the slowest mode falls to 3e-9
        y, slope, curve = (of_modes(rates**order * np.exp(t * rates), b) for order in range(3))
        for ours, right in zip(run(t, A, b), [y, slope, b @ slope, b @ curve], strict=True):
            assert_allclose(ours, right, atol=1e-7 * abs(right).max())
        assert_allclose(run(t, A, b)[0], y, atol=(1e-13 + 1e-15 * t) * y.max())


@pytest.mark.parametrize("growth", [0, 50])
def test_a_beam_whose_diagonal_does_not_dominate(client, growth):
    (A, rates), b = heat(5000), np.ones(5000)
    found = client.run(ag.expm_multiply(growth * sp.eye_array(5000) - 2.0**30 * (A @ A), b))
    assert_allclose(found / np.exp(growth), of_modes(np.exp(-(2.0**30) * rates**2), b), atol=1e-4)


def test_a_diagonal_matrix(client):
    rates = 1e18j * np.arange(5000) - 1
    assert_allclose(
        client.run(ag.expm_multiply(sp.diags_array(rates), rates)), np.exp(rates) * rates
    )


@pytest.mark.parametrize("rate", [-1e12, -1e250])
def test_what_has_died_out_is_zero(client, rate):
    A = sp.eye_array(5000) + 0.3j * heat(5000)[0]
    assert not any(
        x.any() for x in client.function(with_slopes)(rate, A.real + A.imag / 3, np.ones(5000))
    )


def test_a_long_series(client):
    (A, rates), b = heat(300), np.arange(300.0)
    found = client.run(ag.expm_multiply(2000j * A, b))
    assert_allclose(found, of_modes(np.exp(2000j * rates), b), atol=1e-8)


def test_a_stiff_member_of_a_batch(client):
    times = np.array([0.1, 1e10, 2, 3])
    found = client.run(ag.vmap(lambda t: ag.expm_multiply(t * (FLIP - np.eye(2)), [1, 0]))(times))
    assert_allclose(found[:, 0], (1 + np.exp(-2 * times)) / 2, rtol=1e-5)


@pytest.mark.parametrize("A", [1j * FLIP, FLIP - np.eye(2)])
def test_no_digit_is_known(client, A):
    with pytest.raises(ag.SolveError, match=r"norm of about .*e\+20, and rounding its entries"):
        client.run(ag.expm_multiply(1e20 * A, [1.0, 0]))


def test_it_would_take_too_long(client):
    with pytest.raises(ag.LimitError, match="5,000 rows, which would take over an hour"):
        client.run(ag.expm_multiply(1e10j * heat(5000)[0], np.ones(5000)))

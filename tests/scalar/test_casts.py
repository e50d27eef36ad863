"""Half floats, over every bit pattern and every tie."""

import ml_dtypes
import numpy as np
import pytest

import argand as ag
from tests.scalar.errors import assert_nowhere, zeros_differ
from tests.scalar.points import scattered, special

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]


def every(half):
    return np.arange(2**16, dtype=np.uint16).view(half)


def rounded(x, dtype):
    """Some releases of ml_dtypes round twice, by way of float32, so it gets only exact values."""
    if dtype == ml_dtypes.bfloat16:
        x = x.astype(float)
        step = 2.0 ** (np.maximum(np.frexp(x)[1], -125) - 8)
        x = np.rint(x / step) * step
    return x.astype(dtype)


def check_cast(client, x, dtype):
    got = client.run(ag.cast(x, value_dtype=np.dtype(dtype).name))
    assert got.dtype == dtype
    got, expected = got.astype(float), rounded(x, dtype).astype(float)
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    assert_nowhere(~same | zeros_differ(got, expected), x, got, expected)


@pytest.mark.parametrize("half", HALVES, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.bool_, *HALVES], ids=str)
def test_from_every_half(client, half, dtype):
    check_cast(client, every(half), dtype)


@pytest.mark.parametrize("half", HALVES, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_to_half_at_and_beside_every_tie(client, half, dtype):
    exact = every(half).astype(float)
    last = float(ml_dtypes.finfo(half).max)
    beyond = last + (last - exact[exact < last].max()) / 2  # where rounding gives infinity
    ties = np.r_[(exact[1:] + exact[:-1]) / 2, beyond, -beyond].astype(dtype)
    beside = [np.nextafter(ties, way) for way in (-np.inf, np.inf)]
    points = [exact.astype(dtype), ties, *beside, special(dtype), scattered(dtype, 1000)]
    check_cast(client, np.concatenate(points), half)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_integers_to_half(client, half):
    check_cast(client, np.r_[-70_000:70_000, 2**24 + 2**16 + 1, -(2**63)], half)

"""Special values give what NumPy gives, and all values are within a few ulp of the truth."""

import operator

import mpmath as mp
import numpy as np
import pytest

import argand as ag
from tests.scalar.errors import assert_nowhere, ulps, zeros_differ
from tests.scalar.points import DTYPES, join, scattered, special
from tests.scalar.references import REFERENCES, exactly

INF, NAN = np.inf, np.nan

# For complex numbers these follow no standard in NumPy, where NaN and the sign of a zero come from
# the order of a formula's steps. test_limits has their values at infinity.
LOOSE = {"square", "expm1", "sigmoid", "**3", "**7", "**-4", "**0.25", "**2.5", "**-1.5"}


def tolerance(name):
    """A power multiplies the rounding errors of its base."""
    return 10 if name.startswith("**") else 5


def overflows_alike(name, got, true):
    """Once one part of a complex power overflows, the other is lost."""
    is_power = name.startswith("**") and got.dtype.kind == "c"
    return is_power & np.isinf(true) & ~np.isfinite(got)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", REFERENCES)
def test_special_values(both_paths, name, dtype):
    reference, x = REFERENCES[name], special(dtype)
    loose = name in LOOSE and x.dtype.kind == "c"
    expected = reference.numpy(x)
    for got in both_paths(reference.ours, x):
        assert got.dtype == expected.dtype
        wrong = ulps(got, expected, reference.by_part) > tolerance(name)
        if name in ("asin", "asinh"):  # C leaves this infinity's sign open, and NumPys differ
            wrong &= ~(np.isnan(x) & np.isinf(expected) & (ulps(-got, expected, True) == 0))
        if name in ("reciprocal", "**-1"):  # of 0j: nan+nanj or inf+nanj, by NumPy's version
            wrong &= ~((x == 0) & np.isnan(expected) & np.isnan(got))
        if loose:
            wrong &= np.isfinite(x) | np.isfinite(expected)
        else:
            assert_nowhere(zeros_differ(got, expected) & ~np.isnan(expected), x, got, expected)
        poor = wrong & np.isfinite(x)  # perhaps in NumPy
        true = exactly(reference.exact, x[poor]) if poor.any() else got[poor]
        if x.dtype.kind == "c" and name.startswith("**"):  # mpmath has one side of the cut
            true = np.where(np.signbit(x[poor].imag) & (x[poor].imag == 0), true.conj(), true)
        wrong[poor] = ulps(got[poor], true, reference.by_part) > tolerance(name)
        wrong[poor] &= ~overflows_alike(name, got[poor], true)
        assert_nowhere(wrong, x, got, expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", REFERENCES)
def test_scattered_values(both_paths, name, dtype):
    reference, x = REFERENCES[name], scattered(dtype, 12)
    true = exactly(reference.exact, x)
    for got in both_paths(reference.ours, x):
        wrong = ulps(got, true, reference.by_part) > tolerance(name)
        assert_nowhere(wrong & ~overflows_alike(name, got, true), x, got, true)


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("name", ["exp", "log", "sinh", "**7", "**2.5", "**-1.5"])
def test_series_on_many_points(client, name, dtype):
    reference, x = REFERENCES[name], scattered(dtype, 20_000)
    expected = reference.numpy(x.astype(np.longdouble)).astype(dtype)
    got = client.run(reference.ours(ag.tensor(x)))
    assert_nowhere(ulps(got, expected) > 3, x, got, expected)


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_circular_series_beside_their_zeros_and_between(client, name, dtype):
    rng, reach = np.random.default_rng(0), 2**24 if dtype == "float64" else 2**13
    turns = np.r_[-5000:5000, rng.integers(0, reach * 0.63, 50_000)] * np.longdouble(np.pi / 2)
    x = np.r_[turns, rng.uniform(-reach, reach, 20_000), rng.normal(size=20_000)].astype(dtype)
    expected = getattr(np, name)(x.astype(np.longdouble)).astype(dtype)
    got = client.run(getattr(ag, name)(x))
    assert_nowhere(ulps(got, expected) > 2, x, got, expected)


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("p", [5, -6, 0.1, -1e-20, 255, -256, 1001, 1e20, INF, -INF, NAN])
def test_real_powers(both_paths, p, dtype):
    x = np.concatenate([special(dtype), scattered(dtype, 100)])
    expected = x**p
    for got in both_paths(lambda x: x**p, x):
        assert_nowhere((ulps(got, expected) > 6) | zeros_differ(got, expected), x, got, expected)


@pytest.mark.parametrize("dtype", DTYPES[2:])
@pytest.mark.parametrize("p", [0.5 + 1j, -2j, 120])
def test_powers_that_magnify_rounding(both_paths, p, dtype):
    """As in NumPy, the error grows with p log z."""
    x = scattered(dtype, 12)
    true = exactly(lambda z: z**p, x)
    allowed = 4 + 2 * abs(p) * (1 + abs(np.log(x)))
    for got in both_paths(lambda x: x**p, x):
        assert_nowhere((ulps(got, true, False) > allowed) & np.isfinite(true), x, got, true)


@pytest.mark.parametrize("dtype", DTYPES[2:])
@pytest.mark.parametrize(
    ("name", "z", "limit"),
    [
        ("expm1", complex(INF, 0), complex(INF, 0)),
        ("expm1", complex(INF, 2), complex(-INF, INF)),
        ("expm1", complex(-INF, INF), complex(-1, 0)),
        ("expm1", complex(-0.0, -0.0), complex(-0.0, -0.0)),
        ("sigmoid", complex(INF, 1), complex(1, 0)),
        ("sigmoid", complex(-INF, -1), complex(0, -0.0)),
        ("square", complex(INF, -1), complex(INF, -INF)),
        ("square", complex(-2, 0), complex(4, -0.0)),
        ("**2.5", complex(INF, 0), complex(INF, 0)),
        ("**2.5", complex(4, -0.0), complex(32, -0.0)),
        ("**-1.5", complex(INF, 0), complex(0, -0.0)),
        ("**-1.5", 0j, complex(NAN, NAN)),
    ],
)
def test_limits(both_paths, name, z, limit, dtype):
    x, expected = np.array([z], dtype), np.array([limit], dtype)
    for got in both_paths(REFERENCES[name].ours, x):
        assert_nowhere((ulps(got, expected) > 1) | zeros_differ(got, expected), x, got, expected)


@pytest.mark.parametrize("dtype", DTYPES[2:])
def test_real_part_of_log1p_keeps_its_digits(both_paths, dtype):
    x = join(np.array([0, 1e-30, -1e-12, 1e-5])[:, None], [0, 1e-15, 1e-9, 1e-4]).astype(dtype)
    true = exactly(mp.log1p, x)
    for got in both_paths(ag.log1p, x):
        assert_nowhere(ulps(got, true) > 3, x, got, true)


@pytest.mark.parametrize("dtype", DTYPES[2:])
def test_divide_special_values(client, both_paths, dtype):
    line = special(dtype, few=True)
    x, y = (grid.ravel() for grid in np.meshgrid(line, line))
    got = client.run(ag.tensor(x) / ag.tensor(y))
    overflows = np.isinf(x) & np.isfinite(y) & np.isinf(abs(y))  # inside NumPy's formula
    expected = x / np.where(overflows, y / 4, y)
    wrong = ulps(got, expected, False) > 4
    poor = wrong & np.isfinite(x) & np.isfinite(y)
    wrong[poor] = ulps(got[poor], exactly(operator.truediv, x[poor], y[poor]), False) > 4
    assert_nowhere(wrong, x, y, got, expected)

    plain = join(np.array([0, -0.0, 1, -1, 3])[:, None], [0, -0.0, 1, -1, -3]).astype(dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(plain, plain))
    for got in both_paths(operator.truediv, x, y):
        assert_nowhere((ulps(got, x / y) > 2) | zeros_differ(got, x / y), x, y, got, x / y)


@pytest.mark.parametrize("dtype", DTYPES[2:])
def test_divide_scattered_values(both_paths, dtype):
    x = scattered(dtype, 60)
    y = np.random.default_rng(1).permutation(x)
    true = exactly(operator.truediv, x, y)
    for got in both_paths(operator.truediv, x, y):
        assert_nowhere(ulps(got, true, False) > 4, x, y, got, true)

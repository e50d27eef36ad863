import numpy as np
import pytest

import argand as ag
from tests.scalar.errors import assert_nowhere, ulps
from tests.scalar.points import DTYPES, join, scattered
from tests.scalar.references import REFERENCES, derivative, exactly

HOLOMORPHIC = [name for name, reference in REFERENCES.items() if reference.first]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", HOLOMORPHIC)
def test_two_derivatives_at_scattered_points(both_paths, name, dtype):
    reference, x = REFERENCES[name], scattered(dtype, 5, seed=1)
    ours = reference.ours
    for exact in (reference.first, reference.second):
        ours, true = derivative(ours), exactly(exact, x)
        for got in both_paths(ours, x):
            wrong = ulps(got, true, by_part=False) > 12
            wrong &= np.isfinite(true) & ~(abs(got - true) < np.finfo(dtype).tiny)
            assert_nowhere(wrong, x, got, true)


@pytest.mark.parametrize(
    "name", ["sqrt", "log", "log1p", "asin", "asinh", "atan", "atanh", "**2.5"]
)
def test_derivatives_take_the_side_of_the_cut_that_a_zero_names(both_paths, name):
    reference, along = REFERENCES[name], np.array([[-3], [-0.5], [0.5], [3]])
    on, beside = (
        np.concatenate([join(along, [-gap, gap]), join([-gap, gap], along)]) for gap in (0.0, 1e-40)
    )
    ours = reference.ours
    for exact in (reference.first, reference.second):
        ours, true = derivative(ours), exactly(exact, beside)
        for got in both_paths(ours, on):
            assert_nowhere(ulps(got, true, by_part=False) > 12, on, got, true)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", HOLOMORPHIC)
def test_derivatives_at_zero(both_paths, name, dtype):
    reference, x = REFERENCES[name], np.zeros(1, dtype)
    ours = reference.ours
    for exact in (reference.first, reference.second):
        ours, true = derivative(ours), exactly(exact, x)
        for got in both_paths(ours, x):
            assert got == true if np.isfinite(true) else not np.isfinite(got)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["tanh", "sigmoid", "asinh", "atan", "log", "reciprocal"])
def test_derivatives_vanish_at_infinity(both_paths, name, dtype):
    for got in both_paths(derivative(REFERENCES[name].ours), np.array([np.inf, -np.inf], dtype)):
        assert not got.any()


def gradient_and_curvature(client, loss, z, direction):
    z = ag.tensor(z)
    gradient = ag.grad(ag.sum(loss(z)), z)
    return client.run(gradient, ag.grad(gradient, z, direction))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("p", [1, 2, 2.0, 2.5, 3, 4, 5, 6])
def test_powers_of_abs_at_zero(client, p, dtype):
    direction = np.array([1.5, -2], dtype) * (1 + 2j if "complex" in dtype else 1)
    first, second = gradient_and_curvature(client, lambda z: abs(z) ** p, 0 * direction, direction)
    assert not first.any()
    np.testing.assert_array_equal(second, direction * (2 if p == 2 else 0))


SQUARES = {
    "norm": lambda z: ag.norm(z) ** 2,
    "product": lambda z: abs(z) * abs(z),
    "reshaped": lambda z: ag.reshape(abs(z), (1, 2)) ** 2,
    "vdot": lambda z: ag.real(ag.vdot(z, z)),
}


@pytest.mark.parametrize("direction", [[1.5, -2], [1 + 2j, -3j]], ids=str)
@pytest.mark.parametrize("name", SQUARES)
def test_squared_magnitudes_curve_at_zero(client, name, direction):
    direction = np.array(direction)
    first, second = gradient_and_curvature(client, SQUARES[name], 0 * direction, direction)
    assert not first.any()
    np.testing.assert_array_equal(second, 2 * direction)


# Real functions that aren't holomorphic, each with its gradient.
SURFACES = {
    "abs": (abs, lambda z: z / abs(z)),
    "abs**2": (lambda z: abs(z) ** 2, lambda z: 2 * z),
    "abs**3": (lambda z: abs(z) ** 3, lambda z: 3 * z * abs(z)),
    "abs**4": (lambda z: abs(z) ** 4, lambda z: 4 * z * abs(z) ** 2),
    "angle": (ag.angle, lambda z: 1j / z.conj()),
    "sign": (lambda z: ag.imag(ag.sign(z)), lambda z: 1j * z * z.real / abs(z) ** 3),
}


@pytest.mark.parametrize("name", SURFACES)
@pytest.mark.parametrize("size", [1e-70, 1, 1e70])
def test_gradient_and_curvature_of_surfaces(client, name, size):
    loss, gradient = SURFACES[name]
    z, direction = (join(*np.random.default_rng(seed).normal(size=(2, 40))) for seed in (0, 1))
    z, step = z * size, 1e-6 * size
    first, second = gradient_and_curvature(client, loss, z, direction)
    slope = (gradient(z + step * direction) - gradient(z - step * direction)) / (2 * step)
    np.testing.assert_allclose(first, gradient(z), rtol=1e-14)
    np.testing.assert_allclose(second, slope, rtol=1e-6)


@pytest.mark.parametrize("name", ["abs", "angle", "sign"])
def test_gradients_of_surfaces_at_extremes(client, name):
    loss, gradient = SURFACES[name]
    size, z = np.array([0, 1e-300, 1e300]), np.complex128(3 - 4j)
    first, second = gradient_and_curvature(client, loss, z * size, np.ones(3, complex))
    assert first[0] == second[0] == 0
    np.testing.assert_allclose(first[1:], gradient(z) / size[1:] ** (name != "abs"), rtol=1e-14)

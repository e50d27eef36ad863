"""Dense products with two short sides, at sizes on either side of their tiles and blocks."""

import itertools

import numpy as np
import pytest

import argand as ag

SIDES = [(2, 1, 2), (5, 3, 3), (13, 32, 7), (3001, 16, 17), (7, 257, 32), (32, 3001, 9)]


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(("rows", "inner", "cols"), SIDES)
def test_whole_numbers_multiply_exactly(rows, inner, cols, dtype):
    rng = np.random.default_rng(0)

    def matrices(*shape):
        re, im = rng.integers(-9, 9, (2, 3, *shape))
        return (re + 1j * im if dtype == "complex128" else re).astype(dtype)

    x, y = matrices(rows, inner), matrices(inner, cols)
    layouts = [(ag.tensor(z), ag.tensor(z.mT.copy()).mT) for z in (x, y)]
    for product in ag.local("cpu").run([a @ b for a, b in itertools.product(*layouts)]):
        np.testing.assert_array_equal(product, x @ y)


@pytest.mark.parametrize(("rows", "inner", "cols"), [(40, 5, 3), (3, 5, 40), (400, 40, 20)])
def test_a_real_matrix_times_a_complex_one(rows, inner, cols):
    rng, client = np.random.default_rng(0), ag.local("cpu")
    x = rng.normal(size=(inner, rows))
    y, g = (rng.normal(size=(n, cols)) + 1j * rng.normal(size=(n, cols)) for n in (inner, rows))
    a, b = ag.tensor(x), ag.tensor(y)
    product = a.T @ b
    found = client.run(product, *ag.grad(product, [a, b], g))
    for each, wanted in zip(found, [x.T @ y, (y.conj() @ g.T).real, x @ g], strict=True):
        np.testing.assert_allclose(each, wanted, atol=1e-12, strict=True)

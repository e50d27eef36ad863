"""Sums don't drift with length, whichever op takes them, and don't depend on the thread count."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_array, csr_array

import argand as ag

from .checks import precision
from .plain import from_result

LENGTH = 1_000_000


def one_row(values):
    return csr_array((values, np.arange(len(values)), [0, len(values)]))


def one_column(values):
    return csr_array((values, np.zeros(len(values), int), np.arange(len(values) + 1)))


def gradient_of_a_broadcast(values):
    factor = ag.tensor(np.ones((), values.dtype))
    return ag.grad(factor * np.ones_like(values), factor, values)


def gradient_of_a_product(values):
    v = ag.tensor(np.ones(1, values.dtype))
    return ag.grad(one_column(np.ones_like(values)) @ v, v, values)


def gradient_of_a_take(values):
    v = ag.tensor(np.ones(1, values.dtype))
    return ag.grad(ag.take(v, np.zeros(len(values), int)), v, values)


SUMS = {
    "all axes": ag.sum,
    "all entries": lambda v: ag.sum(one_row(v)),
    "last axis": lambda v: ag.sum(np.stack([v, v]), axis=1),
    "first axis": lambda v: ag.sum(np.stack([v, v], axis=1), axis=0),
    "long row": lambda v: ag.sum(one_row(v), axis=1),
    "long column": lambda v: ag.sum(one_column(v), axis=0),
    "duplicates on entry": lambda v: ag.tensor(coo_array((v, [np.zeros(len(v), int)]))),
    "duplicate blocks on entry": lambda v: ag.tensor(
        ag.SparseArray("coo", (1, 2), np.stack([v, v], 1), indices=np.zeros((1, len(v)), int))
    ),
    "assembly": lambda v: ag.sparse_coo_tensor(np.zeros((1, len(v)), int), ag.tensor(v), (1,)),
    "mean": lambda v: ag.mean(v) * len(v),
    "vdot": lambda v: ag.vdot(np.ones_like(v), v),
    "row times vector": lambda v: ag.matmul(one_row(v), np.ones_like(v)),
    "row times matrix": lambda v: ag.matmul(one_row(v), np.ones((len(v), 2), v.dtype)),
    "vector times column": lambda v: ag.matmul(np.ones_like(v), one_column(v)),
    "row times column": lambda v: ag.matmul(one_row(v), one_column(np.ones_like(v))),
    "masked product": lambda v: ag.masked_matmul(
        v[None], np.ones_like(v)[:, None], csr_array([[1]])
    ),
    "dense product": lambda v: ag.matmul(v, np.ones_like(v)),
    "dense row times matrix": lambda v: ag.matmul(v, np.ones((len(v), 2), v.dtype)),
    "dense matrix times vector": lambda v: ag.matmul(np.stack([v, v]), np.ones_like(v)),
    "dense matrices": lambda v: ag.matmul(np.stack([v, v]), np.ones((len(v), 2), v.dtype)),
    "gradient of a broadcast": gradient_of_a_broadcast,
    "gradient of a product": gradient_of_a_product,
    "gradient of a take": gradient_of_a_take,
}


@pytest.mark.parametrize("dtype", ["float32", "complex64", "float64", "complex128"])
@pytest.mark.parametrize("total", SUMS.values(), ids=SUMS)
def test_a_million_equal_terms(client, total, dtype):
    """Added one after another in float32, a million times 0.1 comes to 100,958."""
    values = np.full(LENGTH, 0.1 + 0.3j if "complex" in dtype else 0.1, dtype)
    result = from_result(client.run(total(values))).values
    assert result.dtype == dtype
    assert_allclose(result, LENGTH * values[0].item(), rtol=4 * precision(result.dtype))


def test_a_long_list(client):
    tenth = np.full(2, 0.1, np.float32)
    total = client.run(ag.add_n([tenth] * 3000))
    assert_allclose(total, 3000 * tenth[0].item(), rtol=4 * precision(total.dtype))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["all axes", "first axis", "assembly", "vdot", "dense product"])
def test_halves_are_summed_in_float32(client, name, dtype):
    result = from_result(client.run(SUMS[name](np.ones(8192, dtype)))).values
    assert set(result.astype(float).ravel()) == {8192}


def test_a_mean_or_norm_of_halves_does_not_overflow_on_the_way(client):
    x = np.full(4096, 300, np.float16)
    assert client.run(ag.mean(x), ag.norm(x)) == (300, 300 * 64)


@pytest.mark.parametrize("total", SUMS.values(), ids=SUMS)
def test_infinity_survives_a_sum(client, total):
    values = np.ones(3000)
    values[7] = np.inf
    assert set(from_result(client.run(total(values))).values.ravel()) == {np.inf}


def test_softmax_of_large_values(client):
    x = csr_array([[1000, 0, 1000], [-1000, -1000, 0], [-np.inf, 0, 1]])
    assert client.run(ag.softmax(x)).data.tolist() == [0.5, 0.5, 0.5, 0.5, 0, 1]


PRINT_SUMS = """
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import numpy as np, scipy.sparse, argand as ag
rng = np.random.default_rng(0)
dense = rng.normal(size=(3, 400_000)).astype("float32")
A, v = ag.tensor(scipy.sparse.csr_array(dense)), ag.tensor(dense[0])
outputs = [ag.sum(A), ag.sum(ag.sin(v)), A @ v, ag.sum(dense, axis=1), ag.sum(A.T @ dense[:, 0])]
print([result.tobytes().hex() for result in ag.local("cpu").run(*outputs)])
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="can't limit a process's cores")
def test_sums_do_not_depend_on_the_thread_count():
    one, many = (
        subprocess.check_output([sys.executable, "-c", PRINT_SUMS, cores]) for cores in ("1", "64")
    )
    assert one == many

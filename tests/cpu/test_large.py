"""Sizes at which the CPU back end streams, stripes, merges by rows and copies on write."""

import gc
import tracemalloc
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import argand as ag
from argand.engine.cpu import stripes
from argand.engine.runtime.device import HOST

SIDE, ENTRIES = 90_001, 600_000


@pytest.fixture(scope="module")
def client():
    return ag.local("cpu")


def values(rng, *shape, dtype=complex):
    z = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (z if np.dtype(dtype).kind == "c" else z.real).astype(dtype)


def matrix(seed, reach, dtype=complex, entries=ENTRIES, side=SIDE):
    """Entries lie within `reach` of the diagonal. A stretch of rows is empty."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(side, size=entries)
    rows = rows[(rows < seed * side // 8) | (rows > (seed + 1) * side // 8)]
    cols = (rows + rng.integers(reach, size=rows.size)) % side
    return sp.csr_array((values(rng, rows.size, dtype=dtype), (rows, cols)), (side, side))


def on(pattern, other):
    """The values of `other` at the entries of `pattern`."""
    return other.tocsr()[*pattern.tocoo().coords]


def assert_close(actual, wanted):
    assert_allclose(
        actual, wanted, rtol=0, atol=200 * np.finfo(actual.dtype).eps * abs(wanted).max()
    )


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64, np.float64, np.float32])
@pytest.mark.parametrize("op", ["add", "multiply"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_different_patterns(client, op, dtype, shuffled):
    A, B = matrix(1, 20, dtype, 800_000), matrix(3, 20, dtype, 800_000)
    if shuffled:
        B, order = B.tocoo(), np.random.default_rng(0).permutation(B.nnz)
        B = sp.coo_array((B.data[order], (B.row[order], B.col[order])), B.shape)
    x, y = ag.tensor(A), ag.tensor(B)
    z = getattr(ag, op)(x, y)
    C, dA, dB = client.run(z, *ag.grad(ag.sum(ag.abs(z) ** 2), [x, y]))
    wanted = A + B.tocsr() if op == "add" else A * B.tocsr()
    assert_array_equal(C.indptr, wanted.indptr)
    assert_array_equal(C.indices, wanted.indices)
    assert_close(C.data, wanted.data)
    assert_close(dA.data, 2 * on(A, wanted if op == "add" else wanted * B.conj()))
    assert_close(dB.data, 2 * on(B, wanted if op == "add" else wanted * A.conj()))


def test_special_values_among_ordinary_ones(client):
    z = values(np.random.default_rng(0), 300_007)
    z[[0, 1023, 1024, 150_000, -1]] = [0, 1e300 + 1e300j, np.inf, 1e-310j, complex(-9, -0.0)]
    x = ag.tensor(z)
    root, size = client.run(ag.sqrt(x), ag.abs(x))
    assert_allclose(root, np.sqrt(z), rtol=1e-15)
    assert_allclose(size, np.abs(z), rtol=1e-15)


@pytest.mark.parametrize("size", [16_384, 17_407, 17_409, 600_003])
@pytest.mark.parametrize("shift", [0, 1])
def test_each_element_counts_once_wherever_a_long_loop_ends_or_writes(client, size, shift):
    z = values(np.random.default_rng(0), size)
    roots = ag.sqrt(ag.tensor(z))
    joined, total = client.run(ag.concat([np.ones(shift, complex), roots]), ag.sum(roots))
    assert_close(joined, np.r_[np.ones(shift), np.sqrt(z)])
    assert_allclose(total, np.sqrt(z).sum(), rtol=1e-13)


@pytest.mark.parametrize("reach", [20, SIDE])
@pytest.mark.parametrize("columns", [(), (3,), (4,), (19,)])
def test_times_dense(client, reach, columns):
    rng = np.random.default_rng(0)
    A, X, G = matrix(2, reach, entries=300_000), *values(rng, 2, SIDE, *columns)
    a, x = ag.tensor(A), ag.tensor(X)
    y = a @ x
    Y, dA, dX = client.run(y, *ag.grad(y, [a, x], G))
    rows, cols = A.tocoo().coords
    assert_close(Y, A @ X)
    assert_close(dX, A.conj().T @ G)
    assert_close(dA.data, (G[rows] * X[cols].conj()).reshape(A.nnz, -1).sum(1))


@pytest.mark.parametrize("types", ["DD", "FF", "dD", "ff"])
@pytest.mark.parametrize("reach", [20, 20_001])
@pytest.mark.parametrize("columns", [(), (5,), (40,)])
def test_both_gradients_at_once_have_the_bits_of_each_alone(client, types, reach, columns):
    rng, side = np.random.default_rng(0), 20_001
    A = matrix(2, reach, types[0], entries=400_000, side=side)
    X, G = values(rng, 2, side, *columns, dtype=types[1])
    a, x = ag.tensor(A), ag.tensor(X)
    rows, cols = A.tocoo().coords
    for y, of_a in [
        (a @ x, G[rows] * X[cols].conj()),
        (a.conj() @ x.conj(), G[rows].conj() * X[cols].conj()),
        (a.T @ x, G[cols] * X[rows].conj()),
    ]:
        gradients = ag.grad(y, [a, x], G)
        (dA, dX), wanted = client.run(*gradients), of_a.reshape(A.nnz, -1).sum(1)
        assert_close(dA.data, wanted if A.dtype.kind == "c" else wanted.real)
        assert_array_equal(dA.data, client.run(gradients[0]).data)
        assert_array_equal(dX, client.run(gradients[1]))


@pytest.mark.parametrize("columns", [(), (3,)])
def test_products_that_wait_for_each_other_are_not_joined(client, columns):
    A = matrix(2, 20, entries=3000, side=901)
    X, G = values(np.random.default_rng(0), 2, 901, *columns)
    a, g = ag.tensor(A), ag.tensor(G)

    def backward(a, x):
        return ag.grad(a @ (x := ag.stop_gradient(x)), [a, x], g)

    rows, cols = A.tocoo().coords
    back = backward(a, X)[1]
    dA, dX = client.run(backward(a, back)[0], back)
    assert_close(dX, A.conj().T @ G)
    assert_close(dA.data, (G[rows] * dX[cols].conj()).reshape(A.nnz, -1).sum(1))


@pytest.mark.parametrize("dtype", [np.complex128, np.float32])
def test_scattered_columns_summed_in_several_copies(client, dtype):
    A = matrix(2, 20_001, dtype, entries=500_000, side=20_001)
    x = values(np.random.default_rng(0), 20_001, dtype=dtype)
    product, sums = client.run(ag.matmul(x, A), ag.to_dense(ag.sum(A, axis=0)))
    assert_close(product, x @ A)
    assert_close(sums, A.sum(0))


@pytest.mark.parametrize("places", [1, 7, 600])
@pytest.mark.parametrize("skewed", [False, True])
def test_many_terms_for_each_of_few_places(client, places, skewed):
    rng = np.random.default_rng(0)
    at, x = rng.integers(places, size=200_000), rng.random(200_000, np.float32)
    at[50_000 : 50_000 + 900 * skewed] = 0
    sums = client.run(ag.tensor(np.zeros(places, np.float32)).at[at].add(x))
    assert_allclose(sums, np.bincount(at, x), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("length", [5, 16, 33, 67, 512, 1500])
def test_the_first_of_the_extremes_in_each_run(client, dtype, length):
    rng = np.random.default_rng(0)
    x = rng.integers(-length, length, (300, length)).astype(dtype)
    if dtype != np.int64:
        for row, special in enumerate([np.nan, np.inf, -np.inf] * 60):
            x[row // 2, rng.integers(length, size=2)] = special
    names = ["max", "min", "argmax", "argmin"]
    results = client.run(*(getattr(ag, name)(x, 1) for name in names))
    for name, result in zip(names, results, strict=True):
        assert_array_equal(result, getattr(np, name)(x, 1))


def test_keeping_some_entries(client):
    A = matrix(1, 20, entries=300_000)
    A.data[np.random.default_rng(0).random(A.nnz) < 0.4] = 0
    lower, kept = client.run(ag.tril(A, 5), ag.eliminate_zeros(A))
    wanted = sp.tril(A, 5, "csr")
    A.eliminate_zeros()
    for ours, theirs in ((lower, wanted), (kept, A)):
        for part in ("indptr", "indices", "data"):
            assert_array_equal(getattr(ours, part), getattr(theirs, part))


@pytest.mark.parametrize("full_column", [False, True])
@pytest.mark.parametrize("reach", [20, 9001])
def test_times_sparse(client, reach, full_column):
    A, B = (matrix(seed, reach, entries=80_000, side=9001) for seed in (1, 4))
    if full_column:
        column = values(np.random.default_rng(0), 9001)
        A = A + sp.csr_array((column, (np.arange(9001), np.full(9001, 7))), A.shape)
    a, b = ag.tensor(A), ag.tensor(B)
    c = a @ b
    C, dA, dB = client.run(c, *ag.grad(ag.sum(ag.abs(c) ** 2), [a, b]))
    wanted = (A @ B).sorted_indices()
    assert_array_equal(C.indices, wanted.indices)
    assert_close(C.data, wanted.data)
    assert_close(dA.data, 2 * on(A, wanted @ B.conj().T))
    assert_close(dB.data, 2 * on(B, A.conj().T @ wanted))


@pytest.mark.parametrize(("reach", "entries"), [(20, 60_000), (9001, 20_000), (9001, 270_000)])
def test_long_sums_into_stripes_are_cut_into_phases(client, monkeypatch, reach, entries):
    A, B = matrix(1, reach, entries=entries, side=9001), matrix(4, 9, entries=30_000, side=9001)
    a, b, x = ag.tensor(A), ag.tensor(B), ag.tensor(values(np.random.default_rng(0), 9001))

    def gradients_and_launches():
        HOST.cache.shrink(0)
        with mock.patch.object(stripes, "Launcher", wraps=stripes.Launcher) as launches:
            results = [client.run(ag.grad(ag.norm(a @ y), [a, y])) for y in (x, b)]
        return [np.asarray(z.data) for pair in results for z in pair], launches.call_count

    whole, few = gradients_and_launches()
    monkeypatch.setattr(stripes, "PHASE_WORK", 1 << 16)
    monkeypatch.setattr(stripes, "SCATTERED_PHASE_WORK", 1 << 16)
    cut, many = gradients_and_launches()
    assert many > few
    for ours, wanted in zip(cut, whole, strict=True):
        assert_array_equal(ours, wanted)


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_repeated_results_share_nothing(client, format, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)  # as in conda's Python
    HOST.cache.shrink(0)
    A = matrix(1, 20).asformat(format)
    resident = client.put(A)
    results = [client.run(resident) for _ in range(6)]
    for result in results[:-1]:
        columns = result.indices if format == "csr" else result.coords[1]
        assert_array_equal(columns, A.tocoo().col)
        columns[:] = result.data[:] = 0
    del resident
    gc.collect()
    assert (results[-1] != A).nnz == 0


def test_indices_that_were_edited_are_never_given_out_again(client):
    A, rng = matrix(1, 20), np.random.default_rng(0)
    resident, kept = client.put(A), []
    for turn in range(40):
        columns = client.run(resident).indices
        assert_array_equal(columns, A.indices)
        if turn % 3 == 0:
            columns[rng.choice([0, -1, rng.integers(columns.size)])] += 1
        if turn % 7 == 0:
            kept.append((columns[5:], columns[5:].copy()))
    del resident
    HOST.cache.shrink(0)
    gc.collect()
    for view, copy in kept:
        assert_array_equal(view, copy)


def test_runs_of_one_program_share_no_temporaries(client):
    A = matrix(1, 20, entries=3000, side=500)
    a = client.put(A)

    def powers(x):
        second = a @ (a @ x)
        return ag.reshape(second, (20, 25)), a @ (a @ (second + x))

    xs = list(values(np.random.default_rng(0), 200, 500))
    for x, (second, fourth) in zip(xs, client.map(powers, xs, 8), strict=True):
        assert_close(second.ravel(), A @ (A @ x))
        assert_close(fourth, A @ (A @ (second.ravel() + x)))


def test_many_steps_hold_few_gradients_at_once(client):
    A = matrix(1, 20, entries=50_000, side=1000)
    a, state = ag.tensor(A / 10), ag.tensor(np.ones((1000, 2), complex))
    for _ in range(200):
        state = a @ state
    gradient = ag.grad(ag.sum(ag.abs(state)), a)
    client.run(gradient)
    HOST.buffers.shrink(0)
    tracemalloc.start()
    client.run(gradient)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80 * A.data.nbytes


@pytest.mark.parametrize("shape", [(3, 4, 5), (30, 40, 1), (2, 3000, 3)])
@pytest.mark.parametrize("flip_x", [False, True])
@pytest.mark.parametrize("flip_y", [False, True])
def test_dense_operands_stored_transposed(client, shape, flip_x, flip_y):
    rng, (m, k, n) = np.random.default_rng(0), shape
    X, Y, G = values(rng, m, k), values(rng, k, n), values(rng, m, n)
    x, y = ag.tensor(X.T if flip_x else X), ag.tensor(Y.T if flip_y else Y)
    z = (x.T if flip_x else x) @ (y.T if flip_y else y)
    Z, dX, dY = client.run(z, *ag.grad(z, [x, y], G))
    assert_close(Z, X @ Y)
    assert_close(dX.T if flip_x else dX, G @ Y.conj().T)
    assert_close(dY.T if flip_y else dY, X.conj().T @ G)


def test_an_endless_loop_that_stores_nothing_is_refused(client):
    empty = ag.tensor(sp.coo_array((2**21, 2**21)))
    with pytest.raises(ag.LimitError, match="budget"):
        client.run(ag.sum(ag.ones_like(ag.to_dense(empty))))

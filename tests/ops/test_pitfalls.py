"""Small inputs of the kinds that break sparse libraries, each with its right result."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csr_array

import argand as ag

from .plain import from_result

DATA = Path(__file__).parents[3] / "shared" / "data"
both_formats = pytest.mark.parametrize("format", ["coo", "csr"])


def public_matrix(name):
    if not DATA.is_dir():
        pytest.skip("the public matrices are not here")
    return csr_array(scipy.io.mmread(DATA / name, spmatrix=False))


def row(format, entries):
    """A 1 × 3 matrix from a dict of column -> value."""
    coords = ([0] * len(entries), list(entries))
    return ag.tensor(coo_array((list(entries.values()), coords), shape=(1, 3)).asformat(format))


def entries(result):
    plain = from_result(result)
    return dict(zip(map(tuple, plain.coords.T.tolist()), plain.values.tolist(), strict=True))


def random_complex(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


@both_formats
def test_missing_conjugate(client, format):
    A = ag.tensor(scipy.sparse.diags_array([1j, 2], format=format))
    b = ag.tensor([1 + 2j, 3j])
    dA, db = client.run(*ag.grad(A @ b, [A, b], np.ones(2, complex)))
    assert entries(dA) == {(0, 0): 1 - 2j, (1, 1): -3j}
    assert db.tolist() == [-1j, 2]


@both_formats
def test_gradient_read_from_the_wrong_slot(client, format):
    x, y = row(format, {0: 1 + 1j}), row(format, {2: 2j})
    dx, dy = client.run(*ag.grad(x - y, [x, y], np.array([[10 + 1j, 20, 30 + 3j]])))
    assert entries(dx) == {(0, 0): 10 + 1j}
    assert entries(dy) == {(0, 2): -30 - 3j}


@both_formats
def test_one_tensor_used_twice(client, format):
    x, g = row(format, {0: 1 + 2j, 2: 3j}), np.array([[1j, 5, 2]])
    of_sum, of_product = client.run(ag.grad(x + x, x, g), ag.grad(x * x, x, g))
    assert of_sum.data.tolist() == [2j, 4]
    assert of_product.data.tolist() == [2j * (1 - 2j), 4 * -3j]


def test_batch_offsets(client):
    shape, rng = (3, 2, 3), np.random.default_rng(0)
    x_at, y_at = ([0, 0, 0, 2], [0, 0, 1, 1], [0, 2, 1, 2]), ([0, 1, 1], [0, 0, 1], [2, 1, 0])
    x_dense, y_dense, g = (
        np.zeros(shape, complex),
        np.zeros(shape, complex),
        random_complex(rng, *shape),
    )
    x_dense[x_at], y_dense[y_at] = random_complex(rng, 4), random_complex(rng, 3)
    x = ag.sparse_csr_tensor([0, 2, 3, 0, 0, 0, 0, 0, 1], x_at[2], x_dense[x_at], shape)
    y = ag.sparse_csr_tensor([0, 1, 1, 0, 1, 2, 0, 0, 0], y_at[2], y_dense[y_at], shape)
    total, dx, dy = client.run(x + y, *ag.grad(x + y, [x, y], g))
    assert_array_equal(total.toarray(), x_dense + y_dense)
    assert total.crows.tolist() == [0, 2, 3, 0, 1, 2, 0, 0, 1]
    assert_array_equal(dx.data, g[x_at])
    assert_array_equal(dy.data, g[y_at])


@both_formats
@pytest.mark.parametrize("op", ["divide", "vector", "matrix"])
def test_dense_blow_up(client, format, op):
    size = 200_000
    a, b = random_complex(np.random.default_rng(0), 2, size)
    x, y = (ag.tensor(scipy.sparse.diags_array(values, format=format)) for values in (a, b))
    y = ag.tensor(b) if op == "vector" else y
    out = x / y if op == "divide" else x @ y
    tracemalloc.start()
    try:
        results = client.run(out, *ag.grad(ag.real(ag.sum(out)), [x, y]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500 * size
    value, dx, dy = (from_result(result).values for result in results)
    expected = (a / b, 1 / b, -a / b**2) if op == "divide" else (a * b, b, a)
    assert_allclose([value, dx.conj(), dy.conj()], expected, rtol=1e-13)


def test_inflated_product(client):
    A = public_matrix("young1c.mtx")
    product = client.run(ag.tensor(A) @ A)
    assert product.nnz == 10_357
    assert_allclose(product.toarray(), (A @ A).toarray(), rtol=1e-13)


def test_duplicates(client):
    def twice(*values):
        return [
            coo_array((values, ([0, 0], [1, 1])), shape=(1, 2)),
            csr_array((values, [1, 1], [0, 2]), shape=(1, 2)),
            ag.sparse_coo_tensor([[0, 0], [1, 1]], values, (1, 2)),
            ag.sparse_csr_tensor([0, 2], [1, 1], values, (1, 2)),
        ]

    for x in twice(1 + 1j, 2):
        assert entries(client.run(ag.conj(ag.conj(x)))) == {(0, 1): 3 + 1j}
    for x in twice(3, 4j):
        assert entries(client.run(ag.abs(x))) == {(0, 1): 5}


def test_each_duplicate_gets_the_whole_gradient(client):
    values = ag.tensor([3, 4j, -2])
    loss = ag.sum(ag.abs(ag.sparse_coo_tensor([[1, 1, 0]], values, (2,))))
    assert_allclose(client.run(ag.grad(loss, values)), [0.6 + 0.8j, 0.6 + 0.8j, -1], rtol=1e-15)


@pytest.mark.parametrize(
    "matrix",
    [
        coo_array(([1 + 1j, 2, 3j, 4], ([0, 1, 0, 2], [0, 0, 2, 2])), shape=(3, 3)),
        csr_array(([3j, 1 + 1j, 2, 4], [2, 0, 0, 2], [0, 2, 3, 4]), shape=(3, 3)),
    ],
    ids=["column order", "unsorted columns"],
)
def test_unsorted_input(client, matrix):
    other = np.arange(1, 10).reshape(3, 3) * (1 - 2j)
    A = ag.tensor(matrix)
    out = A.T * csr_array(other)
    result, dA = client.run(out, ag.grad(out, A, np.ones((3, 3), complex)))
    assert_array_equal(result.toarray(), matrix.toarray().T * other)
    rows, cols = from_result(matrix).coords
    assert_array_equal(dA.data, other[cols, rows].conj())


@both_formats
def test_stored_zeros(client, format):
    A = row(format, {0: 0j, 2: 2j})
    difference, dA = client.run(A - A, ag.grad(A @ np.array([3j, 1, 1]), A, np.ones(1, complex)))
    assert entries(difference) == {(0, 0): 0, (0, 2): 0}
    assert entries(dA) == {(0, 0): -3j, (0, 2): 1}


@both_formats
@pytest.mark.parametrize("shape", [(2, 3), (0, 3)])
def test_empty(client, format, shape):
    A, v = ag.tensor(coo_array(shape, dtype=complex).asformat(format)), ag.tensor([1j, 2, 3])
    loss = ag.sum(ag.abs(A @ v) ** 2) + ag.sum(ag.abs(ag.sqrt(A + A)))
    value, dA, dv = client.run(loss, *ag.grad(loss, [A, v]))
    assert (value, dA.format, dA.shape, dA.nnz, dv.tolist()) == (0, format, shape, 0, [0, 0, 0])


@both_formats
def test_product_of_disjoint_patterns(client, format):
    x, y = row(format, {0: 1j}), row(format, {2: 2j})
    for out in (x * y, x @ y.T):
        result, dx, dy = client.run(out, *ag.grad(ag.sum(ag.abs(out)), [x, y]))
        assert (result.nnz, entries(dx), entries(dy)) == (0, {(0, 0): 0}, {(0, 2): 0})


@both_formats
def test_index_overflow(client, format):
    def matrix(rows):
        coords = np.array([rows, [0] * len(rows)], np.int32)
        return ag.tensor(coo_array((np.ones(len(rows)), coords), (65537, 65536)).asformat(format))

    expected = {(0, 0): 1, (65536, 0): 1}
    assert entries(client.run(ag.coalesce(matrix([65536, 0])))) == expected
    assert entries(client.run(matrix([0]) + matrix([65536]))) == expected
    assert entries(client.run(matrix([0]) * matrix([65536]))) == {}
    assert entries(client.run(ag.reshape(matrix([0, 65536]), [-1]))) == {(0,): 1, (2**32,): 1}


@pytest.mark.parametrize(
    ("field", "damage", "message"),
    [
        ("indices", [0, 3], r"cols\[1\] is 3"),
        ("indices", [-1, 0], r"cols\[0\] is -1"),
        ("indptr", [0, 2, 1], r"crows\[2\]"),
        ("indptr", [0, 1, 1], r"crows\[2\]"),
        ("data", [1.0, 2, 3], "values.*3.*2"),
    ],
)
def test_bad_structure(field, damage, message):
    matrix = csr_array(np.eye(2, 3))
    setattr(matrix, field, np.array(damage))
    with pytest.raises(ag.ArgandError, match=message):
        ag.tensor(matrix)


def test_hybrid_values(client):
    blocks, g = random_complex(np.random.default_rng(0), 2, 3, 2, 4)
    values = ag.tensor(blocks)
    x = ag.sparse_coo_tensor([[2, 0, 2]], values, (3, 2, 4))
    result, gradient = client.run(x, ag.grad(x, values, g))
    assert result.indices.tolist() == [[0, 2]]
    assert_array_equal(result.data, [blocks[1], blocks[0] + blocks[2]])
    assert_array_equal(gradient, g[[2, 0, 2]])


def test_several_axes(client):
    array = np.arange(24).reshape(2, 3, 4) * 1j
    result = client.run(ag.sum(coo_array(array), axis=[0, 1]))
    assert_array_equal(result.toarray(), array.sum((0, 1)))


def test_scalar_precision(client):
    x = ag.tensor([1.0])
    for out in (x * 0.1, 0.1 * x, ag.scale(x, 0.1), ag.full_like(x, 0.1), x * (0.1 + 0j)):
        assert client.run(out).tolist() == [0.1]


def test_branch_cuts(client):
    roots = client.run(ag.sqrt(np.array([complex(-9, 0.0), complex(-9, -0.0)])))
    assert roots.tolist() == [3j, -3j]


def test_overflow_inside_a_formula(client):
    z = ag.tensor([1e200 + 1e200j])
    results = client.run(
        ag.abs([3e200 + 4e200j]), z / ag.tensor([1e200 + 1e200j]), ag.sqrt(z * 1e108)
    )
    assert_allclose(results, [[5e200], [1], [np.sqrt(1e308 + 1e308j)]], rtol=1e-15)
    assert client.run(ag.norm([3e200, 4e200j])) == pytest.approx(5e200, rel=1e-15)
    assert client.run(ag.norm([3e-200, 4e-200j])) == pytest.approx(5e-200, rel=1e-15, abs=0)


@pytest.mark.parametrize("dtype", ["complex128", "complex64", "float64"])
def test_gradient_at_zero(client, dtype):
    z = ag.tensor(coo_array((np.array([0, -2], dtype), ([0, 1],)), shape=(3,)))
    losses = [ag.sum(ag.abs(z)), ag.sum(ag.abs(z) ** 2), ag.norm(z), ag.norm(z * 0)]
    gradients = client.run(*(ag.grad(loss, z) for loss in losses))
    assert [g.data.tolist() for g in gradients] == [[0, -1], [0, -4], [0, -1], [0, 0]]


def test_real_parameter(client):
    angles = np.linspace(-3, 3, 7)
    theta = ag.tensor(angles)
    gradient = client.run(ag.grad(ag.sum(ag.real(ag.exp(1j * theta))), theta))
    assert gradient.dtype == np.float64
    assert_allclose(gradient, -np.sin(angles), atol=1e-15)


@both_formats
def test_second_derivative(client, format):
    rng = np.random.default_rng(0)
    stored = rng.random((5, 4)) < 0.6
    matrix, along_A = stored * random_complex(rng, 2, 5, 4)
    vector, along_x = random_complex(rng, 2, 4)

    def gradients_at(step):
        A, x = matrix + step * along_A, vector + step * along_x
        return 2 * stored * np.outer(A @ x, x.conj()), 2 * A.conj().T @ (A @ x)

    A, x = ag.tensor(coo_array(matrix).asformat(format)), ag.tensor(vector)
    dA, dx = ag.grad(ag.sum(ag.abs(A @ x) ** 2), [A, x])
    slope = ag.real(ag.sum(dA * along_A.conj()) + ag.sum(dx * along_x.conj()))
    results = client.run(*ag.grad(slope, [A, x]))
    for result, ahead, behind in zip(results, gradients_at(1e-6), gradients_at(-1e-6), strict=True):
        assert_allclose(from_result(result).array, (ahead - behind) / 2e-6, atol=1e-7)


def test_a_singular_matrix_is_an_error(client):
    A = public_matrix("dwg961a.mtx")
    with pytest.raises(ag.ArgandError, match="singular"):
        client.run(ag.solve(A, np.ones(961, complex)))


@pytest.mark.parametrize("method", ["gmres", "bicgstab", "cg"])
def test_an_iteration_that_stops_short_is_an_error(client, method):
    size = 50  # no x satisfies this, since every column sums to 0
    ring = np.roll(np.eye(size), 1, axis=0)
    with pytest.raises(ag.ArgandError, match=r"residual|singular"):
        client.run(
            ag.solve(csr_array(2 * np.eye(size) - ring - ring.T), np.ones(size), method=method)
        )


@pytest.mark.parametrize(
    "kind", [np.array, csr_array, coo_array, scipy.sparse.csc_array, scipy.sparse.csr_matrix]
)
def test_array_on_the_left(client, kind):
    left, right = np.array([[1, 2j], [0, 3]]), np.array([[1j, 1], [2, 5]])
    x = ag.tensor(right)
    is_matrix = kind is scipy.sparse.csr_matrix  # whose * is the matrix product
    elementwise = ag.multiply(kind(left), x) if is_matrix else kind(left) * x
    outputs = [kind(left) @ x, elementwise, kind(left) + x, kind(left) - x, kind(left) / x]
    outputs.append(np.float64(2) * x)
    expected = [left @ right, left * right, left + right, left - right, left / right, 2 * right]
    assert {type(out) for out in outputs} == {type(x)}
    assert_allclose([from_result(result).array for result in client.run(*outputs)], expected)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "Fortran": np.asfortranarray,
    "read-only": read_only,
    "misaligned": misaligned,
}


@pytest.mark.parametrize("index_dtype", ["int32", "int64", "uint32", "uint8"])
@pytest.mark.parametrize("lay_out", LAYOUTS.values(), ids=LAYOUTS)
def test_memory_layout(client, lay_out, index_dtype):
    rng = np.random.default_rng(0)
    values, right = random_complex(rng, 4), random_complex(rng, 3, 2)
    indices = np.array([[0, 0, 1, 2], [2, 0, 1, 1]], index_dtype)
    crows = np.array([0, 2, 3, 4], index_dtype)
    expected = coo_array((values, indices), shape=(3, 3)) @ right
    matrix = csr_array((values, indices[1], crows), shape=(3, 3))
    matrix.data, matrix.indices, matrix.indptr = map(lay_out, (values, indices[1], crows))
    for A in (
        ag.sparse_coo_tensor(lay_out(indices), lay_out(values), (3, 3)),
        ag.sparse_csr_tensor(lay_out(crows), lay_out(indices[1]), lay_out(values), (3, 3)),
        ag.tensor(matrix),
    ):
        assert_allclose(client.run(A @ lay_out(right)), expected, rtol=1e-14)


def test_setting_a_slice_leaves_the_computed_original_alone(client):
    x = ag.tensor(np.arange(6.0))
    twice = x * 2
    changed = twice.at[1:3].set(x[:2] + 10)
    assert client.run(changed).tolist() == [0, 10, 11, 6, 8, 10]
    assert client.run(changed - twice).tolist() == [0, 8, 7, 0, 0, 0]

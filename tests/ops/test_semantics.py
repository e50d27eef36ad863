"""Rules that hold across ops: patterns, order, promotion, size, ownership and errors."""

import contextlib
import itertools
import random
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csr_array

import argand as ag
from argand.engine.tensors.graph import OPS

from .checks import assert_close, assert_same_structure, precision, run
from .plain import BFLOAT16, from_result
from .record import ALL
from .records.shapes import rearranged
from .samples import coo, csr, dense
from .test_pitfalls import entries

HUGE = 2**40


def made(layout, dtype="complex128"):
    return layout.make(np.random.default_rng(0), dtype, "int64")


@pytest.mark.parametrize("format", ["csr", "coo", "csc", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("kind", [scipy.sparse.coo_array, scipy.sparse.coo_matrix])
def test_every_scipy_format_is_an_input(client, kind, format):
    array = made(csr(4, 6)).array
    result = client.run(ag.tensor(kind(array).asformat(format)))
    assert result.format == ("coo" if format == "coo" else "csr")
    assert_array_equal(result.toarray(), array)


@pytest.mark.parametrize("dtype", ["complex64", "bfloat16", "bool"])
@pytest.mark.parametrize(
    "layout", [csr(3, 4, 5), coo(5, 2, sparse_dim=1), coo(3, 4), dense()], ids=str
)
def test_any_result_is_an_input(client, layout, dtype):
    given = made(layout, dtype)
    result = client.run(ag.tensor(client.run(ag.tensor(given.to_data()))))
    assert_same_structure(from_result(result), given, given.dtype)
    assert_array_equal(result.toarray() if given.sparse else result, given.array)


def test_values_never_change_a_pattern(client):
    x = ag.tensor(csr_array(([0.0, -1.0, 1.0], [0, 1, 2], [0, 3]), shape=(1, 4)))
    outputs = [x * 0, ag.relu(x), x - x, x + (-x), ag.isnan(x), ag.imag(x), ag.zeros_like(x)]
    outputs += [ag.coalesce(x), ag.to_sparse_coo(x), ag.mask_as(np.zeros((1, 4)), x)]
    outputs += [x * np.zeros(4), ag.add_n([x, -x]), ag.cast(x * 0.1, value_dtype="int8")]
    assert [result.nnz for result in client.run(*outputs)] == [3] * len(outputs)


def test_a_product_keeps_entries_that_cancel(client):
    product = ag.tensor(csr_array([[1.0, -1.0]])) @ csr_array([[1.0], [1.0]])
    assert entries(client.run(product)) == {(0, 0): 0}


def test_conversion_keeps_exactly_the_non_zeros(client):
    array = np.array([[0, -0.0, 5e-324, 5e-324j, np.nan, complex(0, -0.0)]])
    for convert in (ag.to_sparse_coo, ag.to_sparse_csr):
        assert list(entries(client.run(convert(array)))) == [(0, 2), (0, 3), (0, 4)]


def test_one_graph_follows_its_inputs_patterns_and_values(client):
    for array in ([[1.0, 0], [0, 2]], [[0, 3.0], [4, 0]], [[0.0, 0], [0, 0]], [[5.0, 6], [7, 0]]):
        for x in (ag.tensor(csr_array(array)), ag.to_sparse_csr(ag.tensor(array) * 1)):
            assert_array_equal(client.run(ag.to_dense(x + x) @ [1, 10]), np.dot(array, [2, 20]))


def test_one_graph_follows_its_scalars(client):
    x = ag.tensor([2.0])
    for factor in (2, 3, 2.0, 0.5, 0.0, -0.0, 1, -1, 1j, True):
        results = client.run(x * factor, ag.scale(x, factor), x**factor)
        assert_allclose(results, [[2.0 * factor], [2.0 * factor], [2.0**factor]], rtol=1e-15)
        assert np.signbit(results[1].real) == np.signbit(np.real(factor))


def test_division_by_an_absent_entry_follows_ieee(client):
    x = coo_array(([1.0, -1.0, 0.0], ([0, 1, 2],)), shape=(6,))
    y = coo_array(([2.0, 0.0], ([3, 4],)), shape=(6,))
    result = client.run(ag.divide(x, y))
    assert result.coords[0].tolist() == [0, 1, 2, 3, 4]
    assert_array_equal(result.data, [np.inf, -np.inf, np.nan, 0, np.nan])


def test_absent_entries_are_not_multiplied(client):
    A, v = ag.tensor(csr_array([[2.0, 0], [0, 0]])), np.array([1, np.nan])
    results = client.run(A @ v, v @ A, ag.sum(A * v, axis=0), ag.vdot(A, np.array([v, v])))
    assert [from_result(result).array.tolist() for result in results] == [[2, 0]] * 3 + [2]


def test_promotion_is_numpys():
    for a, b in itertools.product(set(ALL) - {"bfloat16"}, repeat=2):
        x, y = np.ones(1, a), np.ones(1, b)
        assert ag.multiply(x, y).dtype == ag.add_n([x, y]).dtype == (x * y).dtype, (a, b)
        assert ag.divide(x, y).dtype == (x / y).dtype, (a, b)
    assert ag.add(np.ones(1, BFLOAT16), np.ones(1, "float16")).dtype == np.float32


@pytest.mark.parametrize("scalar", [True, 3, 0.1, 0.1j, np.float64(0.1), np.int8(3)], ids=repr)
@pytest.mark.parametrize("dtype", ["complex128", "complex64", "float32", "float16", "int8", "bool"])
def test_python_scalars_are_weak_and_numpys_are_not(client, dtype, scalar):
    array = np.array([1, 2, 3], dtype)
    expected = array * scalar
    result = client.run(ag.tensor(array) * scalar)
    assert result.dtype == expected.dtype
    assert_close(result, expected, precision(result.dtype))


def test_an_integer_that_does_not_fit_is_refused(client):
    """NumPy 2 refuses it too, rather than wrap it round."""
    for dtype, scalar in [("int8", 300), ("uint8", -1), ("int32", 2**40)]:
        with pytest.raises(ag.ArgandError, match=dtype):
            client.run(ag.tensor(np.ones(2, dtype)) * scalar)


def test_64_bit_integers_stay_exact(client):
    big = 2**62 + 1
    x = ag.tensor(csr_array(np.array([[big, 2]])))
    results = client.run(ag.sum(x), ag.sum(x * 1 - x + x), ag.sum(x @ np.array([1, 1])))
    assert [int(result) for result in results] == [big + 2] * 3
    assert client.run(ag.full_like(x, big)).data.tolist() == [big, big]


def test_a_cast_rounds_even_inside_a_longer_formula(client):
    array = np.array([0.1, 1 / 3, 2.7, -2.7])
    for dtype in ("float32", "float16", "bfloat16", "int32"):
        there_and_back = ag.cast(ag.cast(array, value_dtype=dtype), value_dtype="float64")
        assert_array_equal(client.run(there_and_back * 2), array.astype(dtype).astype(float) * 2)


@pytest.mark.parametrize("layout", [csr(3, 4), coo(3), coo(3, 4, sparse_dim=1)], ids=str)
@pytest.mark.parametrize(
    "densify",
    [ag.exp, lambda x: x + 1, lambda x: 1 - x, lambda x: x**0, lambda x: 1 / x, lambda x: x + 1j],
)
def test_nothing_densifies_silently(layout, densify):
    with pytest.raises(ag.ArgandError, match="with_values") as caught:
        densify(ag.tensor(made(layout).to_data()))
    assert "to_dense" in str(caught.value)


LAST = HUGE - 1
ON_HUGE = {
    "abs": (lambda x, y: ag.abs(x), {(0, LAST): 2, (5, 5): 3, (LAST, 0): 1}),
    "add": (lambda x, y: x + y, {(0, LAST): 2, (5, 5): 7, (LAST, 0): 1, (LAST, LAST): 5}),
    "multiply": (lambda x, y: x * y, {(5, 5): 12}),
    "add_n": (lambda x, y: ag.add_n([y, y, x * y]), {(5, 5): 20, (LAST, LAST): 10}),
    "mask_as": (lambda x, y: ag.mask_as(x, y), {(5, 5): 3, (LAST, LAST): 0}),
    "stack": (lambda x, y: ag.stack([x * y, x * y]), {(0, 5, 5): 12, (1, 5, 5): 12}),
    "unstack": (lambda x, y: ag.unstack(ag.stack([x, y], -1), 2)[1], {(5, 5): 4, (LAST, LAST): 5}),
    "concat": (lambda x, y: ag.concat([x * y, x * y]), {(5, 5): 12, (HUGE + 5, 5): 12}),
    "sum": (lambda x, y: ag.sum(x + y, axis=0), {(0,): 1, (5,): 7, (LAST,): 7}),
    "mean": (lambda x, y: ag.mean(y, axis=1), {(5,): 4 / HUGE, (LAST,): 5 / HUGE}),
    "softmax": (lambda x, y: ag.softmax(y), {(5, 5): 1, (LAST, LAST): 1}),
    "transpose": (lambda x, y: x.T, {(0, LAST): 1, (5, 5): 3, (LAST, 0): 2}),
    "slice": (lambda x, y: x[5:, :6], {(0, 5): 3, (LAST - 5, 0): 1}),
    "step": (lambda x, y: y[::-1], {(0, LAST): 5, (LAST - 5, 5): 4}),
    "take": (lambda x, y: ag.take(x, [-1, 5, 5]), {(0, 0): 1, (1, 5): 3, (2, 5): 3}),
    "index arrays": (lambda x, y: x[[5, 0, 1], [5, LAST, 1]], {(0,): 3, (1,): 2}),
    "outer indexing": (lambda x, y: x[np.ix_([5, 0], [5, LAST])], {(0, 0): 3, (1, 1): 2}),
    "diagonal": (lambda x, y: ag.diagonal(x), {(5,): 3}),
    "matmul": (lambda x, y: x @ y, {(0, LAST): 10, (5, 5): 12}),
    "kron": (lambda x, y: ag.kron(x * y, coo_array([[0, 2.0]])), {(5, 11): 24}),
    "reshape": (
        lambda x, y: ag.reshape(y, [2**20, 2**60]),
        {(0, 5 * HUGE + 5): 4, (2**20 - 1, 2**60 - 1): 5},
    ),
}


def huge_pair():
    x = coo_array(([1.0, 2.0, 3.0], ([LAST, 0, 5], [0, LAST, 5])), shape=(HUGE, HUGE))
    y = coo_array(([4.0, 5.0], ([5, LAST], [5, LAST])), shape=(HUGE, HUGE))
    return ag.tensor(x), ag.tensor(y)


@pytest.mark.parametrize(("function", "expected"), ON_HUGE.values(), ids=ON_HUGE)
def test_a_huge_shape_is_ordinary(client, function, expected):
    x, y = huge_pair()
    out = function(x, y)
    result, dx, dy = client.run(out, *ag.grad(ag.sum(out), [x, y], allow_unused=True))
    assert entries(result) == expected
    assert (dx.coords[0].tolist(), dy.coords[0].tolist()) == ([LAST, 0, 5], [5, LAST])
    assert np.isfinite([*dx.data, *dy.data]).all()


def test_scalars_of_a_huge_shape(client):
    x, y = huge_pair()
    results = client.run(ag.sum(x), ag.mean(x) * 2.0**80, ag.vdot(x, y), ag.norm(x), x[LAST, 0])
    assert_allclose(results, [6, 6, 12, 14**0.5, 1], rtol=1e-15)


@pytest.mark.parametrize("convert", [ag.to_dense, ag.to_sparse_csr])
def test_a_result_too_large_for_memory_is_refused(client, convert):
    with pytest.raises(ag.ArgandError, match=r"large|memory"):
        client.run(convert(huge_pair()[0]))


KEYS = [
    2,
    -1,
    (1, 2),
    (1, 2, -1),
    slice(1, None),
    slice(None, None, -1),
    (slice(3, 0, -2), slice(None), slice(1, 99, 3)),
    (..., 1),
    (None, 1, ..., None),
    (slice(2, 2), 1),
    [3, 0, 3],
    (slice(None), np.array([[0, 1], [-1, 0]])),
    ([0, 3, 0], [1, 2, 1]),
    ([0, 3], slice(None), [1, 2]),
    (0, slice(None), [1, 2]),
    np.ix_([2, 0], [1, 1, 0]),
    np.array([True, False, True, True]),
    (slice(None), np.arange(15).reshape(3, 5) % 4 == 0),
    [],
    (),
]


@pytest.mark.parametrize(
    "layout", [dense(4, 3, 5), coo(4, 3, 5, unsorted=True), csr(4, 3, 5)], ids=str
)
@pytest.mark.parametrize("key", KEYS, ids=lambda key: "".join(str(key).split()))
def test_indexing_is_numpys(client, layout, key):
    given = made(layout)
    expected = rearranged(lambda array: array[key], [given])
    x = ag.tensor(given.to_data())
    weights = made(dense(*expected.shape)).array
    result, gradient = run(client, x[key], ag.grad(x[key], x, weights))
    assert result.sparse == expected.sparse
    assert_array_equal(result.array, expected.array, strict=True)
    assert_array_equal(result.stored, expected.stored)
    scattered = np.zeros(given.shape, complex)
    np.add.at(scattered, key, weights)
    assert_allclose(gradient.values, given.filled_from(scattered).values, rtol=1e-14)


@pytest.mark.parametrize("layout", [dense(4, 3), csr(4, 3)], ids=str)
@pytest.mark.parametrize(
    "key", [4, -5, (0, 3), (0, 0, 0), [4], 0.5, "a", slice(0, 1, 0), [True]], ids=str
)
def test_an_index_that_numpy_refuses_is_refused(client, layout, key):
    with pytest.raises(ag.ArgandError):
        client.run(ag.tensor(made(layout).to_data())[key])


UNCHANGED = [lambda x: x, lambda x: x * 1, ag.stop_gradient, ag.real, lambda x: ag.add_n([x])]


def buffers_of(data):
    if isinstance(data, np.ndarray):
        return [data]
    return [data.data, *(data.coords if data.format == "coo" else (data.indptr, data.indices))]


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("layout", [dense(4, 5), csr(4, 5), coo(4, 5)], ids=str)
def test_inputs_and_results_never_share_memory(client, layout, resident):
    given = made(layout, "float64")
    data = given.to_data()
    x = client.put(data) if resident else ag.tensor(data)
    outputs = [function(x) for function in UNCHANGED * 2]
    spoiled = [data]
    for _ in range(2):
        for buffer in (buffer for item in spoiled for buffer in buffers_of(item)):
            buffer[...] = 0
        spoiled = client.run(*outputs)
        for result in spoiled:
            assert_array_equal(from_result(result).array, given.array)
        buffers = [buffer for result in spoiled for buffer in buffers_of(result)]
        assert not any(np.shares_memory(*pair) for pair in itertools.combinations(buffers, 2))


def test_constants_and_indices_are_copied_when_an_op_is_called(client):
    indices, values, constant = np.array([[0, 2]]), np.array([1.0, 2.0]), np.array([3.0, 4, 5])
    out = ag.sparse_coo_tensor(indices, values, (3,)) * constant
    indices[:], values[:], constant[:] = 1, 0, 0
    assert entries(client.run(out)) == {(0,): 3, (2,): 10}


def test_a_view_of_a_result_survives_later_runs(client):
    x = ag.tensor(np.ones(200_000))
    views = [client.run(x * float(factor))[5:] for factor in range(6)]
    assert [np.unique(view).tolist() for view in views] == [[factor] for factor in range(6)]


def test_threads_share_a_client(client):
    matrix = made(csr(331, 1409, fill="skewed")).to_data()
    A = ag.tensor(matrix)

    def product(factor):
        return client.run(ag.sin(A * 0.5 + A) @ np.full(1409, factor))

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(product, np.arange(1.0, 25)))
    assert_allclose(results, np.outer(np.arange(1.0, 25), (1.5 * matrix).sin().sum(1)), atol=1e-10)


MISTAKES = [
    lambda x: x @ np.ones(3),
    lambda x: x + np.ones((4, 3)),
    lambda x: ag.relu(x),
    lambda x: ag.sum(x, axis=2),
    lambda x: ag.sum(x, axis="rows"),
    lambda x: ag.grad(x, x),
    lambda x: ag.stack([x, np.ones(2)]),
    lambda x: x * "two",
    lambda x: x * None,
    lambda x: ag.tensor([[1, 2], [3]]),
    lambda x: ag.values(ag.to_dense(x)),
    lambda x: bool(x),
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_reported_at_the_users_line(mistake):
    with pytest.raises(ag.ArgandError) as caught:
        mistake(ag.tensor(made(csr(3, 4)).to_data()))
    lines = [
        frame.lineno for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__
    ]
    assert lines[-1] == mistake.__code__.co_firstlineno


def test_a_mistake_that_only_data_shows_is_reported_by_run(client):
    values = ag.values(ag.to_sparse_coo([1.0, 0, 2]))
    assert client.run(values + np.ones(2)).tolist() == [2, 3]
    with pytest.raises(ag.ArgandError, match=r"\(3,\)"):
        client.run(values + np.ones(3))


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op._divert])
def test_other_spellings_refuse_nonsense_clearly(name):
    tensors = [ag.tensor(x) for x in (np.ones(3), np.eye(3), sp.eye_array(3, format="csr"), 1.5)]
    values = [*tensors, 0, 1, 2.5, 1j, None, "a", np.inf, [0], [[0]], [[1, 2], [3]], [None], {}]
    rng, names = random.Random(0), [p.name for p in OPS[name].parameters]
    for _ in range(500):
        args = [rng.choice(tensors), *rng.choices(values, k=rng.randrange(4))]
        named = {key: rng.choice(values) for key in rng.choices(names, k=rng.randrange(2))}
        with contextlib.suppress(ag.ArgandError):
            assert isinstance(OPS[name](*args, **named), ag.Tensor | tuple)


def test_an_attr_given_as_a_tensor_is_read_on_every_call(client):
    x = ag.tensor(array := np.array([[-1.0, 2], [3, 4]]))
    for axis, shape in enumerate([(1, 4), (4, 1)]):
        given = ag.tensor(axis)
        np.testing.assert_array_equal(client.run(ag.sum(x, given)), array.sum(axis))
        np.testing.assert_array_equal(client.run(ag.sum(x, axis=given)), array.sum(axis))
        np.testing.assert_array_equal(client.run(ag.tril(x, -given)), np.tril(array, -axis))
        assert ag.reshape(x, ag.tensor(shape)).shape == shape


def test_pythons_sum_adds_sparse_tensors(client):
    A = ag.tensor(csr_array([[1j, 0], [0, 2]]))
    assert client.run(sum([A, A, A])).data.tolist() == [3j, 6]

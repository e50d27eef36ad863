"""Broadcasts, transposes, windows and takes inside fused loops, and small dense products."""

import numpy as np
import pytest

import argand as ag

TYPES = ["complex128", "float32", "complex64", "float64", "int16"]


def integers(rng, dtype, shape):
    """Small, so that all arithmetic is exact."""
    re, im = rng.integers(-4, 5, (2, *shape))
    return (re + 1j * im if dtype.startswith("c") else re).astype(dtype)


def random_move(rng, shape):
    axis = int(rng.integers(len(shape)))
    before, length = (slice(None),) * axis, shape[axis]
    match rng.integers(4):
        case 0:
            perm = rng.permutation(len(shape)).tolist()
            return lambda x, library: library.transpose(x, perm)
        case 1:
            cut = slice(int(rng.integers(length)), None, int(rng.choice([1, 2, -1, -3])))
            return lambda x, _: x[(*before, cut)]
        case 2:
            indices = rng.integers(-length, length, rng.choice([1, 5, 300]))
            return lambda x, library: library.take(x, indices, axis)
    ones = np.ones(shape, np.int8)
    return lambda x, _: x[(*before, slice(0, 1))] * ones


@pytest.mark.parametrize("seed", range(40))
def test_moves_agree_with_numpy(client, seed):
    rng = np.random.default_rng(seed)
    dtype, shape = TYPES[seed % 5], rng.choice([1, 2, 3, 8, 16, 37], rng.integers(1, 4))
    x = integers(rng, dtype, shape)
    first = random_move(rng, x.shape)
    second = random_move(rng, first(x, np).shape)

    def move(z, library):
        return second(first(z, library), library)

    tensor = ag.tensor(x)
    np.testing.assert_array_equal(client.run(move(tensor, ag) * 2), move(x, np) * 2)
    if dtype != "int16":
        sources = move(np.arange(x.size).reshape(x.shape), np)
        cotangent, expected = integers(rng, dtype, sources.shape), np.zeros(x.size, dtype)
        np.add.at(expected, sources, cotangent)
        gradient = client.run(ag.grad(move(tensor, ag), tensor, cotangent))
        np.testing.assert_array_equal(gradient.ravel(), expected)


@pytest.mark.parametrize("width", [2, 3, 8, 13, 1100])
@pytest.mark.parametrize("dtype", ["complex128", "float32"])
def test_several_layouts_in_one_loop_of_many_blocks(client, dtype, width):
    rng = np.random.default_rng(0)
    x = integers(rng, dtype, (3500 // width, 3, width))
    order = rng.permutation(width)

    def mixed(x):
        return x[:, :1] * x[::-1, ::-1] + x[..., order] * x[0, :, :1] + x.T.copy().T[:, [2, 0, 0]]

    result, total = client.run(mixed(tensor := ag.tensor(x)), mixed(tensor).sum())
    np.testing.assert_array_equal(result, mixed(x))
    assert total == mixed(x).sum()


@pytest.mark.parametrize("columns", [slice(1, 4), slice(None, None, -2), [4], [0, 1, 3]], ids=str)
def test_setting_columns(client, columns):
    rng = np.random.default_rng(0)
    x, cotangent = integers(rng, "float64", (2, 6, 5))
    new = integers(rng, "float64", x[:, columns].shape)
    tensors = ag.tensor(x), ag.tensor(new)
    changed = tensors[0].at[:, columns].set(tensors[1])
    result, dx, dnew = client.run(changed, *ag.grad(changed, tensors, cotangent))
    np.testing.assert_array_equal(dnew, cotangent[:, columns])
    x[:, columns], cotangent[:, columns] = new, 0
    np.testing.assert_array_equal(result, x)
    np.testing.assert_array_equal(dx, cotangent)


@pytest.mark.parametrize("flipped", [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("lengths", [(3, 5, 2), (1, 300, 7), (7, 300, 1), (1, 9, 1), (50, 40, 60)])
def test_dense_products(client, lengths, flipped):
    rng = np.random.default_rng(0)
    x, y = (integers(rng, "complex128", (2, *lengths[at : at + 2])) for at in (0, 1))
    left, right = (
        ag.transpose(z.swapaxes(1, 2), [0, 2, 1]) if flip else ag.tensor(z)
        for z, flip in zip((x, y), flipped, strict=True)
    )
    np.testing.assert_array_equal(client.run(left @ right), x @ y)


def test_indices_are_checked_on_every_call(client):
    pick = client.function(lambda x, indices: ag.take(x, indices))
    x = np.arange(5.0)
    assert pick(x, np.array([4, -5])).tolist() == [4, 0]
    for wrong in (5, -6, 2**62):
        with pytest.raises(ag.TensorError, match=rf"indices\[1\] is {wrong}"):
            pick(x, np.array([0, wrong]))


def test_set_columns_under_transforms(client):
    x = integers(np.random.default_rng(0), "float64", (5, 3, 4))

    def by_setting(x):
        return x.at[:, 1::2].set(x[:, ::2] ** 2)

    def by_stacking(x):
        return ag.stack([x[:, ::2], x[:, ::2] ** 2], -1).reshape(3, 4)

    def results(change):
        members = ag.vmap(change)(batch := ag.tensor(x))
        last, _ = ag.scan(lambda carry, row: (change(carry) + row, None), x[0], batch[:2])
        jacobian = ag.jacobian(change(first := batch[0]), first).to_dense()
        return client.run(members, last, jacobian, ag.grad(members.sum() + last.sum(), batch))

    for ours, expected in zip(results(by_setting), results(by_stacking), strict=True):
        np.testing.assert_array_equal(ours, expected)

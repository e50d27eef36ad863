"""The sparse layers give what Paddle's give, where that is installed."""

import numpy as np
import pytest

import argand as ag

paddle = pytest.importorskip("paddle")

CALLS = [
    ("conv3d", (3, 3, 3), {}),
    ("conv3d", (2, 3, 1), {"stride": [2, 1, 3], "padding": [1, 0, 2]}),
    ("conv3d", (3, 2, 2), {"dilation": 2, "padding": 1}),
    ("conv2d", (3, 2), {"stride": 2, "padding": 1}),
    ("subm_conv3d", (3, 3, 3), {}),
    ("subm_conv3d", (3, 1, 5), {"padding": 1}),
    ("subm_conv2d", (3, 3), {"padding": 1}),
    ("max_pool3d", None, {"kernel_size": 2}),
    ("max_pool3d", None, {"kernel_size": [3, 2, 3], "stride": 2, "padding": 1}),
]


def points(rng, grid):
    indices = np.stack(np.nonzero(rng.random(grid) < 0.2))
    return indices, rng.normal(size=(indices.shape[1], 3))


@pytest.mark.parametrize(("name", "taps", "options"), CALLS, ids=str)
def test_values_and_gradients(client, name, taps, options):
    rng = np.random.default_rng(0)
    grid = (2, 6, 7, 8)[: 4 if "3d" in name else 3]
    indices, *arrays = points(rng, grid)
    arrays += [rng.normal(size=(*taps, 3, 4)), rng.normal(size=4)] if taps else []

    given = [ag.tensor(array) for array in arrays]
    x = ag.sparse_coo_tensor(indices, given[0], (*grid, 3))
    y = getattr(ag, name)(x, *given[1:], **options)
    ours, gradients = client.run(y, ag.grad((y**2).sum(), given))

    leaves = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    x = paddle.sparse.sparse_coo_tensor(indices, leaves[0], (*grid, 3), stop_gradient=False)
    theirs = getattr(paddle.sparse.nn.functional, name)(x, *leaves[1:], **options)
    (theirs.values() ** 2).sum().backward()

    assert ours.shape == tuple(theirs.shape)
    np.testing.assert_array_equal(ours.indices, theirs.indices().numpy())
    np.testing.assert_allclose(ours.data, theirs.values().numpy(), 1e-12, 1e-12)
    for gradient, leaf in zip(gradients, leaves, strict=True):
        np.testing.assert_allclose(gradient, leaf.grad.numpy(), 1e-10, 1e-10)


@pytest.mark.parametrize(("taps", "dilation"), [((2, 3, 4), 1), ((3, 3, 3), 2)])
def test_submanifolds_that_paddle_puts_on_another_grid(client, taps, dilation):
    """It pads by half the taps, whatever their span, so most of its entries aren't the input's."""
    rng, shape = np.random.default_rng(0), (2, 6, 7, 8, 3)
    parts, weight = points(rng, shape[:-1]), rng.normal(size=(*taps, 3, 4))
    ours = ag.subm_conv3d(x := ag.sparse_coo_tensor(*parts, shape), weight, dilation=dilation)
    everywhere = ag.conv3d(x, weight, padding=[n // 2 * dilation for n in taps], dilation=dilation)
    ours, everywhere = client.run(ours, everywhere.to_dense())
    x = paddle.sparse.sparse_coo_tensor(*parts, shape)
    theirs = paddle.sparse.nn.functional.subm_conv3d(x, paddle.to_tensor(weight), dilation=dilation)

    shift = np.array([0, *(n // 2 * (dilation - 1) for n in taps)])[:, None]
    at_theirs = everywhere[*(theirs.indices().numpy() + shift)]
    np.testing.assert_allclose(theirs.values().numpy(), at_theirs, 1e-12, 1e-12)
    np.testing.assert_allclose(ours.data, everywhere[*parts[0]], 1e-12, 1e-12)


@pytest.mark.parametrize("masked", [False, True])
def test_attention(client, masked):
    """On a CPU, Paddle has only the softmax of it as a sparse op."""
    rng, (batch, heads, length, width) = np.random.default_rng(0), (2, 3, 7, 4)
    arrays = rng.normal(size=(3, batch, heads, length, width))
    stored = (rng.random((batch, heads, length, length)) < 0.5) | np.eye(length, dtype=bool)
    masks = [rng.random(shape) < 0.8 for shape in ((batch, length), (length, length))] * masked
    given, flat = [ag.tensor(array) for array in arrays], (batch * heads, length, length)
    y = ag.attention(*given, ag.to_sparse_csr(stored.reshape(flat)), *(1.0 * x for x in masks))
    ours, gradients = client.run(y, ag.grad((y**2).sum(), given))

    q, k, v = leaves = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    is_open = stored & masks[0][:, None, None] & masks[1] if masked else stored
    scores = (q @ k.transpose([0, 1, 3, 2]) / width**0.5)[paddle.to_tensor(is_open)]
    indices = np.stack(np.nonzero(is_open.reshape(flat)))
    scores = paddle.sparse.sparse_coo_tensor(indices, scores, flat, stop_gradient=False)
    theirs = paddle.sparse.nn.functional.softmax(scores).to_dense().reshape(stored.shape) @ v
    (theirs**2).sum().backward()

    np.testing.assert_allclose(ours, theirs.numpy(), 1e-12, 1e-12)
    for gradient, leaf in zip(gradients, leaves, strict=True):
        np.testing.assert_allclose(gradient, leaf.grad.numpy(), 1e-10, 1e-10)

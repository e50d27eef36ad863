import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp

import argand as ag
from tests.bridges import systems
from tests.bridges.systems import SOLVES, TYPES, N, arguments, random

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:.*torch.jit.script")

from argand.torch import wrap  # noqa: E402

close = torch.testing.assert_close


def leaves(*arrays):
    return [torch.tensor(array, requires_grad=True) for array in arrays]


@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("fn", [systems.field, systems.loss, systems.several])
def test_gradcheck(remote, fn, types):
    f, args = wrap(remote.function(fn)), leaves(*arguments(*types))
    assert torch.autograd.gradcheck(f, args, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, args, fast_mode=True)


@pytest.mark.parametrize("name", ["loss", "several"])
def test_it_matches_dense_pytorch(remote, name):
    twin = systems.dense_twins(torch, torch.tensor(systems.PLACE + 0j))[name]
    f, args = wrap(remote.function(getattr(systems, name))), leaves(*arguments())
    close(f(*args), twin(*args))
    seeds = [torch.randn_like(x) for x in twin(*args)] if name == "several" else torch.tensor(-3.0)
    close(torch.autograd.grad(f(*args), args, seeds), torch.autograd.grad(twin(*args), args, seeds))


def test_transformations(local):
    twin = systems.dense_twins(torch, torch.tensor(systems.PLACE + 0j))["loss"]
    f, values = wrap(local.function(systems.loss)), torch.tensor(arguments(float)[0])
    batch = torch.tensor(random((N, 3), float))
    for transform in (torch.func.grad, torch.func.jacfwd, torch.func.hessian):
        expected = torch.stack([transform(twin)(values, b) for b in batch.T])
        close(torch.vmap(transform(f), (None, 1))(values, batch), expected)


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float16, torch.float32, torch.complex64, torch.complex128]
)
def test_types_are_kept(remote, dtype):
    x = torch.tensor([1, -2], dtype=dtype, requires_grad=True)
    f = wrap(remote.function(lambda x, k: {"y": x * x * k, "nan": ag.isnan(x)}))
    result = f(x, k=0.5)
    close(result, {"y": x * x * 0.5, "nan": x.isnan()})
    result["y"].backward(torch.ones_like(x))
    close(x.grad, x.detach())


def test_views_and_other_arguments(remote):
    A, (x,) = sp.csr_array(random((N, N))), leaves(random(2 * N))
    f = wrap(remote.function(lambda A, B, C, x, at: ag.take((A + B + C) @ x, at)))
    matrix, at = torch.tensor(A.toarray()), torch.tensor([3, 3, 0])
    ours = f(A, remote.put(A), matrix.to_sparse_csr(), x[::2].conj(), at)
    A.data[:] = 0  # too late to matter
    theirs = (3 * matrix @ x[::2].conj())[at]
    close(ours, theirs)
    close(*(torch.autograd.grad(y.imag.sum(), x) for y in (ours, theirs)))


def test_both_passes_use_one_trace(local):
    weight, (x,) = np.array([2.0]), leaves([1.0])
    y = wrap(local.function(lambda x: x * weight))(x)
    weight[:] = 5
    y.backward()
    assert x.grad == 2


@pytest.mark.parametrize("fn", SOLVES.values(), ids=SOLVES)
def test_backward_does_not_factor_again(local, in_fronts, factorisations, fn):
    args = leaves(*arguments())
    wrap(local.function(fn))(*args).abs().sum().backward()
    assert len(factorisations) == 1
    assert args[0].grad.any()


def test_a_fixed_matrix_goes_once_for_both_passes(remote, requests):
    A, (b,) = sp.csr_array(random((N, N))), leaves(random(N))
    wrap(remote.function(ag.solve))(A, b).real.sum().backward()
    assert requests == ["/v1/tensors", "/v1/run", "/v1/run"]
    np.testing.assert_allclose(A.conj().T @ b.grad.numpy(), 1)


def test_a_loss_takes_one_request_and_constants_go_once(remote, requests):
    f = wrap(remote.function(lambda x: ag.sum((x * np.arange(7.0, 11.0)) ** 2)))
    (x,) = leaves(np.ones(N))
    for _ in range(3):
        f(x).backward()
    f(x.detach())
    assert requests == ["/v1/tensors"] + ["/v1/run"] * 4
    close(x.grad, 6 * torch.arange(7.0, 11.0, dtype=x.dtype) ** 2)


def test_vmap_and_forward_mode_take_one_request(remote, requests):
    f, xs = wrap(remote.function(lambda x: x * ag.sum(x))), torch.arange(12.0).reshape(3, 4)
    close(torch.vmap(f, 1)(xs), (xs * xs.sum(0)).T)
    _, tangent = torch.func.jvp(f, (xs[0],), (xs[1],))
    close(tangent, 6 * xs[1] + 22 * xs[0])
    close(torch.func.jacfwd(f)(xs[0]), 6 * torch.eye(4) + xs[0, :, None])
    assert requests == ["/v1/run"] * 3


def test_a_loss_whose_gradient_fails_still_has_a_value(local):
    f = wrap(local.function(lambda values, b: ag.sum(ag.sqrt(systems.field(values, b)))))
    loss = f(*leaves(arguments(float)[0], np.zeros(N)))
    assert loss == 0
    with pytest.raises(ag.SolveError, match="gradient"):
        loss.backward()


def test_mistakes_are_named(remote):
    with pytest.raises(ag.GraphError, match=r"client\.function"):
        wrap(systems.loss)
    with pytest.raises(ag.GraphError, match=r"ag\.values"):
        wrap(remote.function(ag.diag))(torch.ones(2))
    (weight,) = leaves([1.0])
    with pytest.raises(ag.TensorError, match="requires grad"):
        wrap(remote.function(lambda x: x * weight))(torch.ones(1))
    with pytest.raises(ag.SolveError, match="singular"):
        wrap(remote.function(systems.loss))(*leaves(np.zeros(systems.PATTERN.nnz), np.ones(N)))


DENSE = np.array([[[0, 1 + 2j], [3j, 0]], [[4, 0], [0, -5]]])
LAYOUTS = {
    "dense": ("dense", lambda x: x.mH.requires_grad_()),
    "bfloat16": ("dense", lambda x: x.real.bfloat16()),
    "coo": ("coo", lambda x: x.to_sparse().requires_grad_()),
    "conjugated coo": ("coo", lambda x: x.to_sparse().conj()),
    "hybrid coo": ("coo", lambda x: x.to_sparse(1)),
    "empty coo": ("coo", lambda x: (0 * x).to_sparse()),
    "csr": ("csr", lambda x: x[0].to_sparse_csr()),
    "batched csr": ("csr", lambda x: x.to_sparse_csr()),
    "hybrid csr": ("coo", lambda x: x.to_sparse_csr(1)),
    "csc": ("coo", lambda x: x[0].to_sparse_csc()),
}


@pytest.mark.parametrize(("format", "make"), LAYOUTS.values(), ids=LAYOUTS)
def test_tensor_takes_pytorch_tensors(remote, format, make):
    given = make(torch.tensor(DENSE))
    x = ag.tensor(given)
    assert (x.format, f"torch.{x.dtype}") == (format, str(given.dtype))
    expected = given.detach().to_dense().to(torch.complex128).numpy(force=True)
    np.testing.assert_array_equal(remote.run(ag.to_dense(x)).astype(complex), expected)


def test_tensor_copies_keeps_the_order_and_sums_duplicates(local):
    values = torch.tensor([1.0, 2.0, 3.0])
    unsorted, repeated = (
        ag.tensor(torch.sparse_coo_tensor([at], values, (3,))) for at in ([2, 0, 1], [2, 0, 2])
    )
    values.zero_()
    assert local.run(unsorted).data.tolist() == [1, 2, 3]
    assert local.run(repeated).toarray().tolist() == [2, 0, 4]
    with pytest.raises(ag.TensorError, match="PyTorch"):
        ag.tensor(torch.empty(2, device="meta"))


def test_the_frameworks_stay_optional():
    code = "import argand, sys; argand.tensor([1]); assert not {'torch', 'jax'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("is_loss", [False, True])
def test_minibatches_of_new_sizes_and_patterns(local, is_loss, monkeypatch):
    def model(A, x, w):
        y = ag.tanh(A @ x @ w)
        return y.sum() if is_loss else y

    wrapped, rng = wrap(local.function(model)), np.random.default_rng(0)
    for nodes in range(60, 69):
        if nodes == 67:  # by now neither pass is traced or compiled
            monkeypatch.delattr("argand.calls.tracing.Captures")
            monkeypatch.delattr("argand.engine.compiler.reusing.Lowering")
        A = sp.random_array((nodes, nodes), density=0.1, rng=rng, format="csr")
        x, w = leaves(rng.normal(size=(nodes, 4)), rng.normal(size=(4, 3)))
        found, wanted = wrapped(A, x, w), torch.tanh(torch.tensor(A.toarray()) @ x @ w)
        close(found, wanted.sum() if is_loss else wanted)
        close(*(torch.autograd.grad(y.sum(), (x, w)) for y in (found, wanted)))

"""PyTorch's sparse tensors, in whichever layout serves the job best.

Products with dense operands call the CSR kernels, with the adjoint by hand and the transposed
pattern hoisted. The other jobs use autograd on COO, since CSR has no backward pass for them.
"""

import warnings

import numpy as np
import torch

from benchmarks.contenders import Step
from benchmarks.contenders.index_maps import numbered
from benchmarks.contenders.torch_values import TORCH, on_device
from benchmarks.families import Array, Matrix
from benchmarks.jobs import Problem

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")

LOSSES = {
    "abs": lambda A: A.abs().values().sum(),
    "sqrt": lambda A: A.sqrt().values().real.sum(),
    "add": lambda A, B: TORCH.energy((A + B).coalesce().values()),
    "multiply": lambda A, B: TORCH.energy((A * B).coalesce().values()),
    "divide": lambda A, B: TORCH.energy((A / B).coalesce().values()),
    "chain": lambda A, B: (A * B + A).sqrt().abs().coalesce().values().sum(),
    "spgemm": lambda A, B: TORCH.energy(torch.sparse.mm(A, B).coalesce().values()),
}


def prepare(problem: Problem) -> Step:
    if problem.job.name in LOSSES:
        return _autograd(problem)
    return _solve(problem) if problem.job.name == "solve" else _product(problem)


def _autograd(problem: Problem) -> Step:
    inputs = [
        torch.sparse_coo_tensor(
            on_device(np.array(x.tocoo(copy=False).coords, np.int64), problem),
            on_device(x.data, problem),
            x.shape,
            is_coalesced=True,
        ).requires_grad_()
        for x in problem.inputs
    ]

    def step(_: float) -> tuple[Array, ...]:
        loss = LOSSES[problem.job.name](*inputs)  # type: ignore[operator]
        gradients = torch.autograd.grad(loss, inputs)
        return loss.detach(), *map(_on_pattern, gradients, inputs)

    return step


def _on_pattern(gradient: Array, x: Array) -> Array:
    """The gradient of a sum comes on the union of the patterns, and of a product on less."""
    if gradient._nnz() != x._nnz():
        gradient = gradient.sparse_mask(x.detach())
    return gradient.coalesce().values()


def _product(problem: Problem) -> Step:
    matrix = problem.inputs[0].tocsr()
    A, x = _csr(matrix, problem), on_device(problem.inputs[1], problem)
    transposed = _csr(numbered(matrix).T.tocsr(), problem)
    order, n = transposed.values() - 1, len(x)

    def step(_: float) -> tuple[Array, ...]:
        y = A @ x
        loss, g = torch.vdot(y.ravel(), y.ravel()).real, y.mul_(2)
        values = A.values().index_select(0, order).conj_physical_()
        dA = torch.sparse.sampled_addmm(A, g.view(n, -1), x.conj_physical().view(n, -1).T, beta=0)
        return loss, dA.values(), _with_values(transposed, values) @ g

    return step


def _solve(problem: Problem) -> Step:
    A = _csr(problem.inputs[0].tocsr(), problem).requires_grad_()
    b = on_device(problem.inputs[1], problem).requires_grad_()

    def step(s: float) -> tuple[Array, ...]:
        loss = TORCH.energy(torch.sparse.spsolve(A * s, b))
        dA, db = torch.autograd.grad(loss, [A, b])
        return loss.detach(), dA.values(), db

    return step


def _csr(matrix: Matrix, problem: Problem) -> Array:
    indptr, cols, values = (
        on_device(array, problem) for array in (matrix.indptr, matrix.indices, matrix.data)
    )
    return torch.sparse_csr_tensor(indptr, cols, values, matrix.shape)


def _with_values(A: Array, values: Array) -> Array:
    return torch.sparse_csr_tensor(A.crow_indices(), A.col_indices(), values, A.shape)

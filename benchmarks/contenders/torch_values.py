"""PyTorch's dense autograd on the value arrays, with index maps hoisted."""

from typing import Any

import torch

from benchmarks.contenders import Step
from benchmarks.contenders.index_maps import index_maps
from benchmarks.contenders.value_losses import Framework
from benchmarks.families import Array
from benchmarks.jobs import Problem


class Energy(torch.autograd.Function):
    """sum(abs(z)**2), several times faster than autograd makes it."""

    @staticmethod
    def forward(ctx: Any, z: Array) -> Array:
        ctx.save_for_backward(z)
        return torch.vdot(z.ravel(), z.ravel()).real

    @staticmethod
    def backward(ctx: Any, g: Array) -> Array:
        return ctx.saved_tensors[0] * (2 * g)


TORCH = Framework(
    torch,
    take=lambda x, index: x.index_select(0, index),
    add_at=lambda x, index, terms: x.index_add(0, index, terms),
    zeros=lambda like, shape: like.new_zeros(shape),
    energy=Energy.apply,
)


def on_device(array: Array, problem: Problem) -> Array:
    return torch.from_numpy(array).to("cuda" if problem.workload.device == "gpu" else "cpu")


def prepare(problem: Problem) -> Step | None:
    if problem.job.name == "solve":
        return None
    values = [on_device(array, problem).requires_grad_() for array in problem.values]
    maps = {name: on_device(array, problem) for name, array in index_maps(problem).items()}

    def step(_: float) -> tuple[Array, ...]:
        loss = TORCH.loss(problem.job.name, maps, *values)
        return loss.detach(), *torch.autograd.grad(loss, values)

    return step

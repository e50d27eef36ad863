"""JAX's jit and autograd on the value arrays, with index maps hoisted.

BCOO products lower to these same gathers and scatters.
"""

import functools

import jax
import jax.numpy as jnp
from jax.experimental.sparse.linalg import spsolve

from benchmarks.contenders import Step
from benchmarks.contenders.index_maps import index_maps
from benchmarks.contenders.value_losses import Framework
from benchmarks.families import Array
from benchmarks.jobs import Problem

jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]

JAX = Framework(
    jnp,
    take=lambda x, index: x.at[index].get(mode="promise_in_bounds"),
    add_at=lambda x, index, terms: x.at[index].add(
        terms, indices_are_sorted=True, mode="promise_in_bounds"
    ),
    zeros=lambda like, shape: jnp.zeros(shape, like.dtype),
    energy=lambda z: (z.real**2 + z.imag**2).sum(),
)


def prepare(problem: Problem) -> Step:
    if problem.job.name == "solve":
        A = problem.inputs[0].tocsr()
        maps = {"cols": A.indices, "starts": A.indptr}
    else:
        maps = {name: array.astype("int32") for name, array in index_maps(problem).items()}
    arrays = jax.device_put((problem.values, maps))
    return lambda s: jax.block_until_ready(_step(problem.job.name, *arrays, s))  # type: ignore[no-untyped-call]


@functools.partial(jax.jit, static_argnums=0)
def _step(job: str, values: list[Array], maps: dict[str, Array], s: float) -> tuple[Array, ...]:
    def loss_of(values: list[Array]) -> Array:
        if job == "solve":
            A = values[0] * s, maps["cols"], maps["starts"]
            return JAX.energy(spsolve(*A, values[1]))  # type: ignore[no-untyped-call]
        return JAX.loss(job, maps, *values)

    loss, gradients = jax.value_and_grad(loss_of)(values)
    return loss, *map(jnp.conj, gradients)  # JAX's gradients are the conjugates of the others'

"""Inputs of a graph, and gradients with respect to them."""

import functools
from collections.abc import Sequence
from typing import Any, overload

from argand.engine.errors import GraphError
from argand.engine.ops.autodiff import require_used
from argand.engine.tensors.ancestry import Ancestry
from argand.engine.tensors.frameworks import detached
from argand.engine.tensors.graph import ONLY_TENSORS, OPS, Tensor, as_tensor, holds_tensors
from argand.engine.tensors.interop import to_value
from argand.engine.tensors.methods import method
from argand.engine.tensors.nesting import unnest


def tensor(data: Any) -> Tensor:
    """A graph input that holds a copy of a SciPy sparse matrix, an array, a list or a scalar.

    CSR stays CSR, COO stays COO, and SciPy's other formats become CSR. PyTorch's, JAX's and
    Paddle's dense and sparse tensors are taken too, without their history.
    """
    if isinstance(data, Tensor):
        return data
    if isinstance(data, list | tuple) and holds_tensors(data):
        return as_tensor(data)
    value = to_value(detached(data))
    return Tensor(value.spec, value)


@overload
def grad(out: Tensor, wrt: Tensor, cotangent: Any = None, allow_unused: bool = False) -> Tensor: ...
@overload
def grad(
    out: Tensor, wrt: Sequence[Tensor], cotangent: Any = None, allow_unused: bool = False
) -> tuple[Tensor, ...]: ...
@overload
def grad(out: Tensor, wrt: Any, cotangent: Any = None, allow_unused: bool = False) -> Any: ...
def grad(out: Tensor, wrt: Any, cotangent: Any = None, allow_unused: bool = False) -> Any:
    """The gradient of `out` with respect to one tensor, or to each of a nest in one pass.

    For a real loss L it is ∂L/∂Re z + i·∂L/∂Im z, so `z - step * grad` descends. It has the format,
    shape, type and pattern of `wrt`. Without `cotangent`, `out` must be a real scalar. A `wrt` that
    `out` was not computed from is an error, or with `allow_unused` gets zeros.
    """
    targets, structure = wrt, None
    if type(wrt) not in (list, tuple) or not ONLY_TENSORS.issuperset(map(type, (out, *wrt))):
        targets, structure = unnest(wrt)
        for target in (out, *targets) if wrt is not None else (wrt,):
            if not isinstance(target, Tensor):
                raise GraphError(
                    f"grad takes tensors of the graph, not a {type(target).__name__};"
                    " wrap the data with ag.tensor, and build `out` from that tensor"
                )
    seed = () if cotangent is None else (as_tensor(cotangent),)
    op = functools.partial(OPS["grad"], allow_unused=allow_unused) if allow_unused else OPS["grad"]
    gradients, sources = [], Ancestry(out)
    for at, target in enumerate(targets):
        gradients.append(op(out, target, *seed))
        if not (allow_unused or target in sources):
            require_used(target, sources, "wrt" if target is wrt else f"item {at} of wrt")
    return tuple(gradients) if structure is None else structure.with_tuples().rebuild(gradients)


method(grad)

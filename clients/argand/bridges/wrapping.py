"""A call of a wrapped function, as a Differentiable of a framework's dense arrays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from argand import ops
from argand.bridges.derivatives import Differentiable
from argand.calls.residents import Resident
from argand.calls.signatures import arrange
from argand.calls.traces import Trace
from argand.calls.tracing import Function
from argand.engine.errors import GraphError
from argand.engine.runtime.spec import Format, Shape, Spec
from argand.engine.tensors.graph import Tensor, as_tensor
from argand.engine.tensors.nesting import Structure, unnest


class Operand(NamedTuple):
    """An argument, in parts. A part's slot is the Spec of a framework's array, or a fixed Tensor.

    A sparse one has its indices and then its values, as the constructor of its format takes them.
    """

    spec: Spec
    slots: Sequence[Spec | Tensor]
    arrays: Sequence[Any]  # one for each Spec among the slots


class Bound(NamedTuple):
    flat: Differentiable  # takes an argument for each slot
    slots: tuple[Spec | Tensor, ...]
    arrays: list[Any]
    results: list[Spec]
    structure: Structure


def require_traced(function: Function) -> None:
    if not isinstance(function, Function):
        raise GraphError(
            f"wrap takes what client.function(fn) returns, not a {type(function).__name__}"
        )


def dense_operand(spec: Spec, array: Any) -> Operand:
    return Operand(spec, [spec], [array])


def sparse_operand(format: Format, shape: Shape, parts: Sequence[Operand]) -> Operand:
    specs = [part.spec for part in parts]
    spec = _assemble(format, shape, map(Tensor, specs)).spec
    return Operand(spec, specs, [part.arrays[0] for part in parts])


def bind(
    function: Function,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    take: Callable[[Any], Operand | None],
    follows_captures: bool = False,
) -> Bound:
    """`take` describes the framework's own arrays. Other data gets no gradient.

    Both passes use the function's trace as it is now, unless they are compiled for later calls,
    and so must follow its captures.
    """
    trace, operands = function.trace(args, kwargs, lambda x: take(x) or _fixed(function, x))
    for spec in trace.results:
        if spec.sparse:
            raise GraphError(
                f"a wrapped function must return dense tensors, not a {spec};"
                " return ag.values or ag.to_dense of it"
            )
    assembled = tuple([x.spec if len(x.slots) > 1 else None for x in operands])
    key = (Differentiable, assembled, follows_captures)
    # Traces that differ only in lengths share their derivatives, unless those hold the lengths.
    derived = (trace if follows_captures or any(assembled) else trace.origin or trace).derived
    if key not in derived:
        expand = _following(function, trace) if follows_captures else trace.expand

        def flat(*slots: Tensor) -> Sequence[Tensor]:
            parts = iter(slots)
            return expand(
                [_assemble(x.format, x.shape, parts) if x else next(parts) for x in assembled]
            )

        derived[key] = Differentiable(function.client.function(flat))
    slots = tuple([slot for operand in operands for slot in operand.slots])
    arrays = [array for operand in operands for array in operand.arrays]
    return Bound(derived[key], slots, arrays, trace.results, trace.structure)


def _fixed(function: Function, data: Any) -> Operand:
    """It is uploaded, and factored, once for all passes."""
    if type(data) in (int, float, complex):
        data = as_tensor(data)
    elif not (isinstance(data, Tensor) and (data.spec.weak or isinstance(data.source, Resident))):
        data = function.client.put(data)
    return Operand(data.spec, [data], [])


def _assemble(format: Format, shape: Shape, parts: Iterator[Tensor]) -> Tensor:
    if format == "coo":
        return ops.sparse_coo_tensor(next(parts), next(parts), shape)
    return ops.sparse_csr_tensor(next(parts), next(parts), next(parts), shape)


def _following(function: Function, first: Trace) -> Callable[[Sequence[Tensor]], list[Tensor]]:
    signature, promised = first.signature, first.results

    def expand(operands: Sequence[Tensor]) -> list[Tensor]:
        args, kwargs = arrange(signature, operands)
        results, _ = unnest(function.expand(*args, **kwargs))
        if [result.spec for result in results] != promised:
            raise GraphError(
                "what the function reads has changed its results' shapes or types since it was"
                " compiled; wrap and compile it again"
            )
        return results

    return expand

"""Ops that steer differentiation."""

import threading
from collections.abc import Sequence
from typing import Any

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import STOP_GRADIENT, Node, alias, literal
from argand.engine.ops.attrs import Flag
from argand.engine.ops.layout import sample
from argand.engine.ops.rules import same_shape
from argand.engine.ops.table import Op, Rule, op
from argand.engine.runtime.dtypes import is_complex, is_inexact, working
from argand.engine.runtime.spec import Spec
from argand.engine.tensors.ancestry import Ancestry
from argand.engine.tensors.graph import OPS, Tensor

GROUP = "Autograd"


@op(GROUP)
def grad(out: Spec, wrt: Spec, cotangent: Spec | None = None, allow_unused: Flag = False) -> Rule:
    """The gradient ∂L/∂Re + i·∂L/∂Im of `wrt`, in its format, type and pattern.

    L is `out`, a real scalar, or with a cotangent the real part of vdot(cotangent, out). A `wrt`
    that `out` was not computed from is an error, or with `allow_unused` gets zeros.
    """
    for name, x in (("out", out), ("wrt", wrt)):
        if not is_inexact(x.dtype):
            raise GraphError(f"{name} is {x.dtype}, which has no gradient; cast it to a float type")
    if cotangent is None:
        if out.shape or is_complex(out.dtype):
            raise GraphError(
                f"out must be a real scalar, but is {out}; reduce it with sum and abs or real,"
                " or give a cotangent"
            )
    elif is_complex(cotangent.dtype) and not is_complex(out.dtype):
        raise GraphError(f"out is {out.dtype}, so its cotangent can't be {cotangent.dtype}")
    elif cotangent.shape:
        same_shape([out.shape, cotangent.shape])
    dtype = working(out.dtype)

    def lower(lowering: Lowering, out: Lowered, wrt: Lowered, *cotangent: Lowered) -> Lowered:
        def seed() -> Node:
            given = sample(lowering.device, cotangent[0], out) if cotangent else literal(1, dtype)
            return given.cast(dtype)

        start = lowering.shared(("seed", out, cotangent), seed)
        return wrt.of(lowering.gradient(out.values, start, wrt.values))

    return Rule(wrt.of(wrt.dtype), lower)


def require_used(wrt: Tensor, sources: Ancestry, name: str = "wrt", op: str = "grad") -> None:
    """For whoever adds a `grad` to a graph, since an op sees only its tensors' specs."""
    if wrt not in sources:
        raise GraphError(
            f"{op}: out was not computed from {name}, a {wrt.spec}; differentiate by the very"
            " tensor that out was built from, or pass allow_unused to get zeros"
        )


class Differentiation(Op):
    """Checks a request's nodes as the SDK checks its arguments. `out` comes before each `wrt`."""

    _latest = threading.local()  # a run of nodes with one `out` shares one search

    def from_wire(self, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        derivative = super().from_wire(args, attrs)
        if not attrs.get("allow_unused"):
            out, *rest = derivative.args
            sources = getattr(self._latest, "sources", None)
            if sources is None or sources.ends[0] is not out:
                sources = self._latest.sources = Ancestry(out)
            for wrt in rest[: (len(rest) + 1) // 2]:  # the others are tangents, or a cotangent
                require_used(wrt, sources, op=self.name)
        return derivative


OPS["grad"] = Differentiation("grad", GROUP, grad)


@op(GROUP)
def copy(x: Spec) -> Rule:
    """x as a tensor of its own, whose gradient counts only the uses of the copy. It is free."""
    return Rule(x, lambda _, x: x)


@op(GROUP)
def stop_gradient(x: Spec) -> Rule:
    """x, treated as a constant by grad."""
    return Rule(x, lambda _, x: x.of(alias(STOP_GRADIENT, x.values)))

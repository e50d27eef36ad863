"""Derivatives in forward mode, and as sparse matrices."""

from collections.abc import Sequence
from typing import Any

from argand.engine.errors import GraphError
from argand.engine.ops import OPS
from argand.engine.ops.autodiff import require_used
from argand.engine.tensors.ancestry import Ancestry
from argand.engine.tensors.graph import Tensor, as_tensor
from argand.engine.tensors.methods import method
from argand.engine.tensors.nesting import unnest


def jvp(out: Any, wrt: Any, tangent: Any, allow_unused: bool = False) -> Any:
    """The change in `out` as `wrt` moves along `tangent`, in the format and pattern of `out`.

    `out` may be a nest of tensors. So may `wrt`, with `tangent` arranged alike, and then their
    effects are summed. A `wrt` that `out` was not computed from is an error, unless `allow_unused`.
    """
    (outs, arrangement), (wrts, structure) = unnest(out), unnest(wrt)
    attrs = _checked("jvp", outs, wrts, allow_unused)
    tangents = list(map(as_tensor, structure.leaves_of(tangent, "jvp: tangent")))
    return arrangement.rebuild([OPS["jvp"]([x, *wrts, *tangents], **attrs) for x in outs])


def jacobian(out: Any, wrt: Any, conjugate: bool = False, allow_unused: bool = False) -> Any:
    """A CSR matrix with a row for each element of `out`, and a column for each of `wrt`.

    Of a sparse tensor, only the stored entries count. The pattern is the one that the graph's
    structure gives. For a complex `wrt` it is ∂out/∂z, or with `conjugate` ∂out/∂z̄. The Jacobian
    of a gradient is a sparse Hessian. Nests give a nest like `out`, of nests like `wrt`.
    """
    (outs, arrangement), (wrts, structure) = unnest(out), unnest(wrt)
    attrs = _checked("jacobian", outs, wrts, allow_unused)
    return arrangement.rebuild(
        [structure.rebuild([OPS["jacobian"](y, x, conjugate, **attrs) for x in wrts]) for y in outs]
    )


def _checked(
    name: str, outs: Sequence[Any], wrts: Sequence[Any], allow_unused: bool
) -> dict[str, bool]:
    """The attrs for each node. It is enough if one of several `outs` uses a `wrt`."""
    for x in (*outs, *wrts):
        if not isinstance(x, Tensor):
            raise GraphError(
                f"{name} takes tensors of the graph, not a {type(x).__name__};"
                " wrap the data with ag.tensor, and build `out` from that tensor"
            )
    sources = Ancestry(*outs)
    for at, x in enumerate([] if allow_unused else wrts):
        require_used(x, sources, f"item {at} of wrt" if wrts[1:] else "wrt", name)
    return {"allow_unused": True} if allow_unused or outs[1:] else {}


method(jvp)
method(jacobian)

"""Derivatives in forward mode, and as sparse matrices."""

import math
from collections.abc import Sequence

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ops.attrs import Flag
from argand.engine.ops.autodiff import GROUP, Differentiation
from argand.engine.ops.layout import sample
from argand.engine.ops.rules import same_shape
from argand.engine.ops.table import Rule, op
from argand.engine.runtime.dtypes import INT32, is_complex, is_inexact, promote
from argand.engine.runtime.spec import UNKNOWN, Spec
from argand.engine.tensors.graph import OPS
from argand.engine.transforms.derivatives import linear


@op(GROUP)
def jvp(tensors: Sequence[Spec], allow_unused: Flag = False) -> Rule:
    """The change in `out` along the tangents, in its format, type and pattern.

    The tensors are `out`, then each `wrt`, then a tangent for each. `allow_unused` is as in grad.
    """
    out, count = tensors[0], len(tensors) // 2
    if len(tensors) % 2 == 0:
        raise GraphError(f"takes out, each wrt and each tangent, but got {len(tensors)} tensors")
    _check_inexact("out", out)
    for wrt, tangent in zip(tensors[1:], tensors[1 + count :], strict=False):
        _check_inexact("wrt", wrt)
        if is_complex(tangent.dtype) and not is_complex(wrt.dtype):
            raise GraphError(f"wrt is {wrt.dtype}, so its tangent can't be {tangent.dtype}")
        if tangent.shape:
            same_shape([wrt.shape, tangent.shape])

    def lower(lowering: Lowering, out: Lowered, *rest: Lowered) -> Lowered:
        tangents = [
            sample(lowering.device, tangent, wrt).cast(wrt.values.dtype)
            for wrt, tangent in zip(rest, rest[count:], strict=False)
        ]
        return out.of(linear.jvp(out.values, [x.values for x in rest[:count]], tangents))

    return Rule(out.of(out.dtype), lower)


@op(GROUP)
def jacobian(out: Spec, wrt: Spec, conjugate: Flag = False, allow_unused: Flag = False) -> Rule:
    """A CSR matrix with a row for each value that `out` stores, and a column for each of `wrt`'s.

    For a complex `wrt` it is ∂out/∂z, or with `conjugate` ∂out/∂z̄. `allow_unused` is as in grad.
    """
    _check_inexact("out", out)
    _check_inexact("wrt", wrt)
    shape = (math.prod(out.values_shape), math.prod(wrt.values_shape))

    def lower(lowering: Lowering, out: Lowered, wrt: Lowered) -> Lowered:
        from argand.engine.transforms.derivatives.jacobian import jacobian  # loads the solvers

        pattern, picked = jacobian(lowering, out.values, wrt.values, conjugate)
        return Lowered(picked.node(), pattern)

    return Rule(Spec("csr", shape, promote([out.dtype, wrt.dtype], []), 2, INT32, UNKNOWN), lower)


OPS.update({rule.__name__: Differentiation(rule.__name__, GROUP, rule) for rule in (jvp, jacobian)})


def _check_inexact(name: str, x: Spec) -> None:
    if not is_inexact(x.dtype):
        raise GraphError(f"{name} is {x.dtype}, which has no derivative; cast it to a float type")

"""Determinants."""

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import literal, zeros
from argand.engine.ir.primitives.sparse import gather
from argand.engine.ops.layout import fully_sparse
from argand.engine.ops.linalg import GROUP
from argand.engine.ops.rules import differ
from argand.engine.ops.table import Rule, op
from argand.engine.runtime.dtypes import COMPLEX128, FLOAT64, is_complex, is_inexact, real_of
from argand.engine.runtime.spec import Spec, dense
from argand.engine.tensors.graph import Tensor, apply


@op(GROUP)
def slogdet(A: Tensor) -> tuple[Tensor, ...]:
    """The sign of the determinant and the logarithm of its modulus, as in NumPy.

    A is a square matrix or a batch of them. A singular one gives 0 and -inf. The gradient lies on
    A's pattern, and has no gradient of its own.
    """
    logarithm, dtype = apply("log_determinant", A), A.spec.dtype
    size, angle = apply("real", logarithm), apply("imag", logarithm)
    dtype = dtype if is_inexact(dtype) else FLOAT64
    sign = apply("exp", angle * 1j) if is_complex(dtype) else apply("where", angle != 0, -1.0, 1.0)
    sign = apply("where", apply("isfinite", size), sign, 0)
    return apply("cast", sign, None, dtype), apply("cast", size, None, real_of(dtype))


@op(GROUP)
def log_determinant(A: Spec) -> Rule:
    """The principal logarithm of the determinant, in complex128. `slogdet` gives its parts."""
    if A.ndim not in (2, 3) or differ(*A.shape[-2:]):
        raise GraphError(
            f"A must be a square matrix or a batch of them, but its shape is {A.shape}"
        )

    def lower(lowering: Lowering, A: Lowered) -> Lowered:
        # Imported on first use, since a client that only sends graphs has no use for them.
        from argand.engine.solvers.system import system_of
        from argand.engine.transforms import determinants

        shape = A.shape[:-2]
        if 0 in A.shape:
            return Lowered(zeros(shape, COMPLEX128))
        A = fully_sparse(lowering.device, A)
        if not A.stored.nnz:
            return Lowered(literal(float("-inf"), COMPLEX128).fill(shape))
        system = system_of(lowering.device, A.stored)
        values = gather(A.values, system.order).cast(
            COMPLEX128 if is_complex(A.values.dtype) else FLOAT64
        )
        return Lowered(determinants.log_determinant(system, values, lowering.step).reshape(shape))

    return Rule(dense(A.shape[:-2], COMPLEX128), lower)

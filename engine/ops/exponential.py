"""The matrix exponential's action."""

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ops.layout import densify, fully_sparse
from argand.engine.ops.linalg import GROUP
from argand.engine.ops.rules import common_dtype, differ
from argand.engine.ops.table import Rule, op
from argand.engine.runtime.dtypes import FLOAT64, is_complex, is_inexact, real_of, working
from argand.engine.runtime.spec import Spec, dense


@op(GROUP)
def expm_multiply(A: Spec, b: Spec) -> Rule:
    """exp(A) @ b, to the type's precision times the norm of A. b is a vector, or columns.

    The method is chosen from the norm of A as it runs. A multiple of the identity costs nothing.
    """
    if A.ndim != 2 or differ(*A.shape):
        raise GraphError(f"A must be a square matrix, not of shape {A.shape}; use vmap for a batch")
    if b.ndim not in (1, 2) or differ(b.shape[0], A.shape[0]):
        raise GraphError(f"shapes {A.shape} and {b.shape} don't fit: b needs {A.shape[0]} rows")
    result = common_dtype([A, b])
    result = result if is_inexact(result) else FLOAT64
    dtype = working(result)

    def lower(lowering: Lowering, A: Lowered, b: Lowered) -> Lowered:
        # Imported on first use, since they load LLVM. The rules enter themselves.
        from argand.engine.transforms.exponential import multiplying, rules  # noqa: F401

        columns = densify(lowering.device, b.cast(dtype))
        A = fully_sparse(lowering.device, A)
        if not columns.size or not A.stored.nnz:
            return Lowered(columns)
        columns = columns.reshape((b.shape[0], columns.size // b.shape[0]))
        values = A.values.cast(dtype if is_complex(A.values.dtype) else real_of(dtype))
        return Lowered(multiplying.expm_multiply(lowering, values, A.stored, columns))

    return Rule(dense(b.shape, result), lower)

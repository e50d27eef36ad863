"""Linear systems."""

import math
from collections.abc import Collection
from typing import Any

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError, suggestion
from argand.engine.ir.node import Node, zeros
from argand.engine.ir.primitives import dense as arrays
from argand.engine.ops.attrs import OptionalInteger, OptionalReal, Text
from argand.engine.ops.layout import densify, fully_sparse
from argand.engine.ops.linalg import GROUP
from argand.engine.ops.rules import broadcast_shapes, common_dtype, differ, same_shape
from argand.engine.ops.table import Rule, op
from argand.engine.runtime.dtypes import (
    FLOAT64,
    DType,
    is_inexact,
    real_of,
    working,
)
from argand.engine.runtime.spec import Shape, Spec, dense
from argand.engine.tensors.graph import OPS

METHODS = ("direct", "gmres", "bicgstab", "cg", "qmr", "minres")
PRECONDITIONERS = ("auto", "jacobi", "ilu", "none")
ERRORS = ("raise", "nan", "ignore")
MAX_ITERATIONS, RESTART = 10_000, 30
MANY_COLUMNS = 32  # which are worth factors that need no refinement


def _with_matrix(*args: Any, **kwargs: Any) -> Any:
    """A matrix that is given as the preconditioner is an operand, and not an attr."""
    if len(args) > 5 and not isinstance(args[5], str):
        return OPS["solve"](*args[:5], "auto", *args[6:], P=args[5], **kwargs)
    if not isinstance(kwargs.get("preconditioner", ""), str):
        return OPS["solve"](*args, P=kwargs.pop("preconditioner"), **kwargs)
    return None


@op(GROUP, divert=_with_matrix)
def solve(
    A: Spec,
    b: Spec,
    method: Text = "direct",
    tolerance: OptionalReal = None,
    max_iterations: OptionalInteger = None,
    preconditioner: Text = "auto",
    errors: Text = "raise",
    x0: Spec | None = None,
    restart: OptionalInteger = None,
    P: Spec | None = None,
) -> Rule:
    """The dense x with A @ x = b, for a square matrix or a batch of them.

    b is a vector, a matrix of columns, or a batch of either. A singular or unconverged system
    raises SolveError. With `errors="nan"` that member of a batch is NaN instead, and passes back no
    gradient. With "ignore", a direct solve is backward stable however ill-conditioned the matrix.

    `method` is "direct", or an iteration: "gmres", "bicgstab", "qmr", "cg" or "minres". These go
    from `x0` until norm(b - A @ x) <= tolerance * norm(b): by default 1e-10, or 1e-6 in single
    precision, within 10,000 iterations. gmres starts afresh after `restart` of them, by default 30.
    Their `preconditioner` is "auto", "jacobi", "ilu", "none", or a matrix near A, which is factored
    once. In a raw request that matrix is `P`.
    """
    shape, is_vector = _solution_shape(A.shape, b.shape)
    result = common_dtype([A, b])
    result = result if is_inexact(result) else FLOAT64
    dtype = working(result)
    check_choice("method", method, METHODS)
    check_choice("preconditioner", preconditioner, PRECONDITIONERS)
    check_choice("errors", errors, ERRORS)
    if tolerance is None:
        tolerance = 1e-10 if real_of(dtype) == FLOAT64 else 1e-6
    check_limits(tolerance, max_iterations)
    if restart is not None and restart < 1:
        raise GraphError(f"restart must be at least 1, not {restart}")
    if x0 is not None:
        same_shape([broadcast_shapes(x0.shape, shape), shape])
    if P is not None:
        same_shape([P.shape, A.shape[-max(len(P.shape), 2) :]])

    def lower(lowering: Lowering, A: Lowered, b: Lowered, *optional: Lowered) -> Lowered:
        if 0 in shape:
            return Lowered(zeros(shape, dtype))
        # Batch axes of b that A lacks become more columns.
        full = (*shape, 1) if is_vector else shape
        row = len(full) - 2
        first = [row - 1, row] if math.prod(A.shape[:-2]) > 1 else [row]
        perm = first + [axis for axis in range(len(full)) if axis not in first]
        size = math.prod(A.shape[:-1])

        def stacked(given: Lowered) -> Node:
            columns = densify(lowering.device, given.cast(dtype))
            columns = columns.reshape((*given.shape, 1)) if is_vector else columns
            moved = arrays.transpose(arrays.broadcast(columns, full), perm)
            return moved.reshape((size, moved.size // size))

        if method == "direct":
            x = _solve_directly(lowering, A, stacked(b), errors, result)
        else:
            from argand.engine.transforms.krylov.restarting import Settings

            given = [stacked(x) for x in (b, *optional[: x0 is not None])]
            near = preconditioner if P is None else optional[-1]
            limits = (tolerance, max_iterations or MAX_ITERATIONS, restart or RESTART)
            x = _solve_iteratively(
                lowering, A, given, near, Settings(method, *limits), errors, result
            )
        x = x.reshape(tuple(full[axis] for axis in perm))
        x = arrays.transpose(x, [perm.index(at) for at in range(len(full))])
        return Lowered(x.reshape(shape))

    return Rule(dense(shape, result), lower)


def _solution_shape(A: Shape, b: Shape) -> tuple[Shape, bool]:
    """Also whether b holds vectors: if it is 1-D, or has the shape of a batch's rows."""
    if len(A) not in (2, 3) or differ(A[-1], A[-2]):
        raise GraphError(f"A must be a square matrix or a batch of them, but its shape is {A}")
    is_vector = len(b) == 1 or b == A[:-1]
    core = b[-1:] if is_vector else b[-2:]
    if not b or differ(core[0], A[-1]):
        raise GraphError(f"shapes {A} and {b} don't fit: b needs {A[-1]} rows")
    return broadcast_shapes(A[:-2], b[: -len(core)]) + core, is_vector


def check_choice(name: str, given: str, choices: Collection[str]) -> None:
    if given not in choices:
        listed = ", ".join(map(repr, choices))
        raise GraphError(
            f"{name} is {given!r:.40}, not one of {listed}{suggestion(given, choices)}"
        )


def check_limits(tolerance: float | None, max_iterations: int | None) -> None:
    if tolerance is not None and not 0 < tolerance < 1:
        raise GraphError(f"tolerance must be between 0 and 1, not {tolerance}")
    if max_iterations is not None and max_iterations < 1:
        raise GraphError(f"max_iterations must be at least 1, not {max_iterations}")


def _solve_directly(lowering: Lowering, A: Lowered, b: Node, errors: Any, result: DType) -> Node:
    """b has the rows of one member after those of another."""
    # Imported on first use, since a client that only sends graphs has no use for them.
    from argand.engine.solvers.factors import factor
    from argand.engine.solvers.system import full_pattern, repeated

    device, (batch, side, _) = lowering.device, (1, *A.shape)[-3:]
    if not A.pattern:
        shared = [lowering.shared((factor, side), lambda: full_pattern(device, side))]
    else:
        key, A = (factor, A.pattern, A.shape), fully_sparse(device, A)
        pattern = lowering.shared(key, lambda: A.stored)
        shared = lowering.shared((key,), lambda: repeated(device, pattern)) if batch > 1 else []
        if not shared:
            # The first solve on a pattern speaks for all, so that they share their factors.
            is_reused = lowering.shared((key, pattern), lambda: b.shape[1] >= MANY_COLUMNS)
            factors = factor(lowering, pattern, A.values, is_reused)
            return factors.solve(b, errors=errors, returned=result)
    values = arrays.transpose(A.values.reshape((batch, shared[0].nnz)), (1, 0))
    given = arrays.transpose(b.reshape((batch, side, b.shape[1])), (1, 2, 0))
    x = factor(lowering, shared[0], values).solve(given, errors=errors, returned=result)
    return arrays.transpose(x, (2, 0, 1))


def _solve_iteratively(
    lowering: Lowering, A: Lowered, given: list[Node], P: str | Lowered, *settings: Any
) -> Node:
    """`given` is b and any guess, with the rows of one member after those of another."""
    from argand.engine.transforms.krylov.systems import solve_iteratively

    b, *guess = (x.reshape((x.shape[0] // A.shape[-1], A.shape[-1], x.shape[1])) for x in given)
    A = fully_sparse(lowering.device, A)
    P = P if isinstance(P, str) else fully_sparse(lowering.device, P)
    return solve_iteratively(lowering, A, b, guess[0] if guess else None, P, *settings)

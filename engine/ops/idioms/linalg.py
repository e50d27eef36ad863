"""Idioms of products and of small dense matrices."""

import math
import operator
from typing import Any

from argand.engine.errors import GraphError
from argand.engine.ops.idioms.table import idiom, named_axes
from argand.engine.ops.rules import common_dtype, same_shape
from argand.engine.tensors.graph import OPS, Tensor, apply, as_tensor
from argand.engine.tensors.methods import method


@idiom
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    x, y = as_tensor(a), as_tensor(b)
    pair = (range(x.ndim - axes, x.ndim), range(axes)) if isinstance(axes, int) else axes
    summed = named_axes(pair[0], x.ndim), named_axes(pair[1], y.ndim)
    inner = [[z.spec.shape[at] for at in each] for z, each in zip((x, y), summed, strict=True)]
    if inner[0] != inner[1]:
        raise GraphError(f"shapes {x.shape} and {y.shape} don't fit along axes {summed}")
    matrices, outer = [], []
    for z, each in zip((x, y), summed, strict=True):
        free = [at for at in range(z.ndim) if at not in each]
        lengths = [z.spec.shape[at] for at in free]
        moved = apply("transpose", z, [*free, *each])
        matrices.append(apply("reshape", moved, (math.prod(lengths), math.prod(inner[0]))))
        outer += lengths
    return apply("reshape", matrices[0] @ matrices[1].T, outer)


@idiom
@method
def dot(a: Tensor, b: Any) -> Tensor:
    """NumPy's dot product, which is `@` for vectors and matrices."""
    x, y = as_tensor(a), as_tensor(b)
    if not x.ndim or not y.ndim:
        return x * y
    return x @ y if y.ndim <= 2 else tensordot(x, y, (-1, -2))


@idiom
def inner(a: Any, b: Any) -> Tensor:
    x, y = as_tensor(a), as_tensor(b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@idiom
def vecdot(a: Any, b: Any) -> Tensor:
    x, y = as_tensor(a), as_tensor(b)
    same_shape([x.spec.shape[-1:], y.spec.shape[-1:]])
    return (x.conj() * y).sum(-1, common_dtype([x.spec, y.spec]))


@idiom
def cross(a: Any, b: Any) -> Tensor:
    x, y = as_tensor(a), as_tensor(b)
    if not x.shape[-1:] == y.shape[-1:] == (3,):
        raise GraphError(f"cross: shapes {x.shape} and {y.shape} must both end in 3")
    return x.roll(-1, -1) * y.roll(1, -1) - x.roll(1, -1) * y.roll(-1, -1)


def _identity_like(x: Tensor) -> Tensor:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2] or x.spec.sparse:
        raise GraphError(
            f"needs dense square matrices, not a {x.spec}; for a sparse one, use solve"
        )
    return apply("eye", x.shape[-1], None, 0, x.dtype).to_dense().broadcast_to(x.spec.shape)


@idiom
def inv(x: Tensor) -> Tensor:
    return apply("solve", x, _identity_like(x))


@idiom
def det(x: Tensor) -> Tensor:
    sign, size = x.slogdet()
    return sign * size.exp()


@idiom
def matrix_power(x: Tensor, n: int) -> Tensor:
    if (n := operator.index(n)) <= 0:
        return matrix_power(inv(x), -n) if n else _identity_like(x)
    if n == 1:
        return x.copy()
    even = matrix_power(x @ x, n // 2)
    return even @ x if n % 2 else even


@idiom
def eigh(x: Tensor) -> tuple[Tensor, ...]:
    return tuple(OPS["eigh"]([x]))


@idiom
def eigvalsh(x: Tensor) -> Tensor:
    return eigh(x)[0]

"""Idioms that reduce along axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from argand.engine.errors import GraphError
from argand.engine.ops.idioms.shapes import astype, expand_dims, moveaxis
from argand.engine.ops.idioms.table import idiom, named_axes
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT64, is_inexact
from argand.engine.tensors.graph import Tensor, apply, as_tensor
from argand.engine.tensors.methods import method


@idiom
@method
def count_nonzero(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    """How many elements are not zero."""
    return apply("sum", astype(x, BOOL), axis, INT64, keepdims)


@idiom
@method
def any_(x: Tensor, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Tensor:
    """Whether any element is non-zero."""
    return count_nonzero(x, axis, keepdims) > 0


@idiom
@method
def all_(x: Tensor, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Tensor:
    """Whether every element is non-zero."""
    length = math.prod(x.spec.shape[at] for at in named_axes(axis, x.ndim))
    if x.spec.sparse and length > 0:
        return count_nonzero(x, axis, keepdims) == length
    return ~any_(apply("logical_not", apply("to_dense", x)), axis, keepdims)


@idiom
@method
def prod(x: Tensor, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Tensor:
    """The product of a dense tensor's elements, whose gradient is right at zeros too."""
    axes = named_axes(axis, x.ndim)
    if x.spec.sparse or None in x.shape:
        raise GraphError(f"prod needs a dense tensor of known shape, not a {x.spec}")
    rest = [n for at, n in enumerate(x.spec.shape) if at not in axes]
    factors = moveaxis(x if is_inexact(x.dtype) else astype(x, INT64), axes, range(len(axes)))
    factors = factors.reshape(math.prod(x.spec.shape[at] for at in axes), *rest)
    while len(factors) > 1:
        half = len(factors) // 2
        paired = factors[:half] * factors[half : 2 * half]
        factors = apply("concat", [paired, factors[-1:]]) if len(factors) % 2 else paired
    product = factors[0] if len(factors) else as_tensor(np.ones(rest, factors.dtype))
    return expand_dims(product, axes) if keepdims else product


@idiom
def ptp(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return x.max(axis, keepdims) - x.min(axis, keepdims)


@idiom
def average(a: Any, axis: Any = None, weights: Any = None, keepdims: bool = False) -> Tensor:
    x = as_tensor(a)
    if weights is None:
        return x.mean(axis, None, keepdims)
    w, axes = as_tensor(weights), named_axes(axis, x.ndim)
    if w.shape != x.shape:
        if w.shape != tuple(x.shape[at] for at in axes):
            raise GraphError(f"weights of shape {w.shape} don't fit axes {axes} of {x.shape}")
        w = moveaxis(w[(..., *[None] * (x.ndim - w.ndim))], range(w.ndim), axes)
    w = w if is_inexact(w.dtype) or is_inexact(x.dtype) else astype(w, FLOAT64)
    return (x * w).sum(axes, None, keepdims) / w.sum(axes, None, keepdims)


@idiom
@method
def var(
    x: Tensor, axis: int | Sequence[int] | None = None, *, ddof: int = 0, keepdims: bool = False
) -> Tensor:
    """The variance of a dense tensor."""
    squares = abs(x - apply("mean", x, axis, None, True)) ** 2
    count = apply("sum", apply("ones_like", squares), axis, None, keepdims)
    return apply("sum", squares, axis, None, keepdims) / (count - ddof)


@idiom
@method
def std(
    x: Tensor, axis: int | Sequence[int] | None = None, *, ddof: int = 0, keepdims: bool = False
) -> Tensor:
    """The standard deviation of a dense tensor."""
    return apply("sqrt", var(x, axis, ddof=ddof, keepdims=keepdims))

"""Idioms that ask about a tensor, or rearrange or pick its elements."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from argand.engine.errors import GraphError
from argand.engine.ops.idioms.table import IDIOMS, idiom, named_axes
from argand.engine.ops.rules import axis_of, broadcast_shapes
from argand.engine.runtime.dtypes import INT64, as_dtype, is_complex
from argand.engine.tensors.graph import Tensor, apply, as_tensor
from argand.engine.tensors.methods import method


@idiom
def shape(x: Tensor) -> tuple[int | None, ...]:
    return x.shape


@idiom
def ndim(x: Tensor) -> int:
    return x.ndim


@idiom
def size(x: Tensor, axis: int | None = None) -> int | None:
    return x.size if axis is None else x.shape[axis]


@idiom
def iscomplexobj(x: Tensor) -> bool:
    return is_complex(x.dtype)


@idiom
def isrealobj(x: Tensor) -> bool:
    return not is_complex(x.dtype)


@idiom
def result_type(*given: Any) -> np.dtype[Any]:
    return np.result_type(*(x.dtype if isinstance(x, Tensor) else x for x in given))


@idiom
@method
def astype(x: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    """The values in another type."""
    return apply("cast", x, None, as_dtype(dtype if dtype == "bfloat16" else np.dtype(dtype)))


@idiom
def reshape(x: Tensor, shape: Any = None, order: str = "C", newshape: Any = None) -> Tensor:
    shape = newshape if shape is None else shape
    if order not in ("C", "F"):
        raise GraphError(f"order must be 'C' or 'F', not {order!r:.20}")
    return apply("reshape", x, shape) if order == "C" else reshape(x.T, np.flip(shape)).T


@idiom
@method
def ravel(x: Tensor, order: str = "C") -> Tensor:
    """The elements along one axis: row-major, or with order "F" column-major."""
    return reshape(x, -1 if 0 not in x.shape else 0, order)


@idiom
@method
def squeeze(x: Tensor, axis: int | Sequence[int] | None = None) -> Tensor:
    """Without some axes of length 1, or by default without all of them."""
    lengths, axes = x.spec.shape, named_axes(axis, x.ndim)
    if axis is not None and any(lengths[at] != 1 for at in axes):
        raise GraphError(f"squeeze: axis {axis} of shape {lengths} is not of length 1")
    return apply("reshape", x, [n for at, n in enumerate(lengths) if n != 1 or at not in axes])


@idiom
def expand_dims(x: Tensor, axis: int | Sequence[int]) -> Tensor:
    rank = x.ndim + np.size(axis)
    new = named_axes(axis, rank)
    return x[tuple(None if at in new else slice(None) for at in range(rank))]


def at_least(rank: int, x: Any) -> Tensor:
    tensor = as_tensor(x)
    return tensor[(None,) * max(rank - tensor.ndim, 0)]


def _at_least_each(rank: int) -> Callable[..., Any]:
    def raised(*given: Any) -> Any:
        tensors = tuple(at_least(rank, x) for x in given)
        return tensors[0] if len(tensors) == 1 else tensors

    return raised


IDIOMS.update(atleast_1d=_at_least_each(1), atleast_2d=_at_least_each(2))


@idiom
def broadcast_arrays(*given: Any) -> tuple[Tensor, ...]:
    tensors = [as_tensor(x) for x in given]
    common = functools.reduce(broadcast_shapes, [x.spec.shape for x in tensors])
    return tuple(apply("broadcast_to", x, common) for x in tensors)


@idiom
def meshgrid(*given: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise GraphError(f"indexing must be 'xy' or 'ij', not {indexing!r:.20}")
    axes = list(range(len(given)))
    axes[:2] = axes[1::-1] if indexing == "xy" else axes[:2]
    shapes = [[-1 if at == axis else 1 for at in range(len(axes))] for axis in axes]
    return broadcast_arrays(*(apply("reshape", *pair) for pair in zip(given, shapes, strict=True)))


@idiom
@method
def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    """With two axes exchanged."""
    order, first, second = list(range(x.ndim)), axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    order[first], order[second] = second, first
    return apply("transpose", x, order)


@idiom
def moveaxis(x: Tensor, source: Any, destination: Any) -> Tensor:
    moved = dict(zip(named_axes(destination, x.ndim), named_axes(source, x.ndim), strict=True))
    rest = (at for at in range(x.ndim) if at not in moved.values())
    return apply("transpose", x, [moved[at] if at in moved else next(rest) for at in range(x.ndim)])


@idiom
def flip(x: Tensor, axis: Any = None) -> Tensor:
    axes = named_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if at in axes else 1) for at in range(x.ndim))]


IDIOMS.update(flipud=lambda x: flip(x, 0), fliplr=lambda x: flip(x, 1))
IDIOMS.update(matrix_transpose=lambda x: swapaxes(x, -2, -1))


@idiom
@method
def take(x: Tensor, indices: Any, axis: int | None = None) -> Tensor:
    """The slices at `indices` along an axis, or by default the elements at those flat places."""
    return apply("take", ravel(as_tensor(x)) if axis is None else x, indices, axis or 0)


@idiom
def take_along_axis(x: Any, indices: Any, axis: int | None = -1) -> Tensor:
    source = ravel(as_tensor(x)) if axis is None else as_tensor(x)
    if np.ndim(indices) != source.ndim:
        raise GraphError(f"take_along_axis: indices need {source.ndim} axes, as x has")
    key: list[Any] = list(np.indices(source.spec.shape, sparse=True))
    key[axis_of(axis or 0, source.ndim)] = indices
    return source[tuple(key)]


@idiom
@method
def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    """For each axis, the positions of the non-zero elements, row-major."""
    entries = apply("coalesce", apply("eliminate_zeros", apply("to_sparse_coo", x, x.ndim)))
    return tuple(astype(apply("indices", entries), INT64))


@idiom
def flatnonzero(x: Tensor) -> Tensor:
    return nonzero(ravel(x))[0]


@idiom
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    return nonzero(condition) if x is None and y is None else apply("where", condition, x, y)


@idiom
def diag(x: Tensor, k: int = 0) -> Tensor:
    matrix = apply("diag", x, k)
    return matrix if x.spec.sparse else apply("to_dense", matrix)

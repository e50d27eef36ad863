"""NumPy's indexing, spelled in slice, take, reshape and transpose."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import zeros
from argand.engine.ir.primitives.dense import broadcast
from argand.engine.ops.attrs import Integers
from argand.engine.ops.rules import broadcast_shapes, check_indices
from argand.engine.ops.run_time_indices import checked_positions
from argand.engine.ops.shapes import GROUP
from argand.engine.ops.table import Rule, op
from argand.engine.patterns.pattern import positions
from argand.engine.runtime.dtypes import INT64
from argand.engine.runtime.spec import MAX_LENGTH, UNKNOWN, Spec, dense
from argand.engine.runtime.symbols import is_recording
from argand.engine.tensors.graph import Call, Tensor, apply, as_tensor, flatten, holds_tensors
from argand.engine.tensors.methods import method

PLAIN_INDICES = frozenset([int, type(None), type(...)])


def index(x: Tensor, key: Any) -> Tensor:
    items, adjacent = _per_axis(x, key if isinstance(key, tuple) else (key,))
    x = _sliced(x, [item for item in items if item is not None])

    # Every axis that an array indexes, with any integers among them, becomes one.
    lengths = iter(x.spec.shape)
    shape = [1 if item is None else next(lengths) for item in items]
    arrays = [at for at, item in enumerate(items) if isinstance(item, np.ndarray | Tensor)]
    plain = [at for at, item in enumerate(items) if item is None or isinstance(item, slice)]
    if not arrays:
        return _reshaped(x, [shape[at] for at in plain])
    x = _reshaped(x, [shape[at] for at in sorted(arrays + plain)])
    place = sum(at < arrays[0] for at in plain) if adjacent else 0
    order = plain[:place] + arrays + plain[place:]
    if order != sorted(order):
        x = apply("transpose", x, [sorted(order).index(at) for at in order])
    if (
        all(isinstance(items[at], np.ndarray) for at in arrays)
        and math.prod(shape[at] for at in arrays) > MAX_LENGTH
    ):
        for axis, at in enumerate(arrays, place):  # too long to merge: keep only what is asked for
            wanted, items[at] = np.unique(items[at], return_inverse=True)
            x, shape[at] = apply("take", x, wanted, axis), len(wanted)
    merged = [shape[at] for at in arrays]
    others = [shape[at] for at in plain]
    x = _reshaped(x, [*others[:place], math.prod(merged), *others[place:]])
    return apply("take", x, _merged([items[at] for at in arrays], merged), place)


def _per_axis(x: Tensor, key: tuple[Any, ...]) -> tuple[list[Any], bool]:
    """A slice, integer or array for each axis and None for each new one.

    Also whether the arrays and integers stood together, which decides where their axes go.
    """
    key = tuple(map(_read, key))
    advanced = [at for at, item in enumerate(key) if isinstance(item, int | np.ndarray | Tensor)]
    adjacent = not advanced or advanced[-1] - advanced[0] < len(advanced)
    used = sum(_axes_used(item) for item in key)
    ellipses = sum(item is Ellipsis for item in key)
    if used > x.ndim or ellipses > 1:
        raise GraphError(f"too many indices, or more than one ..., for shape {x.spec.shape}")
    items: list[Any] = []
    axis = 0
    for item in key if ellipses else (*key, Ellipsis):
        count = x.ndim - used if item is Ellipsis else _axes_used(item)
        if item is Ellipsis:
            items += [slice(None)] * count
        elif _is_mask(item):
            lengths = x.spec.shape[axis : axis + count]
            if item.shape != lengths and UNKNOWN not in lengths:
                raise GraphError(f"a mask of shape {item.shape} can't index lengths {lengths}")
            items.extend(_true_places(item))
        else:
            items.append(item)
        axis += count
    return items, adjacent


def _read(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice | Tensor):
        return item
    if isinstance(item, list | tuple) and holds_tensors(item):
        return as_tensor(item)
    try:
        array = np.asarray(item)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind in "iu" and not array.ndim:
        return int(array)
    if array.ndim and (array.dtype.kind in "iub" or not array.size):
        return array
    raise GraphError(
        f"can't index with a {type(item).__name__}: use integers, slices, None, ... and arrays of"
        " integers or bools"
    )


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray | Tensor) and item.dtype.kind == "b" and item.ndim > 0


def _true_places(mask: Any) -> Iterable[Any]:
    """An array of positions for each axis of the mask."""
    if not isinstance(mask, Tensor):
        return np.nonzero(mask)
    entries = apply("to_sparse_coo", mask, mask.ndim)
    return apply("indices", apply("eliminate_zeros", entries) if mask.spec.sparse else entries)


def _axes_used(item: Any) -> int:
    return item.ndim if _is_mask(item) else int(item is not None and item is not Ellipsis)


def _sliced(x: Tensor, items: list[Any]) -> Tensor:
    """Applies the slices and integers, keeping every axis."""
    cuts = []
    for axis, (item, length) in enumerate(zip(items, x.spec.shape, strict=True)):
        if isinstance(item, int):
            if length is not UNKNOWN and not -length <= item < length:
                raise GraphError(f"index {item} is out of range for axis {axis} of length {length}")
            item = slice(item, item + 1 or None)
        if isinstance(item, slice) and item != slice(None):
            step = _bound(item.step, 1)
            first, last = (0, MAX_LENGTH) if step > 0 else (MAX_LENGTH, -MAX_LENGTH - 1)
            cuts.append((axis, _bound(item.start, first), _bound(item.stop, last), step))
    return apply("slice", x, *zip(*cuts, strict=True)) if cuts else x


def _bound(given: Any, default: int) -> int:
    try:
        return (
            default if given is None else max(-MAX_LENGTH, min(operator.index(given), MAX_LENGTH))
        )
    except TypeError:
        raise GraphError(f"a slice's bounds must be integers, not {given!r}") from None


def _reshaped(x: Tensor, shape: list[int]) -> Tensor:
    """The longest axis is left unsaid, so that the graph is the same if its length changes."""
    if tuple(shape) == x.spec.shape:
        return x
    if shape and min(shape) > 0:
        shape[shape.index(max(shape))] = -1
    return apply("reshape", x, shape)


def _merged(arrays: list[Any], lengths: list[int]) -> Any:
    """One index into the axes taken together."""
    if len(arrays) == 1 and (isinstance(arrays[0], Tensor) or lengths[0] is UNKNOWN):
        return arrays[0]
    if UNKNOWN in lengths:
        raise GraphError("several index arrays need axes of known length")
    if any(isinstance(array, Tensor) for array in arrays):
        return apply("flat_index", arrays, lengths)
    try:
        arrays = list(np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise GraphError(f"index arrays of shapes {shapes} can't be broadcast together") from None
    flat = np.zeros(arrays[0].size, np.int64)
    for array, length in zip(arrays, lengths, strict=True):
        checked = positions(array.ravel(), length, "index", lowest=-length).astype(np.int64)
        flat = flat * length + np.where(checked < 0, checked + length, checked)
    return flat.reshape(arrays[0].shape)


@op(GROUP)
def flat_index(indices: Sequence[Spec], shape: Integers) -> Rule:
    """Row-major positions in `shape`, from an array of indices for each axis, as in `x[i, j]`."""
    if len(indices) != len(shape) or not 0 <= math.prod(shape) <= MAX_LENGTH or min(shape) < 0:
        raise GraphError(f"shape {shape} needs under 2^63 elements, and indices for each axis")
    for each in indices:
        check_indices(each, "indices")
    out = dense(functools.reduce(broadcast_shapes, [each.shape for each in indices]), INT64)

    def lower(lowering: Lowering, *given: Lowered) -> Lowered:
        flat = zeros(out.shape, INT64)
        for each, length in zip(given, shape, strict=True) if flat.size else ():
            checked = checked_positions(lowering, each.values, length)
            flat = flat * lowering.scalar(length, INT64) + broadcast(checked, out.shape)
        return Lowered(flat)

    return Rule(out, lower)


@functools.lru_cache(1024)
def _plain_steps(spec: Spec, spelled: tuple[Any, ...]) -> list[tuple[Spec, Call | None]]:
    """What indexing does to any tensor of this spec. A slice is spelled as a tuple."""
    key = tuple(slice(*item) if type(item) is tuple else item for item in spelled)
    _, tensors = flatten([_of_its_own(Tensor(spec), key)])
    return [(tensor.spec, tensor.call) for tensor in tensors[1:]]


def _of_its_own(x: Tensor, key: Any) -> Tensor:
    """Never x itself, so that the result has a gradient of its own."""
    picked = index(x, key)
    return apply("copy", x) if picked is x else picked


@method
def __getitem__(x: Tensor, key: Any) -> Tensor:
    spelled = []
    for item in key if type(key) is tuple else (key,):
        parts = (item.start, item.stop, item.step) if type(item) is slice else (item,)
        if is_recording() or not PLAIN_INDICES.issuperset(map(type, parts)):
            return _of_its_own(x, key)
        spelled.append(parts if type(item) is slice else item)
    for spec, call in _plain_steps(x.spec, tuple(spelled)):
        x = Tensor(spec, None, call, (x,))
    return x

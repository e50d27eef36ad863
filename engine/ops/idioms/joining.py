"""Idioms that join, repeat and split tensors."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from argand.engine.errors import GraphError
from argand.engine.ops.idioms.shapes import at_least, ravel
from argand.engine.ops.idioms.table import idiom
from argand.engine.ops.rules import axis_of
from argand.engine.tensors.graph import Tensor, apply, as_tensor
from argand.engine.tensors.methods import method


@idiom
def concatenate(tensors: Sequence[Any], axis: int | None = 0) -> Tensor:
    pieces = [ravel(as_tensor(x)) if axis is None else x for x in tensors]
    return apply("concat", pieces, axis or 0)


@idiom
def append(x: Any, values: Any, axis: int | None = None) -> Tensor:
    return concatenate([x, values], axis)


@idiom
def vstack(tensors: Sequence[Any]) -> Tensor:
    return apply("concat", [at_least(2, x) for x in tensors])


@idiom
def hstack(tensors: Sequence[Any]) -> Tensor:
    pieces = [at_least(1, x) for x in tensors]
    return apply("concat", pieces, min(pieces[0].ndim - 1, 1))


@idiom
def column_stack(tensors: Sequence[Any]) -> Tensor:
    return apply("concat", [at_least(2, x).T if np.ndim(x) < 2 else x for x in tensors], 1)


@idiom
def block(blocks: Any) -> Tensor:
    """Lists nested n deep are joined along the nth axis from the end."""
    depth, first = 0, blocks
    while isinstance(first, list) and first:
        depth, first = depth + 1, first[0]
    if not depth:
        return as_tensor(blocks)
    pieces = [block(each) for each in blocks]
    rank = max(depth, *(piece.ndim for piece in pieces))
    return apply("concat", [at_least(rank, piece) for piece in pieces], -depth)


def _copied(x: Tensor, counts: Sequence[int], is_tiled: bool) -> Tensor:
    """Along each axis, so many copies of the whole, or else of each slice."""

    def paired(lengths: Sequence[int], copies: Sequence[int]) -> list[int]:
        first, second = (copies, lengths) if is_tiled else (lengths, copies)
        return [n for pair in zip(first, second, strict=True) for n in pair]

    shape = x.spec.shape
    spread = apply("reshape", x, paired(shape, [1] * x.ndim))
    copies = apply("broadcast_to", spread, paired(shape, counts))
    return apply("reshape", copies, list(map(operator.mul, shape, counts)))


@idiom
def tile(x: Any, reps: Any) -> Tensor:
    counts = np.atleast_1d(reps).tolist()
    tensor = at_least(len(counts), x)
    return _copied(tensor, [1] * (tensor.ndim - len(counts)) + counts, is_tiled=True)


@idiom
@method
def repeat(x: Tensor, repeats: int | Sequence[int], axis: int | None = None) -> Tensor:
    """Each slice along an axis so many times, or by default each element."""
    tensor = ravel(as_tensor(x)) if axis is None else as_tensor(x)
    along, counts = axis_of(axis or 0, tensor.ndim), np.asarray(repeats)
    if counts.ndim:
        return apply("take", tensor, np.arange(tensor.spec.shape[along]).repeat(counts), along)
    each = [counts.item() if at == along else 1 for at in range(tensor.ndim)]
    return _copied(tensor, each, is_tiled=False)


@idiom
def array_split(x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    before, cuts = (slice(None),) * axis_of(axis, x.ndim), np.asarray(indices_or_sections)
    if not cuts.ndim:
        if (count := int(cuts)) < 1:
            raise GraphError(f"a tensor can't be split into {count} parts")
        each, spare = divmod(x.spec.shape[axis], count)
        cuts = np.array([each * at + min(at, spare) for at in range(1, count)])
    return [x[(*before, slice(*ends))] for ends in itertools.pairwise([0, *cuts.tolist(), None])]


@idiom
def split(x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    parts = array_split(x, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise GraphError(f"axis {axis} of shape {x.shape} has no {len(parts)} equal parts")
    return parts

"""Where the elements of a broadcast, a transpose or a window lie in the flat array behind it."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from argand.engine.runtime.spec import Shape

Step: TypeAlias = Literal["none", "next", "other"]


class LayoutType(NamedTuple):
    """What a kernel is compiled for. The numbers are its arguments."""

    rank: int
    step: Step  # from an element to its neighbour along the last axis
    looked_up: int | None
    is_one_slice: bool = False  # its first axis has length 1, as for a row taken in a loop


class Layout(NamedTuple):
    """Element (i, j, ...) of `shape` lies at offset + i * strides[0] + j * strides[1] + ...

    The coordinate along the axis `looked_up` is first replaced by that item of an index.
    """

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0
    looked_up: int | None = None

    @property
    def type(self) -> LayoutType:
        rank, stride = len(self.shape), self.strides[-1]
        step: Step = "next" if stride == 1 else "other" if stride else "none"
        return LayoutType(rank, step, self.looked_up, rank > 1 and self.shape[0] == 1)

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.offset, *self.shape, *self.strides

    @property
    def is_stretch(self) -> bool:
        """Whether its elements lie together, in order."""
        return self.type == LayoutType(1, "next", None)


def strides_of(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def merged(shape: Shape, strides: Sequence[int], offset: int = 0) -> Layout:
    """The layout with as few axes as can be."""
    axes: list[tuple[int, int]] = []
    for length, stride in zip(shape, strides, strict=True):
        if length != 1:
            is_joined = axes and axes[-1][1] == length * stride
            axes.append((length * axes.pop()[0] if is_joined else length, stride))
    lengths, steps = zip(*axes or [(1, 1)], strict=True)
    return Layout(lengths, steps, offset)


def taken(outer: int, length: int, count: int, inner: int) -> Layout:
    """Of `count` looked-up slices along the middle axis of an (outer, length, inner) array."""
    before = [(outer, length * inner)] if outer > 1 else []
    after = [(inner, 1)] if inner > 1 else []
    shape, strides = zip(*before, (count, inner), *after, strict=True)
    return Layout(shape, strides, 0, len(before))

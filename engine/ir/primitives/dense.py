"""Primitives that move and sum the elements of dense arrays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from argand.engine.ir.backend import Backend
from argand.engine.ir.folds import even_runs
from argand.engine.ir.instructions import (
    Buffer,
    Instructions,
)
from argand.engine.ir.layout import Layout, merged, strides_of
from argand.engine.ir.node import FILL, Node, Primitive, Strided, make, summed_as, zeros
from argand.engine.runtime.buffers import POOLED_BYTES
from argand.engine.runtime.dtypes import complex_of, real_of
from argand.engine.runtime.spec import Shape
from argand.engine.runtime.symbols import length_of, span

Box: TypeAlias = tuple[range, ...]  # the positions along each axis

SMALL_SHARE = 4  # a stretch this many times smaller than its source is copied, to let that go


@dataclass(frozen=True)
class Broadcast(Strided):
    source: Shape

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        return reduce(cotangent, [axis for axis, n in enumerate(self.source) if n == 1])

    def layout(self, node: Node) -> Layout:
        axes = zip(self.source, strides_of(self.source), strict=True)
        return merged(node.shape, [0 if length == 1 else stride for length, stride in axes])


@dataclass(frozen=True)
class Reduce(Primitive):
    """Sums the middle one of three axes."""

    source: tuple[int, int, int]

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        return broadcast(cotangent, self.source)

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        device, (outer, length, inner) = backend.device, self.source
        return backend.segment_sum(even_runs(device, outer, length, length), inner, node.dtype)(
            *outputs, *inputs
        )


@dataclass(frozen=True)
class Transpose(Strided):
    source: Shape
    perm: tuple[int, ...]

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        return transpose(cotangent, [self.perm.index(axis) for axis in range(len(self.perm))])

    def layout(self, node: Node) -> Layout:
        strides = strides_of(self.source)
        return merged(node.shape, [strides[axis] for axis in self.perm])


@dataclass(frozen=True)
class Window(Strided):
    source: Shape
    box: Box

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        return place([cotangent], [self.box], self.source)

    def layout(self, node: Node) -> Layout:
        return _boxed(self.source, self.box)


@dataclass(frozen=True)
class Stretch(Window):
    """A window whose elements lie together, and need no copy."""

    def fuses(self, node: Node) -> bool:
        return False

    def view(self, node: Node, inputs: Sequence[Buffer]) -> Buffer | None:
        [source] = node.args
        if source.args and source.nbytes >= POOLED_BYTES and node.size * SMALL_SHARE < source.size:
            return None
        return inputs[0].part(self.layout(node).offset, node.size)

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        return backend.copy(outputs[0], inputs[0].part(self.layout(node).offset, node.size))


@dataclass(frozen=True)
class Place(Primitive):
    """Adds each argument to its box in an array of zeros.

    If `tiled`, they cover it, and each is stored over those before. Those that overlap must pass
    back no gradient.
    """

    boxes: tuple[Box, ...]
    tiled: bool

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        return window(cotangent, self.boxes[arg])

    def in_place(self, node: Node) -> Iterator[tuple[Node, int]]:
        """The pieces that a fused loop can write straight into the result, and where."""
        are_apart = self.tiled and sum(piece.size for piece in node.args) == node.size
        for box, piece in zip(self.boxes, node.args, strict=True) if are_apart else ():
            if piece.op.fuses(piece) and (layout := _boxed(node.shape, box)).is_stretch:
                yield piece, layout.offset

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Iterator[Instructions]:
        [out] = outputs
        if not self.tiled:
            yield backend.clear(out)
        for number, (box, piece) in enumerate(zip(self.boxes, inputs, strict=True)):
            layout, add = _boxed(node.shape, box), bool(number) and not self.tiled
            if add or not layout.is_stretch:
                yield backend.place(layout, node.dtype, add)(out, piece)
            elif not piece.is_at(target := out.part(layout.offset, piece.size)):
                yield backend.copy(target, piece)


@dataclass(frozen=True)
class Reinterpret(Primitive):
    """Complex numbers seen as pairs of reals along the last axis, or the reverse."""

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        return as_pairs(cotangent) if node.dtype.kind == "c" else as_complex(cotangent)

    def view(self, node: Node, inputs: Sequence[Buffer]) -> Buffer | None:
        is_aligned = inputs[0].offset % node.dtype.itemsize == 0
        return inputs[0].view(node.dtype) if is_aligned else None

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        return backend.copy(*outputs, *inputs)


def as_pairs(z: Node) -> Node:
    return make(Reinterpret(), (z,), (*z.shape[:-1], z.shape[-1] * 2), real_of(z.dtype))


def as_complex(x: Node) -> Node:
    return make(Reinterpret(), (x,), (*x.shape[:-1], x.shape[-1] // 2), complex_of(x.dtype))


def broadcast(x: Node, shape: Shape) -> Node:
    if x.size == 1 or x.op is FILL:
        return (x.args[0] if x.op is FILL else x).fill(shape)
    source = (1,) * (len(shape) - len(x.shape)) + x.shape
    return x.reshape(shape) if source == shape else make(Broadcast(source), (x,), shape)


def reduce(x: Node, axes: Sequence[int]) -> Node:
    """The sum over some axes, each of which is kept with length 1."""
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    if not x.size:
        return zeros(shape, x.dtype)
    if math.prod(shape) == 1:
        return x.sum().reshape(shape)
    lengths, total = list(x.shape), x.cast(summed_as(x.dtype))
    for axis in sorted(axes):
        if axis + 1 in axes:  # neighbours are summed in one go
            lengths[axis], lengths[axis + 1] = 1, lengths[axis] * lengths[axis + 1]
        elif lengths[axis] > 1:
            source = (math.prod(lengths[:axis]), lengths[axis], math.prod(lengths[axis + 1 :]))
            total, lengths[axis] = make(Reduce(source), (total,), (source[0], 1, source[2])), 1
    return total.cast(x.dtype).reshape(shape)


def transpose(x: Node, perm: Sequence[int]) -> Node:
    shape = tuple(x.shape[axis] for axis in perm)
    moved = [axis for axis in perm if x.shape[axis] != 1]
    if x.op is FILL or moved == sorted(moved):
        return x.reshape(shape)
    return make(Transpose(x.shape, tuple(perm)), (x,), shape)


def window(x: Node, box: Box) -> Node:
    shape = tuple(map(length_of, box))
    if x.op is FILL:
        return x.args[0].fill(shape)
    if box == tuple(map(span, x.shape)):
        return x
    kind = Stretch if _boxed(x.shape, box).is_stretch else Window
    return make(kind(x.shape, box), (x,), shape)


def along(shape: Shape, axis: int, positions: range) -> Box:
    """The box that takes all of every other axis."""
    return tuple(positions if at == axis else span(n) for at, n in enumerate(shape))


def place(pieces: Sequence[Node], boxes: Sequence[Box], shape: Shape, tiled: bool = False) -> Node:
    kept = [(piece, box) for piece, box in zip(pieces, boxes, strict=True) if piece.size]
    if not kept:
        return zeros(shape, pieces[0].dtype)
    return make(Place(tuple(box for _, box in kept), tiled), tuple(x for x, _ in kept), shape)


def concat(pieces: Sequence[Node], axis: int) -> Node:
    if len(pieces) == 1:
        return pieces[0]
    boxes, end = [], 0
    for piece in pieces:
        start, end = end, end + piece.shape[axis]
        boxes.append(along(piece.shape, axis, span(start, end)))
    shape = pieces[0].shape
    return place(pieces, boxes, (*shape[:axis], end, *shape[axis + 1 :]), tiled=True)


def _boxed(shape: Shape, box: Box) -> Layout:
    axes = list(zip(box, strides_of(shape), strict=True))
    offset = sum(at.start * stride for at, stride in axes)
    return merged(tuple(map(length_of, box)), [at.step * stride for at, stride in axes], offset)

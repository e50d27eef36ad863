"""Products of dense matrices: by the back end's own kernels if small or thin, else by BLAS."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Checkpoint, HostCall, Instructions, on_arrays
from argand.engine.ir.node import RESHAPE, Node, Primitive, make, summed_as
from argand.engine.ir.primitives.dense import Reduce, Transpose, as_complex, as_pairs, transpose
from argand.engine.patterns.index import Index
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import Array
from argand.engine.runtime.machine import usable_cores
from argand.engine.runtime.spec import Shape

FEW_TERMS = 1 << 16  # in all; with more, BLAS repays the way through Python
LONG_PRODUCT, PRODUCT_BLOCK = 2048, 256  # terms of one sum
TERMS_AT_ONCE = 1 << 29  # for each core; a longer product is cut, so that it can be stopped
PLAIN = (False, False)


@dataclass(frozen=True)
class Matmul(Primitive):
    """Of two stacks of as many matrices, each of which may be stored transposed."""

    inner: int
    flipped: tuple[bool, bool]

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        own, other = self.flipped[arg], self.flipped[1 - arg]

        def product(g: Node, z: Node) -> Node:
            if own == bool(arg):
                return _matmul(g, z, (own, other == own))
            return _matmul(z, g, (other == own, own))

        z = node.args[1 - arg]
        # Conjugate what is smaller. The cotangent is often made, and conjugated, in one loop.
        if cotangent.size <= z.size and 2 * node.args[arg].size < z.size:
            return product(cotangent.conj(), z).conj()
        return product(cotangent, z.conj())

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        (count, rows, cols), inner, dtype = node.shape, self.inner, node.dtype
        if thin := backend.thin_product(node.shape, inner, self.flipped, dtype):
            return thin(*outputs, *inputs)
        if (min(rows, cols) > 1 and node.size * inner > FEW_TERMS) or dtype != summed_as(dtype):
            return self._by_blas(backend, node, outputs, inputs)
        # Whether each operand's terms lie together. In a vector they do, either way.
        x_flipped, y_flipped = self.flipped
        if (rows == 1 or not x_flipped) and (cols == 1 or y_flipped):
            dots = backend.sddmm(*_grid(backend.device, count, rows, cols), inner, dtype, PLAIN)
            return dots(*outputs, *inputs)
        if cols == 1:  # the transpose of the product is the same array
            rows, cols, inputs = 1, rows, inputs[::-1]
        if x_flipped:
            terms, targets = _grid(backend.device, count, inner, rows)
        else:
            targets, terms = _grid(backend.device, count, rows, inner)
        return backend.spmm(targets, terms, cols, dtype, PLAIN)(*outputs, *inputs)

    def _by_blas(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        device, inner, (count, rows, cols) = backend.device, self.inner, node.shape
        xp, dtype = device.xp, node.dtype

        def matrices(x: Array, y: Array) -> list[Array]:
            return [
                z.reshape(count, n, m).swapaxes(1, 2) if flipped else z.reshape(count, m, n)
                for z, flipped, m, n in zip(
                    (x, y), self.flipped, (rows, inner), (inner, cols), strict=True
                )
            ]

        def in_tiles(checkpoint: Checkpoint, out: Array, x: Array, y: Array) -> None:
            (x, y), out = matrices(x, y), out.reshape(count, rows, cols)
            whole = xp is not np or out.size * inner <= TERMS_AT_ONCE
            for batch, down, across in [(slice(None),) * 3] if whole else _tiles(out.shape, inner):
                checkpoint()
                xp.matmul(x[batch, down], y[batch, :, across], out=out[batch, down, across])

        # BLAS works on large results in blocks itself, but lets a few long sums drift.
        if inner < LONG_PRODUCT or min(rows, cols) > PRODUCT_BLOCK // 8 or dtype.kind not in "fc":
            return HostCall(in_tiles, [*outputs, *inputs])
        blocks, edge = inner // PRODUCT_BLOCK, inner - inner % PRODUCT_BLOCK
        by_block = Buffer(node.size * (blocks + 1), dtype)
        add_up = Reduce((count, blocks + 1, rows * cols)).launches(
            backend, node, outputs, [by_block]
        )

        def in_blocks(out: Array, x: Array, y: Array) -> None:
            x, y = matrices(x, y)
            left = x[..., :edge].reshape(count, rows, blocks, -1).swapaxes(1, 2)
            sums = out.reshape(count, -1, rows, cols)
            out.fill(0)
            sums[:, :blocks] = xp.matmul(left, y[:, :edge].reshape(count, blocks, -1, cols))
            if edge < inner:
                sums[:, blocks] = xp.matmul(x[..., edge:], y[:, edge:])

        return [on_arrays(in_blocks, by_block, *inputs), add_up]


def _tiles(shape: Shape, inner: int) -> Iterator[tuple[slice, ...]]:
    """Parts of a result, as square as they can be."""
    _, rows, cols = shape
    elements = max(1, TERMS_AT_ONCE * usable_cores() // inner)
    height = min(rows, max(math.isqrt(elements), elements // cols))
    width = min(cols, elements // height)
    steps = elements // (height * width), height, width
    cuts = (
        [slice(start, start + step) for start in range(0, length, step)]
        for length, step in zip(shape, steps, strict=True)
    )
    return itertools.product(*cuts)


def matmul(x: Node, y: Node) -> Node:
    """A transposed operand is read as it lies. x may be real beside a complex y."""
    if x.dtype != y.dtype and y.shape[2] > 1 and x.size >= y.size:  # half the work
        return as_complex(matmul(x, as_pairs(y)))
    a, b = _untransposed(x), _untransposed(y)
    return _matmul((a or x).cast(y.dtype), b or y, (bool(a), bool(b)))


def _untransposed(x: Node) -> Node | None:
    root = x.args[0] if x.op is RESHAPE else x
    if not isinstance(root.op, Transpose) or root.shape[-2:] != x.shape[1:]:
        return None
    *batch, row, col = range(len(root.shape))
    is_swap = root.op.perm == (*batch, col, row)
    return root.args[0].reshape((x.shape[0], x.shape[2], x.shape[1])) if is_swap else None


def _matmul(x: Node, y: Node, flipped: tuple[bool, bool]) -> Node:
    rows, inner = x.shape[:0:-1] if flipped[0] else x.shape[1:]
    cols = y.shape[1] if flipped[1] else y.shape[2]
    if all(flipped) and min(rows, cols) > 1 and x.size * cols <= FEW_TERMS:  # no kernel reads that
        y, flipped = transpose(y, (0, 2, 1)), (True, False)
    return make(Matmul(inner, flipped), (x, y), (x.shape[0], rows, cols))


@plan
def _grid(device: Device, count: int, height: int, width: int) -> tuple[Index, Index]:
    """The row and the column of each element of a stack of matrices, counted through the stack."""
    device.budget.require(32 * count * height * width, "a dense product")
    elements = device.xp.arange(count * height * width)
    cols = elements // (height * width) * width + elements % width
    return Index(device, elements // width, count * height), Index(device, cols, count * width)

"""A stack of vectors that a loop adds to in place, since copying it at each step would cost more
than the step.

Rows are only ever added at the end, and adding gives the count that later readers need. So the
graph's own order keeps reads and writes apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from argand.engine.compiler.program import compute
from argand.engine.cpu.jit import MachineCode
from argand.engine.cpu.launch import Launcher, compiled, tasks_for
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.ir.node import Input, Node, Primitive, literal
from argand.engine.ir.primitives.dense import Reduce
from argand.engine.runtime.dtypes import INT64, DType, is_complex
from argand.engine.transforms.krylov.basis_code import CHUNK, dots_code, remainder_code
from argand.engine.transforms.rows import store_row

USUAL_ROWS = 10  # that a kernel reads and writes


class Basis(NamedTuple):
    """Rows `first` to `end` of a (rows, size) array. Vectors come as (width, size)."""

    array: Node
    end: Node
    first: Node = literal(0, INT64)

    def dots(self, vectors: Node) -> Node:
        """(width, rows): conj(row) · vector, and 0 for the other rows."""
        rows, size = self.array.shape
        shape = (vectors.size // size, rows)
        return Node(Dots(size), (self.array, self.first, self.end, vectors), shape, vectors.dtype)

    def remainder(self, vectors: Node, multiples: Node) -> Node:
        """The vectors less these multiples of the rows."""
        args = (self.array, self.first, self.end, vectors, multiples)
        return Node(Remainder(self.array.shape[1]), args, vectors.shape, vectors.dtype)

    def extended(self, vectors: Node) -> "Basis":
        op = Extend(self.array.shape[1])
        return self._replace(end=Node(op, (self.array, self.end, vectors), (), INT64))


def room(role: str, rows: int, size: int, dtype: DType) -> Node:
    """An array for a Basis. Loops that ask for the same one take turns with it."""
    return Node(Room(role), (literal(0, INT64),), (rows, size), dtype)


@dataclass(frozen=True)
class Room(Primitive):
    role: str

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        return backend.clear(outputs[0].part(0, 1))  # so that it lives from here on


@dataclass(frozen=True)
class Extend(Primitive):
    size: int

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Iterator[Instructions]:
        array, count, vectors = inputs
        width, given = vectors.size // self.size, Node(Input(0), (), (), INT64)
        counts = [count, *(Buffer(1, INT64) for _ in range(width - 1)), outputs[0]]
        yield compute(backend, [given + (1 + at) for at in range(width)], counts[1:], [count])
        for at in range(width):
            yield store_row(backend, vectors.part(at * self.size, self.size), array, counts[at])


@dataclass(frozen=True)
class Dots(Primitive):
    size: int

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        (width, rows), (*basis, vectors) = node.shape, inputs
        if own := backend.basis_dots(rows, self.size, width, node.dtype):
            return own(*outputs, *inputs)
        launcher = by_chunks(compiled(dots_code, node.dtype, width), self.size, node.dtype)
        chunks = -(-_scalars(self.size, node.dtype) // CHUNK)
        sums = Buffer(chunks * node.size, node.dtype)
        add_up = Reduce((1, chunks, node.size)).launches(backend, node, outputs, [sums])
        return [launcher(*basis, rows, width, rows, sums, vectors), add_up]


@dataclass(frozen=True)
class Remainder(Primitive):
    size: int

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        *basis, vectors, multiples = inputs
        width, rows = node.size // self.size, basis[0].size // self.size
        if own := backend.basis_remainder(rows, self.size, width, node.dtype):
            return own(*outputs, *inputs)
        launcher = by_chunks(compiled(remainder_code, node.dtype, width), self.size, node.dtype)
        return launcher(*basis, rows, *outputs, multiples, vectors)


def by_chunks(kernel: MachineCode, size: int, dtype: DType) -> Launcher:
    """All are cut alike, so that each core keeps its part of the vectors in its cache."""
    scalars, work = _scalars(size, dtype), USUAL_ROWS * size * dtype.itemsize
    return Launcher(kernel, tasks_for(-(-scalars // CHUNK), work), work, scalars)


def _scalars(size: int, dtype: DType) -> int:
    return size * (1 + is_complex(dtype))

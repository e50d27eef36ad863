"""The graph of primitives, over dense arrays, and its elementwise core."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from argand.engine.errors import GraphError
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import (
    Buffer,
    Instructions,
)
from argand.engine.ir.layout import Layout
from argand.engine.runtime.dtypes import (
    BOOL,
    INT64,
    Array,
    DType,
    Number,
    complex_of,
    is_complex,
    is_half,
    real_of,
    working,
)
from argand.engine.runtime.remaking import remade
from argand.engine.runtime.spec import Shape
from argand.engine.scalar import FUNCTIONS

_SERIALS = itertools.count()


@remade
class Primitive:
    """An operation with its settings. Equal primitives of the same nodes are computed once."""

    def gradients(
        self, node: Node, cotangents: Sequence[Node | None], wanted: Sequence[bool]
    ) -> Sequence[Node | None]:
        """What each wanted argument gets, given a cotangent for each result. None is zero.

        Autograd then fits their shapes and types.
        """
        [cotangent] = cotangents
        assert cotangent is not None
        return [self.gradient(node, cotangent, at) if x else None for at, x in enumerate(wanted)]

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node | None:
        """The same for one argument, which is enough for a primitive with one result."""
        raise GraphError(f"{type(self).__name__} can't be differentiated")

    def squared(self, node: Node) -> Node | None:
        """What the node is the square root of, if it is one."""
        return None

    def fuses(self, node: Node) -> bool:
        """Whether a fused loop makes each of the node's elements on its own."""
        return False

    def rewriter(self) -> Callable[[Sequence[Node]], list[Node]] | None:
        """A pass from a graph's outputs to equal ones, run once on a graph with this primitive."""
        return None

    def view(self, node: Node, inputs: Sequence[Buffer]) -> Buffer | None:
        """Its result, if that is already there within an input."""
        return None

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        """Plan and compile. By now reshapes are gone, so only the sizes of arguments hold."""
        raise NotImplementedError(f"{self} runs only as part of a fused kernel")


class Strided(Primitive):
    """Only picks elements of its first argument, which a fused loop then reads in place."""

    def fuses(self, node: Node) -> bool:
        return True

    def layout(self, node: Node) -> Layout:
        raise NotImplementedError


class Node:
    """A C-ordered array that is yet to be computed."""

    __slots__ = ("args", "dtype", "op", "serial", "shape", "size")

    def __init__(self, op: Primitive, args: tuple[Node, ...], shape: Shape, dtype: DType) -> None:
        self.op, self.args, self.shape, self.dtype = op, args, shape, dtype
        self.size = math.prod(shape)
        self.serial = next(_SERIALS)  # a node depends only on those with lower ones

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_args(self, args: tuple[Node, ...]) -> Node:
        """The same primitive of other arguments of the same shapes and types."""
        return Node(self.op, args, self.shape, self.dtype)

    def map(self, function: str, *others: Node | Number) -> Node:
        """A scalar function of nodes of one precision, each of one shape or a single element."""
        if function == "multiply" and (square := self._as_square(others[0])):
            return square
        args = [self, *others]
        model = next((a for a in args if isinstance(a, Node) and a.dtype != BOOL), self).dtype
        nodes = [a if isinstance(a, Node) else literal(a, _beside(model, a)) for a in args]
        shape = max(nodes, key=lambda node: (node.size != 1, len(node.shape))).shape
        nodes = [node.args[0] if node.op is FILL else node for node in nodes]
        dtype = FUNCTIONS[function].dtype(*(node.dtype for node in nodes))
        if all(node.size == 1 for node in nodes):
            return Node(Map(function), tuple(nodes), (), dtype).fill(shape)
        return make(Map(function), tuple(nodes), shape, dtype)

    def _as_square(self, other: Node | Number) -> Node | None:
        """a * a, or c * a * a for a magnitude a: as a square, it has a second derivative at 0."""
        if not isinstance(other, Node) or not self.dtype.kind == other.dtype.kind == "f":
            return None
        if self.shape == other.shape and _alike(self, other):
            return self.square()
        product = _unreshaped(self)
        if product.is_map("multiply") and _unreshaped(other).is_map("abs"):
            for factor, rest in (product.args, product.args[::-1]):
                if _alike(factor, other):
                    return (other.square() * rest).reshape(self.shape)
        return None

    def is_map(self, function: str) -> bool:
        return isinstance(self.op, Map) and self.op.function == function

    def __add__(self, other: Node | Number) -> Node:
        return self.map("add", other)

    def __sub__(self, other: Node | Number) -> Node:
        return self.map("subtract", other)

    def __rsub__(self, other: Number) -> Node:
        return literal(other, _beside(self.dtype, other)) - self

    def __mul__(self, other: Node | Number) -> Node:
        return self.map("multiply", other)

    def __truediv__(self, other: Node | Number) -> Node:
        return self.map("divide", other)

    def __rtruediv__(self, other: Number) -> Node:
        return literal(other, _beside(self.dtype, other)) / self

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Node:
        return self.map("neg")

    def __abs__(self) -> Node:
        return self.map("abs")

    def conj(self) -> Node:
        if self.is_map("conj"):
            return self.args[0].reshape(self.shape)
        return self.map("conj") if is_complex(self.dtype) else self

    def square(self) -> Node:
        """The square of a root needs no root, and has a second derivative at 0."""
        root = _unreshaped(self)
        return (root.op.squared(root) or self.map("square")).reshape(self.shape)

    def cast(self, dtype: DType) -> Node:
        if self.dtype == dtype:
            return self
        if is_half(self.dtype):
            return self.map(f"from_{self.dtype.name}").cast(dtype)
        return self.map(f"to_{dtype.name}")

    def reshape(self, shape: Shape) -> Node:
        assert math.prod(shape) == self.size, (self.shape, shape)
        if shape == self.shape:
            return self
        if self.op is FILL:
            return self.args[0].fill(shape)
        return Node(RESHAPE, self.args if self.op is RESHAPE else (self,), shape, self.dtype)

    def fill(self, shape: Shape) -> Node:
        """This single element, everywhere in `shape`."""
        if math.prod(shape) == 1:
            return self.reshape(shape)
        return Node(FILL, (self,), shape, self.dtype)

    def sum(self) -> Node:
        if self.size == 1:
            return self.reshape(())
        return make(SUM, (self.cast(summed_as(self.dtype)),), ()).cast(self.dtype)


class Bundle(Node):
    """A primitive with several results, each of a shape and type. Only Result nodes read it."""

    __slots__ = ("types",)

    def __init__(
        self, op: Primitive, args: tuple[Node, ...], types: Sequence[tuple[Shape, DType]]
    ) -> None:
        super().__init__(op, args, (), BOOL)
        self.types = types

    def with_args(self, args: tuple[Node, ...]) -> Bundle:
        return Bundle(self.op, args, self.types)

    def results(self) -> list[Node]:
        return [Node(Result(at), (self,), *type) for at, type in enumerate(self.types)]


def _unreshaped(node: Node) -> Node:
    return node.args[0] if node.op is RESHAPE else node


def _alike(a: Node, b: Node, depth: int = 4) -> bool:
    """Whether they are the same few steps from the same nodes."""
    a, b = _unreshaped(a), _unreshaped(b)
    if a is b or not depth or not a.args or a.op is WATCH:
        return a is b
    if (a.op, a.shape, a.dtype, len(a.args)) != (b.op, b.shape, b.dtype, len(b.args)):
        return False
    return all(_alike(x, y, depth - 1) for x, y in zip(a.args, b.args, strict=True))


def make(op: Primitive, args: tuple[Node, ...], shape: Shape, dtype: DType | None = None) -> Node:
    """A node of its first argument's type unless told; zeros if it, or an argument, is empty."""
    dtype = dtype or args[0].dtype
    if 0 in shape or any(not arg.size for arg in args):
        return zeros(shape, dtype)
    return Node(op, args, shape, dtype)


def literal(number: Number, dtype: DType) -> Node:
    """A number that is compiled into kernels. Use a Constant for one that users choose."""
    spelled = number if working(dtype).kind in "fc" else int(number.real)
    return Node(Literal(repr(spelled)), (), (), working(dtype)).cast(dtype)


def zeros(shape: Shape, dtype: DType) -> Node:
    return literal(0, dtype).fill(shape)


def total(terms: Sequence[Node]) -> Node:
    """The sum of nodes, in pairs, so that it doesn't drift."""
    half = len(terms) // 2
    return total(terms[:half]) + total(terms[half:]) if half else terms[0]


def summed_as(dtype: DType) -> DType:
    """The type in which back ends add up values of this type."""
    return dtype if dtype.kind in "fc" else INT64


def _beside(dtype: DType, number: Number) -> DType:
    return complex_of(dtype) if isinstance(number, complex) else real_of(dtype)


@dataclass(frozen=True)
class Input(Primitive):
    number: int


@dataclass(frozen=True)
class Result(Primitive):
    """One of the results of a Bundle."""

    number: int


@dataclass(frozen=True, eq=False)
class Constant(Primitive):
    array: Array  # flat, on the device


@dataclass(frozen=True)
class Literal(Primitive):
    spelling: str


@dataclass(frozen=True)
class Map(Primitive):
    function: str

    def fuses(self, node: Node) -> bool:
        return True

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node | None:
        rule = FUNCTIONS[self.function].gradients[arg]
        return rule and rule(cotangent, node, *node.args)

    def squared(self, node: Node) -> Node | None:
        is_root = self.function == "abs" and node.dtype.kind == "f"
        return node.args[0].map("squared_abs") if is_root else None


class Fill(Primitive):
    def fuses(self, node: Node) -> bool:
        return True

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        return cotangent.sum()


class Sum(Primitive):
    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        return cotangent.fill(node.args[0].shape)


@dataclass(frozen=True)
class Alias(Primitive):
    """The same elements under another name or shape. It matters only until gradients are built."""

    role: str

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node | None:
        return None if self is STOP_GRADIENT else cotangent


FILL, SUM = Fill(), Sum()
RESHAPE, WATCH, STOP_GRADIENT = Alias("reshape"), Alias("watch"), Alias("stop_gradient")


def alias(op: Alias, node: Node) -> Node:
    return Node(op, (node,), node.shape, node.dtype)

"""Joins the two gradients of a sparse product, so that one pass over its entries gives both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from argand.engine.cpu.segments import can_give_dots, prepare_segments
from argand.engine.cpu.spgemm import adds_up_in_stripes, prepare_spgemm
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.ir.node import Bundle, Node, Primitive
from argand.engine.ir.primitives.dense import Reinterpret
from argand.engine.ir.primitives.sparse import Conjugate, Gather, Sddmm, Spgemm, Spmm
from argand.engine.patterns.index import Index


@dataclass(frozen=True)
class SpmmWithDots(Primitive):
    """Of (a, x, v): the product, and for each entry its row of x times its row of v."""

    first: Spmm
    width: int
    dotted: Conjugate

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        op, dtype, (sums, dots), (a, x, v) = self.first, node.args[0].dtype, outputs, inputs
        launch = prepare_segments(op.rows, op.cols, self.width, dtype, op.conjugate, self.dotted)
        return launch(*(buffer.view(dtype) for buffer in (sums, a, x, dots, v)))


@dataclass(frozen=True)
class BothFactors(Primitive):
    """Of (c, a, b): Aᵀ C at the entries of B, and C Bᵀ at those of A."""

    first: Spgemm
    also: Conjugate

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        op, (new_b, new_a), (c, a, b) = self.first, outputs, inputs
        launch = prepare_spgemm(op.product, c.dtype, "b", op.conjugate, self.also)
        return launch(new_b, c, a, new_a, b)


class _Pair(NamedTuple):
    """Two nodes, and what gives both from the first's arguments and one more."""

    op: Primitive
    first: Node
    second: Node
    extra: Node


class _Dots(NamedTuple):
    """For each entry, row `of_x` of x times row `of_v` of v."""

    x: Node
    v: Node
    of_x: Index
    of_v: Index
    width: int
    conjugate: Conjugate


def join_products(outputs: Sequence[Node], order: list[Node]) -> Sequence[Node]:
    """The second of a pair must be an output. Others would be held for long, or fuse into loops."""
    if not (pairs := [*_dense_pairs(order, outputs), *_sparse_pairs(order, outputs)]):
        return outputs
    depths: dict[Node, int] = {}
    for node in order:
        depths[node] = 1 + max((depths[arg] for arg in node.args), default=0)
    joined: dict[Node, Node] = {}
    for op, first, second, extra in pairs:
        # Depths must still rise along every edge, or two bundles could wait for each other.
        args = (*first.args, extra)
        is_ready = max(depths[arg] for arg in args) < min(depths[first], depths[second])
        if is_ready and first not in joined and second not in joined:
            bundle = Bundle(op, args, [(x.shape, x.dtype) for x in (first, second)])
            joined[first], joined[second] = bundle.results()
    new: dict[Node, Node] = {}
    for node in sorted(order, key=depths.__getitem__):
        for model in (*joined[node].args, joined[node]) if node in joined else (node,):
            args = tuple([new[arg] for arg in model.args])
            new.setdefault(model, model if args == model.args else model.with_args(args))
        new[node] = new[model]
    return [new[node] for node in outputs]


def _dense_pairs(order: list[Node], outputs: Sequence[Node]) -> Iterator[_Pair]:
    products = {(x.args[1], x.op.cols, x.op.rows): x for x in order if isinstance(x.op, Spmm)}
    for node in outputs if products else ():
        if dots := _as_dots(node):
            first = products.get((dots.x, dots.of_x, dots.of_v))
            is_alike = first and first.args[0].dtype == node.dtype
            if first and is_alike and can_give_dots(dots.of_v, dots.of_x, dots.width):
                assert isinstance(first.op, Spmm)
                yield _Pair(SpmmWithDots(first.op, dots.width, dots.conjugate), first, node, dots.v)


def _as_dots(node: Node) -> _Dots | None:
    if isinstance(op := node.op, Sddmm):
        x, v = node.args
        x = x.args[0] if isinstance(x.op, Reinterpret) else x
        return _Dots(x, v, op.rows, op.cols, op.width, op.conjugate)
    if not node.is_map("multiply"):
        return None
    conjugate = node.args[0].is_map("conj"), node.args[1].is_map("conj")
    x, v = (arg.args[0] if flag else arg for arg, flag in zip(node.args, conjugate, strict=True))
    if not (isinstance(x.op, Gather) and isinstance(v.op, Gather) and x.dtype == v.dtype):
        return None
    dots = _Dots(x.args[0], v.args[0], x.op.index, v.op.index, 1, conjugate)
    return dots if x.op.width == v.op.width == 1 else None


def _sparse_pairs(order: list[Node], outputs: Sequence[Node]) -> Iterator[_Pair]:
    products = [(x, x.op) for x in order if isinstance(x.op, Spgemm) and x.op.target == "b"]
    right = {(x.args[0], op.product): (x, op) for x, op in products}
    for node in outputs:
        if isinstance(op := node.op, Spgemm) and op.target == "a":
            found = right.get((node.args[0], op.product))
            if found and adds_up_in_stripes(op.product):
                yield _Pair(BothFactors(found[1], op.conjugate), found[0], node, node.args[1])

"""Reverse-mode differentiation. Gradients are nodes, so they can be differentiated again."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from argand.engine.ir.masks import Masks
from argand.engine.ir.node import RESHAPE, STOP_GRADIENT, Bundle, Node, Result, total
from argand.engine.ir.primitives.dense import Place, concat, place
from argand.engine.ir.primitives.sparse import SegmentSum, segment_sum
from argand.engine.ir.primitives.taking import AddAt, add_at
from argand.engine.patterns.index import Index
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import is_inexact, working
from argand.engine.runtime.symbols import as_key
from argand.engine.runtime.traversal import in_order

FEW_SCATTERS = 3  # these are better fused into their loops than joined


def backward(seeds: Iterable[tuple[Node, Node]], wanted: Collection[Node]) -> dict[Node, Node]:
    """Given nodes with their cotangents, the gradient of each wanted node that they depend on."""
    received: defaultdict[Node, list[Node]] = defaultdict(list)
    for out, cotangent in seeds:
        received[out].append(cotangent)
    active, masks = between(wanted, list(received)), Masks(received)

    gradients = {}
    by_result: defaultdict[Node, defaultdict[int, list[Node]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for node in reversed(active):
        cotangents: Sequence[Node | None]
        if isinstance(node, Bundle) and node in by_result:
            shares = by_result.pop(node)
            cotangents = [
                _add_up(shares[at]) if at in shares else None for at in range(len(node.types))
            ]
        elif node in received:
            gradients[node] = _add_up(received.pop(node))
            cotangents = [gradients[node]]
        else:
            continue
        asked = [arg in active for arg in node.args]
        if isinstance(node.op, Result):
            by_result[node.args[0]][node.op.number].append(masks.shown(node, gradients[node]))
        elif any(asked) and node.op is not STOP_GRADIENT:
            given = node.op.gradients(node, cotangents, asked)
            for at, (arg, share) in enumerate(zip(node.args, given, strict=True)):
                if share is not None and arg in active:
                    received[arg].append(_fit(masks.pass_back(node, at, share), arg))
    return {node: gradients[node] for node in wanted if node in gradients}


def between(wanted: Collection[Node], outs: Sequence[Node]) -> dict[Node, None]:
    """In order, the nodes through which a gradient passes from `outs` to a wanted node."""
    oldest, targets = min((node.serial for node in wanted), default=0), set(wanted)
    active: dict[Node, None] = {}
    for node in in_order(outs, lambda node: node.serial <= oldest):
        depends = node.op is not STOP_GRADIENT and any(arg in active for arg in node.args)
        if (depends or node in targets) and (is_inexact(node.dtype) or isinstance(node, Bundle)):
            active[node] = None
    return active


def _fit(share: Node, arg: Node) -> Node:
    """Undo broadcasting and promotion: a real argument gets the real part."""
    share = share.cast(arg.dtype)
    return (share if share.size == arg.size else share.sum()).reshape(arg.shape)


def _add_up(shares: list[Node]) -> Node:
    """The gradients of many slices or gathers go into one array, not each into its own."""
    if len(shares) == 1:
        return shares[0]
    shape, dtype = shares[0].shape, shares[0].dtype
    alike: defaultdict[object, list[Node]] = defaultdict(list)
    terms = []
    for share in shares:
        root = share.args[0] if share.op is RESHAPE else share
        if isinstance(root.op, Place) and not root.op.tiled:
            alike[Place, as_key(root.shape)].append(root)
        elif isinstance(root.op, SegmentSum) and 2 * root.op.index.size < root.op.index.bound:
            alike[SegmentSum, as_key(root.op.width)].append(root)
        elif isinstance(root.op, AddAt) and 2 * root.args[0].size < root.size:
            alike[as_key(root.op)].append(root)
        else:
            terms.append(share)
    for group in alike.values():
        terms += [term.reshape(shape) for term in _joined(group)]
    return total([term.cast(working(dtype)) for term in terms]).cast(dtype)


def _joined(group: list[Node]) -> list[Node]:
    """Fewer nodes with the same sum, for nodes of one primitive that write alike arrays."""
    pieces = [piece for node in group for piece in node.args]
    if boxes := [box for node in group if isinstance(node.op, Place) for box in node.op.boxes]:
        return [place(pieces, boxes, group[0].shape)]
    if len(group) <= FEW_SCATTERS:
        return group
    if isinstance(first := group[0].op, AddAt):
        outer, _, inner = first.target
        slices = [x.reshape((outer, x.size // (outer * inner), inner)) for x in pieces[::2]]
        indices = [x.reshape((x.size,)) for x in pieces[1::2]]
        return [add_at(concat(slices, 1), concat(indices, 0), first.target)]
    ops = [node.op for node in group if isinstance(node.op, SegmentSum)]
    positions = np.concatenate([op.index.on(HOST) for op in ops])
    index = Index(HOST, positions, ops[0].index.bound, partial=any(op.index.partial for op in ops))
    rows = [piece.reshape((op.index.size, op.width)) for piece, op in zip(pieces, ops, strict=True)]
    return [segment_sum(concat(rows, 0), index)]

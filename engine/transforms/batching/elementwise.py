"""Batches of elementwise work and its sums, with the members first, as they come and go."""

from collections.abc import Iterable, Sequence

from argand.engine.ir.node import SUM, Alias, Fill, Map, Node, make
from argand.engine.ir.primitives import dense
from argand.engine.ir.subgraph import Subgraph
from argand.engine.runtime.traversal import in_order


def is_elementwise(nodes: Iterable[Node]) -> bool:
    return all(not x.args or x.op is SUM or isinstance(x.op, Alias | Fill | Map) for x in nodes)


def in_rows(body: Subgraph, args: Sequence[Node], members: int) -> list[Node]:
    """Each result with a row for each member, from arguments that have one, or are shared."""
    new = dict(zip(body.inputs, args, strict=True))

    def rows(node: Node, size: int) -> Node:
        x = new[node]
        return dense.broadcast(x.reshape((x.size // node.size, node.size)), (members, size))

    for node in in_order(body.results):
        if node in new:
            continue
        if all(new[x].size == x.size for x in node.args):
            new[node] = node.with_args(tuple([new[x].reshape(x.shape) for x in node.args]))
        elif node.op is SUM:
            new[node] = dense.reduce(rows(node.args[0], node.args[0].size), [1])
        elif isinstance(node.op, Map):
            spread = [new[x] if new[x].size == 1 else rows(x, node.size) for x in node.args]
            new[node] = make(node.op, tuple(spread), (members, node.size), node.dtype)
        else:
            new[node] = rows(node.args[0], node.size)
    return [rows(node, node.size) for node in body.results]

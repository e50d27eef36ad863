"""Drops what only gradients needed from a graph of primitives, and all that repeats."""

from collections.abc import Hashable, Mapping, Sequence

from argand.engine.ir.node import FILL, Alias, Constant, Literal, Map, Node
from argand.engine.ir.primitives.sparse import Gather
from argand.engine.runtime.dtypes import Array
from argand.engine.runtime.symbols import as_key
from argand.engine.runtime.traversal import in_order


def simplify(outputs: Sequence[Node], known: Mapping[Node, Array]) -> list[Node]:
    """The same outputs with no aliases, repeats, or nodes whose values are `known`.

    Reshapes are aliases, so afterwards only the sizes of a node's arguments hold.
    """
    new: dict[Node, Node] = {}
    unique: dict[Hashable, Node] = {}
    for node in in_order(outputs, known.__contains__):
        if node in known:
            new[node] = Node(Constant(known[node]), (), node.shape, node.dtype)
        elif isinstance(node.op, Alias):
            new[node] = new[node.args[0]]
        elif not node.size:
            new[node] = Node(Literal("0"), (), node.shape, node.dtype)
        else:
            args = tuple([new[arg] for arg in node.args])
            is_flat = node.op is FILL or isinstance(node.op, Map | Gather)
            key = args, node.dtype, as_key((node.op, node.size if is_flat else node.shape))
            if key not in unique:
                unique[key] = node.with_args(args)
            new[node] = unique[key]
    return [new[node] for node in outputs]

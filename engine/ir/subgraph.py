"""A graph of primitives as a function, which a loop or another primitive can hold."""

from collections.abc import Sequence
from dataclasses import dataclass

from argand.engine.ir.node import FILL, RESHAPE, Input, Literal, Map, Node, Primitive
from argand.engine.ir.primitives.dense import Broadcast
from argand.engine.ir.primitives.sparse import Gather
from argand.engine.runtime.dtypes import DType
from argand.engine.runtime.spec import Shape
from argand.engine.runtime.traversal import in_order


class Parameter(Primitive):
    """Stands for an argument while a sub-graph is built."""


def parameter(shape: Shape, dtype: DType) -> Node:
    return Node(Parameter(), (), shape, dtype)


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Its results depend on nothing but its `inputs`, which are Input nodes in order."""

    inputs: tuple[Node, ...]
    results: tuple[Node, ...]

    def apply(self, args: Sequence[Node]) -> list[Node]:
        """The results for these arguments, as nodes of the caller's graph."""
        new = {x: arg.reshape(x.shape) for x, arg in zip(self.inputs, args, strict=True)}
        for node in in_order(self.results):
            if node not in new:
                new[node] = node.with_args(tuple([new[arg] for arg in node.args]))
        return [new[node] for node in self.results]


def enclose(parameters: Sequence[Node], results: Sequence[Node]) -> tuple[Subgraph, list[Node]]:
    """The sub-graph from `parameters` to `results`, and what it takes as arguments after them.

    All that doesn't depend on the parameters stays outside, and so is computed only once.
    """
    inputs: list[Node] = []
    captured: list[Node] = []
    inside: dict[Node, Node] = {}

    def new_input(node: Node) -> Node:
        inputs.append(Node(Input(len(inputs)), (), node.shape, node.dtype))
        return inputs[-1]

    def fetch(node: Node, is_mapped: bool = False) -> Node:
        if node in inside:
            pass
        elif node.op is RESHAPE:
            inside[node] = node.with_args((fetch(node.args[0], is_mapped),))
        elif _costs_nothing(node, is_mapped):
            inside[node] = node.with_args(tuple(map(fetch, node.args)))
        else:
            captured.append(node)
            inside[node] = new_input(node)
        return inside[node]

    inside |= {node: new_input(node) for node in parameters}
    varying = set(parameters)
    oldest = min((node.serial for node in parameters), default=0)
    for node in in_order(results, lambda node: node.serial < oldest):
        if not varying.isdisjoint(node.args):
            varying.add(node)
            is_mapped = isinstance(node.op, Map)
            inside[node] = node.with_args(tuple([fetch(arg, is_mapped) for arg in node.args]))
    enclosed = tuple(map(fetch, results))
    return Subgraph(tuple(inputs), enclosed), captured


def _costs_nothing(node: Node, is_mapped: bool) -> bool:
    """A fused loop reads rows through an index as quickly, and from less memory if they repeat."""
    if isinstance(op := node.op, Gather):
        return is_mapped and op.width > 1 and op.fuses(node) and node.size > node.args[0].size
    return op is FILL or isinstance(op, Literal | Broadcast)

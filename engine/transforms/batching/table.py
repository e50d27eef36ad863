"""The table of batching rules, and the walk that applies them.

A batched node has one more axis, the last, so that the members lie side by side in vectors. What is
the same for all members keeps its shape, and so a node varies exactly if its size has changed.
"""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from argand.engine.ir.backend import Backend
from argand.engine.ir.node import Bundle, Node, Primitive, Result
from argand.engine.ir.primitives.dense import broadcast
from argand.engine.ir.subgraph import Subgraph
from argand.engine.runtime.spec import Shape
from argand.engine.runtime.traversal import in_order


class Unbatchable(Exception):
    """A primitive has no rule, or its rule declines. The members then go one at a time."""


class Batch(NamedTuple):
    backend: Backend
    members: int  # at least 2

    def widened(self, new: Node, old: Node, shape: Shape | None = None) -> Node:
        """`new` with the members' axis after `shape`, or that of `old`, even if it doesn't vary."""
        shape = old.shape if shape is None else shape
        if varies(new, old):
            return new.reshape((*shape, self.members))
        return broadcast(new.reshape((*shape, 1)), (*shape, self.members))

    def apply(self, body: Subgraph, args: Sequence[Node]) -> list[Node]:
        """The results for arguments of which some are batched."""
        new = self.nodes(body, args)
        return [new[node] for node in body.results]

    def nodes(self, body: Subgraph, args: Sequence[Node]) -> dict[Node, Node]:
        """What each of the body's nodes becomes. Repeated work is batched once."""
        new: dict[Node, Any] = dict(zip(body.inputs, args, strict=True))
        unique: dict[Hashable, Any] = {}
        for node in in_order(body.results):
            if node in new:
                continue
            given = tuple([new[arg] for arg in node.args])
            if isinstance(node.op, Result):
                new[node] = given[0][node.op.number]
                continue
            key = (node.op, given, node.shape, node.dtype)
            if key not in unique:
                unique[key] = self._one(node, given)
            new[node] = unique[key]
        return new

    def _one(self, node: Node, args: tuple[Node, ...]) -> Node | Sequence[Node]:
        if node.size and any(map(varies, args, node.args)):
            return _rule(node.op, self, node, *args)
        same = node.with_args(tuple(map(Node.reshape, args, [arg.shape for arg in node.args])))
        return same.results() if isinstance(same, Bundle) else same


def varies(new: Node, old: Node) -> bool:
    return new.size != old.size


def dependents(body: Subgraph, inputs: Iterable[Node]) -> set[Node]:
    """Some of the body's inputs, and all its nodes that depend on them."""
    found = set(inputs)
    for node in in_order(body.results):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


@functools.singledispatch
def _rule(op: Primitive, batch: Batch, node: Node, *args: Node) -> Node | Sequence[Node]:
    raise Unbatchable


Rule: TypeAlias = Callable[..., Node | Sequence[Node]]
R = TypeVar("R", bound=Rule)


def batches(*kinds: type[Primitive]) -> Callable[[R], R]:
    """Enters `rule(op, batch, node, *args)` for these primitives and their subclasses.

    `node` is one member's, and at least one of `args` varies. The rule gives the batched node, or a
    node for each result of a Bundle. Only the sizes of all these count, not their shapes.
    """

    def enter(rule: R) -> R:
        for kind in kinds:
            _rule.register(kind, rule)
        return rule

    return enter

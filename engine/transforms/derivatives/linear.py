"""The linear graphs that a graph gives rise to: its adjoint, and its tangent."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from argand.engine.ir.autograd import backward, between
from argand.engine.ir.node import WATCH, Node, alias, literal, zeros
from argand.engine.ir.primitives.cumulative import running_sum
from argand.engine.runtime.dtypes import FLOAT64


class Linear(NamedTuple):
    """`result` is linear in `seed`, over the reals. The seed's own value is arbitrary."""

    seed: Node
    result: Node


def adjoint(out: Node, wrt: Node) -> Linear:
    """From a cotangent of `out` to the gradient of `wrt`."""
    seed = _seed(out)
    return Linear(seed, backward([(out, seed)], [wrt]).get(wrt) or zeros(wrt.shape, wrt.dtype))


def transposed(linear: Linear) -> Linear:
    """Of an adjoint, it is the tangent."""
    return adjoint(linear.result, linear.seed)


def jvp(out: Node, wrts: Sequence[Node], tangents: Sequence[Node]) -> Node:
    """The change in `out`, as the gradient of a gradient."""
    seed = _seed(out)
    gradients = backward([(out, seed)], wrts)
    seeds = [(gradients[x], t) for x, t in zip(wrts, tangents, strict=True) if x in gradients]
    return backward(seeds, [seed]).get(seed) or zeros(out.shape, out.dtype)


def substituted(results: Sequence[Node], given: Mapping[Node, Node]) -> list[Node]:
    """The results of a linear graph, for other seeds."""
    new = dict(given)
    for node in between(given, results):
        if node not in new:
            new[node] = node.with_args(tuple([new.get(arg, arg) for arg in node.args]))
    return [new.get(node, node) for node in results]


def _seed(like: Node) -> Node:
    """Uneven, since a rule may check that its cotangent has a gradient, and zero always has."""
    ramp = running_sum(literal(1, FLOAT64).fill((like.size,)), 0)
    return alias(WATCH, ramp.map("sin").cast(like.dtype).reshape(like.shape))

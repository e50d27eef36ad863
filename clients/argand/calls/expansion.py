"""A trace's graph, built again on other tensors."""

from collections.abc import Sequence

from argand.engine.tensors.ancestry import Ancestry
from argand.engine.tensors.bodies import watched_in
from argand.engine.tensors.graph import OPS, Graph, Tensor, apply


class Expansion:
    """`arguments` pairs the number of an input with the position of its operand."""

    def __init__(
        self, graph: Graph, tensors: Sequence[Tensor], arguments: Sequence[tuple[int, int]]
    ) -> None:
        self._graph, self._tensors, self._arguments = graph, tensors, arguments

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """The results, as lazy tensors of `operands` and of the very tensors that were captured.

        The operands may have other lengths than were traced, if those give the same graph.

        A `grad` inside must not see that two operands are one, or come from a captured `wrt`.
        So each such tensor is replaced by a copy.
        """
        graph, old = self._graph, self._tensors
        new = {at: apply("copy", operands[position]) for at, position in self._arguments}
        wanted = set(watched_in(graph))
        sources = Ancestry(*operands)
        for at, tensor in enumerate(old):
            numbers = graph.steps[at - graph.inputs][1] if tensor.call else ()
            if tensor.call and not new.keys().isdisjoint(numbers):
                args = tuple([new.get(number, old[number]) for number in numbers])
                spec, _ = OPS[tensor.call.op].rule(tensor.call, tuple([x.spec for x in args]))
                new[at] = Tensor(spec, None, tensor.call, args)
            elif at in wanted and at not in new and tensor in sources:
                new[at] = apply("copy", tensor)
        return [new.get(at, old[at]) for at in graph.outputs]

"""One call of a Python function on stand-ins, as a graph to run again and again."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from argand.calls.captures import Captures
from argand.calls.constants import Constant
from argand.calls.expansion import Expansion
from argand.calls.residents import resolve
from argand.calls.signatures import Signature
from argand.calls.transport import Held
from argand.engine.errors import GraphError, UnknownHandleError
from argand.engine.runtime.remaking import shared
from argand.engine.runtime.spec import Spec
from argand.engine.tensors.graph import Tensor, as_tensor, flatten
from argand.engine.tensors.nesting import Structure, map_leaves, unnest
from argand.engine.tensors.value import Value

if TYPE_CHECKING:
    from argand.calls.runner import Runner

T = TypeVar("T")
Operand: TypeAlias = Value | Tensor  # a tensor here is an input: a constant, or resident


@shared
class Trace:
    def __init__(
        self,
        client: "Runner",
        signature: Signature,
        captures: Captures,
        stand_ins: Sequence[Tensor],
        returned: Any,
    ) -> None:
        self.client, self.signature, self.captures = client, signature, captures
        outputs, self.structure = unnest_tensors(map_leaves(_number_as_tensor, returned))
        self._rebuild = self.structure.rebuilder()
        self.graph, self.tensors = flatten(outputs)
        self.origin: Trace | None = None  # what it was resized from, whose `tensors` it has
        self._bind([tensor.spec for tensor in self.tensors])

        # Each input of the graph is one of these four, which have its number first.
        self._numbers: list[Value | None] = [None] * self.graph.inputs
        self._arguments: list[tuple[int, int]] = []
        self._constants: list[tuple[int, Constant]] = []
        self._residents: list[tuple[int, Any]] = []
        positions = {id(stand_in): position for position, stand_in in enumerate(stand_ins)}
        for at, tensor in enumerate(self.tensors[: self.graph.inputs]):
            if id(tensor) in positions:
                self._arguments.append((at, positions[id(tensor)]))
            elif not isinstance(tensor.source, Value):
                self._residents.append((at, tensor.source))
            elif tensor.spec.weak:
                self._numbers[at] = tensor.source
            else:
                constant = client.constants.find(tensor.source)
                tensor.source = constant.value  # equal, so one of the two can go
                self._constants.append((at, constant))
        self.expand = Expansion(self.graph, self.tensors, self._arguments)

    def _bind(self, specs: list[Spec]) -> None:
        self.specs, self.results = specs, [specs[at] for at in self.graph.outputs]
        self._run = self.client.transport.bind(self.graph)
        self.derived: dict[Hashable, Any] = {}  # what others have made of it, and lives as long

    def resized(self, signature: Signature, specs: list[Spec]) -> "Trace":
        """The same graph, on arguments of other lengths."""
        twin = object.__new__(Trace)
        vars(twin).update(vars(self), signature=signature, origin=self)
        twin._bind(specs)
        return twin

    def run(self, operands: Sequence[Operand]) -> Any:
        return self._rebuild(self._send(self._run, operands))

    def keep(self, operands: Sequence[Operand]) -> Any:
        kept = self._send(functools.partial(self.client.transport.keep, self.graph), operands)
        return self.structure.rebuild(self.client.adopt(*each) for each in kept)

    def _send(self, send: Callable[[list[Value | Held]], T], operands: Sequence[Operand]) -> T:
        client = self.client
        transport = client.transport
        inputs: list[Value | Held] = self._numbers.copy()
        for at, position in self._arguments:
            given = operands[position]
            inputs[at] = given if isinstance(given, Value) else resolve(given.source, transport)
        for at, source in self._residents:
            inputs[at] = resolve(source, transport)
        if not self._constants:
            return send(inputs)
        pinned = []
        for at, constant in self._constants:
            pinned.append(constant.resident or client.constants.upload(constant, None, client))
            inputs[at] = pinned[-1].held
        try:
            return send(inputs)
        except UnknownHandleError as error:
            if all(at != error.step for at, _ in self._constants):
                raise
        for number, (at, constant) in enumerate(self._constants):
            pinned[number] = client.constants.upload(constant, pinned[number], client)
            inputs[at] = pinned[number].held
        return send(inputs)


def _number_as_tensor(leaf: Any) -> Any:
    """A function that was given Python ints as they are may return plain numbers."""
    return as_tensor(leaf) if type(leaf) in (bool, int, float, complex) else leaf


def unnest_tensors(nest: Any) -> tuple[list[Tensor], Structure]:
    """Tensors to compute, and how their results are arranged."""
    leaves, structure = unnest(nest)
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise GraphError(f"only tensors can be run, not a {type(leaf).__name__}; see ag.tensor")
    return leaves, structure.with_tuples()

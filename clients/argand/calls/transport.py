"""What a client needs from the place where its graphs run, and that place in this process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol, TypeAlias

from argand.engine.engine import Engine
from argand.engine.runtime.device import follow_memory_setting
from argand.engine.runtime.following import Follower
from argand.engine.runtime.machine import usable_cores
from argand.engine.runtime.spec import Spec
from argand.engine.tensors.graph import Graph
from argand.engine.tensors.value import Value
from argand.progress import RunDisplay, is_watched

Held: TypeAlias = Any  # what a transport finds a resident tensor by
Bound: TypeAlias = Callable[[Sequence[Value | Held]], list[Any]]


class Transport(Protocol):
    """An input is a Value, or the Held of an earlier `put` or `keep`."""

    def run(self, graph: Graph, inputs: Sequence[Value | Held]) -> list[Value]:
        """The outputs, each in memory of its own."""

    def bind(self, graph: Graph) -> Bound:
        """Runs one graph, on inputs of the same specs each time, and gives users' results."""

    def keep(self, graph: Graph, inputs: Sequence[Value | Held]) -> list[tuple[Spec, Held]]:
        """Run, and leave the outputs resident."""

    def put(self, value: Value, borrowed: bool) -> Held:
        """Make a value resident. A `borrowed` one lies in memory that its user may change."""

    def free(self, held: Held, wait: bool) -> None:
        """Without `wait`, this is safe in a finaliser: it takes no lock and raises nothing."""

    def info(self) -> dict[str, Any]:
        """At least `device`, and `concurrency`: how many runs are worth having under way."""

    def close(self) -> None: ...


class LocalTransport:
    """A resident tensor is a Value on the engine's device, freed with its last reference."""

    def __init__(self, device: str) -> None:
        follow_memory_setting()
        self.engine = Engine(device, _showing)

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        return self.engine.run(graph, inputs)

    def bind(self, graph: Graph) -> Bound:
        return self.engine.bind(graph).results

    def keep(self, graph: Graph, inputs: Sequence[Value]) -> list[tuple[Spec, Held]]:
        return [(value.spec, value) for value in self.run(graph, inputs)]

    def put(self, value: Value, borrowed: bool) -> Held:
        device = self.engine.device
        if borrowed and value.device is device:
            return Value(value.spec, device.copy(value.array), value.pattern, device)
        return value.to(device)

    def free(self, held: Held, wait: bool) -> None:
        pass

    def info(self) -> dict[str, Any]:
        backend = self.engine.backend
        return {
            "device": backend.name,
            "description": backend.description,
            "concurrency": min(usable_cores(), 8),
        }

    def close(self) -> None:
        pass


def _showing() -> AbstractContextManager[None]:
    """If someone is watching, a long run shows its progress."""
    return _displayed() if is_watched() else nullcontext()


@contextmanager
def _displayed() -> Iterator[None]:
    follower = Follower()
    with follower, RunDisplay(follower.ask):
        yield

"""Runs graphs and holds tensors, the same way in this process as on a server."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self, overload

from argand.calls.constants import Constants
from argand.calls.residents import Resident, resolve
from argand.calls.traces import unnest_tensors
from argand.calls.tracing import Function
from argand.calls.transport import Bound, Held, Transport
from argand.engine.errors import ClosedError, GraphError
from argand.engine.runtime.spec import Spec
from argand.engine.tensors.graph import (
    ONLY_TENSORS,
    Tensor,
    as_tensor,
    flatten,
    holds_tensors,
    outline,
)
from argand.engine.tensors.interop import to_value
from argand.engine.tensors.value import Value

MOST_BOUND, LONGEST_BOUND = 32, 1024  # graphs that `run` keeps ready, and the tensors of each


class Runner:
    """The core of a client, on which its sweeps and bridges are built."""

    def __init__(self, transport: Transport) -> None:
        self._transport: Transport | None = transport
        self.constants = Constants()
        self._bound: dict[Hashable, tuple[Bound, list[int]]] = {}
        self._residents: weakref.WeakValueDictionary[int, Resident] = weakref.WeakValueDictionary()

    @property
    def transport(self) -> Transport:
        if self._transport is None:
            raise ClosedError("the client is closed")
        return self._transport

    def run(self, *tensors: Any) -> Any:
        """Compute tensors in one request: one gives its result, and several give a tuple.

        Dense results are NumPy arrays or scalars, and sparse ones SciPy arrays or SparseArray.
        """
        outputs: Sequence[Tensor] = tensors
        rebuild: Callable[[list[Any]], Any] = list.pop if len(tensors) == 1 else tuple
        if not ONLY_TENSORS.issuperset(map(type, tensors)):
            outputs, structure = unnest_tensors(tensors[0] if len(tensors) == 1 else tensors)
            rebuild = structure.rebuild
        key, outlined = outline(outputs)
        run, places = self._bound.get(key) or self._bind(key, outlined, outputs)
        transport = self.transport
        return rebuild(run([resolve(outlined[at].source, transport) for at in places]))

    @overload
    def keep(self, tensor: Tensor, /) -> Tensor: ...
    @overload
    def keep(self, *tensors: Any) -> Any: ...
    def keep(self, *tensors: Any) -> Any:
        """Compute tensors as `run` does, but leave the results resident."""
        outputs, structure = unnest_tensors(tensors[0] if len(tensors) == 1 else tensors)
        (graph, numbered), transport = flatten(outputs), self.transport
        inputs = [resolve(tensor.source, transport) for tensor in numbered[: graph.inputs]]
        return structure.rebuild(self.adopt(*kept) for kept in transport.keep(graph, inputs))

    def put(self, data: Any) -> Tensor:
        """Upload a copy of `data` once. It stays until it is deleted, dropped, or `close`."""
        if isinstance(data, list | tuple) and holds_tensors(data):
            data = as_tensor(data)
        if isinstance(data, Tensor) and not isinstance(data.source, Value):
            return self.keep(data)
        borrowed = not isinstance(data, Tensor)
        value = to_value(data, copy=False) if borrowed else data.source
        return self.adopt(value.spec, self.transport.put(value, borrowed))

    def delete(self, tensor: Tensor) -> None:
        """Free a resident tensor now. Runs that already use it finish unharmed."""
        if not (isinstance(tensor, Tensor) and isinstance(tensor.source, Resident)):
            raise GraphError("delete takes a tensor that put or keep returned")
        resolve(tensor.source, self.transport)
        tensor.source.free(wait=True)

    def function(self, fn: Callable[..., Any]) -> Function:
        """`fn(*tensors)`, traced once for each signature, to call with arrays or resident tensors.

        Whatever else `fn` reads is a constant of the trace. If that changes, `fn` is traced again.
        """
        if isinstance(fn, Function):
            return fn if fn.client is self else Function(self, fn.fn)
        return Function(self, fn)

    def info(self) -> dict[str, Any]:
        """The device that graphs run on and, for a server, its version, limits and load."""
        return self.transport.info()

    def close(self) -> None:
        """Free every resident tensor of this client, and its connections."""
        transport, self._transport = self._transport, None
        self._bound.clear()
        if transport is not None:
            for reference in self._residents.valuerefs():
                if resident := reference():
                    resident.free()
            transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def adopt(self, spec: Spec, held: Held) -> Tensor:
        """The resident tensor for something that the transport now holds."""
        resident = Resident(self.transport, held)
        self._residents[id(resident)] = resident
        return Tensor(spec, resident)

    def _bind(
        self, key: Hashable, outlined: list[Tensor], outputs: Sequence[Tensor]
    ) -> tuple[Bound, list[int]]:
        """What runs the graph, and where its inputs are in the outline."""
        graph, numbered = flatten(outputs)
        place = {tensor: at for at, tensor in enumerate(outlined) if not tensor.call}
        bound = self.transport.bind(graph), [place[tensor] for tensor in numbered[: graph.inputs]]
        if len(outlined) <= LONGEST_BOUND:
            if len(self._bound) >= MOST_BOUND:
                self._bound.clear()
            self._bound[key] = bound
        return bound

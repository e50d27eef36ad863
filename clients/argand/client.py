"""The client: the same methods whether graphs run in this process or on a server."""

import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self, overload

from argand.engine.errors import ClosedError, GraphError
from argand.engine.graph import Graph, Tensor, flatten
from argand.engine.interop import from_value, to_value
from argand.engine.spec import Spec
from argand.engine.value import Value
from argand.gradient_check import check_grad
from argand.nesting import Arrange, unnest
from argand.objective import Objective
from argand.residents import Resident, resolve
from argand.tracing import Function
from argand.transport import Held, LocalTransport, Transport

if TYPE_CHECKING:
    import ssl

    from scipy.sparse.linalg import LinearOperator


class Client:
    """Runs graphs. Made by `connect` or `local`, and safe to use from several threads."""

    def __init__(self, transport: Transport) -> None:
        self._transport: Transport | None = transport
        self._residents: weakref.WeakValueDictionary[int, Resident] = weakref.WeakValueDictionary()

    @property
    def transport(self) -> Transport:
        if self._transport is None:
            raise ClosedError("the client is closed")
        return self._transport

    def run(self, *tensors: Any) -> Any:
        """Compute tensors in one request: one gives its result, and several give a tuple.

        Dense results are NumPy arrays. Sparse ones are SciPy arrays, or else SparseArray.
        """
        graph, inputs, arrange = self._prepare(tensors)
        return arrange(map(from_value, self.transport.run(graph, inputs)))

    @overload
    def keep(self, tensor: Tensor, /) -> Tensor: ...
    @overload
    def keep(self, *tensors: Any) -> Any: ...
    def keep(self, *tensors: Any) -> Any:
        """Compute tensors as `run` does, but leave the results resident."""
        graph, inputs, arrange = self._prepare(tensors)
        return arrange(self.adopt(*kept) for kept in self.transport.keep(graph, inputs))

    def put(self, data: Any) -> Tensor:
        """Upload a copy of `data` once. It stays until it is deleted, dropped, or `close`."""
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

        Whatever else `fn` reads is a constant of the trace, and is uploaded once.
        """
        if isinstance(fn, Function):
            return fn if fn.client is self else Function(self, fn.fn)
        return Function(self, fn)

    def map(
        self, fn: Callable[..., Any], items: Iterable[Any], concurrency: int | None = None
    ) -> list[Any]:
        """`[client.function(fn)(item) for item in items]`, with the calls made concurrently.

        If items fail, the rest still run. The first one's error is then raised, with its position
        in `index` and all outcomes, errors included, in `results`.
        """
        from argand.sweep import sweep

        return sweep(self.function(fn), list(items), concurrency or self.info()["concurrency"])

    def map_sum(
        self, fn: Callable[..., Any], items: Iterable[Any], concurrency: int | None = None
    ) -> Any:
        """The sum of what `map` would return, tensor by tensor. Only the sum is sent back.

        If items fail, the error is as `map`'s, with the sum of the other items in `total`.
        """
        from argand.summed import summed_sweep

        lanes = concurrency or self.info()["concurrency"]
        return summed_sweep(self, self.function(fn).fn, list(items), lanes)

    def linear_operator(self, A: Any) -> "LinearOperator":
        """A matrix as a SciPy LinearOperator with its adjoint. It is made resident if it isn't."""
        from argand.linear_operator import linear_operator  # SciPy's solvers are slow to load

        return linear_operator(self, A)

    def objective(self, fn: Callable[..., Any], *start: Any) -> Objective:
        """The loss `fn(*variables, *args)` for `scipy.optimize.minimize(f, f.x0, jac=True)`.

        `start` gives the variables, which may be complex or sparse. `f.unpack(x)` gives them back.
        """
        return Objective(self, fn, start)

    def check_grad(
        self,
        fn: Callable[..., Any],
        *args: Any,
        gradient: Callable[..., Any] | None = None,
        tolerance: float = 1e-6,
    ) -> float:
        """Compare the gradients of `fn(*args)` with finite differences, in double precision.

        Returns the largest relative error, or raises GradientError if that is past `tolerance`.
        `gradient(*arrays)` is a gradient of your own to check instead, for a real scalar `fn`.
        """
        return check_grad(self, fn, args, gradient, tolerance)

    def info(self) -> dict[str, Any]:
        """The device that graphs run on and, for a server, its version, limits and load."""
        return self.transport.info()

    def close(self) -> None:
        """Free every resident tensor of this client, and its connections."""
        transport, self._transport = self._transport, None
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

    def _prepare(self, tensors: tuple[Any, ...]) -> tuple[Graph, list[Value | Held], Arrange]:
        outputs: list[Tensor] = []
        arrange = unnest(tensors[0] if len(tensors) == 1 else tensors, outputs)
        graph, numbered = flatten(outputs)
        transport = self.transport
        inputs = [resolve(tensor.source, transport) for tensor in numbered[: graph.inputs]]
        return graph, inputs, arrange


def local(device: str = "auto") -> Client:
    """A client that runs graphs in this process, on "cpu", "gpu", or the GPU if there is one."""
    return Client(LocalTransport(device))


def connect(
    url: str,
    api_key: str | None = None,
    *,
    timeout: float | None = None,
    patience: float = 300.0,
    verify: "bool | str | ssl.SSLContext" = True,
) -> Client:
    """A client of the server at `url`. Nothing is sent until it is used.

    It waits `timeout` seconds for an answer, or by default until the server's own deadline, and
    retries for `patience` seconds while the server is busy. `verify` may be a CA file's path.
    """
    from argand.remote.http import Http
    from argand.remote.transport import RemoteTransport

    return Client(RemoteTransport(Http(url, api_key, timeout, patience, verify)))

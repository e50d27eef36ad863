"""The engine's front door: run a graph on values, compiling it the first time."""

from collections.abc import Callable, Sequence

from argand.engine.backend import open_backend
from argand.engine.errors import LimitError
from argand.engine.graph import Graph
from argand.engine.lowering import Compiled, compile_graph, signature
from argand.engine.value import Value


class Engine:
    """Safe to share between threads. Engines on one device share its caches."""

    def __init__(self, device: str = "auto") -> None:
        self.backend = open_backend(device)
        self.device = self.backend.device

    def run(
        self, graph: Graph, inputs: Sequence[Value], checkpoint: Callable[[], None] | None = None
    ) -> list[Value]:
        """The graph's outputs, on this engine's device, each in memory of its own.

        `checkpoint` is called between kernels, and may raise to stop the run.
        """
        device = self.device
        try:
            key = (graph, signature(device, graph, inputs))
            arrays = [value.to(device).array for value in inputs]
            compiled: Compiled | None = device.cache.find(key)
            if compiled is None:
                compiled = compile_graph(self.backend, graph, inputs, arrays, checkpoint)
                if compiled.reusable:
                    device.cache.store(key, compiled)
            results = compiled.program.run(arrays, checkpoint)
        except MemoryError as error:
            raise LimitError(f"out of memory on {self.backend.description}: {error}") from None
        return [
            Value(spec, array, pattern, device)
            for (spec, pattern), array in zip(compiled.outputs, results, strict=True)
        ]

"""The engine's front door: run a graph on values, compiling it the first time."""

import operator
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import argand.engine.ops  # noqa: F401  (fills the op table)
from argand.engine.compiler.lowering import Compiled
from argand.engine.compiler.reusing import compile_graph
from argand.engine.errors import LimitError
from argand.engine.ir.instructions import Checkpoint
from argand.engine.ir.tape import unchecked
from argand.engine.opening import open_backend
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import Array
from argand.engine.solvers import aside
from argand.engine.tensors.graph import Graph
from argand.engine.tensors.interop import result_maker
from argand.engine.tensors.value import Value

_SPEC, _PATTERN = operator.attrgetter("spec"), operator.attrgetter("pattern")


class Engine:
    """Safe to share between threads. Engines on one device share its caches.

    A run that may be long happens within a new `watch()`.
    """

    def __init__(
        self, device: str = "auto", watch: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> None:
        self.backend = open_backend(device)
        self.device, self.watch = self.backend.device, watch

    def run(
        self, graph: Graph, inputs: Sequence[Value], checkpoint: Checkpoint | None = None
    ) -> list[Value]:
        """The graph's outputs, on this engine's device, each in memory of its own.

        `checkpoint` is called many times a second, and may raise to stop the run.
        """
        return BoundGraph(self, graph)(inputs, checkpoint or unchecked)

    def bind(self, graph: Graph) -> "BoundGraph":
        """`run` for one graph, whose inputs have the same specs on every call."""
        return BoundGraph(self, graph)


class _Key(frozenset[tuple[object, ...]]):
    """What a program is compiled for, as the one item of a frozenset, which remembers its hash."""

    patterns: list[Pattern | None]

    @classmethod
    def of(cls, graph: Graph, inputs: Sequence[Value]) -> "_Key":
        patterns = list(map(_PATTERN, inputs))
        key = cls([(graph, *map(_SPEC, inputs), *patterns)])
        key.patterns = patterns
        return key

    @property
    def parts(self) -> list[object]:
        """What the cache charges it for, and recognises it by."""
        [identity] = self
        return [hash(identity[: 1 + len(self.patterns)]), *self.patterns]


class _Program:
    def __init__(self, key: _Key, device: Device, compiled: Compiled) -> None:
        self.key, self.compiled, self._device = key, compiled, device
        self.parts = [compiled]
        self.is_quick = compiled.tape.is_short and not compiled.guards
        self.makers: list[tuple[int, Callable[[Array], Any]]] = []

    def values(self, arrays: list[Array]) -> list[Value]:
        return [
            Value(spec, array, pattern, self._device)
            for (spec, pattern), array in zip(self.compiled.outputs, arrays, strict=True)
        ]

    def find_makers(self, arrays: list[Array]) -> list[tuple[int, Callable[[Array], Any]]]:
        self.makers = [*enumerate(map(result_maker, self.values(arrays)))]
        return self.makers


class BoundGraph:
    """Finds its program at once while its inputs keep their patterns. The cache still owns that."""

    __slots__ = ("_engine", "_graph", "_key")

    def __init__(self, engine: Engine, graph: Graph) -> None:
        self._engine, self._graph = engine, graph
        self._key: weakref.ref[_Key] | None = None  # weak, or it would keep old patterns alive

    def __call__(self, inputs: Sequence[Value], checkpoint: Checkpoint = unchecked) -> list[Value]:
        program, arrays = self._run(inputs, checkpoint)
        return program.values(arrays)

    def results(self, inputs: Sequence[Value]) -> list[Any]:
        """The outputs as users get them."""
        program, arrays = self._run(inputs, unchecked)
        for at, make in program.makers or program.find_makers(arrays):
            arrays[at] = make(arrays[at])
        return arrays

    def _run(self, inputs: Sequence[Value], checkpoint: Checkpoint) -> tuple[_Program, list[Array]]:
        device, key = self._engine.device, self._key() if self._key else None
        patterns, arrays = [], []
        try:
            for value in inputs:
                patterns.append(value.pattern)
                arrays.append(value.array if value.device is device else value.to(device).array)
            if key is None or key.patterns != patterns:
                key = _Key.of(self._graph, inputs)
            program = device.cache.find(key)
            if program is not None and program.key is key and program.is_quick:
                return program, program.compiled.tape.run(arrays, checkpoint)
            with self._engine.watch():
                if program is None or not program.compiled.serves(inputs):
                    program = _Program(key, device, self._compile(inputs, arrays, checkpoint))
                    if program.compiled.guards is not None:
                        device.cache.store(key, program)
                self._key = weakref.ref(program.key)  # found by identity, with no graphs to compare
                return program, program.compiled.tape.run(arrays, checkpoint)
        except MemoryError as error:
            raise LimitError(
                f"out of memory on {self._engine.backend.description}: {error}"
            ) from None

    def _compile(
        self, inputs: Sequence[Value], arrays: Sequence[Array], checkpoint: Checkpoint
    ) -> Compiled:
        with aside.watching(checkpoint):
            return compile_graph(self._engine.backend, self._graph, inputs, arrays, checkpoint)

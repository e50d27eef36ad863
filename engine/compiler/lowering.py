"""Turns a graph of ops into a program of primitives, for inputs of given specs and patterns."""

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from argand.engine.compiler.program import compile_nodes
from argand.engine.errors import ArgandError, GraphError
from argand.engine.ir.autograd import backward
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer
from argand.engine.ir.node import WATCH, Constant, Input, Node, alias, zeros
from argand.engine.ir.subgraph import Parameter
from argand.engine.ir.tape import Tape
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import Array, DType, HostArray, Number, is_inexact, working
from argand.engine.runtime.spec import UNKNOWN, Shape, Spec
from argand.engine.runtime.symbols import recorded
from argand.engine.runtime.traversal import in_order
from argand.engine.tensors.bodies import watched_in
from argand.engine.tensors.graph import OPS, Graph
from argand.engine.tensors.value import Value, widen_indices

T = TypeVar("T")


class VaryingPatternError(GraphError):
    """A pattern rests on the argument of a sub-graph."""


class Lowered(NamedTuple):
    """A tensor whose pattern is known, and whose values, in their working type, are a node."""

    values: Node
    pattern: Pattern | None = None

    @property
    def shape(self) -> Shape:
        return self.pattern.shape + self.values.shape[1:] if self.pattern else self.values.shape

    @property
    def stored(self) -> Pattern:
        assert self.pattern is not None
        return self.pattern

    def of(self, values: Node) -> "Lowered":
        return Lowered(values, self.pattern)

    def cast(self, dtype: DType) -> "Lowered":
        return self.of(self.values.cast(working(dtype)))

    def map(self, function: str, other: Node) -> "Lowered":
        return self.of(self.values.map(function, other))


class Guard:
    """The content of an integer input, such as indices, on which a program's patterns rest."""

    def __init__(self, number: int, device: Device, array: Array) -> None:
        self.number, self.array = number, device.download(array).copy()
        self.value: Callable[[], Value | None] = lambda: None  # the last that had this content
        self.nbytes = self.array.nbytes

    def holds(self, inputs: Sequence[Value]) -> bool:
        value = inputs[self.number]
        if value is not self.value():
            if not np.array_equal(value.device.download(value.array), self.array):
                return False
            self.value = weakref.ref(value)
        return True


class Compiled(NamedTuple):
    tape: Tape
    outputs: list[tuple[Spec, Pattern | None]]
    guards: list[Guard] | None  # None if it is not to be kept, as when a pattern rests on values

    def serves(self, inputs: Sequence[Value]) -> bool:
        return all(guard.holds(inputs) for guard in self.guards or ())


@recorded
def _uploaded(device: Device, number: Number, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        return device.upload(np.array([number]).astype(dtype))


class Lowering:
    """What ops may use while they are lowered."""

    def __init__(
        self,
        backend: Backend,
        inputs: Sequence[Value],
        arrays: Sequence[Array],
        checkpoint: Callable[[], None],
    ) -> None:
        self.backend, self.device = backend, backend.device
        self._inputs, self._arrays, self.checkpoint = inputs, arrays, checkpoint
        self.step: int | None = None  # of the outermost graph, for errors that a run raises
        self.depth = 0  # 1 in the outermost graph, and more in its sub-graphs
        self._known: dict[Node, Array] = {}
        self._read: set[int] = set()  # inputs that `evaluate` has depended on
        self._wanted = defaultdict[Node, list[Node]](list)  # for each `out` of a grad, every `wrt`
        self._shared: dict[Hashable, object] = {}

    def constant(self, array: Array) -> Node:
        """An array that is already on the device."""
        return Node(Constant(array.reshape(-1)), (), array.shape, array.dtype)

    def scalar(self, number: Number, dtype: DType) -> Node:
        """A user's number. Kernels take it as an argument, so that another needs no new code."""
        array = _uploaded(self.device, number, working(dtype))
        return Node(Constant(array), (), (), array.dtype)

    def evaluate(self, node: Node) -> Array:
        """Compute now what a pattern depends on. The program won't compute it again."""
        for source in in_order([node], self._known.__contains__):
            if isinstance(source.op, Input):
                self._read.add(source.op.number)
            elif isinstance(source.op, Parameter):
                raise VaryingPatternError(
                    "a pattern can't depend on values that change within a loop or a batch"
                )
        if isinstance(node.op, Input):
            return self._arrays[node.op.number].reshape(node.shape)
        [self._known[node]] = self._tape([node]).run(self._arrays, self.checkpoint)
        return self._known[node].reshape(node.shape)

    def evaluate_on_host(self, node: Node) -> HostArray:
        return recorded(self.device.download)(self.evaluate(node))

    def is_sparse_input(self, number: int) -> bool:
        return self._inputs[number].pattern is not None

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """What several ops of the graph need, made once."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]  # type: ignore[return-value]

    def gradient(self, out: Node, cotangent: Node, wrt: Node) -> Node:
        seeds, wanted = [(out, cotangent)], self._wanted[out]
        gradients = self.shared((out, cotangent), lambda: backward(seeds, wanted))
        return gradients.get(wrt) or zeros(wrt.shape, wrt.dtype)

    def lower(
        self, graph: Graph, inputs: Sequence[tuple[Spec, Lowered]], captured: int = 0
    ) -> list[tuple[Spec, Lowered]]:
        """The outputs of the whole graph, or of a sub-graph.

        The last `captured` inputs are tensors of the graph around it, which has named them.
        """
        wrts: defaultdict[int, list[int]] = defaultdict(list)
        for call, args in graph.steps:
            if call.op == "grad":
                wrts[args[0]].append(args[1])
        watched = set(watched_in(graph))
        named = watched.intersection(range(graph.inputs - captured, graph.inputs))
        specs: list[Spec] = []
        tensors: list[Lowered] = []

        def add(spec: Spec, tensor: Lowered) -> None:
            if UNKNOWN in spec.shape:  # a loop's result, whose body has only now been lowered
                spec = spec._replace(shape=tensor.shape)
            if tensor.pattern:
                spec = widen_indices(spec._replace(nnz=tensor.pattern.nnz))
            values = tensor.values.cast(working(spec.dtype)).reshape(spec.values_shape)
            number = len(tensors)
            # It gets a name of its own, even if its op changes nothing.
            if (number in watched or number in wrts) and number not in named:
                values = alias(WATCH, values)
            specs.append(spec)
            tensors.append(tensor.of(values))
            if number in wrts:
                self._wanted[values] += [tensors[at].values for at in wrts[number] if at <= number]

        for spec, tensor in inputs:
            add(spec, tensor)
        outer, self.depth = self.step, self.depth + 1
        for call, args in graph.steps:
            self.checkpoint()
            self.step = len(tensors) if outer is None else outer
            try:
                spec, lower = OPS[call.op].rule(call, tuple([specs[arg] for arg in args]))
                add(spec, lower(self, *[tensors[arg] for arg in args]))
            except ArgandError as error:
                error.step = len(tensors)
                raise
        self.depth -= 1
        return [(specs[at], tensors[at]) for at in graph.outputs]

    def compile(self, graph: Graph) -> Compiled:
        specs = [value.spec for value in self._inputs]
        inputs = [
            (spec, Lowered(Node(Input(number), (), spec.values_shape, spec.dtype), value.pattern))
            for number, (spec, value) in enumerate(zip(specs, self._inputs, strict=True))
        ]
        outputs = self.lower(graph, inputs)
        tape = self._tape([tensor.values.cast(spec.dtype) for spec, tensor in outputs])
        results = [(spec.of(spec.dtype), tensor.pattern) for spec, tensor in outputs]
        if any(is_inexact(specs[number].dtype) for number in self._read):
            return Compiled(tape, results, None)
        guards = [recorded(Guard)(at, self.device, self._arrays[at]) for at in self._read]
        return Compiled(tape, results, guards)

    def _tape(self, nodes: list[Node]) -> Tape:
        inputs = [Buffer(math.prod(x.spec.values_shape), x.spec.dtype) for x in self._inputs]
        return compile_nodes(self.backend, nodes, inputs, self.checkpoint, self._known)

"""Runs many small items of a sweep as one vmap, in one request."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from argand.calls.signatures import read_arguments
from argand.calls.traces import Trace
from argand.calls.tracing import Function
from argand.engine.errors import ArgandError
from argand.engine.runtime.dtypes import HostArray
from argand.engine.runtime.spec import UNKNOWN, Spec
from argand.engine.tensors.bodies import bodies_of
from argand.engine.tensors.graph import Tensor, apply, as_tensor
from argand.engine.tensors.value import Value
from argand.transforms.batching import map_some

SHORTEST, LONGEST = 8, 1024  # items in a stack; both are powers of two
REQUESTS = 16  # at least, where there are items enough, so that a cluster has work for all
MOST_BYTES = 1 << 27  # that one request moves, roughly, so that none takes long
LOOP_STEPS = 1000  # are reckoned for a function that holds a loop


class Stack(NamedTuple):
    """Items that differ only in the values of their `mapped` operands, which are stacked."""

    trace: Trace
    operands: list[Tensor]  # of the first item
    mapped: tuple[int, ...]
    stacks: list[HostArray]

    def results(self) -> list[Any]:
        stacks = self._function(False)(*self._arguments)
        rebuild = self.trace.structure.rebuild
        return [
            rebuild([stack[at].copy() for stack in stacks]) for at in range(len(self.stacks[0]))
        ]

    def total(self) -> Any:
        """It is left resident."""
        sums = self._function(True).keep(*self._arguments)
        return self.trace.structure.rebuild(sums)

    @property
    def _arguments(self) -> tuple[list[Any], list[Any]]:
        """Of a mapped operand, only the pattern is needed."""
        needed = [x.spec.sparse or at not in self.mapped for at, x in enumerate(self.operands)]
        return [x if on else None for x, on in zip(self.operands, needed, strict=True)], self.stacks

    def _function(self, summed: bool) -> Function:
        trace, mapped, key = self.trace, self.mapped, (Stack, self.mapped, summed)
        expand, numbers = trace.expand, [at for at in mapped if self.operands[at].spec.weak]

        def for_all(firsts: list[Any], stacks: list[Tensor]) -> Sequence[Tensor]:
            def member(given: list[Tensor]) -> list[Tensor]:
                for at in mapped:
                    if firsts[at] is not None:
                        given[at] = apply("with_values", firsts[at], given[at])
                return expand(given)

            own = dict(zip(mapped, stacks, strict=True))
            operands = [own.get(at, x) for at, x in enumerate(firsts)]
            return map_some(member, operands, mapped, numbers, summed)

        function: Function = trace.derived.get(key) or trace.client.function(for_all)
        trace.derived[key] = function
        return function


def stack_length(function: Function, items: Sequence[Any], summed: bool) -> int:
    """A power of two that depends on the items alone. 1 if they had better go singly."""
    if len(items) < 2 * SHORTEST:
        return 1
    try:
        trace, _ = function.trace((items[0],), {}, as_tensor)
    except ArgandError:
        return 1
    if not summed and any(x.sparse or UNKNOWN in x.shape for x in trace.results):
        return 1
    steps = sum(LOOP_STEPS if bodies_of(call) else 1 for call, _ in trace.graph.steps)
    nbytes = max([1, *map(_nbytes, trace.specs)]) * max(steps, 1)
    length = min(MOST_BYTES // nbytes, max(len(items) // REQUESTS, SHORTEST), LONGEST)
    return 1 << (length.bit_length() - 1) if length >= SHORTEST else 1


def stacked(function: Function, items: Sequence[Any]) -> Stack | None:
    """None if the items differ in anything but values, or not at all."""
    known: dict[int, tuple[Any, Tensor]] = {}

    def take(data: Any) -> Tensor:
        """What several items hold is one operand."""
        if id(data) not in known:
            known[id(data)] = data, as_tensor(data)
        return known[id(data)][1]

    trace, first = function.trace((items[0],), {}, take)
    rows = []
    for item in items:
        signature, operands = read_arguments((item,), {}, take, False)
        if signature != trace.signature:
            return None
        rows.append(operands)
    mapped, stacks = [], []
    for at, column in enumerate(zip(*rows, strict=True)):
        if all(x is first[at] for x in column):
            continue
        values = [x.source for x in column]
        if not all(isinstance(x, Value) and x.pattern is values[0].pattern for x in values):
            return None
        mapped.append(at)
        shape = (len(items), *first[at].spec.values_shape)
        stacks.append(np.concatenate([x.array for x in values]).reshape(shape))
    return Stack(trace, first, tuple(mapped), stacks) if mapped else None


def _nbytes(spec: Spec) -> int:
    return int(np.prod([max(length, 1) for length in spec.values_shape])) * spec.dtype.itemsize

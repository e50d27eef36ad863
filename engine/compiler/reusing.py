"""Compiles a graph, or replays how it was compiled for other lengths and patterns."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from argand.engine.compiler.lowering import Compiled, Lowering
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Checkpoint
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.cache import Footprint, holdings
from argand.engine.runtime.device import in_passing
from argand.engine.runtime.dtypes import Array
from argand.engine.runtime.spec import MAX_RANK
from argand.engine.runtime.symbols import is_recording, refuse
from argand.engine.runtime.templates import Templates, with_lengths, without_lengths
from argand.engine.tensors.graph import Call, Graph
from argand.engine.tensors.value import Value

MOST_PATTERNS, FINGERPRINT_BYTES = 4096, 80
BUDGET_SHARE = 8  # a replayed tape has room to spare, which a run so near the budget can't afford


class _Family:
    """Graphs and inputs that differ only in their lengths and patterns. The cache can't look in."""

    __slots__ = ("_hash", "_identity", "lengths")

    def __init__(self, graph: Graph, inputs: Sequence[Value]) -> None:
        kinds, self.lengths = without_lengths([value.spec for value in inputs])
        steps: list[Hashable] = list(graph.steps)
        for at, (call, args) in enumerate(graph.steps):
            if call.attrs:
                outline, lengths = _outline(call)
                steps[at] = outline, args
                self.lengths += lengths
        self._identity = (kinds, graph.outputs, *steps)
        self._hash = hash(self._identity)

    @property
    def fingerprint(self) -> int:
        return self._hash

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Family) and self._identity == other._identity


class _History:
    """What is known of a family."""

    def __init__(self) -> None:
        self.templates = Templates()
        self._patterns: set[int] = set()  # the fingerprints of the latest

    @property
    def parts(self) -> list[object]:
        return [self.templates, Footprint(FINGERPRINT_BYTES * MOST_PATTERNS * bool(self.templates))]

    def are_new(self, patterns: Sequence[Pattern | None]) -> bool:
        """Whether there are patterns, and none came before. Most such never come again."""
        found = [pattern.coords[-1].fingerprint for pattern in patterns if pattern]
        are_new = bool(found) and self._patterns.isdisjoint(found)
        if len(self._patterns) >= MOST_PATTERNS:
            self._patterns.clear()
        self._patterns.update(found)
        return are_new


def compile_graph(
    backend: Backend,
    graph: Graph,
    inputs: Sequence[Value],
    arrays: Sequence[Array],
    checkpoint: Checkpoint,
) -> Compiled:
    """The cache can't free plans that are in use, so lowering and each run pay for theirs."""
    if is_recording():  # of a trace, whose function computes something
        refuse("a graph is compiled")
    device, family = backend.device, _Family(graph, inputs)
    patterns = [value.pattern for value in inputs]
    history: _History = device.cache.get(family, _History)
    templates, given = history.templates, (family.lengths, patterns, arrays)
    with device.selected(), device.budget.holding(patterns) as plans:
        is_passing = bool(templates) and history.are_new(patterns)
        compiled: Compiled | None = (
            in_passing(templates.replay, *given) if is_passing else templates.replay(*given)
        )
        if not compiled:
            work = functools.partial(_compile_symbols, backend, graph, inputs, checkpoint)
            if compiled := templates.record(work, *given):
                device.cache.store(family, history)
            is_passing = False
        if not compiled or BUDGET_SHARE * compiled.tape.peak > device.budget.limit:
            compiled = Lowering(backend, inputs, arrays, checkpoint).compile(graph)
        elif is_passing:
            compiled.tape.peak += plans.nbytes
            return Compiled(compiled.tape, compiled.outputs, None)
    own = holdings(patterns)
    compiled.tape.peak += sum(n for at, n in holdings(compiled).items() if at not in own)
    return compiled


def _compile_symbols(
    backend: Backend,
    graph: Graph,
    like: Sequence[Value],
    checkpoint: Checkpoint,
    lengths: Sequence[int],
    patterns: Sequence[Pattern | None],
    arrays: Sequence[Array],
) -> Compiled:
    left = iter(lengths)
    specs = with_lengths([value.spec for value in like], left)
    inputs = [Value(*parts, backend.device) for parts in zip(specs, arrays, patterns, strict=True)]
    steps = tuple([(_filled(_outline(call), left), args) for call, args in graph.steps])
    return Lowering(backend, inputs, arrays, checkpoint).compile(graph._replace(steps=steps))


def _outline(call: Call) -> tuple[Call, Sequence[int]]:
    """The call with ... for each length among its attrs, and those, if it has only integers."""
    items = [x for _, attr in call.attrs for x in (attr if type(attr) is tuple else (attr,))]
    if not {int}.issuperset(map(type, items)) or max(items, default=0) <= MAX_RANK:
        return call, ()
    lengths = [x for x in items if x > MAX_RANK]  # a smaller number is more likely an axis
    return _changed(call, lambda x: ... if x > MAX_RANK else x), lengths


def _filled(outlined: tuple[Call, Sequence[int]], lengths: Iterator[int]) -> Call:
    call, blanks = outlined
    return _changed(call, lambda x: next(lengths) if x is ... else x) if blanks else call


def _changed(call: Call, change: Callable[[Any], Any]) -> Call:
    attrs = [
        (name, tuple(map(change, x)) if type(x) is tuple else change(x)) for name, x in call.attrs
    ]
    return Call(call.op, tuple(attrs))

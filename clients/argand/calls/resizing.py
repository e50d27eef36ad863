"""A function's traces for new lengths, without calling it again.

That is so where the function itself reads none of those lengths, and its ops decide as they did.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from argand.calls.signatures import Signature
from argand.calls.traces import Trace
from argand.engine.runtime.spec import Spec
from argand.engine.runtime.symbols import refuse
from argand.engine.runtime.templates import Templates, with_lengths, without_lengths

MOST_FAMILIES = 32

Tracer: TypeAlias = Callable[[Signature], Trace | None]


class Resizer:
    """A family is the signatures that differ only in lengths. Use it under a lock."""

    def __init__(self) -> None:
        self._families: dict[Hashable, Templates] = {}

    def trace(self, signature: Signature, mode: Hashable, tracer: Tracer) -> Trace | None:
        """What the tracer would give."""
        kinds, lengths = without_lengths([entry for entry in signature if type(entry) is Spec])
        key = mode, kinds, *[... if type(entry) is Spec else entry for entry in signature]
        if key not in self._families:
            if len(self._families) >= MOST_FAMILIES:
                del self._families[next(iter(self._families))]
            self._families[key] = Templates()
        templates, work = self._families[key], functools.partial(_on_symbols, tracer, signature)
        if found := templates.replay(lengths) or templates.record(work, lengths):
            recorded: Trace = found[0]
            if recorded.captures.unchanged():
                return recorded.resized(signature, found[1])
            self._families.clear()
        return tracer(signature)


def _on_symbols(
    tracer: Tracer, signature: Signature, lengths: Sequence[int]
) -> tuple[Trace, list[Spec]]:
    specs = iter(with_lengths([entry for entry in signature if type(entry) is Spec], iter(lengths)))
    trace = tracer(tuple(next(specs) if type(entry) is Spec else entry for entry in signature))
    if trace is None:
        refuse("there is no trace")
    hash(trace.graph)  # raises if a sub-graph holds a symbol
    return trace, trace.specs

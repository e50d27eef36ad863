"""Recordings of one piece of work, to replay when it is asked for with other lengths."""

import itertools
import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from argand.engine.errors import ArgandError
from argand.engine.runtime.cache import Footprint
from argand.engine.runtime.recording import Recording, require_equal
from argand.engine.runtime.spec import Spec
from argand.engine.runtime.symbols import is_recording

PATIENCE = 3  # times that work is done in full before it is first recorded
USES_TO_PAY = 4  # for its recording
MOST_TEMPLATES = 32
MOST_DOUBLINGS = 12
BYTES_PER_CODE_BYTE = 4  # of a function with its constants, roughly


@dataclass(eq=False)
class _Template:
    replay: Callable[..., Any]
    uses: int = 0


class Templates:
    """Only lengths that were seen to vary become symbols.

    Recording takes a few times as long as the work. So the wait for the next recording doubles
    with each that failed, or has not yet paid.
    """

    def __init__(self) -> None:
        self._templates: tuple[_Template, ...] = ()  # the latest to serve is first
        self._first: Sequence[int] | None = None
        self._varying: set[int] = set()
        self._wait, self._wasted = PATIENCE, 0

    def __len__(self) -> int:
        return len(self._templates)

    @property
    def parts(self) -> list[object]:
        replays = [template.replay for template in self._templates]
        nbytes = BYTES_PER_CODE_BYTE * sum(len(replay.__code__.co_code) for replay in replays)
        constants = [x for replay in replays for x in replay.__globals__.values()]
        return [Footprint(nbytes), *(x for x in constants if not isinstance(x, type))]

    def replay(self, lengths: Sequence[int], *objects: Any) -> Any:
        """The work's result, or None if no recording serves."""
        templates = self._templates
        for template in templates:
            try:
                result = template.replay(lengths, *objects)
            except ArgandError:
                return None  # the work itself tells where
            if result is not None:
                template.uses += 1
                if template.uses == USES_TO_PAY:
                    self._wasted, self._wait = self._wasted - 1, 0
                if template is not templates[0]:
                    self._templates = (template, *(x for x in templates if x is not template))
                return result
        return None

    def record(self, work: Callable[..., Any], lengths: Sequence[int], *objects: Any) -> Any:
        """`work(lengths, *objects)`, or None if that is better done without symbols, or must be."""
        if self._first is None:
            self._first = lengths
        self._varying.update(at for at, length in enumerate(lengths) if length != self._first[at])
        self._wait -= 1
        if self._wait >= 0 or is_recording():
            return None
        self._wait, self._wasted = 2 ** min(self._wasted, MOST_DOUBLINGS) - 1, self._wasted + 1

        def on_symbols(symbols: Sequence[int], *others: Any) -> Any:
            return work(self._merged(symbols, lengths), *others)

        try:
            replay = Recording().record(on_symbols, lengths, *objects)
            result = replay(lengths, *objects)
        except Exception:  # any true error comes again
            logging.getLogger("argand").debug("a recording failed", exc_info=True)
            self._wait, self._wasted = 16 * self._wait + 15, self._wasted + 3
            return None
        self._templates = (_Template(replay), *self._templates[: MOST_TEMPLATES - 1])
        return result

    def _merged(self, symbols: Sequence[int], lengths: Sequence[int]) -> list[int]:
        """Lengths that vary and are equal share a symbol, and the others are plain numbers."""
        merged: list[int] = []
        first: dict[int, int] = {}
        for at, (symbol, length) in enumerate(zip(symbols, lengths, strict=True)):
            merged.append(first.setdefault(length, symbol) if at in self._varying else length)
            require_equal(symbol, merged[-1])
        return merged


def without_lengths(specs: Sequence[Spec]) -> tuple[tuple[Hashable, ...], list[int]]:
    """What the specs are like, and their lengths and numbers of entries."""
    kinds: list[Hashable] = []
    lengths: list[int] = []
    for format, shape, dtype, sparse_dim, index_dtype, nnz, weak in specs:
        kinds += (format, len(shape), dtype, sparse_dim, index_dtype, weak)
        lengths += (*shape, nnz) if sparse_dim else shape
    return tuple(kinds), lengths


def with_lengths(specs: Sequence[Spec], lengths: Iterator[int]) -> list[Spec]:
    return [
        spec._replace(
            shape=tuple(itertools.islice(lengths, spec.ndim)),
            nnz=next(lengths) if spec.sparse else spec.nnz,
        )
        for spec in specs
    ]

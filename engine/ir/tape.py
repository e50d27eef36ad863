"""Instructions laid out in a row, with a place for every buffer. Each back end plays its own."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from argand.engine.ir.arena import Lifetime, place
from argand.engine.ir.instructions import (
    Buffer,
    Call,
    Checkpoint,
    HostCall,
    Instructions,
    Loop,
    Meter,
    one_by_one,
)
from argand.engine.runtime.buffers import POOLED_BYTES
from argand.engine.runtime.cache import Footprint
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import Array
from argand.engine.runtime.following import FOLLOWER, Stage
from argand.engine.runtime.forks import computed_once
from argand.engine.runtime.remaking import remade
from argand.engine.runtime.symbols import THREAD, most, refuse

BYTE = np.dtype(np.uint8)
UNCLAIMED_BYTES = 1 << 21  # a smaller run takes less time than claiming its memory would
SHORT_WORK = 1 << 24
STEP_BYTES = 1024  # a step's own Python objects, roughly


@remade
@dataclass(eq=False, slots=True)
class Jump:
    """Goes on at step `target` if `flag` is false, or if there is none."""

    flag: Buffer | None
    target: int = -1
    meter: Meter | None = None  # of the loop that starts here
    passes: int | None = None


Step: TypeAlias = Call | HostCall | Jump


def unchecked() -> None:
    """The checkpoint of a run that nothing but Ctrl-C stops."""


@remade
class Tape(ABC):
    """Many threads may run one at once.

    A run has a list of blocks of memory: the arena, the `given` arrays, the `results`, and what
    host calls supply. Every buffer but a constant lies at some offset in one of them.
    """

    def __init__(
        self,
        device: Device,
        instructions: Instructions,
        given: Sequence[Buffer] = (),
        results: Sequence[Buffer] = (),
        checkpoint: Checkpoint = unchecked,
    ) -> None:
        self.device = device
        self.steps: list[Step] = []
        self._lay_out(instructions, checkpoint)
        lifetimes = _lifetimes(self.steps)

        host_calls = [step for step in self.steps if isinstance(step, HostCall)]
        supplied = dict.fromkeys(buffer for call in host_calls for buffer in call.results)
        assert supplied.keys().isdisjoint([*given, *results]), "copy what a host call supplies"
        self._blocks = {x: at for at, x in enumerate([*given, *results, *supplied], start=1)}
        self._results = [(buffer.size, buffer.dtype) for buffer in results]
        is_small = device.xp is np and all(buffer.nbytes < POOLED_BYTES for buffer in results)
        self._empty = np.empty if is_small else device.empty
        self._unsupplied = [None] * len(supplied)
        self._offsets, self.arena_bytes = place(
            {x: life for x, life in lifetimes.items() if x not in self._blocks}
        )
        self.peak = self.arena_bytes + sum(buffer.nbytes for buffer in results)
        self._idle: deque[Array] = deque(maxlen=int(self.arena_bytes < POOLED_BYTES))

        # Supplied buffers are dropped at the first host call after their last use.
        self._spent: dict[HostCall, list[int]] = {}
        waiting = sorted(supplied, key=lambda buffer: -lifetimes[buffer].last)
        for number, step in enumerate(self.steps):
            while waiting and isinstance(step, HostCall) and lifetimes[waiting[-1]].last < number:
                self._spent.setdefault(step, []).append(self._blocks[waiting.pop()])

    @computed_once
    def parts(self) -> list[object]:
        """All that it holds between runs."""
        kept = self.arena_bytes if self._idle.maxlen else 0
        parts: list[object] = [Footprint(kept + STEP_BYTES * len(self.steps))]
        for step in self.steps:
            if isinstance(step, Call):
                parts.append(step.kernel)
            elif isinstance(step, HostCall):
                parts += step.holds
            parts += [x.base.array if isinstance(x, Buffer) else x for x in _mentioned(step)]
        return [*{id(x): x for x in parts if x is not None and not isinstance(x, int)}.values()]

    @computed_once
    def is_short(self) -> bool:
        """Whether it is sure to end before anyone would look for its progress."""
        works = [step.work for step in self.steps if isinstance(step, Call)]
        return len(works) == len(self.steps) and most([0, *works]) < SHORT_WORK

    def forget_steps(self) -> None:
        """Keep only what Python needs in a run, for a back end that has spelled out the rest."""
        self.parts, self.is_short, self._metered_loops  # noqa: B018
        steps = [step for step in self.steps if not isinstance(step, Call)]
        needed = {buffer.base for step in steps for buffer in _mentioned(step) if buffer}
        self._blocks = {x: at for x, at in self._blocks.items() if x in needed}
        self._offsets = {x: offset for x, offset in self._offsets.items() if x in needed}
        self.steps = []

    def run(self, given: Sequence[Array] = (), checkpoint: Checkpoint = unchecked) -> list[Array]:
        """Takes a flat array for each given buffer, and returns a new one for each result."""
        if THREAD.recording:
            refuse("a tape is run")
        claim = self.peak > UNCLAIMED_BYTES and self.device.budget.reserving(self.peak, "the graph")
        blocks: list[Any] = [None, *given]
        try:
            try:
                blocks[0] = self._idle.pop()
            except IndexError:
                blocks[0] = self.device.scratch(self.arena_bytes)
            results, empty = [], self._empty
            for size, dtype in self._results:
                results.append(empty(size, dtype))
            blocks += results
            blocks += self._unsupplied
            self.play(blocks, checkpoint)
            self._idle.append(blocks[0])
            return results
        finally:
            blocks.clear()  # a traceback would keep them, and some hold part of the budget
            if claim:
                claim.release()

    @abstractmethod
    def play(self, blocks: list[Any], checkpoint: Checkpoint) -> None: ...

    def report(self, step: int, blocks: list[Any]) -> None:
        """Tell the run's follower, if it is asking, how far the run has come."""
        if not ((follower := FOLLOWER.get()) and follower.is_asking):
            return
        loops, stage = self._metered_loops, None
        for number, (steps, meter) in enumerate(loops, start=1):
            if step in steps:
                counts = [int(self.array(buffer, blocks)[0]) for buffer in meter.buffers]
                stage = Stage(number, len(loops), *meter.read(*counts))
                follower.is_asking = False
        follower.stage = stage

    @computed_once
    def _metered_loops(self) -> list[tuple[range, Meter]]:
        """The outermost ones."""
        loops: list[tuple[range, Meter]] = []
        for number, step in enumerate(self.steps):
            if isinstance(step, Jump) and step.meter and not (loops and number in loops[-1][0]):
                loops.append((range(number, step.target), step.meter))
        return loops

    def locate(self, buffer: Buffer) -> tuple[int, int]:
        """The block of a buffer that is no constant, and its offset there."""
        base = buffer.base
        return self._blocks.get(base, 0), self._offsets.get(base, 0) + buffer.offset

    def array(self, buffer: Buffer, blocks: list[Any]) -> Any:
        """What a buffer stands for in a run."""
        if buffer.base.array is None:
            number, start = self.locate(buffer)
            block, is_whole = blocks[number], buffer in self._blocks
        else:
            block, start, is_whole = buffer.base.array, buffer.offset, buffer.base is buffer
        if is_whole:
            return block
        return block.view(BYTE)[start : start + buffer.nbytes].view(buffer.dtype)

    def call_host(self, call: HostCall, blocks: list[Any], checkpoint: Checkpoint) -> None:
        for number in self._spent.get(call, ()):
            blocks[number] = None
        with np.errstate(all="ignore"):
            items = call.function(checkpoint, *[self.array(arg, blocks) for arg in call.args])
        if call.results:
            for buffer, item in zip(call.results, items, strict=True):
                blocks[self._blocks[buffer]] = item

    def _lay_out(self, instructions: Instructions, checkpoint: Checkpoint) -> None:
        for instruction in one_by_one(instructions):
            checkpoint()
            if isinstance(instruction, Call | HostCall):
                self.steps.append(instruction)
                continue
            top = len(self.steps)
            self.steps.append(test := Jump(instruction.flag))
            self._lay_out(instruction.body, checkpoint)
            if isinstance(instruction, Loop):
                self.steps.append(Jump(None, top))
                test.meter, test.passes = instruction.meter, instruction.passes
            test.target = len(self.steps)


def _lifetimes(steps: list[Step]) -> dict[Buffer, Lifetime]:
    """A buffer that is mentioned both in a loop and outside it lives through all of that loop."""
    ends = {
        step.target: number
        for number, step in enumerate(steps)
        if isinstance(step, Jump) and step.flag is None
    }
    loops: list[Lifetime] = []  # those around a step, outermost first
    first: dict[Buffer, tuple[int, list[Lifetime]]] = {}
    last: dict[Buffer, tuple[int, list[Lifetime]]] = {}
    for number, step in enumerate(steps):
        for arg in _mentioned(step):
            if isinstance(arg, Buffer) and arg.base.array is None:
                last[arg.base] = number, loops
                first.setdefault(arg.base, last[arg.base])
        if number in ends:
            loops = [*loops, Lifetime(number, ends[number])]
        elif loops and number == loops[-1].last:
            loops = loops[:-1]
    lifetimes = {}
    for buffer, (start, around_start) in first.items():
        end, around_end = last[buffer]
        lifetimes[buffer] = Lifetime(
            next((loop.first for loop in around_start if loop.last < end), start),
            next((loop.last for loop in around_end if loop.first >= start), end),
        )
    return lifetimes


def _mentioned(step: Step) -> Sequence[Any]:
    if isinstance(step, Jump):
        return [step.flag, *(step.meter.buffers if step.meter else ())]
    return step.args if isinstance(step, Call) else [*step.args, *step.results]

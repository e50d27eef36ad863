"""A tape on the CPU: one native call, which comes back only when Python is needed."""

import bisect
import ctypes
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from argand.engine.cpu import driver
from argand.engine.cpu.crew import CREW, MOST_HELPERS, native
from argand.engine.cpu.driver import Stop
from argand.engine.cpu.routines import address_of
from argand.engine.ir.instructions import Buffer, Call, Checkpoint, HostCall, Instructions
from argand.engine.ir.tape import Jump, Tape, unchecked
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import HostArray
from argand.engine.runtime.remaking import shared
from argand.engine.runtime.symbols import is_symbol, least, most, packed, recorded
from argand.engine.runtime.threads import POOL

WORK_TO_WAKE = 1 << 19  # of a whole tape; less doesn't pay for waking a thread
WORK_PER_THREAD = 1 << 16  # of one call; less doesn't pay for the hand-over
SERIAL_SHARE, WORK_BEYOND_CACHE = 0.25, 1 << 22
WORK_AT_ONCE = 1 << 27  # for each thread; a longer call is cut, so that it can be stopped
TASKS_AT_ONCE = 4  # for each thread, at least

_NO_ARRAY = np.zeros(1, np.uint8)


@recorded
def threads_for(tasks: int, work: int) -> int:
    """The most that will run a call at once."""
    return max(1, min(tasks, work // WORK_PER_THREAD, POOL.size, 1 + MOST_HELPERS))


@shared
class _Loaded(set[object]):
    """The careful kernels whose addresses are in a tape's words, or in those of its replays."""


class CpuTape(Tape):
    def __init__(
        self,
        instructions: Instructions,
        given: Sequence[Buffer] = (),
        results: Sequence[Buffer] = (),
        checkpoint: Checkpoint = unchecked,
        alone: bool = False,
    ) -> None:
        super().__init__(HOST, instructions, given, results, checkpoint)
        calls = [step for step in self.steps if isinstance(step, Call)]
        loops = any(isinstance(step, Jump) and step.flag is None for step in self.steps)
        shared_from = math.inf if alone else _least_shared_work(calls, loops)
        self._stops: dict[int, Any] = {}  # host calls and careful kernels, by their step's word
        self._careful = _Loaded()

        words: list[int] = []
        starts: list[int] = []  # the first word of each step
        helpers = [0]
        for step in self.steps:
            starts.append(len(words))
            if isinstance(step, Call):
                helpers.append(self._write_call(words, step, shared_from))
            elif isinstance(step, HostCall):
                self._stops[len(words)] = step
                words.append(driver.HOST_CALL)
            else:
                words.extend([driver.JUMP, 0, *self._place(step.flag or _NO_ARRAY)])
        starts.append(len(words))
        words.append(driver.END)
        for start, step in zip(starts, self.steps, strict=False):
            if isinstance(step, Jump):
                words[start + driver.DISTANCE] = starts[step.target] - start
        self._words, self._starts, self._helpers = packed(words), tuple(starts), most(helpers)
        self._drive = _driver()
        if is_symbol(self._words):  # a replay would have to make every step again
            self.forget_steps()

    def play(self, blocks: list[Any], checkpoint: Checkpoint) -> None:
        if self._helpers > CREW.size:
            CREW.hire(self._helpers)
        at, words = 0, self._words
        while True:
            checkpoint()
            if self._unsupplied:
                outcome = self._drive([*map(_as_array, blocks), words])
            else:
                outcome = self._drive([*blocks, words])
            if not outcome:
                return
            distance, stop = divmod(outcome, driver.STOPS)
            at += distance
            self.report(bisect.bisect_right(self._starts, at) - 1, blocks)
            if stop == Stop.HOST_CALL:
                self.call_host(self._stops[at], blocks, checkpoint)
                at += 1
            elif stop == Stop.GUARD:
                self._careful.add(kernel := self._stops[at]())
                self._words[at + driver.CAREFUL] = kernel.address
            words = self._words[at:]

    def _write_call(self, words: list[int], call: Call, shared_from: float) -> int:
        """Gives the number of its helpers."""
        assert len(call.args) <= driver.MOST_ARGUMENTS
        threads = threads_for(call.tasks, call.work) if call.work >= shared_from else 1
        helpers, work, cuts = threads - 1, call.work, [0, call.tasks]
        if work >= 2 * WORK_AT_ONCE:
            pieces = most(1, least(work // WORK_AT_ONCE, call.tasks // TASKS_AT_ONCE) // threads)
            work, cuts = work // pieces, [call.tasks * at // pieces for at in range(pieces + 1)]
        places = [word for arg in call.args for word in self._place(arg)]
        careful = driver.NOT_COMPILED if call.careful else driver.NO_GUARD
        for first, end in itertools.pairwise(cuts):
            if call.careful:
                self._stops[len(words)] = call.careful
            head = [driver.CALL, call.kernel.address, careful, CREW.address, helpers, work]
            words += [*head, first, end, call.tasks, len(call.args), *places]
        return helpers

    def _place(self, arg: Any) -> tuple[int, int]:
        if isinstance(arg, Buffer):
            if arg.base.array is not None:
                return driver.ABSOLUTE, self._place(arg.base.array)[1] + arg.offset
            return self.locate(arg)
        return driver.ABSOLUTE, address_of(arg) if isinstance(arg, np.ndarray) else arg


def _as_array(block: object) -> HostArray:
    return block if isinstance(block, np.ndarray) else _NO_ARRAY


def _least_shared_work(calls: list[Call], loops: bool) -> float:
    total = sum(call.work for call in calls)
    if total < WORK_TO_WAKE and not loops:
        return math.inf
    # Between steps that one thread does, sharing short ones only moves arrays from cache to cache.
    is_serial = SERIAL_SHARE * total < sum(call.work for call in calls if call.tasks == 1)
    return WORK_BEYOND_CACHE if is_serial else 0


def run_now(*instructions: Instructions) -> None:
    """Run calls whose arguments are arrays, outside any program."""
    CpuTape(instructions).run()


@functools.cache
def _driver() -> Callable[[list[HostArray]], int]:
    return native(driver.driver_code(), ctypes.c_int64, ctypes.py_object)

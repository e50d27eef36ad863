"""Instructions that give way to others as soon as one of their host calls raises."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import (
    Buffer,
    Call,
    Checkpoint,
    HostCall,
    Instruction,
    Instructions,
    When,
    one_by_one,
)
from argand.engine.runtime.dtypes import BOOL, Array


def attempted(
    backend: Backend,
    instructions: Instructions,
    errors: tuple[type[Exception], ...],
    rescue: Instructions,
) -> Instructions:
    """`rescue` runs in place of all that follows one of these errors."""
    steps, flags = list(one_by_one(instructions)), Buffer(2, BOOL)
    if not any(map(_may_raise, steps)):
        return steps
    is_well, has_failed = flags.part(0, 1), flags.part(1, 1)

    def run(call: HostCall, checkpoint: Checkpoint, flags: Array, *arrays: Array) -> Any:
        try:
            return call.function(checkpoint, *arrays)
        except errors:
            flags[0], flags[1] = False, True
            return [None] * len(call.results)

    def guarded(step: Instruction) -> Instruction:
        if isinstance(step, Call):
            return step
        if isinstance(step, HostCall):
            return replace(step, function=functools.partial(run, step), args=[flags, *step.args])
        body = [*in_turn(step.body)]
        if not isinstance(step, When) and _may_raise(step):
            body.append(When(has_failed, backend.clear(step.flag)))
        return replace(step, body=body)

    def in_turn(instructions: Instructions) -> Iterator[Instruction]:
        stretch: list[Instruction] = []
        for step in one_by_one(instructions):
            stretch.append(guarded(step))
            if _may_raise(step):
                yield When(is_well, stretch)
                stretch = []
        yield When(is_well, stretch)

    start = Buffer.holding(backend.device.upload(np.array([True, False])))
    return [backend.copy(flags, start), *in_turn(steps), When(has_failed, rescue)]


def _may_raise(step: Instruction) -> bool:
    if isinstance(step, Call | HostCall):
        return isinstance(step, HostCall)
    step.body = list(one_by_one(step.body))  # which may have been a generator
    return any(map(_may_raise, one_by_one(step.body)))

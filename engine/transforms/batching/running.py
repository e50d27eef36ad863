"""Runs a batch in stripes, each a native loop over some groups, and each on a core of its own.

The stripes depend on sizes alone, and their sums are added in order. So no result depends on the
number of threads.
"""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from argand.engine.compiler.program import compute
from argand.engine.errors import ArgandError, GraphError, LimitError, SolveError, TensorError
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import (
    Buffer,
    Checkpoint,
    HostCall,
    Instructions,
)
from argand.engine.ir.node import Node
from argand.engine.ir.primitives.matmul import Matmul
from argand.engine.ir.subgraph import Subgraph
from argand.engine.ir.tape import Tape
from argand.engine.runtime.buffers import ALIGNMENT
from argand.engine.runtime.dtypes import Array
from argand.engine.runtime.following import FOLLOWER, Stage
from argand.engine.runtime.forks import computed_once
from argand.engine.runtime.threads import POOL
from argand.engine.runtime.traversal import in_order
from argand.engine.transforms.batching.groups import Job
from argand.engine.transforms.batching.rescuing import attempted
from argand.engine.transforms.batching.sizing import LARGE_MEMBER

MEMBERS_ERRORS = (SolveError, GraphError, TensorError)  # which one member's values can cause


class _Abandoned(Exception):
    """Ends a stripe whose results are no longer wanted."""


class Stripe(NamedTuple):
    start: int
    size: int  # of each group
    groups: int

    @property
    def stop(self) -> int:
        return self.start + self.size * self.groups


def run_in_groups(
    backend: Backend, job: Job, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
) -> Instructions:
    size = job.group(backend)
    stripes = list(_cut(job.members, size, job.sizes.stripe(size, job.members // size)))
    runner = Stripes(backend, job, stripes, outputs[: job.stacked])
    if len(stripes) > 1:
        return HostCall(runner.run, [*outputs, *inputs], holds=list(runner.tapes.values()))
    instructions = compute(backend, job.stripe(backend, *stripes[0][1:]), outputs, inputs)
    rescue = HostCall(runner.run_singly, [*outputs, *inputs])
    return attempted(backend, instructions, MEMBERS_ERRORS, rescue)


def _cut(members: int, size: int, length: int) -> Iterator[Stripe]:
    groups, rest = divmod(members, size)
    for first in range(0, groups, length):
        yield Stripe(first * size, size, min(length, groups - first))
    if rest:
        yield Stripe(members - rest, rest, 1)


class Stripes:
    def __init__(
        self, backend: Backend, job: Job, stripes: list[Stripe], stacks: Sequence[Buffer]
    ) -> None:
        self.backend, self.job, self.stripes = backend, job, stripes
        self._rows = [(x.offset, x.nbytes // job.members) for x in stacks]  # start and length
        is_small = backend.name == "cpu" and job.sizes.busiest <= LARGE_MEMBER
        self.threads = min(POOL.size, len(stripes)) if is_small else 1
        self._blas: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if self.threads > 1 and any(isinstance(x.op, Matmul) for x in _within(job.body)):
            from argand.engine.solvers.pivoting.blas import ONE_THREAD  # SciPy's is slow to load

            self._blas = ONE_THREAD

    @computed_once
    def tapes(self) -> dict[tuple[int, ...], Tape]:
        return {kind: self._tape(*kind) for kind in {stripe[1:] for stripe in self.stripes}}

    def run_singly(self, checkpoint: Checkpoint, *arrays: Array) -> None:
        job, count = self.job, len(self.job.body.results)
        terms = self._singly(self.stripes[0], arrays[: job.stacked], arrays[count:], checkpoint)
        _InOrder(arrays[job.stacked : count]).add(0, terms)

    def run(self, checkpoint: Checkpoint, *arrays: Array) -> None:
        job, count = self.job, len(self.job.body.results)
        stacks, inputs = arrays[: job.stacked], arrays[count:]
        sums, lock = _InOrder(arrays[job.stacked : count]), threading.Lock()
        waiting, follower = iter(enumerate(self.stripes)), FOLLOWER.get()
        failures: dict[int, BaseException] = {}  # by stripe, or -1 for what stops them all

        def check(number: int) -> None:
            """Earlier stripes go on after a failure, so that the first member at fault is named."""
            if failures and min(list(failures)) < number:
                raise _Abandoned
            checkpoint()

        def work() -> None:
            number = -1
            try:
                for number, stripe in waiting:
                    terms = self._attempt(stripe, stacks, inputs, functools.partial(check, number))
                    with lock:
                        sums.add(number, terms)
                    if follower:
                        follower.stage = Stage(1, 1, stripe.stop, job.members)
            except _Abandoned:
                pass
            except BaseException as error:
                failures[number if isinstance(error, MEMBERS_ERRORS) else -1] = error

        peak = max(tape.peak for tape in self.tapes.values())
        threads = min(self.threads, max(1, self.backend.device.budget.limit // max(4 * peak, 1)))
        try:
            with self._blas:
                POOL.share(lambda: contextvars.Context().run(work), threads)  # with no follower
            if failures:
                raise failures[min(failures)]
        except BaseException:
            failures[-1] = _Abandoned()  # Ctrl-C may come while this thread only waits
            raise

    def _attempt(
        self,
        stripe: Stripe,
        stacks: Sequence[Array],
        inputs: Sequence[Array],
        checkpoint: Checkpoint,
    ) -> list[Array]:
        try:
            return self._play(self.tapes[stripe[1:]], stripe, stacks, inputs, checkpoint)
        except MEMBERS_ERRORS as error:
            if stripe.stop - stripe.start == 1:
                raise of_member(stripe.start, error) from None
        return self._singly(stripe, stacks, inputs, checkpoint)

    def _singly(
        self,
        stripe: Stripe,
        stacks: Sequence[Array],
        inputs: Sequence[Array],
        checkpoint: Checkpoint,
    ) -> list[Array]:
        """After a failure, which shows whose fault that was.

        It may be nobody's: a loop goes on working for members that have already stopped.
        """
        sums: list[Array] = []
        for member in range(stripe.start, stripe.stop):
            try:
                terms = self._play(self._single, Stripe(member, 1, 1), stacks, inputs, checkpoint)
            except (*MEMBERS_ERRORS, LimitError) as error:
                raise of_member(member, error) from None
            sums = [x + y for x, y in zip(sums, terms, strict=True)] if sums else terms
        return sums

    def _play(
        self,
        tape: Tape,
        stripe: Stripe,
        stacks: Sequence[Array],
        inputs: Sequence[Array],
        checkpoint: Checkpoint,
    ) -> list[Array]:
        """Writes its part of the stacks, and returns its terms of the sums."""
        _, members, sliced, _ = self.job
        device = self.backend.device

        def part(whole: Array) -> Array:
            each = whole.size // members
            return whole[stripe.start * each : stripe.stop * each]

        parts = [part(stack) for stack in stacks]
        aligned = [  # as kernels that write past the caches expect
            device.empty(x.size, x.dtype) if (offset + stripe.start * row) % ALIGNMENT else x
            for x, (offset, row) in zip(parts, self._rows, strict=True)
        ]
        terms = tape.run([*aligned, *map(part, inputs[:sliced]), *inputs[sliced:]], checkpoint)
        for target, written in zip(parts, aligned, strict=True):
            if written is not target:
                device.copy_into(target, written)
        return terms

    @computed_once
    def _single(self) -> Tape:
        return self._tape(1, 1)

    def _tape(self, size: int, groups: int) -> Tape:
        job, nodes = self.job, self.job.stripe(self.backend, size, groups)
        inputs = [
            Buffer(x.size * (size * groups if at < job.sliced else 1), x.dtype)
            for at, x in enumerate(job.body.inputs)
        ]
        results = [Buffer(node.size, node.dtype) for node in nodes]
        instructions = compute(self.backend, nodes, results, inputs)
        stacks, sums = results[: job.stacked], results[job.stacked :]
        return self.backend.tape(instructions, [*stacks, *inputs], sums, alone=self.threads > 1)


class _InOrder:
    """Adds numbered terms to totals in the order of their numbers, however they come."""

    def __init__(self, totals: Sequence[Array]) -> None:
        self._totals, self._next = totals, 0
        self._early: dict[int, list[Array]] = {}

    def add(self, number: int, terms: list[Array]) -> None:
        self._early[number] = terms
        while self._next in self._early:
            for total, term in zip(self._totals, self._early.pop(self._next), strict=True):
                if self._next:
                    total += term
                else:
                    total[...] = term
            self._next += 1


def of_member(member: int, error: ArgandError) -> ArgandError:
    error.args = (f"member {member} of vmap: {error}",)
    return error


def _within(body: Subgraph) -> Iterator[Node]:
    """Its nodes, and those of the loops and batches in it."""
    for node in in_order(body.results):
        yield node
        if isinstance(inner := getattr(node.op, "body", None), Subgraph):
            yield from _within(inner)

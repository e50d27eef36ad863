"""Loops over nodes. A Python function is traced once, and what it closes over is hoisted."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from argand.engine.compiler.simplifying import simplify
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.ir.node import FILL, Bundle, Input, Node, Result, literal, zeros
from argand.engine.ir.subgraph import Subgraph, enclose, parameter
from argand.engine.runtime.device import HOST_BUDGET
from argand.engine.runtime.dtypes import INT64
from argand.engine.runtime.traversal import in_order
from argand.engine.transforms.presorting import presorted
from argand.engine.transforms.pruning import Prunable, prune
from argand.engine.transforms.substituting import is_unchanged, replaced

T = TypeVar("T")
Nodes: TypeAlias = Sequence[Node]
Step: TypeAlias = Callable[[Node, list[Node], list[Node]], tuple[Nodes, Nodes]]

HISTORY_BYTES = 1 << 27
FEWEST_KEPT = 8  # carries, however large


class Plan(NamedTuple):
    length: int  # the most steps, and the first axis of xs and ys
    reverse: bool = False
    stops: bool = False  # once the first carry, a bool, is false
    overrun: str | None = None  # the error if it is still true at the end
    stride: int = 1  # steps from one row of the history to the next
    recorded: Sequence[int] = ()  # the carries that have a history: all, until the loop is pruned
    saved: int = 0  # the last ys, which are steps on the way that the gradient need not redo
    only_records: bool = False  # nothing but the history is read, so the last stretch is skipped
    blamed: int | None = None  # the step of the graph of ops that `overrun` names
    settles: bool = False  # steps after it stops would change nothing, so a batch masks none

    @property
    def rows(self) -> int:
        return -(-self.length // self.stride)


class Arguments(NamedTuple, Generic[T]):
    """Of a loop. For its body, `count` is the step's index and `xs` are rows."""

    count: T  # type: ignore[assignment]
    carry: list[T]
    xs: list[T]
    captured: list[T]


class Results(NamedTuple, Generic[T]):
    carry: list[T]
    ys: list[T]
    history: list[T]  # each carry as it enters each stretch of `stride` steps
    steps: T  # that were taken


@dataclass(frozen=True, eq=False)
class Scan(Prunable):
    """Takes steps 0 to count - 1, or the reverse. Later rows of its results hold rubbish.

    The body gives the next carry, and then a row for each of the ys.
    """

    body: Subgraph
    carried: int
    sliced: int
    plan: Plan

    def split(self, args: Sequence[T]) -> Arguments[T]:
        edge, end = 1 + self.carried, 1 + self.carried + self.sliced
        return Arguments(args[0], list(args[1:edge]), list(args[edge:end]), list(args[end:]))

    def split_results(self, results: Sequence[T]) -> Results[T]:
        edge, end = self.carried, len(self.body.results)
        return Results(
            list(results[:edge]), list(results[edge:end]), list(results[end:-1]), results[-1]
        )

    def node(self, args: Nodes) -> Bundle:
        carry, y = self.body.results[: self.carried], self.body.results[self.carried :]
        types = [(x.shape, x.dtype) for x in carry]
        types += [((self.plan.length, *x.shape), x.dtype) for x in y]
        types += [
            ((self.plan.rows, *x.shape), x.dtype)
            for x in map(carry.__getitem__, self.plan.recorded)
        ]
        return Bundle(self, tuple(args), [*types, ((), INT64)])

    def gradients(
        self, node: Node, cotangents: Sequence[Node | None], wanted: Sequence[bool]
    ) -> Sequence[Node | None]:
        from argand.engine.transforms.reversing import gradients  # which is made of loops

        assert isinstance(node, Bundle)
        return gradients(self, node, cotangents, wanted)

    def pruned(self, node: Bundle, used: Collection[int]) -> tuple[Bundle, dict[int, int]]:
        numbers = self.split_results(range(len(node.types)))
        ys = [at for at in numbers.ys if at in used]
        history = zip(self.plan.recorded, numbers.history, strict=True)
        recorded = {at: number for at, number in history if number in used}
        carry = {at for at in numbers.carry if at in used or at in recorded}
        if self.plan.stops:
            carry.add(0)
        while True:
            kept = sorted(carry)
            results = prune(simplify([self.body.results[at] for at in kept + ys], {}))
            read = {x.op.number: x for x in in_order(results) if isinstance(x.op, Input)}
            carry |= {at for at in numbers.carry if 1 + at in read}
            if len(carry) == len(kept):
                break
        later = sorted(at for at in read if at > self.carried)
        args = [0, *(1 + at for at in kept), *later]
        results = [
            x.reshape(self.body.results[at].shape) for at, x in zip(kept + ys, results, strict=True)
        ]
        body, constants = enclose([read.get(at, self.body.inputs[at]) for at in args], results)
        sliced = sum(at <= self.carried + self.sliced for at in later)
        only_records = set(used) == set(recorded.values()) and not self.plan.stops
        plan = self.plan._replace(recorded=[*map(kept.index, recorded)], only_records=only_records)
        loop = Scan(body, len(kept), sliced, plan)
        order = [*kept, *ys, *recorded.values(), numbers.steps]
        new = loop.node([*(node.args[at] for at in args), *simplify(constants, {})])
        return new, {old: at for at, old in enumerate(order)}

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        from argand.engine.transforms.stepping import launches

        return launches(backend, self, self.split_results(outputs), self.split(inputs))


def run(plan: Plan, step: Step, count: Node, carry: Nodes, xs: Nodes) -> list[Node]:
    """All the results of a Scan."""
    loop, args = _traced(plan, step, carry, xs)
    return loop.node([count, *args]).results()


def scan(
    step: Step,
    carry: Nodes,
    xs: Nodes,
    length: int,
    reverse: bool = False,
    count: Node | None = None,
) -> tuple[list[Node], list[Node]]:
    """The last carry and the stacked ys of `step(index, carry, x)`, which gives `(carry, y)`.

    With a `count`, only so many steps are taken, and the later rows of the ys hold rubbish.
    """
    count = count.map("minimum", length) if count else literal(length, INT64)
    last, ys = _with_history(Plan(length, reverse), step, count, carry, xs)
    return (last, ys) if length else (list(carry), [zeros(y.shape, y.dtype) for y in ys])


def while_loop(
    condition: Callable[[list[Node]], Node],
    body: Callable[[list[Node]], Nodes],
    carry: Nodes,
    max_steps: int,
    overrun: str | None = None,
    blamed: int | None = None,
    settles: bool = False,
) -> list[Node]:
    """The first carry that fails the condition. At `max_steps` it stops, or raises `overrun`."""

    def step(index: Node, state: list[Node], _: list[Node]) -> tuple[Nodes, Nodes]:
        following = list(body(state[1:]))
        return [condition(following), *following], []

    start = [condition(list(carry)).reshape(()), *carry]
    plan = Plan(max_steps, stops=True, overrun=overrun, blamed=blamed, settles=settles)
    return _with_history(plan, step, literal(max_steps, INT64), start, [])[0][1:]


def history_allowance() -> int:
    """The bytes that one loop may keep of each kind for its gradient."""
    return min(HISTORY_BYTES, HOST_BUDGET.limit // 8)


def _traced(plan: Plan, step: Step, carry: Nodes, xs: Nodes) -> tuple[Scan, list[Node]]:
    """The loop, and its arguments after the count."""
    index, state = parameter((), INT64), [parameter(x.shape, x.dtype) for x in carry]
    rows = [
        x.args[0].fill(x.shape[1:]) if x.op is FILL else parameter(x.shape[1:], x.dtype) for x in xs
    ]
    sliced = {row: x for row, x in zip(rows, xs, strict=True) if x.op is not FILL}
    following, y = step(index, list(state), rows)
    assert [x.dtype for x in following] == [x.dtype for x in carry], "a carry changes its type"
    following = [new.reshape(old.shape) for new, old in zip(following, carry, strict=True)]
    # A carry that never changes is read as a constant, so that work on it is hoisted too.
    fixed = [
        at for at, pair in enumerate(zip(following, state, strict=True)) if is_unchanged(*pair)
    ]
    results = replaced([*following, *y], {state[at]: carry[at] for at in fixed})
    for at in fixed:
        results[at] = state[at]
    parameters = [index, *state, *sliced]
    body, captured = enclose(parameters, presorted(parameters, results))
    return Scan(body, len(carry), len(sliced), plan), [*carry, *sliced.values(), *captured]


def _with_history(
    plan: Plan, step: Step, count: Node, carry: Nodes, xs: Nodes
) -> tuple[list[Node], list[Node]]:
    """The last carry and the ys, of a loop that also offers what a gradient would need.

    What no gradient takes up is pruned, and costs nothing.
    """
    plan = plan._replace(stride=_stride(plan.length, carry), recorded=range(len(carry)))
    loop, args = _traced(plan, step, carry, xs)
    body, saved = loop.body, _worth_saving(loop)
    longer = Subgraph(body.inputs, (*body.results, *saved))
    loop = Scan(longer, loop.carried, loop.sliced, plan._replace(saved=len(saved)))
    results = loop.node([count, *args]).results()
    return results[: len(carry)], results[len(carry) : len(body.results)]


def _worth_saving(loop: Scan) -> list[Node]:
    """The results of solves, inner loops and the like, smallest first, as far as there is room."""
    room = history_allowance() // max(loop.plan.length, 1) if loop.plan.stride == 1 else 0
    costly = [node for node in in_order(loop.body.results) if isinstance(node.op, Result)]
    costly.sort(key=lambda node: node.nbytes)
    totals = itertools.accumulate(node.nbytes for node in costly)
    return [node for node, total in zip(costly, totals, strict=True) if total < room]


def _stride(length: int, carry: Nodes) -> int:
    """For the fewest levels of loops within loops at which each level's history is small."""
    nbytes = sum(x.nbytes for x in carry)
    rows = max(history_allowance() // max(nbytes, 1), FEWEST_KEPT)
    if length <= rows:
        return 1
    levels = math.ceil(math.log(length, rows))
    return -(-length // min(math.ceil(length ** (1 / levels)), rows))

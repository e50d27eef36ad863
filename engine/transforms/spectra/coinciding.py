"""The gradient through vectors that turn into each other, also where their values coincide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from argand.engine.errors import GraphError
from argand.engine.ir.autograd import backward
from argand.engine.ir.node import (
    STOP_GRADIENT,
    WATCH,
    Constant,
    Node,
    Primitive,
    Result,
    alias,
    literal,
    total,
    zeros,
)
from argand.engine.ir.primitives.dense import reduce
from argand.engine.ir.primitives.extremes import standing_for
from argand.engine.ir.primitives.taking import require, take
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT64, DType
from argand.engine.transforms.loops import scan
from argand.engine.transforms.spectra import splitting
from argand.engine.transforms.spectra.problem import Problem
from argand.engine.transforms.spectra.spectrum import Spectrum, differences, upstream_of
from argand.engine.transforms.substituting import replaced

BASIS_MATTERS = (
    "the loss has no gradient: eigenvalues coincide, and it depends on which of their vectors are"
    " chosen; use all of them alike, as in a sum or a projector"
)
UNLIKE = (
    "the loss has no gradient: eigenvalues coincide and could come apart, and it treats them"
    " unlike; use all copies alike, as in their mean, and raise k if it leaves some out. A loss"
    " that ties their vectors to their values must lie in the same loop or wrapped function"
)
RECOMPUTED = (
    "eigenvalues coincide, and the loss ties their vectors to the matrix itself, which has no"
    " gradient here; use the values that were returned, and don't work them out again"
)
TOO_DEEP = (
    "where eigenvalues coincide, a loss that treats them unlike, or ties their vectors to their"
    " values, has only a first derivative here"
)


def mixing(
    problem: Problem,
    pairs: Node,
    spectrum: Spectrum,
    of_values: Node,
    turns: Node | None,
    pulls: Sequence[Node],
) -> tuple[Node, Node | None]:
    """The cotangent of Wᴴ dA V: its diagonal, and the rest if that isn't zero.

    `turns` is what the loss gains as vector j turns towards vector i, and `pulls` are the vectors'
    cotangents. Within a group of equal values it must gain nothing.
    """
    count, floor = of_values.size, problem.noise * abs(of_values).sum()
    pull = total([_column_lengths(x) for x in pulls]) if pulls else zeros((count,), FLOAT64)
    is_pulled, is_cut = pull.map("not_equal", 0), spectrum.others.map("greater_equal", count)
    is_uneven = abs(of_values - take(of_values, spectrum.following, 0)).map("greater", floor)

    # Values that the loss treats unlike their copies.
    unlike = is_cut.map("and", abs(of_values).map("greater", floor).map("or", is_pulled))
    if count > 1:
        unlike = unlike.map("or", splitting.lopsided(pairs, of_values, is_uneven, floor))
    others, has_limits = None, literal(0, BOOL)
    if count > 1 and turns:
        is_alone = is_pulled.map("not_equal", take(is_pulled, spectrum.following, 0))
        same = differences(spectrum.groups).map("equal", 0)
        twins = same.map("and", differences(_positions(problem, count)).map("not_equal", 0))
        gaps = same.map("where", 1, differences(spectrum.values).conj())
        others, unlike = same.map("where", 0, turns / gaps), unlike.map("or", is_alone)
        drifts = literal(0, BOOL)
        try:
            drifts = splitting.turns_drift(problem, pairs, turns, twins, pulls)
            if limits := _limits(problem, pairs, turns, twins, of_values.dtype):
                others, has_limits = others + limits, abs(limits).map("greater", floor).sum()
        except GraphError:  # the loss has no second derivative, so a tie can't be followed
            unlike = unlike.map("or", is_uneven.map("and", is_pulled))
        reach = total([_column_lengths(x) for x in (spectrum.V, spectrum.W)]).sum() / count
        matters = twins.map("and", abs(turns).map("greater", problem.noise * reach * pull.sum()))
        one = _one_unless(matters.sum(), problem, BASIS_MATTERS)
        one = one * _one_unless(drifts.map("and", matters.sum().map("not")), problem, RECOMPUTED)
        others, unlike = others * one, unlike.map("and", one.map("equal", 1))  # that error first

    diagonal = of_values * _one_unless(splitting.can_split(problem, pairs, unlike), problem, UNLIKE)
    args = spectrum.values, has_limits.map("or", unlike.sum())
    refusal = Node(Refusal(_complaint(problem, TOO_DEEP)), args, diagonal.shape, diagonal.dtype)
    return standing_for(diagonal, diagonal + refusal), others


def _limits(problem: Problem, pairs: Node, turns: Node, twins: Node, dtype: DType) -> Node | None:
    """As two values meet, their turn over their gap tends to the slope of the turn.

    None if the turns don't depend on the values.
    """
    upstream, borders = upstream_of(turns, pairs)
    values = [x for x in upstream if x.op == Result(0) and x.args[0] is pairs]
    [turns] = replaced([turns], {x: alias(STOP_GRADIENT, x) for x in borders})
    probe = alias(WATCH, zeros(turns.shape, turns.dtype))
    if not (shares := backward([(turns, probe)], values)):
        return None

    def step(_: Node, carry: list[Node], x: list[Node]) -> tuple[list[Node], list[Node]]:
        found = backward([(share, carry[0]) for share in shares.values()], [probe])
        return [carry[0], found.get(probe, carry[1])], []

    apart = _positions(problem, twins.shape[0])
    start = [apart.cast(dtype), zeros(turns.shape, turns.dtype)]
    slopes = scan(step, start, [], 1, count=twins.sum().cast(INT64))[0][1]
    return twins.map("where", slopes / twins.map("where", differences(apart), 1), 0)


def _positions(problem: Problem, count: int) -> Node:
    return Node(Constant(problem.device.upload(np.arange(float(count)))), (), (count,), FLOAT64)


@dataclass(frozen=True)
class Refusal(Primitive):
    """Of the values and a bool. It never runs, and its gradient complains if the bool is true."""

    complain: Callable[[], None]

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        values, is_felt = node.args
        return require(zeros(values.shape, values.dtype), is_felt, self.complain)


def _column_lengths(x: Node) -> Node:
    squares = alias(STOP_GRADIENT, x).map("squared_abs")
    return reduce(squares, [0]).map("sqrt").reshape(x.shape[1:])


def _one_unless(failed: Node, problem: Problem, message: str) -> Node:
    """A check as a factor, so that a derivative by the cotangent, as in forward mode, keeps it."""
    return require(literal(1, FLOAT64), failed, _complaint(problem, message))


def _complaint(problem: Problem, message: str) -> Callable[[], None]:
    def complain() -> None:
        raise problem.error(message)

    return complain

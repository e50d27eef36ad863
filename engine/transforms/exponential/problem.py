"""The shape of an exponential, or of any of its directional derivatives.

The change in exp(A) b, as A moves along E and b along c, is the upper half of
exp([[A, E], [0, A]]) [c; b]. So each derivative is again an exponential, with twice the blocks.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from argand.engine.ir.autograd import backward
from argand.engine.ir.node import WATCH, Node, alias, zeros
from argand.engine.ir.primitives.dense import along, concat, window
from argand.engine.ir.subgraph import parameter
from argand.engine.patterns.pattern import Pattern, make_pattern
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import INT64
from argand.engine.transforms.exponential.bounds import Bounds
from argand.engine.transforms.exponential.substeps import Table, Use, by_series
from argand.engine.transforms.exponential.terms import Term

Places: TypeAlias = tuple[tuple[int, int], ...]  # the row and the column of some blocks
Route: TypeAlias = Callable[[list[Term], Bounds, Node], Node]  # exp(the terms' sum) b


class Problem(NamedTuple):
    """Its operands are the blocks of b that `starts` names, each term's factor, and its values.

    The first start and the first terms are those of the plain exponential.
    """

    patterns: tuple[Pattern, ...]
    places: tuple[Places, ...]
    starts: tuple[int, ...] = (0,)
    blocks: int = 1

    @classmethod
    def plain(cls, patterns: Sequence[Pattern]) -> "Problem":
        return cls(tuple(patterns), (((0, 0),),) * len(patterns))

    def split(self, operands: Sequence[Node]) -> tuple[Sequence[Node], list[Term]]:
        """The starts, and the terms on their own patterns."""
        edge, count = len(self.starts), len(self.patterns)
        terms = map(Term, operands[edge:], operands[edge + count :], self.patterns)
        return operands[:edge], list(terms)

    def evaluate(
        self, device: Device, route: Route, operands: Sequence[Node], bounds: Bounds
    ) -> Node:
        starts, terms = self.split(operands)
        if self.blocks == 1:
            return route(terms, bounds, starts[0])
        given = dict(zip(self.starts, starts, strict=True))
        nothing = zeros(starts[0].shape, starts[0].dtype)
        b = concat([given.get(at, nothing) for at in range(self.blocks)], 0)
        terms = [
            Term(factor, concat([values] * len(at), 0), _placed(device, pattern, at, self.blocks))
            for (factor, values, pattern), at in zip(terms, self.places, strict=True)
        ]
        return window(route(terms, bounds, b), along(b.shape, 0, range(nothing.shape[0])))

    def tangent(
        self, operands: Sequence[Node], changes: dict[int, Node]
    ) -> tuple["Problem", list[Node]]:
        """The problem whose result is the change in this one's, as some operands change."""
        (starts, terms), half = self.split(operands), self.blocks
        edge, count = len(starts), len(terms)
        blocks = [(at + half, x) for at, x in zip(self.starts, starts, strict=True)]
        blocks += [(self.starts[at], x) for at, x in changes.items() if at < edge]
        places = [(*own, *((i + half, j + half) for i, j in own)) for own in self.places]
        for at, change in changes.items():
            if at >= edge:
                are_values, number = divmod(at - edge, count)
                factor, values, pattern = terms[number]
                pair = (factor, change) if are_values else (change, values)
                terms.append(Term(*pair, pattern))
                places.append(tuple((i, j + half) for i, j in self.places[number]))
        factors, arrays, patterns = zip(*terms, strict=True)
        problem = Problem(patterns, tuple(places), tuple(at for at, _ in blocks), 2 * half)
        return problem, [*(x for _, x in blocks), *factors, *arrays]


class Question(NamedTuple):
    """For a problem's result, or with a cotangent of that, for the `wanted` operands' gradients."""

    problem: Problem
    operands: Sequence[Node]
    bounds: Bounds  # of the plain matrix
    cotangent: Node | None = None
    wanted: Sequence[int] = ()

    @property
    def nodes(self) -> list[Node]:
        centres, width, height = self.bounds
        return [*self.operands, *filter(None, [self.cotangent]), *centres, width, height]

    @property
    def linear(self) -> list[int]:
        """Which of its nodes are no part of the plain matrix."""
        edge, own = len(self.problem.starts), len(self.bounds.centres)
        matrix = {edge + at + more for at in range(own) for more in (0, len(self.problem.patterns))}
        return [at for at in range(len(self.operands) + bool(self.cotangent)) if at not in matrix]

    def about(self, nodes: Sequence[Node]) -> "Question":
        """The same question of the first so many of these nodes."""
        given = iter([new.reshape(old.shape) for old, new in zip(self.nodes, nodes, strict=False)])
        operands, cotangent = [next(given) for _ in self.operands], self.cotangent and next(given)
        bounds = Bounds([next(given) for _ in self.bounds.centres], *given)
        return self._replace(operands=operands, bounds=bounds, cotangent=cotangent)

    def blank(self) -> "Question":
        return self.about([parameter(x.shape, x.dtype) for x in self.nodes])

    def plain(self) -> "Question":
        """For the exponential that this one is a derivative of."""
        starts, terms = self.problem.split(self.operands)
        factors, values, patterns = zip(*terms[: len(self.bounds.centres)], strict=True)
        return Question(Problem.plain(patterns), [starts[0], *factors, *values], self.bounds)

    def answer(self, device: Device, route: Route) -> list[Node]:
        def result(operands: Sequence[Node]) -> Node:
            return self.problem.evaluate(device, route, operands, self.bounds)

        if not self.cotangent:
            return [result(self.operands)]
        return pulled_back(result, self.operands, self.cotangent, self.wanted)

    def by_series(self, table: Table, most: int, is_batched: bool = False) -> list[Node]:
        """Its answer, in at most so many substeps."""
        use: Use = "batch" if is_batched else "gradient" if self.cotangent else "value"
        return self.answer(table.device, functools.partial(by_series, table, most=most, use=use))


def pulled_back(
    function: Callable[[list[Node]], Node],
    operands: Sequence[Node],
    cotangent: Node,
    wanted: Sequence[int],
) -> list[Node]:
    """The gradients of some of a function's operands."""
    watched = [alias(WATCH, x) for x in operands]
    asked = [watched[at] for at in wanted]
    found = backward([(function(watched), cotangent)], asked)
    return [found.get(x) or zeros(x.shape, x.dtype) for x in asked]


@plan
def _placed(device: Device, pattern: Pattern, places: Places, blocks: int) -> Pattern:
    device.budget.require(32 * pattern.nnz * len(places), "a derivative of expm_multiply")
    xp, side = device.xp, pattern.shape[0]
    coords = [
        xp.concatenate([positions.astype(INT64) + place[axis] * side for place in places])
        for axis, positions in enumerate(pattern.on(device))
    ]
    return make_pattern(device, coords, (blocks * side,) * 2, canonical=False)

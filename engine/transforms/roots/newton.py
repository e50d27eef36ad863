"""Newton's steps, as loops on the tape.

Each step factors the Jacobian, in single precision where that is quicker. It first goes the whole
way with an unchecked solve, and again with the same factors for as long as that pays. If that gains
too little, it searches along the line of a checked solve in double precision.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from argand.engine.ir.node import Node, literal
from argand.engine.runtime.dtypes import BOOL, FLOAT64, real_of
from argand.engine.transforms.loops import while_loop
from argand.engine.transforms.roots.equations import Equations, Inverse

WORTH_TAKING = 0.9  # the most of the excess that unchecked steps may leave
WORTH_REPEATING = 0.2  # and one step, after which its factors are used again
WORTH_STAYING_ROUGH = 0.5  # the most that all the steps with rough factors may leave
MOST_REPEATS, MOST_TRIES = 16, 100
SUFFICIENT = 0.1  # share of the fall in the excess that the Jacobian predicts
LEAST_GAIN = 1e-6  # as a share of the excess
LEAST_MOVE = 1e-9  # as a share of an unknown
SHORTEST_BY_STEPS = 1e-3  # of the moves that may be judged by the length of the next step
FAR_WORSE = 100
BACKWARD_ERROR = 1e-8


class Point(NamedTuple):
    x: Node
    f: Node
    excess: Node

    def or_else(self, is_taken: Node, other: "Point") -> "Point":
        return Point(*(is_taken.map("where", *pair) for pair in zip(self, other, strict=True)))


def newton(equations: Equations, guess: Node, max_steps: int) -> tuple[Point, Node]:
    """The last point, and whether the last step could move."""

    def goes_on(state: list[Node]) -> Node:
        return state[0].map("and", Point(*state[1:]).excess.map("greater", 0))

    def step(state: list[Node]) -> list[Node]:
        point, is_active = Point(*state[1:]), goes_on(state)  # a batch also runs idle members
        if solved := equations.rough_steps(point.x):
            exact, most = None, point.excess * WORTH_STAYING_ROUGH
        else:
            exact, most = equations.inverse(point.x), point.excess
            solved = exact.step
        quick = _whole_steps(equations, solved, point, is_active)
        is_needed = is_active.map("and", quick.excess.map("greater_equal", most))

        def search(state: list[Node]) -> list[Node]:
            """As a loop of one step, so that it costs nothing unless it is needed."""
            start = Point(*state[2:])
            inverse = exact or equations.inverse(start.x)
            last, is_found = _searched(equations, inverse, start, state[0])
            return [literal(0, BOOL), state[0].map("where", is_found, state[1]), *last]

        return while_loop(_first, search, [is_needed, state[0], *quick], 1, settles=True)[1:]

    start = Point(guess, *equations.at(guess))
    state = [start.excess.map("isfinite"), *start]
    # Outside the loop, all that a batch's members have in common at the guess is done only once.
    if max_steps > 1 and equations.is_plain and (rough := equations.rough_steps(guess)):
        state[1:], max_steps = _whole_steps(equations, rough, start, goes_on(state)), max_steps - 1
    moved, *last = while_loop(goes_on, step, state, max_steps, settles=True)
    return Point(*last), moved


def _whole_steps(
    equations: Equations, solved: Callable[[Node], Node], start: Point, is_active: Node
) -> Point:
    def step(state: list[Node]) -> list[Node]:
        old = Point(*state[1:])
        x = state[0].map("where", old.x - solved(old.f), old.x)
        new = Point(x, *equations.at(x))
        left = new.excess / old.excess
        return [left.map("less", WORTH_REPEATING).map("and", left.map("greater", 0)), *new]

    last = Point(*while_loop(_first, step, [is_active, *start], MOST_REPEATS, settles=True)[1:])
    return last.or_else(last.excess.map("less", start.excess * WORTH_TAKING), start)


def _searched(
    equations: Equations, inverse: Inverse, start: Point, is_needed: Node
) -> tuple[Point, Node]:
    """Shortens the step until the excess falls, or the next step with these factors is shorter.

    The second test doesn't depend on how the equations are scaled.
    """
    f = is_needed.map("where", start.f, 0)  # so that a batch's idle members pass the check
    direction = inverse.step(f, BACKWARD_ERROR)
    is_alike = _size(inverse.step(f) - direction).map("less", _size(direction) * SUFFICIENT)
    size = is_alike.map("where", _size(direction), math.nan)  # else unchecked steps tell nothing

    def attempt(state: list[Node]) -> list[Node]:
        _, _, length, *rest = state
        old = Point(*rest)
        move = direction * length.cast(real_of(direction.dtype))
        x = old.x - move
        new = Point(x, *equations.at(x))
        left, next_step = new.excess / old.excess, _size(inverse.step(new.f)) / size
        is_lower = left.map("less", 1 - (length * SUFFICIENT).map("maximum", LEAST_GAIN))
        is_shorter = next_step.map("less", 1 - length / 4).map("and", left.map("isfinite"))
        is_shorter = is_shorter.map("and", length.map("greater", SHORTEST_BY_STEPS))
        is_taken = is_lower.map("or", is_shorter)
        is_felt = _size(abs(move).map("greater", abs(old.x) * LEAST_MOVE).cast(FLOAT64))
        shorter = left.map("less", FAR_WORSE).map("where", length / 2, length / 10)
        goes_on = is_taken.map("not").map("and", is_felt.map("greater", 0))
        return [goes_on, is_taken, shorter, *new.or_else(is_taken, old)]

    state = [is_needed, literal(0, BOOL), literal(1, FLOAT64)]
    last = while_loop(_first, attempt, [*state, *start], MOST_TRIES)
    return Point(*last[len(state) :]), last[1]


def _first(state: list[Node]) -> Node:
    return state[0]


def _size(x: Node) -> Node:
    return abs(x).cast(FLOAT64).sum()

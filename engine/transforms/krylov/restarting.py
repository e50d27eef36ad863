"""Runs a recurrence, and again on what remains, until the true residual is small enough."""

from typing import NamedTuple

from argand.engine.ir.node import Node, literal, zeros
from argand.engine.ir.primitives.scaling import norms
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import INT64
from argand.engine.transforms.krylov.methods import METHODS, UNBOUNDED, Operator, Run
from argand.engine.transforms.krylov.vectors import length, noise
from argand.engine.transforms.loops import while_loop

MARGIN = 0.9  # since a recurrence's own residual drifts from the true one
SETBACKS = 3  # runs that gain nothing, before it gives up
STALLED = 0.5  # of the residual; a run that leaves more may have broken down
SLACK = 10  # of the tolerance, for rows that are scaled alike


class Settings(NamedTuple):
    method: str
    tolerance: float
    max_iterations: int
    restart: int


class Outcome(NamedTuple):
    x: Node  # the best that was found
    reached: Node  # its relative residual
    steps: Node


def iterate(
    device: Device,
    settings: Settings,
    operator: Operator,
    b: Node,
    guess: Node | None = None,
    row_sizes: Node | None = None,
) -> Outcome:
    """For one vector b. With `row_sizes` the residual must also be small once the rows are scaled
    alike, so that a few heavy ones can't hide the others."""
    scale = norms(b, Node.sum, lambda x: x)
    b, weights = b.map("over", scale), literal(1, scale.dtype)
    if row_sizes:
        scaled = norms(b / row_sizes, Node.sum, lambda x: x)
        weights = (1 / row_sizes).map("over", SLACK * scaled).map("maximum", 1)

    def size(r: Node) -> Node:
        return length(r * weights)

    def goes_on(carry: list[Node]) -> Node:
        *_, reached, steps, setbacks, _ = carry
        has_time = steps.map("less", min(settings.max_iterations, UNBOUNDED))
        is_hopeful = has_time.map("and", setbacks.map("less", SETBACKS))
        return reached.map("greater", settings.tolerance).map("and", is_hopeful)

    def run_once(carry: list[Node]) -> list[Node]:
        x, r, reached, steps, setbacks, stalls = carry
        remaining, unit = min(settings.max_iterations, UNBOUNDED) - steps, length(r)
        strength = stalls.map("greater", 0).map("where", unit / b.size**0.5, 0)
        disturbance = (noise(device, b.size, stalls) * strength).cast(b.dtype)
        goal = MARGIN * settings.tolerance
        run = Run(operator, size, weights, goal, remaining, settings.restart, disturbance)
        change, taken = METHODS[settings.method](run, r)
        moved = x + change
        left = b - operator.times(moved)
        gains = size(left).map("less", reached)
        pairs = [(moved, x), (left, r), (size(left), reached)]
        kept = [gains.map("where", *pair) for pair in pairs]
        stalls = size(left).map("less", STALLED * reached).map("where", stalls, stalls + 1)
        return [*kept, steps + taken, gains.map("where", setbacks, setbacks + 1), stalls]

    x = guess.map("over", scale) if guess else zeros(b.shape, b.dtype)
    r, zero = b - operator.times(x) if guess else b, literal(0, INT64)
    start = [x, r, size(r), zero, zero, zero]
    x, _, reached, steps, *_ = while_loop(goes_on, run_once, start, UNBOUNDED)
    return Outcome(x * scale, reached, steps)

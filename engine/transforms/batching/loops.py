"""The batching rule for loops. Members that have stopped keep their carry until all have."""

from collections.abc import Sequence

from argand.engine.ir.node import Node, zeros
from argand.engine.ir.primitives.dense import broadcast
from argand.engine.ir.primitives.extremes import peak_along
from argand.engine.runtime.dtypes import INT64
from argand.engine.transforms.batching.table import Batch, batches, dependents, varies
from argand.engine.transforms.loops import Nodes, Scan, run


@batches(Scan)
def _scan(op: Scan, batch: Batch, node: Node, *args: Node) -> list[Node]:
    given, inputs, plan = op.split(args), op.split(op.body.inputs), op.plan
    flags = op.split(list(map(varies, args, node.args)))
    varying = _varying_carries(op, [False, *flags.carry, *flags.xs, *flags.captured])
    is_ragged = flags.count or (plan.stops and varying[0])
    varying = [is_ragged or flag for flag in varying]
    xs = [x.reshape((plan.length, x.size // max(plan.length, 1))) for x in given.xs]

    def fitted(carry: Nodes) -> list[Node]:
        return [
            batch.widened(new, old, (old.size,)) if flag else new
            for new, old, flag in zip(carry, inputs.carry, varying, strict=True)
        ]

    def step(index: Node, carry: list[Node], x: list[Node]) -> tuple[Nodes, Nodes]:
        results = batch.apply(op.body, [index, *carry, *x, *given.captured])
        return fitted(results[: op.carried]), results[op.carried :]

    if not is_ragged:
        return run(plan, step, given.count, fitted(given.carry), xs)

    # The loop gets a last carry for each member's steps, and if it stops, a first for any's flag.
    first, counts = int(plan.stops), batch.widened(given.count, node.args[0], (1,))

    def extended(carry: Sequence[Node], steps: Node) -> list[Node]:
        return [*(flag.sum() for flag in carry[:first]), *carry, steps]

    def masked_step(index: Node, state: list[Node], x: list[Node]) -> tuple[Nodes, Nodes]:
        *carry, steps = state[first:]
        is_active = index.map("less", counts)
        is_active = is_active.map("and", carry[0]) if plan.stops else is_active
        following, y = step(index, carry, x)
        kept = [
            new if plan.settles else broadcast(is_active, old.shape).map("where", new, old)
            for new, old in zip(following, carry, strict=True)
        ]
        return extended(kept, steps + is_active.cast(INT64)), y

    most = given.count
    if flags.count:
        most = peak_along(batch.backend.device, counts, range(2), "maximum").reshape(())
    start = extended(fitted(given.carry), zeros(counts.shape, INT64))
    shifted = plan._replace(recorded=tuple(first + at for at in plan.recorded))
    results = run(shifted, masked_step, most, start, xs)
    *carry, steps = results[first : len(start)]
    return [*carry, *results[len(start) : -1], steps]


def _varying_carries(op: Scan, flags: list[bool]) -> list[bool]:
    """Given which inputs of the body vary at the first step, which carries ever do."""
    varying = {x for x, flag in zip(op.body.inputs, flags, strict=True) if flag}
    carry = op.split(op.body.inputs).carry
    while True:
        varying = dependents(op.body, varying)
        reached = {x for x, new in zip(carry, op.body.results, strict=False) if new in varying}
        if reached <= varying:
            return [x in varying for x in carry]
        varying |= reached

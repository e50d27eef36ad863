"""Kernels that measure solutions, judge them, and correct those that can still gain."""

import enum
from typing import Any, NamedTuple

from argand.engine.cpu.assembler import DOUBLE, I8, I64, Code, Register, Variable
from argand.engine.cpu.streaming import prefetch
from argand.engine.solvers.checks.lines import Walk
from argand.engine.solvers.checks.moves import Batch
from argand.engine.solvers.packets import Packet, Remainder, bits, magnitude, zeros
from argand.engine.solvers.tiles import Tiles, Values

EPSILON, TINY = 2.0**-53, 2.0**-960
LONG_LINE = 256  # terms that are added one after the other
REFINEMENTS = 10
# A row with nothing on its right may call for exact zeros in x, which refinement only comes near.
# After one step, an element this far below the largest counts as zero there.
NEGLIGIBLE = 1e-10

# The bits of a member's mark: a solution fails its checks, or the matrix may be singular.
POOR, IN_DOUBT = 1, 2

# What is kept of each column of each member from one step to the next.
PREVIOUS, ACTIVE, FLOOR = STATE = range(3)


class Measure(enum.IntEnum):
    """Of each column of each member. The first four are maxima, and the rest sums."""

    ERROR, RESIDUAL, SCALE, LARGEST, SQUARES, TERMS, GIVEN = range(7)


class Limits(NamedTuple):
    """What a solution is judged by, here and in `gpu/cuda/solve.cu`."""

    tolerance: float  # of the backward error as a whole
    entrywise: float
    probe_residual: float
    gain: float  # by which a step must divide the error
    most: float  # that the solution's type can hold
    rounding: float
    epsilon: float = EPSILON
    tiny: float = TINY
    negligible: float = NEGLIGIBLE


def residual_code(
    packet: Packet,
    adjoint: bool,
    is_first: bool,
    is_narrow: bool,
    has_long_lines: bool,
    fetches: bool,
) -> Code:
    """b - A x, and the relative change in the entries of A and b that would make x exact.

    No scaling of rows or columns can flatter that. The probe's residual is measured against the
    probe alone instead, with all that rounding may hide.
    """
    code, entry, row = Code(), packet.entry, packet.row
    tiles, batch, values, probe = Tiles(code), Batch(code, packet), Values(code), code.integer()
    walk = Walk(code, adjoint)
    all_residuals, all_measures, state, all_x, all_b = (code.array(DOUBLE) for _ in range(5))
    zero = zeros(probe, row)

    def subtract(start: Register, first: Register, end: Register) -> Register:
        remainder = Remainder(start, packet.is_complex, adjoint)
        with code.loop(first, end) as term:
            if fetches:
                later = (term + ahead).at_most(last)
                prefetch(value(walk.entry(later)), ahead=0)
                prefetch(x.at(walk.other(later) * row), 8 * row, ahead=0)
            coefficient = value(walk.entry(term))
            unknown = x.at(walk.other(term) * row).load(row)
            remainder.subtract(packet.coefficient(coefficient), unknown)
            size = packet.for_each_column(packet.size(coefficient.load(entry)))
            sizes.set(size.multiply_add(magnitude(unknown), sizes.get()))
            if not is_first:
                weight.set(weight.get() + size)
        return remainder.get()

    def subtract_in_blocks(start: Register, first: Register, end: Register) -> Register:
        left = Variable(start)
        with code.loop(first, end, LONG_LINE) as block:
            part = subtract(zero, block, (block + LONG_LINE).at_most(end))
            left.set(left.get() + part)
        return left.get()

    with tiles.each() as tile, code.loop(*tile.slabs) as slab:
        residuals, x, b = (a.at(slab * batch.side * row) for a in (all_residuals, all_x, all_b))
        value = values.of(slab // batch.blocks)
        is_probe = _columns(batch, packet, slab).equals(probe.splat(row))
        hidden, counted = is_probe.choose(zero.like(EPSILON), 0.0), is_probe.choose(zero, 1.0)
        tiny = counted * TINY  # the probe of a row of zeros gives NaN
        measures = [Variable(zero) for _ in Measure]
        with code.loop(*tile.rows) as number:
            own = walk.line(number)
            at = own * row
            ahead, last = walk.ahead(number, batch.side)
            weight, sizes = Variable(zero), Variable(zero)
            line = b.at(at).load(row), *walk.terms(own)
            left = subtract_in_blocks(*line) if has_long_lines else subtract(*line)
            total, right = packet.both_parts(sizes.get()), packet.size(line[0])
            residuals.at(at).store(left)  # which may be b
            scale = total.multiply_add(counted, right + tiny)
            if not is_first:
                floor = state.at((slab * len(STATE) + FLOOR) * row).load(row)
                scale += right.equals(0.0).choose(weight.get() * floor * counted, 0.0)
            residual = total.multiply_add(hidden, magnitude(left))
            error = residual / scale
            element = magnitude(x.at(at).load(row))
            found = error, residual, scale, element, error * error, total, right
            for kind in range(len(Measure) if is_narrow else Measure.TERMS):
                measures[kind].set(_combined(kind, measures[kind].get(), found[kind]))
        start = (slab * tiles.pieces + tile.piece) * len(Measure)
        for kind, measure in enumerate(measures):
            all_measures.at((start + kind) * row).store(measure.get())
    return code


def judge_code(packet: Packet) -> Code:
    """Says whether to refine again, and if not, which members have failed.

    Each column of each member is refined for as long as that helps it, whatever its neighbours do.
    """
    code, row = Code(), packet.row
    batch = Batch(code, packet)
    pieces, probe, is_first = (code.integer() for _ in range(3))
    all_limits = code.array(DOUBLE)
    all_state, steps, again = code.array(DOUBLE), code.array(I64), code.array(I8)
    failed, any_failed, all_measures = code.array(I8), code.array(I8), code.array(DOUBLE)
    limits: Any = Limits._make(
        all_limits.at(at).load().splat(row) for at in range(len(Limits._fields))
    )
    step = is_first.equals(0).choose(steps.load() + 1, 0)
    steps.store(step)
    again.store(code.constant(I8, 0))
    with code.loop(0, batch.groups * batch.blocks) as slab:
        measures = [Variable(zeros(slab, row)) for _ in Measure]
        with code.loop(slab * pieces, (slab + 1) * pieces) as piece:
            for kind, measure in enumerate(measures):
                found = all_measures.at((piece * len(Measure) + kind) * row).load(row)
                measure.set(_combined(kind, measure.get(), found))
        worst, residual, scale, largest, squares, total, given = (
            measure.get() for measure in measures
        )
        state = [all_state.at((slab * len(STATE) + kind) * row) for kind in STATE]
        is_probe = _columns(batch, packet, slab).equals(probe.splat(row))
        norm = code.call(f"llvm.sqrt.{worst.type.mangled}", worst.type, packet.both_parts(squares))
        backward = packet.both_parts(
            (residual / scale / limits.tolerance).at_least(worst / limits.entrywise)
        )
        backward += norm * 0.0  # maxima lose NaN, which the norm keeps
        error = is_probe.choose(norm / limits.probe_residual, backward)
        gains = state[ACTIVE].load(row).differs(0.0) & (
            error * limits.gain < state[PREVIOUS].load(row)
        )
        may_gain = step.equals(0).choose(error < float("inf"), gains)
        active = (error > 1.0) & may_gain & (step < REFINEMENTS).splat(row)
        state[PREVIOUS].store(error)
        state[ACTIVE].store(active.choose(error, 0.0))
        floor = step.differs(0).choose(state[FLOOR].load(row), 0.0)
        state[FLOOR].store(active.choose(packet.both_parts(largest) * limits.negligible, floor))
        with code.when(bits(active).differs(0)):
            again.store(code.constant(I8, 1))
        is_sound = (error <= 1.0) & (largest <= limits.most)
        is_poor = bits(~active & ~is_probe & ~is_sound)
        is_doubtful = is_probe.choose(~(error <= 1.0), total * limits.rounding > given)
        has_failed = is_poor | bits(~active & is_doubtful)
        with code.when(has_failed.differs(0)), code.loop(0, slab.like(row)) as lane:
            member = batch.first_member(slab // batch.blocks) + lane % packet.entry // packet.parts
            with code.when(((has_failed >> lane) & 1).differs(0)):
                mark = ((is_poor >> lane) & 1).differs(0).choose(code.constant(I8, POOR), IN_DOUBT)
                failed.at(member).store(failed.at(member).load() | mark)
                any_failed.store(code.constant(I8, 1))
    return code


def correct_code(packet: Packet) -> Code:
    code, row = Code(), packet.row
    tiles, side = Tiles(code), code.integer()
    all_x, all_changes, state = (code.array(DOUBLE) for _ in range(3))
    with tiles.each() as tile, code.loop(*tile.slabs) as slab:
        active = state.at((slab * len(STATE) + ACTIVE) * row).load(row).differs(0.0)
        with code.loop(*tile.rows) as line:
            x, change = (array.at((slab * side + line) * row) for array in (all_x, all_changes))
            x.store(active.choose(x.load(row) + change.load(row), x.load(row)))
    return code


def _combined(kind: int, a: Register, b: Register) -> Register:
    return a.at_least(b) if kind <= Measure.LARGEST else a + b


def _columns(batch: Batch, packet: Packet, slab: Register) -> Register:
    """The column that each lane of a slab belongs to."""
    first = batch.first_column(slab % batch.blocks).splat(packet.row)
    return first + slab.code.constant(first.type, [n // packet.entry for n in range(packet.row)])

"""Direct solves of very sparse matrices, with members across threads, on the CPU's own schedule.

Sums that don't wait for each other make a stage, which a block's threads share between barriers.
"""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.gpu import judging
from argand.engine.gpu.compiler import THREADS, from_file
from argand.engine.gpu.device import GpuDevice
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import COMPLEX128, FLOAT64, INT32, Array, HostArray
from argand.engine.solvers.analysis.structure import integers
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.lanes.elimination import list_sums
from argand.engine.solvers.lanes.schedule import Schedule, stages_of
from argand.engine.solvers.sums import sorted_by, sums_of

ENOUGH_BLOCKS, WIDEST = 256, 8  # members share a block only once there are enough to fill a card
STAGES_FOR_EACH_MEMBER, TERMS_FOR_EACH_MEMBER = 2000, 1 << 20  # with more, a block is too slow
STAGE_WORK = 1 << 20  # as a Call counts it


class Lists(NamedTuple):
    """As a kernel takes them."""

    stages: int
    arrays: list[Array]


def suits(schedule: Schedule, members: int) -> bool:
    if schedule.terms > TERMS_FOR_EACH_MEMBER * members:
        return False
    return bool(_stage_count(schedule) <= STAGES_FOR_EACH_MEMBER * members)


class GpuBatch:
    """As solvers.lanes.batch.Batch. Its factors are always kept, so adjoints share them."""

    def __init__(
        self, device: GpuDevice, schedule: Schedule, is_complex: bool, members: int
    ) -> None:
        self._device, self._schedule, self._members = device, schedule, members
        self._dtype = COMPLEX128 if is_complex else FLOAT64
        self._width = min(WIDEST, 1 << max(members // ENOUGH_BLOCKS, 1).bit_length() - 1)
        self._groups = -(-members // self._width)
        self.kept = self._groups * self._width * 2 * schedule.pairs * (1 + is_complex)
        stages, terms = _stage_count(schedule), 4 * schedule.terms * members
        self.work: int = stages * STAGE_WORK + 8 * self.kept + terms * self._dtype.itemsize

    def factor(self, kept: Buffer, values: Buffer) -> Instructions:
        kernel = from_file(self._device, "factor.cu", T=self._dtype)
        stages, lists = _elimination(self._device, self._schedule)
        sizes = self._members, self._width, self._schedule.pairs, stages
        return kernel.bind(self._groups * THREADS, *sizes, *lists, work=self.work)(kept, values)

    def solve(
        self,
        x: Buffer,
        suspects: Buffer,
        b: Buffer,
        values: Buffer,
        kept: Buffer | None,
        demands: Demands,
    ) -> Instructions:
        device, schedule, dtype = self._device, self._schedule, self._dtype
        side, checks = schedule.structure.side, demands.tolerance is not None
        columns, vectors = b.size // (side * self._members), 4 if checks else 2
        kernel = from_file(
            device,
            "solve.cu",
            T=dtype,
            ADJOINT=demands.adjoint and dtype == COMPLEX128,
            CHECKS=checks,
            VECTORS=vectors,
            **judging.SETTINGS,
        )
        stages, lists = _substitution(device, schedule, demands.adjoint)
        rules = judging.arguments(device, schedule.structure, demands, dtype.itemsize // 8)
        blocks = self._groups * (columns + demands.probes)
        scratch = Buffer(blocks * vectors * side * self._width, dtype)
        sizes = side, self._members, self._width, schedule.pairs, columns
        settings = *sizes, demands.probes, demands.is_narrow, stages, *lists, *rules
        work = stages * STAGE_WORK + 8 * self.kept * (columns + demands.probes) + scratch.nbytes
        launch = kernel.bind(blocks * THREADS, *settings, work=work)
        return launch(scratch, x, suspects, b, values, kept)


def _heights(schedule: Schedule) -> HostArray:
    """Of the pivots in the tree."""
    side = schedule.structure.side
    return stages_of(schedule.parent, integers(side, 0), integers(side, -1)) // 2


def _stage_count(schedule: Schedule) -> int:
    return 2 * int(_heights(schedule).max() + 1)


@plan
def _elimination(device: Device, schedule: Schedule) -> Lists:
    """Each height has a stage for its pivots, and then one for the rest."""
    _, pairs, _, pivots, ends, terms = list_sums(schedule, _heights(schedule), 1)
    couplings = np.arange(pairs.size, schedule.pairs)
    pairs, pivots = np.append(pairs, couplings), np.pad(pivots, (0, couplings.size))
    starts = np.flatnonzero(np.diff(pairs == pivots, prepend=False, append=pairs[-1] != pivots[-1]))
    lists = (
        starts,
        pairs,
        np.pad(ends, (0, couplings.size), "edge"),
        terms,
        schedule.sources,
        pivots,
    )
    return Lists(starts.size - 1, _uploaded(device, *lists))


@plan
def _substitution(device: Device, schedule: Schedule, adjoint: bool) -> Lists:
    """Each pivot i has a forward step i, and a backward step side + i."""
    steps, needed, halves, stages = _dependencies(schedule, adjoint)
    given, unknowns = (schedule.cols, schedule.rows) if adjoint else (schedule.rows, schedule.cols)
    rows, absent = np.tile(unknowns, 2), np.full(unknowns.size, -1)
    diagonal = 2 * schedule.starts[: unknowns.size]
    pivots = [diagonal, absent] if adjoint else [absent, diagonal]
    table = np.stack([rows, np.concatenate([given, absent]), np.concatenate(pivots)], axis=1)
    sums = sums_of(stages, steps, halves, rows[needed])
    starts = np.searchsorted(stages[sums.lines], np.arange(stages.max() + 2))
    lists = starts, table[sums.lines], sums.ends, sums.terms
    return Lists(starts.size - 1, _uploaded(device, *lists))


def _dependencies(schedule: Schedule, adjoint: bool) -> tuple[HostArray, ...]:
    """Term t takes half `halves[t]` of the factors times the result of step `needed[t]` from step
    `steps[t]`. Each step's stage is after those of all that it needs."""
    side, rows, columns = schedule.structure.side, schedule.below, schedule.columns
    below, couplings = np.flatnonzero(rows > columns), np.flatnonzero(columns >= side)
    later, earlier = (rows[couplings], columns[couplings] - side)[:: -1 if adjoint else 1]
    steps = np.concatenate([rows[below], side + columns[below], later])
    needed = np.concatenate([columns[below], side + rows[below], side + earlier])
    halves = np.concatenate([2 * below + adjoint, 2 * below + (not adjoint), 2 * couplings + 1])

    # One block after another is an order that works. Steps are then taken as early as they can be.
    pivots = np.arange(side, dtype=INT32)
    in_turn = np.concatenate([pivots, 2 * side - 1 - pivots])
    blocks = side - 1 - schedule.blocks if adjoint else schedule.blocks
    sequence = in_turn.take(sorted_by(np.tile(blocks, 2).take(in_turn), side)[0])
    stages = integers(2 * side, 0)
    _earliest(side, sequence, *sorted_by(needed, 2 * side), steps, stages)
    return steps, needed, halves, stages


@routine
def _earliest(
    side: int,
    sequence: HostArray,
    by_need: HostArray,
    starts: HostArray,
    steps: HostArray,
    stages: HostArray,
) -> None:
    for number in range(2 * side):
        done = sequence[number]
        if done >= side:
            stages[done] = max(stages[done], stages[done - side] + 1)
        for at in range(starts[done], starts[done + 1]):
            stages[steps[by_need[at]]] = max(stages[steps[by_need[at]]], stages[done] + 1)


def _uploaded(device: Device, *lists: HostArray) -> list[Array]:
    device.budget.require(sum(x.size for x in lists) * INT32.itemsize, "planning the factors")
    return [device.upload(x.astype(INT32, copy=False).ravel()) for x in lists]

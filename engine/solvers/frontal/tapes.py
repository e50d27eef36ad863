"""The instructions that factor by fronts and solve with the factors."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from argand.engine.cpu.tape import WORK_AT_ONCE, CpuTape, threads_for
from argand.engine.ir.instructions import Buffer, Call, Instructions
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT32, INT64, DType
from argand.engine.solvers.checks.trial import refined
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.frontal import elimination, schedule, substitution
from argand.engine.solvers.frontal.assembly import Matrix, Updates
from argand.engine.solvers.frontal.lines import Kind
from argand.engine.solvers.frontal.planning import Plan
from argand.engine.solvers.frontal.substitution import Columns, Planes, Width
from argand.engine.solvers.packets import Packet

WORK_PER_CYCLE = 3  # so that calls are cut every 30 to 50 ms


@plan
def factoring_tape(
    device: Device, plan: Plan, kind: Kind, is_scaled: bool, perturbs: bool
) -> CpuTape:
    """It is given a flag for perturbed pivots, the values, the factors and any scales."""
    structure, tasks = plan.structure, plan.factoring.tasks
    before, dtype = (WORK_PER_CYCLE * kind.triangles * plan.cycles).astype(INT64), kind.dtype
    threads = threads_for(tasks, int(before[-1]))
    own = elimination.OWN_LINES * kind.height + kind.triangles * plan.homes.private
    passing = _parts((threads * own, kind.triangles * plan.homes.shared), dtype)[1]
    double = np.promote_types(dtype, FLOAT64)
    factors, (triangles, inverses) = _parts(plan.sizes(kind), dtype)
    values, scales = (Buffer(size, double) for size in (structure.nnz, structure.side))
    is_perturbed, done = Buffer(1, BOOL), Buffer(tasks, INT32)
    scaling = scales if is_scaled else values, int(is_scaled), float(perturbs)
    matrix = Matrix._make((plan.entries, structure.offsets, values, *scaling))
    out = elimination.Storage._make((triangles, plan.triangle, inverses, is_perturbed))
    updates = Updates._make((plan.homes.places, *passing))
    # Tasks differ too much for the tape's own cuts, by their number, to meet a deadline.
    cuts = np.searchsorted(before, np.arange(0, before[-1], threads * WORK_AT_ONCE))
    calls = [_clear(done)]
    for first, end in itertools.pairwise(sorted({*cuts.tolist(), tasks})):
        args = kind, plan.fronts, plan.factoring.words, done, first, matrix, out, updates, own
        calls.append(elimination.factor.call(end - first, int(before[end] - before[first]), *args))
    return CpuTape(calls, [is_perturbed, values, factors, *([scales] if is_scaled else [])])


class Solving(NamedTuple):
    """The Method of factors by fronts."""

    plan: Plan
    kind: Kind
    is_scaled: bool
    is_rough: bool

    def held(self, dtype: DType) -> list[Buffer]:
        factors = Buffer(sum(self.plan.sizes(self.kind)), self.kind.dtype)
        return [factors, Buffer(self.plan.structure.side, dtype)] if self.is_scaled else [factors]

    def solve(
        self,
        x: Buffer,
        marks: Buffer,
        b: Buffer,
        values: Buffer,
        held: Sequence[Buffer],
        demands: Demands,
    ) -> Instructions:
        planes = functools.cache(self._planes)  # each step of refinement has the same

        def substitute(packet: Packet, x: Buffer, b: Buffer) -> Instructions:
            x, b = x.view(values.dtype), b.view(values.dtype)
            return self._substitute(x, b, held, planes(packet.columns), demands.adjoint)

        return refined(self.plan.structure, x, marks, b, values, demands, substitute, self.is_rough)

    def _planes(self, width: int) -> Planes:
        """`width` is a power of 2."""
        columns = min(self.kind.height, width)
        size, number = int(self.plan.routes.borders[-1]) * columns, width // columns
        return Planes._make((Buffer(size * number, self.kind.dtype), size, number, Width(columns)))

    def _substitute(
        self, x: Buffer, b: Buffer, held: Sequence[Buffer], planes: Planes, adjoint: bool
    ) -> Instructions:
        """x may be b."""
        (plan, kind, is_scaled, _), (factors, *scales) = self, held
        fronts, routes = plan.fronts, plan.routes
        inverses = factors.part(*plan.sizes(kind))
        both = [factors.part(at * plan.triangle, plan.triangle) for at in (0, kind.triangles - 1)]
        first, second = both if adjoint else both[::-1]
        sources, targets = (fronts.cols, fronts.rows) if adjoint else (fronts.rows, fronts.cols)
        rising, falling = plan.forward.tasks, plan.backward.tasks
        flags, (risen, fallen) = _parts((rising, falling), INT32)
        work = plan.triangle * kind.dtype.itemsize * planes.number

        def side(array: Buffer, rows: object, takes_scales: bool) -> Columns:
            settings = int(is_scaled and takes_scales), int(adjoint or kind.is_hermitian)
            return Columns._make((array, rows, scales[0] if scales else array, *settings))

        up = plan.forward.words, risen, first, side(b, sources, not adjoint)
        down = plan.backward.words, fallen, second, inverses, side(x, targets, adjoint)
        return [
            _clear(flags),
            substitution.forward.call(rising, work, kind, fronts, routes, *up, planes),
            substitution.backward.call(falling, work, kind, fronts, routes, *down, planes),
        ]


def _parts(sizes: tuple[int, ...], dtype: DType) -> tuple[Buffer, list[Buffer]]:
    whole = Buffer(sum(sizes), dtype)
    return whole, [whole.part(sum(sizes[:at]), size) for at, size in enumerate(sizes)]


def _clear(flags: Buffer) -> Call:
    return schedule.reset.call(1, 0, flags, flags.size)

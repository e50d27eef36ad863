"""Everything about a factorisation by fronts that follows from the pattern, down to its tapes."""

import itertools
from collections.abc import Sequence

import numpy as np

from argand.engine.cpu.tape import WORK_AT_ONCE, CpuTape, threads_for
from argand.engine.ir.instructions import Buffer, Call, Instructions
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT32, INT64, DType
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.steps import analyse
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.analysis.supernodes import Machine, supernodes
from argand.engine.solvers.frontal import elimination, memory, schedule, substitution
from argand.engine.solvers.frontal.assembly import Matrix, Updates
from argand.engine.solvers.frontal.fronts import lay_out
from argand.engine.solvers.frontal.lines import GROUP, Kind
from argand.engine.solvers.frontal.routes import routes_of
from argand.engine.solvers.frontal.substitution import Columns, Planes, Width

PURPOSE = "planning the factors"
PLANNING_BYTES = 40  # of scratch, for each entry and each row
WORK_PER_CYCLE = 2  # on the low side, so that calls are cut every 50 ms or so


class Plan:
    """`pivots` has the bytes of any further arguments for the analysis."""

    def __init__(
        self, device: Device, structure: Structure, pivots: tuple[bytes, ...], machine: Machine
    ) -> None:
        analysis = analyse(structure, *(np.frombuffer(x, INT32) for x in pivots))
        scratch, height = PLANNING_BYTES * (structure.nnz + structure.side), machine.height
        device.budget.require(scratch, PURPOSE)
        nodes = supernodes(analysis, machine)
        device.budget.require(scratch + 4 * int(nodes.below.sum(dtype=INT64)), PURPOSE)
        # Tiles are listed one by one, which factors that could never fit must not wait for.
        device.budget.require(analysis.entries * 64 // height, "factoring the matrix")
        units, unit_of = schedule.units_of(nodes, height)
        is_whole = np.array([not unit.pivots for unit in units])[unit_of]
        self.fronts, self.entries = lay_out(structure, analysis, nodes, is_whole, height)
        self.routes = routes_of(self.fronts, unit_of, height)
        aside.check()
        factoring = schedule.stages_of(units, schedule.factoring)
        self.homes = memory.house(self.fronts, units, unit_of, factoring, height)
        forward = schedule.stages_of(units, schedule.forward)
        backward = schedule.stages_of(units, schedule.backward, descending=True)
        tables = [schedule.table_of(units, stages) for stages in (factoring, forward, backward)]
        self.factoring, self.forward, self.backward = tables
        cycles = schedule.cycles_of(units, self.factoring)
        self.structure, self.cycles = structure, np.append(0, cycles.cumsum())  # before each task
        self.triangle = int(self.fronts.panels[-1])
        self.parts = (self.fronts, self.entries, self.routes, self.homes, self.cycles, tables)

    def sizes(self, kind: Kind) -> tuple[int, int]:
        """Of the triangles and the pivots' inverses, which are held in one array.

        A group of columns may be read, though never written, past the end of the last panel.
        """
        return kind.triangles * self.triangle, self.structure.side + len(GROUP) * kind.height


plan_for = plan(Plan)


@plan
def factoring_tape(
    device: Device, plan: Plan, kind: Kind, is_scaled: bool, perturbs: bool
) -> tuple[CpuTape, int]:
    """It is given the factors, scratch of the size returned, a flag, the values and the scales."""
    structure, tasks = plan.structure, plan.factoring.size // schedule.FIELDS
    before, dtype = (WORK_PER_CYCLE * kind.triangles * plan.cycles).astype(INT64), kind.dtype
    threads = threads_for(tasks, int(before[-1]))
    own = elimination.OWN_LINES * kind.height + kind.triangles * plan.homes.private
    scratch, passing = _parts((threads * own, kind.triangles * plan.homes.shared), dtype)
    factors, (triangles, inverses) = _parts(plan.sizes(kind), dtype)
    values, scales = (_doubles(size, kind) for size in (structure.nnz, structure.side))
    is_perturbed, done = Buffer(1, BOOL), Buffer(tasks, INT32)
    scaling = scales, int(is_scaled), float(perturbs)
    matrix = Matrix._make((plan.entries, structure.offsets, values, structure.nnz, *scaling))
    out = elimination.Storage._make((triangles, plan.triangle, inverses, is_perturbed))
    updates = Updates._make((plan.homes.places, *passing))
    # Tasks differ too much for the tape's own cuts, by their number, to meet a deadline.
    cuts = np.searchsorted(before, np.arange(0, before[-1], threads * WORK_AT_ONCE))
    calls = [_clear(done)]
    for first, end in itertools.pairwise(sorted({*cuts.tolist(), tasks})):
        args = kind, plan.fronts, plan.factoring, done, first, matrix, out, updates, own
        calls.append(elimination.factor.call(end - first, int(before[end] - before[first]), *args))
    return CpuTape(calls, [factors, scratch, is_perturbed, values, scales]), scratch.size


def substituting(
    plan: Plan, kind: Kind, x: Buffer, b: Buffer, held: Sequence[Buffer], width: int, adjoint: bool
) -> Instructions:
    """`held` has the factors and any scales. x may be b."""
    fronts, routes, (factors, *scales) = plan.fronts, plan.routes, held
    in_all, sides = plan.sizes(kind)
    both = [factors.part(at, plan.triangle) for at in (0, in_all - plan.triangle)]
    first, second = both if adjoint else both[::-1]
    sources, targets = (fronts.cols, fronts.rows) if adjoint else (fronts.rows, fronts.cols)
    columns = min(kind.height, 1 << (width - 1).bit_length())
    size, number = int(routes.borders[-1]) * columns, -(-width // columns)
    planes = Planes._make((Buffer(size * number, kind.dtype), size, number, Width(columns)))
    rising, falling = (table.size // schedule.FIELDS for table in (plan.forward, plan.backward))
    flags, (risen, fallen) = _parts((rising, falling), INT32)
    work = plan.triangle * kind.dtype.itemsize * number

    def side(array: Buffer, rows: object, takes_scales: bool) -> Columns:
        typed = array
        settings = int(bool(scales) and takes_scales), int(adjoint or kind.is_hermitian)
        return Columns._make((typed, width, rows, scales[0] if scales else typed, *settings))

    up = plan.forward, risen, first, side(b, sources, not adjoint)
    down = plan.backward, fallen, second, factors.part(in_all, sides), side(x, targets, adjoint)
    return [
        _clear(flags),
        substitution.forward.call(rising, work, kind, fronts, routes, *up, planes),
        substitution.backward.call(falling, work, kind, fronts, routes, *down, planes),
    ]


@plan
def solving_tape(
    device: Device, plan: Plan, kind: Kind, is_scaled: bool, width: int, adjoint: bool
) -> CpuTape:
    """It is given b, the factors and any scales, and gives x."""
    x, b, scales = (_doubles(plan.structure.side * columns, kind) for columns in (width, width, 1))
    factors = Buffer(sum(plan.sizes(kind)), kind.dtype)
    held = [factors, scales] if is_scaled else [factors]
    return CpuTape(substituting(plan, kind, x, b, held, width, adjoint), [b, *held], [x])


def _parts(sizes: tuple[int, ...], dtype: DType) -> tuple[Buffer, list[Buffer]]:
    whole = Buffer(sum(sizes), dtype)
    return whole, [whole.part(sum(sizes[:at]), size) for at, size in enumerate(sizes)]


def _doubles(size: int, kind: Kind) -> Buffer:
    return Buffer(size, np.promote_types(kind.dtype, FLOAT64))


def _clear(flags: Buffer) -> Call:
    return schedule.reset.call(1, 0, flags, flags.size)

"""Everything about a factorisation by fronts that follows from the pattern."""

import numpy as np

from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import INT32, INT64
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.steps import analyse
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.analysis.supernodes import Machine, supernodes
from argand.engine.solvers.frontal import memory, placing, schedule
from argand.engine.solvers.frontal.lines import GROUP, Kind
from argand.engine.solvers.frontal.routes import routes_of

PURPOSE = "planning the factors"
PLANNING_BYTES = 40  # of scratch, for each entry and each row


class Plan:
    """`pivots` has the bytes of any further arguments for the analysis."""

    def __init__(
        self,
        device: Device,
        structure: Structure,
        pivots: tuple[bytes, ...],
        machine: Machine,
        triangles: int,
    ) -> None:
        analysis = analyse(structure, *(np.frombuffer(x, INT32) for x in pivots))
        scratch, height = PLANNING_BYTES * (structure.nnz + structure.side), machine.height
        device.budget.require(scratch, PURPOSE)
        nodes = supernodes(analysis, machine)
        device.budget.require(scratch + 8 * int(nodes.below.sum(dtype=INT64)), PURPOSE)
        # Tiles are listed one by one, which factors that could never fit must not wait for.
        device.budget.require(analysis.entries * 64 // height, "factoring the matrix")
        units, unit_of = schedule.units_of(nodes, height)
        is_whole = np.array([not unit.pivots for unit in units])[unit_of]
        self.fronts = placing.fronts_of(analysis, nodes, is_whole, height)
        self.entries = placing.place(structure, self.fronts, triangles, height)
        self.routes = routes_of(self.fronts, unit_of, height)
        aside.check()
        factoring = schedule.stages_of(units, schedule.factoring)
        self.homes = memory.house(self.fronts, units, unit_of, factoring, height)
        forward = schedule.stages_of(units, schedule.forward)
        backward = schedule.stages_of(units, schedule.backward)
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

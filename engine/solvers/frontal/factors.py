"""The factors of one matrix by fronts."""

import numpy as np

from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import BOOL, INT32, HostArray
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.analysis.supernodes import Machine
from argand.engine.solvers.frontal.lines import Kind
from argand.engine.solvers.frontal.planning import factoring_tape, plan_for, solving_tape


class FrontalFactors:
    """Of the transpose of the matrix, after its rows are multiplied by any `scales`."""

    def __init__(
        self,
        structure: Structure,
        pivots: tuple[HostArray, ...],
        kind: Kind,
        values: HostArray,
        scales: HostArray | None,
        checkpoint: Checkpoint,
        perturbs: bool = True,
    ) -> None:
        """`pivots` are any further arguments for the analysis."""
        key = tuple(x.astype(INT32).tobytes() for x in pivots)
        machine = Machine(kind.height, 2.0 if kind.is_complex else 1.0)
        self.plan = plan = plan_for(HOST, structure, key, machine)
        self.kind, self._is_scaled = kind, scales is not None
        self._scales = np.empty(0, values.dtype) if scales is None else scales
        tape, passing = factoring_tape(HOST, plan, kind, self._is_scaled, perturbs)
        sizes, is_perturbed = plan.sizes(kind), np.zeros(1, BOOL)
        nbytes = (sum(sizes) + passing) * kind.dtype.itemsize
        with HOST.budget.reserving(nbytes, "factoring the matrix"):
            self._all, scratch = (HOST.empty(size, kind.dtype) for size in (sum(sizes), passing))
            tape.run([self._all, scratch, is_perturbed, values, self._scales], checkpoint)
        self.triangles = self._all, self._all[sizes[0] - plan.triangle :]
        self.inverses = self._all[sizes[0] :][: structure.side]
        self.rough = kind.is_single or bool(is_perturbed[0])
        self.nbytes: int = self._all.nbytes + self._scales.nbytes

    @property
    def diagonal(self) -> HostArray:
        return 1 / self.inverses

    def solve(self, b: HostArray, adjoint: bool, checkpoint: Checkpoint) -> HostArray:
        """A⁻¹ b, or A⁻ᴴ b."""
        tape = solving_tape(HOST, self.plan, self.kind, self._is_scaled, b.shape[1], adjoint)
        held = [self._all, self._scales] if self._is_scaled else [self._all]
        x: HostArray = tape.run([b.ravel(), *held], checkpoint)[0]
        return x.reshape(b.shape)

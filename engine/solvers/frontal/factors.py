"""The factors of one matrix by fronts."""

import numpy as np

from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import BOOL, INT32, HostArray
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.analysis.supernodes import Machine
from argand.engine.solvers.checks.trial import marks_of
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.frontal.lines import Kind
from argand.engine.solvers.frontal.planning import plan_for
from argand.engine.solvers.frontal.tapes import Solving, factoring_tape
from argand.engine.solvers.matrix import NativeFactors


class FrontalFactors(NativeFactors):
    """Of the transpose of the matrix, after its rows are multiplied by any `scales`."""

    method: Solving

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
        """`pivots` are any further arguments for the analysis.

        Only factors that aren't perturbed can be inverted.
        """
        key = tuple(x.astype(INT32).tobytes() for x in pivots)
        machine = Machine(kind.height, 2.0 if kind.is_complex else 1.0)
        self.plan = plan_for(HOST, structure, key, machine, kind.triangles if perturbs else 2)
        self.kind, self._values, is_scaled = kind, values, scales is not None
        tape = factoring_tape(HOST, self.plan, kind, is_scaled, perturbs)
        size, is_perturbed = sum(self.plan.sizes(kind)), np.zeros(1, BOOL)
        nbytes = size * kind.dtype.itemsize
        with HOST.budget.reserving(nbytes + tape.peak, "factoring the matrix") as claim:
            claim.release(down_to=nbytes)  # the tape claims its own
            arrays = HOST.empty(size, kind.dtype), *([] if scales is None else [scales])
            tape.run([is_perturbed, values, *arrays], checkpoint)
        is_rough = kind.is_single or bool(is_perturbed[0])
        super().__init__(Solving(self.plan, kind, is_scaled, is_rough), arrays, is_rough)

    @property
    def triangles(self) -> tuple[HostArray, HostArray]:
        return self.arrays[0], self.arrays[0][(self.kind.triangles - 1) * self.plan.triangle :]

    @property
    def inverses(self) -> HostArray:
        """Of the pivots."""
        return self.arrays[0][self.plan.sizes(self.kind)[0] :][: self.plan.structure.side]

    @property
    def diagonal(self) -> HostArray:
        return 1 / self.inverses

    def solve(self, b: HostArray, adjoint: bool, checkpoint: Checkpoint) -> HostArray:
        """A⁻¹ b, or A⁻ᴴ b, unchecked."""
        x = np.empty(b.shape, b.dtype)
        demands = Demands(adjoint, tolerance=None, regular=False)
        marks_of(self.method, self.arrays, self._values, x, b, demands, checkpoint)
        return x

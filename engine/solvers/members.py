"""Solves the members of a batch from Python: those with much fill, and those that lanes failed."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from argand.engine.errors import SolveError
from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import DType, HostArray, is_complex
from argand.engine.solvers import choice
from argand.engine.solvers.attempts import on_host
from argand.engine.solvers.checks.residuals import IN_DOUBT
from argand.engine.solvers.checks.trial import marks_of
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.kept import Kept
from argand.engine.solvers.ladder import Ladder
from argand.engine.solvers.lanes.batch import Batch
from argand.engine.solvers.lanes.schedule import Schedule
from argand.engine.solvers.matrix import Matrix, NativeFactors
from argand.engine.solvers.reuse import Lease
from argand.engine.solvers.singularity import BY_VALUES, Finding, examine, plain_fault
from argand.engine.solvers.system import System

FactorsOf: TypeAlias = Callable[[HostArray, Checkpoint], NativeFactors]  # one member's values

WORTH_SHARING = 8  # members. Fewer are factored on their own sooner than other pivots are planned
WORTH_ANOTHER = 1 / 8  # the share of members that new pivots must suit for yet others to be tried


class Members(NamedTuple):
    """The arrays of one solve, on the host. The last axis of each is that of the members."""

    system: System
    demands: Demands
    raises: bool
    x: HostArray  # (rows, columns, members), like b
    failed: HostArray  # (matrices along the diagonal, members)
    b: HostArray
    checkpoint: Checkpoint

    def left_by(self, marks: HostArray, values: HostArray, factors_of: FactorsOf) -> list[int]:
        """Of the members that a tape has marked, those that need factors of their own."""
        left = self._settle(np.arange(marks.size), marks, values, factors_of)
        if len(left) < WORTH_SHARING:
            return left
        left = [member for member in left if not self._is_plain(values, member)]
        while (count := len(left)) >= WORTH_SHARING:
            left = self._try_other_pivots(values, left)
            if len(left) > (1 - WORTH_ANOTHER) * count:
                break
        return left

    def _settle(
        self, members: HostArray, marks: HostArray, values: HostArray, factors_of: FactorsOf
    ) -> list[int]:
        """Where the solution is sound, the same pivots can tell if the matrix is singular."""
        left, [marked] = [], marks.nonzero()
        for member, mark in zip(members[marked].tolist(), marks[marked].tolist(), strict=True):
            finding = Finding.UNSTABLE
            if mark == IN_DOUBT:
                matrix = self._matrix(values, member)
                factors = factors_of(matrix.values, self.checkpoint)
                finding = examine(matrix, factors, self.demands.rounding, self.checkpoint)
            if finding is Finding.SINGULAR and self.system.batch == 1:
                self._fail(self.x[..., member], 0, member, BY_VALUES)
            elif finding is not Finding.REGULAR:
                left.append(member)
        return left

    def _is_plain(self, values: HostArray, member: int) -> bool:
        """Whether it takes no factors to deal with it, in which case that is done."""
        self.checkpoint()
        if self._is_unasked(self.x[..., member], self.b[..., member]):
            return True
        if not self.demands.regular or self.system.batch > 1:
            return False
        if fault := plain_fault(self._matrix(values, member)):
            self._fail(self.x[..., member], 0, member, fault)
        return bool(fault)

    def _try_other_pivots(self, values: HostArray, members: list[int]) -> list[int]:
        """Solves in lanes with pivots that suit one of the members. Returns those left."""
        model, count = values[:, members[len(members) // 2]], len(members)
        structure, demands = self.system.structure, self.demands
        if not (np.isfinite(model).all() and (new := choice.by_values(structure, model, count))):
            return members
        nbytes = (values.nbytes + 2 * self.b.nbytes) // values.shape[1] * count
        with HOST.budget.reserving(nbytes, "solving again with other pivots"):
            given, b = values.take(members, 1), self.b.take(members, 2)
            x = np.empty_like(b)
            factors = in_lanes(HOST, new, b.dtype, count).factor(given, self.checkpoint)
            marks = marks_of(factors.method, factors.arrays, given, x, b, demands, self.checkpoint)
            self.x[..., members] = x
        single = in_lanes(HOST, new, b.dtype, 1)
        return self._settle(np.array(members), marks, values, single.factor)

    def _matrix(self, values: HostArray, member: int) -> Matrix:
        return Matrix(self.system.structure, np.ascontiguousarray(values[:, member]))

    def _is_unasked(self, x: HostArray, b: HostArray) -> bool:
        """A gradient of 0 needs no solve, as for a member that has failed before."""
        if is_zero := self.demands.is_known and not b.any():
            x[...] = 0
        return is_zero

    def solve_each(self, members: Iterable[int], lease_of: Callable[[int], Lease[Ladder]]) -> None:
        for member in members:
            self.checkpoint()
            b = np.ascontiguousarray(self.b[..., member])
            if self._is_unasked(self.x[..., member], b):
                continue
            x, lease = np.ascontiguousarray(self.x[..., member]), lease_of(member)
            try:
                fault = lease.held.solve(x, b, self.demands, self.checkpoint)
                lease.recount()
                if fault and self.system.batch == 1:
                    self._fail(x, 0, member, fault)
                elif fault:
                    self._solve_apart(lease.held.values, x, b, member)
            except BaseException:
                lease.release()  # now, since the traceback holds on to it
                raise
            if not np.may_share_memory(x, self.x):
                self.x[..., member] = x

    def _solve_apart(self, values: HostArray, x: HostArray, b: HostArray, member: int) -> None:
        """The matrices along the diagonal, one by one."""
        system = self.system
        for number in range(system.batch):
            self.checkpoint()
            rows = slice(number * system.side, (number + 1) * system.side)
            structure, entries = system.block(number)
            if self._is_unasked(x[rows], b[rows]):
                continue
            ladder = Ladder(Matrix(structure, values[entries]), on_host, self.checkpoint)
            if fault := ladder.solve(x[rows], b[rows], self.demands, self.checkpoint):
                self._fail(x[rows], number, member, fault)

    def _fail(self, x: HostArray, number: int, member: int, fault: str) -> None:
        x[...], self.failed[number, member] = 0, True
        if not self.raises:
            return
        name, side = "the matrix", "the right-hand side"
        if self.demands.is_known:
            side = "the gradient that reaches solve"
        axes = zip((member, number), self.failed.T.shape, strict=True)
        if position := ", ".join(str(at) for at, length in axes if length > 1):
            name = f"matrix {position} of the batch"
            side += f" for {name}"
        raise SolveError(fault.format(matrix=name, side=side))


@plan
def in_lanes(device: Device, schedule: Schedule, dtype: DType, members: int) -> Kept:
    return Kept(Batch(schedule, is_complex(dtype), members))

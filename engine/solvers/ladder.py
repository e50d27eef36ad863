"""Solves with one matrix, by ever safer factors until some pass the checks."""

import itertools
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from argand.engine.ir.instructions import Checkpoint
from argand.engine.ir.tape import unchecked
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers.analysis.matching import pivot_rows
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.checks.residuals import EPSILON, IN_DOUBT, POOR
from argand.engine.solvers.checks.trial import row_error, trial
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.matrix import Factors, Matrix
from argand.engine.solvers.singularity import BY_VALUES, SINGULAR, Finding, examine, plain_fault

Attempts: TypeAlias = Callable[[Matrix, Checkpoint], Iterator[Factors]]

ROUGH_ERROR = 1e-8  # unchecked solutions from rough factors are refined this far


class _Rung:
    """Some factors, or none once they have proved unstable, and what is known from them."""

    def __init__(self, factors: Factors) -> None:
        self.factors: Factors | None = factors
        self.findings: dict[tuple[float, bool], Finding] = {}  # by rounding, and by `regular`


class Ladder:
    """Every solve starts from the first stable factors, so that none depends on an earlier one.

    A fault is a message with a place for the `{matrix}` and for its `{side}`. Threads that race
    here only repeat each other's work.
    """

    def __init__(
        self, matrix: Matrix, attempts: Attempts, checkpoint: Checkpoint, is_last: bool = False
    ) -> None:
        """The last resort for a singular matrix makes do with unstable factors."""
        self._is_last = is_last
        self.matrix, self.values, self._attempts = matrix, matrix.values, attempts
        self._rungs: dict[int, _Rung | None] = {}  # None comes after the last
        self._paused: dict[int, tuple[Iterator[Factors], list[Checkpoint]]] = {}
        self._nearby: Ladder | None = None
        self._fault = plain_fault(matrix)
        self.nbytes: int = self.values.nbytes
        if not self._fault:
            self._rung(0, checkpoint)

    def solve(
        self, x: HostArray, b: HostArray, demands: Demands, checkpoint: Checkpoint
    ) -> str | None:
        """Writes x, or returns the fault."""
        fault = self._fault or self._climb(x, b, demands, checkpoint)
        if fault and fault.startswith(SINGULAR) and not demands.regular:
            return self._solve_nearby(x, b, demands, checkpoint)
        return fault

    def _climb(
        self, x: HostArray, b: HostArray, demands: Demands, checkpoint: Checkpoint
    ) -> str | None:
        is_solved = False
        for number in itertools.count():
            if (rung := self._rung(number, checkpoint)) is None:
                break
            with HOST.budget.reserving(self.nbytes if number else 0, "holding the factors"):
                is_done, fault = self._try(rung, x, b, demands, checkpoint)
            if is_done:
                return fault
            is_solved |= rung.factors is not None
        if is_solved and (error := row_error(self.matrix, x, b, demands.adjoint)) < np.inf:
            if error <= (demands.tolerance or 1) or not demands.regular:
                return None
            return f"{{matrix}} is too close to singular: the residual reached is {error:.1e}"
        return BY_VALUES

    def _try(
        self, rung: _Rung, x: HostArray, b: HostArray, demands: Demands, checkpoint: Checkpoint
    ) -> tuple[bool, str | None]:
        """Whether these factors settle it, and any fault."""
        matrix, factors = self.matrix, rung.factors
        if factors is None:
            return False, None
        if demands.tolerance is None and factors.rough:
            demands = demands._replace(tolerance=ROUGH_ERROR)

        def attempt(x: HostArray, b: HostArray, demands: Demands) -> int:
            return trial(matrix, factors, x, b, demands, checkpoint)

        def finding(rounding: float) -> Finding:
            if self._is_last:
                return Finding.SINGULAR
            if (key := (rounding, demands.regular)) not in rung.findings:
                is_plain = rounding == EPSILON and not demands.probes
                if is_plain and not attempt(x[:, :0], b[:, :0], Demands()):
                    rung.findings[key] = Finding.REGULAR
                else:
                    rung.findings[key] = examine(matrix, factors, rounding, checkpoint, key[1])
            return rung.findings[key]

        is_fit = demands.probes or finding(EPSILON) is not Finding.UNSTABLE
        if not (mark := attempt(x, b, demands) if is_fit else POOR):
            rung.findings.setdefault((EPSILON, demands.regular), Finding.REGULAR)
            return True, None
        if not np.isfinite(b).all():
            return True, "{side} holds NaN or infinity"
        if finding(EPSILON) is Finding.UNSTABLE:
            rung.factors = None
            self._recount()
            return False, None
        if demands.regular and finding(demands.rounding) is not Finding.REGULAR:
            return True, BY_VALUES
        if mark == IN_DOUBT:
            return True, None
        if not factors.rough and not abs(x.view(float)).max() <= demands.largest:
            return True, f"the solution for {{matrix}} overflows {demands.returned}"
        return False, None

    def _rung(self, number: int, checkpoint: Checkpoint) -> _Rung | None:
        if number not in self._rungs:
            # The attempts outlive a run, and so get each run's checkpoint through a list.
            attempts, current = self._paused.pop(number, (None, [checkpoint]))
            current[0] = checkpoint
            if attempts is None:
                every = self._attempts(self.matrix, lambda: current[0]())
                attempts = itertools.islice(every, number, None)
            factors = next(attempts, None)
            current[0], self._paused[number + 1] = unchecked, (attempts, current)
            self._rungs[number] = None if factors is None else _Rung(factors)
            self._recount()
        return self._rungs[number]

    def _solve_nearby(
        self, x: HostArray, b: HostArray, demands: Demands, checkpoint: Checkpoint
    ) -> str | None:
        if self._nearby is None:
            self._nearby = Ladder(_nudged(self.matrix), self._attempts, checkpoint, is_last=True)
        fault = self._nearby._climb(x, b, demands, checkpoint)
        self._recount()
        return fault

    def _recount(self) -> None:
        held = [rung.factors for rung in list(self._rungs.values()) if rung]
        self.nbytes = sum(x.nbytes for x in (self.values, self._nearby, *held) if x is not None)


def _nudged(matrix: Matrix) -> Matrix:
    """With a pivot in each column changed by a few roundings of its row, so that none is 0."""
    A, rows = matrix.as_scipy(), pivot_rows(HOST, matrix.structure).copy()
    cols = np.arange(rows.size)
    rows[rows < 0] = np.setdiff1d(cols, rows)
    sizes = abs(A).max(1).toarray().ravel()
    sizes[sizes == 0] = sizes.max() or 1
    sizes *= EPSILON * np.random.default_rng(0).uniform(8, 16, sizes.size)
    A = A + csr_array((sizes[rows], (rows, cols)), A.shape)
    return Matrix(Structure(A.indptr, A.indices), A.data, matrix.device)

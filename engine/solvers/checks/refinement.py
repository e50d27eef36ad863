"""The instructions that solve, check, and refine until every solution passes or stops gaining."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from argand.engine.cpu.launch import Launcher, compiled
from argand.engine.ir.instructions import Buffer, Instructions, Loop
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT64
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.checks import moves, residuals
from argand.engine.solvers.checks.lines import lines_of
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.tiles import Counter, Located, Round, rounds, tiled

Substitute: TypeAlias = Callable[[Buffer, Buffer], Instructions]  # (x, b), both in slabs

# The probe's residual is about 1 or more for a singular matrix, and less than this once in a
# million times. The first is for real matrices.
PROBE_RESIDUAL = (1e-6, 1e-3)
# If rounding x to its type may change A x by this share of b, the matrix needs a closer look.
ROUNDED_RESIDUAL = 0.02
ENTRYWISE = 100  # times the tolerance, which bounds the backward error as a whole
GAIN = 2.0


class Refinement(NamedTuple):
    """For `members` matrices with `columns` each. A step must divide the error by `gain`."""

    structure: Structure
    round: Round
    members: int
    columns: int
    demands: Demands
    gain: float = GAIN
    is_in_place: bool = False  # whether the substitution may write over its right-hand side
    is_supplied: bool = False  # whether the substitution is a host call that supplies its result

    def solve(
        self,
        x: Buffer,
        suspects: Buffer,
        b: Buffer,
        values: Located,
        counter: Counter,
        substitute: Substitute,
    ) -> Instructions:
        """Solves for one round of members. Marks each that fails, and after them all one more."""
        _, groups, blocks = self.round
        sizes = self.structure.side, self.members, self.columns, groups, blocks
        return rounds(
            -(-(self.columns + self.demands.probes) // (blocks * self.round.packet.columns)),
            lambda at: self._some_columns(
                x, suspects, b, values, (*sizes, counter, at), substitute
            ),
        )

    def _some_columns(
        self,
        x: Buffer,
        suspects: Buffer,
        b: Buffer,
        values: Located,
        batch: tuple[int | Counter, ...],
        substitute: Substitute,
    ) -> Iterator[Instructions]:
        """`batch` has the arguments of a moves.Batch."""
        structure, demands, (packet, groups, blocks) = self.structure, self.demands, self.round
        side, slabs = structure.side, self.round.slabs
        lines = lines_of(HOST, structure, demands.adjoint)
        pieces, probe = lines.pieces, self.columns if demands.probes else -1
        found, left, change = (Buffer(slabs * side * packet.row, FLOAT64) for _ in range(3))
        change = left if self.is_in_place else change
        is_one_slab = (self.members, self.columns, probe) == (packet.members, packet.columns, -1)
        given = b if is_one_slab else left  # then loaded again for each step, to save memory
        found = x if is_one_slab and not self.is_supplied else found
        state = Buffer(slabs * len(residuals.STATE) * packet.row, FLOAT64)
        measures = Buffer(slabs * len(pieces) * len(residuals.Measure) * packet.row, FLOAT64)
        longest = lines.longest
        bounds = np.array(limits_for(demands, packet.is_complex, longest, self.gain))
        steps, again = Buffer(1, INT64), Buffer(1, BOOL)
        vector_bytes, matrix_bytes = 8 * side * packet.row, 8 * structure.nnz * max(packet.row, 4)

        def measure(is_first: bool) -> Iterator[Instructions]:
            variant = demands.adjoint, is_first, demands.is_narrow, longest > residuals.LONG_LINE
            kernel = compiled(residuals.residual_code, packet, *variant, lines.is_scattered)
            launch = tiled(kernel, slabs, pieces, matrix_bytes + 3 * vector_bytes)
            yield launch(*batch, *values, probe, *lines.arrays, left, measures, state, found, given)
            judge = Launcher(compiled(residuals.judge_code, packet), 1, 0)
            marks = suspects.part(0, self.members), suspects.part(self.members, 1)
            settings = (len(pieces) - 1, probe, is_first, bounds)
            yield judge(*batch, *settings, state, steps, again, *marks, measures)

        def load() -> Iterator[Instructions]:
            if given is not b:
                nbytes = blocks * vector_bytes + (matrix_bytes // 2 if demands.probes else 0)
                kernel = compiled(moves.load_code, packet, demands.adjoint, lines.is_scattered)
                launch = tiled(kernel, groups, pieces, nbytes)
                yield launch(*batch, *values, probe, *lines.arrays, given, b)

        yield load()
        yield substitute(found, given)
        if demands.tolerance is not None:
            correct = tiled(
                compiled(residuals.correct_code, packet), slabs, pieces, 2 * vector_bytes
            )
            step = substitute(change, left), correct(side, found, change, state)
            yield measure(True), Loop(again, [step, load(), measure(False)])
        if found is not x:
            store = tiled(compiled(moves.store_code, packet), groups, pieces, blocks * vector_bytes)
            yield store(*batch, x, found)


def limits_for(
    demands: Demands, is_complex: bool, longest_line: int, gain: float = GAIN
) -> residuals.Limits:
    noise = 4 * residuals.EPSILON * longest_line**0.5  # of the residual itself
    whole, entrywise = (max(times * (demands.tolerance or 0), noise) for times in (1, ENTRYWISE))
    probe, rounding = PROBE_RESIDUAL[is_complex], demands.rounding / ROUNDED_RESIDUAL
    return residuals.Limits(whole, entrywise, probe, gain, demands.largest, rounding)

"""The instructions that factor and solve a batch, one round of members at a time."""

import itertools
from collections.abc import Iterator

import numpy as np

from argand.engine.cpu.assembler import type_of
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.launch import compiled
from argand.engine.cpu.routines import routine
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.patterns.index import ABSENT, Index
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import FLOAT64, INT32, DType, HostArray
from argand.engine.runtime.threads import POOL
from argand.engine.solvers import aside
from argand.engine.solvers.checks.moves import pack_code
from argand.engine.solvers.checks.refinement import Refinement
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.lanes import code
from argand.engine.solvers.lanes.elimination import Elimination, list_sums
from argand.engine.solvers.lanes.schedule import Schedule
from argand.engine.solvers.lanes.substitution import substitution
from argand.engine.solvers.packets import Packet
from argand.engine.solvers.sums import cuts
from argand.engine.solvers.tiles import Counter, Layout, Located, Round, even_share, rounds, tiled

MOST_MEMBERS = max(4, VECTOR_BITS // 64)  # in one vector
MOST_LANES = 4 * MOST_MEMBERS  # of a vector of several columns
KEPT_BYTES = 1 << 25  # larger factors are made again for each solve, sooner than read from memory
ROUND_BYTES = 1 << 21  # for each thread
TERMS_AT_ONCE = 1 << 19  # so that a task takes milliseconds
ENTRIES_AT_ONCE = 128  # that a task packs


class Batch:
    """If it is solved in one round, all its solves share the factors, which take `kept` floats."""

    def __init__(
        self, schedule: Schedule, is_complex: bool, members: int, precision: DType = FLOAT64
    ) -> None:
        """Values and factors in another `precision` are always kept, and can't be checked."""
        self.schedule, self.members, self._precision = schedule, members, precision
        width = min(MOST_MEMBERS, 1 << (members.bit_length() - 1))
        self._packet = packet = Packet(is_complex, width)
        groups, nnz = -(-members // width), schedule.structure.nnz
        self._floats = (2 * schedule.pairs + 1) * packet.entry  # of one group's factors
        self._groups = groups
        if precision == FLOAT64 and 8 * self._floats * groups > KEPT_BYTES:
            each = ROUND_BYTES // (8 * (self._floats + nnz * packet.entry))
            self._groups = even_share(groups, POOL.size * max(1, each))
        self._rounds = -(-groups // self._groups)
        self.kept = groups * self._floats if self._rounds == 1 else 0

    @property
    def work(self) -> int:
        """Of factoring one group, as a Call counts it."""
        return (2 * self.schedule.terms + 4 * self.schedule.pairs) * 8 * max(self._packet.entry, 2)

    def factor(self, kept: Buffer, values: Buffer, positions: Index | None = None) -> Instructions:
        """The entries are at these `positions` of the values, or else in order."""
        located = (*Layout.as_given(self._packet, self.members), values)
        return self._factor(kept.view(self._precision), located, positions)

    def solve(
        self,
        x: Buffer,
        suspects: Buffer,
        b: Buffer,
        values: Buffer,
        kept: Buffer | None,
        demands: Demands,
    ) -> Instructions:
        """With factors that were kept, or else with new ones. See Refinement for `suspects`."""
        structure, packet, groups = self.schedule.structure, self._packet, self._groups
        columns = b.size // (structure.side * self.members)
        round = self._round(columns + demands.probes)
        refinement = Refinement(structure, round, self.members, columns, demands)
        factors = kept.view(self._precision) if kept else Buffer(groups * self._floats, FLOAT64)

        def substitute(x: Buffer, b: Buffer) -> Instructions:
            return self._substitute(round, demands.adjoint, x, factors, b)

        def one_round(counter: Counter) -> Iterator[Instructions]:
            located: Located = (*Layout.as_given(packet, self.members), values)
            if self._rounds > 1:
                packed = Buffer(groups * structure.nnz * packet.entry, FLOAT64)
                located = (*Layout.packed(packet, groups, structure.nnz), packed)
                yield self._pack(packed, values, counter)
            if not kept:
                yield self._factor(factors, located)
            yield refinement.solve(x, suspects, b, located, counter, substitute)

        return rounds(self._rounds, one_round)

    def _round(self, columns: int) -> Round:
        packet = self._packet._replace(
            columns=even_share(columns, MOST_LANES // self._packet.entry)
        )
        slab_bytes = 4 * 8 * self.schedule.structure.side * packet.row  # in the four arrays
        slabs = POOL.size * max(1, ROUND_BYTES // slab_bytes)
        blocks = even_share(-(-columns // packet.columns), slabs // self._groups)
        return Round(packet, self._groups, blocks)

    def _pack(self, packed: Buffer, values: Buffer, counter: Counter) -> Instructions:
        nnz, packet = self.schedule.structure.nnz, self._packet
        pieces = [*range(0, nnz, ENTRIES_AT_ONCE), nnz]
        launch = tiled(compiled(pack_code, packet), self._groups, pieces, 8 * nnz * packet.entry)
        return launch(nnz, self.members, 1, self._groups, 1, counter, counter, packed, values)

    def _substitute(
        self, round: Round, adjoint: bool, x: Buffer, factors: Buffer, b: Buffer
    ) -> Iterator[Instructions]:
        packet, side = round.packet, self.schedule.structure.side
        kernel = compiled(code.substitution_code, packet, type_of(factors.dtype), adjoint)
        lists = substitution(self.schedule, adjoint, code.goes_in_twos(packet))
        terms, count = 2 * (self.schedule.pairs + side), len(lists.lines)
        pieces = range(0, count, even_share(count, count * TERMS_AT_ONCE // terms))
        nbytes = terms * 8 * max(packet.row, 2) // len(pieces)
        for piece in itertools.pairwise([*pieces, count]):
            launch = tiled(kernel, round.slabs, piece, nbytes)
            yield launch(side, self.schedule.pairs, round.blocks, count - 1, *lists, x, factors, b)

    def _factor(
        self, factors: Buffer, values: Located, positions: Index | None = None
    ) -> Iterator[Instructions]:
        schedule, variant = self.schedule, (self._packet, type_of(factors.dtype))
        kernel = compiled(code.factor_code, *variant)
        lists = _elimination(HOST, schedule, code.tallest_run(*variant))
        places = schedule.pairs, schedule.stretches, *_moves(HOST, schedule, positions)
        edges = cuts(lists.ends[lists.stretches] + schedule.stretches, TERMS_AT_ONCE)
        for piece in itertools.pairwise(edges):
            launch = tiled(kernel, self._groups, piece, self.work // (len(edges) - 1))
            yield launch(*values, *places, *lists, factors)


@plan
def _moves(device: Device, schedule: Schedule, positions: Index | None) -> list[HostArray]:
    """The first move of each stretch, and the moves: a place in the factors, and one of a value."""
    sources = schedule.sources.ravel()
    if positions:
        sources = np.append(positions.on(device), ABSENT).take(sources)
    firsts, moves = schedule.stretches.copy(), np.empty((np.count_nonzero(sources >= 0), 2), INT32)
    settings = firsts.size - 1, schedule.stretches, schedule.pairs, sources
    aside.call(schedule.pairs, _list_moves, *settings, firsts, moves)
    return [firsts, moves]


@routine
def _list_moves(
    count: int,
    stretches: HostArray,
    pairs: int,
    sources: HostArray,
    firsts: HostArray,
    moves: HostArray,
) -> None:
    move = 0
    for stretch in range(count):
        for half in range(2 * stretches[stretch], 2 * stretches[stretch + 1]):
            if sources[half] >= 0:
                moves[2 * move] = (half >> 1) + (half & 1) * pairs
                moves[2 * move + 1] = sources[half]
                move += 1
        firsts[stretch + 1] = move


@plan
def _elimination(device: Device, schedule: Schedule, tallest: int) -> Elimination:
    return aside.call(schedule.structure.nnz, list_sums, schedule, schedule.stages, tallest)

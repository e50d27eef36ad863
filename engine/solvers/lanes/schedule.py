"""Where the factors of a pattern lie, for its order of pivots."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.patterns.index import offsets_of
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers.analysis.steps import Analysis
from argand.engine.solvers.analysis.structure import Structure, integers, inverted
from argand.engine.solvers.sums import in_stages

CACHED_PAIRS = 1 << 13  # of a stretch of the tree, which is finished before the next is begun


class Schedule:
    """The factors are `pairs` of (L[i, j], U[j, i]). Column j has those from `starts[j]` on, its
    diagonal first, and `below` gives each one's i. Pair p starts from the values `sources[p]`.

    Pivot j is in `rows[j]` and `cols[j]` of the matrix. Those of one of the `stages` lie together,
    and don't wait for each other. `stretches` has the first pair of each stretch, and the end. One
    of a pivot's children may be its twin, whose column has the same rows and its own.

    `blocks` gives each pivot's block of a lower triangular matrix. An entry (i, j) that couples two
    blocks takes no part in the elimination. It is both halves of a pair in column side + j,
    and these make the last stretch.
    """

    def __init__(self, structure: Structure, analysis: Analysis, blocks: HostArray) -> None:
        side, counts = structure.side, analysis.counts
        stretches = (np.cumsum(counts) // CACHED_PAIRS).astype(INT32)
        twins = integers(side, -1)
        _find_twins(side, analysis.parent, counts, stretches, twins)
        stages = stages_of(analysis.parent, stretches, twins)
        order = in_stages(2 * stages + (twins >= 0), counts)
        places = np.append(inverted(order), INT32.type(-1))
        self.structure, self.blocks, self.stages = structure, blocks[order], stages[order]
        self.rows, self.cols = analysis.rows[order], analysis.cols[order]
        self.parent, self.twins = places[analysis.parent[order]], places[twins[order]]
        self.terms = int(counts @ (counts - 1.0)) // 2  # products, for one triangle

        matrix = _Matrix(
            side, structure.offsets, structure.cols, *map(inverted, (self.rows, self.cols))
        )
        firsts, grouped = integers(2 * side + 2, 0), np.empty((structure.nnz, 3), INT32)
        _group_entries(matrix, self.blocks, firsts, grouped)
        lengths = np.append(counts[order], np.diff(firsts[side:-1]))
        self.starts = offsets_of(HOST, lengths).astype(INT32)
        self.pairs = int(self.starts[-1])
        self.stretches = self.starts[[*np.flatnonzero(np.diff(stretches, prepend=-1)), side, -1]]
        self.below, self.sources = integers(self.pairs), np.full((self.pairs, 2), -1, INT32)
        first, outside = self.starts[side], grouped[firsts[side] :]
        self.below[first:], self.sources[first:] = outside[:, 1], outside[:, :1]
        scratch = self.starts.copy(), integers(side)
        _climb(side, firsts, grouped, self.parent, self.below, self.sources, *scratch)
        self.parts = list(vars(self).values())

    @property
    def columns(self) -> HostArray:
        """Of each pair."""
        return np.repeat(np.arange(self.starts.size - 1, dtype=INT32), np.diff(self.starts))


def stages_of(parent: HostArray, stretches: HostArray, twins: HostArray) -> HostArray:
    """For a tree whose children come first: stretch after stretch, and within each by height.

    Each height has two stages, of which the first is for twins.
    """
    stages = integers(parent.size, 0)
    _number_stages(parent.size, parent, stretches, twins, stages)
    return stages


@routine
def _find_twins(
    side: int, parent: HostArray, counts: HostArray, stretches: HostArray, twins: HostArray
) -> None:
    for col in range(side):
        above = parent[col]
        if above < 0 or twins[col] >= 0 or stretches[above] != stretches[col]:
            continue
        if counts[col] == counts[above] + 1:
            twins[above] = col


@routine
def _number_stages(
    side: int, parent: HostArray, stretches: HostArray, twins: HostArray, stages: HostArray
) -> None:
    first, last = 1, -1
    for col in range(side):
        if stretches[col] != stretches[max(col - 1, 0)]:
            first = last + 2
        stage, above = max(stages[col], first), parent[col]
        stages[col], last = stage, max(last, stage)
        if twins[col] >= 0:
            stages[twins[col]] = stage - 1
        if above >= 0:
            stages[above] = max(stages[above], stage + 2 * min(abs(twins[above] - col), 1))


class _Matrix(NamedTuple):
    side: int
    offsets: HostArray
    cols: HostArray
    of_row: HostArray  # the number of its pivot
    of_col: HostArray


@routine
def _group_entries(m: _Matrix, blocks: HostArray, firsts: HostArray, grouped: HostArray) -> None:
    """Lists (entry, i, j) by the later of i and j, and after those the couplings by j."""
    for is_counting in (True, False):
        for given in range(m.side):
            for entry in range(m.offsets[given], m.offsets[given + 1]):
                row, col = m.of_row[given], m.of_col[m.cols[entry]]
                group = max(row, col) if blocks[row] == blocks[col] else m.side + col
                if not is_counting:
                    at = 3 * firsts[group + 1]
                    grouped[at], grouped[at + 1], grouped[at + 2] = entry, row, col
                firsts[group + 1 + is_counting] += 1
        if is_counting:
            for group in range(2 * m.side):
                firsts[group + 2] += firsts[group + 1]


@routine
def _climb(
    side: int,
    offsets: HostArray,
    grouped: HostArray,
    parent: HostArray,
    below: HostArray,
    sources: HostArray,
    filled: HostArray,
    seen: HostArray,
) -> None:
    """Row i of L holds the paths up the tree from the row's own entries to i."""
    for row in range(side):
        seen[row] = row
        below[filled[row]] = row
        filled[row] += 1
        for at in range(offsets[row], offsets[row + 1]):
            entry, i, j = grouped[3 * at], grouped[3 * at + 1], grouped[3 * at + 2]
            start = min(i, j)
            col = start
            while seen[col] != row:
                seen[col] = row
                below[filled[col]] = row
                filled[col] += 1
                col = parent[col]
            if i == row:
                sources[2 * filled[start] - 2] = entry
            if j == row:
                sources[2 * filled[start] - 1] = entry

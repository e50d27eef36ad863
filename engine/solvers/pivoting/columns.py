"""The order in which a pivoting LU takes a pattern's columns."""

from typing import NamedTuple

import numpy as np

from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers.analysis.blocks import diagonal_blocks
from argand.engine.solvers.analysis.minimum_degree import minimum_degree
from argand.engine.solvers.analysis.steps import ENTRY_BYTES, ROW_BYTES, analyse
from argand.engine.solvers.analysis.structure import Structure, graph_of, integers
from argand.engine.solvers.analysis.transposes import Transpose, transposed
from argand.engine.solvers.sums import sorted_by

LONG_LINE = 3  # times the root of the side. A longer row or column would spoil the order
ROOM = 4  # entries of the factors, for each in one triangle with static pivots
PURPOSE = "ordering the matrix"


class Columns(NamedTuple):
    """Step t takes column `cols[t]`."""

    cols: HostArray
    pivots: HostArray  # a row for each step
    blocks: HostArray  # the first step of each block of an upper triangular form, and the side
    given: Transpose
    prefers: int  # whether to keep to those pivots where they are large enough


class Order:
    """For the pivots in `matched`, the bytes of a row for each column, or else for any pivots."""

    def __init__(self, device: Device, structure: Structure, matched: bytes | None) -> None:
        side, self.structure = structure.side, structure
        if matched is None:
            inner, blocks = diagonal_blocks(device, structure)
            analysis, pivots = analyse(inner), np.arange(side)
            device.budget.require(ENTRY_BYTES * inner.nnz + 2 * ROW_BYTES * side, PURPOSE)
            cols = _for_any_pivots(inner)
            by_block, starts = sorted_by(blocks.max() - blocks[cols], int(blocks.max()) + 1)
            cols = cols[by_block]
        else:
            analysis = analyse(structure, np.frombuffer(matched, INT32))
            cols, pivots, starts = analysis.cols, analysis.rows, np.array([0, side])
        listed = [array.astype(INT32, copy=False) for array in (cols, pivots, starts)]
        given = transposed(device, structure)
        self.columns = Columns._make([*listed, given, int(matched is not None)])
        self.room = ROOM * analysis.entries + structure.nnz + side
        self.parts = (structure, self.columns)


order_for = plan(Order)


def _for_any_pivots(structure: Structure) -> HostArray:
    """By least fill in AᵀA, whose factor covers those of A whichever rows are chosen.

    Its graph is what is left of the one that joins rows to columns, once the rows are eliminated.
    """
    side = structure.side
    nodes, most = np.arange(side, dtype=INT32), max(16, LONG_LINE * side**0.5)
    is_long = np.bincount(structure.cols, minlength=side) > most
    of_row = np.where(np.diff(structure.offsets) > most, -1, nodes + side)
    graph = graph_of(structure, 2 * side, of_row, np.where(is_long, -1, nodes))
    stages = np.concatenate([is_long + 1, integers(side, 0)], dtype=INT32)
    return minimum_degree(graph, stages)[side:]

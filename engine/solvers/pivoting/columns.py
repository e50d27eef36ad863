"""The order in which a pivoting LU takes a pattern's columns, and the matrix in that order."""

from typing import NamedTuple

import numpy as np

from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.blocks import diagonal_blocks
from argand.engine.solvers.analysis.minimum_degree import minimum_degree
from argand.engine.solvers.analysis.steps import ENTRY_BYTES, ROW_BYTES, analyse
from argand.engine.solvers.analysis.structure import Structure, graph_of, integers, inverted
from argand.engine.solvers.sums import sorted_by

LONG_LINE = 3  # times the root of the side. Such a row or column would hide all else from the order


class Columns(NamedTuple):
    """Step t takes column `cols[t]`, whose entries are listed from `offsets[t]` to the next."""

    cols: HostArray
    pivots: HostArray  # a row for each step
    blocks: HostArray  # the first step of each block of an upper triangular form, and the side
    offsets: HostArray
    rows: HostArray
    entries: HostArray  # their places among the values
    prefers: int  # whether to keep to those pivots where they are large enough
    room: int  # a guess at the entries of the factors


def for_pivots(structure: Structure, rows: HostArray) -> Columns:
    """It leaves little fill for as long as the pivot of each column is in its row."""
    analysis, blocks = analyse(structure, rows), np.array([0, structure.side])
    return _listed(structure, analysis.cols, analysis.rows, blocks, True, analysis.entries)


def for_any_pivots(device: Device, structure: Structure) -> Columns:
    """By minimum degree in AᵀA, whose factor covers those of A whichever rows are chosen."""
    side = structure.side
    device.budget.require(ENTRY_BYTES * structure.nnz + 2 * ROW_BYTES * side, "ordering the matrix")
    inner, blocks = diagonal_blocks(device, structure)
    entries = analyse(inner).entries

    def order(_: object) -> Columns:
        # In the graph that joins rows to columns, eliminating the rows first leaves that of AᵀA.
        nodes, most = np.arange(side, dtype=INT32), max(16, LONG_LINE * side**0.5)
        is_long = np.bincount(inner.cols, minlength=side) > most
        of_row = np.where(np.diff(inner.offsets) > most, -1, nodes + side)
        graph = graph_of(inner, 2 * side, of_row, np.where(is_long, -1, nodes))
        cols = minimum_degree(graph, np.append(is_long + 1, integers(side, 0)).astype(INT32))[side:]
        last = int(blocks.max())
        by_block, starts = sorted_by(last - blocks[cols], last + 1)
        return _listed(structure, cols[by_block], nodes, starts, False, entries)

    return aside.run(order, structure)


def _listed(
    structure: Structure,
    cols: HostArray,
    pivots: HostArray,
    blocks: HostArray,
    prefers: bool,
    triangle: int,
) -> Columns:
    entries, offsets = sorted_by(inverted(cols)[structure.cols], structure.side)
    arrays = cols, pivots, blocks, offsets, structure.rows()[entries], entries
    room = 2 * triangle + structure.nnz + structure.side
    return Columns._make([*(x.astype(INT32, copy=False) for x in arrays), int(prefers), room])

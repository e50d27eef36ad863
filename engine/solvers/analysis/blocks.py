"""The blocks on the diagonal of a pattern's block triangular form."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.patterns.index import offsets_of
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.matching import pivot_rows
from argand.engine.solvers.analysis.structure import Structure, integers, inverted
from argand.engine.solvers.analysis.transposes import images_of

COUPLINGS = 0.05  # a smaller share of entries between the blocks is factored like the rest


class _Walk(NamedTuple):
    number: HostArray  # in the order of arrival
    lowest: HostArray  # the least number that can be reached
    cursor: HostArray
    path: HostArray
    open: HostArray  # the columns visited that have no block yet


@plan
def diagonal_blocks(device: Device, structure: Structure) -> tuple[Structure, HostArray]:
    """The part of the pattern that must be factored, and the block of each column."""
    rows, side = pivot_rows(device, structure), structure.side
    if structure.diagonal.min() >= 0 and images_of(device, structure).size:
        return structure, integers(side, 0)  # no entry can lie between its blocks

    def split(structure: Structure) -> tuple[Structure, HostArray]:
        blocks = triangular_blocks(structure, rows)
        if blocks.any():
            lines = structure.rows()
            is_inside = blocks[inverted(rows)][lines] == blocks[structure.cols]
            if is_inside.mean() < 1 - COUPLINGS:
                offsets = offsets_of(HOST, np.bincount(lines[is_inside], minlength=side))
                return Structure(offsets, structure.cols[is_inside]), blocks
        return structure, integers(side, 0)

    return aside.call(structure.nnz, split, structure)


def triangular_blocks(structure: Structure, rows: HostArray) -> HostArray:
    """Each column's block, with `rows` on the diagonal. The form is lower triangular."""
    side = structure.side
    blocks, walk = integers(side, -1), _Walk(*(integers(side, -1) for _ in _Walk._fields))
    _strong_components(side, structure.offsets, structure.cols, rows, blocks, walk)
    return blocks


@routine
def _strong_components(
    side: int, offsets: HostArray, cols: HostArray, rows: HostArray, blocks: HostArray, w: _Walk
) -> None:
    """Tarjan's method, which finishes a block after all those that it depends on."""
    visited, opened, finished = 0, 0, 0
    for root in range(side):
        depth = 0 if w.number[root] < 0 else -1
        w.path[0] = root
        while depth >= 0:
            col = w.path[depth]
            if w.number[col] < 0:
                w.number[col], w.lowest[col], w.open[opened] = visited, visited, col
                w.cursor[col] = offsets[rows[col]]
                visited, opened = visited + 1, opened + 1
            if w.cursor[col] < offsets[rows[col] + 1]:
                other = cols[w.cursor[col]]
                if w.number[other] < 0:
                    depth += 1
                    w.path[depth] = other
                    continue
                if blocks[other] < 0:
                    w.lowest[col] = min(w.lowest[col], w.lowest[other])
                w.cursor[col] += 1
                continue
            depth -= 1
            if w.lowest[col] == w.number[col]:
                while blocks[col] < 0:
                    opened -= 1
                    blocks[w.open[opened]] = finished
                finished += 1

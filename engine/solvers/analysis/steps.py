"""The analysis of a pattern, step by step."""

from typing import NamedTuple

import numpy as np

from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers.analysis import matching, ordering, partners
from argand.engine.solvers.analysis.structure import Structure, graph_of, inverted, renumbered
from argand.engine.solvers.analysis.transposes import images_of
from argand.engine.solvers.analysis.tree import tree_of

ENTRY_BYTES, ROW_BYTES = 40, 160  # of scratch
MIRRORED = 0.9  # the share of entries with a mirror image, in a pattern that counts as symmetric


class Analysis(NamedTuple):
    """Pivot t is at `rows[t]` and `cols[t]`. The rest describes the pattern made symmetric."""

    rows: HostArray
    cols: HostArray
    parent: HostArray  # in the elimination tree, which is in postorder
    counts: HostArray  # of each column of the factor, with its diagonal
    entries: int  # in one triangle
    work: int  # multiplications for one triangle


def analyse(
    structure: Structure, rows: HostArray | None = None, order: HostArray | None = None
) -> Analysis:
    """Each column's pivot is in the given row, and the columns are in the given order or one that
    makes the same pivots. What is not given is chosen from the pattern alone.
    """
    if order is None and rows is not None and structure.diagonal.min() >= 0:
        rows = None if (rows == np.arange(rows.size)).all() else rows
    keys = (None if x is None else x.astype(INT32).tobytes() for x in (rows, order))
    return _analyse(HOST, structure, *keys)


@plan
def _analyse(
    device: Device, structure: Structure, matched: bytes | None, order: bytes | None
) -> Analysis:
    side, nnz = structure.side, structure.nnz
    device.budget.require(ENTRY_BYTES * nnz + ROW_BYTES * side, "ordering the matrix")
    cols = np.arange(side, dtype=INT32)
    rows = cols if matched is None else np.frombuffer(matched, INT32)
    is_mirrored, leader = matched is None and images_of(device, structure).size, None
    graph = (
        renumbered(structure, cols)
        if is_mirrored
        else graph_of(structure, side, inverted(rows), cols)
    )
    if matched is None and (is_empty := structure.diagonal < 0).any():
        off_diagonal = nnz - side + np.count_nonzero(is_empty)
        if graph.ends.size <= (2 - MIRRORED) * off_diagonal:
            leader = partners.leaders(graph, is_empty)
        if leader is None and (rows := matching.pivot_rows(device, structure)).min() >= 0:
            return analyse(structure, rows)
        rows = cols
    tree = (
        tree_of(graph, np.frombuffer(order, INT32)) if order else ordering.best_tree(graph, leader)
    )
    entries = int(tree.counts.sum(dtype=np.int64))
    return Analysis(rows[tree.order], tree.order, tree.parent, tree.counts, entries, tree.work)

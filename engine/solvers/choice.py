"""Which way a pattern is factored first: in lanes, with pivoting, in fronts or densely."""

import numpy as np

from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis import matching
from argand.engine.solvers.analysis.blocks import diagonal_blocks
from argand.engine.solvers.analysis.steps import analyse
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.lanes.schedule import Schedule

# Lanes list every product of the elimination. That is quicker with few for each entry of the
# factors, or with few in all, and several members share the cost of reading the list.
TERMS_FOR_EACH_ENTRY, FEW_TERMS, FEW_FOR_A_BATCH = 10, 700_000, 3_000_000
DENSE_SHARE = 0.5  # of a matrix, past which its pattern is not worth analysing
FILLED_SHARE = 0.25  # past which pivoting is quicker in a dense array
THIN_TERMS = 100  # for each entry of a matrix. With fewer, pivoting is quicker than matching
MATCHED = 0.1  # of the pivots. If the pattern alone has matched more, some are likely to be poor
MOST_TERMS = 1 << 29  # they are counted in int32
TERM_BYTES, ENTRY_BYTES = 8, 200  # while they are listed


def is_dense(structure: Structure) -> bool:
    return bool(structure.nnz > DENSE_SHARE * structure.side**2)


def fills_up(structure: Structure) -> bool:
    return bool(structure.nnz > FILLED_SHARE * structure.side**2)


def pivots_first(structure: Structure) -> bool:
    """Whether a single matrix on this pattern had best be factored with pivoting at once."""
    if structure.diagonal.min() >= 0 or is_dense(structure) or _lacks_pivots(structure):
        return False
    analysis = analyse(diagonal_blocks(HOST, structure)[0])
    is_matched = np.count_nonzero(analysis.rows != analysis.cols) > MATCHED * structure.side
    return bool(is_matched and analysis.work <= THIN_TERMS * structure.nnz)


def by_pattern(structure: Structure, members: int) -> Schedule | None:
    """With pivots that suit most matrices on this pattern."""
    if _lacks_pivots(structure) or (members == 1 and pivots_first(structure)):
        return None
    if is_dense(structure) and structure.side**3 // 6 > _few(members > 1):
        return None
    return _schedule(HOST, structure, None, members > 1)[0]


def by_values(structure: Structure, values: HostArray, members: int) -> Schedule | None:
    """With pivots that are large in this matrix."""
    rows = matching.by_weight(structure, abs(values)).rows.astype(INT32)
    return None if (rows < 0).any() else _schedule(HOST, structure, rows.tobytes(), members > 1)[0]


@plan
def starts_by_pivoting(device: Device, structure: Structure) -> tuple[bool, bool]:
    """On the host: whether pivoting comes first, and whether fronts come at all."""
    is_lanes = bool(by_pattern(structure, 1))
    return is_lanes or pivots_first(structure), not is_lanes


@plan
def _schedule(
    device: Device, structure: Structure, matched: bytes | None, is_batch: bool
) -> list[Schedule | None]:
    """In a list, since the cache can't hold None."""
    rows = None if matched is None else np.frombuffer(matched, INT32)
    inner, blocks = diagonal_blocks(device, structure)
    analysis = analyse(inner, rows)
    most = max(_few(is_batch), TERMS_FOR_EACH_ENTRY * analysis.entries)
    if analysis.work > min(most, MOST_TERMS):
        return [None]
    nbytes = TERM_BYTES * analysis.work + ENTRY_BYTES * (analysis.entries + structure.nnz)
    device.budget.require(int(nbytes), "planning the factors")
    return [aside.call(structure.nnz, Schedule, structure, analysis, blocks[analysis.cols])]


def _lacks_pivots(structure: Structure) -> bool:
    return bool(matching.pivot_rows(HOST, structure).min() < 0)


def _few(is_batch: bool) -> int:
    return FEW_FOR_A_BATCH if is_batch else FEW_TERMS

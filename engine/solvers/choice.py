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
MOST_TERMS = 1 << 29  # they are counted in int32
TERM_BYTES, ENTRY_BYTES = 8, 200  # while they are listed


def is_dense(structure: Structure) -> bool:
    return bool(structure.nnz > DENSE_SHARE * structure.side**2)


def fills_up(structure: Structure) -> bool:
    return bool(structure.nnz > FILLED_SHARE * structure.side**2)


@plan
def pivoting_work(device: Device, structure: Structure) -> list[int]:
    """About how many products it takes, if no fronts are to be tried before it."""
    analysis = analyse(diagonal_blocks(device, structure)[0])
    # Pivots that only a pattern has matched are seldom good.
    is_matched = not np.array_equal(analysis.rows, analysis.cols)
    is_thin = is_matched and analysis.work <= THIN_TERMS * structure.nnz
    return [2 * analysis.work] if is_thin or by_pattern(structure, 1) else []


def by_pattern(structure: Structure, members: int) -> Schedule | None:
    """With pivots that suit most matrices on this pattern."""
    if (matching.pivot_rows(HOST, structure) < 0).any():
        return None
    if is_dense(structure) and structure.side**3 // 6 > _few(members > 1):
        return None
    return _schedule(HOST, structure, None, members > 1)[0]


def by_values(structure: Structure, values: HostArray, members: int) -> Schedule | None:
    """With pivots that are large in this matrix."""
    rows = matching.by_weight(structure, abs(values)).rows.astype(INT32)
    return None if (rows < 0).any() else _schedule(HOST, structure, rows.tobytes(), members > 1)[0]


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
    return [aside.run(lambda _: Schedule(structure, analysis, blocks[analysis.cols]), structure)]


def _few(is_batch: bool) -> int:
    return FEW_FOR_A_BATCH if is_batch else FEW_TERMS

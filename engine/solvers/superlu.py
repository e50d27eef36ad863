"""SuperLU, through SciPy, on a matrix that is already in its order of elimination."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import spilu, splu

from argand.engine.device import HOST, Device, plan
from argand.engine.dtypes import INT32, HostArray
from argand.engine.errors import LimitError
from argand.engine.solvers import ordering
from argand.engine.solvers.ledger import Kept
from argand.engine.solvers.system import Factors, Matrix, System

RELAX, PANEL = 1, 4
ROW_BYTES = 400  # its work arrays
ILU_DROP, ILU_FILL = 1e-3, 10
# It counts in int32, and starts with room for 30 times the matrix's entries.
MOST_ENTRIES, MOST_FILL, MOST_ROWS = 2**31 // 30, 2**31 * 2 // 3, 2**31 // 256


class _Layout(NamedTuple):
    """A[order][:, order] in CSC, and which of A's values each of its entries is."""

    order: HostArray
    place: HostArray
    sources: HostArray
    rows: HostArray
    offsets: HostArray


class SuperLU:
    def __init__(self, layout: _Layout, values: HostArray, factor: Callable[[Any], Any]) -> None:
        self._layout, n = layout, layout.order.size
        matrix = csc_array((values.take(layout.sources), layout.rows, layout.offsets), (n, n))
        matrix.has_canonical_format = True
        self._lu = Kept(functools.partial(factor, matrix))
        self.nbytes: int = self._lu.box[0].nnz * (values.itemsize + 4) + 32 * n

    def solve(self, b: HostArray, adjoint: bool) -> HostArray:
        x: HostArray = self._lu.box[0].solve(b.take(self._layout.order, 0), "H" if adjoint else "N")
        return x.take(self._layout.place, 0)


def factor(matrix: Matrix, values: HostArray, pivot: bool) -> Factors | None:
    """With partial pivoting, or else on the diagonal. None if it meets a column of zeros."""
    fill = (ordering.for_any_pivots if pivot else ordering.for_diagonal_pivots)(
        HOST, matrix.system
    ).fill
    layout = _layout(HOST, matrix.system, pivot)
    run = functools.partial(
        splu, permc_spec="NATURAL", diag_pivot_thresh=float(pivot), relax=RELAX, panel_size=PANEL
    )
    return _within_budget(matrix.system, fill, layout, values, run)


def factor_incompletely(matrix: Matrix, values: HostArray) -> Factors | None:
    run = functools.partial(
        spilu,
        drop_tol=ILU_DROP,
        fill_factor=ILU_FILL,
        permc_spec="NATURAL",
        diag_pivot_thresh=0.01,
    )
    layout = _layout(HOST, matrix.system, False)
    return _within_budget(matrix.system, ILU_FILL * matrix.system.nnz, layout, values, run)


def _within_budget(
    system: System, fill: int, layout: _Layout, values: HostArray, run: Callable[[Any], Any]
) -> Factors | None:
    nbytes = (fill + system.nnz) * (values.itemsize + 4) + ROW_BYTES * system.size
    with HOST.reserving(nbytes, f"factoring the matrix into up to {fill:,} entries"):
        if system.nnz > MOST_ENTRIES or fill > MOST_FILL or system.size > MOST_ROWS:
            raise LimitError(
                f"SuperLU can't factor {system.size:,} rows with {system.nnz:,} entries into up"
                f" to {fill:,}; use an iterative method, or install argand[mkl]"
            )
        try:
            return SuperLU(layout, values, run)
        except RuntimeError:
            return None


@plan
def _layout(device: Device, system: System, pivot: bool) -> _Layout:
    order = (ordering.for_any_pivots if pivot else ordering.for_diagonal_pivots)(
        device, system
    ).order
    place = ordering.inverted(order)
    where = place[system.rows.on(device)], place[system.cols.on(device)]
    moved = csc_array((np.arange(system.nnz), where), (system.size, system.size))
    rows, offsets = (x.astype(INT32, copy=False) for x in (moved.indices, moved.indptr))
    return _Layout(order, place.astype(np.intp), moved.data, rows, offsets)

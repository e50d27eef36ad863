"""A square pattern as solvers see it. A batch is one matrix, with its members on the diagonal."""

import numpy as np

from argand.engine.errors import LimitError
from argand.engine.patterns import plans
from argand.engine.patterns.index import Index, Rows, grouping, inverse
from argand.engine.patterns.pattern import (
    Pattern,
    flat_positions,
    folded_rows,
    from_rows,
    make_pattern,
)
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import index_dtype_for
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Structure


class System:
    """The pattern of `batch` matrices of side `side`, sorted as CSR. `order` picks the values."""

    def __init__(self, device: Device, pattern: Pattern) -> None:
        self.batch, self.side = (1, *pattern.shape)[-3:-1]
        self.size, self.nnz = self.batch * self.side, pattern.nnz
        if (most := max(self.nnz, self.size)) >= 2**31:
            raise LimitError(f"solve takes fewer than 2**31 rows and entries, not {most:,}")
        pattern, slots = plans.coalesce(device, pattern)
        self.order = slots and inverse(device, slots)
        self.rows = folded_rows(device, pattern)
        self.cols = flat_positions(device, pattern, (0, 2) if len(pattern.shape) == 3 else (1,))
        self.offsets = grouping(device, self.rows).offsets
        self.structure = Structure(self.offsets.on(HOST), self.cols.on(HOST))
        self.parts = (self.order, self.rows, self.cols, self.offsets, self.structure)

    def block(self, number: int) -> tuple[Structure, slice]:
        """One matrix of the batch, and where its sorted values lie."""
        first = number * self.side
        offsets = self.structure.offsets[first : first + self.side + 1]
        entries = slice(offsets[0], offsets[-1])
        return Structure(offsets - offsets[0], self.structure.cols[entries] - first), entries


@plan
def system_of(device: Device, pattern: Pattern) -> System:
    return System(device, pattern)


@plan
def full_pattern(device: Device, side: int) -> Pattern:
    """Of a dense matrix, which can be long in the making."""
    device.budget.require(4 * side * side, "the indices")
    cols = aside.call_quick(
        side * side, np.tile, np.arange(side, dtype=index_dtype_for(side)), side
    )
    offsets = Index(HOST, np.arange(side + 1) * side, side * side + 1)
    return from_rows(Rows(offsets, Index(HOST, cols, side)))


@plan
def repeated(device: Device, pattern: Pattern) -> list[Pattern]:
    """The pattern that each matrix of a batch has, in the same order, or else nothing."""
    batch = pattern.shape[0]
    if not pattern.nnz or pattern.nnz % batch:
        return []
    members, *coords = (axis.reshape(batch, -1) for axis in pattern.on(device))
    if not (members == device.xp.arange(batch)[:, None]).all():
        return []
    if not all((axis == axis[0]).all() for axis in coords):
        return []
    return [
        make_pattern(
            device, [axis[0].copy() for axis in coords], pattern.shape[1:], pattern.canonical
        )
    ]

"""Lays a pattern out for the substep's kernel, which works on a block of rows at a time.

A block's entries are dealt to stretches, each with a place for every row. Along a diagonal, a
stretch needs one column and reads a whole vector. A scattered one has a column for each place.
"""

from typing import NamedTuple

import numpy as np

from argand.engine.patterns.index import ABSENT, Index, offsets_of
from argand.engine.patterns.pattern import Pattern, make_pattern
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import INT32, INT64, HostArray
from argand.engine.transforms.krylov.stretches import LONGEST_ROW, stretches_of

MOST_FILL = 3  # places for each entry
FEW_PLACES = 256  # which cost less than a launch, however few are filled
MANY_ENTRIES = 1 << 20  # with more, `spmm` is quicker for columns or for scattered entries


class Laid(NamedTuple):
    offsets: HostArray  # of each block's stretches
    starts: HostArray  # columns, plus the height
    entries: Index  # at each place, or ABSENT
    paired: Index  # the same, with the rows of each block's two halves taking turns

    @property
    def is_scattered(self) -> bool:
        return self.starts.size == self.entries.size


@plan
def laid_out(device: Device, pattern: Pattern, width: int, height: int) -> list[Laid]:
    """For a matrix of so many columns, taken as one vector. One, or none if it doesn't suit."""
    is_large = pattern.nnz * width > MANY_ENTRIES
    if is_large and width > 1:
        return []
    whole = _for_columns(device, pattern, width)
    if along := stretches_of(device, whole, height, MOST_FILL):
        offsets, starts, places = (index.on(device) for index in along[0][1:])
    elif not is_large and (scattered := _scattered(device, whole, height)):
        offsets, starts, places = scattered
    else:
        return []
    entries = np.where(places == ABSENT, ABSENT, places // width)
    paired = entries.reshape(-1, 2, height // 2).swapaxes(1, 2).ravel()
    indices = [Index(device, x, pattern.nnz, width == 1, partial=True) for x in (entries, paired)]
    return [Laid(offsets.astype(INT64), starts.astype(INT32), *indices)]


def _scattered(
    device: Device, pattern: Pattern, height: int
) -> tuple[HostArray, HostArray, HostArray] | None:
    """The offsets, and the column and the entry of each place. An empty one reads a zero."""
    (rows, cols), blocks = pattern.on(device), -(-pattern.shape[0] // height)
    counts = np.bincount(rows, minlength=blocks * height)
    offsets = offsets_of(device, counts.reshape(blocks, height).max(1))
    size = int(offsets[-1]) * height
    # Short rows leave many places empty, but cost `spmm` as much.
    if counts.max() > LONGEST_ROW or size > MOST_FILL * pattern.nnz + counts.size + FEW_PLACES:
        return None
    order = np.argsort(rows, kind="stable")
    rows = rows[order]
    ranks = np.arange(pattern.nnz) - offsets_of(device, counts)[rows]
    places = (offsets[rows // height] + ranks) * height + rows % height
    starts, entries = np.zeros(size, INT32), np.full(size, ABSENT)
    starts[places], entries[places] = cols[order] + height, order
    return offsets, starts, entries


def _for_columns(device: Device, pattern: Pattern, width: int) -> Pattern:
    if width == 1:
        return pattern
    coords = [(x[:, None] * np.int64(width) + np.arange(width)).ravel() for x in pattern.on(device)]
    return make_pattern(device, coords, (pattern.shape[0] * width,) * 2, canonical=False)

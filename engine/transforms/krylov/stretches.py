"""A square pattern as short stretches of diagonals, each of which crosses one block of rows."""

from typing import NamedTuple

import numpy as np

from argand.engine.patterns.index import ABSENT, Index, offsets_of
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import Device, plan

LONGEST_ROW = 256  # stretches, whose terms are added one after the other
SAMPLE = 4096  # entries, which show whether it is worth planning


class Stretches(NamedTuple):
    height: int  # of a block
    offsets: Index  # of each block's stretches, from left to right
    starts: Index  # each stretch's first column, plus the height, as it may begin before the matrix
    sources: Index  # the entry at each place, or ABSENT


@plan
def stretches_of(
    device: Device, pattern: Pattern, height: int, most_fill: float
) -> list[Stretches]:
    """One, or none if there would be more than `most_fill` places for each entry."""
    device.budget.require(64 * pattern.nnz, "planning a product")
    (rows, cols), span = pattern.on(device), pattern.shape[0] + height
    lanes = rows % height
    keys = (rows // height).astype(np.int64) * span + (cols - lanes) + height
    sample = keys[keys.size // 2 :][:SAMPLE]
    if pattern.canonical and np.unique(sample).size * height > most_fill * SAMPLE:
        return []
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
    blocks, starts = np.divmod(keys[is_first], span)
    counts = np.bincount(blocks, minlength=-(-pattern.shape[0] // height))
    if starts.size * height > most_fill * pattern.nnz or counts.max() > LONGEST_ROW:
        return []
    sources = np.full(starts.size * height, ABSENT)
    sources[(np.cumsum(is_first) - 1) * height + lanes[order]] = order
    offsets = Index(device, offsets_of(device, counts), starts.size + 1)
    entries = Index(device, sources, pattern.nnz, unique=True, partial=True)
    return [Stretches(height, offsets, Index(device, starts, span), entries)]

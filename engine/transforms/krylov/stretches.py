"""A square pattern as short stretches of diagonals, each of which crosses one block of rows."""

import itertools
from typing import NamedTuple

import numpy as np

from argand.engine.patterns.index import ABSENT, Index, offsets_of
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import index_dtype_for

LONGEST_ROW = 256  # stretches, whose terms are added one after the other
SLAB = 1 << 16  # entries that are planned at once, if they are in order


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
    (rows, cols), span, nnz = pattern.on(device), pattern.shape[0] + height, pattern.nnz
    cuts = rows.searchsorted(rows[::SLAB] // height * height).tolist() if pattern.canonical else []
    edges = [*sorted({0, *cuts}), nnz]
    device.budget.require(
        int(8 * most_fill * nnz) + 64 * int(np.diff(edges).max()), "planning a product"
    )
    keys, sources, places = [], [], 0
    for first, end in itertools.pairwise(edges):
        blocks, lanes = np.divmod(rows[first:end].astype(np.int64), height)
        own, numbers = np.unique(
            blocks * span + cols[first:end] - lanes + height, return_inverse=True
        )
        if (places := places + own.size * height) > most_fill * nnz:
            return []
        keys.append(own)
        sources.append(np.full(own.size * height, ABSENT, index_dtype_for(nnz)))
        sources[-1][numbers * height + lanes] = np.arange(first, end)
    blocks, starts = np.divmod(np.concatenate(keys), span)
    counts = np.bincount(blocks, minlength=-(-pattern.shape[0] // height))
    if counts.max() > LONGEST_ROW:
        return []
    offsets = Index(device, offsets_of(device, counts), starts.size + 1)
    entries = Index(device, np.concatenate(sources), nnz, unique=True, partial=True)
    return [Stretches(height, offsets, Index(device, starts, span), entries)]

"""What a back end is told, to find extremes or running sums along runs of rows."""

from typing import Literal, NamedTuple

from argand.engine.patterns.index import Index, Runs
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import DType, index_dtype_for

NARROW_BYTES = 256


def longest_run(width: int, dtype: DType) -> int:
    """The rows that are walked at once. Each wide one is a stream of memory to read."""
    return 512 if width * dtype.itemsize <= NARROW_BYTES else 16


class Search(NamedTuple):
    """For the largest or smallest of each column of a run, where NaN beats all.

    With `places`, also for the first row that has it: its number, or what an earlier pass gave it.
    """

    largest: bool
    places: Literal["rows", "earlier"] | None


class Blocks(NamedTuple):
    """`outer` runs of `length` rows of `width` real numbers, each cut into blocks of `rows`."""

    outer: int
    length: int
    width: int
    rows: int
    reverse: bool

    @property
    def per_run(self) -> int:
        return -(-self.length // self.rows)


@plan
def even_runs(device: Device, outer: int, length: int, rows: int) -> Runs:
    """The block of each row, for `outer` runs of `length` rows that are cut after every `rows`."""
    xp, count = device.xp, -(-length // rows)
    device.budget.require(24 * outer * count, "the runs along an axis")
    bound = outer * length + 1
    starts = xp.arange(0, bound, length, dtype=index_dtype_for(bound))
    if count > 1:
        starts = (starts[:, None] + xp.arange(count) * rows).ravel()[: outer * count + 1]
    offsets = Index(device, starts, bound)
    offsets.longest_step = min(rows, length)
    return Runs(offsets)

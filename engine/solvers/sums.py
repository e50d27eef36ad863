"""Lists of sums of products, laid out so that a kernel walks them with few surprises."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.fast_plans import sort_by_counting
from argand.engine.cpu.routines import routine
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers.analysis.structure import integers

LONG_SUM = 31  # terms. The end of a longer loop is mispredicted at little cost


class Sums(NamedTuple):
    """Sum number i is that of line `lines[i]`, and has `terms[ends[i]:ends[i + 1]]`.

    A term is the position of an entry, and then that of the number by which it is multiplied.
    """

    lines: HostArray
    ends: HostArray
    terms: HostArray


def sorted_by(keys: HostArray, bound: int) -> tuple[HostArray, HostArray]:
    """A stable order, and where each key starts in it."""
    order, starts = integers(keys.size), integers(bound + 2, 0)
    sort_by_counting(keys.size, bound, keys.astype(INT32, copy=False), starts, order)
    return order, starts[:-1]


def in_stages(stages: HostArray, lengths: HostArray) -> HostArray:
    """Sums by stage, and within one by length, so that branches are predicted."""
    by_length, _ = sorted_by(np.minimum(lengths, LONG_SUM), LONG_SUM + 1)
    return by_length.take(sorted_by(stages.take(by_length), int(stages.max()) + 1)[0])


def sums_of(stages: HostArray, lines: HostArray, entries: HostArray, numbers: HostArray) -> Sums:
    """Term t belongs to line `lines[t]`, and each line to one of the `stages`."""
    by_line, starts = sorted_by(lines, stages.size)
    order = in_stages(stages, np.diff(starts))
    sums = Sums(order, integers(order.size + 1, 0), integers(2 * lines.size))
    entries, numbers = (x.astype(INT32, copy=False) for x in (entries, numbers))
    _collect(order.size, starts, by_line, entries, numbers, sums)
    return sums


@routine
def _collect(
    count: int,
    starts: HostArray,
    by_line: HostArray,
    entries: HostArray,
    numbers: HostArray,
    sums: Sums,
) -> None:
    end = 0
    for number in range(count):
        line = sums.lines[number]
        for at in range(starts[line], starts[line + 1]):
            sums.terms[2 * end] = entries[by_line[at]]
            sums.terms[2 * end + 1] = numbers[by_line[at]]
            end += 1
        sums.ends[number + 1] = end


def cuts(ends: HostArray, most: int) -> list[int]:
    """Boundaries of runs of sums, each with about `most` sums and terms at most."""
    if ends.size + int(ends[-1]) <= most:
        return [0, ends.size - 1]
    before = ends + np.arange(ends.size)
    pieces = -(-int(before[-1]) // most)
    found = np.searchsorted(before, np.arange(pieces + 1) * int(before[-1]) // pieces)
    return list(np.unique(found).tolist())

"""Ops that join tensors, or take one apart."""

import functools

import numpy as np

from .. import plain
from ..record import Record, Refusal
from ..samples import BIG, DENSE, LONG, SKEWED, SPARSE, Sample, coo, csr, dense
from .binary import merged
from .shapes import along, rearranged


def add_n(tensors):
    array = np.asarray(functools.reduce(np.add, [tensor.array for tensor in tensors]))
    if all(tensor.sparse for tensor in tensors):
        return merged(array, tensors, np.logical_or)
    return plain.dense(array)


def stack(tensors, axis=0):
    sparse_dim = max(tensor.sparse_dim for tensor in tensors)
    sparse_dim += axis % (tensors[0].ndim + 1) <= sparse_dim
    return rearranged(lambda *arrays: np.stack(arrays, axis), tensors, sparse_dim)


def concat(tensors, axis=0):
    sparse_dim = max(tensor.sparse_dim for tensor in tensors)
    return rearranged(lambda *arrays: np.concatenate(arrays, axis), tensors, sparse_dim)


def select(x, index, axis=0):
    sparse_dim = x.sparse_dim - (axis % x.ndim < x.sparse_dim)
    return along([axis], lambda array: array.take(index, axis), x, sparse_dim)


def unstack(x, axis=0):
    return [select(x, index, axis) for index in range(x.shape[axis])]


def several(layout, count=3):
    return [layout.but(pattern=number) for number in range(count)]


def along_axes(layouts, extra=0):
    """Each layout with one axis, in turn from the start and from the end."""
    for number, layout in enumerate(layouts):
        if rank := len(layout.shape) + extra:
            yield layout, number // 2 % rank - rank * (number % 2)


ROWS = coo(16, 8, sparse_dim=1, unsorted=True)
MIXED = [
    [csr(5, 7), coo(5, 7, pattern=1, unsorted=True)],
    [coo(5, 7), csr(5, 7, fill=0), csr(5, 7, pattern=1)],
    [csr(5, 7), csr(5, 7, pattern=1, dtype="float32")],
    [dense(4, 5), dense(4, 5, dtype="int8"), dense(4, 5, dtype="complex64")],
    [dense(5, 7), csr(5, 7)],
    [csr(5, 7)],
    [dense(3)],
]
JOINS = [*(Sample(tensors) for tensors in MIXED), Sample([dense(4, 8)] * 32)]
BIG_JOINS = [Sample(several(SKEWED, 2)), Sample([dense(331, 209)] * 2, axis=1)]
LIST_REFUSALS = [
    Refusal(Sample([]), "one|empty"),
    Refusal(Sample([dense(3, 4), dense(3, 5)]), r"4\).*5\)"),
    Refusal(Sample([csr(3, 4), csr(4, 3)]), r"4\).*3\)"),
]

RECORDS = [
    Record(
        "add_n",
        add_n,
        [
            *(Sample(several(layout)) for layout in DENSE + SPARSE + BIG),
            *(Sample([layout] * 3) for layout in [*SPARSE[:4], LONG]),
            *JOINS,
            Sample([dense(16, 256)] * 32),
            Sample(several(ROWS, 32)),
            Sample([*several(ROWS), dense(16, 8)]),
            Sample([dense(16, 8), csr(16, 8), ROWS, coo(16, 8, pattern=1), dense(16, 8)]),
            Sample([ROWS, csr(16, 8), coo(16, 8, pattern=1)]),
            Sample([csr(16, 8), ROWS]),
        ],
        LIST_REFUSALS,
    ),
    Record(
        "stack",
        stack,
        [
            *(Sample(several(x), axis=axis) for x, axis in along_axes(DENSE * 2, 1)),
            *(Sample(several(x), axis=axis) for x, axis in along_axes(SPARSE[:13], 1)),
            *(Sample(several(x)) for x in SPARSE[13:] + SPARSE[2:3]),
            *(Sample(several(ROWS), axis=axis) for axis in (1, 2)),
            *JOINS,
            *BIG_JOINS,
        ],
        [*LIST_REFUSALS, Refusal(Sample([dense(3)], axis=2), "axis")],
    ),
    Record(
        "unstack",
        unstack,
        [
            *(Sample(x, axis=axis) for x, axis in along_axes(DENSE * 2 + SPARSE)),
            *(Sample(x) for x in (csr(3, 4, 5, unsorted=True), coo(4, 3, sparse_dim=1))),
            Sample(coo(4, 3, sparse_dim=1), axis=1),
            Sample(dense(70_001, 2), axis=-1),
            Sample(csr(2, 331, 409)),
        ],
        [Refusal(Sample(dense(3), axis=1), "axis"), Refusal(Sample(dense()), "axis")],
    ),
    Record(
        "select",
        select,
        [Sample(x, index=2, axis=axis) for x in (dense(4, 5), csr(3, 4, 5)) for axis in (0, -1)],
        [Refusal(Sample(dense(3), index=3, axis=0), "3")],
    ),
    Record(
        "concat",
        concat,
        [
            *(Sample(several(x), axis=axis) for x, axis in along_axes(DENSE * 2 + SPARSE)),
            Sample([dense(2, 3), dense(0, 3), dense(4, 3)]),
            Sample([dense(3, 2), dense(3, 0), dense(3, 5)], axis=-1),
            Sample([csr(2, 7), csr(0, 7), coo(5, 7, unsorted=True)]),
            Sample([csr(5, 2, unsorted=True), csr(5, 0), csr(5, 6)], axis=1),
            Sample([ROWS, coo(3, 8, sparse_dim=1)]),
            Sample([ROWS, coo(16, 3, sparse_dim=1)], axis=1),
            *JOINS,
            *BIG_JOINS,
        ],
        [*LIST_REFUSALS, Refusal(Sample([dense(3)], axis=1), "axis")],
    ),
]

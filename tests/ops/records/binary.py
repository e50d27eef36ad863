"""Arithmetic on two tensors."""

import functools

import numpy as np

from .. import plain
from ..plain import Plain, array_of
from ..record import REAL, Record, Refusal
from ..samples import BIG, BLOCKS, DENSE, LONG, SKEWED, SPARSE, Sample, coo, csr, dense
from .unary import DENSIFIES


def merged(array, tensors, combine):
    """The array on the sparse tensors' union or intersection, in the first one's format."""
    first = tensors[0]
    if all(np.array_equal(first.coords, other.coords) for other in tensors):
        return first.filled_from(array)
    stored = functools.reduce(combine, [tensor.stored for tensor in tensors])
    sparse_dim = max(tensor.sparse_dim for tensor in tensors)
    format = first.format if sparse_dim == array.ndim else "coo"
    return plain.sparse(format, array, stored, sparse_dim, first.index_dtype)


def stretched(x, shape):
    """A sparse tensor broadcast to a shape."""
    if x.shape == shape:
        return x
    sparse_dim = x.sparse_dim + len(shape) - x.ndim
    format = "csr" if x.format == "csr" and len(shape) <= 3 else "coo"
    array, stored = (np.broadcast_to(each, shape) for each in (x.array, x.stored))
    return plain.sparse(format, array, stored, sparse_dim, x.index_dtype)


def binary(function, combine, dense_wins):
    def reference(x, y):
        array = np.asarray(function(array_of(x), array_of(y)))
        sparse = [item for item in (x, y) if isinstance(item, Plain) and item.sparse]
        if not sparse or (len(sparse) == 1 and dense_wins):
            return plain.dense(array)
        if function is np.divide and isinstance(y, Plain) and y.shape != array.shape:
            sparse = sparse[:1]
        return merged(array, [stretched(item, array.shape) for item in sparse], combine)

    return reference


def make_complex(re, im):
    return (re + 1j * im).astype(np.result_type(re, im, np.complex64))


def small(samples):
    """For an op that differs from another only in its arithmetic."""
    return [sample for sample in samples if not sample.large]


def both_ways(pairs):
    return [Sample(*pair[::way]) for pair in pairs for way in (1, -1)]


DENSE_PAIRS = [
    *(Sample(x, x) for x in DENSE + BLOCKS),
    *both_ways([(dense(4, 5), dense(5)), (dense(2, 1, 4), dense(3, 1)), (dense(3, 4), dense())]),
    *both_ways([(dense(0, 3), dense(3)), (dense(9), 0.3)]),
    Sample(dense(331, 409), dense(409)),
    Sample(dense(331, 1), dense(331, 409)),
    Sample(LONG, dense()),
]
SPARSE_PAIRS = [
    *(Sample(x, x) for x in SPARSE[:4] + SPARSE[6::2]),
    *(Sample(x, x.but(pattern=1)) for x in SPARSE),
    *both_ways(
        [
            (csr(5, 7), coo(5, 7)),
            (csr(5, 7, unsorted=True), coo(5, 7, pattern=1, unsorted=True)),
            (coo(5, 7), coo(5, 7, unsorted=True)),
            (csr(5, 7), csr(5, 7, fill=0)),
            (csr(5, 7, fill=0.3), csr(5, 7, fill=1)),
            (csr(3, 4, 5), coo(3, 4, 5, pattern=1)),
            (csr(7, 3), coo(7, 3, sparse_dim=1)),
            (coo(4, 3, 2, sparse_dim=1), coo(4, 3, 2, sparse_dim=2, pattern=1)),
        ]
    ),
    Sample(SKEWED, SKEWED),
    *(Sample(x, x.but(pattern=1)) for x in BIG),
]
STRETCHED_PAIRS = both_ways(
    [
        (csr(5, 7), csr(3, 5, 7)),
        (csr(5, 7), coo(5, 1)),
        (coo(5, 1), coo(1, 7)),
        (coo(7, unsorted=True), csr(5, 7, fill=0)),
        (coo(4, 1, 3, sparse_dim=1), coo(4, 2, 1, sparse_dim=2)),
    ]
)
BY_STRETCHED = [Sample(x, coo(5, 1, fill=1)) for x in (csr(5, 7), coo(1, 7), csr(3, 5, 7))]
WITH_DENSE = [
    *((x, dense(*x.shape)) for x in SPARSE[::2]),
    *((x, dense(x.shape[-1])) for x in SPARSE[1::2]),
    (csr(5, 7, unsorted=True), dense(5, 1)),
    (csr(3, 4, 5), dense(3, 1, 5)),
    (coo(4, 5, 2, 3, sparse_dim=2), dense(5, 1, 3)),
    (coo(4, 5, 2, 3, sparse_dim=2), dense(4, 1, 2, 1)),
    (coo(5, 7), dense(1, 1)),
    (csr(5, 7), dense(3, 1, 1)),
    (coo(5, 1, unsorted=True), dense(2, 1, 7)),
    (coo(7, 1, sparse_dim=1), dense(3)),
]
BIG_WITH_DENSE = [Sample(SKEWED, dense(1409)), Sample(BIG[1], dense(389, 1))]
WITH_SCALAR = [(csr(5, 7), 0.3), (coo(5, 7, unsorted=True), 2), (coo(7, 3, sparse_dim=1), 1 - 2j)]
WITH_SCALAR += [(csr(3, 4, 5), dense()), (csr(5, 7, fill=0), dense())]
SCALARS = both_ways([(dense(9), 2), (dense(), 1 - 2j)])
REAL_MIXES = both_ways(
    [
        (csr(5, 7), csr(5, 7, pattern=1, dtype="float32")),
        (dense(4, 5), dense(5, dtype="float64")),
        (dense(4, 5), dense(4, 5, dtype="int8")),
    ]
)
MIXES = [*REAL_MIXES, *both_ways([(coo(5, 7), coo(5, 7, dtype="complex64"))])]
COMMON = [*DENSE_PAIRS, *SPARSE_PAIRS, *SCALARS, *MIXES, *BIG_WITH_DENSE]

MISMATCHES = [
    Refusal(Sample(x, y), r"\(3, 4\)")
    for x, y in [(dense(3, 4), dense(3)), (csr(3, 4), csr(4, 3)), (coo(3, 4), dense(5))]
]
SUM_REFUSALS = [*MISMATCHES, *(Refusal(s, DENSIFIES) for s in both_ways([(csr(3, 4), 1)]))]
SUMS = [*COMMON, *STRETCHED_PAIRS, *both_ways(WITH_DENSE)]

RECORDS = [
    Record("add", binary(np.add, np.logical_or, True), SUMS, SUM_REFUSALS),
    Record("subtract", binary(np.subtract, np.logical_or, True), small(SUMS), SUM_REFUSALS),
    Record(
        "multiply",
        binary(np.multiply, np.logical_and, False),
        [*COMMON, *STRETCHED_PAIRS, *both_ways(WITH_DENSE + WITH_SCALAR)],
        MISMATCHES,
    ),
    Record(
        "divide",
        binary(np.divide, np.logical_or, False),
        [*small(COMMON), *BY_STRETCHED, *(Sample(*pair) for pair in WITH_DENSE + WITH_SCALAR)],
        [*MISMATCHES, *(Refusal(Sample(x, csr(3, 4)), DENSIFIES) for x in (1, dense(3, 4)))],
    ),
    *(
        Record(
            name,
            binary(getattr(np, name), np.logical_or, False),
            [Sample(dense(4, 5), dense(5)), Sample(dense(9), 2), Sample(csr(5, 7), dense(5, 1))],
            [MISMATCHES[0], Refusal(Sample(dense(3, 4), csr(3, 4)), DENSIFIES)],
            ("float64", "int32", "uint8", "bool"),
            constant=name == "floor_divide",
        )
        for name in ("floor_divide", "remainder")
    ),
    Record(
        "complex",
        binary(make_complex, np.logical_or, True),
        small([*DENSE_PAIRS, *SPARSE_PAIRS, *REAL_MIXES, *both_ways(WITH_DENSE[:3])]),
        [*MISMATCHES, Refusal(Sample(dense(3), dense(3, dtype="complex64")), "real|complex")],
        REAL,
    ),
    Record(
        "add_bias",
        lambda x, bias: x.filled_from(x.array + array_of(bias)),
        [
            *(Sample(*pair) for pair in WITH_DENSE[:-3] + WITH_SCALAR),
            *BIG_WITH_DENSE,
            Sample(dense(4, 5), dense(5)),
            Sample(csr(5, 7), dense(7, dtype="float32")),
        ],
        [MISMATCHES[2], Refusal(Sample(csr(3, 4), csr(3, 4)), "dense")],
    ),
]

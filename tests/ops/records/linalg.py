"""Products and linear systems."""

import numpy as np

from .. import plain
from ..record import ALL, COMPLEX, FLOATS, Record, Refusal
from ..samples import BIG, MATRICES, SKEWED, Sample, coo, csr, dense
from .binary import binary

add = binary(np.add, np.logical_or, True)


def matmul(x, y):
    array = np.asarray(x.array @ y.array)
    if x.ndim == 2 and y.ndim == 1 and y.shape[0] > 10_000:  # BLAS's long sums drift on some CPUs
        array = (x.array * y.array).sum(axis=1, dtype=array.dtype)
    if not (x.sparse and y.sparse and array.ndim):
        return plain.dense(array)
    stored = x.stored.astype(np.float32) @ y.stored.astype(np.float32) > 0
    format = x.format if array.ndim in (2, 3) else "coo"
    return plain.sparse(format, array, stored, None, x.index_dtype)


def addmm(input, x, y, beta=1, alpha=1):
    product = matmul(x, y)
    return add(input.with_values(beta * input.values), product.with_values(alpha * product.values))


def solve(A, b, *settings, **options):
    dtype = np.result_type(A.dtype, b.dtype)
    matrix, sides = (x.array.astype(plain.widest(dtype)) for x in (A, b))
    if b.ndim == A.ndim - 1:
        return plain.dense(np.linalg.solve(matrix, sides[..., None])[..., 0].astype(dtype))
    return plain.dense(np.linalg.solve(matrix, sides).astype(dtype))


BATCH = csr(3, 4, 5)
TIMES_VECTOR = [
    *(Sample(x, dense(7)) for x in [*MATRICES, dense(5, 7)]),
    *(Sample(x, dense(x.shape[1])) for x in [csr(0, 3), coo(3, 0), *BIG]),
    Sample(coo(7, 3, sparse_dim=1), dense(3)),
    Sample(csr(5, 7), dense(7, dtype="float32")),
    Sample(csr(5, 7, dtype="float64"), dense(7)),
    Sample(csr(2, 70_001, fill=0.9), dense(70_001)),
]
PRODUCTS = [
    *TIMES_VECTOR,
    *(Sample(x, dense(7, 3)) for x in MATRICES),
    *(Sample(csr(5, 7), dense(7, columns)) for columns in (0, 1, 2, 4, 8, 12, 17, 67)),
    *(Sample(dense(*shape), y) for shape in [(5,), (3, 5)] for y in MATRICES[1::2] + MATRICES[:1]),
    *(Sample(x, y.but(shape=(7, 6))) for x, y in zip(MATRICES, MATRICES[::-1], strict=True)),
    *(Sample(x, x.but(shape=(7, 6), fill=0.3)) for x in MATRICES),
    Sample(csr(5, 7), csr(7, 6, dtype="float32")),
    Sample(csr(5, 0), csr(0, 6)),
    Sample(csr(5, 7), coo(7)),
    Sample(coo(5), csr(5, 7)),
    Sample(coo(7), dense(7)),
    Sample(coo(7, 3, sparse_dim=1), dense(3, 4)),
    Sample(coo(7, 3, sparse_dim=1), csr(3, 4)),
    *(
        Sample(dense(*left), dense(*right))
        for left, right in [
            ((4, 5), (5, 3)),
            ((5,), (5,)),
            ((5,), (5, 3)),
            ((2, 4, 5), (2, 5, 3)),
            ((2, 1, 4, 5), (3, 5, 2)),
            ((2, 4, 5), (5,)),
            ((4, 0), (0, 3)),
        ]
    ),
    *(Sample(x, dense(3, 5, 2)) for x in (BATCH, coo(3, 4, 5, unsorted=True))),
    *(Sample(BATCH, y) for y in (dense(5, 2), dense(5), csr(3, 5, 6, pattern=1), csr(5, 6))),
    *(Sample(x, BATCH) for x in (dense(3, 2, 4), dense(2, 4), csr(6, 4))),
    Sample(csr(5, 7), dense(2, 7, 3)),
    Sample(dense(2, 3, 5), csr(5, 7)),
    Sample(SKEWED, dense(1409, 12)),
    Sample(dense(5, 331), SKEWED),
    Sample(SKEWED, csr(1409, 200, fill=0.02)),
    Sample(csr(300, 331, fill=0.01, unsorted=True), SKEWED),
]
SYSTEM = csr(6, 6, matrix="dominant")
DEFINITE = SYSTEM.but(matrix="definite")
SYSTEMS = [
    SYSTEM,
    SYSTEM.but(unsorted=True),
    SYSTEM.but(format="coo", duplicates=True),
    SYSTEM.but(format="coo", unsorted=True),
    DEFINITE,
    SYSTEM.but(fill=0),
    dense(6, 6, matrix="dominant"),
]
INNER = [Refusal(Sample(x, dense(5)), r"\(5,\)") for x in (csr(3, 4), dense(3, 4))]

RECORDS = [
    Record(
        "matmul",
        matmul,
        PRODUCTS,
        [
            *INNER,
            Refusal(Sample(csr(3, 4), csr(3, 4)), r"\(3, 4\)"),
            Refusal(Sample(csr(3, 4), dense()), r"\(\)"),
            Refusal(Sample(BATCH, dense(2, 5, 2)), r"\(3,.*\(2,"),
        ],
    ),
    Record("mv", matmul, TIMES_VECTOR, [*INNER, Refusal(Sample(csr(3, 4), dense(4, 2)), "vector")]),
    Record(
        "addmm",
        addmm,
        [
            *(Sample(dense(5, 3), x, dense(7, 3), beta=0.5, alpha=2 - 1j) for x in MATRICES),
            *(Sample(x, x.but(shape=(5, 4)), csr(4, 7), beta=2, alpha=0.3) for x in MATRICES),
            Sample(dense(3), dense(5, 7), dense(7, 3)),
            Sample(csr(5, 3), csr(5, 7), dense(7, 3)),
            Sample(dense(5, 6), csr(5, 7), csr(7, 6), beta=0),
            Sample(dense(331, 4), SKEWED, dense(1409, 4), alpha=0.5),
        ],
        [Refusal(Sample(dense(2, 2), csr(3, 4), dense(4, 5)), r"\(2, 2\)")],
        ALL[:-1],  # a product of bools is logical, which the precise reference can't follow
        slack=2,
    ),
    Record(
        "masked_matmul",
        lambda x, y, mask: mask.filled_from(x.array @ y.array),
        [
            *(Sample(dense(5, 3), dense(3, 7), mask) for mask in MATRICES),
            *(Sample(dense(5, k), dense(k, 7), csr(5, 7, dtype="bool")) for k in (0, 1, 8, 19)),
            *(Sample(dense(3, 4, 2), dense(3, 2, 5), mask) for mask in (BATCH, coo(3, 4, 5))),
            Sample(dense(5, 3), dense(3, 7, dtype="float32"), csr(5, 7)),
            Sample(dense(7, 2), dense(2, 3), coo(7, 3, sparse_dim=1)),
            Sample(dense(331, 5), dense(5, 1409), SKEWED),
        ],
        [
            Refusal(Sample(dense(3, 2), dense(2, 5), csr(3, 4)), r"\(3, 4\)"),
            Refusal(Sample(dense(3, 2), dense(2, 4), dense(3, 4)), "sparse"),
        ],
    ),
    Record(
        "solve",
        solve,
        [
            *(Sample(A, dense(*shape)) for A in SYSTEMS for shape in [(6,), (6, 3)]),
            Sample(SYSTEM, dense(6, dtype="float64")),
            Sample(SYSTEM.but(dtype="float64"), dense(6, 2)),
            Sample(SYSTEM, dense(6, 0)),
            Sample(csr(0, 0, matrix="dominant"), dense(0)),
            Sample(csr(1, 1, matrix="dominant"), dense(1)),
            Sample(csr(3, 4, 4, matrix="dominant"), dense(3, 4, 2)),
            Sample(csr(3, 4, 4, matrix="dominant", fill=1), dense(3, 4)),
            Sample(csr(200, 200, matrix="dominant", fill=0.03), dense(200, 2)),
            Sample(SYSTEM, dense(6), "qmr", 1e-15, None, "auto", "raise", dense(6)),
            Sample(DEFINITE, dense(6), "minres", 1e-15, None, DEFINITE.but(pattern=1)),
        ],
        [
            Refusal(Sample(csr(3, 4), dense(3)), "square"),
            Refusal(Sample(csr(3, 3), dense(4)), r"\(4,\)"),
            Refusal(Sample(csr(3, 3), dense(3), method="guess"), "guess"),
        ],
        (*COMPLEX, *FLOATS),
        slack=4,
    ),
]

"""Conversions, constructors, and ops that read or replace a tensor's values."""

from dataclasses import replace

import numpy as np

from .. import plain
from ..record import Record, Refusal
from ..samples import BIG, DENSE, LONG, SKEWED, SPARSE, Sample, coo, csr, dense

EVERY = [Sample(x) for x in DENSE + SPARSE]
EVERY_SPARSE = [Sample(x) for x in SPARSE + BIG]
NOT_DENSE = [Refusal(Sample(dense(3, 4)), "sparse")]
HOLEY = [dense(*shape, fill=0.5) for shape in [(5, 7), (3, 4, 5), (0, 3), (389, 601)]]
HOLEY.append(dense(5, 7, fill=0))


def to_sparse_coo(x, sparse_dim=None):
    if not x.sparse:
        return plain.sparse("coo", x.array, x.array != 0, sparse_dim)
    if sparse_dim in (None, x.sparse_dim):
        return replace(x, format="coo")
    return plain.sparse("coo", x.array, x.stored, sparse_dim, x.index_dtype)


def to_sparse_csr(x):
    if x.format == "csr":
        return x
    return plain.sparse("csr", x.array, x.stored if x.sparse else x.array != 0, None, x.index_dtype)


def assembled(format, coords, values, shape):
    """Duplicates are summed and sorted; without any, the entries keep their order."""
    index_dtype, coords = coords.dtype.name, coords.astype(np.int64)
    keys = np.ravel_multi_index(coords, shape[: len(coords)]) if coords.size else coords[0]
    _, firsts, slots = np.unique(keys, return_index=True, return_inverse=True)
    distinct = coords[:, firsts]
    if distinct.shape == coords.shape:
        return plain.Plain(format, shape, values.array, coords, index_dtype)
    sums = np.zeros((distinct.shape[1], *values.shape[1:]), values.dtype)
    np.add.at(sums, slots, values.array)
    return plain.Plain(format, shape, sums, distinct, index_dtype)


def sparse_coo_tensor(indices, values, shape):
    return assembled("coo", indices, values, shape)


def sparse_csr_tensor(crows, cols, values, shape):
    return assembled("csr", plain.csr_coords(crows, cols, shape).astype(cols.dtype), values, shape)


def structure_of(layout, index_dtype="int64"):
    return layout.make(np.random.default_rng(0), "bool", index_dtype)


def coo_sample(layout, index_dtype):
    made = structure_of(layout)
    return Sample(made.coords.astype(index_dtype), dense(*made.values.shape), shape=made.shape)


def csr_sample(layout, index_dtype):
    made = structure_of(layout)
    crows, cols = made.crows.astype(index_dtype), made.coords[-1].astype(index_dtype)
    return Sample(crows, cols, dense(len(cols)), shape=made.shape)


def constructions(sample, format):
    layouts = [x for x in SPARSE + BIG if x.format == format and not x.duplicates]
    return [sample(x, ("int32", "int64")[number % 2]) for number, x in enumerate(layouts)]


def scattered(count, shape, sparse_dim):
    """Entries at random positions, many of which coincide."""
    indices = np.random.default_rng(count).integers(0, shape[:sparse_dim], (count, sparse_dim)).T
    return Sample(indices, dense(count, *shape[sparse_dim:]), shape=shape)


def full_like(x, fill_value, dtype=None):
    return x.with_values(np.full(x.values.shape, fill_value).astype(dtype or x.dtype))


def values_for(layout, **options):
    return dense(*structure_of(layout).values.shape, **options)


RECORDS = [
    Record("to_dense", lambda x: plain.dense(x.array), [Sample(x) for x in DENSE + SPARSE + BIG]),
    Record(
        "to_sparse_coo",
        to_sparse_coo,
        [
            *(Sample(x) for x in [*HOLEY, dense(19, fill=0.5), *SPARSE, SKEWED]),
            *(Sample(x, sparse_dim=1) for x in HOLEY),
            Sample(dense(3, 4, 2, fill=0.3), sparse_dim=2),
            Sample(coo(7, 3, sparse_dim=1), sparse_dim=2),
            Sample(coo(4, 3, 2, sparse_dim=1, unsorted=True), sparse_dim=2),
            Sample(coo(3, 4, 5, unsorted=True), sparse_dim=2),
            Sample(csr(5, 7), sparse_dim=1),
        ],
        [Refusal(Sample(dense(3, 4), sparse_dim=wrong), "sparse_dim") for wrong in (0, 3)],
    ),
    Record(
        "to_sparse_csr",
        to_sparse_csr,
        [Sample(x) for x in HOLEY + SPARSE + BIG if len(x.shape) in (2, 3)],
        [Refusal(Sample(x), "CSR|csr") for x in (dense(3), coo(2, 2, 2, 2))],
    ),
    Record("coalesce", lambda x: x.sorted(), EVERY_SPARSE),
    Record("values", lambda x: plain.dense(x.values), EVERY_SPARSE, NOT_DENSE),
    Record(
        "indices", lambda x: plain.dense(x.coords.astype(x.index_dtype)), EVERY_SPARSE, NOT_DENSE
    ),
    Record(
        "with_values",
        lambda x, values: x.with_values(values.array),
        [
            *(Sample(x, values_for(x)) for x in [*SPARSE, SKEWED]),
            Sample(csr(5, 7, dtype="bool"), values_for(csr(5, 7))),
            Sample(coo(5, 7), values_for(coo(5, 7), dtype="float32")),
        ],
        [Refusal(Sample(csr(3, 4), dense(99)), "99")],
        dtype=lambda x, values: values.dtype,
    ),
    Record(
        "mask_as",
        lambda x, mask: mask.filled_from(x.array),
        [
            *(Sample(dense(*mask.shape), mask) for mask in SPARSE + BIG),
            *(Sample(mask.but(pattern=1), mask.but(dtype="bool")) for mask in [*SPARSE, SKEWED]),
            Sample(csr(5, 7), coo(5, 7, unsorted=True, dtype="int8")),
            Sample(coo(7, 3, sparse_dim=1), csr(7, 3)),
            Sample(csr(7, 3), coo(7, 3, sparse_dim=1)),
        ],
        [
            Refusal(Sample(dense(3, 5), csr(3, 4)), r"\(3, 4\)"),
            Refusal(Sample(dense(3, 4), dense(3, 4)), "sparse"),
        ],
    ),
    Record("zeros_like", lambda x: full_like(x, 0), EVERY),
    Record("ones_like", lambda x: full_like(x, 1), EVERY),
    Record(
        "full_like",
        full_like,
        [
            *(Sample(*sample.args, fill_value=3) for sample in EVERY),
            Sample(csr(5, 7, dtype="complex128"), fill_value=0.1 - 2j),
            Sample(dense(3, dtype="float32"), fill_value=np.inf),
            Sample(coo(5, 7), fill_value=0.1, dtype="float32"),
        ],
    ),
    Record(
        "sparse_coo_tensor",
        sparse_coo_tensor,
        [
            *constructions(coo_sample, "coo"),
            scattered(40, (3, 4), 2),
            scattered(9, (3, 2, 2), 1),
            scattered(LONG.shape[0], (90, 101), 2),
        ],
        [
            Refusal(
                Sample(np.array([[0, 3]]), dense(2), shape=(3,)), r"indices\[0\]\[1\] is 3", True
            ),
            Refusal(
                Sample(np.array([[0, -1]]), dense(2), shape=(3,)), r"indices\[0\]\[1\] is -1", True
            ),
            Refusal(Sample(np.array([[0, 1]]), dense(3), shape=(3,)), "values"),
            Refusal(Sample(np.array([[0.5]]), dense(1), shape=(3,)), "integer"),
        ],
    ),
    Record(
        "sparse_csr_tensor",
        sparse_csr_tensor,
        [
            *constructions(csr_sample, "csr"),
            Sample(np.array([0, 3, 3, 5]), np.array([2, 0, 2, 1, 1]), dense(5), shape=(3, 3)),
            Sample(np.array([0, 2, 0, 1]), np.array([1, 1, 0]), dense(3), shape=(2, 1, 2)),
        ],
        [
            Refusal(
                Sample(np.array(crows), np.array(cols), dense(count), shape=(2, 3)), message, True
            )
            for crows, cols, count, message in [
                ([0, 2, 1], [0, 1], 2, r"crows\[2\]"),
                ([0, 1, 1], [0, 1], 2, r"crows\[2\]"),
                ([1, 1, 2], [0, 1], 2, r"crows\[0\]"),
                ([0, 2], [0, 1], 2, "crows"),
                ([0, 1, 2], [0, 3], 2, r"cols\[1\]"),
                ([0, 1, 2], [0, 1], 3, "values"),
            ]
        ],
    ),
]

"""Sums, and what is built on them."""

import numpy as np

from .. import plain
from ..record import COMPLEX, FLOATS, Record, Refusal
from ..samples import BIG, BLOCKS, DENSE, LONG, MATRICES, SKEWED, SPARSE, Sample, coo, csr, dense
from .binary import SPARSE_PAIRS, WITH_DENSE, both_ways, small
from .lists import along_axes
from .shapes import HYBRID, along


def reduced(function, x, axis, keepdim):
    """A sum over all axes is dense. Over some, an entry is stored if any of its terms is."""
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis)
    axes = tuple(int(axis) % x.ndim for axis in axes)
    array = np.asarray(function(x.array, axes, keepdims=keepdim))
    if not x.sparse or len(axes) == x.ndim:
        return plain.dense(array)
    sparse_dim = x.sparse_dim - (not keepdim) * len([a for a in axes if a < x.sparse_dim])
    stored = x.with_values(np.ones(x.values.shape, bool))
    return along(axes, lambda a: a.any(axes, keepdims=keepdim), stored, sparse_dim).filled_from(
        array
    )


def sum(x, axis=None, dtype=None, keepdim=False):
    return reduced(lambda *args, **attrs: np.sum(*args, dtype=dtype, **attrs), x, axis, keepdim)


def mean(x, axis=None, keepdim=False):
    def average(array, axes, keepdims):  # np.mean, less its warning about empty arrays
        total = np.sum(array * 1.0, axes, keepdims=keepdims)
        return total / int(np.prod([array.shape[axis] for axis in axes]))

    return reduced(average, x, axis, keepdim)


def vdot(x, y):
    products = x.array.conj() * y.array  # summed pairwise, where np.vdot would drift
    return plain.dense(products.sum(dtype=products.dtype))


def norm(x, ord=None, axis=None, keepdim=False):
    def length(array, axes, keepdims):
        if (power := ord or 2) == np.inf:
            return np.abs(array * 1.0).max(axes, keepdims=keepdims)
        return np.sum(np.abs(array * 1.0) ** power, axes, keepdims=keepdims) ** (1 / power)

    return reduced(length, x, axis, keepdim)


def softmax(x, axis=-1):
    weights = np.where(x.stored, np.exp(x.array), 0)
    return x.filled_from(weights / weights.sum(axis, keepdims=True))


def log_softmax(x, axis=None):
    weights = np.where(x.stored, np.exp(x.array), 0)
    return x.filled_from(np.log(weights / weights.sum(axis, keepdims=True)))


def logsumexp(x, axis=None, b=1, keepdim=False):
    def of(array, axes, keepdims):
        terms = np.where(x.stored, np.exp(array) * plain.array_of(b), 0)
        return np.log(terms.sum(axes, keepdims=keepdims))

    return reduced(of, x, axis, keepdim)


def place(name):
    def reference(x, axis=None, keepdim=False):
        return plain.dense(getattr(np, name)(x.array, axis, keepdims=keepdim))

    samples = [
        x for x in WHOLE + ALONG if all(x.inputs[0].shape) and not np.ndim(x.attrs.get("axis"))
    ]
    samples += [Sample(csr(5, 7, fill=1, positive=True), axis=at) for at in (None, 0)]
    refusals = [Refusal(Sample(dense(0, 3)), "elements")]
    return Record(
        name, reference, samples[name == "argmin" :: 3], refusals, ("float32", "int16", "bool")
    )


def extreme(name, worst):
    def reference(x, axis=None, keepdim=False, stored=False):
        def find(array, axes, keepdims):
            array = np.where(x.stored, array, worst).astype(x.dtype) if stored else array
            return getattr(np, name)(array, axes, keepdims=keepdims)

        return reduced(find, x, axis, keepdim)

    samples = [sample for sample in WHOLE + ALONG if all(sample.inputs[0].shape)]
    samples = [sample for sample in samples if sample.inputs[0] not in BLOCKS]  # near ties
    of_stored = [Sample(csr(5, 7, dtype="float64"), axis=at, stored=True) for at in (None, 0, 1)]
    refusals = [
        Refusal(Sample(dense(0, 3), axis=0), "no element"),
        Refusal(Sample(csr(3, 4, fill=0), stored=True), "no stored", needs_data=True),
        Refusal(Sample(dense(3, dtype="complex64")), "real"),
    ]
    samples = small(samples)[name == "min" :: 3] + of_stored
    samples += [Sample(x.but(dtype="int64", positive=True), axis=0) for x in (*BIG, LONG)]
    return Record(name, reference, samples, refusals, ("float64", "float32", "uint8", "bool"))


WHOLE = [Sample(x) for x in [*DENSE, *BLOCKS, LONG, *SPARSE, SKEWED]]
ALONG = [
    *(Sample(x, axis=axis) for x, axis in along_axes(DENSE * 2 + SPARSE)),
    *(Sample(x, axis=axis, keepdim=True) for x, axis in along_axes([*DENSE, *SPARSE[1::2]])),
    *(Sample(x, keepdim=True) for x in (dense(2, 3), csr(5, 7))),
    *(
        Sample(x, axis=axes)
        for x in (dense(2, 3, 4), coo(3, 4, 5, unsorted=True), csr(3, 4, 5), HYBRID)
        for axes in ([0, 1], [-1, 0], [1, 2])
    ),
    Sample(HYBRID, axis=[2, 3]),
    Sample(csr(5, 7), axis=[1, 0]),
    *(Sample(x, axis=axis) for x in [*BIG, dense(331, 409), dense(3, 50_001)] for axis in (0, 1)),
]
BAD_AXES = [Refusal(Sample(csr(3, 4), axis=axis), "axis|axes") for axis in (2, -3, [0, 0], [0, -2])]

RECORDS = [
    Record(
        "sum",
        sum,
        [
            *WHOLE,
            *ALONG,
            Sample(csr(5, 7), dtype="complex128"),
            Sample(dense(4, 5, dtype="float32"), axis=0, dtype="float64"),
            Sample(coo(5, 7, dtype="int8"), axis=1, dtype="float32"),
            Sample(dense(4, 5, dtype="bool"), dtype="int32"),
        ],
        BAD_AXES,
        slack=4,  # NumPy's own sums drift along any axis but the last
    ),
    extreme("max", -np.inf),
    extreme("min", np.inf),
    place("argmax"),
    place("argmin"),
    Record(
        "cumsum",
        lambda x, **attrs: plain.dense(np.cumsum(x.array, **attrs)),
        [
            *(Sample(x) for x in [*DENSE, *BLOCKS]),
            *(Sample(x, axis=axis) for x, axis in along_axes([dense(2, 3, 4), dense(35, 37)] * 3)),
            Sample(dense(9, dtype="int8"), dtype="float32"),
            Sample(dense(2, 600, 3), axis=1),
        ],
        [Refusal(Sample(csr(3, 4)), "with_values"), Refusal(Sample(dense(3), axis=1), "axis")],
        slack=4,
    ),
    Record(
        "logsumexp",
        logsumexp,
        [
            *[x for x in small(WHOLE + ALONG) if x.inputs[0].fill and all(x.inputs[0].shape)][::5],
            Sample(dense(4, 5), 1, dense(5, positive=True)),
            Sample(csr(5, 7), None, dense(5, 1, positive=True)),
        ],
        BAD_AXES,
        (*FLOATS, *COMPLEX),
    ),
    Record(
        "log_softmax",
        log_softmax,
        [
            *(Sample(x) for x in [*DENSE, csr(5, 7), HYBRID]),
            *(Sample(x, axis=axis) for x, axis in along_axes([dense(2, 3, 4), *SPARSE[::3]])),
            Sample(dense(2, 3, 4), axis=(0, 2)),
        ],
        BAD_AXES,
        FLOATS,
    ),
    Record("mean", mean, small(WHOLE + ALONG)[::2], BAD_AXES, slack=4),
    Record(
        "vdot",
        vdot,
        [
            *(Sample(x, x) for x in [*DENSE, *BLOCKS, LONG]),
            *SPARSE_PAIRS[::2],
            *both_ways(WITH_DENSE[:10]),
            *both_ways([(dense(9), dense(9, dtype="float32"))]),
        ],
        [Refusal(Sample(dense(3), dense(4)), r"\(4,\)")],
    ),
    Record(
        "norm",
        norm,
        [
            *WHOLE,
            *(Sample(x, axis=axis) for x, axis in along_axes([dense(4, 5)] * 2 + MATRICES[:4])),
            Sample(dense(4, 5), axis=1, keepdim=True),
            *(Sample(x, ord=ord) for x in (dense(9), coo(19)) for ord in (1, 3, np.inf)),
            Sample(csr(5, 7), ord=2.5, axis=1),
        ],
        [Refusal(Sample(csr(3, 4), ord=2), "ord")],
    ),
    Record(
        "softmax",
        softmax,
        [
            *(Sample(x) for x in [*DENSE, *SPARSE, *BIG, dense(331, 409)] if x.shape),
            *(
                Sample(x, axis=0)
                for x in [dense(4, 5), *MATRICES[:4], csr(3, 4, 5), HYBRID, SKEWED]
            ),
            Sample(dense(2, 3, 4), axis=1),
        ],
        [
            Refusal(Sample(csr(3, 4, dtype=COMPLEX[1])), "real|complex"),
            Refusal(Sample(csr(3, 4), axis=2), "axis"),
        ],
        FLOATS,
    ),
]

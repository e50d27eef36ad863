"""Functions of one tensor, applied to each stored value."""

from dataclasses import replace

import numpy as np

import argand as ag

from ..plain import is_inexact
from ..record import ALL, COMPLEX, FLOATS, REAL, Record, Refusal
from ..samples import BLOCKS, DENSE, LONG, SKEWED, SPARSE, Sample, coo, csr, dense

DENSIFIES = "with_values.*to_dense|to_dense.*with_values"
# Layouts are handled alike for all these ops, so the others each take a share of them.
THOROUGH = ("abs", "sqrt", "isnan", "relu", "exp")


def inexact(array):
    """In the type that NumPy's sqrt would give."""
    return array if is_inexact(array.dtype) else array.astype(np.promote_types(array.dtype, "f2"))


def numeric(array):
    """Bools as NumPy's square reads them."""
    return array.astype(np.int8) if array.dtype == bool else array


def unary(name, function, attrs=({},), sparse=True, types=ALL, extra=(), refusals=(), **values):
    layouts = [*DENSE, *BLOCKS, *([*SPARSE, SKEWED] if sparse else [LONG])]
    if name not in THOROUGH:
        turn = sum(name.encode())
        layouts = [*DENSE[:2], BLOCKS[turn % 3], *(SPARSE[turn % 3 :: 3] if sparse else DENSE[2:])]
    samples = [
        Sample(layout.but(**values), **attrs[number % len(attrs)])
        for number, layout in enumerate(layouts)
    ]
    refusals = list(refusals)
    if not sparse:
        refusals += [Refusal(Sample(x, **attrs[0]), DENSIFIES) for x in (csr(3, 4), coo(3))]
    if types == REAL:
        refusals.append(Refusal(Sample(dense(3, dtype="complex64"), **attrs[0]), "real|complex"))

    def reference(x, **attrs):
        return x.with_values(function(x.values, **attrs))

    return Record(name, reference, [*samples, *extra], refusals, types)


def leaky_relu(x, negative_slope=0.01):
    return np.where(x > 0, x, x * negative_slope)


def cast(x, index_dtype=None, value_dtype=None):
    dtype = np.dtype(value_dtype or x.dtype)
    values = x.values if dtype.kind in "cb" else x.values.real
    if dtype.kind == "u":  # C leaves a negative float's result open, and processors differ
        values = values.astype(np.int64)
    index_dtype = (index_dtype or x.index_dtype) if x.sparse else None
    return replace(x, values=values.astype(dtype), index_dtype=index_dtype)


CASTS = [
    Sample(layout.but(scale=9, positive=True, dtype=source), value_dtype=target)
    for number, (source, target) in enumerate((a, b) for a in ALL for b in ALL)
    for layout in [(DENSE + SPARSE)[number % 8]]
]

RECORDS = [
    unary("abs", np.abs),
    unary("neg", np.negative),
    unary("conj", np.conj),
    unary("real", np.real),
    unary("imag", np.imag),
    unary("angle", lambda x: np.angle(numeric(x))),
    unary("sign", np.sign),
    unary("sqrt", np.sqrt, positive=True),
    unary("square", np.square),
    unary(
        "pow",
        lambda x, factor: x**factor,
        [{"factor": factor} for factor in (2, 3, 0.5, 2.0, 1, 2.5, 7)],
        extra=[
            *(Sample(dense(9, positive=True), factor=factor) for factor in (0, -1.0, -2.5, 1 + 2j)),
            *(Sample(dense(9, dtype="float64"), factor=factor) for factor in (-3, -2, 3, 4.0, 65)),
        ],
        refusals=[Refusal(Sample(csr(3, 4), factor=factor), DENSIFIES) for factor in (0, -1, -0.5)],
        positive=True,
    ),
    unary("scale", lambda x, factor: x * factor, [{"factor": f} for f in (0.3, 2, 1 - 2j, 0.0)]),
    unary("sin", np.sin),
    unary("tan", np.tan),
    unary("asin", np.arcsin),
    unary("atan", np.arctan),
    unary("sinh", np.sinh),
    unary("tanh", np.tanh),
    unary("asinh", np.arcsinh),
    unary("atanh", np.arctanh),
    unary("log1p", np.log1p),
    unary("expm1", np.expm1),
    unary("deg2rad", lambda x: inexact(x) * (np.pi / 180)),
    unary("rad2deg", lambda x: inexact(x) * (180 / np.pi)),
    unary("isnan", np.isnan),
    unary("isinf", np.isinf),
    unary("isfinite", np.isfinite, sparse=False),
    unary("floor", np.floor, types=REAL, scale=1.9),
    unary("ceil", np.ceil, types=REAL, scale=1.9),
    unary("rint", np.rint, scale=0.9),
    unary("relu", lambda x: np.maximum(numeric(x), 0), types=REAL),
    unary("relu6", lambda x: np.clip(numeric(x), 0, 6), types=REAL, scale=11),
    unary("leaky_relu", leaky_relu, [{}, {"negative_slope": 0.3}], types=REAL),
    unary("exp", np.exp, sparse=False),
    unary("exp_imaginary", np.exp, sparse=False),
    unary("log", np.log, sparse=False, positive=True),
    unary("log10", np.log10, sparse=False, positive=True),
    unary("acos", np.arccos, sparse=False),
    unary("cos", np.cos, sparse=False),
    unary("cosh", np.cosh, sparse=False),
    unary("reciprocal", lambda x: 1.0 / x, sparse=False),
    unary("sigmoid", lambda x: 1 / (1 + np.exp(-inexact(x))), sparse=False),
    unary(
        "clip",
        lambda x, min, max: np.clip(x, min, max),
        [{"min": -0.55, "max": 0.55}, {"min": 0, "max": 2}, {"min": None, "max": 0.1}],
        sparse=False,
        types=REAL,
    ),
    Record(
        "cast",
        cast,
        [
            *(Sample(x, value_dtype="complex64", index_dtype="int32") for x in SPARSE),
            *(Sample(x, index_dtype="int64") for x in SPARSE[:4]),
            Sample(SKEWED, value_dtype="complex64"),
            *CASTS,
        ],
        [
            Refusal(Sample(dense(3), value_dtype="float31"), "float31"),
            Refusal(Sample(csr(3, 4), index_dtype="float32"), "float32"),
        ],
        dtype=lambda x, index_dtype=None, value_dtype=None: value_dtype or x.dtype,
    ),
    replace(unary("stop_gradient", lambda x: x), constant=True),
    Record(
        "grad",
        lambda x, cotangent: x.filled_from(cotangent.array * np.cos(x.array).conj()),
        [
            *(Sample(x, x) for x in DENSE + SPARSE),
            *(Sample(x, x.but(pattern=1)) for x in SPARSE),
            *(Sample(x, dense(*x.shape)) for x in SPARSE[::2]),
            Sample(dense(5, 7), csr(5, 7)),
        ],
        [
            Refusal(Sample(dense(3), dense(4)), "shape"),
            Refusal(Sample(dense(3), None), "scalar"),
            Refusal(Sample(dense(), None), "real"),
        ],
        (*COMPLEX, *FLOATS),
        call=lambda x, cotangent: ag.grad(ag.sin(x), x, cotangent),
    ),
]

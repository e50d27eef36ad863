"""Kernels that between them hold every scalar function."""

import numpy as np

from argand.engine.ir.kernel import Apply, Kernel, Load, Store
from argand.engine.runtime.dtypes import BOOL, named, real_of
from argand.engine.scalar import FUNCTIONS

FLOATS = [np.dtype(name) for name in ("float32", "float64", "complex64", "complex128")]
PER_KERNEL = 12


def signature(name, dtype):
    """The types of the function's arguments, when it computes in `dtype`."""
    function, real = FUNCTIONS[name], real_of(dtype)
    if name.startswith("from_"):
        return [named(name.removeprefix("from_"))]
    special = {"over": [dtype, real], "masked": [BOOL, dtype]}
    special |= dict.fromkeys(["where", "choose"], (BOOL, dtype, dtype))
    special |= dict.fromkeys(["and", "or", "xor"], (BOOL, BOOL)) | {"not": [BOOL]}
    ordered = ["less", "less_equal", "greater", "greater_equal", "maximum", "minimum"]
    special |= dict.fromkeys(["complex", "floor_divide", "remainder", *ordered], (real, real))
    special |= dict.fromkeys(["floor", "ceil"], (real,))
    return special.get(name) or [dtype] * (len(function.gradients) or 1)


def kernels(dtype):
    """Each with the names of its outputs. Every argument is an input of its own."""
    names = list(FUNCTIONS)
    for start in range(0, len(names), PER_KERNEL):
        values, stores, arrays = [], [], 0
        for name in names[start : start + PER_KERNEL]:
            types = signature(name, dtype)
            args = tuple(range(len(values), len(values) + len(types)))
            values += [Load(given, "each", arrays + at) for at, given in enumerate(types)]
            values.append(Apply(FUNCTIONS[name].dtype(*types), name, args))
            stores.append(Store(values[-1].dtype, "each", len(values) - 1))
            arrays += len(types)
        yield names[start : start + PER_KERNEL], Kernel(tuple(values), tuple(stores), (), arrays)

"""Runs products of two sparse matrices."""

from argand.engine.cpu.launch import by_rows, compiled
from argand.engine.cpu.spgemm_code import spgemm_code
from argand.engine.cpu.streaming import is_scattered
from argand.engine.cpu.stripes import LONGEST_SUM, in_phases, stripes, stripes_by_rows
from argand.engine.cpu.sums import Conjugate
from argand.engine.ir.backend import Launch
from argand.engine.ir.instructions import (
    Buffer,
)
from argand.engine.patterns.products import Product, terms_before
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import DType, HostArray, is_complex
from argand.engine.runtime.threads import POOL

LIGHT_TERMS = 32  # for each entry of the left factor


def prepare_spgemm(
    product: Product, dtype: DType, target: str, conjugate: Conjugate, also: Conjugate | None = None
) -> Launch:
    a, b, c = product
    indices, terms = (*a, *b, *c), _terms_before_rows(HOST, product)
    summed_along = {"c": a, "a": b, "b": also and b}[target] if dtype.kind in "fc" else None
    compensated = bool(summed_along and summed_along.offsets.longest_step > LONGEST_SUM)
    scattered = is_scattered(a.cols, b.cols.size * dtype.itemsize // a.cols.bound + 1)
    types = tuple(index.dtype for index in indices)
    function = compiled(spgemm_code, dtype, types, target, conjugate, compensated, scattered, also)
    row = c.cols.bound * (1 + compensated)
    scalars = row * (1 + is_complex(dtype))
    if target == "b":
        tasks = stripes_by_rows(HOST, a, POOL.size)
        arrays = [index.on(HOST) for index in indices]
        phases = in_phases(function, tasks, 32 * terms.item(-1), *arrays)
        return lambda *buffers: [
            phase(*buffers, scalars, Buffer(phase.threads * row, dtype)) for phase in phases
        ]
    launcher = by_rows(function, terms, 32, 1, *indices)
    return lambda *buffers: launcher(*buffers, scalars, Buffer(launcher.threads * row, dtype))


def adds_up_in_stripes(product: Product) -> bool:
    """For the target "b". With few terms for each entry, transposing would cost more."""
    inner = product.a.cols
    is_light = _terms_before_rows(HOST, product)[-1] <= LIGHT_TERMS * inner.size
    return bool(is_light and stripes(HOST, inner, POOL.size).size)


@plan
def _terms_before_rows(device: Device, product: Product) -> HostArray:
    """An entry of A counts as one more term."""
    offsets = product.a.offsets.on(device)
    before: HostArray = terms_before(device, product.a, product.b).take(offsets) + offsets
    return before

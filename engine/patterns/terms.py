"""Every term of a product of two sparse matrices, for those who treat it as a list of products."""

import numpy as np

from argand.engine.patterns.index import Index, Rows, Runs
from argand.engine.patterns.products import Product, terms_before
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import INT64, HostArray


def count_terms(product: Product) -> int:
    return int(terms_before(HOST, product.a, product.b)[-1])


@plan
def terms_of(device: Device, product: Product, target: str) -> list[Index]:
    """For each term, its entry of the `target`, and then of the others as Spgemm takes them."""
    a, b, c = product
    before = terms_before(HOST, a, b)
    in_a = np.repeat(np.arange(a.cols.size), np.diff(before))
    in_b = np.arange(in_a.size) + (b.offsets.on(HOST)[a.cols.on(HOST)] - before[:-1])[in_a]
    keys = _row_keys(a, c.cols.bound)[in_a] + b.cols.on(HOST)[in_b]
    in_c = np.searchsorted(_row_keys(c, c.cols.bound) + c.cols.on(HOST), keys)
    entries, order = {"a": in_a, "b": in_b, "c": in_c}, {"c": "cab", "a": "acb", "b": "bca"}[target]
    return [Index(HOST, entries[name], getattr(product, name).cols.size) for name in order]


def _row_keys(matrix: Rows, width: int) -> HostArray:
    return np.asarray(Runs(matrix.offsets).on(HOST).astype(INT64) * width)

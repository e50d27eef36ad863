"""Ops that build sparse tensors, take them apart, and convert them."""

import math

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError, TensorError
from argand.engine.ir.node import Node
from argand.engine.ir.primitives.sparse import gather
from argand.engine.ops.attrs import Integers, Number, OptionalDType, OptionalInteger
from argand.engine.ops.layout import (
    all_positions,
    densify,
    fully_sparse,
    nonzero_rows,
    regroup,
    sample,
    with_sparse_dim,
)
from argand.engine.ops.rules import (
    check_broadcasts_to,
    check_dense,
    check_indices,
    check_sparse,
    differ,
    same_shape,
)
from argand.engine.ops.table import Rule, check_fits, op
from argand.engine.patterns import plans
from argand.engine.patterns.index import Index, intern
from argand.engine.patterns.pattern import Pattern, from_coo, from_csr
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import BOOL, INT32, INT64, DType, is_complex, is_inexact, named
from argand.engine.runtime.spec import UNKNOWN, Spec, check, dense

GROUP = "Formats"


def _index_dtype(indices: Spec) -> DType:
    return INT32 if indices.dtype == INT32 else INT64


def _check_values(values: Spec, needed: tuple[int, ...]) -> None:
    check_dense(values, "values")
    if values.ndim != len(needed) or any(map(differ, values.shape, needed)):
        raise TensorError(f"values has shape {values.shape}, but the indices need {needed}")


def _assemble(lowering: Lowering, pattern: Pattern, values: Node) -> Lowered:
    device = lowering.device
    if plans.has_duplicates(device, pattern):
        return regroup(device, values, plans.coalesce(device, pattern))
    return Lowered(values, pattern)


@op(GROUP)
def sparse_coo_tensor(indices: Spec, values: Spec, shape: Integers) -> Rule:
    """A COO tensor from `indices` (sparse_dim, nnz) and `values` (nnz, *dense axes).

    Entries keep their order, unless there are duplicates: then those are summed and all are sorted.
    """
    check_indices(indices, "indices")
    if indices.ndim != 2:
        raise TensorError(f"indices must have shape (sparse_dim, nnz), not {indices.shape}")
    sparse_dim, nnz = indices.shape
    out = check(Spec("coo", shape, values.dtype, sparse_dim, _index_dtype(indices), UNKNOWN))
    _check_values(values, (nnz, *shape[sparse_dim:]))

    def lower(lowering: Lowering, indices: Lowered, values: Lowered) -> Lowered:
        pattern = from_coo(lowering.evaluate_on_host(indices.values), shape[:sparse_dim])
        return _assemble(lowering, pattern, values.values)

    return Rule(out, lower)


@op(GROUP)
def sparse_csr_tensor(crows: Spec, cols: Spec, values: Spec, shape: Integers) -> Rule:
    """A CSR matrix, or a batch of B with `crows` B·(M+1) long and restarting at 0 in each.

    Entries keep their order, unless there are duplicates: then those are summed and all are sorted.
    """
    for name, array in (("crows", crows), ("cols", cols)):
        check_indices(array, name)
        if array.ndim != 1:
            raise TensorError(f"{name} must be flat, but has shape {array.shape}")
    out = check(Spec("csr", shape, values.dtype, len(shape), _index_dtype(cols), UNKNOWN))
    if differ(crows.shape[0], needed := math.prod(shape[:-2]) * (shape[-2] + 1)):
        raise TensorError(f"crows has {crows.shape[0]} items, but shape {shape} needs {needed}")
    _check_values(values, cols.shape)

    def lower(lowering: Lowering, crows: Lowered, cols: Lowered, values: Lowered) -> Lowered:
        pointers, columns = (lowering.evaluate_on_host(x.values) for x in (crows, cols))
        return _assemble(lowering, from_csr(pointers, columns, shape), values.values)

    return Rule(out, lower)


@op(GROUP)
def to_dense(x: Spec) -> Rule:
    """The dense tensor, with zeros for absent entries."""
    return Rule(dense(x.shape, x.dtype), lambda lowering, x: Lowered(densify(lowering.device, x)))


def _nonzeros(lowering: Lowering, x: Node, out: Spec) -> Lowered:
    device, shape, block = lowering.device, out.shape[: out.sparse_dim], out.shape[out.sparse_dim :]
    rows = (math.prod(shape), *block)
    found = device.xp.zeros(0, INT64)
    if x.size:
        is_nonzero = nonzero_rows(lowering, x, rows[0], out.dtype)
        device.budget.require(
            24 * len(shape) * int(device.xp.count_nonzero(is_nonzero)), "the indices"
        )
        found = device.xp.flatnonzero(is_nonzero)
    positions = intern(found, rows[0]) if device is HOST else Index(device, found, rows[0])
    pattern = plans.unravel(device, positions, shape)
    return Lowered(gather(x.reshape(rows), all_positions(device, pattern)), pattern)


@op(GROUP)
def to_sparse_coo(x: Spec, sparse_dim: OptionalInteger = None) -> Rule:
    """COO whose first `sparse_dim` axes are sparse: by default all, or as they are in COO.

    Of a dense tensor, it keeps the non-zeros, or the blocks that hold one.
    """
    held = (x.sparse_dim or x.ndim) if sparse_dim is None else sparse_dim
    nnz = x.nnz if held == x.sparse_dim else UNKNOWN
    out = Spec("coo", x.shape, x.dtype, held, x.index_dtype, nnz)

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        if not x.pattern:
            return _nonzeros(lowering, x.values, out)
        changed = with_sparse_dim(lowering.device, x, held)
        return x if changed is x else _sorted(lowering, changed)

    return Rule(out, lower)


@op(GROUP)
def to_sparse_csr(x: Spec) -> Rule:
    """CSR, of a matrix or a batch of them. Of a dense tensor, it keeps the non-zeros."""
    nnz = x.nnz if x.sparse_dim == x.ndim else UNKNOWN
    out, is_csr = Spec("csr", x.shape, x.dtype, x.ndim, x.index_dtype, nnz), x.format == "csr"

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        if not x.pattern:
            return _nonzeros(lowering, x.values, out)
        return x if is_csr else _sorted(lowering, fully_sparse(lowering.device, x))

    return Rule(out, lower)


def _sorted(lowering: Lowering, x: Lowered) -> Lowered:
    return regroup(lowering.device, x.values, plans.coalesce(lowering.device, x.stored))


@op(GROUP)
def coalesce(x: Spec) -> Rule:
    """A sparse tensor with its entries sorted row-major."""
    check_sparse(x, "x")
    return Rule(x, _sorted)


@op(GROUP)
def values(x: Spec) -> Rule:
    """The stored values of a sparse tensor, in its order, with shape (nnz, *dense axes)."""
    check_sparse(x, "x")
    return Rule(dense(x.values_shape, x.dtype), lambda _, x: Lowered(x.values))


@op(GROUP)
def indices(x: Spec) -> Rule:
    """The coordinates of a sparse tensor's entries, in its order, with shape (sparse_dim, nnz)."""
    check_sparse(x, "x")
    out = dense((x.sparse_dim, x.nnz), x.index_dtype)

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        coords = lowering.device.xp.stack(x.stored.on(lowering.device))
        return Lowered(lowering.constant(coords.astype(out.dtype, copy=False)))

    return Rule(out, lower)


@op(GROUP)
def with_values(x: Spec, values: Spec) -> Rule:
    """The pattern of a sparse tensor with other values, given in its order."""
    check_sparse(x, "x")
    _check_values(values, x.values_shape)
    return Rule(x.of(values.dtype), lambda _, x, values: x.of(values.values))


@op(GROUP)
def mask_as(x: Spec, mask: Spec) -> Rule:
    """The values of x at the stored entries of `mask`, in the mask's format and order."""
    check_sparse(mask, "mask")
    if x.sparse:
        same_shape([x.shape, mask.shape])
    check_broadcasts_to(x.shape, mask.shape)
    return Rule(
        mask.of(x.dtype), lambda lowering, x, mask: mask.of(sample(lowering.device, x, mask))
    )


@op(GROUP)
def full_like(x: Spec, fill_value: Number, dtype: OptionalDType = None) -> Rule:
    """The shape, pattern and by default the type of x, with one value in every stored entry."""
    out = x.of(named(dtype) if dtype else x.dtype)
    if fill_value.imag and not is_complex(out.dtype):
        raise GraphError(f"{fill_value} doesn't fit in {out.dtype}; give a complex dtype")
    if not is_inexact(out.dtype) and out.dtype != BOOL:
        if not math.isfinite(fill_value.real):
            raise GraphError(f"{fill_value} doesn't fit in {out.dtype}")
        check_fits(int(fill_value.real), out)
    number = fill_value if is_complex(out.dtype) else fill_value.real

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        return x.of(lowering.scalar(number, out.dtype).cast(out.dtype).fill(x.values.shape))

    return Rule(out, lower)


@op(GROUP)
def zeros_like(x: Spec, dtype: OptionalDType = None) -> Rule:
    """The shape, pattern and by default the type of x, with 0 in every stored entry."""
    return full_like(x, 0, dtype)


@op(GROUP)
def ones_like(x: Spec, dtype: OptionalDType = None) -> Rule:
    """The shape, pattern and by default the type of x, with 1 in every stored entry."""
    return full_like(x, 1, dtype)

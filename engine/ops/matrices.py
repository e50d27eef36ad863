"""SciPy's ways to put a sparse matrix together, and to keep a part of one."""

import itertools
from collections.abc import Sequence
from typing import Any

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import literal
from argand.engine.ir.primitives import dense as arrays
from argand.engine.ops.attrs import (
    Integer,
    ManyIntegers,
    OptionalDType,
    OptionalInteger,
    OptionalIntegers,
    OptionalPairs,
    SparseFormat,
    is_sequence,
)
from argand.engine.ops.layout import counting, fully_sparse, nonzero_rows, pick
from argand.engine.ops.rules import check_dense, check_sparse, common_dtype, differ, new_pattern
from argand.engine.ops.shapes import reshaped
from argand.engine.ops.table import Rule, op
from argand.engine.patterns import assembling
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT32, DType, is_inexact, named, working
from argand.engine.runtime.spec import MAX_LENGTH, UNKNOWN, Shape, Spec, check
from argand.engine.tensors.graph import OPS, Tensor, apply, as_tensor

GROUP = "Building matrices"


def _matrix(format: SparseFormat, shape: Shape, dtype: DType, nnz: int = UNKNOWN) -> Spec:
    if len(shape) != 2:
        raise GraphError(f"shape must have two lengths, but is {shape}")
    return check(Spec(format or "csr", shape, dtype, 2, INT32, nnz))


@op(GROUP)
def eye(
    m: Integer,
    n: OptionalInteger = None,
    k: Integer = 0,
    dtype: OptionalDType = None,
    format: SparseFormat = None,
) -> Rule:
    """The m × n matrix with ones on its k-th diagonal. By default it is square, and float64.

    `format` is "csr" or "coo", here and for the other ops of this group.
    """
    shape = (m, m if n is None else n)
    nnz = assembling.diagonal_length(shape, k)
    out = _matrix(format, shape, named(dtype) if dtype else FLOAT64, nnz)

    def lower(lowering: Lowering) -> Lowered:
        pattern, _ = assembling.banded(lowering.device, shape, (k,))
        return Lowered(literal(1, working(out.dtype)).fill((nnz,)), pattern)

    return Rule(out, lower)


def _listing_diagonals(diagonals: Any = None, *args: Any, **named: Any) -> Any:
    """One offset may come with one vector, and several with the rows of a matrix."""
    is_single = not is_sequence(args[0] if args else named.get("offsets", 0))
    if isinstance(diagonals, list | tuple):
        if not is_single or len(diagonals) < 2 or is_sequence(diagonals[0]):
            return None
    elif diagonals is None:
        return None
    given = as_tensor(diagonals)
    return OPS["diags"]([given] if given.ndim < 2 and is_single else list(given), *args, **named)


@op(GROUP, divert=_listing_diagonals)
def diags(
    diagonals: Sequence[Spec],
    offsets: ManyIntegers = (0,),
    shape: OptionalIntegers = None,
    format: SparseFormat = None,
    dtype: OptionalDType = None,
) -> Rule:
    """The sparse matrix with these vectors on the diagonals that lie `offsets` above the main one.

    A number fills its diagonal. Without `shape`, it is the square that the first vector fits.
    Integers give float64 unless `dtype` says otherwise.
    """
    if len(offsets) != len(diagonals) or len(set(offsets)) < len(offsets):
        raise GraphError(f"{len(diagonals)} diagonals need as many distinct offsets, not {offsets}")
    if shape is None and not diagonals[0].shape:
        raise GraphError("shape is needed, since the first diagonal is a number")
    shape = (diagonals[0].shape[0] + abs(offsets[0]),) * 2 if shape is None else shape
    common = common_dtype(diagonals)
    out = _matrix(
        format, shape, named(dtype) if dtype else common if is_inexact(common) else FLOAT64
    )
    lengths = [assembling.diagonal_length(shape, offset) for offset in offsets]
    if UNKNOWN in shape:
        return Rule(out, NotImplemented)  # the rule is asked again once the length is known
    for x, offset, length in zip(diagonals, offsets, lengths, strict=True):
        check_dense(x, "a diagonal")
        if x.ndim > 1 or any(n not in (1, UNKNOWN) and n < length for n in x.shape):
            raise GraphError(
                f"diagonal {offset} of shape {shape} takes {length} values, not shape {x.shape}"
            )

    def lower(lowering: Lowering, *given: Lowered) -> Lowered:
        vectors = [x.cast(out.dtype).values for x in given]
        pieces = [
            x.fill((length,)) if x.size == 1 else arrays.window(x, (range(length),))
            for x, length in zip(vectors, lengths, strict=True)
        ]
        return pick(arrays.concat(pieces, 0), assembling.banded(lowering.device, shape, offsets))

    return Rule(out._replace(nnz=sum(lengths)), lower)


def _edges(lengths: Sequence[tuple[int, int]], name: str) -> list[int]:
    """Where each row or column of blocks starts, from the place and the length of each block."""
    agreed: dict[int, int] = {}
    for place, length in lengths:
        if differ(agreed.setdefault(place, length), length):
            raise GraphError(
                f"the blocks of {name} {place} have {agreed[place]} and {length} {name}s"
            )
    if sorted(agreed) != list(range(len(agreed))):
        raise GraphError(f"each {name} of blocks needs one that is not None")
    return [0, *itertools.accumulate(agreed[place] for place in range(len(agreed)))]


def _assembled(
    blocks: Sequence[Spec],
    places: Sequence[tuple[int, ...]],
    format: SparseFormat,
    dtype: str | None,
) -> Rule:
    if bad := next((x for x in blocks if x.ndim > 2), None):
        raise GraphError(f"a block must be a matrix, but one has shape {bad.shape}")
    shapes = [(1,) * (2 - x.ndim) + x.shape for x in blocks]
    edges = [
        _edges([(place[at], shape[at]) for place, shape in zip(places, shapes, strict=True)], name)
        for at, name in enumerate(("row", "column"))
    ]
    corners = tuple((edges[0][row], edges[1][column]) for row, column in places)
    whole = (edges[0][-1], edges[1][-1])
    out = _matrix(format, whole, named(dtype) if dtype else common_dtype(blocks))

    def lower(lowering: Lowering, *given: Lowered) -> Lowered:
        device = lowering.device
        pieces = [
            fully_sparse(
                device, reshaped(device, fully_sparse(device, x) if x.pattern else x, shape, 2)
            )
            for x, shape in zip(given, shapes, strict=True)
        ]
        values = arrays.concat([x.cast(out.dtype).values for x in pieces], 0)
        return pick(
            values, assembling.placed(device, tuple(x.stored for x in pieces), corners, whole)
        )

    index_dtype = new_pattern([out, *blocks], whole, out.dtype, 2).index_dtype
    return Rule(out._replace(index_dtype=index_dtype), lower)


def _listing_blocks(blocks: Any = None, *args: Any, **named: Any) -> Any:
    rows = blocks if isinstance(blocks, list | tuple) else ()
    if not rows or "places" in named or not all(isinstance(row, list | tuple) for row in rows):
        return None
    if len(set(map(len, rows))) > 1:
        raise GraphError("each row of blocks must be as long as the others; fill gaps with None")
    placed = {(i, j): x for i, row in enumerate(rows) for j, x in enumerate(row) if x is not None}
    return OPS["block"](list(placed.values()), *args, places=list(placed), **named)


@op(GROUP, divert=_listing_blocks)
def block(
    blocks: Sequence[Spec],
    format: SparseFormat = None,
    dtype: OptionalDType = None,
    places: OptionalPairs = None,
) -> Rule:
    """The sparse matrix of rows of blocks, as in `block([[A, B], [None, C]])`.

    Over HTTP `blocks` is flat, and `places` has the [row, column] of each.
    """
    if places is None or not len(blocks) == len(places) == len(set(places)):
        raise GraphError("give a list of rows of blocks, or a distinct place for each block")
    return _assembled(blocks, places, format, dtype)


@op(GROUP)
def block_diag(
    mats: Sequence[Spec], format: SparseFormat = None, dtype: OptionalDType = None
) -> Rule:
    """The sparse matrix with these along its diagonal."""
    return _assembled(mats, [(at, at) for at in range(len(mats))], format, dtype)


@op(GROUP)
def kronsum(x: Tensor, y: Tensor, format: SparseFormat = None) -> Tensor:
    """kron(I, x) + kron(y, I), of two square matrices. It is sparse."""
    if any(z.ndim != 2 or z.shape[0] != z.shape[1] or None in z.shape for z in (x, y)):
        raise GraphError(f"needs square matrices, but the shapes are {x.shape} and {y.shape}")
    outer, inner = (apply("eye", len(z), None, 0, BOOL) for z in (y, x))
    return apply(f"to_sparse_{format or 'csr'}", apply("kron", outer, x) + apply("kron", y, inner))


def _triangle(x: Spec, k: int, format: SparseFormat, is_lower: bool) -> Rule:
    if x.ndim < 2:
        raise GraphError(f"needs a matrix or a batch of them, but the shape is {x.shape}")

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        device, shape = lowering.device, x.shape
        offset = max(-MAX_LENGTH, min(k, shape[-1]))
        if x.pattern or format:
            x = fully_sparse(device, x)
            return pick(x.values, assembling.triangle(device, x.stored, offset, is_lower))
        rows, cols = (counting(lowering, n) for n in shape[-2:])
        edge = (rows + lowering.scalar(offset, rows.dtype)).reshape((shape[-2], 1))
        sides = arrays.broadcast(cols, shape), arrays.broadcast(edge, shape)
        inside = sides[0].map("less_equal" if is_lower else "greater_equal", sides[1])
        return Lowered(inside.map("choose", x.values, literal(0, x.values.dtype)))

    return Rule(
        new_pattern([x._replace(format=format or x.format)], x.shape, x.dtype, x.ndim), lower
    )


@op(GROUP)
def tril(x: Spec, k: Integer = 0, format: SparseFormat = None) -> Rule:
    """The entries of a matrix, or of each of a batch, on and below the k-th diagonal."""
    return _triangle(x, k, format, is_lower=True)


@op(GROUP)
def triu(x: Spec, k: Integer = 0, format: SparseFormat = None) -> Rule:
    """The entries of a matrix, or of each of a batch, on and above the k-th diagonal."""
    return _triangle(x, k, format, is_lower=False)


@op(GROUP)
def eliminate_zeros(x: Spec) -> Rule:
    """A sparse tensor without its stored zeros, or its blocks of them."""
    check_sparse(x, "x")
    dtype = x.dtype

    def lower(lowering: Lowering, x: Lowered) -> Lowered:
        device, nnz = lowering.device, x.stored.nnz
        is_kept = device.xp.zeros(nnz, bool)
        if x.values.size:
            is_kept = nonzero_rows(lowering, x.values, nnz, dtype)
        return pick(x.values, assembling.kept_where(device, x.stored, is_kept))

    return Rule(x._replace(nnz=UNKNOWN), lower)

"""Sparse Jacobians: the matrix of the tangent or of the adjoint, whichever takes fewer terms."""

import math
from typing import NamedTuple

import numpy as np

from argand.engine.compiler.lowering import Lowering, VaryingPatternError
from argand.engine.ir.autograd import between
from argand.engine.ir.node import Node
from argand.engine.ir.primitives.taking import AddAt, Take
from argand.engine.patterns.index import offsets_of
from argand.engine.patterns.pattern import Pattern, from_csr
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import is_complex
from argand.engine.transforms.derivatives import (  # noqa: F401  (they enter rules)
    batches,
    elementwise,
    loops,
    moving,
    opaque,
    products,
)
from argand.engine.transforms.derivatives.colouring import by_colours
from argand.engine.transforms.derivatives.composing import derivatives_of
from argand.engine.transforms.derivatives.entries import Columns, Crowded, Derivative, Picked, added
from argand.engine.transforms.derivatives.known import Known
from argand.engine.transforms.derivatives.linear import Linear, adjoint, transposed

FEW_TERMS = 1 << 18
GROWTH = 8  # of the terms that are allowed, from the largest array and from try to try


class Matrix(NamedTuple):
    pattern: Pattern
    values: Picked


def jacobian(lowering: Lowering, out: Node, wrt: Node, conjugate: bool = False) -> Matrix:
    """Over flat elements. For a complex `wrt` it is ∂/∂z, or with `conjugate` ∂/∂z̄."""
    return matrix_of(wirtinger(lowering, out, wrt)[conjugate], (out.size, wrt.size))


def matrix_of(derivative: Derivative, shape: tuple[int, int]) -> Matrix:
    """Of one whose columns are not paired."""
    ordered = derivative.kept(np.argsort(derivative.keys, kind="stable"))
    offsets = offsets_of(HOST, np.bincount(ordered.rows, minlength=shape[0]))
    return Matrix(from_csr(offsets, ordered.cols, shape), ordered.values)


def wirtinger(lowering: Lowering, out: Node, wrt: Node) -> tuple[Derivative, Derivative]:
    """∂/∂z and ∂/∂z̄. For a real `wrt`, both are the ordinary derivative."""
    backward = adjoint(out, wrt)
    ways = [transposed(backward), backward]
    way, found = _cheapest(lowering, ways[::-1] if out.size < wrt.size else ways)
    plain, barred = _parts(found)
    if way is not backward:
        return plain, barred
    # The adjoint of t ↦ A t + B conj(t) is u ↦ Aᴴ u + Bᵀ conj(u), less what is not real.
    scale = 2.0 ** (is_complex(out.dtype) - is_complex(wrt.dtype))

    def flipped(part: Derivative) -> Derivative:
        columns = part.columns._replace(size=wrt.size)
        scaled = part.map(lambda x: x * scale) if scale != 1 else part
        return added([Derivative(columns, part.cols, part.rows, scaled.values)])

    plain = flipped(plain.conj())
    return plain, flipped(barred) if is_complex(wrt.dtype) else plain


def _parts(derivative: Derivative) -> tuple[Derivative, Derivative]:
    columns = derivative.columns
    if not columns.paired:
        return derivative, derivative
    plain, barred = (derivative.kept(np.flatnonzero(derivative.cols % 2 == at)) for at in range(2))
    single = columns._replace(paired=False)
    return (
        plain._replace(columns=single, cols=plain.cols // 2),
        barred._replace(columns=single, cols=barred.cols // 2),
    )


def _cheapest(lowering: Lowering, ways: list[Linear]) -> tuple[Linear, Derivative]:
    """Tries each within a limit that rises, until a dense matrix would cost no more."""
    (seed, result), known = ways[0], Known(lowering)

    def columns(way: Linear, most_terms: float) -> Columns:
        return Columns(known, way.seed.size, is_complex(way.seed.dtype), most_terms)

    nodes = between([seed], [result])
    largest = max((x.size for node in nodes for x in (node, *node.args)), default=0)
    most_terms, dense = max(FEW_TERMS, GROWTH * largest), seed.size * result.size
    indices = [node.args[1] for node in nodes if isinstance(node.op, Take | AddAt)]
    found = list(map(known.indices, indices))  # before the masks that follow from them
    while True:
        for way in ways:
            try:
                own = columns(way, most_terms)
                return way, derivatives_of(own, [way.result], {way.seed: own.identity(way.seed)})[0]
            except Crowded:
                pass
        if most_terms >= dense:
            break
        if any(x is None for x in found):
            raise VaryingPatternError(
                "the Jacobian's pattern depends on indices that change within a loop; multiply by"
                " a mask instead"
            )
        most_terms *= GROWTH
    identity = columns(ways[0], math.inf).identity(seed)
    return ways[0], by_colours([result], [seed], [identity], [None], [np.zeros(result.size, int)])[
        0
    ]
